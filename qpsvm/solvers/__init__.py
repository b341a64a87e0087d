"""The solvers, one algorithm a file, and the table of their names."""

from functools import cache
from importlib import import_module

from qpsvm.solvers.base import Solver

__all__ = ["NAMES", "NotInstalledError", "Solver", "get_solver"]

# Name: (module, class). A module is imported when its solver is first used.
_NATIVE = {
    "auto": ("auto", "Auto"),
    "smo": ("smo", "SMO"),
    "platt": ("platt", "Platt"),
    "chunking": ("decomposition", "Chunking"),
    "osuna": ("decomposition", "Osuna"),
    "active_set": ("active_set", "ActiveSet"),
    "interior_point": ("interior_point", "InteriorPoint"),
}
_THROUGH_CVXPY = ("osqp", "ecos", "clarabel")
NAMES = (*_THROUGH_CVXPY, *_NATIVE)


class NotInstalledError(ValueError):
    """The solver is known, but its package is missing."""


def get_solver(solver: str | Solver) -> Solver:
    """The solver of this name, in any case. Every solver that CVXPY has installed is accepted."""
    if isinstance(solver, Solver):
        return solver
    name = str(solver).lower()
    if name in _NATIVE:
        return _native(name)
    from qpsvm.solvers.cvxpy_route import Cvxpy, installed

    if name in installed():
        return Cvxpy(name)
    if name in (*_THROUGH_CVXPY, "daqp"):
        raise NotInstalledError(f"Solver {name!r} is not installed: pip install {name}")
    others = ", ".join(sorted(set(installed()) - set(NAMES)))
    raise ValueError(
        f"Unknown solver {solver!r}. Choose from {', '.join(NAMES)}, or CVXPY's {others}."
    )


@cache
def _native(name: str) -> Solver:
    module, kind = _NATIVE[name]
    found: Solver = getattr(import_module(f"{__name__}.{module}"), kind)()
    return found
