"""Polishing: from a good answer to the exact one, with every multiplier on or off its bounds."""

import time

import numpy as np

from qpsvm.backend import costs
from qpsvm.qp.certificate import Point, Status, assess
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Request
from qpsvm.solvers.active_set import ActiveSet
from qpsvm.solvers.newton.system import step_seconds

_TYPICAL_STEPS, _TYPICAL_ROUNDS = 6, 10


def polish(programme: Programme, point: Point, tol: float, seconds: float) -> tuple[Point, str]:
    """The better of the point and its polished form, and a word on which it is.

    Polishing is cubic in the free betas, and is skipped if it would take over `seconds`.
    """
    p, before = programme, point.certificate
    if p.gram.mercer.fails():
        return point, "skipped: not convex"
    dust = np.abs(point.beta) < 1e-13 * np.abs(point.beta).max()
    start = p.feasible(np.where(dust, 0.0, point.beta))
    free = np.minimum(start - p.lower, p.upper - start) > 1e-6 * np.abs(start).max()
    step = step_seconds(p, int(free.sum()))
    if p.coupling is not None and before.status is not Status.INACCURATE:
        # Each free variable is one more feature, and each round of multipliers a solve.
        step = _TYPICAL_ROUNDS * (step + costs.newton_step_on_kernel(len(p.coupling.q)))
    if _TYPICAL_STEPS * step > seconds:
        return point, "skipped: too costly"
    request = Request(
        min(tol, 1e-13), start=start, deadline=time.perf_counter() + 3 * seconds, z=point.z
    )
    answer = ActiveSet().solve(p, request)
    polished = assess(p, answer.beta, tol, answer.w, z=answer.z)
    after = polished.certificate
    # An interior point's gap can be at rounding level already; exact bounds are still a gain.
    smaller_gap = after.relative_gap <= max(before.relative_gap, 1e-10)
    if after.status is not Status.INACCURATE:
        accept = (
            smaller_gap
            or before.status is Status.INACCURATE
            or after.kkt_violation < before.kkt_violation * 1e-6
        )
    else:
        accept = smaller_gap and before.status is Status.INACCURATE
    return (polished, "accepted") if accept else (point, "rejected: no better")
