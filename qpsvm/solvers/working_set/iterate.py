"""The working-set loop's state: beta, and the dual's gradient, here called the residuals.

Two economies make residuals inexact, and both are undone before an answer is given. Constraints
that seem settled are shrunk away (Joachims, 1999), and their residuals are reconstructed later from
the change in beta since then. Kernel values are computed in float32 where that is safe, and the
residuals that rounding could carry across the optimality threshold are recomputed in float64.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask, Precision, totals
from qpsvm.backend import costs
from qpsvm.backend.jit import compiled
from qpsvm.kernels.cache import CachedGram
from qpsvm.qp.programme import Programme

_ERROR_SPREAD = 16.0  # Rounding errors add like a random walk; allow for this many times that.


@dataclass(frozen=True, eq=False)
class _Shrunk:
    """Constraints whose residuals were last right when the betas at `active` were `beta`."""

    constraints: Indices
    active: Indices
    beta: Floats


class Iterate:
    """A feasible point. Arrays without an underscore cover only the `active` constraints."""

    def __init__(
        self, programme: Programme, start: Floats | None, precision: Precision, cache_size: float
    ) -> None:
        p = self.programme = programme
        self._cache_size = cache_size
        # Cheaper kernel values are as quick to compute as to keep.
        self.caches = p.gram.seconds_per_value >= costs.GATHER and not p.gram.is_linear
        self._use(precision)
        self._beta = p.feasible() if start is None else start.copy()
        self._residual = p.target - p.ridge * self._beta
        self._shrunk: list[_Shrunk] = []
        self._variance = 0.0  # The sum of squares of all steps so far, which scales rounding.
        self._exact_at = np.zeros(len(p))  # The variance when each residual was last exact.
        self.objective = 0.0
        self._activate(None)
        if (moved := (self._beta != 0).nonzero()[0]).size:
            self.residual -= self._product(self._rows, moved, self._beta[moved])[self._place]
            self.objective = float((self._beta * (p.target + self.residual)).sum()) / 2
            self._variance = float(np.square(self._beta).sum())
        self.find_violation()

    def _activate(self, active: Indices | None) -> None:
        """Make these constraints active, or all for None."""
        p, at = self.programme, slice(None) if active is None else active
        self.active = np.arange(len(p)) if active is None else active
        self.beta, self.residual = self._beta[at], self._residual[at]
        self.lower, self.upper, self.group = p.lower[at], p.upper[at], p.group[at]
        self._rows, self._place = p.distinct_rows(at)
        self._scores = np.empty((2 * len(p.total), len(self.active)))

    def find_violation(self) -> None:
        """Find the `violation`, and each group's `levels`: its present estimate of b."""
        _measure_violations(
            self.residual, self.beta, self.lower, self.upper, self.group, self._scores
        )
        tops = self._scores.max(axis=1).tolist()
        # Each group's largest residual that can rise, and its smallest that can fall.
        self._ends = ends = [(up, -down) for up, down in zip(tops[::2], tops[1::2], strict=True)]
        self.violation: float = max(0.0, *(high - low for high, low in ends))
        finite = [[end for end in pair if math.isfinite(end)] or [0.0] for pair in ends]
        self.levels = np.array([sum(pair) / len(pair) for pair in finite])

    def all_betas(self) -> Floats:
        return self._beta

    def all_values(self) -> Floats:
        """K beta, when nothing is shrunk."""
        return self.programme.target - self.residual - self.programme.ridge * self.beta

    def free(self) -> Mask:
        return (self.beta > self.lower) & (self.beta < self.upper)

    def with_worst(self, marked: Mask, count: int) -> Indices:
        """The marked positions, and about `count` more that violate optimality most."""
        each = max(1, count // len(self._scores))
        for scores in self._scores:
            found = _likely_top(scores, marked, each)
            if len(found) > each:
                found = found[scores[found].argpartition(-each)[-each:]]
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
        self.find_violation()
        return math.sqrt(squared_length)

    def _product(self, rows: Indices, moved: Indices, step: Floats) -> Floats:
        """gram[rows, the rows of the moved constraints] @ step"""
        p, columns = self.programme, self.programme.row[moved]
        if p.repeats_rows:
            merged = totals(columns, step)
            columns = (merged != 0).nonzero()[0]
            step = merged[columns]
        return self._gram.product(rows, columns, step, self.precision)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """gram[rows, columns], in the present precision."""
        return self._gram.block(rows, columns, self.precision)

    def within(self, margin: Floats | float) -> Mask:
        """The constraints that violate optimality, or would if their residual moved by `margin`."""
        near = np.zeros(len(self.active), bool)
        for up, down, ends in zip(self._scores[::2], self._scores[1::2], self._ends, strict=True):
            # An infinite end would let in those that cannot move, whose score is -inf.
            low, high = max(min(ends), -1e300), min(max(ends), 1e300)
            near |= (up >= low - margin) | (down >= -high - margin)
        return near

    def shrink(self, keep: Mask) -> None:
        """Shrink away all but the constraints marked."""
        self._residual[self.active] = self.residual
        active = self.active[keep]
        self._shrunk.append(_Shrunk(self.active[~keep], active, self._beta[active]))
        self._activate(active)
        self.find_violation()

    def reconstruct_gradient(self) -> bool:
        """Update and activate all the shrunk constraints. Returns whether there were any."""
        if not self._shrunk:
            return False
        self._residual[self.active] = self.residual
        for shrunk in self._shrunk:
            step = self._beta[shrunk.active] - shrunk.beta
            changed = (step != 0).nonzero()[0]
            rows, place = self.programme.distinct_rows(shrunk.constraints)
            effect = self._product(rows, shrunk.active[changed], step[changed])
            self._residual[shrunk.constraints] -= effect[place]
        self._shrunk.clear()
        self._activate(None)
        self.find_violation()
        return True

    def _use(self, precision: Precision) -> None:
        p = self.programme
        self.precision, self._gram = precision, p.gram
        if self.caches:
            self._gram = CachedGram(p.gram, self._cache_size, p.distinct_rows(slice(None))[0])
        self._rounding = p.gram.rounding(precision)[p.row]
        """For each constraint, a bound on the error in one kernel value."""
        self.mean_rounding = float(self._rounding.sum()) / len(self._rounding)

    def errors(self) -> Floats:
        """A bound on the rounding error in each residual, when nothing is shrunk."""
        return np.asarray(self._rounding * _ERROR_SPREAD * np.sqrt(self._variance - self._exact_at))

    def verify(self, tolerance: float) -> bool:
        """Recompute in float64 the residuals in doubt. Returns whether there were any."""
        error = self.errors()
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
            self._shrunk.clear()
            self._activate(None)
            self._recompute(self.active)
            self.objective = float((self.beta * (self.programme.target + self.residual)).sum()) / 2
            self._variance = 0.0
            self._exact_at[:] = 0.0

    def _recompute(self, at: Indices) -> Floats:
        """Make these residuals exact, when nothing is shrunk. Returns the corrections."""
        p, before = self.programme, self.residual[at]
        self.residual[at] = p.target[at] - p.values(self.beta, at) - p.ridge[at] * self.beta[at]
        self._exact_at[at] = self._variance
        self.find_violation()
        return self.residual[at] - before


def _likely_top(scores: Floats, marked: Mask, count: int) -> Indices:
    """Unmarked positions with finite scores, among them the `count` highest.

    Of many scores, a sample gives a threshold that few exceed.
    """
    rank = 8 + count // 4
    if len(scores) > 150 * rank:
        threshold = np.partition(scores[::17], -rank)[-rank]
        found: Indices = (scores > threshold).nonzero()[0]
        if len(found := found[~marked[found]]) >= count:
            return found
    return ((scores > -np.inf) & ~marked).nonzero()[0]


@compiled
def _measure_violations(
    residual: Floats, beta: Floats, lower: Floats, upper: Floats, group: Indices, scores: Floats
) -> None:
    """scores[2g] has the residuals of group g that can rise, and scores[2g + 1] minus those that
    can fall; the others are -inf. A pair's KKT violation is the sum of its two scores."""
    for g in range(len(scores) // 2):
        up, down = scores[2 * g], scores[2 * g + 1]
        for i in range(len(beta)):
            member, r = group[i] == g, residual[i]
            up[i] = r if member & (beta[i] < upper[i]) else -np.inf
            down[i] = -r if member & (beta[i] > lower[i]) else -np.inf
