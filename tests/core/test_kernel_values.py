"""Kernel functions and the engine that evaluates them, against plain NumPy."""

import re

import numpy as np
import pytest
from core_support import standardised
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx
from scipy.sparse import csr_array
from sklearn.datasets import load_wine
from sklearn.metrics.pairwise import rbf_kernel

import qpsvm
from qpsvm import RBF, Linear, Polynomial, Sigmoid
from qpsvm.kernels.cache import CachedGram
from qpsvm.kernels.cholesky import full_factor, pivoted_cholesky
from qpsvm.kernels.expansion import Expansion
from qpsvm.kernels.gram import Gram


def rbf(X, Z):
    return np.exp(-0.05 * ((X[:, None] - Z) ** 2).sum(axis=2))


FORMULAS = {
    "linear": (Linear(), lambda X, Z: X @ Z.T),
    "textbook": (Polynomial(degree=2), lambda X, Z: (1 + X @ Z.T) ** 2),
    "polynomial": (Polynomial(5, 0.1, -0.5), lambda X, Z: (0.1 * X @ Z.T - 0.5) ** 5),
    "rbf": (RBF(0.05), rbf),
    "sigmoid": (Sigmoid(0.2, -1), lambda X, Z: np.tanh(0.2 * X @ Z.T - 1)),
    "combined": (2 * RBF(0.05) + Linear() * RBF(0.05), lambda X, Z: rbf(X, Z) * (2 + X @ Z.T)),
}


def rows(n, d, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) * (rng.random((n, d)) < density)


def close(found, expected, precision, size):
    assert_allclose(found, expected, rtol=0, atol=200 * np.finfo(precision).eps * size)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("left", [np.array, csr_array])
@pytest.mark.parametrize("right", [np.array, csr_array])
def test_formulas(name, left, right):
    (kernel, formula), X, Z = FORMULAS[name], rows(9, 6, 0.5), rows(4, 6, 0.5, seed=1)
    assert_allclose(kernel(left(X), right(Z)), formula(X, Z), atol=1e-13)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "d", "density", "storage"),
    [
        (1, 1, 1, np.array),
        (67, 3, 1, np.array),
        (131, 70, 1, np.asfortranarray),
        (530, 9, 0.3, csr_array),
        (150, 400, 0.02, csr_array),
        (150, 400, 0.02, np.array),
    ],
)
def test_the_engine(name, precision, n, d, density, storage):
    (kernel, formula), X, rng = FORMULAS[name], rows(n, d, density), np.random.default_rng(1)
    K, gram = formula(X, X), Gram(kernel, storage(X))
    size = np.abs(K).max()
    i, j = rng.integers(n, size=n + 2), rng.integers(n, size=n // 2 + 1)
    weights = rng.normal(size=len(j))
    close(gram.diagonal(), K.diagonal(), np.float64, size)
    if np.isinf(gram.rounding(precision)).any():
        precision = np.float64  # As solvers do.
    block = gram.block(i, j, precision)
    close(block, K[i][:, j], precision, size)
    assert (np.abs(block - K[i][:, j]) <= gram.rounding(precision)[i, None] + 2e-15 * size).all()
    size *= np.linalg.norm(weights)
    close(gram.product(i, j, weights, precision), K[i][:, j] @ weights, precision, size)
    close(
        gram.take(j).block(np.arange(len(j)), np.array([0])), K[j][:, j[:1]], np.float64, size + 1
    )

    Z = rows(37, d, density, seed=2)
    expansion = Expansion(kernel, kernel.accept(storage(X[j])), weights[None])
    for new in Z, csr_array(Z):
        expected = formula(Z, X[j]) @ weights
        found = expansion(new)[:, 0]
        close(found, expected, np.float64, size + np.abs(expected).max())


@given(st.integers(1, 70), st.integers(1, 40), st.floats(-8, 3), st.sampled_from([0, 1e3, 1e7]))
def test_rbf_at_any_width_and_offset(n, d, log_gamma, offset):
    X, every = rows(n, d) + offset, np.arange(n)
    expected = np.exp(-(10**log_gamma) * ((X[:, None] - X) ** 2).sum(axis=2))
    for data in X, csr_array(X):
        assert_allclose(Gram(RBF(10**log_gamma), data).block(every, every), expected, atol=1e-10)


def test_untidy_sparse_input_is_accepted_and_left_alone():
    indices, starts = np.array([2, 0, 0, 1, 2, 1], np.int64), np.array([0, 3, 4, 6], np.int64)
    X = csr_array((np.arange(1.0, 7), indices, starts), shape=(3, 3))
    solution = qpsvm.SoftMargin(X, [0, 1, 1], kernel=RBF(0.1)).solve()
    expected = qpsvm.SoftMargin(X.toarray(), [0, 1, 1], kernel=RBF(0.1)).solve()
    assert solution.decision_function(X) == approx(expected.decision_function(X.toarray()))
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 0, 1, 2, 1], [1, 2, 3, 4, 5, 6])


