"""Exact leave-one-out error, refitting only the rows whose absence can change the answer.

Leaving out a row that is not a support vector changes nothing, unless the betas' total depends on
the rows, as in the nu variants. Each other row is removed from the solution on all the rows.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.backend.threads import limit_blas
from qpsvm.display import Tabular
from qpsvm.kernels.cache import CachedGram
from qpsvm.problems import Classification, Problem, Regression, Solution
from qpsvm.problems.base import require_problem
from qpsvm.qp.certificate import Status, assess
from qpsvm.solvers.path.homotopy import Homotopy

_TOL = 1e-6
_MOST_NEAR = 1500  # Betas at zero in a working set, and as many at their caps.
_MOST_FREE, _MOST_BREAKPOINTS = 4000, 1000
_WHOLE_ROWS, _CACHE_MEGABYTES = 2000, 300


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
    removals = _Removals(whole)
    for row in refitted.tolist():
        rest = _without(problem, row)
        if (f := removals.decision(rest, row)) is None:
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


class _Removals:
    """Follows the optimum while one row's caps fall to zero (Cauwenberghs and Poggio, 2000)."""

    def __init__(self, whole: Solution) -> None:
        p, gram = whole.problem.programme, whole.problem.programme.gram
        if len(gram) <= _WHOLE_ROWS:
            p = replace(p, gram=CachedGram.whole(gram))
        elif not gram.is_linear:
            p = replace(p, gram=CachedGram(gram, _CACHE_MEGABYTES))
        self.beta, self.values = whole.point.beta, whole.point.sums.dual_values
        free = int(np.count_nonzero((self.beta > p.lower) & (self.beta < p.upper)))
        # A small working set serves most rows. The large one is made if a row needs it.
        self.sizes = sorted({min(50 + free, _MOST_NEAR), _MOST_NEAR}) if free <= _MOST_FREE else []
        residual = p.target - self.values - p.ridge * self.beta
        accuracy = whole.certificate.tol / 10
        self.homotopy = functools.cache(
            lambda near: Homotopy(p, self.beta, residual, accuracy, _MOST_FREE, near, near)
        )

    def decision(self, rest: Problem, row: int) -> float | None:
        """f at the row in the optimum of the `rest`, or None unless that is certified."""
        for homotopy in map(self.homotopy, self.sizes):
            p = homotopy.programme
            kept = p.row != row
            if np.count_nonzero(kept) != len(rest.programme):  # The variant ties rows together.
                break
            homotopy.aim(cap=np.where(kept, p.cap, 0.0), total=rest.programme.total)
            homotopy.advance(_MOST_BREAKPOINTS)
            beta = homotopy.beta * kept
            values = self.values + p.values(beta - self.beta)
            point = assess(rest.programme, beta[kept], _TOL, values=values[kept])
            if point.certificate.status is Status.OPTIMAL:
                rest.check_solvable(point)
                return float(values[~kept][0] + point.intercept) / rest.decision_scale(point)
        return None
