"""Eliminating slack variables, the user's own and those that stand for maxima, all alike.

Let a variable s have the cost q s, lower bounds s >= l_k, and other pieces that use it. It goes if:

    it has one equality, or one lower bound and only rises in cost:   s = l
    it has no cost, and only constraints use it:    each use holds at each l_k (Fourier-Motzkin)
    at most one l_k can exceed a constant floor:    cost(s) = cost(floor) + a piece for each l_k
    it has a cost, and only bounds, all functions of one u:    see `envelopes`

The third turns xi >= 1 - y f, xi >= 0 into a hinge, and |r| into two. Its new pieces are linear
combinations of old ones, so the old multipliers are the transposed combination of the new. A
variable that fits no rule stays, and becomes a free variable of the programme.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices, Mask, totals
from qpsvm.modelling.affine import Affine
from qpsvm.modelling.envelopes import Collinear, Envelope
from qpsvm.modelling.pieces import Pieces, Squares

_ROUNDS = 24
_MOST_BOUNDS = 32  # Of one envelope. Each is compared with the envelope of those before it.
_CROWD = 3  # Variables in a constraint. Eliminating more of them would multiply its copies.


class Elimination(NamedTuple):
    """One round. The old multipliers are combination' new + fixed."""

    combination: Any
    fixed: Floats
    bounds: Affine
    """Each is l - s, for the variable s in `columns`. Its value is the largest l."""
    columns: Indices

    def restore(self, x: Floats) -> None:
        """Fill in the eliminated entries of x, which must be zero."""
        values = self.bounds.widened(len(x)) @ x + self.bounds.offset
        x[self.columns] = -np.inf
        np.maximum.at(x, self.columns, values)

    def multipliers(self, new: Floats, fixed: bool) -> Floats:
        """Those of the pieces before this round. Without the `fixed` part, a direction of them."""
        return np.asarray(self.combination.T @ new + fixed * self.fixed)


class Enveloped(NamedTuple):
    """A round that put envelopes in the place of the pieces at `rows`."""

    others: Elimination
    envelope: Envelope
    rows: Indices
    prices: Floats
    """The multiplier of each of those pieces where it alone binds."""

    def restore(self, x: Floats) -> None:
        self.others.restore(x)

    def multipliers(self, new: Floats, fixed: bool) -> Floats:
        kept = self.others.combination.shape[0]
        old = self.others.multipliers(new[:kept], fixed)
        old[self.rows] = fixed * self.prices * self.envelope.shares(new[kept:], len(self.rows))
        return old


def presolve(
    pieces: Pieces, cost: Affine, candidates: Mask, squares: Squares | None = None
) -> tuple[Pieces, Affine, list[Any]]:
    """The pieces and the cost without as many of the `candidates` as can go, and the way back.

    `squares` are those that some pieces use. Only an envelope removes them, so it comes first.
    """
    rounds: list[Any] = []
    while len(rounds) < _ROUNDS and candidates[pieces.v.matrix.indices].any():
        q = cost.widened(len(candidates)).toarray()[0]
        entries = _Entries(pieces, candidates, q)
        if squares is None:
            found = entries.substituted() or entries.floored() or entries.enveloped()
        else:
            found = entries.substituted() or entries.enveloped(squares) or entries.floored()
        if found is None:
            break
        going, pieces, shift, elimination = found
        moved = q + shift.widened(len(q)).toarray()[0]
        moved[going | (np.abs(moved) <= 1e-12 * np.abs(q))] = 0.0
        cost = Affine(sparse.csr_array(moved[None]), cost.offset + shift.offset)
        rounds.append(elimination)
    return pieces, cost, rounds


_Round = tuple[Mask, Pieces, Affine, Elimination | Enveloped]
"""The variables that went, the new pieces, what is added to the cost, and the way back."""


