"""From the user's expressions to pieces, by one small rule for each atom.

A maximum becomes a new variable that is at least each argument: its epigraph, which CVXPY's rules
of convexity make exact. A square or Huber's loss in the objective becomes two one-sided pieces.
`presolve` then removes those variables again, together with the user's own slacks, and with the
squares that they bound.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.arrays import Indices, Mask
from qpsvm.kernels.data import dense
from qpsvm.modelling import affine
from qpsvm.modelling.affine import Affine, broadcast, groups_of, summed
from qpsvm.modelling.declaration import Declaration
from qpsvm.modelling.expressions import nodes, quote
from qpsvm.modelling.function import Function, Length, Values, Weights
from qpsvm.modelling.pieces import NotNative, Pieces, Squares, Term
from qpsvm.modelling.presolve import presolve
from qpsvm.modelling.squares import as_edges, as_pieces, penalties_in, without_idle_hinges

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
        self.lengths = {f: self._allocate((1,)) for f in self.functions}
        self.variables = {v.id: self._allocate(v.shape) for v in declaration.variables}
        self.averages: list[tuple[Indices, Any]] = []
        """Their columns, and their weights on the first `n_values` entries."""
        self.terms: list[Term] = []
        self._parts: list[Pieces] = []
        self._squares: list[Squares] = []
        self._seen: dict[int, Affine] = {}
        self._term: int | None = None

        cost = self._visit(declaration.objective.expr).times(declaration.sense)
        own = [c for v in declaration.variables for c in _domain(v)]
        self._count = sum(len(part.cap) for part in self._parts)
        for constraint in *declaration.constraints, *own:
            self._add_constraint(constraint)
        self.pieces = Pieces.joined(self._parts or [Pieces.of(Affine.constant([]), 0)])
        """Before presolve."""
        self.penalties: dict[Function, float] = {}
        self.presolved = self._presolve(cost, Squares.joined(self._squares))
        """The pieces and the cost without slacks and squares, and the rounds that lead back."""
        del self._seen, self._parts, self._squares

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
        known = len(self._parts)
        v = self._visit(constraint.expr).times(sign)
        self._parts.append(Pieces.of(v, number, equal=equal))
        self._count += sum(len(part.cap) for part in self._parts[known:])
        self.terms[number] = Term(constraint, True, slice(self._count - len(v.offset), self._count))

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
            return Affine.of_columns(self.lengths[node.function])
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
        return summed(node, self._above(n, bounds)).plus(t.times(min(float(node.k), n)))

    def _square(self, u: Affine, threshold: float = np.inf) -> Affine:
        """Entries that stand for u^2, or for Huber's loss of u, until their weights are known."""
        columns = self._allocate(n := u.offset.shape)
        self._squares.append(Squares(u, columns, np.full(n, threshold), np.full(n, self._term)))
        return Affine.of_columns(columns)

    def _squared(self, base: Any, threshold: float = np.inf) -> Affine:
        if type(base) in _NORMS and base.p == 2 and threshold == np.inf:
            return summed(base, self._squared(base.args[0]))
        return self._square(self._visit(base.args[0] if type(base) is _ABS else base), threshold)

    def _norm(self, node: Any) -> Affine:
        if isinstance(node.args[0], Length):  # It stays only if it is squared in the end.
            return self._visit(node.args[0])
        if node.args[0].size != node.size or node.p < 1:
            raise _not_piecewise(node)
        return self._abs(node)

    def _power(self, node: Any) -> Affine:
        base, p = node.args[0], float(getattr(node.p, "value", node.p))
        if p not in (1, 2):
            raise _not_piecewise(node)
        return self._visit(base) if p == 1 else self._squared(base)

    def _sum_squares(self, node: Any) -> Affine:
        u, divisor = node.args
        if not divisor.is_constant():
            raise _not_piecewise(node)
        if divisor.value.item() <= 0:
            raise ValueError(f"The divisor in {quote(node)} must be above 0.")
        return summed(node, self._squared(u)).times(1 / divisor.value.item())

    def _quad_form(self, node: Any) -> Affine:
        """x'P x = least |x|^2 + sum((eigenvalue - least) (V'x)^2), which shows a penalty on w."""
        x, P = node.args
        if not P.is_constant():
            raise _not_piecewise(node)
        matrix, u = sparse.csr_array(P.value), self._visit(x)
        on_w = any(isinstance(n, Weights) for n in nodes(x))
        is_diagonal = matrix.count_nonzero() == np.count_nonzero(matrix.diagonal())
        if (is_diagonal or not on_w) and (edges := as_edges(matrix)) is not None:
            return self._square(u.mapped(edges[0])).mapped(edges[1][None])
        weights, V = np.linalg.eigh(dense(matrix))
        floor = 1e-14 * len(weights) * np.abs(weights).max()
        least = weights[np.abs(weights).argmin()]
        least = least if abs(least) > floor and on_w else 0
        weights = np.where(np.abs(weights - least) > floor, weights - least, 0.0)
        rotated = self._square(self.shortened(u.mapped(V.T))).mapped(weights[None])
        return rotated.plus(self._square(u).mapped(np.full((1, x.size), least)))

    def _presolve(self, cost: Affine, squares: Squares) -> tuple[Pieces, Affine, list[Any]]:
        """Bring the squares to the cost, make penalties and pieces of them, and remove slacks."""
        pieces, candidates, rounds = self.pieces, self.is_variable(), list[Any]()
        intercepts = [self.variables[f.b.id].ravel() for f in self.functions if f.intercept]
        candidates[np.concatenate([squares.columns, *self.lengths.values(), *intercepts])] = False
        inside = self._uses(squares.u)
        if self._uses(pieces.v)[squares.columns].any():
            pieces, cost, rounds = presolve(pieces, cost, candidates & ~inside, squares)
        pieces, cost, priced = without_idle_hinges(pieces, cost, squares, self.width)
        q, used = cost.widened(self.width).toarray()[0], self._uses(pieces.v)
        wholes = [self.lengths[f] for f in self.functions]
        wholes += [c[len(self.declaration.points[f]) :].ravel() for f, c in self.functions.items()]
        multiples, weights = penalties_in(squares, q, wholes)
        if (stuck := (used | inside)[squares.columns]).any():
            term = self.declaration.describe(self.terms[squares.term[stuck.argmax()]].node)
            raise NotNative(f"a square in {term} is neither a penalty nor part of a row's loss")
        own = as_pieces(squares, weights)
        used |= self._uses(own[0].v) | (q != 0)
        for f, penalty in zip(self.functions, np.reshape(multiples, (2, -1)).sum(0), strict=True):
            self.penalties[f] = float(penalty)
            if used[self.lengths[f]].any():
                raise NotNative(f"{f.name}.norm is used otherwise than as a squared penalty")
            if not penalty:
                raise NotNative(f"the objective has no term in {f.name}.squared_norm")
        q[squares.columns] = 0.0
        cost = Affine(sparse.csr_array(q[None]), cost.offset)
        pieces, cost, later = presolve(Pieces.joined([pieces, *own]), cost, candidates)
        return pieces, cost, [*rounds, priced, *later]

    def _uses(self, value: Affine) -> Mask:
        A = value.matrix
        return np.bincount(A.indices[A.data != 0], minlength=self.width) > 0


