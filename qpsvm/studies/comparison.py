"""One problem, solved in every form by every solver, in one table."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.problems import Problem, Solution
from qpsvm.problems.base import require_problem
from qpsvm.problems.checks import positive
from qpsvm.solvers import Solver
from qpsvm.studies.routes import CERTIFIED, Outcome, plan, take
from qpsvm.studies.tables import Column, Results

_MAIN = (
    Column("status", "status"),
    Column("objective", "objective", ".10g"),
    Column("gap", "gap", ".1e"),
    Column("support_vectors", "SVs", "d"),
    Column("seconds", "time (s)", ".4f"),
    Column("difference", "max diff", ".1e"),
)
_OWN = (
    Column("own_status", "own status"),
    Column("own_objective", "own objective", ".10g"),
    Column("own_gap", "own gap", ".1e"),
    Column("own_violation", "own violation", ".1e"),
    Column("polish", "polish"),
)
_COST = (
    Column("build_seconds", "build (s)", ".4f"),
    Column("solve_seconds", "solve (s)", ".4f"),
    Column("polish_seconds", "polish (s)", ".4f"),
    Column("iterations", "iterations", ",d"),
    Column("kernel_evaluations", "kernel values", ",d"),
)


@dataclass(frozen=True)
class Row:
    """One route's result. Where it gave no answer, the numbers are None and `note` says why."""

    form: str
    solver: str
    tol: float
    status: str
    """The certificate's status, or "skipped", "failed" or "unfinished" (out of time)."""
    objective: float | None = None
    """The dual objective; for a declared model, the user's own."""
    gap: float | None = None
    """The relative duality gap."""
    support_vectors: int | None = None
    seconds: float | None = None
    """Building, solving, certifying and polishing."""
    difference: float | None = None
    """max |f(x_i) - g(x_i)| over the training rows, where g is the best certified answer."""
    own_status: str | None = None
    """The `own_` fields describe the solver's answer before polishing."""
    own_objective: float | None = None
    own_gap: float | None = None
    own_violation: float | None = None
    polish: str | None = None
    build_seconds: float | None = None
    solve_seconds: float | None = None
    certify_seconds: float | None = None
    polish_seconds: float | None = None
    iterations: int | None = None
    kernel_evaluations: int | None = None
    note: str = ""
    solution: Solution | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, repr=False)
