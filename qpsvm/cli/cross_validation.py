"""Folds, and `train --cv`."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_outlier_detector
from sklearn.model_selection import cross_val_predict

from qpsvm.cli.metrics import score_of
from qpsvm.cli.output import working
from qpsvm.estimators.base import BaseSVM
from qpsvm.io.dataset import Dataset
from qpsvm.io.pipelines import FilePipeline
from qpsvm.io.preprocessing import Preprocessor

Folds = list[tuple[Any, Any]]


def cross_validate(
    prepare: Preprocessor, estimator: BaseSVM, data: Dataset, X: Any, folds: int, seed: int
) -> dict[str, float]:
    """The score of predicting each row from the other folds, which also give the scaling."""
    model, y = trial_copy(estimator, "--cv"), data.target
    if folds > data.n_rows:
        raise ValueError(f"There are only {data.n_rows:,} rows. Give --cv at most that many folds.")
    if estimator.kernel != "precomputed":
        model, X = FilePipeline([("prepare", clone(prepare)), ("svm", model)]), data.features
    with working("cross-validating"):
        predicted = cross_val_predict(model, X, y, cv=deal(shuffled(model, y, seed), folds))
    return score_of(y, predicted, regression=not is_classifier(estimator))


def trial_copy(estimator: BaseSVM, option: str) -> Any:
    """A copy to try on folds. Probabilities change no prediction, so it leaves them out."""
    if is_outlier_detector(estimator):
        raise ValueError(f"A one-class model has no target to score. Leave out {option}.")
    return clone(estimator).set_params(
        **({"probability": False} if is_classifier(estimator) else {})
    )


def shuffled(estimator: Any, y: Any, seed: int) -> Any:
    """Row numbers in random order, but class by class: every k-th one is a stratified sample."""
    rows = np.random.default_rng(seed).permutation(len(y))
    if not is_classifier(estimator):
        return rows
    codes, counts = np.unique(y, return_inverse=True, return_counts=True)[1:]
    if (counts > 1).sum() < 2:
        raise ValueError("Cross-validation needs two classes of two rows or more. Add rows.")
    return rows[codes[rows].argsort(kind="stable")]


def deal(rows: Any, k: int) -> Folds:
    """(training, held-out) pairs, with the rows dealt in turn."""
    return [(np.setdiff1d(rows, rows[i::k]), np.sort(rows[i::k])) for i in range(k)]
