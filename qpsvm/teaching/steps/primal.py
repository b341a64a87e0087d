"""Step 2: the primal problem, and slack as a loss."""

from collections.abc import Iterator

import numpy as np

from qpsvm.problems import HardMargin, NuMargin, NuRegression, OneClass
from qpsvm.teaching.document import Block, Check, Figure, Formula, Heading, Optimisation
from qpsvm.teaching.plots.losses import draw_row_losses
from qpsvm.teaching.worked import Worked
from qpsvm.teaching.written import written_primal


def primal(work: Worked) -> Iterator[Block]:
    variant, number = work.variant, work.number
    yield _motive(work)
    yield Optimisation("The primal", "minimise", variant.primal, variant.primal_constraints)
    yield (
        f"The unknowns are ${variant.variables}$, and a constraint with an $i$ holds for every "
        "row. A convex quadratic objective under linear constraints makes this a *quadratic "
        "programme*: any local minimum is the global one."
    )
    if work.tiny:
        yield written_primal(work)
    if variant.loss is not None:
        yield from _loss(work, variant.loss)
        return
    least = float(work.score.min())
    yield Check(
        "Every row keeps its distance, and the nearest ones are exactly on the margin:",
        f"min_i y_i f(x_i) = {number(least)}",
        abs(least - 1) <= work.tolerance,
    )
    yield f"The objective there is $1/2 ‖w‖^2 = {number(work.point.squared_norm / 2)}$."


def _motive(work: Worked) -> str:
    problem = work.problem
    if isinstance(problem, HardMargin):
        return (
            "We ask for the shortest $w$ that keeps every row on or beyond its edge of the margin."
        )
    if work.regresses:
        text = (
            "A row may leave the tube at a price. Its *slack* is $ξ_i^+$ if it lies above and "
            "$ξ_i^−$ if it lies below, and each unit costs $C$."
        )
        if isinstance(problem, NuRegression):
            text += " The half-width $ε$ is an unknown too, with a price set by $ν$."
        return text
    if isinstance(problem, NuMargin | OneClass):
        return (
            "The objective rewards a large $ρ$, at a rate set by $ν$. A row may fall short of "
            "$ρ$ by a *slack* $ξ_i$, and the objective pays for that."
        )
    unit = "its square" if work.programme.has_ridge else "each unit"
    return (
        "Real classes overlap, and one stray row should not dictate the boundary. So a row may "
        f"fall short of its margin by a *slack* $ξ_i$, and {unit} costs $C$. Slack below 1 leaves "
        "the row on the right side; above 1 it is misclassified. A large $C$ insists on the "
        "constraints, and a small $C$ buys a wider margin with more slack."
    )


def _loss(work: Worked, formula: str) -> Iterator[Block]:
    p = work.programme
    name = "ε-insensitive" if work.regresses else "squared hinge" if p.has_ridge else "hinge"
    yield Heading("Slack is a loss")
    yield (
        "Fix everything but the slack. Slack has a price, so each row takes the least that its "
        "constraint allows: its shortfall if it has one, and otherwise zero. Substituting that "
        "leaves a problem with no constraints at all:"
    )
    yield Formula([f'"minimise" {formula}'])
    yield (
        f"The sum is the *{name} loss* of the training rows, and $1/2 ‖w‖^2$ is the same penalty "
        "as in ridge regression. The loss is exactly zero over a whole range, which is why most "
        "rows can turn out not to matter."
    )
    yield Figure(
        lambda ax: draw_row_losses(ax, work.score, work.level, name, work.variant.score),
        f"The {name} loss, with this problem's rows on it.",
        2.9,
    )
    excess = np.maximum(work.point.shortfall, 0)
    paid = float((excess**2 / (2 * p.ridge) if p.has_ridge else p.cap * excess).sum())
    reward = np.abs(p.total).sum() * work.level * (1 if work.regresses else -1)
    parts = [work.point.squared_norm / 2, reward, paid]
    claim = "Adding up those terms gives the certificate's primal objective:"
    yield work.adds_up(claim, "P", parts, work.certificate.primal)
