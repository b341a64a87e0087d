"""A `primal()` or `dual()` that the user has solved, and perhaps extended first."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Floats
from qpsvm.errors import SolverError
from qpsvm.modelling.conic_certificate import certify
from qpsvm.modelling.expressions import evaluate
from qpsvm.modelling.standard_form import Pair, StandardForm
from qpsvm.qp.certificate import Certificate, Status
from qpsvm.qp.run import Request, Stop
from qpsvm.solvers import conic


class Issued(NamedTuple):
    """How to recognise a CVXPY problem that was handed out: by the ids of its parts."""

    form: str
    variables: list[int]
    """Those that were made for it."""
    objective: int
    constraints: list[int]
    source: Any = None
    """The problem that it speaks of, if a `cvxpy.Parameter` had changed."""

    @classmethod
    def of(cls, form: str, problem: Any, variables: list[Any], source: Any = None) -> Issued:
        ids = [[part.id for part in parts] for parts in (variables, problem.constraints)]
        return cls(form, ids[0], getattr(problem.objective.expr, "id", -1), ids[1], source)

    def is_whole_of(self, solved: Any) -> bool:
        """Whether nothing was added or taken away."""
        same = [constraint.id for constraint in solved.constraints] == self.constraints
        return same and getattr(solved.objective.expr, "id", None) == self.objective

    def last_constraints(self, solved: Any, count: int) -> list[Any]:
        """Those of its last `count` constraints that `solved` has, once their order is checked."""
        if solved.constraints[0].id != self.constraints[0]:
            raise ValueError("Keep the original constraints first, and add your own after them.")
        return [c for c in solved.constraints if c.id in self.constraints[::-1][:count]]


def origin(solved: Any, issued: list[Issued]) -> Issued | None:
    """The one that `solved` is, or extends."""
    if not isinstance(solved, cp.Problem):
        raise TypeError(f"solution_from takes a solved cvxpy.Problem, not {type(solved).__name__}.")
    ids = {variable.id for variable in solved.variables()}
    return next((each for each in issued if ids.issuperset(each.variables)), None)


def values_of(solved: Any) -> dict[int, Floats]:
    """Each variable's value by its id, moved into its own bounds."""
    variables = solved.variables()
    if solved.status not in cp.settings.SOLUTION_PRESENT or any(v.value is None for v in variables):
        raise ValueError(
            f"Expected a problem that has a solution. Found the status {solved.status}."
        )
    return {variable.id: variable.project(variable.value) for variable in variables}


def objective_of(solved: Any) -> float:
    """The objective at the variables' values."""
    values = values_of(solved)
    with np.errstate(all="ignore"):
        return float(np.asarray(evaluate(solved.objective.expr, lambda v: values[v.id])).item())


def certify_solved(
    solved: Any, tol: float, mercer: str, sense: float = 1.0, priced: list[Any] | None = None
) -> Certificate:
    """Judge a solved problem's values against that problem itself, which is left as it is.

    CVXPY drops the multipliers of the cones that it makes, so the other bound comes from solving
    the standard form again. `primal` is the upper bound, unless the model's `sense` is -1.

    The `priced` equalities go into the objective at their own multipliers. The bound is then tight
    only if those are right too: in a dual, they are the model's intercepts.
    """
    values, own_sense = (
        values_of(solved),
        1.0 if isinstance(solved.objective, cp.Minimize) else -1.0,
    )
    prices = {c.id: c.dual_value for c in priced or ()}
    terms = (own_sense * cp.sum(cp.multiply(prices[c.id], c.expr)) for c in priced or ())
    form = StandardForm(
        type(solved.objective)(sum(terms, solved.objective.expr)),
        [c for c in solved.constraints if c.id not in prices],
    )

    def value(expression: Any) -> Any:
        return evaluate(expression, lambda variable: values[variable.id])

    def judged(pair: Pair) -> Certificate:
        found = form.unpack(pair).dual_vars | prices
        multipliers = [found.get(c.id, 0.0) for c in solved.constraints]
        return certify(solved, value, multipliers, form, pair, tol, mercer)

    found = []
    try:
        for run in conic.runs(conic.CLARABEL, form, Request(tol), ["primal", "dual"]):
            found.append(last := judged(run.found))
            settled = run.stop is Stop.CONVERGED and last.stationarity <= tol
            if settled or last.status is Status.OPTIMAL:
                break
    except SolverError:
        found.append(judged(Pair(0 * form.c, 0 * form.b)))
    best = min(found, key=lambda each: each.kkt_violation)
    return best if own_sense == sense else replace(best, primal=best.dual, dual=best.primal)
