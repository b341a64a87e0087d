"""Kernel rows kept within a memory budget, for kernels that cost more to compute than to read."""

import numpy as np

from qpsvm.arrays import Floats, Indices, Precision
from qpsvm.kernels.gram import Gram
from qpsvm.kernels.simd import aligned
from qpsvm.kernels.stored import gather, sum_rows


class RowCache:
    """Rows of K[rows, rows]. When the budget is full, the least recently used make way."""

    def __init__(self, gram: Gram, rows: Indices, precision: Precision, budget: float) -> None:
        self.gram, self.rows, self.precision = gram, rows, precision
        capacity = int(min(len(rows), budget / (len(rows) * np.dtype(precision).itemsize)))
        self.values = np.empty((capacity, len(rows)), precision)  # Untouched pages cost nothing.
        self.slot = np.full(len(gram), -1)
        self.place = np.empty(len(gram), np.intp)
        self.place[rows] = np.arange(len(rows))
        self.owner = np.empty(capacity, np.intp)
        self.last_use = np.zeros(capacity, np.intp)
        self.filled = self.clock = 0

    def product(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """K[rows, columns] @ weights, for distinct columns."""
        self.clock += 1
        slots = self.slot[columns]
        self.last_use[slots[slots >= 0]] = self.clock
        # A whole row is worth computing while there is room, or if most of it is wanted anyway.
        self._store(columns[slots < 0], evict=2 * len(rows) > len(self.rows))
        slots = self.slot[columns]
        held = slots >= 0
        sums = sum_rows(self.values, slots[held], weights[held], self.gram.threads)
        sums = sums[self.place[rows]]
        if not held.all():
            sums += self.gram.product(rows, columns[~held], weights[~held], self.precision)
        return sums

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """K[rows, columns]. Rows that are not held are computed, and not kept."""
        slots, out = self.slot[rows], aligned(len(rows), len(columns), self.precision)
        gather(self.values, slots, self.place[columns], out, self.gram.threads)
        if (missing := slots < 0).any():
            out[missing] = self.gram.block(columns, rows[missing], self.precision).T
        return out

    def _store(self, wanted: Indices, evict: bool) -> None:
        room = len(self.values) - self.filled
        fresh, rest = wanted[:room], wanted[room:]
        if len(fresh):
            first, self.filled = self.filled, self.filled + len(fresh)
            self.gram.write_rows(fresh, self.rows, self.values[first : self.filled])
            self._assign(fresh, np.arange(first, self.filled))
        if evict and len(rest):
            stale = np.argsort(self.last_use)[: min(len(rest), len(self.values) // 4)]
            stale = stale[self.last_use[stale] < self.clock]
            values = np.empty((len(stale), len(self.rows)), self.precision)
            self.gram.write_rows(rest[: len(stale)], self.rows, values)
            self.values[stale] = values
            self.slot[self.owner[stale]] = -1
            self._assign(rest[: len(stale)], stale)

    def _assign(self, rows: Indices, slots: Indices) -> None:
        self.slot[rows], self.owner[slots], self.last_use[slots] = slots, rows, self.clock
