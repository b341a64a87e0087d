"""The certified answer to a declared model, in the user's own terms."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.kernels.expansion import Expansion
from qpsvm.modelling.declaration import Assignment, Fit
from qpsvm.modelling.expressions import quote
from qpsvm.modelling.function import Function
from qpsvm.problems.solution import Solution
from qpsvm.qp.certificate import Certificate


@dataclass(frozen=True, eq=False, repr=False)
class DeclaredSolution(Solution):
    """The functions and variables that solve a declared model.

    `value` evaluates anything. The attributes of a `Solution`, such as `w` and `predict`, speak of
    the first `Function` that was made. There is no `point` on the conic route, nor
    from `solution_from`.
    """

    assignment: Assignment = field(kw_only=True)
    multipliers: dict[int, Any] = field(kw_only=True)
    """By the constraint's id."""
    own_certificate: Certificate = field(kw_only=True)
    own_objective: float | None = field(default=None, kw_only=True)
    """Evaluated at once unless it is given, since a `cvxpy.Parameter` may change later."""

    def __post_init__(self) -> None:
        if self.own_objective is None:
            with np.errstate(all="ignore"):
                object.__setattr__(self, "own_objective", self.value(self.problem.objective))

    @property
    def certificate(self) -> Certificate:
        """For the user's own problem. `primal` comes from the user's expressions."""
        return self.own_certificate

    @property
    def objective(self) -> float:
        """The user's objective at this answer, constants included."""
        return float(np.asarray(self.own_objective).item())

    @property
    def route(self) -> str:
        """Either "native" or "conic"."""
        return str(self.problem.route)

    @property
    def route_reason(self) -> str:
        """On the conic route, the term that caused it; otherwise ""."""
        return str(self.problem.route_reason)

    def value(self, expression: Any) -> Any:
        """The value of any CVXPY expression in the model's unknowns, also at new points."""
        if isinstance(expression, cp.Minimize | cp.Maximize):
            expression = expression.expr
        if not isinstance(expression, cp.Expression):
            raise TypeError(
                f"value takes an expression, such as f(Z), not {type(expression).__name__}."
            )
        found = np.asarray(self.assignment(expression), float).reshape(expression.shape)
        return found if found.ndim else float(found)

    def multiplier(self, constraint: Any) -> Any:
        """A constraint's multiplier, with the sign and shape of CVXPY's `dual_value`."""
        if not isinstance(constraint, cp.Constraint) or constraint.id not in self.multipliers:
            raise ValueError(f"{quote(constraint)} is not one of this problem's constraints.")
        found = self.multipliers[constraint.id]
        return float(found) if isinstance(found, np.ndarray) and not found.ndim else found

    @property
    def function(self) -> Function:
        """The function that predicts."""
        return self.assignment.declaration.functions[0]

    @property
    def expansion(self) -> Expansion:
        return self.assignment.expansion(self.function)

    @property
    def _fit(self) -> Fit:
        return self.assignment.fits[self.function]

    @property
    def _is_only_w(self) -> bool:
        return self.point is None and self._fit.w is not None and not self._fit.weights.any()

    def _by_output(self, values: Floats) -> Any:
        """From shape (outputs, n) to that of f(X)."""
        return values.T.reshape(-1, *self.function.shape)

    @property
    def beta(self) -> Floats:
        """Each point's weight in f, in the shape of f(X). Several sets of points are stacked."""
        if self._is_only_w:
            raise AttributeError(
                "This linear model was solved for w, and its points have no weights."
            )
        return np.asarray(self._by_output(self._fit.weights))

    @property
    def alpha(self) -> Floats:
        """The size of each point's weight."""
        return np.abs(self.beta)

    @property
    def support(self) -> Indices:
        """The points whose weight is not zero."""
        return np.flatnonzero(self._fit.weights.any(axis=0))

    @property
    def slack(self) -> Floats:
        raise AttributeError("A declared model has no one slack: use solution.value(your loss).")

    @property
    def w(self) -> Floats:
        """The weights, in the shape of `f.w`. Only a linear kernel has them."""
        if self._fit.w is None:
            raise AttributeError("w exists only for the linear kernel; use beta, or margin.")
        return np.asarray(self._by_output(self._fit.w))

    @property
    def intercept(self) -> Any:
        """b, in the shape of `f.b`."""
        b = self.assignment.intercept(self.function)
        return b if self.function.shape else float(b[0])

    @property
    def intercept_interval(self) -> tuple[float, float]:
        raise AttributeError("Only the built-in variants have an intercept_interval.")

    @property
    def margin(self) -> float:
        """2 / |w|"""
        return 2 / math.sqrt(norm) if (norm := self._fit.squared_norm) > 0 else math.inf

    def decision_function(self, Z: Any) -> Floats:
        """f(z), of shape (m,), or (m, k) for k outputs."""
        return np.asarray(self._by_output(self.expansion(self.function(Z).points).T))

    def fitted_values(self) -> list[Floats]:
        return [values for f in self.assignment.fits for values in self.assignment.at_points(f).T]

    def _title(self) -> str:
        return "Solution"

    def _support_rows(self) -> list[tuple[str, object]]:
        return [] if self._is_only_w else super()._support_rows()

    def _rows(self) -> list[tuple[str, object]]:
        status, *rest = super()._rows()
        return [status, ("route", f"{self.route}: {self.route_reason}".removesuffix(": ")), *rest]
