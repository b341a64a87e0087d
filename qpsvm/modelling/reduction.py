"""From presolved pieces to the programme, and from its answer back to the user's unknowns.

Each piece becomes v = s (t - a(w) - B z), for a functional a of the functions and the free
variables z that presolve has left. Divided by the first function's penalty, the model is

    primal   min  1/2 |w|^2 + q'z + sum(loss(v))
    dual     max  t'beta - 1/2 beta'(A K A')beta - 1/2 sum(ridge beta^2),   s.t.  B'beta = q

If B has only a few distinct rows and they are independent, each is a group with an intercept.
Otherwise B is the programme's coupling. Pieces in no group join one whose intercept two dummy
constraints hold at zero, so that SMO's pair steps serve them too.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices, totals
from qpsvm.errors import InfeasibleError, UnboundedError
from qpsvm.kernels.functionals import Block, functional_gram
from qpsvm.kernels.gram import Gram
from qpsvm.modelling.affine import Affine
from qpsvm.modelling.declaration import Assignment, Declaration, Fit
from qpsvm.modelling.lowering import Lowered
from qpsvm.modelling.pieces import Pieces
from qpsvm.qp.certificate import Point, losses
from qpsvm.qp.programme import Coupling, Programme

_MOST_GROUPS = 8  # A pair step scans each group.


class Reduction:
    """A declaration as a programme. Arrays have an entry a piece; dummies come after them."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.model = model = Lowered(declaration)
        pieces, cost, self._rounds = model.presolved
        self._count, self.unit = len(pieces.cap), model.penalties[declaration.functions[0]]
        """The user's objective is `unit` times the programme's, plus `constant`."""
        pieces, q = self._with_linear_cost(pieces, cost)
        self._normalise(self._one_sided(pieces), q)
        self.programme = self._programme()

    def _with_linear_cost(self, pieces: Pieces, cost: Affine) -> tuple[Pieces, Floats]:
        """A cost g(w) becomes a variable s >= g(w) of cost 1, whose multiplier can only be 1."""
        model, self.constant = self.model, cost.offset.item()
        pieces = pieces._replace(v=model.shortened(pieces.v))
        q = cost.widened(model.width).toarray()[0]
        if not (on_functions := q * ~model.is_variable()).any():
            return pieces, q
        g = model.shortened(Affine(sparse.csr_array(on_functions[None]), np.zeros(1)))
        v = g.plus(model.new_variable(()).times(-1.0))
        q = np.concatenate((q - on_functions, np.zeros(model.width - len(q) - 1), [1.0]))
        return Pieces.joined([pieces, Pieces.of(v, -1, cap=2.0)]), q

    def _one_sided(self, pieces: Pieces) -> Pieces:
        """Equalities as two pieces each, without the pieces that are constant or have no weight."""
        source = np.append(np.arange(len(pieces.cap)), np.flatnonzero(pieces.equal))
        side = np.where(np.arange(len(source)) < len(pieces.cap), 1.0, -1.0)
        A, v = pieces.v.matrix, side * pieces.v.offset[source]
        empty = np.asarray(abs(A).sum(axis=1) == 0)[source]
        cap, ridge, hard = pieces.cap[source], pieces.ridge[source], pieces.hard[source]
        if (broken := empty & hard & (v > 1e-12)).any():
            raise self.infeasible(self.multipliers_before(source, side * broken, fixed=False))
        soft = empty & ~hard
        self.constant += float(losses(cap[soft], ridge[soft], v[soft]).sum())
        # A constant piece still has a multiplier: the slope of its loss.
        self._slopes = np.zeros(len(pieces.cap))
        with np.errstate(divide="ignore", invalid="ignore"):
            self._slopes[source[soft]] = np.where(v > 0, np.minimum(v / ridge, cap), 0.0)[soft]
        kept = ~empty & (cap > 0) & (v > -np.inf)
        self._source, self._side = source[kept], side[kept]
        pieces = pieces.take(self._source)
        return pieces._replace(v=pieces.v.times(self._side))

    def _normalise(self, pieces: Pieces, q: Floats) -> None:
        """Scale each piece so that its largest coefficient on a function is 1, as in f(x)."""
        model, is_variable = self.model, self.model.is_variable()
        matrix = pieces.v.widened(model.width).copy()
        matrix.eliminate_zeros()
        matrix.sort_indices()
        appears = np.bincount(matrix.indices, minlength=model.width) > 0
        self.free = np.flatnonzero(is_variable & (appears | (q != 0)))
        """The entries that are the free variables z."""
        A, B = matrix[:, np.flatnonzero(~is_variable)], matrix[:, self.free]
        (first_a, size_a), (first_b, size_b) = _leading(A), _leading(B)
        at_point = (np.diff(A.indptr) == 1) & (np.diff(A[:, : model.n_values].indptr) == 1)
        self.sign = -np.sign(np.where(at_point | (size_b == 0), first_a, first_b))
        size = np.where(size_a > 0, size_a, size_b)
        # A constraint on a long sum is met to tol in the user's own units.
        self.size = np.where(pieces.hard & ~at_point, np.minimum(size, 1.0), size)
        factor = -self.sign / self.size
        self.A, self.B = (Affine(M, factor).times(factor).matrix for M in (A, B))
        self.target, self.q = -factor * pieces.v.offset, q[self.free] / self.unit
        self.cap, self.ridge = (
            pieces.cap * self.size / self.unit,
            pieces.ridge * self.unit / self.size**2,
        )
        self.term, self.hard = pieces.term, pieces.hard
        if not np.isfinite(self.target).all() or not np.isfinite(matrix.data).all():
            raise ValueError(
                "The model has an infinite coefficient, or a bound that nothing meets."
            )

    def _programme(self) -> Programme:
        group, self._patterns = _groups(self.B)
        if self._patterns is None:
            total, coupling = np.empty(0), self.B
        else:
            total, coupling = np.linalg.lstsq(self._patterns.T, self.q)[0], None
            missing = self.q - self._patterns.T @ total
            if np.abs(missing).max(initial=0) > 1e-10 * np.abs(self.q).max(initial=0):
                raise self.unbounded(missing)
            total[np.abs(total) <= 1e-14 * np.abs(total).max(initial=0)] = 0.0
        A, sign, target, cap, ridge = self.A, self.sign, self.target, self.cap, self.ridge
        if (loose := group < 0).any() or not len(group):
            bound = 2 * float(cap[loose].sum()) or 1.0
            A, coupling = (M if M is None else _with_two_rows(M) for M in (A, coupling))
            group = np.append(np.where(loose, len(total), group), [len(total)] * 2).astype(np.intp)
            sign, target = np.append(sign, [1.0, -1.0]), np.append(target, [0.0, 0.0])
            cap, ridge = np.append(cap, [bound] * 2), np.append(ridge, [0.0, 0.0])
            total = np.append(total, 0.0)
        reach = np.array([cap[(group == g) & (sign * t > 0)].sum() for g, t in enumerate(total)])
        if self._patterns is not None and (short := np.abs(total) * (1 - 1e-11) > reach).any():
            raise self.unbounded(np.linalg.pinv(self._patterns) @ short[: len(self._patterns)])
        gram, row = self._gram(A, balanced=coupling is None and not total.sum())
        linked = None if coupling is None else Coupling(coupling, self.q)
        return Programme(gram, row, sign, target, cap, ridge, group, total, coupling=linked)

    def _gram(self, A: Any, balanced: bool) -> tuple[Gram, Indices]:
        """The Gram of the distinct functionals, and each constraint's row in it."""
        model, (f, *others) = self.model, self.declaration.functions
        points = self.declaration.points[f]
        self.V = sparse.vstack([V for _, V in model.averages], "csr") if model.averages else None
        self.is_pointwise = bool(
            not others
            and f.outputs == 1
            and (np.diff(self.A.indptr) == 1).all()
            and (A.indices < len(points)).all()
            and (np.abs(A.data - 1) < 1e-15).all()
        )
        """Whether each piece looks at one point of one function, as in the built-in variants."""
        self.is_plain = self.is_pointwise and A.shape == self.A.shape
        """Whether, besides, there are no dummies."""
        if self.is_plain:
            gram = (
                Gram(f.kernel, points.X, centre=True) if balanced and f.is_linear else points.gram
            )
            return gram, A.indices.astype(np.intp)
        probe = A @ np.random.default_rng(0).normal(size=(A.shape[1], 2))
        _, first, row = np.unique(probe @ [1, 1j], return_index=True, return_inverse=True)
        order = np.argsort(first)
        A = A[first[order]]
        D, blocks = A[:, model.n_values :], []
        for f, columns in model.functions.items():
            span = slice(columns.min(), columns.max() + 1)
            V = None if self.V is None else self.V[:, span]
            scale = self.unit / model.penalties[f]
            blocks.append(Block(self.gram_of(f), A[:, span], f.outputs, scale, V))
        return functional_gram(blocks, D if D.nnz else None), np.argsort(order)[row]

    def gram_of(self, f: Any) -> Gram:
        """The Gram of a function's points, followed by the unit vectors if its w is looked at."""
        points = self.declaration.points[f]
        if len(self.model.functions[f]) == len(points):
            return points.gram
        return Gram(
            f.kernel, sparse.vstack((sparse.csr_array(points.X), sparse.eye_array(f.columns)))
        )

    def on_values(self, weights: Any) -> Any:
        """Weights on the columns of A, as weights on the functions' values alone."""
        n = self.model.n_values
        return weights if self.V is None else weights[:n] + self.V.T @ weights[n:]

    def assignment(self, point: Point) -> Assignment:
        """The user's unknowns at the programme's answer."""
        model, p, x = self.model, self.programme, np.zeros(self.model.width)
        # A solver of the primal has its own w: explicit for a linear programme, else like beta.
        explicit, beta = (point.w, point.beta) if p.gram.is_linear else (None, point.w)
        beta = (point.beta if beta is None else beta)[: len(self.sign)]
        weights, known = self.on_values(self.A.T @ beta), self._known_values(point)
        fits, used, b = {}, 0, point.intercepts
        for f, columns in model.functions.items():
            points, scale = self.declaration.points[f], self.unit / model.penalties[f]
            own, w, n = scale * weights[columns].T, None, len(points)
            if f.is_linear:
                features = p.gram.features if self.is_plain else self.gram_of(f).features
                w, size = own @ features, f.outputs * features.shape[1]
                if explicit is not None:
                    w = scale**0.5 * explicit[used : used + size].reshape(w.shape)
                values, norm, used = points.X @ w.T, float(np.square(w).sum()), used + size
                x[columns[n:]] = w.T[: len(columns) - n]
            else:
                values, support = known[columns], np.flatnonzero(own.any(axis=0))
                missing = np.flatnonzero(np.isnan(values).any(axis=1))
                values[missing] = 0.0
                if len(missing) and len(support):
                    values[missing] = points.gram.products(missing, support, own[:, support])
                norm = point.squared_norm if self.is_pointwise else float((own.T * values).sum())
            fits[f], x[columns[:n]] = Fit(own[:, :n], w, norm, values), values
            x[model.lengths[f]] = max(norm, 0.0) ** 0.5
            if p.gram.origin is not None and w is not None:
                b = b - float(w[0] @ p.gram.origin)
        for columns, V in model.averages:
            x[columns] = V @ x[: model.n_values]
        if self._patterns is None:
            x[self.free] = point.z
        else:
            x[self.free] = np.linalg.pinv(self._patterns) @ b[: len(self._patterns)]
        for elimination in reversed(self._rounds):
            elimination.restore(x)
        variables: dict[int, Floats] = {key: x[columns] for key, columns in model.variables.items()}
        return Assignment(self.declaration, fits, variables)

    def _known_values(self, point: Point) -> Floats:
        """The functions' values that some piece looks at alone, and NaN for the others."""
        A, known = self.A, np.full(self.A.shape[1], np.nan)
        alone = np.flatnonzero(np.diff(A.indptr) == 1)
        for at in alone, alone[point.beta[alone] != 0]:  # These are the best verified.
            known[A.indices[A.indptr[at]]] = point.values[at] / A.data[A.indptr[at]]
        return known

    def multipliers(self, point: Point) -> dict[int, Floats]:
        """Each of the user's constraints' multiplier, by its id, in CVXPY's sign and shape."""
        alpha = self._side * self.sign * point.beta[: len(self.sign)] * self.unit / self.size
        every = self.multipliers_before(self._source, alpha)
        own = (term for term in self.model.terms if term.is_constraint)
        return {term.node.id: every[term.pieces].reshape(term.node.shape) for term in own}

    def multipliers_before(self, source: Indices, alpha: Floats, fixed: bool = True) -> Floats:
        """Those of the pieces before presolve. Without the `fixed` parts, a direction of them."""
        found = totals(source, alpha, self._count + 1)[: self._count]
        found += self._slopes[: self._count] if fixed else 0.0
        for elimination in reversed(self._rounds):
            found = elimination.multipliers(found, fixed)
        return found

    def infeasible(self, weights: Floats) -> InfeasibleError:
        """The error for a combination of the pieces, before presolve, that no point meets."""
        used = np.abs(weights) > 1e-9 * np.abs(weights).max()
        terms = (self.model.terms[k] for k in np.unique(self.model.pieces.term[used]))
        return InfeasibleError.of(
            [self.declaration.describe(t.node) for t in terms if t.is_constraint]
        )

    def contradiction(self, alpha: Floats) -> InfeasibleError:
        """The same, for multipliers of the programme's constraints."""
        own = self._side * alpha[: len(self.sign)] / self.size
        return self.infeasible(self.multipliers_before(self._source, own, fixed=False))

    def unbounded(self, direction: Floats) -> UnboundedError:
        """The error for a direction of z along which the objective improves for ever."""
        moving = self.free[np.abs(direction) > 1e-6 * np.abs(direction).max()]
        columns = self.model.variables
        names = [
            v.name() for v in self.declaration.variables if np.isin(columns[v.id], moving).any()
        ]
        return UnboundedError.of(names)


