"""How this package's inner loops are compiled, and cached on disk."""

import functools
import hashlib
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.resources import files
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# The loops never allocate, so they run without Numba's reference counting (`_nrt`).
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    It may call only `inlined` functions and vector operations, from its own file or `backend/`.
    """
    # Numba watches only the function's own file, and names the cache after the function.
    name, function.__qualname__ = function.__qualname__, f"{function.__qualname__}_{_version()}"
    attempts, lock = _dispatchers(function), threading.Lock()
    current = [next(attempts)]

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        while True:
            used = current[0]
            try:
                return used[0](*arguments)
            except (OSError, EOFError, pickle.UnpicklingError):  # From the cache, before the run.
                with lock:
                    if current[0] is used:
                        if (following := next(attempts, None)) is None:
                            raise
                        current[0] = following

    call.__qualname__ = name
    return cast(Function, call)


def inlined(function: Function) -> Function:
    """Compile a function that only compiled code calls, into its callers."""
    return cast(
        Function, numba.jit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


def _dispatchers(function: Callable[..., Any]) -> Iterator[list[Any]]:
    """What to call after each failure of the disk cache, each in a list of its own."""
    with suppress(RuntimeError, OSError):  # No folder can be written.
        cached = numba.jit(cache=True, **_OPTIONS)(function)
        yield [cached]
        yield [cached]  # If only saving failed, the machine code is in memory.
        cached = numba.jit(cache=True, **_OPTIONS)(function)
        cached.recompile()  # With nothing compiled yet, this only empties the cache.
        yield [cached]
    yield [numba.jit(**_OPTIONS)(function)]


@functools.cache
def _version() -> str:
    """A digest of the source of `backend/`."""
    sources = sorted(
        (f for f in files("qpsvm.backend").iterdir() if f.name.endswith(".py")), key=str
    )
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


@functools.cache
def _say_compiling() -> None:
    print("qpsvm: compiling for this processor, on first use only...", file=sys.stderr)


class _Compiling(event.Listener):  # type: ignore[misc]
    """Explains the pause, and holds Ctrl-C until it ends: LLVM's callbacks would swallow it.

    Numba sends this event only when its disk cache has no entry.
    """

    def __init__(self) -> None:
        self.outermost: Any = None
        self.interrupted = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if not str(dispatcher.py_func.__module__).startswith("qpsvm."):
            return
        _say_compiling()
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self.outermost, self.interrupted = dispatcher, False
            signal.signal(signal.SIGINT, lambda *_: setattr(self, "interrupted", True))

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self.outermost:
            self.outermost = None
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if self.interrupted:
                raise KeyboardInterrupt


event.register("numba:compile", _Compiling())
