"""Imported multiclass models whose probabilities are `svm-predict -b 1`'s, digit for digit."""

from typing import Any

import numpy as np
from scipy.special import expit

from qpsvm.arrays import Data, Floats
from qpsvm.estimators.classifiers import SVC, BaseSVC, NuSVC
from qpsvm.estimators.pairs import Pairs
from qpsvm.estimators.solving import thread_count

_SUREST = 1e-7
_TOLERANCE = 0.005  # Divided by the number of classes.


class _EarlyCoupling(BaseSVC):
    """qpsvm couples the pairs exactly. LIBSVM stops early, which can reorder close classes."""

    def predict_proba(self, X: Any) -> Floats:
        """P(class | x), of shape (m, k), as LIBSVM computes it."""
        rows, model = self._rows(X), self.model_
        if model.sigmoids is None or model.scheme != "ovo" or model.certificates:  # Fitted anew.
            return np.asarray(super().predict_proba(X))
        A, B = model.sigmoids.T

        def block(Z: Data, threads: int) -> Floats:
            r = expit(-(A * model.decisions(Z, threads) + B))
            return _couple(r.clip(_SUREST, 1 - _SUREST), model.pairs)

        return np.asarray(model.in_blocks(block, rows, thread_count(self.n_jobs)))


class ImportedSVC(_EarlyCoupling, SVC):
    """An `SVC` from a LIBSVM file with probabilities for three classes or more."""


class ImportedNuSVC(_EarlyCoupling, NuSVC):
    """A `NuSVC` from a LIBSVM file with probabilities for three classes or more."""


def _couple(r: Floats, pairs: Pairs) -> Floats:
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
        for t in range(k):
            step = moving * ((p * Qp).sum(axis=1) - Qp[:, t]) / Q[:, t, t]
            p[:, t] += step
            Qp = (Qp + step[:, None] * Q[:, t]) / (1 + step[:, None])
            p /= 1 + step[:, None]
    return p
