"""The evaluator for the built-in kernels: prepares rows for the compiled loop, and runs it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.arrays import Floats, Indices, Matrix, Precision, totals
from qpsvm.backend import costs, tiles
from qpsvm.backend.simd import VECTOR_BYTES, aligned
from qpsvm.backend.threads import side_by_side, spread
from qpsvm.kernels.data import as_csr, best_storage, dense, is_sparse, middle, minus, originals
from qpsvm.kernels.evaluators import Evaluator, FunctionEvaluator
from qpsvm.kernels.functions import RBF, Kernel, Linear, Polynomial, Sigmoid

_LOG2_E = 1 / math.log(2)
_PANEL_BYTES = 192_000  # A dense panel stays in the second-level cache.
_MIRRORED_ROWS, _BANDS = 512, 16  # Rows in a band of a symmetric product; bands held at once.
_NO_FEATURES, _NO_STARTS = np.empty(0, np.int32), np.empty(0, np.intp)
_NO_SUMS = np.empty((0, 0))
_FAR = 1e5  # s |x|^2 past which |x|^2 + |z|^2 - 2 x.z loses too many digits for an RBF kernel.

# The curve, its degree, and s and c in u = s x.z + c. RBF adds -s (|x|^2 + |z|^2) / 2 to u.
_FORMS: dict[type, Callable[[Any], tuple[int, int, float, float]]] = {
    Linear: lambda k: (tiles.POWER, 1, 1.0, 0.0),
    Polynomial: lambda k: (tiles.POWER, int(k.degree), k.gamma, k.coef0),
    RBF: lambda k: (tiles.EXP2, 0, 2 * _LOG2_E * k.gamma, 0.0),
    Sigmoid: lambda k: (tiles.TANH, 0, 2 * _LOG2_E * k.gamma, 2 * _LOG2_E * k.coef0),
}


class _Scratch(threading.local):
    """Each thread's work space, kept between calls."""

    def __init__(self) -> None:
        self.memory: Floats = np.empty(0)
        self.slots = np.zeros(0, np.int32)

    def reserve(self, size: int, features: int) -> None:
        if len(self.memory) < size:
            self.memory = aligned(1, max(size, 1 << 16), np.float64)[0]
        if len(self.slots) < features:
            self.slots = np.zeros(features, np.int32)


_scratch = _Scratch()


class Side:
    """One side's rows, shifted and rescaled as a kernel's form needs, in either precision."""

    def __init__(self, kernel: Kernel, X: Matrix, origin: Floats | None) -> None:
        self.given, self.origin = X, origin
        self.X = minus(X, origin) if is_sparse(X) and origin is not None else X
        self.curve, self.degree, self.scale, self.constant = _FORMS[type(kernel)](kernel)
        self._rows: dict[Precision, tiles.Rows] = {}
        self._norms: dict[Precision, Floats] = {}

    def rows(self, precision: Precision) -> tiles.Rows:
        if precision not in self._rows:
            with np.errstate(all="ignore"):  # `rounding` rules out a precision that overflows.
                self._rows[precision] = self._prepare(precision)
        return self._rows[precision]

    def norms(self, precision: Precision) -> Floats:
        """s |x|^2"""
        self.rows(precision)
        return self._norms[precision]

    def _prepare(self, precision: Precision) -> tiles.Rows:
        X, root = self.X, math.sqrt(self.scale)
        if is_sparse(X):
            values = (X.data * root).astype(precision, copy=False)
            features, starts = X.indices.astype(np.int32), X.indptr.astype(np.intp)
            squares = np.zeros(len(values) + 1)
            np.square(values, out=squares[:-1], dtype=float)
            norms = np.add.reduceat(squares, starts[:-1]) * (starts[1:] > starts[:-1])
        else:
            values, norms = np.empty(X.shape, precision), np.empty(len(X))
            origin = 0.0 if self.origin is None else self.origin

            def rescale(first: int, last: int) -> None:
                with np.errstate(all="ignore"):  # Each thread has its own setting.
                    part = np.subtract(X[first:last], origin, out=values[first:last])
                    part *= root
                    norms[first:last] = np.einsum("ij,ij->i", part, part)

            spread(rescale, len(X), costs.NUMPY * X.size)
            features, starts = _NO_FEATURES, _NO_STARTS
        self._norms[precision] = norms
        shift = norms / -2 if self.curve == tiles.EXP2 else np.full(len(norms), self.constant / 2)
        return tiles.Rows(values.ravel(), features, starts, shift.astype(precision), X.shape[1])

    @cached_property
    def sizes(self) -> Floats:
        """s |x|^2 to a few digits, from float32 where that is in range."""
        # A linear kernel's solvers need the float64 rows, and seldom any other.
        norms = self.norms(np.float64 if self.degree == 1 else np.float32)
        return norms if 1e-20 < norms.max(initial=1e-19) < 1e20 else self.norms(np.float64)

    @cached_property
    def largest(self) -> float:
        return float(self.sizes.max(initial=0))

    @cached_property
    def terms(self) -> float:
        """The mean number of products in x.z."""
        return float(self.X.nnz / max(1, self.X.shape[0]) if is_sparse(self.X) else self.X.shape[1])

    @cached_property
    def longest(self) -> int:
        """The most non-zeros in a sparse row."""
        return int(np.diff(self.X.indptr).max(initial=0))


