"""Solving the tasks of a fit: in turn, or side by side through joblib."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import joblib
import numpy as np

from qpsvm.arrays import Floats
from qpsvm.errors import NotSeparableError
from qpsvm.estimators.model import is_built_in
from qpsvm.estimators.sharing import PairValues
from qpsvm.estimators.tasks import TRIVIAL, Machine, Task, Tasks
from qpsvm.kernels.threads import usable_cores
from qpsvm.problems import Problem, Solution
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Step, Stop
from qpsvm.solvers.auto import Auto
from qpsvm.solvers.base import Solver

if TYPE_CHECKING:
    from qpsvm.estimators.progress import Bar

Result = TypeVar("Result")

_EXACT_BOUNDS = ("auto", "smo")  # Other solvers' answers are polished, to find the support vectors.
_TASK_SECONDS = 5e-4  # What Python spends on any task, holding the GIL.
_WORTH_SHARING = 0.03  # Seconds. Starting and collecting joblib's workers takes about 0.01.
_THOROUGH_ROWS, _THOROUGH_TOL, _THOROUGH_STEPS = 200, 1e-8, 50  # The last is for each constraint.
_BATCHES = 8  # For each worker. A batch is pickled as one, so its tasks share one copy of X.


class _Thorough(Auto):
    """Spends a few more steps to go far below tol, and settles for tol if they do not suffice.

    On a small data set they cost next to nothing. The model then no longer depends on the path
    to it: on the order of the rows, or on how the kernel was given.
    """

    def solve(self, programme: Programme, request: Request) -> Answer:
        steps = _THOROUGH_STEPS * len(programme)
        first = super().solve(programme, replace(request, tol=_THOROUGH_TOL, max_iter=steps))
        if first.stop not in (Stop.ITERATIONS, Stop.STALLED):
            return first
        answer = super().solve(programme, replace(request, start=first.beta))
        return replace(answer, iterations=first.iterations + answer.iterations)


class Watch:
    """Follows the steps of running solvers, and stops them once the fit is abandoned."""

    def __init__(self, bar: Bar | None = None) -> None:
        self.bar, self.abandoned = bar, False

    def __reduce__(self) -> tuple[Any, ...]:
        return Watch, ()  # Other processes draw nothing, and joblib ends them itself.

    def __call__(self, step: Step) -> None:
        if self.abandoned:  # Asking the solver to stop would leave it verifying its answer.
            raise CancelledError
        if self.bar is not None:
            self.bar.show(step)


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
    threads: int | None = None
    """For one task. By default, all that `n_jobs` allows."""
    watch: Watch | None = None

    def suited_to(self, tasks: Tasks) -> Run:
        """These settings, with the default solver made thorough if the data set is small."""
        small = len(tasks.gram) <= _THOROUGH_ROWS and self.tol > _THOROUGH_TOL
        if small and type(self.solver) is Auto and self.max_iter is None:
            return replace(self, solver=_Thorough())
        return self

    def options(self) -> dict[str, Any]:
        """For `Problem.solve`. A task begun after the deadline takes one step, to be usable."""
        left = self.deadline - time.time()
        return {
            "tol": self.tol,
            "polish": self.solver.name not in _EXACT_BOUNDS,
            "max_iter": self.max_iter,
            "time_limit": None if left == math.inf else max(left, 1e-9),
            "callback": self.watch,
            "cache_size": self.cache_size,
            "recompute": False,
        }

    def solve(self, problem: Problem, start: Floats | None) -> Solution:
        return problem.solve(self.solver, start=start, **self.options())


def thread_count(n_jobs: int | None) -> int:
    """All usable cores for None or -1, one fewer for -2, and never more than there are."""
    cores = usable_cores()
    return (
        cores
        if n_jobs is None
        else max(1, min(cores, n_jobs if n_jobs > 0 else cores + 1 + n_jobs))
    )


def solve_all(
    tasks: Tasks, run: Run, starts: Sequence[Floats | None] | None = None
) -> list[Machine]:
    """One machine a task. A start is any beta over the task's rows, such as a machine's."""
    shared = PairValues.if_useful(tasks) if run.solver.name in _EXACT_BOUNDS else None
    work = partial(_solve, keep_w=tasks.keeps_w, shared=shared)
    return for_each(work, tasks, starts or [None] * len(tasks), run.suited_to(tasks), "fitting")


def _solve(
    task: Task, start: Floats | None, run: Run, keep_w: bool, shared: PairValues | None
) -> Machine:
    if task.constant is not None:
        w = np.zeros(task.gram.source.shape[1]) if keep_w else None
        return Machine(np.zeros(len(task.rows)), task.constant, w, TRIVIAL)
    K = None if shared is None else shared.matrix_of(task, run.threads)
    problem = task.problem(run.threads, K)
    try:
        return Machine.of(run.solve(problem, start), keep_w, run.tol)
    except NotSeparableError as error:  # Give the witness a weight for every training row.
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
    jobs = list(zip(tasks, extras, strict=True))
    threads = thread_count(run.n_jobs)
    workers = _workers(tasks, run.n_jobs, threads)
    if workers == 1 and not run.verbose:
        return _batch(work, jobs, replace(run, threads=threads))
    watch = Watch()
    if run.verbose:
        from qpsvm.estimators.progress import Bar

        watch.bar = Bar(title, len(jobs), run.tol)
    try:
        if workers == 1:
            return _batch(work, jobs, replace(run, threads=threads, watch=watch))
        run = replace(
            run, threads=1, watch=watch, cache_size=run.cache_size / min(workers, threads)
        )
        size = math.ceil(len(jobs) / (_BATCHES * workers))
        # Memory-mapped arrays are read-only, which the compiled loops would be compiled again for.
        parallel = joblib.Parallel(workers, prefer="threads", batch_size=1, max_nbytes=None)
        batches = parallel(
            joblib.delayed(_batch)(work, jobs[i : i + size], run) for i in range(0, len(jobs), size)
        )
        return [result for batch in batches for result in batch]
    finally:
        watch.abandoned = True  # After Ctrl-C or an error, threads must not go on computing.
        if watch.bar is not None:
            watch.bar.close()


def _batch(
    work: Callable[[Task, Any, Run], Result], jobs: list[tuple[Task, Any]], run: Run
) -> list[Result]:
    results, watch = [], run.watch or Watch()
    for task, extra in jobs:
        if watch.abandoned:
            break
        results.append(work(task, extra, run))
        if watch.bar is not None:
            watch.bar.advance()
    return results


def _workers(tasks: Tasks, n_jobs: int | None, threads: int) -> int:
    """How many tasks to run at once. With 1, each task spreads its own work over the threads."""
    if len(tasks) == 1:
        return 1
    per_value = tasks.gram.seconds_per_value
    seconds = [len(task.rows) * (len(task.rows) * per_value + 1e-6) for task in tasks]
    compiled, interpreted = sum(seconds), len(tasks) * _TASK_SECONDS
    if compiled + interpreted < _WORTH_SHARING:
        return 1
    backend, configured = joblib.parallel.get_active_backend(prefer="threads")
    if backend.nesting_level and threading.current_thread() is not threading.main_thread():
        return 1  # In one of joblib's threads, whose siblings are using the other cores.
    if not getattr(backend, "uses_threads", False):
        return int(min(len(tasks), backend.effective_n_jobs(n_jobs or configured or -1)))
    balanced = max(seconds) * threads < compiled
    # A user's own kernel function may not be safe to call from two threads.
    return threads if balanced and compiled > interpreted and is_built_in(tasks.gram.kernel) else 1
