"""The quadratic programme that every variant reduces to, and every solver solves."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm.arrays import Floats, Indices, Precision, totals
from qpsvm.kernels.gram import Gram
from qpsvm.qp.extremes import largest, smallest


class Coupling(NamedTuple):
    """Free variables z beyond the intercepts. They add B z to each f, and q'z to the primal.

    The dual gains the equalities B'beta = q. B is sparse, with a row for each constraint.
    """

    B: Any
    q: Floats


@dataclass(frozen=True, eq=False)
class Programme:
    """A list of one-sided margin constraints. With beta = sign * alpha and K = gram[row, row]:

        dual    max  target'beta - 1/2 beta'K beta - 1/2 sum(ridge beta^2)
                s.t. 0 <= alpha <= cap,   sum of beta over group g = total[g]

        primal  min  1/2 |w|^2 + total'b + sum(loss(v)),   v = sign (target - w.phi - b[group])
                loss(v) = max over 0 <= a <= cap of (a v - 1/2 ridge a^2)

    The dual's gradient is the residual, target - K beta - ridge beta. At the optimum it equals
    b[group] for free betas, is at most that for those that can only rise, and at least that for
    those that can only fall. `total` has one entry a group, and the other arrays one a constraint.
    """

    gram: Gram
    row: Indices
    sign: Floats
    target: Floats
    cap: Floats
    ridge: Floats
    group: Indices
    total: Floats
    fixed_scale: float | None = None
    """Replaces `scale`, in a part of a larger programme."""
    coupling: Coupling | None = None

    lower: Floats = field(init=False, repr=False)
    """The least each beta may be."""
    upper: Floats = field(init=False, repr=False)
    """The most each beta may be."""
    members: list[Indices | slice] = field(init=False, repr=False)
    """The constraints of each group."""
    has_ridge: bool = field(init=False, repr=False)
    is_capped: bool = field(init=False, repr=False)
    """Whether every cap is finite."""
    repeats_rows: bool = field(init=False, repr=False)
    """Whether a row may have several constraints, as in regression."""
    _target_ranges: list[tuple[float, float]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.fixed_scale is None:
            _check_arrays(self)
        bound, groups = self.sign * self.cap, range(len(self.total))
        members: list[Any] = [slice(None)]
        if len(groups) > 1:
            members = [np.flatnonzero(self.group == g) for g in groups]
        vars(self).update(
            lower=np.minimum(bound, 0.0),
            upper=np.maximum(bound, 0.0),
            members=members,
            has_ridge=bool(np.count_nonzero(self.ridge)),
            is_capped=largest(self.cap) < np.inf,
            repeats_rows=bool(np.count_nonzero(self.row[1:] <= self.row[:-1])),
            _target_ranges=[(smallest(self.target[m]), largest(self.target[m])) for m in members],
        )
        if self.fixed_scale is None and self.total.any():
            _check_totals(self)

    @classmethod
    def of(
        cls,
        gram: Gram,
        *,
        sign: Any,
        target: Any,
        cap: Any,
        ridge: Any = 0.0,
        row: Indices | None = None,
        group: Any = 0,
        total: Any = (0.0,),
    ) -> Programme:
        """Build one from scalars or arrays. By default there is one constraint for each row.

        Constraints with a cap of zero can have no effect, and are left out.
        """
        row = np.arange(len(gram)) if row is None else np.asarray(row)
        table = np.empty((5, row.size))
        given = {"sign": sign, "target": target, "cap": cap, "ridge": ridge, "group": group}
        for line, (name, values) in zip(table, given.items(), strict=True):
            try:
                line[:] = values
            except (TypeError, ValueError):
                raise ValueError(f"{name} must be one number, or {row.size} of them.") from None
        if np.count_nonzero(table[2]) < len(row):
            kept = np.flatnonzero(table[2])
            row, table = row[kept], table.take(kept, axis=1)
        sign, target, cap, ridge, group = table
        with np.errstate(invalid="ignore"):
            numbers = group.astype(np.intp)
        if np.count_nonzero(numbers != group):
            raise ValueError("group must hold whole numbers.")
        return cls(gram, row, sign, target, cap, ridge, numbers, np.array(total, float, ndmin=1))

    def __len__(self) -> int:
        return len(self.row)

    def by_row(self, beta: Floats) -> Floats:
        """The sum over each training row's constraints."""
        return totals(self.row, beta, len(self.gram))

    def imbalance(self, beta: Floats) -> Floats:
        """What each group's sum of betas lacks of its total."""
        return self.total - np.bincount(self.group, beta, len(self.total))

    def at(self, z: Floats) -> Programme:
        """The programme with its coupled variables fixed, without their cost q'z."""
        assert self.coupling is not None
        target, scale = self.target - self.coupling.B @ z, self.scale(np.zeros(len(self.total)))
        return replace(self, target=target, fixed_scale=scale, coupling=None)

    def coupling_error(self, beta: Floats) -> float:
        """The largest |B'beta - q|, with each column of B scaled to a largest entry of 1."""
        assert self.coupling is not None
        B, q = self.coupling
        sizes = abs(B).max(axis=0).toarray().ravel()
        return largest(np.abs(B.T @ beta - q) / np.where(sizes > 0, sizes, 1.0))

    def values(
        self, beta: Floats, at: Indices | slice = slice(None), precision: Precision = np.float64
    ) -> Floats:
        """(K beta)[at], computed afresh from the data."""
        weights = self.by_row(beta)
        support = weights.nonzero()[0]
        rows, place = self.distinct_rows(at)
        return self.gram.product(rows, support, weights[support], precision)[place]

    def column(self, i: int) -> Floats:
        """Column i of K + diag(ridge)."""
        unit = np.zeros(len(self))
        unit[i] = 1.0
        return self.values(unit) + self.ridge * unit

    def distinct_rows(self, at: Indices | slice) -> tuple[Indices, Indices | slice]:
        """`rows` without repeats and `place`, such that rows[place] is self.row[at]."""
        if not self.repeats_rows:
            return self.row[at], slice(None)
        used = np.zeros(len(self.gram), bool)
        used[self.row[at]] = True
        return np.flatnonzero(used), (np.cumsum(used) - 1)[self.row[at]]

    def feasible(self, beta: Floats | None = None) -> Floats:
        """A feasible point near beta (default zero), made by moving as few betas as possible."""
        if beta is None and not np.count_nonzero(self.total):
            return np.zeros(len(self))
        beta = np.zeros(len(self)) if beta is None else np.clip(beta, self.lower, self.upper)
        for g, need in enumerate(self.imbalance(beta)):
            if abs(need) <= 1e-14 * np.abs(beta).sum():
                continue
            # Move free betas first, then those at their cap, and only then those at zero.
            rank = np.where(beta == 0, 2, np.abs(beta) == self.cap).astype(np.int8)
            order = np.argsort(rank, kind="stable")
            order = order[self.group[order] == g]
            bound = (self.upper if need > 0 else self.lower)[order]
            room = np.abs(bound - beta[order])
            reach = np.cumsum(np.minimum(room, abs(need)))
            last = min(int(np.searchsorted(reach, abs(need) * (1 - 1e-14))), len(order) - 1)
            beta[order[:last]] = bound[:last]
            rest = beta[order[last]] + self.imbalance(beta)[g]
            beta[order[last]] = min(max(rest, self.lower[order[last]]), self.upper[order[last]])
        return beta

    def part(self, chosen: Indices, beta: Floats, residual: Floats) -> Programme:
        """The programme left over the `chosen` constraints when all other betas are fixed.

        `beta` and `residual` are the present values at the chosen constraints.
        """
        rows, place = np.unique(self.row[chosen], return_inverse=True)
        group = np.unique(self.group[chosen], return_inverse=True)[1]
        part = Programme(
            self.gram.take(rows), place, self.sign[chosen], residual, self.cap[chosen],
            self.ridge[chosen], group, totals(group, beta), fixed_scale=1.0,
        )  # fmt: skip
        return replace(part, target=residual + part.values(beta) + part.ridge * beta)

    def scale(self, intercepts: Floats) -> float:
        """The `size` of the function being fitted, or 1 if that is less. Tolerances follow it."""
        if self.coupling is not None:  # There, equal targets say nothing of the size of f.
            return min(1.0, self.size(intercepts)) or 1.0
        return min(1.0, self.size(intercepts)) if self.fixed_scale is None else self.fixed_scale

    def size(self, intercepts: Floats) -> float:
        """The size of the function being fitted.

        It is half the spread of target - b: 1 for a soft margin, the targets' half range in
        regression, and the margin rho for nu-classification. With no spread, it is |target - b|.
        """
        groups = zip(self._target_ranges, intercepts.tolist(), strict=True)
        ends: list[float] = [t - b for span, b in groups for t in span]
        return (max(ends) - min(ends)) / 2 or abs(ends[0])

    def noise(self, beta: Floats) -> float:
        """The usual rounding error in an entry of K beta.

        Term j has length |beta_j| sqrt(K_jj), and the terms' errors add like a random walk.
        """
        sizes, weights = np.abs(self.gram.diagonal()), self.by_row(beta)
        return 2.2e-16 * math.sqrt((sizes * weights * weights).sum()) * math.sqrt(largest(sizes))

    @property
    def has_equal_targets(self) -> bool:
        """Whether the dual only minimises a norm, as in the nu and one-class variants."""
        return len({end for span in self._target_ranges for end in span}) == 1

    def has_vanished(self, beta: Floats, squared_norm: float) -> bool:
        """Whether this feasible beta's |w|^2 shows the best w to be zero, to rounding.

        With equal targets the dual only minimises |w|^2, so the best w is no longer than this one.
        """
        if not self.has_equal_targets:
            return False
        zero, alpha = self.zero_level(beta), np.abs(beta)
        if self.gram.is_linear:  # Through the features, |w| has twice the digits of beta'K beta.
            zero *= 1e-6
        else:  # A factor of K, on which w = 0 is sought, loses a digit more.
            zero = max(zero, 32 * float(self.gram.rounding(np.float64)[self.row] @ alpha))
        return abs(squared_norm) <= zero * float(alpha.sum())

    def is_flat(self, beta: Floats, intercepts: Floats, share: float = 1.0) -> bool:
        """Whether f is within this `share` of rounding, and has no size for tol to follow."""
        if not self.has_equal_targets or self.size(intercepts) > share * self.zero_level(beta):
            return False
        if not self.gram.is_linear:
            return True
        w = self.gram.features.T @ self.by_row(beta)  # One huge column must not hide the others.
        return self.has_vanished(beta, float(w @ w))

    def zero_level(self, beta: Floats) -> float:
        """The size below which f is only the rounding error of K beta.

        This is 0 if the targets differ. If not, nothing holds f away from a constant, and w = 0
        can be the optimum.
        """
        if not self.has_equal_targets:
            return 0.0
        rounding = self.gram.rounding(np.float64).max() * np.abs(beta).sum()
        return float(rounding + 4e-15 * abs(self.target.item(0)))


