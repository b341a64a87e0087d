"""Sequential minimal optimisation (Platt, 1998) in two levels: pair steps within working sets."""

from dataclasses import dataclass
from functools import partial

from qpsvm.qp.presolve import solve_merged
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request
from qpsvm.solvers.base import Solver
from qpsvm.solvers.multipliers import solve_coupled
from qpsvm.solvers.smo.selection import PairSteps
from qpsvm.solvers.working_set.loop import decompose


@dataclass(frozen=True)
class SMO(Solver):
    """Two-level sequential minimal optimisation, with shrinking. An iteration is one pair step."""

    name = "smo"
    lands_on_bounds = takes_coupling = True

    def solve(self, programme: Programme, request: Request) -> Answer:
        merged = partial(solve_merged, lambda p, r: decompose(p, r, PairSteps()))
        return solve_coupled(merged, programme, request)
