"""From the optimum at one C to that at a larger one, by the cheapest of three ways.

1. With no beta at its cap, the optimum stays where it is.
2. Once SMO has begun to crawl, and while few betas are free, the optimum is followed exactly.
3. Otherwise the solver starts from the last betas, scaled with C if that is the better point.

Only the solver "auto" may take the first two. Every answer is certified for the new C.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.problems.base import DEFAULT_TOL, Problem
from qpsvm.problems.solution import Report, Solution
from qpsvm.qp.certificate import Status, certify_sums
from qpsvm.qp.programme import Programme
from qpsvm.solvers.auto import Auto
from qpsvm.solvers.base import Solver
from qpsvm.solvers.path.follower import Follower, following_seconds

_PAIR_STEP_SECONDS = 3e-7
_LONGEST_STRIDE = 1e12  # Over a larger ratio of C, a start is lost in rounding.


@dataclass(frozen=True, eq=False)
class Waypoint:
    """How far a path along C has come."""

    C: float
    solution: Solution
    smo_seconds: float
    """A model of what pair steps took, or would have taken, at that C."""

    @classmethod
    def after(cls, C: float, solution: Solution) -> Waypoint:
        return cls(C, solution, solution.report.iterations * _PAIR_STEP_SECONDS)

    @property
    def is_lost(self) -> bool:
        """Whether the solver failed, although no limit stopped it."""
        return self.solution.status is Status.INACCURATE and not self.solution.report.cut_short


def advance(
    problem: Problem, C: float, last: Waypoint | None, solver: Solver, **options: Any
) -> Waypoint:
    """Solve the problem, which is the `last` one with this C. `options` go to `Problem.solve`."""
    warm = last is not None and not last.is_lost and solver.takes("start")
    if last is not None and warm and 1 <= C / last.C < _LONGEST_STRIDE:
        reached = _continue(problem, C, last, solver, options)
        if not reached.is_lost:
            return reached
    return Waypoint.after(C, problem.solve(solver, **options))


def _continue(
    problem: Problem, C: float, last: Waypoint, solver: Solver, options: dict[str, Any]
) -> Waypoint:
    p, previous, ratio = problem.programme, last.solution, C / last.C
    if type(solver) is Auto and previous.status is Status.OPTIMAL:
        point, smo_seconds = previous.point, last.smo_seconds * ratio
        capped = int(np.count_nonzero(np.abs(point.beta) == previous.problem.programme.cap))
        if not (capped or p.total.any() or p.has_ridge):
            same = certify_sums(p, point.beta, options.get("tol", DEFAULT_TOL), point.sums)
            report = Report("path", "dual", same.certificate)
            return Waypoint.after(C, Solution(problem, same, report))
        free = int(np.count_nonzero(point.beta)) - capped
        if following_seconds(p, free, capped, ratio) < smo_seconds:
            followed = problem.solve(Follower(1 / ratio), start=previous, **options)
            return Waypoint(C, followed, smo_seconds)
    start = _warm_start(previous, p, ratio)
    return Waypoint.after(C, problem.solve(solver, start=start, **options))


def _warm_start(previous: Solution, new: Programme, ratio: float) -> Floats:
    """The last beta, or that times the growth in C: whichever has the better dual objective.

    Along t beta the dual is t target'beta - t^2 curvature / 2. Scaling keeps the multipliers at
    their caps; it stops paying when there are few, near the hard margin.
    """
    old, point = previous.problem.programme, previous.point
    beta = point.beta
    curvature = point.squared_norm + float(new.ridge @ beta**2)
    if new.total.any() or new.target @ beta > curvature * (1 + ratio) / 2:
        beta = np.where(np.abs(beta) == old.cap, new.sign * new.cap, ratio * beta)
    return new.by_row(beta)
