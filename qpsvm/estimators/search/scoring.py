"""Scoring."""

import copy
from dataclasses import dataclass
from typing import Any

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
        if isinstance(self.scorer, _MultimetricScorer):
            return dict.fromkeys(self.scorer._scorers, self.error_score)
        return self.error_score

    def score(self, estimator: Any, sample: Sample, pipeline: Any = None) -> Any:
        if pipeline is not None:
            *transformers, (name, _) = pipeline.steps
            last_step, estimator = estimator, copy.copy(pipeline)
            estimator.steps = [*transformers, (name, last_step)]
        return _score(
            estimator, sample.X, sample.y, self.scorer, sample.arguments, self.error_score
        )
