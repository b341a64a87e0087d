"""Each variant against its own definition, and the properties that all of them share."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from core_support import ROUTES, VARIANTS, independent, proven, sample
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.sparse import csr_array

import qpsvm

KERNELS = {"linear": qpsvm.Linear(), "rbf": qpsvm.RBF(0.4), "polynomial": qpsvm.Polynomial(2, 0.5)}
every_variant = pytest.mark.parametrize("variant", VARIANTS)
cases = st.builds(
    sample,
    st.sampled_from(VARIANTS),
    n=st.integers(10, 60),
    d=st.integers(1, 5),
    kernel=st.sampled_from(list(KERNELS.values())),
    seed=st.integers(0, 10**6),
    C=st.floats(0.01, 100),
    nu=st.floats(0.8, 0.9),
)


def by_definition(case):
    """The optimal value and f on the training rows, from the primal as textbooks write it."""
    eigenvalues, vectors = np.linalg.eigh(independent.kernel_values(case.kernel, case.X))
    features = (vectors * np.sqrt(np.abs(eigenvalues)))[:, eigenvalues > 1e-12]
    w, b, width = cp.Variable(features.shape[1]), cp.Variable(), cp.Variable()
    f, y, u, C, nu = features @ w + b, case.y, case.u, case.C, case.nu
    margin = cp.multiply(y, f)
    loss = {
        "hard": 0,
        "soft": C * u @ cp.pos(1 - margin),
        "squared": C * u @ cp.square(cp.pos(1 - margin)),
        "nu": -nu * u.sum() * width + u @ cp.pos(width - margin),
        "epsilon-svr": C * u @ cp.pos(cp.abs(y - f) - case.epsilon),
        "nu-svr": C * (nu * u.sum() * width + u @ cp.pos(cp.abs(y - f) - width)),
        "one-class": nu * u.sum() * b + u @ cp.pos(-f),
    }[case.variant]
    constraints = [margin[u > 0] >= 1] if case.variant == "hard" else [width >= 0]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), constraints)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    return problem.value, f.value / (width.value if case.variant == "nu" else 1)


def weighted(variant, kernel):
    u = np.random.default_rng(1).uniform(0.5, 2, 40)
    u[[0, 17]] = 0
    return sample(variant, kernel=KERNELS[kernel], u=u, C=2.0)


@every_variant
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_route_matches_the_textbook_primal(variant, kernel):
    case = weighted(variant, kernel)
    value, decisions = by_definition(case)
    for solver, form in ROUTES:
        solution = proven(case, solver, form=form)
        assert solution.certificate.primal == approx(value, rel=1e-7)
        assert solution.objective == approx(value, rel=1e-7)
        assert solution.decision_function(case.X) == approx(decisions, abs=1e-4)


@every_variant
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_the_declarations_solve_and_map_back(variant, kernel, form):
    case = weighted(variant, kernel)
    value, decisions = by_definition(case)
    problem = case.problem()
    declared = getattr(problem, form)()
    assert declared.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11) == approx(value)
    solution = problem.solution_from(declared)
    assert (solution.status, solution.report.form) == ("optimal", form)
    assert solution.decision_function(case.X) == approx(decisions, abs=1e-4)


@every_variant
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_whole_weights_are_repeated_rows(variant, kernel):
    counts = np.random.default_rng(2).integers(0, 4, 40)
    case = sample(variant, kernel=KERNELS[kernel], u=counts.astype(float), nu=0.63)
    rows = np.repeat(np.arange(40), counts)
    repeated = replace(case, X=case.X[rows], y=case.y[rows], u=None)
    expected = proven(repeated).decision_function(case.X)
    assert proven(case).decision_function(case.X) == approx(expected, abs=1e-7)


@every_variant
def test_every_way_to_give_the_data_and_the_kernel(variant):
    case = sample(variant, kernel=qpsvm.RBF(0.4))
    expected, K = proven(case).decision_function(case.X), case.kernel(case.X)
    for X, kernel in (
        (csr_array(case.X), case.kernel),
        (np.asfortranarray(case.X), case.kernel.__call__),
        (K, qpsvm.Precomputed()),
        (case.X, qpsvm.RBF(0.1) * qpsvm.RBF(0.3)),
        (case.X, 0.25 * case.kernel + case.kernel * 0.75),
    ):
        solution = replace(case, X=X, kernel=kernel, u=case.u).problem().solve()
        assert solution.status == "optimal"
        assert solution.decision_function(X) == approx(expected, abs=1e-7)


@every_variant
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_model_from_elsewhere_is_certified(variant, kernel):
    case = weighted(variant, kernel)
    problem, solution = case.problem(), proven(case)
    given = problem.solution_at(solution.beta, solution.intercept)
    assert given.status == "optimal"
    assert given.objective == approx(solution.objective)
    assert problem.solution_at(solution.beta, solution.intercept + 0.5).status == "inaccurate"


@given(cases, st.integers(0, 100))
def test_weak_duality(case, seed):
    """Whatever the feasible multipliers, the optimum lies between the two objectives."""
    problem, optimum = case.problem(), proven(case).objective
    start = np.random.default_rng(seed).normal(size=len(case.X))
    certificate = problem.solve("smo", start=start, max_iter=2).certificate
    slack = 1e-9 * (1 + abs(optimum))
    assert certificate.dual - slack <= optimum <= certificate.primal + slack
    assert certificate.gap == approx(certificate.primal - certificate.dual, abs=slack)


@given(cases, st.sampled_from(ROUTES))
def test_solvers_agree(case, route):
    first, second = proven(case), proven(case, route[0], form=route[1])
    assert second.objective == approx(first.objective, rel=1e-7)
    assert second.decision_function(case.X) == approx(first.decision_function(case.X), abs=1e-4)


@given(cases, st.integers(0, 100))
def test_row_order_does_not_matter(case, seed):
    order = np.random.default_rng(seed).permutation(len(case.X))
    shuffled = replace(case, X=case.X[order], y=case.y[order])
    expected = proven(case).decision_function(case.X)
    assert proven(shuffled).decision_function(case.X) == approx(expected, abs=1e-5)


@given(st.floats(0.05, 0.95), st.sampled_from(["nu", "nu-svr", "one-class"]))
def test_nu_bounds_the_errors_and_the_support(nu, variant):
    solution = proven(sample(variant, 60, kernel=qpsvm.RBF(1.0), nu=nu))
    assert np.count_nonzero(solution.slack > 1e-7) <= nu * 60 + 1e-9
    assert len(solution.support) >= nu * 60 - 1e-9


def test_a_problem_keeps_the_names_of_a_tables_columns():
    rows, y = [[0, 1], [2, 3]], [0, 1]
    named = qpsvm.SoftMargin(pd.DataFrame(rows, columns=["a", "b"]), y)
    assert named.with_parameters(C=2).feature_names == ["a", "b"]
    assert qpsvm.SoftMargin(pd.DataFrame(rows), y).feature_names is None
