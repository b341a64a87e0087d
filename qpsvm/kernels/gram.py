"""A kernel bound to training rows: the matrix K, computed piece by piece as it is needed."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Matrix, Precision
from qpsvm.kernels.data import count, originals, take
from qpsvm.kernels.evaluators import Evaluator, MatrixEvaluator
from qpsvm.kernels.functions import Linear, Precomputed, as_kernel
from qpsvm.kernels.mercer import Mercer, check_mercer
from qpsvm.kernels.simd import aligned
from qpsvm.kernels.threads import usable_cores
from qpsvm.kernels.vectorised import VectorEvaluator, evaluator_for


class Gram:
    """K[i, j] = kernel(x_i, x_j) for the n rows of X.

    With `centre`, a linear kernel works on x - `origin`. Where the betas sum to zero, that changes
    only the intercept, and it keeps a large offset in the data from swamping their differences.
    """

    def __init__(self, kernel: Any, X: Any, centre: bool = False, threads: int | None = None):
        self.kernel = as_kernel(kernel)
        self.source: Data = self.kernel.accept(X)
        """All the rows, of which a view from `take` covers those at `index`."""
        self.index: Indices = np.arange(count(self.source))
        self.threads = threads or usable_cores()
        self.evaluations = 0
        """Kernel values computed so far through this view."""
        if len(self) == 0:
            raise ValueError("X has no rows.")
        self._evaluator: Evaluator
        if isinstance(self.kernel, Precomputed):
            _check_symmetric(self.source)
            self._evaluator = MatrixEvaluator(self.source)
        else:
            self._evaluator = evaluator_for(self.kernel, self.source, centre, self.threads)
        self._formula = self._evaluator  # It still knows the features when values are `stored`.
        self.origin: Floats | None = None
        if self.is_linear and isinstance(self._evaluator, VectorEvaluator):
            self.origin = self._evaluator.right.origin
        self._roundings: dict[Precision, Floats] = {}  # Views share these two memos.
        self._mercer: list[Mercer] = []

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Indices, threads: int | None = None) -> Gram:
        """A view of K[rows, rows] that shares the prepared data: a class pair, or a fold."""
        view = copy.copy(self)
        view.__dict__.pop("features", None)
        view.index, view.threads, view.evaluations = self.index[rows], threads or self.threads, 0
        return view

    def stored(self, K: Floats) -> Gram:
        """The same matrix, with its values read from K, a float64 `block` of all its rows."""
        view = copy.copy(self)
        self.rounding(np.float64)  # Fills the memo.
        view._evaluator = _Stored(K, self.index, self._formula, self._roundings[np.float64])
        view._roundings = {}
        return view

    @property
    def is_linear(self) -> bool:
        return type(self.kernel) is Linear

    @property
    def seconds_per_value(self) -> float:
        """A rough cost on one core, for choosing between strategies."""
        return self._evaluator.seconds_per_value

    @property
    def mercer(self) -> Mercer:
        """Whether the matrix of all the rows is positive semidefinite."""
        if not self._mercer:
            self._mercer.append(check_mercer(self.kernel, self._formula, count(self.source)))
        return self._mercer[0]

    def data(self, rows: Indices | slice = slice(None)) -> Data:
        """The rows as the user gave them."""
        return take(self.source, self.index[rows])

    @cached_property
    def features(self) -> Matrix:
        """For a linear kernel, the dense or sparse X with K = X X'."""
        assert isinstance(self._formula, VectorEvaluator)
        return self._formula.linear_rows(self._formula.right, self.index)

    def originals(self) -> Indices:
        """For each row, one that stands for all the rows identical to it."""
        if not isinstance(self._formula, VectorEvaluator):
            return np.arange(len(self))
        return originals(self._formula.right.X, self.index)

    def diagonal(self) -> Floats:
        return self._evaluator.diagonal[self.index]

    def rounding(self, precision: Precision) -> Floats:
        """For each row, a bound on the error in one of its values; inf if unusable."""
        if precision not in self._roundings:
            self._roundings[precision] = self._evaluator.rounding(precision)
        return self._roundings[precision][self.index]

    def block(self, rows: Indices, columns: Indices, precision: Precision = np.float64) -> Floats:
        """K[rows, columns]"""
        out = aligned(len(rows), len(columns), precision)
        self.evaluations += out.size
        self._evaluator.fill(self.index[rows], self.index[columns], out, self.threads)
        return out

    def write_rows(self, rows: Indices, columns: Indices, out: Floats) -> None:
        """out[:] = K[rows, columns], for few rows and many columns."""
        self.evaluations += out.size
        self._evaluator.fill_transposed(self.index[columns], self.index[rows], out, self.threads)

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        """K[rows, columns] @ weights, in float64, without storing the block."""
        self.evaluations += len(rows) * len(columns)
        return self._evaluator.product(
            self.index[rows], self.index[columns], weights[None], precision, self.threads
        )[:, 0]


class _Stored(Evaluator):
    """Reads the `formula`'s values at the rows `index` from K, or from a float32 copy of it."""

    seconds_per_value = 3e-10

    def __init__(self, K: Floats, index: Indices, formula: Evaluator, errors: Floats) -> None:
        self.K, self.formula, self.errors = K, formula, errors
        self.place = np.empty(len(errors), np.intp)
        self.place[index] = np.arange(len(index))
        self.copies: dict[Precision, Evaluator] = {}

    def _in(self, precision: Precision) -> Evaluator:
        if precision not in self.copies:
            self.copies[precision] = MatrixEvaluator(self.K.astype(precision, copy=False))
        return self.copies[precision]

    def fill(self, rows: Indices, columns: Indices, out: Floats, threads: int) -> None:
        self._in(out.dtype.type).fill(self.place[rows], self.place[columns], out, threads)

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision, threads: int
    ) -> Floats:
        rows, columns = self.place[rows], self.place[columns]
        return self._in(precision).product(rows, columns, weights, precision, threads)

    @property
    def diagonal(self) -> Floats:
        return self.formula.diagonal

    def rounding(self, precision: Precision) -> Floats:
        if precision is np.float64:
            return self.errors
        largest = max(float(self.K.max()), -float(self.K.min()))
        usable = 1e-12 < largest < 1e12
        return self.errors + (4 * float(np.finfo(precision).eps) * largest if usable else np.inf)


def _check_symmetric(matrix: Floats) -> None:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            "Precomputed matrix must be a square matrix. "
            f"Input is a {matrix.shape[0]}x{matrix.shape[1]} matrix."
        )
    # K v = K'v for an irregular v only if K = K'. The allowance is for values rounded to float32.
    probe = 1.5 + np.cos(np.arange(len(matrix)) ** 2) / 2
    probe[::2] *= -1
    right, left = matrix @ probe, probe @ matrix
    size = max(np.abs(matrix.diagonal()).max() * len(matrix) ** 0.5, np.abs(right).max())
    if np.abs(right - left).max() > 2e-6 * size:
        i = np.abs(right - left).argmax()
        j = np.abs(matrix[i] - matrix[:, i]).argmax()
        raise ValueError(
            f"A precomputed kernel matrix must be symmetric, but K[{i}, {j}] = {matrix[i, j]:.6g} "
            f"and K[{j}, {i}] = {matrix[j, i]:.6g}."
        )
