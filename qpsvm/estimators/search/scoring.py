"""Calling a search's scorers."""

import warnings
from dataclasses import replace
from inspect import signature
from numbers import Number
from traceback import format_exc
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring, get_scorer

from qpsvm.arrays import Floats
from qpsvm.estimators.model import Model
from qpsvm.estimators.prediction import choose
from qpsvm.estimators.search.folds import Sample
from qpsvm.estimators.search.plan import Parameters, is_routing


class Scorer:
    """A search's `scoring` and `error_score`. A score is a number, or a dict of them."""

    def __init__(self, estimator: Any, scoring: Any, error_score: Any) -> None:
        self.scoring, self.error_score = scoring, error_score
        self.several = isinstance(scoring, list | tuple | dict)
        given = {"score": scoring}
        if self.several:
            self.call = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
            given = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        else:
            self.call = scoring if callable(scoring) else check_scoring(estimator, scoring)
        self.by_name = {name: check_scoring(estimator, each) for name, each in given.items()}
        self.is_built_in = not any(map(callable, given.values()))
        """Whether all are scikit-learn's own, which ask a model for nothing but predictions."""

    def weights_for(self, estimator: Any, weights: Any) -> Parameters:
        """The scorers' arguments without routing. Warns of each scorer that takes no weights."""
        if weights is None:
            return {}
        scorers = [estimator.score] if self.scoring is None else self.by_name.values()
        refusing = [scorer for scorer in scorers if not _takes_weights(scorer)]
        for scorer in refusing:
            message = f"The scoring {scorer} does not support sample_weight, and is not weighted."
            warnings.warn(message, stacklevel=4)
        return {"sample_weight": weights} if len(refusing) < len(scorers) else {}

    def score(self, estimator: Any, sample: Sample) -> Any:
        data, params = sample.arguments(), sample.params
        if self.several:  # A scorer that fails leaves its traceback in place of a score.
            scores = self.call(estimator, *data, **params)
            scores |= {k: self.failed(v) for k, v in scores.items() if isinstance(v, str)}
        else:
            try:
                if params and not is_routing() and hasattr(self.call, "set_score_request"):
                    # As one of several, it is given weights only if its metric takes them.
                    scores = check_scoring(None, self.by_name)(estimator, *data, **params)["score"]
                else:
                    scores = self.call(estimator, *data, **params)
            except Exception:
                if self.error_score == "raise":
                    raise
                return self.failed(format_exc())
        if isinstance(scores, dict):
            return {name: _number(score) for name, score in scores.items()}
        return _number(scores)

    def score_precomputed(
        self, svm: Any, models: list[Model], blocks: list[Floats], sample: Sample
    ) -> list[Any]:
        """The scores of estimators like `svm`, each with a precomputed model and its block.

        `accuracy_score` takes about as long to check its labels as a warm fit takes. So plain
        accuracy, on labels that training has checked already, is counted here.
        """
        y, classes, pairs = (
            np.asarray(sample.y),
            models[0].classes,
            zip(models, blocks, strict=True),
        )
        plain = self.scoring in (None, "accuracy") and not sample.params and y.ndim == 1
        by_votes = classes is not None and not svm.break_ties
        if plain and by_votes and y.dtype == classes.dtype and np.isin(y, classes).all():
            return [np.count_nonzero(classes[choose(*pair)] == y) / len(y) for pair in pairs]
        svm = clone(svm).set_params(kernel="precomputed")
        return [self.score(svm.adopt(model), replace(sample, X=block)) for model, block in pairs]

    def failed(self, traceback: str) -> Any:
        """Warn of a scorer's error, and give the score that stands for it."""
        message = f"Scoring failed. This split's score is set to {self.error_score}. Details:"
        warnings.warn(f"{message}\n{traceback}", stacklevel=2)
        return self.error_score


def _takes_weights(scorer: Any) -> bool:
    if not hasattr(scorer, "set_score_request"):
        return "sample_weight" in signature(scorer).parameters
    own, usual = (s.get_metadata_routing().score.requests for s in (scorer, get_scorer("r2")))
    return "sample_weight" in own or not usual  # scikit-learn 1.7 lists no metric's arguments.


def _number(score: Any) -> Any:
    if hasattr(score, "item") and np.size(score) == 1:
        score = score.item()
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, got {score} ({type(score)}) instead.")
    return score
