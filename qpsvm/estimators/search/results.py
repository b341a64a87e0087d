"""The outcomes of a search's fits, and the table `cv_results_` that sums them up."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from qpsvm.estimators.search.plan import Parameters


@dataclass
class Result:
    """One candidate on one split."""

    fit_time: float
    error: str | None = None
    """The traceback of a fit that failed."""
    score_time: float = 0.0
    scores: dict[str, Any] = field(default_factory=dict)
    """Under "test", and perhaps "train". A fit that failed has none."""


def report_failures(results: list[Result], error_score: Any) -> None:
    """Warn if some fits failed, and raise ValueError if all did."""
    errors = Counter(result.error for result in results if result.error is not None)
    details = "".join(f"\n{count} fits failed with:\n{error}" for error, count in errors.items())
    hint = "To stop at the first error, set error_score='raise'."
    if errors.total() == len(results):
        raise ValueError(f"All the {len(results)} fits failed. {hint}\n{details}")
    if errors:
        warnings.warn(
            f"{errors.total()} fits failed out of a total of {len(results)}. "
            f"Their scores are set to {error_score}. {hint}\n{details}",
            FitFailedWarning,
            stacklevel=3,
        )


def tabulate(
    candidates: list[Parameters], results: list[Result], metrics: list[str], error_score: Any
) -> dict[str, Any]:
    """`cv_results_`, from results in which the splits change fastest."""
    table: dict[str, Any] = {}

    def summarise(name: str, values: list[Any], by_split: bool = False) -> Any:
        rows = np.array(values, float).reshape(len(candidates), -1)
        if by_split:
            table.update({f"split{i}_{name}": column for i, column in enumerate(rows.T)})
        table[f"mean_{name}"], table[f"std_{name}"] = rows.mean(axis=1), rows.std(axis=1)
        return table[f"mean_{name}"]

    summarise("fit_time", [result.fit_time for result in results])
    summarise("score_time", [result.score_time for result in results])
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        table[f"param_{name}"] = _parameter_column(candidates, name)
    table["params"] = candidates
    for metric in metrics:
        for part in max((result.scores for result in results), key=len):
            scores = (result.scores.get(part, error_score) for result in results)
            values = [score[metric] if isinstance(score, dict) else score for score in scores]
            means = summarise(f"{part}_{metric}", values, by_split=True)
            if not np.isfinite(means).all():
                message = f"One or more of the {part} scores are non-finite: {means}"
                warnings.warn(message, stacklevel=3)
            if part == "test":  # A rank is 1 + the number of better means. NaN sorts last.
                table[f"rank_test_{metric}"] = 1 + np.sort(-means).searchsorted(-means).astype("i4")
    return table


def _parameter_column(candidates: list[Parameters], name: str) -> Any:
    """Masked where a candidate does not set it. Anything but plain numbers is kept as objects."""
    given = {i: candidate[name] for i, candidate in enumerate(candidates) if name in candidate}
    numbers = all(np.isscalar(value) and not isinstance(value, str) for value in given.values())
    dtype = np.array([*given.values()]).dtype if numbers else object
    column = np.ma.masked_all(len(candidates), dtype)  # type: ignore[no-untyped-call]
    for i, value in given.items():
        column[i] = value
    return column
