"""Running independent jobs, such as class pairs or folds: in turn, or side by side through joblib.

Jobs run in threads, unless `joblib.parallel_config` has named another backend. The threads that
`limit_threads` allows are shared out: those that no job takes go to the jobs' own loops.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from qpsvm.backend import costs
from qpsvm.backend.threads import limit_blas, limit_threads, thread_count

Result = TypeVar("Result")


class Display(Protocol):
    """Shows how far some jobs have come."""

    def show(self, violation: float) -> None:
        """A running solver has reached this KKT violation."""

    def advance(self) -> None:
        """A job has ended."""


@dataclass
class _Watch:
    """What the jobs of one call share with their caller, if they run in its process."""

    display: Display | None = None
    outer: _Watch | None = None
    abandoned: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _Watch, ()  # Other processes draw nothing, and joblib ends them itself.

    def check(self) -> None:
        if self.abandoned:
            raise CancelledError
        if self.outer is not None:
            self.outer.check()


_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)


def checkpoint(violation: float) -> None:
    """Called by solvers at each step. Raises `CancelledError` if nobody awaits the answer."""
    if (watch := _watch.get()) is not None:
        watch.check()
        if watch.display is not None:
            watch.display.show(violation)


def is_displayed() -> bool:
    """Whether `checkpoint` has a use for the violation."""
    return (watch := _watch.get()) is not None and watch.display is not None


def worker_count(n_jobs: int | None, threads: bool = True, seconds: float = math.inf) -> int:
    """How many jobs to run at once, out of `seconds` of work in all.

    `threads` says whether the jobs are safe in threads, and gain from them.
    """
    if seconds < costs.START_WORKERS:
        return 1
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend(prefer="threads")
    if backend.nesting_level and threading.current_thread() is not threading.main_thread():
        return 1  # In one of joblib's threads, whose siblings are using the other cores.
    if not getattr(backend, "uses_threads", False):
        return int(backend.effective_n_jobs(n_jobs or configured or -1))
    return thread_count(n_jobs or get_active_backend()[1]) if threads else 1


def run_jobs(
    jobs: Sequence[Callable[[], Result]],
    workers: int,
    *,
    batch_size: int = 1,
    pre_dispatch: int | str = "2 * n_jobs",
    display: Display | None = None,
) -> list[Result]:
    """Each job's result, in order. An error or Ctrl-C stops running solvers at their next step.

    A batch is pickled as one, so its jobs share one copy of their data. Bind a job's data with
    `partial`: Dask scatters a call's own arguments, and cannot recover those from a lost worker.
    """
    watch, workers = _Watch(display, _watch.get()), min(workers, len(jobs))
    if workers <= 1:
        return _run_batch(jobs, watch, None)
    from joblib.parallel import Parallel, delayed, get_active_backend

    threads = None  # Other processes have limits of their own.
    if getattr(get_active_backend(prefer="threads")[0], "uses_threads", False):
        threads = max(1, thread_count() // workers)
    batches = (jobs[first : first + batch_size] for first in range(0, len(jobs), batch_size))
    calls = (delayed(partial(_run_batch, batch, watch, threads, False))() for batch in batches)
    # Memory-mapped arrays are read-only, which the compiled loops would be compiled again for.
    parallel = Parallel(
        workers, prefer="threads", batch_size=1, pre_dispatch=pre_dispatch, max_nbytes=None,
        return_as="list" if display is None else "generator",
    )  # fmt: skip
    results: list[Result] = []
    try:
        with limit_blas(threads or 1):
            for batch in parallel(calls):
                results += batch
                for _ in batch if display is not None else ():
                    display.advance()  # type: ignore[union-attr]
    finally:
        watch.abandoned = True
    return results


def _run_batch(
    jobs: Sequence[Callable[[], Result]], watch: _Watch, threads: int | None, counts: bool = True
) -> list[Result]:
    results = []
    with ExitStack() as stack:
        stack.callback(_watch.reset, _watch.set(watch))
        if threads is not None:
            stack.enter_context(limit_threads(threads))
        for job in jobs:
            watch.check()
            results.append(job())
            if counts and watch.display is not None:
                watch.display.advance()
    return results
