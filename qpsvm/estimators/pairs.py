"""One-vs-one: where each pair of classes sits in LIBSVM's layout, and how pairs vote."""

import functools

import numpy as np

from qpsvm.arrays import Floats, Indices, Mask


class Pairs:
    """The k (k - 1) / 2 pairs (0, 1), (0, 2), ..., of which each is positive for its `first`.

    A class has k - 1 seats, one against each other class in order. `dual_coef_[s, v]` is the
    weight of support vector v in the pair at seat s of v's class.
    """

    def __init__(self, k: int) -> None:
        self.k = k
        self.first, self.second = np.triu_indices(k, 1)
        self.first_seat = self.first * (k - 1) + self.second - 1
        self.second_seat = self.second * (k - 1) + self.first
        at_seat = np.empty(k * (k - 1), np.intp)
        at_seat[self.first_seat] = at_seat[self.second_seat] = np.arange(len(self.first))
        self.at_seat = at_seat.reshape(k, k - 1)
        """The pair at each seat of each class."""
        self.is_first = self.first[self.at_seat] == np.arange(k)[:, None]

    def join(self, by_seat: Floats) -> Floats:
        """Add each pair's two seats: from shape (m, k (k - 1)) to (m, pairs)."""
        sums = by_seat.take(self.first_seat, axis=1)
        sums += by_seat.take(self.second_seat, axis=1)
        return sums

    def votes(self, first_wins: Mask) -> Indices:
        """Each class's wins, of shape (m, k), from each pair's outcome, of shape (m, pairs)."""
        won = first_wins.take(self.at_seat, axis=1) == self.is_first
        return np.einsum("ijk->ij", won, dtype=np.int16)  # type: ignore[no-any-return]

    def own(self, decisions: Floats, classes: Indices) -> Floats:
        """Row i's values in the pairs of classes[i], positive where it wins: shape (m, k - 1)."""
        values = np.take_along_axis(decisions, self.at_seat[classes], axis=1)
        return np.where(self.is_first[classes], values, -values)

    def scores(self, decisions: Floats) -> Floats:
        """votes + c / (3 (|c| + 1)), where c sums a class's values: c only breaks ties."""
        signs = np.where(self.is_first, 1.0, -1.0)
        c = np.einsum("ijk,jk->ij", decisions.take(self.at_seat, axis=1), signs)
        return np.asarray(self.votes(decisions >= 0) + c / (3 * (np.abs(c) + 1)))


pairs_of = functools.lru_cache(maxsize=8)(Pairs)
