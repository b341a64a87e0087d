"""Step 4: stationarity, and the dual that it leaves."""

import math
from collections.abc import Iterator

import numpy as np

from qpsvm.problems import HardMargin
from qpsvm.teaching.document import Block, Check, Figure, Formula, Heading, Optimisation
from qpsvm.teaching.plots import plot_hulls
from qpsvm.teaching.rows import coordinates
from qpsvm.teaching.worked import Worked
from qpsvm.teaching.written import written_dual

_SPELLED_TERMS = 6


def dual(work: Worked) -> Iterator[Block]:
    variant, p = work.variant, work.programme
    yield (
        "To find $D(α)$, minimise $L$ over your own variables. They are now unconstrained and $L$ "
        "is convex in them, so set each derivative to zero:"
    )
    yield Formula([f"{{∂L}}/{{∂{name}}} = 0 ⇒ {result}" for name, result in variant.stationarity])
    yield (
        "The first line says that $w$ is a weighted sum of the training rows. The second is a "
        f"condition on the opponent: $L$ is linear in ${variant.stationarity[1][0]}$, so unless "
        "its coefficient is zero you could send $L$ to $−∞$."
    )
    yield from _stationarity_checks(work)
    if variant.cap:
        yield (
            f"The slack works in the same way, and it is where the cap comes from: $μ ≥ 0$ and "
            f"$α + μ = {variant.cap}$ together say $α ≤ {variant.cap}$. The opponent cannot fine "
            "you more than it costs to buy slack instead."
        )
    elif p.has_ridge:
        yield (
            "The last line makes each multiplier proportional to its slack. Nothing caps it, "
            "because squared slack gets dearer the more of it you buy."
        )

    yield Heading("What is left")
    weight = "β_i" if work.regresses else "α_i y_i" if work.classifies else "α_i"
    yield (
        ("Write $β_i = α_i^+ − α_i^−$. " if work.regresses else "")
        + "Put these conditions back into $L$. The terms that are linear in your other variables "
        f"vanish. Those with $w$ are $1/2 ‖w‖^2$ and $−w·∑_i {weight} {work.symbols.x()}$, which "
        "is $−‖w‖^2$. Together they leave $−1/2 ‖w‖^2$, and writing $w$ as its sum gives a problem "
        "in the multipliers alone:"
    )
    yield Optimisation("The dual", "maximise", variant.dual, variant.dual_constraints)
    if work.tiny:
        yield written_dual(work)
        values = (f"${work.symbol('α', k)} = {work.number(a)}$" for k, a in enumerate(work.alpha))
        yield f"The solver's answer is {', '.join(values)}."
    yield _objective_check(work)
    if isinstance(work.problem, HardMargin) and work.optimal:
        yield from _hulls(work)


def _stationarity_checks(work: Worked) -> Iterator[Block]:
    number, p, certificate = work.number, work.programme, work.certificate
    beta = p.by_row(work.point.beta)
    support = np.flatnonzero(beta)
    if work.shows_w and len(support):
        X = coordinates(work.problem, support)
        rebuilt, size = beta[support] @ X, float(np.abs(beta[support]) @ np.abs(X).max(axis=1))
        terms = work.variant.stationarity[0][1].removeprefix("w = ")
        if len(support) <= _SPELLED_TERMS:
            vectors = (f"({number(x[0])})" if len(x) == 1 else number.vector(x) for x in X)
            terms = number.sum(zip(beta[support].tolist(), vectors, strict=True))
        allowed = 1e-9 * size + (math.sqrt(2 * certificate.gap) if work.optimal else 0.0)
        yield Check(
            "The weighted rows add up to $w$:",
            f"{terms} = {number.vector(work.w)}",
            float(np.linalg.norm(rebuilt - work.w)) <= allowed,
        )
    feasible = certificate.equality <= 1e-9 * work.alpha.sum()
    if work.problem.balanced:
        sides = ("above", "below") if work.regresses else ("of class $+1$", "of class $−1$")
        up, down = (number(work.alpha[p.sign == sign].sum()) for sign in (1, -1))
        yield Check(
            f"The rows {sides[0]} pull exactly as hard as those {sides[1]}:",
            f"{work.variant.stationarity[1][1].removesuffix(' = 0')} = {up} − {down} = 0",
            feasible,
        )
    else:
        total = f"∑_i α_i = {number(work.alpha.sum())} = ν {work.symbols.n}"
        yield Check("The multipliers have the total that $ν$ sets:", total, feasible)


def _objective_check(work: Worked) -> Check:
    p, beta = work.programme, work.point.beta
    if work.linear:  # On unscaled data, |X'beta|^2 keeps digits that beta'K beta loses.
        norm = np.square(p.gram.features.T @ p.by_row(beta)).sum()
    else:
        norm = beta @ p.values(beta)
    parts = [float(part) for part in (p.target @ beta, -norm / 2, -(p.ridge @ beta**2) / 2)]
    claim = "At the solver's multipliers, this is the certificate's dual objective:"
    return work.adds_up(claim, "D", parts, work.certificate.dual)


def _hulls(work: Worked) -> Iterator[Block]:
    number, half = work.number, work.alpha.sum() / 2
    yield Heading("The dual as a picture")
    yield (
        "Each class's multipliers have the same total, $s$. Divided by $s$ they are the weights of "
        "an average, and so pick a point in that class's *convex hull*. Call the two points $c^+$ "
        "and $c^−$, so that $w = s (c^+ − c^−)$. The dual becomes"
    )
    yield Formula(["D = 2 s − 1/2 s^2 ‖c^+ − c^−‖^2"])
    yield (
        "Whatever $s$ is, the best points are the nearest two. The widest margin and the shortest "
        "bridge between the hulls are the same problem, seen from its two sides."
    )
    yield Figure(
        lambda ax: plot_hulls(work.solution, feature_names=work.names.features, ax=ax),
        "The boundary cuts the shortest bridge between the hulls in half, at a right angle.",
    )
    bridge, width = work.norm / half, 2 / work.norm
    yield Check(
        "The bridge is as long as the margin is wide:",
        f"‖c^+ − c^−‖ = {number(bridge)} = {{2}}/{{‖w‖}}",
        bool(abs(bridge - width) <= max(1e-6, work.tolerance) * width),
    )
