"""A primal-dual active-set method. It is also the polish, and the way out when SMO crawls.

Guess which betas are free, solve the KKT equations for that guess, and correct the guess. On its
own that can cycle, and its equations can be singular. So each stage adds a proximal term,
rho/2 |beta - centre|^2, to the dual. The primal then becomes smooth, with

    beta(w, b) = clip(u),   u = (target - w.phi - b + rho centre) / (ridge + rho),

and the guess-and-solve step is Newton's method on it, made safe by an exact line search. A stage
ends when the guess is confirmed; its beta is the next centre, and rho falls.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.kernels.threads import one_blas_thread
from qpsvm.qp.certificate import kkt_violation
from qpsvm.qp.intercept import intercept_intervals
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Monitor, Request, Stop
from qpsvm.smo.iterate import Iterate
from qpsvm.smo.outer import Move, Strategy, decompose
from qpsvm.solvers.base import Solver
from qpsvm.solvers.newton import FeatureSpace, KernelSpace, Space, has_feature_space

MAX_BLOCK = 4000
"""The most constraints whose kernel block is held at once."""
_WHOLE = 1000  # Up to this many constraints are solved as one block.
_MAX_STEPS = 1000
_STEPS_PER_STAGE = 60
_PATIENCE = 4  # Stages at the smallest rho that may bring no progress.


@dataclass(frozen=True)
class ActiveSet(Solver):
    """The proximal active-set method. An iteration is one Newton step.

    A linear kernel is solved in feature space, at O(n d^2) a step. Others cost O(free^3) a step,
    and large problems are taken a working set at a time.
    """

    name = "active_set"

    @one_blas_thread
    def solve(self, programme: Programme, request: Request) -> Answer:
        programme.gram.mercer.require(self.name)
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
        return 2 * _MAX_STEPS + len(programme)

    def improve(self, iterate: Iterate, goal: float, max_iter: int) -> Move:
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
            accuracy, start=beta, max_iter=min(max_iter, _MAX_STEPS), deadline=self.deadline
        )
        answer = solve_in(KernelSpace(part), request)
        programme.gram.evaluations += part.gram.evaluations
        return Move(working, answer.beta, max(1, answer.iterations))


def solve_in(space: Space, request: Request) -> Answer:
    """Run the stages. The answer is the feasible point with the least violation."""
    p, monitor = space.programme, Monitor(request, _MAX_STEPS)
    keeps_w = isinstance(space, FeatureSpace)
    # Rounding in alpha can hide a kept w's optimality from all but the gap, so close that too.
    tol = min(request.tol, 1e-11) if keeps_w else request.tol
    state = _Stage(space, p.feasible() if request.start is None else request.start)
    best_violation, best = state.violation(), (state.beta, state.w)
    rho, idle, stop = _first_rho(p, state.beta, best_violation, space), 0, None
    best_objective = state.objective()

    while stop is None and best_violation > 0.9 * tol * p.scale(state.b) and not state.is_zero():
        steps_before = state.steps
        confirmed, stop = state.run(rho, monitor)
        state.recentre(confirmed or stop is not None, keeps_w)
        idle += 1
        if confirmed or stop is not None:
            violation, objective = state.violation(), state.objective()
            if violation < best_violation / 2 or objective > best_objective + 1e-9 * abs(objective):
                idle = 0
            if violation < best_violation or objective > best_objective + 1e-9 * abs(objective):
                best_violation, best, best_objective = violation, (state.beta, state.w), objective
        size = float(np.abs(state.beta).max()) or 1.0
        floor = max(space.least_damping, 1e-10 * (p.scale(state.b) or 1.0) / size)
        if rho > 2 * floor:
            idle = 0
        elif idle >= _PATIENCE:
            stop = stop or Stop.STALLED
        easy = state.steps - steps_before == 1 and confirmed
        rho = max(floor, rho / (300 if easy else 8))
    return Answer(best[0], stop or Stop.CONVERGED, state.steps, best[1] if keeps_w else None)


def _first_rho(p: Programme, beta: Floats, violation: float, space: Space) -> float:
    """A rho at which the present violation moves a beta by about its own size."""
    typical = np.abs(beta).sum() / max(1, np.count_nonzero(beta))
    by_kernel = 1e-6 * float(p.gram.diagonal().mean()) or 1.0
    rho = violation / typical if typical else max(violation / p.cap.mean(), by_kernel)
    return float(max(rho, space.least_damping, 1e-300))


class _Stage:
    """The primal point (w, b), and Newton's method for one value of rho."""

    def __init__(self, space: Space, beta: Floats) -> None:
        self.space, self.p, self.beta, self.steps = space, space.programme, beta, 0
        self.w = space.combine(beta)
        self.values = space.values(self.w)
        self.b = intercept_intervals(self.p, beta, self.values).mean(axis=1)

    def violation(self) -> float:
        return kkt_violation(self.p, self.beta, self.values)

    def is_zero(self) -> bool:
        """Whether f has vanished into rounding, which is then the optimum."""
        zero = self.p.zero_level(self.beta) / 4
        return zero > 0 and bool(np.abs(self.values).max() < zero)

    def objective(self) -> float:
        """The dual objective at beta."""
        p, beta, w = self.p, self.beta, self.space.combine(self.beta)
        values = self.space.values(w) if isinstance(self.space, KernelSpace) else w
        linear = (beta * (p.target - p.ridge * beta / 2)).sum()
        return float(linear) - self.space.squared_norm(w, values) / 2

    def run(self, rho: float, monitor: Monitor) -> tuple[bool, Stop | None]:
        """Step until the guess is nearly right. Returns whether it was exactly right."""
        p, space, centre = self.p, self.space, self.beta
        damping = p.ridge + rho
        u = (p.target - self.values - self.b[p.group] + rho * centre) / damping
        for _ in range(_STEPS_PER_STAGE):
            beta = np.clip(u, p.lower, p.upper)
            free = np.flatnonzero((u > p.lower) & (u < p.upper))
            imbalance = p.imbalance(beta)
            imbalance[np.abs(imbalance) < 1e-13 * np.abs(beta).sum()] = 0
            system = space.factor(free, damping[free], rho)
            dw, db, dbeta, dvalues = system(
                space.combine(beta) - self.w, np.zeros(len(free)), imbalance
            )
            du = -(dvalues + db[p.group]) / damping
            du[free] = dbeta
            beta[free] += dbeta

            # The guess was right if the full step leaves every u on its side of the bounds.
            empty = np.bincount(p.group[free], minlength=len(db)) == 0
            unbalanced = bool(imbalance[empty].any())
            error = float(np.abs(np.clip(u + du, p.lower, p.upper) - beta).sum())
            confirmed = not unbalanced and error <= 1e-11 * np.abs(beta).max()
            length = 1.0
            if not confirmed:
                curvature = space.squared_norm(dw, dvalues)
                descent = rho**-1 * float(db[empty] @ db[empty])
                length = _line_search(p, u, du, damping, free, curvature, descent, unbalanced)
            u += length * du
            self.w, self.b = self.w + length * dw, self.b + length * db
            self.values = self.values + length * dvalues
            self.beta = beta if confirmed else np.clip(u, p.lower, p.upper)
            self.steps += 1
            stop = monitor.check(
                self.steps,
                lambda free=free: (
                    self.objective(),
                    self.violation(),
                    free,
                    p.gram.evaluations,
                    self.beta,
                ),  # type: ignore[misc]
            )
            close = not unbalanced and error <= 0.01 * np.abs(beta - centre).sum()
            if confirmed or stop is not None or close:
                return confirmed, stop
        return False, None

    def recentre(self, make_feasible: bool, keeps_w: bool) -> None:
        """Clear the rounding errors that a stage leaves."""
        p, beta = self.p, self.beta
        if make_feasible:
            dust = 1e-13 * np.abs(beta).max()
            beta = np.where(
                beta - p.lower < dust, p.lower, np.where(p.upper - beta < dust, p.upper, beta)
            )
            self.beta = p.feasible(beta)
            if not keeps_w:
                self.w = self.space.combine(self.beta)
        self.values = self.space.values(self.w)


