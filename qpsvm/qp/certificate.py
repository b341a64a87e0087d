"""Judging a candidate answer: bounds on the optimum, and KKT residuals, all in float64."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.display import Tabular
from qpsvm.qp.extremes import largest, smallest
from qpsvm.qp.intercept import intercept_intervals
from qpsvm.qp.programme import Programme
from qpsvm.qp.sums import EPSILON, Sums, kernel_sums

OPTIMAL_GAP = 1e-8
"""The relative gap that proves optimality whatever the violation, if it also pins w down."""
PINNED = 1e-2
"""How close to the best w that gap must put w, relative to its length."""
FEASIBILITY = 1e-9
"""How far bounds and equalities may be missed, relative to the multipliers' size."""


class Status(StrEnum):
    """What a certificate proves."""

    OPTIMAL = "optimal"
    """Feasible multipliers, and a violation within tol or a negligible gap."""
    STATIONARY = "stationary"
    """The KKT conditions hold, but K is not known to be positive semidefinite."""
    INACCURATE = "inaccurate"
    """Neither was shown."""


@dataclass(frozen=True, repr=False)
class Certificate(Tabular):
    """Evidence of how good an answer is: the optimum lies between `dual` and `primal`."""

    status: Status
    primal: float
    """The primal objective at (w, b), rounded up. A hard margin is at (w, b) / min(y f(x))."""
    dual: float
    """The dual objective at alpha, or at a feasible point near it, rounded down."""
    gap: float
    """primal - dual. NaN unless the programme is known to be convex."""
    relative_gap: float
    """gap / max(|primal|, |dual|)"""
    kkt_violation: float
    """The largest residual that can rise minus the smallest that can fall: LIBSVM's measure.

    If the rounding error of K beta exceeds both that and `tol`, it is that error."""
    tol: float
    """The violation allowed: the tolerance asked for, times the problem's scale if below 1."""
    stationarity: float
    """|w - sum(beta_i phi(x_i))|"""
    equality: float
    """The largest |sum(beta) - total| of a group: |sum(alpha_i y_i)| for a soft margin."""
    bounds: float
    """How far any alpha lies outside [0, C]."""
    primal_feasibility: float
    """The largest shortfall of a constraint that allows no slack."""
    complementarity: float
    """The largest single term of the gap, such as alpha_i (y_i f(x_i) - 1)."""
    mercer: str
    """Why K is positive semidefinite: "theory", "vouched" or "matrix"; else "unchecked" or "no"."""

    @property
    def failure(self) -> str:
        """The test that an inaccurate answer failed, in a sentence; otherwise ""."""
        if self.status is not Status.INACCURATE:
            return ""
        if not self.kkt_violation <= self.tol:
            return f"The KKT violation is {self.kkt_violation:.3g}, and {self.tol:.3g} is allowed."
        return (
            f"The multipliers are not feasible: they miss their bounds by {self.bounds:.2g}, and "
            f"their equality by {self.equality:.2g}."
        )

    def with_bounds(self, primal: float, dual: float) -> Certificate:
        """The same evidence with other bounds, and their gap."""
        gap, relative_gap = _gaps(primal, dual, convex=not math.isnan(self.gap))
        return replace(self, primal=primal, dual=dual, gap=gap, relative_gap=relative_gap)

    def _rows(self) -> list[tuple[str, object]]:
        return [(name.replace("_", " "), value) for name, value in vars(self).items()]


@dataclass(frozen=True, eq=False)
class Point:
    """A primal-dual pair of a programme, with its certificate."""

    beta: Floats
    sums: Sums
    objective: float
    """The dual objective at beta, as computed."""
    intercepts: Floats
    intervals: Floats
    """Of shape (groups, 2): all the intercepts that are equally good."""
    shortfall: Floats
    """v = sign (target - w.phi - b). Its positive part is the slack."""
    certificate: Certificate
    doubt: float = 0.0
    """What float32 estimates among the values can have taken from the primal objective."""
    z: Floats | None = None
    """The coupled variables, if the programme has any."""

    @property
    def w(self) -> Floats | None:
        return self.sums.w

    @property
    def values(self) -> Floats:
        return self.sums.values

    @property
    def squared_norm(self) -> float:
        return self.sums.squared_norm

    @property
    def intercept(self) -> float:
        """The mean of the groups' intercepts."""
        return float(sum(self.intercepts.tolist())) / len(self.intercepts)


