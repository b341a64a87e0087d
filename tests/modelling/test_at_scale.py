"""Declared models large enough for float32, shrinking, sampling and many rounds of multipliers."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest

import qpsvm

KERNEL = qpsvm.RBF(0.3)


def data(n):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3))
    t = X[:, 0] + X[:, 1] ** 2 / 2 + 0.4 * random.normal(size=n)
    return X, t, np.sign(t - np.median(t))


def hinge(f, X, y):
    return cp.sum(cp.pos(1 - cp.multiply(y, f(X))))


def parity(f, X):
    high = X[:, 0] + X[:, 2] > 0
    return cp.abs(cp.mean(f(X[high])) - cp.mean(f(X[~high]))) <= 0.05


def ranking(f, X, t):
    i, j = np.random.default_rng(1).integers(len(t), size=(2, 2 * len(t)))
    return cp.sum(cp.pos(1 - cp.multiply(np.sign(t[i] - t[j]), f(X[i]) - f(X[j]))))


MODELS = {
    "least squares": lambda f, X, t, y: (cp.sum_squares(t - f(X)), []),
    "Huber": lambda f, X, t, y: (cp.sum(cp.huber(t - f(X), 0.5)), []),
    "quantile": lambda f, X, t, y: (cp.sum(cp.maximum(9 * (t - f(X)), f(X) - t)) / 10, []),
    "parity": lambda f, X, t, y: (hinge(f, X, y), [parity(f, X)]),
    "ranking": lambda f, X, t, y: (ranking(f, X, t), []),
    "trend": lambda f, X, t, y: (cp.norm1(t - f(X) - X @ cp.Variable(3)), []),
    "three pieces": lambda f, X, t, y: (
        cp.sum(cp.maximum(0, 1 - cp.multiply(y, f(X)), 1 - 3 * cp.multiply(y, f(X)))),
        [],
    ),
}


def declared(name, n):
    f = qpsvm.Function(KERNEL)
    loss, constraints = MODELS[name](f, *data(n))
    return qpsvm.declare(cp.Minimize(f.squared_norm / 2 + loss), constraints)


@pytest.mark.parametrize("name", MODELS)
def test_rough_bounds_hold_a_fine_answer(name):
    problem = declared(name, 700 if name == "three pieces" else 4200)
    rough, fine = problem.solve(tol=1e-3), problem.solve(polish=False)
    assert rough.status == fine.status == "optimal"
    assert rough.certificate.dual <= fine.certificate.dual <= fine.certificate.primal
    assert fine.certificate.dual <= rough.certificate.primal
    assert rough.objective == pytest.approx(fine.objective, rel=2e-3)


def test_a_missed_inequality_is_reported():
    problem = declared("parity", 500)
    solution = problem.solve("smo", max_iter=50)
    missed = solution.value(problem.constraints[0].expr)
    assert missed > 1e-3
    assert solution.certificate.primal_feasibility == pytest.approx(missed)
    assert solution.certificate.primal == np.inf


def test_the_kernel_matrix_is_never_held():
    declared("ranking", 300).solve(tol=1e-3)
    tracemalloc.start()
    solution = declared("ranking", 8000).solve(tol=1e-2, cache_size=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.status == "optimal"
    assert peak < 8000**2  # An eighth of K.


def test_an_infeasible_budget_on_thousands_of_slacks():
    X, _, y = data(3000)
    f = qpsvm.Function()
    with pytest.raises(qpsvm.InfeasibleError, match=r"constraints\[0\]"):
        qpsvm.declare(cp.Minimize(f.squared_norm), [hinge(f, X, y) <= 100]).solve()


def test_a_callback_sees_the_objective_in_the_users_units():
    X, _, y = data(200)
    f, steps = qpsvm.Function(KERNEL), []
    problem = qpsvm.declare(cp.Minimize(3 * f.squared_norm + hinge(f, X, y) + 7))
    solution = problem.solve(callback=steps.append)
    assert steps[-1].objective == pytest.approx(solution.objective, rel=1e-5)


def test_an_estimator_refuses_to_predict_with_half_of_a_sum():
    def additive(X, y, kernel=None):
        f, g = qpsvm.Function(KERNEL), qpsvm.Function(name="g")
        loss = cp.sum(cp.pos(1 - cp.multiply(y, f(X) + g(X))))
        return qpsvm.declare(cp.Minimize(f.squared_norm + g.squared_norm + loss))

    X, _, y = data(40)
    with pytest.raises(qpsvm.UnsupportedError, match="g looks at the same rows"):
        qpsvm.Classifier(additive).fit(X, y)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_dominant_matrix_is_taken_by_its_edges(sign):
    X, _, y = data(80)
    W = np.triu(np.random.default_rng(2).random((80, 80)) < 0.05, 1) * 0.5
    P = np.diag((W + W.T).sum(axis=1) + (y > 0)) + sign * (W + W.T)
    f = qpsvm.Function(KERNEL)
    problem = qpsvm.declare(cp.Minimize(f.squared_norm + hinge(f, X, y) + cp.quad_form(f(X), P)))
    assert problem.solve().objective == pytest.approx(problem.primal().solve(cp.CLARABEL), rel=1e-6)
    assert not problem.reduction.model.averages


def test_a_linear_model_with_a_slack_for_each_row():
    X, t, _ = data(1500)
    Y = np.eye(3)[np.digitize(t, [0, 1])]
    f = qpsvm.Function(outputs=3)
    loss = cp.max(f(X) + 1 - Y, axis=1) - cp.sum(cp.multiply(Y, f(X)), axis=1)
    problem = qpsvm.declare(cp.Minimize(f.squared_norm / 2 + cp.sum(loss)))
    solution = problem.solve()
    assert (solution.status, solution.report.solver) == ("optimal", "clarabel")
    assert solution.objective == pytest.approx(problem.primal().solve(cp.SCS, eps=1e-8), rel=1e-6)
