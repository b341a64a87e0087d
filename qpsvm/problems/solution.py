"""A certified answer, in the terms of the variant that was declared."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.display import Tabular
from qpsvm.kernels.expansion import Expansion
from qpsvm.qp.certificate import Certificate, Point, Status
from qpsvm.qp.run import Step, Stop


@dataclass(frozen=True)
class Report:
    """How a solution was reached, and at what cost."""

    solver: str
    form: str
    unpolished: Certificate
    """The certificate of the solver's own answer."""
    stop: Stop = Stop.CONVERGED
    polish: str = "off"
    """One of "off", "accepted", or "rejected" or "skipped" with the reason."""
    iterations: int = 0
    kernel_evaluations: int = 0
    build_seconds: float = 0.0
    solve_seconds: float = 0.0
    certify_seconds: float = 0.0
    polish_seconds: float = 0.0
    cut_short: bool = False
    """Whether the caller's `max_iter`, `time_limit` or callback stopped the solver."""

    @property
    def seconds(self) -> float:
        return self.build_seconds + self.solve_seconds + self.certify_seconds + self.polish_seconds


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Tabular):
    """The model f(x) = sum(beta_i K(x_i, x)) + intercept, with its certificate."""

    problem: Any
    """The `Problem` that was solved."""
    point: Point
    """The answer in the programme's terms, one entry a constraint."""
    report: Report
    trace: list[Step] = field(default_factory=list)
    """The solver's steps, if `solve(trace=True)` asked for them."""

    @property
    def certificate(self) -> Certificate:
        return self.point.certificate

    @property
    def status(self) -> Status:
        """What the certificate proves: "optimal", "stationary" or "inaccurate"."""
        return self.certificate.status

    @property
    def objective(self) -> float:
        """The dual objective. The certificate has bounds on the optimum."""
        return self.point.objective

    @property
    def _scale(self) -> float:
        return float(self.problem.decision_scale(self.point))

    def _arranged(self, values: Floats) -> Floats:
        return np.asarray(self.problem.arrange(values) / self._scale)

    @cached_property
    def alpha(self) -> Floats:
        """The multipliers, >= 0, of shape (n,). In regression (2, n): above the tube, below."""
        return self._arranged(self.problem.programme.sign * self.point.beta)

    @cached_property
    def beta(self) -> Floats:
        """The signed weight of each training row in f, of shape (n,): y alpha for a classifier."""
        return np.asarray(self.problem.programme.by_row(self.point.beta) / self._scale)

    @cached_property
    def slack(self) -> Floats:
        """xi = max(0, 1 - y f(x)) or its analogue, in the shape of alpha; 0 at zero weights."""
        return self._arranged(np.maximum(self.point.shortfall, 0))

    @cached_property
    def support(self) -> Indices:
        """The rows with beta != 0. Unpolished interior-point answers have no exact zeros."""
        return np.flatnonzero(self.beta)

    @cached_property
    def w(self) -> Floats:
        """The normal of the hyperplane, of shape (d,). Only a linear kernel has one."""
        if not self.problem.gram.is_linear:
            raise AttributeError("w exists only for the linear kernel; use beta, or margin.")
        if self.point.w is not None:
            return self.point.w / self._scale
        return np.asarray(self.problem.gram.features.T @ self.beta)

    @cached_property
    def intercept(self) -> float:
        """b. Where a whole interval is optimal, its midpoint."""
        origin, b = self.problem.gram.origin, self.point.intercept / self._scale
        return b if origin is None else b - float(self.w @ origin)

    @property
    def intercept_interval(self) -> tuple[float, float]:
        """The least and greatest intercept that are optimal for this w."""
        ends = self.point.intervals.mean(axis=0) - self.point.intercept
        low, high = self.intercept + ends / self._scale
        return float(low), float(high)

    @property
    def margin(self) -> float:
        """The margin's full width, 2 / |w|, in feature space."""
        norm = self.point.squared_norm
        return (
            2 * self._scale / math.sqrt(norm) if norm > 0 else math.inf if norm == 0 else math.nan
        )

    @cached_property
    def expansion(self) -> Expansion:
        """What predicts."""
        gram, weights = self.problem.gram, self.beta
        if gram.is_linear:
            return Expansion(gram.kernel, [], np.empty((1, 0)), self.intercept, self.w[None])
        if self.point.w is not None:
            weights = self.problem.programme.by_row(self.point.w) / self._scale
        rows = np.flatnonzero(weights)
        return Expansion(gram.kernel, gram.vectors(rows), weights[None, rows], self.intercept)

    def decision_function(self, Z: Any) -> Floats:
        """f(z), of shape (m,), for Z of shape (m, d)."""
        X = self.problem.gram.source
        Z = self.problem.kernel.accept(Z)
        if getattr(Z, "ndim", 1) == getattr(X, "ndim", 1) == 2 and Z.shape[1] != X.shape[1]:
            raise ValueError(f"Z has {Z.shape[1]} columns, but X had {X.shape[1]}.")
        return self.expansion(Z)[:, 0]

    def fitted_values(self) -> list[Floats]:
        """Each function of the model at its training rows. A variant has one."""
        return [self.decision_function(self.problem.X)]

    def predict(self, Z: Any) -> Any:
        """Labels, or values in regression, of shape (m,)."""
        self.problem.check_predicts(self.point)
        return self.problem.labels_from(self.decision_function(Z))

    def distance(self, Z: Any) -> Floats:
        """The signed distance f(z) / |w| from the boundary, in feature space, of shape (m,)."""
        return self.decision_function(Z) * self.margin / 2

    def _title(self) -> str:
        return f"{type(self.problem).__name__} solution"

    def _support_rows(self) -> list[tuple[str, object]]:
        return [("support vectors", f"{len(self.support)} of {len(self.beta)}")]

    def _rows(self) -> list[tuple[str, object]]:
        report, certificate = self.report, self.certificate
        return [
            ("status", self.status),
            ("solver", f"{report.solver}, {report.form} ({report.stop}; polish {report.polish})"),
            ("objective", self.objective),
            ("relative gap", f"{certificate.relative_gap:.1e}"),
            ("KKT violation", f"{certificate.kkt_violation:.1e}"),
            *self._support_rows(),
            ("intercept", self.intercept),
            ("margin", self.margin),
        ]