def assess(
    programme: Programme,
    beta: Floats,
    tol: float,
    w: Floats | None = None,
    values: Floats | None = None,
    intercept: Floats | float | None = None,
    z: Floats | None = None,
) -> Point:
    """Certify beta, with the primal point w if there is one: `kernel_sums`, then `certify_sums`."""
    sums = kernel_sums(programme, beta, w, values)
    return certify_sums(programme, beta, tol, sums, intercept, z)


def certify_sums(
    programme: Programme,
    beta: Floats,
    tol: float,
    sums: Sums,
    intercept: Floats | float | None = None,
    z: Floats | None = None,
    constant: float = 0.0,
) -> Point:
    """Certify beta from its sums. The intercepts are the best ones for w, unless they are given.

    A single `intercept` prescribes their mean. A programme with a coupling needs its z.
    The `constant` is added to both objectives.
    """
    if programme.coupling is not None:
        return _certify_coupled(programme, beta, tol, sums, z)
    p, mercer = programme, programme.gram.mercer
    intervals = intercept_intervals(p, beta, sums.values)
    b = np.array([(low + high) / 2 for low, high in intervals.tolist()])
    if intercept is not None:
        b = intercept if isinstance(intercept, np.ndarray) else b + (intercept - b.mean())
    violation = kkt_violation(p, beta, sums.dual_values)
    if sums.w is not None or intercept is not None:
        violation = max(violation, kkt_violation(p, beta, sums.values, b))

    alpha, imbalance, levels = p.sign * beta, p.imbalance(beta), b[p.group]
    bounds = max(0.0, -smallest(alpha), largest(alpha - p.cap))
    equality, mass = largest(np.abs(imbalance)), float(alpha.sum())
    feasible = bounds <= FEASIBILITY * largest(alpha) and equality <= FEASIBILITY * mass

    shortfall = p.sign * (p.target - sums.values - levels)
    scale = p.scale(b)
    loss, stretch, infeasibility = _losses(p, shortfall, alpha, tol * scale)
    gains, terms, penalty = p.target * beta, loss - alpha * shortfall, 0.0
    if p.has_ridge:
        penalties = p.ridge * alpha**2 / 2
        penalty, terms = float(penalties.sum()), terms + penalties
    objective = float(gains.sum()) - sums.dual_norm / 2 - penalty + constant
    norm, paid = stretch**2 * sums.squared_norm / 2, float(loss.sum())
    primal = norm + float(p.total @ b) + paid + sums.drift + constant
    if bounds > 0 or equality > 1e-13 * mass:
        dual = objective + _least_gain_when_feasible(p, beta, sums, b)
    else:
        dual = objective + float(imbalance @ b)
    magnitude = (
        float((np.abs(gains) + np.abs(beta * levels)).sum()) + abs(objective) + abs(constant)
    )
    rounding = sums.rounding + 4 * EPSILON * magnitude
    doubt = 0.0
    if (errors := sums.errors) is not None:  # `drift` has those where the loss's slope is alpha.
        unsettled = ((alpha < p.cap) & (shortfall > -errors)) | ((alpha > 0) & (shortfall < errors))
        doubt = largest(alpha) * float(errors.sum(where=unsettled))
    primal, dual = primal + doubt + rounding + 4 * EPSILON * abs(primal), dual - rounding
    gap, relative_gap = _gaps(primal, dual, mercer.holds)

    # Huge multipliers that cancel can round to any small violation, which proves nothing.
    noise = p.noise(beta)
    tol *= scale
    if max(violation, noise) > tol and p.is_flat(beta, b):
        tol = p.zero_level(beta)
    if noise > tol:
        violation = max(violation, noise)
    status = Status.INACCURATE
    if feasible and (
        violation <= tol or (relative_gap <= OPTIMAL_GAP and _pins_w(p, gap, norm + penalty, scale))
    ):
        status = Status.OPTIMAL if mercer.holds else Status.STATIONARY
    certificate = Certificate(
        status, primal, dual, gap, relative_gap, violation, tol, math.sqrt(sums.mismatch), equality,
        bounds, infeasibility, largest(np.abs(terms)), mercer.evidence,
    )  # fmt: skip
    return Point(beta, sums, objective, b, intervals, shortfall, certificate, doubt)


