"""OneClassSVM."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

from sklearn.base import OutlierMixin

from qpsvm.arrays import Floats, Indices
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.model import Model
from qpsvm.estimators.tasks import Tasks, single_task
from qpsvm.kernels.gram import Gram
from qpsvm.problems.one_class import ClosedRegion
from qpsvm.solvers.base import Solver


class OneClassSVM(OutlierMixin, BaseSVM):  # type: ignore[misc]
    """The region that holds all but a share nu of the rows, as in `sklearn.svm.OneClassSVM`.

        min 1/2 |w|^2 + nu sum(u) b + sum(u_i max(0, -f(x_i))),   f(x) = w.phi(x) + b

    u is the row's weight. The added parameters and attributes are those of `SVC`.
    """

    nu: float
    _balanced = False

    def __init__(
        self,
        *,
        nu: float = 0.5,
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, d), or (n, n) for a precomputed kernel. y is ignored."""
        return self._fit(X, None, sample_weight)

    def tasks(self, gram: Gram, y: Any, sample_weight: Floats) -> Tasks:
        return single_task(partial(ClosedRegion, nu=self.nu), gram, None, sample_weight)

    def adopt(self, model: Model) -> Self:
        self.offset_ = -model.intercepts
        return super().adopt(model)

    def decision_function(self, X: Any) -> Floats:
        """f(x), of shape (m,): positive inside the region."""
        return self._values(X)

    def score_samples(self, X: Any) -> Floats:
        """f(x) + `offset_`, of shape (m,)."""
        return self._values(X) + self.offset_

    def predict(self, X: Any) -> Indices:
        """+1 where f(x) > 0 and otherwise -1, of shape (m,)."""
        return 2 * self._choose(X) - 1
