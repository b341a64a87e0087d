"""WarmGridSearchCV."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.model_selection._validation import (
    _insert_error_scores,
    _warn_or_raise_about_fit_failures,
)
from sklearn.utils.validation import _check_method_params, check_is_fitted, indexable

from qpsvm.backend.scheduler import worker_count
from qpsvm.backend.threads import limit_threads
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.search.dispatch import run_search
from qpsvm.estimators.search.folds import Source
from qpsvm.estimators.search.plan import Parameters, is_pipeline, plan
from qpsvm.estimators.search.scoring import Judge
from qpsvm.kernels.functions import is_built_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class WarmGridSearchCV(GridSearchCV):  # type: ignore[misc]
    """`sklearn.model_selection.GridSearchCV`, with the work that its fits have in common shared.

    In each fold, a pipeline's transformers are fitted once for each of their settings. Candidates
    that differ only in C are solved from the smallest up, each starting from the one before, and
    each is certified to the estimator's `tol`. Estimators from elsewhere are fitted as usual.

    The parameters and attributes are those of `GridSearchCV`, except for these.

    Args:
        n_jobs: The paths to solve at once; by default one for each usable core. They run in
            threads, unless `joblib.parallel_config` names another backend, such as "dask".
        verbose: If not 0, a progress bar is shown on standard error.
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split of X, of shape (n, d), and y; then refit the best.

        A precomputed kernel has shape (n, n). `groups` goes to the splitter, and other `params`,
        such as `sample_weight`, to the estimator's `fit`.
        """
        self._validate_params()
        if self.n_jobs == 0:
            raise ValueError("n_jobs must be None or a non-zero int, got 0.")
        scorer, metric = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params))
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = [
            (np.asarray(a), np.asarray(b)) for a, b in cv.split(X, y, **routed.splitter.split)
        ]
        candidates = list(ParameterGrid(self.param_grid))
        if not (splits and candidates):
            raise ValueError("No fits were performed: cv has no splits, or the grid no candidates.")

        judge = Judge(scorer, self.error_score)
        source = Source(
            self.estimator, X, y, routed.estimator.fit, routed.scorer.score,
            self.return_train_score, judge.only_predicts, self.error_score == "raise",
        )  # fmt: skip
        thread_safe = judge.only_predicts and _has_built_in_kernels(self.estimator, candidates)
        workers = worker_count(self.n_jobs, thread_safe or self.n_jobs is not None)
        settings = plan(self.estimator, candidates)
        with limit_threads(self.n_jobs):
            cells = run_search(source, settings, splits, judge, workers, bool(self.verbose))
        _warn_or_raise_about_fit_failures(cells, self.error_score)
        if callable(self.scoring):  # Only its answers show whether it gives several scores.
            _insert_error_scores(cells, self.error_score)
        self.multimetric_ = isinstance(cells[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(cells[0]["test_scores"])
            metric = self.refit

        self.n_splits_ = len(splits)
        self.scorer_ = scorer._scorers if isinstance(scorer, _MultimetricScorer) else scorer
        self.cv_results_ = self._format_results(candidates, len(splits), cells)
        if self.refit or not self.multimetric_:
            self._choose(metric)
        if self.refit:
            self._refit(X, y, routed.estimator.fit)
        return self

    def plot_heat_map(
        self, x: str = "gamma", y: str = "C", *, metric: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw the mean test score over two parameters, with a frame round the best cell.

        A cell shows the best score over any other parameters. In a pipeline, "C" also stands
        for "svc__C". Of several scores, `metric` names one; by default that of `refit`.
        """
        from qpsvm.estimators.search.heat_map import heat_map

        check_is_fitted(self, "cv_results_")
        default = str(self.refit) if self.multimetric_ else "score"
        return heat_map(self.cv_results_, x, y, metric or default, ax)

    def _choose(self, metric: str) -> None:
        self.best_index_ = self._select_best_index(self.refit, metric, self.cv_results_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, X: Any, y: Any, arguments: dict[str, Any]) -> None:
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        started = time.perf_counter()
        best.fit(X, y, **arguments)
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - started
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


def _has_built_in_kernels(estimator: Any, candidates: list[Parameters]) -> bool:
    """Whether every fit is of this package's estimators, and runs none of the user's code."""
    name, svm = estimator.steps[-1] if is_pipeline(estimator) else (None, estimator)
    if not isinstance(svm, BaseSVM) or any({name, "steps"} & set(c) for c in candidates):
        return False
    key = f"{name}__kernel" if name else "kernel"
    kernels = (candidate.get(key, svm.kernel) for candidate in candidates)
    return all(isinstance(kernel, str) or is_built_in(kernel) for kernel in kernels)
