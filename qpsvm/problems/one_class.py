"""The one-class SVM, which finds the region where most of the data lie."""

from typing import Any

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.problems.base import Problem
from qpsvm.problems.checks import positive
from qpsvm.qp.programme import Programme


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

    def labels_from(self, decisions: Floats) -> Any:
        return np.where(decisions >= 0, 1, -1)
