"""`solution_from` certifies an extended problem against itself, and each variant's own text."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from core_support import VARIANTS, sample
from pytest import approx

import qpsvm
from qpsvm import RBF, Function, Linear, Programme, SoftMargin, declare

KERNELS = pytest.mark.parametrize("kernel", [Linear(), RBF(0.5)], ids=["linear", "rbf"])
CASE = sample("soft", 30)
X, y = CASE.X + 1, CASE.y


def solved(declared, *extra, term=0.0):
    objective = type(declared.objective)(declared.objective.expr + term)
    extended = cp.Problem(objective, [*declared.constraints, *extra])
    extended.solve(cp.CLARABEL)
    return extended


def state(problem):
    values = [v.value for v in problem.variables()] + [c.dual_value for c in problem.constraints]
    return problem.value, problem.status, [np.asarray(value).tolist() for value in values]


def weighted(variant, kernel):
    u = np.random.default_rng(1).integers(0, 4, 40) / 2
    return replace(
        sample(variant, kernel=kernel, u=u, nu=0.2 if variant == "nu-svr" else 0.6), C=3.0
    ).problem()


def model(kind, kernel, sense=1):
    f = Function(kernel)
    margins = cp.multiply(y, f(X))
    loss = cp.logistic(-margins) if kind == "conic" else cp.pos(1 - margins)
    total = f.squared_norm + 2 * cp.sum(loss) + 5
    constraints = [f(X[:3]) <= -0.2, X[:, 1] @ f(X) == 1]
    problem = declare(cp.Minimize(total) if sense > 0 else cp.Maximize(-total), constraints)
    assert problem.route == kind
    return f, problem


def test_added_variables_and_terms_give_the_extended_optimum():
    problem = SoftMargin(X, y, C=2)
    primal, bound = problem.primal(), cp.Variable(3)
    extended = solved(primal, cp.abs(primal.var_dict["w"]) <= bound, term=4 * cp.sum(bound))
    before, solution = state(extended), problem.solution_from(extended)
    assert state(extended) == before
    w, b = cp.Variable(3), cp.Variable()
    loss = 2 * cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    plain = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 4 * cp.norm1(w) + loss))
    best = plain.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    assert (solution.status, solution.objective) == ("optimal", approx(best))
    assert solution.certificate.dual - 1e-10 <= best <= solution.certificate.primal + 1e-10
    assert solution.w == approx(w.value, abs=1e-4)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("kind", ["built-in", "native", "conic"])
def test_a_poorly_solved_extension_is_inaccurate_with_true_bounds(kind, form):
    problem = SoftMargin(X, y, kernel=RBF(0.5)) if kind == "built-in" else model(kind, RBF(0.5))[1]
    declared = getattr(problem, form)()
    extended = solved(
        declared, term=cp.norm(declared.variables()[0]) * (1 if form == "primal" else -1)
    )
    good = problem.solution_from(extended)
    assert good.status == "optimal"
    for max_iter in 2, 4:
        extended.solve(cp.CLARABEL, max_iter=max_iter)
        poor = problem.solution_from(extended)
        assert poor.status == "inaccurate"
        assert poor.certificate.dual - 1e-6 <= good.objective <= poor.certificate.primal + 1e-6
        assert "is allowed" in poor.certificate.failure


def test_a_wrong_intercept_or_a_missed_constraint_is_not_certified():
    problem = SoftMargin(X, y)
    dual, primal = problem.dual(), problem.primal()
    extended = solved(dual, dual.var_dict["alpha"] <= 0.5)
    dual.constraints[-1].save_dual_value(dual.constraints[-1].dual_value + 0.3)
    assert "relative gap" in problem.solution_from(extended).certificate.failure
    extended = solved(primal, primal.var_dict["w"] <= 0.1)
    primal.solve(cp.CLARABEL)
    assert "constraint is missed" in problem.solution_from(extended).certificate.failure


@pytest.mark.parametrize(("kernel", "sense"), [(Linear(), 1), (RBF(0.5), -1)], ids=["min", "max"])
@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("kind", ["native", "conic"])
def test_a_declared_models_own_forms_map_back(kind, form, kernel, sense):
    problem = model(kind, kernel, sense)[1]
    best, declared = problem.solve(), getattr(problem, form)()
    declared.solve(cp.CLARABEL)
    solution = problem.solution_from(declared)
    assert (solution.status, solution.report.form) == ("optimal", form)
    assert solution.objective == approx(best.objective)
    assert sense * solution.certificate.dual <= sense * solution.certificate.primal
    assert solution.predict(X + 1) == approx(best.predict(X + 1), abs=1e-3)
    for constraint in problem.constraints:
        assert solution.multiplier(constraint) == approx(best.multiplier(constraint), abs=1e-2)
    assert "optimal" in repr(solution)


@KERNELS
@pytest.mark.parametrize("kind", ["native", "conic"])
def test_an_extended_declared_primal_is_the_larger_declaration(kind, kernel):
    f, problem = model(kind, kernel)
    extra = cp.Variable()
    added = f.b + extra >= 3
    extended = solved(problem.primal(), added, term=cp.square(extra))
    before, solution = state(extended), problem.solution_from(extended)
    assert state(extended) == before
    whole = cp.Minimize(problem.objective.expr + cp.square(extra))
    best = declare(whole, [*problem.constraints, added]).solve()
    assert (solution.status, solution.objective) == ("optimal", approx(best.objective))
    assert solution.value(extra) == approx(best.value(extra), abs=1e-4)
    assert solution.multiplier(added) == approx(best.multiplier(added), abs=1e-3)
    assert solution.predict(X + 1) == approx(best.predict(X + 1), abs=1e-3)


def test_an_extended_derived_dual_is_the_model_with_a_lower_price():
    f = Function(RBF(0.5), intercept=False)
    loss = cp.sum(cp.abs(y - f(X)))
    problem, cheaper = (declare(cp.Minimize(f.squared_norm + C * loss)) for C in (2, 0.5))
    dual = problem.dual()
    solution = problem.solution_from(solved(dual, cp.abs(dual.var_dict["alpha"]) <= 0.5))
    best = cheaper.solve()
    assert (solution.status, solution.objective) == ("optimal", approx(best.objective))
    assert solution.predict(X + 1) == approx(best.predict(X + 1), abs=1e-4)


def test_what_is_not_this_problems_own_is_not_certified_against_itself():
    other = SoftMargin(X, y, C=0.01)
    foreign = solved(other.primal())
    assert other.with_parameters(C=5).solution_from(foreign).status == "inaccurate"
    problem = model("native", Linear())[1]
    with pytest.raises(ValueError, match="own primal"):
        problem.solution_from(foreign)
    with pytest.raises(ValueError, match="status None"):
        problem.solution_from(problem.primal())
    with pytest.raises(TypeError, match="not str"):
        problem.solution_from("primal")


def table(p, rows):
    """A programme's constraints, each with its group's total, in a fixed order."""
    columns = [rows[p.row], p.sign, p.target, p.cap, p.ridge, p.total[p.group]]
    return np.column_stack(columns)[np.lexsort((p.sign, p.row))]


@KERNELS
@pytest.mark.parametrize("variant", VARIANTS)
def test_declaring_a_variants_text_gives_its_programme(variant, kernel):
    problem, f = weighted(variant, kernel), Function(kernel, intercept=False)
    kept = np.flatnonzero(problem.sample_weight)
    declared = declare(*problem.textbook(f(problem.X[kept]), f.squared_norm))
    own, direct = declared.programme, problem.reduce()
    assert 0 < len(kept) < 40
    assert (own.coupling, len(own.total)) == (None, len(direct.total))
    assert table(own, kept) == approx(table(direct, np.arange(40)), rel=1e-12, abs=1e-12)
    assert declared.solve().objective == approx(problem.solve().objective)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_text_has_the_documented_variables_and_order(variant):
    problem = weighted(variant, RBF(0.5))
    primal, p = solved(problem.primal()), problem.programme
    assert set(primal.var_dict) == ({"w", "b"} if variant == "hard" else {"w", "b", "xi"})
    assert len(primal.constraints) == 1 + p.is_capped
    best = problem.solve().point
    assert np.ravel(primal.var_dict["b"].value) == approx(best.intercepts, abs=1e-3)
    assert primal.constraints[0].dual_value == approx(p.sign * best.beta, abs=1e-2)


def test_a_subclass_never_gets_a_text_that_its_programme_contradicts():
    class Wider(SoftMargin):
        def reduce(self):
            return Programme.of(self.gram, sign=self.signs, target=2 * self.signs, cap=0.3)

    class Positive(SoftMargin):
        def textbook(self, values, squared_norm):
            objective, constraints = super().textbook(values, squared_norm)
            return objective, [*constraints, values >= 0]

    assert solved(Wider(X, y).primal()).value == approx(Wider(X, y).solve().objective)
    problem = Positive(X, y)
    with pytest.raises(qpsvm.UnsupportedError, match="own textbook"):
        problem.solve()
    primal = problem.primal()
    primal.solve(cp.CLARABEL)
    assert problem.solution_from(primal).status == "optimal"
