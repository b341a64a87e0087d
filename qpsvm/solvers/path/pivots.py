"""Following the optimum exactly while the caps grow, on a block H of K that is held in memory.

With g = residual - b, the optimum has g = 0 on the free set F, and side g <= 0 elsewhere, where
side is +1 for a beta that can only rise and -1 for one that can only fall. As a time s runs from
0 to 1, the betas at their caps grow with them, which changes g at the rate `drift`. The free
betas and b make up for that, at the rates d and db:

    H_FF d + db = drift_F,   sum(d) = -(the rate at which the capped betas' sum grows)

All of this is linear in s until a free beta meets a bound, or another g reaches 0. Such a pivot
changes F by one member, and so costs O(F^2) in the factor R'R = H_FF (Hastie et al., 2004).
"""

import math

from qpsvm.arrays import Floats, Indices
from qpsvm.backend.jit import compiled, inlined
from qpsvm.backend.matrices import add_rows
from qpsvm.backend.simd import filled, lanes, load, total

_SLOWEST = 1e-10  # Relative rates below this are rounding, and would make pivots cycle.


@inlined
def _add(to: Floats, weight: float, row: Floats) -> None:
    for t in range(len(to)):
        to[t] += weight * row[t]


@inlined
def _append(R: Floats, z: Floats, f: int, i: int, H: Floats, free: Indices, drift: Floats) -> None:
    """Make i member f of the free set, and extend R and z = (R^-T 1, R^-T drift_F, scratch)."""
    column, free[f] = z[2], i
    for k in range(f):
        column[k] = H[i, free[k]]
    square, z[0, f], z[1, f] = H[i, i], 1.0, drift[i]
    for k in range(f):
        R[k, f] = c = column[k] / R[k, k]
        _add(column[k + 1 : f], -c, R[k, k + 1 : f])
        square -= c * c
        z[0, f] -= c * z[0, k]
        z[1, f] -= c * z[1, k]
    R[f, f] = math.sqrt(square if square > 1e-15 * H[i, i] else 1e-15 * H[i, i])
    z[0, f] /= R[f, f]
    z[1, f] /= R[f, f]


@inlined
def _remove(R: Floats, z: Floats, f: int, gone: int, free: Indices) -> None:
    """Take member `gone` out of f, and rotate R back into a triangle."""
    for k in range(gone + 1):
        row = R[k, gone:f]
        for t in range(len(row) - 1):
            row[t] = row[t + 1]
    for k in range(gone, f - 1):
        free[k] = free[k + 1]
        upper, lower = R[k, k : f - 1], R[k + 1, k:f]
        length = math.sqrt(upper[0] * upper[0] + lower[1] * lower[1])
        c, s = upper[0] / length, lower[1] / length
        for t in range(len(upper)):
            a, b = upper[t], lower[t + 1]
            upper[t], lower[t] = c * a + s * b, c * b - s * a
        for j in range(2):
            z[j, k], z[j, k + 1] = c * z[j, k] + s * z[j, k + 1], c * z[j, k + 1] - s * z[j, k]


@inlined
def _rates(R: Floats, z: Floats, f: int, growth: float, d: Floats) -> float:
    """Set d, and return db."""
    product = square = 0.0
    for k in range(f):
        product += z[0, k] * z[1, k]
        square += z[0, k] * z[0, k]
    db = (product + growth) / square if f else 0.0
    for k in range(len(d)):
        d[k] = 0.0  # Whole vectors of R may then be read: what lies outside it counts for nothing.
    for k in range(f - 1, -1, -1):
        sums = filled(d, 0)
        for t in range(k - k % lanes(d), f, lanes(d)):
            sums += load(R, k * len(d) + t) * load(d, t)
        d[k] = (z[1, k] - db * z[0, k] - total(sums)) / R[k, k]
    return db


@compiled
def follow(
    H: Floats,
    g: Floats,
    drift: Floats,
    beta: Floats,
    side: Floats,
    lower: Floats,
    upper: Floats,
    gain: float,
    growth: float,
    most_pivots: int,
    free: Indices,
    R: Floats,
    z: Floats,
    speed: Floats,
) -> float:
    """Move the free betas and `side` in place. Returns the time still left.

    The bounds at time s are (1 - gain (1 - s)) times `lower` and `upper`, and the capped betas'
    sum grows at the rate `growth`. The rest is work space: R is square and padded to whole
    vectors, and z has four rows. The run ends early if the free set outgrows `free`.
    """
    f, left, d = 0, 1.0, z[3]
    for i in range(len(side)):
        if side[i] == 0:
            _append(R, z, f, i, H, free, drift)
            f += 1
    for _ in range(most_pivots):
        db = _rates(R, z, f, growth, d)
        # With nothing free to keep the sum, time stands still while b moves until something is.
        waits = f == 0 and abs(growth) > _SLOWEST * (upper[0] - lower[0])
        for i in range(len(g)):
            speed[i] = math.copysign(1.0, growth) if waits else db - drift[i]  # Of -g.
        add_rows(H, free[:f], d, 0, len(g), speed)

        step, entering, leaving, reached = 1e300 if waits else left, -1, -1, 0.0
        for i in range(len(g)):
            closing = -side[i] * speed[i]
            if closing * step > -side[i] * g[i] and closing > _SLOWEST:
                step, entering = -side[i] * g[i] / closing, i
        for k in range(f):
            i = free[k]
            for bound, outward in ((upper[i], 1.0), (lower[i], -1.0)):
                closing = outward * (d[k] - gain * bound)
                room = outward * ((1 - gain * left) * bound - beta[i])
                if closing * step > room and closing > _SLOWEST * (upper[i] - lower[i]):
                    step, leaving, reached = room / closing, k, outward
        if waits and entering < 0:
            return left
        step = step if step > 0 else 0.0
        _add(g, -step, speed)
        for k in range(f):
            beta[free[k]] += step * d[k]
        left -= 0.0 if waits else step
        if leaving < 0 and (entering < 0 or f == len(free)):
            return left

        # A beta that leaves the free set starts to grow with its bound; one that enters stops.
        i, k = (free[leaving], leaving) if leaving >= 0 else (entering, f)
        if leaving >= 0:
            side[i], rate = -reached, gain * (upper[i] if reached > 0 else lower[i])
        else:
            _append(R, z, f, i, H, free, drift)
            bound = lower[i] if side[i] > 0 else upper[i]
            side[i], beta[i], rate = 0.0, (1 - gain * left) * bound, -gain * bound
        g[i], growth = 0.0, growth + rate
        _add(drift, -rate, H[i])
        for j in range(k + 1):
            z[1, j] -= rate * R[j, k]
        if leaving >= 0:
            _remove(R, z, f, leaving, free)
        f += -1 if leaving >= 0 else 1
    return left
