"""The parametric active-set method, or homotopy: the optimum, as the programme moves linearly.

Caps, targets and totals each change at a constant rate while t runs from 0 to 1. Let H = K + ridge,
let E hold the groups' indicator columns, and let g = residual - b. At the optimum g = 0 on the free
set F, and side g <= 0 on the rest B, where side is +1 for a beta that can only rise and -1 for one
that can only fall. The betas in B move with their bounds, at the rates d_B. Those in F, and b, keep
the KKT conditions by moving at the rates d and db:

    H_FF d + E_F db = target rate_F - H_FB d_B      (the drift)
    E_F' d          = total rate - E_B' d_B         (the need)

So all is linear in t up to a breakpoint, where a free beta meets a bound or another g reaches zero,
and F changes by that one member. If a group has a need but no free beta, its b alone moves, at the
same t, until a g reaches zero.

Sources: Best (1996) for the method; Hastie, Rosset, Tibshirani and Zhu (2004) for the path along C;
Cauwenberghs and Poggio (2000) for removing a row. The compiled steps are in `pivots`.
"""

from __future__ import annotations

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.backend.simd import VECTOR_BYTES
from qpsvm.qp.extremes import largest
from qpsvm.qp.programme import Programme
from qpsvm.solvers.path.pivots import factorise, pivot


class Homotopy:
    """An optimum of the programme. `aim` starts a line from it, and `advance` follows that line.

    `beta`, with its `residual`, need only be feasible. It is exactly optimal for other targets,
    and each line moves those to the true ones on the way. A proximal term lets the free rows be
    dependent, and changes a residual by about `accuracy`.

    Only the working set changes its roles: the free set, which may grow to `most_free`, and the
    `capped` and `zeros` others that are nearest to joining it. So certify the answer.
    """

    t: float
    """How far the present line has been followed."""

    def __init__(
        self, programme: Programme, beta: Floats, residual: Floats, accuracy: float,
        most_free: int, capped: int, zeros: int,
    ) -> None:  # fmt: skip
        p, self._beta = programme, beta
        self.programme, self._at_cap = p, np.abs(beta) >= p.cap
        side, g = np.where(self._at_cap, -p.sign, p.sign * (beta == 0)), residual.copy()
        for members in p.members:
            g[members] -= _intercept(residual[members], side[members])
        free = np.flatnonzero(side == 0)
        others = _largest(side * g, self._at_cap, capped), _largest(side * g, beta == 0, zeros)
        at = self.working_set = np.concatenate((free, np.sort(np.concatenate(others))))

        size = largest(np.abs(beta)) or 1.0
        self._least_rates = accuracy / 100, 1e-11 * size
        H, self._ridge = p.gram.block(p.row[at], p.row[at]), p.ridge[at] + accuracy / size
        H.ravel()[:: len(at) + 1] += self._ridge
        self._system = H, largest(H.diagonal()), p.group[at]
        start = -side[at] * np.abs(g[at])
        self._start, self._error = np.array([beta[at], start, side[at], p.sign[at]]), g[at] - start

        f, groups = len(free), len(p.total)
        self._free = np.arange(max(f, min(len(at), most_free, 2 * f + 200)))
        width = len(self._free) + -len(self._free) % (VECTOR_BYTES // 8)
        self._R, self._work = np.zeros((width, width)), np.empty((groups + 2, width))
        self._factor: Floats | None = None
        self._is_new = True
        self._members = np.bincount(p.group[free], minlength=groups)
        self._state, self._schur = np.empty((8, len(at))), np.empty((groups + 1, groups))

    def aim(
        self, cap: Floats | None = None, target: Floats | None = None, total: Floats | None = None
    ) -> None:
        """Go back to t = 0, and set the caps, targets and totals to be reached at t = 1.

        An infinite cap that is to become finite starts from the larger of that and its alpha.
        """
        p, at, state, f = self.programme, self.working_set, self._state, int(self._members.sum())
        self.t, self._f, self._free[:f] = 0.0, f, np.arange(f)
        if self._factor is None:  # A copy pays only from the second line on.
            factorise(*self._system, self._free[:f], self._R, self._work[0])
            self._factor, self._is_new = None if self._is_new else self._R[:f, :f].copy(), False
        else:
            self._R[:f, :f] = self._factor
        self._cap, self._cap_rate = p.cap.copy(), np.zeros(len(p))
        state[:4], state[6] = self._start, self._error
        self._sums = np.array([np.zeros(len(p.total)), self._members])
        if target is not None:
            state[6] += (target - p.target)[at]
        if total is not None:
            self._sums[0] += total - p.total
        if cap is not None:
            moved = np.flatnonzero(cap != p.cap)
            infinite = moved[np.isinf(p.cap[moved])]
            self._cap[infinite] = np.maximum(cap[infinite], np.abs(self._beta[infinite]))
            self._cap_rate[moved] = cap[moved] - self._cap[moved]
            if (rates := p.sign * self._cap_rate * self._at_cap).any():
                state[6] -= p.values(rates, at) + self._ridge * rates[at]
                self._sums[0] -= np.bincount(p.group, rates, len(p.total))
        state[4], state[5] = self._cap[at], self._cap_rate[at]

    def advance(self, most: int) -> int:
        """Pass up to `most` breakpoints, and return how many. With fewer, the line has ended: at
        t = 1, or earlier if the free set has no more room or the programme no feasible point."""
        self.t, self._f, passed = pivot(
            *self._system, self._state, self._sums, self._free, self._R, self._work, self._schur,
            *self._least_rates, self.t, self._f, most,
        )  # fmt: skip
        return passed

    @property
    def free(self) -> Indices:
        """The free set at t."""
        return self.working_set[self._free[: self._f]]

    @property
    def beta(self) -> Floats:
        """The optimum at t."""
        p, (beta, _, side, sign), free = self.programme, self._state[:4], self.free
        at_cap, cap = self._at_cap.copy(), self._cap + self.t * self._cap_rate
        at_cap[self.working_set] = side == -sign
        alpha = np.where(at_cap, cap, 0.0)
        alpha[free] = np.minimum(np.maximum((sign * beta)[self._free[: self._f]], 0.0), cap[free])
        return p.sign * alpha


def _intercept(residual: Floats, side: Floats) -> float:
    """One group's b: that of its free betas, or an end of the interval that the others leave."""
    if (free := side == 0).any():
        return float(residual[free].mean())
    return float(residual[side > 0].max() if (side > 0).any() else residual.min())


def _largest(scores: Floats, among: Mask, count: int) -> Indices:
    found = np.flatnonzero(among)
    return found if len(found) <= count else found[scores[found].argpartition(-count)[-count:]]
