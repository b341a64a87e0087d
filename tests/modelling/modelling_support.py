"""Small data, and a function on explicit features that shares no code with qpsvm."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import qpsvm

_rng = np.random.default_rng(3)
n = 70  # Above 64, so that a mean over the rows is a long combination.
X, U, NEW = _rng.normal(size=(n, 4)), _rng.normal(size=(9, 4)), _rng.normal(size=(6, 4))
t = X[:, 0] + 0.5 * X[:, 1] ** 2 + 0.4 * _rng.normal(size=n)
y = np.where(t > np.quantile(t, 0.47), 1.0, -1.0)
z = np.sign(X[:, 0] + _rng.normal(size=n))
z = (z - z.mean()) / n
classes = np.digitize(t, np.quantile(t, [0.3, 0.65]))
weights = _rng.uniform(0.5, 2, n) * (np.arange(n) % 7 > 0)
_pairs = np.array([_rng.choice(n, 2, replace=False) for _ in range(90)])
better, worse = np.where(t[_pairs[:, 0]] > t[_pairs[:, 1]], _pairs.T, _pairs.T[::-1])

GAMMA = 0.5
KERNELS = {"linear": qpsvm.Linear(), "rbf": qpsvm.RBF(GAMMA)}
_POOL = np.vstack((X, U, NEW))
_ROW = {row.tobytes(): k for k, row in enumerate(_POOL)}
_values, _vectors = np.linalg.eigh(rbf_kernel(_POOL, gamma=GAMMA))
_FEATURES = {"linear": _POOL, "rbf": _vectors * np.sqrt(_values)}


class Plain:
    """What `qpsvm.Function` stands for, on the points above."""

    def __init__(self, kernel, intercept=True, outputs=None):
        self.features, self.shape = _FEATURES[kernel], () if outputs is None else (outputs,)
        self.w = cp.Variable((self.features.shape[1], *self.shape))
        self.b = cp.Variable(self.shape) if intercept else cp.Constant(np.zeros(self.shape))
        self.squared_norm, self.norm = cp.sum_squares(self.w), cp.norm(cp.vec(self.w, "F"))

    def __call__(self, points):
        points = points.toarray() if sparse.issparse(points) else points
        b = cp.outer(np.ones(len(points)), self.b) if self.shape else self.b
        return self.features[[_ROW[row.tobytes()] for row in points]] @ self.w + b


class Written:
    """A model, `text(new) -> objective, constraints`, with the functions that `new` made."""

    def __init__(self, text, kernel, plain=False):
        self.functions = []

        def new(kernel=kernel, **options):
            f = Plain(kernel, **options) if plain else qpsvm.Function(KERNELS[kernel], **options)
            self.functions.append(f)
            return f

        objective, self.constraints = text(new)
        self.objective = objective if isinstance(objective, cp.Maximize) else cp.Minimize(objective)
        self.problem = (cp.Problem if plain else qpsvm.declare)(self.objective, self.constraints)


def optimum(problem, tol=1e-10):
    return problem.solve("CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=10 * tol)


def close(value, tol=1e-6):
    return pytest.approx(value, rel=tol, abs=tol)


def assert_solves(solution, best, status="optimal"):
    """The answer is optimal, and the certificate's two sides enclose the true optimum."""
    certificate = solution.certificate
    assert solution.status == status
    assert solution.objective == close(best)
    low, high = certificate.dual, certificate.primal
    if isinstance(solution.problem.objective, cp.Maximize):
        low, high = high, low
    slack = 1e-7 * (1 + abs(best))
    assert low - slack <= best <= high + slack
    assert high - low <= 1e-5 * (1 + abs(best))


def assert_multipliers_fit(solution, ours, plain):
    """Multipliers are right, unique or not, if the solved `plain` also minimises the Lagrangian."""
    sense = -1 if isinstance(plain.objective, cp.Maximize) else 1
    lagrangian, best = sense * plain.objective.expr, sense * plain.problem.value
    for own, constraint in zip(ours.constraints, plain.constraints, strict=True):
        multiplier = solution.multiplier(own)
        assert np.shape(multiplier) == constraint.shape
        if isinstance(constraint, cp.constraints.Inequality):
            assert np.min(multiplier) >= -1e-7
            multiplier = np.maximum(multiplier, 0.0)
        lagrangian += cp.sum(cp.multiply(multiplier, constraint.expr))
    near = [cp.abs(v - v.value) <= 0.1 for v in plain.problem.variables()]
    assert optimum(cp.Problem(cp.Minimize(lagrangian), near), 1e-8) == close(best, 1e-5)
