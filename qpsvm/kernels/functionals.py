"""The Gram matrix of linear functionals of kernel functions, Q = A K A', without ever storing K.

A functional is a row of A: a few values of some functions, as in f(x_i) - f(x_j). With several
functions or outputs, K is block diagonal. A long combination, such as a mean over all the rows, is
a row of V, and enters through the coefficients D. Its kernel sums are computed once:

    Q = (A + D V) K (A + D V)' = A K A' + G D' + D G',     G = (A + D V / 2) K V'
"""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices, Precision
from qpsvm.backend.matrices import add_scaled
from qpsvm.backend.sparse_rows import SparseRows
from qpsvm.errors import TooLargeError
from qpsvm.kernels.evaluators import Evaluator
from qpsvm.kernels.functions import Linear
from qpsvm.kernels.gram import Gram

MAX_AVERAGE_VALUES = 250_000_000
_SHORT = 2  # Entries in a row of A.
_DIAGONAL_ROWS = 256
_SUMS_AT_ONCE = 32
_MOST_POINTS = 2048  # On one side of a block of K.


class Block(NamedTuple):
    """One function's share of the functionals. Column p k + o is its output o at point p."""

    gram: Gram
    A: Any
    outputs: int = 1
    scale: float = 1.0
    """Multiplies its kernel."""
    V: Any = None


