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
from qpsvm.backend import costs
from qpsvm.problems.base import DEFAULT_TOL, Problem
from qpsvm.problems.solution import Report, Solution
from qpsvm.qp.certificate import Status, certify_sums
from qpsvm.solvers.auto import Auto
from qpsvm.solvers.base import Solver
from qpsvm.solvers.path.along_c import AlongC, homotopy_seconds

_LONGEST_STRIDE = 1e12  # Over a larger ratio of C, a start is lost in rounding.
_NEED_A_SOLVER = ("form", "max_iter", "time_limit", "callback", "trace")


@dataclass(frozen=True, eq=False)
class PathPoint:
    """The solution at one C of a path."""

    C: float
    solution: Solution
    smo_seconds: float
    """A model of what pair steps took, or would have taken, at that C."""

    @classmethod
    def after(cls, C: float, solution: Solution) -> PathPoint:
        return cls(C, solution, solution.report.iterations * costs.pair_step())

    @property
    def has_failed(self) -> bool:
        """Whether the solver failed, although no limit stopped it."""
        return self.solution.status is Status.INACCURATE and not self.solution.report.cut_short


def advance(
    problem: Problem, C: float, last: PathPoint | None, solver: Solver, **options: Any
) -> PathPoint:
    """Solve the problem, which is the `last` one with this C.

    `options` go to `Problem.solve`. A `start` among them is used in place of the last solution.
    """
    start = options.pop("start", None)
    warm = start is None and solver.takes("start")
    if warm and last is not None and not last.has_failed and 1 <= C / last.C < _LONGEST_STRIDE:
        reached = _continue(problem, C, last, solver, options)
        if not reached.has_failed:
            return reached
    return PathPoint.after(C, problem.solve(solver, start=start, **options))


def _continue(
    problem: Problem, C: float, last: PathPoint, solver: Solver, options: dict[str, Any]
) -> PathPoint:
    p, previous, ratio = problem.programme, last.solution, C / last.C
    point, smo_seconds = previous.point, last.smo_seconds * ratio
    at_cap = np.abs(point.beta) == previous.problem.programme.cap

    def scaled() -> Floats:
        return p.by_row(np.where(at_cap, p.sign * p.cap, ratio * point.beta))

    if type(solver) is Auto and previous.status is Status.OPTIMAL and not p.has_ridge:
        capped = int(np.count_nonzero(at_cap))
        if capped or p.total.any():
            free = int(np.count_nonzero(point.beta)) - capped
            if homotopy_seconds(p, free, capped, ratio) < smo_seconds:
                options = {"recompute": False} | options  # Its sums are from the data, in float64.
                followed = problem.solve(AlongC(point, ratio), start=scaled(), **options)
                return PathPoint(C, followed, smo_seconds)
        elif not any(options.get(name) for name in _NEED_A_SOLVER):
            same = certify_sums(p, point.beta, options.get("tol", DEFAULT_TOL), point.sums)
            report = Report("path", "dual", same.certificate, polish=previous.report.polish)
            return PathPoint.after(C, Solution(problem, same, report))
    # Along s beta the dual is s target'beta - s^2 curvature / 2. Scaling keeps the multipliers at
    # their caps; it stops paying when there are few, near the hard margin.
    curvature = point.squared_norm + float(p.ridge @ point.beta**2)
    pays = p.total.any() or p.target @ point.beta > curvature * (1 + ratio) / 2
    start = scaled() if pays else p.by_row(point.beta)
    return PathPoint.after(C, problem.solve(solver, start=start, **options))
