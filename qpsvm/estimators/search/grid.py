"""WarmGridSearchCV."""

from __future__ import annotations

import time
from contextlib import suppress
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted, indexable

from qpsvm.backend.scheduler import worker_count
from qpsvm.backend.threads import limit_threads
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.search.folds import Sample, Source
from qpsvm.estimators.search.jobs import OWN_ESTIMATORS, run_search
from qpsvm.estimators.search.plan import Parameters, configured, is_routing, last_step, plan
from qpsvm.estimators.search.results import report_failures, tabulate
from qpsvm.estimators.search.scoring import Scorer
from qpsvm.kernels.functions import is_built_in
from qpsvm.solvers import get_solver

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RULES: dict[str, Any] = {
    "estimator": (lambda v: hasattr(v, "fit"), "an object with a 'fit' method"),
    "param_grid": (lambda v: isinstance(v, dict | list), "a dict or a list of dicts"),
    "scoring": (
        lambda v: v is None or callable(v) or isinstance(v, str | list | tuple | dict),
        "None, a name, a callable, or a list, tuple or dict of them",
    ),
    "refit": (
        lambda v: callable(v) or isinstance(v, bool | np.bool_ | str),
        "a bool, str or callable",
    ),
    "n_jobs": (lambda v: v is None or (isinstance(v, Integral) and v), "None or a non-zero int"),
    "verbose": (lambda v: isinstance(v, Integral | np.bool_) and int(v) >= 0, "an int >= 0"),
    "pre_dispatch": (lambda v: isinstance(v, Integral | str), "an int or a str"),
    "error_score": (lambda v: isinstance(v, Real) or v == "raise", "a number or 'raise'"),
    "return_train_score": (lambda v: isinstance(v, bool | np.bool_), "True or False"),
}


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

    @property
    def set_callbacks(self) -> NoReturn:
        """Absent, so that scikit-learn knows that this search calls no fit callbacks."""
        raise AttributeError(
            "WarmGridSearchCV calls no fit callbacks. Use verbose=1 for progress, or GridSearchCV."
        )

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split of X, of shape (n, d), and y; then refit the best.

        A precomputed kernel has shape (n, n). `groups` goes to the splitter, and other `params`,
        such as `sample_weight`, to the estimator's `fit`.
        """
        for name, (is_valid, wanted) in _RULES.items():
            if not is_valid(value := getattr(self, name)):
                owner = f"The {name!r} parameter of {type(self).__name__}"
                raise ValueError(f"{owner} must be {wanted}. Got {value!r} instead.")
        scorer = Scorer(self.estimator, self.scoring, self.error_score)
        if scorer.several:
            _check_refit(self.refit, scorer.by_name)
        X, y = indexable(X, y)
        for_fit, for_score, for_split = _route(self, scorer, params)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits, expected = list(cv.split(X, y, **for_split)), cv.get_n_splits(X, y, **for_split)
        if len(splits) != expected:
            raise ValueError(f"cv is inconsistent. Expected {expected} splits, got {len(splits)}.")
        candidates = list(ParameterGrid(self.param_grid))
        if not (splits and candidates):
            raise ValueError("No fits were performed: cv has no splits, or the grid no candidates.")

        # A pipeline's `score` may route its arguments to the transformers.
        scores_last_step = scorer.is_built_in and not (is_routing() and for_score)
        source = Source(
            Sample(X, y, for_fit), Sample(X, y, for_score), self.return_train_score,
            scores_last_step, self.error_score == "raise",
        )  # fmt: skip
        groups = plan(self.estimator, candidates)
        estimators = [path.estimator for group in groups for path in group]
        workers = _workers(self.n_jobs, estimators, scorer, scores_last_step)
        with limit_threads(self.n_jobs):
            results = run_search(
                source, groups, splits, scorer, workers, self.pre_dispatch, bool(self.verbose)
            )
        report_failures(results, self.error_score)

        # Only its answers show whether a callable gives several scores.
        answers = (result.scores.get("test") for result in results)
        metrics = next((each for each in answers if isinstance(each, dict)), scorer.by_name)
        self.multimetric_ = scorer.several or metrics is not scorer.by_name
        if self.multimetric_:
            _check_refit(self.refit, metrics)
        self.n_splits_ = len(splits)
        self.scorer_ = scorer.by_name if scorer.several else scorer.call
        self.cv_results_ = tabulate(candidates, results, list(metrics), self.error_score)
        if callable(self.refit):
            self.best_index_ = _checked_index(self.refit(self.cv_results_), len(candidates))
        elif self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = self.cv_results_[f"rank_test_{metric}"].argmin()
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]
        if self.refit or not self.multimetric_:
            self.best_params_ = candidates[self.best_index_]
        if self.refit:
            best, started = configured(self.estimator, self.best_params_), time.perf_counter()
            best.fit(*((X,) if y is None else (X, y)), **for_fit)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - started
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_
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


def _route(search: Any, scorer: Scorer, params: Parameters) -> tuple[Parameters, ...]:
    """The arguments for the estimator's `fit`, for the scorers and for the splitter."""
    if is_routing():
        routed = process_routing(search, "fit", **params)
        return dict(routed.estimator.fit), dict(routed.scorer.score), dict(routed.splitter.split)
    for_fit = {name: value for name, value in params.items() if name != "groups"}
    for_score = scorer.weights_for(search.estimator, params.get("sample_weight"))
    return for_fit, for_score, {"groups": params.get("groups")}


def _workers(
    n_jobs: int | None, estimators: list[Any], scorer: Scorer, scores_last_step: bool
) -> tuple[int, int]:
    """How many folds to prepare at once, and how many paths to solve.

    The user's code runs in threads only if a number of jobs was asked for. A solver that is not
    `thread_safe` never does.
    """
    parts = (part for each in estimators for part in (each, *each.get_params().values()))
    safe = all(_has_safe_solver(part) for part in parts if isinstance(part, BaseSVM))
    asked = bool(n_jobs or get_active_backend()[1])
    scored = estimators if not scores_last_step else map(last_step, estimators)
    own = scorer.is_built_in and all(
        type(svm) in OWN_ESTIMATORS and (isinstance(svm.kernel, str) or is_built_in(svm.kernel))
        for svm in scored
    )
    return worker_count(n_jobs, safe and asked), worker_count(n_jobs, safe and (asked or own))


def _has_safe_solver(svm: BaseSVM) -> bool:
    with suppress(ValueError):
        return get_solver(svm.solver).thread_safe and not svm.runs_user_code
    return True  # Its fits will fail, and follow `error_score`.


def _check_refit(refit: Any, metrics: Parameters) -> None:
    if not (refit is False or callable(refit) or (isinstance(refit, str) and refit in metrics)):
        raise ValueError(
            "For multi-metric scoring, the parameter refit must be set to a scorer key, one of "
            f"{list(metrics)}, or to a callable, or to False. Got {refit!r}."
        )


def _checked_index(index: Any, candidates: int) -> Any:
    if not isinstance(index, Integral):
        raise TypeError(f"best_index_ returned is not an integer: refit gave {index!r}.")
    if not 0 <= int(index) < candidates:
        raise IndexError(f"best_index_ index out of range: refit gave {index}.")
    return index
