"""Two-dimensional views of feature space, computed from the kernel alone."""

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.problems import Problem, Solution
from qpsvm.teaching.rows import evenly

_LANDMARKS = 200  # The directions of most spread are estimated from this many rows.


def decisions(solution: Solution, rows: Indices) -> Floats:
    """f at training rows, whatever the kernel."""
    problem, point = solution.problem, solution.point
    values = np.zeros(len(problem.gram))
    values[problem.programme.row] = point.values + point.intercepts.mean()
    return np.asarray(values[rows] / problem.decision_scale(point))


def along_hyperplane(solution: Solution, rows: Indices) -> tuple[Floats, float, str, str]:
    """Places for the rows, of shape (m, 2); the x of f = 1; and the labels of both axes.

    x is f / |w|, the true signed distance from the hyperplane. y is the direction of most spread
    among those perpendicular to w. The two are orthonormal, so this is a true projection.
    """
    return across(solution.problem, rows, decisions(solution, rows), solution.margin)


def across(
    problem: Problem, rows: Indices, f: Floats, margin: float
) -> tuple[Floats, float, str, str]:
    """`along_hyperplane`, from f at the rows and the margin 2 / |w|."""
    if not (problem.gram.mercer.holds and margin < np.inf and np.ptp(f) > 1e-12):
        return np.column_stack((f, rows + 1)), 1.0, "f(x)", "row"
    unit = margin / 2
    spread = principal_components(problem, rows, without=f * unit)[:, 0]
    space = "" if problem.gram.is_linear else " in feature space"
    xlabel = f"projection: true distance from the hyperplane{space}"
    return np.column_stack((f * unit, spread)), unit, xlabel, "widest direction along it"


def principal_components(problem: Problem, rows: Indices, without: Floats | None = None) -> Floats:
    """The rows' coordinates on the two directions of most spread, of shape (m, 2).

    `without` holds their coordinates on a unit direction that is to be removed first.
    """
    marks = evenly(np.arange(len(rows)), _LANDMARKS)
    K = np.array(problem.gram.block(rows, rows[marks]))
    size = np.abs(K).max()
    if without is not None:
        K -= np.outer(without, without[marks])
    K -= K.mean(axis=1, keepdims=True)  # With the next line, this centres the landmarks.
    K -= K[marks].mean(axis=0)
    variances, directions = np.linalg.eigh(K[marks])
    variances, directions = variances[:-3:-1], directions[:, :-3:-1]
    lengths = np.sqrt(np.where(variances > 1e-11 * size, variances, np.inf))
    return np.asarray(K @ directions / lengths)
