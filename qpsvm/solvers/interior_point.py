"""Mehrotra's predictor-corrector interior-point method (1992).

With `surplus` and `slack` the multipliers of alpha >= 0 and of room = cap - alpha >= 0, it follows

    w = sum(beta phi),    sum(beta) = total,    sign (residual - b) + surplus - slack = 0,
    alpha surplus = room slack = mu

as mu falls to zero. Each iteration factors one Newton system and solves it twice. On a
low-rank factor of K, this is the method of Fine and Scheinberg (2001).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.backend.threads import limit_blas
from qpsvm.errors import TooLargeError
from qpsvm.kernels.cholesky import pivoted_cholesky
from qpsvm.qp.certificate import Point, Status, assess, kkt_violation
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Monitor, Request, Stop
from qpsvm.solvers.base import Solver
from qpsvm.solvers.newton.system import FeatureSpace, KernelSpace, Space, has_feature_space

MAX_DENSE = 6000
"""The most constraints that are solved on the whole kernel matrix."""
MAX_RANK = 500
"""The highest rank at which a non-linear kernel is solved on its factor."""
_MAX_STEPS = 200
_TO_BOUNDARY = 0.995
_DIVERGED = 1e30  # Growth in alpha that shows the dual to be unbounded, to rounding.
_PATIENCE = 5  # Steps that may bring no better gap, once mu has done its part.


@dataclass(frozen=True)
class InteriorPoint(Solver):
    """The predictor-corrector method. It stops at a relative gap of tol / 1000, or 1e-9 if less.

    An iteration costs O(n r^2) for a linear kernel with r features, or another kernel of low rank
    r, and otherwise O(n^3). It cannot use a warm start.
    """

    name = "interior_point"

    def takes(self, option: str) -> bool:
        return option != "start"

    @limit_blas(1)
    def solve(self, programme: Programme, request: Request) -> Answer:
        programme.gram.mercer.require(self.name)
        zero = np.zeros(len(programme))
        if not programme.total.any() and kkt_violation(programme, zero, zero) == 0:
            return Answer(zero, Stop.CONVERGED, 0)  # No relative gap closes on an optimum of 0.
        return follow_central_path(_space(programme), request)


def follow_central_path(space: Space, request: Request) -> Answer:
    """Iterate in these coordinates. The answer is the point with the least gap."""
    monitor, path = Monitor(request, _MAX_STEPS), _CentralPath(space)
    goal = min(request.tol / 1000, 1e-9)
    best, least_gap = (path.beta, path.kept_w), math.inf
    steps, idle, stop = 0, 0, None
    while stop is None:
        path.step()
        steps, idle = steps + 1, idle + 1
        point = path.certify(request.tol)
        certificate = point.certificate
        gap = 1 + abs(certificate.primal - point.objective)
        if certificate.status is Status.OPTIMAL:
            gap = min(certificate.relative_gap, 1e-8)
        if gap < least_gap or least_gap == math.inf:
            best, least_gap, idle = (path.beta, path.kept_w), gap, 0
        stop = monitor.check(steps, partial(path.state, point))
        if gap <= goal:
            stop = Stop.CONVERGED
        elif path.x.max() > path.ceiling or (path.is_spent(point) and idle >= _PATIENCE):
            stop = stop or Stop.STALLED
    return Answer(best[0], stop, steps, best[1])


class _CentralPath:
    """The present point. x holds alpha and then the rooms; z their multipliers, pair by pair."""

    def __init__(self, space: Space) -> None:
        p = self.p = space.programme
        self.space, self.capped = space, np.flatnonzero(p.cap < np.inf)
        size = float(np.abs(p.target).max()) or 1.0
        natural = size / (float((p.gram.diagonal()[p.row] + p.ridge).mean()) or 1.0)
        alpha = np.where(p.cap < np.inf, p.cap / 2, natural)
        self.x = np.concatenate((alpha, alpha[self.capped]))
        self.z = np.full(len(self.x), size)
        self.w, self.b = 0 * space.combine(self.beta), np.zeros(len(p.total))
        self.first_products = float(self.x @ self.z)
        self.ceiling = _DIVERGED * float(self.x.max())

    @property
    def beta(self) -> Floats:
        return np.asarray(self.p.sign * self.x[: len(self.p)])

    @property
    def kept_w(self) -> Floats | None:
        """w, if it is in the coordinates of the user's features."""
        return self.w if has_feature_space(self.p) else None

    def _fold(self, pairs: Floats, sign: float) -> Floats:
        """For each constraint, the entry of its lower bound plus `sign` times that of its cap."""
        folded = pairs[: len(self.p)].copy()
        folded[self.capped] += sign * pairs[len(self.p) :]
        return folded

    def step(self) -> None:
        p, space, x, z, beta = self.p, self.space, self.x, self.z, self.beta
        damping = p.ridge + self._fold(z / x, 1) + space.least_damping
        system = space.factor(np.arange(len(p)), damping)
        mismatch, imbalance = space.combine(beta) - self.w, p.imbalance(beta)
        residual = p.target - space.values(self.w) - p.ridge * beta - self.b[p.group]

        def newton(products: Floats) -> tuple[Floats, Floats, Floats, Floats]:
            """The step towards x z = products."""
            excess = residual + p.sign * self._fold(products / x, -1)
            dw, db, dbeta, _ = system(mismatch, excess, imbalance)
            dalpha = p.sign * dbeta
            dx = np.concatenate((dalpha, -dalpha[self.capped]))
            return dx, (products - z * dx) / x - z, dw, db

        # Predict with mu = 0. The further that gets, the less the corrector needs to centre.
        dx, dz, _, _ = newton(np.zeros(len(x)))
        length = min(1.0, _reach(x, dx), _reach(z, dz))
        mu, predicted = (x @ z) / len(x), (x + length * dx) @ (z + length * dz) / len(x)
        dx, dz, dw, db = newton((predicted / mu) ** 3 * mu - dx * dz)
        length = min(1.0, _TO_BOUNDARY * min(_reach(x, dx), _reach(z, dz)))
        self.x, self.z = x + length * dx, z + length * dz
        self.w, self.b = self.w + length * dw, self.b + length * db

    def certify(self, tol: float) -> Point:
        beta, w = self.beta, self.kept_w
        values = self.space.values(self.space.combine(beta)) if w is None else None
        return assess(self.p, beta, tol, w, values)

    def is_spent(self, point: Point) -> bool:
        """Whether what is left of the gap is rounding error, and no longer due to mu."""
        products = float(self.x @ self.z)
        return not products > max(1e-10 * abs(point.objective), 1e-30 * self.first_products)

    def state(self, point: Point) -> tuple[float, float, Indices, int, Floats]:
        everything, evaluations = np.arange(len(self.p)), self.p.gram.evaluations
        return point.objective, point.certificate.kkt_violation, everything, evaluations, self.beta


def _reach(positive: Floats, change: Floats) -> float:
    """The longest step that keeps every entry at least zero."""
    fastest = float((-change / positive).max())
    return 1 / fastest if fastest > 0 else math.inf


def _space(p: Programme) -> Space:
    if has_feature_space(p):
        return FeatureSpace(p, p.gram.features)
    if (factor := pivoted_cholesky(p.gram, min(MAX_RANK, len(p.gram) // 3))) is not None:
        return FeatureSpace(p, factor.L)
    if len(p) > MAX_DENSE:
        raise TooLargeError(
            f"Too large for interior_point: {len(p):,} constraints (limit {MAX_DENSE:,}) on a "
            f"kernel matrix of rank above {MAX_RANK}. Use solver 'smo'."
        )
    return KernelSpace(p)
