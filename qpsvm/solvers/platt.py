"""Sequential minimal optimisation, as Platt described it in 1998.

Each step optimises two multipliers exactly and leaves the rest alone. In the paper's symbols, y is
a constraint's sign, C its cap, and E = f(x) - y its error; in general, E = b - residual.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.qp.certificate import kkt_violation
from qpsvm.qp.intercept import intercept_intervals
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Monitor, Request, Stop
from qpsvm.solvers.base import Solver

_ROUNDING = 1e-14


class PairStep(NamedTuple):
    """The two multipliers after a step, and how the second was found."""

    alpha1: float
    alpha2: float
    L: float
    """The least that alpha2 can be, with both in their box and y1 alpha1 + y2 alpha2 unchanged."""
    H: float
    """The most that it can be."""
    unclipped: float
    """The best alpha2 on the whole line. It is infinite if the curvature is not positive."""


def pair_step(
    alpha1: float, alpha2: float, y1: float, y2: float, E1: float, E2: float, eta: float,
    C1: float, C2: float,
) -> PairStep:  # fmt: skip
    """Maximise the dual over two multipliers. The curvature is eta = K11 + K22 - 2 K12.

    alpha2' = clip(alpha2 + y2 (E1 - E2) / eta, L, H)
    alpha1' = alpha1 + y1 y2 (alpha2 - alpha2')
    """
    if y1 == y2:
        L, H = max(0.0, alpha1 + alpha2 - C1), min(C2, alpha1 + alpha2)
    else:
        L, H = max(0.0, alpha2 - alpha1), min(C2, C1 + alpha2 - alpha1)
    slope = y2 * (E1 - E2)
    if eta > 0:
        unclipped = alpha2 + slope / eta
    else:  # There is no peak, so one of the ends is best.
        at_L, at_H = ((end - alpha2) * (slope - eta * (end - alpha2) / 2) for end in (L, H))
        upward = slope > 0 if math.isinf(H) else at_H > at_L
        unclipped = math.inf if upward else -math.inf if at_L > 0 else alpha2
    new2 = min(max(unclipped, L), H)
    new1 = alpha1 + y1 * y2 * (alpha2 - new2)
    dust = _ROUNDING * (alpha1 + alpha2 + new2)
    return PairStep(_onto_bound(new1, C1, dust), _onto_bound(new2, C2, dust), L, H, unclipped)


def _onto_bound(alpha: float, C: float, dust: float) -> float:
    return 0.0 if alpha < dust else C if alpha > C - dust else alpha


@dataclass(frozen=True)
class Platt(Solver):
    """Platt's SMO, in plain Python. An iteration is one pair step.

    `seed` fixes the random places at which the search for a second multiplier starts.
    """

    seed: int = 0
    name = "platt"

    def solve(self, programme: Programme, request: Request) -> Answer:
        run = _Run(programme, request, self.seed)
        monitor = Monitor(request, 100_000 + 200 * len(programme))
        steps, examine_all = 0, True
        while run.violation() > (goal := run.goal(request.tol)):
            before = steps
            for second in range(len(programme)) if examine_all else run.non_bound().tolist():
                if run.violates(second, goal / 2) and run.optimise(second):
                    steps += 1
                    if stop := monitor.check(steps, run.state):
                        return Answer(run.beta, stop, steps)
            if examine_all and steps == before:
                return Answer(run.beta, Stop.STALLED, steps)
            # One pass over all rows, then passes over the non-bound ones until those settle.
            examine_all = steps == before
        return Answer(run.beta, Stop.CONVERGED, steps)


class _Run:
    """The multipliers, each group's threshold b, and the error cache, held as residuals."""

    def __init__(self, programme: Programme, request: Request, seed: int) -> None:
        p = self.p = programme
        self.beta = p.feasible() if request.start is None else request.start.copy()
        values = p.values(self.beta)
        self.residual = p.target - values - p.ridge * self.beta
        self.b = intercept_intervals(p, self.beta, values).mean(axis=1)
        self.can_rise, self.can_fall = self.beta < p.upper, self.beta > p.lower
        self.pair = (0, 0)
        self.random = np.random.default_rng(seed)
        kept = max(2, int(request.cache_size * 2**20 / (8 * len(p))))
        self.column = functools.lru_cache(kept)(p.column)

    def goal(self, tol: float) -> float:
        """The violation to reach: a little under tol, but no less than rounding can show."""
        rounding = max(self.p.zero_level(self.beta) / 2, _ROUNDING * np.abs(self.b).max())
        return float(max(0.98 * tol * self.p.scale(self.b), rounding))

    def non_bound(self) -> Indices:
        return np.flatnonzero(self.can_rise & self.can_fall)

    def violates(self, i: int, tol: float) -> bool:
        error = self.b[self.p.group[i]] - self.residual[i]
        return bool((error < -tol and self.can_rise[i]) or (error > tol and self.can_fall[i]))

    def optimise(self, second: int) -> bool:
        """Take a step with the first partner that allows one."""
        return any(self.take_step(first, second) for first in self.partners(second))

    def partners(self, second: int) -> Iterator[int]:
        """The non-bound row with the largest |E1 - E2|; then every non-bound row; then the rest."""
        lead = self.residual - self.residual[second]
        group = self.p.group == self.p.group[second]
        non_bound = self.can_rise & self.can_fall & group
        if non_bound.any():
            yield int(np.where(non_bound, np.abs(lead), -1).argmax())
        # A pair can gain only if the one with the larger residual can rise, and the other fall.
        useful = (lead > 0) & self.can_rise & self.can_fall[second]
        useful |= (lead < 0) & self.can_fall & self.can_rise[second]
        for among in (non_bound, group & ~non_bound):
            if len(found := np.flatnonzero(useful & among)):
                yield from np.roll(found, self.random.integers(len(found))).tolist()

    def take_step(self, i: int, j: int) -> bool:
        """Optimise the pair. Returns whether that changed it."""
        p, beta, r = self.p, self.beta, self.residual
        if abs(r[i] - r[j]) <= _ROUNDING * abs(r[j]):
            return False
        K_i, K_j, y1, y2 = self.column(i), self.column(j), p.sign[i], p.sign[j]
        eta = K_i[i] + K_j[j] - 2 * K_i[j]
        step = pair_step(y1 * beta[i], y2 * beta[j], y1, y2, -r[i], -r[j], eta, p.cap[i], p.cap[j])
        new_i, new_j = y1 * step.alpha1, y2 * step.alpha2
        if not math.isfinite(new_j) or abs(new_j - beta[j]) <= 1e-16 * abs(new_j):
            return False
        r -= (new_i - beta[i]) * K_i + (new_j - beta[j]) * K_j
        beta[i], beta[j], self.pair = new_i, new_j, (i, j)
        for k in (i, j):
            self.can_rise[k], self.can_fall[k] = beta[k] < p.upper[k], beta[k] > p.lower[k]
        # The threshold makes a non-bound row's error zero, or else lies midway between the two.
        errorless = [r[k] for k in (i, j) if self.can_rise[k] and self.can_fall[k]]
        self.b[p.group[i]] = errorless[0] if errorless else (r[i] + r[j]) / 2
        return True

    def violation(self) -> float:
        p = self.p
        return kkt_violation(p, self.beta, p.target - self.residual - p.ridge * self.beta)

    def state(self) -> tuple[float, float, Indices, int, Floats]:
        objective = float(self.beta @ (self.p.target + self.residual)) / 2
        return objective, self.violation(), np.array(self.pair), self.p.gram.evaluations, self.beta
