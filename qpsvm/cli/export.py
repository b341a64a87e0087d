"""`qpsvm export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qpsvm.cli.output import check_output
from qpsvm.display import plain


def export(
    model: Annotated[Path, Argument(help="A model that qpsvm saved.")],
    output: Annotated[Path, Option("--output", "-o", help="The LIBSVM model file to write.")],
) -> None:
    """Write a model in LIBSVM's format.

    Its scaling goes beside it, to OUTPUT.range.

    \b
    Example:
      qpsvm export model.npz -o heart.model
      svm-scale -r heart.model.range test > test.scaled
      svm-predict test.scaled heart.model predictions
    """
    from qpsvm.io.models import export_libsvm, load, range_path

    for path in (output, range_path(output)):
        check_output(path, model, range_path(model))
    for path in export_libsvm(load(model), output):
        print(f"Wrote {plain(path)}")
