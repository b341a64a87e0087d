"""The cones of a standard form, each with its dual cone. Entries are laid out as SCS has them."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats


@dataclass(frozen=True, eq=False)
class Cone:
    """`count` cones of one kind and `width`, end to end. This base class is s >= 0."""

    count: int
    width: int = 1
    name: ClassVar[str] = "inequality"

    def __len__(self) -> int:
        return self.count * self.width

    def contains(self, s: Any) -> Any:
        """The CVXPY constraint that the vector s lies in the cone."""
        return s >= 0

    def dual_contains(self, y: Any) -> list[Any]:
        """The constraints that y lies in the dual cone."""
        return [self.contains(y)]

    def multiplier(self, value: Any) -> Floats:
        """y, from the `dual_value` of `contains`."""
        return np.ravel(value)

    def into_dual(self, y: Floats) -> Floats:
        """A point of the dual cone near y."""
        return np.maximum(y, 0.0)


class Zero(Cone):
    """s = 0. Its dual cone is everything."""

    name = "equality"

    def contains(self, s: Any) -> Any:
        return -s == 0

    def dual_contains(self, y: Any) -> list[Any]:
        return []

    def into_dual(self, y: Floats) -> Floats:
        return y


class SecondOrder(Cone):
    """|v| <= t for each (t, v)."""

    name = "second_order"

    def contains(self, s: Any) -> Any:
        columns = cp.reshape(s, (self.width, self.count), order="F")
        return cp.SOC(columns[0], columns[1:], axis=0)

    def multiplier(self, value: Any) -> Floats:
        t, v = value
        return np.vstack((np.ravel(t), np.reshape(v, (-1, self.count)))).ravel("F")

    def into_dual(self, y: Floats) -> Floats:
        rows = y.reshape(self.count, self.width).copy()
        rows[:, 0] = np.maximum(rows[:, 0], np.linalg.norm(rows[:, 1:], axis=1))
        return rows.ravel()


@dataclass(frozen=True, eq=False)
class Semidefinite(Cone):
    """One matrix's lower triangle by columns, with the off-diagonal entries times sqrt(2)."""

    side: int = 1
    name = "semidefinite"

    @property
    def _unpack(self) -> Any:
        """The isometry from the triangle to the flattened symmetric matrix."""
        (i, j), k = np.triu_indices(self.side), np.arange(self.width)
        places = np.r_[i * self.side + j, j * self.side + i], np.r_[k, k]
        return sparse.csr_array((np.tile(np.where(i == j, 0.5, 0.5**0.5), 2), places))

    def contains(self, s: Any) -> Any:
        return cp.reshape(self._unpack @ s, (self.side, self.side), order="F") >> 0

    def multiplier(self, value: Any) -> Floats:
        return np.asarray(self._unpack.T @ np.ravel(value))

    def into_dual(self, y: Floats) -> Floats:
        values, vectors = np.linalg.eigh((self._unpack @ y).reshape(self.side, self.side))
        return self.multiplier(vectors * np.maximum(values, 0.0) @ vectors.T)


class Exponential(Cone):
    """y exp(x / y) <= z for each (x, y, z). The dual cone is -u exp(v / u - 1) <= w, u <= 0."""

    name = "exponential"

    def contains(self, s: Any) -> Any:
        return cp.ExpCone(s[0::3], s[1::3], s[2::3])

    def dual_contains(self, y: Any) -> list[Any]:
        return [cp.ExpCone(y[0::3] - y[1::3], -y[0::3], y[2::3])]

    def multiplier(self, value: Any) -> Floats:
        return np.column_stack(value).ravel()

    def into_dual(self, y: Floats) -> Floats:
        """The nearest of three: raise w, raise v, or move to the face u = 0."""
        u, v, w = y.reshape(-1, 3).T
        with np.errstate(all="ignore"):
            moved = np.array([
                (u, v, np.maximum(w, -u * np.exp(v / u - 1))),
                (u, np.maximum(v, u * (1 + np.log(w / -u))), w),
                (0 * u, np.maximum(v, 0.0), np.maximum(w, 0.0)),
            ])  # fmt: skip
            distance = np.abs(moved - [u, v, w]).sum(axis=1)
        distance[:2, u >= 0] = np.inf
        best = np.where(np.isnan(distance), np.inf, distance).argmin(axis=0)
        return np.asarray(moved[best, :, np.arange(self.count)].ravel())


@dataclass(frozen=True, eq=False)
class Power(Cone):
    """|z| <= x^a y^(1 - a) for each (x, y, z). The dual cone has x / a and y / (1 - a)."""

    a: Any = None
    name = "power"

    def contains(self, s: Any) -> Any:
        return cp.PowCone3D(s[0::3], s[1::3], s[2::3], self.a)

    def dual_contains(self, y: Any) -> list[Any]:
        return [cp.PowCone3D(y[0::3] / self.a, y[1::3] / (1 - self.a), y[2::3], self.a)]

    def multiplier(self, value: Any) -> Floats:
        return np.column_stack(value).ravel()

    def into_dual(self, y: Floats) -> Floats:
        u, v = np.maximum(y[0::3], 0.0), np.maximum(y[1::3], 0.0)
        most = (u / self.a) ** self.a * (v / (1 - self.a)) ** (1 - self.a)
        return self.multiplier((u, v, np.clip(y[2::3], -most, most)))


def cones_of(dims: Any) -> list[Cone]:
    """The cones that the `dims` of CVXPY's problem data describe, in the order of the rows."""
    cones = [Zero(dims.zero), Cone(dims.nonneg)]
    for width, run in itertools.groupby(dims.soc):
        cones.append((SecondOrder if width > 1 else Cone)(len(list(run)), width))
    cones += [Semidefinite(1, side * (side + 1) // 2, side) for side in dims.psd]
    cones += [Exponential(dims.exp, 3), Power(len(dims.p3d), 3, np.array(dims.p3d))]
    return [cone for cone in cones if len(cone)]


def distance(constraint: Any, sides: list[Floats]) -> Floats:
    """How far a constraint is missed at these values of its arguments.

    For exponential and power cones CVXPY would ask a solver, and get only half the digits. Each
    is a linear image of its dual cone, so `into_dual` gives a point of it.
    """
    if isinstance(constraint, cp.ExpCone):
        x, y, z = map(np.ravel, sides)
        moved = Exponential(len(x), 3).into_dual(np.column_stack((-y, -x - y, z)).ravel())
        u, v, w = moved.reshape(-1, 3).T
        return np.asarray(np.linalg.norm([u - v - x, -u - y, w - z], axis=0))
    if isinstance(constraint, cp.PowCone3D):
        (x, y, z), a = map(np.ravel, sides), np.ravel(constraint.alpha.value)
        moved = Power(len(x), 3, a).into_dual(np.column_stack((a * x, (1 - a) * y, z)).ravel())
        u, v, w = moved.reshape(-1, 3).T
        return np.asarray(np.linalg.norm([u / a - x, v / (1 - a) - y, w - z], axis=0))
    return np.asarray(np.abs(constraint.copy([cp.Constant(side) for side in sides]).residual))
