"""What a declared problem has besides its answer: solvers, limits, kernels, text and copies."""

import copy
import pickle
import signal
import tracemalloc
from functools import cache, partial

import cvxpy as cp
import numpy as np
import pytest
from modelling_support import (
    GAMMA,
    KERNELS,
    NEW,
    Written,
    X,
    assert_solves,
    close,
    optimum,
    t,
    y,
    z,
)
from sklearn.metrics.pairwise import rbf_kernel
from spellings import CATALOGUE, hinges

import qpsvm
from qpsvm import Function, declare
from qpsvm.errors import UnsupportedError

RBF = KERNELS["rbf"]
UNCOUPLED, COUPLED = "soft_margin", "semiparametric"


def written(name, kernel="rbf", first=True, plain=False):
    return Written(partial(CATALOGUE[name][0], first=first), kernel, plain)


@cache
def truth(name):
    """The optimum, and f at new points."""
    plain = written(name, plain=True)
    return optimum(plain.problem), plain.functions[0](NEW).value


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("solver", ["osqp", "ecos", "clarabel"])
@pytest.mark.parametrize("name", ["fair", "ranking", COUPLED])
def test_cvxpy_solvers_take_both_forms(name, solver, form):
    solution = written(name).problem.solve(solver, form=form)
    assert_solves(solution, truth(name)[0])
    assert solution.decision_function(NEW) == close(truth(name)[1], 1e-3)


@pytest.mark.parametrize(
    "solver", ["smo", "platt", "chunking", "osuna", "active_set", "interior_point"]
)
@pytest.mark.parametrize("name", [UNCOUPLED, "fair", "ranking", "huber_regression", COUPLED])
def test_a_classical_solver_solves_or_refuses_by_name(name, solver):
    try:
        solution = written(name).problem.solve(solver)
    except UnsupportedError as error:
        assert solver in str(error).lower()
        assert name != UNCOUPLED
    else:
        assert_solves(solution, truth(name)[0])


@pytest.mark.parametrize("name", [UNCOUPLED, "ranking", COUPLED])
def test_warm_starts_limits_and_ctrl_c(name):
    problem, best = written(name).problem, truth(name)[0]
    cold = problem.solve("smo")
    warm = written(name).problem.solve("smo", start=cold)
    assert_solves(warm, best)
    assert warm.report.iterations < cold.report.iterations / 2

    early = problem.solve("smo", max_iter=2)
    assert early.status != "optimal"
    assert early.certificate.dual <= best <= early.certificate.primal
    assert problem.solve("smo", time_limit=1e-9).report.polish.startswith("skipped")
    steps = []
    problem.solve("smo", callback=lambda step: steps.append(step) or True)
    assert len(steps) == 1

    with pytest.raises(KeyboardInterrupt):
        problem.solve("smo", callback=lambda step: signal.raise_signal(signal.SIGINT))
    assert_solves(problem.solve("smo"), best)


def test_precomputed_and_callable_kernels():
    best, expected = truth("fair")
    gauss = partial(rbf_kernel, gamma=GAMMA)
    for kernel, points, new in (qpsvm.Precomputed(), gauss(X), gauss(NEW, X)), (gauss, X, NEW):
        f = Function(kernel)
        values = f(points)
        loss = cp.sum(cp.pos(1 - cp.multiply(y, values)))
        fair = cp.abs(z @ values) <= 0.01
        problem = declare(cp.Minimize(f.squared_norm / 2 + loss), fair)
        solution = problem.solve()
        assert_solves(solution, best)
        assert optimum(problem.dual()) == close(best)
        assert solution.value(f(new)) == close(expected, 1e-4)


def test_a_changed_parameter_is_obeyed():
    C, threshold = cp.Parameter(nonneg=True), cp.Parameter(nonneg=True)

    def text(new):
        f = new()
        return f.squared_norm + C * cp.sum(cp.huber(t - f(X), threshold)), []

    C.value, threshold.value = 1.0, 1.0
    problem, plain = Written(text, "linear").problem, Written(text, "linear", True).problem
    for C.value, threshold.value in (1.0, 1.0), (1.0, 0.1), (3.0, 0.1), (3.0, 0.0):
        assert_solves(problem.solve(), optimum(plain))
        assert optimum(problem.dual()) == close(plain.value)


def test_bounds_of_opposite_sign_at_different_points_are_no_tube():
    def text(new):
        f = new()
        return f.squared_norm + cp.sum(cp.maximum(0, f(X[:35]) + 1, 1 - f(X[35:]))), []

    best = optimum(Written(text, "rbf", plain=True).problem)
    assert_solves(Written(text, "rbf").problem.solve(), best)