class Comparison(Results):
    """The `rows` of a comparison, and whether they `agree`."""

    problem: Problem
    rows: list[Row]
    allowance: float
    """The largest difference in decision values that counts as agreement."""

    @property
    def agree(self) -> bool:
        """Whether no solver failed, an answer is certified, and all are within `allowance` of it.

        Routes that were skipped or ran out of time are left out.
        """
        return bool(self._with(*CERTIFIED)) and not self._with("failed") and not self._outliers()

    @property
    def verdict(self) -> str:
        """The conclusion, in a sentence or two."""
        answers, certified = self._with(*CERTIFIED, "inaccurate"), self._with(*CERTIFIED)
        largest = max((row.difference or 0.0 for row in answers), default=0.0)
        measure = f"by at most {largest:.1e} (allowed: {self.allowance:.1e})"
        if not certified:
            text = "No agreement: no route gave a certified answer."
        elif outliers := self._outliers():
            text = (
                f"The routes do not agree: the decision values of {self._names(outliers)} differ "
                f"from the best answer's {measure.replace('at most', 'up to')}."
            )
            if len(certified) == len(answers) and _same_objectives(answers):
                text += " All are certified with one objective, so the optimum may not be unique."
        elif failed := self._with("failed"):
            text = f"No full agreement: {self._names(failed)} failed."
            text += f" The other routes differ {measure}." * (len(answers) > 1)
        elif len(answers) == 1:
            text = f"Only {self._names(answers)} answered, so its certificate is the only check."
        else:
            text = f"All {len(answers)} answers agree: decision values differ {measure}."
        counts = {"inaccurate": "Not certified", "skipped": "Skipped", "unfinished": "Out of time"}
        for status, label in counts.items():
            text += f" {label}: {len(self._with(status))}." * bool(self._with(status))
        return text

    def records(self) -> list[dict[str, Any]]:
        keys = [each.name for each in fields(Row) if each.name != "solution"]
        return [{key: getattr(row, key) for key in keys} for row in self.rows]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the solutions, ready for strict JSON: NaN and infinity become None."""
        rows = [
            {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in r.items()}
            for r in self.records()
        ]
        return {
            "problem": self._title(),
            "agree": self.agree,
            "verdict": self.verdict,
            "allowance": self.allowance,
            "rows": rows,
        }

    def _with(self, *statuses: str) -> list[Row]:
        return [row for row in self.rows if row.status in statuses]

    def _outliers(self) -> list[Row]:
        answers = self._with(*CERTIFIED, "inaccurate")
        return [row for row in answers if not (row.difference or 0.0) <= self.allowance]

    def _several_tolerances(self) -> bool:
        return len({row.tol for row in self.rows}) > 1

    def _names(self, rows: list[Row]) -> str:
        tol = " at {:g}" * self._several_tolerances()
        return ", ".join(f"{row.solver} {row.form}{tol.format(row.tol)}" for row in rows)

    def _title(self) -> str:
        return self.problem.describe()

    def _keys(self) -> tuple[Column, ...]:
        tol = (Column("tol", "tol", "g"),) * self._several_tolerances()
        return Column("form", "form"), Column("solver", "solver"), *tol

    def _columns(self, details: bool) -> Sequence[Column]:
        return self._keys() + _MAIN + (_OWN + _COST) * details

    def _panels(self, details: bool) -> list[Sequence[Column]]:
        return [self._keys() + panel for panel in ((_MAIN, _OWN, _COST) if details else (_MAIN,))]

    def _notes(self) -> list[str]:
        notes = dict.fromkeys(row.note for row in self.rows if row.note)
        lines = [f"{self._names([r for r in self.rows if r.note == n])}: {n}" for n in notes]
        return [*lines, self.verdict]


def compare(
    problem: Problem,
    solvers: str | Solver | Iterable[str | Solver] | None = None,
    *,
    forms: str | Iterable[str] | None = None,
    tol: float | Iterable[float] = 1e-6,
    time_limit: float | None = 20.0,
    polish: bool = True,
) -> Comparison:
    """Solve the problem by several routes, and compare their certificates and decision values.

    Args:
        problem: Any variant or declared model. One with no solution raises `NotSeparableError`,
            `InfeasibleError` or `UnboundedError`.
        solvers: Names or solver objects. By default OSQP, ECOS, Clarabel and SMO.
        forms: "primal", "dual", or by default each that a solver has.
        tol: The KKT violation allowed. With several, each route runs at each.
        time_limit: Seconds for each route, or None. One that cannot be interrupted, as through
            CVXPY, is skipped if it is expected to overrun.
        polish: Whether to polish each answer. The solver's own is shown either way.

    Answers agree if their decision values on the training rows, for every function and output,
    differ by at most max(1e-4, 20 tol) times the size of f. Times leave out loading and compiling.
    """
    require_problem(problem, "compare")
    routes = plan(solvers, forms, tol)
    limit = None if time_limit is None else positive(time_limit, "time_limit")
    problem = problem.current()
    if getattr(problem, "route", None) != "conic":  # There it costs a solve, with no time limit.
        problem.check_solvable()
    outcomes = [take(problem, route, limit, polish) for route in routes]

    solutions = [outcome.solution for outcome in outcomes if outcome.solution is not None]
    if not solutions:
        return Comparison(problem, [as_row(outcome) for outcome in outcomes], 0.0)
    best = min(solutions, key=_doubt)
    reference = best.fitted_values()
    values = np.concatenate(reference)
    differences = {
        s: float(np.abs(np.concatenate(s.fitted_values()) - values).max()) for s in solutions
    }
    rows = [as_row(o, None if o.solution is None else differences[o.solution]) for o in outcomes]
    return Comparison(problem, rows, _allowance(best, reference, max(r.tol for r in routes)))


def _allowance(best: Solution, values: list[Floats], tol: float) -> float:
    """A share of the size of f, or the level below which f is only the solver's noise."""
    if (point := best.point) is None:  # A conic solver's accuracy is absolute.
        least, noise = min(1.0, max(float(np.abs(each).max()) for each in values)), tol
    else:
        p = best.problem.programme
        least, noise = p.scale(point.intercepts), 4 * p.zero_level(point.beta)
    size = max(least, *(float(np.ptp(each)) / 2 for each in values))
    return float(max(max(1e-4, 20 * tol) * size, noise))


def as_row(outcome: Outcome, difference: float | None = None) -> Row:
    """An outcome as a line of the table."""
    route, solution = outcome.route, outcome.solution
    if solution is None:
        return Row(route.form, route.name, route.tol, outcome.status, note=outcome.note)
    report, own = solution.report, solution.report.unpolished
    support = None if solution.point is None else len(solution.support)
    return Row(
        route.form, route.name, route.tol, outcome.status, float(solution.objective),
        float(solution.certificate.relative_gap), support, report.seconds, difference,
        own.status.value, float(own.dual), float(own.relative_gap), float(own.kkt_violation),
        report.polish, report.build_seconds, report.solve_seconds, report.certify_seconds,
        report.polish_seconds, int(report.iterations), int(report.kernel_evaluations),
        outcome.note, solution,
    )  # fmt: skip


def _same_objectives(rows: list[Row]) -> bool:
    return all(math.isclose(r.objective or 0, rows[0].objective or 0, rel_tol=1e-8) for r in rows)


def _doubt(solution: Solution) -> tuple[bool, float]:
    """Orders answers from the best: by gap or, where K is not convex, by objective."""
    gap = solution.certificate.relative_gap
    if math.isnan(gap):
        gap = math.inf if solution.point is None else -solution.point.objective
    return solution.status not in CERTIFIED, gap
