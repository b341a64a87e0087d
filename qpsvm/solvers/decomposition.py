"""The classical decomposition methods: chunking, and a working set of fixed size.

Chunking is from Boser, Guyon and Vapnik (1992), and the other from Osuna, Freund and Girosi (1997).
Both hold the betas outside a working set B fixed, solve the small programme that is left,

    max  (target_B - K_BN beta_N)'beta_B - 1/2 beta_B'K_BB beta_B,

and choose again. They hold only K_BB, and differ only in how they choose.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.errors import NotConvexError
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request
from qpsvm.solvers import get_solver
from qpsvm.solvers.active_set import ActiveSet
from qpsvm.solvers.base import Solver
from qpsvm.solvers.working_set.iterate import Iterate
from qpsvm.solvers.working_set.loop import Move, Strategy, decompose

_FEWEST = 4  # A pair from each of two groups.
_INNER_TOL = 1e-3  # Close enough for one or two active-set steps to finish.
_PATIENCE = 20  # Rounds that may bring no progress.


@dataclass(frozen=True, kw_only=True)
class _Decomposition(Solver):
    """A rule that selects working sets, and the `inner` solver that optimises each."""

    inner: str | Solver = "osqp"

    @property
    def thread_safe(self) -> bool:
        return get_solver(self.inner).thread_safe

    @abstractmethod
    def select(self, iterate: Iterate, age: Indices) -> Indices:
        """The next working set. `age` counts each constraint's rounds in it without a break."""

    def solve(self, programme: Programme, request: Request) -> Answer:
        strategy = _SubProblems(self, request, len(programme))
        try:
            answer = decompose(programme, request, strategy)
        except NotConvexError:
            remedy = "With inner='smo' it finds a stationary point"
            programme.gram.mercer.require(f"{self.name} on {strategy.inner.name}", remedy)
            raise
        return replace(answer, build_seconds=strategy.build_seconds)


@dataclass(frozen=True, kw_only=True)
class Chunking(_Decomposition):
    """Each chunk is the support vectors so far, and the `grow` worst violators.

    Once there are more than `limit` support vectors, those at their cap are left out until they
    violate again. Chunks go to the solver `inner`. An iteration is one chunk.
    """

    grow: int = 60
    limit: int = 200
    name = "chunking"

    def __post_init__(self) -> None:
        _check_count(self.grow, "grow", _FEWEST)
        _check_count(self.limit, "limit", 0)

    def select(self, iterate: Iterate, age: Indices) -> Indices:
        support = iterate.beta != 0
        kept = support if np.count_nonzero(support) <= self.limit else iterate.free()
        return iterate.with_worst(kept, self.grow)


@dataclass(frozen=True, kw_only=True)
class Osuna(_Decomposition):
    """A working set of fixed `size`, in which settled rows make way for the worst violators.

    Rows that reached a bound leave first, and then those that have stayed longest. Sub-problems go
    to the solver `inner`. An iteration is one sub-problem.
    """

    size: int = 200
    name = "osuna"

    def __post_init__(self) -> None:
        _check_count(self.size, "size", _FEWEST)

    def select(self, iterate: Iterate, age: Indices) -> Indices:
        room = self.size - max(_FEWEST, self.size // 4)
        staying = np.flatnonzero(iterate.free() & (age > 0))
        staying = staying[np.argsort(age[staying], kind="stable")[:room]]
        chosen = np.zeros(len(age), bool)
        chosen[staying] = True
        chosen[iterate.with_worst(chosen.copy(), self.size - len(staying))] = True
        chosen[np.flatnonzero(~chosen)[: self.size - np.count_nonzero(chosen)]] = True
        return np.flatnonzero(chosen)


class _SubProblems(Strategy):
    """Hands each working set to the inner solver, until that stops helping."""

    def __init__(self, method: _Decomposition, request: Request, constraints: int) -> None:
        self.method, self.request, self.inner = method, request, get_solver(method.inner)
        self.age = np.zeros(constraints, np.intp)
        self.build_seconds, self.idle = 0.0, 0
        self.best_objective, self.least_violation = -math.inf, math.inf

    def improve(self, iterate: Iterate, goal: float, max_iter: int) -> Move:
        working = self.method.select(iterate, self.age)
        ages, self.age = self.age[working] + 1, np.zeros_like(self.age)
        self.age[working] = ages
        beta, p = iterate.beta[working], iterate.programme
        if self._is_stuck(iterate):
            return Move(working, beta)
        part = p.part(iterate.active[working], beta, iterate.residual[working])
        if np.abs(part.target).max() < 1e-10 * np.abs(iterate.residual[working]).max():
            # Only rounding is left of the targets. A solver must not take its units from that.
            part = replace(part, target=np.zeros(len(part)))
        beta = self._solve(part, beta, goal / 2)
        p.gram.evaluations += part.gram.evaluations
        return Move(working, beta)

    def _solve(self, part: Programme, start: Floats, tol: float) -> Floats:
        """The inner solver's answer, made exact by active set where the programme is convex.

        Selection must know which multipliers are on a bound, and most solvers only come close.
        """
        exact = replace(self.request, tol=tol, start=start, max_iter=None, callback=None)
        if part.gram.mercer.fails():
            return self.inner.solve(part, exact).beta
        answer = self.inner.solve(part, replace(exact, tol=max(self.request.tol, _INNER_TOL)))
        self.build_seconds += answer.build_seconds
        return ActiveSet().solve(part, replace(exact, start=part.feasible(answer.beta))).beta

    def _is_stuck(self, iterate: Iterate) -> bool:
        gained = iterate.objective - 1e-15 * abs(iterate.objective) > self.best_objective
        self.idle = 0 if gained or iterate.violation < self.least_violation else self.idle + 1
        self.best_objective = max(self.best_objective, iterate.objective)
        self.least_violation = min(self.least_violation, iterate.violation)
        vanished = iterate.violation < iterate.programme.zero_level(iterate.beta) / 2
        return vanished or self.idle >= _PATIENCE


def _check_count(value: object, name: str, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")
