"""`svm-scale`'s range files: "x", then "lower upper", then "index min max" for each feature."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.regressors import BaseSVR
from qpsvm.io import limits
from qpsvm.io.dataset import Layout
from qpsvm.io.limits import ModelFileError, listed
from qpsvm.io.pipelines import FilePipeline, for_files, widened
from qpsvm.io.preprocessing import SPARSE_BELOW, Preprocessor


class RangeScaler(Preprocessor):
    """Scales as `svm-scale -r` does: a feature that the range file does not list becomes 0."""

    def transform(self, X: Any, keep_unseen: bool = False) -> Any:
        return super().transform(X)

    def inverse(self) -> "RangeScaler":
        """The scaler that undoes this one."""
        made, length = copy.copy(self), self.high_ - self.low_
        middle = -(self.high_ + self.low_) / length
        made.low_, made.high_ = middle - 2 / length, middle + 2 / length
        return made

    def _passed(self) -> Any:
        return np.empty(0, np.intp)

    def _scaled(self, numeric: Any) -> Any:
        scaled = super()._scaled(numeric)
        if not sparse.issparse(scaled):
            return scaled * np.isin(np.arange(scaled.shape[1]), self.scaled_)
        scaled.data *= np.isin(scaled.indices, self.scaled_)
        return scaled


def with_ranges(estimator: BaseSVM, text: bytes) -> FilePipeline:
    """A LIBSVM model behind the scaling that a range file describes."""
    of_y, (lower, upper), table = _parse(text)
    first = estimator.first_index_
    if first == 0 and table[0, 0] > 0:
        raise ModelFileError(
            "has no range for index 0, which the model uses, because svm-scale saves none. "
            "Number the features from 1, and scale and train again."
        )
    table = table[(table[:, 1] != table[:, 2]) & (table[:, 0] >= first)]
    columns, least, most = table[:, 0].astype(np.intp) - first, table[:, 1], table[:, 2]
    estimator = widened(estimator, max(estimator.n_features_in_, int(columns.max(initial=0)) + 1))
    if of_y is not None:
        estimator = _in_original_units(estimator, *of_y)

    scaler = RangeScaler.unchanged(for_files(estimator)[0].layout_, True)
    unit = (most - least) / (upper - lower)  # [low, high] is the interval that lands on [-1, 1].
    scaler.scale, scaler.scaled_ = True, columns
    scaler.low_, scaler.high_ = least - (lower + 1) * unit, most - (upper - 1) * unit
    scaler.centred_ = bool((scaler.low_ != -scaler.high_).sum() > SPARSE_BELOW * scaler.n_numeric_)
    scaler.sparse_ = not scaler.centred_
    return FilePipeline([("scale", scaler), ("svm", estimator)])


def range_text(scalers: list[Any], first_index: int, keeps_unseen: bool) -> str | None:
    """The range file for a pipeline's scalers, or None if they change nothing.

    `keeps_unseen` says whether trailing columns that were all zero in training reach the model.
    """
    for step in scalers:
        if text_columns := [*getattr(step, "categories_", ())]:
            raise ModelFileError(
                f"LIBSVM's files cannot hold the one-hot coding of {listed(text_columns)}. "
                "Train on numeric columns only."
            )
    scalers = [
        step
        for step in scalers
        if type(step) is not Preprocessor
        or len(step.scaled_)
        or (step.n_numeric_ < step.n_features_in_ and not keeps_unseen)
    ]
    if not scalers:
        return None
    scaler, *others = scalers
    if others or getattr(scaler, "clip", False):
        raise ModelFileError("A range file holds one scaling, with no clipping. Use one scaler.")
    if not isinstance(scaler, Preprocessor):
        width = scaler.n_features_in_
        low, high = scaler.inverse_transform(np.outer([-1.0, 1.0], np.ones(width)))
        scaler = Preprocessor.unchanged(Layout(width, first_index), False)
        scaler.scale, scaler.scaled_, scaler.low_, scaler.high_ = True, np.arange(width), low, high
    shifted = scaler.scaled_[scaler.low_ != -scaler.high_]
    if first_index == 0 and 0 in shifted:  # It leaves an omitted feature 0 at zero.
        raise ModelFileError(
            "svm-scale cannot shift feature index 0. Number the features from 1, or do not scale."
        )
    if keeps_unseen:
        scaler = copy.copy(scaler)
        scaler.n_numeric_ = scaler.n_features_in_
    return str(scaler.range_file())


def _parse(text: bytes) -> tuple[Any, Any, Any]:
    """y's (lower, upper, min, max) or None, x's (lower, upper), and rows of (index, min, max)."""
    before, mark, after = text.strip().partition(b"x")
    try:
        of_y = np.array(before.removeprefix(b"y").split(), float)
        numbers = np.array(after.split(), float)
        (lower, upper), table = numbers[:2], numbers[2:].reshape(-1, 3)
        indices = table[:, 0]
        valid = mark and lower < upper and np.isfinite([*of_y, *numbers]).all()
        valid = valid and (not before or (len(of_y) == 4 and of_y[0] < of_y[1]))
        valid = valid and (np.diff(indices, prepend=-1) >= 1).all() and not (indices % 1).any()
        valid = valid and (table[:, 1] <= table[:, 2]).all()
        if valid and indices.max() <= limits.MAX_FEATURE_INDEX:
            return of_y if before else None, (lower, upper), table
    except ValueError:
        pass
    raise ModelFileError("is not a whole range file. Give one that `svm-scale -s` wrote.")


def _in_original_units(
    estimator: BaseSVM, lower: float, upper: float, least: float, most: float
) -> BaseSVM:
    """Undo `svm-scale -y`: y = least + (f - lower) (most - least) / (upper - lower)."""
    if not isinstance(estimator, BaseSVR):
        raise ModelFileError("scales the target, which suits only regression. Delete its y lines.")
    model, unit = estimator.model_, (most - least) / (upper - lower)
    intercepts = least + (model.intercepts - lower) * unit
    model = replace(model, coefficients=model.coefficients * unit, intercepts=intercepts)
    return copy.copy(estimator).adopt(model)
