"""Small problems with names, for lessons and for the command line."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qpsvm.kernels import RBF, Polynomial
from qpsvm.problems import EpsilonRegression, HardMargin, OneClass, Problem, SoftMargin

XOR_POINTS = ((-1, -1), (-1, 1), (1, -1), (1, 1))
_XOR_LABELS = (-1, 1, 1, -1)


@dataclass(frozen=True)
class Example:
    """A one-line `summary`, and `build()`, which returns the problem."""

    summary: str
    build: Callable[[], Problem]


def _overlap() -> Problem:
    y = np.repeat([-1, 1], 20)
    X = np.random.default_rng(168).normal(size=(40, 2)) * [1.2, 0.9] + np.outer(y, [1.4, 0.8])
    return SoftMargin(X.round(2), y, C=1.0)


def _rings() -> Problem:
    rng, y = np.random.default_rng(0), np.repeat([1, -1], 30)
    angle, radius = rng.uniform(0, 2 * np.pi, 60), rng.normal(1.4 - 0.6 * y, 0.28)
    X = radius[:, None] * np.column_stack((np.cos(angle), np.sin(angle)))
    return SoftMargin(X.round(2), y, C=5.0, kernel=RBF(gamma=0.5))


def _wave() -> Problem:
    x = np.linspace(0, 6, 25)
    y = np.sin(x) + np.random.default_rng(3).normal(0, 0.17, 25)
    return EpsilonRegression(x[:, None], y.round(2), C=2.0, epsilon=0.2, kernel=RBF(gamma=0.5))


def _cloud() -> Problem:
    X = np.random.default_rng(2).normal(size=(50, 2)) @ [[1.2, 0.5], [0.0, 0.7]]
    return OneClass(X.round(2), nu=0.2, kernel=RBF(gamma=0.2))


EXAMPLES = {
    "three-points": Example(
        "A hard margin on three points, small enough to solve by hand",
        lambda: HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]),
    ),
    "four-points": Example(
        "A soft margin on a line, where the classes alternate",
        lambda: SoftMargin([[0], [2], [3], [4]], [-1, 1, -1, 1], C=1.0),
    ),
    "xor": Example(
        "XOR, separated by a quadratic kernel",
        lambda: HardMargin(XOR_POINTS, _XOR_LABELS, kernel=Polynomial(degree=2)),
    ),
    "xor-linear": Example(
        "XOR, and the proof that no line separates it",
        lambda: HardMargin(XOR_POINTS, _XOR_LABELS),
    ),
    "overlap": Example("A soft margin between two overlapping clouds", _overlap),
    "rings": Example("One class inside another, with the RBF kernel", _rings),
    "regression": Example("A tube around a noisy wave", _wave),
    "one-class": Example("The region that holds most of a cloud", _cloud),
}
"""The built-in examples by name."""


def example(name: str) -> Problem:
    """A built-in problem, such as "three-points" or "xor". An unknown name lists them all."""
    if name not in EXAMPLES:
        raise ValueError(f"There is no example {name!r}. Choose from: {', '.join(EXAMPLES)}.")
    return EXAMPLES[name].build()