def _line_search(
    p: Programme,
    u: Floats,
    du: Floats,
    damping: Floats,
    free: Indices,
    curvature: float,
    descent: float,
    far: bool,
) -> float:
    """The step length that minimises the smoothed primal.

    Its slope is piecewise linear: constraint i adds curvature D du^2 while u + s du is within its
    bounds. `curvature` is |dw|^2, and `descent` what groups with no free beta add to the slope.
    """
    limit = math.inf if far else 2.0
    curvature += float((damping[free] * du[free] ** 2).sum())
    slope = -curvature - descent
    at: Indices | slice = slice(None)
    if not far:  # Only constraints that cross a bound have kinks.
        end = u + limit * du
        at = np.flatnonzero(((u > p.lower) != (end > p.lower)) | ((u < p.upper) != (end < p.upper)))
    u, du, lower, upper = u[at], du[at], p.lower[at], p.upper[at]
    with np.errstate(all="ignore"):
        crossings = (lower - u) / du, (upper - u) / du
        enter, leave = np.minimum(*crossings), np.maximum(*crossings)
    weight, inside = damping[at] * du**2, (u > lower) & (u < upper)
    entering = ~inside & (enter >= 0) & (enter < limit)
    leaving = (inside | entering) & (leave < limit)
    kinks = np.concatenate(([0.0], enter[entering], leave[leaving]))
    order = np.argsort(kinks, kind="stable")
    changes = np.concatenate(([curvature], weight[entering], -weight[leaving]))
    kinks, curvatures = kinks[order], np.maximum(np.cumsum(changes[order]), 1e-300)
    slopes = slope + np.concatenate(([0.0], np.cumsum(curvatures[:-1] * np.diff(kinks))))
    last = max(0, int(np.searchsorted(slopes, 0.0)) - 1)
    longest = 2 * kinks[-1] + 1 if far else limit
    return float(min(kinks[last] - float(slopes[last]) / float(curvatures[last]), longest))
