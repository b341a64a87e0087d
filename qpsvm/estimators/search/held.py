"""A whole kernel matrix, computed once for all the fits of a path."""

import copy

import numpy as np

from qpsvm.arrays import Floats, Indices, Precision
from qpsvm.estimators.tasks import Tasks
from qpsvm.kernels import Precomputed
from qpsvm.kernels.evaluators import Evaluator, MatrixEvaluator
from qpsvm.kernels.gram import Gram

_READ, _SCATTERED_READ = 6e-10, 2e-9  # Seconds a value. A class pair's rows lie far apart.
_FEWEST_FITS = 4
_BYTES = 12  # For a value in both precisions.


class _Held(Evaluator):
    """Reads a matrix in float64, or its copy in float32."""

    seconds_per_value = 3e-10

    def __init__(self, K: Floats, errors: Floats) -> None:
        self.errors, self.largest = errors, max(float(K.max()), -float(K.min()))
        with np.errstate(over="ignore"):  # `rounding` then rules float32 out.
            self.copies = {
                t: MatrixEvaluator(K.astype(t, copy=False)) for t in (np.float32, np.float64)
            }

    def fill(self, rows: Indices, columns: Indices, out: Floats, threads: int) -> None:
        self.copies[out.dtype.type].fill(rows, columns, out, threads)

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision, threads: int
    ) -> Floats:
        return self.copies[precision].product(rows, columns, weights, precision, threads)

    @property
    def diagonal(self) -> Floats:
        return self.copies[np.float64].diagonal

    def rounding(self, precision: Precision) -> Floats:
        if precision is np.float64:
            return self.errors
        usable = 1e-12 < self.largest < 1e12
        return self.errors + (
            4 * float(np.finfo(precision).eps) * self.largest if usable else np.inf
        )


def held_if_useful(tasks: Tasks, fits: int, cache_size: float) -> Gram:
    """The tasks' Gram, reading from memory if that is quicker and takes at most `cache_size` MB."""
    gram, reading = tasks.gram, _SCATTERED_READ if tasks.scheme == "ovo" else _READ
    costly = gram.seconds_per_value > reading and not isinstance(gram.kernel, Precomputed)
    fits_in = _BYTES * len(gram) ** 2 <= cache_size * 2**20
    if gram.is_linear or not (costly and fits_in and fits >= _FEWEST_FITS):
        return gram
    held, rows = copy.copy(gram), np.arange(len(gram))
    held._evaluator = _Held(gram.block(rows, rows), gram.rounding(np.float64))
    held._roundings = {}
    return held
