"""Cholesky's method with diagonal pivoting, K = L L', which stops at K's numerical rank.

This is the incomplete Cholesky factorisation of Fine and Scheinberg (2001). It asks for a panel of
columns at a time, so a K of low rank r costs O(n r^2) and is never held whole. For a panel P:

    S = K[:, P] - L L[P]'     S[P] = R R', by LAPACK's pivoted Cholesky     new columns = S R^-T
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from qpsvm.arrays import Floats, Indices
from qpsvm.kernels.gram import Gram

_PANEL = 128
_GROWTH = 16  # A pivot is at least the largest remaining diagonal entry over this.


class Factor(NamedTuple):
    """L, of shape (n, rank), with K = L L' to K's own precision. L[pivots] is lower triangular."""

    L: Floats
    pivots: Indices


def pivoted_cholesky(gram: Gram, most: int) -> Factor | None:
    """The factor of a positive semidefinite K, or None if its rank is above `most`."""
    n = len(gram)
    rows, left = np.arange(n), gram.diagonal().astype(float)
    negligible = max(4e-15 * left.max(), gram.mercer.shift / n**0.5)
    columns, pivots = np.empty((min(most, n), n)), np.empty(0, np.intp)  # Unused pages are free.
    while (largest := left.max()) > negligible:
        rank, least = len(pivots), max(negligible, largest / _GROWTH)
        # The best pivot, and an even spread of others: the next best tend to be its neighbours.
        good, width = np.flatnonzero(left > least), min(_PANEL, rank // 8)
        others = good[:: 1 + len(good) // (width + 1)][:width]
        panel = np.union1d(others, left.argmax())
        S = np.empty((len(panel), n))
        gram.write_rows(panel, rows, S)
        S -= columns[:rank, panel].T @ columns[:rank]
        R, order, found, _ = dpstrf(S[:, panel], lower=True, tol=least)
        found *= bool(S[:, panel].diagonal().max() > least)  # LAPACK always takes one pivot.
        if rank + found > most:
            return None
        chosen = order[:found] - 1
        new = solve_triangular(R[:found, :found], S[chosen], lower=True, check_finite=False)
        columns[rank : rank + found], pivots = new, np.append(pivots, panel[chosen])
        left -= np.einsum("ij,ij->j", new, new)
        left[panel] = np.minimum(left[panel], least)
        left[pivots] = 0.0
    L = columns[: len(pivots)].T.copy() if len(pivots) else np.zeros((n, 1))
    return Factor(L, pivots)


def full_factor(gram: Gram) -> Factor:
    """The factor of a positive semidefinite K of any rank."""
    factor = pivoted_cholesky(gram, len(gram))
    assert factor is not None
    return factor
