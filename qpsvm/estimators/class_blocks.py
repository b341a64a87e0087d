"""Filling the kernel caches of a one-vs-one fit's class pairs from the blocks that they share.

A pair's matrix is [[K_ii, K_ij], [K_ji, K_jj]]. With many small classes, solving each pair alone
computes every K_ii k - 1 times and every K_ij twice: four times the values that are needed.
"""

from __future__ import annotations

import threading

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.backend import costs
from qpsvm.estimators.tasks import Task, Tasks
from qpsvm.kernels.gram import Gram

_FEWEST_CLASSES = 8
_MOST_ROWS = 300  # In a pair. The solver needs only a part of a larger matrix.
_STRIP_CLASSES = 32  # K_ij is computed for this many j at once.


class ClassBlocks:
    """Builds each small pair's matrix from blocks. Pairs should be asked for in order."""

    def __init__(self, gram: Gram, codes: Indices) -> None:
        self.gram = gram
        self.members = [(codes == c).nonzero()[0] for c in range(codes.max() + 1)]
        self._own: dict[int, Floats] = {}
        self._strips: dict[int, tuple[int, dict[int, Floats]]] = {}  # The latest of each thread.

    @classmethod
    def if_useful(cls, tasks: Tasks) -> ClassBlocks | None:
        gram, labels = tasks.gram, tasks.labels
        if labels is None or tasks.scheme != "ovo" or len(labels.classes) < _FEWEST_CLASSES:
            return None
        # Cheaper values are as quick to compute as to copy.
        return cls(gram, labels.codes) if gram.seconds_per_value > 1.5 * costs.GATHER else None

    def matrix_of(self, task: Task) -> Floats | None:
        """K on the task's rows, or None if they are too many."""
        assert task.pair is not None
        (i, j), size = task.pair, len(task.rows)
        if size > _MOST_ROWS:
            return None
        split, K = len(self.members[i]), np.empty((size, size))
        K[:split, :split], K[split:, split:] = self._within(i), self._within(j)
        K[split:, :split] = between = self._between(i, j)
        K[:split, split:] = between.T
        return K

    def _block(self, rows: Indices, columns: Indices) -> Floats:
        return self.gram.take(np.concatenate((columns, rows))).block(
            len(columns) + np.arange(len(rows)), np.arange(len(columns))
        )

    def _within(self, c: int) -> Floats:
        if c not in self._own:
            self._own[c] = self._block(self.members[c], self.members[c])
        return self._own[c]

    def _between(self, i: int, j: int) -> Floats:
        held, blocks = self._strips.get(threading.get_ident(), (-1, {}))
        if held != i or j not in blocks:
            room = _MOST_ROWS - len(self.members[i])
            coming = range(j, min(j + _STRIP_CLASSES, len(self.members)))
            wanted = {c: self.members[c] for c in coming if len(self.members[c]) <= room}
            strip = self._block(np.concatenate([*wanted.values()]), self.members[i])
            edges = np.cumsum([len(rows) for rows in wanted.values()])
            blocks = dict(zip(wanted, np.split(strip, edges[:-1]), strict=True))
            self._strips[threading.get_ident()] = i, blocks
        return blocks[j]
