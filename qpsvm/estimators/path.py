"""Fitting one estimator at rising values of C, each fit starting from the one before."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from qpsvm.backend import costs
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.parameters import check_parameters
from qpsvm.estimators.tasks import Machine, Task, Tasks
from qpsvm.estimators.training import Run, for_each, solve_all
from qpsvm.kernels import Precomputed
from qpsvm.kernels.cache import CachedGram
from qpsvm.kernels.data import is_sparse
from qpsvm.kernels.gram import Gram
from qpsvm.problems.continuation import advance
from qpsvm.solvers.auto import Auto

_FEWEST_FITS = 4  # That repay storing the kernel matrix.
_BYTES = 12  # For a stored value, in both precisions.


def fit_path(
    svm: BaseSVM,
    Cs: Sequence[Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    tight: bool = True,
) -> Iterator[BaseSVM | Exception]:
    """For each of the ascending Cs, a fitted copy of `svm`, or the error that its fit raised.

    The data are checked and the kernel is bound once. Every fit is certified for its own C.
    Unless they are to be `tight`, its bounds on the objective are widened by float32's rounding,
    which saves a pass over the kernel.
    """
    gram = None
    starts, steps = None, None
    for C in Cs:
        svm = copy.copy(svm)
        svm.C = C
        try:
            check_parameters(svm)
            run = svm.run()
            if gram is None:
                rows, weights, bound = svm.bind(X, sample_weight)
                stores = len(Cs) >= _FEWEST_FITS and _reads_faster(svm.tasks(bound, y, weights))
                has_room = _BYTES * len(bound) ** 2 <= svm.cache_size * 2**20
                gram = CachedGram.whole(bound) if stores and has_room else bound
            # A hard margin, and a fit that is cut short, are judged by their bounds.
            needs_bounds = tight or math.isinf(C) or run.max_iter is not None
            gram.negligible = Gram.negligible if needs_bounds else math.inf
            tasks = svm.tasks(gram, y, weights)
            if run.max_iter is not None or not gram.mercer.holds:
                machines = solve_all(tasks, run)  # Here the answer would depend on the start.
            elif math.isfinite(C) and _can_advance(tasks, run):
                work = partial(_advance, C=C)
                steps = for_each(work, tasks, steps or [None] * len(tasks), run, "fitting")
                machines = [Machine.of(step.solution, tasks.keeps_w, run.tol) for step in steps]
            else:
                machines = solve_all(tasks, run, starts)
            starts = [machine.beta for machine in machines]
            model = svm.finish(tasks, machines, weights, run)
            if is_sparse(rows) and not is_sparse(gram.source):
                model = replace(model, vectors=rows[model.support])
            svm.adopt(model).warn_if_inaccurate(machines)
        except Exception as error:
            yield error
        else:
            yield svm


def _can_advance(tasks: Tasks, run: Run) -> bool:
    """Whether the solver is the default one, and every task has a problem to solve."""
    return type(run.suited_to(tasks).solver) is Auto and all(t.constant is None for t in tasks)


def _advance(task: Task, last: Any, run: Run, C: float) -> Any:
    return advance(task.problem(), C, last, run.solver, **run.options())


def _reads_faster(tasks: Tasks) -> bool:
    """Whether a stored kernel value is quicker. A class pair's rows lie far apart."""
    gram, reading = tasks.gram, costs.GATHER if tasks.scheme == "ovo" else costs.STORED_VALUE
    computes = not (gram.is_linear or isinstance(gram.kernel, Precomputed))
    return computes and gram.seconds_per_value > reading
