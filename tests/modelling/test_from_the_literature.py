"""Published formulations against plain CVXPY, and the slips that a newcomer makes with them."""

import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import qpsvm

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 4))
Y = np.where(X[:, 0] + X[:, 1] ** 2 + RANDOM.normal(size=40) > 1, 1.0, -1.0)
GAMMA = 0.5


class Plain:
    """An RBF function on explicit features, in CVXPY alone. It is exact at `points`."""

    def __init__(self, points):
        self.points, self.root = points, np.linalg.cholesky(rbf_kernel(points, gamma=GAMMA))
        self.w, self.b = cp.Variable(len(points)), cp.Variable()
        self.squared_norm, self.norm = cp.sum_squares(self.w), cp.norm(self.w)

    def __call__(self, Z):
        features = np.linalg.solve(self.root, rbf_kernel(self.points, Z, gamma=GAMMA))
        return features.T @ self.w + self.b


def hinges(values, y=Y):
    return cp.sum(cp.pos(1 - cp.multiply(y, values)))


def universum(function):
    U = (X[:10] + X[10:20]) / 2
    f = function(np.vstack([X, U]))
    return f.squared_norm / 2 + hinges(f(X)) + cp.sum(cp.pos(cp.abs(f(U)) - 0.1)) / 2, [], f(X)


def privileged_information(function):
    seen, privileged = X[:, :3], X[:, 1:]
    f, g = function(seen), function(privileged)
    slack = g(privileged)
    cost = (f.squared_norm + g.squared_norm) / 2 + cp.sum(slack)
    return cost, [cp.multiply(Y, f(seen)) >= 1 - slack, slack >= 0], f(seen)


def distance_weighted(function):
    f, slack = function(X), cp.Variable(len(X), nonneg=True)
    cost = cp.sum(cp.inv_pos(cp.multiply(Y, f(X)) + slack)) + 10 * cp.sum(slack)
    return cost, [f.norm <= 1], f(X)


@pytest.mark.parametrize(
    ("model", "route"),
    [(universum, "native"), (privileged_information, "native"), (distance_weighted, "conic")],
)
def test_a_formulation_matches_plain_cvxpy(model, route):
    cost, constraints, truth = model(Plain)
    optimum = cp.Problem(cp.Minimize(cost), constraints).solve(cp.CLARABEL)
    cost, constraints, values = model(lambda _: qpsvm.Function(qpsvm.RBF(GAMMA)))
    problem = qpsvm.declare(cp.Minimize(cost), constraints)

    solution = problem.solve()
    assert (solution.route, solution.status) == (route, "optimal")
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    np.testing.assert_allclose(solution.value(values), truth.value, atol=1e-3)
    assert problem.dual().solve(cp.CLARABEL) == pytest.approx(optimum, rel=1e-6)

    early = problem.solve(max_iter=2)
    assert early.status == "inaccurate"
    for certificate in solution.certificate, early.certificate:
        assert certificate.dual - 1e-7 * optimum <= optimum <= certificate.primal + 1e-7 * optimum


def test_a_hinge_loss_with_no_penalty_and_no_constraint_is_solved():
    f, w, b = qpsvm.Function(), cp.Variable(4), cp.Variable()
    optimum = cp.Problem(cp.Minimize(hinges(X @ w + b))).solve(cp.CLARABEL)
    problem = qpsvm.declare(cp.Minimize(hinges(f(X))))
    solution = problem.solve()
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    assert problem.dual().solve(cp.CLARABEL) == pytest.approx(optimum, rel=1e-6)


def test_a_linear_cost_with_no_constraint_is_unbounded():
    with pytest.raises(qpsvm.UnboundedError):
        qpsvm.declare(cp.Minimize(cp.sum(qpsvm.Function()(X)))).solve()


def test_an_indefinite_kernel_on_the_conic_route_is_not_sent_to_smo():
    f = qpsvm.Function(qpsvm.Sigmoid(gamma=1, coef0=-1))
    with pytest.raises(qpsvm.NotConvexError, match=r"eigenvalue.*conic route") as raised:
        qpsvm.declare(cp.Minimize(f.norm + hinges(f(X)))).solve()
    assert "smo" not in str(raised.value)


def test_columns_in_another_order_are_refused():
    f, table = qpsvm.Function(), pd.DataFrame(X, columns=list("abcd"))
    solution = qpsvm.declare(cp.Minimize(f.squared_norm + hinges(f(table)))).solve()
    np.testing.assert_array_equal(solution.predict(table), solution.predict(X))
    for call in f, solution.predict:
        with pytest.raises(ValueError, match="column 1 is 'b', and here it is 'c'"):
            call(table[list("acbd")])


@pytest.mark.parametrize("y", [Y > 0, (Y > 0) * 1, (Y > 0) + 1.0])
def test_labels_without_a_sign_get_a_warning(y):
    f, slack = qpsvm.Function(), cp.Variable(len(X), nonneg=True)
    with pytest.warns(UserWarning, match=r"needs -1 and \+1") as caught:
        qpsvm.declare(cp.Minimize(f.squared_norm + hinges(f(X), y)))
    assert caught[0].filename == __file__
    margin = cp.multiply(f(X), y) >= 1 - slack
    with pytest.warns(UserWarning, match=r"needs -1 and \+1"):
        qpsvm.declare(cp.Minimize(f.squared_norm + cp.sum(slack)), [margin])


def test_a_mask_is_not_taken_for_labels():
    f = qpsvm.Function()
    masked = cp.multiply(Y > 0, f(X))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        qpsvm.declare(cp.Minimize(f.squared_norm + cp.norm1(X[:, 0] - masked)), [masked >= 0])
    assert not caught
