"""Classifier and Regressor, which make an estimator of any formulation."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from qpsvm.arrays import Data, Floats
from qpsvm.errors import UnsupportedError
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import BaseSVC
from qpsvm.estimators.formulated import FormulatedTask, check_repeatable
from qpsvm.estimators.formulation import REQUIRED, Signature, name_of, takes_gram
from qpsvm.estimators.inputs import read_row_array, read_several_targets
from qpsvm.estimators.model import Model, assemble
from qpsvm.estimators.parameters import WRAPPER_RULES
from qpsvm.estimators.regressors import BaseSVR
from qpsvm.estimators.settings import HasSettings
from qpsvm.estimators.tasks import Declare, Machine, Scheme, Task, Tasks, class_tasks, single_task
from qpsvm.estimators.training import Run
from qpsvm.kernels import Kernel, Precomputed, as_kernel
from qpsvm.kernels.functions import is_built_in
from qpsvm.kernels.gram import Gram
from qpsvm.problems.classification import Classification
from qpsvm.solvers.base import Solver


class Wrapper(HasSettings, BaseSVM):
    """An estimator whose problems come from a formulation."""

    warm_start, shrinking = False, True
    _rules: ClassVar[dict[str, Any]] = WRAPPER_RULES

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **arrays: Any) -> Self:
        """Fit to X of shape (n, d), or (n, n) for a precomputed kernel, and y of n rows.

        `sample_weight` goes to a formulation that takes it. For another, rows are repeated, and
        weights must be whole numbers. `arrays`, such as `z=z`, have one entry a row, and go to
        the formulation by name, cut to the rows of each problem.
        """
        self._arguments(arrays)  # Refuses before a loaded model is discarded.
        return self._fit(X, y, sample_weight, **arrays)

    @property
    def _balanced(self) -> bool:  # type: ignore[override]
        return takes_gram(self.formulation) and bool(self.formulation.balanced)

    @property
    def runs_user_code(self) -> bool:
        return not takes_gram(self.formulation)

    def input_kernel(self, fitting: bool = True) -> Any:
        kernel = self._kernel() if fitting else self.model_.kernel
        if isinstance(kernel, Precomputed):
            return "precomputed"
        terms = kernel.terms() if isinstance(kernel, Kernel) else [kernel]
        return "linear" if kernel is None or all(map(is_built_in, terms)) else kernel

    def kernel_for(self, X: Data, sample_weight: Floats) -> Kernel:
        return as_kernel(self._kernel())

    def run(self) -> Run:
        return replace(super().run(), polishes_small=True)

    def _declare(self) -> Declare:
        return self.formulation  # type: ignore[no-any-return]

    def _formulated(
        self, tasks: Tasks, arrays: dict[str, Any], shape: tuple[int, ...] | None
    ) -> Tasks:
        """The tasks, each with the formulation's arguments. f must have this `shape`, if any."""
        signature, arguments, gram = (
            Signature(self.formulation),
            self._arguments(arrays),
            tasks.gram,
        )
        if not (self.runs_user_code or arrays or shape):
            declare = partial(self.formulation, **arguments)
            return replace(tasks, items=[replace(task, declare=declare) for task in tasks])
        if self.kernel is not None or signature.kernel is REQUIRED:
            arguments["kernel"] = gram.kernel
        if not signature.takes_weights:
            check_repeatable(tasks.items[0].weights, signature.name)
        arrays = {name: read_row_array(each, len(gram), name) for name, each in arrays.items()}
        items: list[Task] = [
            FormulatedTask(**vars(task), arguments=arguments, arrays=arrays, shape=shape)
            for task in tasks
        ]
        return replace(tasks, items=items, shares_gram=False)


