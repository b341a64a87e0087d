"""Bounds on the optimum of any convex problem, on no solver's word.

One is the problem's own objective at a point that meets its own constraints. The other comes from
its standard form. For any u, any y in K* and any feasible x, with r = P u + A'y + c:

    x'P x / 2 + c'x + d  >=  -u'P u / 2 - b'y + d + r'x

Both are exact only at feasible points. So a small miss is charged: a constraint's at twice its
multiplier, and r at twice the size of x. After a miss above tol, that bound is infinite.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Floats
from qpsvm.modelling.cones import distance
from qpsvm.modelling.standard_form import Pair, StandardForm
from qpsvm.qp.certificate import Certificate, Status
from qpsvm.qp.sums import EPSILON

_ZERO = 1e-3  # Of one term's size. An optimum that may be zero has its gap measured against this.


@dataclass(frozen=True, repr=False)
class ConicCertificate(Certificate):
    """Its `kkt_violation` is the largest of three numbers, each of which must be within `tol`.

    - `primal_feasibility`, with each miss divided by its constraint's size where that is above 1.
    - `stationarity`: the dual's residual r, relative to its terms. `equality` is the largest |r|.
    - `relative_gap`, which is relative to the objective without its constant.

    `bounds` is how far y was moved to put it into the dual cone.
    """

    @property
    def failure(self) -> str:
        if self.status is not Status.INACCURATE:
            return ""
        allowed = f"and {self.tol:.3g} is allowed."
        if not self.stationarity <= self.tol:
            return (
                f"The multipliers miss the dual's equalities by {self.stationarity:.3g}, {allowed}"
            )
        if math.isfinite(self.gap):
            return f"The relative gap is {self.relative_gap:.3g}, {allowed}"
        if not self.primal_feasibility <= self.tol:
            return f"A constraint is missed by {self.primal_feasibility:.3g}, {allowed}"
        return "The objective is not finite at this answer."


def certify(
    text: Any,
    value: Callable[[Any], Any],
    multipliers: list[Any],
    form: StandardForm,
    pair: Pair,
    tol: float,
    mercer: str,
) -> ConicCertificate:
    """Judge a point of `text`, which has an `objective` and `constraints`.

    `value` evaluates an expression at the point. There is one of `multipliers` for each constraint.
    `pair` belongs to `form`, whose optimum is that of `text`, or a bound on it.
    """
    with np.errstate(all="ignore"):
        found = form.sense * float(np.asarray(value(text.objective.expr)).item())
        missed, relative_miss, charge = _misses(text, value, multipliers)
    upper = found + charge + 4 * EPSILON * abs(found)
    if not (relative_miss <= tol and math.isfinite(upper)):
        upper = math.inf
    x, y = pair.x, form.into_dual_cone(pair.y)
    lower, residual, relative_residual = _lower_bound(form, x, y)
    if not relative_residual <= tol:
        lower = -math.inf

    gap = relative_gap = abs(upper - lower)
    if 0 < gap < math.inf:
        low, high = sorted((lower - form.d, upper - form.d))  # A constant must not hide a gap.
        size = max(-low, high, float(x @ (form.P @ x)) / 2)
        relative_gap = gap / (max(size, _ZERO * _term(form)) if low <= gap else size)
    if (worst := max(relative_miss, relative_residual)) <= tol:
        worst = max(worst, relative_gap)
    return ConicCertificate(
        Status.OPTIMAL if worst <= tol else Status.INACCURATE, form.sense * upper,
        form.sense * lower, gap, relative_gap, worst, tol, relative_residual, residual,
        _largest(y - pair.y), missed, abs(float(y @ (form.b - form.A @ x))), mercer,
    )  # fmt: skip


def _misses(
    text: Any, value: Callable[[Any], Any], multipliers: list[Any]
) -> tuple[float, float, float]:
    """The largest miss of a constraint or an atom's domain, the same relative, and the charge."""
    sides = [text.objective.expr, *(side for c in text.constraints for side in c.args)]
    domains = [(constraint, 0.0) for side in sides for constraint in side.domain]
    missed = relative = charge = 0.0
    for constraint, multiplier in [*zip(text.constraints, multipliers, strict=True), *domains]:
        known = [np.asarray(value(side), float) for side in constraint.args]
        if any(np.isnan(side).any() for side in known):
            return math.inf, math.inf, math.inf
        miss = distance(constraint, known)
        parts = multiplier if isinstance(multiplier, list) else [multiplier]
        price = np.abs(np.concatenate([np.ravel(part) for part in parts]))
        if isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
            size, cost = np.minimum(*map(np.abs, known)), (price * miss.ravel()).sum()
        else:  # A cone's miss is a distance; a semidefinite one's is an eigenvalue.
            size = np.max([_largest(side) for side in known])
            cost = np.linalg.norm(price, 1 if len(known) == 1 else 2) * np.linalg.norm(miss)
        missed = max(missed, _largest(miss))
        relative = max(relative, _largest(miss / np.maximum(size, 1.0)))
        charge += 2 * float(cost)
    return missed, relative, charge


def _lower_bound(form: StandardForm, x: Floats, y: Floats) -> tuple[float, float, float]:
    """The dual objective less its charges, the largest |r|, and the same relative to its terms."""
    P, A, slope = form.P, form.A, form.A.T @ y + form.c
    diagonal = P.diagonal()
    alone = (diagonal > 0) & (abs(P).sum(axis=1) == diagonal)  # There, u can make r zero.
    u = np.where(alone, -slope / np.where(alone, diagonal, 1.0), x)
    r, terms = np.abs(P @ u + slope), abs(P) @ np.abs(u) + abs(A).T @ np.abs(y) + np.abs(form.c)
    quadratic = float(u @ (P @ u)) / 2
    rounding = 4 * EPSILON * (quadratic + float(np.abs(form.b) @ np.abs(y)) + abs(form.d))
    bound = form.d - quadratic - float(form.b @ y) - 2 * float(r @ np.abs(x)) - rounding
    columns = abs(A).max(axis=0).toarray().ravel() if len(y) else 0 * x
    columns = np.where(columns > 0, columns, 1.0)
    size = max(_largest(terms / columns), _ZERO * _price(form))
    return bound, _largest(r), _largest(r / columns) / size


def _price(form: StandardForm) -> float:
    """The objective's smallest coefficient, or 1 if it is constant."""
    coefficients = np.abs(np.r_[form.c, form.P.diagonal()])
    return float(coefficients[coefficients > 0].min()) if coefficients.any() else 1.0


def _term(form: StandardForm) -> float:
    """What the objective pays for one miss of a usual right-hand side, or of 1 if that is less."""
    sides = np.abs(form.b[form.b != 0])
    return _price(form) * (min(1.0, float(np.median(sides))) if len(sides) else 1.0)


def _largest(values: Any) -> float:
    found = float(np.abs(values).max(initial=0.0))
    return math.inf if math.isnan(found) else found
