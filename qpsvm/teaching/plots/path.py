"""The multipliers along a regularisation path."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from qpsvm.problems import Problem, Regression
from qpsvm.teaching.plots import style
from qpsvm.teaching.rows import evenly

if TYPE_CHECKING:
    from qpsvm.studies.path import RegularisationPath

_MOST_LINES = 150


def plot_path(path: RegularisationPath, *, relative: bool = False, ax: Axes | None = None) -> Axes:
    """Each row's multiplier alpha against C, from `regularisation_path`.

    A row with slack rides the cap alpha = C, and leaves it on reaching the margin. With
    `relative`, the lines are alpha / C. Rows that are never support vectors are left out.
    """
    if isinstance(problem := getattr(path, "problem", path), Problem):
        problem.check_variant("plot_path", "it draws a regularisation_path, which needs a C")
        raise TypeError("plot_path takes what regularisation_path returns.")
    order = np.argsort(path.Cs)
    Cs, betas, problem = path.Cs[order], path.betas[order], path[0].problem
    used = np.flatnonzero(betas.any(axis=0))
    rows, unit = evenly(used, _MOST_LINES), Cs if relative else np.ones(len(Cs))
    ax = style.axes(ax, 4.0)
    kinds = ("above the tube", "below the tube")
    kinds = kinds if isinstance(problem, Regression) else ("class +1", "class −1")
    looks = ((1, style.BLUE, "solid"), (-1, style.ORANGE, style.DASHED))
    for kind, (sign, colour, dashes) in zip(kinds, looks, strict=True):
        own = sign * betas[:, rows]
        alphas = np.maximum(own[:, own.max(axis=0) > 0], 0) / unit[:, None]
        if alphas.size:
            width = 1.4 if len(rows) < 30 else 0.7
            ax.plot(Cs, alphas, c=colour, ls=dashes, lw=width)[0].set_label(kind)
    ax.set_xscale("log")
    if not relative:  # Logarithmic, but with a place for zero.
        ax.set_yscale("symlog", linthresh=(least := 10 ** np.floor(np.log10(Cs[0]))))
        ax.set_ylim(-0.2 * least, 1.5 * max(np.abs(betas).max(), least))
    if problem.programme.is_capped and np.isin(problem.sample_weight, (0, 1)).all():
        ax.set_ylim(ax.get_ylim())
        grid = np.geomspace(Cs[0], Cs[-1], 100)
        cap = np.ones(100) if relative else grid
        ax.plot(grid, cap, c=style.BAND, lw=7, zorder=0, label="the cap, α = C")
    sample = f" ({len(rows)} of {len(used):,} rows)" if len(rows) < len(used) else ""
    return style.finish(ax, "C", ("α / C" if relative else "α") + sample)
