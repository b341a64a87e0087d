"""SMO's economies: starting on a sample, parking rows, merging identical ones, and momentum."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

import qpsvm

N, GAMMA = 4200, 0.5
VARIANTS = {
    "soft": (qpsvm.SoftMargin, svm.SVC, {"C": 3}),
    "nu": (qpsvm.NuMargin, svm.NuSVC, {"nu": 0.3}),
    "epsilon": (qpsvm.EpsilonRegression, svm.SVR, {"C": 1, "epsilon": 0.8}),
}


def noisy_rings(distinct=N):
    """Sorted by label. Repeated rows may have conflicting labels."""
    random = np.random.default_rng(0)
    X = random.normal(size=(distinct, 3))[np.arange(N) % distinct]
    y = np.where(np.square(X).sum(axis=1) + random.normal(size=N) / 2 > 2.5, 1.0, -1.0)
    return X[y.argsort()], np.sort(y), random.integers(1, 4, N).astype(float)


@pytest.mark.parametrize("distinct", [N, N // 3])
@pytest.mark.parametrize("variant", VARIANTS)
def test_matches_scikit_learn(variant, distinct):
    ours, theirs, settings = VARIANTS[variant]
    X, y, weights = noisy_rings(distinct)
    problem = ours(X, y, kernel=qpsvm.RBF(GAMMA), sample_weight=weights, **settings)
    solution = problem.solve("smo", tol=1e-5, polish=False)
    reference = theirs(gamma=GAMMA, tol=1e-5, **settings).fit(X, y, weights)
    expected = getattr(reference, "decision_function", reference.predict)(X[::10])
    assert solution.status == "optimal"
    np.testing.assert_allclose(solution.decision_function(X[::10]), expected, atol=2e-3)


def test_a_sample_that_misses_a_class():
    X, y = noisy_rings()[0], np.zeros(N)
    for rare in range(8):
        y[:] = np.arange(N) == rare
        solution = qpsvm.SoftMargin(X, y, 10, qpsvm.RBF(4)).solve("smo", tol=1e-3, polish=False)
        assert solution.status == "optimal"
        assert solution.alpha[rare] > 0


def test_steps_and_starts_speak_of_the_rows_given_when_twins_are_merged():
    X, y, _ = noisy_rings(N // 3)
    problem, steps = qpsvm.SoftMargin(X, y, 1, qpsvm.RBF(GAMMA)), []
    cold = problem.solve("smo", tol=1e-3, polish=False, callback=steps.append)
    for step in steps[0], steps[-1]:
        used = step.beta.nonzero()[0]
        beta = step.beta[used]
        dual = np.abs(beta).sum() - beta @ rbf_kernel(X[used], gamma=GAMMA) @ beta / 2
        assert step.objective == pytest.approx(dual, rel=1e-4)
    warm = problem.solve("smo", tol=1e-3, polish=False, start=cold)
    assert warm.status == "optimal"
    assert warm.report.iterations < cold.report.iterations / 20


def test_rows_that_differ_only_in_a_column_that_is_not_hashed():
    X = np.ones((N, 100))
    X[:, 1] = np.linspace(-1, 1, N)
    solution = qpsvm.SoftMargin(X, X[:, 1] > 0, 1, qpsvm.RBF(1)).solve(tol=1e-3, polish=False)
    assert solution.status == "optimal"
    assert (solution.predict(X) == (X[:, 1] > 0)).mean() > 0.99


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.1)])
def test_a_date_among_sparse_columns(kernel):
    random = np.random.default_rng(1)
    X = (random.random((300, 40)) < 0.1).astype(float)
    X[:, 0] = random.integers(3, size=300)
    y, offset = X[:, :9].sum(axis=1) > 1.5, 20270104.0 * (np.arange(40) == 0)
    near = qpsvm.SoftMargin(X, y, kernel=kernel).solve()
    far = qpsvm.SoftMargin(csr_array(X + offset), y, kernel=kernel).solve()
    assert far.status == "optimal"
    found = far.decision_function(csr_array(X + offset))
    np.testing.assert_allclose(found, near.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("variant", ["soft", "nu"])
def test_momentum_reaches_the_same_optimum_in_fewer_steps(variant, monkeypatch):
    random = np.random.default_rng(2)
    X, y = random.normal(size=(1000, 5)), random.random(1000) < 0.5
    settings = {"C": 1e4} if variant == "soft" else {"nu": 0.2}
    problem = VARIANTS[variant][0](X, y, kernel=qpsvm.RBF(0.3), **settings)
    exact = problem.solve("active_set")
    quick = problem.solve("smo", tol=1e-3, polish=False)
    monkeypatch.setattr("qpsvm.solvers.smo.momentum.Momentum.jump", lambda *_: None)
    plain = problem.solve("smo", tol=1e-3, polish=False)
    assert quick.status == "optimal"
    np.testing.assert_allclose(quick.decision_function(X), exact.decision_function(X), atol=0.05)
    assert quick.report.iterations < plain.report.iterations