def test_a_callable_on_strings_predicts_from_support_vectors_only():
    seen = set()

    def shared_letters(A, B):
        seen.update(A, B)
        return [[sum(a.count(c) * b.count(c) for c in "ab") for b in B] for a in A]

    words = ["a", "aaa", "aaaab", "b", "bbb", "abbbb"]
    solution = qpsvm.HardMargin(words, [0, 0, 0, 1, 1, 1], shared_letters).solve()
    seen.clear()
    assert solution.decision_function(["aab", "bb"]) == approx([-1, 2])
    assert seen == {"aab", "bb", "a", "b"}


@pytest.fixture(scope="module")
def wine():
    X, y = load_wine(return_X_y=True)
    return standardised(X), y == 1


@pytest.mark.parametrize("kernel", [Sigmoid(1 / 13), Polynomial(2, 1, -5), Sigmoid() + RBF()])
def test_an_indefinite_kernel_gets_no_claim_of_optimality(wine, kernel):
    problem = qpsvm.SoftMargin(*wine, kernel=kernel)
    for solver in "smo", "auto":
        certificate = problem.solve(solver).certificate
        assert (certificate.status, certificate.mercer) == ("stationary", "no")
        assert np.isnan(certificate.gap)
    smallest = f"smallest eigenvalue {np.linalg.eigvalsh(kernel(wine[0]))[0]:.3g}"
    for attempt in (
        problem.primal,
        problem.dual,
        lambda: problem.solve("ecos"),
        lambda: problem.solve("active_set"),
        qpsvm.HardMargin(*wine, kernel).solve,
        problem.with_parameters(loss="squared_hinge").solve,
    ):
        with pytest.raises(qpsvm.NotConvexError, match=re.escape(smallest)):
            attempt()


def test_repair_on_request(wine):
    K = Sigmoid(1 / 13)(wine[0])
    repaired = qpsvm.clip_spectrum(K)
    assert np.linalg.eigvalsh(repaired) == approx(np.maximum(np.linalg.eigvalsh(K), 0), abs=1e-10)
    certificate = qpsvm.SoftMargin(repaired, wine[1], 1, qpsvm.Precomputed()).solve().certificate
    assert (certificate.status, certificate.mercer) == ("optimal", "matrix")


