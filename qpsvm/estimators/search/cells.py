"""The results of one path on one fold, in the form that scikit-learn's searches gather."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from traceback import format_exc
from typing import Any

from sklearn.base import clone

from qpsvm.estimators.inputs import read_rows
from qpsvm.estimators.model import Model
from qpsvm.estimators.search.fitting import WarmFits, fits_in_stages
from qpsvm.estimators.search.folds import Fold, Sample
from qpsvm.estimators.search.foresight import foresee, is_worth_foreseeing
from qpsvm.estimators.search.plan import Parameters, Path
from qpsvm.estimators.search.scoring import Judge

Result = dict[str, Any]
_Fitted = list[tuple[Parameters, Model]]


def evaluate(fold: Fold, path: Path, judge: Judge) -> list[Result]:
    """Fit and score each cell of the path. Times that the cells share are divided among them."""
    cells = [own for _, own in path.cells]
    last_step = clone(fold.last_step).set_params(**clone(path.shared | cells[0], safe=False))
    if not fits_in_stages(last_step, fold.training):
        return [_alone(last_step, own, fold, judge) for own in cells]

    warm = WarmFits(last_step, fold.training, len(cells))
    results, fitted = [], []
    for own in cells:
        model, result = _attempt(partial(warm.fit, own), fold, judge)
        results.append(result)
        if model is not None:
            fitted.append((own, model))
    succeeded = [result for result in results if result["fit_error"] is None]
    for name, sample in fold.scored.items() if fitted else ():
        started = time.perf_counter()
        for result, score in zip(
            succeeded, _scores(warm, fitted, sample, fold, judge), strict=True
        ):
            result[name] = score
        if name == "test_scores":
            for result in succeeded:
                result["score_time"] = (time.perf_counter() - started) / len(succeeded)
    return results


def _attempt(fit: Callable[[], Any], fold: Fold, judge: Judge) -> tuple[Any, Result]:
    """What `fit` returns, or None if it fails; and a result that has the scores of a failure."""
    started, fitted, error = time.perf_counter(), None, fold.error
    try:
        fitted = fit() if error is None else None
    except Exception:
        if judge.error_score == "raise":
            raise
        error = format_exc()
    result = {"fit_error": error, "fit_time": time.perf_counter() - started, "score_time": 0.0}
    return fitted, result | {name: judge.failed() for name in fold.scored}


def _alone(last_step: Any, own: Parameters, fold: Fold, judge: Judge) -> Result:
    """A cell of any estimator, through its own `fit`."""
    estimator, rows = clone(last_step).set_params(**own), fold.training
    data = (rows.fresh(),) if rows.y is None else (rows.fresh(), rows.y)
    _, result = _attempt(partial(estimator.fit, *data, **rows.arguments), fold, judge)
    for name, sample in fold.scored.items() if result["fit_error"] is None else ():
        started = time.perf_counter()
        result[name] = judge.score(estimator, sample, fold.pipeline)
        if name == "test_scores":
            result["score_time"] = time.perf_counter() - started
    return result


def _scores(
    warm: WarmFits, fitted: _Fitted, sample: Sample, fold: Fold, judge: Judge
) -> Iterator[Any]:
    def whole(own: Parameters, model: Model) -> Any:
        return warm.variant(own).adopt(replace(model, vectors=warm.vectors(model.support)))

    models = [model for _, model in fitted]
    if judge.only_predicts and fold.pipeline is None and is_worth_foreseeing(models, sample.X):
        first = whole(*fitted[0])
        try:
            rows = read_rows(first, sample.X, fitting=False)
            stand_ins = foresee(models, warm.vectors, rows)
        except Exception:  # Below, the scorer meets it again, and follows `error_score`.
            pass
        else:
            score = judge.for_checked_rows(first, sample)
            pairs = zip(fitted, stand_ins, strict=True)
            return (score(warm.variant(own).adopt(model)) for (own, _), model in pairs)
    return (judge.score(whole(*cell), sample, fold.pipeline) for cell in fitted)
