"""Compiled products with some rows of a CSR matrix. SciPy would copy the rows first."""

from typing import Any

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.backend.jit import compiled


class SparseRows:
    """A CSR matrix A, of which each product takes the chosen `rows`."""

    def __init__(self, A: Any) -> None:
        self.parts = A.indptr.astype(np.intp), A.indices.astype(np.intp), A.data.astype(float)
        self.width = A.shape[1]

    def times(self, rows: Indices, x: Floats) -> Floats:
        """A[rows] @ x"""
        out = np.empty(len(rows))
        _times(*self.parts, rows, np.ascontiguousarray(x), out)
        return out

    def weighed(self, rows: Indices, weights: Floats) -> Floats:
        """weights @ A[rows]"""
        out = np.zeros(self.width)
        _weigh(*self.parts, rows, np.ascontiguousarray(weights), out)
        return out


@compiled
def _times(
    starts: Indices, columns: Indices, values: Floats, rows: Indices, x: Floats, out: Floats
) -> None:
    for i in range(len(rows)):
        total = 0.0
        for k in range(starts[rows[i]], starts[rows[i] + 1]):
            total += values[k] * x[columns[k]]
        out[i] = total


@compiled
def _weigh(
    starts: Indices, columns: Indices, values: Floats, rows: Indices, weights: Floats, out: Floats
) -> None:
    for i in range(len(rows)):
        for k in range(starts[rows[i]], starts[rows[i] + 1]):
            out[columns[k]] += weights[i] * values[k]
