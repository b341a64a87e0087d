"""Sending a search's folds and paths through joblib."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import joblib
from sklearn.utils.parallel import Parallel, delayed

from qpsvm.arrays import Indices
from qpsvm.estimators.progress import Bar
from qpsvm.estimators.search.cells import Result, evaluate
from qpsvm.estimators.search.folds import Source
from qpsvm.estimators.search.plan import Setting
from qpsvm.estimators.search.scoring import Judge
from qpsvm.estimators.solving import Watch, thread_count

_FOLDS_A_WORKER = 3  # Each fold is a copy of the data, so only this many are held at once.


@dataclass(frozen=True)
class Workers:
    """Where jobs run: in threads, unless `joblib.parallel_config` has named a backend."""

    count: int
    cores: int
    """In this process. Those that no job takes go to the jobs' own loops."""
    pre_dispatch: int | str

    @classmethod
    def of(cls, n_jobs: int | None, pre_dispatch: int | str, thread_safe: bool) -> Workers:
        if n_jobs == 0:
            raise ValueError("n_jobs must be None or a non-zero int, got 0.")
        backend = joblib.parallel.get_active_backend(prefer="threads")[0]
        wanted = n_jobs or joblib.parallel.get_active_backend()[1]
        if wanted is None and backend.nesting_level:  # Sibling jobs are using the other cores.
            return cls(1, 1, pre_dispatch)
        if not getattr(backend, "uses_threads", False):
            return cls(backend.effective_n_jobs(wanted or -1), 1, pre_dispatch)
        cores = thread_count(wanted)
        return cls(cores if wanted or thread_safe else 1, cores, pre_dispatch)

    def threads_each(self, jobs: int) -> int:
        return max(1, self.cores // min(self.count, jobs))

    def map(self, function: Callable[..., Any], jobs: Iterable[Any], lazily: bool = False) -> Any:
        """function(*job) for each job, in order."""
        # Dask scatters the arrays among a call's arguments, and cannot recover them from a lost
        # worker. Inside a `partial` they travel with the job, which can then be run again.
        calls = (delayed(partial(function, *job))() for job in jobs)
        # Memory-mapped arrays are read-only, which the compiled loops would be compiled again for.
        return Parallel(
            self.count, prefer="threads", pre_dispatch=self.pre_dispatch, max_nbytes=None,
            return_as="generator" if lazily else "list",
        )(calls)  # fmt: skip


def run_search(
    source: Source,
    settings: list[Setting],
    splits: list[tuple[Indices, Indices]],
    judge: Judge,
    workers: Workers,
    verbose: bool,
) -> list[Result]:
    """A result for each candidate on each split, with the splits changing fastest."""
    total = len(splits) * sum(len(setting) for setting in settings)
    results: list[Result] = [{}] * total
    watch, bar = Watch(), Bar("searching", total, 0.0) if verbose else None
    if bar is not None:
        bar.state = f"{len(splits)} folds"
    try:
        for batch in _batches(product(settings, range(len(splits))), workers.count):
            cuts = [(setting.shared, *splits[split]) for setting, split in batch]
            if source.has_transformers:
                folds = workers.map(source.fold, cuts)
            else:
                folds = [source.fold(*cut) for cut in cuts]
            jobs = [
                (fold, path, split, fold.seconds / len(setting))
                for fold, (setting, split) in zip(folds, batch, strict=True)
                for path in setting.paths.values()
            ]
            threads = workers.threads_each(len(jobs))
            calls = [(fold, path, judge, threads, watch) for fold, path, *_ in jobs]
            answers = workers.map(evaluate, calls, lazily=verbose)
            for (_, path, split, shared_seconds), answer in zip(jobs, answers, strict=True):
                for (position, _), result in zip(path.cells, answer, strict=True):
                    result["fit_time"] += shared_seconds
                    results[position * len(splits) + split] = result
                    if bar is not None:
                        bar.advance()
    finally:
        watch.abandoned = True  # After Ctrl-C or an error, threads must not go on computing.
        if bar is not None:
            bar.close()
    return results


def _batches(folds: Iterable[Any], workers: int) -> Iterator[list[Any]]:
    folds, size = list(folds), _FOLDS_A_WORKER * workers
    return (folds[first : first + size] for first in range(0, len(folds), size))
