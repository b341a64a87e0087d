"""Compiled reads of kernel values that are held in a matrix."""

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.backend import costs
from qpsvm.backend.jit import compiled, inlined
from qpsvm.backend.simd import item
from qpsvm.backend.threads import spread


def sum_rows(matrix: Floats, rows: Indices, weights: Floats) -> Floats:
    """weights @ matrix[rows], in float64, without copying the rows."""
    sums = np.zeros(matrix.shape[1])
    weights = weights.astype(matrix.dtype)
    seconds = costs.STREAM * matrix.itemsize * len(rows) * len(sums)
    # These rows are mostly in this core's cache, so a second thread pays only for many.
    seconds = seconds if seconds > 10 * costs.WAKE_THREAD else 0.0
    spread(lambda a, b: _sum_rows(matrix, rows, weights, a, b, sums), len(sums), seconds)
    return sums


def weigh_rows(matrix: Floats, rows: Indices, columns: Indices, weights: Floats) -> Floats:
    """weights @ matrix[rows][:, columns], in float64."""
    if 8 * len(columns) >= matrix.shape[1]:
        return sum_rows(matrix, rows, weights)[columns]
    block = np.empty((len(rows), len(columns)))  # Too few to be worth reading whole rows.
    gather(matrix, rows, columns, block)
    return np.asarray(np.einsum("ji,j->i", block, weights))


def gather(matrix: Floats, rows: Indices, columns: Indices, out: Floats) -> None:
    """out[i, j] = matrix[rows[i], columns[j]], except where rows[i] is negative."""
    seconds = costs.GATHER * out.size
    spread(lambda a, b: _gather(matrix, rows[a:b], columns, out[a:b]), len(rows), seconds)


@compiled
def add_scaled(K: Floats, a: Floats, b: Floats, o: Floats, r: Floats, out: Floats) -> None:
    """out[i, j] += a[i] K[i, j] b[j], where o[i] == r[j]."""
    for i in range(len(a)):
        source, target, factor, own = K[i], out[i], a[i], o[i]
        for j in range(len(b)):
            if r[j] == own:
                target[j] += factor * source[j] * b[j]


@compiled
def _gather(matrix: Floats, rows: Indices, columns: Indices, out: Floats) -> None:
    for i in range(len(rows)):
        if rows[i] >= 0:
            start = rows[i] * matrix.shape[1]
            for j in range(len(columns)):
                out[i, j] = item(matrix, start + columns[j])


@compiled
def _sum_rows(
    matrix: Floats, rows: Indices, weights: Floats, first: int, last: int, sums: Floats
) -> None:
    add_rows(matrix, rows, weights, first, last, sums)


@inlined
def add_rows(
    matrix: Floats, rows: Indices, weights: Floats, first: int, last: int, sums: Floats
) -> None:
    """sums[first:last] += weights @ matrix[rows, first:last]"""
    part, width = sums[first:last], matrix.shape[1]
    whole = len(rows) - len(rows) % 4
    for j in range(0, whole, 4):  # Four rows at once read and write the sums a quarter as often.
        a, b = rows[j] * width + first, rows[j + 1] * width + first
        c, d = rows[j + 2] * width + first, rows[j + 3] * width + first
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(part)):
            ab = wa * item(matrix, a + i) + wb * item(matrix, b + i)
            part[i] += ab + (wc * item(matrix, c + i) + wd * item(matrix, d + i))
    for j in range(whole, len(rows)):
        a, wa = rows[j] * width + first, weights[j]
        for i in range(len(part)):
            part[i] += wa * item(matrix, a + i)
