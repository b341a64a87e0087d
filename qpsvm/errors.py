"""The errors that callers may want to tell apart. All are `ValueError`s."""

from typing import Any

from qpsvm.arrays import Floats


class NotSeparableError(ValueError):
    """The classes overlap, so no hard margin exists.

    `weights`, of shape (n,), is the proof. It is non-negative and sums to 1 within each class,
    and both classes' weighted means are the same point: one inside both convex hulls.
    """

    problem: Any = None
    """The `HardMargin` that raised this, for `qpsvm.explain`. It is not pickled."""

    def __init__(self, weights: Floats) -> None:
        super().__init__(
            "The classes are not separable with this kernel: to rounding, their convex hulls share "
            "a point (see .weights). Use a soft margin with a finite C."
        )
        self.weights = weights

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.weights,)


class NotConvexError(ValueError):
    """A declared model is not convex, or a solver needs a kernel matrix that is."""


class InfeasibleError(ValueError):
    """The constraints of a declared model contradict one another."""

    @classmethod
    def of(cls, constraints: list[str]) -> "InfeasibleError":
        verb = "cannot be met" if len(constraints) == 1 else "cannot all be met"
        return cls(
            f"The model is infeasible: to rounding, {'; and '.join(constraints)} {verb}. "
            "Loosen a constraint, or give it a slack with a price."
        )


class UnboundedError(ValueError):
    """The objective of a declared model improves without end."""

    @classmethod
    def of(cls, variables: list[str]) -> "UnboundedError":
        along = f" along {' and '.join(variables)}" if variables else ""
        return cls(
            f"The model is unbounded: its objective improves without end{along}. "
            "Add a bound or a penalty, or lower the reward."
        )


class TooLargeError(ValueError):
    """The problem is past the solver's stated size limit."""


class UnsupportedError(ValueError):
    """The solver does not handle this form or this kind of programme."""


class SolverError(ValueError):
    """An external solver gave up without any answer to certify."""
