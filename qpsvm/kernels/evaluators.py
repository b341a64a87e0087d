"""The interface behind which all kernel values are computed, and its two plain versions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Precision
from qpsvm.kernels.data import count, take
from qpsvm.kernels.functions import Kernel
from qpsvm.kernels.stored import gather, sum_rows

_BLOCK = 512  # Rows and columns in one call of a kernel function.


class Evaluator(ABC):
    """Computes parts of the matrix K(left_i, right_j). In training, left and right are the same.

    The precision of `out`, or `precision`, is the least that the caller accepts.
    """

    seconds_per_value: float
    """A rough cost on one core, for choosing between strategies."""

    @abstractmethod
    def fill(self, rows: Indices, columns: Indices, out: Floats, threads: int) -> None:
        """out[i, j] = K[rows[i], columns[j]]"""

    def fill_transposed(self, rows: Indices, columns: Indices, out: Floats, threads: int) -> None:
        """out[j, i] = K[rows[i], columns[j]], for a symmetric K and few columns."""
        self.fill(columns, rows, out, threads)

    @abstractmethod
    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision, threads: int
    ) -> Floats:
        """K[rows, columns] @ weights.T, in float64, for weights of shape (k, len(columns))."""

    @property
    @abstractmethod
    def diagonal(self) -> Floats:
        """K(right_j, right_j)"""

    def rounding(self, precision: Precision) -> Floats:
        """For each left row, a bound on the error in one of its values; inf if unusable."""
        sizes = np.sqrt(np.abs(self.diagonal))
        error = 8 * np.finfo(float).eps * sizes * sizes.max()
        return error if precision is np.float64 else np.full(len(sizes), np.inf)


class FunctionEvaluator(Evaluator):
    """Calls any kernel's `matrix` on blocks of rows, from one thread."""

    seconds_per_value = 2e-8

    def __init__(self, kernel: Kernel, right: Data, left: Data = None) -> None:
        self.kernel, self.right, self.left = kernel, right, right if left is None else left

    def _block(self, rows: Indices, columns: Indices) -> Floats:
        values = self.kernel.matrix(take(self.left, rows), take(self.right, columns))
        if not np.isfinite(values).all():
            raise ValueError("The kernel returned NaN or infinity. Scale the features.")
        return values

    def fill(self, rows: Indices, columns: Indices, out: Floats, threads: int) -> None:
        for i in _blocks(len(rows)):
            for j in _blocks(len(columns)):
                out[i, j] = self._block(rows[i], columns[j])

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision, threads: int
    ) -> Floats:
        sums = np.zeros((len(rows), len(weights)))
        for i in _blocks(len(rows)):
            for j in _blocks(len(columns)):
                sums[i] += self._block(rows[i], columns[j]) @ weights[:, j].T
        return sums

    @cached_property
    def diagonal(self) -> Floats:
        rows = np.arange(count(self.right))
        return np.concatenate(
            [self._block(rows[i], rows[i]).diagonal() for i in _blocks(len(rows), 32)]
        )


class MatrixEvaluator(Evaluator):
    """Reads a stored symmetric matrix."""

    seconds_per_value = 1e-9

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def fill(self, rows: Indices, columns: Indices, out: Floats, threads: int) -> None:
        gather(self.matrix, rows, columns, out, threads)

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision, threads: int
    ) -> Floats:
        if 8 * len(rows) < len(self.matrix):  # Too few to be worth reading whole rows.
            block = np.empty((len(columns), len(rows)))
            self.fill(columns, rows, block, threads)
            return np.asarray(np.einsum("ji,kj->ik", block, weights))
        return np.stack([sum_rows(self.matrix, columns, w, threads)[rows] for w in weights], axis=1)

    @property
    def diagonal(self) -> Floats:
        return self.matrix.diagonal()


def _blocks(length: int, size: int = _BLOCK) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]
