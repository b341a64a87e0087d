"""A solver that follows the optimum from a smaller C, a working set at a time.

SMO crawls at large C however near it starts. Following costs only what changes: see `pivots`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.backend.matrices import sum_rows
from qpsvm.backend.simd import VECTOR_BYTES
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Stop
from qpsvm.solvers.auto import Auto
from qpsvm.solvers.path.pivots import follow
from qpsvm.solvers.working_set.iterate import Iterate
from qpsvm.solvers.working_set.loop import Move, Strategy, decompose

_MOST_FREE = 600
_MOST_CAPPED, _MOST_ZEROS = 1200, 800  # In a working set.
_ROUNDS = 8
_RIDGE = 0.05  # Keeps H_FF invertible, and moves a residual by at most this share of tol.


@dataclass(frozen=True)
class Follower(Auto):
    """Follows the optimum from a start that was optimal at `share` times the present caps.

    The programme must have one group, with a total of zero. If following fails, `Auto` takes over.
    """

    share: float = 1.0

    def solve(self, programme: Programme, request: Request) -> Answer:
        answer = decompose(programme, request, _Pivoting(self.share))
        if answer.stop in (Stop.ITERATIONS, Stop.STALLED):
            return super().solve(programme, replace(request, start=answer.beta))
        return replace(answer, method="path")


def following_seconds(programme: Programme, free: int, capped: int, ratio: float) -> float:
    """A model of the time to follow an optimum while C grows by `ratio`; inf if it cannot be."""
    p = programme
    if free > _MOST_FREE or len(p.total) > 1 or p.total.any() or p.has_ridge or not p.is_capped:
        return math.inf
    size = min(len(p), free + min(capped, _MOST_CAPPED) + _zeros_watched(free + capped))
    pivots, free = capped * math.log(ratio) / 2, free + capped // 8
    block = size * size * (5e-10 + 2 * p.gram.seconds_per_value)
    return block + 1e-10 * free**3 + pivots * (2e-9 * size + 1.5e-10 * free * (size + 2 * free))


class _Pivoting(Strategy):
    """The first move grows the caps. Later ones take in constraints that it wrongly left out.

    The start is only nearly optimal. It is exactly so for slightly different targets, and those
    are moved to the true ones on the way.
    """

    def __init__(self, share: float) -> None:
        self.share, self.failed = share, False

    def default_max_iter(self, programme: Programme) -> int:
        return _ROUNDS

    def improve(self, iterate: Iterate, goal: float, max_iter: int) -> Move:
        p, beta, gain = iterate.programme, iterate.beta.copy(), 1 - self.share
        capped = np.abs(beta) >= self.share * p.cap * (1 - 1e-12)
        side = np.where(capped, -p.sign, p.sign * (beta == 0))
        free = np.flatnonzero(side == 0)
        if self.failed or len(free) > _MOST_FREE:
            return Move(np.empty(0, np.intp), np.empty(0))

        ridge = _RIDGE * goal / p.cap.max()
        g = iterate.residual - ridge * beta
        g -= np.median(g[free]) if len(free) else (g[side > 0].max() + g[side < 0].min()) / 2
        zeros = _zeros_watched(int(np.count_nonzero(beta)))
        nearest = _largest(side * g, capped, _MOST_CAPPED), _largest(side * g, beta == 0, zeros)
        at, f = np.concatenate((free, *nearest)), len(free)
        H = iterate.block(p.row[at], p.row[at])
        H.ravel()[:: len(at) + 1] += ridge
        # H beta over the capped betas is what the free ones leave of the whole.
        of_capped = (p.target - iterate.residual + ridge * beta)[at]
        of_capped -= sum_rows(H, np.arange(f), beta[free])
        own_side, own_beta, pace = side[at], beta[at], gain / self.share
        start = -own_side * np.abs(g[at])
        drift = g[at] - start - pace * of_capped

        room = min(len(at), _MOST_FREE, 2 * f + 200)
        width = room + -room % (VECTOR_BYTES // 8)
        left = follow(
            H, start, drift, own_beta, own_side, p.lower[at], p.upper[at], gain,
            pace * float(beta[capped].sum()), 10 * len(at), np.empty(room, np.intp),
            np.zeros((width, width)), np.empty((4, width)), np.empty(len(at)),
        )  # fmt: skip
        self.share, self.failed = 1.0, left > 0
        if not np.isfinite(own_beta).all():
            return Move(np.empty(0, np.intp), np.empty(0))
        side[at], beta[at] = own_side, own_beta
        bound = (1 - gain * left) * np.where(side > 0, p.lower, p.upper)
        return Move(iterate.active, p.feasible(np.where(side == 0, beta, bound)))


def _zeros_watched(support: int) -> int:
    return min(_MOST_ZEROS, 80 + support // 4)


def _largest(scores: Floats, among: Mask, count: int) -> Indices:
    found = np.flatnonzero(among)
    return found if len(found) <= count else found[scores[found].argpartition(-count)[-count:]]
