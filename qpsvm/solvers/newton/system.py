"""The linear system that Newton-type methods solve, in feature space or on the kernel matrix.

With Phi the feature vectors, E the groups' indicator columns, F the free constraints and D > 0:

    dw - Phi_F' dbeta           = mismatch     (stationarity: sum(beta phi) - w)
    Phi_F dw + E_F db + D dbeta = excess       (the margin equations)
    E_F' dbeta                  = imbalance    (the totals)
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from qpsvm.arrays import Floats, Indices, Matrix, totals
from qpsvm.backend import costs
from qpsvm.backend.matrices import sum_rows
from qpsvm.kernels.data import dense, is_sparse
from qpsvm.qp.programme import Programme

MAX_FEATURES = 2000
"""The widest linear problem that is solved in feature space."""


class Direction(NamedTuple):
    dw: Floats
    db: Floats
    dbeta: Floats
    """Of the free constraints."""
    dvalues: Floats
    """Phi dw, of all constraints."""


System = Callable[[Floats, Floats, Floats], Direction]
"""Maps mismatch, excess and imbalance to the step. A group with no free constraint cannot meet
its total; its db is then a gradient step."""


class Space(ABC):
    """Coordinates for w."""

    least_damping = 0.0
    """The smallest D that is not lost in rounding."""

    def __init__(self, programme: Programme) -> None:
        self.programme = programme

    @abstractmethod
    def combine(self, beta: Floats) -> Floats:
        """The coordinates of sum(beta phi)."""

    @abstractmethod
    def values(self, w: Floats) -> Floats:
        """Phi w"""

    @abstractmethod
    def squared_norm(self, w: Floats, values: Floats) -> float:
        """|w|^2, given Phi w."""

    @abstractmethod
    def factor(self, free: Indices, damping: Floats, idle_damping: float = 1.0) -> System:
        """Factor the system for D = `damping`. An empty group's db is -imbalance idle_damping."""

    def _indicators(self, free: Indices) -> Floats:
        groups = np.arange(len(self.programme.total))
        return np.asarray(self.programme.group[free, None] == groups, float)


class FeatureSpace(Space):
    """w is a vector of feature weights. Eliminating dbeta leaves a system of d + groups rows."""

    def __init__(self, programme: Programme, features: Matrix) -> None:
        super().__init__(programme)
        self.features = features

    def combine(self, beta: Floats) -> Floats:
        return np.asarray(self.features.T @ self.programme.by_row(beta))

    def values(self, w: Floats) -> Floats:
        return np.asarray(self.features @ w)[self.programme.row]

    def squared_norm(self, w: Floats, values: Floats) -> float:
        return float(w @ w)

    def factor(self, free: Indices, damping: Floats, idle_damping: float = 1.0) -> System:
        X, E, free_rows = self.features, self._indicators(free), self.programme.row[free]
        d, root = X.shape[1], damping[:, None] ** -0.5
        hessian = np.zeros((d + E.shape[1],) * 2)
        step = 1 + 2**20 // (d + 1)
        for start in range(0, len(free), step):
            rows = slice(start, start + step)
            scaled = np.hstack((dense(X[free_rows[rows]]), E[rows]))
            scaled *= root[rows]
            hessian += scaled.T @ scaled
        idle = ~E.any(axis=0) / idle_damping
        solve = _cholesky(hessian + np.diag(np.concatenate((np.ones(d), idle))))

        def system(mismatch: Floats, excess: Floats, imbalance: Floats) -> Direction:
            pull = excess / damping
            if pull.any():
                mismatch = mismatch + X.T @ totals(free_rows, pull, X.shape[0])
            step = solve(np.concatenate((mismatch, pull @ E - imbalance)))
            dw, db = step[:d], step[d:]
            dvalues = self.values(dw)
            return Direction(dw, db, pull - (dvalues[free] + E @ db) / damping, dvalues)

        return system


class KernelSpace(Space):
    """w is a weight for each constraint's feature vector. Eliminating dw leaves K_FF + D."""

    def __init__(self, programme: Programme) -> None:
        super().__init__(programme)
        self.K = programme.gram.block(programme.row, programme.row)
        rounding = 1e-14 * float(self.K.diagonal().max())
        self.least_damping = max(rounding, programme.gram.mercer.shift)

    def combine(self, beta: Floats) -> Floats:
        return beta.copy()

    def values(self, w: Floats) -> Floats:
        used = np.flatnonzero(w)
        return sum_rows(self.K, used, w[used])

    def squared_norm(self, w: Floats, values: Floats) -> float:
        return max(0.0, float(w @ values))

    def factor(self, free: Indices, damping: Floats, idle_damping: float = 1.0) -> System:
        E, block = self._indicators(free), self.K.take(free, axis=0).take(free, axis=1)
        block.ravel()[:: len(free) + 1] += damping
        solve = _cholesky(block)
        response = solve(E)
        schur = E.T @ response + np.diag(~E.any(axis=0) / idle_damping)

        def system(mismatch: Floats, excess: Floats, imbalance: Floats) -> Direction:
            dvalues = self.values(mismatch)
            unbalanced = solve(excess - dvalues[free])
            db = np.linalg.lstsq(schur, unbalanced @ E - imbalance, rcond=1e-30)[0]
            dbeta = unbalanced - response @ db
            dw = mismatch.copy()
            dw[free] += dbeta
            return Direction(dw, db, dbeta, dvalues + sum_rows(self.K, free, dbeta))

        return system


def has_feature_space(programme: Programme) -> bool:
    """Whether the kernel is linear, and its features are the better coordinates."""
    gram = programme.gram
    return gram.is_linear and gram.source.shape[1] <= min(MAX_FEATURES, max(200, len(gram)))


def step_seconds(programme: Programme, free: int) -> float:
    """A model of the time for one Newton step with this many free constraints."""
    if has_feature_space(programme):
        X = programme.gram.source
        d, stored = X.shape[1], X.nnz / X.shape[0] if is_sparse(X) else X.shape[1]
        return costs.newton_step_on_features(len(programme), free, d, stored)
    return costs.newton_step_on_kernel(free)


def _cholesky(matrix: Floats) -> Callable[[Floats], Floats]:
    """A solver for a positive definite matrix, whose diagonal is raised if rounding needs it."""
    if not len(matrix):
        return lambda rhs: rhs
    for lift in 1e-15 * 30.0 ** np.arange(12):
        triangle, failed = dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return lambda rhs: dpotrs(triangle, rhs, lower=True)[0]
        matrix.ravel()[:: len(matrix) + 1] *= 1 + lift
    raise np.linalg.LinAlgError("The Newton system is not positive definite.")
