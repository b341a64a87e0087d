"""Formulations from the literature, against the same text in plain CVXPY on explicit features."""

from functools import partial

import numpy as np
import pytest
from modelling_support import (
    NEW,
    Written,
    X,
    assert_multipliers_fit,
    assert_solves,
    close,
    optimum,
)
from spellings import CATALOGUE

# Each formulation on one kernel, and each kernel in turn.
CASES = [(name, own[1][k % len(own[1])]) for k, (name, own) in enumerate(CATALOGUE.items())]


@pytest.mark.parametrize(("name", "kernel"), CASES)
def test_both_spellings_match_plain_cvxpy(name, kernel):
    text, _, route, free, unique = CATALOGUE[name]
    points, found = np.vstack((X, NEW)), []
    for first in True, False:
        ours, plain = (Written(partial(text, first=first), kernel, each) for each in (False, True))
        problem, best = ours.problem, optimum(plain.problem)
        solution = problem.solve()
        assert problem.route == solution.route == route
        assert_solves(solution, best)
        dual = problem.dual()
        assert optimum(dual, 1e-9) == close(best)
        if route == "native":
            assert len(problem.reduction.free) <= free

        found.append(np.column_stack([solution.value(f(points)) for f in ours.functions]))
        assert found[-1] == close(np.column_stack([f(points).value for f in plain.functions]), 1e-3)
        from_dual = problem.solution_from(dual).value(ours.functions[0](points))
        assert from_dual == close(plain.functions[0](points).value, 2e-3)
        own = {v.name(): v for v in problem.declaration.variables}
        for variable in plain.problem.variables():
            if not variable.name().startswith("var"):
                assert solution.value(own[variable.name()]) == close(variable.value, 1e-3)
                assert own[variable.name()].value == close(variable.value, 1e-3)
        if unique:
            for constraint, twin in zip(ours.constraints, plain.constraints, strict=True):
                assert np.shape(solution.multiplier(constraint)) == twin.shape
                expected = np.reshape(twin.dual_value, twin.shape)
                assert solution.multiplier(constraint) == close(expected, 1e-3)
        elif ours.constraints:
            assert_multipliers_fit(solution, ours, plain)
    assert found[0] == close(found[1], 1e-3)
