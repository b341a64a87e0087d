"""Whether a reduced model has an optimum, which quadratic solvers answer badly.

By Farkas' lemma, the constraints contradict one another exactly if some alpha >= 0 has

    sum(beta phi) = 0,    B'beta = 0,    t'beta = 1:

a non-negative least-squares problem. The objective is unbounded exactly if no alpha within its
caps has B'beta = q: a linear programme.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from qpsvm.arrays import Floats, Indices
from qpsvm.kernels.cholesky import full_factor
from qpsvm.kernels.data import dense
from qpsvm.modelling.reduction import Reduction
from qpsvm.qp.farkas import FIRST_LOOK, SECOND_LOOK, is_narrow, non_negative_solution


def check_bounded(reduction: Reduction) -> None:
    """Raise `UnboundedError` if moving the coupled variables improves the objective for ever."""
    r = reduction
    if r.programme.coupling is None or not r.q.any():
        return
    free = sparse.eye_array(len(r.q))
    system = sparse.hstack((r.B.multiply(r.sign[:, None]).T, free, -free))
    caps = np.append(r.cap, np.full(2 * len(r.q), np.inf))
    misses = np.arange(len(caps)) >= len(r.cap)
    found = linprog(
        misses, A_eq=system, b_eq=r.q, bounds=np.column_stack((np.zeros(len(caps)), caps))
    )
    if found.success and found.fun > 1e-7 * np.abs(r.q).sum():
        raise r.unbounded(found.eqlin.marginals)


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
        shuffled = np.random.default_rng(0).permutation(chosen)
        terms = (shuffled[r.term[shuffled] == term] for term in np.unique(r.term[chosen]))
        turns = np.concatenate([np.c_[np.arange(len(own)), own] for own in terms])
        sample = turns[np.argsort(turns[:, 0], kind="stable")[:FIRST_LOOK], 1]
        chosen = chosen[np.isin(p.row[chosen], p.row[sample])][:SECOND_LOOK]
    view = p.gram.take(p.row[chosen])
    features = dense(view.features) if is_narrow(p.gram) else full_factor(view).L
    B = r.B[chosen]
    columns = np.hstack((features, B[:, np.unique(B.indices)].toarray(), r.target[chosen, None]))
    if features.shape[1] == len(chosen) and not is_narrow(p.gram):
        return  # Independent functionals can take any values.
    sizes = np.abs(columns).max(axis=0)
    system = (columns[:, sizes > 0] / sizes[sizes > 0]).T * r.sign[chosen]
    if (
        alpha := non_negative_solution(system, np.arange(len(system)) == len(system) - 1)
    ) is not None:
        raise r.contradiction(np.bincount(chosen, alpha, len(r.sign)).astype(float))


def _binding(r: Reduction) -> Indices:
    """The constraints, without those that some free variable can always be moved to meet."""
    chosen = np.flatnonzero(r.hard)
    while len(chosen):
        B = sparse.csr_array(r.B[chosen].multiply(r.sign[chosen, None]))
        one_way = ((B > 0).sum(axis=0) == 0) | ((B < 0).sum(axis=0) == 0)
        if not (easy := abs(B) @ one_way > 0).any():
            break
        chosen = chosen[~easy]
    return chosen
