"""`explain`: choosing the steps that apply to a problem, and putting them in order."""

from collections.abc import Sequence
from typing import Any

from qpsvm.errors import NotSeparableError
from qpsvm.problems import Problem, Solution
from qpsvm.teaching.document import Lesson, Section
from qpsvm.teaching.notation import printable
from qpsvm.teaching.rows import axis_names, column_names, dimension, solved
from qpsvm.teaching.steps import dual, kernel, kkt, lagrangian, margin, opening, overlap, prices
from qpsvm.teaching.steps.primal import primal
from qpsvm.teaching.worked import Names, Worked


def explain(
    subject: Solution | Problem | NotSeparableError,
    *,
    feature_names: Sequence[object] | None = None,
    target_name: object | None = None,
    title: str | None = None,
) -> Lesson:
    """Derive the dual from the primal on a problem's own numbers, checking each claim.

    The lesson prints as text and displays in a notebook; `.save(path)` writes it as one page.

    Args:
        subject: A solution, a problem to solve first, or a `NotSeparableError`. If there is no
            hard margin, the lesson shows the point that lies in both classes' convex hulls.
        feature_names: One name for each of the d columns of X; by default those of a DataFrame.
        target_name: The name of y.
        title: Replaces the lesson's own heading.
    """
    if isinstance(given := getattr(subject, "problem", subject), Problem):
        given.check_variant(
            "explain", "only the built-in variants have lessons. Its dual() is the derived dual"
        )
    try:
        found = subject if isinstance(subject, NotSeparableError) else solved(subject)
    except NotSeparableError as error:
        found = error
    problem: Any = found.problem
    if problem is None:
        raise ValueError("This error does not hold its data: explain the HardMargin problem.")
    names = Names(column_names(problem, feature_names), target_name)
    if (d := dimension(problem)) is not None:
        axis_names(d, names.features)  # A wrong count is refused now, and not when drawing.
    title = title and printable(title, 200)

    if isinstance(found, NotSeparableError):
        return overlap.lesson(problem, found.weights, names, title)
    work = Worked(found, names)
    steps = [
        (margin.title(work), margin.geometry),
        ("The primal problem", primal),
        ("The Lagrangian and duality", lagrangian.lagrangian),
        ("From stationarity to the dual", dual.dual),
        ("The KKT conditions, row by row", kkt.conditions),
        *([("Multipliers are prices", prices.shadow_prices)] if work.optimal else []),
        ("The kernel trick", kernel.kernel_trick),
    ]
    return Lesson(
        title or f"{work.variant.name}, from primal to dual",
        list(opening.opening(work)),
        [Section(heading, list(step(work))) for heading, step in steps],
    )
