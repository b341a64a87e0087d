"""SVC and NuSVC."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.metaestimators import available_if

from qpsvm.arrays import Data, Floats
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.inputs import read_labels
from qpsvm.estimators.model import Model, assemble
from qpsvm.estimators.prediction import demote_absent
from qpsvm.estimators.probability import calibrate, probabilities
from qpsvm.estimators.tasks import Declare, Labels, Machine, Scheme, Tasks, class_tasks
from qpsvm.estimators.training import Run
from qpsvm.kernels.gram import Gram
from qpsvm.problems import HardMargin, NuMargin, SoftMargin
from qpsvm.solvers.base import Solver


def _wants_probability(estimator: BaseSVC) -> bool:
    return bool(estimator.probability) and not isinstance(estimator.probability, str)


class BaseSVC(ClassifierMixin, BaseSVM):  # type: ignore[misc]
    """A classifier made of two-class machines."""

    probability: bool
    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    multiclass: Scheme

    @abstractmethod
    def _declare(self) -> Declare:
        """The two-class variant."""

    def tasks(self, gram: Gram, y: Any, sample_weight: Floats) -> Tasks:
        return class_tasks(self._declare(), gram, *self._labels(y, sample_weight), self.multiclass)

    def _labels(self, y: Any, sample_weight: Floats) -> tuple[Labels, Floats]:
        """The checked labels, and each row's weight times its class's."""
        classes, codes = read_labels(y, len(sample_weight))
        totals = np.bincount(codes, sample_weight).astype(float)
        factors = self._class_factors(classes, totals)
        labels = Labels(classes, codes, factors, totals * factors)
        if not labels.totals.any():
            raise ValueError("With class_weight, all sample weights are zero.")
        return labels, sample_weight * factors[codes]

    def _class_factors(self, classes: Any, totals: Floats) -> Floats:
        if self.class_weight is None:
            return np.ones(len(classes))
        if self.class_weight == "balanced":
            share = totals.sum() / np.count_nonzero(totals)
            return np.asarray(share / np.where(totals > 0, totals, share))
        factors: Floats = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not ((factors >= 0) & (factors < math.inf)).all():
            raise ValueError(f"class_weight must be finite and >= 0, got {self.class_weight}.")
        return factors

    def finish(self, tasks: Tasks, machines: list[Machine], weights: Floats, run: Run) -> Model:
        model = assemble(tasks, machines)
        if not _wants_probability(self):
            return model
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        return replace(model, sigmoids=calibrate(tasks, machines, weights, run, seed))

    def adopt(self, model: Model) -> Self:
        self.classes_ = model.classes
        weights = model.class_weight
        self.class_weight_ = np.ones(len(model.classes)) if weights is None else weights
        sigmoids = np.empty((0, 2)) if model.sigmoids is None else model.sigmoids
        self.probA_, self.probB_ = sigmoids[:, 0], sigmoids[:, 1]
        if model.scheme == "single":  # LIBSVM's sigmoid is that of -f, for the lower class.
            self.probB_ = -self.probB_
        return super().adopt(model)

    def decision_function(self, X: Any) -> Floats:
        """f(x): of shape (m,) for two classes, positive for `classes_[1]`; otherwise (m, k).

        With `decision_function_shape="ovo"`, a one-vs-one model gives shape (m, k (k - 1) / 2):
        a column for each pair (0, 1), (0, 2), ..., positive for the pair's first class.
        """

        def block(Z: Data) -> Floats:
            model = self.model_
            decisions = model.expansion(Z)
            if model.scheme == "single":
                return decisions[:, 0]
            if model.scheme != "ovo":
                return demote_absent(model, decisions)
            by_class = self.decision_function_shape == "ovr"
            return model.pairs.scores(decisions) if by_class else decisions

        return self._in_blocks(block, X)

    def predict(self, X: Any) -> Any:
        """Labels of shape (m,). Tied votes go to the first class, unless `break_ties` is set."""
        if self.break_ties and hasattr(self, "model_"):
            if self.decision_function_shape == "ovo":
                raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
            if self.model_.scheme == "ovo":
                return self.classes_.take(self.decision_function(X).argmax(axis=1))
        chosen = self._choose(X)
        return self.classes_.take(chosen)

    def _has_probability(self) -> bool:
        if not _wants_probability(self):
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """P(class | x), of shape (m, k), from sigmoids fitted to cross-validated values of f."""
        if hasattr(self, "model_") and self.model_.sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._in_blocks(lambda Z: probabilities(self.model_, self.model_.expansion(Z)), X)

    @available_if(_has_probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """log P(class | x), of shape (m, k); -inf for a class that had no weight."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))


class SVC(BaseSVC):
    """Support vector classification, with the parameters of `sklearn.svm.SVC`.

        min 1/2 |w|^2 + C sum(u_i max(0, 1 - y_i f(x_i)))

    u is the row's weight times its class's. `C=inf` is a hard margin, and raises
    `NotSeparableError` if classes overlap.

    Args:
        kernel: "linear", "poly", "rbf", "sigmoid", "precomputed", a `Kernel`, or a callable.
        multiclass: "ovo" fits a machine for each pair of classes, and "ovr" one for each class.
        solver: Any name or object that `Problem.solve` takes.
        warm_start: Whether to start from the last fit's multipliers.
        n_jobs: The cores to use; by default all that this process may.
        time_limit: Seconds after which `fit` warns and keeps the model it has.

    Attributes:
        certificate_: The fit's status, duality gap and KKT residuals.
        alpha_, beta_: Each training row's multiplier, and the same with its sign in f.
    """

    C: float

    def __init__(
        self,
        *,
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
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multiclass: Scheme = "ovo",
        solver: str | Solver = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    def _declare(self) -> Declare:
        return HardMargin if math.isinf(self.C) else partial(SoftMargin, C=self.C)


class NuSVC(BaseSVC):
    """Classification with at most a share nu of margin errors, and at least that of support.

        min 1/2 |w|^2 - nu sum(u) rho + sum(u_i max(0, rho - y_i f(x_i)))

    f is then divided by rho. The other parameters and the attributes are those of `SVC`.
    """

    nu: float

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
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multiclass: Scheme = "ovo",
        solver: str | Solver = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    def _declare(self) -> Declare:
        return partial(NuMargin, nu=self.nu)

    def tasks(self, gram: Gram, y: Any, sample_weight: Floats) -> Tasks:
        tasks = super().tasks(gram, y, sample_weight)
        if real := [task for task in tasks if task.constant is None]:
            # The least even problem limits nu for all of them, so let it refuse first.
            sides = np.array([np.bincount(t.targets, t.weights[t.rows]) for t in real])
            real[(sides.min(axis=1) / sides.sum(axis=1)).argmin()].problem()
        return tasks
