"""Grouping a grid's candidates by the work that they can share."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

Parameters = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Path:
    """Candidates that differ only in the last step's C, from the smallest up."""

    estimator: Any
    """Not fitted, with the parameters of one of them."""
    positions: list[int]
    """Their places in the grid."""
    Cs: list[Any] | None
    """None if they do not set C."""


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def is_pipeline(estimator: Any) -> bool:
    """Whether the steps may be fitted apart. A subclass may have its own idea of fitting."""
    # Without routing, `transform_input` has no effect.
    return type(estimator) is Pipeline and not (is_routing() and estimator.transform_input)


def has_last_step(estimator: Any) -> bool:
    """Whether it is a pipeline whose transformers lead up to an estimator."""
    return is_pipeline(estimator) and hasattr(estimator.steps[-1][1], "fit")


def last_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if has_last_step(estimator) else estimator


def configured(estimator: Any, parameters: Parameters) -> Any:
    """An unfitted copy with these parameters, which may be estimators themselves."""
    return clone(estimator).set_params(**clone(parameters, safe=False))


def plan(estimator: Any, candidates: list[Parameters]) -> list[list[Path]]:
    """Each candidate on one path, in groups whose last steps see the same data in a fold."""
    members: dict[Hashable, list[tuple[int, Any]]] = {}
    for position, candidate in enumerate(candidates):
        name = _prefix(estimator, candidate) + "C"
        key = _key(candidate | {name: None} if name in candidate else candidate)
        members.setdefault(key, []).append((position, candidate.get(name)))

    groups: dict[Hashable, list[Path]] = {}
    for pairs in members.values():
        pairs.sort(key=lambda pair: pair[1] if isinstance(pair[1], Real) else 0)
        positions, Cs = map(list, zip(*pairs, strict=True))
        first = candidates[positions[0]]
        own, prefix = configured(estimator, first), _prefix(estimator, first)
        early = {name: value for name, value in first.items() if not name.startswith(prefix)}
        key = _key(early), get_tags(own).input_tags.pairwise
        path = Path(own, positions, Cs if prefix + "C" in first else None)
        groups.setdefault(key, []).append(path)
    return list(groups.values())


def _prefix(estimator: Any, candidate: Parameters) -> str:
    """What the names of the last step's parameters start with."""
    return f"{candidate.get('steps', estimator.steps)[-1][0]}__" if is_pipeline(estimator) else ""


def _key(parameters: Parameters) -> Hashable:
    """Plain values are compared by equality, and other objects by identity."""
    return frozenset(
        (name, type(value), value if isinstance(value, str | Real) else id(value))
        for name, value in parameters.items()
    )
