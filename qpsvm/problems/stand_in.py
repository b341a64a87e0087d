"""A programme that costs about what a declared model does, and whose rows can be sampled."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, totals
from qpsvm.kernels.functionals import Block, functional_gram
from qpsvm.kernels.gram import Gram
from qpsvm.problems.base import Problem
from qpsvm.qp.programme import Coupling, Programme


class StandIn(Problem):
    """The constraints that a programme has on `rows`. Only the time that it takes means anything.

    Its equalities ask for what one point in the box gives them, so its dual is always feasible.
    """

    def __init__(self, whole: Programme) -> None:
        super().__init__(whole.gram)
        self.whole, self.rows = whole, np.arange(len(whole.gram))

    def reduce(self) -> Programme:
        p = self.whole
        at = np.flatnonzero(np.isin(p.row, self.rows))
        beta, group = _spread(p)[at], np.unique(p.group[at], return_inverse=True)[1]
        coupling = None
        if p.coupling is not None and (B := sparse.csr_array(p.coupling.B)[at]).nnz:
            B = B[:, np.unique(B.indices)]
            coupling = Coupling(B, B.T @ beta)
        return Programme(
            self.gram, np.searchsorted(self.rows, p.row[at]), p.sign[at], p.target[at], p.cap[at],
            p.ridge[at], group, totals(group, beta), coupling=coupling,
        )  # fmt: skip


def hinge_on(functions: Sequence[tuple[Gram, int]]) -> Programme:
    """A hinge loss on each value of some functions, given as their Grams and numbers of outputs.

    Any model of these values holds the same dense factor of K, which is where the time goes.
    """
    ends = np.cumsum([0, *(len(gram) * outputs for gram, outputs in functions)])
    gram = functions[0][0]
    if len(gram) < ends[-1]:
        A = sparse.eye_array(ends[-1], format="csr")
        gram = functional_gram(
            [Block(own, A[:, ends[j] : ends[j + 1]], k) for j, (own, k) in enumerate(functions)]
        )
    sign = np.resize([1.0, -1.0], len(gram))
    return Programme.of(gram, sign=sign, target=sign, cap=1.0)


def _spread(p: Programme) -> Floats:
    """Betas in the box that share out each group's total."""
    need = p.total[p.group]
    room = np.where(p.sign * need > 0, np.minimum(p.cap, np.abs(need)), 0.0)
    return np.asarray(need * room / np.maximum(totals(p.group, room)[p.group], 1e-300))
