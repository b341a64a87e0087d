"""The compiled loop that computes every value of the built-in kernels.

Each of them is curve(x.z + shift(x) + shift(z)) for rescaled rows x and z. `sweep` transposes a
chunk of right-hand rows z into a panel and streams the left-hand rows x past it, a strip at a
time. A strip's values stay in the first-level cache until they are summed or stored.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpsvm.arrays import Floats, Indices
from qpsvm.backend.jit import compiled, inlined
from qpsvm.backend.simd import exp2, filled, item, lanes, load, maximum, store, total

POWER, EXP2, TANH = range(3)  # Curves: u^degree, 2^u and tanh(u ln(2) / 2).
SUM, SUM_BOTH_WAYS, STORE, STORE_TRANSPOSED = range(4)  # What becomes of the values.
STRIP = 6  # Rows in a strip. Their 12 registers of sums, and 3 of operands, fit AVX2's 16.
SPARSE_VECTORS = 4  # Vectors across a sparse panel.


class Rows(NamedTuple):
    """Rescaled rows: CSR, or dense in row order when `starts` is empty."""

    values: Floats
    features: NDArray[np.int32]
    starts: Indices
    shift: Floats
    width: int


@inlined
def _pack_dense(right: Rows, columns: Indices, padded: int, panel: Floats) -> None:
    """Lay the rows out a vector of them at a time, feature by feature."""
    width, step = right.width, lanes(panel)
    for j in range(padded):
        source = item(columns, min(j, len(columns) - 1)) * width
        at = j // step * step * width + j % step
        for k in range(width):
            panel[np.uintp(at + k * step)] = item(right.values, source + k)


@inlined
def _pack_sparse(right: Rows, columns: Indices, panel: Floats, slots: NDArray[np.int32]) -> None:
    """Give each feature that occurs a dense line of the panel. Others share line 0, of zeros."""
    line = SPARSE_VECTORS * lanes(panel)
    for at in range(0, line, lanes(panel)):
        store(panel, at, filled(panel, 0))
    used = 0
    for j in range(len(columns)):
        for k in range(item(right.starts, columns[j]), item(right.starts, columns[j] + 1)):
            feature = item(right.features, k)
            if item(slots, feature) == 0:
                used += line
                slots[feature] = used
                for at in range(0, line, lanes(panel)):
                    store(panel, used + at, filled(panel, 0))
            panel[item(slots, feature) + j] = item(right.values, k)


@inlined
def _dense_dots(
    left: Rows, rows: Indices, padded: int, panel: Floats, shifts: Floats, strip: Floats
) -> None:
    """strip[i, j] = x_i.z_j + both shifts. A short strip repeats its last row."""
    values, width, last = left.values, left.width, len(rows) - 1
    r0, r1, r2 = item(rows, 0), item(rows, min(1, last)), item(rows, min(2, last))
    r3, r4, r5 = item(rows, min(3, last)), item(rows, min(4, last)), item(rows, last)
    for j in range(0, padded, lanes(panel)):
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = filled(panel, 0)
        for k in range(width):
            z = load(panel, j * width + k * lanes(panel))
            sum0 += z * item(values, r0 * width + k)
            sum1 += z * item(values, r1 * width + k)
            sum2 += z * item(values, r2 * width + k)
            sum3 += z * item(values, r3 * width + k)
            sum4 += z * item(values, r4 * width + k)
            sum5 += z * item(values, r5 * width + k)
        shift = load(shifts, j)
        store(strip, j, sum0 + (shift + item(left.shift, r0)))
        store(strip, j + padded, sum1 + (shift + item(left.shift, r1)))
        store(strip, j + 2 * padded, sum2 + (shift + item(left.shift, r2)))
        store(strip, j + 3 * padded, sum3 + (shift + item(left.shift, r3)))
        store(strip, j + 4 * padded, sum4 + (shift + item(left.shift, r4)))
        store(strip, j + 5 * padded, sum5 + (shift + item(left.shift, r5)))


@inlined
def _sparse_dots(
    left: Rows,
    rows: Indices,
    padded: int,
    panel: Floats,
    slots: NDArray[np.int32],
    shifts: Floats,
    strip: Floats,
) -> None:
    """The same strip, at the cost of each x_i's non-zeros."""
    step = lanes(panel)
    for i in range(STRIP):
        row = item(rows, min(i, len(rows) - 1))
        sum0 = sum1 = sum2 = sum3 = filled(panel, 0)
        for k in range(item(left.starts, row), item(left.starts, row + 1)):
            line, x = item(slots, item(left.features, k)), item(left.values, k)
            sum0 += load(panel, line) * x
            sum1 += load(panel, line + step) * x
            sum2 += load(panel, line + 2 * step) * x
            sum3 += load(panel, line + 3 * step) * x
        # Vectors past `padded` land in the next row, which is written after this one.
        at, shift = i * padded, item(left.shift, row)
        store(strip, at, sum0 + (load(shifts, 0) + shift))
        store(strip, at + step, sum1 + (load(shifts, step) + shift))
        store(strip, at + 2 * step, sum2 + (load(shifts, 2 * step) + shift))
        store(strip, at + 3 * step, sum3 + (load(shifts, 3 * step) + shift))


