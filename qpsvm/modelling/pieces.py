"""A model as a list of pieces: the form between the user's text and the programme."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.modelling.affine import Affine, stacked


class Pieces(NamedTuple):
    """Piece i adds loss(v_i) to the objective, where v is affine in the unknowns, and

        loss(v) = max over 0 <= a <= cap of (a v - ridge a^2 / 2).

    That is a hinge with no ridge, a one-sided square with no cap, and Huber's loss with both. With
    neither it is the constraint v <= 0, or v = 0 where `equal` is set. Its multiplier is that a.
    """

    v: Affine
    cap: Floats
    ridge: Floats
    equal: Mask
    term: Indices
    """The user's term or constraint that each comes from."""

    @classmethod
    def of(
        cls, v: Affine, term: Any, cap: Any = np.inf, ridge: Any = 0.0, equal: bool = False
    ) -> Pieces:
        n = len(v.offset)
        return cls(v, np.full(n, cap), np.full(n, ridge), np.full(n, equal), np.full(n, term))

    @classmethod
    def joined(cls, parts: list[Pieces]) -> Pieces:
        v, *rest = zip(*parts, strict=True)
        return cls(stacked(v), *map(np.concatenate, rest))

    @property
    def hard(self) -> Mask:
        return np.isinf(self.cap) & (self.ridge == 0)  # type: ignore[no-any-return]

    def take(self, at: Indices) -> Pieces:
        return Pieces(self.v.take(at), self.cap[at], self.ridge[at], self.equal[at], self.term[at])


class Squares(NamedTuple):
    """The unknown `columns[i]` stands for H(u_i): u^2, or Huber's loss with a threshold."""

    u: Affine
    columns: Indices
    threshold: Floats
    term: Indices

    @classmethod
    def joined(cls, parts: list[Squares]) -> Squares:
        none = cls(Affine.constant([]), np.empty(0, np.intp), np.empty(0), np.empty(0, np.intp))
        u, *rest = zip(none, *parts, strict=True)
        return cls(stacked(u), *map(np.concatenate, rest))


@dataclass(frozen=True, eq=False)
class Term:
    """A constraint of the user's, or a non-linear term of the objective."""

    node: Any
    is_constraint: bool
    pieces: slice | None = None
    """Where a constraint's own pieces are among all, before presolve."""


class NotNative(Exception):
    """The model is convex, but not piecewise linear-quadratic. Its text says which term and why."""
