"""Calling a search's scorers."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.model_selection._validation import _score

from qpsvm.estimators.search.folds import Sample


@dataclass(frozen=True, eq=False)
class Judge:
    """A search's scorers, and the score of a failure."""

    scorer: Any
    error_score: Any

    @property
    def only_predicts(self) -> bool:
        """Whether all are scikit-learn's own, which ask nothing of a model but its predictions."""
        several = isinstance(self.scorer, _MultimetricScorer)
        scorers = self.scorer._scorers.values() if several else [self.scorer]
        return all(type(scorer) in (_Scorer, _PassthroughScorer) for scorer in scorers)

    def failed(self) -> Any:
        """The scores of a fit that raised."""
        if isinstance(self.scorer, _MultimetricScorer):
            return dict.fromkeys(self.scorer._scorers, self.error_score)
        return self.error_score

    def score(self, estimator: Any, sample: Sample, pipeline: Any = None) -> Any:
        """A number, or a dict of them. The estimator stands for the pipeline's last step."""
        if pipeline is not None:
            *transformers, (name, _) = pipeline.steps
            last_step, estimator = estimator, copy.copy(pipeline)
            estimator.steps = [*transformers, (name, last_step)]
        return _score(
            estimator, sample.fresh(), sample.y, self.scorer, sample.arguments, self.error_score
        )

    def for_checked_rows(self, like: Any, sample: Sample) -> Callable[[Any], Any]:
        """`score`, for estimators with the type and classes of `like`, which accepts sample.X.

        `accuracy_score` takes about as long to check its labels as a warm fit takes. So plain
        accuracy, on labels that training has checked already, is counted here.
        """
        if self._is_accuracy(like) and not sample.arguments and hasattr(like, "classes_"):
            y, classes = np.asarray(sample.y), like.classes_
            if y.ndim == 1 and y.dtype == classes.dtype and np.isin(y, classes).all():
                return lambda estimator: float((estimator.predict(sample.X) == y).mean())
        return lambda estimator: self.score(estimator, sample)

    def _is_accuracy(self, estimator: Any) -> bool:
        scorer = self.scorer
        if isinstance(scorer, _PassthroughScorer):
            return type(estimator).score is ClassifierMixin.score
        return isinstance(scorer, _Scorer) and (
            (scorer._score_func, scorer._sign, scorer._kwargs, scorer._response_method)
            == (accuracy_score, 1, {}, "predict")
        )
