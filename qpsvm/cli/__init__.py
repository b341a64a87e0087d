"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from qpsvm import __version__
from qpsvm.cli.compare import compare
from qpsvm.cli.explain import explain
from qpsvm.cli.export import export
from qpsvm.cli.output import note
from qpsvm.cli.predict import predict
from qpsvm.cli.train import train

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (train, predict, compare, explain, export):
    app.command()(command)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Support vector machines with a certificate for every answer.

    \b
    Examples:
      qpsvm train flowers.csv --tune -o model.npz
      qpsvm predict model.npz new.csv
      qpsvm compare
      qpsvm explain --example xor -o lesson.html
    """
    if version or context.invoked_subcommand is None:
        print(f"qpsvm {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, or 1 if compared routes disagree, or 2 for an error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            return int(app(arguments, prog_name="qpsvm", standalone_mode=False) or 0)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"Error: {place}{error.strerror or error}. Check the path and the disk.")
    except MemoryError:
        note("Error: there is not enough memory. Use fewer rows or columns.")
    except ValueError as error:
        note(f"Error: {error}")
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer does not export its usage errors' class.
            raise
        note(f"Error: {error.format_message()}")
        note("Add --help to see the options.")
    return 2
