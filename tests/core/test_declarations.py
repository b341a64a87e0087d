"""The CVXPY problems that users read and extend, and the route through CVXPY's solvers."""

import sys

import cvxpy as cp
import numpy as np
import pytest
from core_support import proven, sample
from pytest import approx

import qpsvm

SOLVERS = ["osqp", "ecos", "clarabel"]


@pytest.fixture
def problem():
    case = sample("soft", 50)
    return qpsvm.SoftMargin(case.X + 5, case.y, C=2)


def test_the_declarations_have_no_dead_terms(problem):
    hard = qpsvm.HardMargin(problem.X, problem.y)
    for declared, names, constraints in (
        (problem.primal(), {"w", "b", "xi"}, 2),
        (problem.dual(), {"alpha"}, 3),
        (hard.primal(), {"w", "b"}, 1),
        (hard.dual(), {"alpha"}, 2),
    ):
        assert type(declared) is cp.Problem
        assert set(declared.var_dict) == names
        assert len(declared.constraints) == constraints


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_signs_of_the_multipliers(problem, solver):
    solution, primal, dual = problem.solve(), problem.primal(), problem.dual()
    primal.solve(solver.upper())
    dual.solve(solver.upper())
    assert primal.var_dict["w"].value == approx(solution.w, abs=1e-3)
    assert primal.var_dict["b"].value == approx(solution.intercept, abs=1e-2)
    assert primal.constraints[0].dual_value == approx(solution.alpha, abs=1e-2)
    assert dual.constraints[1].dual_value == approx(solution.slack, abs=1e-2)
    assert dual.constraints[2].dual_value == approx(solution.intercept, abs=1e-2)


def test_a_constraint_on_w(problem):
    primal = problem.primal()
    extended = cp.Problem(primal.objective, [*primal.constraints, primal.var_dict["w"][1:] == 0])
    extended.solve(cp.CLARABEL)
    solution = problem.solution_from(extended)
    one_column = qpsvm.SoftMargin(problem.X[:, :1], problem.y, C=2).solve()
    expected = one_column.decision_function(problem.X[:, :1])
    assert solution.decision_function(problem.X) == approx(expected, abs=1e-5)
    assert solution.certificate.primal == approx(one_column.objective)
    assert solution.status == "optimal"
    assert solution.certificate.dual == approx(one_column.objective)
    assert one_column.objective > problem.solve().objective + 0.01


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5)], ids=["linear", "rbf"])
def test_a_constraint_on_the_intercept(kernel):
    case = sample("soft", kernel=kernel)
    problem = case.problem()
    primal = problem.primal()
    extended = cp.Problem(primal.objective, [*primal.constraints, primal.var_dict["b"] == 2])
    extended.solve(cp.CLARABEL)
    solution = problem.solution_from(extended)
    assert solution.intercept == approx(2)
    slack = np.maximum(1 - case.y * solution.decision_function(case.X), 0)
    assert slack == approx(primal.var_dict["xi"].value, abs=1e-5)


def test_a_constraint_on_alpha():
    case = sample("soft", kernel=qpsvm.RBF(0.5))
    problem = case.problem()
    dual = problem.dual()
    extended = cp.Problem(dual.objective, [*dual.constraints, dual.var_dict["alpha"] <= 0.25])
    extended.solve(cp.CLARABEL)
    solution = problem.solution_from(extended)
    assert solution.alpha == approx(problem.with_parameters(C=0.25).solve().alpha, abs=1e-4)
    assert solution.status == "optimal"


def test_an_unsolved_infeasible_or_foreign_declaration_is_refused(problem):
    primal = problem.primal()
    infeasible = cp.Problem(primal.objective, [*primal.constraints, primal.var_dict["xi"] == 0])
    foreign = sample("soft", 20).problem().dual()
    for declared in infeasible, foreign:
        declared.solve(cp.CLARABEL)
    for declared in problem.dual(), infeasible, foreign:
        with pytest.raises(ValueError, match=f"status {declared.status}"):
            problem.solution_from(declared)


@pytest.mark.parametrize("solver", SOLVERS)
def test_limits_and_options_reach_the_solver(problem, solver, capfd):
    stopped = problem.solve(solver, max_iter=2)
    assert (stopped.status, stopped.report.stop) == ("inaccurate", "iteration limit")
    limits = {"max_iter": 10**12} | ({} if solver == "ecos" else {"time_limit": 100})
    assert problem.solve(solver, **limits).status == "optimal"
    own = qpsvm.Cvxpy(solver, {"max_iters" if solver == "ecos" else "max_iter": 3})
    assert problem.solve(own, polish=False).report.iterations == 3
    assert capfd.readouterr().out == ""


def test_a_solver_that_fails_at_tight_tolerances_is_asked_for_less():
    for seed in range(4):
        proven(sample("squared", 150, 13, qpsvm.RBF(0.03), seed), "clarabel")


def test_other_installed_solvers(problem):
    assert problem.solve("SCS").objective == approx(problem.solve().objective)
    with pytest.raises(qpsvm.UnsupportedError, match="scipy"):
        problem.solve("scipy")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_inside_osqp_is_not_taken_for_a_failure(interrupted):
    script = """
import numpy as np, qpsvm
X = np.random.default_rng(0).normal(size=(100, 4))
endless = {"max_iter": 10**9, "eps_abs": 1e-300, "eps_rel": 1e-300}
problem = qpsvm.SoftMargin(X, np.arange(100) % 2)
problem.solve("osqp")
print(flush=True)
problem.solve(qpsvm.Cvxpy("osqp", endless))
"""
    assert b"KeyboardInterrupt" in interrupted(script)
