"""Every kind of input that the estimators take, and the errors for those they do not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import cross_val_score

import qpsvm
from qpsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
X, y = datasets.load_iris(return_X_y=True)
X = (10 * X).round()


def values(model, Z):
    return getattr(model, "decision_function", model.predict)(Z)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.uint8,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.coo_array,
        sparse.csc_matrix,
        lambda X: X.astype(object),
        lambda X: X.repeat(2, axis=1)[:, ::2],
    ],
)
def test_any_container_gives_the_same_model(estimator, convert):
    expected = values(estimator().fit(X, y), X)
    assert_allclose(values(estimator().fit(convert(X), y), convert(X)), expected, atol=1e-9)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_csr_with_unsorted_int64_indices_is_neither_changed_nor_densified(estimator, kernel):
    random = np.random.default_rng(0)
    labels = np.arange(240) % 3
    narrow = random.uniform(1, 2, (240, 12)) * (random.uniform(size=(240, 12)) < 0.5)
    narrow[:, 0] += 2 * labels
    stored = sparse.csr_array(narrow)
    indices = (11 - stored.indices.astype(np.int64)) * 100_000  # Dense, this would be 2 GB.
    wide = sparse.csr_array((stored.data, indices, stored.indptr.astype(np.int64)))
    before = wide.data.copy(), wide.indices.copy()
    model = estimator(kernel=kernel, gamma=0.1, tol=1e-7)
    assert_allclose(
        values(model.fit(wide, labels), wide), values(model.fit(narrow, labels), narrow), atol=1e-4
    )
    assert_array_equal(wide.data, before[0])
    assert_array_equal(wide.indices, before[1])


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("density", [0.05, 0.9])
def test_one_sparse_row_gets_the_value_that_it_has_in_a_batch(kernel, density):
    Z = sparse.random_array((300, 400), density=density, rng=0, format="csr")
    model = SVR(kernel=kernel, gamma=0.01, coef0=0.5).fit(Z, np.arange(300) % 5)
    for row in Z[7:8], Z[7:8].toarray():
        assert_allclose(model.predict(row), model.predict(Z)[7:8])


def test_gamma_scale_is_the_same_for_large_sparse_and_dense_data():
    Z = sparse.random_array((300, 400), density=0.05, rng=0, format="csr")
    expected = 1 / (400 * Z.toarray().var())
    for rows in Z, Z.toarray():
        assert OneClassSVM().fit(rows).model_.kernel.gamma == pytest.approx(expected, rel=1e-11)
    assert OneClassSVM().fit(np.full((7, 3), 0.1)).model_.kernel.gamma == 1


def test_feature_names_are_kept_and_checked():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = SVC().fit(frame, pd.Series(y).map({0: "x", 1: "y", 2: "z"}))
    assert list(model.feature_names_in_) == list("abcd")
    assert model.predict(frame[:1])[0] == "x"
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("bacd")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_kernel_objects_callables_and_matrices_agree(estimator):
    kernel, Z = qpsvm.RBF(0.01) + 1e-3 * qpsvm.Linear(), X[::7] + 1
    expected = values(estimator(tol=1e-8, kernel=kernel).fit(X, y), Z)
    function = estimator(tol=1e-8, kernel=lambda A, B: kernel(A, B)).fit(X, y)
    assert_allclose(values(function, Z), expected, atol=1e-5)
    for name in "precomputed", qpsvm.Precomputed():
        matrix = estimator(tol=1e-8, kernel=name).fit(kernel(X), y)
        assert_allclose(values(matrix, kernel(Z, X)), expected, atol=1e-5)


def test_cross_validation_slices_a_precomputed_matrix():
    expected = cross_val_score(SVC(kernel="linear"), X, y)
    assert_allclose(cross_val_score(SVC(kernel=qpsvm.Precomputed()), X @ X.T, y), expected)


class LetterKernel:
    """The dot product of letter counts. It records what it is asked."""

    def __init__(self):
        self.calls = []

    def __call__(self, A, B):
        self.calls.append((A, B))
        a, b = (np.array([[word.count(c) for c in "abc"] for word in words]) for words in (A, B))
        return a @ b.T


def test_a_kernel_on_strings_sees_blocks_and_predicts_from_support_vectors():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abc"), 15)) for _ in range(700)]
    labels = [word.count("a") > word.count("b") for word in words]
    kernel = LetterKernel()
    model = SVC(kernel=kernel, C=10).fit(words, labels)
    assert max(len(A) * len(B) for A, B in kernel.calls) < 700**2
    kernel.calls.clear()
    assert_array_equal(model.predict(["aaab", "abbb"]), [True, False])
    assert [word for _, B in kernel.calls for word in B] == [words[i] for i in model.support_]
    assert qpsvm.certify(model, words, labels).status == "optimal"


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_pickle_holds_the_support_vectors_and_no_other_row(estimator, kernel):
    rows = X + np.random.default_rng(0).uniform(size=X.shape)
    model = estimator(kernel=kernel).fit(rows, y)
    expected, stored = values(model, rows), pickle.dumps(model)
    assert {i for i, row in enumerate(rows) if row.tobytes() in stored} == set(model.support_)
    assert_array_equal(values(pickle.loads(stored), rows), expected)


def spoiled(value):
    copy = X.copy()
    copy[3, 1] = value
    return copy


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        (X, np.arange(150) - 1, "negative at row 0"),
        (X, np.full(150, np.inf), "sample_weight contains NaN or infinity"),
        (X, np.zeros(150), "all samples have zero"),
        (X, np.ones(3), "sample_weight must have shape"),
        (spoiled(np.nan), None, "NaN at row 3, column 1"),
        (sparse.csr_array(spoiled(np.inf)), None, "infinity at row 3, column 1"),
        (spoiled(1e200), None, "Scale"),
        (X[:0], None, "0 sample"),
        (X[:, 0], None, "Expected 2D array"),
    ],
)
def test_bad_data_is_refused_with_its_cause(estimator, rows, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(rows, y, weights)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (SVC(), np.zeros(150), "got 1 class"),
        (SVC(), np.where(y, y, np.nan), "y contains NaN"),
        (SVR(), np.where(y, y, np.nan), "y contains NaN"),
        (SVC(), y + 0.5, "Unknown label type"),
        (SVC(), np.where(y, "a", None), "missing labels"),
        (SVC(), y[1:], "inconsistent numbers of samples"),
        (SVC(class_weight={0: -1}), y, "class_weight must be finite"),
        (SVC(class_weight={7: 2}), y, "not in class_weight"),
        (SVC(C=0), y, "The 'C' parameter of SVC must be"),
        (SVC(C=np.nan), y, "The 'C' parameter"),
        (NuSVR(C=np.inf), y, "C must be a number, finite"),
        (SVC(kernel="RBF"), y, "The 'kernel' parameter"),
        (SVC(gamma="big"), y, "The 'gamma' parameter"),
        (SVC(multiclass="all"), y, "The 'multiclass' parameter"),
        (SVC(solver="fastest"), y, "Unknown solver"),
        (SVC(n_jobs=0), y, "The 'n_jobs' parameter"),
    ],
)
def test_bad_targets_and_parameters_are_refused_with_their_cause(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, labels)


def test_thousands_of_classes_are_refused_at_once():
    with pytest.raises(ValueError, match="3000 classes"):
        SVC().fit(np.arange(3000.0)[:, None], np.arange(3000))


def test_an_asymmetric_precomputed_matrix_is_refused():
    K = X @ X.T
    K[5, 9] *= 1.1
    with pytest.raises(ValueError, match="must be symmetric"):
        SVC(kernel="precomputed").fit(K, y)
