"""The default solver: SMO while it makes good progress, and Newton steps when it would crawl."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qpsvm.backend import costs
from qpsvm.qp.presolve import solve_merged
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Stop
from qpsvm.solvers.base import Solver
from qpsvm.solvers.multipliers import solve_coupled
from qpsvm.solvers.smo.selection import PairSteps
from qpsvm.solvers.working_set.iterate import Iterate
from qpsvm.solvers.working_set.loop import Move, decompose

_NEWTON_STEPS = 40  # About what the active-set method needs.
_PATIENCE = 20  # Pair steps a constraint that SMO is always allowed.
_COLLAPSED = 1e-5  # |w|^2, over what random signs on the same betas would give.


class _HandOver(Exception):
    """Ends SMO's turn, with its betas and perhaps another method's answer."""


class _WatchedPairSteps(PairSteps):
    """Gives up once pair steps have cost more than Newton's method is expected to."""

    def __init__(self, programme: Programme, request: Request) -> None:
        super().__init__()
        self.request = request
        unobserved = request.max_iter is None and request.callback is None
        self.may_vanish = (
            unobserved
            and programme.fixed_scale is None
            and programme.has_equal_targets
            and len(programme) > 500
        )

    def improve(self, iterate: Iterate, goal: float, max_iter: int) -> Move:
        p, beta = iterate.programme, iterate.all_betas()
        if self.may_vanish and _has_collapsed(iterate) and not p.gram.mercer.fails():
            from qpsvm.solvers.vanishing import seek_zero

            self.may_vanish = False
            if (answer := seek_zero(p, self.request, beta)) is not None:
                raise _HandOver(beta, answer)
        if self.steps > _PATIENCE * len(p) and p.gram.mercer.evidence != "no":
            from qpsvm.solvers.newton.system import has_feature_space, step_seconds

            passes = 1 if has_feature_space(p) else min(15, 1 + len(p) // 1000)  # Of working sets.
            newton = passes * _NEWTON_STEPS * step_seconds(p, int(iterate.free().sum()))
            if self.seconds > newton and not p.gram.mercer.fails():
                raise _HandOver(beta, None)
        return super().improve(iterate, goal, max_iter)


@dataclass(frozen=True)
class Auto(Solver):
    """Chooses by modelled cost, never by the clock, so that a fit is repeatable.

    All but small linear problems go straight to the active-set method in feature space. Others
    start with SMO. Iterations are pair steps plus Newton steps.
    """

    name = "auto"
    lands_on_bounds = takes_coupling = True

    def solve(self, programme: Programme, request: Request) -> Answer:
        return solve_coupled(partial(solve_merged, self._solve), programme, request)

    def _solve(self, programme: Programme, request: Request) -> Answer:
        steps = 0
        if not _newton_first(programme):
            strategy = _WatchedPairSteps(programme, request)
            try:
                answer = decompose(programme, request, strategy)
                ran_out = answer.stop is Stop.ITERATIONS and request.max_iter is None
                if not (answer.stop is Stop.STALLED or ran_out) or programme.gram.mercer.fails():
                    return replace(answer, method="smo")
                beta = answer.beta
            except _HandOver as hand_over:
                beta, found = hand_over.args
                if isinstance(found, Answer):
                    return replace(
                        found, iterations=strategy.steps + found.iterations, method="smo"
                    )
            steps = strategy.steps
            left = None if request.max_iter is None else max(1, request.max_iter - steps)
            request = replace(request, start=beta, max_iter=left)

        from qpsvm.solvers.active_set import ActiveSet

        answer = ActiveSet().solve(programme, request)
        method = "smo+active_set" if steps else "active_set"
        return replace(answer, iterations=steps + answer.iterations, method=method)


def _has_collapsed(iterate: Iterate) -> bool:
    p, beta = iterate.programme, iterate.all_betas()
    squared_norm = 2 * (p.target.item(0) * float(p.total.sum()) - iterate.objective)
    return squared_norm < _COLLAPSED * float(np.sum(beta * beta * p.gram.diagonal()[p.row]))


def _newton_first(programme: Programme) -> bool:
    if not programme.gram.is_linear or len(programme) <= 1000:
        return False
    from qpsvm.solvers.newton.system import has_feature_space, step_seconds

    n = len(programme)
    smo_seconds = costs.smo(n, programme.gram.seconds_per_value, steps_each=25)
    newton_seconds = _NEWTON_STEPS * step_seconds(programme, n // 10)
    return has_feature_space(programme) and smo_seconds > newton_seconds
