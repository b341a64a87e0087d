"""Data for the core's tests, and access to the independent check in benchmarks/."""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np

import qpsvm

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "benchmarks"))
independent = import_module("independent")
Case, VARIANTS = independent.Case, independent.VARIANTS

ROUTES = [
    *((name, form) for name in ("osqp", "ecos", "clarabel") for form in ("primal", "dual")),
    *((name, "dual") for name in ("auto", "smo", "active_set")),
]


def column(*values):
    return np.array(values, float)[:, None]


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def sample(variant, n=40, d=3, kernel=None, seed=0, **settings):
    """A noisy case of this variant, or a separable one for the hard margin."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = X[:, 0] + 0.5 * X[:, -1] ** 2 + 0.4 * rng.normal(size=n)
    if not variant.endswith("svr"):
        y = np.where(y > np.median(y), 1.0, -1.0)
    if variant == "hard":
        X[:, 0] = y * (0.3 + np.abs(X[:, 0]))
    if variant == "one-class":
        X += 2
    return Case(variant, X, y, kernel or qpsvm.Linear(), **{"nu": 0.7, **settings})


def proven(case, solver="auto", **options):
    """The solution, once the independent check has confirmed that it is optimal."""
    solution = case.problem().solve(solver, **options)
    assert solution.status == "optimal", solution
    assert independent.audit(case, solution).confirms(options.get("tol", 1e-6))
    return solution
