"""The one rule that recovers the intercept b from the multipliers."""

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.qp.programme import Programme


def intercept_intervals(programme: Programme, beta: Floats, values: Floats) -> Floats:
    """The interval of best intercepts for each group, of shape (groups, 2), given f - b.

    Its ends coincide whenever some beta is free. The rule needs no threshold on alpha, so it also
    serves for multipliers that are only close to their bounds.
    """
    p = programme
    intervals = np.empty((len(p.total), 2))
    for g, members in enumerate(p.members):
        residual = (p.target - values)[members]
        if p.is_capped and not p.has_ridge:
            bounds = p.lower[members], p.upper[members]
            intervals[g] = _weighted_quantile(residual, *bounds, p.total.item(g))
            continue
        # Free residuals all equal b at the optimum. Trust each as far as its beta is free.
        residual = residual - (p.ridge * beta)[members]
        freedom = np.maximum(np.minimum(beta - p.lower, p.upper - beta)[members], 0)
        if freedom.any():
            intervals[g] = np.average(residual, weights=freedom)
        else:
            rises = (beta < p.upper)[members]
            ends = residual[rises].max(initial=-np.inf), residual[~rises].min(initial=np.inf)
            intervals[g] = np.mean([end for end in ends if np.isfinite(end)] or np.nan)
    return intervals


def _weighted_quantile(
    residual: Floats, lower: Floats, upper: Floats, total: float
) -> tuple[float, float]:
    """The b that minimise the primal for the present w.

    The primal's slope in b is `total`, less the upper bounds of the residuals above b and the lower
    bounds of those below. It is zero on a whole interval when these add up to `total` exactly. An
    unbounded end is left out. Only violated constraints count, so other caps cost no digits.
    """
    rising = residual.argsort()
    order = rising[::-1]
    above, below = upper[order].cumsum(), lower[rising].cumsum()[::-1]
    sums = above[:-1] + below[1:]
    at = min(int(sums.searchsorted(total)), len(sums) - 1)
    slack = (1e-15 + 1e-16 * len(order)) * (above.item(at) - below.item(at + 1) + abs(total))
    high, low = sums.searchsorted(total - slack), sums.searchsorted(total + slack, "right")
    return residual[order[low]], residual[order[high]]
