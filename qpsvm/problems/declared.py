"""A model written in CVXPY, as a `Problem`: what its two routes share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from qpsvm.arrays import Data, Floats
from qpsvm.errors import UnsupportedError
from qpsvm.kernels.functions import Kernel
from qpsvm.modelling.declaration import Assignment, Declaration, Explicit
from qpsvm.modelling.expressions import quote
from qpsvm.problems import extension
from qpsvm.problems.base import DEFAULT_TOL, Problem
from qpsvm.problems.checks import positive
from qpsvm.problems.declared_solution import DeclaredSolution
from qpsvm.problems.solution import Report
from qpsvm.problems.stand_in import StandIn, hinge_on


class Declared(Problem):
    """What `declare` returns, on either route. `X` and `kernel` are those of its first function."""

    route: str
    """Either "native" or "conic"."""
    route_reason = ""
    """On the conic route, the term that caused it."""
    redeclare: Callable[[Any, Any], Declared]
    """`declare` itself."""

    def __init__(self, declaration: Declaration, gram: Any) -> None:
        self.declaration = declaration
        self.objective, self.constraints = declaration.objective, list(declaration.constraints)
        self._parameters = [np.copy(each.value) for each in declaration.parameters]
        super().__init__(gram)

    @property
    def kernel(self) -> Kernel:
        return self.declaration.functions[0].kernel

    @property
    def X(self) -> Data:
        """All the points at which the model looks at its first function."""
        return self.declaration.points[self.declaration.functions[0]].X

    def primal(self) -> Any:
        """The model's own text as a `cvxpy.Problem`, with f(X) = X w + b.

        For a non-linear kernel, X is a factor L with K = L L'.
        """
        current = self.current()
        explicit = current.on_features()
        return self._issue("primal", explicit.problem, list(explicit.weights.values()), current)

    def solution_from(self, solved: Any, tol: float = DEFAULT_TOL) -> DeclaredSolution:
        """The solution held by a solved `primal()` or `dual()`, perhaps extended by the user.

        The model, `objective` and certificate are those of the extended problem. `value` and
        `multiplier` also take the variables and constraints that were added.
        """
        tol, issued = positive(tol, "tol"), extension.origin(solved, self._issued)
        if issued is None:
            raise ValueError("Expected this problem's own primal() or dual(), solved.")
        source, values = issued.source or self, extension.values_of(solved)
        own, priced = [values[key] for key in issued.variables], []
        added = {c.id: c.dual_value for c in solved.constraints}
        if issued.form == "primal":  # Its constraints have the ids of the user's.
            explicit, multipliers = source.on_features(), {}
            weights = {w.id: value for w, value in zip(explicit.weights.values(), own, strict=True)}
            assignment = explicit.assignment(values | weights)
        else:
            if not added.keys() >= set(issued.constraints):
                raise ValueError("An extended dual() must keep all its constraints.")
            by_id = {c.id: c for c in solved.constraints}
            assignment, multipliers, priced = source._from_dual(
                own, [by_id[key] for key in issued.constraints], tol
            )
        assignment.variables = values | assignment.variables
        sense, mercer = self.declaration.sense, self.mercer
        certificate = extension.certify_solved(solved, tol, mercer, sense, priced)
        report = Report(solved.solver_stats.solver_name.lower(), issued.form, certificate)
        return DeclaredSolution(
            source, None, report,  # type: ignore[arg-type]
            assignment=assignment, multipliers=multipliers | added, own_certificate=certificate,
            own_objective=extension.objective_of(solved),
        )  # fmt: skip

    @abstractmethod
    def _from_dual(
        self, values: list[Floats], constraints: list[Any], tol: float
    ) -> tuple[Assignment, dict[int, Any], list[Any]]:
        """The model and its constraints' multipliers, from `dual()`'s values and constraints.

        Also the equalities whose multipliers became part of the model, and are yet to be certified.
        """

    def on_features(self) -> Explicit:
        """`primal()`, with what maps its variables back to the model."""
        return self.declaration.on_features()

    @property
    def mercer(self) -> str:
        """The weakest of the reasons why its kernel matrices are positive semidefinite."""
        reasons = {points.gram.mercer.evidence for points in self.declaration.points.values()}
        return next(r for r in ("no", "unchecked", "vouched", "matrix", "theory") if r in reasons)

    def with_parameters(self, **parameters: Any) -> Any:
        raise UnsupportedError("A declared model has no settings of its own. Declare it again.")

    def solution_at(self, *_: Any, **__: Any) -> Any:
        raise UnsupportedError("For a declared model, use solution_from on its primal() or dual().")

    def current(self) -> Declared:
        """This problem, or a new one if a `cvxpy.Parameter` in it has changed its value."""
        pairs = zip(self._parameters, self.declaration.parameters, strict=True)
        if all(np.array_equal(old, each.value) for old, each in pairs):
            return self
        return self.redeclare(self.objective, self.constraints)

    def publish(self, assignment: Assignment) -> None:
        """Give the user's variables their values, as CVXPY would."""
        for variable in self.declaration.variables:
            variable.project_and_assign(assignment.variables[variable.id])

    def check_variant(self, function: str, need: str) -> None:
        raise UnsupportedError(f"{function} does not take a declared model: {need}.")

    def stand_in(self) -> Problem:
        if self.route == "native":
            return StandIn(self.programme)
        points = self.declaration.points.items()
        return StandIn(hinge_on([(own.gram, f.outputs) for f, own in points]))

    def describe(self) -> str:
        points = self.declaration.points.items()
        functions = (f"{f.name} = {f!r} at {len(own):,} points" for f, own in points)
        return f"Declared model, {self.route} route, {', '.join(functions)}"

    def _title(self) -> str:
        return "Declared model"

    def _rows(self) -> list[tuple[str, object]]:
        points = self.declaration.points.items()
        return [
            ("objective", quote(self.objective)),
            *(("subject to", quote(constraint)) for constraint in self.constraints),
            *((f.name, f"{f!r} at {len(own):,} points") for f, own in points),
            ("route", f"{self.route}: {self.route_reason}".removesuffix(": ")),
        ]
