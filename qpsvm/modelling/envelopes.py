"""Eliminating a variable whose lower bounds are all functions of one affine expression u.

If s has the cost q s and only the bounds s >= g_k(u), then its cost is q max(g_k(u)): a convex
piecewise linear-quadratic function of u. Its slope rises in ramps, at each kink and along each
parabola, and each ramp is a piece. So max(0, 1 - m, 1 - 3 m) is two hinges.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices, Mask, totals
from qpsvm.modelling.affine import Affine, stacked
from qpsvm.modelling.pieces import Pieces, Squares

_ROUNDING = 1e-12


class Arcs(NamedTuple):
    """Arc i is a u^2 + b u + c for u in its span. A bound is the largest of its arcs."""

    owner: Indices
    """The variable that it bounds, numbered from 0, in ascending order."""
    bound: Indices
    abc: Floats
    span: Floats


class Envelope:
    """The largest of each variable's arcs, as segments, and the pieces that add up to it."""

    def __init__(self, arcs: Arcs) -> None:
        arc, lo, hi = _segments(arcs)
        self.owner, self.bound, (a, b, c) = arcs.owner[arc], arcs.bound[arc], arcs.abc[arc].T
        left, right = (b + 2 * a * np.where(a > 0, end, 0.0) for end in (lo, hi))
        first, last = np.flatnonzero(np.isinf(lo)), np.flatnonzero(np.isinf(hi))
        self.slope = np.clip(0.0, left[first], right[last])
        """With `constant`, the line below the envelope to which the pieces are added."""
        tilt = b - self.slope[self.owner]
        with np.errstate(divide="ignore", invalid="ignore"):
            least = np.clip(np.where(tilt == 0, 0.0, -tilt / np.abs(2 * a)), lo, hi)
        self.constant = np.minimum.reduceat((a * least + tilt) * least + c, first)

        # Each ramp takes the slope from s0 to s1. It has the slope s at u = origin + ridge s.
        kink, bend = np.flatnonzero(np.isfinite(hi)), np.flatnonzero(a > 0)
        self._kinks = kink, right[kink], left[kink + 1]
        s0, s1 = np.append(right[kink], left[bend]), np.append(left[kink + 1], right[bend])
        ridge = np.append(np.zeros(len(kink)), 0.5 / a[bend])
        origin = np.append(hi[kink], -0.5 * b[bend] / a[bend])
        level = self.slope[self.owner[np.append(kink, bend)]]
        start = np.append(np.maximum(s0, level), np.minimum(s1, level))
        cap = np.append(s1, -s0) - (side := np.repeat([1.0, -1.0], len(s0))) * start
        kept = cap > 1e3 * _ROUNDING * np.abs(start)
        self.segment = np.concatenate((kink + 1, bend, kink, bend))[kept]
        self.side, self.cap, self.ridge = side[kept], cap[kept], np.tile(ridge, 2)[kept]
        self.knot = np.tile(origin, 2)[kept] + self.ridge * start[kept]

    def pieces(self, u: Affine, terms: Indices) -> Pieces:
        """v = side (u - knot), given each variable's u and each bound's term."""
        own = u.take(self.owner[self.segment])
        v = Affine(own.matrix, own.offset - self.knot).times(self.side)
        return Pieces.of(v, terms[self.bound[self.segment]], self.cap, self.ridge)

    def shares(self, alpha: Floats, n_bounds: int) -> Floats:
        """Each bound's share of its variable's cost, from the multipliers of the pieces."""
        slope = self.slope + totals(self.owner[self.segment], self.side * alpha, len(self.slope))
        kink, s0, s1 = self._kinks
        climbed, reached = slope[self.owner[kink]] - s0, np.ones(len(self.owner))
        reached[kink + 1] = np.clip(climbed / np.maximum(s1 - s0, 1e-100), 0.0, 1.0)
        reached[kink] -= reached[kink + 1]
        return totals(self.bound, reached, n_bounds)