def test_a_sample_of_a_large_matrix_proves_nothing():
    X = rows(2100, 2)
    assert Gram(RBF() * Linear(), X, checked_rows=2000).mercer.evidence == "theory"
    meant_to_be_valid = Gram(lambda A, B: A @ B.T, X, checked_rows=2000).mercer
    assert (meant_to_be_valid.holds, meant_to_be_valid.evidence) == (False, "unchecked")
    assert not meant_to_be_valid.fails()
    assert (meant_to_be_valid.holds, meant_to_be_valid.evidence) == (True, "matrix")
    assert not Gram(2 * Sigmoid(1e-9) + Linear(), X, checked_rows=2000).mercer.holds


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.3), qpsvm.Sigmoid(2.0)], ids=str)
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_a_stored_view_reads_the_same_matrix(kernel, precision):
    X, rows = np.random.default_rng(0).normal(size=(30, 3)), np.array([17, 3, 29, 8, 0])
    K, at = kernel(X[rows]), np.array([4, 1, 2])
    gram = CachedGram.whole(Gram(kernel, X).take(rows), K).take(at)
    every, expected = np.arange(3), K[np.ix_(at, at)]
    error = gram.rounding(precision)[:, None]
    assert (np.abs(gram.block(every, every, precision) - expected) <= error).all()
    assert gram.product(every, every, np.ones(3), precision) == pytest.approx(expected.sum(1), 1e-5)
    assert gram.diagonal() == pytest.approx(expected.diagonal())
    assert gram.mercer.evidence == Gram(kernel, X).mercer.evidence


@pytest.mark.parametrize("storage", [np.array, csr_array])
@pytest.mark.parametrize(("far", "value"), [(1, 0.0), (5, 1e12), (200, 0.0), (200, 1.7e9)])
def test_rows_far_from_the_rest_keep_the_compiled_loop_and_their_digits(storage, far, value):
    X, every, rng = rows(600, 100, 0.05), np.arange(600), np.random.default_rng(1)
    X[:, 7] = rng.integers(2000, 2020, 600)
    X[:far, 7] = value
    K = np.exp(-0.05 * np.array([((X - x) ** 2).sum(axis=1) for x in X]))
    gram, weights = Gram(RBF(0.05), storage(X)), rng.normal(size=600)
    assert gram.seconds_per_value < Gram(RBF(0.05).matrix, X).seconds_per_value / 5
    for precision in np.float32, np.float64:
        errors = gram.rounding(precision)
        if np.isfinite(errors).all():
            assert (np.abs(gram.block(every, every, precision) - K) <= errors[:, None]).all()
            found = gram.product(every, every, weights, precision)
            assert (np.abs(found - K @ weights) <= 100 * errors).all()
    assert_allclose(gram.block(every, every), K, atol=1e-13)
    expansion = Expansion(RBF(0.05), storage(X), weights[None])
    for new in slice(2), slice(None):
        assert_allclose(expansion(storage(X[new]))[:, 0], K[new] @ weights, atol=1e-12)
    assert_allclose(RBF(0.05)(storage(X)), K, atol=1e-13)
    y = X[:, :7].sum(axis=1) > 0
    assert qpsvm.SoftMargin(storage(X), y, kernel=RBF(0.05)).solve().status == "optimal"


@given(st.integers(1, 300), st.integers(1, 4), st.floats(-3, 1))
def test_the_pivoted_cholesky_factor(n, d, log_gamma):
    X, kernel = rows(n, d), RBF(10**log_gamma)
    L, pivots = full_factor(Gram(kernel, X))
    assert_allclose(L @ L.T, kernel(X), atol=1e-12)
    assert_allclose(np.triu(L[pivots], 1), 0, atol=1e-7)
    assert pivoted_cholesky(Gram(kernel, X), len(pivots) - 1) is None


@pytest.mark.parametrize("density", [1.0, 0.02])
def test_a_product_that_uses_symmetry(density):
    random = np.random.default_rng(0)
    X = random.normal(size=(3001, 300 if density < 1 else 5))
    X = csr_array(X * (random.random(X.shape) < density)) if density < 1 else X
    rows, columns = random.permutation(3001)[:2800], random.integers(3001, size=4000)
    weights = random.normal(size=4000)
    found = Gram(RBF(0.1), X).product(rows, columns, weights)
    expected = rbf_kernel(X[rows], X[columns], gamma=0.1) @ weights
    assert_allclose(found, expected, atol=1e-11)
