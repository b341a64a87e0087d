"""How several two-class machines divide the plane: one-vs-one against one-vs-rest."""

import copy
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba

from qpsvm.arrays import Floats, Mask
from qpsvm.kernels.data import as_matrix, dense
from qpsvm.problems.checks import as_column
from qpsvm.teaching.plots import style
from qpsvm.teaching.plots.levels import on_grid
from qpsvm.teaching.plots.marks import draw_classes, frame
from qpsvm.teaching.rows import axis_names, evenly

_MOST_MACHINES = 10  # More boundaries than this only clutter the picture.


def plot_regions(
    model: Any,
    X: Any,
    y: Any,
    *,
    feature_names: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The region of each class of a fitted `SVC` or `NuSVC`, for X of shape (n, 2).

    Thin lines are the boundaries of its two-class machines. Hatching shows where they leave the
    class open: a tied vote under "ovo", and no claim or several under "ovr".
    """
    if feature_names is None:
        feature_names = getattr(model, "feature_names_in_", None)
    X = as_matrix(X)
    if X.shape[1] != 2:
        raise ValueError(f"plot_regions needs exactly two features, but X has {X.shape[1]}.")
    y, rows = as_column(y, X.shape[0], "y"), evenly(np.arange(X.shape[0]), 1500)
    at, model = dense(X[rows]), copy.copy(model)
    vars(model).pop("feature_names_in_", None)  # The grid has no column names.
    model.predict(at[:1])  # An unfitted model says so here.
    if (k := len(model.classes_)) > len(style.MARKERS):
        raise ValueError(f"plot_regions can tell {len(style.MARKERS)} classes apart, not {k}.")
    ax = style.axes(ax, 5.0)
    low, high = corners = frame(ax, at, true_angles=True)
    winner = on_grid(lambda Z: np.searchsorted(model.classes_, model.predict(Z)), corners, 400)[2]
    model.set_params(decision_function_shape="ovo")
    gx, gy, f = on_grid(model.decision_function, corners, 400)

    looks = [1, 0] if k == 2 else range(k)  # As in plot_boundary, the class +1 is the blue one.
    shades = ListedColormap([to_rgba(style.COLOURS[look], 0.14) for look in looks])
    ax.imshow(
        winner, cmap=shades, vmin=-0.5, vmax=k - 0.5, origin="lower", interpolation="nearest",
        extent=(low[0], high[0], low[1], high[1]), aspect=ax.get_aspect(), zorder=0,
    )  # fmt: skip
    for c, (label, look) in enumerate(zip(model.classes_, looks, strict=True)):
        if (winner == c).any() and (winner != c).any():
            ax.contour(gx, gy, winner == c, [0.5], colors=style.INK, linewidths=1.3)
        draw_classes(ax, at, y[rows], [label], [look])
    if k > 2:
        _draw_machines(ax, gx, gy, f, model.multiclass, k)
    names = axis_names(2, feature_names)
    return style.finish(ax, names[0], names[1])


def _draw_machines(ax: Axes, x: Floats, y: Floats, f: Floats, scheme: str, k: int) -> None:
    if f.shape[-1] <= _MOST_MACHINES:
        for values in np.moveaxis(f, -1, 0):
            if values.min() < 0 < values.max():
                ax.contour(x, y, values, [0], colors=style.GREY, linewidths=0.8,
                           linestyles=[style.DASHED])  # fmt: skip
        name = "one-vs-rest" if scheme == "ovr" else "one-vs-one"
        ax.plot([], [], c=style.GREY, lw=0.8, ls=style.DASHED, label=name)
    if (unclear := _undecided(f, scheme, k)).any():
        hatched = ax.contourf(x, y, unclear, [0.5, 2], colors="none", hatches=["..."])
        hatched.set(edgecolor=style.GREY, linewidth=0)
        label = "no claim, or several" if scheme == "ovr" else "tied vote"
        ax.fill([], [], fc="none", ec=style.GREY, lw=0, hatch="...", label=label)


def _undecided(f: Floats, scheme: str, k: int) -> Mask:
    if scheme == "ovr":
        return np.asarray((f > 0).sum(axis=-1) != 1)
    first, second = np.array(list(combinations(range(k), 2))).T
    votes = (f > 0) @ np.eye(k)[first] + (f <= 0) @ np.eye(k)[second]
    return np.asarray((votes == votes.max(axis=-1, keepdims=True)).sum(axis=-1) > 1)
