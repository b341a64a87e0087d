"""Exact leave-one-out error, refitting only the rows whose absence can change the answer.

Leaving out a row that is not a support vector changes nothing, unless the betas' total depends on
the rows, as in the nu variants. Each other row is removed from the solution on all the rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.backend.threads import limit_blas
from qpsvm.display import Tabular
from qpsvm.problems import Classification, Problem, Regression, Solution
from qpsvm.problems.base import require_problem
from qpsvm.qp.certificate import Status, assess
from qpsvm.studies.decremental import Decremental

_TOL = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Tabular):
    """What each row is predicted to be by the model fitted on all the others."""

    decisions: Floats
    """That model's f at the row, of shape (n,)."""
    predictions: Any
    """Labels, or values in regression, of shape (n,)."""
    error: float
    """Weighted by row: the share misclassified, the mean squared error, or the share outside."""
    refitted: Indices
    """The rows that needed a model of their own."""
    certified: bool
    """Whether every model was certified optimal."""

    def _title(self) -> str:
        return "Leave-one-out"

    def _rows(self) -> list[tuple[str, object]]:
        refitted = f"{len(self.refitted)} of {len(self.predictions)}"
        return [("error", self.error), ("rows refitted", refitted), ("certified", self.certified)]


@limit_blas(1)
def leave_one_out(problem: Problem) -> LeaveOneOut:
    """Predict each row from all the others, with the kernel and the other settings fixed.

    Rows of zero weight do not count, and are predicted by the model on all the rows.
    """
    require_problem(problem, "leave_one_out")
    problem.gram.mercer.require("exact leave-one-out", "Use cross-validation")
    weights = problem.sample_weight
    labels = problem.signs if isinstance(problem, Classification) else np.ones(len(weights))
    if np.unique(labels[weights > 0], return_counts=True)[1].min() < 2:
        raise ValueError("Leave-one-out needs at least two rows, and two of each class.")

    whole = problem.solve(tol=_TOL / 100)
    decisions, certified = whole.decision_function(problem.X), whole.status is Status.OPTIMAL
    refitted = np.flatnonzero(_may_change(whole) & (weights > 0))
    tableau = Decremental.at(problem.programme, whole.point)
    for row in refitted.tolist():
        rest = _without(problem, row)
        f = None if tableau is None else _by_decrement(rest, row, whole, tableau)
        if f is None:
            solution = rest.solve(tol=_TOL, start=whole.beta * (rest.sample_weight > 0))
            f = solution.decision_function(problem.gram.data(np.array([row])))[0]
            certified &= solution.status is Status.OPTIMAL
        decisions[row] = f

    predictions = problem.labels_from(decisions)
    if isinstance(problem, Regression):
        losses = (predictions - problem.y) ** 2
    else:
        losses = predictions != (problem.y if isinstance(problem, Classification) else 1)
    error = float(np.average(losses, weights=weights))
    return LeaveOneOut(decisions, predictions, error, refitted, certified)


def _may_change(whole: Solution) -> Mask:
    p, alpha = whole.problem.programme, np.abs(whole.point.beta)
    # With no free multiplier to hold it, b is the middle of an interval that any row may bound.
    pinned = (np.minimum(alpha, p.cap - alpha) > 1e-6 * alpha.max()).any()
    every_row = bool(p.total.any() or not pinned or whole.status is not Status.OPTIMAL)
    return np.asarray((p.by_row(alpha) > 0) | every_row)


def _without(problem: Problem, row: int) -> Problem:
    weights = problem.sample_weight.copy()
    weights[row] = 0.0
    return problem.with_parameters(sample_weight=weights)


def _by_decrement(rest: Problem, row: int, whole: Solution, tableau: Decremental) -> float | None:
    """f at the row in the optimum of the `rest`, or None unless that is certified."""
    p, start = whole.problem.programme, whole.point
    removed = p.row == row
    beta = tableau.without(np.flatnonzero(removed), rest.programme.total)
    if beta is None:
        return None
    values = tableau.values + p.values(beta - start.beta)
    point = assess(rest.programme, beta[~removed], _TOL, values=values[~removed])
    if point.certificate.status is not Status.OPTIMAL:
        return None
    rest.check_solvable(point)
    return float(values[removed][0] + point.intercept) / rest.decision_scale(point)
