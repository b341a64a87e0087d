"""The two-class variants: hard margin, soft margin and nu."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from qpsvm.arrays import Floats, totals
from qpsvm.errors import NotSeparableError
from qpsvm.problems.base import Problem
from qpsvm.problems.checks import as_column, check_price, positive
from qpsvm.qp.certificate import Point, Status
from qpsvm.qp.extremes import smallest
from qpsvm.qp.programme import Programme


def _two_classes(y: Any) -> Any:
    if y.dtype == bool and 0 < np.count_nonzero(y) < len(y):  # An estimator's, needing no sort.
        return np.array([False, True])
    try:
        if (missing := y != y).any():
            raise ValueError(f"y contains NaN at row {missing.argmax()}.")
        classes = np.unique(y)
    except TypeError:
        raise ValueError("y has missing labels, or mixes labels of different types.") from None
    if len(classes) != 2:
        remedy = " For more, use qpsvm.SVC." if len(classes) > 2 else ""
        found = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
        raise ValueError(f"y must have exactly two classes, but has {found}.{remedy}")
    return classes


class Classification(Problem):
    """Two classes, with any two labels in y. The larger in sorted order is +1."""

    balanced = True

    def __init__(self, X: Any, y: Any, kernel: Any = None, sample_weight: Any = None) -> None:
        super().__init__(X, kernel, sample_weight)
        self.y = as_column(y, len(self.gram), "y").copy()
        self.y.flags.writeable = False
        self.classes = _two_classes(self.y)
        self.signs: Floats = np.where(self.y == self.classes[1], 1.0, -1.0)
        """y as -1 and +1."""
        self.signs.flags.writeable = False
        self.check_parameters()

    def class_weights(self) -> Floats:
        """The total row weight of each class."""
        return totals((self.signs > 0).astype(np.intp), self.sample_weight, 2)

    def check_parameters(self) -> None:
        if smallest(weights := self.class_weights()) == 0:
            label = self.classes.tolist()[weights.argmin()]
            raise ValueError(f"Only one class is left: all rows of {label!r} have zero weight.")

    def labels_from(self, decisions: Floats) -> Any:
        return self.classes[(decisions > 0).astype(np.intp)]

    def _rows(self) -> list[tuple[str, object]]:
        negative, positive = self.classes.tolist()
        return [*super()._rows(), ("classes", f"{negative!r} is -1, {positive!r} is +1")]


class HardMargin(Classification):
    """The widest margin that leaves no row inside it.

        min 1/2 |w|^2   s.t.  y_i (w.x_i + b) >= 1

    X has shape (n, d) and y (n,). Row weights matter only where they are zero. Solving raises
    `NotSeparableError` if the classes overlap.
    """

    def reduce(self) -> Programme:
        cap = np.where(self.sample_weight > 0, math.inf, 0.0)
        return Programme.of(self.gram, sign=self.signs, target=self.signs, cap=cap)

    def textbook(self, values: Any, squared_norm: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        y, b = self.signs[self.sample_weight > 0], cp.Variable(name="b")
        return cp.Minimize(0.5 * squared_norm), [cp.multiply(y, values + b) >= 1]

    def check_solvable(self, point: Point | None = None) -> None:
        from qpsvm.problems.separability import check_separable, explain_failure

        try:
            if point is None:
                check_separable(self.programme)
            elif point.certificate.status is Status.INACCURATE:
                explain_failure(self.programme, point)
        except NotSeparableError as error:
            error.problem = self
            raise


class SoftMargin(Classification):
    """A wide margin, at a price C for each unit of slack.

        min 1/2 |w|^2 + C sum(u_i xi_i)   s.t.  y_i (w.x_i + b) >= 1 - xi_i,  xi_i >= 0

    With `loss="squared_hinge"` the penalty is C sum(u_i xi_i^2). X has shape (n, d); y and the
    row weights u have shape (n,).
    """

    parameters = ("C", "loss")

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        kernel: Any = None,
        loss: str = "hinge",
        sample_weight: Any = None,
    ) -> None:
        self.C, self.loss = C, loss
        super().__init__(X, y, kernel, sample_weight)

    def check_parameters(self) -> None:
        super().check_parameters()
        if isinstance(self.C, float) and math.inf == self.C:
            raise ValueError("C must be finite. For C = inf, use HardMargin.")
        check_price(self.C, self.sample_weight)
        if self.loss not in ("hinge", "squared_hinge"):
            raise ValueError(f"loss must be 'hinge' or 'squared_hinge', got {self.loss!r}.")

    def check_solvable(self, point: Point | None = None) -> None:
        if self.loss != "hinge":  # With no cap on alpha, a non-convex dual can be unbounded.
            self.gram.mercer.require("the squared hinge", "Use loss='hinge'")

    def reduce(self) -> Programme:
        y, price = self.signs, self.C * self.sample_weight
        if self.loss == "hinge":
            return Programme.of(self.gram, sign=y, target=y, cap=price)
        cap, ridge = np.where(price > 0, math.inf, 0.0), 0.5 / np.where(price > 0, price, 1.0)
        return Programme.of(self.gram, sign=y, target=y, cap=cap, ridge=ridge)

    def textbook(self, values: Any, squared_norm: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        from qpsvm.modelling.forms import weighted_sum

        y, u = self.signs[kept := self.sample_weight > 0], self.sample_weight[kept]
        b, xi = cp.Variable(name="b"), cp.Variable(len(y), name="xi")
        margins, squared = cp.multiply(y, values + b) >= 1 - xi, self.loss == "squared_hinge"
        objective = cp.Minimize(0.5 * squared_norm + weighted_sum(self.C * u, xi, squared))
        return objective, [margins] if squared else [margins, xi >= 0]


class NuMargin(Classification):
    """A soft margin in which nu bounds the share of margin errors above, and of support below.

        min 1/2 |w|^2 - nu U rho + sum(u_i xi_i)   s.t.  y_i (w.x_i + b) >= rho - xi_i,  xi_i >= 0

    X has shape (n, d); y and the row weights u, which sum to U, have shape (n,). The solution is
    divided by rho, so that its margin is at f = +-1; the certificate is not. `primal()` has one
    intercept a class: b + rho for class -1, and b - rho for class +1.
    """

    parameters = ("nu",)

    def __init__(
        self, X: Any, y: Any, nu: float = 0.5, kernel: Any = None, sample_weight: Any = None
    ) -> None:
        self.nu = nu
        super().__init__(X, y, kernel, sample_weight)

    def check_parameters(self) -> None:
        super().check_parameters()
        weights = self.class_weights()
        most = 2 * weights.min() / weights.sum()
        if positive(self.nu, "nu", 1) > most * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible: nu must be at most {most:.6g} (twice the smaller "
                f"class's share of the weight), got {self.nu}."
            )

    def reduce(self) -> Programme:
        y, half = self.signs, self.nu * self.sample_weight.sum() / 2
        return Programme.of(
            self.gram, sign=y, target=0.0, cap=self.sample_weight, group=y > 0, total=(-half, half)
        )

    def textbook(self, values: Any, squared_norm: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        from qpsvm.modelling.forms import weighted_sum

        y, u = self.signs[kept := self.sample_weight > 0], self.sample_weight[kept]
        b, xi = cp.Variable(2, name="b"), cp.Variable(len(y), name="xi")
        rho = (b[0] - b[1]) / 2
        objective = 0.5 * squared_norm - self.nu * u.sum() * rho + weighted_sum(u, xi)
        margins = cp.multiply(y, values + b[(y > 0).astype(int)]) >= -xi
        return cp.Minimize(objective), [margins, xi >= 0]

    def decision_scale(self, point: Point) -> float:
        rho = float(point.intercepts[0] - point.intercepts[1]) / 2
        return rho if rho > 0 else 1.0  # Only an unfinished answer has no margin.

    def multipliers(self, beta: Floats) -> Floats:
        p = self.programme
        size = np.abs(beta[p.row]).sum()
        if not size:
            return beta[p.row]
        scaled = beta[p.row] * (2 * p.total[1] / size)
        return np.where(np.abs(np.abs(scaled) - p.cap) < 1e-9 * p.cap, p.sign * p.cap, scaled)

    def check_solvable(self, point: Point | None = None) -> None:
        if point is None:
            return
        # A solver that merely stopped short has not shown that w is zero: its status says so.
        rho = (point.intercepts[0] - point.intercepts[1]) / 2
        p, finished = self.programme, point.certificate.status is not Status.INACCURATE
        no_margin = finished and (rho <= 0 or p.is_flat(point.beta, point.intercepts))
        if no_margin or p.has_vanished(point.beta, point.sums.dual_norm):
            raise ValueError(
                f"With nu = {self.nu} the classes overlap so much that the best w is zero, to "
                "rounding, and there is no margin. Raise nu."
            )
