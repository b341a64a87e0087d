"""How this package's inner loops are compiled."""

import functools
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# The loops never allocate, so they run without Numba's reference counting (`_nrt`).
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    The cache watches only the function's own file: after editing `simd.py`, delete `__pycache__`.
    """
    try:
        return cast(Function, numba.jit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no writable folder.
        return cast(Function, numba.jit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function that only compiled code calls, into its callers."""
    return cast(
        Function, numba.jit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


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
