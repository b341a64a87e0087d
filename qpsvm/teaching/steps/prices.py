"""Step 6: multipliers as shadow prices, tested by moving a constraint and solving again."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from qpsvm.qp.certificate import Certificate, Status
from qpsvm.teaching.document import Block, Check, Figure, Formula, Table
from qpsvm.teaching.experiments import with_constraint_moved
from qpsvm.teaching.notation import formula_text
from qpsvm.teaching.numerals import decimal
from qpsvm.teaching.plots.duality import draw_price
from qpsvm.teaching.worked import Worked

_CURVE_ROWS = 300  # Up to here, the whole curve of the optimum against delta is drawn.
_ONE_PRICE_ROWS = 10_000  # Past this, only one constraint is moved: each takes two solves.


def shadow_prices(work: Worked) -> Iterator[Block]:
    demand = "Narrow one side of the tube by $δ$ at one row" if work.regresses else (
        "Make one row's constraint stricter, so that it must clear its edge by a further $δ$"
    )  # fmt: skip
    yield (
        f"{demand}. In $L$ that adds $α_i δ$ and changes nothing else. So the old multipliers, by "
        "weak duality, put a floor under the new optimum:"
    )
    yield Formula(["P^*(δ) ≥ P^*(0) + α_i δ"])
    yield (
        "The floor touches at $δ = 0$, so $α_i$ is the slope there: the *shadow price* of the "
        "constraint. A row with $α_i = 0$ costs nothing, and a row with a large multiplier is one "
        "that the model works hard to satisfy."
        + (
            " No price exceeds the cap, because slack is always on sale."
            if work.variant.cap
            else ""
        )
    )
    size = 1.0 if work.flat else work.programme.scale(work.point.intercepts) or 1.0
    delta = 10.0 ** (math.floor(math.log10(size)) - 3)
    chosen, rows, holds, reach = _chosen(work), [], True, 0.6 * size
    base = with_constraint_moved(work.solution, 0, 0.0)
    for k in chosen:
        looser = tighter = base
        if base.status is Status.OPTIMAL:
            looser, tighter = (with_constraint_moved(work.solution, k, d) for d in (-delta, delta))
        if any(c.status is not Status.OPTIMAL for c in (looser, tighter)):
            yield "A few seconds were not enough to solve the moved problems and test this."
            return
        below, above = _slope(looser, base, delta), _slope(base, tighter, delta)
        # Multipliers that leave a gap are prices only to within gap / delta.
        error = (work.certificate.gap + base.gap + looser.gap + tighter.gap) / delta
        error += 1e-9 * abs(base.dual) / delta
        if k == chosen[0] and above > below and work.alpha[k]:  # Zoom in on a sharp bend.
            reach = max(0.05 * size, min(reach, work.alpha[k] * delta / (above - below)))
        holds &= below - error <= work.alpha[k] <= above + error
        price = f"${work.symbol('α', k)} = {decimal(work.alpha[k])}$"
        rows.append(
            [str(work.programme.row[k] + 1), f"${decimal(below)}$", price, f"${decimal(above)}$"]
        )
    yield Table(
        f"Solving again with one constraint moved by $δ = ±{decimal(delta)}$: the change in the "
        "optimum, divided by $δ$.",
        ["row", "when loosened", "multiplier", "when tightened"],
        rows,
    )
    yield Check(
        "Each multiplier lies between its two measured slopes. They differ because the optimum "
        "curves upwards, or has a corner where the multipliers are not unique.",
        '"slope when loosened" ≤ α_i ≤ "slope when tightened"',
        bool(holds),
    )
    if work.n <= _CURVE_ROWS:
        yield _curve(work, chosen[0], reach)


def _slope(first: Certificate, second: Certificate, delta: float) -> float:
    change = second.dual - first.dual
    return 0.0 if abs(change) <= 1e-12 * abs(first.dual) else change / delta


def _chosen(work: Worked) -> list[int]:
    """A free constraint, one with slack and one with room to spare, where there are such."""
    idle = ~np.isin(work.programme.row, work.support)
    merits = (work.freedom, work.slack, -work.shortfall * idle)
    chosen = [int(np.argmax(merit)) for merit in merits if merit.max() > 0]
    return list(dict.fromkeys(chosen))[: 1 if work.n > _ONE_PRICE_ROWS else None] or [0]


def _curve(work: Worked, k: int, reach: float) -> Figure:
    name = formula_text(work.symbol("α", k))

    def draw(ax: Axes) -> None:
        deltas = np.linspace(-reach, reach, 9)
        optima = np.array([with_constraint_moved(work.solution, k, d).dual for d in deltas])
        draw_price(ax, deltas, optima, work.alpha[k], name)

    return Figure(
        draw,
        f"Each dot is a new solve with the constraint of row {work.programme.row[k] + 1} moved. "
        "The line needs only the original multiplier.",
        3.1,
    )
