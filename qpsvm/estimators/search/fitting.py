"""Fitting one estimator at rising values of C, each fit starting from the one before."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.arrays import Data, Floats
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.inputs import read_rows, read_weights
from qpsvm.estimators.model import Model, plain_if_small
from qpsvm.estimators.parameters import check_parameters
from qpsvm.estimators.search.folds import Sample
from qpsvm.estimators.solving import Watch, solve_all
from qpsvm.estimators.tasks import Machine
from qpsvm.kernels.data import count
from qpsvm.kernels.gram import Gram


def fits_in_stages(estimator: Any) -> bool:
    """Whether it is one of this package's estimators, with no `fit` of its own."""
    return getattr(type(estimator), "fit", None) is BaseSVM.fit


class WarmFits:
    """The stages of `BaseSVM.fit`, with the data checked and the kernel bound only once."""

    def __init__(self, svm: BaseSVM, training: Sample, threads: int, watch: Watch) -> None:
        self.svm, self.training, self.threads, self.watch = svm, training, threads, watch
        self.last: tuple[float, list[Machine]] | None = None

    @cached_property
    def X(self) -> Data:
        return read_rows(self.svm, self.training.X, fitting=True)

    @cached_property
    def weights(self) -> Floats:
        return read_weights(self.training.arguments.get("sample_weight"), count(self.X))

    @cached_property
    def gram(self) -> Gram:
        rows = plain_if_small(self.X) if isinstance(self.svm.kernel, str) else self.X
        return self.svm.gram(rows, self.svm.kernel_for(rows, self.weights))

    def fit(self) -> Model:
        """The model at the estimator's present C."""
        svm = self.svm
        check_parameters(svm)
        C = getattr(svm, "C", 1.0)
        run = replace(svm.run(), n_jobs=self.threads, verbose=False, watch=self.watch)
        tasks = svm.tasks(self.gram, self.training.y, self.weights)
        starts = None
        if self.last is not None and svm.max_iter == -1 and self.gram.mercer.holds:
            ratio = C / self.last[0]
            starts = [m.beta * (ratio if np.isfinite(ratio) else 1) for m in self.last[1]]
        machines = solve_all(tasks, run, starts)
        self.last = C, machines
        svm._warn_if_inaccurate(machines)
        return svm._finish(tasks, machines, self.weights, run)
