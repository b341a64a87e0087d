"""The proximal semismooth Newton method (Rockafellar, 1976; Li, Sun and Toh, 2018).

An active-set method guesses which betas are free, solves the KKT equations for that guess, and
corrects the guess. On its own that can cycle, and its equations can be singular. So each stage adds
a proximal term, rho/2 |beta - centre|^2, to the dual. The primal then becomes smooth, with

    beta(w, b) = clip(u),   u = (target - w.phi - b + rho centre) / (ridge + rho),

and guessing and solving is a semismooth Newton step on it (Hintermueller, Ito and Kunisch, 2002),
made safe by an exact line search. A stage ends when the guess is confirmed; its beta is the next
centre, and rho falls.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.qp.certificate import kkt_violation
from qpsvm.qp.intercept import intercept_intervals
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Monitor, Request, Stop
from qpsvm.solvers.newton.system import FeatureSpace, Space, System

MAX_STEPS = 1000
_STEPS_PER_STAGE = 60
_PATIENCE = 4  # Stages at the smallest rho that may bring no progress.
_DIVERGED = 1e32  # beta K / target at which the rounding in sum(beta phi) exceeds |w| itself.


def solve_in(space: Space, request: Request) -> Answer:
    """Run the stages. The answer is the best feasible point that any of them ended at."""
    p, monitor = space.programme, Monitor(request, MAX_STEPS)
    state = _Stage(space, p.feasible() if request.start is None else request.start)
    best = state.candidate(request.tol)
    rho, idle, stop = _first_rho(p, state.beta, best.violation, space), 0, None
    least, exact = space.least_damping, False

    while stop is None and not best.converged:
        steps_before = state.steps
        confirmed, stop = state.run(rho, monitor, exact)
        steps = state.steps - steps_before
        flat = p.is_flat(state.beta, state.b)
        scale = (p.zero_level(state.beta) if flat else p.scale(state.b)) or 1.0
        floor = max(least, 1e-10 * scale / (float(np.abs(state.beta).max()) or 1.0))
        idle = 0 if rho > 2 * floor else idle + 1
        if state.has_diverged():
            stop = stop or Stop.STALLED
        ending = stop is not None or idle >= _PATIENCE
        state.recentre(make_feasible=confirmed or ending)
        if confirmed or ending:
            found = state.candidate(request.tol)
            blur = 1e-9 * abs(found.objective) + state.objective_noise()
            higher = found.objective > best.objective + blur
            if higher or found.violation < best.violation / 2:
                idle = 0
            if higher or found.violation < best.violation or found.converged:
                best = found
        if idle >= _PATIENCE:
            stop = stop or Stop.STALLED
        if not confirmed and steps == _STEPS_PER_STAGE and rho < 1e3 * space.least_damping:
            floor = least = 8 * rho  # Rounding has swamped Newton's method: back off.
            state.restart(best.beta)
        rho = max(floor, rho / (300 if confirmed and steps == 1 else 8))
        # Only a confirmed guess gives a feasible point, so insist on one when the end is near.
        exact = rho < 1e3 * floor or (
            not confirmed and state.violation() < request.tol * p.scale(state.b)
        )
    w = best.w if state.keeps_w else None
    return Answer(best.beta, Stop.CONVERGED if best.converged or not stop else stop, state.steps, w)


class _Candidate(NamedTuple):
    """A feasible point at which a stage ended."""

    beta: Floats
    w: Floats
    objective: float
    violation: float
    converged: bool


def _first_rho(p: Programme, beta: Floats, violation: float, space: Space) -> float:
    """A rho at which the present violation moves a beta by about its own size."""
    typical = np.abs(beta).sum() / max(1, np.count_nonzero(beta))
    by_kernel = 1e-6 * float(p.gram.diagonal().mean()) or 1.0
    rho = violation / typical if typical else max(violation / p.cap.mean(), by_kernel)
    return float(max(rho, space.least_damping, 1e-300))


class _Stage:
    """The primal point (w, b), and Newton's method for one value of rho."""

    def __init__(self, space: Space, beta: Floats) -> None:
        self.space, self.p, self.steps = space, space.programme, 0
        self.keeps_w = isinstance(space, FeatureSpace)
        self.free: Indices = np.empty(0, np.intp)
        self.largest_value = float(self.p.gram.diagonal().max()) or 1.0
        self.restart(beta)

    def restart(self, beta: Floats) -> None:
        self.beta, self.w = beta, self.space.combine(beta)
        self.values = self.space.values(self.w)
        self.b = intercept_intervals(self.p, beta, self.values).mean(axis=1)

    def violation(self) -> float:
        return kkt_violation(self.p, self.beta, self.values)

    def has_diverged(self) -> bool:
        """Whether betas that nothing bounds have outgrown float64, as when hard margins overlap."""
        p = self.p
        if p.is_capped or p.has_ridge:
            return False
        size = float(np.abs(p.target).max()) or math.inf
        return bool(np.abs(self.beta).max() * self.largest_value > _DIVERGED * size)

    def candidate(self, tol: float) -> _Candidate:
        """The present point, which must be feasible, judged as the certificate will judge it."""
        p, beta = self.p, self.beta
        objective, violation, scale = self.objective(), self.violation(), p.scale(self.b)
        goal, zero = 0.9 * tol * scale, p.zero_level(beta)
        # If f has vanished into rounding, that is the optimum.
        if vanished := zero > 0 and p.is_flat(beta, self.b, share=0.5):
            goal = max(goal, zero / 2)
        if not self.keeps_w:
            return _Candidate(beta, self.w, objective, violation, violation <= goal)
        # Rounding in beta can hide a kept w's optimality from all but the gap, so close that too.
        converged = violation <= (goal if vanished else min(goal, 1e-11 * scale))
        mismatch = self.space.combine(beta) - self.w
        if mismatch @ mismatch > 1e-11 * abs(objective):
            drifted = kkt_violation(p, beta, self.values + self.space.values(mismatch))
            violation, converged = max(violation, drifted), converged and drifted <= goal
        return _Candidate(beta, self.w, objective, violation, converged)

    def objective_noise(self) -> float:
        """The rounding error in `objective`, below which a gain is no progress."""
        if self.keeps_w:
            return 0.0
        return self.p.noise(self.beta) * float(np.linalg.norm(self.beta))

    def progress(self) -> tuple[float, float, Indices, int, Floats]:
        p, beta = self.p, self.beta
        violation = kkt_violation(p, beta, self.space.values(self.space.combine(beta)))
        return self.objective(), violation, self.free, p.gram.evaluations, beta

    def objective(self) -> float:
        """The dual objective at beta."""
        p, beta, w = self.p, self.beta, self.space.combine(self.beta)
        values = self.space.values(w) if not self.keeps_w else w
        linear = (beta * (p.target - p.ridge * beta / 2)).sum()
        return float(linear) - self.space.squared_norm(w, values) / 2

    def run(self, rho: float, monitor: Monitor, exact: bool) -> tuple[bool, Stop | None]:
        """Step until the guess is right or, unless `exact`, nearly so. Returns whether it is."""
        p, space, centre = self.p, self.space, self.beta
        damping = p.ridge + rho
        u = (p.target - self.values - self.b[p.group] + rho * centre) / damping
        for _ in range(_STEPS_PER_STAGE):
            beta = np.clip(u, p.lower, p.upper)
            free = self.free = np.flatnonzero((u > p.lower) & (u < p.upper))
            empty = np.bincount(p.group[free], minlength=len(self.b)) == 0
            imbalance = p.imbalance(beta)
            imbalance[empty & (np.abs(imbalance) < 1e-13 * np.abs(beta).sum())] = 0
            system = space.factor(free, damping[free], rho)
            dw, db, dbeta, dvalues = system(
                space.combine(beta) - self.w, np.zeros(len(free)), imbalance
            )
            du = -(dvalues + db[p.group]) / damping
            du[free] = dbeta
            beta[free] += dbeta

            # The guess was right if the full step leaves every u on its side of the bounds.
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
            if confirmed:
                self._refine(system, empty)
            self.steps += 1
            stop = monitor.check(self.steps, self.progress)
            close = not unbalanced and error <= 0.01 * np.abs(beta - centre).sum()
            if confirmed or stop is not None or (close and not exact):
                return confirmed, stop
        return False, None

    def _refine(self, system: System, empty: Mask) -> None:
        """Solve again for what an ill-conditioned system has left of the totals, and of w."""
        for _ in range(2):
            imbalance = np.where(empty, 0.0, self.p.imbalance(self.beta))
            if np.abs(imbalance).max() <= 1e-15 * np.abs(self.beta).sum():
                return
            mismatch = (self.space.combine(self.beta) - self.w) * self.keeps_w
            dw, db, dbeta, _ = system(mismatch, np.zeros(len(self.free)), imbalance)
            self.beta[self.free] += dbeta
            self.w, self.b = self.w + dw, self.b + db

    def recentre(self, make_feasible: bool) -> None:
        """Clear the rounding errors that a stage leaves."""
        p, beta = self.p, self.beta
        if make_feasible:
            dust = 1e-13 * min(np.abs(beta).max(), 10 * p.scale(self.b) / self.largest_value)
            beta = np.where(
                beta - p.lower < dust, p.lower, np.where(p.upper - beta < dust, p.upper, beta)
            )
            self.beta = p.feasible(beta)
            if not self.keeps_w:
                self.w = self.space.combine(self.beta)
        self.values = self.space.values(self.w)


@np.errstate(all="ignore")  # A du that is zero, or huge, only puts a kink out of reach.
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
    curvature += float((damping[free] * du[free] * du[free]).sum())
    slope = -curvature - descent
    at: Indices | slice = slice(None)
    if not far:  # Only constraints that cross a bound have kinks.
        end = u + limit * du
        at = np.flatnonzero(((u > p.lower) != (end > p.lower)) | ((u < p.upper) != (end < p.upper)))
    u, du, lower, upper = u[at], du[at], p.lower[at], p.upper[at]
    crossings = (lower - u) / du, (upper - u) / du
    enter, leave = np.minimum(*crossings), np.maximum(*crossings)
    weight, inside = damping[at] * du * du, (u > lower) & (u < upper)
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