class Classifier(Wrapper, BaseSVC):
    """A classifier from any formulation: a callable `(X, y, kernel=, **settings)` -> `Problem`.

    The formulation may call `qpsvm.declare`, or be a class such as `SoftMargin`. Its first
    `Function` predicts. Its settings are parameters of the estimator, and so is `kernel__gamma`.

    Args:
        kernel: A `Kernel` or a callable; by default the formulation's own default, or `Linear()`.
        multiclass: "ovo" and "ovr" pass y as -1 and +1, for each pair of classes or each class.
            "joint" passes class numbers from 0, once, and predicts the largest output.
        settings: The formulation's, such as `C=10`.

    The other parameters and the attributes are those of `SVC`.
    """

    probability = False

    def __init__(
        self,
        formulation: Any,
        kernel: Any = None,
        *,
        multiclass: Scheme = "ovo",
        solver: str | Solver = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        cache_size: float = 200,
        verbose: bool | int = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        **settings: Any,
    ) -> None:
        self._keep(locals())

    def tasks(self, gram: Gram, y: Any, sample_weight: Floats, **arrays: Any) -> Tasks:
        labels, weights = self._labels(y, sample_weight)
        if self.multiclass != "joint":
            tasks = class_tasks(self._declare(), gram, labels, weights, self.multiclass)
            signed = [replace(task, targets=np.where(task.targets, 1.0, -1.0)) for task in tasks]
            return self._formulated(replace(tasks, items=signed), arrays, ())
        # The formulation sees only the classes that have weight, numbered without gaps.
        present = labels.totals > 0
        rows, k = np.flatnonzero(present[labels.codes]), int(present.sum())
        numbers = (present.cumsum() - 1)[labels.codes[rows]]
        task = Task(self._declare(), gram, rows, numbers, weights, 1.0 if k == 1 else None)
        return self._formulated(Tasks(gram, [task], "joint", labels), arrays, (k,))

    def finish(self, tasks: Tasks, machines: list[Machine], weights: Floats, run: Run) -> Model:
        model = assemble(tasks, machines)
        if tasks.scheme != "joint":
            return model
        k = len(model.classes)
        # Each class's function, from the outputs. Two classes have the single f_1 - f_0.
        mix = np.eye(k) if model.absent is None else np.eye(k)[:, ~model.absent]
        mix = mix[1:] - mix[:1] if k == 2 else mix
        return replace(
            model, scheme="single" if k == 2 else "joint", coefficients=mix @ model.coefficients,
            intercepts=mix @ model.intercepts, w=None if model.w is None else mix @ model.w,
        )  # fmt: skip


class Regressor(Wrapper, BaseSVR):
    """A regressor from any formulation: a callable `(X, y, kernel=, **settings)` -> `Problem`.

    y has shape (n,) or (n, k). The formulation's first `Function` predicts: shape (m,), or (m, k)
    if it has `outputs=k`. The parameters are as for `Classifier`, and the attributes as for `SVR`.
    """

    def __init__(
        self,
        formulation: Any,
        kernel: Any = None,
        *,
        solver: str | Solver = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        cache_size: float = 200,
        verbose: bool | int = False,
        **settings: Any,
    ) -> None:
        self._keep(locals())

    def tasks(self, gram: Gram, y: Any, sample_weight: Floats, **arrays: Any) -> Tasks:
        if isinstance(self.formulation, type) and issubclass(self.formulation, Classification):
            raise UnsupportedError(f"{name_of(self.formulation)} classifies: use qpsvm.Classifier.")
        targets = read_several_targets(y, len(gram))
        tasks = single_task(self._declare(), gram, targets, sample_weight)
        return self._formulated(tasks, arrays, None)

    def finish(self, tasks: Tasks, machines: list[Machine], weights: Floats, run: Run) -> Model:
        has_outputs = machines[0].beta.ndim == 2
        return assemble(replace(tasks, scheme="joint") if has_outputs else tasks, machines)

    def predict(self, X: Any) -> Floats:
        """f(x), of shape (m,), or (m, k) for a function with `outputs=k`."""
        values = self._in_blocks(lambda rows: self.model_.expansion(rows), X)
        return values if self.model_.scheme == "joint" else values[:, 0]
