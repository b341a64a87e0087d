"""The dual of a reduced model, as a textbook would write it, in the user's own units."""

import hashlib
from collections import Counter
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices
from qpsvm.kernels.data import dense
from qpsvm.modelling.expressions import Readable
from qpsvm.modelling.forms import check_declarable, kernel_matrix
from qpsvm.modelling.reduction import Reduction
from qpsvm.qp.certificate import Point, certify_sums
from qpsvm.qp.sums import kernel_sums

_MOST_EQUALITIES = 3  # That are written one by one.


class Multiplier(NamedTuple):
    """One term's variable. Entry k belongs to piece `pieces[k]`.

    Where each piece has a mirror image, as with |r|, a tube or an equality, one signed entry serves
    both.
    """

    variable: Any
    term: int
    pieces: Indices
    mirrors: Indices | None


def multipliers_of(reduction: Reduction) -> list[Multiplier]:
    """A variable for each term: alpha for a loss and mu for a constraint, numbered if need be."""
    r, found = reduction, []
    order = np.argsort(r.term, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(r.term[order])) + 1)
    groups = [at for at in groups if len(at) and r.term[at[0]] >= 0]
    letters = ["mu" if r.hard[at].all() else "alpha" for at in groups]
    letters = letters if "alpha" in letters else ["alpha"] * len(groups)
    totals, numbers = Counter(letters), Counter[str]()
    for at, letter in zip(groups, letters, strict=True):
        numbers[letter] += 1
        name = letter if totals[letter] == 1 else f"{letter}{numbers[letter]}"
        pieces, mirrors = _paired(r, at) or (at, None)
        variable = cp.Variable(len(pieces), name=name)
        found.append(Multiplier(variable, int(r.term[at[0]]), pieces, mirrors))
    return found


def units(r: Reduction, term: int, at: Indices) -> Floats:
    """The programme's alpha, times `r.unit`, is this times a term's variable.

    A constraint's variable is its multiplier as the user wrote it. A loss's is its slope in f.
    """
    return r.size[at] if r.model.terms[term].is_constraint else np.ones(len(at))


def derive_dual(reduction: Reduction, multipliers: list[Multiplier]) -> Any:
    """max  sum over terms of (t'alpha - ridge alpha^2 / 2)  -  sum over f of |w_f|^2 penalty_f / 2

    subject to each term's bounds, and to one equality for each free variable.
    """
    r, model, named = reduction, reduction.model, _Constants()
    gains, constraints, maps = [], [], []
    for alpha, term, at, mirrors in multipliers:
        size, other = units(r, term, at), at if mirrors is None else mirrors
        maps.append((alpha, at, r.sign[at] * size))
        middle, width = (r.target[other] + r.target[at]) / 2, (r.target[other] - r.target[at]) / 2
        width[width <= 1e-13 * np.abs(middle)] = 0.0
        gains += named.weighted("t", r.sign[at] * middle * size, alpha, cp.sum(alpha))
        gains += named.weighted("eps", width * size, cp.abs(alpha), cp.norm1(alpha), -1)
        ridge = r.ridge[at] * size**2 / r.unit / 2
        gains += named.weighted("r", ridge, cp.square(alpha), cp.sum_squares(alpha), -1)
        if mirrors is None:
            constraints.append(alpha >= 0)
        for side, own in ((-1, mirrors), (1, at))[mirrors is None :]:
            constraints += named.within(alpha, r.cap[own] * r.unit / size, side)
    fixed = np.where(r.term < 0, r.sign * r.size, 0.0)  # A linear cost's multiplier is 1.

    def combined(M: Any, letter: str) -> list[Any]:
        """The terms of M' beta that have a variable."""
        parts = [named.times(letter, M[at].multiply(s[:, None]).T, alpha) for alpha, at, s in maps]
        return [part for part in parts if part is not None]

    A = r.on_values(r.A.T).T.tocsr()
    for f, columns in model.functions.items():
        points = r.declaration.points[f]
        check_declarable(points.gram)
        data = named("X", points.X) if f.is_linear else named("K", kernel_matrix(points.gram))
        for output in columns.T:
            blocks = A[:, output[: len(points)]], A[:, output[len(points) :]]
            beta, w = (combined(M, "A") + named.offset(M.T @ fixed) for M in blocks)
            if beta and not f.is_linear:
                gains.append(
                    -0.5 / model.penalties[f] * cp.quad_form(_sum(beta), cp.psd_wrap(data))
                )
            elif w := ([data.T @ _sum(beta)] if beta else []) + w:
                gains.append(-0.5 / model.penalties[f] * cp.sum_squares(_sum(w)))
    reach = np.abs(r.target * r.unit) @ np.where(r.cap < np.inf, r.cap, 0.0)
    total = _sum([*gains, r.constant] if abs(r.constant) > 1e-14 * reach or not gains else gains)
    for at, sign, q in _equalities(r):
        constraints.append(_sum(combined(sign * r.B[:, at], "B")) == named.plain("q", sign * q))
    objective = cp.Maximize(total) if r.declaration.sense > 0 else cp.Minimize(-total)
    return Readable(objective, constraints)


def _equalities(r: Reduction) -> list[tuple[Indices, float, Floats]]:
    """B'beta = q in parts: the free variables of each, the sign it is written with, and its q."""
    q = r.q * r.unit - r.B.T @ np.where(r.term < 0, r.sign * r.size, 0.0)
    free = np.flatnonzero(abs(r.B).T @ (r.term >= 0))
    parts = list(free[:, None]) if len(free) <= _MOST_EQUALITIES else [free]
    return [(at, -1.0 if (q[at] < 0).all() else 1.0, q[at]) for at in parts]


