"""The research tools on declared models."""

import json

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC

import qpsvm
from qpsvm.studies import routes
from qpsvm.studies.subsets import subset

random = np.random.default_rng(0)
X = random.normal(size=(40, 3))
y = np.sign(X[:, 0] + X[:, 1] ** 2 - 0.7 + 0.3 * random.normal(size=40))
RBF = qpsvm.RBF(0.5)


def hinge(f, X=X, y=y):
    return cp.sum(cp.pos(1 - cp.multiply(y, f(X))))


def logistic(f, X=X, y=y):
    return cp.sum(cp.logistic(-cp.multiply(y, f(X))))


def model(loss, X=X, y=y):
    f = qpsvm.Function(RBF)
    return qpsvm.declare(cp.Minimize(f.squared_norm / 2 + loss(f, X, y)))


def with_trend():
    f, v = qpsvm.Function(RBF), cp.Variable(3)
    return qpsvm.declare(cp.Minimize(f.squared_norm + cp.norm1(y - f(X) - X @ v)))


def test_a_maximised_model_is_compared_in_its_own_units():
    f = qpsvm.Function(RBF)
    comparison = qpsvm.compare(qpsvm.declare(cp.Maximize(5 - f.squared_norm - 2 * hinge(f))))
    svc = SVC(gamma=0.5, tol=1e-9).fit(X, y)
    beta = svc.dual_coef_[0]
    best = 5 - 2 * np.abs(beta).sum() + beta @ RBF(svc.support_vectors_) @ beta
    assert comparison.agree and [row.status for row in comparison.rows] == ["optimal"] * 7
    assert [row.objective for row in comparison.rows] == pytest.approx([best] * 7, rel=1e-6)
    summary = json.loads(json.dumps(comparison.to_dict()))
    assert summary["problem"].startswith("Declared model, native route, f = Function(RBF")


def test_every_function_and_output_must_agree(monkeypatch):
    f, g = qpsvm.Function(RBF), qpsvm.Function(outputs=2, name="g")
    loss = hinge(f) + cp.sum_squares(g(X[:20]) - X[:20, :2] ** 2)
    problem = qpsvm.declare(cp.Minimize(f.squared_norm + g.squared_norm + loss))
    assert qpsvm.compare(problem, ["clarabel", "smo"], forms="dual").agree
    solve = routes._solve_compiled

    def spoiled(problem, route, *options):
        solution = solve(problem, route, *options)
        solution.assignment.variables[g.b.id][1] += 0.1 * (route.name == "smo")
        return solution

    monkeypatch.setattr(routes, "_solve_compiled", spoiled)
    comparison = qpsvm.compare(problem, ["clarabel", "smo"], forms="dual")
    assert not comparison.agree
    assert max(row.difference for row in comparison.rows) == pytest.approx(0.1, abs=1e-5)


def test_a_solver_that_cannot_take_the_model_is_skipped():
    platt, smo = qpsvm.compare(with_trend(), ["platt", "smo"]).rows
    assert (platt.status, smo.status) == ("skipped", "optimal")
    assert "'platt' cannot take this model" in platt.note


def test_the_conic_route():
    problem = model(logistic)
    comparison = qpsvm.compare(problem)
    statuses = {(row.solver, row.status) for row in comparison.rows}
    assert statuses == {
        ("osqp", "skipped"), ("smo", "skipped"), ("ecos", "optimal"), ("clarabel", "optimal")
    }  # fmt: skip
    assert comparison.agree and "conic route" in str(comparison)
    best = problem.primal().solve("CLARABEL")
    for row in comparison.rows:
        assert row.note if row.solution is None else row.objective == pytest.approx(best)


@pytest.mark.parametrize("loss", [hinge, logistic])
def test_a_model_with_no_optimum_raises(loss):
    f, t = qpsvm.Function(RBF), cp.Variable()
    objective = f.squared_norm + loss(f)
    with pytest.raises(qpsvm.InfeasibleError):
        qpsvm.compare(qpsvm.declare(cp.Minimize(objective), [f(X) >= 1, cp.sum(f(X)) <= 0]))
    with pytest.raises(qpsvm.UnboundedError):
        qpsvm.compare(qpsvm.declare(cp.Minimize(objective - t), [t >= cp.sum(f(X))]))


def test_a_parameter_is_compared_at_its_present_value():
    f, most = qpsvm.Function(RBF), cp.Parameter(value=50.0)
    problem = qpsvm.declare(cp.Minimize(f.squared_norm + hinge(f)), [f(X) <= most])
    most.value = -1.0
    (row,) = qpsvm.compare(problem, "smo").rows
    assert row.objective == pytest.approx(2 * np.count_nonzero(y > 0))  # At f = -1.


@pytest.mark.parametrize("loss", [hinge, logistic])
def test_a_route_that_would_overrun_is_never_started(loss, monkeypatch):
    monkeypatch.setattr(routes, "_trial_seconds", lambda _, size, *a, **k: (size / 400) ** 3)
    Z = random.normal(size=(3200, 2))
    (row,) = qpsvm.compare(model(loss, Z, np.sign(Z[:, 0])), "ecos", forms="primal").rows
    assert row.status == "skipped" and "Would take about" in row.note


def test_a_model_too_large_for_cvxpy_still_has_its_native_row():
    Z = random.normal(size=(5100, 2))
    *skipped, native = qpsvm.compare(model(hinge, Z, np.sign(Z[:, 0]))).rows
    assert [row.status for row in skipped] == ["skipped"] * 6 and "Too large" in skipped[0].note
    assert (native.solver, native.status) == ("smo", "optimal")


def test_the_samples_of_a_stand_in_can_be_solved():
    """A sample that failed at once would make any route look quick."""
    f, rho, g = qpsvm.Function(RBF), cp.Variable(), qpsvm.Function(RBF, outputs=3)
    nu = f.squared_norm - 20 * rho + cp.sum(cp.pos(rho - cp.multiply(y, f(X))))
    softmax = g.squared_norm + cp.sum(cp.log_sum_exp(g(X), axis=1) - g(X)[:, 0])
    declared = [qpsvm.declare(cp.Minimize(each)) for each in (nu, softmax)]
    for problem in with_trend(), *declared:
        sample = subset(problem.stand_in(), 15)
        assert len(sample.gram) == 15
        assert sample.solve("clarabel", form="primal").status == "optimal"


@pytest.mark.parametrize("loss", [hinge, logistic])
def test_studies_that_need_rows_or_a_C_refuse(loss):
    problem = model(loss)
    for study in (
        qpsvm.scaling_study, qpsvm.leave_one_out, lambda p: qpsvm.regularisation_path(p, [1, 2])
    ):  # fmt: skip
        with pytest.raises(qpsvm.UnsupportedError, match="does not take a declared model: it"):
            study(problem)