class Collinear:
    """Bounds l = weight H(z) + linear, for at most one of the squares H, in terms of one u each."""

    def __init__(self, bounds: Affine, columns: Indices, squares: Squares, width: int) -> None:
        """`bounds` are l - s, for the variable s in `columns`."""
        A, n = bounds.widened(width).tocoo(), len(columns)
        number = np.full(width, -1)
        number[squares.columns] = np.arange(len(squares.columns))
        squared, own = (number[A.col] >= 0) & (A.data != 0), np.full(n, -1)
        own[A.row[squared]] = number[A.col[squared]]
        self.weight = totals(A.row[squared], A.data[squared], n)
        self.threshold = np.append(squares.threshold, np.inf)[own]
        linear = ~squared & (A.col != columns[A.row])
        rest: Any = sparse.csr_array((A.data[linear], (A.row[linear], A.col[linear])), A.shape)
        z = stacked([squares.u, Affine.constant(0.0)]).take(own)

        # Rows are multiples of one another if their products with a complex probe are.
        rows, owner = stacked([z, Affine(rest, bounds.offset)]), np.unique_inverse(columns)[1]
        probe = np.random.default_rng(0).normal(size=(width, 2))
        signature, twice = rows.widened(width) @ probe @ [1, 1j], np.tile(owner, 2)
        order = np.lexsort((signature == 0, twice))
        leading = order[np.flatnonzero(np.diff(twice[order], prepend=-1))]
        ratio = signature / np.where(signature == 0, 1.0, signature[leading][twice])
        self.u, self.owner = rows.take(leading), owner
        self.factor = ratio.real.reshape(2, n)
        self.shift = (rows.offset - ratio.real * self.u.offset[twice]).reshape(2, n)
        askew = (np.abs(ratio.imag) > 10 * _ROUNDING * np.abs(ratio)).reshape(2, n).any(axis=0)
        askew |= (np.bincount(A.row[squared], minlength=n) > 1) | ~np.isfinite(bounds.offset)
        self.fits: Mask = (totals(owner, askew) == 0)[owner]
        """For each bound, whether all of its variable's bounds are functions of one u."""

    def arcs(self, price: Floats) -> Arcs:
        """The bounds times their prices. Huber's loss is a parabola and two tangents."""
        (p, b), (r, c), w, M = self.factor, self.shift, self.weight, self.threshold
        with np.errstate(divide="ignore", invalid="ignore"):
            span = np.sort(np.column_stack(((-M - r) / p, (M - r) / p)))
        at, abc = np.flatnonzero(np.isfinite(M)), []
        for m in M[at], -M[at]:  # 2 m z - m^2, with z = p u + r
            slope, height = 2 * m * p[at], m * (2 * r[at] - m)
            abc.append(np.column_stack((0 * m, w[at] * slope + b[at], w[at] * height + c[at])))
        abc.append(np.column_stack((w * p * p, 2 * w * p * r + b, w * r * r + c)))
        bound = np.concatenate((at, at, np.arange(len(w))))
        span = np.vstack((np.tile([-np.inf, np.inf], (2 * len(at), 1)), span))
        order = np.argsort(self.owner[bound], kind="stable")
        bound = bound[order]
        return Arcs(
            self.owner[bound], bound, np.vstack(abc)[order] * price[bound, None], span[order]
        )


def _segments(arcs: Arcs) -> tuple[Indices, Floats, Floats]:
    """The arc on top, and from where to where. Each variable's first arc must span the line."""
    counts = np.bincount(arcs.owner)
    first = np.cumsum(counts) - counts
    arc, lo, hi = first, np.full(len(first), -np.inf), np.full(len(first), np.inf)
    for turn in range(1, counts.max()):
        rival = (first + np.minimum(turn, counts - 1))[arcs.owner[arc]]
        lead, size = arcs.abc[rival] - arcs.abc[arc], abs(arcs.abc[rival]) + abs(arcs.abc[arc])
        lead[np.abs(lead) <= _ROUNDING * size] = 0.0
        cuts = np.column_stack((lo, *_roots(*lead.T), arcs.span[rival], hi))
        cuts = np.sort(np.fmin(np.fmax(cuts, lo[:, None]), hi[:, None]))
        k, j = np.nonzero(cuts[:, :-1] < cuts[:, 1:])
        lo, hi = cuts[k, j], cuts[k, j + 1]
        end = np.where(np.isinf(lo), np.where(np.isinf(hi), 0.0, hi), lo)
        u = (np.fmax(lo, end - 2 - np.abs(end)) + np.fmin(hi, end + 2 + np.abs(end))) / 2
        ahead = np.polyval(lead[k].T, u) > _ROUNDING * np.polyval(size[k].T, np.abs(u))
        span = arcs.span[rival[k]]
        arc = np.where(ahead & (span[:, 0] <= u) & (u <= span[:, 1]), rival[k], arc[k])
        new = np.diff(arc, prepend=-1) != 0
        arc, lo, hi = arc[new], lo[new], hi[np.roll(new, -1)]
    return arc, lo, hi


def _roots(a: Floats, b: Floats, c: Floats) -> tuple[Floats, Floats]:
    """Of a u^2 + b u + c, without cancellation. A missing root is NaN or infinite."""
    discriminant = b * b - 4 * a * c
    discriminant[np.abs(discriminant) <= _ROUNDING * b * b] = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        half = -(b + np.copysign(np.sqrt(discriminant), b)) / 2
        return half / a, np.where(discriminant == 0, np.nan, c / half)
