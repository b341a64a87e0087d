"""How many threads the work may use, and one pool of them for compiled loops.

The pool is safe from several threads and after `fork`, which Numba's threading layers are not.
"""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from qpsvm.backend import costs

Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("thread limit", default=None)
_OMP_THREADS = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
"""Read once, as OpenMP does. A local Dask cluster sets it to 1 for its workers, and leaves it."""


@functools.cache
def usable_cores() -> int:
    """The cores this process may use. joblib's workers get their share by NUMBA_NUM_THREADS."""
    import joblib
    import numba

    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


def thread_count(n_jobs: int | None = None) -> int:
    """The threads for `n_jobs`: all that are allowed for None or -1, and one fewer for -2.

    A positive number overrides the limits set for other libraries, but not `limit_threads`.
    """
    limit = _limit.get()
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, limit or usable_cores())
    return max(1, (limit or _allowed_by_environment()) + 1 + (n_jobs or -1))


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Keep the work of this block, BLAS included, to `thread_count(n_jobs)` threads."""
    count = thread_count(n_jobs)
    token = _limit.set(count)
    try:
        with limit_blas(count) if count < usable_cores() else nullcontext():
            yield
    finally:
        _limit.reset(token)


def _allowed_by_environment() -> int:
    """The least that OMP_NUM_THREADS, threadpoolctl and Dask allow."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # Raised outside a task. A task has one of its worker's threads.
            distributed.get_worker()
            return 1
    by_variable = int(_OMP_THREADS) if _OMP_THREADS.isdecimal() else 0
    return min(usable_cores(), by_variable or sys.maxsize, _libraries.users_limit())


class _Libraries:
    """The thread pools of BLAS and OpenMP. A limit on BLAS holds for the whole process."""

    def __init__(self) -> None:
        self._limits: list[int] = []
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    @functools.cached_property
    def _pools(self) -> list[Any]:
        import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS before the search.
        from threadpoolctl import ThreadpoolController

        # SCS brings a BLAS that is built without threads. Its count of 1 is nobody's limit.
        pools = ThreadpoolController().lib_controllers
        return [pool for pool in pools if pool.info().get("threading_layer") != "disabled"]

    def users_limit(self) -> int:
        """The fewest threads that any library has, apart from the limits that `hold` sets."""
        with self._lock:
            own = self._original if self._limits else {}
            counts = (own.get(pool) or pool.num_threads or sys.maxsize for pool in self._pools)
            return int(min(counts, default=sys.maxsize))

    @contextmanager
    def hold(self, count: int) -> Iterator[None]:
        """Limit BLAS. While blocks overlap in several threads, the lowest limit holds."""
        with self._lock:
            if not self._limits:
                blas = (pool for pool in self._pools if pool.user_api == "blas")
                self._original: dict[Any, int] = {pool: pool.num_threads for pool in blas}
            self._limits.append(count)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._limits.remove(count)
                self._apply()

    def _apply(self) -> None:
        for pool, original in self._original.items():
            if pool.num_threads != (wanted := min([original, *self._limits])):
                pool.set_num_threads(wanted)
                # threadpoolctl 3.8 ignores all other threads until then, and one may end last.
                if hasattr(pool, "clear_controlling_thread"):
                    pool.clear_controlling_thread()


_libraries = _Libraries()
limit_blas = _libraries.hold
"""`@limit_blas(1)` suits a loop of small products. NumPy and SciPy each bring a BLAS whose idle
threads spin and take the cores from one another, and a millisecond's work then takes a hundred."""


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but none of its threads."""
    return ThreadPoolExecutor(max(1, usable_cores() - 1), thread_name_prefix="qpsvm")


def spread(
    task: Callable[[int, int], None], size: int, seconds: float, most_threads: int = sys.maxsize
) -> None:
    """Call task(first, last) on ranges that cover range(size), about `seconds` of work in all."""
    threads = min(most_threads, int(seconds / costs.WAKE_THREAD))
    threads = min(threads, thread_count()) if threads > 1 else 1
    count = min(size, threads * (1 + int(seconds / threads / costs.LONGEST_CALL)))
    if count <= 1:
        task(0, size)
        return
    pieces = deque(range(count))  # Its pops are atomic, with or without the GIL.
    # The caller starts first, and sleeps if it ends first. So its piece, the first, is longer.
    lead = int(size * min(0.4, 1.5 * costs.WAKE_THREAD / seconds)) if threads > 1 else 0
    ends = [0, *(lead + (size - lead) * (piece + 1) // count for piece in range(count))]

    def work() -> None:
        token = _limit.set(1) if threads > 1 else None
        try:
            while True:
                try:
                    piece = pieces.popleft()
                except IndexError:
                    return
                task(ends[piece], ends[piece + 1])
        finally:
            if token is not None:
                _limit.reset(token)

    helpers = []
    try:
        with suppress(RuntimeError):  # Once the main thread has returned, pools take no work.
            for _ in range(threads - 1):
                helpers.append(_pool(os.getpid()).submit(work))
        work()
    finally:
        pieces.clear()  # After an interrupt, leave the helpers nothing to start.
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def side_by_side(work: Callable[[int], Result], items: Sequence[int]) -> list[Result]:
    """work(item) for each item. A thread takes the next item whenever it is free."""
    found: dict[int, Result] = {}

    def task(first: int, last: int) -> None:
        found.update({k: work(items[k]) for k in range(first, last)})

    spread(task, len(items), len(items) * costs.LONGEST_CALL)
    return [found[k] for k in range(len(items))]
