"""The kernel sums that a certificate rests on, K beta and beta'K beta, and their rounding error."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qpsvm.arrays import Floats, Indices, totals
from qpsvm.qp.extremes import largest
from qpsvm.qp.programme import Programme

EPSILON = float(np.finfo(float).eps)
_BLOCK_ROWS, _MOST_BLOCKS = 400, 12


class Sums(NamedTuple):
    """What the two objectives need of a primal point w and of the multipliers beta."""

    w: Floats | None
    """The primal point, if it is not sum(beta phi): see `Answer.w`."""
    values: Floats
    """w.phi for each constraint."""
    squared_norm: float
    """|w|^2"""
    dual_values: Floats
    """K beta"""
    dual_norm: float
    """beta'K beta"""
    rounding: float
    """A bound on the error that these leave in either objective."""
    mismatch: float = 0.0
    """|w - sum(beta phi)|^2"""
    drift: float = 0.0
    """beta'(values - K beta), where some of the values are float32 estimates."""
    errors: Floats | None = None
    """Bounds on the errors in those estimates."""


def kernel_sums(
    programme: Programme,
    beta: Floats,
    w: Floats | None = None,
    values: Floats | None = None,
    errors: Floats | None = None,
) -> Sums:
    """The sums, computed in float64 from the data.

    This package's own `values` of K beta may stand in: exact ones, or estimates within `errors`
    that are exact wherever optimality depends on them.
    """
    p = programme
    if p.gram.is_linear:
        return _on_features(p, beta, w)
    rounding = _rounding(p, beta)
    dual_values = p.values(beta) if values is None else values
    norm = float((beta * dual_values).sum())
    if w is not None:
        own = p.values(w)
        mismatch = abs(float((w - beta) @ p.values(w - beta)))
        return Sums(w, own, float(w @ own), dual_values, norm, rounding + _rounding(p, w), mismatch)
    drift = 0.0
    if values is not None and errors is not None:
        doubt = np.abs(beta) * errors
        if (estimated := (doubt > p.gram.negligible * abs(norm) / len(beta)).nonzero()[0]).size:
            drift = float((beta * values)[estimated].sum()) - _part_of_norm(p, beta, estimated)
            doubt[estimated] = 0.0
        rounding += float(doubt.sum())
    norm -= drift
    return Sums(None, dual_values, norm, dual_values, norm, rounding, 0.0, drift, errors)


def _on_features(p: Programme, beta: Floats, w: Floats | None) -> Sums:
    """For the linear kernel, where |X'beta|^2 keeps digits that beta'K beta loses."""
    X, weights = p.gram.features, p.by_row(beta)
    dual_w = X.T @ weights
    dual_values, dual_norm = (X @ dual_w)[p.row], float(dual_w @ dual_w)
    # Entry k of X'beta sums terms whose sizes add up to at most |beta| |column k|.
    error = 8 * EPSILON * float(weights @ weights) ** 0.5 * p.gram.column_norms
    rounding = float((np.abs(dual_w) + error / 2) @ error)
    if w is None:
        return Sums(None, dual_values, dual_norm, dual_values, dual_norm, rounding)
    rounding = max(rounding, float(np.abs(w) @ error))
    mismatch = float(np.square(w - dual_w).sum())
    return Sums(w, (X @ w)[p.row], float(w @ w), dual_values, dual_norm, rounding, mismatch)


def _rounding(p: Programme, beta: Floats) -> float:
    """The error in beta'K beta: a random walk along each row of K, and the worst case across."""
    weights, sizes = p.by_row(beta), np.abs(p.gram.diagonal())
    walk = float((weights * weights * sizes).sum()) / (largest(sizes) or 1.0)
    return float((np.abs(weights) * p.gram.rounding(np.float64)).sum()) * math.sqrt(walk)


def _part_of_norm(p: Programme, beta: Floats, chosen: Indices) -> float:
    """beta[chosen]'(K beta)[chosen], in float64. By symmetry, half of their own block suffices."""
    own = totals(p.row[chosen], beta[chosen], len(p.gram))
    rest = beta.copy()
    rest[chosen] = 0.0
    others = p.by_row(rest)
    rows, columns = own.nonzero()[0], others.nonzero()[0]
    own, start = own[rows], len(columns)
    columns, weights = np.concatenate((columns, rows)), np.concatenate((others[columns], own))
    blocks = min(_MOST_BLOCKS, 1 + len(rows) // _BLOCK_ROWS)
    part = 0.0
    for a, b in pairwise(len(rows) * k // blocks for k in range(blocks + 1)):
        sums = p.gram.product(rows[a:b], columns[: start + b], weights[: start + b])
        part += float((own[a:b] * sums).sum())
        weights[start + a : start + b] *= 2  # For the later blocks, and for their mirror images.
    return part
