"""SVR and NuSVR."""

from __future__ import annotations

import math
from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from qpsvm.arrays import Floats
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.inputs import read_targets
from qpsvm.estimators.tasks import Declare, Tasks, single_task
from qpsvm.kernels.gram import Gram
from qpsvm.problems import EpsilonRegression, NuRegression
from qpsvm.problems.regression import HardTube
from qpsvm.solvers.base import Solver


class BaseSVR(RegressorMixin, BaseSVM):  # type: ignore[misc]
    """A regressor made of one machine."""

    C: float

    @abstractmethod
    def _declare(self) -> Declare:
        """The variant."""

    def tasks(self, gram: Gram, y: Any, sample_weight: Floats) -> Tasks:
        return single_task(self._declare(), gram, read_targets(y, len(gram)), sample_weight)

    def predict(self, X: Any) -> Floats:
        """f(x), of shape (m,)."""
        return self._values(X)

    @property
    def alpha_(self) -> Floats:
        """The multipliers, >= 0, of shape (2, n): for rows above the tube, then below it."""
        beta = self.beta_
        return np.maximum([beta, -beta], 0)


class SVR(BaseSVR):
    """Support vector regression, with the parameters of `sklearn.svm.SVR`.

        min 1/2 |w|^2 + C sum(u_i max(0, |y_i - f(x_i)| - epsilon))

    u is the row's weight. The added parameters and attributes are those of `SVC`.
    """

    epsilon: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        solver: str | Solver = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    def _declare(self) -> Declare:
        if math.isinf(self.C):
            return partial(HardTube, epsilon=self.epsilon)
        return partial(EpsilonRegression, C=self.C, epsilon=self.epsilon)


class NuSVR(BaseSVR):
    """Regression that finds its own epsilon, with at most a share nu of rows outside the tube.

        min 1/2 |w|^2 + C (nu sum(u) epsilon + sum(u_i max(0, |y_i - f(x_i)| - epsilon)))

    u is the row's weight. The added parameters and attributes are those of `SVC`.
    """

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        solver: str | Solver = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    def _declare(self) -> Declare:
        return partial(NuRegression, C=self.C, nu=self.nu)
