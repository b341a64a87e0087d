"""A model that is wrong is refused, with the expression or constraint at fault."""

import cvxpy as cp
import numpy as np
import pytest
from modelling_support import KERNELS, X, n, t, y
from spellings import hinges, margin

import qpsvm
from qpsvm import Function, declare
from qpsvm.errors import InfeasibleError, NotConvexError, UnboundedError

RBF = KERNELS["rbf"]
HINGE = "pos(1 - <70 array> * f(X))"


def soft(f):
    return f.squared_norm + hinges(f)


def spoiled(value):
    return np.where(np.arange(n) == 3, value, t)


def nested(f):
    loss = f(X)
    for _ in range(500):
        loss = cp.maximum(loss, 0)
    return f.squared_norm + cp.sum(loss)


def case(error, message, objective=soft, constraints=lambda f: []):
    return pytest.param(error, message, objective, constraints, id=message)


@pytest.mark.parametrize(
    ("error", "message", "objective", "constraints"),
    [
        case(NotConvexError, f"because of -sum({HINGE})", lambda f: f.squared_norm - hinges(f)),
        case(
            NotConvexError,
            f"because of minimum({HINGE}, 2)",
            lambda f: f.squared_norm + cp.sum(cp.minimum(cp.pos(1 - margin(f)), 2)),
        ),
        case(NotConvexError, "a negative weight", lambda f: f.squared_norm - 2 * -1 * -hinges(f)),
        case(
            NotConvexError,
            "@ abs(f(X)). It has a negative weight",
            lambda f: f.squared_norm + t @ cp.abs(f(X)),
        ),
        case(
            NotConvexError,
            "parameter C with nonneg=True",
            lambda f: f.squared_norm + cp.Parameter(name="C", value=1.0) * hinges(f),
        ),
        case(
            NotConvexError,
            "constraints[1], 1 <= f.norm, is not convex",
            constraints=lambda f: [f.b <= 1, f.norm >= 1],
        ),
        case(
            NotConvexError,
            "variable on must be real",
            constraints=lambda f: [f.b <= cp.Variable(name="on", boolean=True)],
        ),
        case(ValueError, "needs a term in f.squared_norm", hinges),
        case(ValueError, "needs a loss or a constraint on f(X)", lambda f: f.squared_norm),
        case(ValueError, "f.w exists only for the linear kernel", lambda f: soft(f) + f.w[0]),
        case(ValueError, "4 columns, and these have 2", lambda f: soft(f) + f(X[:, :2])[0]),
        case(
            ValueError,
            "<70x1 array> * f(X) combines the shapes (70, 1) and (70,)",
            lambda f: f.squared_norm + cp.sum(cp.pos(1 - cp.multiply(y[:, None], f(X)))),
        ),
        case(
            ValueError,
            "<70x1 array> - f(X) combines the shapes",
            lambda f: f.squared_norm + cp.sum_squares(t[:, None] - f(X)),
        ),
        case(
            ValueError,
            "f(X) <= xi combines the shapes",
            constraints=lambda f: [f(X) <= cp.Variable((n, 1), name="xi")],
        ),
        case(
            ValueError,
            "NaN in f(X) - <70 array>",
            lambda f: f.squared_norm + cp.norm1(f(X) - spoiled(np.nan)),
        ),
        case(ValueError, "NaN at row 3", lambda f: soft(f) + f(spoiled(np.nan)[:, None])[0]),
        case(
            ValueError,
            "infinite number in <70 array> - f(X)",
            lambda f: f.squared_norm + cp.norm1(spoiled(np.inf) - f(X)),
        ),
        case(ValueError, "infinite number in inf * sum", lambda f: soft(f) + np.inf * hinges(f)),
        case(ValueError, "number in inf <= f(X)", constraints=lambda f: [f(X) >= np.inf]),
        case(ValueError, "zero in f.squared_norm / 0", lambda f: f.squared_norm / 0 + hinges(f)),
        case(
            ValueError,
            "parameter C has no value",
            lambda f: f.squared_norm + cp.Parameter(name="C", nonneg=True) * hinges(f),
        ),
        case(TypeError, "constraints[1] is of type bool", constraints=lambda f: [f.b <= 1, n > 1]),
        case(TypeError, "constraints[0] is of type bool", constraints=lambda f: False),
        case(ValueError, "Collect its terms in a list", nested),
    ],
)
def test_refused_when_declared(error, message, objective, constraints):
    f = Function(RBF)
    with pytest.raises(error) as raised:
        declare(cp.Minimize(objective(f)), constraints(f))
    assert message in str(raised.value)


