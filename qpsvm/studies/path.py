"""Solutions along a sequence of C, each started from the one before."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.errors import UnsupportedError
from qpsvm.problems import Problem, Solution
from qpsvm.problems.base import require_problem
from qpsvm.problems.checks import positive
from qpsvm.problems.continuation import advance
from qpsvm.solvers import Solver, get_solver
from qpsvm.studies.tables import Column, Results


@dataclass(frozen=True, eq=False, repr=False)
class RegularisationPath(Results):
    """A sequence of certified `solutions`, one for each of the k values in `Cs`."""

    Cs: Floats
    solutions: list[Solution]

    def __len__(self) -> int:
        return len(self.solutions)

    def __iter__(self) -> Iterator[Solution]:
        return iter(self.solutions)

    def __getitem__(self, index: int) -> Solution:
        return self.solutions[index]

    @property
    def betas(self) -> Floats:
        """Each training row's signed weight at each C, of shape (k, n)."""
        return np.stack([solution.beta for solution in self])

    def records(self) -> list[dict[str, Any]]:
        return [
            {
                "C": C,
                "status": solution.status.value,
                "objective": solution.objective,
                "gap": solution.certificate.relative_gap,
                "support_vectors": len(solution.support),
                "margin": solution.margin,
                "intercept": solution.intercept,
                "iterations": solution.report.iterations,
                "seconds": solution.report.seconds,
            }
            for C, solution in zip(self.Cs.tolist(), self, strict=True)
        ]

    def _title(self) -> str:
        problem = self[0].problem
        return f"{type(problem).__name__} path, {len(problem.gram):,} rows, {problem.kernel}"

    def _columns(self, details: bool) -> Sequence[Column]:
        return (
            Column("C", "C", ".4g"),
            Column("status", "status"),
            Column("objective", "objective", ".10g"),
            Column("gap", "gap", ".1e"),
            Column("support_vectors", "SVs", "d"),
            Column("margin", "margin", ".4g"),
            Column("intercept", "intercept", ".4g"),
            Column("iterations", "iterations", ",d"),
        )


def regularisation_path(
    problem: Problem, Cs: Iterable[float], solver: str | Solver = "auto", **options: Any
) -> RegularisationPath:
    """Solve the problem at each C. `options` go to each call of `Problem.solve`.

    The values are solved from the smallest up, and returned in the order given. A `start` serves
    the smallest.
    """
    require_problem(problem, "regularisation_path")
    problem.check_variant(
        "regularisation_path",
        "it has no setting called C. Make C a cvxpy.Parameter, and solve with start= at each value",
    )
    if "C" not in problem.parameters:
        raise UnsupportedError(f"{type(problem).__name__} has no C to make a path along.")
    values = [positive(C, "C") for C in Cs] if np.iterable(Cs) else []
    if not values:
        raise ValueError(f"Cs must be a sequence of at least one C, got {Cs!r}.")
    solved: dict[float, Solution] = {}
    chosen, last = get_solver(solver), None
    for C in sorted(set(values)):
        last = advance(problem.with_parameters(C=C), C, last, chosen, **options)
        solved[C], options["start"] = last.solution, None
    return RegularisationPath(np.array(values), [solved[C] for C in values])
