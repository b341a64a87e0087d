"""Solving the tasks of a fit."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.backend import costs
from qpsvm.backend.scheduler import run_jobs, worker_count
from qpsvm.backend.threads import thread_count
from qpsvm.errors import NotSeparableError
from qpsvm.estimators.class_blocks import ClassBlocks
from qpsvm.estimators.tasks import TRIVIAL, Machine, Task, Tasks
from qpsvm.kernels.functions import is_built_in
from qpsvm.problems import Problem, Solution
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Stop
from qpsvm.solvers.auto import Auto
from qpsvm.solvers.base import Solver

Result = TypeVar("Result")

_TIGHT_ROWS, _TIGHT_TOL, _TIGHT_STEPS = 200, 1e-8, 50  # The last is for each constraint.
_BATCHES = 8  # For each worker.


class _TightAuto(Auto):
    """Spends a few more steps to go far below tol, and settles for tol if they do not suffice.

    On a small data set they cost next to nothing. The model then no longer depends on the path
    to it: on the order of the rows, or on how the kernel was given.
    """

    def solve(self, programme: Programme, request: Request) -> Answer:
        steps = _TIGHT_STEPS * len(programme)
        first = super().solve(programme, replace(request, tol=_TIGHT_TOL, max_iter=steps))
        if first.stop not in (Stop.ITERATIONS, Stop.STALLED):
            return first
        answer = super().solve(programme, replace(request, start=first.beta))
        return replace(answer, iterations=first.iterations + answer.iterations)


@dataclass(frozen=True)
class Run:
    """The settings under which each task is solved."""

    solver: Solver
    tol: float
    max_iter: int | None = None
    deadline: float = math.inf
    """On the clock of `time.time`, which other processes share."""
    cache_size: float = 200
    n_jobs: int | None = None
    verbose: bool = False
    shrinking: bool = True
    polishes_small: bool = False
    """Whether a tight answer is also polished, which makes it exact."""

    def suited_to(self, tasks: Tasks) -> Run:
        """These settings, with the default solver made tight if the data set is small."""
        small = len(tasks.gram) <= _TIGHT_ROWS and self.tol > _TIGHT_TOL
        if small and type(self.solver) is Auto and self.max_iter is None:
            return replace(self, solver=_TightAuto())
        return self

    def options(self) -> dict[str, Any]:
        """For `Problem.solve`. A task begun after the deadline takes one step, to be usable."""
        left = self.deadline - time.time()
        exact = self.polishes_small and isinstance(self.solver, _TightAuto)
        return {
            "tol": self.tol,
            "polish": exact or not self.solver.lands_on_bounds,  # It finds the support vectors.
            "max_iter": self.max_iter,
            "time_limit": None if left == math.inf else max(left, 1e-9),
            "cache_size": self.cache_size,
            "shrinking": self.shrinking,
            "recompute": False,
        }

    def solve(self, problem: Problem, hint: Floats | None) -> Solution:
        """Solve, from the betas in `hint` if the solver can use a start."""
        start = hint if self.solver.takes("start") else None
        return problem.solve(self.solver, start=start, **self.options())


def solve_all(
    tasks: Tasks, run: Run, starts: Sequence[Floats | None] | None = None
) -> list[Machine]:
    """One machine a task. A start is any beta over the task's rows, such as a machine's."""
    shares = run.solver.lands_on_bounds and tasks.shares_gram
    blocks = ClassBlocks.if_useful(tasks) if shares else None
    work = partial(_solve, keep_w=tasks.keeps_w, blocks=blocks)
    return for_each(work, tasks, starts or [None] * len(tasks), run.suited_to(tasks), "fitting")


def _solve(
    task: Task, start: Floats | None, run: Run, keep_w: bool, blocks: ClassBlocks | None
) -> Machine:
    if task.constant is not None:
        w = np.zeros(task.gram.source.shape[1]) if keep_w else None
        return Machine(np.zeros(len(task.rows)), task.constant, w, TRIVIAL)
    problem = task.problem(None if blocks is None else blocks.matrix_of(task))
    try:
        return task.machine(run.solve(problem, start), keep_w, run.tol)
    except NotSeparableError as error:  # Give the witness a weight for every training row.
        if len(error.weights) != len(task.rows):  # A formulation chose its own rows.
            raise
        weights = np.zeros(len(task.gram))
        weights[task.rows] = error.weights
        raise NotSeparableError(weights) from None


def for_each(
    work: Callable[[Task, Any, Run], Result],
    tasks: Tasks,
    extras: Sequence[Any],
    run: Run,
    title: str,
) -> list[Result]:
    """work(task, extra, run) for each task and its extra, in order."""
    workers = _workers(tasks, run)
    if workers > 1:
        tasks.gram.mercer.holds  # noqa: B018 - checked once here, and not by each worker.
        run = replace(run, cache_size=run.cache_size / min(workers, thread_count()))
    jobs = [partial(work, task, extra, run) for task, extra in zip(tasks, extras, strict=True)]
    display: Any = nullcontext()
    if run.verbose:
        from qpsvm.backend.progress import Bar

        display = Bar(title, len(jobs), run.tol)
    with display as bar:
        size = math.ceil(len(jobs) / (_BATCHES * workers))
        return run_jobs(jobs, workers, batch_size=size, display=bar)


def _workers(tasks: Tasks, run: Run) -> int:
    """How many tasks to run at once. With 1, each task spreads its own work over the threads."""
    if len(tasks) == 1:
        return 1
    seconds = [costs.smo(len(task.rows), 2 * tasks.gram.seconds_per_value) for task in tasks]
    compiled, interpreted = sum(seconds), len(tasks) * costs.PROBLEM
    gains = 2 * interpreted < compiled and max(seconds) * thread_count() < compiled
    # A user's own kernel or formulation may not be safe to call from two threads.
    safe = tasks.shares_gram and is_built_in(tasks.gram.kernel) and run.solver.thread_safe
    return worker_count(run.n_jobs, gains and safe, compiled + interpreted)
