"""An argument, a change or an extension is obeyed or refused."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from core_support import VARIANTS, proven, sample
from pytest import approx
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file

import qpsvm
from qpsvm import RBF, SVC, SoftMargin
from qpsvm.kernels.gram import Gram
from qpsvm.qp.certificate import kkt_violation

KERNELS = pytest.mark.parametrize("kernel", [qpsvm.Linear(), RBF(0.5)], ids=["linear", "rbf"])


@pytest.fixture
def heart(data_dir):
    X, y = load_svmlight_file(data_dir / "heart_scale")
    return X.toarray(), y


def solved(declared, *extra):
    extended = cp.Problem(declared.objective, [*declared.constraints, *extra])
    extended.solve(cp.CLARABEL)
    return extended


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_problem_that_has_been_used_cannot_change(variant):
    problem = sample(variant).problem()
    before = problem.solve().objective
    for name in (*problem.parameters, "sample_weight", "gram"):
        with pytest.raises(AttributeError, match="with_parameters"):
            setattr(problem, name, 0.9)
    with pytest.raises(ValueError, match="read-only"):
        problem.sample_weight[0] = 100
    assert problem.solve().objective == before


def test_a_change_before_use_is_obeyed_and_checked(heart):
    problem = SoftMargin(*heart)
    problem.C = 100
    assert problem.solve().objective == approx(8987.16, abs=0.01)
    problem = SoftMargin(*heart)
    problem.C = -1
    with pytest.raises(ValueError, match="C must be"):
        problem.solve()


@KERNELS
@pytest.mark.parametrize("storage", [np.array, csr_array])
def test_later_changes_to_the_callers_arrays_reach_no_solution(kernel, storage):
    case = sample("soft", kernel=kernel)
    expected, X, y = proven(case).decision_function(case.X), storage(case.X), case.y.copy()
    problem = SoftMargin(X, y, kernel=kernel)
    X *= 3
    y *= -1
    assert problem.solve().decision_function(case.X) == approx(expected, abs=1e-6)


def test_the_extended_declarations_on_the_heart_data(heart):
    problem = SoftMargin(*heart)
    dual, primal = problem.dual(), problem.primal()
    capped = solved(dual, dual.var_dict["alpha"][heart[1] > 0] <= 0.1)
    assert problem.solution_from(capped).intercept == approx(-0.499, abs=1e-3)
    positive = problem.solution_from(solved(primal, primal.var_dict["w"] >= 0))
    assert positive.objective == approx(97.285, abs=1e-3)
    assert 100 <= len(positive.support) <= 108


@KERNELS
@pytest.mark.parametrize("variant", ["soft", "epsilon-svr", "nu-svr", "one-class", "nu"])
def test_a_dual_with_lower_caps_is_the_problem_with_lower_weights(variant, kernel):
    case = sample(variant, 60, kernel=kernel, nu=0.2 if variant != "nu" else 0.55)
    case = replace(case, X=case.X + 3)
    u = np.where(np.arange(60) % 3, 1.0, 0.3)
    lighter = proven(replace(case, u=u, nu=case.nu * 60 / u.sum()))
    problem = case.problem()
    dual = problem.dual()
    alpha = dual.var_dict["alpha"]
    solution = problem.solution_from(solved(dual, alpha <= np.resize(u, alpha.size)))
    assert solution.objective == approx(lighter.objective, rel=1e-6)
    assert solution.status == "optimal"
    assert solution.certificate.dual <= lighter.objective <= solution.certificate.primal
    expected = lighter.decision_function(case.X)
    assert solution.decision_function(case.X) == approx(expected, abs=2e-3)
    assert solution.support.tolist() == lighter.support.tolist()


@pytest.mark.parametrize("variant", ["soft", "squared", "hard", "epsilon-svr", "nu-svr"])
def test_a_primal_without_some_weights_is_the_problem_without_those_columns(variant):
    case = sample(variant, 60, 4)
    narrow, problem = proven(replace(case, X=case.X[:, :2])), case.problem()
    primal = problem.primal()
    solution = problem.solution_from(solved(primal, primal.var_dict["w"][2:] == 0))
    assert solution.objective == approx(narrow.objective, rel=1e-6)
    assert solution.support.tolist() == narrow.support.tolist()
    assert solution.status == "optimal"
    assert solution.certificate.dual <= narrow.objective <= solution.certificate.primal


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("solver", ["clarabel", "auto", "platt"])
def test_a_subclasss_own_declaration_is_not_ignored(form, solver):
    def own(self):
        declared = getattr(SoftMargin, form)(self)
        return cp.Problem(declared.objective, [*declared.constraints, declared.variables()[0] >= 0])

    case = sample("soft")
    problem = type("Positive", (SoftMargin,), {form: own})(case.X, case.y)
    with pytest.raises(qpsvm.UnsupportedError, match=f"own {form}.*solution_from"):
        problem.solve(solver)
    extended = solved(getattr(problem, form)())
    assert problem.solution_from(extended).objective == approx(extended.value)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ridge": -0.9}, "ridge"),
        ({"ridge": np.inf}, "ridge"),
        ({"cap": -1}, "cap"),
        ({"cap": np.nan}, "cap"),
        ({"cap": 0}, "no constraint"),
        ({"sign": 2}, "sign"),
        ({"sign": [1, -1]}, "sign must be one number, or 4"),
        ({"target": np.nan}, "target"),
        ({"row": [0, 1, 2, 4]}, "row"),
        ({"row": [0, 1, 2, -1]}, "row"),
        ({"row": [0, 1, 2, 2.5]}, "row"),
        ({"group": 1}, "group"),
        ({"group": 0.5}, "group"),
        ({"total": (0, 0)}, "no constraint"),
        ({"total": (np.nan,)}, "total"),
        ({"total": (2.5,)}, "cannot reach"),
    ],
)
def test_an_invalid_programme_is_refused(fields, cause):
    valid = {"sign": [1, -1, 1, -1], "target": 1.0, "cap": 1.0}
    with pytest.raises(ValueError, match=cause):
        qpsvm.Programme.of(Gram(None, np.eye(4)), **valid | fields)


def test_a_programme_may_mix_hard_and_squared_constraints():
    case = sample("soft", kernel=RBF(1.0))

    class Mixed(SoftMargin):
        def reduce(self):
            y, ridge = self.signs, np.arange(40) % 2
            return qpsvm.Programme.of(self.gram, sign=y, target=y, cap=np.inf, ridge=ridge)

    certificate = Mixed(case.X, case.y, kernel=case.kernel).solve("smo", max_iter=3).certificate
    assert certificate.primal == np.inf and certificate.primal_feasibility > 0


@pytest.mark.parametrize("solver", ["auto", "smo", "active_set"])
@pytest.mark.parametrize(("variant", "n"), [("soft", 500), ("soft", 4500), ("nu-svr", 1200)])
def test_a_steps_violation_is_that_of_the_whole_problem(solver, variant, n):
    problem = sample(variant, n, kernel=RBF(0.5), C=10.0).problem()
    p, steps = problem.programme, []
    early = problem.solve(solver, callback=lambda s: steps.append(s) or s.violation < 0.1)
    for step in steps[0], steps[len(steps) // 2], steps[-1]:
        assert step.violation == approx(kkt_violation(p, step.beta, p.values(step.beta)), abs=1e-8)
    assert early.certificate.kkt_violation < 0.1


def test_a_callback_on_ijcnn1_stops_near_the_optimum(data_dir):
    X, y = load_svmlight_file(data_dir / "ijcnn1.gz")
    problem = SoftMargin(X[:10_000], y[:10_000], 10, RBF(0.05))
    early = problem.solve("smo", callback=lambda step: step.violation < 0.1)
    assert early.certificate.kkt_violation < 0.1
    assert early.objective == approx(problem.solve(tol=1e-3, polish=False).objective, rel=0.01)


OTHERS = ["scs", "highs", "piqp", "proxqp", "daqp", "cvxopt"]


@pytest.fixture(params=OTHERS)
def other(request):
    if request.param.upper() not in cp.installed_solvers():
        pytest.skip("not installed")
    return request.param


def test_tol_reaches_other_solvers(other, monkeypatch):
    problem, seen = sample("soft", 150, kernel=RBF(0.5), C=10.0).problem(), []
    declare = cp.Problem.get_problem_data

    def spy(self, solver, solver_opts):
        seen.append(dict(solver_opts))
        return declare(self, solver, solver_opts=solver_opts)

    monkeypatch.setattr(cp.Problem, "get_problem_data", spy)
    loose, tight = (problem.solve(other, tol=tol, polish=False) for tol in (10, 1e-7))
    assert seen[0] and all(seen[0][name] > seen[-1][name] for name in seen[0])
    if other not in ("highs", "daqp"):  # Active-set methods end on the same exact point.
        assert tight.certificate.relative_gap < loose.certificate.relative_gap


def test_limits_reach_other_solvers_or_are_refused(other):
    problem = sample("soft", 150, kernel=RBF(0.5), C=10.0).problem()
    for limit in {"max_iter": 2}, {"time_limit": 1e-6}:
        if not qpsvm.Cvxpy(other).takes(*limit):
            with pytest.raises(qpsvm.UnsupportedError, match=f"cannot obey {min(limit)}"):
                problem.solve(other, **limit)
            continue
        try:
            assert problem.solve(other, **limit).status == "inaccurate"
        except qpsvm.SolverError as error:  # Some return no point at all when they are stopped.
            assert min(limit) in str(error)


@pytest.mark.parametrize(
    ("solver", "option"),
    [
        ("ecos", {"time_limit": 10}),
        ("osqp", {"start": np.zeros(40)}),
        ("clarabel", {"callback": print}),
        ("osqp", {"trace": True}),
        ("interior_point", {"start": np.zeros(40)}),
        (qpsvm.Chunking(inner="ecos"), {"form": "primal"}),
    ],
)
def test_an_option_that_a_solver_lacks_is_refused(solver, option):
    with pytest.raises(qpsvm.UnsupportedError, match=min(option)):
        sample("soft").problem().solve(solver, **option)


def test_a_solver_with_unknown_options_refuses_a_tolerance(monkeypatch):
    monkeypatch.delitem(qpsvm.solvers.cvxpy_route._DIALECTS, "clarabel")
    problem = sample("soft").problem()
    for options in {"tol": 1e-10}, {"max_iter": 5}, {"time_limit": 1}:
        with pytest.raises(qpsvm.UnsupportedError, match=min(options)):
            problem.solve("clarabel", **options)
    assert problem.solve("clarabel").status == "optimal"
    assert (
        problem.solve(qpsvm.Cvxpy("clarabel", {"tol_feas": 1e-12}), tol=1e-10).status == "optimal"
    )


def test_an_estimators_options_are_obeyed_or_refused():
    case = sample("soft", 4500)
    with pytest.raises(qpsvm.UnsupportedError, match="warm_start"):
        SVC(solver="osqp", warm_start=True).fit(case.X[:50], case.y[:50])
    with pytest.raises(qpsvm.UnsupportedError, match="time_limit"):
        SVC(solver="ecos", time_limit=5).fit(case.X[:50], case.y[:50])
    with pytest.raises(ValueError, match="gamma=2 would have no effect"):
        SVC(kernel=RBF(0.5), gamma=2).fit(case.X[:50], case.y[:50])
    assert SVC(solver="osqp", probability=True).fit(case.X[:50], case.y[:50]).probA_.size == 1
    seen = []

    class Spy(qpsvm.SMO):
        def solve(self, programme, request):
            answer = super().solve(programme, request)
            seen.append(programme.gram.evaluations)
            return answer

    shrunk, whole = (SVC(solver=Spy(), shrinking=s).fit(case.X, case.y) for s in (True, False))
    assert seen[0] < seen[1]
    assert shrunk.certificate_.dual == approx(whole.certificate_.dual, rel=1e-5)


@pytest.mark.parametrize(
    "container",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns, index=np.arange(300)[::-1]),
        lambda columns: pd.DataFrame(columns).to_numpy(),
        lambda columns: pd.DataFrame(columns).to_records(index=False),
    ],
    ids=["frame", "indexed", "objects", "records"],
)
def test_a_callable_kernel_gets_the_users_container(container):
    rng = np.random.default_rng(0)
    size, colour = rng.normal(size=300), rng.choice(["red", "green", "blue"], 300)
    X, y = (
        container({"size": size, "colour": colour}),
        np.digitize(size + (colour == "red"), [0, 1]),
    )

    def columns(A):
        assert type(A) is type(X)
        a, b = A.T if isinstance(A, np.ndarray) and A.ndim == 2 else (A["size"], A["colour"])
        return np.asarray(a, float), np.asarray(b)

    def kernel(A, B):
        (a, p), (b, q) = columns(A), columns(B)
        return np.outer(a, b) + (p[:, None] == q)

    coded = np.column_stack((size, colour[:, None] == np.unique(colour)))
    model = SVC(kernel=kernel, tol=1e-7).fit(X, y)
    expected = SVC(kernel="linear").fit(coded, y).decision_function(coded)
    assert model.decision_function(X) == approx(expected, abs=1e-3)
    assert qpsvm.certify(model, X, y).status == "optimal"
    solution = SoftMargin(X, y > 0, kernel=kernel).solve()
    assert solution.decision_function(X) == approx(
        SoftMargin(coded, y > 0).solve().decision_function(coded), abs=1e-5
    )
    assert all(check.holds for check in qpsvm.explain(solution).checks)
