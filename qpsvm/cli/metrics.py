"""How good predictions are."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score


def score_of(truth: Any, predicted: Any, regression: bool) -> dict[str, float]:
    """Accuracy for labels of shape (n,), or the errors of a regression."""
    if not regression:
        correct = sum(a == b for a, b in zip(truth, predicted, strict=True))
        return {"accuracy": int(correct) / len(truth), "correct": int(correct), "rows": len(truth)}
    errors = np.subtract(truth, predicted)
    return {
        "r2": float(r2_score(truth, predicted)) if np.ptp(truth) else np.nan,
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "mae": float(np.mean(np.abs(errors))),
        "rows": len(truth),
    }
