"""Reading the answer out of a solved declaration, which a user may have extended."""

from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Floats
from qpsvm.modelling.forms import constraint_factor
from qpsvm.qp.programme import Programme

_DUST = 1e-5  # Of the largest multiplier. Only those below this can be rounded to zero.


def read_variables(solved: Any) -> tuple[Floats | None, Floats | None, Floats | None]:
    """alpha, w and b as the solver left them; None for each that it has no value for."""
    if solved.status not in cp.settings.SOLUTION_PRESENT:
        return None, None, None  # An infeasible problem's multipliers are a proof, not an alpha.
    values = {variable.name(): variable.value for variable in solved.variables()}
    alpha = values.get("alpha")
    if "w" in values and solved.constraints:
        alpha = solved.constraints[0].dual_value
    return _vector(alpha), _vector(values.get("w")), _vector(values.get("b"))


def read_answer(programme: Programme, solved: Any) -> tuple[Floats, Floats | None, Floats]:
    """beta, the primal point w if it is a primal, and the intercepts, in the programme's terms."""
    p, groups = programme, len(programme.total)
    alpha, w, b = read_variables(solved)
    first = 1 + bool((p.cap < np.inf).any())  # In a dual, the equalities follow the bounds.
    equalities = solved.constraints[first : first + groups]
    if w is None and alpha is not None and len(equalities) == groups:
        multipliers = [c.dual_value for c in equalities if isinstance(c, cp.constraints.Equality)]
        b = np.array([m for m in multipliers if np.size(m) == 1], float).ravel()
    if alpha is None or alpha.shape != (len(p),) or b is None or b.shape != (groups,):
        raise ValueError(
            "Expected this problem's primal() or dual(), solved, with its own constraints "
            f"first. Found the status {solved.status}, and no {len(p)} multipliers."
        )
    # Each alpha is complementary to its constraint's surplus, y f(x) - 1 + xi.
    surplus = solved.constraints[0].dual_value if w is None else -solved.constraints[0].expr.value
    beta = p.sign * _without_dust(p, alpha, np.ravel(surplus) / (p.size(b) or 1.0))
    if p.gram.origin is not None:  # The declarations are on the rows as they were given.
        b = b + float((p.gram.features.T @ p.by_row(beta) if w is None else w) @ p.gram.origin)
    if w is not None and not p.gram.is_linear:
        # w = L[pivots]' weights, where L is the factor that the primal was declared on.
        L, pivots = constraint_factor(p)
        weights = np.zeros(len(p.gram))
        weights[pivots] = np.linalg.solve(L[pivots, : len(pivots)].T, w[: len(pivots)])
        w = (weights / np.maximum(p.by_row(np.ones(len(p))), 1))[p.row]
    return beta, w, b


def _without_dust(p: Programme, alpha: Floats, surplus: Floats) -> Floats:
    """An interior point's alpha, with exact zeros where the surplus is the larger of the two."""
    share = alpha / (np.abs(alpha).max() or 1.0)
    dust = (np.abs(share) < _DUST) & (share < surplus)
    cleaned = np.where(dust, 0.0, alpha)
    for members in p.members:  # The freest multiplier of each group keeps its total.
        at = np.arange(len(p))[members]
        freest = at[np.minimum(cleaned, p.cap - cleaned)[at].argmax()]
        cleaned[freest] += p.sign[freest] * float((p.sign * alpha)[at] @ dust[at])
    return cleaned


def _vector(value: Any) -> Floats | None:
    return None if value is None else np.array(value, float, ndmin=1)
