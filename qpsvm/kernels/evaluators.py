"""The interface behind which all kernel values are computed, and its two plain versions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Matrix, Precision
from qpsvm.backend import costs
from qpsvm.backend.matrices import gather, weigh_rows
from qpsvm.kernels.data import count, take
from qpsvm.kernels.functions import Kernel

_BLOCK = 512  # Rows and columns in one call of a kernel function.


class Evaluator(ABC):
    """Computes parts of the matrix K(left_i, right_j). In training, left and right are the same.

    The precision of `out`, or `precision`, is the least that the caller accepts.
    """

    seconds_per_value: float
    """From the cost model."""
    origin: Floats | None = None
    """The point that was subtracted from every row, if any."""

    @abstractmethod
    def fill(self, rows: Indices, columns: Indices, out: Floats) -> None:
        """out[i, j] = K[rows[i], columns[j]]"""

    def fill_transposed(self, rows: Indices, columns: Indices, out: Floats) -> None:
        """out[j, i] = K[rows[i], columns[j]], for a symmetric K and few columns."""
        self.fill(columns, rows, out)

    @abstractmethod
    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        """K[rows, columns] @ weights.T, in float64, for weights of shape (k, len(columns))."""

    @property
    @abstractmethod
    def diagonal(self) -> Floats:
        """K(right_j, right_j)"""

    def rounding(self, precision: Precision) -> Floats | float:
        """A bound on the error in one value, for each left row or for all; inf if unusable."""
        if precision is np.float32:
            return np.inf
        sizes = np.sqrt(np.abs(self.diagonal))
        return np.asarray(8 * np.finfo(float).eps * sizes * sizes.max())

    def against(self, Z: Data) -> Evaluator:
        """The evaluator of K(z_i, right_j) for new rows Z."""
        raise NotImplementedError

    def few_rows(self, Z: Data) -> Floats:
        """K(Z, right) in float64, for so few new rows that setting up is most of the cost."""
        out = np.empty((count(Z), len(self.diagonal)))
        self.against(Z).fill(np.arange(len(out)), np.arange(out.shape[1]), out)
        return out

    def features(self, rows: Indices) -> Matrix:
        """For the linear kernel, these rows of the X with K = X X'."""
        raise NotImplementedError

    def originals(self, rows: Indices) -> Indices:
        """For each of the rows, the position of one that stands for all known to equal it."""
        return np.arange(len(rows))


class FunctionEvaluator(Evaluator):
    """Calls any kernel's `matrix` on blocks of rows, from one thread."""

    seconds_per_value = costs.PYTHON_KERNEL

    def __init__(self, kernel: Kernel, right: Data, left: Data = None) -> None:
        self.kernel, self.right, self.left = kernel, right, right if left is None else left

    def against(self, Z: Data) -> Evaluator:
        return FunctionEvaluator(self.kernel, self.right, Z)

    def _block(self, rows: Indices, columns: Indices) -> Floats:
        values = self.kernel.matrix(take(self.left, rows), take(self.right, columns))
        if not np.isfinite(values).all():
            raise ValueError("The kernel returned NaN or infinity. Scale the features.")
        return values

    def fill(self, rows: Indices, columns: Indices, out: Floats) -> None:
        for i in _blocks(len(rows)):
            for j in _blocks(len(columns)):
                out[i, j] = self._block(rows[i], columns[j])

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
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
    """Reads a precomputed symmetric matrix."""

    seconds_per_value = costs.GATHER / 2  # Some reads are of whole rows.

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def fill(self, rows: Indices, columns: Indices, out: Floats) -> None:
        gather(self.matrix, rows, columns, out)

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        return np.stack([weigh_rows(self.matrix, columns, rows, w) for w in weights], axis=1)

    @property
    def diagonal(self) -> Floats:
        return self.matrix.diagonal()


def _blocks(length: int, size: int = _BLOCK) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]
