"""A quick way to w = 0, for programmes whose dual only minimises |w|^2.

In the nu and one-class variants the best w can be zero. The tolerance follows the size of f, so
pair steps would chase it down to rounding, and slowly where K is ill-conditioned. Once |w|^2 has
collapsed, two methods that converge fast there are tried instead, each for a bounded time.
"""

from dataclasses import replace

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.backend.threads import limit_blas
from qpsvm.kernels.cholesky import pivoted_cholesky
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Step, Stop
from qpsvm.solvers.interior_point import follow_central_path
from qpsvm.solvers.newton.system import FeatureSpace
from qpsvm.solvers.smo.selection import PairSteps
from qpsvm.solvers.working_set.loop import decompose

_STEPS = 3  # Pair steps for each constraint.
_MOST_RANK = 1500


@limit_blas(1)
def seek_zero(programme: Programme, request: Request, beta: Floats) -> Answer | None:
    """An answer at which w has vanished, or which is optimal anyway; None if neither is found."""
    p = programme
    # Where w = 0 every residual is on the margin, so no constraint should be shrunk away.
    limited = replace(request, start=beta, max_iter=_STEPS * len(p), shrinking=False)
    answer = decompose(p, limited, PairSteps(float32=False))
    if answer.stop in (Stop.CONVERGED, Stop.TIME) or _has_vanished(p, answer.beta):
        return answer
    n = len(p.gram)
    room = int(request.cache_size * 2**20 / (16 * n))  # The factor is copied once.
    factor = pivoted_cholesky(p.gram, min(_MOST_RANK, n // 2, room))
    if factor is None:
        return None

    def is_done(step: Step) -> bool:
        assert step.beta is not None
        w = factor.L.T @ p.by_row(p.feasible(step.beta))
        return p.has_vanished(step.beta, 4 * float(w @ w))

    watched = replace(request, max_iter=40, callback=is_done)
    inner = follow_central_path(FeatureSpace(p, factor.L), watched)
    found = Answer(p.feasible(inner.beta), Stop.CONVERGED, answer.iterations + inner.iterations)
    return found if _has_vanished(p, found.beta) else None


def _has_vanished(p: Programme, beta: Floats) -> bool:
    return p.has_vanished(beta, float(np.sum(beta * p.values(beta))))
