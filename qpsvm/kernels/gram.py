"""A kernel bound to training rows: the matrix K, computed piece by piece as it is needed."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Matrix, Precision, totals
from qpsvm.backend.simd import aligned
from qpsvm.kernels.data import count, is_sparse, take
from qpsvm.kernels.evaluators import Evaluator, MatrixEvaluator
from qpsvm.kernels.functions import Linear, Precomputed, as_kernel
from qpsvm.kernels.mercer import MOST_CHECKED_ROWS, Mercer, check_symmetric
from qpsvm.kernels.vectorised import evaluator_for


def own_copy(kernel: Any, X: Any) -> Any:
    """A copy of the rows, so that the caller's later changes cannot reach a problem.

    A precomputed matrix too large for Mercer's check is shared: nothing about it is remembered.
    """
    if isinstance(kernel, Precomputed) and getattr(X, "size", 0) > MOST_CHECKED_ROWS**2:
        return X
    return X.copy() if is_sparse(X) else copy.copy(X)


class Gram:
    """K[i, j] = kernel(x_i, x_j) for the n rows of X.

    With `centre`, a linear kernel works on x - `origin`. Where the betas sum to zero, that changes
    only the intercept, and it keeps a large offset in the data from swamping their differences.
    Mercer's condition is checked up to `checked_rows` rows, and further if a solver needs it.
    An `evaluator` supplies the values in place of the kernel's formula.
    """

    negligible = 1e-10
    """Errors below this share of |w|^2 widen a certificate's bounds, and are not recomputed."""

    def __init__(
        self,
        kernel: Any,
        X: Any,
        centre: bool = False,
        checked_rows: int = MOST_CHECKED_ROWS,
        evaluator: Evaluator | None = None,
    ) -> None:
        self.kernel = as_kernel(kernel)
        self.source: Data = self.kernel.accept(X) if evaluator is None else X
        """All the rows, of which a view from `take` covers those at `index`."""
        self.index: Indices = np.arange(count(self.source))
        self.evaluations = 0
        """Kernel values computed so far through this view."""
        if len(self) == 0:
            raise ValueError("X has no rows.")
        self._evaluator: Evaluator
        if evaluator is not None:
            self._evaluator = evaluator
        elif isinstance(self.kernel, Precomputed):
            check_symmetric(self.source)
            self._evaluator = MatrixEvaluator(self.source)
        else:
            self._evaluator = evaluator_for(self.kernel, self.source, centre)
        self.origin = self._evaluator.origin if self.is_linear else None
        self.seconds_per_value = self._evaluator.seconds_per_value
        self.mercer = Mercer(self.kernel, self._evaluator, len(self), checked_rows)
        """What is known about the matrix of all the rows."""
        self._roundings: dict[Precision, Floats] = {}  # Views share this memo.

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Indices) -> Self:
        """A view of K[rows, rows] that shares the prepared data: a class pair, or a fold."""
        view = copy.copy(self)
        view.__dict__.pop("features", None)
        view.__dict__.pop("column_norms", None)
        view.index, view.evaluations = self.index[rows], 0
        return view

    @property
    def is_linear(self) -> bool:
        return type(self.kernel) is Linear

    def data(self, rows: Indices | slice = slice(None)) -> Data:
        """The rows as the user gave them."""
        return take(self.source, self.index[rows])

    def vectors(self, rows: Indices) -> Data:
        """The rows as an `Expansion` holds them: for `Precomputed`, their column numbers."""
        return self.index[rows] if isinstance(self.kernel, Precomputed) else self.data(rows)

    @cached_property
    def features(self) -> Matrix:
        """For a linear kernel, the dense or sparse X with K = X X'."""
        return self._evaluator.features(self.index)

    @cached_property
    def column_norms(self) -> Floats:
        """The length of each column of `features`."""
        X = self.features
        if is_sparse(X):
            return np.sqrt(totals(X.indices, X.data * X.data, X.shape[1]))
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", X, X)))

    def originals(self) -> Indices:
        """For each row, one that stands for all the rows identical to it."""
        return self._evaluator.originals(self.index)

    def diagonal(self) -> Floats:
        return self._evaluator.diagonal[self.index]

    def rounding(self, precision: Precision) -> Floats:
        """For each row, a bound on the error in one of its values; inf if unusable."""
        if precision not in self._roundings:
            errors = self._evaluator.rounding(precision)
            self._roundings[precision] = np.broadcast_to(errors, count(self.source))
        return self._roundings[precision][self.index]

    def block(self, rows: Indices, columns: Indices, precision: Precision = np.float64) -> Floats:
        """K[rows, columns]"""
        self.fill(rows, columns, out := aligned(len(rows), len(columns), precision))
        return out

    def fill(self, rows: Indices, columns: Indices, out: Floats) -> None:
        """out[:] = K[rows, columns], computed afresh."""
        self.evaluations += out.size
        self._evaluator.fill(self.index[rows], self.index[columns], out)

    def write_rows(self, rows: Indices, columns: Indices, out: Floats) -> None:
        """out[:] = K[rows, columns], for few rows and many columns."""
        self.evaluations += out.size
        self._evaluator.fill_transposed(self.index[columns], self.index[rows], out)

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        """K[rows, columns] @ weights, in float64, without storing the block."""
        return self.products(rows, columns, weights[None], precision)[:, 0]

    def products(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        """The same for each row of `weights`, side by side."""
        self.evaluations += len(rows) * len(columns)
        return self._evaluator.product(self.index[rows], self.index[columns], weights, precision)