class _Constants:
    """The arrays of a dual, each with a name. Equal arrays share one, and others are numbered."""

    def __init__(self) -> None:
        self._known: dict[str, dict[Any, Any]] = {}

    def __call__(self, letter: str, value: Any) -> Any:
        known = self._known.setdefault(letter, {})
        parts = (value.data, value.indices, value.indptr) if sparse.issparse(value) else (value,)
        key = value.shape, *(hashlib.sha256(np.ascontiguousarray(p).data).digest() for p in parts)
        if key not in known:
            known[key] = cp.Constant(value, name=f"{letter}{len(known) + 1}" if known else letter)
        return known[key]

    def plain(self, letter: str, values: Floats) -> Any:
        """One number, if to rounding all are the same."""
        same = np.allclose(values, values[0], 1e-13, 0.0)
        if not same and np.allclose(np.abs(values), 1.0, 1e-13, 0.0):
            return self("y", np.sign(values))
        return float(values[0]) if same else self(letter, values)

    def offset(self, values: Floats) -> list[Any]:
        return [self("c", values)] if values.any() else []

    def weighted(self, letter: str, by: Floats, each: Any, total: Any, sign: int = 1) -> list[Any]:
        """sign by'each, unless it is zero. `total` is the sum of `each`."""
        if not by.any():
            return []
        if isinstance(weight := self.plain(letter, by), float):
            return [_scaled(sign * weight, total)]
        return [_scaled(sign, weight @ each)]

    def within(self, alpha: Any, cap: Floats, side: int) -> list[Any]:
        """side alpha <= cap"""
        if not len(capped := np.flatnonzero(cap < np.inf)):
            return []
        own, bound = (
            alpha if len(capped) == len(cap) else alpha[capped],
            self.plain("C", cap[capped]),
        )
        return [own <= bound if side > 0 else -bound <= own]

    def times(self, letter: str, M: Any, alpha: Any) -> Any:
        """M @ alpha in its plainest form, or None if M is zero."""
        M = sparse.csr_array(M)
        if not (entries := M.count_nonzero()):
            return None
        if M.shape[0] == 1 and letter == "B":  # One equality, so a number.
            return self.weighted(letter, dense(M)[0], alpha, cp.sum(alpha))[0]
        if M.shape[0] != M.shape[1] or np.count_nonzero(M.diagonal()) != entries:
            return self(letter, M) @ alpha
        factor = self.plain("s", M.diagonal())
        return _scaled(factor, alpha) if isinstance(factor, float) else cp.multiply(factor, alpha)


def _scaled(factor: float, expression: Any) -> Any:
    return expression if factor == 1 else -expression if factor == -1 else factor * expression


def _sum(terms: list[Any]) -> Any:
    """In halves, because CVXPY copies a sum for each term that is added to it."""
    if len(terms) == 1:
        return terms[0] if isinstance(terms[0], cp.Expression) else cp.Constant(terms[0])
    return _sum(terms[: len(terms) // 2]) + _sum(terms[len(terms) // 2 :])


def point_of(r: Reduction, values: list[Floats], prices: list[Any], tol: float) -> Point:
    """The programme's point at the values of the dual's variables and its equalities' prices."""
    z = np.zeros(len(r.free))
    for (at, side, _), price in zip(_equalities(r), prices, strict=True):
        z[at] = side * price
    p, alpha = r.programme, np.where(r.term < 0, r.size, 0.0)
    for (_, term, at, mirrors), value in zip(multipliers_of(r), values, strict=True):
        alpha[at] = signed = value * units(r, term, at)
        if mirrors is not None:
            alpha[at], alpha[mirrors] = np.maximum(signed, 0.0), np.maximum(-signed, 0.0)
    beta, b = np.zeros(len(p)), np.zeros(len(p.total))
    beta[: len(alpha)] = r.sign * alpha / r.unit
    if len(p) > len(alpha):  # The two dummies take up what their group lacks.
        lack = p.imbalance(beta)[-1]
        beta[-2:] = max(lack, 0.0), min(lack, 0.0)
    if p.coupling is None:
        b[p.group[: len(alpha)]] = r.B @ z
    if p.gram.origin is not None:
        b += float(p.gram.features.T @ p.by_row(beta) @ p.gram.origin)
    return certify_sums(p, beta, tol, kernel_sums(p, beta, None, None), b, z)


def _paired(r: Reduction, pieces: Indices) -> tuple[Indices, Indices] | None:
    """The pieces with the sign +, and their mirror images, if every piece has one.

    A piece and its mirror image look at the same thing from opposite sides, and never both bind.
    """
    row = r.programme.row
    plus, minus = (pieces[r.sign[pieces] == side] for side in (1, -1))
    if len(plus) != len(minus):
        return None
    place = np.empty(len(plus), np.intp)
    place[np.lexsort((r.target[plus].round(10), row[plus]))] = np.arange(len(plus))
    minus = minus[np.lexsort((r.target[minus].round(10), row[minus]))][place]
    same = (row[plus] == row[minus]).all() and not (abs(r.B[plus] - r.B[minus]) > 1e-13).nnz
    apart = (r.target[minus] - r.target[plus] >= -1e-13 * np.abs(r.target[plus])).all()
    alike = np.allclose(r.ridge[plus], r.ridge[minus], 1e-13, 0.0)
    return (plus, minus) if same and apart and alike else None
