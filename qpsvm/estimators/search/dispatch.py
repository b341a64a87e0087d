"""Sending a search's folds and paths through joblib."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import product
from typing import Any

from qpsvm.arrays import Indices
from qpsvm.backend.progress import Bar
from qpsvm.backend.scheduler import run_jobs
from qpsvm.estimators.search.cells import Result, evaluate
from qpsvm.estimators.search.folds import Source
from qpsvm.estimators.search.plan import Setting
from qpsvm.estimators.search.scoring import Judge

_FOLDS_A_WORKER = 3  # Each fold is a copy of the data, so only this many are held at once.


def run_search(
    source: Source,
    settings: list[Setting],
    splits: list[tuple[Indices, Indices]],
    judge: Judge,
    workers: int,
    verbose: bool,
) -> list[Result]:
    """A result for each candidate on each split, with the splits changing fastest."""
    total = len(splits) * sum(len(setting) for setting in settings)
    results: list[Result] = [{}] * total
    with (
        Bar("searching", len(splits) * sum(len(s.paths) for s in settings))
        if verbose
        else nullcontext() as bar
    ):
        for batch in _batches(product(settings, range(len(splits))), workers):
            cuts = [
                partial(source.fold, setting.shared, *splits[split]) for setting, split in batch
            ]
            folds = run_jobs(cuts, workers if source.has_transformers else 1)
            jobs = [
                (fold, path, split, fold.seconds / len(setting))
                for fold, (setting, split) in zip(folds, batch, strict=True)
                for path in setting.paths.values()
            ]
            calls = [partial(evaluate, fold, path, judge) for fold, path, *_ in jobs]
            answers = run_jobs(calls, workers, display=bar)
            for (_, path, split, shared_seconds), answer in zip(jobs, answers, strict=True):
                for (position, _), result in zip(path.cells, answer, strict=True):
                    result["fit_time"] += shared_seconds
                    results[position * len(splits) + split] = result
    return results


def _batches(folds: Iterable[Any], workers: int) -> Iterator[list[Any]]:
    folds, size = list(folds), _FOLDS_A_WORKER * workers
    return (folds[first : first + size] for first in range(0, len(folds), size))
