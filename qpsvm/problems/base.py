"""What every variant shares: declaring, solving, certifying and mapping back."""

from __future__ import annotations

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qpsvm.arrays import Data, Floats
from qpsvm.display import Tabular
from qpsvm.errors import UnsupportedError
from qpsvm.kernels.data import feature_names_of
from qpsvm.kernels.functions import Kernel, as_kernel
from qpsvm.kernels.gram import Gram, own_copy
from qpsvm.problems.checks import as_numbers, as_weights, positive
from qpsvm.problems.solution import Report, Solution
from qpsvm.qp.certificate import Point, Status, assess, certify_sums
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Request, Step, Stop
from qpsvm.qp.sums import kernel_sums
from qpsvm.solvers import get_solver
from qpsvm.solvers.base import Solver

if TYPE_CHECKING:
    from qpsvm.problems.extension import Issued

DEFAULT_TOL = 1e-6
_TRACED_BETAS = 2000  # A trace keeps each step's beta up to this many constraints.


class Problem(Tabular, ABC):
    """An SVM on given data. To add a variant, subclass this and define `reduce`.

    X has shape (n, d), dense or sparse. It may also be a `Gram`, which brings its own kernel and
    lets several problems share prepared data. The kernel defaults to `Linear()`.
    """

    parameters: tuple[str, ...] = ()
    """The names of the variant's own settings, which are attributes."""
    balanced = False
    """Whether the betas always sum to zero, so that the origin may be moved."""
    feature_names: list[str] | None = None
    """The columns of X, if it was a table that named them."""

    def __init__(self, X: Any, kernel: Any = None, sample_weight: Any = None) -> None:
        if isinstance(X, Gram):
            if kernel is not None and as_kernel(kernel) != X.kernel:
                raise ValueError(f"X is a Gram with its own kernel, {X.kernel}. Leave out kernel.")
            self.gram = X
        else:
            self.gram = Gram(kernel, own_copy(kernel, X), self.balanced)
        if 0 in getattr(self.gram.source, "shape", ()):
            raise ValueError("X has no columns.")
        self.sample_weight = as_weights(sample_weight, len(self.gram))
        if names := feature_names_of(X):
            self.feature_names = names

    def __setattr__(self, name: str, value: Any) -> None:
        # The programme, and every solution, would go on speaking of the old value.
        fixed = "programme" in self.__dict__ and name != "feature_names" and name[0] != "_"
        if fixed and hasattr(self, name):
            raise AttributeError(
                f"This problem has been used, so {name} cannot change. Make a new one, as with "
                "problem.with_parameters(C=10)."
            )
        object.__setattr__(self, name, value)

    @abstractmethod
    def reduce(self) -> Programme:
        """The variant as a list of margin constraints."""

    def check_parameters(self) -> None:
        """Raise ValueError if a setting is out of range."""

    def decision_scale(self, point: Point) -> float:
        """The programme's w and b are divided by this to give f."""
        return 1.0

    def labels_from(self, decisions: Floats) -> Any:
        """Predictions from the values of f."""
        return decisions

    def arrange(self, values: Floats) -> Floats:
        """One value a constraint, laid out as one a training row."""
        return self.programme.by_row(values)

    def multipliers(self, beta: Floats) -> Floats:
        """The programme's betas for a model with the weight beta_i on each training row."""
        p = self.programme
        if not p.repeats_rows:
            return beta[p.row]
        return np.where(beta[p.row] * p.sign > 0, beta[p.row], 0.0)

    def check_solvable(self, point: Point | None = None) -> None:
        """Raise if the problem has no solution: called before solving, and with the answer."""

    def check_predicts(self, point: Point) -> None:
        """Raise if the answer's predictions would be rounding noise."""

    def check_variant(self, function: str, need: str) -> None:
        """Raise if this is a declared model, which lacks what the function needs."""

    def current(self) -> Problem:
        """The problem as it stands. Only a declared model can have changed."""
        return self

    def stand_in(self) -> Problem:
        """A problem that takes about as long, and whose rows can be sampled."""
        return self

    def in_units(self, objective: Any) -> Any:
        """Values of the programme's objective as values of the problem's own."""
        return objective

    def describe(self) -> str:
        """The variant, its size and its settings, on one line."""
        settings = "".join(f", {name}={getattr(self, name)}" for name in self.parameters)
        return f"{type(self).__name__}, {len(self.gram):,} rows, {self.kernel}{settings}"

    @cached_property
    def programme(self) -> Programme:
        """The result of `reduce`. From here on, the problem cannot be changed."""
        self.check_parameters()
        return self.reduce()

    @property
    def kernel(self) -> Kernel:
        return self.gram.kernel

    @property
    def X(self) -> Data:
        """The training rows."""
        return self.gram.data()

    def with_parameters(self, **parameters: Any) -> Self:
        """The same data and kernel with other settings, such as `C=10` or `sample_weight=`."""
        if unknown := set(parameters) - {*self.parameters, "sample_weight"}:
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}.")
        other = copy.copy(self)
        for cached in "programme", "_issued":
            vars(other).pop(cached, None)
        vars(other).update(parameters)
        other.sample_weight = as_weights(other.sample_weight, len(self.gram))
        other.check_parameters()
        return other

    def textbook(self, values: Any, squared_norm: Any) -> tuple[Any, list[Any]]:
        """The variant's objective and constraints in CVXPY, as `primal` and `declare` take them.

        `values` is the expression w.phi(x) at the rows whose weight is not zero, with no intercept,
        and `squared_norm` is |w|^2. It says the same as `reduce`, in the same order.
        """
        raise UnsupportedError(
            f"{type(self).__name__} has no text: its primal comes from reduce()."
        )

    def primal(self) -> Any:
        """A `cvxpy.Problem` in w, b and, if there is slack, xi. Its first multiplier is alpha.

        For a non-linear kernel the rows are those of a factor L with K = L L'. A class that has
        its own `reduce` and no `textbook` beside it gets the primal that its programme implies.
        """
        import cvxpy as cp

        from qpsvm.modelling import forms

        forms.check_declarable(self.gram)
        p = self.programme
        features = self.X if self.gram.is_linear else forms.constraint_factor(p)[0]
        if self._depth("textbook") > self._depth("reduce"):
            return self._issue("primal", forms.declare_primal(p, features))
        w = cp.Variable(features.shape[1], name="w")
        values = features[np.flatnonzero(self.sample_weight)] @ w
        return self._issue("primal", cp.Problem(*self.textbook(values, cp.sum_squares(w))))

    def dual(self) -> Any:
        """A `cvxpy.Problem` in alpha. The multiplier of its equality constraint is b."""
        from qpsvm.modelling import forms

        forms.check_declarable(self.gram)
        if self.gram.is_linear:
            return self._issue("dual", forms.declare_dual(self.programme, self.X))
        K = forms.kernel_matrix(self.gram)
        return self._issue("dual", forms.declare_dual(self.programme, K=K))

    def solution_from(self, solved: Any, tol: float = DEFAULT_TOL) -> Solution:
        """The solution held by a solved `primal()` or `dual()`, perhaps extended by the user.

        Keep the original constraints first. The model, `objective` and certificate are those of
        the extended problem. A CVXPY problem from anywhere else is measured against this one.
        """
        from qpsvm.modelling.answers import read_answer
        from qpsvm.problems import extension

        p, tol, issued = (
            self.programme,
            positive(tol, "tol"),
            extension.origin(solved, self._issued),
        )
        beta, w, intercepts = read_answer(p, solved)
        own_text = w is not None and self._depth("textbook") < self._depth("reduce")
        extended = issued is not None and (own_text or not issued.is_whole_of(solved))
        point = assess(p, beta, tol, w, intercept=intercepts if extended or w is not None else None)
        if issued is not None and extended:
            priced = issued.last_constraints(solved, len(intercepts) if w is None else 0)
            own = extension.certify_solved(solved, tol, self.gram.mercer.evidence, priced=priced)
            point = replace(point, certificate=own)
        elif w is None and point.certificate.status is Status.INACCURATE:
            point = certify_sums(p, beta, tol, point.sums, intercepts)
        name, form = solved.solver_stats.solver_name.lower(), "dual" if w is None else "primal"
        point = replace(point, objective=extension.objective_of(solved))
        return Solution(self, point, Report(name, form, point.certificate))

    @cached_property
    def _issued(self) -> list[Issued]:
        """What `primal` and `dual` have handed out."""
        return []

    def _issue(self, form: str, problem: Any, variables: Any = None, source: Any = None) -> Any:
        """Note a CVXPY problem, so that `solution_from` can tell whether it was extended."""
        from qpsvm.problems.extension import Issued

        own = problem.variables()[:1] if variables is None else variables
        self._issued.append(Issued.of(form, problem, own, None if source is self else source))
        return problem

    def solution_at(
        self, beta: Any, intercept: float | None = None, w: Any = None, tol: float = DEFAULT_TOL
    ) -> Solution:
        """Certify the model f(x) = sum(beta_i K(x_i, x)) + intercept, from wherever it came.

        beta has shape (n,). A linear model may bring its own w, of shape (d,).
        """
        p, beta = self.programme, as_numbers(beta, len(self.gram), "beta")
        if beta[self.sample_weight == 0].any():
            raise ValueError("beta is not zero on a row whose weight is zero.")
        multipliers = self.multipliers(beta)
        size = np.abs(beta).sum()
        scale = float(np.abs(p.by_row(multipliers)).sum() / size) if size else 1.0
        if intercept is not None and self.gram.origin is not None:
            intercept += float((self.gram.features.T @ beta if w is None else w) @ self.gram.origin)
        if w is not None and not self.gram.is_linear:
            raise ValueError("Only a linear kernel has a w. Give beta and the intercept alone.")
        w = None if w is None else scale * np.asarray(w, float)
        point = assess(
            p, multipliers, tol, w, None, None if intercept is None else scale * intercept
        )
        return Solution(self, point, Report("given", "dual", point.certificate))

    def solve(
        self,
        solver: str | Solver = "auto",
        *,
        form: str | None = None,
        tol: float = DEFAULT_TOL,
        polish: bool = True,
        start: Solution | Floats | None = None,
        max_iter: int | None = None,
        time_limit: float | None = None,
        callback: Callable[[Step], object] | None = None,
        trace: bool = False,
        cache_size: float = 1000,
        shrinking: bool = True,
        recompute: bool = True,
    ) -> Solution:
        """Solve, certify and polish.

        Args:
            solver: A name from `qpsvm.solvers.NAMES` or CVXPY's, or a solver object.
            form: "primal" or "dual". By default, the one that suits the solver.
            tol: The largest KKT violation allowed.
            polish: Whether to refine the answer by active set. A run that a limit or the callback
                cut short is left as it is.
            start: A solution of a related problem, or its `beta` of shape (n,), to start from.
            max_iter: A limit on the solver's own iterations.
            time_limit: Seconds after which the solver stops at its next step.
            callback: Called with each `Step`; returning True stops the solver.
            trace: Whether to keep the steps, as `solution.trace`.
            cache_size: Megabytes of kernel values that the solver may keep.
            shrinking: Whether the solver may set aside rows that seem settled.
            recompute: If False, the certificate reuses the kernel sums of qpsvm's own solvers where
                a bound on their rounding allows it, which saves a pass over the data.

        Raises:
            UnsupportedError: For a form or an option that the solver does not have.
        """
        started, solver, p = time.perf_counter(), get_solver(solver), self.programme
        form = solver.preferred_form(p) if form is None else form
        given = {"start": start, "max_iter": max_iter, "time_limit": time_limit}
        solver.check_request(form, given | {"callback": callback, "trace": trace or None})
        if p.coupling is not None and not solver.takes_coupling:
            raise UnsupportedError(
                f"Solver {solver.name!r} cannot take this model: it needs each constraint to have "
                "one intercept, and here variables are shared otherwise. Use solver 'auto'."
            )
        self._check_declarations(form if "primal" in solver.forms else None)
        steps: list[Step] = []

        def watch(step: Step) -> object:
            step = replace(step, kernel_evaluations=step.kernel_evaluations - evaluations)
            if trace:
                steps.append(step if len(p) <= _TRACED_BETAS else replace(step, beta=None))
            return callback is not None and callback(step)

        request = Request(
            positive(tol, "tol"),
            form,
            None if start is None else self._start(start),
            None if max_iter is None else math.ceil(positive(max_iter, "max_iter")),
            math.inf if time_limit is None else started + positive(time_limit, "time_limit"),
            watch if trace or callback is not None else None,
            positive(cache_size, "cache_size"),
            bool(shrinking),
            _coupled_start(p, start),
        )
        self.check_solvable()
        evaluations = self.gram.evaluations
        answer = solver.solve(p, request)
        solved, evaluations = time.perf_counter(), self.gram.evaluations - evaluations
        reused = not recompute and type(solver).__module__.startswith("qpsvm.")
        values, errors = (answer.values, answer.errors) if reused else (None, None)
        sums = kernel_sums(p, answer.beta, answer.w, values, errors)
        point = certify_sums(p, answer.beta, tol, sums, z=answer.z)
        own, certified = point.certificate, time.perf_counter()

        outcome = "off"
        cut_short = answer.stop in (Stop.TIME, Stop.CALLBACK) or (
            answer.stop is Stop.ITERATIONS and max_iter is not None
        )
        if polish and cut_short:
            outcome = "skipped: stopped early"
        elif polish:
            from qpsvm.solvers.polish import polish as polished

            allowance = min(max(1.0, 2 * (solved - started)), (request.deadline - certified) / 3)
            point, outcome = polished(p, point, tol, allowance)
        if not cut_short:
            self.check_solvable(point)
        report = Report(
            answer.method or solver.name, form, own, answer.stop, outcome, answer.iterations,
            evaluations, answer.build_seconds, solved - started - answer.build_seconds,
            certified - solved, time.perf_counter() - certified if polish else 0.0, cut_short,
        )  # fmt: skip
        return Solution(self, point, report, steps)

    def _check_declarations(self, form: str | None) -> None:
        """Refuse to ignore a subclass's own `primal` or `dual`: solvers see only `reduce`.

        One that comes with its own `reduce` is refused only to a solver that declares that `form`.
        """
        for name in "primal", "dual", "textbook":
            if getattr(type(self), name).__module__.startswith("qpsvm."):
                continue
            declares = "primal" if name == "textbook" else name
            own, reduction = self._depth(name), self._depth("reduce")
            if own < reduction or name == form:
                raise UnsupportedError(
                    f"{type(self).__name__} has its own {name}(), which solve() would ignore: "
                    f"solvers work from reduce(). Solve {declares}() with CVXPY, and pass it to "
                    "solution_from()."
                )

    def _depth(self, method: str) -> int:
        """How many classes up a method is defined."""
        return [method in vars(c) for c in type(self).__mro__].index(True)

    def _start(self, start: Solution | Floats) -> Floats:
        beta = start.beta if isinstance(start, Solution) else start
        return self.programme.feasible(self.multipliers(as_numbers(beta, len(self.gram), "start")))

    def _rows(self) -> list[tuple[str, object]]:
        settings = [(name, getattr(self, name)) for name in self.parameters]
        return [("rows", len(self.gram)), ("kernel", self.kernel), *settings]


def _coupled_start(p: Programme, start: Solution | Floats | None) -> Floats | None:
    z = getattr(getattr(start, "point", None), "z", None)
    return z if z is not None and p.coupling is not None and z.shape == p.coupling.q.shape else None


def require_problem(given: object, function: str) -> None:
    """Refuse data or an estimator in the place of a problem."""
    if not isinstance(given, Problem):
        raise TypeError(
            f"{function} takes one problem, such as qpsvm.SoftMargin(X, y), "
            f"not {type(given).__name__}."
        )
