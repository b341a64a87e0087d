"""The solver that follows the optimum from a smaller C by `homotopy`, a working set at a time.

SMO crawls at large C however near it starts, whereas this costs only the breakpoints in between.
If beta is optimal at C, then r beta is optimal at r C for r times the targets. So from there it is
enough to move the targets back, which is the path in 1 / C of Hastie et al. (2004).
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.backend import costs
from qpsvm.qp.certificate import Point, kkt_violation
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Monitor, Request, Stop
from qpsvm.solvers.auto import Auto
from qpsvm.solvers.path.homotopy import Homotopy

_MOST_FREE, _MOST_CAPPED, _MOST_ZEROS = 600, 1200, 800  # In a working set.
_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class AlongC(Auto):
    """Starts from `ratio` times the `previous` optimum, which is that at C / `ratio`.

    The first round changes C. Later ones take in constraints that its working set wrongly left
    out. Iterations are breakpoints. If the homotopy ends early, `Auto` takes over.
    """

    previous: Point
    ratio: float

    def solve(self, programme: Programme, request: Request) -> Answer:
        p, ratio, monitor = programme, self.ratio, Monitor(request, sys.maxsize)
        beta = p.feasible(ratio * self.previous.beta) if request.start is None else request.start
        values, iterations, travel = ratio * self.previous.sums.dual_values, 0, 0.0
        goal = 0.9 * request.tol * p.scale(self.previous.intercepts)
        capped, zeros = _MOST_CAPPED, _zeros(int(np.count_nonzero(beta)))

        def state() -> tuple[float, float, Indices, int, Floats]:
            objective = float(beta @ (p.target - (values + p.ridge * beta) / 2))
            return objective, violation, homotopy.working_set, p.gram.evaluations, beta

        for turn in range(_ROUNDS):
            if np.count_nonzero((beta > p.lower) & (beta < p.upper)) > _MOST_FREE:
                break
            excess = 0.0 if turn else (ratio - 1) * p.target
            residual = p.target + excess - values - p.ridge * beta
            homotopy = Homotopy(p, beta, residual, goal / 20, _MOST_FREE, capped, zeros)
            homotopy.aim(target=p.target - excess)
            most = min(monitor.max_iter - iterations, 10 * len(homotopy.working_set))
            passed = homotopy.advance(most)
            if not np.isfinite(reached := homotopy.beta).all():
                break
            before, beta, iterations = beta, p.feasible(reached), iterations + max(1, passed)
            # The previous sums may be float32 estimates, so the first round computes its own.
            values = values + p.values(beta - before) if turn else p.values(beta)
            travel += float(np.abs(beta - before).sum()) if turn else 0.0
            violation = kkt_violation(p, beta, values)
            stop = monitor.check(iterations, state)
            if stop := Stop.CONVERGED if violation <= goal else stop:
                errors = travel * p.gram.rounding(np.float64)[p.row]  # Of the later updates.
                return Answer(beta, stop, iterations, values=values, method="path", errors=errors)
            if homotopy.t < 1:
                break
            capped, zeros = min(_MOST_CAPPED, 60 + passed), min(_MOST_ZEROS, 60 + passed)
        left = request.max_iter and request.max_iter - iterations
        rest = super().solve(p, replace(request, start=beta, max_iter=left))
        return replace(rest, iterations=iterations + rest.iterations)


def homotopy_seconds(programme: Programme, free: int, capped: int, ratio: float) -> float:
    """A model of the time to follow an optimum while C grows by `ratio`."""
    if free > _MOST_FREE:
        return math.inf
    size = min(len(programme), free + min(capped, _MOST_CAPPED) + _zeros(free + capped))
    breakpoints = capped * math.log(ratio) / 2
    return costs.homotopy(size, free + capped // 8, breakpoints, programme.gram.seconds_per_value)


def _zeros(support: int) -> int:
    """How many betas at zero a working set has."""
    return min(_MOST_ZEROS, 80 + support // 4)
