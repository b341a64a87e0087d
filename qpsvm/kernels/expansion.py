"""The kernel expansion, which makes every prediction."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from qpsvm.arrays import Data, Floats, Indices, Precision
from qpsvm.kernels.data import as_csr, count, dense, is_matrix, is_sparse, plain_if_small, take
from qpsvm.kernels.evaluators import Evaluator
from qpsvm.kernels.functions import Kernel, Precomputed, is_built_in
from qpsvm.kernels.vectorised import evaluator_for

Term = tuple[Indices, Floats]
"""Some support vectors, and weights of shape (k, their number)."""

_BLOCK_VALUES = 1 << 22  # New rows are prepared in blocks of about this many numbers.
_FEW_ROWS = 2  # Up to here, packing the support vectors for the fast loop is not repaid.
_FEW_VALUES = 4000  # Nor is preparing the rows, for this many kernel values.
_WIDE = 1 << 16  # Columns. Beyond this, sparse vectors drop those that they do not use.


class Expansion:
    """f_k(z) = sum_j coefficients[k, j] K(z, vectors[j]) + intercepts[k], for k functions.

    For `Precomputed`, the vectors are column numbers. If the normals w, of shape (k, d), are
    given, then f_k(z) = w_k.z + intercepts[k]. New rows Z must have passed `kernel.accept`.
    """

    def __init__(
        self,
        kernel: Kernel,
        vectors: Data,
        coefficients: Floats,
        intercepts: Floats | float = 0.0,
        w: Floats | None = None,
    ) -> None:
        self.kernel, self.coefficients, self.intercepts = kernel, coefficients, intercepts
        self._columns: Indices | None = None
        X: Any = vectors
        if w is None and is_built_in(kernel) and is_sparse(X) and X.shape[1] > max(_WIDE, X.nnz):
            self._columns = np.unique(X.indices)
            vectors = _compressed(X, self._columns)
        self.vectors = plain_if_small(vectors) if is_built_in(kernel) else vectors
        self._normals = None if w is None else np.ascontiguousarray(w.T)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_evaluator"}

    def __call__(self, Z: Data) -> Floats:
        """f(z) in float64, of shape (m, k)."""
        return self.estimate(Z, np.float64)[0]

    def estimate(self, Z: Data, precision: Precision) -> tuple[Floats, Floats | None]:
        """f(z), and errors e such that entry (i, k) is within e[i] `sizes`[k]; None in float64."""
        m, n, errors = count(Z), count(self.vectors), None
        if self._columns is not None:
            Z = _compressed(as_csr(Z), self._columns)
        if self._normals is not None:
            sums = np.asarray(Z @ self._normals)
        elif is_built_in(self.kernel) and n and (m <= _FEW_ROWS or m * n <= _FEW_VALUES):
            sums = self._weigh(self._few_rows(Z))
        else:
            sums, errors = self._sums(Z, precision)
            sums = self._join(sums)
        sums += self.intercepts
        return sums, errors if errors is not None and errors.any() else None

    @cached_property
    def sizes(self) -> Floats:
        """sum_j |coefficients[k, j]|, of shape (k,)."""
        sums = np.concatenate([np.abs(weights).sum(axis=1) for _, weights in self._terms])
        return self._join(sums[None])[0]  # type: ignore[no-any-return]

    # A subclass with another layout of the coefficients replaces these three.
    @cached_property
    def _terms(self) -> list[Term]:
        return [(np.arange(count(self.vectors)), self.coefficients)]

    def _join(self, sums: Floats) -> Floats:
        """The functions' sums, from the terms' sums side by side."""
        return sums

    def _weigh(self, K: Floats) -> Floats:
        """The functions' sums, from K(Z, vectors)."""
        return K @ self.coefficients.T

    @cached_property
    def _evaluator(self) -> Evaluator:
        return evaluator_for(self.kernel, self.vectors)

    def _few_rows(self, Z: Data) -> Floats:
        if isinstance(self.kernel, Precomputed):
            return np.asarray(Z[:, self.vectors])
        if is_sparse(self.vectors):
            return self._evaluator.few_rows(Z)
        return self.kernel.matrix(dense(Z), self.vectors)

    def _sums(self, Z: Data, precision: Precision) -> tuple[Floats, Floats]:
        """The terms' sums; and each row's error in one kernel value, which is 0 in float64."""
        m, terms = count(Z), self._terms
        edges = np.cumsum([0] + [len(weights) for _, weights in terms])
        sums, errors = np.zeros((m, edges[-1])), np.zeros(m)
        if count(self.vectors) == 0:
            return sums, errors
        step = self._block_rows(Z)
        for start in range(0, m, step):
            span = slice(start, start + step)
            block = Z if step >= m else take(Z, span)
            if isinstance(self.kernel, Precomputed):
                parts = [_weigh_columns(block, self.vectors[at], weights) for at, weights in terms]
            else:
                parts, errors[span] = self._evaluate(block, precision)
            for part, first, last in zip(parts, edges, edges[1:], strict=False):
                sums[span, first:last] = part
        return sums, errors

    def _block_rows(self, Z: Data) -> int:
        if not is_matrix(Z):
            return _BLOCK_VALUES
        stays_sparse = is_sparse(Z) and getattr(self._evaluator, "sparse", True)
        width = Z.nnz / (1 + Z.shape[0]) if stays_sparse else Z.shape[1]
        return int(1 + _BLOCK_VALUES / (1 + width))

    def _evaluate(self, Z: Data, precision: Precision) -> tuple[list[Floats], Floats | float]:
        evaluator = self._evaluator.against(Z)
        errors: Floats | float = 0.0
        if precision is np.float32:
            size = np.abs(self.coefficients).max()
            errors = evaluator.rounding(precision) if 1e-15 < size < 1e15 else np.inf
            if not np.isfinite(errors).all():
                precision, errors = np.float64, 0.0
        rows = np.arange(count(Z))
        return [evaluator.product(rows, *term, precision) for term in self._terms], errors


def _compressed(X: Any, columns: Indices) -> Any:
    """These sorted columns of a CSR array, and then one with the length of the rest of each row.

    That keeps x.z and |x - z| for any z that is zero elsewhere, at the cost of the non-zeros.
    """
    m, k = X.shape[0], len(columns)
    rows, at = np.repeat(np.arange(m), np.diff(X.indptr)), np.searchsorted(columns, X.indices)
    kept = np.append(columns, -1)[at] == X.indices
    rest = np.sqrt(np.bincount(rows[~kept], np.square(X.data[~kept]), m))
    known = csr_array((X.data[kept], (rows[kept], at[kept])), shape=(m, k))
    return hstack([known, csr_array(rest[:, None])], format="csr")


def _weigh_columns(matrix: Floats, columns: Indices, weights: Floats) -> Floats:
    """matrix[:, columns] @ weights.T. Past a few columns, reading whole rows is quicker."""
    if 8 * len(columns) < matrix.shape[1]:
        return np.asarray(matrix.take(columns, axis=1) @ weights.T)
    whole = np.zeros((matrix.shape[1], len(weights)))
    np.add.at(whole, columns, weights.T)
    return np.asarray(matrix @ whole)
