"""Any solver that CVXPY has installed, on the primal or the dual declaration."""

from __future__ import annotations

import functools
import itertools
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Floats
from qpsvm.errors import SolverError, UnsupportedError
from qpsvm.modelling import forms
from qpsvm.modelling.answers import read_variables
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Stop
from qpsvm.solvers.base import Solver


@dataclass(frozen=True)
class _Dialect:
    """One solver's option names, and the settings that suit SVMs."""

    accuracy: float = 1e-9
    """What its tolerances are set to at the usual tol. They scale with tol."""
    tolerances: tuple[str, ...] = ()
    max_iter: str | None = None
    time_limit: str | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    interrupted: Callable[[Any], bool] = lambda result: False
    """Whether the solver caught a Ctrl-C itself, which CVXPY reports as a mere failure."""


_USUAL_TOL = 1e-6
_DIALECTS = {
    "osqp": _Dialect(
        1e-7,
        ("eps_abs", "eps_rel"),
        "max_iter",
        "time_limit",
        {"eps_prim_inf": 1e-12, "eps_dual_inf": 1e-12, "max_iter": 20_000, "polishing": True},
        lambda result: result.info.status == "interrupted",
    ),
    "ecos": _Dialect(
        1e-10,
        ("abstol", "reltol", "feastol"),
        "max_iters",
        interrupted=lambda result: result["info"]["exitFlag"] == -4,
    ),
    "clarabel": _Dialect(
        1e-12, ("tol_gap_abs", "tol_gap_rel", "tol_feas"), "max_iter", "time_limit"
    ),
    "daqp": _Dialect(1e-11, ("primal_tol", "dual_tol", "eta_prox"), "iter_limit"),
    "scs": _Dialect(
        1e-7,
        ("eps_abs", "eps_rel"),
        "max_iters",
        "time_limit_secs",
        interrupted=lambda result: result["info"]["status_val"] == -5,
    ),
    "highs": _Dialect(
        1e-7,
        ("primal_feasibility_tolerance", "dual_feasibility_tolerance"),
        "qp_iteration_limit",
        "time_limit",
    ),
    "piqp": _Dialect(
        1e-10, ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"), "max_iter"
    ),
    "proxqp": _Dialect(1e-9, ("eps_abs", "eps_rel"), "max_iter"),
    "cvxopt": _Dialect(1e-8, ("abstol", "reltol", "feastol"), "max_iters"),
}
_STOPS = {cp.OPTIMAL: Stop.CONVERGED, cp.USER_LIMIT: Stop.ITERATIONS}


class Run(NamedTuple):
    """One answer of a solver, not yet certified."""

    found: Any
    form: str
    stop: Stop
    iterations: int
    seconds: float
    """Inside the solver, failed attempts included."""


@functools.cache
def _turn(process: int) -> threading.Lock:
    """OSQP, ECOS and SCS each save the Ctrl-C handler in one global, so solves take turns."""
    return threading.Lock()


@functools.cache
def installed() -> list[str]:
    """The lower-case names of CVXPY's installed solvers."""
    return [name.lower() for name in cp.installed_solvers()]


