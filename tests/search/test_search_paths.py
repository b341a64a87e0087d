"""Every model on a path is optimal for its own C, judged afresh from the data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_moons

import qpsvm
from qpsvm.solvers.path import along_c
from qpsvm.solvers.path.along_c import AlongC


def declare(kind, kernel, seed, copies, n=80):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    X[:copies] = X[n - copies :]
    signal = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n)
    if kind == "regression":
        return qpsvm.EpsilonRegression(X, signal, epsilon=0.3, kernel=kernel)
    if kind == "nu regression":
        return qpsvm.NuRegression(X, signal, nu=0.4, kernel=kernel)
    weights = rng.integers(0, 4, n) if kind == "weighted" else None
    return qpsvm.SoftMargin(X, signal > 0, kernel=kernel, sample_weight=weights)


def follow(problem, C, ratio):
    start = problem.with_parameters(C=C).solve(tol=1e-3, polish=False)
    later = problem.with_parameters(C=C * ratio)
    p, beta = later.programme, start.point.beta
    scaled = np.where(np.abs(beta) == start.problem.programme.cap, p.sign * p.cap, ratio * beta)
    return later.solve(AlongC(start.point, ratio), start=p.by_row(scaled), tol=1e-4, polish=False)


@given(
    st.sampled_from(["plain", "weighted", "regression", "nu regression"]),
    st.sampled_from([qpsvm.RBF(0.01), qpsvm.RBF(1.0), qpsvm.Linear(), qpsvm.Polynomial(2)]),
    st.integers(0, 1000),
    st.sampled_from([0, 20]),
    st.sampled_from([1e-3, 0.1, 10.0]),
    st.sampled_from([1.0, 1.1, 4.0, 100.0]),
)
def test_following_reaches_the_optimum_unaided(kind, kernel, seed, copies, C, ratio):
    solution = follow(declare(kind, kernel, seed, copies), C, ratio)
    assert (solution.status, solution.report.solver) == ("optimal", "path")
    assert solution.objective == pytest.approx(solution.problem.solve().objective, rel=1e-5)


@pytest.mark.parametrize(("limit", "finisher"), [("_MOST_CAPPED", "path"), ("_MOST_FREE", "smo")])
def test_small_working_sets_cost_no_accuracy(monkeypatch, limit, finisher):
    monkeypatch.setattr(along_c, limit, 25)
    solution = follow(declare("plain", qpsvm.RBF(0.5), 0, 0), 0.3, 30)
    assert (solution.status, solution.report.solver) == ("optimal", finisher)


@pytest.mark.parametrize("noise", [0.05, 0.4])
@pytest.mark.parametrize("estimator", [qpsvm.SVC(gamma=1), qpsvm.SVR(gamma=1)])
def test_each_model_of_a_search_is_certified_for_its_own_c(estimator, noise):
    X, y = make_moons(500, noise=noise, random_state=0)
    train, models = np.arange(400), []

    def keep(model, Z, labels):
        models.append(model)
        return 0.0

    Cs, split = 4.0 ** np.arange(-3, 7), [(train, np.arange(400, 500))]
    qpsvm.WarmGridSearchCV(estimator, {"C": Cs}, scoring=keep, cv=split, refit=False).fit(X, y)
    assert [model.C for model in models] == list(Cs)
    for model in models:
        fresh = qpsvm.certify(model, X[train], y[train])
        assert fresh.status == model.certificate_.status == "optimal"
        assert model.certificate_.primal == pytest.approx(fresh.primal, rel=1e-2)
    if noise < 0.1 and isinstance(estimator, qpsvm.SVC):  # Separable: the path comes to rest.
        assert models[-1].n_iter_ == 0
        np.testing.assert_array_equal(models[-1].beta_, models[-2].beta_)