def _not_piecewise(node: Any) -> NotNative:
    return NotNative(f"{quote(node)} is not piecewise linear-quadratic")


def _domain(variable: Any) -> list[Any]:
    """The constraints that a variable's attributes stand for."""
    given = {name for name, value in variable.attributes.items() if value not in (None, False)}
    if other := given - {"nonneg", "nonpos", "pos", "neg", "bounds"}:
        raise NotNative(f"the variable {variable.name()} is declared {min(other)}")
    return list(variable.domain)


_x = cp.Variable(2)
_ABS, _NORMS = type(cp.abs(_x)), {type(cp.pnorm(_x, 2, approx=each)) for each in (True, False)}
_PRODUCTS = type(np.ones(2) @ _x), type(cp.multiply(np.ones(2), _x)), type(_x / 2)
_RULES: dict[type, Callable[[Lowered, Any], Affine]] = {
    type(cp.maximum(_x, 0)): Lowered._maximum,
    type(cp.minimum(_x, 0)): lambda self, node: self._maximum(node, -1.0),
    type(cp.max(_x)): Lowered._max,
    type(cp.min(_x)): lambda self, node: self._max(node, -1.0),
    _ABS: Lowered._abs,
    **dict.fromkeys(_NORMS, Lowered._norm),
    type(cp.norm1(_x)): lambda self, node: summed(node, self._abs(node)),
    type(cp.norm_inf(_x)): lambda self, node: self._abs(node, groups_of(node)),
    type(cp.sum_largest(_x, 1)): Lowered._sum_largest,
    **{type(cp.power(_x, 2, approx=each)): Lowered._power for each in (True, False)},
    type(cp.sum_squares(_x)): Lowered._sum_squares,
    type(cp.quad_form(_x, np.eye(2))): Lowered._quad_form,
    type(cp.huber(_x)): lambda self, node: self._squared(node.args[0], float(node.M.value)),
}
