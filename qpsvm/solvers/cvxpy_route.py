"""Any solver that CVXPY has installed, on the primal or the dual declaration."""

from __future__ import annotations

import functools
import math
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm import formulations
from qpsvm.errors import SolverError
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Stop
from qpsvm.solvers.base import Solver


@dataclass(frozen=True)
class _Dialect:
    """One solver's option names, and the settings that suit SVMs."""

    accuracy: float = 1e-9
    """What its tolerances are set to when tol is 1e-6. They scale with tol."""
    tolerances: tuple[str, ...] = ()
    max_iter: str | None = None
    time_limit: str | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)


_DIALECTS = {
    "osqp": _Dialect(
        1e-7,
        ("eps_abs", "eps_rel"),
        "max_iter",
        "time_limit",
        {"eps_prim_inf": 1e-12, "eps_dual_inf": 1e-12, "max_iter": 20_000, "polishing": True},
    ),
    "ecos": _Dialect(1e-10, ("abstol", "reltol", "feastol"), "max_iters"),
    "clarabel": _Dialect(
        1e-12, ("tol_gap_abs", "tol_gap_rel", "tol_feas"), "max_iter", "time_limit"
    ),
}
_STOPS = {cp.OPTIMAL: Stop.CONVERGED, cp.USER_LIMIT: Stop.ITERATIONS}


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

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.lower())

    def preferred_form(self, programme: Programme) -> str:
        primal = self.name == "ecos" or (self.name == "clarabel" and programme.gram.is_linear)
        return "primal" if primal else "dual"

    def solve(self, programme: Programme, request: Request) -> Answer:
        started, gram = time.perf_counter(), programme.gram
        formulations.check_declarable(gram)
        # A purely conic solver needs a factor, and CVXPY's own can lose a rank.
        factored = request.form == "primal" or gram.is_linear or self.name == "ecos"
        matrix = formulations.factor(gram)[0] if factored else formulations.kernel_matrix(gram)

        # Solvers misjudge badly scaled programmes as infeasible. Then try other units.
        size, failure = float(np.abs(programme.target).max()) or 1.0, ""
        for unit in _units(programme, request.form, size):
            problem = _declare(programme, request.form, matrix, factored, unit, size)
            declared = time.perf_counter()
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Solution may be inaccurate")
                    problem.solve(solver=self.name.upper(), **self._options(request))
            except cp.SolverError as error:
                failure = str(error)
                continue
            alpha, w, _ = formulations.read(problem)
            if problem.status not in cp.settings.SOLUTION_PRESENT or not _usable(alpha):
                failure = f"It called the problem {problem.status}."
                continue
            stop = _STOPS.get(problem.status, Stop.STALLED)
            if stop is not Stop.CONVERGED and time.perf_counter() >= request.deadline:
                stop = Stop.TIME
            return Answer(
                programme.sign * alpha * unit,
                stop,
                int(problem.solver_stats.num_iters or 0),
                w * math.sqrt(unit * size) if w is not None and gram.is_linear else None,
                build_seconds=declared - started + problem.compilation_time,
            )
        raise SolverError(
            f"{self.name} gave no answer; scale the features or use 'auto'. {failure}"
        )

    def _options(self, request: Request) -> dict[str, Any]:
        dialect = _DIALECTS.get(self.name, _Dialect())
        accuracy = min(max(dialect.accuracy * request.tol / 1e-6, 1e-13), 1e-2)
        options = {**dialect.fixed, **dict.fromkeys(dialect.tolerances, accuracy)}
        if dialect.max_iter and request.max_iter is not None:
            options[dialect.max_iter] = request.max_iter
        if dialect.time_limit and request.deadline < math.inf:
            options[dialect.time_limit] = max(request.deadline - time.perf_counter(), 1e-3)
        return {**options, **self.options}


def _usable(alpha: Any) -> bool:
    return alpha is not None and bool(np.isfinite(alpha).all())


def _units(programme: Programme, form: str, size: float) -> list[float]:
    """Guesses at the size of alpha, best first: the caps, or what the kernel's size implies."""
    by_kernel = size / (float(programme.gram.diagonal().mean()) or 1.0)
    if not programme.is_capped:
        guesses = [
            min(by_kernel, size / programme.ridge.mean()) if programme.has_ridge else by_kernel,
            size,
        ]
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
    if form == "primal":
        return formulations.declare_primal(scaled, matrix * math.sqrt(ratio))
    if factored:
        return formulations.declare_dual(scaled, matrix * math.sqrt(ratio))
    return formulations.declare_dual(scaled, K=matrix * ratio)
