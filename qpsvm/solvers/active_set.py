"""The primal-dual active-set method. It is also the polish, and the way out when SMO crawls.

The iteration is in `newton/proximal.py`. This file chooses its coordinates and, for a large
kernel problem, the working sets that it is run on.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qpsvm.backend.threads import limit_blas
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request
from qpsvm.solvers.base import Solver
from qpsvm.solvers.multipliers import solve_coupled
from qpsvm.solvers.newton.proximal import MAX_STEPS, solve_in
from qpsvm.solvers.newton.system import FeatureSpace, KernelSpace, has_feature_space
from qpsvm.solvers.working_set.iterate import Iterate
from qpsvm.solvers.working_set.loop import Move, Strategy, decompose

MAX_BLOCK = 4000
"""The most constraints whose kernel block is held at once."""
_WHOLE = 1000  # Up to this many constraints are solved as one block.


@dataclass(frozen=True)
class ActiveSet(Solver):
    """The proximal active-set method. An iteration is one Newton step.

    A linear kernel is solved in feature space, at O(n d^2) a step. Others cost O(free^3) a step,
    and large problems are taken a working set at a time.
    """

    name = "active_set"
    takes_coupling = True

    @limit_blas(1)
    def solve(self, programme: Programme, request: Request) -> Answer:
        programme.gram.mercer.require(self.name)
        return solve_coupled(self._solve, programme, request)

    def _solve(self, programme: Programme, request: Request) -> Answer:
        if has_feature_space(programme):
            return solve_in(FeatureSpace(programme, programme.gram.features), request)
        if len(programme) <= _WHOLE:
            return solve_in(KernelSpace(programme), request)
        return decompose(programme, request, NewtonSteps(request.deadline))


class NewtonSteps(Strategy):
    """Working sets of all the free betas and the worst others, solved by the active-set method."""

    shrinks = True

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline

    def default_max_iter(self, programme: Programme) -> int:
        return 2 * MAX_STEPS + len(programme)

    def improve(self, iterate: Iterate, goal: float, max_iter: int) -> Move:
        if _has_no_margin(iterate):
            return Move(np.empty(0, np.intp), np.empty(0))
        free = iterate.free()
        count = int(np.count_nonzero(free))
        if count > 0.75 * MAX_BLOCK:
            free[:], count = False, 0
        extra = max(_WHOLE, count) if count else _WHOLE
        working = iterate.with_worst(free, min(extra, MAX_BLOCK - count))
        beta, programme = iterate.beta[working], iterate.programme
        part = programme.part(iterate.active[working], beta, iterate.residual[working])
        accuracy = max(goal / 2, iterate.violation / 100)
        request = Request(
            accuracy, start=beta, max_iter=min(max_iter, MAX_STEPS), deadline=self.deadline
        )
        answer = solve_in(KernelSpace(part), request)
        programme.gram.evaluations += part.gram.evaluations
        return Move(working, answer.beta, max(1, answer.iterations))


def _has_no_margin(iterate: Iterate) -> bool:
    """Whether |w|^2 has vanished into rounding between two groups that no targets hold apart."""
    p, beta = iterate.programme, iterate.all_betas()
    if len(p.total) == 1 or p.target.any():
        return False
    return p.has_vanished(beta, 4 * iterate.objective)
