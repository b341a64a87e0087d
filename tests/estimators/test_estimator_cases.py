"""Exact answers, and inputs on which other SVM libraries hang or mislead."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import scale

import qpsvm
from qpsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
IRIS = datasets.load_iris(return_X_y=True)


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize(
    ("x", "y", "C", "w", "b", "alpha", "objective"),
    [
        ((0, 2), (0, 1), np.inf, 1, -1, (0.5, 0.5), 0.5),
        ((0, 2), (0, 1), 0.5, 1, -1, (0.5, 0.5), 0.5),
        ((0, 2), (0, 1), 0.1, 0.2, -0.2, (0.1, 0.1), 0.18),
        ((0, 2), (0, 1), 1e-6, 2e-6, -2e-6, (1e-6, 1e-6), 2e-6 - 2e-12),
        ((0, 2, 3, 4), (0, 1, 0, 1), 1, 0.5, -1, (3 / 8, 1, 1, 3 / 8), 21 / 8),
        ((0, 1e-4), (0, 1), np.inf, 2e4, -1, (2e8, 2e8), 2e8),
    ],
)
@pytest.mark.parametrize("solver", ["auto", "smo", "clarabel"])
def test_exact_answers(x, y, C, w, b, alpha, objective, solver):
    model = SVC(kernel="linear", C=C, solver=solver).fit(column(*x), y)
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [w, b], rtol=1e-6)
    assert_allclose(model.alpha_, alpha, rtol=1e-6)
    assert model.certificate_.dual == pytest.approx(objective)
    assert len(model.support_) == len(x)


def test_degenerate_multipliers():
    model = SVC(kernel="linear", C=10).fit(column(-1, 1, 1, 3), [0, 1, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, 0], atol=1e-9)
    model = SVC(kernel="linear", C=10).fit([[-1, 0], [1, 0], [1, 1]], [0, 1, 1])
    assert model.alpha_[2] == 0


def test_multiclass_layout_and_signs():
    model = SVC(kernel="linear").fit(column(0, 2, 4), [0, 1, 2])
    assert_allclose(model.dual_coef_, [[1 / 2, -1 / 2, -1 / 8], [1 / 8, 1 / 2, -1 / 2]])
    assert_allclose(model.intercept_, [1, 1, 3])
    assert_allclose(model.alpha_, [[1 / 2, 1 / 2, 0], [1 / 8, 0, 1 / 8], [0, 1 / 2, 1 / 2]])
    assert [part.dual for part in model.certificate_.parts] == pytest.approx([1 / 2, 1 / 8, 1 / 2])


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_regression_inside_the_tube_is_a_constant(kernel, storage):
    model = SVR(kernel=kernel).fit(storage(column(0, 1, 2)), [1.0, 1.02, 1.1])
    assert len(model.support_) == 0
    assert_allclose(model.predict(storage(column(-5, 9, 3))), 1.05)
    assert_allclose(model.predict(storage(column(7))), 1.05)


@pytest.mark.parametrize("offset", [1e5, 1e8])
def test_a_large_offset(offset):
    X = column(-1, 1) + offset
    assert_allclose(SVC(kernel="linear").fit(X, [0, 1]).decision_function(X), [-1, 1], atol=1e-6)
    X, y = IRIS
    for model in SVC(kernel="linear"), NuSVC(gamma=0.5), SVR(kernel="linear"), NuSVR(gamma=0.5):
        method = getattr(model, "decision_function", model.predict)
        model.set_params(tol=1e-6).fit(X, y)
        near = method(X)
        model.fit(X + offset, y)
        assert_allclose(method(X + offset), near, atol=1e-4)


def test_a_large_offset_under_a_polynomial():
    X = [[1, 1e5], [2, 1e5]]
    model = SVC(kernel="poly", degree=2, gamma=0.5).fit(X, [0, 1])
    assert_allclose(model.decision_function(X), [-1, 1], atol=1e-4)


@pytest.mark.parametrize("extra", [0, 1])
def test_overlap_under_a_hard_margin_has_a_witness(extra):
    X, y = column(-9, 0, 2, 3, 4)[1 - extra :], np.array([0, 1, 2, 1, 2])[1 - extra :]
    with pytest.raises(qpsvm.NotSeparableError) as raised:
        SVC(kernel="linear", C=np.inf).fit(X, y)
    p = raised.value.weights
    assert_allclose([p[y == 1].sum(), p[y == 2].sum()], 1)
    assert_allclose(p[y == 1] @ X[y == 1], p[y == 2] @ X[y == 2])


def test_a_hard_tube():
    X = column(0, 1, 2, 3)
    model = SVR(kernel="linear", C=np.inf).fit(X, [0, 1, 2, 3])
    assert model.coef_[0, 0] == pytest.approx(2.8 / 3)
    with pytest.raises(ValueError, match="Use a finite C"):
        SVR(kernel="linear", C=np.inf).fit(X, [0, 1, 0, 1])


def test_unscaled_features_reach_the_optimum():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    hard = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert hard.certificate_.dual == pytest.approx(2.92126e8, rel=1e-4)
    assert hard.score(X, y) == 1
    X, y = datasets.load_wine(return_X_y=True)
    model = SVC(kernel="linear", C=1e3).fit(X, y == 1)
    assert model.certificate_.dual == pytest.approx(13.999418, rel=1e-6)


def test_an_id_column(data_dir):
    X, y = datasets.load_svmlight_file(str(data_dir / "odd" / "breast-cancer"))
    model = SVC(kernel="linear").fit(X, y)
    assert model.certificate_.primal == pytest.approx(44.057934, rel=1e-6)
    assert model.score(X, y) == pytest.approx(0.972, abs=5e-4)


@pytest.mark.parametrize("solver", ["auto", "smo", "osqp", "ecos", "clarabel", "active_set"])
def test_the_intercept_is_the_midpoint_from_every_solver(solver):
    X, y = IRIS
    model = SVC(kernel="linear", C=1e-3, solver=solver).fit(X[50:], y[50:])
    assert model.intercept_[0] == pytest.approx(-0.61392, abs=1e-5)


@pytest.mark.parametrize("n", [200, 400])
def test_a_flat_polynomial_with_a_large_C(n):
    random = np.random.default_rng(0)
    X = random.normal(10, 3, (n, 1))
    y = X[:, 0] + random.normal(0, 3, n) > 10
    model = SVC(kernel="poly", degree=4, gamma=1, C=100).fit(X, y)
    assert model.score(X, y) > 0.65


@pytest.mark.parametrize("estimator", [SVR, NuSVR])
def test_regression_on_columns_of_very_different_scales(estimator):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 20))
    y = X @ random.normal(size=20) + random.normal(size=500)
    X *= np.logspace(0, 4, 20)
    model = estimator(kernel="linear").fit(X, y)
    assert qpsvm.certify(model, X, y).relative_gap < 1e-6


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_huge_kernel_gives_a_finite_model_or_says_to_scale():
    X, y = IRIS
    model = SVC(kernel="poly", degree=7, gamma=4000).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.score(X, y) > 0.95
    with pytest.raises(ValueError, match=r"kernel's values reach .* Scale"):
        SVC(kernel="poly", degree=40, gamma=4000).fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_support_counts_rows_of_zero_weight(kernel):
    X = column(9, 0, 2)
    X = X @ X.T if kernel == "precomputed" else X
    model = SVC(kernel=kernel).fit(X, [0, 0, 1], sample_weight=[0, 1, 1])
    assert_array_equal(model.support_, [1, 2])
    assert_allclose(model.decision_function(X), [8, -1, 1])


@pytest.mark.parametrize("nu", [1e-6, 0.01, 0.3])
def test_one_class_outliers_are_at_most_a_share_nu(nu):
    X = np.random.default_rng(0).uniform(size=(2000, 2))
    model = OneClassSVM(nu=nu).fit(X)
    assert np.mean(model.predict(X) == -1) <= nu <= len(model.support_) / len(X)
    assert qpsvm.certify(model, X).status == "optimal"
    assert model.predict([[1.5, 0.5]])[0] == -1


def test_tiny_targets_are_fitted_as_well_as_large_ones():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.sin(X[:, 0])
    tiny = SVR(C=1e-7, epsilon=1e-8).fit(X, 1e-7 * y).predict(X)
    assert_allclose(1e7 * tiny, SVR().fit(X, y).predict(X), atol=3e-3)


def test_an_indefinite_kernel_claims_no_gap():
    X, y = datasets.load_wine(return_X_y=True)
    certificate = SVC(kernel="sigmoid").fit(scale(X), y).certificate_
    assert certificate.status == "stationary"
    assert np.isnan(certificate.gap)
    with pytest.raises(qpsvm.NotConvexError, match="smallest eigenvalue"):
        SVC(kernel="sigmoid", solver="osqp").fit(scale(X), y)


def test_an_infeasible_nu_is_refused_before_any_kernel_work():
    def kernel(X, Z):
        raise AssertionError("The kernel was called.")

    with pytest.raises(ValueError, match=r"nu is infeasible: nu must be at most 0\.2 "):
        NuSVC(kernel=kernel).fit(np.ones((100, 1)), [0] * 90 + [1] * 10)
    with pytest.raises(ValueError, match=r"nu must be at most 0\.2 "):  # The last pair limits it.
        NuSVC(kernel=kernel).fit(np.ones((120, 1)), [0] * 20 + [1] * 90 + [2] * 10)


@pytest.mark.parametrize("n", [100, 600])
def test_a_nu_that_leaves_no_margin_says_to_raise_it(n):
    X = np.random.default_rng(0).normal(size=(n, 2))
    with pytest.raises(ValueError, match="Raise nu"):
        NuSVC(kernel="linear", nu=0.05).fit(X, np.arange(n) % 2)


VARIANTS = [
    SVC(class_weight="balanced", decision_function_shape="ovo"),
    SVC(class_weight="balanced", multiclass="ovr"),
    NuSVC(nu=0.3, class_weight="balanced", decision_function_shape="ovo"),
    SVR(),
    NuSVR(),
    OneClassSVM(),
]


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("model", VARIANTS, ids=repr)
@settings(max_examples=10)
@given(seed=st.integers(0, 999), storage=st.sampled_from([np.asarray, sparse.csr_array]))
def test_integer_weights_are_repeated_rows_in_any_order(model, seed, storage):
    random = np.random.default_rng(seed)
    y = np.arange(36) % 3
    X = random.normal(size=(36, 3)) + y[:, None]
    weights = np.append([1, 1, 1], random.integers(0, 4, 33))
    weighted = values(model.set_params(tol=1e-8).fit(storage(X), y, weights), X)
    rows = random.permutation(np.repeat(np.arange(36), weights))
    assert_allclose(values(model.fit(storage(X[rows]), y[rows]), X), weighted, atol=1e-5)


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("k", "absent"), [(2, [0]), (2, [1]), (3, [0]), (4, [0, 2]), (3, [0, 1])])
def test_a_class_without_weight_stays_but_is_never_predicted(
    estimator, multiclass, kernel, k, absent
):
    X, y = datasets.make_blobs(15 * k, centers=k, random_state=0)
    weights = ~np.isin(y, absent)
    model = estimator(kernel=kernel, multiclass=multiclass, probability=True, random_state=0)
    model.set_params(**{"nu": 0.4} if estimator is NuSVC else {}).fit(X, y, weights)
    Z = np.random.default_rng(0).normal(0, 20, (300, 2))
    assert_array_equal(model.classes_, range(k))
    assert model.n_support_.shape == (k,)
    assert not np.isin(model.predict(Z), absent).any()
    assert model.decision_function(Z).shape == ((300,) if k == 2 else (300, k))
    assert not model.predict_proba(Z)[:, absent].any()
    assert_allclose(model.predict_proba(Z).sum(axis=1), 1)
    assert model.score(X, y, weights) > 0.8
    assert qpsvm.certify(model, X, y, weights).status == "optimal"