class _Entries:
    """Each appearance of a candidate variable: its piece, its column and its coefficient."""

    def __init__(self, pieces: Pieces, candidates: Mask, q: Floats) -> None:
        A = pieces.v.widened(len(q))
        self.pieces, self.q, lengths = pieces, q, np.diff(A.indptr)
        at = np.flatnonzero(candidates[A.indices] & (A.data != 0))
        row = self.row = np.repeat(np.arange(len(lengths)), lengths)[at]
        self.column, self.a = A.indices[at], A.data[at]
        self.length, self.alone = lengths[row], lengths[row] == 1
        self.root = -pieces.v.offset[row] / self.a  # If it is alone, the s at which v = 0.
        self.hard, self.equal = pieces.hard[row], pieces.equal[row]
        by_equality = (self._count(self.equal) > 0)[self.column]
        self.lower = np.where(by_equality, self.equal, self.hard & (self.a < 0))
        self.falling = ~by_equality & ~self.hard & (self.a < 0)
        self.use = ~self.lower & ~self.falling
        self.theta = np.zeros(len(row))  # Weights of lower bounds: their combination is the floor.
        self.hinged = np.zeros(len(q), bool)

    def _count(self, marked: Mask) -> Indices:
        return np.bincount(self.column[marked], minlength=len(self.q))

    def _largest(self, values: Floats, marked: Mask) -> Floats:
        largest = np.full(len(self.q), -np.inf)
        np.maximum.at(largest, self.column[marked], values[marked])
        return largest

    def _rising(self) -> Mask:
        """Variables that do best at their largest lower bound, as far as their cost goes."""
        bounded = (self._count(self.equal) == 0) & (self._count(self.lower) > 0)
        return bounded & (self.q >= 0)  # type: ignore[no-any-return]

    def substituted(self) -> _Round | None:
        """The first two rules."""
        q, count = self.q, self._count
        lower, uses, equal = count(self.lower), count(self.use), count(self.equal) > 0
        crowded = np.bincount(self.row)[self.row] > _CROWD
        plain = self._rising() & (count(self.falling | (self.use & crowded)) == 0)
        fill = (self._largest(self.length, self.lower).clip(0) - 4) * (uses - 2)
        single = (lower == 1) & (equal | plain) & (fill <= 16)
        paired = (
            plain & (q == 0) & (count(self.use & ~self.hard) == 0) & (lower * uses <= lower + uses)
        )
        self.theta[self.lower & single[self.column]] = 1.0
        return self._eliminate(single | paired)

    def floored(self) -> _Round | None:
        """The third rule."""
        self.hinged = self._has_floor(self._rising())
        return self._eliminate(self.hinged)

    def enveloped(self, squares: Squares | None = None) -> _Round | None:
        """The fourth rule."""
        q, old, squares = self.q, self.pieces, squares or Squares.joined([])
        few = (self._count(~self.lower) == 0) & (self._count(self.lower) <= _MOST_BOUNDS)
        at = np.flatnonzero(self._apart(self._rising() & few & (q > 0))[self.column])
        while len(at):  # A second pass has only those that fit.
            rows, columns, scale = self.row[at], self.column[at], -1 / self.a[at]
            bounds = old.v.take(rows).times(scale)
            if (lines := Collinear(bounds, columns, squares, len(q))).fits.all():
                break
            at = at[lines.fits]
        else:
            return None
        envelope, n = Envelope(lines.arcs(q[columns])), len(old.cap)
        kept = np.flatnonzero(np.bincount(rows, minlength=n) == 0)
        pieces = Pieces.joined([old.take(kept), envelope.pieces(lines.u, old.term[rows])])
        shift = lines.u.mapped(envelope.slope[None]).plus(Affine.constant(envelope.constant.sum()))
        others = Elimination(sparse.eye_array(n, format="csr")[kept], np.zeros(n), bounds, columns)
        going = np.bincount(columns, minlength=len(q)) > 0
        return going, pieces, shift, Enveloped(others, envelope, rows, q[columns] * scale)

    def _apart(self, going: Mask) -> Mask:
        """Of those that share a piece, the one with the fewest appearances goes first."""
        appearances = self._count(~self.falling) + np.arange(len(going)) / len(going)
        rank = np.where(going, appearances, np.inf)[self.column]
        best = np.full(len(self.pieces.cap), np.inf)
        np.minimum.at(best, self.row, rank)
        return going & (self._count(rank > best[self.row]) == 0)  # type: ignore[no-any-return]

    def _has_floor(self, among: Mask) -> Mask:
        """Those whose bounds never exceed a constant floor together. Sets their `theta`."""
        count, column, constant = self._count, self.column, self.lower & self.alone
        varying = self.lower & ~self.alone
        own_losses = count(~self.lower & (self.hard | ~self.alone)) == 0
        among = among & own_losses & (count(varying) <= 2)
        floor = self._largest(self.root, constant)
        highest = np.flatnonzero(constant & among[column] & (self.root == floor[column]))
        self.theta[highest[np.unique(column[highest], return_index=True)[1]]] = 1.0

        two = np.flatnonzero(varying & (among & (count(varying) == 2))[column])
        first, second = two[np.argsort(column[two], kind="stable")].reshape(-1, 2).T
        share, opposite = self._opposite(first, second)
        crossing = share * self.root[first] + (1 - share) * self.root[second]
        own = column[first]
        # Of any other two bounds, max(l1, l2) = l1 + max(0, l2 - l1) serves for a linear cost.
        bare = ~opposite & (count(self.lower | self.use | self.falling)[own] == 2)
        crosses = opposite & (crossing > floor[own])
        among[own[~opposite & ~bare]] = False
        floor[own[crosses]], share[bare], chosen = crossing[crosses], 1.0, crosses | bare
        self.theta[np.isin(column, own[chosen])] = 0.0
        self.theta[first[chosen]], self.theta[second[chosen]] = share[chosen], 1 - share[chosen]

        rises_at, falls_to = (
            -self._largest(-self.root, self.use),
            self._largest(self.root, self.falling),
        )
        priced = np.where(self.q > 0, (count(self.theta != 0) > 0) & (falls_to <= floor), True)
        return among & priced & (np.maximum(floor, falls_to) <= rises_at)  # type: ignore[no-any-return]

    def _opposite(self, first: Indices, second: Indices) -> tuple[Floats, Mask]:
        """The share with which share l1 + (1 - share) l2 is constant, and whether there is one."""
        if not len(first):
            return np.empty(0), np.empty(0, bool)
        A = self.pieces.v.widened(len(self.q))
        # Two probes: with one, any positive row would pass for the opposite of any negative row.
        probe, other = 1 + np.random.default_rng(0).random((2, len(self.q)))
        signed, sizes = A @ other, abs(A) @ probe
        (u1, size1), (u2, size2) = (
            (
                signed[self.row[k]] / -self.a[k] + other[self.column[k]],
                sizes[self.row[k]] / -self.a[k] - probe[self.column[k]],
            )
            for k in (first, second)
        )
        share = size2 / (size1 + size2)
        return share, np.abs(share * u1 + (1 - share) * u2) <= 1e-13 * (1 + share * size1)

    def _eliminate(self, going: Mask) -> _Round | None:
        if not going.any():
            return None
        going = self._apart(going)
        old, row, column, n = self.pieces, self.row, self.column, len(self.pieces.cap)
        mine = going[column]
        bounds, uses = np.flatnonzero(mine & self.lower), np.flatnonzero(mine & self.use)
        scale = -1 / self.a  # Makes a bound read l - s.

        def by_variable(at: Indices, values: Any) -> Any:
            return sparse.csr_array(
                (values, (np.arange(len(at)), column[at])), (len(at), len(going))
            )

        def by_piece(at: Indices, values: Floats) -> Any:
            return sparse.csr_array((values, row[at], np.arange(len(at) + 1)), (len(at), n))

        floors = by_variable(bounds, self.theta[bounds]).T @ by_piece(bounds, scale[bounds])
        pairs = (
            by_variable(uses, np.ones(len(uses))) @ by_variable(bounds, bounds + 1.0).T
        ).tocoo()
        use, bound = uses[pairs.row], bounds[pairs.col]
        hinge = bounds[(self.hinged & (self.q > 0))[column[bounds]] & (self.theta[bounds] != 1)]
        kept = np.flatnonzero(np.bincount(row[mine], minlength=n) == 0)
        combination = sparse.vstack(
            (
                sparse.eye_array(n, format="csr")[kept],
                by_piece(use, np.ones(len(use))) + by_piece(bound, self.a[use] * scale[bound]),
                by_piece(hinge, scale[hinge]) - floors.tocsr()[column[hinge]],
            ),
            format="csr",
        )
        like, none = np.append(kept, row[use]), np.zeros(len(hinge))
        pieces = Pieces(
            old.v.mapped(combination),
            np.append(old.cap[like], self.q[column[hinge]]),
            np.append(old.ridge[like], none),
            np.append(old.equal[like], none != 0),
            old.term[np.concatenate((kept, row[bound], row[hinge]))],
        )
        fixed = totals(row[bounds], (self.q[column] * self.theta * scale)[bounds], n)
        deciding = np.flatnonzero(mine & ~self.use)
        way_back = old.v.take(row[deciding]).times(scale[deciding]), column[deciding]
        return going, pieces, old.v.mapped(fixed[None]), Elimination(combination, fixed, *way_back)
