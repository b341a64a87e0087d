"""A model together with the way that it reads data files."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from qpsvm.estimators.base import BaseSVM
from qpsvm.io.dataset import Layout
from qpsvm.io.limits import ModelFileError
from qpsvm.io.preprocessing import Preprocessor
from qpsvm.kernels import Precomputed

Steps = list[tuple[str, Any]]


def _through_bind(method: str) -> Any:
    def call(self: "FilePipeline", X: Any, *arguments: Any, **options: Any) -> Any:
        estimator, Z = self.bind(X)
        return getattr(estimator, method)(Z, *arguments, **options)

    call.__name__, call.__doc__ = method, f"The estimator's `{method}`, on the result of `bind`."
    exists: Callable[[Any], bool] = lambda self: hasattr(self.steps[-1][1], method)  # noqa: E731
    return available_if(exists)(call)


class FilePipeline(Pipeline):  # type: ignore[misc]
    """A pipeline from a `Preprocessor` to an estimator, in which unseen features still count.

    A LIBSVM index or a category that training never saw is zero in every support vector, so
    it adds its square to an RBF distance. A plain `Pipeline` would drop it.
    """

    def bind(self, X: Any) -> tuple[Any, Any]:
        """The estimator and the matrix for X, both with a column for each unseen feature."""
        prepare, *scalers, estimator = (step for _, step in self.steps)
        Z = prepare.transform(X, keep_unseen=True)
        width = prepare.n_features_out_
        Z, unseen = (Z[:, :width], Z[:, width:]) if Z.shape[1] > width else (Z, None)
        for scaler in scalers:
            Z = scaler.transform(Z)
        if unseen is None or isinstance(estimator.model_.kernel, Precomputed):
            return estimator, Z
        stack = sparse.hstack if sparse.issparse(Z) else np.hstack
        return widened(estimator, width + unseen.shape[1]), stack([Z, unseen])

    predict = _through_bind("predict")
    decision_function = _through_bind("decision_function")
    predict_proba = _through_bind("predict_proba")
    predict_log_proba = _through_bind("predict_log_proba")
    score_samples = _through_bind("score_samples")
    score = _through_bind("score")


def widened(estimator: BaseSVM, width: int) -> BaseSVM:
    """A fitted estimator, or a copy whose support vectors are padded with zeros to this width."""
    model = estimator.model_
    if width == model.shape_fit[1]:
        return estimator
    vectors, padding = model.vectors, ((0, 0), (0, width - model.shape_fit[1]))
    if sparse.issparse(vectors):
        vectors = sparse.csr_array(vectors, copy=True)
        vectors.resize(vectors.shape[0], width)
    elif not isinstance(model.kernel, Precomputed):
        vectors = np.pad(vectors, padding)
    w = None if model.w is None else np.pad(model.w, padding)
    shape = (model.shape_fit[0], width)
    return copy.copy(estimator).adopt(replace(model, vectors=vectors, w=w, shape_fit=shape))


def steps_of(model: Any, name: str = "svm") -> Steps:
    """The named steps that predict, in order. A search stands for its best estimator."""
    if hasattr(model, "refit"):
        if not hasattr(model, "best_estimator_"):
            raise ModelFileError(
                f"This {type(model).__name__} has no best_estimator_. Fit it, with refit=True."
            )
        return steps_of(model.best_estimator_, name)
    if not isinstance(model, Pipeline):
        return [] if model is None or isinstance(model, str) else [(name, model)]
    return [step for label, part in model.steps for step in steps_of(part, label)]


def for_files(model: Any, target: str | None = None) -> FilePipeline:
    """Any loaded model as a pipeline whose first step reads files.

    One fitted in Python matches a table's columns by name if it has names, and else by position.
    `target` is a table's target column.
    """
    steps = [(name, copy.copy(step)) for name, step in steps_of(model)]
    first, estimator = steps[0][1], steps[-1][1]
    if getattr(first, "layout_", None):
        return FilePipeline(steps)
    prepares = isinstance(first, Preprocessor)
    names = first.names_ if prepares else [*getattr(first, "feature_names_in_", ())]
    for _, step in steps:
        vars(step).pop("feature_names_in_", None)
    if target in names:
        raise ValueError(f"{target!r} is one of the model's features. Name another target.")
    target = target or "label"
    while target in names:
        target += "_"
    layout = Layout(
        first.n_features_in_,
        getattr(estimator, "first_index_", None),
        columns=[*names, target] if names else [],
        has_header=bool(names),
        target=target,
        text=[*getattr(first, "categories_", ())],
        task="classification" if hasattr(estimator, "classes_") else "regression",
    )
    layout = _with_classes(layout, getattr(estimator, "classes_", np.empty(0)).tolist())
    if prepares:
        first.layout_ = layout
        return FilePipeline(steps)
    keeps_sparse = len(steps) <= 2 and sparse.issparse(estimator.model_.vectors)
    return FilePipeline([("read", Preprocessor.unchanged(layout, keeps_sparse)), *steps])


def _with_classes(layout: Layout, classes: list[Any]) -> Layout:
    if all(type(label) in (int, float) for label in classes):
        labels = [str(label).removesuffix(".0") for label in classes]
        return replace(layout, labels=labels, label_values=classes)
    return replace(layout, labels=[*map(str, classes)], text=[*layout.text, str(layout.target)])
