"""A problem's training rows, as lessons and plots need them."""

from collections.abc import Sequence

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.errors import UnsupportedError
from qpsvm.kernels import Precomputed
from qpsvm.kernels.data import dense, is_matrix
from qpsvm.problems import Problem, Solution
from qpsvm.teaching.notation import printable


def solved(subject: Solution | Problem) -> Solution:
    """The solution itself, or the problem solved by the default solver."""
    if isinstance(subject, Problem):
        return subject.solve()
    if not isinstance(subject, Solution):
        raise TypeError(
            "Lessons and plots take a problem, such as qpsvm.SoftMargin(X, y, C, kernel=...), or "
            f"its solution; got {type(subject).__name__}. For a fitted SVC there is plot_regions."
        )
    return subject


def takes_data(problem: Problem, **given: object) -> bool:
    """Whether it is a declared model, which is told its labels. Others refuse what is `given`."""
    if hasattr(problem, "declaration"):
        return True
    if names := [name for name, value in given.items() if value is not None]:
        raise UnsupportedError(
            f"{names[0]} is for declared models: {type(problem).__name__} is drawn with its own "
            "data and settings. Leave it out."
        )
    return False


def column_names(problem: Problem, given: Sequence[object] | None) -> Sequence[object] | None:
    """The names that the caller gave, or else those of the problem's DataFrame."""
    return problem.feature_names if given is None else given


def active_rows(problem: Problem) -> Indices:
    """The rows that take part: those whose weight is not zero."""
    return np.flatnonzero(problem.sample_weight)


def dimension(problem: Problem) -> int | None:
    """The number of features, or None if the rows are not vectors."""
    source = problem.gram.source
    if not is_matrix(source) or isinstance(problem.kernel, Precomputed):
        return None
    return int(source.shape[1])


def coordinates(problem: Problem, rows: Indices, features: int | None = None) -> Floats:
    """The rows as a dense array: all their features, or the first few."""
    return dense(problem.gram.data(rows)[:, :features])


def kernel_block(problem: Problem, rows: Indices) -> Floats:
    """K[rows, rows] as the user would compute it: the Gram of a linear kernel is centred."""
    if problem.gram.is_linear:
        return problem.kernel(problem.gram.data(rows))
    return np.array(problem.gram.block(rows, rows))


def closeness(solution: Solution) -> float:
    """How near a row must be to its margin to count as on it, in the programme's units."""
    certificate = solution.certificate
    p, point = solution.problem.programme, solution.point
    scale, zero = p.scale(point.intercepts), p.zero_level(point.beta)
    return max(1e-9 * scale, 2 * min(certificate.kkt_violation, certificate.tol), zero, 1e-14)


def evenly(rows: Indices, most: int) -> Indices:
    """At most `most` of the rows, in order: the same random sample each time."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def axis_names(d: int, names: Sequence[object] | None) -> list[str]:
    """Names for the first two of d features: the user's, if there are any."""
    if names is None:
        return ["x"] if d == 1 else ["feature 1", "feature 2"]
    if isinstance(names, str) or len(names) != d:
        raise ValueError(f"feature_names must be a list of {d} names, one for each column of X.")
    return [printable(name) for name in list(names)[:2]]