def _check_arrays(p: Programme) -> None:
    """Refuse what would make the programme non-convex, or its certificate meaningless."""
    n, groups = len(p.row), len(p.total)
    if n == 0:
        raise ValueError("The programme has no constraint with a cap above zero.")
    if any(array.shape != (n,) for array in (p.row, p.sign, p.target, p.cap, p.ridge, p.group)):
        raise ValueError(f"row, sign, target, cap, ridge and group must all have shape ({n},).")
    if p.total.ndim != 1 or not all(map(math.isfinite, p.total.tolist())):
        raise ValueError("total must hold one finite number for each group.")
    if p.row.dtype.kind not in "iu" or smallest(p.row) < 0 or largest(p.row) >= len(p.gram):
        raise ValueError(f"row must hold whole numbers from 0 to {len(p.gram) - 1}.")
    if np.count_nonzero(np.abs(p.sign) != 1):
        raise ValueError("sign must be +1 or -1.")
    if not largest(np.abs(p.target)) < math.inf:
        raise ValueError("target must be finite.")
    if not smallest(p.cap) > 0:
        raise ValueError("cap must be at least zero; it may be inf.")
    if not (smallest(p.ridge) >= 0 and largest(p.ridge) < math.inf):
        raise ValueError("ridge must be finite and at least zero, or the programme is not convex.")
    if smallest(p.group) < 0 or largest(p.group) >= groups:
        raise ValueError(f"group must be from 0 to {groups - 1}: each group needs a total.")
    if groups > 1 and not (sizes := np.bincount(p.group, minlength=groups)).all():
        raise ValueError(f"Group {sizes.argmin()} has a total, but no constraint.")


def _check_totals(p: Programme) -> None:
    for g, (total, members) in enumerate(zip(p.total.tolist(), p.members, strict=True)):
        least, most = float(p.lower[members].sum()), float(p.upper[members].sum())
        if not least <= total * (1 - 1e-11) <= most:
            raise ValueError(
                f"The betas of group {g} cannot reach their total of {total:g}: their caps allow "
                f"{least:g} to {most:g}."
            )
