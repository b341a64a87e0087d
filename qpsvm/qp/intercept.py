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
            needed = float(p.total[g] - p.lower[members].sum())
            intervals[g] = _weighted_quantile(residual, p.cap[members], needed)
            continue
        # Free residuals all equal b at the optimum. Trust each as far as its beta is free.
        residual = residual - (p.ridge * beta)[members]
        freedom = np.maximum(np.minimum(beta - p.lower, p.upper - beta)[members], 0)
        if freedom.any():
            intervals[g] = np.average(residual, weights=freedom)
        else:
            intervals[g] = (residual.max() + residual.min()) / 2
    return intervals


def _weighted_quantile(residual: Floats, cap: Floats, needed: float) -> tuple[float, float]:
    """The b that minimise the primal for the present w.

    The primal's slope in b is `needed` minus the caps of the residuals above b. It is zero on a
    whole interval when those caps add up to `needed` exactly. An unbounded end is left out.
    """
    order = residual.argsort()[::-1]
    above = cap[order].cumsum()
    slack = 4e-16 * len(cap) * needed + 1e-15 * above.item(-1)
    high, low = above[:-1].searchsorted((needed - slack, needed + slack)).tolist()
    return residual[order[low]], residual[order[high]]
