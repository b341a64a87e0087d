"""The decision boundary, with its margins, slack and support vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from qpsvm.arrays import Floats
from qpsvm.problems import Classification, Problem, Regression, Solution
from qpsvm.teaching.plots import style
from qpsvm.teaching.plots.declared import draw_boundary
from qpsvm.teaching.plots.levels import draw_levels
from qpsvm.teaching.plots.marks import draw_rings, draw_rows, draw_slack, drawn_rows, frame
from qpsvm.teaching.plots.projection import along_hyperplane, decisions
from qpsvm.teaching.rows import (
    axis_names,
    closeness,
    column_names,
    coordinates,
    dimension,
    solved,
    takes_data,
)


def plot_boundary(
    solution: Solution | Problem,
    *,
    X: Any = None,
    y: Any = None,
    feature_names: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The boundary f = 0, the margins f = +-1, the slack, and support vectors sized by alpha.

    Two features are drawn as they are, and one against f(x). With more, the horizontal axis is
    the true distance f(x) / |w| from the hyperplane, so the margin keeps its real width.

    A declared model does not know its labels. Pass them as `y`, with their rows `X` unless the
    model calls f on just those. Several outputs are drawn as the regions where each is largest.
    """
    solution = solved(solution)
    if takes_data(solution.problem, X=X, y=y):
        return draw_boundary(solution, X, y, feature_names, ax)
    problem, feature_names = solution.problem, column_names(solution.problem, feature_names)
    if isinstance(problem, Regression):
        raise ValueError("A regression has no boundary: use plot_tube.")
    ax, rows, d = style.axes(ax, 5.0), drawn_rows(problem), dimension(problem)
    two_classes = isinstance(problem, Classification)
    edge = problem.signs[rows] if isinstance(problem, Classification) else np.zeros(len(rows))
    f = decisions(solution, rows)
    short = solution.slack[rows] * problem.decision_scale(solution.point) > closeness(solution)

    if d == 2:
        at, labels = coordinates(problem, rows), axis_names(d, feature_names)
        ends = None
        if problem.gram.is_linear and np.ptp(f) > 1e-12:
            ends = at + np.outer(edge - f, solution.w) / (solution.w @ solution.w)
        corners = frame(ax, at, true_angles=True)
        draw_levels(ax, solution.decision_function, corners, two_classes, problem.gram.is_linear)
    elif d == 1:
        x = coordinates(problem, rows)[:, 0]
        at, ends = np.column_stack((x, f)), np.column_stack((x, edge))
        labels = [*axis_names(d, feature_names), "f(x)"]
        corners = frame(ax, np.vstack((at, ends)), true_angles=False)
        draw_levels(ax, lambda Z: Z[:, 1], corners, two_classes, straight=True)
        grid = np.linspace(corners[0][0], corners[1][0], 300)
        ax.plot(grid, solution.decision_function(grid[:, None]), c=style.BLUE, lw=1, label="f(x)")
    else:
        at, unit, *labels = along_hyperplane(solution, rows)
        ends = np.column_stack((edge * unit, at[:, 1]))
        corners = frame(ax, np.vstack((at, ends)), true_angles=False)
        draw_levels(ax, lambda Z: Z[:, 0] / unit, corners, two_classes, straight=True)

    draw_rows(ax, problem, rows, at)
    draw_rings(ax, at, solution.alpha[rows], "support vector")
    if ends is not None:
        draw_slack(ax, at[short], ends[short])
    elif short.any() and len(rows) <= 300:  # Slack in feature space has no direction here.
        ax.plot(*at[short].T, "x", c=style.INK, ms=9, mew=0.8, zorder=3, label="has slack ξ")
    return style.finish(ax, labels[0], labels[1])


def draw_distance(
    ax: Axes, solution: Solution, x: Floats, foot: Floats, feature_names: Sequence[object] | None
) -> Axes:
    """In the plane: the way from x to its `foot` on the boundary, and the margin's width."""
    problem, w, rows = solution.problem, solution.w, drawn_rows(solution.problem)
    at, across = coordinates(problem, rows), w / (w @ w)
    # Measure the width beside the rows, at the end of the boundary that is farther from x.
    along = np.array([-w[1], w[0]]) / np.linalg.norm(w)
    offsets = (at - foot) @ along
    far = offsets[np.abs(offsets).argmax()] or solution.margin
    middle = foot + along * (far + np.sign(far) * 0.12 * np.ptp(at, axis=0).max())
    width = np.array([middle - across, middle + across])
    corners = frame(ax, np.vstack((at, foot, x, width)), true_angles=True)
    draw_levels(ax, solution.decision_function, corners, margins=True, straight=True)
    draw_rows(ax, problem, rows, at)
    ax.plot(*np.array([x, foot]).T, "-o", c=style.GREEN, lw=2, ms=5, label="distance |f| / ‖w‖")
    arrow = {"arrowstyle": "<|-|>", "color": style.INK, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(width[0]), tuple(width[1]), arrowprops=arrow)
    ax.plot([], [], c=style.INK, ls="", marker="$↔$", ms=14, mew=0, label="width of the margin")
    names = axis_names(2, feature_names)
    return style.finish(ax, names[0], names[1])
