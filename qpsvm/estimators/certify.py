"""Certifying a fitted estimator, qpsvm's or scikit-learn's, from the data alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from qpsvm.arrays import Data, Floats
from qpsvm.errors import UnsupportedError
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import SVC, NuSVC
from qpsvm.estimators.inputs import read_rows, read_weights
from qpsvm.estimators.joint import joint
from qpsvm.estimators.model import Model
from qpsvm.estimators.one_class import OneClassSVM
from qpsvm.estimators.parameters import named_kernel, resolve_gamma
from qpsvm.estimators.regressors import SVR, NuSVR
from qpsvm.estimators.tasks import TRIVIAL
from qpsvm.kernels import Precomputed
from qpsvm.kernels.data import count, dense, is_matrix, is_sparse, take
from qpsvm.qp.certificate import Certificate

_NAMESAKES: dict[type, type[BaseSVM]] = {
    svm.SVC: SVC,
    svm.NuSVC: NuSVC,
    svm.SVR: SVR,
    svm.NuSVR: NuSVR,
    svm.OneClassSVM: OneClassSVM,
}


def certify(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None, tol: float | None = None
) -> Certificate:
    """The certificate of a fitted SVC, NuSVC, SVR, NuSVR or OneClassSVM, of either library.

    A `Classifier` or `Regressor` is taken if its formulation is a built-in variant.
    X, y and `sample_weight` are those given to `fit`. Only the model's parameters, multipliers
    and intercepts are read, and every kernel value is computed again in float64. `tol` defaults
    to the model's. With several machines, `.parts` has a certificate for each.

    Of a search, the best estimator is certified. Of a pipeline, the last step is, on X as the
    other steps transform it.
    """
    model, X = _last_step(model, X)
    estimator = _unfitted_namesake(model)
    check_is_fitted(model)
    X = read_rows(estimator, X, fitting=True)
    shape = getattr(X, "shape", (count(X),))
    if shape[: len(model.shape_fit_)] != tuple(model.shape_fit_)[: len(shape)]:
        raise ValueError(f"X has shape {shape}, but the model was fitted on {model.shape_fit_}.")
    weights = read_weights(sample_weight, count(X))
    state = model.model_ if isinstance(model, BaseSVM) else _state_of(model, X, weights)
    if not (isinstance(state.kernel, Precomputed) or _holds(X, state)):
        raise ValueError(
            "X is not the data that the model was fitted on: its support vectors are not the rows "
            "X[support_]. Pass the same rows, in the same order, with the same sample_weight."
        )
    tasks = estimator.tasks(estimator.gram(X, state.kernel), y, weights)
    tasks.gram.mercer.fails()  # The fullest check, which a fit may have left out.
    if tasks.labels is not None and not np.array_equal(tasks.labels.classes, state.classes):
        raise ValueError(f"y has the classes {tasks.labels.classes}, the model {state.classes}.")
    parts = []
    for i, (task, beta) in enumerate(zip(tasks, state.betas_for(tasks), strict=True)):
        if task.constant is None:
            w, b = None if state.w is None else state.w[i], float(state.intercepts[i])
            solution = task.problem().solution_at(beta, b, w, model.tol if tol is None else tol)
            parts.append(solution.certificate)
        elif beta.any() or state.intercepts[i] != task.constant:
            raise ValueError("sample_weight leaves out a class that the model was fitted on.")
        else:
            parts.append(TRIVIAL)
    return joint(parts)


def _last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The SVM inside any searches and pipelines, and the rows that reach it."""
    if hasattr(model, "best_estimator_"):
        return _last_step(model.best_estimator_, X)
    if not isinstance(model, Pipeline):
        return model, X
    for _, transformer in model.steps[:-1]:
        X = X if transformer in (None, "passthrough") else transformer.transform(X)
    return _last_step(model.steps[-1][1], X)


def _unfitted_namesake(model: Any) -> BaseSVM:
    """An estimator that declares the problems that `model` was meant to solve."""
    if isinstance(model, BaseSVM):
        if model.runs_user_code:
            raise UnsupportedError(
                f"certify takes a {type(model).__name__} only of a built-in variant, such as "
                "SoftMargin: another formulation may have unknowns that the model does not keep. "
                "Its certificate_ is the proof from its fit."
            )
        return clone(model)  # type: ignore[no-any-return]
    for theirs, ours in _NAMESAKES.items():
        if issubclass(type(model), theirs):
            check_is_fitted(model)
            own = ours()
            own.set_params(**{k: getattr(model, k) for k in own.get_params() if hasattr(model, k)})
            if ours is SVC:
                own.class_weight = dict(zip(model.classes_, model.class_weight_, strict=True))
            elif ours is NuSVC:
                own.class_weight = None  # LIBSVM's nu-SVC ignores them.
            return own
    raise UnsupportedError(
        "certify takes a fitted SVC, NuSVC, SVR, NuSVR or OneClassSVM, perhaps in a pipeline or "
        f"a search, not {type(model).__name__}."
    )


def _state_of(model: Any, X: Data, weights: Floats) -> Model:
    """A scikit-learn estimator's attributes, as a `Model`."""
    gamma = partial(resolve_gamma, model.gamma, X, np.ones(count(X)))  # It ignores the weights.
    kernel = named_kernel(model.kernel, model.degree, gamma, model.coef0)
    classes: Any = getattr(model, "classes_", None)
    paired = classes is not None and len(classes) > 2
    if paired and len(model.n_support_) < len(classes):
        raise UnsupportedError("scikit-learn's attributes are unusable when a class has no weight.")
    support = model.support_.astype(np.intp)
    coefficients = dense(model.dual_coef_).reshape(len(classes) - 1 if paired else 1, len(support))
    state = Model(
        kernel, model.shape_fit_, support, model.support_vectors_, model.n_support_, coefficients,
        model.intercept_, "ovo" if paired else "single", classes=classes,
    )  # fmt: skip
    live = weights.nonzero()[0]
    if support.max(initial=0) < len(live):  # `support_` counts only the rows that have weight.
        state = replace(state, support=live[support])
    return state if count(state.vectors) else replace(state, vectors=take(X, state.support))


def _holds(X: Data, state: Model) -> bool:
    """Whether the support vectors are the rows of X that the model says they are."""
    if not is_matrix(X) or len(state.support) == 0:
        return True
    rows, vectors = X[state.support], state.vectors
    if is_sparse(rows) and is_sparse(vectors):
        width = vectors.shape[1]  # oneDAL leaves out empty columns at the end.
        return not (rows[:, :width] != vectors).nnz and not rows[:, width:].nnz
    # A transformer such as PCA rounds otherwise in `transform` than in `fit_transform`.
    rows = dense(rows)
    return bool((np.abs(rows - dense(vectors)) <= 1e-9 * np.abs(rows).max(axis=0)).all())
