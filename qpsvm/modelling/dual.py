"""The dual of a reduced model, as a textbook would write it, in the user's own units."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices
from qpsvm.modelling.forms import check_declarable, constant, kernel_matrix, weighted_sum
from qpsvm.modelling.reduction import Reduction
from qpsvm.qp.certificate import Point, certify_sums
from qpsvm.qp.sums import kernel_sums


class Multiplier(NamedTuple):
    """One term's variable. Entry k belongs to piece `pieces[k]`.

    Where each piece has a mirror image, as with |r| or an equality, one signed entry serves both.
    """

    variable: Any
    term: int
    pieces: Indices
    mirrors: Indices | None


def multipliers_of(reduction: Reduction) -> list[Multiplier]:
    """A variable for each term: alpha for a loss and mu for a constraint, numbered if need be."""
    r, found = reduction, []
    terms = np.unique(r.term[r.term >= 0]).tolist()
    letters = ["mu" if r.hard[r.term == term].all() else "alpha" for term in terms]
    letters = letters if "alpha" in letters else ["alpha"] * len(terms)
    for k, (term, letter) in enumerate(zip(terms, letters, strict=True)):
        name = letter if letters.count(letter) == 1 else f"{letter}{letters[: k + 1].count(letter)}"
        pieces = np.flatnonzero(r.term == term)
        pieces, mirrors = _paired(r, pieces) or (pieces, None)
        found.append(Multiplier(cp.Variable(len(pieces), name=name), term, pieces, mirrors))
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
    r, model = reduction, reduction.model
    gains, constraints, maps = [], [], []
    for alpha, term, at, mirrors in multipliers:
        size = units(r, term, at)
        maps.append((alpha, at, r.sign[at] * size))
        if (linear := r.sign[at] * r.target[at] * size).any():
            gains.append(weighted_sum(linear, alpha))
        if r.ridge[at].any():
            gains.append(-weighted_sum(r.ridge[at] * size**2 / r.unit / 2, alpha, squared=True))
        lower = [alpha >= 0] if mirrors is None else _within(-alpha, r.cap[mirrors] * r.unit / size)
        constraints += lower + _within(alpha, r.cap[at] * r.unit / size)
    fixed = np.where(r.term < 0, r.sign * r.size, 0.0)  # A linear cost's multiplier is 1.

    def combined(M: Any, name: str) -> Any:
        """M' beta"""
        parts = [_times(M[at].multiply(signs[:, None]).T, alpha, name) for alpha, at, signs in maps]
        parts = [part for part in parts if part is not None]
        if (own := M.T @ fixed).any() or not parts:
            parts.append(cp.Constant(own))
        return sum(parts[1:], parts[0])

    A = r.on_values(r.A.T).T.tocsr()
    for f, columns in model.functions.items():
        gram = r.gram_of(f)
        check_declarable(gram)
        K = None if f.is_linear else cp.psd_wrap(cp.Constant(kernel_matrix(gram), name="K"))
        for output in columns.T:
            beta = combined(A[:, output], "A")
            w = cp.Constant(gram.features, name="X").T @ beta if K is None else None
            norm = cp.sum_squares(w) if K is None else cp.quad_form(beta, K)
            gains.append(-(0.5 / model.penalties[f]) * norm)
    if r.constant:
        gains.append(r.constant)
    if len(r.free) and (balance := combined(r.B, "B")).variables():
        constraints.append(balance == constant(r.q * r.unit))
    total = sum(gains[1:], gains[0])
    return cp.Problem(
        cp.Maximize(total) if r.declaration.sense > 0 else cp.Minimize(-total), constraints
    )


def point_of(r: Reduction, values: list[Floats], z: Floats, tol: float) -> Point:
    """The programme's point at the values of the dual's variables and its equality's multiplier."""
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
    """The pieces with the sign +, and their mirror images, if every piece has one."""
    row = r.programme.row
    plus, minus = (pieces[r.sign[pieces] == side] for side in (1, -1))
    if len(plus) != len(minus):
        return None
    place = np.empty(len(plus), np.intp)
    place[np.lexsort((r.target[plus].round(10), row[plus]))] = np.arange(len(plus))
    minus = minus[np.lexsort((r.target[minus].round(10), row[minus]))][place]
    same = (row[plus] == row[minus]).all() and not (abs(r.B[plus] - r.B[minus]) > 1e-13).nnz
    close = all(np.allclose(v[plus], v[minus], 1e-13, 1e-15) for v in (r.target, r.ridge))
    return (plus, minus) if same and close else None


def _within(alpha: Any, cap: Floats) -> list[Any]:
    capped = np.flatnonzero(cap < np.inf)
    if len(capped) == len(cap):
        return [alpha <= constant(cap)]
    return [alpha[capped] <= cap[capped]] if len(capped) else []


def _times(M: Any, alpha: Any, name: str) -> Any:
    """M @ alpha in its plainest form, or None if M is zero."""
    M = sparse.csr_array(M)
    if not M.count_nonzero():
        return None
    if M.shape[0] == M.shape[1] and np.count_nonzero(diagonal := M.diagonal()) == M.count_nonzero():
        signs = constant(diagonal)
        plain = isinstance(signs, float)
        return (alpha if signs == 1 else signs * alpha) if plain else cp.multiply(signs, alpha)
    return cp.Constant(M.toarray() if M.shape[0] == 1 else M, name=name) @ alpha
