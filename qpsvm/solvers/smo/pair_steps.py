"""Sequential minimal optimisation on a block of K that is held in memory.

One step raises beta_i and lowers beta_j by the same amount, which keeps their group's total:

    i      has the largest residual r among those that can rise
    j      can fall, and gains most: (r_i - r_j)^2 / curvature,  curvature = K_ii + K_jj - 2 K_ij
    delta  = (r_i - r_j) / curvature, clipped to the bounds

This is the second-order rule of Fan, Chen and Lin (2005). The scans have no branches: a beta
that may not move in some direction has a huge barrier added to its residual.
"""

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.backend.jit import compiled, inlined
from qpsvm.backend.simd import (
    filled,
    item,
    lane_numbers,
    lanes,
    largest,
    load,
    maximum,
    store,
    where,
)

_BARRIER = 1e30


@inlined
def _update_and_scan(
    K: Floats, i: int, j: int, delta: float, r: Floats, no_rise: Floats
) -> tuple[int, float]:
    """r -= delta (K_i - K_j). Returns the index and value of the largest r that can rise."""
    size = len(r)
    best, index, position = filled(r, -_BARRIER / 2), filled(r, 0), lane_numbers(r)
    for t in range(0, size, lanes(r)):
        updated = load(r, t) - (load(K, i * size + t) - load(K, j * size + t)) * delta
        store(r, t, updated)
        candidate = updated - load(no_rise, t)
        index = where(candidate > best, position, index)
        best = maximum(candidate, best)
        position += lanes(r)
    top = largest(best)
    return int(largest(where(top > best, 0, index))), top


@inlined
def _best_partner(
    K: Floats, i: int, r: Floats, no_fall: Floats, diagonal: Floats, flat: float
) -> tuple[int, float, float]:
    """The j that gains most with i; that gain; and the violation, max(r_i - r_j)."""
    size = len(r)
    best, index, position, violation = filled(r, 0), filled(r, 0), lane_numbers(r), filled(r, 0)
    r_i, K_ii = item(r, i), item(diagonal, i)
    for t in range(0, size, lanes(r)):
        difference = maximum(r_i - load(r, t) - load(no_fall, t), 0)
        curvature = maximum(load(diagonal, t) + K_ii - load(K, i * size + t) * 2, flat)
        gain = difference * difference / curvature
        index = where(gain > best, position, index)
        best = maximum(gain, best)
        violation = maximum(difference, violation)
        position += lanes(r)
    top = largest(best)
    return int(largest(where(top > best, 0, index))), top, largest(violation)


@inlined
def _set_barriers(work: Floats, t: int, g: int, beta: float, lower: float, upper: float) -> None:
    work[2 + 2 * g, t] = 0.0 if beta < upper else _BARRIER
    work[3 + 2 * g, t] = 0.0 if beta > lower else _BARRIER


@compiled
def pair_steps(
    K: Floats,
    residual: Floats,
    beta: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    levels: Floats,
    unit: float,
    goal: float,
    max_steps: int,
    epsilon: float,
    work: Floats,
) -> int:
    """Improve beta in place until its violation is at most `goal`. Returns the number of steps.

    K's rows are padded to whole vectors. `work` has 2 + 2 groups rows of that length. Residuals
    are held as (residual - levels[group]) / unit, so that float32 keeps the digits that matter.
    """
    r, diagonal = work[0], work[1]
    for t in range(len(r)):
        r[t] = diagonal[t] = 0.0
        for barrier in range(2, len(work)):
            work[barrier, t] = _BARRIER
    for t in range(len(beta)):
        r[t], diagonal[t] = (residual[t] - levels[group[t]]) / unit, K[t, t]
        _set_barriers(work, t, group[t], beta[t], lower[t], upper[t])

    i = j = 0
    delta = 0.0
    for step in range(max_steps):
        violation = best_gain = flat = 0.0
        last_i, last_j = i, j
        for g in range(len(levels)):
            first, top = _update_and_scan(K, last_i, last_j, delta / unit, r, work[2 + 2 * g])
            delta = 0.0
            if top <= -_BARRIER / 4:
                continue
            # Curvature below rounding, or negative, counts as this: the step goes to a bound.
            floor = epsilon * abs(diagonal[first]) + epsilon**4
            second, gain, worst = _best_partner(K, first, r, work[3 + 2 * g], diagonal, floor)
            violation = worst if worst > violation else violation
            if gain > best_gain:
                i, j, best_gain, flat = first, second, gain, floor
        if violation * unit <= goal or best_gain == 0:
            return step

        curvature = np.float64(diagonal[i]) + diagonal[j] - 2.0 * K[i, j]
        delta = (np.float64(r[i]) - r[j]) * unit / (curvature if curvature > flat else flat)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        delta = room_i if room_i < delta else delta
        delta = room_j if room_j < delta else delta
        # Land exactly on a bound that rounding would just miss.
        beta[i] = upper[i] if delta >= room_i * (1 - 1e-13) else beta[i] + delta
        beta[j] = lower[j] if delta >= room_j * (1 - 1e-13) else beta[j] - delta
        _set_barriers(work, i, group[i], beta[i], lower[i], upper[i])
        _set_barriers(work, j, group[j], beta[j], lower[j], upper[j])
    return max_steps
