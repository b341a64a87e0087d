"""Changing a solved problem and solving it again, to test what the theory predicts."""

from dataclasses import replace

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.problems import Problem, Solution
from qpsvm.qp.certificate import Certificate, assess
from qpsvm.qp.programme import Programme

_SECONDS = 3.0  # A lesson leaves out an experiment that takes longer.


class _Altered(Problem):
    """A programme as it stands, with the multipliers that a warm start should use."""

    def __init__(self, programme: Programme, beta: Floats) -> None:
        super().__init__(programme.gram)
        self._programme, self._beta = programme, beta

    def reduce(self) -> Programme:
        return self._programme

    def multipliers(self, beta: Floats) -> Floats:
        return self._beta


def with_constraint_moved(solution: Solution, k: int, delta: float) -> Certificate:
    """The certificate once constraint k demands delta more."""
    p = solution.problem.programme
    target = p.target.copy()
    target[k] += p.sign[k] * delta
    altered = _Altered(replace(p, target=target), solution.point.beta)
    return altered.solve(start=solution, tol=1e-9, time_limit=_SECONDS).certificate


def with_support_only(solution: Solution) -> Certificate:
    """The certificate of a fresh solve without the rows whose multipliers are zero."""
    p, beta = solution.problem.programme, solution.point.beta
    kept = np.isin(p.row, p.row[beta != 0])
    smaller = Programme.of(
        p.gram, sign=p.sign, target=p.target, cap=np.where(kept, p.cap, 0), ridge=p.ridge,
        row=p.row, group=p.group, total=p.total,
    )  # fmt: skip
    return _Altered(smaller, beta[kept]).solve(time_limit=_SECONDS).certificate


def objectives_along(solution: Solution, steps: Floats) -> tuple[Floats, Floats]:
    """The primal and dual objectives at start + t (optimum - start), for each t in `steps`.

    The start is alpha = 0 if that is feasible. The primal is taken at w(alpha) with its best
    intercept and slack. Either is NaN where its point is not feasible.
    """
    p, end = solution.problem.programme, solution.point.beta
    start = p.feasible()
    first, last = p.values(start), p.values(end)
    primal, dual = np.full((2, len(steps)), np.nan)
    for k, t in enumerate(steps):
        point = assess(p, start + t * (end - start), 1e-6, values=first + t * (last - first))
        if point.certificate.bounds <= 1e-9 * np.abs(end).max():
            dual[k] = point.certificate.dual
        if p.is_capped or p.has_ridge:
            primal[k] = point.certificate.primal
        elif t >= 1:  # A shorter w breaks a hard margin's constraints.
            primal[k] = t**2 * solution.certificate.primal
    return primal, dual
