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
    """The kernel matrix has a negative eigenvalue, and the solver needs a convex programme."""


class TooLargeError(ValueError):
    """The problem is past the solver's stated size limit."""


class UnsupportedError(ValueError):
    """The solver does not handle this form or this kind of programme."""


class SolverError(ValueError):
    """An external solver gave up without any answer to certify."""