def _certify_coupled(p: Programme, beta: Floats, tol: float, sums: Sums, z: Floats | None) -> Point:
    """At a fixed z it is an ordinary programme. Its objectives gain q'z, if B'beta = q."""
    assert p.coupling is not None
    z = np.zeros(len(p.coupling.q)) if z is None else z
    point = certify_sums(p.at(z), beta, tol, sums, constant=float(p.coupling.q @ z))
    own, error = point.certificate, p.coupling_error(beta)
    met = error <= FEASIBILITY * float(np.abs(beta).sum())
    rounding = 4 * EPSILON * float(np.abs(p.coupling.q) @ np.abs(z))
    rounding += float(np.abs(p.coupling.B.T @ beta - p.coupling.q) @ np.abs(z))
    primal, dual = own.primal + rounding, own.dual - rounding if met else -math.inf
    certificate = replace(
        own.with_bounds(primal, dual),
        status=own.status if met else Status.INACCURATE,
        equality=max(own.equality, error),
    )
    return replace(point, certificate=certificate, z=z)


def _gaps(primal: float, dual: float, convex: bool) -> tuple[float, float]:
    """The gap, and that over the larger bound's size. Without convexity they prove nothing."""
    if not convex:
        return math.nan, math.nan
    gap, size = abs(primal - dual), max(abs(primal), abs(dual))
    return gap, math.inf if gap == math.inf else gap / size if size else 0.0


def kkt_violation(
    programme: Programme, beta: Floats, values: Floats, intercepts: Floats | None = None
) -> float:
    """max(residual that can rise) - min(residual that can fall), in the worst group.

    With `intercepts`, each must also lie between those two.
    """
    p, violation = programme, 0.0
    residual = p.target - values - p.ridge * beta if p.has_ridge else p.target - values
    rising = np.where(beta < p.upper, residual, -np.inf)
    falling = np.where(beta > p.lower, residual, np.inf)
    for g, members in enumerate(p.members):
        high, low = largest(rising[members]), smallest(falling[members])
        if math.isnan(high) or math.isnan(low):
            return math.inf
        if intercepts is not None:
            high, low = max(high, intercepts[g]), min(low, intercepts[g])
        violation = max(violation, float(high - low))
    return violation


def _pins_w(p: Programme, gap: float, quadratic: float, scale: float) -> bool:
    """Whether the gap is small beside the objective's `quadratic` part: |w - best w|^2 <= 2 gap.

    The whole objective can hold a huge constant, such as an outlier's loss. A w that is nearly zero
    is measured against one that gives f its `scale`.
    """
    unit = scale**2 / 2 / (largest(p.gram.diagonal()) or 1.0)
    return gap <= PINNED**2 * max(quadratic, unit)


def _least_gain_when_feasible(p: Programme, beta: Floats, sums: Sums, b: Floats) -> float:
    """A lower bound on the dual's change from beta to a feasible point, beta + d.

    The change is gradient'd - d'(K + ridge) d / 2, and d'K d <= (sum |d_i| sqrt(K_ii))^2.
    What rounding leaves of the groups' imbalance is priced at the intercepts b.
    """
    d = (near := p.feasible(beta)) - beta
    gradient = p.target - sums.dual_values - p.ridge * beta
    length = float(np.abs(d) @ np.sqrt(np.abs(p.gram.diagonal()))[p.row])
    return float(d @ (gradient - p.ridge * d / 2) + p.imbalance(near) @ b) - length * length / 2


def losses(cap: Floats, ridge: Floats, v: Floats) -> Floats:
    """loss(v) = max over 0 <= a <= cap of (a v - ridge a^2 / 2), entry by entry."""
    with np.errstate(divide="ignore", invalid="ignore"):
        a = np.where(v > 0, np.minimum(v / ridge, cap), 0.0)
        return np.where(np.isinf(a), a, np.where(v > 0, a * (v - ridge * a / 2), 0.0))


def _losses(p: Programme, v: Floats, alpha: Floats, tol: float) -> tuple[Floats, float, float]:
    """loss(v); the factor that (w, b) needs to meet all hard constraints; their worst shortfall.

    Where no factor helps, a shortfall within tol is charged at twice the largest multiplier.
    """
    excess = np.maximum(v, 0.0)
    if p.is_capped and not p.has_ridge:
        return p.cap * excess, 1.0, 0.0
    hard, required = np.isinf(p.cap) & (p.ridge == 0), p.sign * p.target
    worst = float(excess.max(initial=0.0, where=hard))
    if hard.all() and (required > 0).all() and not p.total.any() and p.fixed_scale is None:
        smallest_margin = smallest(1 - v / required)
        if smallest_margin > 0:
            return np.zeros(len(v)), 1 / smallest_margin, worst
    cap = np.where(hard, 2 * alpha.max(initial=0.0, where=hard), p.cap) if worst <= tol else p.cap
    return losses(cap, p.ridge, v), 1.0, worst
