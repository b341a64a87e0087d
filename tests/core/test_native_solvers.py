"""SMO and the default solver at size, their limits, and what the certificate reports."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from core_support import VARIANTS, independent, proven, sample
from pytest import approx
from scipy.sparse import csr_array
from sklearn import svm

import qpsvm

NATIVE = ["auto", "smo", "active_set"]


def in_a_new_process(script, **environment):
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("variant", ["soft", "nu", "epsilon-svr", "nu-svr", "one-class"])
def test_smo_matches_scikit_learn_whatever_the_cache(variant):
    case = sample(variant, 2500, 6, qpsvm.RBF(0.2), nu=0.4)
    settings = {"gamma": 0.2, "tol": 1e-5} | ({"nu": 0.4} if variant[:2] in ("nu", "on") else {})
    kinds = {"soft": svm.SVC, "nu": svm.NuSVC, "epsilon-svr": svm.SVR, "nu-svr": svm.NuSVR}
    model = kinds.get(variant, svm.OneClassSVM)(**settings).fit(case.X, case.y)
    Z = case.X[:300] + 0.1
    expected = getattr(model, "decision_function", model.predict)(Z)
    for cache_size in 1000, 0.01:
        solution = case.problem().solve("smo", tol=1e-5, polish=False, cache_size=cache_size)
        assert solution.status == "optimal"
        assert solution.decision_function(Z) == approx(expected, abs=2e-3)


@pytest.mark.parametrize("storage", ["sparse", "wide", "precomputed", "callable"])
def test_costly_kernels_with_a_cache_of_any_size(storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 300)) * (rng.random((1500, 300)) < 0.05 + (storage == "wide"))
    y = X[:, :50].sum(axis=1) + rng.normal(size=1500) > 0
    kernel = qpsvm.RBF(1 / (300 * X.var()))
    squares = (X**2).sum(axis=1)
    K = np.exp(-kernel.gamma * (squares[:, None] + squares - 2 * X @ X.T))
    expected = svm.SVC(kernel="precomputed", tol=1e-5).fit(K, y).decision_function(K)
    data, kernel = {
        "sparse": (csr_array(X), kernel),
        "wide": (X, kernel),
        "precomputed": (K, qpsvm.Precomputed()),
        "callable": (np.arange(1500)[:, None], lambda A, B: K[A.astype(int), B.astype(int).T]),
    }[storage]
    problem = qpsvm.SoftMargin(data, y, kernel=kernel)
    for cache_size in 1000, 1, 0.001:
        solution = problem.solve("smo", tol=1e-4, polish=False, cache_size=cache_size)
        assert solution.status == "optimal"
        assert K @ solution.beta + solution.intercept == approx(expected, abs=1e-3)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_low_precision_never_misses_tol(variant, tol):
    case = sample(variant, 600, 5, qpsvm.RBF(0.5), C=10.0, nu=0.4)
    solution = case.problem().solve("smo", tol=tol, polish=False, recompute=False)
    assert solution.status == "optimal"
    evidence = independent.audit(case, solution, float)
    assert evidence.violation * evidence.size <= tol


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.3)], ids=["linear", "rbf"])
@pytest.mark.parametrize("variant", ["soft", "nu", "nu-svr"])
def test_the_active_set_on_more_rows_than_one_block(variant, kernel):
    case = sample(variant, 1200, kernel=kernel)
    solution = case.problem().solve("active_set", polish=False)
    assert solution.status == "optimal"
    assert independent.audit(case, solution, float).confirms(1e-6)


def test_the_certificate_of_an_unfinished_answer():
    case = sample("soft", 80, kernel=qpsvm.RBF(0.5), C=3.0)
    solution = case.problem().solve("smo", max_iter=15)
    f, certificate = solution.decision_function(case.X), solution.certificate
    norm = solution.beta @ case.kernel(case.X) @ solution.beta
    assert certificate.status == "inaccurate"
    assert certificate.primal == approx(norm / 2 + 3 * np.maximum(1 - case.y * f, 0).sum())
    assert certificate.dual == approx(solution.alpha.sum() - norm / 2)
    assert certificate.gap == approx(certificate.primal - certificate.dual)
    assert certificate.relative_gap == approx(certificate.gap / certificate.primal)
    assert certificate.kkt_violation == approx(independent.audit(case, solution).violation)


def test_infeasible_multipliers_are_never_optimal():
    problem = qpsvm.SoftMargin([[0], [2]], [0, 1], C=0.1)
    beyond, unequal = (problem.solution_at(b).certificate for b in ([-0.5, 0.5], [-0.1, 0.06]))
    assert (beyond.status, beyond.bounds) == ("inaccurate", approx(0.4))
    assert (unequal.status, unequal.equality) == ("inaccurate", approx(0.04))


@pytest.mark.parametrize("solver", NATIVE)
@pytest.mark.parametrize("variant", ["soft", "nu", "nu-svr"])
@pytest.mark.parametrize(
    ("limit", "stop"),
    [
        ({"max_iter": 1}, "iteration limit"),
        ({"time_limit": 1e-9}, "time limit"),
        ({"callback": lambda step: True}, "stopped by the callback"),
    ],
)
def test_a_run_cut_short_is_feasible_and_says_so(solver, variant, limit, stop):
    case = sample(variant, 1100, kernel=qpsvm.RBF(2.0), C=10.0)
    solution = case.problem().solve(solver, **limit)
    assert (solution.status, solution.report.stop) == ("inaccurate", stop)
    assert solution.report.polish == "skipped: stopped early"
    assert max(solution.certificate.bounds, solution.certificate.equality) < 1e-9


@pytest.mark.parametrize("solver", NATIVE)
@pytest.mark.parametrize("variant", VARIANTS)
def test_starting_from_a_solution(solver, variant):
    case = sample(variant, 100, kernel=qpsvm.RBF(0.3))
    cold = proven(case, solver)
    warm = proven(case, solver, start=cold)
    assert warm.report.iterations <= 1 < cold.report.iterations


@pytest.mark.parametrize("solver", NATIVE)
def test_each_trace_counts_its_own_run(solver):
    problem = sample("soft", 100, kernel=qpsvm.RBF(0.3)).problem()
    first, second = (problem.solve(solver, trace=True, polish=False) for _ in range(2))
    assert first.trace[-1].objective == approx(first.objective)
    assert first.trace[0].kernel_evaluations == second.trace[0].kernel_evaluations > 0


def test_polish_puts_an_interior_point_on_its_bounds():
    problem = sample("soft", 100).problem()
    rough, polished = problem.solve("ecos", polish=False), problem.solve("ecos")
    assert len(rough.support) == 100
    assert polished.support.tolist() == problem.solve("smo").support.tolist()
    assert polished.report.polish == "accepted"
    assert polished.certificate.kkt_violation < 1e-10 < polished.report.unpolished.kkt_violation


def test_solutions_pickle_and_display():
    problem = qpsvm.SoftMargin([[0], [2]], ["<b>", "a"], kernel=qpsvm.RBF())
    solution = pickle.loads(pickle.dumps(problem.solve()))
    assert solution.predict([[2]]).tolist() == ["a"]
    assert "2 of 2" in repr(solution)
    assert "&lt;b&gt;" in problem._repr_html_()
    assert not hasattr(solution, "w")


def test_imports_are_lazy():
    script = """
