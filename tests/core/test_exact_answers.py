"""Problems small enough to solve by hand, through every form and solver."""

import numpy as np
import pytest
from core_support import ROUTES, column
from pytest import approx
from sklearn.datasets import load_iris

import qpsvm


@pytest.fixture(params=ROUTES, ids="-".join)
def solve(request):
    def solve(problem):
        solution = problem.solve(request.param[0], form=request.param[1])
        assert solution.status == "optimal"
        return solution

    return solve


@pytest.mark.parametrize("C", [None, 0.5, 1, 1e6])
def test_two_points(solve, C):
    X, y = column(0, 2), [-1, 1]
    solution = solve(qpsvm.HardMargin(X, y) if C is None else qpsvm.SoftMargin(X, y, C))
    assert solution.w == approx([1])
    assert solution.intercept == approx(-1)
    assert solution.alpha == approx([0.5, 0.5])
    assert solution.beta == approx([-0.5, 0.5])
    assert solution.objective == approx(0.5)
    assert solution.margin == approx(2)
    assert solution.slack == approx([0, 0], abs=1e-9)
    assert solution.distance(column(-1, 4)) == approx([-2, 3])


def test_with_no_free_vector_the_intercept_is_the_midpoint(solve):
    solution = solve(qpsvm.SoftMargin(column(0, 2), [-1, 1], C=0.1))
    assert solution.alpha == approx([0.1, 0.1])
    assert solution.w == approx([0.2])
    assert solution.objective == approx(0.18)
    assert solution.intercept_interval == approx((-1, 0.6))
    assert solution.intercept == approx(-0.2)


def test_midpoint_on_iris(solve):
    X, y = load_iris(return_X_y=True)
    solution = solve(qpsvm.SoftMargin(X[50:], y[50:], C=1e-3))
    assert solution.intercept == approx(-0.61392, abs=1e-5)
    assert solution.intercept_interval == approx((-1.42406, 0.19622), abs=1e-5)


@pytest.mark.parametrize("C", [1e-6, 1e-12])
def test_tiny_multipliers_are_still_support_vectors(solve, C):
    solution = solve(qpsvm.SoftMargin(column(0, 2), [-1, 1], C))
    assert solution.support.tolist() == [0, 1]
    assert solution.w / C == approx([2])


def test_the_intercept_ignores_bounded_support_vectors(solve):
    solution = solve(qpsvm.SoftMargin(column(0, 2, 3, 4), [-1, 1, -1, 1]))
    assert solution.w == approx([0.5])
    assert solution.intercept == approx(-1)
    assert solution.alpha == approx([3 / 8, 1, 1, 3 / 8])
    assert solution.slack == approx([0, 1, 1.5, 0], abs=1e-9)
    assert solution.objective == approx(21 / 8)


def test_repeated_rows_share_their_multiplier(solve):
    solution = solve(qpsvm.SoftMargin(column(-1, 1, 1, 3), [-1, 1, 1, 1], C=10))
    assert solution.w == approx([1])
    assert solution.intercept == approx(0, abs=1e-9)
    assert solution.alpha[1:3].sum() == approx(0.5)


def test_a_row_on_the_margin_can_have_no_weight(solve):
    solution = solve(qpsvm.SoftMargin([[-1, 0], [1, 0], [1, 1]], [-1, 1, 1], C=10))
    assert solution.decision_function([[1, 1]]) == approx([1])
    assert solution.alpha[2] == 0


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5)], ids=["linear", "rbf"])
def test_targets_inside_the_tube_give_a_constant(solve, kernel):
    solution = solve(qpsvm.EpsilonRegression(column(0, 1, 2), [1, 1.02, 1.1], kernel=kernel))
    assert len(solution.support) == 0
    assert solution.predict(column(-5, 7)) == approx([1.05, 1.05])


@pytest.mark.parametrize("level", [0.0, 3.0])
def test_constant_targets(solve, level):
    X, y = np.random.default_rng(0).normal(size=(30, 2)), np.full(30, level)
    for problem in qpsvm.EpsilonRegression(X, y, epsilon=0), qpsvm.NuRegression(X, y):
        assert solve(problem).predict(2 * X) == approx(y, abs=1e-9)


def test_squared_hinge_on_two_points(solve):
    # By symmetry xi = 1 - w, and w^2 / 2 + 2 (1 - w)^2 is least at w = 4/5.
    solution = solve(qpsvm.SoftMargin(column(-1, 1), [0, 1], loss="squared_hinge"))
    assert solution.w == approx([0.8])
    assert solution.alpha == approx(2 * solution.slack)
    assert solution.objective == approx(0.4)


def test_xor_with_a_quadratic_kernel(solve):
    X = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
    solution = solve(qpsvm.HardMargin(X, [1, 1, -1, -1], kernel=qpsvm.Polynomial(degree=2)))
    assert solution.alpha == approx([1 / 8] * 4)
    assert solution.decision_function([[2, 3], [0.5, -1]]) == approx([6, -0.5])


@pytest.mark.parametrize("precomputed", [False, True])
def test_a_row_of_zero_weight_keeps_its_place(solve, precomputed):
    X = column(9, 0, 2)
    X, kernel = (X @ X.T, qpsvm.Precomputed()) if precomputed else (X, None)
    solution = solve(qpsvm.SoftMargin(X, [0, 0, 1], kernel=kernel, sample_weight=[0, 1, 1]))
    assert solution.support.tolist() == [1, 2]
    assert solution.decision_function(X) == approx([8, -1, 1])


@pytest.mark.parametrize("labels", [("spam", "ham"), (True, False), (7.5, -2.0)])
def test_the_larger_label_is_positive(labels):
    solution = qpsvm.SoftMargin(column(0, 2), labels).solve()
    assert solution.w == approx([-1])
    assert solution.predict(column(-1, 3)).tolist() == list(labels)
