"""From the optimum at one C to that at a larger one, by the cheapest of three ways.

1. With no beta at its cap, the optimum stays where it is.
2. Once SMO has begun to crawl, and while few betas are free, the optimum is followed exactly.
3. Otherwise the solver starts from the last betas, scaled with C if that is the better point.

Whichever way an answer comes, it is certified for the new C.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qpsvm.estimators.search.follower import Follower, following_seconds
from qpsvm.estimators.solving import _THOROUGH_ROWS, Run, for_each, solve_all
from qpsvm.estimators.tasks import Machine, Task, Tasks
from qpsvm.problems import Problem, Solution
from qpsvm.qp.certificate import Status, assess
from qpsvm.solvers.auto import Auto
from qpsvm.studies.path import _warm_start

_PAIR_STEP_SECONDS = 3e-7


@dataclass(frozen=True, eq=False)
class _Reached:
    """How far one task has come."""

    solution: Solution
    smo_seconds: float
    """A model of what pair steps took, or would have taken, at that C."""


class Continuation:
    """Solves the tasks of one estimator on one fold, again and again as C rises."""

    def __init__(self) -> None:
        self.C = math.inf
        self.machines: list[Machine] = []
        self.reached: list[_Reached | None] = []

    def solve(self, tasks: Tasks, run: Run, C: float) -> list[Machine]:
        """One machine a task, as from `solve_all`."""
        usual = type(run.solver) is Auto and len(tasks.gram) > _THOROUGH_ROWS
        if usual and math.isfinite(C) and all(task.constant is None for task in tasks):
            work = partial(_advance, ratio=C / self.C)
            self.reached = for_each(work, tasks, self.reached or [None] * len(tasks), run, "")
            solutions = [reached.solution for reached in self.reached if reached]
            self.machines = [Machine.of(s, tasks.keeps_w, run.tol) for s in solutions]
        else:
            self.machines = solve_all(tasks, run, [machine.beta for machine in self.machines])
        self.C = C
        return self.machines


def _advance(task: Task, last: _Reached | None, run: Run, ratio: float) -> _Reached:
    problem = task.problem(run.threads)
    if last is not None and last.solution.status is Status.OPTIMAL and 1 <= ratio < 1e12:
        reached = _continue(problem, last, run, ratio)
        if reached.solution.status is Status.OPTIMAL:
            return reached
    return _measured(run.solve(problem, None))


def _continue(problem: Problem, last: _Reached, run: Run, ratio: float) -> _Reached:
    old, point = last.solution.problem.programme, last.solution.point
    capped = int(np.count_nonzero(np.abs(point.beta) == old.cap))
    if capped == 0 and not old.total.any():
        same = assess(problem.programme, point.beta, run.tol, point.w, point.values)
        return _Reached(Solution(problem, same, replace(last.solution.report, iterations=0)), 0.0)
    free, smo_seconds = int(np.count_nonzero(point.beta)) - capped, last.smo_seconds * ratio
    if following_seconds(problem.programme, free, capped, ratio) < smo_seconds:
        solution = replace(run, solver=Follower(1 / ratio)).solve(problem, last.solution.beta)
        return _Reached(solution, smo_seconds)
    return _measured(run.solve(problem, _warm_start(last.solution, problem, ratio)))


def _measured(solution: Solution) -> _Reached:
    return _Reached(solution, solution.report.iterations * _PAIR_STEP_SECONDS)
