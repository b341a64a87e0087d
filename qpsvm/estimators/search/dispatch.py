"""Sending a search's folds and paths through joblib."""

from itertools import product
from typing import Any

import joblib
from sklearn.utils.parallel import Parallel, delayed

from qpsvm.arrays import Indices
from qpsvm.estimators.search.cells import Result, evaluate
from qpsvm.estimators.search.folds import Source
from qpsvm.estimators.search.plan import Setting
from qpsvm.estimators.search.scoring import Judge
from qpsvm.estimators.solving import Watch, thread_count


def run_search(
    source: Source,
    settings: list[Setting],
    splits: list[tuple[Indices, Indices]],
    judge: Judge,
    n_jobs: int | None,
    pre_dispatch: Any,
    verbose: bool,
) -> list[Result]:
    """A result for each candidate on each split, with the splits changing fastest."""
    results: dict[tuple[int, int], Result] = {}
    watch = Watch()
    for setting, (split, (train, test)) in product(settings, enumerate(splits)):
        fold = source.fold(setting.shared, train, test)
        for path in setting.paths.values():
            found = evaluate(fold, path, judge, 1, watch)
            for (position, _), result in zip(path.cells, found, strict=True):
                results[position, split] = result
    return [results[key] for key in sorted(results)]
