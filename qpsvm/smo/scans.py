"""Compiled passes over the active constraints."""

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.kernels.jit import compiled, inlined


@compiled
def extremes(
    residual: Floats, beta: Floats, lower: Floats, upper: Floats, group: Indices, out: Floats
) -> None:
    """out[g] = group g's largest residual that can rise, and its smallest that can fall."""
    for g in range(len(out)):
        high, low = -np.inf, np.inf
        for i in range(len(beta)):
            member = group[i] == g
            rising = residual[i] if member & (beta[i] < upper[i]) else -np.inf
            falling = residual[i] if member & (beta[i] > lower[i]) else np.inf
            high = rising if rising > high else high
            low = falling if falling < low else low
        out[g, 0], out[g, 1] = high, low


@inlined
def _replace_smallest(scores: Floats, heap: Indices, score: float, index: int) -> None:
    """Put (score, index) in place of the root of a binary min-heap."""
    at = 0
    while 2 * at + 1 < len(heap):
        left, right = 2 * at + 1, min(2 * at + 2, len(heap) - 1)
        child = right if scores[right] < scores[left] else left
        if scores[child] >= score:
            break
        scores[at], heap[at] = scores[child], heap[child]
        at = child
    scores[at], heap[at] = score, index


@compiled
def mark_worst(
    residual: Floats,
    beta: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    groups: int,
    marked: Mask,
    heap: Indices,
    scores: Floats,
) -> None:
    """Mark len(heap) more constraints from each end of each group.

    The ends are the largest residuals that can rise, and the smallest that can fall.
    """
    for end in range(2 * groups):
        g, direction = end // 2, 1.0 - 2.0 * (end % 2)
        bound = lower if end % 2 else upper
        for k in range(len(heap)):
            scores[k] = -np.inf
        threshold = -np.inf
        for i in range(len(beta)):
            score = direction * residual[i]
            if (score > threshold) & (beta[i] != bound[i]) & (group[i] == g) & (not marked[i]):
                _replace_smallest(scores, heap, score, i)
                threshold = scores[0]
        for k in range(len(heap)):
            if scores[k] > -np.inf:
                marked[heap[k]] = True
