"""A user's model as it was written: checked, with its functions' points gathered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Data, Floats, Indices
from qpsvm.kernels.cholesky import full_factor
from qpsvm.kernels.data import count, dense, is_matrix, is_sparse, originals, same_rows, stack
from qpsvm.kernels.expansion import Expansion
from qpsvm.kernels.functions import Precomputed
from qpsvm.kernels.gram import Gram
from qpsvm.modelling.checks import (
    check_convex,
    check_depth,
    check_labels,
    check_numbers,
    check_shapes,
)
from qpsvm.modelling.expressions import Readable, evaluate, nodes, quote, rewriter
from qpsvm.modelling.forms import check_declarable
from qpsvm.modelling.function import Function, Length, Part, Values, Weights


class Points:
    """All the points at which a model looks at one function, each set once."""

    def __init__(self, function: Function, calls: list[Values]) -> None:
        self.function, self._spans = function, {}
        sets: list[Data] = []
        total, alike = 0, defaultdict[Any, list[tuple[Data, int]]](list)
        for call in calls:
            known = alike[_fingerprint(call.points)]
            first = next((first for X, first in known if _same(X, call.points)), total)
            if first == total:
                sets.append(call.points)
                known.append((call.points, first))
                total += count(call.points)
            self._spans[call] = first + np.arange(count(call.points))
        if isinstance(function.kernel, Precomputed) and len(sets) > 1:
            raise ValueError(
                f"With a precomputed kernel, call {function.name} once on the square matrix of all "
                "the points, and index the result."
            )
        self.sets = len(sets)
        self.X = stack(sets) if sets else np.zeros((1, function.columns or 0))
        if len(sets) > 1 and is_matrix(self.X):  # As in f(X[i]) - f(X[j]), sets can share rows.
            self._drop_repeats(after=count(sets[0]))

    def _drop_repeats(self, after: int) -> None:
        """Keep the first set whole, and of the others only the rows that are new."""
        every = np.arange(count(self.X))
        _, first, same = np.unique(originals(self.X, every), return_index=True, return_inverse=True)
        stands_for = np.where(every < after, every, first[same])
        kept, place = np.unique(stands_for, return_inverse=True)
        self._spans = {call: place[span] for call, span in self._spans.items()}
        self.X = self.X[kept]

    def __len__(self) -> int:
        return count(self.X)

    def of(self, call: Values) -> Indices | None:
        """The positions of a call's points, or None if it is not part of the model."""
        return self._spans.get(call)

    @cached_property
    def gram(self) -> Gram:
        return Gram(self.function.kernel, self.X)

    def expansion(self, weights: Floats, w: Floats | None = None) -> Expansion:
        """w.phi(x) for weights of shape (outputs, points), or for a linear function's own w."""
        used, kernel = np.flatnonzero(weights.any(axis=0)), self.function.kernel
        vectors = used if isinstance(kernel, Precomputed) else self.gram.data(used)
        return Expansion(kernel, vectors, weights[:, used], 0.0, w)


class Fit(NamedTuple):
    """One function, found."""

    weights: Floats
    """Of shape (outputs, points): f(x) = sum(weights K(point, x)) + b, unless w is given."""
    w: Floats | None
    """A linear function's w, of shape (outputs, d)."""
    squared_norm: float
    values: Floats | None = None
    """w.phi at its points, of shape (points, outputs), if that is known already."""


