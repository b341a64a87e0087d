"""From the user's expressions to pieces, by one small rule for each atom.

A maximum becomes a new variable that is at least each argument: its epigraph, which CVXPY's rules
of convexity make exact. A square or Huber's loss in the objective becomes two one-sided pieces.
`presolve` then removes those variables again, together with the user's own slacks.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices, Mask, totals
from qpsvm.kernels.data import dense
from qpsvm.modelling import affine
from qpsvm.modelling.affine import Affine, broadcast, groups_of, summed
from qpsvm.modelling.declaration import Declaration
from qpsvm.modelling.expressions import nodes, quote
from qpsvm.modelling.function import Function, Length, Values, Weights
from qpsvm.modelling.pieces import NotNative, Pieces, Term

_LONGEST = 64  # Values of functions in one row. A longer combination gets a column of its own.
_SIDES = {  # Whether a constraint is an equality, and the sign that makes it v <= 0.
    cp.constraints.Inequality: (False, 1.0),
    cp.constraints.NonPos: (False, 1.0),
    cp.constraints.NonNeg: (False, -1.0),
    cp.constraints.Equality: (True, 1.0),
    cp.constraints.Zero: (True, 1.0),
}


class Lowered:
    """The model min sum(penalty_f |w_f|^2 / 2) + cost + sum(pieces), over one vector of unknowns.

    Its first `n_values` entries are w.phi of each function, point by point and then output by
    output; a linear function's own weights follow its points. Later ones are variables, or
    `averages`: long combinations of those first entries, such as a mean over all the rows.
    """

    def __init__(self, declaration: Declaration) -> None:
        self.declaration, self.width = declaration, 0
        every = nodes(declaration.objective, *declaration.constraints)
        weighted = {node.function for node in every if isinstance(node, Weights)}
        self.functions = {
            f: self._allocate((len(points) + (f.columns or 0) * (f in weighted), f.outputs))
            for f, points in declaration.points.items()
        }
        self.n_values = self.width
        self._lengths = {f: self._allocate((1,)) for f in self.functions}
        self.variables = {v.id: self._allocate(v.shape) for v in declaration.variables}
        self.averages: list[tuple[Indices, Any]] = []
        """Their columns, and their weights on the first `n_values` entries."""
        self.terms: list[Term] = []
        self._parts: list[Pieces] = []
        self._squares: list[tuple[Any, int, Indices, Affine, float]] = []
        self._seen: dict[int, Affine] = {}
        self._term: int | None = None

        self.cost = self._visit(declaration.objective.expr).times(declaration.sense)
        own = [c for v in declaration.variables for c in _domain(v)]
        for constraint in *declaration.constraints, *own:
            self._add_constraint(constraint)
        self.penalties = dict.fromkeys(self.functions, 0.0)
        self._add_squares()
        self.pieces = Pieces.joined(self._parts or [Pieces.of(Affine.constant([]), 0)])

    def is_variable(self) -> Mask:
        """Which entries are neither values of functions nor their averages."""
        mask = np.arange(self.width) >= self.n_values
        for columns, _ in self.averages:
            mask[columns] = False
        return mask

    def shortened(self, value: Affine) -> Affine:
        """The same, with each long combination of functions' values replaced by an average."""
        if np.diff(value.matrix.indptr).max(initial=0) <= _LONGEST:
            return value
        A = value.widened(self.width).tocoo()
        on_values = A.col < self.n_values
        long = np.flatnonzero(np.bincount(A.row[on_values], minlength=A.shape[0]) > _LONGEST)
        if not len(long):
            return value
        weights = value.widened(self.width)[long][:, : self.n_values]
        sizes, columns = abs(weights).sum(axis=1), self._allocate(long.shape)
        self.averages.append((columns, sparse.csr_array(weights.multiply(1 / sizes[:, None]))))
        kept = ~(on_values & np.isin(A.row, long))
        places = np.append(A.row[kept], long), np.append(A.col[kept], columns)
        matrix = sparse.csr_array(
            (np.append(A.data[kept], sizes), places), (A.shape[0], self.width)
        )
        return Affine(matrix, value.offset)

    def new_variable(self, shape: tuple[int, ...]) -> Affine:
        return Affine.of_columns(self._allocate(shape))

    def _allocate(self, shape: tuple[int, ...]) -> Indices:
        first, self.width = self.width, self.width + int(np.prod(shape))
        return np.arange(first, self.width).reshape(shape)

    def _add_constraint(self, constraint: Any) -> None:
        if type(constraint) not in _SIDES:
            raise NotNative(f"{self.declaration.describe(constraint)}, is not a linear constraint")
        (equal, sign), number = _SIDES[type(constraint)], len(self.terms)
        self._term = number
        self.terms.append(Term(constraint, True))
        v = self._visit(constraint.expr).times(sign)
        first = sum(len(part.cap) for part in self._parts)
        self.terms[number] = Term(constraint, True, slice(first, first + constraint.size))
        self._parts.append(Pieces.of(v, number, equal=equal))

    def _visit(self, node: Any) -> Affine:
        if id(node) not in self._seen:
            self._seen[id(node)] = self.shortened(self._lower(node))
        return self._seen[id(node)]

    def _lower(self, node: Any) -> Affine:
        if node.is_constant():
            return Affine.constant(node.value)
        if isinstance(node, cp.Variable):
            return Affine.of_columns(self.variables[node.id])
        if isinstance(node, Length):
            return Affine.of_columns(self._lengths[node.function])
        if isinstance(node, Values | Weights):
            return self._of_function(node)
        if node.is_atom_affine() or type(node) in _PRODUCTS:
            return affine.apply(
                node, [None if a.is_constant() else self._visit(a) for a in node.args]
            )
        if type(node) not in _RULES:
            raise _not_piecewise(node)
        if outermost := self._term is None:
            self._term = len(self.terms)
            self.terms.append(Term(node, False))
        value = _RULES[type(node)](self, node)
        self._term = None if outermost else self._term
        return value

    def _of_function(self, node: Any) -> Affine:
        f: Function = node.function
        points = self.declaration.points[f]
        if isinstance(node, Weights):
            return Affine.of_columns(self.functions[f][len(points) :])
        values = Affine.of_columns(self.functions[f][points.of(node)])
        if not f.intercept:
            return values
        return values.plus(Affine.of_columns(np.broadcast_to(self.variables[f.b.id], node.shape)))

    def _above(self, size: int, bounds: list[Affine], entries: Indices | None = None) -> Affine:
        """New variables, of which those at `entries` are at least each of the bounds."""
        columns = self._allocate((size,))
        minus = Affine.of_columns(columns if entries is None else columns[entries]).times(-1.0)
        self._parts += [Pieces.of(bound.plus(minus), self._term) for bound in bounds]
        return Affine.of_columns(columns)

    def _maximum(self, node: Any, sign: float = 1.0) -> Affine:
        bounds = [broadcast(self._visit(a), a.shape, node.shape).times(sign) for a in node.args]
        return self._above(node.size, bounds).times(sign)

    def _max(self, node: Any, sign: float = 1.0) -> Affine:
        bound = self._visit(node.args[0]).times(sign)
        return self._above(node.size, [bound], groups_of(node)).times(sign)

    def _abs(self, node: Any, entries: Indices | None = None) -> Affine:
        u = self._visit(node.args[0])
        size = len(u.offset) if entries is None else node.size
        return self._above(size, [u, u.times(-1.0)], entries)

    def _sum_largest(self, node: Any) -> Affine:
        """The least k t + sum(max(u - t, 0)) over t."""
        if getattr(node, "axis", None) is not None:
            raise NotNative(f"{quote(node)} is taken along an axis")
        u, t = self._visit(node.args[0]), self.new_variable(())
        n = len(u.offset)
        bounds = [u.plus(broadcast(t, (), (n,)).times(-1.0)), Affine.constant(np.zeros(n))]
        return summed(node, self._above(n, bounds)).plus(t.times(float(node.k)))

    def _square(self, node: Any, u: Affine, threshold: float = np.inf) -> Affine:
        """Entries that stand for u^2, or for Huber's loss of u, until their weights are known."""
        assert self._term is not None
        columns = self._allocate(u.offset.shape)
        self._squares.append((node, self._term, columns, u, threshold))
        return Affine.of_columns(columns)

    def _power(self, node: Any) -> Affine:
        base, p = node.args[0], float(getattr(node.p, "value", node.p))
        if p not in (1, 2):
            raise _not_piecewise(node)
        if p == 2 and type(base) is _PNORM and base.p == 2:
            return summed(base, self._square(node, self._visit(base.args[0])))
        return self._visit(base) if p == 1 else self._square(node, self._visit(base))

    def _sum_squares(self, node: Any) -> Affine:
        u, divisor = node.args
        if not divisor.is_constant():
            raise _not_piecewise(node)
        return summed(node, self._square(node, self._visit(u))).times(1 / divisor.value.item())

    def _quad_form(self, node: Any) -> Affine:
        x, P = node.args
        if not P.is_constant():
            raise _not_piecewise(node)
        matrix = dense(P.value)
        diagonal = np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())
        weights, V = (
            (matrix.diagonal(), np.eye(len(matrix))) if diagonal else np.linalg.eigh(matrix)
        )
        weights = np.where(np.abs(weights) > 1e-14 * np.abs(weights).max(), weights, 0.0)
        return self._square(node, self.shortened(self._visit(x).mapped(V.T))).mapped(weights[None])

    def _add_squares(self) -> None:
        """Turn each weighted square into a penalty on |w|^2, or else into two pieces."""
        cost, used = self.cost.widened(self.width).toarray()[0], np.zeros(self.width, bool)
        for v in *(part.v for part in self._parts), *(square[3] for square in self._squares):
            used[v.matrix.indices] = True
        for node, _, columns, _, _ in self._squares:
            if used[columns].any():
                raise NotNative(
                    f"{quote(node)} is quadratic, and is not simply added to the objective"
                )
        weights = self._move_to_penalties(cost)
        for (_, term, columns, u, threshold), c in zip(self._squares, weights, strict=True):
            cost[columns], kept = 0.0, np.flatnonzero(c > 0)
            u, c = u.take(kept), c[kept]
            self._parts += [
                Pieces.of(v, term, 2 * c * threshold, 0.5 / c) for v in (u, u.times(-1.0))
            ]
        self.cost = Affine(sparse.csr_array(cost[None]), self.cost.offset)

    def _move_to_penalties(self, cost: Floats) -> list[Floats]:
        """Take |w|^2 out of the squares, however it was written. Returns the weights left."""
        weights = [cost[columns] for _, _, columns, _, _ in self._squares]
        curvature, plain = np.zeros(self.width), []
        for (*_, u, threshold), c in zip(self._squares, weights, strict=True):
            A = u.matrix
            at = np.flatnonzero((np.diff(A.indptr) == 1) & (u.offset == 0) & (threshold == np.inf))
            plain.append((at, A.indices[A.indptr[at]]))
            curvature += totals(plain[-1][1], 2 * c[at] * A.data[A.indptr[at]] ** 2, self.width)
        share = np.ones(self.width)  # Of each entry's plain squares, what is left.
        for f, columns in self.functions.items():
            for whole in self._lengths[f], columns[len(self.declaration.points[f]) :].ravel():
                if len(whole) and (least := float(curvature[whole].min())) > 0:
                    self.penalties[f] += least
                    share[whole] = 1 - least / curvature[whole]
            if not self.penalties[f]:
                raise NotNative(f"the objective has no term in {f.name}.squared_norm")
        for c, (at, columns) in zip(weights, plain, strict=True):
            c[at] *= np.where(share[columns] > 1e-14, share[columns], 0.0)
        return weights


