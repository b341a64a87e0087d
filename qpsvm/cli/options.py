"""The options that commands share, each declared once."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from qpsvm.io.dataset import Dataset


class Variant(StrEnum):
    SVC = "svc"
    NU_SVC = "nu-svc"
    SVR = "svr"
    NU_SVR = "nu-svr"
    ONE_CLASS = "one-class"


class KernelName(StrEnum):
    LINEAR = "linear"
    POLY = "poly"
    RBF = "rbf"
    SIGMOID = "sigmoid"
    PRECOMPUTED = "precomputed"


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class Loss(StrEnum):
    HINGE = "hinge"
    SQUARED_HINGE = "squared_hinge"


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


Target = Annotated[str | None, _text("COLUMN", "The column to predict; by default the last.")]
TaskChoice = Annotated[Task | None, Option(help="By default the target's values decide.")]
Text = Annotated[list[str] | None, _text("COLUMN", "Read this column as categories. Repeatable.")]
Drop = Annotated[list[str] | None, _text("COLUMN", "Leave this column out. Repeatable.")]
Keep = Annotated[list[str] | None, _text("COLUMN", "Use this column, though it looks like an id.")]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether a row of names comes first.", show_default=False),
]
Sheet = Annotated[str | None, _text("NAME", "The sheet of a workbook.")]
Encoding = Annotated[str | None, _text("NAME", "The text encoding, such as cp1251.")]
Scale = Annotated[bool, Option(help="Scale each feature to [-1, 1].")]

VariantChoice = Annotated[Variant | None, Option(help="By default svc or svr, as the task needs.")]
Kernel = Annotated[KernelName, Option("--kernel", "-k", help="The kernel function.")]
Price = Annotated[float | None, Option("-C", "-c", "--C", help="The price of a margin error.")]
Hard = Annotated[bool, Option("--hard-margin", help="Allow no margin error: C = inf.")]
Nu = Annotated[float | None, Option(help="The largest share of margin errors; by default 0.5.")]
Epsilon = Annotated[float | None, Option(help="Half the width of the regression tube.")]
Gamma = Annotated[
    str | None,
    Option("--gamma", "-g", help="A number, scale for 1 / (d var X), or auto for 1 / d."),
]
Degree = Annotated[int | None, Option(help="The degree of poly; by default 3.")]
Coef0 = Annotated[float | None, Option(help="The constant in poly and sigmoid.")]
LossChoice = Annotated[Loss | None, Option(help="The loss of a soft margin.")]
Classes = Annotated[tuple[str, str] | None, _text("A B", "Use only the rows of these two classes.")]
Json = Annotated[bool, Option("--json", help="Print the report as JSON.")]

_TASKS = {
    Variant.SVC: Task.CLASSIFICATION,
    Variant.NU_SVC: Task.CLASSIFICATION,
    Variant.SVR: Task.REGRESSION,
    Variant.NU_SVR: Task.REGRESSION,
}
_PARAMETERS: dict[str, tuple[str, ...]] = {
    Variant.SVC: ("C", "loss"),
    Variant.NU_SVC: ("nu",),
    Variant.SVR: ("C", "epsilon"),
    Variant.NU_SVR: ("C", "nu"),
    Variant.ONE_CLASS: ("nu",),
    KernelName.LINEAR: (),
    KernelName.POLY: ("degree", "gamma", "coef0"),
    KernelName.RBF: ("gamma",),
    KernelName.SIGMOID: ("gamma", "coef0"),
    KernelName.PRECOMPUTED: (),
}


@dataclass(frozen=True)
class Choices:
    """What the user said about the file and the model. None leaves a choice to its default."""

    variant: VariantChoice = None
    kernel: Kernel = KernelName.LINEAR
    c: Price = None
    hard_margin: Hard = False
    loss: LossChoice = None
    nu: Nu = None
    epsilon: Epsilon = None
    gamma: Gamma = None
    degree: Degree = None
    coef0: Coef0 = None
    scale: Scale = False
    classes: Classes = None
    target: Target = None
    task: TaskChoice = None
    text: Text = None
    drop: Drop = None
    keep: Keep = None
    header: Header = None
    sheet: Sheet = None
    encoding: Encoding = None

    def read(self, path: Path) -> "Dataset":
        """Read a training file. A one-class table has a target only if one is named."""
        from qpsvm.io.reading import read_data

        task: Any = _TASKS.get(self.variant) if self.variant else self.task
        if self.task not in (None, task):
            raise ValueError(f"--variant {self.variant} is not for {self.task}. Leave one out.")
        one_class = self.variant is Variant.ONE_CLASS
        data = read_data(
            path,
            False if one_class and self.target is None else self.target,
            task=task and task.value,
            text=self.text or (),
            drop=self.drop or (),
            keep=self.keep or (),
            header=self.header,
            sheet=self.sheet,
            encoding=self.encoding,
        )
        if data.target is None and not one_class:
            raise ValueError(f"{path}: has no labels. Add them, or use --variant one-class.")
        if len(data.layout.labels) == 1 and not one_class:
            raise ValueError(
                f"{path}: the target {data.layout.target!r} has only one class. "
                "Name another with --target, or use --variant one-class."
            )
        return data

    def variant_for(self, task: str | None) -> Variant:
        """The variant that was named, or else the one that the task and --nu imply."""
        if self.variant:
            return self.variant
        if task == Task.REGRESSION:
            return Variant.SVR if self.nu is None else Variant.NU_SVR
        return Variant.SVC if self.nu is None else Variant.NU_SVC

    def parameters(self, variant: Variant) -> tuple[dict[str, Any], dict[str, Any]]:
        """The variant's parameters that were given, and the kernel's. Any other is refused."""
        if self.hard_margin and self.c is not None:
            raise ValueError("--hard-margin sets C to infinity. Leave out -C.")
        given = {name: getattr(self, name) for name in ("nu", "epsilon", "degree", "coef0")}
        given |= {"C": math.inf if self.hard_margin else self.c, "gamma": _gamma(self.gamma)}
        given |= {"loss": self.loss and self.loss.value}
        own, kernel = (
            {name: value for name in _PARAMETERS[owner] if (value := given.pop(name)) is not None}
            for owner in (variant, self.kernel)
        )
        if unused := [name for name, value in given.items() if value is not None]:
            raise ValueError(
                f"{variant} with the {self.kernel} kernel has no parameter {unused[0]}. "
                "Leave it out, or choose another --variant or --kernel."
            )
        return own, kernel


def with_choices(
    without: tuple[str, ...] = (), **defaults: Any
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each field of `Choices`, and pass it those as `choices`."""
    shared = [
        field.replace(default=defaults.get(name, field.default))
        for name, field in inspect.signature(Choices).parameters.items()
        if name not in without
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            command(Choices(**{p.name: arguments.pop(p.name) for p in shared}), **arguments)

        _, *own = inspect.signature(command).parameters.values()
        vars(run)["__signature__"] = inspect.Signature([*own, *shared])
        run.__annotations__ = {p.name: p.annotation for p in [*own, *shared]}
        return run

    return decorate


def _gamma(text: str | None) -> str | float | None:
    try:
        return text if text is None or text in ("scale", "auto") else float(text)
    except ValueError:
        raise ValueError(f"--gamma must be a number, scale or auto, not {text!r}.") from None
