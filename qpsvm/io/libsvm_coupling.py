"""Imported multiclass models, whose tied votes and probabilities are those of `svm-predict`.

Both depend on the order of the labels in the file, whereas `classes_` is sorted.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array

from qpsvm.arrays import Data, Floats, Indices
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import SVC, BaseSVC, NuSVC
from qpsvm.estimators.model import Model
from qpsvm.estimators.pairs import Pairs

_SUREST = 1e-7
_TOLERANCE = 0.005  # Divided by the number of classes.


class _Imported(BaseSVC):
    """`label_order_` has the position in `classes_` of each label of the file, if they differ."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        self.__dict__.pop("label_order_", None)
        return super().fit(X, y, sample_weight)

    def _rows(self, X: Any) -> Data:
        if len(getattr(self, "classes_", ())) == 1:  # Its file has no vector to show a width.
            X = sparse.csr_array((check_array(X, "csr").shape[0], self.n_features_in_))
        return super()._rows(X)

    def predict(self, X: Any) -> Any:
        """Labels of shape (m,). Tied votes go to the file's first, unless `break_ties` is set."""
        if self.break_ties or not hasattr(self, "label_order_"):
            return super().predict(X)
        model, order = self.model_, self.label_order_

        def block(Z: Data) -> Any:
            return model.pairs.votes(model.expansion(Z) > 0)[:, order].argmax(axis=1)

        return self.classes_[order][self._in_blocks(block, X)]

    @available_if(BaseSVC._has_probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """P(class | x), of shape (m, k). LIBSVM stops coupling early, and so does this."""
        model = self.model_
        if model.sigmoids is None or model.scheme != "ovo" or model.certificates:  # Fitted anew.
            return np.asarray(super().predict_proba(X))
        A, B = model.sigmoids.T
        order = getattr(self, "label_order_", np.arange(len(model.classes)))

        def block(Z: Data) -> Floats:
            r = expit(-(A * model.expansion(Z) + B))
            return _couple(r.clip(_SUREST, 1 - _SUREST), model.pairs, order)

        return self._in_blocks(block, X)


class ImportedSVC(_Imported, SVC):
    """An `SVC` from a LIBSVM file with one class, or with three or more."""


class ImportedNuSVC(_Imported, NuSVC):
    """A `NuSVC` from a LIBSVM file with one class, or with three or more."""


def with_sorted_classes(estimator: BaseSVM) -> BaseSVM:
    """The estimator, or a copy with the same predictions if its classes are not sorted."""
    model = estimator.model_
    if model.scheme != "ovo" or (np.diff(order := model.classes.argsort()) == 1).all():
        return estimator
    made: BaseSVM = (ImportedSVC if isinstance(estimator, SVC) else ImportedNuSVC)()
    made.__dict__.update(vars(estimator), label_order_=order.argsort())
    return made.adopt(reordered(model, order))


def reordered(model: Model, order: Indices) -> Model:
    """An imported one-vs-one model, with class order[i] as its class i."""
    k, owners = len(order), np.repeat(order.argsort(), model.counts)
    vectors = owners.argsort(kind="stable")
    # Row s of a vector's coefficients is for its class against the s-th of the other classes.
    own, rows = owners[vectors], np.arange(k - 1)[:, None]
    other = rows + (rows >= own)
    was_after = order[other] > order[own]
    coefficients = model.coefficients[order[other] - was_after, vectors]

    position = np.zeros((k, k), np.intp)
    first, second = model.pairs.first, model.pairs.second
    position[first, second] = position[second, first] = np.arange(len(first))
    pairs, sign = position[order[first], order[second]], np.sign(order[second] - order[first])
    intercepts, sigmoids = model.intercepts[pairs], model.sigmoids
    if sigmoids is not None:
        sigmoids = np.column_stack([sigmoids[pairs, 0], sign * sigmoids[pairs, 1]])
    return replace(
        model,
        vectors=model.vectors[vectors],
        counts=model.counts[order],
        coefficients=np.where(was_after == (other > own), coefficients, -coefficients),
        # Where a pair changes sides, the smallest step up keeps f = 0 with the same class.
        intercepts=np.where(sign > 0, intercepts, np.nextafter(-intercepts, np.inf)),
        classes=model.classes[order],
        sigmoids=sigmoids,
    )


def _couple(r: Floats, pairs: Pairs, order: Indices) -> Floats:
    """Wu, Lin and Weng's iteration for min p'Q p with sum(p) = 1, from r of shape (m, pairs).

    Each step sets p_t += (p'Q p - (Q p)_t) / Q_tt and rescales p, until Q p is nearly constant.
    """
    m, k = len(r), pairs.k
    Q, odds = np.zeros((m, k, k)), np.zeros((m, k, k))
    odds[:, pairs.first, pairs.second], odds[:, pairs.second, pairs.first] = r, 1 - r
    Q -= odds * odds.transpose(0, 2, 1)
    Q[:, range(k), range(k)] = np.square(odds).sum(axis=1)
    p = np.full((m, k), 1 / k)
    for _ in range(max(100, k)):
        Qp = np.einsum("mij,mj->mi", Q, p)
        value = (p * Qp).sum(axis=1, keepdims=True)
        moving = np.abs(Qp - value).max(axis=1) >= _TOLERANCE / k
        if not moving.any():
            break
        for t in order:
            step = moving * ((p * Qp).sum(axis=1) - Qp[:, t]) / Q[:, t, t]
            p[:, t] += step
            Qp = (Qp + step[:, None] * Q[:, t]) / (1 + step[:, None])
            p /= 1 + step[:, None]
    return p
