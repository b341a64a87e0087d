"""Decision values, votes, probabilities and certificates, against independent references."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import datasets, svm
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import qpsvm
from qpsvm import SVC, NuSVC
from qpsvm.estimators.pairs import Pairs
from qpsvm.estimators.probability import couple, fit_sigmoid

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
X, y = datasets.make_blobs(320, 4, centers=4, cluster_std=0.5, center_box=(-1, 1), random_state=1)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(y))


def values(model, Z):
    return getattr(model, "decision_function", model.predict)(Z)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("classes", [2, 4])
def test_attributes_match_scikit_learn(name, kernel, classes):
    rows, labels = X[y < classes] + 1, y[y < classes]
    ours, theirs = (
        getattr(library, name)(kernel=kernel, gamma=0.2, coef0=1, tol=1e-7).fit(
            rows, labels, WEIGHTS[y < classes]
        )
        for library in (qpsvm, svm)
    )
    assert_allclose(values(ours, rows), values(theirs, rows), atol=1e-3, rtol=1e-5)
    assert_allclose(values(ours, rows[:1]), values(ours, rows)[:1], atol=1e-9)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=0.05)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3, rtol=1e-5)
    assert ours.shape_fit_ == theirs.shape_fit_
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


def test_one_vs_rest_is_one_machine_for_each_class():
    model = SVC(multiclass="ovr", tol=1e-7).fit(X, y)
    reference = OneVsRestClassifier(svm.SVC(tol=1e-7)).fit(X, y)
    assert_allclose(model.decision_function(X), reference.decision_function(X), atol=1e-4)
    assert_array_equal(model.predict(X), reference.predict(X))
    assert model.alpha_.shape == (4, 320)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_small_classes_of_sparse_text(kernel):
    labels = np.concatenate(
        (np.arange(180) % 12, np.full(300, 5))
    )  # One class is too large to share.
    counts = sparse.random_array((480, 600), density=0.2, rng=0, format="csr") / 6
    counts.resize((480, 200_000))
    ours, theirs = (
        library.SVC(kernel=kernel, gamma=1, tol=1e-6, decision_function_shape="ovo").fit(
            counts, labels
        )
        for library in (qpsvm, svm)
    )
    assert_allclose(
        ours.decision_function(counts[:40]), theirs.decision_function(counts[:40]), atol=1e-4
    )
    assert_allclose(values(ours, counts[3:5]), values(theirs, counts[3:5]), atol=1e-4)
    assert qpsvm.certify(ours, counts, labels).status == ours.certificate_.status == "optimal"


@pytest.mark.parametrize(("classes", "multiclass"), [(2, "ovo"), (4, "ovo"), (4, "ovr")])
def test_predictions_a_hair_from_the_boundary_are_those_of_float64(classes, multiclass):
    model = SVC(C=10, multiclass=multiclass, decision_function_shape="ovo").fit(X, y % classes)

    def exact(Z):
        f = model.decision_function(Z)
        if f.ndim == 1 or multiclass == "ovr":
            return f > 0 if f.ndim == 1 else f.argmax(axis=1)
        first, second = np.triu_indices(classes, 1)
        return np.array([np.bincount(row).argmax() for row in np.where(f > 0, first, second)])

    near, far = X[:160].copy(), X[160:].copy()
    side = exact(near)
    for _ in range(30):
        middle = (near + far) / 2
        same = exact(middle) == side
        near[same], far[~same] = middle[same], middle[~same]
    Z = np.tile(np.vstack((near, far)), (12, 1))
    assert model.model_.expansion.estimate(Z, np.float32)[1] is not None  # float32 is in use.
    assert_array_equal(model.predict(Z), exact(Z))


@given(st.integers(2, 7), st.integers(0, 999))
def test_coupling_recovers_consistent_probabilities(k, seed):
    p, pairs = np.random.default_rng(seed).dirichlet(np.ones(k), 3), Pairs(k)
    assert_allclose(couple(p[:, pairs.first] / (p[:, pairs.first] + p[:, pairs.second]), pairs), p)


@given(st.integers(0, 999), st.sampled_from([1e-3, 1, 1e4]))
def test_the_sigmoid_minimises_platts_loss(seed, size):
    random = np.random.default_rng(seed)
    positive = np.arange(60) < 20
    f = 2 * positive + random.normal(size=60)
    target = np.where(positive, 21 / 22, 1 / 42)

    def loss(parameters):
        p = expit(-(parameters[0] * f + parameters[1]))
        return -(target @ np.log(p) + (1 - target) @ np.log1p(-p))

    found = fit_sigmoid(size * f, positive, np.ones(60)) * [size, 1]
    assert_allclose(found, minimize(loss, [0, 0]).x, atol=1e-3)


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
@pytest.mark.parametrize(("classes", "multiclass"), [(2, "ovo"), (3, "ovo"), (3, "ovr")])
def test_probabilities_are_close_to_the_true_ones(estimator, classes, multiclass):
    labels, centres = np.arange(1800) % classes, 1.5 * np.eye(3)[:classes]
    rows = centres[labels] + np.random.default_rng(0).normal(size=(1800, 3))
    truth = np.exp(rows[600:] @ centres.T)
    truth /= truth.sum(axis=1, keepdims=True)
    model = estimator(kernel="linear", probability=True, multiclass=multiclass, random_state=0)
    p = model.fit(rows[:600], labels[:600]).predict_proba(rows[600:])
    assert log_loss(labels[600:], p) < log_loss(labels[600:], truth) + 0.02


def test_probabilities_are_cross_validated():
    labels = np.random.default_rng(0).integers(2, size=len(X))
    model = SVC(gamma=50, C=100, probability=True, random_state=0).fit(X, labels)
    assert model.score(X, labels) == 1
    assert log_loss(labels, model.predict_proba(X)) > 0.4


def test_probabilities_on_a_few_rows_never_point_against_f():
    rows = np.array([[0.0], [1], [2], [3]])
    for labels in [0, 0, 1, 1], [0, 1, 1, 1], [1, 0, 1, 0]:
        model = SVC(probability=True, random_state=0).fit(rows, labels)
        p = model.predict_proba(rows)[model.decision_function(rows).argsort(), 1]
        assert (np.diff(p) >= 0).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_sigmoid_parameters_have_libsvm_signs():
    for labels in y == 0, np.minimum(y, 2):
        ours, theirs = (
            library.SVC(probability=True, random_state=0).fit(X, labels) for library in (qpsvm, svm)
        )
        assert_allclose(ours.probA_, theirs.probA_, rtol=0.25)
        assert_allclose(ours.probB_, theirs.probB_, atol=0.25)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
@pytest.mark.parametrize("library", [qpsvm, svm])
def test_certify_tells_a_good_fit_from_a_poor_one(name, kernel, library):
    rows = qpsvm.RBF(0.5)(X) if kernel == "precomputed" else X
    weights = WEIGHTS if kernel == "precomputed" else WEIGHTS * (np.arange(320) % 9 > 0)
    good, poor = (
        getattr(library, name)(kernel=kernel, gamma=0.5, tol=tol).fit(rows, y, weights)
        for tol in (1e-5, 0.5)
    )
    tight, loose = (qpsvm.certify(model, rows, y, weights, tol=1e-3) for model in (good, poor))
    assert (tight.status, loose.status) == ("optimal", "inaccurate")
    assert tight.relative_gap < 1e-4
    assert loose.dual <= tight.primal
    assert tight.dual <= loose.primal


def test_certify_trusts_nothing_stored():
    model = SVC(class_weight={0: 3}).fit(X, y)
    assert qpsvm.certify(model, X, y).dual == pytest.approx(model.certificate_.dual, rel=1e-6)
    assert qpsvm.certify(svm.SVC(class_weight={0: 3}).fit(X, y), X, y, tol=2e-3).status == "optimal"
    assert qpsvm.certify(model, X, np.roll(y, 1)).status == "inaccurate"
    model.adopt(replace(model.model_, intercepts=model.intercept_ + np.eye(6)[2] / 10))
    parts = qpsvm.certify(model, X, y).parts
    assert [part.status == "optimal" for part in parts] == [i != 2 for i in range(6)]


@pytest.mark.parametrize("library", [qpsvm, svm])
def test_certify_looks_inside_searches_and_pipelines(library):
    pipeline = make_pipeline(PCA(3, svd_solver="full"), "passthrough", library.SVC(tol=1e-5))
    search = GridSearchCV(pipeline, {"svc__C": [2]}, cv=2).fit(X, y)
    found, plain = qpsvm.certify(search, X, y, tol=1e-3), SVC(C=2).fit(PCA(3).fit_transform(X), y)
    assert found.status == "optimal"
    assert found.dual == pytest.approx(plain.certificate_.dual, rel=1e-5)


def test_certify_agrees_with_a_fit_whose_tube_has_closed():
    rows = np.random.default_rng(0).normal(size=(300, 6))
    z, weights = rows[:, 0] * rows[:, 1] + rows[:, 2], np.where(np.arange(300) == 7, 1e6, 1)
    model = qpsvm.NuSVR(gamma=1 / 6).fit(rows, z, weights)
    assert qpsvm.certify(model, rows, z, weights).status == model.certificate_.status == "optimal"


def test_certify_refuses_other_data_and_other_models():
    model = SVC().fit(X, y)
    with pytest.raises(ValueError, match="not the data"):
        qpsvm.certify(model, X[::-1], y[::-1])
    with pytest.raises(ValueError, match="fitted on"):
        qpsvm.certify(model, X[1:], y[1:])
    with pytest.raises(ValueError, match="not LinearSVC"):
        qpsvm.certify(svm.LinearSVC().fit(X, y), X, y)


@pytest.mark.parametrize("seed", range(6))
def test_certify_accepts_a_closed_tube_that_many_rows_share(seed):
    random = np.random.default_rng(seed)
    rows, targets = random.normal(size=(400, 30)), random.normal(size=400)
    model = qpsvm.NuSVR(nu=0.9, C=5, gamma=0.05).fit(rows, targets)
    assert qpsvm.certify(model, rows, targets).status == "optimal"