@pytest.fixture(params=[("linear", n), ("rbf", n), ("rbf", 20_000)], ids=str)
def model(request):
    """A function's values, the labels, the points, and a soft margin's objective."""
    kernel, rows = request.param
    points = np.random.default_rng(0).normal(size=(rows, 4))
    f, labels = Function(KERNELS[kernel]), np.sign(points[:, 0] + points[:, 1] ** 2 - 1)
    values = f(points)
    loss = cp.sum(cp.pos(1 - cp.multiply(labels, values)))
    return values, labels, points, f.squared_norm + loss


INFEASIBLE = {
    "bounds": lambda v, y, trend: [v >= 1, v[5] <= 0],
    "means": lambda v, y, trend: [cp.mean(v) >= 1, cp.sum(v) <= 0],
    "coupled": lambda v, y, trend: [v + trend >= 1, (v + trend)[-1] == 0],
    "mean of bounds": lambda v, y, trend: [v >= 1, cp.mean(v) <= 0],
    "budget": lambda v, y, trend: [cp.sum(cp.pos(1 - v)) <= 1, v[:9] <= 0],
    "variables": lambda v, y, trend: [trend[0] >= 1, trend[0] <= 0],
}


@pytest.mark.parametrize("kind", INFEASIBLE)
def test_infeasible_names_the_constraints_that_clash(model, kind):
    values, labels, points, objective = model
    clash = INFEASIBLE[kind](values, labels, points[:, :2] @ cp.Variable(2))
    with pytest.raises(InfeasibleError, match=r"constraints\[1\].*constraints\[2\]") as raised:
        declare(cp.Minimize(objective), [cp.Variable() <= 9, *clash]).solve(time_limit=5)
    assert "constraints[0]" not in str(raised.value)


@pytest.mark.parametrize("kind", ["alone", "margin", "coupled", "slack"])
def test_unbounded_names_the_variable(model, kind):
    values, labels, points, objective = model
    rho, margins = cp.Variable(name="rho"), cp.multiply(labels, values)
    constraints = []
    if kind == "coupled":
        margins += points[:, :2] @ cp.Variable(2)
    if kind == "slack":
        rho = cp.Variable(len(labels), name="rho")
        constraints = [margins >= 1 - rho]
    elif kind != "alone":
        objective += 0.9 * cp.mean(cp.pos(rho - margins))
    with pytest.raises(UnboundedError, match="rho"):
        declare(cp.Minimize(objective - cp.sum(rho)), constraints).solve(time_limit=5)


def test_classes_that_overlap_have_no_hard_margin():
    f = Function()
    with pytest.raises(InfeasibleError, match=r"constraints\[0\], 1 <= <70 array> \* f\(X\)"):
        declare(cp.Minimize(f.squared_norm), [margin(f) >= 1]).solve()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("solver", cp.installed_solvers())
def test_cvxpy_alone_refuses_a_function(solver):
    f = qpsvm.Function()
    for objective in hinges(f), hinges(f) + cp.norm1(f.w), soft(f):
        for backend in None, "CPP", "SCIPY", "COO":
            problem = cp.Problem(cp.Minimize(objective))
            with pytest.raises(
                (ValueError, cp.SolverError), match=r"qpsvm\.declare|cannot solve|do not support"
            ):
                problem.solve(solver, canon_backend=backend)
            assert problem.value is None
    assert f(X).value is None
