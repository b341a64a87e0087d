"""The outer loop's state: beta, and residuals kept up to date at the least cost.

Two economies make residuals inexact, and both are undone before an answer is given. Constraints
that seem settled are parked, and caught up later from the change in beta since then. Kernel
values are computed in float32 where that is safe, and the residuals that rounding could carry
across the optimality threshold are then recomputed in float64.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask, Precision, totals
from qpsvm.kernels.cache import RowCache
from qpsvm.qp.programme import Programme
from qpsvm.smo.scans import measure_pulls

_CACHE_ABOVE = 2e-9  # Seconds a kernel value. Cheaper ones are as quick to compute as to keep.
_ERROR_SPREAD = 16.0  # Rounding errors add like a random walk; allow for this many times that.


@dataclass(frozen=True, eq=False)
class _Parked:
    """Constraints whose residuals were last right when the betas at `watched` were `beta`."""

    constraints: Indices
    watched: Indices
    beta: Floats


class Iterate:
    """A feasible point. Arrays without an underscore cover only the `active` constraints."""

    def __init__(
        self, programme: Programme, start: Floats | None, precision: Precision, cache_size: float
    ) -> None:
        p = self.programme = programme
        self._cache_bytes = cache_size * 2**20
        self.caches = p.gram.seconds_per_value >= _CACHE_ABOVE and not p.gram.is_linear
        self._cache: RowCache | None
        self._use(precision)
        self._beta = p.feasible() if start is None else start.copy()
        self._residual = p.target - p.ridge * self._beta
        self._parked: list[_Parked] = []
        self._variance = 0.0  # The sum of squares of all steps so far, which scales rounding.
        self._exact_at = np.zeros(len(p))  # The variance when each residual was last exact.
        self.objective = 0.0
        self._activate(None)
        if (moved := (self._beta != 0).nonzero()[0]).size:
            self.residual -= self._product(self._rows, moved, self._beta[moved])[self._place]
            self.objective = float((self._beta * (p.target + self.residual)).sum()) / 2
            self._variance = float(np.square(self._beta).sum())
        self.survey()

    def _activate(self, active: Indices | None) -> None:
        """Watch these constraints, or all for None."""
        p, at = self.programme, slice(None) if active is None else active
        self.active = np.arange(len(p)) if active is None else active
        self.beta, self.residual = self._beta[at], self._residual[at]
        self.lower, self.upper, self.group = p.lower[at], p.upper[at], p.group[at]
        self._rows, self._place = p.distinct_rows(at)
        self._pulls = np.empty((2 * len(p.total), len(self.active)))

    def survey(self) -> None:
        """Find the `violation`, and each group's `levels`: its present estimate of b."""
        measure_pulls(self.residual, self.beta, self.lower, self.upper, self.group, self._pulls)
        tops = self._pulls.max(axis=1).tolist()
        # Each group's largest residual that can rise, and its smallest that can fall.
        self._ends = ends = [(up, -down) for up, down in zip(tops[::2], tops[1::2], strict=True)]
        self.violation: float = max(0.0, *(high - low for high, low in ends))
        finite = [[end for end in pair if math.isfinite(end)] or [0.0] for pair in ends]
        self.levels = np.array([sum(pair) / len(pair) for pair in finite])

    def all_betas(self) -> Floats:
        return self._beta

    def all_values(self) -> Floats:
        """K beta, when nothing is parked."""
        return self.programme.target - self.residual - self.programme.ridge * self.beta

    def free(self) -> Mask:
        return (self.beta > self.lower) & (self.beta < self.upper)

    def with_worst(self, marked: Mask, count: int) -> Indices:
        """The marked positions, and about `count` more that violate optimality most."""
        each = max(1, count // len(self._pulls))
        for pulls in self._pulls:
            found = ((pulls > -np.inf) & ~marked).nonzero()[0]
            if len(found) > each:
                found = found[pulls[found].argpartition(-each)[-each:]]
            marked[found] = True
        return marked.nonzero()[0]

    def move(self, working: Indices, beta: Floats, effect: Floats | None = None) -> float:
        """Set the betas at positions `working`. Returns the length of the step.

        `effect` is the step times (K + ridge) at all active constraints, if the caller has it.
        """
        step = beta - self.beta[working]
        changed = (step != 0).nonzero()[0]
        step, at = step[changed], working[changed]
        moved, before = self.active[at], self.residual[at]
        self.beta[at] = self._beta[moved] = beta[changed]
        if effect is not None:
            self.residual -= effect
        elif len(at):
            self.residual -= self._product(self._rows, moved, step)[self._place]
            if self.programme.has_ridge:
                self.residual[at] -= self.programme.ridge[moved] * step
        self.objective += float((step * (before + self.residual[at])).sum()) / 2
        squared_length = float(np.square(step).sum())
        self._variance += squared_length
        self.survey()
        return math.sqrt(squared_length)

    def _product(self, rows: Indices, moved: Indices, step: Floats) -> Floats:
        """gram[rows, the rows of the moved constraints] @ step"""
        p, columns = self.programme, self.programme.row[moved]
        if p.repeats_rows:
            merged = totals(columns, step)
            columns = (merged != 0).nonzero()[0]
            step = merged[columns]
        if not self.caches:
            return p.gram.product(rows, columns, step, self.precision)
        if self._cache is None:
            every_row = p.distinct_rows(slice(None))[0]
            self._cache = RowCache(p.gram, every_row, self.precision, self._cache_bytes)
        return self._cache.product(rows, columns, step)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """gram[rows, columns], in the present precision."""
        if self._cache is None:
            return self.programme.gram.block(rows, columns, self.precision)
        return self._cache.block(rows, columns)

    def within(self, margin: Floats | float) -> Mask:
        """The constraints that violate optimality, or would if their residual moved by `margin`."""
        near = np.zeros(len(self.active), bool)
        for up, down, ends in zip(self._pulls[::2], self._pulls[1::2], self._ends, strict=True):
            # An infinite end would let in those that cannot move, whose pull is -inf.
            low, high = max(min(ends), -1e300), min(max(ends), 1e300)
            near |= (up >= low - margin) | (down >= -high - margin)
        return near

    def park(self, keep: Mask) -> None:
        """Stop watching all but the constraints marked."""
        self._residual[self.active] = self.residual
        watched = self.active[keep]
        self._parked.append(_Parked(self.active[~keep], watched, self._beta[watched]))
        self._activate(watched)
        self.survey()

    def catch_up(self) -> bool:
        """Update and watch all parked constraints. Returns whether there were any."""
        if not self._parked:
            return False
        self._residual[self.active] = self.residual
        for parked in self._parked:
            step = self._beta[parked.watched] - parked.beta
            changed = (step != 0).nonzero()[0]
            rows, place = self.programme.distinct_rows(parked.constraints)
            effect = self._product(rows, parked.watched[changed], step[changed])
            self._residual[parked.constraints] -= effect[place]
        self._parked.clear()
        self._activate(None)
        self.survey()
        return True

    def _use(self, precision: Precision) -> None:
        self.precision, self._cache = precision, None
        self._rounding = self.programme.gram.rounding(precision)[self.programme.row]
        """For each constraint, a bound on the error in one kernel value."""
        self.mean_rounding = float(self._rounding.sum()) / len(self._rounding)

    def verify(self, tolerance: float) -> bool:
        """Recompute in float64 the residuals in doubt. Returns whether there were any."""
        error = self._rounding * _ERROR_SPREAD * np.sqrt(self._variance - self._exact_at)
        doubtful = error > 1e-4 * tolerance
        if not doubtful.any():
            return False
        suspects = np.flatnonzero(doubtful & self.within(error))
        if not len(suspects):
            return False
        if (np.abs(self._recompute(suspects)) > error[suspects] / 2).any():
            self._recompute(np.flatnonzero(self._exact_at < self._variance))  # A poor estimate.
        return True

    def promote(self) -> None:
        """Continue in float64."""
        if self.precision is np.float32:
            self._use(np.float64)
            self._parked.clear()
            self._activate(None)
            self._recompute(self.active)
            self._variance = 0.0
            self._exact_at[:] = 0.0

    def _recompute(self, at: Indices) -> Floats:
        """Make these residuals exact, when nothing is parked. Returns the corrections."""
        p, before = self.programme, self.residual[at]
        self.residual[at] = p.target[at] - p.values(self.beta, at) - p.ridge[at] * self.beta[at]
        self._exact_at[at] = self._variance
        self.survey()
        return self.residual[at] - before
