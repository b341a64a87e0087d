"""One pool of threads for compiled loops. It is safe from several threads and after `fork`."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from typing import Any

_SHORTEST_SHARE = 1e-4  # Seconds. Waking a thread for less work than this does not pay.
_LONGEST_PIECE = 0.05  # Seconds. Python answers Ctrl-C only between pieces.


@functools.cache
def usable_cores() -> int:
    """The cores this process may use. joblib's workers get their share by NUMBA_NUM_THREADS."""
    import joblib
    import numba

    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but none of its threads."""
    return ThreadPoolExecutor(max(1, usable_cores() - 1), thread_name_prefix="qpsvm")


def spread(
    task: Callable[[int, int], None], size: int, seconds: float, threads: int | None = None
) -> None:
    """Call task(first, last) on ranges that cover range(size), about `seconds` of work in all."""
    shares = int(seconds / _SHORTEST_SHARE)
    threads = min(threads or usable_cores(), shares) if shares > 1 else 1
    count = min(size, threads * (1 + int(seconds / threads / _LONGEST_PIECE)))
    if count <= 1:
        task(0, size)
        return
    pieces = iter(range(count))

    def work() -> None:
        for piece in pieces:
            task(size * piece // count, size * (piece + 1) // count)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        deque(pieces, maxlen=0)  # After an interrupt, leave the helpers nothing to start.
        for helper in helpers:
            if not helper.cancel():
                helper.result()


class _OneBlasThread(ContextDecorator):
    """Keeps BLAS to the calling thread, from the first thread that enters to the last that leaves.

    NumPy and SciPy each bring a BLAS whose idle threads spin. In a loop of small products they
    take the cores from one another, and a millisecond's work takes a hundred.
    """

    def __init__(self) -> None:
        self._users = 0
        self._controller: Any = None
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._controller is None:
                import scipy.linalg  # noqa: F401 - loads the second BLAS before the search.
                from threadpoolctl import ThreadpoolController

                self._controller = ThreadpoolController().select(user_api="blas")
            if self._users == 0:
                self._limit = self._controller.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
