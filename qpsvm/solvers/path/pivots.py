"""The compiled steps of `homotopy`, which states the method.

The matrix H_FF is singular wherever the free rows depend on one another. So the factor is that of

    R'R = H_FF + rho E E',

which is positive definite whenever the KKT matrix is regular. Since E'd is given, the added term
only shifts db. With z = R^-T [E, drift_F] kept beside R, a breakpoint costs O(F^2) in the factor.
"""

import math

from qpsvm.arrays import Floats, Indices
from qpsvm.backend.jit import compiled, inlined
from qpsvm.backend.matrices import add_rows
from qpsvm.backend.simd import filled, lanes, load, total


@inlined
def _add(to: Floats, weight: float, row: Floats) -> None:
    for j in range(len(to)):
        to[j] += weight * row[j]


@inlined
def _dot(a: Floats, b: Floats, length: int) -> float:
    sums, whole = filled(a, 0), length - length % lanes(a)
    for k in range(0, whole, lanes(a)):
        sums += load(a, k) * load(b, k)
    product: float = total(sums)
    for k in range(whole, length):
        product += a[k] * b[k]
    return product


@inlined
def _forward(R: Floats, f: int, x: Floats) -> None:
    """x = R^-T x"""
    for k in range(0, f - 1, 2):  # Two rows at once read and write x half as often.
        a = x[k] = x[k] / R[k, k]
        b = x[k + 1] = (x[k + 1] - a * R[k, k + 1]) / R[k + 1, k + 1]
        rest, upper, lower = x[k + 2 : f], R[k, k + 2 : f], R[k + 1, k + 2 : f]
        for j in range(len(rest)):
            rest[j] -= a * upper[j] + b * lower[j]
    if f % 2:
        x[f - 1] /= R[f - 1, f - 1]


@inlined
def _append(
    R: Floats, f: int, H: Floats, rho: float, group: Indices, free: Indices, column: Floats
) -> None:
    """Extend R by the `column` of constraint free[f]."""
    i = free[f]
    for k in range(f):
        column[k] = H[i, free[k]] + rho * (group[free[k]] == group[i])
    _forward(R, f, column)
    for k in range(f):
        R[k, f] = column[k]
    R[f, f] = math.sqrt(max(H[i, i] + rho - _dot(column, column, f), 1e-15 * (H[i, i] + rho)))


@inlined
def _remove(R: Floats, z: Floats, f: int, gone: int, free: Indices) -> None:
    """Take member `gone` out of f, and restore the triangle by Givens rotations."""
    for k in range(gone + 1):
        row = R[k, gone:f]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for k in range(gone, f - 1):
        free[k] = free[k + 1]
        upper, lower = R[k, k : f - 1], R[k + 1, k:f]
        length = math.sqrt(upper[0] * upper[0] + lower[1] * lower[1])
        c, s = upper[0] / length, lower[1] / length
        for j in range(len(upper)):
            a, b = upper[j], lower[j + 1]
            upper[j], lower[j] = c * a + s * b, c * b - s * a
        for j in range(len(z)):
            z[j, k], z[j, k + 1] = c * z[j, k] + s * z[j, k + 1], c * z[j, k + 1] - s * z[j, k]


@inlined
def _direction(
    R: Floats, z: Floats, f: int, rho: float, need: Floats, members: Floats, S: Floats, d: Floats
) -> None:
    """Set d, and db = S[-1], from the Schur complement E'(R'R)^-1 E. An empty group keeps its b."""
    groups, db = len(need), S[-1]
    for a in range(groups):
        for b in range(groups):
            S[a, b] = _dot(z[a], z[b], f) if members[a] else a == b
        db[a] = _dot(z[a], z[groups], f) - need[a] if members[a] else 0.0
    for a in range(groups):  # Gauss-Jordan elimination.
        for b in range(groups):
            if b != a:
                db[b] -= S[b, a] / S[a, a] * db[a]
                _add(S[b], -S[b, a] / S[a, a], S[a])
    for a in range(groups):
        db[a] /= S[a, a]
    for k in range(len(d)):
        d[k] = 0.0  # Whole vectors of R may then be read: what lies outside it counts for nothing.
    for k in range(f - 1, -1, -1):
        sums, right = filled(d, 0), z[groups, k]
        for j in range(k - k % lanes(d), f, lanes(d)):
            sums += load(R, k * len(d) + j) * load(d, j)
        for a in range(groups):
            right -= db[a] * z[a, k]
        d[k] = (right - total(sums)) / R[k, k]
    _add(db, rho, need)