@dataclass(frozen=True)
class Cvxpy(Solver):
    """The CVXPY solver `name`. `options` go to it, and override qpsvm's settings."""

    name: str = "osqp"
    options: Mapping[str, Any] = field(default_factory=dict)
    forms = ("dual", "primal")
    takes_coupling = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.lower())

    @property
    def thread_safe(self) -> bool:
        return False

    @property
    def _dialect(self) -> _Dialect:
        return _DIALECTS.get(self.name, _Dialect())

    def takes(self, option: str) -> bool:
        return option in ("max_iter", "time_limit") and bool(getattr(self._dialect, option))

    def preferred_form(self, programme: Programme) -> str:
        primal = self.name == "ecos" or (self.name == "clarabel" and programme.gram.is_linear)
        return "primal" if primal else "dual"

    def solve(self, programme: Programme, request: Request) -> Answer:
        started, gram = time.perf_counter(), programme.gram
        self.check_tol(request.tol)
        forms.check_declarable(gram)
        # A purely conic solver needs a factor, and CVXPY's own can lose a rank.
        factored = request.form == "primal" or gram.is_linear or self.name == "ecos"
        matrix = forms.factor(gram) if factored else forms.kernel_matrix(gram)
        size = float(np.abs(programme.target).max()) or 1.0

        def declare(unit: float) -> Any:
            return _declare(programme, request.form, matrix, factored, unit, size)

        def read(problem: Any, unit: float) -> tuple[Floats, Floats | None, Floats | None] | None:
            alpha, w, _ = read_variables(problem)
            if alpha is None or not np.isfinite(alpha).all():
                return None
            return (
                programme.sign * alpha * unit,
                w * math.sqrt(unit * size) if w is not None and gram.is_linear else None,
                None if programme.coupling is None else size * _coupled(problem),
            )

        run = next(self.runs(request, _units(programme, request.form, size), declare, read))
        (beta, w, z), building = run.found, time.perf_counter() - started - run.seconds
        return Answer(beta, run.stop, run.iterations, w, build_seconds=building, z=z)

    def check_tol(self, tol: float) -> None:
        """Refuse a tolerance that would not reach the solver."""
        if tol < _USUAL_TOL and not (self._dialect.tolerances or self.options):
            raise UnsupportedError(
                f"Solver {self.name!r} cannot obey tol: qpsvm does not know its options. Leave tol "
                f"out, or pass qpsvm.Cvxpy({self.name!r}, options) with its own tolerances."
            )

    def runs(
        self,
        request: Request,
        units: list[float],
        declare: Callable[[float], Any],
        read: Callable[[Any, float], Any],
    ) -> Iterator[Run]:
        """Solve `declare(unit)` in each unit, and yield each answer that `read` finds in it.

        Solvers misjudge badly scaled programmes as infeasible, so there are several units. They
        also throw away a good point that falls short of tight tolerances. Then less is asked.

        Raises:
            SolverError: If no attempt gives an answer.
        """
        failure, seconds, answered = "", 0.0, False
        for unit, slack in itertools.product(units, (1, 1e3)):
            if (failure or answered) and time.perf_counter() >= request.deadline:
                break
            problem = declare(unit)
            try:
                seconds += self._run(problem, replace(request, tol=slack * request.tol))
            except cp.SolverError as error:
                failure = str(error).partition(" Try another")[0].rstrip(".")
                continue
            if (found := read(problem, unit)) is None:
                failure = f"It called the problem {problem.status}"
                continue
            stop = _STOPS.get(problem.status, Stop.STALLED)
            iterations = int(problem.solver_stats.num_iters or 0)
            if stop is Stop.STALLED and iterations >= (request.max_iter or math.inf):
                stop = Stop.ITERATIONS
            if stop is not Stop.CONVERGED and time.perf_counter() >= request.deadline:
                stop = Stop.TIME
            yield Run(found, request.form, stop, iterations, seconds)
            seconds, answered = 0.0, True
        if answered:
            return
        limits = {
            "max_iter": request.max_iter is not None,
            "time_limit": request.deadline < math.inf,
        }
        remedies = "".join(f"raise {name}, " for name, given in limits.items() if given)
        raise SolverError(
            f"{self.name} gave no answer. {failure}: {remedies}scale the features, or use solver "
            "'auto'."
        )

    def verdict(self, problem: Any, request: Request) -> str | None:
        """Solve any CVXPY problem. Returns its status, or None if the solver gave up."""
        try:
            self._run(problem, request)
        except cp.SolverError:
            return None
        return str(problem.status)

    def _run(self, problem: Any, request: Request) -> float:
        """Solve in CVXPY's three steps, to see the solver's raw result. Returns its seconds."""
        options = self._options(request)
        verbose = options.pop("verbose", False)
        try:
            data, chain, inverse = problem.get_problem_data(self.name.upper(), solver_opts=options)
        except cp.SolverError as error:
            raise UnsupportedError(f"{self.name} cannot take this programme. {error}") from None
        with _turn(os.getpid()):
            started = time.perf_counter()
            result = chain.solve_via_data(problem, data, verbose=verbose, solver_opts=options)
            seconds = time.perf_counter() - started
        if self._dialect.interrupted(result):
            raise KeyboardInterrupt
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            problem.unpack_results(result, chain, inverse)
        return seconds

    def _options(self, request: Request) -> dict[str, Any]:
        dialect = self._dialect
        accuracy = min(max(dialect.accuracy * request.tol / _USUAL_TOL, 1e-13), 1e-2)
        options = {**dialect.fixed, **dict.fromkeys(dialect.tolerances, accuracy)}
        if dialect.max_iter and request.max_iter is not None:
            options[dialect.max_iter] = min(request.max_iter, 2**31 - 1)
        if dialect.time_limit and request.deadline < math.inf:
            options[dialect.time_limit] = max(request.deadline - time.perf_counter(), 1e-3)
        return {**options, **self.options}


def _coupled(problem: Any) -> Floats:
    """z: a variable of the primal, and the multiplier of the dual's last equality."""
    z = (
        problem.var_dict["z"].value
        if "z" in problem.var_dict
        else problem.constraints[-1].dual_value
    )
    return np.array(z, float, ndmin=1)


def _units(programme: Programme, form: str, size: float) -> list[float]:
    """Guesses at the size of alpha, best first: the caps, or what the kernel's size implies."""
    by_kernel = size / (float(programme.gram.diagonal().mean()) or 1.0)
    if not programme.is_capped:
        by_ridge = size / float(programme.ridge.mean()) if programme.has_ridge else by_kernel
        guesses = [min(by_kernel, by_ridge), size, by_ridge, math.sqrt(by_kernel * by_ridge)]
        if not programme.has_ridge:  # A margin that is narrow for its data needs huge multipliers.
            guesses += [by_kernel * 1e4**k for k in range(1, 5)]
    else:
        by_cap = float(programme.cap.mean())
        guesses = (
            [by_cap, size, by_kernel]
            if form == "primal"
            else [min(size, by_cap), by_cap, by_kernel]
        )
    return list(dict.fromkeys(guesses))


def _declare(p: Programme, form: str, matrix: Any, factored: bool, unit: float, size: float) -> Any:
    """The declaration with alpha measured in `unit`s and f in `size`s."""
    ratio = unit / size
    scaled = replace(
        p, target=p.target / size, cap=p.cap / unit, ridge=p.ridge * ratio, total=p.total / unit
    )
    if p.coupling is not None:
        scaled = replace(scaled, coupling=p.coupling._replace(q=p.coupling.q / unit))
    if form == "primal":
        return forms.declare_primal(scaled, matrix * math.sqrt(ratio))
    if factored:
        return forms.declare_dual(scaled, matrix * math.sqrt(ratio))
    return forms.declare_dual(scaled, K=matrix * ratio)
