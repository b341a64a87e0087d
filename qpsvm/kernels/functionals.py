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
from qpsvm.errors import TooLargeError
from qpsvm.kernels.evaluators import Evaluator
from qpsvm.kernels.functions import Linear
from qpsvm.kernels.gram import Gram

MAX_AVERAGE_VALUES = 250_000_000
_DIAGONAL_ROWS = 128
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
        self.blocks, self.D, self.size = blocks, D, blocks[0].A.shape[0]
        self.seconds_per_value = sum(b.gram.seconds_per_value for b in blocks)
        if D is not None:
            if (values := self.size * D.shape[1]) > MAX_AVERAGE_VALUES:
                raise TooLargeError(
                    f"The model has {D.shape[1]:,} long combinations of a function's values, which "
                    f"need {values:,} kernel sums (limit {MAX_AVERAGE_VALUES:,})."
                )
            self.G = np.zeros(D.shape)
            for block in blocks:
                every = np.arange(len(block.gram))
                for j in np.flatnonzero(np.diff(block.V.indptr)):
                    sums = _sums(block, every, block.V[[j]].toarray()[0], np.float64)
                    self.G[:, j] += block.A @ sums + D @ (block.V @ sums) / 2

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        found = np.zeros((len(rows), len(weights)))
        for total, own in zip(found.T, weights, strict=True):
            u = np.bincount(columns, own, self.size).astype(float)
            for block in self.blocks:
                A = block.A[rows]
                needed = np.bincount(A.indices // block.outputs).nonzero()[0]
                total += A @ _sums(block, needed, u @ block.A, precision)
            if self.D is not None:
                total += (self.G @ (u @ self.D) + self.D @ (u @ self.G))[rows]
        return found

    def fill(self, rows: Indices, columns: Indices, out: Floats) -> None:
        for number, block in enumerate(self.blocks):
            part = _block(block, block.A[rows], block.A[columns], out.dtype.type)
            out[:] = out + part if number else part
        if self.D is not None:
            for own, others, view in (rows, columns, out), (columns, rows, out.T):
                D = self.D[own]
                if len(at := np.flatnonzero(np.diff(D.indptr))):
                    view[at] += D[at] @ self.G[others].T

    @functools.cached_property
    def diagonal(self) -> Floats:
        diagonal = np.zeros(self.size)
        for block in self.blocks:
            A, points = block.A, np.repeat(block.gram.diagonal(), block.outputs)
            own = block.scale * (A.power(2) @ points)
            several = np.flatnonzero(np.diff(A.indptr) > 1)
            for first in range(0, len(several), _DIAGONAL_ROWS):
                at = several[first : first + _DIAGONAL_ROWS]
                own[at] = _block(block, part := A[at], part, np.float64).diagonal()
            diagonal += own
        if self.D is not None:
            diagonal += 2 * self.D.multiply(self.G).sum(axis=1)
        return np.maximum(diagonal, 0.0)

    def rounding(self, precision: Precision) -> Floats:
        errors = np.zeros(self.size)
        for gram, A, k, scale, V in self.blocks:
            each = np.repeat(gram.rounding(precision), k)
            if not np.isfinite(each).all():
                return np.full(self.size, np.inf)
            reach = max(1.0, abs(A).sum(axis=1).max())
            errors += scale * reach * (abs(A) @ each)
            if (
                self.D is not None
            ):  # Their sums are in float64, but a block may hold them in float32.
                exact = np.repeat(gram.rounding(np.float64), k)
                errors += scale * reach * (abs(self.D) @ (abs(V) @ exact))
        if self.D is not None:
            errors += np.finfo(precision).eps * (abs(self.D) @ np.abs(self.G).mean(axis=0))
        return errors


def _sums(block: Block, points: Indices, weights: Floats, precision: Precision) -> Floats:
    """K @ weights at these points, and zero at the others, in the order of the block's columns."""
    weights = weights.reshape(-1, block.outputs)
    support, sums = np.flatnonzero(weights.any(axis=1)), np.zeros(weights.shape)
    if len(support) and len(points):
        sums[points] = block.gram.products(points, support, weights[support].T, precision)
    return block.scale * sums.ravel()


def _block(block: Block, left: Any, right: Any, precision: Precision) -> Floats:
    """left K right', for some rows of the block's A."""
    gram, k = block.gram, block.outputs
    if max(np.diff(side.indptr).max(initial=0) for side in (left, right)) <= 1:
        (p, a, o), (q, b, r) = (_single_entries(side, k) for side in (left, right))
        values = gram.block(p, q, precision)
        for factors, view in (a * block.scale, values), (b, values.T):
            if len(at := np.flatnonzero(factors != 1)) > len(factors) // 8:
                view *= factors[:, None].astype(precision)
            else:
                view[at] *= factors[at, None]
        return values if k == 1 else values * (o[:, None] == r)
    if max(left.nnz, right.nnz) > _MOST_POINTS and max(left.shape[0], right.shape[0]) > 1:
        if left.shape[0] < right.shape[0]:
            return _block(block, right, left, precision).T
        half = left.shape[0] // 2
        return np.vstack(
            [_block(block, rows, right, precision) for rows in (left[:half], left[half:])]
        )
    (p, A), (q, B) = (_on_own_points(side, k, precision) for side in (left, right))
    K = gram.block(q, p, precision)
    parts = ((A, B),) if k == 1 else ((A[:, o::k], B[:, o::k]) for o in range(k))
    values = functools.reduce(
        operator.iadd, (a @ np.ascontiguousarray((b @ K).T) for a, b in parts)
    )
    return np.asarray(values if block.scale == 1 else values * precision(block.scale))


def _single_entries(A: Any, k: int) -> tuple[Indices, Floats, Indices]:
    """Each row's point, coefficient and output. An empty row has the coefficient zero."""
    filled, columns = np.diff(A.indptr) > 0, np.zeros(A.shape[0], np.intp)
    coefficients = np.zeros(A.shape[0])
    columns[filled], coefficients[filled] = A.indices, A.data
    return columns // k, coefficients, columns % k


def _on_own_points(A: Any, k: int, precision: Precision) -> tuple[Indices, Any]:
    """The points that A looks at, at least one, and A with only their columns."""
    points, place = np.unique(np.append(A.indices // k, 0), return_inverse=True)
    parts = A.data.astype(precision), place[:-1] * k + A.indices % k, A.indptr
    return points, sparse.csr_array(parts, shape=(A.shape[0], len(points) * k))
