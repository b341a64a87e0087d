"""Smaller versions of a problem, on nested random samples of its rows."""

import copy
from functools import cached_property

import numpy as np

from qpsvm.problems import Problem


def weighted_rows(problem: Problem) -> int:
    """The number of rows that take part in the problem."""
    return int(np.count_nonzero(problem.sample_weight))


def subset(problem: Problem, size: int, seed: int = 0) -> Problem:
    """The same variant and settings on `size` rows, with the classes in proportion.

    For one seed, each sample contains every smaller one. An attribute with one entry for each
    row, such as y or a subclass's own array, is sampled too.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(problem.sample_weight))
    if (signs := getattr(problem, "signs", None)) is not None:
        progress = np.empty(len(rows))
        for sign in (-1, 1):
            members = signs[rows] == sign
            progress[members] = np.linspace(0, 1, np.count_nonzero(members), endpoint=False)
        rows = rows[np.argsort(progress, kind="stable")]
    rows = np.sort(rows[:size])
    sample, n = copy.copy(problem), len(problem.gram)
    attributes = vars(sample)
    for name, value in vars(problem).items():
        if isinstance(getattr(type(problem), name, None), cached_property):
            del attributes[name]
        elif isinstance(value, list) and len(value) == n and name != "feature_names":
            attributes[name] = [value[row] for row in rows]
        elif getattr(value, "shape", ())[:1] == (n,):
            attributes[name] = getattr(value, "iloc", value)[rows]
    attributes["gram"] = problem.gram.take(rows)
    return sample