def functional_gram(blocks: list[Block], D: Any = None) -> Gram:
    """The Gram of these functionals. If every kernel is linear, it has explicit features."""
    if not all(block.gram.is_linear for block in blocks):
        kernel = functools.reduce(operator.add, (block.gram.kernel for block in blocks))
        return Gram(kernel, np.arange(blocks[0].A.shape[0]), evaluator=_Functionals(blocks, D))
    parts = []
    for gram, A, k, scale, V in blocks:
        for o in range(k):
            part = A[:, o::k] @ gram.features
            if D is not None:
                part = part + D @ (V[:, o::k] @ gram.features)
            parts.append(part * scale**0.5)
    if len(parts) > 1:
        parts = [sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")]
    return Gram(Linear(), parts[0])


class _Functionals(Evaluator):
    def __init__(self, blocks: list[Block], D: Any) -> None:
        self.shares, self.D, self.size = [_Share(b) for b in blocks], D, blocks[0].A.shape[0]
        self.seconds_per_value = sum(b.gram.seconds_per_value for b in blocks)
        if D is None:
            return
        if (values := self.size * D.shape[1]) > MAX_AVERAGE_VALUES:
            raise TooLargeError(
                f"The model has {D.shape[1]:,} long combinations of a function's values, which "
                f"need {values:,} kernel sums (limit {MAX_AVERAGE_VALUES:,})."
            )
        self.G, self.on_long = np.zeros(D.shape), SparseRows(D)
        self.is_long = np.diff(D.indptr) > 0
        self.long_rows, self.place = D[self.is_long].toarray(), self.is_long.cumsum() - 1
        for share, (gram, A, _, _, V) in zip(self.shares, blocks, strict=True):
            used = np.flatnonzero(np.diff(V.indptr))
            for at in np.split(used, range(_SUMS_AT_ONCE, len(used), _SUMS_AT_ONCE)):
                sums = share.sums(np.arange(len(gram)), V[at].toarray(), np.float64)
                self.G[:, at] += A @ sums + D @ (V @ sums) / 2

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        found = np.zeros((len(weights), len(rows)))
        for total, own in zip(found, weights, strict=True):
            for share in self.shares:
                total += share.product(rows, columns, own, precision)
            if self.D is not None:
                total += self.on_long.times(rows, own @ self.G[columns])
                if (long := self.on_long.weighed(columns, own)).any():
                    total += np.einsum("ij,j->i", self.G, long)[rows]
        return found.T

    def fill(self, rows: Indices, columns: Indices, out: Floats) -> None:
        if len(self.shares) > 1 or not self.shares[0].fill_plain(rows, columns, out):
            out[:] = 0.0
            for share in self.shares:
                share.add_block(rows, columns, out)
        if self.D is not None:
            for own, others, view in (rows, columns, out), (columns, rows, out.T):
                if len(at := np.flatnonzero(self.is_long[own])):
                    view[at] += self.long_rows[self.place[own[at]]] @ self.G[others].T

    @functools.cached_property
    def diagonal(self) -> Floats:
        diagonal = sum(share.diagonal() for share in self.shares)
        if self.D is not None:
            diagonal += 2 * self.D.multiply(self.G).sum(axis=1)
        return np.asarray(np.maximum(diagonal, 0.0))

    def rounding(self, precision: Precision) -> Floats:
        errors = np.zeros(self.size)
        for gram, A, k, scale, V in (share.block for share in self.shares):
            each = np.repeat(gram.rounding(precision), k)
            if not np.isfinite(each).all():
                return np.full(self.size, np.inf)
            reach = max(1.0, abs(A).sum(axis=1).max())
            errors += scale * reach * (abs(A) @ each)
            if self.D is not None:
                exact = np.repeat(gram.rounding(np.float64), k)
                errors += scale * reach * (abs(self.D) @ (abs(V) @ exact))
        if self.D is not None:  # Their sums are in float64, but a block may hold them in float32.
            errors += np.finfo(precision).eps * (abs(self.D) @ np.abs(self.G).mean(axis=0))
        return errors


class _Share:
    """One block's A K A'."""

    def __init__(self, block: Block) -> None:
        self.block, A, k = block, block.A, block.outputs
        self.rows, self.lengths = SparseRows(A), np.diff(A.indptr)
        parts = np.ones(A.nnz), A.indices // k, A.indptr
        self.points = SparseRows(sparse.csr_array(parts, shape=(A.shape[0], len(block.gram))))
        self.entries = []
        """Each row's first entry, then its second: the point, the coefficient and the output."""
        for place in range(min(_SHORT, self.lengths.max(initial=0))):
            has = self.lengths > place
            at = np.where(has, A.indptr[:-1] + place, 0)
            columns = A.indices[at].astype(np.intp)
            self.entries.append((columns // k, A.data[at] * has, columns % k))

    def sums(self, points: Indices, weights: Floats, precision: Precision) -> Floats:
        """K @ weights.T at these points, and zero at the others, in the order of A's columns."""
        gram, A, k, scale, _ = self.block
        own = weights.T.reshape(len(gram), k * len(weights))
        used = own.ravel() != 0 if own.shape[1] == 1 else own.any(axis=1)
        support, sums = np.flatnonzero(used), np.zeros(own.shape)
        if len(support) and len(points):
            sums[points] = gram.products(points, support, scale * own[support].T, precision)
        return sums.reshape(A.shape[1], len(weights))

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        needed = np.arange(n := len(self.block.gram))
        if len(rows) * len(self.entries) < 3 * n:  # Otherwise nearly all are.
            needed = np.flatnonzero(self.points.weighed(rows, np.ones(len(rows))) > 0)
        sums = self.sums(needed, self.rows.weighed(columns, weights)[None], precision)
        return self.rows.times(rows, sums.ravel())

    def fill_plain(self, rows: Indices, columns: Indices, out: Floats) -> bool:
        """If each row looks at one point at most, write the block and return True."""
        if len(self.entries) != 1 or self.block.outputs != 1 or self.block.scale != 1:
            return False
        p, a, _ = self.entries[0]
        self.block.gram.fill(p[rows], p[columns], out)
        for factors, view in (a[rows], out), (a[columns], out.T):
            at = np.flatnonzero(factors != 1)
            view[at] *= factors[at, None]
        return True

    def add_block(self, rows: Indices, columns: Indices, out: Floats) -> None:
        """Short rows take a block of K for each pair of entries, which needs no gathering."""
        (gram, A, _, scale, _), kind = self.block, out.dtype.type
        left, right = (int(self.lengths[side].max(initial=0)) for side in (rows, columns))
        if max(left, right) > _SHORT:
            out += _sandwich(self.block, A[rows], A[columns], kind)
            return
        for p, a, o in self.entries[:left]:
            for q, b, r in self.entries[:right]:
                factors = scale * a[rows], b[columns], o[rows], r[columns]
                K = gram.block(p[rows], q[columns], kind)
                add_scaled(K, *(each.astype(kind) for each in factors), out)  # type: ignore[call-arg]

    def diagonal(self) -> Floats:
        gram, A, k, scale, _ = self.block
        diagonal = scale * (A.power(2) @ np.repeat(gram.diagonal(), k))
        pairs, longer = np.flatnonzero(self.lengths == 2), np.flatnonzero(self.lengths > 2)
        for first in range(0, len(pairs), _DIAGONAL_ROWS):
            at = pairs[first : first + _DIAGONAL_ROWS]
            (p, a, o), (q, b, r) = ((each[at] for each in entry) for entry in self.entries)
            diagonal[at] += 2 * scale * a * b * (o == r) * gram.block(p, q).diagonal()
        for first in range(0, len(longer), _DIAGONAL_ROWS):
            part = A[at := longer[first : first + _DIAGONAL_ROWS]]
            diagonal[at] = _sandwich(self.block, part, part, np.float64).diagonal()
        return np.asarray(diagonal)


def _sandwich(block: Block, left: Any, right: Any, precision: Precision) -> Floats:
    """left K right', for some rows of the block's A."""
    gram, k = block.gram, block.outputs
    if max(left.nnz, right.nnz) > _MOST_POINTS and max(left.shape[0], right.shape[0]) > 1:
        if left.shape[0] < right.shape[0]:
            return _sandwich(block, right, left, precision).T
        half = left.shape[0] // 2
        return np.vstack(
            [_sandwich(block, rows, right, precision) for rows in (left[:half], left[half:])]
        )
    (p, A), (q, B) = (_on_own_points(side, k, precision) for side in (left, right))
    K = gram.block(q, p, precision)
    parts = ((A, B),) if k == 1 else ((A[:, o::k], B[:, o::k]) for o in range(k))
    values = functools.reduce(
        operator.iadd, (a @ np.ascontiguousarray((b @ K).T) for a, b in parts)
    )
    return np.asarray(values if block.scale == 1 else values * precision(block.scale))


def _on_own_points(A: Any, k: int, precision: Precision) -> tuple[Indices, Any]:
    """The points that A looks at, at least one, and A with only their columns."""
    points, place = np.unique(np.append(A.indices // k, 0), return_inverse=True)
    parts = A.data.astype(precision), place[:-1] * k + A.indices % k, A.indptr
    return points, sparse.csr_array(parts, shape=(A.shape[0], len(points) * k))
