"""A task whose problem comes from the user's code, which may look at any points with any kernel."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qpsvm.arrays import Data, Floats, Indices
from qpsvm.errors import UnsupportedError
from qpsvm.estimators.formulation import Signature
from qpsvm.estimators.tasks import Machine, Task
from qpsvm.kernels import Precomputed
from qpsvm.kernels.data import (
    as_csr,
    count,
    dense,
    is_matrix,
    is_sparse,
    originals,
    same_rows,
    stack,
    take,
)
from qpsvm.problems import Problem, Solution

_MOST_ROWS, _MOST_GROWTH = 20_000, 10  # Repeating rows may go up to the larger of these limits.


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulatedTask(Task):
    """`declare` is a formulation, and gets plain rows. `targets` are as it should see them."""

    arguments: dict[str, Any]
    arrays: dict[str, Any] = field(default_factory=dict)
    """Further arguments, with one entry for every row of the Gram."""
    shape: tuple[int, ...] | None = None
    """What a classifier needs f to be at one point: () or (classes,)."""

    def problem(self, K: Floats | None = None) -> Problem:
        signature, at = Signature(self.declare), self._positions()
        rows = self.rows[at]
        arrays = {name: take(values, rows) for name, values in self.arrays.items()}
        if signature.takes_weights:
            arrays["sample_weight"] = self.weights[rows]
        problem = self.declare(self._data(rows), self.targets[at], **self.arguments, **arrays)
        if not isinstance(problem, Problem):
            raise TypeError(
                f"{signature.name} must return a problem, from qpsvm.declare or such as "
                f"qpsvm.SoftMargin(X, y), not {type(problem).__module__}.{type(problem).__name__}."
            )
        fault = self._fault_in_points(problem, rows) or self._fault_in_outputs(problem)
        if fault := fault or _fault_in_company(problem):
            raise UnsupportedError(f"The first function of {signature.name} {fault}")
        return problem

    def machine(self, solution: Solution, keep_w: bool, tol: float) -> Machine:
        """The first function, with its weights moved from the problem's points to the rows."""
        problem, report = solution.problem, solution.report
        if hasattr(problem, "declaration"):
            w = solution.w.T if problem.declaration.functions[0].is_linear else None
            # A linear model that was solved for w has no weights on its points.
            none = np.zeros((0, *np.shape(solution.intercept)))
            beta = solution.beta if w is None else getattr(solution, "beta", none)
            found = Machine(
                beta.T, solution.intercept, w, solution.certificate, report.iterations, report.stop
            )
        else:
            found = Machine.of(solution, problem.gram.is_linear, tol)
        used = np.flatnonzero(np.atleast_2d(found.beta).any(axis=0))
        at = self._locate(problem.X, used)
        others, n = used[at < 0], len(self.rows)
        at[at < 0] = n + np.arange(len(others))
        beta = np.zeros((n + len(others), *found.beta.shape[:-1]))
        np.add.at(beta, at, found.beta.T[used])
        points = self._stored_alike(take(problem.X, others)) if len(others) else None
        kernel = None if problem.kernel == self.gram.kernel else problem.kernel
        return replace(found, beta=beta.T, points=points, kernel=kernel)

    def _positions(self) -> Indices:
        """The formulation's rows, as positions in `rows`: repeated, if it takes no weights."""
        every = np.arange(len(self.rows))
        if Signature(self.declare).takes_weights:
            return every
        return every.repeat(self.weights[self.rows].round().astype(np.intp))

    def _data(self, rows: Indices) -> Data:
        if isinstance(self.gram.kernel, Precomputed):
            return self.gram.source[np.ix_(rows, rows)]
        return self.gram.data(rows)

    def _stored_alike(self, points: Data) -> Data:
        if not is_matrix(points):
            return points
        return as_csr(points) if is_sparse(self.gram.source) else dense(points)

    def _locate(self, points: Data, used: Indices) -> Indices:
        """The position in `rows` of each of points[used], or -1 if it is no training row."""
        at = self._positions()
        if isinstance(self.gram.kernel, Precomputed):
            return at[used]
        given = self._data(self.rows[at])
        if same_rows(given, points):
            return at[used]
        if not (is_matrix(given) and len(used)):
            return np.full(len(used), -1)
        both = stack([given, self._stored_alike(take(points, used))])
        original = originals(both, np.arange(count(both)))
        position = np.full(count(both), -1)
        position[original[: len(at)]] = at
        return position[original[len(at) :]]

    def _fault_in_points(self, problem: Problem, rows: Indices) -> str:
        """Why the function could not be evaluated at new rows like those of X."""
        X, points = self.gram.source, problem.X
        given, own = (isinstance(k, Precomputed) for k in (self.gram.kernel, problem.kernel))
        if given:
            K = self._data(rows)
            # A changed diagonal, as in K + I / C, leaves K(z, x) for a new row z as it is.
            if own and points.shape == K.shape:
                np.fill_diagonal(K, points.diagonal())
                if np.array_equal(K, points):
                    return ""
            return (
                "is not on the precomputed matrix that it was given, so new rows would not match "
                "it. Use Function(kernel), call it on the whole matrix, and index the result."
            )
        if own:
            return "has a precomputed kernel, unknown at new rows. Use Function(kernel) on X."
        if is_matrix(X) != is_matrix(points):
            return "takes another kind of rows than X has. Convert X in a pipeline instead."
        if is_matrix(X) and points.shape[1] != X.shape[1]:
            return (
                f"takes {points.shape[1]} columns, and X has {X.shape[1]}, so it cannot predict "
                "for new rows. Select or make the columns in a pipeline, or in the kernel."
            )
        return ""

    def _fault_in_outputs(self, problem: Any) -> str:
        shape = problem.declaration.functions[0].shape if hasattr(problem, "declaration") else ()
        if self.shape is None or shape == self.shape:
            return ""
        has = f"has outputs={shape[0]}" if shape else "has one value"
        if self.shape:
            return f"{has}, but multiclass='joint' needs one a class: outputs={self.shape[0]}."
        return f"{has}. For one output a class use multiclass='joint'; else leave out outputs."


def _fault_in_company(problem: Any) -> str:
    """Another function of the same rows, as in f(X) + g(X), is part of the model too."""
    if not hasattr(problem, "declaration"):
        return ""
    first, *others = problem.declaration.points.values()
    for other in others:
        X, Z = first.X, other.X
        if is_matrix(X) and is_matrix(Z) and X.shape[1] == Z.shape[1]:
            original = originals(stack([X, Z]), np.arange(count(X) + count(Z)))
            if np.isin(original[count(X) :], original[: count(X)]).all():
                return (
                    f"would predict alone, but {other.function.name} looks at the same rows. For "
                    "their sum, use one function with a sum of kernels; for several, use outputs=k."
                )
    return ""


def check_repeatable(weights: Floats, name: str) -> None:
    """Refuse row weights that repeated rows cannot stand for."""
    remedy = f"Give {name} a sample_weight argument, and use it in the loss."
    if len(uneven := np.flatnonzero(np.abs(weights - weights.round()) > 1e-12 * weights)):
        raise UnsupportedError(
            f"{name} takes no sample_weight, so rows are repeated, and sample_weight times "
            f"class_weight must be whole numbers; row {uneven[0]} has {weights[uneven[0]]:g}. "
            + remedy
        )
    if weights.sum() > max(_MOST_ROWS, _MOST_GROWTH * len(weights)):
        raise UnsupportedError(
            f"{name} takes no sample_weight, and repeating rows by their weights would make "
            f"{weights.sum():,.0f} of them. " + remedy
        )