import sys, qpsvm
def loaded():
    heavy = "cvxpy matplotlib numba pandas sklearn jinja2 typer"
    print(*(name for name in heavy.split() if name in sys.modules))
loaded()
qpsvm.HardMargin([[0], [2]], [0, 1]).solve()
loaded()
"""
    assert in_a_new_process(script).splitlines() == ["", "numba"]


def test_the_vector_code_on_a_generic_processor_with_bounds_checks(tmp_path):
    script = """
import numpy as np, qpsvm
from scipy.sparse import csr_array
rng = np.random.default_rng(0)
for n, d, density in (1203, 5, 1), (301, 203, 0.03):
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    y = np.sign(X.sum(axis=1) + rng.normal(size=n))
    K = np.exp(-0.2 * np.array([((X - x) ** 2).sum(axis=1) for x in X]))
    data = X if density == 1 else csr_array(X)
    solution = qpsvm.SoftMargin(data, y, kernel=qpsvm.RBF(0.2)).solve("smo")
    f = K @ solution.beta + solution.intercept
    assert np.abs(solution.decision_function(data) - f).max() < 1e-10
    gap = solution.beta @ K @ solution.beta + np.maximum(1 - y * f, 0).sum() - solution.alpha.sum()
    assert abs(gap) < 1e-6 * solution.objective
"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    in_a_new_process(script, NUMBA_CACHE_DIR=str(tmp_path), **generic)
    assert any(tmp_path.rglob("*.nbc"))
