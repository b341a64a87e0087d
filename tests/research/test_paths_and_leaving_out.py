"""Regularisation paths against cold solves, and leave-one-out against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import make_moons
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC, SVR

import qpsvm
from qpsvm.problems.continuation import advance
from qpsvm.studies import decremental


def brute_force(problem):
    """Each row's f, from a new problem on the other rows."""
    n, decisions = len(problem.gram), []
    for row in range(n):
        rest = np.arange(n) != row
        settings = {name: getattr(problem, name) for name in problem.parameters}
        if hasattr(problem, "y"):
            settings["y"] = problem.y[rest]
        weights = problem.sample_weight[rest]
        other = type(problem)(
            problem.X[rest], kernel=problem.kernel, sample_weight=weights, **settings
        )
        decisions.append(other.solve().decision_function(problem.X[[row]])[0])
    return np.array(decisions)


def test_a_path_equals_separate_solves(declare):
    problem, Cs = declare(60, qpsvm.RBF(0.2)), [10, 0.01, 1, 1000, 1]
    if "C" not in problem.parameters:
        with pytest.raises(qpsvm.UnsupportedError, match=type(problem).__name__):
            qpsvm.regularisation_path(problem, Cs)
        return
    path = qpsvm.regularisation_path(problem, Cs)
    assert path.betas.shape == (5, 60) and list(path.to_frame()["C"]) == Cs
    for C, solution in zip(Cs, path, strict=True):
        assert solution.status == "optimal"
        assert solution.beta == pytest.approx(problem.with_parameters(C=C).solve().beta, abs=1e-4)


def test_warm_starts_save_steps(small):
    Cs = np.logspace(-2, 4, 25)
    warm = qpsvm.regularisation_path(small, Cs, "smo", tol=1e-3)
    cold = [small.with_parameters(C=C).solve("smo", tol=1e-3) for C in Cs]
    assert sum(s.report.iterations for s in warm) < sum(s.report.iterations for s in cold) / 2


def test_a_path_is_followed_exactly_where_smo_would_crawl():
    X, y = make_moons(300, noise=0.4, random_state=0)
    problem = qpsvm.SoftMargin(X, y, kernel=qpsvm.RBF(1.0))
    path = qpsvm.regularisation_path(problem, 4.0 ** np.arange(8))
    assert [solution.status for solution in path] == ["optimal"] * 8
    assert path[-1].report.solver == "path"
    assert path[-1].objective == pytest.approx(path[-1].problem.solve("ecos").objective, rel=1e-7)


def test_a_path_rests_once_no_multiplier_is_at_its_cap(small):
    before, after = qpsvm.regularisation_path(small, [1e4, 1e6])
    assert (after.status, after.report.iterations) == ("optimal", 0)
    assert after.beta == pytest.approx(qpsvm.HardMargin(small.gram, small.y).solve().beta)
    assert list(after.beta) == list(before.beta)


def test_a_limit_does_not_throw_away_the_warm_start(cancer):
    problem = qpsvm.SoftMargin(*cancer, kernel=qpsvm.RBF(0.05))
    first = advance(problem, 1.0, None, qpsvm.SMO())
    second = advance(problem.with_parameters(C=1.01), 1.01, first, qpsvm.SMO(), max_iter=3)
    assert second.solution.report.cut_short
    assert second.solution.objective > first.solution.objective


@pytest.mark.parametrize("study", ["compare", "scaling_study", "regularisation_path"])
def test_a_study_refuses_what_is_not_a_problem(small, study):
    with pytest.raises(TypeError, match=f"{study} takes one problem"):
        getattr(qpsvm, study)(small.X, small.y)


@pytest.mark.parametrize("Cs", [[], [1, -1], [np.inf], 3.0])
def test_bad_values_of_C(small, Cs):
    with pytest.raises(ValueError, match=r"Cs? must"):
        qpsvm.regularisation_path(small, Cs)


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.2)], ids=str)
def test_leave_one_out_equals_brute_force(declare, kernel):
    problem = declare(36, kernel, sample_weight=np.random.default_rng(1).integers(0, 4, 36))
    result = qpsvm.leave_one_out(problem)
    assert result.certified
    assert result.decisions == pytest.approx(brute_force(problem), abs=1e-6)
    by_nu = "nu" in problem.parameters
    expected = np.flatnonzero(problem.sample_weight) if by_nu else problem.solve().support
    assert list(result.refitted) == list(expected)


def test_leave_one_out_equals_scikit_learns_loop(cancer):
    X, y = cancer[0][:90], np.array(["ill", "well"])[cancer[1][:90]]
    expected = cross_val_predict(SVC(gamma=0.1, tol=1e-8), X, y, cv=LeaveOneOut())
    kernel = qpsvm.RBF(0.1)
    for data, given_as in [(X, kernel), (csr_array(X), kernel), (kernel(X), qpsvm.Precomputed())]:
        result = qpsvm.leave_one_out(qpsvm.SoftMargin(data, y, kernel=given_as))
        assert list(result.predictions) == list(expected)
        assert result.error == pytest.approx(np.mean(expected != y)) and result.error > 0

    X, z = X[:, 1:], X[:, 0]
    expected = cross_val_predict(SVR(gamma=0.1, tol=1e-8), X, z, cv=LeaveOneOut())
    result = qpsvm.leave_one_out(qpsvm.EpsilonRegression(X, z, kernel=kernel))
    assert result.error == pytest.approx(np.mean((expected - z) ** 2), rel=1e-5)


@given(st.integers(0, 999), st.sampled_from([1e-3, 0.3, 1.0, 50.0]), st.booleans())
def test_leave_one_out_with_duplicates_ties_and_no_free_vectors(seed, C, linear):
    X = np.random.default_rng(seed).integers(0, 3, size=(12, 2))
    problem = qpsvm.SoftMargin(X, np.arange(12) % 2, C, None if linear else qpsvm.RBF())
    assert qpsvm.leave_one_out(problem).decisions == pytest.approx(brute_force(problem), abs=1e-5)


def test_removals_need_no_solver_and_a_wrong_one_is_caught(small, monkeypatch):
    solves, solve = [], qpsvm.Problem.solve
    monkeypatch.setattr(qpsvm.Problem, "solve", lambda *a, **k: solves.append(0) or solve(*a, **k))
    right = qpsvm.leave_one_out(small)
    assert len(solves) == 1
    monkeypatch.setattr(decremental.Decremental, "without", lambda self, *_: 0.9 * self.beta)
    assert qpsvm.leave_one_out(small).decisions == pytest.approx(right.decisions, abs=1e-6)


def test_what_leave_one_out_refuses(small):
    with pytest.raises(TypeError, match="not SVC"):
        qpsvm.leave_one_out(qpsvm.SVC())
    with pytest.raises(ValueError, match="two of each class"):
        qpsvm.leave_one_out(qpsvm.SoftMargin([[0], [1], [2]], [0, 0, 1]))
    with pytest.raises(qpsvm.NotConvexError, match="leave-one-out"):
        qpsvm.leave_one_out(qpsvm.SoftMargin(small.X, small.y, kernel=qpsvm.Sigmoid(0.1)))
