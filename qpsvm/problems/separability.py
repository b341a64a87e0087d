"""Whether two classes can be separated: they cannot exactly when their convex hulls meet.

Quadratic solvers answer this badly, so it is asked directly. Find weights p >= 0, summing to 1 in
each class, with sum(p_i y_i phi(x_i)) = 0: a non-negative least-squares problem.
"""

import numpy as np
from scipy.optimize import nnls

from qpsvm.arrays import Floats, Indices
from qpsvm.errors import NotSeparableError
from qpsvm.kernels.data import dense, is_sparse
from qpsvm.kernels.functions import RBF
from qpsvm.kernels.mercer import pivoted_cholesky
from qpsvm.qp.programme import Programme

_FIRST_LOOK = 600  # Rows of a kernel problem that are tested before solving.
_SECOND_LOOK = 1500  # The same, after a solver has failed to separate them.
_WIDEST = 300  # Features up to which a linear problem is tested whole.


def check_separable(programme: Programme, suspicion: Floats | None = None) -> None:
    """Raise `NotSeparableError` if overlap is found.

    A narrow linear problem is decided in full. Of other large ones a part is tested, since
    overlap there is overlap in the whole: an even sample, or the rows of most `suspicion`.
    """
    p, gram, n = programme, programme.gram, len(programme)
    gram.mercer.require("a hard margin", "Use a soft margin")
    if (twins := _conflicting_twins(p)) is not None:
        raise NotSeparableError(p.by_row(np.bincount(twins, minlength=n).astype(float)))
    if gram.is_linear and gram.source.shape[1] <= _WIDEST:
        chosen, features = np.arange(n), dense(gram.features[p.row])
    else:
        if suspicion is not None:
            chosen = np.argsort(-suspicion)[:_SECOND_LOOK]
        elif isinstance(gram.kernel, RBF):
            return  # In exact arithmetic it separates any distinct rows.
        else:
            chosen = np.random.default_rng(0).permutation(n)[:_FIRST_LOOK]
        features = pivoted_cholesky(gram.block(p.row[chosen], p.row[chosen]))[0]
        if features.shape[1] == len(chosen):
            return  # Independent feature vectors can be labelled in any way.
    weights = _common_point(features, p.sign[chosen])
    if weights is not None:
        raise NotSeparableError(p.by_row(np.bincount(chosen, weights, n).astype(float)))


def _common_point(features: Floats, sign: Floats) -> Floats | None:
    features = features - features.mean(axis=0)
    spread = np.abs(features).max(axis=0)
    features = features[:, spread > 0] / spread[spread > 0]
    system = np.vstack((features.T * sign, sign < 0, sign > 0))
    wanted = np.zeros(len(system))
    wanted[-2:] = 1
    try:
        weights: Floats = nnls(system, wanted, maxiter=100 * len(system))[0]
    except RuntimeError:  # Undecided; the solver's answer is still certified.
        return None
    return weights if np.abs(system @ weights - wanted).max() < 1e-13 else None


def _conflicting_twins(p: Programme) -> Indices | None:
    """Two constraints with the same row of data and opposite labels."""
    X = p.gram.data(p.row)
    if isinstance(X, list):
        return None
    probe = np.random.default_rng(0).normal(size=X.shape[1])
    key = X @ probe if is_sparse(X) else (X * probe).sum(axis=1)
    order = np.argsort(key)
    for k in np.flatnonzero((np.diff(key[order]) == 0) & (np.diff(p.sign[order]) != 0)):
        pair = dense(X[order[k : k + 2]])
        if (pair[0] == pair[1]).all():
            return order[k : k + 2]
    return None
