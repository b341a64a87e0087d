"""The native route, for a declared model that reduces to the programme."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Floats
from qpsvm.modelling.declaration import Assignment, Declaration
from qpsvm.modelling.dual import derive_dual, multipliers_of, point_of
from qpsvm.modelling.feasibility import check_bounded, check_feasible
from qpsvm.modelling.forms import MAX_FEATURE_VALUES
from qpsvm.modelling.reduction import Reduction
from qpsvm.problems.base import DEFAULT_TOL
from qpsvm.problems.declared import Declared
from qpsvm.problems.declared_solution import DeclaredSolution
from qpsvm.problems.solution import Report, Solution
from qpsvm.qp.certificate import Certificate, Point, Status, losses
from qpsvm.qp.farkas import is_narrow
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Step
from qpsvm.solvers import get_solver
from qpsvm.solvers.base import Solver
from qpsvm.solvers.cvxpy_route import Cvxpy

_FEW_VARIABLES = 100
_TIGHT_CLARABEL = Cvxpy(
    "clarabel", dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-12)
)


class Native(Declared):
    """A declared model that reduces to the programme, and so has every solver."""

    route = "native"

    def __init__(self, declaration: Declaration, reduction: Reduction) -> None:
        self.reduction = reduction
        super().__init__(declaration, reduction.programme.gram)

    def reduce(self) -> Programme:
        return self.reduction.programme

    def dual(self) -> Any:
        """The derived dual: a `cvxpy.Problem` in terms of K, with one variable for each term.

        `terms` says which is which. Its optimum is the model's, in the same units.
        """
        current: Any = self.current()
        multipliers = multipliers_of(current.reduction)
        dual = derive_dual(current.reduction, multipliers)
        return self._issue("dual", dual, [each.variable for each in multipliers], current)

    def _from_dual(
        self, values: list[Floats], constraints: list[Any], tol: float
    ) -> tuple[Assignment, dict[int, Any], list[Any]]:
        r = self.reduction
        balance = [c for c in constraints if isinstance(c, cp.constraints.Equality)]
        point = point_of(r, values, [c.dual_value for c in balance], tol)
        return r.assignment(point), r.multipliers(point), balance

    @property
    def terms(self) -> dict[str, Any]:
        """For each variable of `dual()`, by name, the loss or the constraint that it belongs to."""
        terms = self.reduction.model.terms
        return {
            each.variable.name(): terms[each.term].node for each in multipliers_of(self.reduction)
        }

    def solve(
        self, solver: str | Solver = "auto", *, tol: float = DEFAULT_TOL, **options: Any
    ) -> DeclaredSolution:
        """As `Problem.solve`. A `tol` above the default asks for speed, as an estimator's does:
        by default the native solvers' answers are then neither polished nor recomputed."""
        if (current := self.current()) is not self:
            return current.solve(solver, tol=tol, **options)  # type: ignore[return-value]
        if solver == "auto" and self._suits_interior_point(options):
            solver = _TIGHT_CLARABEL
        quick = get_solver(solver).lands_on_bounds and isinstance(tol, float) and tol > DEFAULT_TOL
        options = {
            "polish": not quick,
            "recompute": not (quick and self.reduction.is_pointwise),
        } | options
        if (callback := options.get("callback")) is not None:
            options["callback"] = lambda step: callback(self._step_in_units(step))
        found = super().solve(solver, tol=tol, **options)
        return self.solution_of(found.point, found.report, found.trace)

    def _suits_interior_point(self, options: dict[str, Any]) -> bool:
        """With a linear kernel and a free variable for each row, a sparse Newton step is cheap,
        and the method of multipliers is slow."""
        p = self.programme
        if p.coupling is None or len(p.coupling.q) <= _FEW_VARIABLES or not is_narrow(p.gram):
            return False
        watched = options.get("trace") or any(
            options.get(k) is not None for k in ("start", "callback")
        )
        return not watched and p.gram.features.size <= MAX_FEATURE_VALUES

    def solution_of(self, point: Point, report: Report, trace: list[Step]) -> DeclaredSolution:
        """The programme's answer in the user's terms, and certified against the user's text."""
        r = self.reduction
        assignment = r.assignment(point)
        self.publish(assignment)
        trace = [self._step_in_units(step) for step in trace]
        return DeclaredSolution(
            self, point, replace(report, unpolished=self._converted(report.unpolished)), trace,
            assignment=assignment, multipliers=r.multipliers(point),
            own_certificate=self._certify(point, assignment),
        )  # fmt: skip

    def check_solvable(self, point: Point | None = None) -> None:
        r = self.reduction
        if point is None:
            self._checked  # noqa: B018
        elif point.certificate.status is Status.INACCURATE:
            check_feasible(r, suspicion=np.abs(point.beta))

    @cached_property
    def _checked(self) -> None:
        r = self.reduction
        if not np.isfinite(r.cap).all():  # With no cap, a non-convex dual can be unbounded.
            self.gram.mercer.require("a constraint or a squared loss", "Use a hinge-like loss")
        check_feasible(r)
        check_bounded(r)

    def _start(self, start: Solution | Floats) -> Floats:
        point = getattr(start, "point", None)
        if point is not None and len(point.beta) == len(self.programme):
            return self.programme.feasible(point.beta)
        if not self.reduction.is_plain:
            raise ValueError("start must be a solution of a model with the same terms and sizes.")
        return super()._start(start)

    def in_units(self, objective: Any) -> Any:
        return self.declaration.sense * (self.reduction.unit * objective + self.reduction.constant)

    def _step_in_units(self, step: Step) -> Step:
        return replace(step, objective=self.in_units(step.objective))

    def _converted(self, own: Certificate, primal: float | None = None) -> Certificate:
        """The programme's certificate in the user's units."""
        r = self.reduction
        outward = self.declaration.sense * 4e-16 * (abs(r.constant) + r.unit * abs(own.dual))
        primal = (self.in_units(own.primal) if primal is None else primal) + outward
        dual = self.in_units(own.dual) - outward
        return replace(own.with_bounds(primal, dual), complementarity=r.unit * own.complementarity)

    def _certify(self, point: Point, assignment: Assignment) -> Certificate:
        """The certificate, with its primal side from the user's own objective and constraints.

        A wrong reduction would still close its own gap. It shows here as a disagreement.
        """
        r, p, own, sense = self.reduction, self.programme, point.certificate, self.declaration.sense
        found = float(np.asarray(assignment(self.objective.expr)).item())
        missed = max(
            (float(v.max(initial=0)) for v in self.declaration.violation(assignment)), default=0.0
        )

        # The programme's objective at the same point. Its dummies' intercept counts as zero.
        real, b = slice(len(r.sign)), point.intercepts
        at_zero = p.group[real] == (p.group[-1] if len(p) > len(r.sign) else -1)
        v = point.shortfall[real] + r.sign * at_zero * b[p.group[real]]
        excess, soft = np.maximum(v[r.hard], 0.0), ~r.hard
        parts = (
            point.squared_norm / 2,
            float(p.total @ b) + (0.0 if point.z is None else float(r.q @ point.z)),
            float(losses(r.cap[soft], r.ridge[soft], v[soft]).sum()),
        )
        rounding = point.objective - own.dual if own.dual < point.objective else 0.0
        size = r.unit * sum(map(abs, parts)) + abs(r.constant)
        terms = float(np.where(r.cap < np.inf, r.cap, 1.0) @ (1 + np.abs(r.target)))
        slack = 1e-7 * size + r.unit * (8 * rounding + 1e-13 * terms)  # The optimum can be zero.
        if point.sums.errors is not None:  # Some of the programme's sums are float32 estimates.
            slack += r.unit * 2 * (float(np.abs(point.beta) @ point.sums.errors) + point.doubt)
        # A variable that stands for a maximum or a sum in the user's text equals it only to tol.
        lifted, alpha = r.hard | (r.term < 0), np.abs(point.beta[real])
        off = np.where(alpha > 0, np.abs(v), v)[lifted].max(initial=0)
        slack += r.unit * 2 * float(off * alpha[lifted].sum())
        allowed = 2 * float((excess * r.size[r.hard]).max(initial=0)) + 1e-3 * own.tol + 1e-9
        agrees = abs(found - self.in_units(sum(parts))) <= slack and missed <= allowed

        # A constraint that is missed by at most tol is charged at twice the largest multiplier.
        price = 2 * float(alpha[r.hard].max(initial=0))
        charge = math.inf if excess.max(initial=0) > 2 * own.tol else price * float(excess.sum())
        worse = max(sense * found, sense * self.in_units(sum(parts)))
        if missed == 0 and point.sums.errors is None:  # A feasible point of the user's own model.
            worse, charge = sense * found, 0.0
        widening = charge + point.sums.drift + point.doubt + point.sums.rounding
        primal = sense * (worse + r.unit * widening + 1e-15 * size)
        converted = replace(self._converted(own, primal), primal_feasibility=missed)
        if agrees:
            return converted
        disagreement = max(
            missed, abs(found - self.in_units(sum(parts))) / (size or 1.0), 2 * own.tol
        )
        return replace(converted, status=Status.INACCURATE, kkt_violation=disagreement)