def _not_piecewise(node: Any) -> NotNative:
    return NotNative(f"{quote(node)} is not piecewise linear-quadratic")


def _domain(variable: Any) -> list[Any]:
    """The constraints that a variable's attributes stand for."""
    given = {name for name, value in variable.attributes.items() if value not in (None, False)}
    if other := given - {"nonneg", "nonpos", "pos", "neg", "bounds"}:
        raise NotNative(f"the variable {variable.name()} is declared {min(other)}")
    return list(variable.domain)


_x = cp.Variable(2)
_PNORM = type(cp.pnorm(_x, 2))
_PRODUCTS = type(np.ones(2) @ _x), type(cp.multiply(np.ones(2), _x)), type(_x / 2)
_RULES: dict[type, Callable[[Lowered, Any], Affine]] = {
    type(cp.maximum(_x, 0)): Lowered._maximum,
    type(cp.minimum(_x, 0)): lambda self, node: self._maximum(node, -1.0),
    type(cp.max(_x)): Lowered._max,
    type(cp.min(_x)): lambda self, node: self._max(node, -1.0),
    type(cp.abs(_x)): Lowered._abs,
    type(cp.norm1(_x)): lambda self, node: summed(node, self._abs(node)),
    type(cp.norm_inf(_x)): lambda self, node: self._abs(node, groups_of(node)),
    type(cp.sum_largest(_x, 1)): Lowered._sum_largest,
    type(cp.square(_x)): Lowered._power,
    type(cp.sum_squares(_x)): Lowered._sum_squares,
    type(cp.quad_form(_x, np.eye(2))): Lowered._quad_form,
    type(cp.huber(_x)): lambda self, node: self._square(
        node, self._visit(node.args[0]), float(node.M.value)
    ),
}
