"""One-vs-one: where each pair of classes sits in LIBSVM's layout, and how pairs vote."""

import functools
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qpsvm.arrays import Floats, Indices, Mask
from qpsvm.kernels.expansion import Expansion, Term


class Pairs:
    """The k (k - 1) / 2 pairs (0, 1), (0, 2), ..., of which each is positive for its `first`.

    A class has k - 1 slots, one against each other class in order. `dual_coef_[s, v]` is the
    weight of support vector v in the pair at slot s of v's class.
    """

    def __init__(self, k: int) -> None:
        self.k = k
        self.first, self.second = np.triu_indices(k, 1)
        self.first_slot = self.first * (k - 1) + self.second - 1
        self.second_slot = self.second * (k - 1) + self.first
        at_slot = np.empty(k * (k - 1), np.intp)
        at_slot[self.first_slot] = at_slot[self.second_slot] = np.arange(len(self.first))
        self.at_slot = at_slot.reshape(k, k - 1)
        """The pair at each slot of each class."""
        self.is_first = self.first[self.at_slot] == np.arange(k)[:, None]

    def join(self, by_slot: Floats) -> Floats:
        """Add each pair's two slots: from shape (m, k (k - 1)) to (m, pairs)."""
        sums = by_slot.take(self.first_slot, axis=1)
        sums += by_slot.take(self.second_slot, axis=1)
        return sums

    def by_pair(self, coefficients: Floats, counts: Indices) -> Any:
        """Each pair's weight on each support vector: CSR, of shape (pairs, vectors)."""
        slot, vector = coefficients.nonzero()
        pair = self.at_slot[np.repeat(np.arange(self.k), counts)[vector], slot]
        shape = len(self.first), coefficients.shape[1]
        return csr_array((coefficients[slot, vector], (pair, vector)), shape=shape)

    def votes(self, first_wins: Mask) -> Indices:
        """Each class's wins, of shape (m, k), from each pair's outcome, of shape (m, pairs)."""
        won = first_wins.take(self.at_slot, axis=1) == self.is_first
        return np.einsum("ijk->ij", won, dtype=np.int16)  # type: ignore[no-any-return]

    def own(self, decisions: Floats, classes: Indices) -> Floats:
        """Row i's values in the pairs of classes[i], positive where it wins: shape (m, k - 1)."""
        values = np.take_along_axis(decisions, self.at_slot[classes], axis=1)
        return np.where(self.is_first[classes], values, -values)

    def scores(self, decisions: Floats) -> Floats:
        """votes + c / (3 (|c| + 1)), where c sums a class's values: c only breaks ties."""
        signs = np.where(self.is_first, 1.0, -1.0)
        c = np.einsum("ijk,jk->ij", decisions.take(self.at_slot, axis=1), signs)
        return np.asarray(self.votes(decisions >= 0) + c / (3 * (np.abs(c) + 1)))


pairs_of = functools.lru_cache(maxsize=8)(Pairs)


class PairExpansion(Expansion):
    """Coefficients in the layout of `Pairs`, with `counts` support vectors in each class.

    Each class is summed apart, so that one kernel value serves all of its vector's pairs.
    """

    def __init__(self, counts: Indices, *parts: Any) -> None:
        super().__init__(*parts)
        self.counts, self.pairs = counts, pairs_of(len(counts))

    @functools.cached_property
    def _terms(self) -> list[Term]:
        edges = pairwise([0, *np.cumsum(self.counts)])
        return [(np.arange(a, b), self.coefficients[:, a:b]) for a, b in edges]

    def _join(self, sums: Floats) -> Floats:
        return self.pairs.join(sums)

    @functools.cached_property
    def _by_pair(self) -> Any:
        return self.pairs.by_pair(self.coefficients, self.counts)

    def _weigh(self, K: Floats) -> Floats:
        return np.asarray((self._by_pair @ K.T).T)
