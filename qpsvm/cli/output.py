"""Output in which a user's names and labels stay text."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qpsvm.display import plain

_MOST_NAMES = 12


def note(text: str) -> None:
    """One line on standard error."""
    print(plain(text.replace("\n", " ")), file=sys.stderr)


def some(names: Iterable[str]) -> str:
    """The first few names, and the number of the others."""
    names = list(names)
    others = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {others:,} more" if others > 0 else "")


def print_facts(facts: Iterable[tuple[str, object]]) -> None:
    """A line for each fact that has a value, and then a blank one."""
    print(
        *(f"{name:<13}{plain(value)}" for name, value in facts if value), "", sep="\n", flush=True
    )


def print_json(report: dict[str, Any]) -> None:
    """Strict JSON, in which NaN and infinity are null."""
    print(json.dumps(_finite(report), indent=2))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def data_facts(path: object, summary: dict[str, Any]) -> list[tuple[str, object]]:
    """What was understood of a data file, from `Dataset.summary`."""
    dropped, classes = summary["dropped_columns"], summary["classes"]
    return [
        ("File", f"{path} ({', '.join([summary['format'], *summary['notes']])})"),
        ("Size", f"{summary['rows']:,} rows, {summary['features']:,} features"),
        ("Target", f"{summary['target']} ({summary['task']})" if summary["target"] else "none"),
        ("Classes", classes and f"{len(classes):,}: {some(classes)}"),
        ("One-hot", some(summary["text_columns"])),
        ("Dropped", some(f"{name} ({reason})" for name, reason in dropped.items())),
        ("Scaling", summary["scaling"]),
    ]


def parameter_text(parameters: dict[str, float]) -> str:
    return ", ".join(f"{name}={value:.6g}" for name, value in parameters.items())


def fit_facts(model: dict[str, Any], certificate: dict[str, Any]) -> list[tuple[str, object]]:
    """The report on a fit, for reading."""
    name = f"{model['estimator']}, {model['kernel']} kernel"
    machines = f"{model['machines']:,} machines, " * (model["machines"] > 1)
    status = "{status}: KKT violation {kkt_violation:.1e} (tol {tol:.2g})"
    bounds = "primal {primal:.8g}, dual {dual:.8g}, relative gap {relative_gap:.1e}"
    return [
        ("Model", f"{name}, {parameter_text(model['parameters'])}"),
        ("Fit", machines + "{support_vectors:,} support vectors, {seconds:.2f} s".format(**model)),
        ("Certificate", status.format(**certificate)),
        ("", bounds.format(**certificate)),
    ]


def score_text(score: dict[str, float]) -> str:
    """An accuracy, or the errors of a regression, for reading."""
    styles = {"accuracy": "accuracy {:.2%}", "r2": "R2 {:.4f}", "rmse": "RMSE {:.6g}"}
    styles |= {"mae": "mean absolute error {:.6g}", "balanced_accuracy": "balanced accuracy {:.2%}"}
    text = ", ".join(style.format(score[name]) for name, style in styles.items() if name in score)
    return text + (", {correct:,} of {rows:,}".format(**score) if "correct" in score else "")


@contextmanager
def working(activity: str) -> Iterator[None]:
    """Show a moving bar and the time so far, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    with Progress(
        *(activity, BarColumn(), TimeElapsedColumn()),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as progress:
        progress.add_task(activity, total=None)
        yield


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder {path.parent} does not exist. Create it, or write elsewhere.")
    if path.is_file() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten. Give another name.")
