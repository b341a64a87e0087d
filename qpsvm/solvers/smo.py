"""The native SMO, behind the solver interface."""

from dataclasses import dataclass

from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request
from qpsvm.smo.outer import decompose
from qpsvm.smo.pairs import PairSteps
from qpsvm.solvers.base import Solver
from qpsvm.solvers.twins import solve_merged


@dataclass(frozen=True)
class SMO(Solver):
    """Two-level sequential minimal optimisation, with shrinking. An iteration is one pair step."""

    name = "smo"

    def solve(self, programme: Programme, request: Request) -> Answer:
        return solve_merged(lambda p, r: decompose(p, r, PairSteps()), programme, request)