class VectorEvaluator(Evaluator):
    """Computes values with vector instructions, on several threads, and stores none."""

    _longest = _FAR  # Of the rows for which float32 is used.

    def __init__(self, kernel: Kernel, right: Side, left: Side | None = None) -> None:
        self.kernel, self.right, self.left = kernel, right, left or right
        self.sparse, self.origin = is_sparse(right.X), right.origin
        self.seconds_per_value = costs.kernel_value(self.left.terms, self.sparse)

    def against(self, Z: Matrix) -> Evaluator:
        return VectorEvaluator(self.kernel, self.right, self._side(Z))

    def few_rows(self, Z: Matrix) -> Floats:
        # K is symmetric, so the sides can swap: Z is packed, and the right-hand rows stream past.
        out = np.empty((self.right.X.shape[0], Z.shape[0]))
        swapped = VectorEvaluator(self.kernel, self._side(Z), self.right)
        swapped.fill(np.arange(len(out)), np.arange(out.shape[1]), out)
        return out.T

    def _side(self, Z: Matrix) -> Side:
        return Side(self.kernel, as_csr(Z) if self.sparse else dense(Z), self.origin)

    def fill(self, rows: Indices, columns: Indices, out: Floats) -> None:
        self._sweep(rows, columns, tiles.STORE, out, _NO_SUMS)

    def fill_transposed(self, rows: Indices, columns: Indices, out: Floats) -> None:
        self._sweep(rows, columns, tiles.STORE_TRANSPOSED, out, _NO_SUMS)

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        m = len(columns)
        if isinstance(self.kernel, Linear) and m > 64 and m * len(rows) > 500_000:
            w = self.features(columns).T @ weights.T
            return np.asarray(self._linear_rows(self.left, rows) @ w)
        mirrors = self.left is self.right and precision is np.float64 and len(weights) == 1
        if mirrors and min(m, len(rows)) >= 4 * _MIRRORED_ROWS and 2 * m > len(rows):
            return self._symmetric_product(rows, columns, weights[0])
        return self._plain_product(rows, columns, weights, precision)

    def _plain_product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        sums = np.zeros((len(rows), len(weights)))
        self._sweep(rows, columns, tiles.SUM, _padded(weights, precision), sums)
        return sums

    def _symmetric_product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """Among the points on both sides, each value below the diagonal blocks serves twice."""
        n = len(self.right.sizes)
        u, sums, wanted = (
            totals(columns, weights, n),
            np.zeros(n),
            np.bincount(rows, minlength=n) > 0,
        )
        both, only_rows, only_columns = (
            np.flatnonzero(at) for at in (wanted & (u != 0), wanted & (u == 0), ~wanted & (u != 0))
        )
        for left, right in (only_rows, np.flatnonzero(u)), (both, only_columns):
            sums[left] += self._plain_product(left, right, u[None, right], np.float64)[:, 0]

        def band(first: int) -> Floats:
            """What these rows and the columns up to them add to the sums at both[:last]."""
            own, before = both[first : first + _MIRRORED_ROWS], both[:first]
            found = self._plain_product(own, own, u[None, own], np.float64)
            mirrored = np.zeros((2, max(first, _MIRRORED_ROWS)))
            mirrored[1, : len(own)] = u[own]
            earlier = _padded(u[None, before], np.float64)
            self._sweep(own, before, tiles.SUM_BOTH_WAYS, earlier, found, mirrored)
            return np.append(mirrored[0, :first], found)

        firsts = range(0, len(both), _MIRRORED_ROWS)
        for group in range(0, len(firsts), _BANDS):  # Added in order, whatever the threads.
            for part in side_by_side(band, firsts[group : group + _BANDS][::-1]):
                sums[both[: len(part)]] += part
        return sums[rows, None]

    def features(self, rows: Indices) -> Matrix:
        return self._linear_rows(self.right, rows)

    def originals(self, rows: Indices) -> Indices:
        return originals(self.right.given, rows)

    def _linear_rows(self, side: Side, rows: Indices) -> Matrix:
        X = side.X if self.sparse else side.rows(np.float64).values.reshape(side.X.shape)
        whole = len(rows) == X.shape[0] and (rows[1:] > rows[:-1]).all()
        return X if whole else X[rows]

    def _sweep(
        self,
        rows: Indices,
        columns: Indices,
        action: int,
        operand: Floats,
        sums: Floats,
        mirrored: Floats | None = None,
    ) -> None:
        """`operand` is the weights of a sum, or the block to store into."""
        precision, size = operand.dtype.type, operand.itemsize
        left, right = self.left.rows(precision), self.right.rows(precision)
        curve, degree, lanes = self.right.curve, self.right.degree, VECTOR_BYTES // size
        if self.sparse:
            chunk = tiles.SPARSE_VECTORS * lanes
            lines = 1 + min(right.width, chunk * self.right.longest)
        else:
            lines = right.width
            chunk = lanes * max(1, min(512, _PANEL_BYTES // (size * max(1, lines))) // lanes)
        block = operand if mirrored is None else mirrored

        def task(first: int, last: int) -> None:
            _scratch.reserve(chunk * (1 + tiles.STRIP + lines), self.sparse * right.width)
            tiles.sweep(
                left, rows, first, last, right, columns, curve, degree, action,
                operand, sums, block, chunk, _scratch.memory.view(precision), _scratch.slots,
            )  # fmt: skip

        values = len(rows) * (len(columns) + 2 * lanes)  # Padding costs as much as columns.
        seconds = self.seconds_per_value * size / 4 * values
        spread(task, len(rows), seconds, 1 + len(rows) // 64 * (mirrored is None))

    @cached_property
    def diagonal(self) -> Floats:
        side = self.right
        if side.curve == tiles.EXP2:
            return np.ones(side.X.shape[0])
        u = side.norms(np.float64) + side.constant
        return u**side.degree if side.curve == tiles.POWER else np.tanh(u / (2 * _LOG2_E))

    @cached_property
    def largest_value(self) -> float:
        """A bound on |K|."""
        if self.right.curve != tiles.POWER:
            return 1.0
        u = math.sqrt(self.left.largest) * math.sqrt(self.right.largest) + abs(self.right.constant)
        with np.errstate(over="ignore"):
            return float(np.float64(u) ** self.right.degree)

    def rounding(self, precision: Precision) -> Floats:
        left, right = self.left, self.right
        in_range = (
            1e-12 < self.largest_value < 1e12 and max(left.largest, right.largest) < self._longest
        )
        if precision is np.float32 and not (in_range and 1e-30 < right.scale < 1e30):
            return np.full(len(left.sizes), np.inf)
        # u is off by eps times its terms' size, growing like a random walk along the dot product.
        # The curve's slope carries that into K, and the curve and the sum add a few eps.
        eps = float(np.finfo(precision).eps)
        walk = eps * (1 + math.sqrt(left.terms) / 4)
        if right.curve == tiles.EXP2:  # K is not negligible only where |z| is near |x|.
            return 4 * eps + walk * left.sizes
        u = np.sqrt(left.sizes) * math.sqrt(right.largest) + abs(right.constant)
        if right.curve == tiles.TANH:
            return np.asarray(4 * eps + walk * u)
        return np.asarray((4 * eps + walk * right.degree) * u**right.degree)


class _FarRowsEvaluator(VectorEvaluator):
    """For an RBF kernel with rows far from the origin, such as outliers or unscaled dates.

    |x|^2 + |z|^2 - 2 x.z cancels only if both rows are far. Those pairs go to `among_far`, an
    evaluator of the far rows alone, which has an origin of its own.
    """

    _longest = 1e20

    def __init__(self, kernel: Kernel, right: Side, left: Side, among_far: Evaluator) -> None:
        super().__init__(kernel, right, left)
        self.far_left, self.far_right = left.sizes >= _FAR, right.sizes >= _FAR
        self.place_left, self.place_right = self.far_left.cumsum() - 1, self.far_right.cumsum() - 1
        self.among_far = among_far
        self.seconds_per_value += float(self.far_right.mean()) ** 2 * among_far.seconds_per_value

    def against(self, Z: Matrix) -> Evaluator:
        left = self._side(Z)
        if not (far := np.flatnonzero(left.sizes >= _FAR)).size:
            return VectorEvaluator(self.kernel, self.right, left)
        return _FarRowsEvaluator(self.kernel, self.right, left, self.among_far.against(Z[far]))

    def few_rows(self, Z: Matrix) -> Floats:
        return Evaluator.few_rows(self, Z)

    def fill(self, rows: Indices, columns: Indices, out: Floats) -> None:
        super().fill(rows, columns, out)
        self._mend(rows, columns, out)

    def fill_transposed(self, rows: Indices, columns: Indices, out: Floats) -> None:
        super().fill_transposed(rows, columns, out)
        self._mend(rows, columns, out.T)

    def _mend(self, rows: Indices, columns: Indices, out: Floats) -> None:
        i, j = np.flatnonzero(self.far_left[rows]), np.flatnonzero(self.far_right[columns])
        if len(i) and len(j):
            block = np.empty((len(i), len(j)))
            self.among_far.fill(self.place_left[rows[i]], self.place_right[columns[j]], block)
            out[np.ix_(i, j)] = block

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        i, j = self.far_left[rows], self.far_right[columns]
        if not (i.any() and j.any()):
            return super().product(rows, columns, weights, precision)
        sums = np.empty((len(rows), len(weights)))
        sums[~i] = super().product(rows[~i], columns, weights, precision)
        sums[i] = super().product(rows[i], columns[~j], weights[:, ~j], precision)
        far = self.place_left[rows[i]], self.place_right[columns[j]]
        sums[i] += self.among_far.product(*far, weights[:, j], np.float64)
        return sums

    def rounding(self, precision: Precision) -> Floats:
        errors = super().rounding(precision)
        # Past twice the threshold, a row's values with all the near rows are nothing.
        errors[(self.left.sizes > 2 * _FAR) & np.isfinite(errors)] = np.finfo(precision).eps
        return errors + self.far_left * np.max(self.among_far.rounding(np.float64))


def _padded(weights: Floats, precision: Precision) -> Floats:
    """The rows, with zeros up to whole vectors."""
    m = weights.shape[1]
    padded = np.zeros((len(weights), m + -m % (VECTOR_BYTES // 4)), precision)
    padded[:, :m] = weights
    return padded


def evaluator_for(kernel: Kernel, X: Any, centre: bool = False, origins: int = 4) -> Evaluator:
    """The fastest accurate evaluator of K(x_i, x_j).

    RBF is unchanged by moving the origin, so its rows are centred to avoid cancellation.
    With `centre`, so are those of a linear kernel, which does change K. Clusters far apart
    get up to `origins` origins.
    """
    if type(kernel) not in _FORMS:
        return FunctionEvaluator(kernel, X)
    X = best_storage(X)
    movable = isinstance(kernel, RBF) or (centre and isinstance(kernel, Linear))
    side = Side(kernel, X, middle(X) if movable else None)
    if isinstance(kernel, RBF) and not side.largest < _FAR:
        side = Side(kernel, X, middle(X, robust=True))  # An outlier drags the mean along.
        far = np.flatnonzero(side.sizes >= _FAR)
        if not (side.largest < 1e280 and len(far) < 0.9 * X.shape[0] and origins > 1):
            return FunctionEvaluator(kernel, X)
        if len(far):
            among_far = evaluator_for(kernel, X[far], origins=origins - 1)
            return _FarRowsEvaluator(kernel, side, side, among_far)
    evaluator = VectorEvaluator(kernel, side)
    if not evaluator.largest_value < 1e140:
        raise ValueError(
            f"The kernel's values reach {evaluator.largest_value:.1e}, too large to compute with. "
            "Scale the features, or lower gamma or the degree."
        )
    return evaluator
