"""Removing constraints from a solved programme by following the optimum as their betas fall to 0.

This is the decremental method of Cauwenberghs and Poggio (2000), as principal pivoting. With E the
groups' indicator columns, the KKT equations are

    y = A x,    A = [[K + ridge, E], [E', 0]],    x = (beta, b),    y = (f + ridge beta, totals).

Call b and the free betas basic. Then the dependent values, -x if basic and y if not, are a
symmetric tableau T times the others. They move in a straight line until one meets a bound. That
constraint changes sides, which adds a term of rank one to T, and the line goes on.
"""

from __future__ import annotations

import functools

import numpy as np
from scipy.linalg.lapack import dpstrf

from qpsvm.arrays import Floats, Indices
from qpsvm.qp.certificate import Point
from qpsvm.qp.programme import Programme

_MAX_VALUES = 20_000_000  # In each of the three tables that are kept.
_MAX_PIVOTS = 1000
_SINGULAR = 1e-11  # A pivot this small, beside K's diagonal, is rounding.


class Decremental:
    """The tableau at one optimum, shared by every removal from it."""

    def __init__(self, programme: Programme, point: Point, free: Indices, size: float) -> None:
        p, n, groups = programme, len(programme), len(programme.total)
        self.p, self.beta, self.size = p, point.beta, size
        self.values = p.values(self.beta)
        self.basic = np.concatenate((free, n + np.arange(groups)))
        rows = np.stack([self._equation(j) for j in self.basic.tolist()])
        self.inverse = np.linalg.inv(rows[:, self.basic])
        self.response = self.inverse @ rows
        kept = max(1, _MAX_VALUES // n)
        self.column = functools.lru_cache(kept)(self._column)
        self.terms = np.empty((min(kept, _MAX_PIVOTS), n + groups))

        # The dependent values, with y measured from its target, and the range that each must keep.
        self.state = np.zeros((3, n + groups))
        excess = point.values + p.ridge * self.beta + point.intercepts[p.group] - p.target
        self.state[:, :n] = excess, *_excess_range(self.beta, p.lower, p.upper)
        self.state[:, free] = -self.beta[free], -p.upper[free], -p.lower[free]
        self.state[1:, n:] = [[-np.inf], [np.inf]]

    @classmethod
    def at(cls, programme: Programme, point: Point) -> Decremental | None:
        """The tableau; None if it is too large, or a group has no free beta to determine its b."""
        p = programme
        free = np.flatnonzero((point.beta > p.lower) & (point.beta < p.upper))
        if len(set(p.group[free])) < len(p.total) or len(free) * len(p) > _MAX_VALUES:
            return None
        # Of free rows that depend on one another, such as duplicates, only some can be basic.
        block = p.gram.block(p.row[free], p.row[free]) + np.diag(p.ridge[free])
        size = float(block.diagonal().max()) or 1.0
        block += size * (p.group[free, None] == p.group[free])
        _, order, rank, _ = dpstrf(block, tol=_SINGULAR * size)
        return cls(p, point, free[order[:rank] - 1], size)

    def _equation(self, j: int) -> Floats:
        """Row j of A."""
        p, n = self.p, len(self.p)
        if j >= n:
            return np.concatenate((p.group == j - n, np.zeros(len(p.total))))
        return np.concatenate((p.column(j), np.arange(len(p.total)) == p.group[j]))

    def _column(self, j: int) -> Floats:
        """Column j of T."""
        if (place := np.flatnonzero(self.basic == j)).size:
            column: Floats = self.response[place[0]].copy()
            column[self.basic] = -self.inverse[place[0]]
        else:
            column = self._equation(j)
            column -= column[self.basic] @ self.response
            column[self.basic] = self.response[:, j]
        return column

    def without(self, removed: Indices, total: Floats) -> Floats | None:
        """The optimal beta with `removed` at zero and these totals; None if the path breaks down.

        Rounding can lead the path astray, so the caller must certify the answer.
        """
        p, n = self.p, len(self.p)
        walk, beta = _Walk(self), self.beta.copy()
        for j in removed.tolist():
            if walk.is_basic[j] and not walk.pivot(j):
                return None
        walk.low[removed], walk.high[removed] = -np.inf, np.inf
        walk.aim(np.r_[removed, n : n + len(total)], np.r_[-beta[removed], total - p.total])

        while (j := walk.advance()) is not None:
            if walk.is_basic[j]:
                beta[j], walk.value[j] = -walk.value[j], 0.0
                walk.low[j], walk.high[j] = _excess_range(beta[j], p.lower[j], p.upper[j])
            else:
                walk.value[j], walk.low[j], walk.high[j] = -beta[j], -p.upper[j], -p.lower[j]
            if not walk.pivot(j):
                return None
        beta = np.where(walk.is_basic[:n], np.clip(-walk.value[:n], p.lower, p.upper), beta)
        beta[removed] = 0.0
        return beta


class _Walk:
    """One removal. Its tableau is T - sum(term term' / pivot) + diag(diagonal)."""

    def __init__(self, start: Decremental) -> None:
        self.start, self.count, self.left = start, 0, 1.0
        self.value, self.low, self.high = start.state.copy()
        self.change, self.slope, self.diagonal = np.zeros((3, len(self.value)))
        self.pivots = np.empty(len(start.terms))
        self.is_basic = np.zeros(len(self.value), bool)
        self.is_basic[start.basic] = True

    def column(self, j: int) -> Floats:
        terms = self.start.terms[: self.count]
        column = self.start.column(j) - (terms[:, j] / self.pivots[: self.count]) @ terms
        column[j] += self.diagonal[j]
        return column

    def aim(self, at: Indices, change: Floats) -> None:
        """Set how much these independent values are to change over the whole walk."""
        self.change[at] = change
        for j in np.flatnonzero(self.change).tolist():
            self.slope += self.change[j] * self.column(j)

    def advance(self) -> int | None:
        """Go on until a value meets its bound, and return its index; None at the walk's end."""
        bound = np.where(self.slope > 0, self.high, self.low)
        speed = np.abs(self.slope)
        time = np.full(len(speed), np.inf)
        np.divide(bound - self.value, self.slope, out=time, where=speed > 1e-11 * speed.max())
        j = int(time.argmin())
        step = min(max(float(time[j]), 0.0), self.left)
        self.value += step * self.slope
        self.left -= step
        if not self.left > 0:
            return None
        self.value[j] = bound[j]
        return j

    def pivot(self, j: int) -> bool:
        """Move j to the other side. Returns False if that is singular, or there is no room."""
        term, side = self.column(j), -1.0 if self.is_basic[j] else 1.0
        pivot = float(term[j])
        if not side * pivot > _SINGULAR * self.start.size**side or self.count == len(self.pivots):
            return False
        term[j] -= side
        self.slope -= term * (term @ self.change / pivot)
        self.start.terms[self.count], self.pivots[self.count] = term, pivot
        self.diagonal[j] -= 2 * side
        self.is_basic[j] = side > 0
        self.count += 1
        return True


def _excess_range(beta: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Where f - target may lie: not below zero if beta can rise, nor above if it can fall."""
    return np.where(beta < upper, 0.0, -np.inf), np.where(beta > lower, 0.0, np.inf)
