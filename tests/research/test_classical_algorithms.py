"""Platt's SMO, chunking, Osuna's method, the interior-point method, and DAQP by name."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.svm import SVC

import qpsvm
from qpsvm.kernels.cholesky import pivoted_cholesky
from qpsvm.kernels.gram import Gram
from qpsvm.qp.run import Request, Stop
from qpsvm.solvers.platt import pair_step

NAMES = ["platt", "chunking", "osuna", "active_set", "interior_point"]
# Working sets well below the size of these problems, so that decomposition has work to do.
SMALL = [
    qpsvm.Platt(),
    qpsvm.Chunking(grow=12, limit=20),
    qpsvm.Osuna(size=40),
    qpsvm.ActiveSet(),
    qpsvm.InteriorPoint(),
]


def assert_all_reach_the_optimum(problem, solvers):
    reference = problem.solve()
    for solver in solvers:
        solution = problem.solve(solver, polish=False)
        assert solution.status == "optimal", solver
        assert solution.objective == pytest.approx(reference.objective, rel=1e-7), solver
        f, expected = (each.decision_function(problem.X) for each in (solution, reference))
        assert f == pytest.approx(expected, abs=1e-3 * np.abs(expected).max()), solver


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.2)], ids=str)
def test_each_reaches_the_optimum_unpolished_on_every_variant(declare, kernel):
    weights = np.random.default_rng(0).integers(0, 4, 70)
    assert_all_reach_the_optimum(declare(70, kernel, sample_weight=weights), [*SMALL, "daqp"])


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5)], ids=str)
@pytest.mark.parametrize("file", ["heart_scale", "svmguide3.gz", "housing_scale"])
def test_each_reaches_the_optimum_on_public_data(data_dir, file, kernel):
    X, y = load_svmlight_file(str(data_dir / file))
    rows = np.random.default_rng(0).permutation(len(y))[:270]
    variant = qpsvm.EpsilonRegression if file == "housing_scale" else qpsvm.SoftMargin
    assert_all_reach_the_optimum(variant(X[rows], y[rows], kernel=kernel), [*NAMES, "daqp"])


@pytest.mark.parametrize("solver", [*NAMES, "daqp"])
def test_exact_answers(solver):
    problem = qpsvm.SoftMargin([[0], [2], [3], [4]], [0, 1, 0, 1])
    solution = problem.solve(solver, polish=False)
    assert solution.alpha == pytest.approx([3 / 8, 1, 1, 3 / 8], abs=1e-6)
    assert solution.intercept == pytest.approx(-1, abs=1e-6)
    flat = qpsvm.EpsilonRegression([[0], [1], [2]], [1, 1.02, 1.1]).solve(solver, polish=False)
    assert flat.intercept == pytest.approx(1.05)


@pytest.mark.parametrize("solver", SMALL, ids=NAMES)
def test_agreement_with_scikit_learn(small, solver):
    expected = SVC(gamma=0.05, tol=1e-9).fit(small.X, small.y).decision_function(small.X)
    f = small.solve(solver, polish=False).decision_function(small.X)
    assert f == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("solver", SMALL, ids=NAMES)
def test_traces_callbacks_and_limits(small, solver):
    solution = small.solve(solver, polish=False, trace=True)
    first, last = solution.trace[0], solution.trace[-1]
    assert [step.iteration for step in solution.trace] == list(range(1, last.iteration + 1))
    assert last.objective == pytest.approx(solution.objective)
    assert 0 < first.kernel_evaluations <= last.kernel_evaluations
    assert small.solve(solver, callback=lambda step: True).report.stop is Stop.CALLBACK
    assert small.solve(solver, max_iter=2).report.iterations == 2
    assert small.solve(solver, time_limit=1e-9).report.stop is Stop.TIME


@pytest.mark.parametrize("solver", SMALL[:3], ids=NAMES[:3])
def test_a_step_changes_only_its_working_set_and_never_loses(small, solver):
    beta, objective = np.zeros(80), 0.0
    for step in small.solve(solver, polish=False, trace=True).trace:
        assert set(np.flatnonzero(step.beta != beta)) <= set(step.working_set)
        assert step.objective >= objective - 1e-9
        beta, objective = step.beta, step.objective
        if solver.name != "chunking":
            assert len(step.working_set) == {"platt": 2, "osuna": 40}[solver.name]


def test_a_chunk_keeps_every_support_vector(small):
    trace = small.solve(qpsvm.Chunking(grow=6), trace=True).trace
    assert len(trace) > 3
    for before, after in pairwise(trace):
        assert set(np.flatnonzero(before.beta)) <= set(after.working_set)


@pytest.mark.parametrize("inner", ["clarabel", "ecos", "smo", "platt", qpsvm.InteriorPoint()])
def test_any_inner_solver(small, inner):
    assert_all_reach_the_optimum(small, [qpsvm.Osuna(size=40, inner=inner)])


def test_decomposition_holds_only_its_working_set(cancer, monkeypatch):
    sizes, block = [], Gram.block

    def watched(gram, rows, columns, *rest):
        sizes.append(len(rows) * len(columns))
        return block(gram, rows, columns, *rest)

    monkeypatch.setattr(Gram, "block", watched)
    problem = qpsvm.SoftMargin(*cancer, kernel=qpsvm.RBF(0.02))
    for solver in ("chunking", "osuna"):
        assert problem.solve(solver, polish=False).status == "optimal"
    assert max(sizes) < 569**2 / 4


def test_interior_point_uses_a_low_rank():
    X = np.random.default_rng(0).normal(size=(8000, 2))
    problem = qpsvm.SoftMargin(X, np.square(X).sum(axis=1) > 1.5, kernel=qpsvm.Polynomial(2))
    solution = problem.solve("interior_point", polish=False)
    assert solution.status == "optimal"
    assert solution.report.kernel_evaluations == 6 * 8000  # 1, x, y, xx, xy, yy
    factor = pivoted_cholesky(Gram(problem.kernel, X[:50]), 10).L
    assert factor @ factor.T == pytest.approx((1 + X[:50] @ X[:50].T) ** 2)


def test_interior_point_on_unscaled_data():
    problem = qpsvm.SoftMargin(*load_breast_cancer(return_X_y=True), C=100)
    assert_all_reach_the_optimum(problem, ["interior_point"])


@pytest.mark.filterwarnings("error")
def test_interior_point_stops_before_it_overflows():
    random = np.random.default_rng(0)  # Separable only in exact arithmetic.
    X, y = random.normal(size=(300, 1)), random.integers(0, 2, 300)
    programme = qpsvm.HardMargin(X, y, kernel=qpsvm.RBF(0.1)).programme
    answer = qpsvm.InteriorPoint().solve(programme, Request())
    assert answer.stop is Stop.STALLED and np.isfinite(answer.beta @ answer.beta)


def test_what_is_not_supported_is_refused_by_name(small):
    sigmoid = qpsvm.SoftMargin(small.X, small.y, kernel=qpsvm.Sigmoid(0.1))
    for solver in NAMES:
        with pytest.raises(qpsvm.UnsupportedError, match=solver):
            small.solve(solver, form="primal")
        if solver != "platt":
            with pytest.raises(qpsvm.NotConvexError, match=solver):
                sigmoid.solve(solver)
    for solver in ("platt", qpsvm.Osuna(size=20, inner="smo")):
        assert sigmoid.solve(solver).status == "stationary"
    X = np.random.default_rng(0).normal(size=(6001, 9))
    with pytest.raises(qpsvm.TooLargeError, match="interior_point"):
        qpsvm.OneClass(X, kernel=qpsvm.RBF()).solve("interior_point")
    with pytest.raises(ValueError, match="size must be"):
        qpsvm.Osuna(size=1)


def test_pair_step_by_hand():
    # x = 0 and 2 with labels - and +, from alpha = 0: the errors are 1 and -1, and eta is 4.
    assert pair_step(0, 0, -1, 1, 1, -1, 4, 1, 1) == (0.5, 0.5, 0, 1, 0.5)
    assert pair_step(0, 0, -1, 1, 1, -1, 4, 0.1, 0.1) == (0.1, 0.1, 0, 0.1, 0.5)
    assert pair_step(0, 0, -1, 1, 1, -1, 0, 1, 1) == (1, 1, 0, 1, math.inf)


shares, signs = st.floats(0, 1), st.sampled_from([-1, 1])


@given(shares, shares, signs, signs, st.floats(-3, 3), st.sampled_from([-2, 0, 0.3, 5]))
def test_no_point_on_the_segment_beats_the_pair_step(share1, share2, y1, y2, E1, eta):
    alpha1, alpha2 = 2 * share1, 3 * share2
    step = pair_step(alpha1, alpha2, y1, y2, E1, 0.0, eta, 2, 3)
    assert 0 <= step.alpha1 <= 2 and 0 <= step.alpha2 <= 3
    assert y1 * step.alpha1 + y2 * step.alpha2 == pytest.approx(y1 * alpha1 + y2 * alpha2)

    def gain(new):
        return y2 * E1 * (new - alpha2) - eta * (new - alpha2) ** 2 / 2

    grid = np.linspace(0, 3, 301)
    partner = alpha1 + y1 * y2 * (alpha2 - grid)
    assert (gain(grid[(partner >= 0) & (partner <= 2)]) <= gain(step.alpha2) + 1e-9).all()
