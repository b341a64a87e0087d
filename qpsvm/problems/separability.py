"""Whether two classes can be separated: they cannot exactly when their convex hulls meet.

Quadratic solvers answer this badly, so it is asked directly. Find weights p >= 0, summing to 1 in
each class, with sum(p_i y_i phi(x_i)) = 0: a non-negative least-squares problem.
"""

import math

import numpy as np

from qpsvm.arrays import Floats, Indices, totals
from qpsvm.errors import NotSeparableError
from qpsvm.kernels.cholesky import full_factor
from qpsvm.kernels.data import dense, is_matrix, is_sparse
from qpsvm.kernels.functions import RBF, Kernel, Multiple, Product, Sum
from qpsvm.qp.certificate import Point
from qpsvm.qp.farkas import FIRST_LOOK, SECOND_LOOK, is_narrow, non_negative_solution
from qpsvm.qp.programme import Programme


def check_separable(programme: Programme) -> None:
    """Before solving: raise `NotSeparableError` if overlap is found.

    A narrow linear problem is decided in full. Of other large ones a sample is tested, since
    overlap there is overlap in the whole.
    """
    p, n = programme, len(programme)
    p.gram.mercer.require("a hard margin", "Use a soft margin")
    if (pair := _conflicting_duplicates(p)) is not None:
        raise NotSeparableError(p.by_row(np.bincount(pair, minlength=n).astype(float)))
    if is_narrow(p.gram):
        weights = _overlap(p, np.arange(n))
    elif _separates_any_rows(p.gram.kernel):
        return
    else:
        weights = _overlap(p, np.random.default_rng(0).permutation(n)[:FIRST_LOOK])
    if weights is not None:
        raise NotSeparableError(weights)


def explain_failure(programme: Programme, point: Point) -> None:
    """After an inaccurate answer: raise if the hulls meet, or are too close for float64."""
    p, alpha = programme, np.abs(point.beta)
    weights = None
    if point.certificate.primal == math.inf and not is_narrow(p.gram):  # It does not separate.
        weights = _overlap(p, np.argsort(-alpha)[:SECOND_LOOK])
    if not _separates_any_rows(p.gram.kernel):
        if weights is not None:
            raise NotSeparableError(weights)
        return
    # By weak duality the best sum(alpha) is at least sum(alpha)^2 / beta'K beta, and K beta is
    # only known to within 1e-16 K times that.
    mass, norm = float(alpha.sum()), abs(point.sums.dual_norm) + 2 * point.sums.rounding
    blur = 1e-16 * float(p.gram.diagonal().max()) * mass * mass
    balanced = point.certificate.equality <= 1e-9 * mass
    if weights is not None or (balanced and blur > point.certificate.tol * norm):
        raise ValueError(
            "In theory this kernel separates any distinct rows, but here the margin is too narrow "
            "for float64 to reach the tolerance. Raise gamma, or use a soft margin with a finite C."
        )


def _separates_any_rows(kernel: Kernel) -> bool:
    """Whether its matrix on distinct rows is positive definite, as that of an RBF kernel is."""
    if isinstance(kernel, Multiple):
        return _separates_any_rows(kernel.kernel)
    if isinstance(kernel, Sum | Product):
        strict = [_separates_any_rows(part) for part in (kernel.first, kernel.second)]
        return kernel.mercer and (any(strict) if isinstance(kernel, Sum) else all(strict))
    return type(kernel) is RBF and kernel.gamma > 0


def _overlap(p: Programme, chosen: Indices) -> Floats | None:
    """Row weights that give a point in both hulls of the chosen constraints, if one is found."""
    if is_narrow(p.gram):
        features = dense(p.gram.features[p.row[chosen]])
    else:
        features = full_factor(p.gram.take(p.row[chosen])).L
        if features.shape[1] == len(chosen):
            return None  # Independent feature vectors can be labelled in any way.
    weights = _common_point(features, p.sign[chosen])
    return None if weights is None else p.by_row(totals(chosen, weights, len(p)))


def _common_point(features: Floats, sign: Floats) -> Floats | None:
    features = features - features.mean(axis=0)
    spread = np.abs(features).max(axis=0)
    features = features[:, spread > 0] / spread[spread > 0]
    system = np.vstack((features.T * sign, sign < 0, sign > 0))
    wanted = np.zeros(len(system))
    wanted[-2:] = 1
    return non_negative_solution(system, wanted)


def _conflicting_duplicates(p: Programme) -> Indices | None:
    """Two constraints with the same row of data and opposite labels."""
    X = p.gram.data(p.row)
    if not is_matrix(X):
        return None
    probe = np.random.default_rng(0).normal(size=X.shape[1])
    key = X @ probe if is_sparse(X) else (X * probe).sum(axis=1)
    order = np.argsort(key)
    for k in np.flatnonzero((np.diff(key[order]) == 0) & (np.diff(p.sign[order]) != 0)):
        pair = dense(X[order[k : k + 2]])
        if (pair[0] == pair[1]).all():
            return order[k : k + 2]
    return None
