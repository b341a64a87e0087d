"""Routes, each a solver on a form at a tolerance, and how one is run and timed fairly."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numba.core.event import install_timer

from qpsvm.errors import (
    InfeasibleError,
    NotConvexError,
    NotSeparableError,
    TooLargeError,
    UnboundedError,
    UnsupportedError,
)
from qpsvm.problems import Problem, Solution
from qpsvm.problems.checks import positive
from qpsvm.qp.certificate import Status
from qpsvm.qp.run import Stop
from qpsvm.solvers import NotInstalledError, Solver, get_solver
from qpsvm.studies.subsets import subset, weighted_rows

DEFAULT_SOLVERS = ("osqp", "ecos", "clarabel", "smo")
FORMS = ("primal", "dual")
CERTIFIED = ("optimal", "stationary")
_WARM_UP_ROWS = 30
_PILOT_ROWS = 200  # The smallest trial run is about this size.
_MEASURABLE = 0.3  # Seconds. A shorter trial run is too noisy to refuse a route on.


@dataclass(frozen=True)
class Route:
    """One way to solve a problem. If it cannot be taken, `solver` is None and `obstacle` why."""

    name: str
    form: str
    tol: float
    solver: Solver | None
    obstacle: str = ""


@dataclass(frozen=True)
class Outcome:
    """What came of a route."""

    route: Route
    status: str
    """The certificate's status, or "skipped", "failed" or "unfinished" (out of time)."""
    solution: Solution | None = None
    note: str = ""


def plan(solvers: Any, forms: Any, tol: Any) -> list[Route]:
    """Every route that the arguments allow. Each is one value or several; None is the default."""
    forms = FORMS if forms is None else _several(forms, "forms")
    if unknown := [form for form in forms if form not in FORMS]:
        raise ValueError(f"Unknown form {unknown[0]!r}. Choose from 'primal' and 'dual'.")
    tolerances = [positive(each, "tol") for each in _several(tol, "tol")]
    routes: list[Route] = []
    names: list[str] = []
    for given in DEFAULT_SOLVERS if solvers is None else _several(solvers, "solvers"):
        try:
            solver = get_solver(given)
        except NotInstalledError as error:
            routes += [
                Route(given.lower(), form, tolerances[0], None, str(error)) for form in forms
            ]
            continue
        names.append(solver.name)
        repeats = names.count(solver.name)
        name = solver.name if repeats == 1 else f"{solver.name} ({repeats})"
        if offered := [form for form in forms if form in solver.forms]:
            routes += [Route(name, form, each, solver) for form in offered for each in tolerances]
        else:
            lack = f"Solver {solver.name!r} has no form {forms[0]!r}."
            routes.append(Route(name, forms[0], tolerances[0], None, lack))
    if not any(route.solver for route in routes):
        raise UnsupportedError(routes[0].obstacle)
    return routes


def take(problem: Problem, route: Route, time_limit: float | None, polish: bool) -> Outcome:
    """Run a route. Whatever goes wrong with its solver is an outcome, and is not raised."""
    if route.solver is None:
        return Outcome(route, "skipped", note=route.obstacle)
    try:
        _rehearse(problem, route, time_limit)
        solution = _solve_compiled(problem, route, time_limit, polish)
    except (InfeasibleError, NotSeparableError, UnboundedError):
        raise
    except (NotConvexError, TooLargeError, UnsupportedError) as error:
        return Outcome(route, "skipped", note=str(error))
    except Exception as error:
        return Outcome(route, "failed", note=f"{type(error).__name__}: {error}")
    stop = solution.report.stop
    if solution.status is not Status.INACCURATE:
        return Outcome(route, solution.status.value, solution)
    status = "unfinished" if stop is Stop.TIME else solution.status.value
    return Outcome(route, status, solution, f"Not certified; the solver's own word: {stop}.")


def _solve(problem: Problem, route: Route, time_limit: float | None, polish: bool) -> Solution:
    assert route.solver is not None
    limit = time_limit if route.solver.takes("time_limit") else None  # Else `_rehearse` keeps it.
    return problem.solve(
        route.solver, form=route.form, tol=route.tol, time_limit=limit, polish=polish
    )


def _solve_compiled(
    problem: Problem, route: Route, time_limit: float | None, polish: bool
) -> Solution:
    """Solve, and solve again if compiling or loading machine code took part of the time."""
    compiling: list[float] = []
    with install_timer("numba:compiler_lock", compiling.append):
        solution = _solve(problem, route, time_limit, polish)
    if sum(compiling) > 0.05 * solution.report.seconds:
        return _solve(problem, route, time_limit, polish)
    return solution


def _rehearse(problem: Problem, route: Route, time_limit: float | None) -> None:
    """Load what the route needs, and raise `TooLargeError` if it would overrun the time limit.

    A solver that takes no time limit, or has no steps to stop at, is timed on samples that double
    in size, and the time is carried forward to the full size. Only a long run's own growth is
    trusted. CVXPY's solvers are among these: no limit covers their declaration. The samples of a
    declared model are those of its stand-in.
    """
    assert route.solver is not None
    stops = route.solver.takes("time_limit") and route.solver.takes("callback")
    if not stops:
        from qpsvm.modelling.forms import check_declarable
        from qpsvm.solvers.cvxpy_route import Cvxpy

        if isinstance(route.solver, Cvxpy):  # Its samples would be slow, and of no use.
            check_declarable(problem.gram)
    problem = problem.stand_in()
    previous, n = _trial_seconds(problem, _WARM_UP_ROWS, route, 1.0, True), weighted_rows(problem)
    if stops or time_limit is None:
        return
    for halvings in range(int(math.log2(n / _PILOT_ROWS)), 0, -1):
        size = n >> halvings
        seconds = _trial_seconds(problem, size, route, time_limit, polish=False)
        growth = 2.0 if problem.gram.is_linear else 4.0  # That of the declaration's size.
        if seconds > time_limit / 10:
            growth = min(max(growth, seconds / previous), 8.0)
        if seconds > _MEASURABLE and (expected := seconds * growth**halvings) > time_limit:
            raise TooLargeError(
                f"Would take about {float(f'{expected:.2g}'):,g} s or more, judging by {size:,} "
                f"of the rows; the time limit is {time_limit:g} s."
            )
        previous = seconds


def _trial_seconds(
    problem: Problem, size: int, route: Route, time_limit: float, polish: bool
) -> float:
    started = time.perf_counter()
    with contextlib.suppress(Exception):  # A sample can be unsolvable where the whole is not.
        _solve(subset(problem, size), route, time_limit, polish)
    return time.perf_counter() - started


def _several(values: Any, name: str) -> list[Any]:
    many = isinstance(values, Iterable) and not isinstance(values, str)
    if not (found := list(values) if many else [values]):
        raise ValueError(f"{name} is empty: give at least one.")
    return found
