"""Turning the squares of a model into penalties on |w|^2 and into pieces."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices, Mask, totals
from qpsvm.modelling.affine import Affine
from qpsvm.modelling.pieces import Pieces, Squares


class Priced(NamedTuple):
    """The way back to the squares, once they have left the pieces and the cost."""

    squares: Squares
    kept: Mask
    slopes: Floats
    """The multipliers of the pieces that were not kept."""

    def restore(self, x: Floats) -> None:
        u = np.abs(self.squares.u.widened(len(x)) @ x + self.squares.u.offset)
        inner = np.minimum(u, self.squares.threshold)
        x[self.squares.columns] = inner * (2 * u - inner)

    def multipliers(self, new: Floats, fixed: bool) -> Floats:
        old = fixed * self.slopes
        old[self.kept] = new[: self.kept.sum()]
        return old


def without_idle_hinges(
    pieces: Pieces, cost: Affine, squares: Squares, width: int
) -> tuple[Pieces, Affine, Priced]:
    """A hinge of a sum of squares is never flat, so it moves to the cost."""
    A, other = pieces.v.widened(width), np.ones(width)
    other[squares.columns] = 0.0
    if other[A.indices].all():
        none = np.zeros(len(pieces.cap))
        return pieces, cost, Priced(squares, none == 0, none)
    idle = (abs(A) @ other == 0) & ((A < 0).sum(axis=1) == 0) & (pieces.v.offset >= 0)
    idle &= (pieces.ridge == 0) & ~pieces.hard
    slopes = np.where(idle, pieces.cap, 0.0)
    cost = cost.plus(pieces.v.mapped(slopes[None]))
    return pieces.take(np.flatnonzero(~idle)), cost, Priced(squares, ~idle, slopes)


def penalties_in(
    squares: Squares, cost: Floats, wholes: Iterable[Indices]
) -> tuple[list[float], Floats]:
    """Take sum(x[whole]^2) / 2 out of the squares, as many times as it goes, for each whole.

    Returns those multiples, and the weight that is left on each square.
    """
    A, weights = squares.u.matrix, cost[squares.columns]
    plain = (np.diff(A.indptr) == 1) & (squares.u.offset == 0) & (squares.threshold == np.inf)
    columns, factors = A.indices[A.indptr[:-1][plain]], A.data[A.indptr[:-1][plain]]
    curvature = totals(columns, 2 * weights[plain] * factors**2, len(cost))
    multiples, share = [], np.ones(len(cost))
    for whole in wholes:
        multiples.append(least := float(curvature[whole].min()) if len(whole) else 0.0)
        if least > 0:
            share[whole] = 1 - least / curvature[whole]
    weights[plain] *= np.where(share[columns] > 1e-14, share[columns], 0.0)
    return multiples, weights


def as_edges(P: Any) -> tuple[Any, Floats] | None:
    """A sparse E and weights with x'P x = sum(weights (E x)^2), if P is diagonally dominant.

    For a graph's Laplacian, E x has the difference along each edge.
    """
    edges, diagonal = sparse.triu((P + P.T) / 2, 1, format="coo"), P.diagonal()
    side, sizes, n = np.sign(diagonal.sum()), np.abs(edges.data), len(diagonal)
    rest = side * diagonal - totals(edges.row, sizes, n) - totals(edges.col, sizes, n)
    rest[np.abs(rest) <= 1e-14 * np.abs(diagonal)] = 0.0
    if (rest < 0).any():
        return None
    unit = sparse.eye_array(n, format="csr")
    pairs = unit[edges.row] + unit[edges.col].multiply(side * np.sign(edges.data)[:, None])
    return sparse.vstack((unit, pairs), format="csr"), side * np.append(rest, sizes)


def as_pieces(squares: Squares, weights: Floats) -> list[Pieces]:
    """c H(u) is a piece in u and one in -u, with the cap 2 c threshold and the ridge 1 / 2 c."""
    at = np.flatnonzero((weights > 0) & (squares.threshold > 0))
    u, c = squares.u.take(at), weights[at]
    cap = 2 * c * squares.threshold[at]
    return [Pieces.of(v, squares.term[at], cap, 0.5 / c) for v in (u, u.times(-1.0))]
