"""The results of one path on one fold, in the form that scikit-learn's searches gather."""

import copy
import time
from collections.abc import Callable
from traceback import format_exc
from typing import Any

from sklearn.base import clone

from qpsvm.estimators.search.fitting import WarmFits, fits_in_stages
from qpsvm.estimators.search.folds import Fold
from qpsvm.estimators.search.plan import Path
from qpsvm.estimators.search.scoring import Judge
from qpsvm.estimators.solving import Watch

Result = dict[str, Any]


def evaluate(fold: Fold, path: Path, judge: Judge, threads: int, watch: Watch) -> list[Result]:
    """Fit and score each cell of the path."""
    template = clone(fold.last_step).set_params(**clone(path.shared, safe=False))
    training, results = fold.training, []
    warm = WarmFits(template, training, threads, watch)
    for _, own in path.cells:
        if watch.abandoned:
            break
        started, error = time.perf_counter(), fold.error
        estimator = template if fits_in_stages(template) else clone(template)
        if own:
            estimator.set_params(**own)
        if error is None:
            try:
                if estimator is template:
                    model = warm.fit()
                    estimator = copy.copy(template).adopt(model)
                else:
                    estimator.fit(training.X, training.y, **training.arguments)
            except Exception:
                if judge.error_score == "raise":
                    raise
                error = format_exc()
        fitted = time.perf_counter()
        result = {"fit_error": error, "fit_time": fitted - started}
        for name, sample in fold.scored.items():
            result[name] = judge.failed() if error else judge.score(estimator, sample, fold.pipeline)
        results.append(result | {"score_time": time.perf_counter() - fitted})
    return results
