"""The fast solver's strategy: SMO on a working set whose kernel block fits in the cache."""

from __future__ import annotations

import os

import numpy as np

from qpsvm.arrays import Floats, Indices, Precision
from qpsvm.kernels.evaluators import sum_rows
from qpsvm.kernels.simd import VECTOR_BYTES, aligned
from qpsvm.qp.programme import Programme
from qpsvm.smo.inner import pair_steps
from qpsvm.smo.iterate import Iterate
from qpsvm.smo.outer import Move, Strategy

_SMALL = 200  # Constraints below which float64 costs less than verifying float32.
_STEPS_PER_ROW = 50  # Inner steps in one round, so that the outer loop stays in control.


class PairSteps(Strategy):
    """Each working set is the last one's free betas, and the worst violators from both ends."""

    shrinks = True

    def __init__(self) -> None:
        self.previous: Indices = np.empty(0, np.intp)
        self.block: Floats = np.empty((0, 0))
        self.seconds = 0.0
        """The modelled time spent on pair steps."""

    def precision(self, programme: Programme) -> Precision:
        if len(programme) <= _SMALL or not np.isfinite(programme.gram.rounding(np.float32)[0]):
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
        working = self._select(iterate)
        whole = len(working) == len(iterate.active)
        K = self._kernel_block(iterate, iterate.active[working])
        epsilon = float(np.finfo(K.dtype).eps)
        # Solving a part exactly is wasted, because the next part will disturb it.
        reduction = 500 * epsilon if whole else float(os.environ.get("RED", 0.1))
        beta = iterate.beta[working]
        steps = pair_steps(
            K, iterate.residual[working], beta, iterate.lower[working], iterate.upper[working],
            iterate.group[working], iterate.levels, iterate.violation,
            max(0.95 * goal, reduction * iterate.violation),
            min(max_iter, _STEPS_PER_ROW * len(working)), epsilon,
            aligned(2 + 2 * len(iterate.levels), K.shape[1], iterate.precision),
        )  # fmt: skip
        self.seconds += steps * (8e-8 + 1.5e-10 * K.itemsize * len(working))
        if not whole:
            return Move(working, beta, steps)
        step = beta - iterate.beta
        moved = np.flatnonzero(step)
        return Move(working, beta, steps, sum_rows(K, moved, step[moved], 1)[: len(step)])

    def _select(self, iterate: Iterate) -> Indices:
        active = iterate.active
        cost = iterate.programme.gram.seconds_per_value
        size = int(os.environ.get("Q", 512 if cost < 2e-9 else 128))
        if len(active) <= size * float(os.environ.get("WH", 2)):
            return np.arange(len(active))
        last = np.minimum(active.searchsorted(self.previous), len(active) - 1)
        beta = iterate.beta[last]
        kept = last[(beta > iterate.lower[last]) & (beta < iterate.upper[last])]
        room = int(size * float(os.environ.get("KEEP", 0.6)))
        if len(kept) > room:
            kept = kept[np.argsort(-self.entered[active[kept]], kind="stable")[:room]]
        marked = np.zeros(len(active), bool)
        marked[kept] = True
        working = iterate.with_worst(marked, size - len(kept))
        if not hasattr(self, "entered"):
            self.entered = np.zeros(len(iterate.programme), np.intp)
            self.round = 0
        self.round += 1
        old = self.entered[active[kept]]
        self.entered[active[working]] = self.round
        self.entered[active[kept]] = old
        return working

    def _kernel_block(self, iterate: Iterate, chosen: Indices) -> Floats:
        """K + ridge on the chosen constraints, with rows padded to whole vectors."""
        same = len(chosen) == len(self.previous) and (chosen == self.previous).all()
        if not same or self.block.dtype != iterate.precision:
            p, size = iterate.programme, len(chosen)
            rows = p.row[chosen]
            padding = -size % (VECTOR_BYTES // np.dtype(iterate.precision).itemsize)
            self.block = p.gram.block(
                rows, np.concatenate((rows, rows[-1:].repeat(padding))), iterate.precision
            )
            if p.has_ridge:
                self.block[np.arange(size), np.arange(size)] += p.ridge[chosen]
        self.previous = chosen
        return self.block