@inlined
def _apply_curve(curve: int, degree: int, strip: Floats, size: int) -> None:
    """Turn a strip into kernel values."""
    if curve == EXP2:
        for at in range(0, size, lanes(strip)):
            store(strip, at, exp2(load(strip, at)))
        return
    for at in range(0, size, lanes(strip)):
        u, value = load(strip, at), filled(strip, 1)
        if curve == TANH:
            value = 2 / (1 + exp2(0 - maximum(u, -60))) - 1
        remaining = degree
        while remaining:  # Exponentiation by squaring.
            if remaining & 1:
                value = value * u
            remaining >>= 1
            u = u * u
        store(strip, at, value)


@inlined
def _weighted_sums(strip: Floats, padded: int, weights: Floats, at: int) -> tuple[float, ...]:
    """strip @ weights.flat[at : at + padded]"""
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = filled(strip, 0)
    for j in range(0, padded, lanes(strip)):
        weight = load(weights, at + j)
        sum0 += load(strip, j) * weight
        sum1 += load(strip, j + padded) * weight
        sum2 += load(strip, j + 2 * padded) * weight
        sum3 += load(strip, j + 3 * padded) * weight
        sum4 += load(strip, j + 4 * padded) * weight
        sum5 += load(strip, j + 5 * padded) * weight
    return total(sum0), total(sum1), total(sum2), total(sum3), total(sum4), total(sum5)


@compiled
def sweep(
    left: Rows,
    rows: Indices,
    first: int,
    last: int,
    right: Rows,
    columns: Indices,
    curve: int,
    degree: int,
    action: int,
    weights: Floats,
    sums: Floats,
    block: Floats,
    chunk: int,
    scratch: Floats,
    slots: NDArray[np.int32],
) -> None:
    """For first <= i < last and all j, take K = K(left[rows[i]], right[columns[j]]) and act:

        SUM               sums[i, k] += K weights[k, j]
        SUM_BOTH_WAYS     that for k = 0, and block[0, j] += K block[1, i]
        STORE             block[i, j] = K
        STORE_TRANSPOSED  block[j, i] = K

    Rows of `weights` are padded with zeros to whole vectors. `scratch` has room for `chunk`
    shifts, a strip and a panel. `slots`, one per feature, is all zeros before and after.
    """
    shifts, strip, panel = scratch[:chunk], scratch[chunk:], scratch[(STRIP + 1) * chunk :]
    sparse, step = len(right.starts) > 0, lanes(scratch)
    for j0 in range(0, len(columns), chunk):
        packed = columns[j0 : j0 + chunk]
        size = len(packed)
        padded = (size + step - 1) // step * step
        for j in range(chunk if sparse else padded):
            shifts[j] = item(right.shift, item(packed, min(j, size - 1)))
        if sparse:
            _pack_sparse(right, packed, panel, slots)
        else:
            _pack_dense(right, packed, padded, panel)

        for i0 in range(first, last, STRIP):
            streamed = rows[i0 : min(i0 + STRIP, last)]
            if sparse:
                _sparse_dots(left, streamed, padded, panel, slots, shifts, strip)
            else:
                _dense_dots(left, streamed, padded, panel, shifts, strip)
            _apply_curve(curve, degree, strip, STRIP * padded)

            if action == STORE_TRANSPOSED:
                for j in range(size):
                    for i in range(len(streamed)):
                        block[np.uintp(j0 + j), np.uintp(i0 + i)] = item(strip, i * padded + j)
            elif action == STORE:
                for i in range(len(streamed)):
                    for j in range(size):
                        block[np.uintp(i0 + i), np.uintp(j0 + j)] = item(strip, i * padded + j)
            else:
                for k in range(len(weights)):
                    totals = _weighted_sums(strip, padded, weights, k * weights.shape[1] + j0)
                    for i in range(len(streamed)):
                        sums[np.uintp(i0 + i), k] += totals[i]
                if action == SUM_BOTH_WAYS:
                    for i in range(len(streamed)):
                        weight = block[1, np.uintp(i0 + i)]
                        for j in range(0, padded, step):
                            term = load(strip, i * padded + j) * weight
                            store(block, j0 + j, load(block, j0 + j) + term)

        if sparse:
            for j in range(size):
                for k in range(item(right.starts, packed[j]), item(right.starts, packed[j] + 1)):
                    slots[item(right.features, k)] = 0
