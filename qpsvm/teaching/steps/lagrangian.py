"""Step 3: the Lagrangian, weak duality and strong duality."""

from collections.abc import Iterator

import numpy as np

from qpsvm.qp.certificate import Status
from qpsvm.teaching.document import Block, Check, Figure, Formula, Heading
from qpsvm.teaching.experiments import objectives_along
from qpsvm.teaching.numerals import Numerals
from qpsvm.teaching.plots.duality import draw_bounds
from qpsvm.teaching.worked import Worked


def lagrangian(work: Worked) -> Iterator[Block]:
    variant = work.variant
    low, high = f"min_{{{variant.variables}}}", f"max_{{{variant.multipliers} ≥ 0}}"
    given = "multipliers $α_i^+, α_i^− ≥ 0$" if work.regresses else "a multiplier $α_i ≥ 0$"
    yield (
        f"Now replace each constraint by a fine. Give every row {given}, and add to the objective "
        "the multiplier times the amount by which the constraint is broken. That amount is "
        "negative when there is room to spare."
        + (" The constraints $ξ ≥ 0$ get multipliers $μ ≥ 0$ likewise." if variant.cap else "")
        + " The result is the *Lagrangian*:"
    )
    yield Formula([f"L = {variant.lagrangian}"])
    yield (
        f"Think of a game. You choose ${variant.variables}$ to make $L$ small, and an opponent "
        "chooses the multipliers to make it large. Suppose that you move first. Break any "
        "constraint, and the opponent raises its multiplier without limit. Break none, and the "
        "best reply is to make every fine zero, which leaves the plain objective. So moving first "
        "is the primal problem, and moving second defines the *dual*:"
    )
    yield Formula([f"P^* = {low} {high} L", f"D^* = {high} {low} L"])

    yield Heading("Weak duality: moving second never hurts")
    yield (
        f"Write $D(α)$ for the least $L$ that you can reach against given multipliers. Take any "
        f"feasible ${variant.variables}$, with objective $P$. None of its fines is positive, so"
    )
    yield Formula(["D(α) ≤ L ≤ P"])
    if not work.convex:
        yield (
            "That argument needs a real feature space, in which $‖w‖^2$ is never negative. This "
            "kernel is not known to have one, so no bound and no gap is claimed."
        )
        return
    yield (
        "Every dual value is therefore a floor under every primal value. A pair that meet prove "
        "each other optimal, and nobody has to trust the solver that found them."
    )
    if (
        work.solution.status is Status.OPTIMAL
        and (work.programme.feasible() != work.point.beta).any()
    ):
        yield from _bounds(work)

    yield Heading("Strong duality: here the order does not matter")
    feasible = "Enough slack satisfies any row" if variant.loss else "The classes are separable"
    yield (
        "In general a gap can remain between $D^*$ and $P^*$. It cannot when the objective is "
        "convex, the constraints are linear and some point satisfies them: this is Slater's "
        f"condition, in its form for linear constraints. {feasible}, so $D^* = P^*$."
    )
    certificate, number = work.certificate, Numerals(work.number.exact, 8)
    gap = Numerals(digits=2)(certificate.gap)
    yield Check(
        f"The two objectives meet, to the solver's tolerance. The gap between them is ${gap}$:",
        f"D = {number(certificate.dual)} ≤ P = {number(certificate.primal)}",
        work.optimal,
    )


def _bounds(work: Worked) -> Iterator[Block]:
    steps = np.arange(61) / 40
    start = "a crude feasible guess" if work.programme.total.any() else "zero"
    yield Figure(
        lambda ax: draw_bounds(ax, steps, *objectives_along(work.solution, steps)),
        f"Move the multipliers and $w$ in a straight line, from {start} through the answer. "
        "Each curve is drawn where its point is feasible. The dual never rises above the primal.",
        3.2,
    )
    number, best = work.number, work.certificate.dual
    (_, ceiling), (floor, _) = objectives_along(work.solution, np.array([0.5, 1.5]))
    yield Check(
        "The dual halfway to the answer, and the primal half as far again beyond it, already "
        "trap the optimum:",
        f"{number(floor)} ≤ {number(best)} ≤ {number(ceiling)}",
        bool(floor <= best or work.agree(floor, best))
        and bool(best <= ceiling or work.agree(best, ceiling)),
    )
