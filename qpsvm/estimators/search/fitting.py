"""Fitting one estimator at rising values of C, each fit starting from the one before."""

from __future__ import annotations

import copy
from dataclasses import replace

from qpsvm.arrays import Data, Indices
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import SVC, NuSVC
from qpsvm.estimators.inputs import read_rows, read_weights
from qpsvm.estimators.model import Model, plain_if_small
from qpsvm.estimators.parameters import check_parameters
from qpsvm.estimators.regressors import SVR, NuSVR
from qpsvm.estimators.search.continuation import Continuation
from qpsvm.estimators.search.folds import Sample
from qpsvm.estimators.search.held import held_if_useful
from qpsvm.estimators.search.plan import Parameters
from qpsvm.estimators.solving import Watch, solve_all
from qpsvm.kernels import Precomputed
from qpsvm.kernels.data import count, take


def fits_in_stages(estimator: object, training: Sample) -> bool:
    """Whether `BaseSVM.fit` is all there is to it. A subclass may fit or predict in its own way."""
    plain_call = set(training.arguments) <= {"sample_weight"}
    return plain_call and type(estimator) in (SVC, NuSVC, SVR, NuSVR)


class WarmFits:
    """The stages of `BaseSVM.fit`, with the data checked and the kernel bound only once."""

    def __init__(
        self, svm: BaseSVM, training: Sample, cells: int, threads: int, watch: Watch
    ) -> None:
        self.svm, self.training, self.threads, self.watch = svm, training, threads, watch
        self.cells, self.continuation = cells, Continuation()

    def _bind(self, svm: BaseSVM) -> None:
        """Read the data. This waits for a cell, so that bad data counts as a failed fit."""
        self.X = X = read_rows(self.svm, self.training.X, fitting=True)
        self.weights = read_weights(self.training.arguments.get("sample_weight"), count(X))
        rows = plain_if_small(X) if isinstance(svm.kernel, str) else X
        gram = svm.gram(rows, svm.kernel_for(rows, self.weights))
        gram.threads = self.threads
        tasks = svm.tasks(gram, self.training.y, self.weights)
        self.gram = held_if_useful(tasks, self.cells, svm.cache_size)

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
        run = replace(svm.run(), n_jobs=self.threads, verbose=False, watch=self.watch)
        if not hasattr(self, "gram"):
            self._bind(svm)
        tasks = svm.tasks(self.gram, self.training.y, self.weights)
        if self.cells == 1 or run.max_iter is not None or not self.gram.mercer.holds:
            machines = solve_all(tasks, run)  # Here the answer would depend on the start.
        else:
            machines = self.continuation.solve(tasks, run, getattr(svm, "C", 1.0))
        svm._warn_if_inaccurate(machines)
        return replace(svm._finish(tasks, machines, self.weights, run), vectors=None)
