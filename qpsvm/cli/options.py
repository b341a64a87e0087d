"""The options that commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Annotated, Any, Self

from typer import Option


class Variant(StrEnum):
    SVC = "svc"
    NU_SVC = "nu-svc"
    SVR = "svr"
    NU_SVR = "nu-svr"
    ONE_CLASS = "one-class"


KernelName = StrEnum("KernelName", "LINEAR POLY RBF SIGMOID PRECOMPUTED")
Task = StrEnum("Task", "CLASSIFICATION REGRESSION")
Loss = StrEnum("Loss", "HINGE SQUARED_HINGE")
Multiclass = StrEnum("Multiclass", "OVO OVR")


def _column(help: str) -> Any:
    return Option(metavar="COLUMN", help=help)


Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether a row of names comes first.", show_default=False),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, such as cp1251.")]
Json = Annotated[bool, Option("--json", help="Print the report as JSON.")]

#: The choices that are arguments of `read_data`, apart from the task.
FILE_OPTIONS = ("target", "text", "drop", "keep", "header", "sheet", "encoding")


@dataclass(frozen=True)
class Choices:
    """What the user said about the file and the model. None leaves a choice to its default."""

    variant: Annotated[Variant | None, Option(help="By default svc or svr, by the task.")] = None
    kernel: Annotated[
        KernelName | None, Option("--kernel", "-k", help="By default rbf in train, else linear.")
    ] = None
    c: Annotated[float | None, Option("-C", "-c", "--C", help="The price of a margin error.")] = (
        None
    )
    hard_margin: Annotated[bool, Option("--hard-margin", help="No margin error: C = inf.")] = False
    loss: Annotated[Loss | None, Option(help="The loss of a soft margin.")] = None
    nu: Annotated[float | None, Option(help="Most margin errors, as a share; default 0.5.")] = None
    epsilon: Annotated[float | None, Option(help="Half the width of the regression tube.")] = None
    gamma: Annotated[
        str | None,
        Option("--gamma", "-g", help="A number, scale for 1 / (d var X), or auto for 1 / d."),
    ] = None
    degree: Annotated[int | None, Option(help="The degree of poly; by default 3.")] = None
    coef0: Annotated[float | None, Option(help="The constant in poly and sigmoid.")] = None
    scale: Annotated[
        bool | None, Option(help="Scale features into [-1, 1]; by default only in train.")
    ] = None
    classes: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Use only these two classes' rows.")
    ] = None
    target: Annotated[str | None, _column("The column to predict; by default the last.")] = None
    task: Annotated[Task | None, Option(help="By default the target's values decide.")] = None
    text: Annotated[list[str] | None, _column("Read this column as categories. Repeatable.")] = None
    drop: Annotated[list[str] | None, _column("Leave this column out. Repeatable.")] = None
    keep: Annotated[list[str] | None, _column("Use this column, though it is like an id.")] = None
    header: Header = None
    sheet: Sheet = None
    encoding: Encoding = None

    def with_defaults(self, kernel: KernelName, scale: bool | None) -> Self:
        """The choices, with a command's own kernel and scaling where the user named none."""
        if self.kernel is KernelName.PRECOMPUTED and self.scale:
            raise ValueError("Kernel values cannot be scaled. Leave out --scale.")
        scale = scale if self.scale is None else self.scale
        return replace(self, kernel=self.kernel or kernel, scale=scale)

    @property
    def centre(self) -> bool:
        """Whether scaling may move the origin. A one-class model separates the rows from it."""
        return self.variant is not Variant.ONE_CLASS or self.kernel is KernelName.RBF


def with_choices(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each field of `Choices`, and pass it those as `choices`."""
    shared = [p for name, p in inspect.signature(Choices).parameters.items() if name not in without]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            command(Choices(**{p.name: arguments.pop(p.name) for p in shared}), **arguments)

        _, *own = inspect.signature(command).parameters.values()
        vars(run)["__signature__"] = inspect.Signature([*own, *shared])
        run.__annotations__ = {p.name: p.annotation for p in [*own, *shared]}
        return run

    return decorate
