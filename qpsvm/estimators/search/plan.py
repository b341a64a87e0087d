"""Grouping a grid's candidates by the work that they can share."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline

Parameters = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Path:
    """Candidates that differ only in the last step's C, from the smallest up."""

    shared: Parameters
    """The last step's other parameters, under its own names."""
    cells: list[tuple[int, Parameters]] = field(default_factory=list)
    """Each candidate's position in the grid, and {"C": its value}, or {} if it sets none."""


@dataclass(frozen=True, eq=False)
class Setting:
    """Candidates whose last step sees the same data in a fold."""

    shared: Parameters
    """The parameters that decide that data, under the whole estimator's names."""
    paths: dict[Hashable, Path] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(len(path.cells) for path in self.paths.values())


def is_pipeline(estimator: Any) -> bool:
    """Whether the steps may be fitted apart. A subclass may have its own idea of fitting."""
    # Without routing, `transform_input` has no effect.
    return type(estimator) is Pipeline and not (is_routing() and estimator.transform_input)


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def plan(estimator: Any, candidates: list[Parameters]) -> list[Setting]:
    """Put each candidate on one path of one setting."""
    settings: dict[Hashable, Setting] = {}
    for position, candidate in enumerate(candidates):
        early, late = _divide(estimator, candidate)
        own = {"C": late.pop("C")} if "C" in late else {}
        setting = settings.setdefault(_key(early), Setting(early))
        setting.paths.setdefault((_key(late), *own), Path(late)).cells.append((position, own))
    for setting in settings.values():
        for path in setting.paths.values():
            path.cells.sort(key=lambda cell: C if isinstance(C := cell[1].get("C"), Real) else 0)
    return list(settings.values())


def _divide(estimator: Any, candidate: Parameters) -> tuple[Parameters, Parameters]:
    """The parameters to set before a fold is prepared, and the last step's, to set afterwards."""
    steps = candidate.get("steps", estimator.steps) if is_pipeline(estimator) else []
    prefix = f"{steps[-1][0]}__" if steps else ""
    early, late = {}, {}
    for name, value in candidate.items():
        # With no transformer before it, the kernel decides whether X is split by columns too.
        if name.startswith(prefix) and not (len(steps) < 2 and name.endswith("kernel")):
            late[name.removeprefix(prefix)] = value
        else:
            early[name] = value
    return early, late


def _key(parameters: Parameters) -> Hashable:
    """Plain values are compared by equality, and other objects by identity."""
    return frozenset(
        (name, type(value), value if isinstance(value, str | Real) else id(value))
        for name, value in parameters.items()
    )
