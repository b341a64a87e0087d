"""A formulation's signature: which settings it has, and whether it takes a kernel and weights."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any, NoReturn

from qpsvm.problems import Problem

REQUIRED = inspect.Parameter.empty
_P = inspect.Parameter


@dataclass(frozen=True)
class Missing:
    """Stands in a loaded model for what its file cannot hold, such as a formulation's code."""

    name: str

    def __call__(self, X: Any, y: Any, **settings: Any) -> NoReturn:
        raise ValueError(f"The model file did not hold the code of {self.name}.")


def name_of(value: Any) -> str:
    """What to call a formulation or another object in a message."""
    value = getattr(value, "func", value)  # Inside a `functools.partial`.
    if isinstance(value, Missing):
        return value.name
    return str(getattr(value, "__name__", type(value).__name__))


class Signature:
    """What a callable `(X, y, kernel=, sample_weight=, **settings)` takes after X and y."""

    def __init__(self, formulation: Any) -> None:
        self.name = name_of(formulation)
        try:
            parameters = list(inspect.signature(formulation).parameters.values())
        except (TypeError, ValueError):  # `fit` reports it; getting and setting parameters may not.
            parameters = [_P("settings", _P.VAR_KEYWORD)]
        kinds = {each.kind for each in parameters}
        data = [each for each in parameters[:2] if each.kind <= _P.POSITIONAL_OR_KEYWORD]
        has_y = len(data) == 2 and data[1].name not in ("kernel", "sample_weight", "nu")
        self.takes_data = has_y or _P.VAR_POSITIONAL in kinds
        self.takes_any = _P.VAR_KEYWORD in kinds
        named = (_P.POSITIONAL_OR_KEYWORD, _P.KEYWORD_ONLY)
        self.defaults = {p.name: p.default for p in parameters[len(data) :] if p.kind in named}
        """Each setting's default, or `REQUIRED`."""
        self.takes_kernel = self.takes_any or "kernel" in self.defaults
        self.kernel = self.defaults.pop("kernel", None)
        """The default kernel, None or `REQUIRED`."""
        # Only by name: `**settings` might swallow the weights.
        self.takes_weights = "sample_weight" in self.defaults
        self.defaults.pop("sample_weight", None)

    def takes(self, name: str) -> bool:
        """Whether this can be one of its settings."""
        return name in self.defaults or (self.takes_any and name not in ("kernel", "sample_weight"))

    def check(self, name: str) -> None:
        """Refuse a name that is none of its settings."""
        if name == "sample_weight":
            raise ValueError("sample_weight is no setting. Pass it to fit.")
        if not self.takes(name):
            known = f"takes {', '.join(self.defaults)}" if self.defaults else "has none"
            raise ValueError(f"{self.name} has no setting {name!r}. It {known}.")


def takes_gram(formulation: Any) -> bool:
    """Whether it is a class with a built-in variant's constructor, which takes a `Gram` for X."""
    is_variant = isinstance(formulation, type) and issubclass(formulation, Problem)
    return is_variant and formulation.__init__.__module__.startswith("qpsvm.problems.")
