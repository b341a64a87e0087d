"""The top of a lesson: the problem, its answer, and a picture of both."""

from collections.abc import Iterator
from dataclasses import asdict

from qpsvm.kernels import RBF, Linear, Polynomial, Precomputed, Sigmoid
from qpsvm.problems import Classification, Problem, Regression
from qpsvm.qp.certificate import Status
from qpsvm.teaching.document import Block, Figure, Formula, Table
from qpsvm.teaching.notation import literal
from qpsvm.teaching.numerals import counted, decimal
from qpsvm.teaching.plots import plot_boundary, plot_tube
from qpsvm.teaching.rows import active_rows, coordinates, dimension
from qpsvm.teaching.worked import Names, Worked

_LISTED_ROWS = 20
_LISTED_FEATURES = 4


def opening(work: Worked) -> Iterator[Block]:
    problem, names, number = work.problem, work.names, work.number
    settings = [
        f"${symbol} = {decimal(getattr(problem, name))}$"
        for name, symbol in (("C", "C"), ("nu", "ν"), ("epsilon", "ε"))
        if name in problem.parameters
    ]
    if work.symbols.weighted:
        total = decimal(problem.sample_weight.sum())
        settings.append(f"row weights $u_i$ that add up to $U = {total}$")
    yield describe(problem, names) + (f" It has {' and '.join(settings)}." if settings else "")
    yield _picture(work)
    yield from data_table(problem, names)

    status = work.solution.status
    if status is Status.INACCURATE:
        yield (
            "*This answer is not optimal.* The solver stopped early, or solved another problem. "
            "The derivation still stands, but checks that need the optimum may fail."
        )
    elif status is Status.STATIONARY:
        yield (
            "*This kernel is not known to meet Mercer's condition,* so $w$ and $φ$ below are only "
            "formal. The answer is a stationary point of the dual, and better ones may exist."
        )
    support = f"{len(work.support):,} of the {counted(work.n, 'row')}"
    if len(work.support) == work.n:
        support = "every row"
    if work.shows_w and work.d:
        terms = [(w, f"x^{{({j + 1})}}" if work.d > 1 else "x") for j, w in enumerate(work.w)]
        yield f"The answer rests on {support}. It is"
        yield Formula([f"f(x) = {number.sum([*terms, (work.b, '')])}"])
    else:
        yield f"The answer rests on {support}."
    yield (
        "The steps below show why, and test each claim on these numbers. Rows count from 1"
        + (", and $x^{(j)}$ is feature $j$" if work.shows_w and work.d != 1 else "")
        + f". Long decimals are rounded to {number.digits} figures."
    )


def describe(problem: Problem, names: Names) -> str:
    """The rows, the classes and the kernel, in a sentence or two."""
    n, d = len(active_rows(problem)), dimension(problem)
    text = f"This problem has {counted(n, 'row')}"
    text += "" if d is None else f" with {counted(d, 'feature')}"
    text += f", and uses {_kernel(problem)}."
    if unused := len(problem.gram) - n:
        text += f" That leaves out {counted(unused, 'row')} of weight zero."
    target = "" if names.target is None else f"“{literal(names.target)}”"
    if isinstance(problem, Classification) and problem.classes.tolist() != [-1, 1]:
        negative, positive = map(literal, problem.classes)
        text += f" The class “{positive}”{target and f' of {target}'} is $y = +1$, "
        text += f"and “{negative}” is $y = −1$."
    elif target and isinstance(problem, Regression):
        text += f" The target $y$ is {target}."
    return text


def data_table(problem: Problem, names: Names) -> Iterator[Block]:
    """The rows themselves, if there are few."""
    rows, d = active_rows(problem), dimension(problem)
    if d is None or d > _LISTED_FEATURES or len(rows) > _LISTED_ROWS:
        return
    header = ["$x$"] if d == 1 else [f"$x^{{({j + 1})}}$" for j in range(d)]
    if names.features is not None:
        header = [f"{x} {literal(name)}" for x, name in zip(header, names.features, strict=True)]
    cells = [
        [str(row + 1), *(f"${decimal(value)}$" for value in x)]
        for row, x in zip(rows, coordinates(problem, rows), strict=True)
    ]
    if isinstance(problem, Classification | Regression):
        header.append("$y$")
        y = problem.signs if isinstance(problem, Classification) else problem.y
        plus = "+" if isinstance(problem, Classification) else ""
        for line, value in zip(cells, y[rows], strict=True):
            line.append(f"${plus if value > 0 else ''}{decimal(value)}$")
    yield Table("The data.", ["row", *header], cells)


def _kernel(problem: Problem) -> str:
    kernel = problem.kernel
    if isinstance(kernel, Linear | Precomputed):
        return "the linear kernel" if isinstance(kernel, Linear) else "a precomputed kernel"
    if isinstance(kernel, RBF):
        return f"the RBF kernel $exp({decimal.sum([(-kernel.gamma, '‖x − z‖^2')])})$"
    if isinstance(kernel, Polynomial | Sigmoid):
        inner = decimal.sum([(kernel.coef0, ""), (kernel.gamma, "x·z")])
        if degree := asdict(kernel).get("degree"):
            return f"the polynomial kernel $({inner})^{int(degree)}$"
        return f"the sigmoid kernel $tanh({inner})$" if degree is None else "a constant kernel"
    return "a kernel of your own"


def _picture(work: Worked) -> Figure:
    solution, names = work.solution, work.names
    rings = "Rings mark the support vectors, with areas that follow their multipliers."
    if work.regresses:
        return Figure(
            lambda ax: plot_tube(
                solution, feature_names=names.features, target_name=names.target, ax=ax
            ),
            f"The fit and its tube. {rings}",
        )
    caption = f"The boundary{' and its margins' if work.classifies else ''}. {rings}"
    if work.d not in (1, 2) and work.convex and not work.flat:
        caption += (
            " The view is along the hyperplane, so every horizontal distance to it is true; "
            "rows that look close to each other may not be."
        )
    return Figure(
        lambda ax: plot_boundary(solution, feature_names=names.features, ax=ax), caption, 4.6
    )
