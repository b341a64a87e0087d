"""The conic route, for a declared model that is convex but not piecewise linear-quadratic."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Floats
from qpsvm.errors import (
    InfeasibleError,
    NotConvexError,
    SolverError,
    TooLargeError,
    UnboundedError,
    UnsupportedError,
)
from qpsvm.modelling.conic_certificate import certify
from qpsvm.modelling.declaration import Assignment, Declaration, Explicit
from qpsvm.modelling.standard_form import Pair, StandardForm
from qpsvm.problems import extension
from qpsvm.problems.base import DEFAULT_TOL
from qpsvm.problems.checks import positive
from qpsvm.problems.declared import Declared
from qpsvm.problems.declared_solution import DeclaredSolution
from qpsvm.problems.solution import Report
from qpsvm.qp.certificate import Point, Status
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Request, Stop
from qpsvm.solvers import conic, get_solver
from qpsvm.solvers.base import Solver
from qpsvm.solvers.cvxpy_route import Cvxpy

_MOST_LONG_RUNS = 3  # No more units are tried after so many runs, if the last used every iteration.


class Conic(Declared):
    """A declared model that is solved as a conic programme, on a factor of K."""

    route = "conic"

    def __init__(self, declaration: Declaration, reason: str) -> None:
        self.route_reason = reason
        super().__init__(declaration, declaration.points[declaration.functions[0]].gram)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_explicit", "_form")}

    def reduce(self) -> Programme:
        raise UnsupportedError(f"This model is no quadratic programme: {self.route_reason}.")

    def on_features(self) -> Explicit:
        try:
            return super().on_features()
        except TooLargeError as error:
            raise TooLargeError(
                f"{str(error).partition('. ')[0]}. This model needs the conic route: "
                f"{self.route_reason}. Use fewer rows, or a piecewise linear-quadratic model."
            ) from None
        except NotConvexError as error:
            raise NotConvexError(
                f"{str(error).partition('. ')[0]}. {self._why} Use another kernel, or repair K "
                "with qpsvm.clip_spectrum and use Precomputed()."
            ) from None

    def dual(self) -> Any:
        """The derived conic dual, as a `cvxpy.Problem`. Its optimum is the model's.

        With the model in standard form, min x'P x / 2 + c'x + d subject to b - A x in K, it is

            max  d - b'y - u'P u / 2   s.t.  c + A'y + P u = 0,   y in the dual cone of K.

        The parts of y are named after their cones, such as `inequality` and `exponential`.
        """
        current: Any = self.current()
        dual = current._form.dual()
        return self._issue("dual", dual, current._form.parts_of(dual), current)

    def solve(
        self,
        solver: str | Solver = "auto",
        *,
        form: str | None = None,
        tol: float = DEFAULT_TOL,
        polish: bool = True,
        start: Any = None,
        max_iter: int | None = None,
        time_limit: float | None = None,
        callback: Any = None,
        trace: bool = False,
        cache_size: float = 1000,
        shrinking: bool = True,
        recompute: bool = True,
    ) -> DeclaredSolution:
        """As `Problem.solve`, with one of CVXPY's solvers. "auto" is Clarabel.

        `tol` bounds the relative gap and the residuals. Nothing is polished, cached or shrunk, and
        the certificate is always recomputed.
        """
        if (current := self.current()) is not self:
            given = {k: v for k, v in locals().items() if k not in ("self", "current")}
            return current.solve(**given)  # type: ignore[return-value]
        started, chosen = time.perf_counter(), get_solver(solver)
        sides = ["primal", "dual"] if form is None else [form]
        refused = {"start": start, "callback": callback, "trace": trace or None}
        if name := next((name for name, given in refused.items() if given is not None), None):
            raise UnsupportedError(f"No solver can obey {name} here. {self._why}")
        if not isinstance(chosen := conic.CLARABEL if chosen.name == "auto" else chosen, Cvxpy):
            raise UnsupportedError(
                f"Solver {chosen.name!r} cannot take this model. {self._why} Use solver 'auto'."
            )
        chosen.check_request(sides[0], {"max_iter": max_iter, "time_limit": time_limit})
        seconds = math.inf if time_limit is None else positive(time_limit, "time_limit")
        request = Request(
            positive(tol, "tol"),
            max_iter=None if max_iter is None else math.ceil(positive(max_iter, "max_iter")),
            deadline=started + seconds,
            cache_size=positive(cache_size, "cache_size"),
        )  # fmt: skip
        chosen.check_tol(request.tol)
        try:
            best = self._best(chosen, request, sides, started)
        except UnsupportedError:
            cones = " and ".join(
                sorted({k.name for k in self._form.cones} - {"equality", "inequality"})
            )
            if not cones:
                raise
            raise UnsupportedError(
                f"Solver {chosen.name!r} cannot take this model, which has "
                f"{cones.replace('_', '-')} cones. {self._why} Use solver 'auto'."
            ) from None
        except SolverError:
            self._diagnose(request)
            raise
        if best.status is Status.INACCURATE and not best.report.cut_short:
            self._diagnose(request)
        self.publish(best.assignment)
        outcome = "skipped: the conic route has none" if polish else "off"
        return replace(best, report=replace(best.report, polish=outcome))

    def solution_from(self, solved: Any, tol: float = DEFAULT_TOL) -> DeclaredSolution:
        issued = extension.origin(solved, self._issued)
        if issued and issued.form == "dual" and issued.is_whole_of(solved):
            source = issued.source or self  # It holds both sides, so nothing is solved again.
            if (pair := source._form.read(solved, "dual")) is not None:
                name = solved.solver_stats.solver_name.lower()
                return source._solution(pair, positive(tol, "tol"), name, "dual")
        return super().solution_from(solved, tol)

    def check_solvable(self, point: Point | None = None) -> None:
        """Raise if it is too large, infeasible or unbounded. That can take as long as solving."""
        if (current := self.current()) is not self:
            return current.check_solvable()
        return self._diagnose(Request())

    @property
    def _why(self) -> str:
        return f"The model takes the conic route: {self.route_reason}."

    @cached_property
    def _explicit(self) -> Explicit:
        return self.on_features()

    @cached_property
    def _form(self) -> StandardForm:
        problem = self._explicit.problem
        try:
            return StandardForm(problem.objective, problem.constraints)
        except UnsupportedError:  # CVXPY refuses SCS a model in which it foresees no constraint.
            return StandardForm(problem.objective, [*problem.constraints, cp.Constant(0) <= 1])

    def _best(
        self, solver: Cvxpy, request: Request, sides: list[str], started: float
    ) -> DeclaredSolution:
        """The first answer that is certified, or else the nearest to that."""
        found, iterations, solving, certifying = [], 0, 0.0, 0.0
        for run in conic.runs(solver, self._form, request, sides):
            solved = time.perf_counter()
            solution = self._solution(run.found, request.tol, solver.name, run.form)
            found.append(replace(solution, report=replace(solution.report, stop=run.stop)))
            now = time.perf_counter()
            iterations, solving = iterations + run.iterations, solving + run.seconds
            certifying += now - solved
            limited = run.stop is Stop.ITERATIONS and request.max_iter is not None
            cut_short = limited or run.stop is Stop.TIME
            if solution.status is Status.OPTIMAL or cut_short:
                break
            if run.stop is Stop.ITERATIONS and len(found) >= _MOST_LONG_RUNS:
                break
            if cut_short := now >= request.deadline:
                break
        best = min(found, key=lambda each: each.certificate.kkt_violation)
        report = replace(
            best.report, iterations=iterations, cut_short=cut_short, solve_seconds=solving,
            build_seconds=time.perf_counter() - started - solving - certifying,
            certify_seconds=certifying,
        )  # fmt: skip
        return replace(best, report=report)

    def _solution(self, pair: Pair, tol: float, solver: str, side: str) -> DeclaredSolution:
        """A pair of the standard form, certified against the user's text."""
        assignment, multipliers = self._model(pair)
        prices = list(multipliers.values())
        certificate = certify(self, assignment, prices, self._form, pair, tol, self.mercer)
        return DeclaredSolution(
            self, None, Report(solver, side, certificate),  # type: ignore[arg-type]
            assignment=assignment, multipliers=multipliers, own_certificate=certificate,
        )  # fmt: skip

    def _from_dual(
        self, values: list[Floats], constraints: list[Any], tol: float
    ) -> tuple[Assignment, dict[int, Any], list[Any]]:
        x = -np.ravel(constraints[0].dual_value)
        return *self._model(Pair(x, np.concatenate([x[:0], *values]))), []

    def _model(self, pair: Pair) -> tuple[Assignment, dict[int, Any]]:
        """The user's unknowns, and each constraint's multiplier by its id."""
        form, explicit = self._form, self._explicit
        found = form.unpack(Pair(pair.x, form.into_dual_cone(pair.y)))
        values = dict(found.primal_vars)
        for variable in explicit.problem.variables():
            values[variable.id] = variable.project(values[variable.id])
        pairs = zip(self.constraints, explicit.problem.constraints, strict=True)
        multipliers = {own.id: _shaped(c, found.dual_vars.get(c.id)) for own, c in pairs}
        return explicit.assignment(values), multipliers

    def _diagnose(self, request: Request) -> None:
        """Raise if Clarabel finds a contradiction among the constraints, or an endless descent."""
        form, problem = self._form, self._explicit.problem
        names = [*map(self.declaration.describe, self.constraints), "the objective's domain"]
        groups = [*([c] for c in problem.constraints), problem.objective.expr.domain]
        values = [(variable, variable.value) for variable in self.declaration.variables]
        at_fault = conic.contradiction(groups, request)
        for variable, value in values:
            variable.save_value(value)
        if at_fault:
            raise InfeasibleError.of([names[k] for k in at_fault]) from None
        if (direction := conic.ray(form, request)) is not None:
            moves = form.unpack(Pair(direction, 0 * form.b)).primal_vars
            sizes = {v.name(): float(abs(moves[v.id]).max()) for v in problem.variables()}
            least = 1e-3 * max(sizes.values())
            raise UnboundedError.of([name for name in sizes if sizes[name] > least]) from None


def _shaped(constraint: Any, value: Any) -> Any:
    """A multiplier as CVXPY's `dual_value` has it. A cone with several arguments has a list."""
    if value is None:
        return np.zeros(constraint.shape)
    if len(constraint.dual_variables) == 1:
        return np.reshape(value, constraint.dual_variables[0].shape, order="F")
    own = constraint.copy()
    own.save_dual_value(value)
    return own.dual_value