def test_terms_added_in_a_loop():
    rng = np.random.default_rng(0)
    points, f = rng.normal(size=(500, 2)), Function()
    labels, objective = np.sign(points[:, 0] + rng.normal(size=500)), f.squared_norm / 2
    for i, label in enumerate(labels):
        objective += cp.pos(1 - label * f(points[i : i + 1])[0])
    problem = declare(cp.Minimize(objective))
    assert_solves(problem.solve(), qpsvm.SoftMargin(points, labels).solve().objective)
    assert len(str(problem)) < 400


@pytest.mark.parametrize(
    "loss",
    [
        lambda r: cp.pos(cp.abs(r) - 0.1),
        lambda r: cp.maximum(0, r, 3 * r - 1, cp.square(r) - 2),
        lambda r: cp.huber(r - cp.mean(r)),
    ],
)
def test_declaring_takes_memory_in_proportion_to_the_rows(loss):
    points, f = np.random.default_rng(0).normal(size=(30_000, 2)), Function(RBF)
    objective = cp.Minimize(f.squared_norm + cp.sum(loss(points[:, 0] - f(points))))
    tracemalloc.start()
    try:
        problem = declare(objective)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert problem.programme.coupling is None
    assert peak < 4000 * len(points)


@pytest.mark.parametrize(
    ("name", "lines"),
    {
        "soft_margin": [
            "maximize sum(alpha) - 0.5 * quad_form(y * alpha, K)",
            "subject to 0 <= alpha <= 2",
            "y @ alpha == 0",
        ],
        "epsilon_regression": [
            "maximize t @ alpha - 0.2 * norm1(alpha) - 0.5 * quad_form(alpha, K)",
            "subject to -1 <= alpha <= 1",
            "sum(alpha) == 0",
        ],
        "quantile": [
            "maximize t @ alpha - 0.5 * quad_form(alpha, K)",
            "subject to -0.23 <= alpha <= 0.77",
            "sum(alpha) == 0",
        ],
        "nu_classifier": [
            "maximize -0.5 * quad_form(y * alpha, K)",
            "subject to 0 <= alpha <= 0.0142857",
            "y @ alpha == 0",
            "sum(alpha) == 0.71",
        ],
        "one_class": [
            "maximize -0.5 * quad_form(alpha, K)",
            "subject to 0 <= alpha <= 0.0487805",
            "sum(alpha) == 1",
        ],
        "ranking": [
            "maximize sum(alpha) - 0.25 * quad_form(A @ alpha, K)",
            "subject to 0 <= alpha <= 1",
        ],
    }.items(),
)
def test_the_dual_reads_as_in_a_textbook(name, lines):
    dual = written(name).problem.dual()
    assert isinstance(dual, cp.Problem)
    assert [line.strip() for line in str(dual).splitlines()] == lines


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        (lambda f: cp.sum(cp.exp(-f(X))), "exp(-f(X)) is not piecewise linear-quadratic"),
        (lambda f: cp.norm(t - f(X)), "norm(<70 array> - f(X)) is not piecewise"),
        (lambda f: cp.max(cp.square(f(X))), "a square in max(square(f(X)))"),
        (lambda f: f.norm, "f.norm is used otherwise than as a squared penalty"),
        (lambda f: cp.pos(f.squared_norm - 1), "f.norm is used otherwise"),
        (lambda f: cp.huber(f.norm), "f.norm is used otherwise"),
    ],
)
def test_the_conic_route_names_its_cause(term, reason):
    f = Function(RBF)
    problem = declare(cp.Minimize(f.squared_norm + hinges(f) + term(f)))
    assert problem.route == "conic"
    assert reason in problem.route_reason


@pytest.mark.parametrize("name", ["fair", COUPLED, "logistic"])
def test_copies_and_pickles(name):
    model, (best, expected) = written(name), truth(name)
    solution = model.problem.solve()
    assert_solves(copy.deepcopy(model.problem).solve(), best)
    twin = copy.deepcopy(solution)
    assert twin.value(model.functions[0](NEW)) == close(expected, 1e-3)

    loaded = pickle.loads(pickle.dumps(solution))
    assert_solves(loaded, best)
    assert_solves(loaded.problem.solve(), best)
    assert loaded.decision_function(NEW) == close(expected, 1e-3)
    for own, theirs in zip(model.constraints, loaded.problem.constraints, strict=True):
        assert twin.multiplier(own) == loaded.multiplier(theirs) == solution.multiplier(own)