@inlined
def _add_effect(H: Floats, free: Indices, d: Floats, side: Floats, to: Floats) -> None:
    """to += H[:, free] d, outside the free set. The first constraints are mostly inside it."""
    first = outside = 0
    for i in range(len(free)):
        outside += side[i] != 0
        first = i + 1 if 10 * outside <= i else first
    for i in range(first):
        if side[i] != 0:
            effect = 0.0
            for k in range(len(free)):
                effect += H[i, free[k]] * d[k]
            to[i] += effect
    add_rows(H, free, d, first, len(to), to)


@compiled
def factorise(
    H: Floats, rho: float, group: Indices, free: Indices, R: Floats, column: Floats
) -> None:
    """Set R for this free set."""
    for f in range(len(free)):
        _append(R, f, H, rho, group, free, column)


@compiled
def pivot(
    H: Floats, rho: float, group: Indices, state: Floats, sums: Floats, free: Indices, R: Floats,
    work: Floats, S: Floats, least_g: float, least_beta: float, t: float, f: int, most: int,
) -> tuple[float, int, int]:  # fmt: skip
    """Go on from t, with f free betas, through `most` breakpoints. Returns t, f and their number.

    `state` has a row for each name below. R is square and padded to whole vectors; `work` is as
    wide, with two rows more than there are groups. Rates below `least_g` and `least_beta` are
    rounding, and would make the pivots cycle. The run ends early if `free` has no more room.
    """
    beta, g, side, sign, cap = state[0], state[1], state[2], state[3], state[4]
    cap_rate, drift, fall = state[5], state[6], state[7]
    need, members = sums[0], sums[1]  # For each group: E'd, and the number of its free betas.
    groups, z, d, db = len(need), work[:-1], work[-1], S[-1]
    for a in range(groups + 1):
        for k in range(f):
            z[a, k] = drift[free[k]] if a == groups else group[free[k]] == a
        _forward(R, f, z[a])

    for passed in range(most):
        _direction(R, z, f, rho, need, members, S, d)
        empty = -1
        for a in range(groups):
            empty = a if members[a] == 0 and abs(need[a]) > least_beta else empty
        if empty >= 0:
            step = math.inf  # This step is in that group's b, at the same t.
            for i in range(len(g)):
                fall[i] = -math.copysign(1.0, need[empty]) * (group[i] == empty)
        else:
            step = 1 - t
            for i in range(len(g)):
                fall[i] = db[group[i]] - drift[i]
            _add_effect(H, free[:f], d, side, fall)

        # The ratio test: the first g to reach zero, or free beta to reach a bound.
        entering, leaving, reached, least = -1, -1, 0.0, least_g if empty < 0 else 0.0
        for i in range(len(g)):
            closing = -side[i] * fall[i]
            if closing * step > -side[i] * g[i] and closing > least:
                step, entering = -side[i] * g[i] / closing, i
        for k in range(f if empty < 0 else 0):
            i = free[k]
            for outward in (1.0, -1.0):
                closing, room = outward * d[k], -outward * beta[i]
                if outward == sign[i]:
                    closing, room = closing - cap_rate[i], room + cap[i] + t * cap_rate[i]
                if closing * step > room and closing > least_beta:
                    step, leaving, reached = room / closing, k, outward
        if step == math.inf:
            return t, f, passed
        step = max(step, 0.0)
        _add(g, -step, fall)
        if empty < 0:
            t += step
            for k in range(f):
                beta[free[k]] += step * d[k]
        if leaving < 0 and (entering < 0 or f == len(free)):
            return 1.0 if entering < 0 else t, f, passed

        i, k = (free[leaving], leaving) if leaving >= 0 else (entering, f)
        at_cap = reached == sign[i] if leaving >= 0 else side[i] != sign[i]
        beta[i], g[i] = sign[i] * (cap[i] + t * cap_rate[i]) if at_cap else 0.0, 0.0
        side[i] = -reached
        if leaving < 0:
            free[f] = i
            _append(R, f, H, rho, group, free, d)
            for a in range(groups + 1):
                right = drift[i] if a == groups else group[i] == a
                z[a, f] = (right - _dot(d, z[a], f)) / R[f, f]
        # A beta that reaches its cap starts to move with it, and one that leaves it stops.
        if at_cap and cap_rate[i] != 0:
            rate = sign[i] * (cap_rate[i] if leaving >= 0 else -cap_rate[i])
            need[group[i]] -= rate
            _add(drift, -rate, H[i])
            for j in range(k + 1):
                z[groups, j] -= rate * R[j, k]
            _add(z[groups, : max(f, k + 1)], rate * rho, z[group[i]])
        if leaving >= 0:
            _remove(R, z, f, leaving, free)
        change = -1 if leaving >= 0 else 1
        f, members[group[i]] = f + change, members[group[i]] + change
    return t, f, most
