"""Fitting and scoring each path on each fold, through the scheduler."""

from __future__ import annotations

import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from traceback import format_exc, format_exception
from typing import Any

from sklearn import config_context, get_config

from qpsvm.backend.progress import Bar
from qpsvm.backend.scheduler import checkpoint, run_jobs
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import SVC, NuSVC
from qpsvm.estimators.inputs import read_rows
from qpsvm.estimators.model import Model
from qpsvm.estimators.one_class import OneClassSVM
from qpsvm.estimators.path import fit_path
from qpsvm.estimators.regressors import SVR, NuSVR
from qpsvm.estimators.search.columns import kernel_blocks, points, precomputed
from qpsvm.estimators.search.folds import Fold, Sample, Source
from qpsvm.estimators.search.plan import Path, configured, is_pipeline, last_step
from qpsvm.estimators.search.results import Result
from qpsvm.estimators.search.scoring import Scorer
from qpsvm.kernels import Precomputed

OWN_ESTIMATORS = SVC, NuSVC, SVR, NuSVR, OneClassSVM
"""Compared by type, because a subclass may fit or predict in its own way."""
_FOLDS_A_WORKER = 3  # Each fold is a copy of the data, so only this many are held at once.


def run_search(
    source: Source,
    groups: list[list[Path]],
    splits: list[tuple[Any, Any]],
    scorer: Scorer,
    workers: tuple[int, int],
    pre_dispatch: int | str,
    verbose: bool,
) -> list[Result]:
    """A result for each candidate on each split, with the splits changing fastest.

    `workers` are for the folds' transformers, and for the paths.
    """
    total = len(splits) * sum(len(path.positions) for group in groups for path in group)
    results: dict[int, Result] = {}
    pending, size = list(product(groups, range(len(splits)))), _FOLDS_A_WORKER * workers[1]
    job = partial(partial, _as_caller, get_config(), os.getpid(), list(warnings.filters))
    with Bar("searching", total, note=f"{len(splits)} folds") if verbose else nullcontext() as bar:
        for batch in (pending[first : first + size] for first in range(0, len(pending), size)):
            cuts = [job(source.fold, group[0].estimator, *splits[i]) for group, i in batch]
            has_transformers = is_pipeline(groups[0][0].estimator)
            folds = run_jobs(cuts, workers[0] if has_transformers else 1, pre_dispatch=pre_dispatch)
            cases = [
                (fold, path, i, fold.seconds / sum(len(each.positions) for each in group))
                for fold, (group, i) in zip(folds, batch, strict=True)
                for path in group
            ]
            jobs = [job(evaluate, fold, path, scorer) for fold, path, *_ in cases]
            display = bar and _FitCounter(bar, (path for _, path, *_ in cases))
            answers = run_jobs(jobs, workers[1], pre_dispatch=pre_dispatch, display=display)
            for (_, path, i, shared_seconds), answer in zip(cases, answers, strict=True):
                for position, result in zip(path.positions, answer, strict=True):
                    result.fit_time += shared_seconds
                    results[position * len(splits) + i] = result
    return [results[place] for place in range(total)]


@dataclass
class _FitCounter:
    """Advances a bar by all the fits of a path. Jobs are reported in order."""

    bar: Bar
    paths: Iterator[Path]

    def show(self, violation: float) -> None:
        pass

    def advance(self) -> None:
        for _ in next(self.paths).positions:
            self.bar.advance()


def _as_caller(
    config: Any, process: int, filters: Any, work: Callable[..., Any], *data: Any
) -> Any:
    """work(*data), under the caller's scikit-learn settings and warning filters."""
    with config_context(**config), ExitStack() as stack:
        if os.getpid() != process:  # Threads share the filters already.
            stack.enter_context(warnings.catch_warnings())
            warnings.resetwarnings()
            warnings.filters.extend(filters)  # type: ignore[attr-defined]
        return work(*data)


def evaluate(fold: Fold, path: Path, scorer: Scorer) -> list[Result]:
    """Fit and score a path's candidates. Times that they share are divided among them."""
    if fold.error is not None:
        return [Result(0.0, fold.error) for _ in path.positions]
    results: list[Result] = []
    held: list[tuple[Result, Model]] = []  # To be scored together.
    started = time.perf_counter()
    for fitted in _fits(path, fold.training, tight=not scorer.is_built_in):
        results.append(result := Result(time.perf_counter() - started))
        if isinstance(fitted, Exception):
            if scorer.error_score == "raise" or isinstance(fitted, CancelledError):
                raise fitted
            result.error = "".join(format_exception(fitted))
        elif scorer.is_built_in and _shares_kernel_values(fitted, path, fold):
            svm = fitted  # The models are held without their vectors, which are most of X.
            held.append((result, replace(svm.model_, vectors=None)))
        else:
            for part, sample in fold.scored.items():
                started = time.perf_counter()
                result.scores[part] = scorer.score(fold.whole(fitted), sample)
                result.score_time += (part == "test") * (time.perf_counter() - started)
        checkpoint(math.nan)
        started = time.perf_counter()
    for part, sample in fold.scored.items() if held else ():
        started = time.perf_counter()
        scores = _score_together(svm, [model for _, model in held], fold.training, sample, scorer)
        for (result, _), score in zip(held, scores, strict=True):
            result.scores[part] = score
            result.score_time += (part == "test") * (time.perf_counter() - started) / len(held)
    return results


def _fits(path: Path, training: Sample, tight: bool) -> Iterator[Any]:
    """Each candidate's last step, fitted; or the error that its fit raised."""
    estimator = last_step(path.estimator)
    shared = {"n_jobs": None} if isinstance(estimator, BaseSVM) else {}  # The search's holds.
    plain = type(estimator) in OWN_ESTIMATORS and set(training.params) <= {"sample_weight"}
    if plain and path.Cs is not None and len(path.Cs) > 1:
        svm = configured(estimator, shared)
        yield from fit_path(svm, path.Cs, training.X, training.y, **training.params, tight=tight)
        return
    for own in [{}] * len(path.positions) if path.Cs is None else [{"C": C} for C in path.Cs]:
        fitted = configured(estimator, shared | own)
        try:
            fitted.fit(*training.arguments(), **training.params)
        except Exception as error:
            yield error
        else:
            yield fitted


def _shares_kernel_values(fitted: Any, path: Path, fold: Fold) -> bool:
    """Whether several models compute kernel values, and all their blocks fit in `cache_size`."""
    if type(fitted) not in OWN_ESTIMATORS or len(path.Cs or ()) < 2 or fold.pipeline is not None:
        return False
    model, rows = fitted.model_, max(map(len, fold.scored.values()))
    has_room = (
        16 * len(path.positions) * rows * math.prod(points(model)) <= fitted.cache_size * 2**20
    )
    return has_room and model.w is None and not isinstance(model.kernel, Precomputed)


def _score_together(
    svm: BaseSVM, models: list[Model], training: Sample, sample: Sample, scorer: Scorer
) -> list[Any]:
    """The scores of the models on a path, to which the fitted `svm` belongs."""
    try:
        X, Z = (read_rows(svm, each.X, fitting=False) for each in (training, sample))
        blocks = kernel_blocks(models, X, Z)
    except Exception:
        if scorer.error_score == "raise":
            raise
        return [scorer.failed(format_exc()) for _ in models]
    return scorer.score_precomputed(svm, [*map(precomputed, models)], blocks, sample)
