"""How this package's inner loops are compiled."""

import functools
import sys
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


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause. Numba sends this event only when its disk cache has no entry."""

    def on_start(self, started: Any) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("qpsvm."):
            _say_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
