"""The tube around a regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from qpsvm.problems import EpsilonRegression, Problem, Regression, Solution
from qpsvm.teaching.notation import printable
from qpsvm.teaching.plots import style
from qpsvm.teaching.plots.declared import draw_fit
from qpsvm.teaching.plots.marks import draw_rings, draw_rows, draw_slack, drawn_rows, frame
from qpsvm.teaching.plots.projection import decisions
from qpsvm.teaching.rows import (
    axis_names,
    closeness,
    column_names,
    coordinates,
    dimension,
    solved,
    takes_data,
)


def plot_tube(
    solution: Solution | Problem,
    *,
    X: Any = None,
    y: Any = None,
    epsilon: float | None = None,
    feature_names: Sequence[object] | None = None,
    target_name: object | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The fit f, its tube f +- epsilon, the slack, and support vectors sized by alpha.

    With more than one feature the horizontal axis is f(x), so heights in the tube stay true.

    A declared model knows neither its targets nor its tube. Pass them as `y` and `epsilon`, with
    the rows `X` unless the model calls f on just those. Each output has its own curve.
    """
    solution = solved(solution)
    if takes_data(solution.problem, X=X, y=y, epsilon=epsilon):
        return draw_fit(solution, X, y, epsilon, feature_names, target_name, ax)
    problem, b = solution.problem, solution.point.intercepts
    if not isinstance(problem, Regression):
        raise ValueError("Only a regression has a tube: use plot_boundary.")
    epsilon = problem.epsilon if isinstance(problem, EpsilonRegression) else (b[0] - b[1]) / 2
    ax, rows = style.axes(ax), drawn_rows(problem)
    f, y, curve = decisions(solution, rows), problem.y[rows], dimension(problem) == 1
    x = coordinates(problem, rows)[:, 0] if curve else f
    at, edges = np.column_stack((x, y)), np.column_stack((x, f + np.sign(y - f) * epsilon))
    low, high = frame(ax, np.vstack((at, edges)), true_angles=False)

    grid = np.linspace(low[0], high[0], 300)
    fit = solution.decision_function(grid[:, None]) if curve else grid
    ax.fill_between(grid, fit - epsilon, fit + epsilon, color=style.PALE_BLUE, lw=0, zorder=0)
    ax.plot(grid, fit, c=style.INK, lw=1.7, label="f(x)", zorder=5)
    for side, label in ((1, f"tube, ε = {epsilon:.3g}"), (-1, None)):
        ax.plot(grid, fit + side * epsilon, c=style.INK, lw=1, ls=style.DASHED, label=label)
    draw_rows(ax, problem, rows, at)
    draw_rings(ax, at, np.abs(solution.beta[rows]), "support vector")
    outside = np.abs(y - f) - epsilon > closeness(solution)
    draw_slack(ax, at[outside], edges[outside])
    feature_names = column_names(problem, feature_names)
    xlabel = axis_names(1, feature_names)[0] if curve else "projection: the prediction f(x)"
    return style.finish(ax, xlabel, "y" if target_name is None else printable(target_name))
