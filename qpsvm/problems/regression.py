"""Support vector regression, with the tube's width given (epsilon) or found (nu)."""

from __future__ import annotations

from typing import Any

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.kernels.gram import Gram
from qpsvm.problems.base import Problem
from qpsvm.problems.checks import as_numbers, check_price, positive
from qpsvm.qp.certificate import Point
from qpsvm.qp.programme import Programme

_LARGEST_MULTIPLIER = 1e10  # In units of y / K. Beyond it, rounding in K beta shows in f.


class Regression(Problem):
    """Each row has two constraints: it lies neither above the tube around f, nor below it."""

    balanced = True

    def __init__(self, X: Any, y: Any, C: float, kernel: Any, sample_weight: Any) -> None:
        super().__init__(X, kernel, sample_weight)
        self.y, self.C = as_numbers(y, len(self.gram), "y"), C
        self.y.flags.writeable = False
        self.check_parameters()

    def check_parameters(self) -> None:
        check_price(self.C, self.sample_weight)

    def _tube(self, epsilon: float, total: tuple[float, ...]) -> Programme:
        """With two totals, each side of the tube is a group."""
        n = len(self.gram)
        sign = np.repeat([1.0, -1.0], n)
        return Programme.of(
            self.gram,
            row=np.tile(np.arange(n), 2),
            sign=sign,
            target=np.tile(self.y, 2) - sign * epsilon,
            cap=np.tile(self.C * self.sample_weight, 2),
            group=sign < 0 if len(total) == 2 else 0,
            total=total,
        )

    def arrange(self, values: Floats) -> Floats:
        p = self.programme
        return np.stack([p.by_row(values * (p.sign == side)) for side in (1, -1)])


class EpsilonRegression(Regression):
    """The flattest f whose errors beyond epsilon cost C each.

        min 1/2 |w|^2 + C sum(u_i max(0, |y_i - f(x_i)| - epsilon))

    X has shape (n, d); y and the row weights u have shape (n,).
    """

    parameters = ("C", "epsilon")

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = None,
        sample_weight: Any = None,
    ) -> None:
        self.epsilon = epsilon
        super().__init__(X, y, C, kernel, sample_weight)

    def check_parameters(self) -> None:
        super().check_parameters()
        positive(self.epsilon, "epsilon", zero=True)

    def reduce(self) -> Programme:
        return self._tube(self.epsilon, (0.0,))

    def textbook(self, values: Any, squared_norm: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        from qpsvm.modelling.forms import weighted_sum

        y, u = self.y[kept := self.sample_weight > 0], self.sample_weight[kept]
        b, xi = cp.Variable(name="b"), cp.Variable(2 * len(y), name="xi")
        objective = 0.5 * squared_norm + weighted_sum(self.C * np.tile(u, 2), xi)
        tube = cp.hstack([y - (values + b), values + b - y]) <= self.epsilon + xi
        return cp.Minimize(objective), [tube, xi >= 0]


class HardTube(EpsilonRegression):
    """C = inf: every row within epsilon. An optimum that stays below a finite cap is the same."""

    def __init__(self, gram: Gram, y: Floats, epsilon: float, sample_weight: Floats) -> None:
        size = float(np.abs(gram.diagonal()).max()) or 1.0
        cap = _LARGEST_MULTIPLIER * (float(np.ptp(y[sample_weight > 0])) or 1.0) / size
        super().__init__(gram, y, cap, epsilon, sample_weight=sample_weight > 0)

    def check_solvable(self, point: Point | None = None) -> None:
        if point is not None and np.abs(point.beta).max() > self.C / 2:
            raise ValueError(
                f"With C=inf every row must lie within epsilon={self.epsilon} of f, and this "
                "kernel has no such f, to rounding. Use a finite C."
            )


class NuRegression(Regression):
    """Regression that finds its own epsilon, with at most a share nu of rows outside the tube.

        min 1/2 |w|^2 + C (nu U epsilon + sum(u_i max(0, |y_i - f(x_i)| - epsilon)))

    X has shape (n, d); y and the row weights u, which sum to U, have shape (n,). `primal()` has
    one intercept for each side of the tube: b + epsilon, then b - epsilon.
    """

    parameters = ("C", "nu")

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        nu: float = 0.5,
        kernel: Any = None,
        sample_weight: Any = None,
    ) -> None:
        self.nu = nu
        super().__init__(X, y, C, kernel, sample_weight)

    def check_parameters(self) -> None:
        super().check_parameters()
        positive(self.nu, "nu", 1)

    def reduce(self) -> Programme:
        half = self.C * self.nu * self.sample_weight.sum() / 2
        return self._tube(0.0, (half, -half))

    def textbook(self, values: Any, squared_norm: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        from qpsvm.modelling.forms import weighted_sum

        y, u = self.y[kept := self.sample_weight > 0], self.sample_weight[kept]
        b, xi = cp.Variable(2, name="b"), cp.Variable(2 * len(y), name="xi")
        epsilon = (b[0] - b[1]) / 2
        cost = self.nu * u.sum() * epsilon + weighted_sum(np.tile(u, 2), xi)
        tube = cp.hstack([y - (values + b[0]), values + b[1] - y]) <= xi
        return cp.Minimize(0.5 * squared_norm + self.C * cost), [tube, xi >= 0]

    def multipliers(self, beta: Floats) -> Floats:
        # Where epsilon is zero, a row's two multipliers can share a part that cancels in f.
        p, split = self.programme, super().multipliers(beta)
        missing = p.imbalance(split)[0]
        if missing <= 1e-10 * p.total[0]:
            return split
        # A row that takes a part must meet both conditions, so use few, and those nearest to f.
        spare = np.maximum(self.C * self.sample_weight - np.abs(beta), 0)
        residual = p.by_row(p.target - p.values(split)) / 2
        distance = np.abs(residual - np.median(residual[spare > 0]))
        order = np.argsort(-np.minimum(spare, missing) / (distance + 1e-200), kind="stable")
        shared = np.empty(len(spare))
        shared[order] = np.clip(missing - (spare[order].cumsum() - spare[order]), 0, spare[order])
        return split + p.sign * shared[p.row]
