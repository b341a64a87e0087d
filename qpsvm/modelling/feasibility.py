"""Whether a reduced model has an optimum, which quadratic solvers answer badly.

By Farkas' lemma, the constraints contradict one another exactly if some alpha >= 0 has

    sum(beta phi) = 0,    B'beta = 0,    t'beta = 1:

a non-negative least-squares problem. The objective is unbounded exactly if no alpha within its
caps has B'beta = q: a linear programme.
"""

import contextlib
import warnings
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.kernels.cholesky import full_factor
from qpsvm.kernels.data import dense
from qpsvm.modelling.reduction import Reduction
from qpsvm.qp.farkas import FIRST_LOOK, SECOND_LOOK, is_narrow, non_negative_solution

_FEW_VARIABLES = 300


def check_bounded(reduction: Reduction) -> None:
    """Raise `UnboundedError` if moving the coupled variables improves the objective for ever."""
    r = reduction
    if r.programme.coupling is None or not r.q.any():
        return
    system = r.B.multiply(r.sign[:, None]).T
    miss, _, direction = _nearest(system, r.q, r.cap)
    if miss > 1e-7 * np.abs(r.q).sum():
        raise r.unbounded(np.where(np.abs(direction) > 1e-4, direction, 0.0))


def check_feasible(reduction: Reduction, suspicion: Floats | None = None) -> None:
    """Raise `InfeasibleError` if a contradiction is found among the constraints.

    Of a large model a part is tested: a sample from each of the user's constraints, or after a
    failed solve the pieces of most `suspicion`.
    """
    r, p = reduction, reduction.programme
    chosen = _binding(r)
    if not len(chosen) or (r.sign * r.target)[chosen].max() <= 0:  # Then zero meets them all.
        return
    if suspicion is not None:
        chosen = chosen[np.argsort(-suspicion[chosen])[:SECOND_LOOK]]
    elif not is_narrow(p.gram):
        if len(chosen) > FIRST_LOOK:
            _check_any_values(r, chosen)
        shuffled = np.random.default_rng(0).permutation(chosen)
        terms = (shuffled[r.term[shuffled] == term] for term in np.unique(r.term[chosen]))
        turns = np.concatenate([np.c_[np.arange(len(own)), own] for own in terms])
        sample = turns[np.argsort(turns[:, 0], kind="stable")[:FIRST_LOOK], 1]
        chosen = chosen[np.isin(p.row[chosen], p.row[sample])][:SECOND_LOOK]
    view = p.gram.take(p.row[chosen])
    features = dense(view.features) if is_narrow(p.gram) else full_factor(view).L
    if features.shape[1] == len(chosen) and not is_narrow(p.gram):
        return  # Independent functionals can take any values.
    B = r.B[chosen]
    B = B[:, np.unique(B.indices)]
    columns = sparse.hstack((sparse.csr_array(features), B, r.target[chosen, None]), format="csc")
    sizes = abs(columns).max(axis=0).toarray()
    system = columns[:, sizes > 0].multiply(1 / sizes[sizes > 0]).T.multiply(r.sign[chosen])
    wanted = np.arange(system.shape[0]) == system.shape[0] - 1
    if B.shape[1] <= _FEW_VARIABLES:
        alpha = non_negative_solution(system.toarray(), wanted)
    elif is_narrow(p.gram):  # A slack a row: sparse, and too large for least squares.
        miss, alpha, _ = _nearest(system, wanted.astype(float), np.full(len(chosen), 1e4))
        alpha = np.where(alpha > 1e-6 * alpha.max(), alpha, 0.0) if miss < 1e-9 else None
    else:
        return
    if alpha is not None:
        raise r.contradiction(np.bincount(chosen, alpha, len(r.sign)).astype(float))


def _check_any_values(r: Reduction, chosen: Indices) -> None:
    """Look for a contradiction that holds whatever values the functions can take at the points.

    It needs no kernel, so it takes in all the constraints, as one on a mean requires.
    """
    M, n = sparse.hstack((r.A, r.B), format="csr"), r.model.n_values
    averages = np.arange(n, r.A.shape[1])
    while True:
        used = averages[abs(M[chosen][:, averages]).sum(axis=0) > 0]
        # Each average that is used is tied to the values by an equality.
        ties = sparse.csr_array((len(used), M.shape[1]))
        if len(used) and r.V is not None:
            V = r.V[used - n]
            ties = sparse.csr_array((V.data, V.indices, V.indptr), ties.shape)
            ties -= sparse.eye_array(M.shape[1], format="csr")[used]
        rows = sparse.vstack((M[chosen].multiply(r.sign[chosen, None]), ties, -ties), format="csr")
        if not (easy := _easy(rows)[: len(chosen)]).any():
            break
        chosen = chosen[~easy]
    target = np.append((r.sign * r.target)[chosen], np.zeros(2 * len(used)))
    if target.max(initial=0) <= 0:
        return
    system = sparse.vstack((rows[:, np.unique(rows.indices)].T, target[None] / target.max()))
    wanted = np.append(np.zeros(system.shape[0] - 1), 1.0)
    miss, alpha, _ = _nearest(system, wanted, np.full(len(target), 1e4))
    if miss < 1e-9:
        alpha = alpha[: len(chosen)]
        alpha[alpha < 1e-8 * alpha.max()] = 0.0
        raise r.contradiction(np.bincount(chosen, alpha, len(r.sign)).astype(float))


def _easy(rows: Any) -> Mask:
    """Of the constraints rows @ x >= t, those with an unknown that only helps as it moves."""
    one_way = ((rows > 0).sum(axis=0) == 0) | ((rows < 0).sum(axis=0) == 0)
    return np.asarray(abs(rows) @ one_way > 0)


def _nearest(system: Any, wanted: Floats, cap: Floats) -> tuple[float, Floats, Floats]:
    """The least |system @ alpha - wanted|_1 for 0 <= alpha <= cap, that alpha, and the duals.

    The miss is NaN if the linear programme is not solved.
    """
    alpha, miss = cp.Variable(len(cap), bounds=[np.zeros(len(cap)), cap]), cp.Variable(len(wanted))
    equal = sparse.csr_array(system) @ alpha + miss == wanted
    problem = cp.Problem(cp.Minimize(cp.norm1(miss)), [equal])
    with contextlib.suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_feas=1e-10, max_iter=60)
    if problem.status != cp.OPTIMAL:
        return np.nan, np.zeros(len(cap)), np.zeros(len(wanted))
    return problem.value, alpha.value, equal.dual_value


def _binding(r: Reduction) -> Indices:
    """The constraints, without those that some free variable can always be moved to meet."""
    chosen = np.flatnonzero(r.hard)
    while len(chosen):
        B = sparse.csr_array(r.B[chosen].multiply(r.sign[chosen, None]))
        if not (easy := _easy(B)).any():
            break
        chosen = chosen[~easy]
    return chosen
