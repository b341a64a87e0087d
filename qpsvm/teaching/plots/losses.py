"""The hinge and its relatives."""

import numpy as np
from matplotlib.axes import Axes

from qpsvm.arrays import Floats
from qpsvm.teaching.notation import formula_text
from qpsvm.teaching.plots import style


def plot_losses(*, ax: Axes | None = None) -> Axes:
    """The hinge max(0, 1 - m) beside the squared hinge, logistic and 0-1 losses, for m = y f(x).

    The logistic loss is log2(1 + exp(-m)), so that all four pass through (0, 1).
    """
    ax, m = style.axes(ax, 3.8), np.linspace(-2, 3, 501)
    hinge = np.maximum(0, 1 - m)
    ax.plot(m, hinge, c=style.BLUE, lw=2.6, label="hinge", zorder=3)
    ax.plot(m, hinge**2, c=style.ORANGE, ls=style.DASHED, label="squared hinge")
    ax.plot(m, np.log2(1 + np.exp(-m)), c=style.INK, ls="dashdot", lw=1.2, label="logistic")
    ax.plot([-2, 0, 0, 3], [1, 1, 0, 0], c=style.GREY, ls="dotted", lw=1.8, label="0–1 error")
    ax.set(xlim=(-2, 3), ylim=(-0.12, 3.5))
    return style.finish(ax, "functional margin y f(x)", "loss", columns=4)


def draw_row_losses(ax: Axes, scores: Floats, level: float, name: str, score: str) -> Axes:
    """The loss called `name`, with a mark at each of the rows' `scores`."""
    tube, one_class = name == "ε-insensitive", "y" not in score
    corner = 0.0 if one_class else level

    def loss(values: Floats) -> Floats:
        excess = np.maximum(0, np.abs(values) - corner if tube else corner - values)
        return excess**2 if name == "squared hinge" else excess

    ends = np.array([scores.min(), scores.max(), corner, -corner if tube else 0])
    room = 0.15 * np.ptp(ends) or 1.0
    grid = np.union1d(np.linspace(ends.min() - room, ends.max() + room, 80), ends)
    ax.plot(grid, loss(grid), c=style.INK, lw=1.6, label=f"{name} loss")
    shown = np.sort(scores)[np.unique(np.linspace(0, len(scores) - 1, 200).astype(int))]
    label = "rows" if len(shown) == len(scores) else "a sample of the rows"
    ax.plot(
        shown, loss(shown), "o", c=style.BLUE, ms=6, alpha=0.7, mec="white", mew=0.5, label=label
    )
    if not tube and not one_class:
        height = float(loss(np.zeros(1))[0])
        steps = ([grid[0], 0, 0, grid[-1]], [height, height, 0, 0])
        ax.plot(*steps, c=style.GREY, ls="dotted", label="misclassification", zorder=1)
    return style.finish(ax, formula_text(score.replace("_i", "")), "loss")
