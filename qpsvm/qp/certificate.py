"""Judging a candidate answer: objectives, duality gap and KKT residuals, all in float64."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.display import Tabular
from qpsvm.qp.extremes import largest, smallest
from qpsvm.qp.intercept import intercept_intervals
from qpsvm.qp.programme import Programme

OPTIMAL_GAP = 1e-8
"""The relative gap that proves optimality whatever the violation."""
FEASIBILITY = 1e-9
"""How far bounds and equalities may be missed, relative to the multipliers' size."""


class Status(StrEnum):
    """What a certificate proves."""

    OPTIMAL = "optimal"
    """Feasible multipliers, and a violation within tol or a relative gap of at most 1e-8."""
    STATIONARY = "stationary"
    """The KKT conditions hold, but K is not positive semidefinite: better points may exist."""
    INACCURATE = "inaccurate"
    """Neither was shown."""


@dataclass(frozen=True, repr=False)
class Certificate(Tabular):
    """Evidence of how good an answer is: the optimum lies between `dual` and `primal`."""

    status: Status
    primal: float
    """The primal objective at (w, b). A hard margin is taken at (w, b) / min(y f(x))."""
    dual: float
    """The dual objective at alpha."""
    gap: float
    """primal - dual, summed from non-negative terms. NaN if the programme is not convex."""
    relative_gap: float
    """gap / max(|primal|, |dual|)"""
    kkt_violation: float
    """The largest residual that can rise minus the smallest that can fall: LIBSVM's measure."""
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
    """Why K is taken to be positive semidefinite: "theory", "matrix" or "sample"; else "no"."""

    def _rows(self) -> list[tuple[str, object]]:
        return [(name.replace("_", " "), value) for name, value in vars(self).items()]


@dataclass(frozen=True, eq=False)
class Point:
    """A primal-dual pair of a programme, with its certificate."""

    beta: Floats
    w: Floats | None
    """The primal point, if it is not sum(beta phi): see `Answer.w`."""
    values: Floats
    """w.phi for each constraint."""
    squared_norm: float
    """|w|^2"""
    intercepts: Floats
    intervals: Floats
    """Of shape (groups, 2): all the intercepts that are equally good."""
    shortfall: Floats
    """v = sign (target - w.phi - b). Its positive part is the slack."""
    certificate: Certificate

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
    intercept: float | None = None,
) -> Point:
    """Certify beta, with the primal point w if there is one.

    K beta is recomputed from the data unless `values` supplies it. The intercepts are the best
    ones for w, unless `intercept` prescribes their mean.
    """
    p, mercer = programme, programme.gram.mercer
    if w is None:
        values = dual_values = p.values(beta) if values is None else values
        norm = dual_norm = float((beta * values).sum())
        mismatch = 0.0
    else:
        (values, norm), (dual_values, dual_norm), mismatch = _at_w(p, beta, w)

    intervals = intercept_intervals(p, beta, values)
    b = np.array([(low + high) / 2 for low, high in intervals.tolist()])
    if intercept is not None:
        b += intercept - b.mean()
    violation = kkt_violation(p, beta, dual_values)
    if w is not None or intercept is not None:
        violation = max(violation, kkt_violation(p, beta, values, b))

    alpha, imbalance = p.sign * beta, np.abs(p.imbalance(beta))
    shortfall = p.sign * (p.target - values - b[p.group])
    loss, stretch, infeasibility = _losses(p, shortfall)
    dual = float((p.target * beta).sum()) - dual_norm / 2
    primal = stretch**2 * norm / 2 + float(p.total @ b + loss.sum())
    terms = loss - alpha * shortfall
    if p.has_ridge:
        penalty = p.ridge * alpha**2 / 2
        dual, terms = dual - float(penalty.sum()), terms + penalty
    terms = np.abs(terms)
    if stretch == 1:
        gap = float(terms.sum() + imbalance @ np.abs(b)) + mismatch / 2
    else:
        gap = abs(primal - dual)
    size = max(abs(primal), abs(dual))
    relative_gap = math.inf if gap == math.inf else gap / size if size else math.inf if gap else 0.0
    if not mercer.holds:
        gap = relative_gap = math.nan

    bounds = max(0.0, -smallest(alpha), largest(alpha - p.cap))
    equality, top = largest(imbalance), largest(alpha)
    feasible = bounds <= FEASIBILITY * top and equality <= FEASIBILITY * alpha.sum()
    tol *= p.scale(b)
    # Huge multipliers that cancel can round to any small violation or gap, which proves nothing.
    w_noise, noise = p.noise(beta)
    own_w = w is not None and p.gram.is_linear  # Then they enter only through |w - sum(beta phi)|.
    gap_noise = w_noise**2 if own_w else noise * top
    small_gap = relative_gap <= OPTIMAL_GAP and gap_noise <= OPTIMAL_GAP * size
    if max(violation, noise) > tol and p.size(b) <= (zero := p.zero_level(beta)):
        tol = zero  # The best f is zero, so there is no size for the tolerance to follow.
    status = Status.INACCURATE
    if feasible and (max(violation, noise) <= tol or small_gap):
        status = Status.OPTIMAL if mercer.holds else Status.STATIONARY
    certificate = Certificate(
        status, primal, dual, gap, relative_gap, violation, tol, math.sqrt(mismatch), equality,
        bounds, infeasibility, largest(terms), mercer.evidence if mercer.holds else "no",
    )  # fmt: skip
    return Point(beta, w, values, norm, b, intervals, shortfall, certificate)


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


def _at_w(
    p: Programme, beta: Floats, w: Floats
) -> tuple[tuple[Floats, float], tuple[Floats, float], float]:
    """w.phi for each constraint with |w|^2; the same for sum(beta phi); their squared distance."""
    if p.gram.is_linear:  # Through the features, |X'beta|^2 keeps digits that beta'K beta loses.
        features = p.gram.features
        dual_w = features.T @ p.by_row(beta)
        primal, dual = (((features @ v)[p.row], float(v @ v)) for v in (w, dual_w))
        return primal, dual, float(np.square(w - dual_w).sum())
    values, dual_values = p.values(w), p.values(beta)
    mismatch = abs(float((w - beta) @ p.values(w - beta)))
    return (values, float(w @ values)), (dual_values, float(beta @ dual_values)), mismatch


def _losses(p: Programme, v: Floats) -> tuple[Floats, float, float]:
    """loss(v); the factor that (w, b) needs to meet all hard constraints; their worst shortfall."""
    excess = np.maximum(v, 0.0)
    if p.has_ridge:
        with np.errstate(divide="ignore", invalid="ignore"):
            a = np.where(v > 0, np.minimum(excess / p.ridge, p.cap), 0.0)
        return a * (v - p.ridge * a / 2), 1.0, 0.0
    if p.is_capped:
        return p.cap * excess, 1.0, 0.0
    hard, required = np.isinf(p.cap), p.sign * p.target
    worst = largest(excess[hard])
    if hard.all() and (required > 0).all() and not p.total.any():
        smallest_margin = smallest(1 - v / required)
        if smallest_margin > 0:
            return np.zeros(len(v)), 1 / smallest_margin, worst
    return np.where(v > 0, p.cap, 0.0) * excess, 1.0, worst
