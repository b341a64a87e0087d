"""Exact leave-one-out error, refitting only the rows whose absence can change the answer.

Leaving out a row that is not a support vector changes nothing, unless the rest of the programme
depends on it, as the totals do in the nu variants. Each other row is removed by the homotopy.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.backend.threads import limit_blas
from qpsvm.display import Tabular
from qpsvm.errors import UnsupportedError
from qpsvm.kernels.cache import CachedGram
from qpsvm.problems import Problem, Solution
from qpsvm.problems.base import require_problem
from qpsvm.qp.certificate import FEASIBILITY, Status, assess
from qpsvm.qp.programme import Programme
from qpsvm.solvers.path.homotopy import Homotopy

_TOL = 1e-6
_MOST_NEAR = 1500  # Betas at zero in a working set, and as many at their caps.
_MOST_FREE, _MOST_BREAKPOINTS = 4000, 1000
_ROUNDS = 5  # Further working sets for one row, before a solver takes over.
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
    problem.check_variant(
        "leave_one_out",
        "it does not know which of its terms belong to a row. Wrap it in qpsvm.Classifier or "
        "qpsvm.Regressor, and use scikit-learn's LeaveOneOut",
    )
    problem.gram.mercer.require("exact leave-one-out", "Use cross-validation")
    weights = problem.sample_weight
    labels = getattr(problem, "signs", np.ones(len(weights)))
    if np.unique(labels[weights > 0], return_counts=True)[1].min() < 2:
        raise ValueError("Leave-one-out needs at least two rows, and two of each class.")

    whole = problem.solve(tol=_TOL / 100)
    problem.check_predicts(whole.point)
    decisions, certified = whole.decision_function(problem.X), whole.status is Status.OPTIMAL
    refitted, removals = np.flatnonzero(_may_change(whole) & (weights > 0)), _Removals(whole)
    for row in refitted.tolist():
        with _naming(row):
            rest = _without(problem, row)
            if (f := removals.decision(rest, row)) is None:
                solution = rest.solve(tol=_TOL, start=whole.beta * (rest.sample_weight > 0))
                f = solution.decision_function(problem.gram.data(np.array([row])))[0]
                certified &= solution.status is Status.OPTIMAL
        decisions[row] = f

    predictions, y = problem.labels_from(decisions), getattr(problem, "y", None)
    if y is None:
        losses = decisions < 0
    elif hasattr(problem, "classes") or predictions.dtype.kind != "f":
        losses = predictions != y
    else:
        losses = (predictions - y) ** 2
    error = float(np.average(losses, weights=weights))
    return LeaveOneOut(decisions, predictions, error, refitted, certified)


@contextmanager
def _naming(row: int) -> Iterator[None]:
    """Name the row in an error, such as that of a nu which the other rows cannot reach."""
    try:
        yield
    except ValueError as error:
        error.add_note(f"This is the problem without row {row}.")
        raise


def _may_change(whole: Solution) -> Mask:
    problem, p, alpha = whole.problem, whole.problem.programme, np.abs(whole.point.beta)
    support: Mask = p.by_row(alpha) > 0
    # With no free multiplier to hold it, b is the middle of an interval that any row may bound.
    free = np.minimum(alpha, p.cap - alpha) > 1e-6 * alpha.max()
    settled = whole.status is Status.OPTIMAL and all(free[members].any() for members in p.members)
    idle = np.flatnonzero(~support & (problem.sample_weight > 0))
    if settled and not p.total.any() and len(idle):
        # A variant may also tie its rows together in other ways, as by caps of C / n.
        rest, kept = _without(problem, idle[0]).programme, p.row != idle[0]
        names = "cap", "target", "ridge"
        if all(np.array_equal(getattr(rest, name), getattr(p, name)[kept]) for name in names):
            return support
    return np.ones(len(support), bool)


def _without(problem: Problem, row: int) -> Problem:
    weights = problem.sample_weight.copy()
    weights[row] = 0.0
    rest = problem.with_parameters(sample_weight=weights)
    if np.count_nonzero(rest.programme.row == row):
        raise UnsupportedError(
            f"{type(problem).__name__}.reduce() keeps a row whose sample_weight is zero, so no "
            "row can be left out. Multiply its caps by self.sample_weight."
        )
    return rest


class _Removals:
    """Follows the optimum while one row's caps fall to zero (Cauwenberghs and Poggio, 2000)."""

    def __init__(self, whole: Solution) -> None:
        p, gram = whole.problem.programme, whole.problem.programme.gram
        if len(gram) <= _WHOLE_ROWS:
            p = replace(p, gram=CachedGram.whole(gram))
        elif not gram.is_linear:
            p = replace(p, gram=CachedGram(gram, _CACHE_MEGABYTES))
            p.values(whole.point.beta)  # Fills the cache with the support vectors in one pass.
        self.beta, self.values = whole.point.beta, whole.point.sums.dual_values
        free = int(np.count_nonzero((self.beta > p.lower) & (self.beta < p.upper)))
        self.near, self.accuracy = min(50 + free, _MOST_NEAR), whole.certificate.tol / 10
        self.homotopy = self._from(p, self.beta, self.values) if free <= _MOST_FREE else None

    def decision(self, rest: Problem, row: int) -> float | None:
        """f at the row in the optimum of the `rest`, or None unless that is certified."""
        if (homotopy := self.homotopy) is None:
            return None
        p, end = homotopy.programme, rest.programme
        kept, cap, target = p.row != row, np.zeros(len(p)), p.target.copy()
        if not np.array_equal(p.row[kept], end.row) or len(p.total) != len(end.total):
            return None
        cap[kept], target[kept] = end.cap, end.target
        homotopy.aim(cap, target, end.total)
        homotopy.advance(_MOST_BREAKPOINTS)
        beta, values = homotopy.beta * kept, self.values
        moved = beta - self.beta
        for left in range(_ROUNDS, -1, -1):
            values = values + p.values(moved)
            point = assess(end, beta[kept], _TOL, values=values[kept])
            if point.certificate.status is Status.OPTIMAL:
                rest.check_solvable(point)
                return float(values[~kept][0] + point.intercept) / rest.decision_scale(point)
            missed = max(point.certificate.equality, point.certificate.bounds)
            if not left or missed > FEASIBILITY * np.abs(beta).sum():
                break  # A homotopy needs a feasible start.
            # Constraints outside the working set were passed over. One chosen here has them.
            homotopy = self._from(replace(end, gram=p.gram), beta[kept], values[kept])
            homotopy.aim()
            homotopy.advance(_MOST_BREAKPOINTS)
            moved = -beta
            beta[kept] = homotopy.beta
            moved += beta
        return None

    def _from(self, p: Programme, beta: Floats, values: Floats) -> Homotopy:
        residual = p.target - values - p.ridge * beta
        return Homotopy(p, beta, residual, self.accuracy, _MOST_FREE, self.near, self.near)
