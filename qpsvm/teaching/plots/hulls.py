"""The two convex hulls: their nearest points, or a point that they share."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import ConvexHull

from qpsvm.arrays import Floats, Indices
from qpsvm.errors import NotSeparableError
from qpsvm.problems import Classification, HardMargin, Problem, Solution
from qpsvm.teaching.plots import style
from qpsvm.teaching.plots.levels import on_grid
from qpsvm.teaching.plots.marks import draw_rings, draw_rows, drawn_rows, frame
from qpsvm.teaching.plots.projection import along_hyperplane, principal_components
from qpsvm.teaching.rows import axis_names, column_names, coordinates, dimension, solved


def plot_hulls(
    subject: Solution | HardMargin,
    *,
    feature_names: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Both classes' convex hulls and their nearest points, sum(alpha_i x_i) / sum(alpha_i).

    Takes a hard margin or its solution. If the hulls meet, a point in both is marked instead.
    With a kernel, or more than two features, the view is a projection that keeps the gap true.
    """
    problem = subject.problem if isinstance(subject, Solution) else subject
    if isinstance(problem, Problem):
        problem.check_variant("plot_hulls", "it needs the two classes of a HardMargin")
    if not isinstance(problem, HardMargin):
        raise ValueError("plot_hulls takes a HardMargin problem or its solution.")
    ax, feature_names = style.axes(ax), column_names(problem, feature_names)
    try:
        solution = solved(subject)
    except NotSeparableError as error:
        return draw_overlap(ax, problem, error.weights, feature_names)

    rows = np.union1d(drawn_rows(problem), solution.support)
    in_plane = problem.gram.is_linear and dimension(problem) == 2
    if in_plane:
        at, labels = coordinates(problem, rows), axis_names(2, feature_names)
    else:
        at, _, *labels = along_hyperplane(solution, rows)
    corners = frame(ax, at, true_angles=in_plane)
    nearest = _draw_hulls(ax, problem, rows, at, solution.alpha[rows])
    x, y, f = on_grid(solution.decision_function if in_plane else lambda Z: Z[:, 0], corners, 2)
    ax.contour(x, y, f, [0], colors=style.INK, linewidths=1.2, linestyles=[style.DASHED])
    ax.plot([], [], c=style.INK, lw=1.2, ls=style.DASHED, label="boundary")
    ax.plot(*nearest.T, "-D", c=style.INK, lw=2, ms=4.5, zorder=5, label="nearest points")
    return style.finish(ax, labels[0], labels[1])


def draw_overlap(
    ax: Axes, problem: Classification, weights: Floats, feature_names: Sequence[object] | None
) -> Axes:
    """The hulls and the point in both that `weights` give. Any projection keeps it in both."""
    rows = np.union1d(drawn_rows(problem), np.flatnonzero(weights))
    d = dimension(problem) if problem.gram.is_linear else None
    if d == 2:
        at, labels = coordinates(problem, rows), axis_names(2, feature_names)
    elif d == 1:
        at = np.column_stack((coordinates(problem, rows), np.zeros(len(rows))))
        labels = [*axis_names(1, feature_names), ""]
        ax.set_yticks([])
    else:
        at = principal_components(problem, rows)
        labels = ["projection: first principal component", "second principal component"]
    frame(ax, at, true_angles=d != 1)
    shared = _draw_hulls(ax, problem, rows, at, weights[rows])[0]
    ax.plot(*shared, "*", ms=17, mfc="#f2c14e", mec=style.INK, zorder=7, label="in both hulls")
    return style.finish(ax, labels[0], labels[1])


def _draw_hulls(
    ax: Axes, problem: Classification, rows: Indices, at: Floats, weights: Floats
) -> Floats:
    """Draw the rows and hulls, and return each class's weighted average, of shape (2, 2)."""
    averages = []
    for sign, colour, dashes in ((1, style.BLUE, "solid"), (-1, style.ORANGE, "dotted")):
        own = problem.signs[rows] == sign
        corners = at[own]
        if len(corners) > 2:
            # Qhull needs an area, so rows on a line are jiggled, at a scale too small to see.
            scaled = (corners - corners.mean(axis=0)) / np.maximum(np.ptp(at, axis=0), 1e-300)
            corners = corners[ConvexHull(scaled, qhull_options="QJ1e-9").vertices]
        ax.fill(*corners.T, color=colour, alpha=0.12, lw=0, zorder=0)
        outline = corners if len(corners) <= 2 else np.vstack((corners, corners[:1]))
        ax.plot(*outline.T, c=colour, ls=dashes, lw=1.4)
        averages.append(np.average(at[own], axis=0, weights=weights[own]))
    draw_rows(ax, problem, rows, at)
    draw_rings(ax, at, weights, "has weight")
    return np.array(averages)