def _leading(M: Any) -> tuple[Floats, Floats]:
    """Each row's first entry and its largest size; zeros for an empty row."""
    filled, first, size = np.diff(M.indptr) > 0, np.zeros(M.shape[0]), np.zeros(M.shape[0])
    if M.nnz:
        starts = M.indptr[:-1][filled]
        first[filled], size[filled] = M.data[starts], np.maximum.reduceat(np.abs(M.data), starts)
    return first, size


def _groups(B: Any) -> tuple[Indices, Floats | None]:
    """Each piece's group, or -1 if it has no free variable, and each group's row of B.

    If groups cannot stand for B, all are -1 and there are no rows.
    """
    group = np.full(B.shape[0], -1)
    if B.shape[1] > 4 * _MOST_GROUPS:
        return group, None
    rows = B.toarray()
    patterns: list[Floats] = []
    while (left := np.flatnonzero(rows.any(axis=1) & (group < 0))).size:
        if len(patterns) == _MOST_GROUPS:
            return np.full(len(group), -1), None
        pattern = rows[left[0]]
        group[left[(np.abs(rows[left] - pattern) <= 1e-13 * np.abs(pattern)).all(axis=1)]] = len(
            patterns
        )
        patterns.append(pattern)
    found = np.reshape(patterns, (len(patterns), B.shape[1]))
    if patterns and np.linalg.matrix_rank(found, rtol=1e-6) < len(found):
        return np.full(len(group), -1), None
    return group, found


def _with_two_rows(M: Any) -> Any:
    return sparse.vstack((M, sparse.csr_array((2, M.shape[1]))), format="csr")