@dataclass(eq=False)
class Assignment:
    """A value for each unknown of a declaration."""

    declaration: Declaration
    fits: dict[Function, Fit]
    variables: dict[int, Floats]
    """By the variable's id. The intercepts are among them."""
    _expansions: dict[Function, Expansion] = field(default_factory=dict, repr=False)

    def __call__(self, expression: Any) -> Any:
        """The value of any expression in these unknowns, also at new points."""
        return evaluate(expression, self._known)

    def intercept(self, function: Function) -> Floats:
        """b, of shape (outputs,)."""
        return np.zeros(function.outputs) + self.variables.get(getattr(function.b, "id", -1), 0.0)

    def expansion(self, function: Function) -> Expansion:
        """What predicts for this function."""
        if function not in self._expansions:
            fit = self.fits[function]
            expansion = self.declaration.points[function].expansion(fit.weights, fit.w)
            expansion.intercepts = self.intercept(function)
            self._expansions[function] = expansion
        return self._expansions[function]

    def at_points(self, function: Function) -> Floats:
        """f at all its points, of shape (points, outputs)."""
        fit, b = self.fits[function], self.intercept(function)
        if (values := fit.values) is None:
            values = self.expansion(function)(self.declaration.points[function].X) - b
            self.fits[function] = fit._replace(values=values)
        return np.asarray(values + b)

    def _known(self, node: Any) -> Any:
        function = getattr(node, "function", None)
        if function not in self.fits and getattr(node, "id", None) not in self.variables:
            raise ValueError(f"{quote(node)} is not part of the problem that was solved.")
        if function is None:
            return self.variables[node.id]
        if isinstance(node, Length):
            return np.sqrt([max(self.fits[function].squared_norm, 0.0)])
        if isinstance(node, Weights):
            return np.transpose(self.fits[function].w).reshape(node.shape)  # type: ignore[arg-type]
        at = self.declaration.points[function].of(node)
        found = (
            self.expansion(function)(node.points) if at is None else self.at_points(function)[at]
        )
        return found.reshape(node.shape)


class Declaration:
    """An objective and constraints over `Function`s and ordinary CVXPY variables."""

    def __init__(self, objective: Any, constraints: Iterable[Any] | Any = ()) -> None:
        if not isinstance(objective, cp.Minimize | cp.Maximize):
            raise TypeError(
                f"The objective must be cp.Minimize(...), not {type(objective).__name__}."
            )
        several = isinstance(constraints, Iterable) and not isinstance(constraints, cp.Expression)
        given: list[Any] = (
            list(constraints) if several else [constraints] * (constraints is not None)
        )
        for number, constraint in enumerate(given):
            if not isinstance(constraint, cp.Constraint):
                hint = " Neither of its sides has an unknown." * isinstance(
                    constraint, bool | np.bool_ | np.ndarray
                )
                raise TypeError(
                    f"constraints[{number}] is of type {type(constraint).__name__}, not a CVXPY "
                    f"constraint.{hint}"
                )
        self.objective, self.constraints = objective, list({id(c): c for c in given}.values())
        self.sense = 1.0 if isinstance(objective, cp.Minimize) else -1.0
        every = list(nodes(objective, *self.constraints))
        parts = [node for node in every if isinstance(node, Part)]
        self.functions = sorted({part.function for part in parts}, key=lambda f: f.handle.id)
        """In the order in which they were made. The first is the one that predicts."""
        if not self.functions:
            raise ValueError("The model has no qpsvm.Function. Solve it as a cp.Problem.")
        intercepts = [f.b for f in self.functions if f.intercept]
        own = [node for node in every if isinstance(node, cp.Variable)]
        self.variables = list({v.id: v for v in intercepts + own}.values())
        check_depth(every)
        roots = objective, *self.constraints
        self.parameters = list({p.id: p for root in roots for p in root.parameters()}.values())
        for parameter in self.parameters:
            if parameter.value is None:
                raise ValueError(f"The parameter {parameter.name()} has no value.")
        for node in every:
            check_shapes(node)
            check_numbers(node)
            check_labels(node)
        for root in roots:
            check_convex(root, self.describe)
        self.points: dict[Function, Points] = {}
        for f in self.functions:
            kinds = [part for part in parts if part.function is f]
            _check_function(f, {type(part) for part in kinds})
            self.points[f] = Points(f, [part for part in kinds if isinstance(part, Values)])

    def describe(self, part: Any) -> str:
        """A constraint or a term of the objective, for a message."""
        number = next((k for k, c in enumerate(self.constraints) if c is part), None)
        return quote(part) if number is None else f"constraints[{number}], {quote(part)}"

    def violation(self, assignment: Assignment) -> list[Floats]:
        """How far each constraint is missed, entry by entry, by CVXPY's own arithmetic."""
        known = ([cp.Constant(assignment(side)) for side in c.args] for c in self.constraints)
        copies = (c.copy(args) for c, args in zip(self.constraints, known, strict=True))
        return [np.abs(copy.residual) for copy in copies]  # Some versions give it a sign.

    def on_features(self) -> Explicit:
        """The same text as a plain CVXPY problem, with each kernel replaced by a factor of K."""
        features, weights = {}, {}
        pivots: dict[Function, Indices | None] = {}
        for f, points in self.points.items():
            check_declarable(points.gram)
            features[f], pivots[f] = (points.X, None) if f.is_linear else full_factor(points.gram)
            weights[f] = cp.Variable((features[f].shape[1], *f.shape), name=f.handle.name())

        def explicit(node: Any) -> Any:
            if not isinstance(node, Part):
                return None
            f, w = node.function, weights[node.function]
            if not isinstance(node, Values):
                return cp.vec(w, order="F") if isinstance(node, Length) and f.shape else w
            values = cp.Constant(features[f][self.points[f].of(node)], name="X") @ w
            if not f.intercept:
                return values
            return values + (cp.outer(np.ones(node.shape[0]), f.b) if f.shape else f.b)

        rewrite = rewriter(explicit)
        problem = Readable(rewrite(self.objective), [rewrite(c) for c in self.constraints])
        return Explicit(self, problem, weights, features, pivots)

    def __deepcopy__(self, memo: dict[int, Any]) -> Declaration:
        """A copy of a problem or a solution still speaks of the user's own expressions."""
        shared = *self.functions, *nodes(self.objective, *self.constraints)
        memo.update({id(each): each for each in shared})
        return self


