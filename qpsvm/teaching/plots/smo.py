"""One step of sequential minimal optimisation, inside its box."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from qpsvm.arrays import Floats
from qpsvm.problems import Problem
from qpsvm.problems.base import require_problem
from qpsvm.solvers.platt import pair_step
from qpsvm.teaching.notation import formula_text
from qpsvm.teaching.plots import style
from qpsvm.teaching.plots.levels import on_grid

_REACH = 1.5  # How many box widths the view follows an unclipped optimum.


def plot_smo_step(
    problem: Problem, alpha: Any, pair: tuple[int, int], *, ax: Axes | None = None
) -> Axes:
    """The step that SMO takes from `alpha` on the multipliers `pair = (i, j)`, counted from 0.

    The equality constraint keeps the pair on a line, and the box cuts that line to alpha_j in
    [L, H]. The step goes to the line's best point, clipped to the box. Contours show the dual.
    `alpha` has one entry a constraint, as `abs(step.beta)` has for a step of a trace.
    """
    require_problem(problem, "plot_smo_step")
    problem.check_variant("plot_smo_step", "its multipliers belong to its terms, and not to rows")
    p, alpha = problem.programme, np.asarray(alpha, float).ravel()
    i, j = chosen = [int(k) for k in pair]
    if len(alpha) != len(p) or not ((alpha >= 0) & (alpha <= p.cap)).all():
        raise ValueError(f"alpha must hold {len(p)} multipliers, each between 0 and its cap.")
    if i == j or min(i, j) < 0 or max(i, j) >= len(p) or p.group[i] != p.group[j]:
        raise ValueError(f"pair must be two different multipliers of one equality; got {pair}.")
    y, cap, start, beta = p.sign[chosen], p.cap[chosen], alpha[chosen], p.sign * alpha
    residual = (p.target - p.values(beta) - p.ridge * beta)[chosen]
    K = np.array([p.column(k)[chosen] for k in chosen])
    eta = K[0, 0] + K[1, 1] - 2 * K[0, 1]
    step = pair_step(start[0], start[1], y[0], y[1], -residual[0], -residual[1], eta, *cap)

    def on_line(alpha_j: float) -> Floats:
        return np.array([start[0] + y[0] * y[1] * (start[1] - alpha_j), alpha_j])

    def gain(points: Floats) -> Floats:
        move = (points - start) * y
        return np.asarray(move @ residual - ((move @ K) * move).sum(axis=1) / 2)

    end = np.array([step.alpha1, step.alpha2])
    if not np.isfinite(step.alpha2):
        raise ValueError("The dual is unbounded along this pair: the rows cannot be separated.")
    size = float(cap.max() if p.is_capped else 1.6 * max(start.max(), end.max()) or 1.0)
    peak = on_line(np.clip(step.unclipped, step.L - _REACH * size, step.H + _REACH * size))
    low, high = np.minimum(peak, 0), np.maximum(peak, size)
    half = 0.5 * (high - low).max() * 1.4
    low, high = (low + high) / 2 - half, (low + high) / 2 + half

    ax = style.axes(ax, 5.2)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal", anchor="S")
    ax.contour(*on_grid(gain, (low, high), 60), 14, colors="#c9cfd9", linewidths=0.6,
               linestyles="solid", zorder=1)  # fmt: skip
    width, height = np.minimum(cap, high + size)
    box = Rectangle((0, 0), width, height, fc=style.PALE_BLUE, ec=style.BLUE, lw=1.2, zorder=0)
    ax.add_patch(box).set_label("the box")
    ax.axline(tuple(start), slope=-y[0] * y[1], c=style.GREY, lw=1, ls=style.DASHED,
              label="equality")  # fmt: skip
    segment = np.array([on_line(step.L), on_line(min(step.H, high[1] + size))])
    ax.plot(*segment.T, c=style.BLUE, lw=3.5, solid_capstyle="butt", label="feasible")
    _mark_ends(ax, step.L, step.H, high[1])
    ax.plot(*start, "o", ms=10, mfc="white", mec=style.INK, mew=1.4, zorder=4, label="before")
    if not step.L <= step.unclipped <= step.H:
        label = "unclipped" if peak[1] == step.unclipped else "unclipped: further on"
        ax.plot(*peak, "X", ms=10, c=style.ORANGE, mec="white", zorder=4, label=label)
    ax.plot(*end, "o", ms=6, c=style.INK, zorder=5, label="after")
    names = (formula_text(f"α_{p.row[k] + 1}{_side(problem, k)}") for k in chosen)
    return style.finish(ax, next(names), next(names))


def _side(problem: Problem, k: int) -> str:
    p = problem.programme
    return ("^+" if p.sign[k] > 0 else "^−") if p.repeats_rows else ""


def _mark_ends(ax: Axes, L: float, H: float, top: float) -> None:
    """Level lines at L and H, named at the right: L below its line, and H above."""
    for name, height, side in (("L", L, "top"), ("H", H, "bottom")):
        if height < top:
            ax.axhline(height, c=style.INK, lw=0.7, ls="dotted", zorder=2)
            ax.annotate(
                f"{name} = {height:.3g}", (1, height), xycoords=("axes fraction", "data"),
                xytext=(4, 0), textcoords="offset points", va=side, size=9, c=style.INK,
            )  # fmt: skip
