"""Smaller versions of a problem, on nested random samples of its rows."""

from typing import Any

import numpy as np

from qpsvm.problems import Classification, Problem


def weighted_rows(problem: Problem) -> int:
    """The number of rows that take part in the problem."""
    return int(np.count_nonzero(problem.sample_weight))


def subset(problem: Problem, size: int, seed: int = 0) -> Problem:
    """The same variant and settings on `size` rows, with the classes in proportion.

    For one seed, each sample contains every smaller one.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(problem.sample_weight))
    if isinstance(problem, Classification):
        progress = np.empty(len(rows))
        for sign in (-1, 1):
            members = problem.signs[rows] == sign
            progress[members] = np.linspace(0, 1, np.count_nonzero(members), endpoint=False)
        rows = rows[np.argsort(progress, kind="stable")]
    rows = np.sort(rows[:size])
    settings: dict[str, Any] = {name: getattr(problem, name) for name in problem.parameters}
    if hasattr(problem, "y"):
        settings["y"] = problem.y[rows]
    gram = problem.gram.take(rows)
    return type(problem)(gram, sample_weight=problem.sample_weight[rows], **settings)