class Explicit(NamedTuple):
    """A declaration on explicit features. Its constraints are in the user's order."""

    declaration: Declaration
    problem: Any
    weights: dict[Function, Any]
    """Each function's variable w."""
    features: dict[Function, Any]
    pivots: dict[Function, Indices | None]

    def assignment(self, values: dict[int, Any]) -> Assignment:
        """The model for these values of the problem's variables, by id. Those missing are zero."""
        fits = {}
        for f, variable in self.weights.items():
            points, pivots = self.declaration.points[f], self.pivots[f]
            w = np.reshape(values.get(variable.id, np.zeros(variable.shape)), (-1, f.outputs))
            weights = np.zeros((len(points), f.outputs))
            if pivots is None:
                fits[f] = Fit(weights.T, w.T, float(np.square(w).sum()))
                continue
            # w = L[pivots]' weights. The model is then judged on K itself, not on its factor.
            rank = len(pivots)
            weights[pivots] = np.linalg.solve(self.features[f][pivots, :rank].T, w[:rank])
            at_points = points.expansion(weights.T)(points.X)
            fits[f] = Fit(weights.T, None, float((weights * at_points).sum()), at_points)
        own = {v.id: values.get(v.id, np.zeros(v.shape)) for v in self.declaration.variables}
        return Assignment(self.declaration, fits, {k: dense(v) for k, v in own.items()})


def _check_function(f: Function, kinds: set[type]) -> None:
    if not kinds & {Values, Weights}:
        raise ValueError(
            f"The model never looks at {f.name} at any point: it needs a loss or a constraint on "
            f"{f.name}(X)."
        )
    if Length not in kinds and not f.is_linear:
        raise ValueError(
            f"With the kernel {f.kernel}, the model needs a term in {f.name}.squared_norm or "
            f"{f.name}.norm. Without one, nothing says what {f.name} is between the points."
        )


def _fingerprint(X: Data) -> tuple[int, bytes]:
    """Equal for equal sets of points."""
    values = (X.data if is_sparse(X) else X[0]) if is_matrix(X) else np.empty(0)
    return count(X), values[:64].tobytes()


def _same(X: Data, Z: Data) -> bool:
    """Whether two calls' points are one set: the same rows, stored in the same way."""
    tables = is_matrix(X) and is_matrix(Z) and is_sparse(X) == is_sparse(Z)
    lists = isinstance(X, list) and isinstance(Z, list)
    return X is Z or ((tables or lists) and same_rows(X, Z))
