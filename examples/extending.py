"""A new kernel and a new variant, both written outside the package.

Each is one class. Every solver, both CVXPY forms and the certificate then work with them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

import qpsvm
from qpsvm.problems import Regression


@dataclass(frozen=True)
class Laplacian(qpsvm.Kernel):
    """K(x, z) = exp(-gamma |x - z|_1), for dense rows."""

    gamma: float = 1.0
    mercer = True  # Known from theory. Without this line, qpsvm checks the matrix.

    def matrix(self, X, Z):
        return np.exp(-self.gamma * cdist(X, Z, "cityblock"))


class QuantileRegression(Regression):
    """The curve with a share tau of the targets below it.

    min 1/2 |w|^2 + C sum(u_i (tau max(0, y_i - f(x_i)) + (1 - tau) max(0, f(x_i) - y_i)))
    """

    parameters = ("C", "tau")

    def __init__(self, X, y, tau=0.5, C=1.0, kernel=None, sample_weight=None):
        self.tau = tau
        super().__init__(X, y, C, kernel, sample_weight)

    def check_parameters(self):
        super().check_parameters()
        if not 0 < self.tau < 1:
            raise ValueError(f"tau must lie between 0 and 1, got {self.tau}.")

    def reduce(self):
        # Each row has two constraints, f >= y and f <= y. A cap is the price of breaking one.
        n, price = len(self.y), self.C * self.sample_weight
        return qpsvm.Programme.of(
            self.gram,
            row=np.tile(np.arange(n), 2),
            sign=np.repeat([1, -1], n),
            target=np.tile(self.y, 2),
            cap=np.concatenate((self.tau * price, (1 - self.tau) * price)),
        )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (300, 1))
    y = np.sin(X[:, 0]) + rng.normal(size=300) * (0.1 + X[:, 0] / 10)
    for tau in (0.1, 0.5, 0.9):
        solution = QuantileRegression(X, y, tau, kernel=Laplacian(0.3)).solve()
        below = np.mean(y < solution.predict(X))
        print(f"tau = {tau}: {solution.status}, with {below:.0%} of the targets below the curve")
