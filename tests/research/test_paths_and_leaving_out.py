"""Regularisation paths against cold solves, and leave-one-out against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import make_moons
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC, SVR

import qpsvm
from qpsvm.problems.continuation import advance
from qpsvm.qp.certificate import assess
from qpsvm.qp.run import Request
from qpsvm.solvers.auto import Auto
from qpsvm.solvers.path import along_c
from qpsvm.solvers.path.homotopy import Homotopy
from qpsvm.studies import leave_one_out


def brute_force(problem):
    """Each row's f, from a new problem on the other rows."""
    n, decisions = len(problem.gram), []
    for row in range(n):
        rest = np.arange(n) != row
        values = {name: getattr(problem, name) for name in problem.parameters}
        if hasattr(problem, "y"):
            values["y"] = problem.y[rest]
        weights = problem.sample_weight[rest]
        other = type(problem)(
            problem.X[rest], kernel=problem.kernel, sample_weight=weights, **values
        )
        decisions.append(other.solve().decision_function(problem.X[[row]])[0])
    return np.array(decisions)


VARIANTS = {
    "hinge": lambda X, z, C, k: qpsvm.SoftMargin(X, z > 0, C, k),
    "squared hinge": lambda X, z, C, k: qpsvm.SoftMargin(X, z > 0, C, k, "squared_hinge"),
    "hard": lambda X, z, C, k: qpsvm.HardMargin(X + 9 * (z[:, None] > 0), z > 0, k),
    "nu": lambda X, z, C, k: qpsvm.NuMargin(X + (z[:, None] > 0), z > 0, 0.8, k),
    "epsilon regression": lambda X, z, C, k: qpsvm.EpsilonRegression(X, z, C, kernel=k),
    "nu regression": lambda X, z, C, k: qpsvm.NuRegression(X, z, C, kernel=k),
    "one class": lambda X, z, C, k: qpsvm.OneClass(X + 1, 0.3, k),
}


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=15)
@given(
    st.sampled_from([qpsvm.Linear(), qpsvm.RBF(0.02), qpsvm.RBF(1.0), qpsvm.Polynomial(2)]),
    st.sampled_from([1e-3, 1.0, 30.0]),
    st.integers(0, 999),
)
def test_the_homotopy_is_optimal_at_every_breakpoint(variant, kernel, C, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (24, 2)) if seed % 2 else rng.normal(size=(24, 2))  # Ties, duplicates.
    z = X[:, 0] + rng.normal(size=24)
    problem = VARIANTS[variant](X, z - np.median(z), C, kernel)
    p, point = problem.programme, problem.solve(tol=1e-9).point
    cap = p.cap * rng.uniform(0.9, 2, len(p))
    target = p.target + rng.normal(scale=0.2, size=len(p))
    total = 0.9 * p.total + 0.1 * np.abs(point.beta).max() * (variant == "hinge")

    residual = p.target - point.sums.dual_values - p.ridge * point.beta
    homotopy = Homotopy(p, point.beta, residual, 1e-9, len(p), len(p), len(p))
    homotopy.aim(cap, target, total)
    for _ in range(50 * len(p)):
        passed, t = homotopy.advance(1), homotopy.t
        now = replace(
            p,
            cap=(1 - t) * p.cap + t * cap if p.is_capped else cap,
            target=(1 - t) * p.target + t * target,
            total=(1 - t) * p.total + t * total,
        )
        beta = homotopy.beta
        for bound in now.lower, now.upper:  # The two ways to compute a cap differ by rounding.
            beta = np.where(np.isclose(beta, bound, rtol=1e-13, atol=0), bound, beta)
        reached = assess(now, beta, 1e-6)
        assert reached.certificate.status == "optimal"
        if not passed:
            break
    assert t == 1
    fresh = Auto().solve(now, Request(1e-9))
    assert reached.objective == pytest.approx(assess(now, fresh.beta, 1e-6).objective, abs=1e-7)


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
    for solution in qpsvm.regularisation_path(problem, path.Cs, polish=False):
        fresh = solution.problem.solution_at(solution.beta).certificate
        assert fresh.status == "optimal"
        assert fresh.kkt_violation == pytest.approx(solution.certificate.kkt_violation, abs=1e-9)
    assert path[-1].objective == pytest.approx(path[-1].problem.solve("ecos").objective, rel=1e-7)


@pytest.fixture
def crawling():
    """A point from which the homotopy is chosen, and a function that goes on from it."""
    problem = qpsvm.SoftMargin(*make_moons(300, noise=0.4, random_state=0), 1e3, qpsvm.RBF(1.0))
    last, later = advance(problem, 1e3, None, Auto()), problem.with_parameters(C=1e4)
    return lambda **options: advance(later, 1e4, last, Auto(), **options).solution


