"""A certificate states only what was shown: its bounds, its status and its word on the kernel."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from core_support import VARIANTS, independent, proven, sample
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.exceptions import ConvergenceWarning

import qpsvm
from qpsvm import RBF, SVC, SVR, NuSVC, NuSVR, OneClassSVM, Precomputed
from qpsvm.qp.run import Answer, Stop

ESTIMATORS = {
    "soft": SVC,
    "nu": NuSVC,
    "epsilon-svr": SVR,
    "nu-svr": NuSVR,
    "one-class": OneClassSVM,
}


def fitted(case, **settings):
    model = ESTIMATORS[case.variant](kernel=case.kernel, **settings)
    own = {name: getattr(case, name) for name in ("C", "nu", "epsilon")}
    model.set_params(**{name: own[name] for name in own.keys() & model.get_params().keys()})
    return model.fit(case.X, case.y, sample_weight=case.u)


def test_the_bounds_hold_on_raw_concrete(data_dir):
    table = pd.read_csv(data_dir / "concrete.csv").to_numpy()
    certificate = SVR(C=1000).fit(table[:, :-1], table[:, -1]).certificate_
    assert 6064720 < certificate.dual <= 6064730 and 6064727 <= certificate.primal < 6064740


@pytest.mark.parametrize("variant", ESTIMATORS)
@pytest.mark.parametrize(("n", "C"), [(150, 1000), (700, 1000), (700, 1), (2500, 30)])
def test_a_fits_bounds_are_those_of_its_multipliers(variant, n, C):
    case = sample(variant, n, kernel=RBF(0.05), C=C)
    case = replace(case, y=case.y * (20 if variant.endswith("svr") else 1))
    model = fitted(case)
    evidence = independent.audit(case, independent.answer_of(model), float)
    certificate = model.certificate_
    assert certificate.status == "optimal"
    assert evidence.brackets(certificate)
    assert certificate.dual == approx(evidence.dual, rel=1e-8)
    assert certificate.primal == approx(evidence.primal, rel=1e-7)


@given(st.sampled_from(VARIANTS), st.integers(0, 999), st.sampled_from([1e-9, 1e-3, 0.5]))
def test_infeasible_multipliers_still_give_a_lower_bound(variant, seed, excess):
    case = sample(variant, kernel=RBF(0.4) if seed % 2 else None, seed=seed, C=0.1)
    best = proven(case)
    beta = best.beta * (1 + excess * np.random.default_rng(seed).random(len(best.beta)))
    assert case.problem().solution_at(beta).certificate.dual <= best.certificate.primal


@pytest.mark.parametrize("base", [qpsvm.Solver, qpsvm.SMO])
@pytest.mark.parametrize("variant", ESTIMATORS)
@pytest.mark.parametrize("n", [40, 400])
def test_a_solvers_word_is_not_evidence(base, variant, n):
    class Boastful(base):
        name, lands_on_bounds = "smo", True

        def solve(self, programme, request):
            beta = programme.feasible()
            return Answer(beta, Stop.CONVERGED, 1, values=programme.target, errors=0 * beta)

    case = sample(variant, n, kernel=RBF(0.5))
    assert case.problem().solve(Boastful(), polish=False, recompute=False).status == "inaccurate"
    with pytest.warns(ConvergenceWarning, match="KKT violation"):
        assert fitted(case, solver=Boastful()).certificate_.status == "inaccurate"


@pytest.mark.parametrize("estimator", [SVR, NuSVR])
@pytest.mark.parametrize(("n", "kernel"), [(100, "rbf"), (1000, "rbf"), (1000, "linear")])
def test_an_outliers_loss_does_not_hide_a_gap(estimator, n, kernel):
    X = np.linspace(0, 10, n)[:, None]
    y = np.sin(X[:, 0])
    y[n // 2] = 999999999999
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = estimator(kernel=kernel, max_iter=1).fit(X, y)
    assert model.certificate_.status == "inaccurate"


def test_heavy_contradictory_rows_do_not_hide_a_gap():
    case = sample("soft", 60, kernel=RBF(0.5))
    case.X[1], case.y[1], case.u[:2] = case.X[0], -case.y[0], 1e10
    beta = case.y * np.where(case.u > 1, case.u, 0)
    certificate = case.problem().solution_at(beta).certificate
    assert certificate.status == "inaccurate"


@pytest.mark.parametrize("variant", ["soft", "epsilon-svr"])
@pytest.mark.parametrize("n", [150, 900, 4500])
def test_repeated_rows_with_huge_weights(variant, n):
    case, rng = sample(variant, n, kernel=RBF(1.0), epsilon=1.0), np.random.default_rng(1)
    rows = rng.integers(n // 3, size=n)
    u = rng.uniform(0.1, 1, n)
    easy = np.abs(proven(sample(variant, 300, kernel=RBF(1.0))).decision_function(case.X[rows]))
    u[np.argsort(-easy)[: n // 50]] = 1e9
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = fitted(replace(case, X=case.X[rows], y=case.y[rows], u=u))
    assert model.certificate_.status == "optimal"


def test_an_inaccurate_certificate_names_the_test_that_failed():
    case = sample("soft", 30, kernel=RBF(1.0))
    problem, best = case.problem(), proven(case)
    assert best.certificate.failure == ""
    assert "KKT violation" in problem.solve("smo", max_iter=1).certificate.failure
    free = np.flatnonzero((best.alpha > 0.1) & (best.alpha < 0.9))[0]
    lopsided = problem.solution_at(best.beta + 1e-5 * (np.arange(30) == free), tol=1e-3)
    assert "not feasible" in lopsided.certificate.failure
    case.X[1], case.y[1] = case.X[0], -case.y[0]
    blurred = replace(case, C=1e13).problem().solve().certificate
    assert blurred.kkt_violation > blurred.tol and "KKT violation" in blurred.failure


def thresholded(n):
    """An RBF matrix without its small entries, of which an even sample can look valid."""
    case = sample("soft", n, 5)
    K = RBF(1.0)(case.X)
    return np.where(K < 0.02, 0, K), case.y


@pytest.mark.parametrize("n", [2000, 2001])
def test_an_indefinite_matrix_is_never_optimal(n):
    K, y = thresholded(n)
    assert np.linalg.eigvalsh(K)[0] < -0.01
    model = SVC(kernel="precomputed").fit(K, y)
    assert model.certificate_.status == "stationary" and np.isnan(model.certificate_.gap)
    assert qpsvm.certify(model, K, y).mercer == "no"
    assert qpsvm.SoftMargin(K, y, kernel=Precomputed()).solve().status == "stationary"
    with pytest.raises(qpsvm.NotConvexError):
        SVC(kernel="precomputed", C=np.inf).fit(K, y)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_large_matrix_is_optimal_after_a_whole_check_or_on_the_users_word(classes, tmp_path):
    X = sample("soft", 2001).X
    y, K = np.digitize(X[:, 0], [0, 1][: classes - 1]), RBF(0.5)(X)
    function = RBF(0.5).matrix
    for kernel, data, expected in (
        ("precomputed", K, ("stationary", "unchecked")),
        (function, X, ("stationary", "unchecked")),
        (qpsvm.Custom(function, mercer=True), X, ("optimal", "vouched")),
        (Precomputed(mercer=True), K, ("optimal", "vouched")),
    ):
        model = SVC(kernel=kernel).fit(data, y)
        assert (model.certificate_.status, model.certificate_.mercer) == expected
    qpsvm.save(model, tmp_path / "model.npz")
    assert qpsvm.load(tmp_path / "model.npz").kernel == Precomputed(mercer=True)
    checked = qpsvm.certify(SVC(kernel="precomputed").fit(K, y), K, y)
    assert (checked.status, checked.mercer) == ("optimal", "matrix")


def test_a_new_formula_does_not_inherit_its_parents_proof():
    class Truncated(RBF):
        def matrix(self, X, Z):
            K = super().matrix(X, Z)
            return np.where(K < 0.3, 0, K)

    assert sample("soft", kernel=Truncated(0.3)).problem().solve().certificate.mercer == "no"


@pytest.mark.parametrize("solver", ["auto", "smo", "active_set", "osqp", "ecos", "clarabel"])
@pytest.mark.parametrize("variant", ["soft", "hard", "squared"])
@pytest.mark.parametrize(("n", "d"), [(60, 3), (300, 20)])
def test_a_float32_matrix_is_judged_at_its_own_precision(solver, variant, n, d):
    case = sample(variant, n, d)
    X = case.X.astype(np.float32)
    K = X @ X.T
    solution = replace(case, X=K, kernel=Precomputed()).problem().solve(solver)
    assert (solution.status, solution.certificate.mercer) == ("optimal", "matrix")
    assert solution.objective == approx(proven(case).objective, rel=1e-4)


def test_float32_is_no_excuse_for_a_clearly_indefinite_matrix():
    case = sample("soft", 300)
    K = (case.X @ case.X.T - 0.01 * np.eye(300)).astype(np.float32)
    assert SVC(kernel="precomputed").fit(K, case.y).certificate_.mercer == "no"
    valid = (case.X @ case.X.T).astype(np.float32)
    assert SVC(kernel="precomputed").fit(valid, case.y).certificate_.status == "optimal"


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize(("n", "d"), [(60, 2), (800, 4), (15_000, 10)])
def test_a_one_class_model_with_w_zero_is_refused(kernel, n, d):
    X = np.random.default_rng(0).normal(size=(n, d))
    with pytest.raises(ValueError, match=r"best w is zero.*origin"):
        OneClassSVM(kernel=kernel).fit(X)
    moved = OneClassSVM(kernel=kernel, nu=0.2).fit(np.abs(X) + 1)
    assert 0.1 < np.mean(moved.predict(np.abs(X) + 1) == -1) <= 0.2


def test_a_zero_solution_predicts_nothing():
    X = np.random.default_rng(0).normal(size=(15_000, 10))
    solution = qpsvm.OneClass(X, kernel=qpsvm.Polynomial(3, 0.1, 0)).solve(polish=False)
    assert solution.report.iterations < 5 * len(X)
    with pytest.raises(ValueError, match="best w is zero"):
        solution.predict(X)


@pytest.mark.parametrize(("n", "d"), [(3000, 1), (3000, 2), (6000, 2)])
def test_noisy_labels_leave_no_margin_after_few_steps(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y, steps = X[:, 0] + 3 * rng.normal(size=n) > 0, []

    class Counted(type(qpsvm.solvers.get_solver("auto"))):
        def solve(self, programme, request):
            answer = super().solve(programme, request)
            steps.append(answer.iterations)
            return answer

    with pytest.raises(ValueError, match="Raise nu"):
        NuSVC(solver=Counted()).fit(X, y)
    assert steps[0] < 50 * n


@pytest.mark.parametrize("kernel", [RBF(0.01), 2 * RBF(0.003), RBF(0.01) + qpsvm.Linear()], ids=str)
@pytest.mark.parametrize("n", [200, 1100])
def test_an_rbf_hard_margin_beyond_float64_is_not_called_overlap(kernel, n):
    case = sample("soft", n, 2)
    with pytest.raises(ValueError, match=r"float64.*Raise gamma.*finite C") as caught:
        SVC(C=np.inf, kernel=kernel).fit(case.X, case.y)
    assert not isinstance(caught.value, qpsvm.NotSeparableError)


def test_the_hard_margin_on_the_mixture_data(data_dir):
    table = pd.read_csv(data_dir / "esl_mixture.csv").to_numpy()
    X, y = table[:, :2], table[:, 2]
    for gamma in 0.01, 0.1:
        with pytest.raises(ValueError, match="Raise gamma"):
            qpsvm.HardMargin(X, y, RBF(gamma)).solve()
    assert qpsvm.HardMargin(X, y, RBF(10)).solve().status == "optimal"


@pytest.mark.parametrize(("n", "spread"), [(300, 1e7), (3000, 1e8)])
def test_a_timestamp_column_does_not_pass_for_a_zero_w(n, spread):
    case = sample("nu", n, 2, nu=0.6)
    X = np.column_stack((case.X, 1.7e9 + spread * np.random.default_rng(1).normal(size=n)))
    model = NuSVC(kernel="linear", nu=0.6).fit(X, case.y)
    assert model.certificate_.status == "optimal"
    assert model.coef_[0, :2] == approx(proven(case).w, abs=0.15)


def test_changing_a_checked_matrix_does_not_reach_the_problem():
    X = np.random.default_rng(0).normal(size=(60, 4))
    K = RBF(0.5)(X)
    problem = qpsvm.SoftMargin(K, X[:, 0] > 0, kernel=Precomputed())
    before = problem.solve()
    K[K < 0.2] = 0  # Now indefinite.
    assert problem.solve().objective == before.objective


def test_an_imbalance_at_rounding_level_is_charged_at_the_intercept():
    X, y = np.arange(30.0)[:, None], 1000 + 1e-3 * np.sin(np.arange(30))
    problem = qpsvm.EpsilonRegression(X, y, epsilon=0, C=1e-4, kernel=RBF(0.1))
    best = problem.solve()
    beta = best.beta.copy()
    beta[np.argmax(beta)] = np.nextafter(1e-4, 1)
    beta[np.argmin(np.abs(beta))] += 9e-15 * np.abs(beta).sum()
    near = problem.solution_at(beta, best.intercept)
    assert near.certificate.dual <= best.certificate.dual + 1e-18
