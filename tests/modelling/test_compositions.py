"""Random compositions of atoms, constraints and free variables, against plain CVXPY."""

import cvxpy as cp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from modelling_support import (
    Written,
    X,
    assert_multipliers_fit,
    assert_solves,
    close,
    optimum,
)

ROWS = 8


def composition(seed):
    """A model that is feasible and bounded: zero meets its constraints, and no cost is negative."""

    def text(new):
        rng = np.random.default_rng(seed)

        def pick(*options):
            return options[rng.integers(len(options))]()

        def level():  # Round numbers make ties, tangents and zero weights.
            return pick(
                lambda: rng.integers(3) / 2,
                lambda: rng.integers(3, size=ROWS) / 2,
                lambda: rng.random(ROWS),
            )

        functions = [new(intercept=rng.random() < 0.7) for _ in range(1 + (rng.random() < 0.2))]
        scalar, vector = cp.Variable(nonneg=rng.random() < 0.5), cp.Variable(2, bounds=[-1, 0.5])

        def linear():
            f, rows = functions[rng.integers(len(functions))], rng.integers(12, size=ROWS)
            values = pick(
                lambda: f(X[:ROWS]),
                lambda: cp.multiply(rng.choice([-1, 1, 2], ROWS), f(X[rows])),
                lambda: f(X[:ROWS]) - f(X)[rows],
                lambda: f(X[rows]) - cp.mean(f(X)),
            )
            return values + pick(
                *[lambda: 0] * 3, lambda: scalar, lambda: rng.normal(size=(ROWS, 2)) @ vector
            )

        def rising(u):  # Of an expression that is not negative.
            return pick(
                lambda: u, lambda: cp.pos(u - level()), lambda: cp.maximum(u, 3 * u - level())
            )

        def polyhedral(r):
            return pick(
                lambda: cp.pos(r),
                lambda: cp.abs(r),
                lambda: -cp.minimum(r, -2 * r, 0),
                lambda: cp.maximum(0, r - level(), 2 * r - level(), -r - level()),
                lambda: cp.maximum(cp.pos(r), linear() + level()),
            )

        def loss():
            r = linear() + rng.integers(-2, 3, ROWS) / 2
            return pick(
                lambda: rising(polyhedral(r)),
                lambda: rising(polyhedral(r)),
                lambda: rising(cp.square(pick(lambda: r, lambda: polyhedral(r)))),
                lambda: rising(cp.huber(pick(lambda: r, lambda: polyhedral(r)), 0.5)),
                lambda: cp.maximum(cp.abs(r), (cp.square(r - level()) + level()) / 2),
                lambda: cp.maximum(cp.huber(2 * r, 1), cp.square(r) - level(), r),
            )

        def paid(each):
            xi = cp.Variable(ROWS, nonneg=rng.random() < 0.3)
            constraints.extend([each <= xi, *[xi >= level()] * (rng.random() < 0.5)])
            return xi

        constraints, objective = [], sum(rng.uniform(0.1, 2) * f.squared_norm for f in functions)
        objective += sum(cp.sum_squares(f(X[:2])) for f in functions[1:])
        objective += cp.sum(cp.pos(1 - functions[0](X[:2])))
        for _ in range(rng.integers(1, 4)):
            objective += pick(
                lambda: cp.sum(loss()),
                lambda: cp.sum(cp.multiply(level(), loss())),
                lambda: cp.sum(cp.multiply(level(), paid(loss()))),
                lambda: cp.max(polyhedral(linear() + level())),
                lambda: cp.sum_largest(polyhedral(linear() - level()), 3),
            )
        for _ in range(rng.integers(3)):
            constraints.append(
                pick(
                    lambda: linear() <= 0.1 + level(),
                    lambda: linear()[:2] == 0,
                    lambda: cp.sum(polyhedral(linear() - 1)) <= 2 * ROWS + 1,
                    lambda: cp.norm_inf(linear()) <= 0.3,
                )
            )
        return (objective if rng.random() < 0.7 else cp.Maximize(1 - objective)), constraints

    return text


def check_composition(seed, kernel):
    ours, plain = (Written(composition(seed), kernel, each) for each in (False, True))
    assert ours.problem.route == "native" or "a square in" in ours.problem.route_reason
    best, solution = optimum(plain.problem, 1e-9), ours.problem.solve(tol=1e-8)
    if solution.status == "inaccurate":  # A steep constraint magnifies the programme's tol.
        assert solution.point.certificate.status == "optimal"
        assert 1e-11 < solution.certificate.primal_feasibility < 1e-7
        assert_solves(solution, best, "inaccurate")
    else:
        assert_solves(solution, best)
    assert optimum(ours.problem.dual(), 1e-9) == close(best)
    assert_multipliers_fit(solution, ours, plain)


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from(["linear", "rbf"]))
def test_random_compositions(seed, kernel):
    check_composition(seed, kernel)
