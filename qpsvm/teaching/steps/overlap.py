"""The lesson for a hard margin that does not exist: a point in both hulls, and what it proves."""

from collections.abc import Iterator

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.problems import Classification
from qpsvm.teaching.document import (
    Block,
    Check,
    Figure,
    Formula,
    Lesson,
    Optimisation,
    Section,
    Table,
)
from qpsvm.teaching.numerals import Numerals
from qpsvm.teaching.plots.hulls import draw_overlap
from qpsvm.teaching.rows import coordinates, dimension
from qpsvm.teaching.steps.opening import data_table, describe
from qpsvm.teaching.variants import Symbols, variant_of
from qpsvm.teaching.worked import Names

_LISTED_WEIGHTS = 30


def lesson(problem: Classification, weights: Floats, names: Names, title: str | None) -> Lesson:
    """`weights`, of shape (n,), are those of a `NotSeparableError`."""
    symbols = Symbols(problem.gram.is_linear, weighted=False)
    opening: list[Block] = [
        describe(problem, names) + " No hyperplane separates its classes. That is more than a "
        "solver's failure to find one: there is a short proof, and it comes from the dual.",
        Figure(
            lambda ax: draw_overlap(ax, problem, weights, names.features),
            "The star is an average of the ringed rows of one class, and also of the other.",
        ),
        *data_table(problem, names),
    ]
    return Lesson(
        title or "Why these classes have no hard margin",
        opening,
        [
            Section("A point in both hulls", list(_witness(problem, weights, symbols))),
            Section("Why the primal is infeasible", list(_primal(problem, symbols))),
            Section("Why the dual is unbounded", list(_dual(problem, symbols))),
            Section("Two ways out", list(_remedies())),
        ],
    )


def _witness(problem: Classification, weights: Floats, symbols: Symbols) -> Iterator[Block]:
    rows, number = np.flatnonzero(weights), Numerals(exact=True)
    signed = (weights * problem.signs)[rows]
    yield (
        "The *convex hull* of a class is the set of all weighted averages of its rows"
        + ("" if symbols.linear else ", taken in the kernel's feature space")
        + ". These weights $p_i$ add up to 1 within each class, and all others are zero."
    )
    listed = np.sort(rows[np.argsort(-weights[rows])[:_LISTED_WEIGHTS]])
    yield Table(
        "The weights." if len(listed) == len(rows) else f"The largest of {len(rows):,} weights.",
        ["row", "$y_i$", "$p_i$"],
        [
            [str(i + 1), "$+1$" if problem.signs[i] > 0 else "$−1$", f"${number(weights[i])}$"]
            for i in listed
        ],
    )
    K = problem.gram.block(rows, rows)
    apart = abs(float(signed @ K @ signed))
    holds = bool(apart <= 1e-9 * np.abs(K).max())
    evidence = f"‖∑_i p_i y_i {symbols.x()}‖^2 = {Numerals(digits=2)(apart)}"
    if symbols.linear and (dimension(problem) or 0) <= 3 and holds:
        X = coordinates(problem, rows)
        first, second = (
            number.sum(
                (p, f"({', '.join(map(Numerals(), x))})") for p, x in zip(side, X, strict=True)
            )
            for side in (np.maximum(signed, 0), np.maximum(-signed, 0))
        )
        centre = np.maximum(signed, 0) @ X
        centre[np.abs(centre) <= 1e-12 * np.abs(X).max()] = 0
        evidence = f"{first} = {number.vector(centre)} = {second}"
    yield Check("The two classes' averages are the same point, $c$:", evidence, holds)


def _primal(problem: Classification, symbols: Symbols) -> Iterator[Block]:
    variant = variant_of(problem, symbols)
    yield Optimisation("The primal", "minimise", variant.primal, variant.primal_constraints)
    yield (
        "Suppose that some $w$ and $b$ met every constraint. A linear function of an average is "
        "the average of its values. So averaging the constraints of class $+1$ with the weights "
        "$p_i$, and then those of class $−1$, would give"
    )
    yield Formula(['w·c + b ≥ 1 "and" w·c + b ≤ −1'])
    yield "No number is both. The point $c$ would have to lie on both sides of the boundary."


def _dual(problem: Classification, symbols: Symbols) -> Iterator[Block]:
    variant = variant_of(problem, symbols)
    yield Optimisation("The dual", "maximise", variant.dual, variant.dual_constraints)
    yield (
        "Try $α_i = t p_i$ for any $t > 0$. Each class's multipliers add up to $t$, so the "
        "constraints hold. The double sum is the squared length of"
    )
    yield Formula([f"∑_i α_i y_i {symbols.x()} = t (c − c) = 0"])
    yield (
        "That leaves $D = 2 t$, which grows without limit. Every dual value is a floor under the "
        "primal optimum, so there is no optimum. A solver that misses this climbs for ever."
    )


def _remedies() -> Iterator[Block]:
    yield "*Allow slack.* A soft margin caps every multiplier at $C$, which stops the climb."
    yield (
        "*Change the features.* Hulls that meet in one space can be apart in another. The RBF "
        "kernel separates any classes, unless the same row appears with both labels."
    )
