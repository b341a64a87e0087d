"""What the estimators share: the stages of a fit, and the fitted attributes."""

from __future__ import annotations

import math
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from qpsvm.arrays import Data, Floats, Indices
from qpsvm.backend.threads import limit_threads
from qpsvm.errors import UnsupportedError
from qpsvm.estimators.inputs import read_rows, read_weights
from qpsvm.estimators.joint import joint
from qpsvm.estimators.model import Model, assemble
from qpsvm.estimators.parameters import check_parameters, named_kernel, resolve_gamma
from qpsvm.estimators.prediction import choose
from qpsvm.estimators.tasks import Machine, Tasks
from qpsvm.estimators.training import Run, solve_all
from qpsvm.kernels import Kernel, Linear, Precomputed
from qpsvm.kernels.data import count, is_sparse, plain_if_small
from qpsvm.kernels.gram import Gram
from qpsvm.qp.certificate import Certificate, Status
from qpsvm.qp.run import Stop
from qpsvm.solvers import get_solver
from qpsvm.solvers.base import Solver

_CHECKED_ROWS = 2000  # Past this, checking Mercer's condition would cost many times the fit.
_SCALE_IT = "Consider pre-processing your data with StandardScaler or MinMaxScaler."


class BaseSVM(BaseEstimator, ABC):  # type: ignore[misc]
    """An estimator whose whole fitted state is one `Model`, kept as `model_`."""

    kernel: Any
    degree: int
    gamma: str | float
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool | int
    max_iter: int
    solver: str | Solver
    warm_start: bool
    n_jobs: int | None
    time_limit: float | None

    _balanced = True  # Whether the betas sum to zero, so that a linear kernel may be centred.
    _rules: ClassVar[dict[str, Any]] = {}  # Where its parameters have other ranges than SVC's.

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the arguments of `__init__` as they are."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        kernel = self.input_kernel()
        precomputed = kernel == "precomputed" or isinstance(kernel, Precomputed)
        tags.input_tags.pairwise, tags.input_tags.sparse = precomputed, not precomputed
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, d), or (n, n) for a precomputed kernel, and y of shape (n,).

        A row of weight 2 counts as two rows, and one of weight 0 as none.
        """
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, /, **arrays: Any) -> Self:
        check_parameters(self)
        run, previous = self.run(), self.__dict__.pop("model_", None)
        with limit_threads(self.n_jobs):
            X, weights, gram = self.bind(X, sample_weight)
            tasks = self.tasks(gram, y, weights, **arrays)
            starts = None
            if self.warm_start and previous is not None and len(previous.intercepts) == len(tasks):
                starts = previous.betas_for(tasks)
            machines = solve_all(tasks, run, starts)
            model = self.finish(tasks, machines, weights, run)
        made_dense = is_sparse(X) and not is_sparse(gram.source)
        self.adopt(replace(model, vectors=X[model.support]) if made_dense else model)
        self.warn_if_inaccurate(machines)
        return self

    @property
    def runs_user_code(self) -> bool:
        """Whether the user's code declares the problems. It may not be safe in several threads."""
        return False

    def input_kernel(self, fitting: bool = True) -> Any:
        """The kernel that reads X. A name stands for scikit-learn's checks of a table."""
        return self.kernel

    def bind(self, X: Any, sample_weight: Any) -> tuple[Data, Floats, Gram]:
        """The checked rows, their weights, and the kernel that the parameters name, on them."""
        X = read_rows(self, X, fitting=True)
        if count(X) == 0:
            raise ValueError("X has no rows.")
        weights = read_weights(sample_weight, count(X))
        rows = plain_if_small(X) if isinstance(self.kernel, str) else X
        return X, weights, self.gram(rows, self.kernel_for(rows, weights))

    def kernel_for(self, X: Data, sample_weight: Floats) -> Kernel:
        """The kernel object that the parameters name, with gamma worked out from X."""
        gamma = partial(resolve_gamma, self.gamma, X, sample_weight)
        return named_kernel(self.kernel, self.degree, gamma, self.coef0)

    def gram(self, X: Data, kernel: Kernel) -> Gram:
        """The kernel bound to X. Folds and other values of C can share it, through `take`."""
        return Gram(kernel, X, centre=self._balanced, checked_rows=_CHECKED_ROWS)

    @abstractmethod
    def tasks(self, gram: Gram, y: Any, sample_weight: Floats) -> Tasks:
        """Check y, and declare the problems to solve. No kernel value is computed."""

    def run(self) -> Run:
        """The settings for solving. The time limit starts now."""
        solver = get_solver(self.solver)
        if self.warm_start and not solver.takes("start"):
            raise UnsupportedError(f"Solver {solver.name!r} cannot obey warm_start. Leave it out.")
        return Run(
            solver,
            self.tol,
            None if self.max_iter == -1 else self.max_iter,
            math.inf if self.time_limit is None else time.time() + self.time_limit,
            self.cache_size,
            self.n_jobs,
            bool(self.verbose),
            bool(self.shrinking),
        )

    def finish(self, tasks: Tasks, machines: list[Machine], weights: Floats, run: Run) -> Model:
        """The machines as one model, with probabilities if they are wanted."""
        return assemble(tasks, machines)

    def adopt(self, model: Model) -> Self:
        """Become fitted, with this model. The parameters should name the model's kernel."""
        self.model_, self.shape_fit_, self.intercept_ = model, model.shape_fit, model.intercepts
        self.support_ = model.support.astype(np.int32)
        self.n_support_ = model.counts.astype(np.int32)
        self.support_vectors_, self.dual_coef_ = model.vectors, model.coefficients
        if isinstance(model.kernel, Precomputed):
            self.support_vectors_ = np.empty((0, 0))
        elif is_sparse(model.vectors):
            self.support_vectors_ = csr_matrix(model.vectors)
            self.dual_coef_ = csr_matrix(model.coefficients)
        if len(model.shape_fit) == 2:
            self.n_features_in_ = model.shape_fit[1]
        self.fit_status_ = int(any(c.status is Status.INACCURATE for c in model.certificates))
        iterations = (
            np.zeros(len(model.intercepts)) if model.iterations is None else model.iterations
        )
        self.n_iter_ = int(iterations[0]) if model.classes is None else iterations.astype(np.int64)
        return self

    def warn_if_inaccurate(self, machines: list[Machine]) -> None:
        """Give scikit-learn's `ConvergenceWarning`, unless every machine is certified."""
        missed = [m for m in machines if m.certificate.status is Status.INACCURATE]
        if not missed:
            return
        worst = max(missed, key=lambda machine: machine.certificate.kkt_violation)
        reason = str(worst.stop) if worst.stop is not Stop.CONVERGED else "limited by rounding"
        if worst.stop is Stop.TIME:
            reason = f"time_limit={self.time_limit}"
        elif worst.stop is Stop.ITERATIONS and self.max_iter != -1:
            reason = f"max_iter={self.max_iter}"
        message = f"Solver terminated early ({reason}).  {_SCALE_IT} {worst.certificate.failure}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _rows(self, X: Any) -> Data:
        """New rows, checked against the training data."""
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        return read_rows(self, X, fitting=False)

    def _threads_for(self, X: Any) -> AbstractContextManager[None]:
        """The limit on threads. For one row, finding the default would be a quarter of the work."""
        is_one_row = self.n_jobs is None and getattr(X, "shape", ())[:1] == (1,)
        return nullcontext() if is_one_row else limit_threads(self.n_jobs)

    def _in_blocks(self, function: Callable[[Data], Any], X: Any) -> NDArray[Any]:
        """function(rows) for the checked rows of X, within the limit on threads."""
        with self._threads_for(X):
            rows = self._rows(X)
            return np.asarray(self.model_.in_blocks(function, rows))

    def _values(self, X: Any) -> Floats:
        """f(x) of a model with one machine, of shape (m,)."""
        return self._in_blocks(lambda rows: self.model_.expansion(rows)[:, 0], X)

    def _choose(self, X: Any) -> Indices:
        """Each row's position in the classes."""
        with self._threads_for(X):
            rows = self._rows(X)
            return choose(self.model_, rows)

    @property
    def _gamma(self) -> float:
        """Private in scikit-learn, but the only way that programs have to learn gamma there."""
        return float(getattr(self.model_.kernel, "gamma", 0.0))

    @property
    def certificate_(self) -> Certificate:
        """The proof of the fit. With several machines, `.parts` has one for each."""
        if not self.model_.certificates:
            raise AttributeError("This model was fitted elsewhere: use qpsvm.certify(model, X, y).")
        return joint(self.model_.certificates)

    @property
    def beta_(self) -> Floats:
        """Each training row's signed weight in f: shape (n,), or (machines, n) for several."""
        model = self.model_
        beta = np.zeros((len(model.intercepts), model.shape_fit[0]))
        is_row = model.support >= 0
        beta[:, model.support[is_row]] = model.betas.toarray()[:, is_row]
        return beta[0] if model.scheme == "single" else beta

    @property
    def alpha_(self) -> Floats:
        """Each training row's multiplier, >= 0, in input order and in the shape of `beta_`."""
        return np.abs(self.beta_)

    @property
    def coef_(self) -> Any:
        """w for each machine, of shape (machines, d), read-only. Only a linear kernel has one."""
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        if type(self.model_.kernel) is not Linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        w = self.model_.normals()
        w = csr_matrix(w) if is_sparse(w) else w.view()
        (w.data if is_sparse(w) else w).flags.writeable = False
        return w
