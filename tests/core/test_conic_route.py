"""The conic route, against the same text in plain CVXPY on explicit features."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import qpsvm
from qpsvm import RBF, Function, Linear, declare
from qpsvm.errors import InfeasibleError, UnboundedError
from qpsvm.modelling.cones import Exponential, Power, SecondOrder, Semidefinite

N = 30
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 3))
t = X[:, 0] + 0.5 * X[:, 1] ** 2 + 0.6 * _rng.normal(size=N)
y = np.sign(t - np.median(t))
Y = np.eye(3)[np.digitize(t, np.quantile(t, [0.33, 0.66]))]


class Plain:
    """What `Function` stands for, on the features of an eigendecomposition."""

    def __init__(self, kernel, outputs=None):
        values, vectors = np.linalg.eigh(kernel.matrix(X, X))
        features = X if kernel == Linear() else vectors * np.sqrt(values.clip(0))
        shape = (outputs,) if outputs else ()
        self.w, self.b = cp.Variable((features.shape[1], *shape)), cp.Variable(shape)
        self.values = features @ self.w + (cp.outer(np.ones(N), self.b) if outputs else self.b)
        self.squared_norm, self.norm = cp.sum_squares(self.w), cp.norm(cp.vec(self.w, order="F"))

    def __call__(self, _):
        return self.values


def margins(f):
    return cp.multiply(y, f(X))


def hinge(f):
    return cp.sum(cp.pos(1 - margins(f)))


def logistic(f, _=None):
    return cp.Minimize(f.squared_norm / 2 + 2 * cp.sum(cp.logistic(-margins(f)))), []


def robust(f, _=None):
    xi = cp.Variable(N, nonneg=True)
    return cp.Minimize(f.squared_norm / 2 + cp.sum(xi)), [margins(f) >= 1 - xi + 0.1 * f.norm]


def ball(f, _):
    radius = cp.Variable()
    xi = cp.Variable(N, nonneg=True)
    objective = cp.Minimize(f.squared_norm + radius + 0.23 * cp.sum(xi))
    return objective, [cp.square(t - f(X)) <= radius + xi, cp.sum(f(X)) == 3]


def semidefinite(f, _):
    M = cp.Variable((3, 3), PSD=True)
    fit = f(X) + cp.sum(cp.multiply(X @ M, X), axis=1)
    objective = cp.Minimize(f.squared_norm + cp.sum_squares(t - fit) + cp.trace(M))
    return objective, [M << 0.2 * np.eye(3) + 0.02]


def softmax(f, new):
    g = new(outputs=3)
    loss = cp.sum(cp.log_sum_exp(g(X), axis=1)) - cp.sum(cp.multiply(Y, g(X)))
    return cp.Minimize(g.squared_norm / 2 + loss), [g(X)[:4] <= 0.2, cp.sum(g.b) == 0]


def two_functions(f, new):
    g = new()
    loss = cp.sum(cp.logistic(-margins(f) - margins(g)))
    return cp.Minimize(f.squared_norm + 0.5 * g.norm + loss), [g.b == 0.1]


def own_cones(f, _):
    s, r = cp.Variable(2), cp.Variable()
    cones = [cp.SOC(s, cp.reshape(t - f(X), (2, N // 2), order="F"), axis=1), r >= 0.1]
    return cp.Minimize(f.squared_norm + 3 * cp.sum(s) + r), cones


def three_dimensional_cones(f, _):
    s, r, one = cp.Variable(N), cp.Variable(N), np.ones(N)
    cones = [cp.ExpCone(-margins(f), one, s), cp.PowCone3D(r, one, t - f(X), 0.6)]
    return cp.Minimize(f.squared_norm + cp.sum(s + r)), cones


MODELS = {
    "logistic": logistic,
    "robust": robust,
    "ivanov": lambda f, _: (cp.Minimize(hinge(f)), [f.squared_norm <= 0.8]),
    "exponential": lambda f, _: (cp.Minimize(f.squared_norm + cp.sum(cp.exp(-margins(f)))), []),
    "p-norm": lambda f, _: (cp.Minimize(f.squared_norm + 4 * cp.pnorm(t - f(X), 3)), []),
    "power cones": lambda f, _: (
        cp.Minimize(f.squared_norm + cp.sum(cp.power(cp.abs(t - f(X)), 1.7, approx=False))),
        [],
    ),
    "maximised": lambda f, _: (cp.Maximize(7 - f.norm - hinge(f)), [f.b >= 0.5]),
    "ball": ball,
    "semidefinite": semidefinite,
    "softmax": softmax,
    "two functions": two_functions,
    "own cones": own_cones,
    "own exponential and power cones": three_dimensional_cones,
    "l1": lambda f, _: (cp.Minimize(hinge(f) + cp.norm1(f.w)), [f.w[0] <= 0.5]),
}
CASES = [(name, k) for name in MODELS for k in (Linear(), RBF(0.4))][:-1]  # f.w must be linear.


def build(name, kernel, kind=Function):
    return MODELS[name](kind(kernel), lambda **options: kind(kernel, **options))


def declared(name, kernel=None):
    return declare(*build(name, kernel or Linear()))


def truth(name, kernel=None):
    problem = cp.Problem(*build(name, kernel or Linear(), Plain))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9)
    return problem


def flat(multiplier):
    parts = multiplier if isinstance(multiplier, list) else [multiplier]
    return [np.shape(part) for part in parts], np.concatenate([np.ravel(part) for part in parts])


@pytest.mark.parametrize(("name", "kernel"), CASES, ids=str)
def test_both_forms_match_plain_cvxpy(name, kernel):
    problem, plain = declared(name, kernel), truth(name, kernel)
    assert problem.route == "conic"
    assert problem.dual().solve(cp.CLARABEL) == approx(plain.value, rel=1e-6)
    for form in "primal", "dual":
        solution = problem.solve(form=form)
        assert (solution.status, solution.report.form) == ("optimal", form)
        assert solution.objective == approx(plain.value, rel=1e-6)
        bounds = solution.certificate.dual, solution.certificate.primal
        low, high = bounds[::-1] if name == "maximised" else bounds
        assert low - 2e-8 <= plain.value <= high + 2e-8
        for own, theirs in zip(problem.constraints, plain.constraints, strict=True):
            (shapes, found), (wanted, values) = map(
                flat, (solution.multiplier(own), theirs.dual_value)
            )
            assert shapes == (wanted if len(wanted) > 1 else [theirs.shape])
            assert found == approx(values, abs=2e-3)


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize(
    ("solver", "name"),
    [
        ("ecos", "logistic"),
        ("ecos", "robust"),
        ("scs", "logistic"),
        ("scs", "semidefinite"),
        ("osqp", "l1"),
    ],
)
def test_other_solvers(solver, name, form):
    solution = declared(name).solve(solver, form=form)
    assert (solution.status, solution.report.solver) == ("optimal", solver)
    assert solution.objective == approx(truth(name).value, rel=1e-6)


def test_logistic_regression_is_scikit_learns():
    from sklearn.linear_model import LogisticRegression

    solution, theirs = declared("logistic").solve(), LogisticRegression(C=2, tol=1e-10).fit(X, y)
    assert solution.w == approx(theirs.coef_[0], abs=1e-5)
    assert solution.predict(X + 1) == approx(theirs.decision_function(X + 1), abs=1e-4)


@pytest.mark.parametrize("kernel", [Linear(), RBF(0.4)], ids=str)
def test_a_solution_prints_and_pickles(kernel):
    solution = declared("robust", kernel).solve()
    assert "conic: " in repr(solution)
    copy = pickle.loads(pickle.dumps(solution))
    assert copy.decision_function(X + 1) == approx(solution.decision_function(X + 1))
    assert copy.problem.solve().objective == approx(solution.objective)


@pytest.mark.parametrize("name", ["logistic", "ivanov", "robust"])
def test_an_unfinished_answer_has_true_bounds_whatever_the_constant(name):
    objective, constraints = build(name, RBF(0.4))
    problem = declare(cp.Minimize(objective.expr + 1e7), constraints)
    best = truth(name, RBF(0.4)).value + 1e7
    for max_iter in 1, 3, 5:
        solution = problem.solve(max_iter=max_iter)
        assert (solution.status, solution.report.cut_short) == ("inaccurate", True)
        assert solution.certificate.dual <= best <= solution.certificate.primal
        assert "is allowed" in solution.certificate.failure
    assert problem.solve().objective - 1e7 == approx(best - 1e7, rel=1e-6)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_objectives_units_do_not_matter(scale):
    objective, constraints = build("robust", Linear())
    solution = declare(scale * objective, constraints).solve()
    assert solution.status == "optimal"
    assert solution.objective / scale == approx(truth("robust").value, rel=1e-6)


def test_an_optimum_of_zero():
    f = Function(RBF(2.0))
    solution = declare(cp.Minimize(hinge(f)), [f.squared_norm <= 1e3]).solve()
    assert (solution.status, solution.objective) == ("optimal", approx(0, abs=1e-9))


def test_what_cannot_be_obeyed_is_refused():
    problem = declared("logistic")
    for solver in "smo", "platt", "active_set", "osqp":
        with pytest.raises(qpsvm.UnsupportedError, match=f"'{solver}'.*logistic"):
            problem.solve(solver)
    for option in {"start": np.zeros(N)}, {"callback": print}, {"trace": True}, {"form": "both"}:
        with pytest.raises(qpsvm.UnsupportedError, match=next(iter(option))):
            problem.solve(**option)
    with pytest.raises(qpsvm.UnsupportedError, match="time_limit"):
        problem.solve("ecos", time_limit=1)
    f, many = Function(RBF()), np.arange(6000.0)[:, None]
    large = declare(cp.Minimize(f.squared_norm + cp.sum(cp.logistic(f(many)))))
    for method in large.solve, large.primal, large.dual:
        with pytest.raises(qpsvm.TooLargeError, match=r"6,000 rows.*logistic"):
            method()


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_model_with_no_optimum_names_the_cause(form):
    f, rho = Function(RBF(0.4)), cp.Variable(name="rho")
    constraints = [f.b <= 5, f.norm <= 0.1, f(X)[0] >= -9, margins(f) >= 1]
    with pytest.raises(InfeasibleError, match=r"rounding, constraints\[1\].*\[3\]") as caught:
        declare(logistic(f)[0], constraints).solve(form=form)
    assert str(caught.value).count("constraints[") == 2
    unbounded = declare(cp.Minimize(logistic(f)[0].expr - rho), [rho >= f.norm])
    with pytest.raises(UnboundedError, match=r"along rho\."):
        unbounded.solve(form=form)


def test_a_changed_parameter_is_obeyed():
    f, radius, price = (
        Function(),
        cp.Parameter(nonneg=True, value=0.1),
        cp.Parameter(nonneg=True, value=3),
    )
    problem = declare(cp.Minimize(price * hinge(f)), [f.squared_norm <= radius])
    first = problem.solve()
    before = first.objective
    radius.value, price.value = 0.8, 1
    best = truth("ivanov").value
    assert problem.solve().objective == approx(best, rel=1e-6)
    assert problem.dual().solve(cp.CLARABEL) == approx(best, rel=1e-6)
    assert first.objective == before


@pytest.mark.parametrize(
    "cone",
    [SecondOrder(4, 3), Semidefinite(1, 6, 3), Exponential(9, 3), Power(4, 3, np.full(4, 0.3))],
    ids=lambda cone: cone.name,
)
def test_a_moved_multiplier_has_no_negative_product_with_the_cone(cone):
    moved, s = (
        cone.into_dual(np.random.default_rng(1).normal(size=len(cone))),
        cp.Variable(len(cone)),
    )
    least = cp.Problem(cp.Minimize(moved @ s), [cone.contains(s), cp.abs(s) <= 1])
    assert least.solve(cp.CLARABEL) == approx(0, abs=1e-6)
    assert moved.any()
    assert cone.into_dual(moved) == approx(moved, abs=1e-12)
