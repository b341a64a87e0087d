"""Working-set selection for SMO: a block of K that fits in the processor's cache.

It takes the steepest feasible directions from both ends of the residuals, as in Joachims (1999),
and keeps the last set's free betas, as in Zanni, Serafini and Zanghirati (2006).
"""

from __future__ import annotations

import numpy as np

from qpsvm.arrays import Floats, Indices, Precision
from qpsvm.backend import costs
from qpsvm.backend.matrices import sum_rows
from qpsvm.backend.simd import VECTOR_BYTES, aligned
from qpsvm.qp.programme import Programme
from qpsvm.solvers.smo.momentum import Momentum
from qpsvm.solvers.smo.pair_steps import pair_steps
from qpsvm.solvers.working_set.iterate import Iterate
from qpsvm.solvers.working_set.loop import Move, Strategy

_SMALL = 200  # Constraints below which float64 costs less than verifying float32.
_WORKING_SET = 768


class PairSteps(Strategy):
    """Each working set is the last one's free betas, and the worst violators from both ends."""

    shrinks = True

    def __init__(self, float32: bool = True) -> None:
        self.float32 = float32
        """Whether kernel values may be computed in float32."""
        self.previous: Indices = np.empty(0, np.intp)
        self.by_age: Indices = np.empty(0, np.intp)
        """The last working set, its longest-serving members first."""
        self.block: Floats = np.empty((0, 0))
        self.moved = _WORKING_SET
        """How many betas the last move changed."""
        self.momentum, self.steps = Momentum(), 0
        self.seconds = 0.0
        """The modelled time spent on pair steps."""

    def precision(self, programme: Programme) -> Precision:
        large = self.float32 and len(programme) > _SMALL
        if not (large and np.isfinite(programme.gram.rounding(np.float32)[0])):
            return np.float64
        sizes = np.abs(programme.target).max(), programme.cap.max() if programme.is_capped else 1
        return (
            np.float32
            if max(sizes) < 1e9 and sizes[1] > 1e-9 and not 0 < sizes[0] < 1e-9
            else np.float64
        )

    def default_max_iter(self, programme: Programme) -> int:
        return 100_000 + 2000 * len(programme)

    def improve(self, iterate: Iterate, goal: float, max_iter: int) -> Move:
        if jump := self.momentum.jump(iterate, self.steps, goal):
            return jump
        working = self._select(iterate)
        whole = len(working) == len(iterate.active)
        K = self._kernel_block(iterate, iterate.active[working])
        epsilon = float(np.finfo(K.dtype).eps)
        # Solving a part exactly is wasted, because the next part will disturb it.
        reduction = 0.2 if not whole else 6e-5 if len(iterate.programme) > _SMALL else 500 * epsilon
        beta = iterate.beta[working]
        steps = pair_steps(
            K, iterate.residual[working], beta, iterate.lower[working], iterate.upper[working],
            iterate.group[working], iterate.levels, iterate.violation,
            max(0.95 * goal, reduction * iterate.violation),
            min(max_iter, max(5000, 10 * len(working))), epsilon,
            aligned(2 + 2 * len(iterate.levels), K.shape[1], iterate.precision),
        )  # fmt: skip
        self.steps += steps
        self.seconds += steps * costs.pair_step(len(working), K.itemsize)
        step = beta - iterate.beta[working]
        moved = step.nonzero()[0]
        self.moved = len(moved)
        if not whole:
            return Move(working, beta, steps)
        return Move(working, beta, steps, sum_rows(K, moved, step[moved])[: len(step)])

    def _select(self, iterate: Iterate) -> Indices:
        """Positions among the active constraints."""
        active, whole = iterate.active, 2 * _WORKING_SET
        size = min(_WORKING_SET, max(_WORKING_SET // 2, 3 * self.moved))
        if iterate.caches:  # Values are costly, and a block holds many that are never used.
            size = whole = min(_WORKING_SET, max(256, len(iterate.programme) // 8))
        if len(active) <= whole:
            return np.arange(len(active))
        last = self.by_age
        if len(active) < len(iterate.programme):
            last = np.minimum(active.searchsorted(last), len(active) - 1)
        beta = iterate.beta[last]
        kept = last[(beta > iterate.lower[last]) & (beta < iterate.upper[last])][-3 * size // 5 :]
        marked = np.zeros(len(active), bool)
        marked[kept] = True
        stays = marked.copy()
        working = iterate.with_worst(marked, size - len(kept))
        self.by_age = active[np.concatenate((kept, working[~stays[working]]))]
        return working

    def _kernel_block(self, iterate: Iterate, chosen: Indices) -> Floats:
        """K + ridge on the chosen constraints, with rows padded to whole vectors."""
        same = len(chosen) == len(self.previous) and (chosen == self.previous).all()
        if not same or self.block.dtype != iterate.precision:
            p, size = iterate.programme, len(chosen)
            rows = p.row[chosen]
            padding = -size % (VECTOR_BYTES // np.dtype(iterate.precision).itemsize)
            self.block = iterate.block(rows, np.concatenate((rows, rows[-1:].repeat(padding))))
            if p.has_ridge:
                self.block[np.arange(size), np.arange(size)] += p.ridge[chosen]
        self.previous = chosen
        return self.block
