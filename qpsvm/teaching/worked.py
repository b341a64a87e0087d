"""A solution's numbers in the symbols of its derivation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.problems import (
    Classification,
    EpsilonRegression,
    OneClass,
    Problem,
    Regression,
    Solution,
)
from qpsvm.qp.certificate import Status
from qpsvm.teaching.document import Check
from qpsvm.teaching.numerals import Numerals
from qpsvm.teaching.rows import active_rows, closeness, dimension
from qpsvm.teaching.variants import Symbols, variant_of

_EXACT_ROWS = 12  # Up to here, numbers are shown as fractions where they are fractions.
_WRITTEN_ROWS = 6  # Up to here, the programmes are written out term by term.
_WRITTEN_FEATURES = 4


@dataclass(frozen=True)
class Names:
    """What the user calls the columns."""

    features: Sequence[object] | None = None
    target: object | None = None


class Worked:
    """The numbers are in the certificate's units: a nu margin is not divided by rho.

    Arrays have one entry for each of the programme's constraints.
    """

    def __init__(self, solution: Solution, names: Names) -> None:
        self.solution, self.names = solution, names
        problem: Problem = solution.problem
        self.problem = problem
        self.programme = p = problem.programme
        self.point = point = solution.point
        self.certificate = solution.certificate
        self.rows, self.d = active_rows(problem), dimension(problem)
        self.n = len(self.rows)
        self.linear, self.convex = problem.gram.is_linear, problem.gram.mercer.holds
        self.optimal = solution.status is Status.OPTIMAL
        self.classifies = isinstance(problem, Classification)
        self.regresses = isinstance(problem, Regression)

        weights = problem.sample_weight[self.rows]
        self.symbols = Symbols(self.linear, bool((weights != 1).any()))
        self.variant = variant_of(problem, self.symbols)
        self.number = Numerals(exact=self.n <= _EXACT_ROWS)
        self.tiny = self.n <= _WRITTEN_ROWS
        self.shows_w = self.linear and self.d is not None and self.d <= _WRITTEN_FEATURES

        self.tolerance, self.scale = closeness(solution), problem.decision_scale(point)
        self._dust = max(1e-11 * np.abs(point.values).max(), p.zero_level(point.beta))
        self.alpha = p.sign * point.beta
        self.shortfall = np.where(np.abs(point.shortfall) <= self.tolerance, 0, point.shortfall)
        self.slack = np.maximum(self.shortfall, 0)
        self.f = self.tidy(point.values + point.intercepts.mean())
        self.b = float(self.tidy(np.array(solution.intercept * self.scale)))
        self.norm = math.sqrt(max(point.squared_norm, 0.0))
        """|w|"""
        self._zero_objective = p.zero_level(point.beta) * self.alpha.sum()
        constant = problem.balanced and np.ptp(point.values) <= 1e-12 * np.abs(p.target).max()
        self.flat = bool(constant or abs(point.squared_norm) <= self._zero_objective)
        """Whether w is zero."""

    def tidy(self, values: Floats) -> Floats:
        """Values of f, with rounding error around zero removed."""
        return np.where(np.abs(values) <= self._dust, 0.0, values)

    @cached_property
    def w(self) -> Floats:
        w = self.solution.w * self.scale
        return np.where(self.flat | (np.abs(w) <= 1e-13 * np.abs(w).max()), 0.0, w)

    @property
    def level(self) -> float:
        """The margin's 1 or rho, or the tube's epsilon."""
        if isinstance(self.problem, EpsilonRegression):
            return self.problem.epsilon
        if isinstance(self.problem, OneClass):
            return -self.b
        b = self.point.intercepts
        return float(self.tidy(b[0] - b[1])) / 2 if len(b) == 2 else 1.0

    @cached_property
    def score(self) -> Floats:
        """The value of `variant.score`: y f(x), or y - f(x) in regression."""
        if isinstance(self.problem, Regression):
            return self.tidy(self.problem.y[self.programme.row] - self.f)
        return self.programme.sign * self.f

    @cached_property
    def support(self) -> Indices:
        """The rows with a multiplier above zero."""
        return np.unique(self.programme.row[self.alpha > 0])

    @cached_property
    def freedom(self) -> Floats:
        """How far each alpha is from its nearer bound; zero if only by rounding."""
        room = np.minimum(self.alpha, self.programme.cap - self.alpha)
        tight = (self.shortfall == 0) | self.programme.has_ridge
        return np.where(tight & (room > 1e-9 * self.alpha.max()), room, 0.0)

    def symbol(self, letter: str, k: int) -> str:
        """Such as α_3, for constraint k. Rows count from 1."""
        side = ("^+" if self.programme.sign[k] > 0 else "^−") if self.regresses else ""
        return f"{letter}_{self.programme.row[k] + 1}{side}"

    def cell(self, value: float) -> str:
        """A number as prose."""
        return f"${self.number(value)}$"

    def adds_up(self, claim: str, name: str, parts: Sequence[float], total: float) -> Check:
        """The check that an objective's terms have the given total."""
        size = max(map(abs, parts))
        cancelled = 1e-14 * np.abs(self.programme.target) @ self.alpha
        dust = max(1e-11 * size, 4 * self._zero_objective, cancelled)
        terms = self.number.sum((part, "") for part in parts if abs(part) > dust)
        sides = dict.fromkeys([name, terms, self.number(total if abs(total) > dust else 0)])
        return Check(claim, " = ".join(sides), bool(abs(sum(parts) - total) <= 1e-7 * size + dust))

    def agree(self, first: float, second: float) -> bool:
        """Whether two objectives are equal, as far as the solver's tolerance lets one tell."""
        allowed = 2 * self.certificate.gap if self.optimal else 0.0
        return bool(abs(first - second) <= allowed + 1e-7 * max(abs(first), abs(second)) + 1e-14)
