"""One split of the data, as the last step of an estimator sees it."""

from __future__ import annotations

import copy
import time
from collections.abc import Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from traceback import format_exc
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import process_routing

from qpsvm.arrays import Indices
from qpsvm.estimators.search.plan import Parameters, has_last_step, is_routing


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows, their targets, and the arguments that go with them, such as `sample_weight`."""

    X: Any
    y: Any
    params: Parameters

    def __len__(self) -> int:
        return _length(self.X)

    def arguments(self) -> tuple[Any, ...]:
        """X, and y if there is one. X is a copy, because other code may change it in place."""
        X = copy.deepcopy(self.X)
        return (X,) if self.y is None else (X, self.y)

    def take(self, rows: Any, columns: Any = None) -> Sample:
        """The rows that indices, a mask or a slice select; and of a kernel matrix, the columns."""
        n = len(self)
        rows = _indices(rows, n)
        if columns is None:
            X = _take(self.X, rows)
        elif getattr(self.X, "shape", None) == (n, n):
            X = self.X[np.ix_(rows, _indices(columns, n))]
        else:
            raise ValueError("X should be a square kernel matrix, as an array or a sparse matrix.")
        params = {k: _take(v, rows) if _length(v) == n else v for k, v in self.params.items()}
        return Sample(X, None if self.y is None else _take(self.y, rows), params)


@dataclass(frozen=True, eq=False)
class Fold:
    """What a group of paths share on one split."""

    training: Sample
    scored: dict[str, Sample]
    """The "test" rows and, if they are wanted, the "train" rows."""
    seconds: float
    pipeline: Any = None
    """The pipeline with its transformers fitted, if the scored rows still have to go through it."""
    error: str | None = None
    """The traceback, if the transformers could not be fitted."""

    def whole(self, last_step: Any) -> Any:
        """The estimator that takes the scored rows."""
        return last_step if self.pipeline is None else _ending_in(self.pipeline, last_step)


@dataclass(frozen=True, eq=False)
class Source:
    """The arguments of a search's `fit`, from which folds are cut."""

    for_fit: Sample
    for_score: Sample
    scores_training: bool
    scores_last_step: bool
    """Whether the scorers need not see the whole pipeline."""
    raises: bool

    def fold(self, estimator: Any, train: Any, test: Any) -> Fold:
        """Split the data, and fit the estimator's transformers to the training rows alone."""
        started = time.perf_counter()
        columns = train if get_tags(estimator).input_tags.pairwise else None
        training = self.for_fit.take(train, columns)
        parts = {"test": test} | ({"train": train} if self.scores_training else {})
        scored = {name: self.for_score.take(rows, columns) for name, rows in parts.items()}
        pipeline = error = None
        if has_last_step(estimator):
            try:
                pipeline, training = _fit_transformers(clone(estimator), training)
            except Exception:
                if self.raises:
                    raise
                error = format_exc()
        if pipeline is not None and self.scores_last_step:
            with suppress(Exception):  # The scorer will meet it again, and follow `error_score`.
                scored = {name: _transform(pipeline, sample) for name, sample in scored.items()}
                pipeline = None
        return Fold(training, scored, time.perf_counter() - started, pipeline, error)


def _length(values: Any) -> int:
    """The number of rows, or -1 for a value that has none."""
    if hasattr(values, "shape"):
        return int(values.shape[0]) if values.shape else -1
    has_rows = isinstance(values, Sized) and not isinstance(values, str | Mapping)
    return len(values) if has_rows else -1


def _indices(selection: Any, n: int) -> Indices:
    return np.arange(n)[list(selection) if isinstance(selection, tuple) else selection]


def _take(values: Any, rows: Indices) -> Any:
    if not hasattr(values, "shape"):
        return [values[row] for row in rows]
    is_table = hasattr(values, "take") and not isinstance(values, np.ndarray)
    return values.take(rows) if is_table else indexable(values)[0][rows]


def _ending_in(pipeline: Any, last_step: Any) -> Any:
    """A pipeline that shares this one's transformers."""
    other = copy.copy(pipeline)
    other.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], last_step)]
    return other


def _fit_transformers(pipeline: Any, sample: Sample) -> tuple[Any, Sample]:
    """The pipeline fitted without its last step, and the sample that this step is fitted to."""
    name, given, head = pipeline.steps[-1][0], sample.params, _ending_in(pipeline, "passthrough")
    if is_routing():
        late = process_routing(pipeline, "fit", **given)[name]["fit"]
        early = head.get_metadata_routing().consumes("fit_transform", given)
    else:
        early = [key for key in given if not key.startswith(f"{name}__")]
        late = {key.removeprefix(f"{name}__"): given[key] for key in given if key not in early}
    X = head.fit_transform(sample.X, sample.y, **{key: given[key] for key in early})
    return head, Sample(X, sample.y, dict(late))


def _transform(pipeline: Any, sample: Sample) -> Sample:
    X = sample.arguments()[0]
    for _, transformer in pipeline.steps[:-1]:
        if transformer not in (None, "passthrough"):
            X = transformer.transform(X)
    return replace(sample, X=X)
