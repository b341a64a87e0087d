"""The one-class SVM, which finds the region where most of the data lie."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.problems.base import DEFAULT_TOL, Problem
from qpsvm.problems.checks import positive
from qpsvm.problems.solution import Solution
from qpsvm.qp.certificate import Point, Status, certify_sums
from qpsvm.qp.programme import Programme
from qpsvm.solvers.base import Solver

_CLEARANCE = 0.005  # Of the tolerance. SMO leaves twice this unused.


class OneClass(Problem):
    """The hyperplane farthest from the origin with at most a share nu of the rows behind it.

        min 1/2 |w|^2 + nu U b + sum(u_i xi_i)   s.t.  w.x_i + b >= -xi_i,  xi_i >= 0

    X has shape (n, d), and the row weights u, which sum to U, (n,). The usual rho is -b.
    Predictions are +1 inside the region and -1 outside.
    """

    parameters = ("nu",)

    def __init__(
        self, X: Any, nu: float = 0.5, kernel: Any = None, sample_weight: Any = None
    ) -> None:
        super().__init__(X, kernel, sample_weight)
        self.nu = nu
        self.check_parameters()

    def check_parameters(self) -> None:
        positive(self.nu, "nu", 1)

    def reduce(self) -> Programme:
        u = self.sample_weight
        return Programme.of(self.gram, sign=1.0, target=0.0, cap=u, total=(self.nu * u.sum(),))

    def textbook(self, values: Any, squared_norm: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        from qpsvm.modelling.forms import weighted_sum

        u = self.sample_weight[self.sample_weight > 0]
        b, xi = cp.Variable(name="b"), cp.Variable(len(u), name="xi")
        objective = 0.5 * squared_norm + self.nu * u.sum() * b + weighted_sum(u, xi)
        return cp.Minimize(objective), [values + b >= -xi, xi >= 0]

    def check_predicts(self, point: Point) -> None:
        if self.programme.has_vanished(point.beta, point.sums.dual_norm):
            raise ValueError(
                f"With nu = {self.nu} the best w is zero, to rounding, so f is 0 everywhere. A "
                "one-class SVM separates the rows from the origin of feature space, and these rows "
                "surround it, as centred rows do under a linear or odd polynomial kernel. Use the "
                "RBF kernel, or do not centre the features."
            )

    def labels_from(self, decisions: Floats) -> Any:
        return np.where(decisions >= 0, 1, -1)


class ClosedRegion(OneClass):
    """Takes, of the intercepts within tolerance, one that puts the boundary rows inside.

    Free support vectors have f = 0, and rounding would make outliers of about half of them.
    Here only rows at their cap can be outliers, so at most a share nu are.
    """

    def check_solvable(self, point: Point | None = None) -> None:
        if point is not None:
            self.check_predicts(point)

    def solve(
        self, solver: str | Solver = "auto", *, tol: float = DEFAULT_TOL, **options: Any
    ) -> Solution:
        solution = super().solve(solver, tol=tol, **options)
        p, point = self.programme, solution.point
        lowest = point.values[point.beta < p.cap].min(initial=math.inf)
        b = _CLEARANCE * point.certificate.tol - lowest
        if solution.status is Status.INACCURATE or b <= point.intercepts[0]:
            return solution
        moved = certify_sums(p, point.beta, tol, point.sums, b)
        still_certified = moved.certificate.status is solution.status
        return replace(solution, point=moved) if still_certified else solution
