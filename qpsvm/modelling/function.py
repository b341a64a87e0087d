"""The unknown function of a declared model, and the CVXPY expressions that stand for its parts."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NoReturn

import cvxpy as cp
from cvxpy.atoms.affine.affine_atom import AffAtom

from qpsvm.arrays import Data
from qpsvm.kernels.data import count, feature_names_of, is_matrix
from qpsvm.kernels.functions import Linear, Precomputed, as_kernel
from qpsvm.kernels.gram import own_copy


class Function:
    """f(x) = w.phi(x) + b, to be found by `qpsvm.declare`.

    `f(X)` is a CVXPY expression of shape (n,), or (n, k) with `outputs=k`. It may be called on any
    number of sets of points. With `Precomputed`, call it on the square matrix and index the result.

    Args:
        kernel: By default `Linear()`.
        intercept: Whether there is a b.
        outputs: The number of functions that share the kernel, each with its own w and b.
        name: What to call it in formulas and messages.
    """

    def __init__(
        self,
        kernel: Any = None,
        intercept: bool = True,
        outputs: int | None = None,
        name: str = "f",
    ) -> None:
        if outputs is not None and not (isinstance(outputs, Integral) and outputs > 0):
            raise ValueError(f"outputs must be None or a whole number above 0, got {outputs!r}.")
        self.kernel, self.intercept, self.name = as_kernel(kernel), bool(intercept), name
        self.shape: tuple[int, ...] = () if outputs is None else (int(outputs),)
        """The shape of f at one point."""
        self.columns: int | None = None
        """The number of columns in its points, once it has been called on a table."""
        self.feature_names: list[str] | None = None
        """The names of those columns, once it has been called on a table that names them."""
        self.handle = cp.Variable(name=self._named("w"))
        """Makes CVXPY see the expressions of f as unknown. Its id orders the functions."""
        self.b = cp.Variable(self.shape, name=self._named("b")) if intercept else cp.Constant(0.0)
        """The intercept, of shape () or (k,); the constant 0 if there is none."""
        self._length = Length(self.handle, self)

    def __call__(self, X: Any) -> Any:
        if isinstance(X, cp.Expression):
            raise TypeError(f"{self.name} takes points that are known, not a CVXPY expression.")
        points = self.kernel.accept(X)
        if count(points) == 0:
            raise ValueError(f"{self.name} was called on no points.")
        if is_matrix(points):
            self.columns = self.columns or points.shape[1]
            if points.shape[1] != self.columns:
                raise ValueError(
                    f"{self.name} was first called on points with {self.columns} columns, and "
                    f"these have {points.shape[1]}."
                )
        if not isinstance(self.kernel, Precomputed) and (names := feature_names_of(X)):
            self._match_names(names)
        return Values(self.handle, self, own_copy(self.kernel, points))

    def _match_names(self, names: list[str]) -> None:
        """Columns count by position, so two tables must name them alike."""
        self.feature_names = self.feature_names or names
        for k, (first, given) in enumerate(zip(self.feature_names, names, strict=False)):
            if first != given:
                raise ValueError(
                    f"{self.name} was first called on a table whose column {k} is {first!r}, and "
                    f"here it is {given!r}. Give the same columns in the same order, or an array."
                )

    @property
    def outputs(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def is_linear(self) -> bool:
        return type(self.kernel) is Linear

    @property
    def squared_norm(self) -> Any:
        """|w|^2, summed over the outputs."""
        return cp.sum_squares(self._length)

    @property
    def norm(self) -> Any:
        """|w|"""
        return cp.pnorm(self._length, 2)

    @property
    def w(self) -> Any:
        """For the linear kernel, the weights, of shape (d,) or (d, k)."""
        if not self.is_linear:
            raise _NoWeights(
                f"{self.name}.w exists only for the linear kernel, and this is {self.kernel}. Use "
                f"{self.name}.squared_norm, {self.name}.norm, or {self.name} at some points."
            )
        if self.columns is None:
            raise _NoWeights(
                f"The size of {self.name}.w is unknown until {self.name}(X) is called."
            )
        return Weights(self.handle, self)

    def _named(self, part: str) -> str:
        return part if self.name == "f" else f"{self.name}.{part}"

    def __repr__(self) -> str:
        outputs = f", outputs={self.outputs}" * bool(self.shape)
        return f"Function({self.kernel}{', intercept=False' * (not self.intercept)}{outputs})"


class _NoWeights(ValueError, AttributeError):
    """`hasattr` takes it for a missing attribute, and users for bad input."""


class Part(AffAtom):  # type: ignore[misc]
    """An expression that is linear in a function. CVXPY can build on it, but not solve for it."""

    def __init__(self, handle: Any, function: Function, points: Data = None) -> None:
        self.function, self.points = function, points
        super().__init__(handle)

    def is_incr(self, _: int) -> bool:
        return False

    is_decr = is_incr

    def numeric(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f"{self.name()} belongs to a qpsvm.Function, which CVXPY cannot solve for alone. Use "
            "qpsvm.declare(objective, constraints) in place of cp.Problem."
        )

    # CVXPY's solvers reach it through one of these.
    graph_implementation = copy = numeric


class Values(Part):
    """f at some points, intercept included."""

    def shape_from_args(self) -> tuple[int, ...]:
        return count(self.points), *self.function.shape

    def name(self) -> str:
        return f"{self.function.name}(X)"


class Weights(Part):
    """A linear function's w."""

    def shape_from_args(self) -> tuple[int, ...]:
        return self.function.columns or 0, *self.function.shape

    def name(self) -> str:
        return str(self.function.handle.name())


class Length(Part):
    """Stands for the whole of w inside a Euclidean norm, as the one number |w|."""

    def shape_from_args(self) -> tuple[int, ...]:
        return (1,)

    def name(self) -> str:
        return str(self.function.handle.name())
