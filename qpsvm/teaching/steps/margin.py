"""Step 1: the geometry. Distances, margins, and why a short w is the goal."""

from collections.abc import Iterator

import numpy as np

from qpsvm.problems import HardMargin, NuMargin
from qpsvm.teaching.document import Block, Check, Figure, Formula, Heading, Table
from qpsvm.teaching.plots.boundary import draw_distance
from qpsvm.teaching.rows import coordinates
from qpsvm.teaching.worked import Worked


def title(work: Worked) -> str:
    return "The tube, and a flat function" if work.regresses else "Distance and margin"


def geometry(work: Worked) -> Iterator[Block]:
    x = "x" if work.linear else "φ(x)"
    if not work.linear:
        yield (
            "A kernel is a dot product in disguise: $K(x, z) = φ(x)·φ(z)$ for some map $φ$ into a "
            "*feature space*. The model is linear there, and all lengths below are measured "
            "there. The last step shows why $φ$ is never needed."
        )
    if work.regresses:
        yield from _tube(work, x)
        return
    yield (
        f"The model is $f(x) = w·{x} {'+ b' if work.classifies else '− ρ'}$, and its boundary is "
        "the hyperplane $f = 0$. The vector $w$ is perpendicular to it, so the shortest way there "
        "is along $w$. Each unit of length in that direction changes $f$ by $‖w‖$, and so"
    )
    yield Formula(['"distance to the hyperplane" = {|f(x)|}/{‖w‖}'])
    measurable = work.convex and not work.flat
    if measurable:
        yield from _distance(work)
    elif work.flat:
        yield "Here $w = 0$: no direction helps, $f$ is constant, and there is no hyperplane."
        if not work.classifies:
            yield (
                "These rows surround the origin of feature space, as centred rows do under a "
                "linear or odd polynomial kernel. Use the RBF kernel, or do not centre them."
            )
    yield from _margins(work, measurable) if work.classifies else _origin(work, measurable)


def _distance(work: Worked) -> Iterator[Block]:
    number = work.number
    k = int(np.argmax(np.abs(work.f)))
    i, f = work.programme.row[k] + 1, work.f[k]
    distance = abs(f) / work.norm
    lengths = f"$‖w‖ = {number(work.norm)}$"
    if not work.shows_w:
        yield (
            f"Here {lengths}. Row {i} has $f = {number(f)}$, so it lies at a distance of "
            f"${number(distance)}$."
        )
        return
    x = coordinates(work.problem, work.programme.row[[k]])[0]
    foot = x - f * work.w / (work.w @ work.w)
    foot[np.abs(foot) <= 1e-12 * np.abs(x).max()] = 0
    yield Check(
        f"Here $w = {number.vector(work.w)}$ and {lengths}. Row {i} has $f = {number(f)}$. "
        f"Moving it by $|f|/‖w‖ = {number(distance)}$, parallel to $w$, lands on the hyperplane:",
        f"f({number.vector(foot).strip('()')}) = 0",
        bool(abs(foot @ work.w + work.b) <= 1e-7 * (np.abs(x) @ np.abs(work.w) + abs(work.b))),
    )
    if work.d == 2 and work.classifies:
        yield Figure(
            lambda ax: draw_distance(ax, work.solution, x, foot, work.names.features),
            f"The distance from row {i} to the boundary, and the width of the margin. Both are "
            "measured along $w$.",
        )


def _margins(work: Worked, measurable: bool) -> Iterator[Block]:
    number, nu = work.number, isinstance(work.problem, NuMargin)
    yield Heading("Two kinds of margin")
    yield (
        "With labels $y = ±1$, the product $y f(x)$ is positive exactly when a row is on its own "
        "side. This is the row's *functional margin*. It is a poor goal, because doubling $w$ and "
        "$b$ doubles it and moves nothing. Dividing by $‖w‖$ gives the *geometric margin*, a true "
        "distance."
    )
    if measurable:
        k = int(np.argmin(np.abs(work.score - work.level)))
        score = work.score[k]
        yield Table(
            f"One hyperplane, written three ways, as seen from row {work.programme.row[k] + 1}.",
            ["model", "$‖w‖$", "functional", "geometric"],
            [
                [name, *map(work.cell, (c * work.norm, c * score, c * score / (c * work.norm)))]
                for c, name in ((1, "$w, b$"), (2, "$2w, 2b$"), (10, "$10w, 10b$"))
            ],
        )
    if nu:
        yield (
            "The ν variant puts the edges of the margin at $y f(x) = ρ$, and lets the solver "
            "choose $ρ$. Each edge is $ρ/‖w‖$ from the boundary, so a wide margin needs a large "
            "$ρ$ and a small $‖w‖$. This lesson keeps $ρ$ in sight; the plot and the solution "
            f"object divide $w$, $b$ and $α$ by it. Here $ρ = {number(work.level)}$."
        )
    else:
        hard = isinstance(work.problem, HardMargin)
        edge = "the nearest rows have" if hard else "the edges of the margin are at"
        yield (
            f"Since the scale is free, we spend it on convenience: choose it so that {edge} "
            "$y f(x) = 1$. Each edge is then $1/‖w‖$ from the boundary, and the margin is $2/‖w‖$ "
            "wide. That grows exactly when $‖w‖$ shrinks, and squaring keeps the order of "
            "positive numbers, so"
        )
        yield Formula(['"maximise" {2}/{‖w‖} "is the same as" "minimise" 1/2 ‖w‖^2'])
        yield "The second form is smooth and convex, and its gradient is simply $w$."
    if measurable:
        yield f"This margin is ${number(2 * work.level / work.norm)}$ wide."


def _origin(work: Worked, measurable: bool) -> Iterator[Block]:
    yield (
        "With one class there is nothing to separate the rows from, so the origin stands in for "
        "everything else. There $f = −ρ$, which puts the hyperplane $ρ/‖w‖$ away. To push it "
        "against the data we want a large $ρ$ and a small $‖w‖$. Rows left behind, with $f < 0$, "
        "are the outliers."
    )
    if measurable:
        rho, distance = work.number(work.level), work.number(work.level / work.norm)
        yield f"Here $ρ = {rho}$, and the signed distance from the origin is ${distance}$."


def _tube(work: Worked, x: str) -> Iterator[Block]:
    yield (
        f"The model is $f(x) = w·{x} + b$. Errors of up to $ε$ are forgiven, so a row is fitted "
        "well enough if it lies in the *tube* $|y − f(x)| ≤ ε$. Many functions may hold the rows "
        "in their tube, and we prefer the flattest. By the Cauchy–Schwarz inequality,"
    )
    yield Formula([f"|f(x) − f(z)| ≤ ‖w‖ ‖{x} − {x.replace('x', 'z')}‖"])
    yield (
        "so $‖w‖$ is the steepest that $f$ can be. Minimising $‖w‖$ is the same as minimising "
        "$1/2 ‖w‖^2$, which is smooth and convex. It plays the part that the wide margin plays "
        "in classification."
    )
    outside = np.count_nonzero(work.slack)
    yield (
        f"Here $ε = {work.number(work.level)}$"
        + (f" and $‖w‖ = {work.number(0 if work.flat else work.norm)}$" if work.convex else "")
        + f". The tube holds {work.n - outside:,} of the {work.n:,} rows."
    )
