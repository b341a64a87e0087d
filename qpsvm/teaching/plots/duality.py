"""Primal and dual objectives: closing the gap, bounding each other, and pricing a constraint."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qpsvm.arrays import Floats
from qpsvm.errors import UnsupportedError
from qpsvm.problems import Solution
from qpsvm.qp.certificate import Status, assess
from qpsvm.teaching.plots import style

_MOST_STEPS = 200  # Each step that is drawn costs a pass over the data.


def plot_gap(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The dual objective D(alpha) rising, and the best primal P(w(alpha)) so far falling.

    The solution must come from `solve(..., trace=True)`. The optimum lies between the curves.
    Dots are the primal at each step, which a solver of the dual need not improve. A declared model
    is drawn in its own units, so with `Maximize` the two change places.
    """
    if not isinstance(solution, Solution):
        raise TypeError("plot_gap takes a solution, from solve(..., trace=True).")
    if solution.point is None:
        raise UnsupportedError("plot_gap needs the solver's steps, and the conic route has none.")
    problem, point, trace = solution.problem, solution.point, solution.trace
    p, cost, xlabel = problem.programme, 0.0, "iteration"
    if not trace or len(trace) < 2 or trace[0].beta is None:
        solver = "platt" if p.coupling is None else "smo"
        raise ValueError(
            f"plot_gap needs the solver's steps: use solve('{solver}', trace=True), on at most "
            "2,000 constraints. CVXPY's solvers report none, and the default one may need only one."
        )
    p.gram.mercer.require("a duality gap", "Plot the objectives in solution.trace")
    if p.coupling is not None and point.z is not None:
        # The steps miss B'beta = q. At the best z they bound the same optimum all the same.
        if solution.status is not Status.OPTIMAL:
            raise UnsupportedError("This model's steps bound the optimum only once it is reached.")
        p, cost = p.at(point.z), float(p.coupling.q @ point.z)
        xlabel += " (free variables at their final values)"
    steps = [trace[k] for k in np.unique(np.linspace(0, len(trace) - 1, _MOST_STEPS).astype(int))]
    certificates = [assess(p, s.beta, 1e-6).certificate for s in steps if s.beta is not None]
    primal, dual = np.array([(c.primal, c.dual) for c in certificates]).T + cost
    primal[np.isinf(primal)] = np.nan  # A hard constraint that is not met yet.
    infeasible = np.array([max(c.equality, c.bounds) for c in certificates])
    dual[infeasible > 1e-8 * np.abs(point.beta).sum()] = np.nan  # Those bound nothing.
    ax, x = style.axes(ax, 3.8), np.array([s.iteration for s in steps], float)
    shown, best = problem.in_units, point.objective
    _draw_pair(ax, x, shown(np.fmin.accumulate(primal)), shown(dual), "best primal P")
    ax.plot(x, shown(primal), ".", c=style.ORANGE, ms=5, alpha=0.6, mew=0, label="each P")
    ax.axhline(shown(best), c=style.GREY, lw=0.8, ls="dotted")
    lowest = np.nanmin(dual, initial=best)
    if (rise := best - lowest) > 0:  # Early primals can be huge, and would flatten the rest.
        first = primal[np.isfinite(primal)][:1].sum() - best
        ends = np.array([lowest - 0.1 * rise, best + np.clip(1.15 * first, rise, 3 * rise)])
        ax.set_ylim(*np.sort(shown(ends)))
    if np.isnan(primal).all():
        ax.set_title("No step meets every constraint, so none has a P.", size=9, c=style.GREY)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return style.finish(ax, xlabel, "objective", columns=4)


def draw_bounds(ax: Axes, steps: Floats, primal: Floats, dual: Floats) -> Axes:
    """Both objectives along a line that reaches the answer at step 1."""
    _draw_pair(ax, steps, primal, dual, "primal P")
    best = dual[np.argmin(np.abs(steps - 1))]
    ax.axhline(best, c=style.GREY, lw=0.8, ls="dotted")
    ax.plot(1, best, "o", c=style.INK, ms=7, zorder=5, label="optimum")
    rise = best - np.nanmin(dual)
    if rise > 0 and np.nanmax(primal) > best + 4 * rise:
        ax.set_ylim(best - 1.2 * rise, best + 4 * rise)
    ax.set_xticks([0, 0.5, 1, 1.5], ["start", "halfway", "the answer", "beyond"])
    return style.finish(ax, "", "objective", columns=4)


def draw_price(ax: Axes, deltas: Floats, optima: Floats, alpha: float, name: str) -> Axes:
    """The optimum as a constraint moves, and the tangent of slope alpha at the middle delta, 0."""
    tangent = optima[len(optima) // 2] + alpha * deltas
    ax.plot(deltas, optima, "-o", c=style.BLUE, ms=5, lw=1.2, label="optimum, solved again")
    ax.plot(deltas, tangent, c=style.ORANGE, ls=style.DASHED, label=f"slope {name} = {alpha:.4g}")
    return style.finish(ax, "δ: looser to the left, stricter to the right", "objective")


def _draw_pair(ax: Axes, x: Floats, primal: Floats, dual: Floats, name: str) -> None:
    ax.plot(x, primal, c=style.ORANGE, ls=style.DASHED, lw=1.8, label=name)
    ax.plot(x, dual, c=style.BLUE, lw=1.8, label="dual D")
    if np.count_nonzero(np.isfinite(primal - dual)) > 1:
        ax.fill_between(x, dual, primal, color=style.BAND, lw=0, label="gap", zorder=0)