def test_the_homotopy_obeys_the_options_of_a_solve(crawling):
    whole = crawling(trace=True, polish=False)
    assert (whole.report.solver, whole.status) == ("path", "optimal")
    last = whole.trace[-1]
    assert last.iteration == whole.report.iterations > 5
    assert last.objective == pytest.approx(whole.objective)
    assert last.violation == pytest.approx(whole.certificate.kkt_violation, abs=1e-9)
    report = crawling(max_iter=5).report
    assert (report.solver, report.iterations, report.cut_short) == ("path", 5, True)
    with pytest.raises(qpsvm.UnsupportedError, match="no form 'primal'"):
        crawling(form="primal")


@pytest.mark.parametrize("option", [{"time_limit": 1e-9}, {"callback": lambda step: True}])
def test_the_homotopy_can_be_stopped_between_rounds(crawling, monkeypatch, option):
    monkeypatch.setattr(along_c, "_MOST_CAPPED", 3)
    report = crawling(**option).report
    assert (report.solver, report.cut_short) == ("path", True)


def test_a_path_at_rest_still_refuses_a_form(small):
    last = advance(small.with_parameters(C=1e4), 1e4, None, Auto())
    with pytest.raises(qpsvm.UnsupportedError, match="no form 'primal'"):
        advance(small.with_parameters(C=1e5), 1e5, last, Auto(), form="primal")


def test_a_start_serves_the_smallest_C_of_a_path(small):
    path = qpsvm.regularisation_path(small, (C for C in [9.0, 1.0]), start=small.solve())
    assert [solution.status for solution in path] == ["optimal"] * 2
    assert path[1].report.iterations == 0 < path[0].report.iterations
    with pytest.raises(qpsvm.UnsupportedError, match="cannot obey start"):
        qpsvm.regularisation_path(small, [1, 9], "interior_point", start=path[1])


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


@pytest.mark.parametrize("Cs", [[], [1, -1], [np.inf], 3.0, np.array(3.0)])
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
    monkeypatch.setattr(Homotopy, "beta", 0.9 * small.solve().point.beta)
    assert qpsvm.leave_one_out(small).decisions == pytest.approx(right.decisions, abs=1e-6)
    assert len(solves) == 3 + len(right.refitted)


class MeanLoss(qpsvm.SoftMargin):
    """The price of slack is C / n, so every row changes the caps of all the others."""

    def reduce(self):
        cap = self.C * self.sample_weight / self.sample_weight.sum()
        return qpsvm.Programme.of(self.gram, sign=self.signs, target=self.signs, cap=cap)


class Unweighted(qpsvm.SoftMargin):
    def reduce(self):
        return qpsvm.Programme.of(self.gram, sign=self.signs, target=self.signs, cap=self.C)


class AtLeast(qpsvm.Problem):
    """A regression that is not a `Regression`: f pays for falling below y."""

    def __init__(self, X, y, kernel=None, sample_weight=None):
        super().__init__(X, kernel, sample_weight)
        self.y = y

    def reduce(self):
        u = self.sample_weight
        return qpsvm.Programme.of(self.gram, sign=1, target=self.y, cap=u, total=u.sum() / 3.3)


def test_leave_one_out_on_a_users_variants(cancer):
    X, y, kernel = cancer[0][:30], cancer[1][:30], qpsvm.RBF(0.05)
    mean = MeanLoss(X, y, 30.0, kernel)
    assert qpsvm.leave_one_out(mean).decisions == pytest.approx(brute_force(mean), abs=1e-6)
    above = AtLeast(X[:, 1:], X[:, 0], kernel)
    error = np.mean((brute_force(above) - above.y) ** 2)
    assert qpsvm.leave_one_out(above).error == pytest.approx(error, rel=1e-5)
    with pytest.raises(qpsvm.UnsupportedError, match="keeps a row"):
        qpsvm.leave_one_out(Unweighted(X, y))


@pytest.mark.parametrize("limit", ["_MOST_NEAR", "_MOST_FREE", "_WHOLE_ROWS"])
def test_leave_one_out_is_the_same_beyond_its_size_limits(small, monkeypatch, limit):
    expected = qpsvm.leave_one_out(small).decisions
    monkeypatch.setattr(leave_one_out, limit, 1)
    assert qpsvm.leave_one_out(small).decisions == pytest.approx(expected, abs=1e-6)


def test_what_leave_one_out_refuses(small):
    with pytest.raises(TypeError, match="not SVC"):
        qpsvm.leave_one_out(qpsvm.SVC())
    with pytest.raises(ValueError, match="two of each class"):
        qpsvm.leave_one_out(qpsvm.SoftMargin([[0], [1], [2]], [0, 0, 1]))
    with pytest.raises(ValueError, match=r"(?s)nu is infeasible.*without row 0"):
        qpsvm.leave_one_out(qpsvm.NuMargin([[0], [1], [5], [6]], [0, 0, 1, 1], nu=1))
    with pytest.raises(ValueError, match="best w is zero"):
        qpsvm.leave_one_out(qpsvm.OneClass(small.X - small.X.mean(axis=0), nu=0.9))
    with pytest.raises(qpsvm.NotConvexError, match="leave-one-out"):
        qpsvm.leave_one_out(qpsvm.SoftMargin(small.X, small.y, kernel=qpsvm.Sigmoid(0.1)))
