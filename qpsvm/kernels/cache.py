"""The kernel cache: the one place where computed values of K are kept, to be read again."""

from __future__ import annotations

import numpy as np

from qpsvm.arrays import Floats, Indices, Precision
from qpsvm.backend import costs
from qpsvm.backend.matrices import gather, weigh_rows
from qpsvm.backend.simd import aligned
from qpsvm.kernels.data import count
from qpsvm.kernels.gram import Gram


class CachedGram(Gram):
    """A Gram that keeps rows of K[rows, rows]. Past `megabytes`, the least recently used make way.

    Only `rows` may be asked for; by default all. Views from `take` share the cache. One that is
    `whole` never changes, and so is safe from several threads.
    """

    def __init__(self, gram: Gram, megabytes: float, rows: Indices | None = None) -> None:
        vars(self).update(vars(gram))
        self._base = gram  # It computes, and counts, the values that are not held.
        self._rows = np.arange(len(gram)) if rows is None else rows
        self._column = np.empty(count(gram.source), np.intp)
        self._column[gram.index[self._rows]] = np.arange(len(self._rows))
        self._bytes = megabytes * 2**20
        self._tables: dict[Precision, _Table] = {}
        self._whole: dict[Precision, Floats] = {}
        self._float32_error = np.inf

    @classmethod
    def whole(cls, gram: Gram, K: Floats | None = None) -> CachedGram:
        """A cache filled at once, from K if that is given. It takes up to 12 bytes a value."""
        cached = cls(gram, 0.0)
        K = cached._whole[np.float64] = gram.block(cached._rows, cached._rows) if K is None else K
        largest = max(float(K.max()), -float(K.min()))
        usable = 1e-12 < largest < 1e12
        cached._float32_error = 4 * float(np.finfo(np.float32).eps) * largest if usable else np.inf
        cached.seconds_per_value = 3 * costs.STREAM
        return cached

    def rounding(self, precision: Precision) -> Floats:
        if not self._whole or precision is np.float64:
            return super().rounding(precision)
        return super().rounding(np.float64) + self._float32_error

    def block(self, rows: Indices, columns: Indices, precision: Precision = np.float64) -> Floats:
        """K[rows, columns]. Rows that are not held are computed, and not kept."""
        rows, columns = self._column[self.index[rows]], self._column[self.index[columns]]
        out = aligned(len(rows), len(columns), precision)
        if self._whole:
            self.evaluations += out.size
            gather(self._matrix(precision), rows, columns, out)
            return out
        if precision not in self._tables:
            return self._base.block(self._rows[rows], self._rows[columns], precision)
        table = self._tables[precision]
        slots = table.slot[rows]
        gather(table.values, slots, columns, out)
        if (missing := slots < 0).any():
            wanted = self._rows[rows[missing]]
            out[missing] = self._base.block(self._rows[columns], wanted, precision).T
        return out

    def product(
        self, rows: Indices, columns: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        """K[rows, columns] @ weights, for distinct columns."""
        rows, columns = self._column[self.index[rows]], self._column[self.index[columns]]
        if self._whole:
            self.evaluations += len(rows) * len(columns)
            return weigh_rows(self._matrix(precision), columns, rows, weights)
        if precision not in self._tables:
            self._tables[precision] = _Table(self._base, self._rows, precision, self._bytes)
        table = self._tables[precision]
        # A whole row is worth computing while there is room, or if most of it is wanted anyway.
        slots = table.fetch(columns, evict=2 * len(rows) > len(self._rows))
        held = slots >= 0
        sums = weigh_rows(table.values, slots[held], rows, weights[held])
        if not held.all():
            rest = self._rows[columns[~held]]
            sums += self._base.product(self._rows[rows], rest, weights[~held], precision)
        return sums

    def _matrix(self, precision: Precision) -> Floats:
        if precision not in self._whole:
            self._whole[precision] = self._whole[np.float64].astype(precision)
        return self._whole[precision]


class _Table:
    """Some rows of gram[rows, rows], in one precision. Row i is at `slot[i]`, or -1."""

    def __init__(self, gram: Gram, rows: Indices, precision: Precision, budget: float) -> None:
        self.gram, self.rows = gram, rows
        capacity = int(min(len(rows), budget / (len(rows) * np.dtype(precision).itemsize)))
        self.values = np.empty((capacity, len(rows)), precision)  # Untouched pages cost nothing.
        self.slot = np.full(len(rows), -1)
        self.owner = np.empty(capacity, np.intp)
        self.last_use = np.zeros(capacity, np.intp)
        self.filled = self.clock = 0

    def fetch(self, wanted: Indices, evict: bool) -> Indices:
        """The slots of these rows, once as many as may be have been computed."""
        self.clock += 1
        slots = self.slot[wanted]
        self.last_use[slots[slots >= 0]] = self.clock
        fresh, rest = np.split(wanted[slots < 0], [len(self.values) - self.filled])
        if len(fresh):
            first, self.filled = self.filled, self.filled + len(fresh)
            self.gram.write_rows(self.rows[fresh], self.rows, self.values[first : self.filled])
            self._assign(fresh, np.arange(first, self.filled))
        if evict and len(rest):
            stale = np.argsort(self.last_use)[: min(len(rest), len(self.values) // 4)]
            stale = stale[self.last_use[stale] < self.clock]
            values = np.empty((len(stale), len(self.rows)), self.values.dtype)
            self.gram.write_rows(self.rows[rest[: len(stale)]], self.rows, values)
            self.values[stale] = values
            self.slot[self.owner[stale]] = -1
            self._assign(rest[: len(stale)], stale)
        return self.slot[wanted]

    def _assign(self, rows: Indices, slots: Indices) -> None:
        self.slot[rows], self.owner[slots], self.last_use[slots] = slots, rows, self.clock
