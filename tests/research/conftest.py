"""Small problems of every variant, on real data that comes with scikit-learn."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale

import qpsvm

VARIANTS = {
    "hinge": lambda X, y, z, **rest: qpsvm.SoftMargin(X, y, C=2.0, **rest),
    "squared hinge": lambda X, y, z, **rest: qpsvm.SoftMargin(X, y, loss="squared_hinge", **rest),
    "hard": lambda X, y, z, **rest: qpsvm.HardMargin(X - y[:, None], y, **rest),
    "nu": lambda X, y, z, **rest: qpsvm.NuMargin(X, y, nu=0.35, **rest),
    "epsilon regression": lambda X, y, z, **rest: qpsvm.EpsilonRegression(X, z, **rest),
    "nu regression": lambda X, y, z, **rest: qpsvm.NuRegression(X, z, nu=0.45, **rest),
    "one class": lambda X, y, z, **rest: qpsvm.OneClass(X + 1, nu=0.23, **rest),
}


@pytest.fixture(scope="session")
def cancer():
    """All 569 rows, shuffled and standardised."""
    X, y = load_breast_cancer(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return scale(X)[order], y[order]


@pytest.fixture(params=VARIANTS)
def declare(request, cancer):
    """Declares one variant on the first `rows` rows and six features."""

    def declare(rows, kernel=None, **rest):
        X, y = cancer[0][:rows, 20:26], cancer[1][:rows]
        z = scale(load_diabetes().target[:rows])
        if "regression" in request.param:
            X = scale(load_diabetes().data[:rows, :6])
        return VARIANTS[request.param](X, y, z, kernel=kernel, **rest)

    return declare


@pytest.fixture
def small(cancer):
    return qpsvm.SoftMargin(cancer[0][:80], cancer[1][:80], kernel=qpsvm.RBF(0.05))
