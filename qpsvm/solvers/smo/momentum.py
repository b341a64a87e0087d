"""Heavy-ball momentum (Polyak, 1964) for SMO when it crawls, as it does at large C.

Pair steps then zigzag down a long, flat valley. Now and again the free betas jump on,

    beta += share (beta - beta at the last jump),

within their bounds and totals. That unsettles the steep directions, which pair steps soon repair.
"""

import math

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.solvers.working_set.iterate import Iterate
from qpsvm.solvers.working_set.loop import Move

_CRAWLING = 10  # Pair steps a constraint, after which to begin.
_STRETCH = 12  # Pair steps a free beta between jumps.
_FEWEST_FREE = 400  # With fewer, repairing a jump costs what it gained.
_SHARE = 0.8


class Momentum:
    """Remembers where the last jump started."""

    def __init__(self) -> None:
        self.steps = 0
        """The pair steps at the last jump."""
        self.beta: Floats | None = None
        self.best = -math.inf

    def jump(self, iterate: Iterate, steps: int, goal: float) -> Move | None:
        """A jump, if one is due after `steps` pair steps in all."""
        if steps < _CRAWLING * len(iterate.programme) or iterate.violation < 3 * goal:
            return None
        free = iterate.free().nonzero()[0]
        if len(free) < _FEWEST_FREE or steps - self.steps < 1000 + _STRETCH * len(free):
            return None
        before, self.beta, self.steps = self.beta, iterate.all_betas().copy(), steps
        # Jumping only from a new best point keeps the objective rising from jump to jump.
        improved, self.best = iterate.objective > self.best, max(self.best, iterate.objective)
        if before is None or not improved:
            return None

        now, lower, upper = iterate.beta[free], iterate.lower[free], iterate.upper[free]
        beta = np.clip(now + _SHARE * (now - before[iterate.active[free]]), lower, upper)
        room = np.minimum(beta - lower, upper - beta)
        for g in range(len(iterate.levels)):  # Restore each total, from those with room to spare.
            members = iterate.group[free] == g
            need, spare = (now - beta)[members].sum(), room[members].sum()
            if abs(need) >= spare:
                beta[members] = now[members]
            else:
                beta[members] += need / spare * room[members]
        return Move(free, beta, 0) if (beta != now).any() else None
