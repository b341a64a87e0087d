"""Inputs on which SVM solvers are known to hang or to mislead."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from core_support import ROUTES, VARIANTS, Case, column, independent, proven, sample
from pytest import approx
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, load_iris, load_svmlight_file, load_wine

import qpsvm

every_route = pytest.mark.parametrize(("solver", "form"), ROUTES)
KERNELS = {"linear": qpsvm.Linear(), "rbf": qpsvm.RBF(0.3)}


@every_route
def test_a_large_offset(solver, form):
    X = column(99999, 100001)
    solution = qpsvm.SoftMargin(X, [0, 1]).solve(solver, form=form)
    assert solution.status == "optimal"
    assert solution.decision_function(X) == approx([-1, 1])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("variant", VARIANTS[:-1])
@pytest.mark.parametrize("n", [30, 400])
def test_an_offset_changes_nothing(variant, kernel, n):
    case = sample(variant, n, kernel=KERNELS[kernel])
    expected = proven(case).decision_function(case.X)
    moved = replace(case, X=case.X + 1e6)
    assert proven(moved).decision_function(moved.X) == approx(expected, abs=1e-5)


@every_route
def test_an_offset_under_a_polynomial_kernel(solver, form):
    X, kernel = [[1, 1e5], [2, 1e5]], qpsvm.Polynomial(2, gamma=0.5, coef0=0)
    solution = qpsvm.SoftMargin(X, [0, 1], kernel=kernel).solve(solver, form=form)
    assert solution.decision_function(X) == approx([-1, 1], abs=1e-4)


@every_route
def test_overlap_is_proved_by_every_solver(solver, form):
    X, y = column(0, 2, 3, 4), np.array([-1, 1, -1, 1])
    with pytest.raises(qpsvm.NotSeparableError) as caught:
        qpsvm.HardMargin(X, y).solve(solver, form=form)
    assert isinstance(caught.value.problem, qpsvm.HardMargin)
    weights = pickle.loads(pickle.dumps(caught.value)).weights
    assert independent.proves_overlap(Case("hard", X, y, qpsvm.Linear()), weights)


@pytest.mark.parametrize(
    ("n", "d", "kernel"),
    [(5000, 10, qpsvm.Linear()), (1200, 2, qpsvm.Polynomial(3)), (60, 2, qpsvm.Polynomial(2))],
)
def test_overlap_in_larger_problems(n, d, kernel):
    case = replace(sample("soft", n, d, kernel), variant="hard")
    with pytest.raises(qpsvm.NotSeparableError) as caught:
        case.problem().solve()
    rows = np.flatnonzero(caught.value.weights)
    witness = Case("hard", case.X[rows], case.y[rows], kernel)
    assert independent.proves_overlap(witness, caught.value.weights[rows])


def test_one_row_with_both_labels_is_overlap_unless_it_has_no_weight():
    X, y = column(0, 1, 2, 1), [0, 0, 1, 1]
    with pytest.raises(qpsvm.NotSeparableError) as caught:
        qpsvm.HardMargin(X, y, qpsvm.RBF()).solve()
    assert caught.value.weights.tolist() == [0, 1, 0, 1]
    assert qpsvm.HardMargin(X, y, qpsvm.RBF(), [1, 1, 1, 0]).solve().status == "optimal"


@every_route
@pytest.mark.parametrize("distance", [1e-4, 1e-8, 1e8])
def test_a_narrow_margin_is_not_infeasible(solver, form, distance):
    solution = qpsvm.HardMargin(column(0, distance), [0, 1]).solve(solver, form=form)
    assert solution.status == "optimal"
    assert solution.objective * distance**2 == approx(2)


@every_route
def test_raw_breast_cancer_is_separable(solver, form):
    solution = qpsvm.HardMargin(*load_breast_cancer(return_X_y=True)).solve(solver, form=form)
    assert solution.status == "optimal"
    assert solution.objective == approx(2.92126e8, rel=1e-5)


@every_route
def test_raw_wine_with_a_large_C(solver, form):
    X, y = load_wine(return_X_y=True)
    case = Case("soft", X, np.where(y == 1, 1.0, -1.0), qpsvm.Linear(), C=1e3)
    assert proven(case, solver, form=form).objective == approx(13.999418, rel=1e-7)


@every_route
def test_a_column_of_identifiers(data_dir, solver, form):
    X, y = load_svmlight_file(data_dir / "odd" / "breast-cancer")
    solution = qpsvm.SoftMargin(X, y).solve(solver, form=form)
    assert solution.status == "optimal"
    assert solution.objective == approx(44.057934, rel=1e-7)
    assert np.mean(solution.predict(X) == y) == approx(0.972, abs=1e-3)


@pytest.mark.parametrize("variant", ["soft", "squared", "epsilon-svr", "nu-svr"])
@pytest.mark.parametrize("n", [100, 500, 3000])
def test_columns_of_very_different_scales(variant, n):
    case = sample(variant, n, 20)
    solution = replace(case, X=case.X * np.logspace(0, 4, 20)).problem().solve(polish=False)
    assert solution.status == "optimal"
    assert solution.certificate.relative_gap < 1e-8


@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_huge_polynomial_kernel_gets_a_good_answer(d):
    rng = np.random.default_rng(d)
    X = rng.normal(10, 3, (200, d))
    y = np.where(X[:, 0] + rng.normal(0, 2, 200) > 10, 1, -1)
    solution = qpsvm.SoftMargin(X, y, 100, qpsvm.Polynomial(4)).solve()
    assert solution.certificate.relative_gap < 0.05
    assert np.mean(solution.predict(X) == y) > 0.75


def test_a_kernel_that_would_overflow_float32_stays_finite():
    X, y = load_iris(return_X_y=True)
    solution = qpsvm.SoftMargin(X, y == 0, kernel=qpsvm.Polynomial(7, 4000, 0)).solve()
    assert (solution.predict(X) == (y == 0)).all()
    with pytest.raises(ValueError, match=r"kernel's values reach .* Scale"):
        qpsvm.SoftMargin(X, y == 0, kernel=qpsvm.Polynomial(70, 4000, 0)).solve()


@pytest.mark.parametrize("nu", [1e-3, 1e-6, 1e-10])
def test_the_tolerance_follows_a_tiny_nu(nu):
    X = np.random.default_rng(0).uniform(size=(2000, 2))
    solution = qpsvm.OneClass(X, nu, qpsvm.RBF(6)).solve(tol=1e-3, polish=False)
    assert solution.status == "optimal"
    outside = solution.decision_function(X) < 2e-3 * solution.intercept
    assert outside.sum() <= nu * len(X)


@pytest.mark.parametrize("variant", ["epsilon-svr", "nu-svr"])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_tolerance_follows_the_targets(variant, unit):
    case = sample(variant, 80, kernel=qpsvm.RBF(0.3))
    scaled = replace(case, y=unit * case.y, C=unit * case.C, epsilon=unit * case.epsilon)
    found = proven(scaled, tol=1e-3, polish=False).predict(case.X)
    assert found / unit == approx(proven(case).predict(case.X), abs=1e-2)


@pytest.mark.parametrize("solver", ["auto", "active_set", "clarabel"])
@pytest.mark.parametrize("storage", [np.array, csr_array])
def test_a_nu_that_leaves_no_margin(solver, storage):
    rng = np.random.default_rng(0)
    X, y = storage(rng.normal(size=(150, 3))), np.arange(150) % 2
    with pytest.raises(ValueError, match="Raise nu"):
        qpsvm.NuMargin(X, y, nu=0.1, sample_weight=10 ** rng.uniform(-2, 2, 150)).solve(solver)


@pytest.mark.parametrize("nu", [0.5, 1e-4])
@pytest.mark.parametrize("n", [20, 1100])
def test_one_class_around_the_origin_has_w_zero(nu, n):
    X = np.random.default_rng(0).normal(size=(n, 2))
    solution = qpsvm.OneClass(X, nu).solve(polish=False)
    assert solution.status == "optimal"
    assert np.abs(solution.w).max() < 1e-9 * nu * n


@pytest.mark.parametrize("solver", ["auto", "active_set"])
def test_degenerate_regression(solver):
    # At nu = 1 the tube has no width, so each row's two multipliers are not unique.
    kernel = qpsvm.RBF(1.4) + qpsvm.Polynomial(2)
    X = np.random.default_rng(0).normal(size=(150, 1))
    proven(Case("nu-svr", X, X[:, 0], kernel, C=17.0, nu=1.0), solver, polish=False)


@pytest.mark.parametrize("solver", ["auto", "active_set"])
def test_rounding_noise_is_not_called_optimal(solver):
    # Twin rows with opposite labels hold multipliers of C that cancel, and leave errors of 1e-3.
    case = sample("soft", 30, kernel=qpsvm.RBF(1.0), C=1e13)
    case.X[1], case.y[1] = case.X[0], -case.y[0]
    solution = case.problem().solve(solver)
    assert solution.status == "inaccurate"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["auto", "active_set"])
def test_overlap_is_found_in_data_too_wide_to_be_tested_whole(solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 301))
    signs = np.sign(X[:, 0] + 0.5 * rng.normal(size=3000))
    with pytest.raises(qpsvm.NotSeparableError) as caught:
        qpsvm.HardMargin(X, signs).solve(solver)
    assert np.abs((caught.value.weights * signs) @ X).max() < 1e-10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_the_largest_c_allowed_overflows_nothing(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(50, 5)), rng.random(50) > 0.5
    assert np.isfinite(qpsvm.SoftMargin(X, y, C=1e100).solve().decision_function(X)).all()
