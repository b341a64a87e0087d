"""Functions of the form f(z) = sum_j weights_j K(z, x_j), evaluated on new rows."""

from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Precision
from qpsvm.kernels.data import count, is_sparse
from qpsvm.kernels.evaluators import Evaluator, FunctionEvaluator
from qpsvm.kernels.functions import Kernel, Precomputed
from qpsvm.kernels.threads import usable_cores
from qpsvm.kernels.vectorised import VectorEvaluator, evaluator_for

_BLOCK_VALUES = 1 << 22  # New rows are prepared in blocks of about this many numbers.


class Expansion:
    """A kernel bound to support vectors. For `Precomputed`, those are their column numbers."""

    def __init__(self, kernel: Kernel, vectors: Data) -> None:
        self.kernel, self.vectors = kernel, vectors

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kernel, self.vectors)

    @cached_property
    def _own(self) -> Evaluator:
        return evaluator_for(self.kernel, self.vectors)

    def __call__(self, Z: Data, weights: Floats, threads: int | None = None) -> Floats:
        """K(Z, vectors) @ weights.T in float64: shape (m, k) for weights of shape (k, vectors)."""
        return self.sums(Z, [(np.arange(count(self.vectors)), weights)], np.float64, threads)[0]

    def sums(
        self,
        Z: Data,
        terms: list[tuple[Indices, Floats]],
        precision: Precision = np.float64,
        threads: int | None = None,
    ) -> tuple[Floats, Floats]:
        """K(Z, vectors[columns]) @ weights.T for each (columns, weights), side by side.

        Z must have passed `kernel.accept`. Also returns, for each row of Z, a bound on the error
        that float32 left in one kernel value: times sum|weights|, it bounds the error in a sum.
        The bound is 0 where float64 was used, as it is whenever float32 would not do.
        """
        n = count(Z)
        edges = np.cumsum([0] + [len(weights) for _, weights in terms])
        sums, errors = np.zeros((n, edges[-1])), np.zeros(n)
        if count(self.vectors) == 0:
            return sums, errors
        step = self._block_rows(Z)
        for start in range(0, n, step):
            span = slice(start, start + step)
            block = Z if step >= n else Z[span]
            if isinstance(self.kernel, Precomputed):
                parts = [
                    _weigh(block, self.vectors[columns], weights) for columns, weights in terms
                ]
            else:
                parts, errors[span] = self._evaluate(block, terms, precision, threads)
            for part, first, last in zip(parts, edges, edges[1:], strict=False):
                sums[span, first:last] = part
        return sums, errors

    def _block_rows(self, Z: Data) -> int:
        if isinstance(Z, list):
            return _BLOCK_VALUES
        stays_sparse = is_sparse(Z) and getattr(self._own, "sparse", True)
        return int(
            1 + _BLOCK_VALUES / (1 + (Z.nnz / (1 + Z.shape[0]) if stays_sparse else Z.shape[1]))
        )

    def _evaluate(
        self,
        Z: Data,
        terms: list[tuple[Indices, Floats]],
        precision: Precision,
        threads: int | None,
    ) -> tuple[list[Floats], Floats | float]:
        own, threads = self._own, threads or usable_cores()
        if isinstance(own, VectorEvaluator):
            evaluator = own.against(Z, threads)
        else:
            evaluator = FunctionEvaluator(self.kernel, self.vectors, Z)
        errors: Floats | float = 0.0
        if precision is np.float32:
            size = max(np.abs(weights).max(initial=0) for _, weights in terms)
            usable = isinstance(own, VectorEvaluator) and 1e-15 < size < 1e15
            errors = evaluator.rounding(precision) if usable else np.inf
            if not np.isfinite(errors).all():
                precision, errors = np.float64, 0.0
        rows = np.arange(count(Z))
        parts = [evaluator.product(rows, *term, precision, threads) for term in terms]
        return parts, errors


def _weigh(matrix: Floats, columns: Indices, weights: Floats) -> Floats:
    """matrix[:, columns] @ weights.T. Past a few columns, reading whole rows is quicker."""
    if 8 * len(columns) < matrix.shape[1]:
        return np.asarray(matrix.take(columns, axis=1) @ weights.T)
    whole = np.zeros((matrix.shape[1], len(weights)))
    np.add.at(whole, columns, weights.T)
    return np.asarray(matrix @ whole)
