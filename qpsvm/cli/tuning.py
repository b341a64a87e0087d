"""`train --tune`: a coarse grid of C and gamma, then a finer one round its best cell."""

import sys
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from qpsvm.cli.cross_validation import deal, shuffled, trial_copy
from qpsvm.cli.options import Choices
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.search.grid import WarmGridSearchCV

_FOLDS = 5
_MOST_ROWS = 3_500  # Multipliers, in truth: a regression has two for each row.
_MOST_CLASSES = 10  # A machine sees only two classes, so some of them stand for all.
_STEPS_PER_ROW = 50  # A setting that needs more is scored as it stands.
_COARSE = {"C": (-1, 1, 3, 5, 7), "gamma": (-6, -4, -2, 0, 2, 4)}  # Powers of 2 of the default.
_COARSE_LINEAR = (-7, -5, -3, -1, 1, 3, 5)


def tune(estimator: BaseSVM, X: Any, y: Any, choices: Choices, seed: int) -> dict[str, Any]:
    """Set those of the estimator's C and gamma that were left open, and report as plain JSON."""
    trial, classifies = trial_copy(estimator, "--tune"), is_classifier(estimator)
    defaults = {}
    if hasattr(estimator, "C") and choices.c is None and not choices.hard_margin:
        defaults["C"] = estimator.C
    kernel = estimator.kernel_for(X, np.ones(len(y)))
    if hasattr(kernel, "gamma") and choices.gamma is None:
        defaults["gamma"] = float(f"{kernel.gamma:.3g}")
    if not defaults:
        raise ValueError("--tune chooses C and gamma, and neither is open here. Leave it out.")

    rows = _sample(trial, y, seed)
    X, y = X[rows][:, rows] if estimator.kernel == "precomputed" else X[rows], y[rows]
    folds = deal(np.arange(len(y)), min(_FOLDS, len(y)))
    measure = "accuracy" if classifies else "neg_root_mean_squared_error"
    if getattr(estimator, "class_weight", None):
        measure = "balanced_accuracy"
    trial.set_params(max_iter=_STEPS_PER_ROW * max(len(y), 1000))
    powers = _COARSE | ({"C": _COARSE_LINEAR} if estimator.kernel == "linear" else {})
    scores: dict[tuple[float, ...], float] = {}

    def search(grid: dict[str, list[float]]) -> dict[str, float]:
        """The best setting so far. Of equally good ones, that nearest to the defaults."""
        shown = int(sys.stderr.isatty())
        run = WarmGridSearchCV(trial, grid, cv=folds, scoring=measure, refit=False, verbose=shown)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", module="sklearn.metrics")  # A fold lacks a class.
            results = run.set_params(error_score="raise").fit(X, y).cv_results_
        for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
            scores[tuple(setting[name] for name in defaults)] = float(score)
        distance = {s: np.abs(np.log(np.divide(s, [*defaults.values()]))).sum() for s in scores}
        winner = max(scores, key=lambda s: (float(f"{scores[s]:.10g}"), -distance[s]))
        return dict(zip(defaults, winner, strict=True))

    coarse = {name: [value * 2.0**p for p in powers[name]] for name, value in defaults.items()}
    best = search(coarse)
    best = search({name: _around(value, coarse[name]) for name, value in best.items()})
    estimator.set_params(**best)
    score = scores[tuple(best.values())]
    return {
        "parameters": best,
        "score": {measure: score} if classifies else {"rmse": -score},
        "candidates": len(scores),
        "folds": len(folds),
        "rows": len(y),
        "classes": len(set(y)) if classifies else None,
    }


def _around(value: float, coarse: list[float]) -> list[float]:
    """Half, the same and twice; at an end of the coarse grid, two steps more beyond it."""
    beyond = [-4, -2] if value == coarse[0] else [2, 4] if value == coarse[-1] else []
    return [value * 2.0**power for power in sorted([-1, 0, 1, *beyond])]


def _sample(estimator: BaseSVM, y: Any, seed: int) -> Any:
    """The rows to tune on, class by class. The commonest classes keep their shares."""
    rows = shuffled(estimator, y, seed)
    if not is_classifier(estimator):
        return rows[: _MOST_ROWS // 2]
    groups = np.split(rows, np.flatnonzero(y[rows][1:] != y[rows][:-1]) + 1)
    groups = sorted(groups, key=len, reverse=True)[:_MOST_CLASSES]
    share = _MOST_ROWS / sum(map(len, groups))
    return np.concatenate([group[: max(_FOLDS, round(share * len(group)))] for group in groups])
