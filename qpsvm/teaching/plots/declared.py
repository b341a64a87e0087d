"""The first function of a declared model, which knows its points but not their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from scipy import sparse

from qpsvm.arrays import Floats
from qpsvm.errors import UnsupportedError
from qpsvm.kernels.data import as_matrix, is_sparse
from qpsvm.problems import OneClass, Problem, SoftMargin
from qpsvm.problems.checks import as_column, as_numbers, positive
from qpsvm.teaching.notation import printable
from qpsvm.teaching.plots import style
from qpsvm.teaching.plots.levels import draw_levels, on_grid
from qpsvm.teaching.plots.marks import (
    dot_area,
    draw_classes,
    draw_rings,
    draw_rows,
    drawn_rows,
    frame,
    note_sample,
)
from qpsvm.teaching.plots.projection import across, principal_components
from qpsvm.teaching.rows import axis_names, coordinates, dimension

_COMPONENTS = "projection: first principal component", "second principal component"


class _Scene:
    """The points to draw: first `n` that get a mark, then any that only have a weight in f."""

    def __init__(self, solution: Any, X: Any, y: Any, names: Sequence[object] | None) -> None:
        self.solution, function = solution, solution.function
        points = solution.problem.declaration.points[function]
        if function.outputs > len(style.COLOURS):
            raise UnsupportedError(f"A plot can tell {len(style.COLOURS)} outputs apart at most.")
        if y is not None and X is None and points.sets != 1:
            raise ValueError(
                f"The model calls {function.name} on {points.sets} sets of points, so y alone does "
                "not say which it means. Pass the rows too: X=X, y=y."
            )
        # Problems that are never solved: they hold the rows for the helpers that draw them.
        self.marked: Problem = OneClass(points.gram)
        self.holder, self.rows = self.marked, drawn_rows(self.marked)
        self.shown = self.rows
        self.d = dimension(self.holder)
        self.f = solution.assignment.at_points(function)[self.rows]
        self.weights = np.zeros(len(self.rows))
        if solution.point is not None:  # The conic route has no multiplier for each point.
            self.weights = solution.alpha.reshape(len(points), -1).sum(axis=1)[self.rows]
        if X is not None:
            self._mark(X)
        self.n, self.name, self.outputs = len(self.shown), function.name, function.outputs
        names = getattr(X, "columns", None) if names is None else names
        self.names = [] if self.d is None else axis_names(self.d, names)

    def _mark(self, X: Any) -> None:
        if self.d is None:
            raise UnsupportedError("X can be drawn only where the model's points are vectors.")
        self.marked = OneClass(as_matrix(X))
        self.shown = drawn_rows(self.marked)
        parts = self.marked.gram.data(self.shown), self.holder.gram.data(self.rows)
        self.f = np.vstack((self(parts[0]), self.f))
        self.weights = np.append(np.zeros(len(self.shown)), self.weights)
        both = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
        both = both if is_sparse(parts[1]) else both.toarray()
        self.holder, self.rows = OneClass(both, kernel=self.holder.kernel), np.arange(len(self.f))

    def __call__(self, Z: Any) -> Floats:
        """f, of shape (m, outputs)."""
        return np.asarray(self.solution.decision_function(Z).reshape(Z.shape[0], -1))

    def label(self, output: int) -> str:
        return f"{printable(self.name)}(x)" + (f"[{output}]" if self.outputs > 1 else "")

    def draw_points(self, ax: Axes, at: Floats, labels: Any = None) -> None:
        """The marks, by class if there are labels, and a ring around each point with a weight."""
        if labels is None:
            draw_rows(ax, self.marked, self.shown, at[: self.n])
        elif self.outputs == 1 and set(labels.tolist()) == {-1, 1}:
            draw_rows(ax, SoftMargin(self.marked.gram, labels), self.shown, at[: self.n])
        else:
            classes = np.unique(labels)  # Of two, the larger is blue, as f > 0 is.
            looks = [1, 0] if len(classes) == 2 and self.outputs == 1 else range(len(classes))
            draw_classes(ax, at[: self.n], labels[self.shown], classes, looks)
            note_sample(ax, self.n, len(labels))
        draw_rings(ax, at, self.weights, f"weight in {printable(self.name)}")

    def draw_curves(self, ax: Axes, low: float, high: float) -> tuple[Floats, Floats]:
        """Each output against the one feature. Returns the grid and the values on it."""
        grid = np.linspace(low, high, 300)
        for k, values in enumerate((curves := self(grid[:, None])).T):
            colour = style.INK if self.outputs == 1 else style.COLOURS[k]
            dashes = ("solid", style.DASHED, "dashdot", "dotted")[k % 4]
            ax.plot(grid, values, c=colour, ls=dashes, lw=1.7, label=self.label(k), zorder=5)
        return grid, curves


def draw_boundary(
    solution: Any, X: Any, y: Any, names: Sequence[object] | None, ax: Axes | None
) -> Axes:
    """The levels 0 and +-1 of f or, with several outputs, where each is the largest."""
    scene = _Scene(solution, X, y, names)
    labels = None if y is None else as_column(y, len(scene.marked.gram), "y")
    if labels is not None and (k := len(np.unique(labels))) > len(style.MARKERS):
        raise ValueError(
            f"plot_boundary can tell {len(style.MARKERS)} classes apart, and y has {k}. For "
            "numbers, use plot_tube."
        )
    ax, holder, rows, f = style.axes(ax, 5.0), scene.holder, scene.rows, scene.f
    single, axes = scene.outputs == 1, scene.names
    levels = f"{printable(scene.name)} = 0", f"{printable(scene.name)} = ±1"
    if scene.d == 2:
        at = coordinates(holder, rows)
        corners = frame(ax, at, true_angles=True)
        if single:
            draw_levels(ax, lambda Z: scene(Z)[:, 0], corners, True, holder.gram.is_linear, levels)
        else:
            _draw_largest(ax, scene, corners)
    elif scene.d == 1:
        x, axes = coordinates(holder, rows)[:, 0], [*axes, f"{printable(scene.name)}(x)"]
        at = np.column_stack((x, f.max(axis=1)))
        corners = frame(ax, np.vstack((at, np.column_stack((x, f.min(axis=1))))), False)
        if single:
            draw_levels(ax, lambda Z: Z[:, 1], corners, True, True, levels)
        scene.draw_curves(ax, corners[0][0], corners[1][0])
    elif single:
        at, unit, *axes = across(holder, rows, f[:, 0], solution.margin)
        corners = frame(ax, np.vstack((at, [[-unit, at[0, 1]], [unit, at[0, 1]]])), False)
        draw_levels(ax, lambda Z: Z[:, 0] / unit, corners, True, True, levels)
    else:
        at, axes = principal_components(holder, rows), list(_COMPONENTS)
        frame(ax, at, true_angles=False)
        for k in np.unique(largest := f[: scene.n].argmax(axis=1)):
            own = at[: scene.n][largest == k]
            ax.scatter(
                own[:, 0], own[:, 1], s=5 * dot_area(scene.n), marker=style.MARKERS[k],
                color=style.COLOURS[k], alpha=0.25, lw=0, label=f"{scene.label(k)} is largest",
            )  # fmt: skip
    scene.draw_points(ax, at, labels)
    return style.finish(ax, axes[0], axes[1])


def draw_fit(
    solution: Any, X: Any, y: Any, epsilon: float | None, names: Sequence[object] | None,
    target_name: object | None, ax: Axes | None,
) -> Axes:  # fmt: skip
    """f against one feature, or y against f. Without y the points are drawn at the height of f."""
    scene = _Scene(solution, X, y, names)
    f, n, name = scene.f, scene.n, f"{printable(scene.name)}(x)"
    if epsilon is not None and positive(epsilon, "epsilon") and y is None and scene.d != 1:
        raise ValueError("With more than one feature, a tube needs the targets: pass y too.")
    heights = f
    if y is not None:
        columns = np.transpose(y) if np.shape(y)[1:] == (scene.outputs,) else [y]
        heights = np.column_stack([as_numbers(c, len(scene.marked.gram), "y") for c in columns])
        heights = np.broadcast_to(heights[scene.shown], f[:n].shape)
        f, scene.weights = f[:n], scene.weights[:n]  # Other points have no height.
    if scene.d == 1:
        x, xlabel = coordinates(scene.holder, scene.rows)[: len(f)], scene.names[0]
    elif y is None:
        x, xlabel = principal_components(scene.holder, scene.rows)[:, :1], _COMPONENTS[0]
    else:
        x, xlabel = f, f"projection: the prediction {name}"
    at, ax = np.stack(np.broadcast_arrays(x, heights), axis=-1).swapaxes(0, 1), style.axes(ax)
    edges = np.stack(np.broadcast_arrays(x, f), axis=-1).reshape(-1, 2)
    reach = [0.0, epsilon or 0.0]
    low, high = frame(ax, np.vstack((*at, edges - reach, edges + reach)), true_angles=False)

    grid = np.linspace(low[0], high[0], 2)
    curves = grid[:, None]
    if scene.d == 1:
        grid, curves = scene.draw_curves(ax, low[0], high[0])
    elif y is not None:
        ax.plot(grid, grid, c=style.INK, lw=1.7, label=name, zorder=5)
    if epsilon is not None:
        for k, fit in enumerate(curves.T):
            ax.fill_between(
                grid, fit - epsilon, fit + epsilon, fc=style.PALE_BLUE, ec=style.INK, lw=0.8,
                ls=style.DASHED, zorder=0, label=None if k else f"tube, ε = {epsilon:.3g}",
            )  # fmt: skip
    if (at == at[0]).all():
        scene.draw_points(ax, at[0])
    else:
        for k, own in enumerate(at):
            ax.scatter(
                own[:n, 0], own[:n, 1], s=0.6 * dot_area(n), marker=style.MARKERS[k],
                color=style.COLOURS[k], lw=0, label=None if scene.d == 1 else scene.label(k),
            )  # fmt: skip
        note_sample(ax, n, len(scene.marked.gram))
    ylabel = name if y is None else "y"
    return style.finish(ax, xlabel, ylabel if target_name is None else printable(target_name))


def _draw_largest(ax: Axes, scene: _Scene, corners: tuple[Floats, Floats]) -> None:
    (low, high), k = corners, scene.outputs
    x, y, values = on_grid(scene, corners, 300)
    shades = [to_rgba(colour, 0.14) for colour in style.COLOURS[:k]]
    ax.imshow(
        largest := values.argmax(axis=-1), cmap=ListedColormap(shades), vmin=-0.5, vmax=k - 0.5,
        origin="lower", interpolation="nearest", extent=(low[0], high[0], low[1], high[1]),
        aspect=ax.get_aspect(), zorder=0,
    )  # fmt: skip
    for output in np.unique(largest):
        lead = values[..., output] - np.delete(values, output, axis=-1).max(axis=-1)
        if lead.min() < 0 < lead.max():
            ax.contour(x, y, lead, [0], colors=style.INK, linewidths=1.3)
        ax.fill([], [], fc=shades[output], label=f"{scene.label(output)} is largest")
