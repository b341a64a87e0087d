"""One split of the data, as the last step of an estimator sees it."""

import copy
import time
from dataclasses import dataclass
from traceback import format_exc
from typing import Any

from sklearn.base import clone
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params

from qpsvm.arrays import Indices
from qpsvm.estimators.search.plan import Parameters, is_pipeline, is_routing


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows, their targets, and the arguments that go with them, such as `sample_weight`."""

    X: Any
    y: Any
    arguments: Parameters

    def fresh(self) -> Any:
        """A copy of X, for code that may change it in place, like `StandardScaler(copy=False)`."""
        return copy.deepcopy(self.X)


@dataclass(frozen=True, eq=False)
class Fold:
    """What all the candidates of one setting share on one split."""

    last_step: Any
    """Not fitted."""
    training: Sample
    scored: dict[str, Sample]
    """The rows behind "test_scores" and, if they are wanted, "train_scores"."""
    pipeline: Any = None
    """The pipeline with its transformers fitted, if the scored rows still have to go through it."""
    seconds: float = 0.0
    error: str | None = None
    """The traceback, if the transformers could not be fitted."""


@dataclass(frozen=True, eq=False)
class Source:
    """The arguments of a search's `fit`, from which folds are cut."""

    estimator: Any
    X: Any
    y: Any
    fit_arguments: Parameters
    score_arguments: Parameters
    scores_training: bool
    scores_last_step: bool
    """Whether the scorers only ask for predictions, and so need not see the whole pipeline."""
    raises: bool

    @property
    def has_transformers(self) -> bool:
        return is_pipeline(self.estimator)

    def fold(self, setting: Parameters, train: Indices, test: Indices) -> Fold:
        """Split the data, and fit the transformers to the training rows alone."""
        started = time.perf_counter()
        estimator = clone(self.estimator).set_params(**clone(setting, safe=False))

        def cut(rows: Indices, arguments: Parameters) -> Sample:
            X, y = _safe_split(estimator, self.X, self.y, rows, train)
            return Sample(X, y, _check_method_params(self.X, arguments, rows))

        training = cut(train, self.fit_arguments)
        scored = {"test_scores": cut(test, self.score_arguments)}
        if self.scores_training:  # A copy of its own, which a transformer may change in place.
            scored["train_scores"] = cut(train, self.score_arguments)
        if not is_pipeline(estimator):
            return Fold(estimator, training, scored, seconds=time.perf_counter() - started)

        last_step, error = estimator.steps[-1][1], None
        try:
            training = _fit_transformers(estimator, training)
        except Exception:
            if self.raises:
                raise
            error = format_exc()
        if error is None and self.scores_last_step and not is_routing():
            try:
                scored = {name: _transform(estimator, sample) for name, sample in scored.items()}
                estimator = None
            except Exception:  # The scorer will meet it again, and follow `error_score`.
                pass
        return Fold(last_step, training, scored, estimator, time.perf_counter() - started, error)


def _fit_transformers(pipeline: Any, sample: Sample) -> Sample:
    """All of `Pipeline.fit` but its last call. Returns the arguments of that call."""
    *transformers, last = pipeline.steps
    name, given, head = last[0], sample.arguments, copy.copy(pipeline)
    head.steps = [*transformers, (name, "passthrough")]
    if is_routing():
        late = process_routing(pipeline, "fit", **given)[name]["fit"]
        early = head.get_metadata_routing().consumes("fit_transform", given)
    else:
        early = [key for key in given if not key.startswith(f"{name}__")]
        late = {key.split("__", 1)[1]: given[key] for key in given if key not in early}
    X = head.fit_transform(sample.X, sample.y, **{key: given[key] for key in early})
    pipeline.steps = [*head.steps[:-1], last]  # With `memory`, clones were fitted.
    return Sample(X, sample.y, dict(late))


def _transform(pipeline: Any, sample: Sample) -> Sample:
    X = sample.X
    for _, transformer in pipeline.steps[:-1]:
        if transformer not in (None, "passthrough"):
            X = transformer.transform(X)
    return Sample(X, sample.y, sample.arguments)
