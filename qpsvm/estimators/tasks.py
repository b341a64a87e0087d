"""The sub-problems of a fit, and their answers. Both are plain values that can be pickled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Mask
from qpsvm.kernels.cache import CachedGram
from qpsvm.kernels.functions import Kernel
from qpsvm.kernels.gram import Gram
from qpsvm.problems import Problem, Solution
from qpsvm.qp.certificate import Certificate, Status
from qpsvm.qp.run import Stop

Scheme = Literal["single", "ovo", "ovr", "joint"]
"""One machine; one for each pair of classes; one for each class against the rest; or one problem
whose function has several outputs."""

Declare = Callable[..., Problem]
"""A variant with its settings bound: called as (gram, targets if any, sample_weight=)."""

MOST_PAIRED_CLASSES = 2000
TRIVIAL = Certificate(
    Status.OPTIMAL, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, "theory"
)
"""Where one side has no rows, w = 0 and alpha = 0 are exactly optimal."""


@dataclass(frozen=True, eq=False)
class Task:
    """One problem on some `rows` of a Gram. For a classifier, `targets` is True where y = +1."""

    declare: Declare
    gram: Gram
    rows: Indices
    targets: Any
    weights: Floats
    """One for every row of the Gram."""
    constant: float | None = None
    """The value of f, if a side has no weight and so there is nothing to solve."""
    pair: tuple[int, int] | None = None
    """In one-vs-one, the two classes. The rows of the first come first."""

    def problem(self, K: Floats | None = None) -> Problem:
        """The problem, reading its kernel matrix from K if that is given."""
        view = self.gram.take(self.rows)
        targets = () if self.targets is None else (self.targets,)
        return self.declare(
            view if K is None else CachedGram.whole(view, K),
            *targets,
            sample_weight=self.weights[self.rows],
        )

    def machine(self, solution: Solution, keep_w: bool, tol: float) -> Machine:
        """What is kept of the solution to `problem`."""
        return Machine.of(solution, keep_w, tol)


@dataclass(frozen=True, eq=False)
class Labels:
    """A classifier's training labels."""

    classes: Any
    codes: Indices
    """Each row's position in `classes`."""
    class_weight: Floats
    totals: Floats
    """The weight in each class, class weights included."""


@dataclass(frozen=True, eq=False)
class Tasks:
    """All the problems of one fit, in the order of `intercept_`."""

    gram: Gram
    items: list[Task]
    scheme: Scheme = "single"
    labels: Labels | None = None
    shares_gram: bool = True
    """False if the user's code declares each problem, from plain rows."""

    def __iter__(self) -> Iterator[Task]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def keeps_w(self) -> bool:
        """Whether a linear model stores its normals: not if they would dwarf the data."""
        X = self.gram.source
        return self.gram.is_linear and (
            len(self) == 1 or len(self) * X.shape[1] <= max(1 << 23, X.size)
        )


@dataclass(frozen=True, eq=False)
class Machine:
    """The answer to a task: f(x) = sum(beta_i K(x_i, x)) + intercept over the task's rows.

    With several outputs, `beta`, `intercept` and `w` have a first axis for them.
    """

    beta: Floats
    intercept: float
    w: Floats | None
    certificate: Certificate
    iterations: int = 0
    stop: Stop = Stop.CONVERGED
    scale: float = 1.0
    """The programme's betas were divided by this: rho for nu-classification."""
    points: Data = None
    """Support vectors that are no training rows. Their weights end `beta`."""
    kernel: Kernel | None = None
    """K, if it is not the task's."""

    @classmethod
    def of(cls, solution: Solution, keep_w: bool, tol: float) -> Machine:
        report, problem = solution.report, solution.problem
        if solution.point.w is not None and not keep_w:
            # The certificate spoke of the solver's own primal point, which is not kept.
            solution = problem.solution_at(solution.beta, tol=tol)
        w, scale = solution.w if keep_w else None, problem.decision_scale(solution.point)
        return cls(
            solution.beta, solution.intercept, w, solution.certificate, report.iterations,
            report.stop, scale,
        )  # fmt: skip


def single_task(declare: Declare, gram: Gram, targets: Any, weights: Floats) -> Tasks:
    """The one problem of a regression or one-class fit."""
    return Tasks(gram, [Task(declare, gram, np.arange(len(gram)), targets, weights)])


def class_tasks(
    declare: Declare, gram: Gram, labels: Labels, weights: Floats, scheme: Scheme
) -> Tasks:
    """The two-class problems of a classifier. `weights` includes the class weights.

    With two classes the higher is +1. In a pair the lower is, as in LIBSVM.
    """
    k, codes, present = len(labels.classes), labels.codes, (labels.totals > 0).tolist()

    def task(
        rows: Indices, positive: Mask, has_positive: bool, has_negative: bool, pair: Any = None
    ) -> Task:
        constant = None if has_positive and has_negative else float(has_positive - has_negative)
        return Task(declare, gram, rows, positive, weights, constant, pair)

    if k == 2 or scheme == "ovr":
        rows, live = np.arange(len(gram)), sum(present)
        chosen = [1] if k == 2 else range(k)
        items = [task(rows, codes == c, present[c], live > present[c]) for c in chosen]
        return Tasks(gram, items, "single" if k == 2 else "ovr", labels)
    if k > MOST_PAIRED_CLASSES:
        raise ValueError(
            f"y has {k} classes, and one-vs-one takes at most {MOST_PAIRED_CLASSES}. "
            "Use multiclass='ovr' or, if y is a quantity, SVR."
        )
    members, items = [(codes == c).nonzero()[0] for c in range(k)], []
    for i in range(k):
        for j in range(i + 1, k):
            rows = np.concatenate((members[i], members[j]))
            items.append(task(rows, codes[rows] == i, present[i], present[j], (i, j)))
    return Tasks(gram, items, "ovo", labels)
