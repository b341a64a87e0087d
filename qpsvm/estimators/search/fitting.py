"""Fitting one estimator at rising values of C, each fit starting from the one before."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from qpsvm.arrays import Data, Indices
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import SVC, NuSVC
from qpsvm.estimators.model import Model
from qpsvm.estimators.parameters import check_parameters
from qpsvm.estimators.regressors import SVR, NuSVR
from qpsvm.estimators.search.folds import Sample
from qpsvm.estimators.search.plan import Parameters
from qpsvm.estimators.tasks import Machine, Task, Tasks
from qpsvm.estimators.training import Run, for_each, solve_all
from qpsvm.kernels import Precomputed
from qpsvm.kernels.cache import CachedGram
from qpsvm.kernels.data import take
from qpsvm.problems.continuation import Waypoint, advance
from qpsvm.solvers.auto import Auto

_READ, _SCATTERED_READ = 6e-10, 2e-9  # Seconds a value. A class pair's rows lie far apart.
_FEWEST_FITS = 4  # That repay storing the kernel matrix.
_BYTES = 12  # For a value in both precisions.


def fits_in_stages(estimator: object, training: Sample) -> bool:
    """Whether `BaseSVM.fit` is all there is to it. A subclass may fit or predict in its own way."""
    plain_call = set(training.arguments) <= {"sample_weight"}
    return plain_call and type(estimator) in (SVC, NuSVC, SVR, NuSVR)


class WarmFits:
    """The stages of `BaseSVM.fit`, with the data checked and the kernel bound only once."""

    def __init__(self, svm: BaseSVM, training: Sample, cells: int) -> None:
        self.svm, self.training = svm, training
        self.cells = cells
        self.machines: list[Machine] = []
        self.waypoints: list[Waypoint] = []

    def _bind(self, svm: BaseSVM) -> None:
        """Read the data. This waits for a cell, so that bad data counts as a failed fit."""
        given = self.training
        self.X, self.weights, gram = self.svm.bind(given.X, given.arguments.get("sample_weight"))
        if _worth_storing(svm.tasks(gram, given.y, self.weights), self.cells, svm.cache_size):
            gram = CachedGram.whole(gram)
        self.gram = gram

    def vectors(self, support: Indices) -> Data:
        """These training rows, as a `Model` holds them."""
        return support if isinstance(self.gram.kernel, Precomputed) else take(self.X, support)

    def variant(self, own: Parameters) -> BaseSVM:
        """A copy of the estimator with a cell's C, which knows the features once they are read."""
        svm = copy.copy(self.svm)
        svm.__dict__.update(own)
        return svm

    def fit(self, own: Parameters) -> Model:
        """A cell's model. It is kept without its `vectors`, which would be most of a copy of X."""
        svm = self.variant(own)
        check_parameters(svm)
        run = replace(svm.run(), n_jobs=None, verbose=False)
        if not hasattr(self, "gram"):
            self._bind(svm)
        tasks = svm.tasks(self.gram, self.training.y, self.weights)
        machines = self.machines = self._solve(tasks, run, getattr(svm, "C", math.inf))
        svm.warn_if_inaccurate(machines)
        return replace(svm.finish(tasks, machines, self.weights, run), vectors=None)

    def _solve(self, tasks: Tasks, run: Run, C: float) -> list[Machine]:
        if self.cells == 1 or run.max_iter is not None or not self.gram.mercer.holds:
            return solve_all(tasks, run)  # Here the answer would depend on the start.
        usual = type(run.suited_to(tasks).solver) is Auto
        if not (usual and math.isfinite(C) and all(task.constant is None for task in tasks)):
            return solve_all(tasks, run, [machine.beta for machine in self.machines])
        last: Sequence[Waypoint | None] = self.waypoints or [None] * len(tasks)
        self.waypoints = for_each(partial(_advance, C=C), tasks, last, run, "")
        return [Machine.of(each.solution, tasks.keeps_w, run.tol) for each in self.waypoints]


def _advance(task: Task, last: Waypoint | None, run: Run, C: float) -> Waypoint:
    return advance(task.problem(), C, last, run.solver, **run.options())


def _worth_storing(tasks: Tasks, fits: int, cache_size: float) -> bool:
    """Whether reading the kernel matrix is quicker, and it takes at most `cache_size` MB."""
    gram, reading = tasks.gram, _SCATTERED_READ if tasks.scheme == "ovo" else _READ
    costly = gram.seconds_per_value > reading and not isinstance(gram.kernel, Precomputed)
    fits_in = _BYTES * len(gram) ** 2 <= cache_size * 2**20
    return costly and fits_in and fits >= _FEWEST_FITS and not gram.is_linear
