"""Bad input gets an error that names the cause."""

import tracemalloc

import numpy as np
import pytest
from core_support import column
from scipy.sparse import csr_array

import qpsvm
from qpsvm import EpsilonRegression, HardMargin, NuMargin, NuRegression, OneClass, SoftMargin

X, Y = column(0, 1, 2, 3), [0, 0, 1, 1]
SUPERVISED = [SoftMargin, HardMargin, NuMargin, EpsilonRegression, NuRegression]


@pytest.mark.parametrize("variant", [*SUPERVISED, lambda X, y, **rest: OneClass(X, **rest)])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"X": column(0, 1, np.nan, 3)}, "NaN at row 2, column 0"),
        ({"X": csr_array(column(0, np.inf, 2, 3))}, "infinity at row 1"),
        ({"X": [0, 1, 2, 3]}, "reshape"),
        ({"X": [["a"]] * 4}, "numbers"),
        ({"X": X * 1j}, "Complex"),
        ({"X": X[:0]}, "no rows"),
        ({"X": X[:, :0]}, "no columns"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative at row 1"),
        ({"sample_weight": [1, 1, np.inf, 1]}, "infinity at row 2"),
        ({"sample_weight": [0, 0, 0, 0]}, "weights are zero"),
        ({"sample_weight": [1, 1]}, r"shape \(4,\)"),
        ({"kernel": "rbf"}, r"qpsvm\.RBF"),
        ({"kernel": qpsvm.Precomputed()}, "square"),
        ({"X": np.triu(np.ones((4, 4))), "kernel": qpsvm.Precomputed()}, "symmetric"),
        ({"kernel": lambda A, B: np.ones((1, 1))}, "each pair of rows"),
        ({"kernel": lambda A, B: A + 0 * B.T}, "symmetric"),
        ({"kernel": lambda A, B: np.nan * A @ B.T}, "NaN"),
    ],
)
def test_bad_data(variant, changes, cause):
    with pytest.raises(ValueError, match=cause):
        variant(**{"X": X, "y": Y, **changes}).solve()


@pytest.mark.parametrize("variant", SUPERVISED)
@pytest.mark.parametrize(("y", "cause"), [([0, 1], r"shape \(4,\)"), ([0, 1, 1, np.nan], "NaN")])
def test_bad_targets(variant, y, cause):
    with pytest.raises(ValueError, match=cause):
        variant(X, y)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: SoftMargin(X, [1, 1, 1, 1]), "1 class"),
        (lambda: HardMargin(X, [0, 1, 2, 2]), "3 classes"),
        (lambda: SoftMargin(X, ["a", None, "b", "b"]), "missing labels"),
        (lambda: SoftMargin(X, Y, sample_weight=[0, 0, 1, 1]), "one class"),
        *((lambda C=C: SoftMargin(X, Y, C), "C must be") for C in (0, -1, np.nan, "1")),
        (lambda: SoftMargin(X, Y, np.inf), "HardMargin"),
        (lambda: SoftMargin(X, Y, 1e200), "at most 1e"),
        (lambda: NuRegression(X, Y, 1e99, sample_weight=100), "largest row weight"),
        (lambda: SoftMargin(X, Y, loss="log"), "loss"),
        (lambda: EpsilonRegression(X, Y, epsilon=-1), "epsilon"),
        (lambda: NuRegression(X, Y, nu=0), "nu must be"),
        (lambda: OneClass(X, nu=1.5), "nu must be"),
        (lambda: NuMargin(np.ones((100, 1)), np.arange(100) < 10), r"at most 0\.2 "),
        (lambda: SoftMargin(X, Y).with_parameters(C=-1), "C must be"),
        (lambda: SoftMargin(X, Y).with_parameters(nu=1), "no parameter 'nu'"),
        (lambda: SoftMargin(X, Y).solve().predict([[1, 2]]), "2 columns"),
        (lambda: qpsvm.RBF(-1), "gamma"),
        (lambda: qpsvm.Polynomial(2.5), "degree"),
        (lambda: qpsvm.Sigmoid(coef0=np.nan), "coef0"),
        (lambda: -1 * qpsvm.RBF(), "positive"),
    ],
)
def test_bad_settings(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"solver": "simplex"}, "Unknown solver 'simplex'.*smo"),
        ({"solver": "smo", "form": "primal"}, "no form 'primal'"),
        ({"solver": "osqp", "form": "both"}, "'dual' or 'primal'"),
        ({"tol": 0}, "tol"),
        ({"max_iter": -1}, "max_iter"),
        ({"time_limit": 0}, "time_limit"),
        ({"cache_size": -1}, "cache_size"),
        ({"start": [0, 0]}, "start"),
    ],
)
def test_bad_solve_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        SoftMargin(X, Y).solve(**options)


def test_a_problem_too_large_for_cvxpy_is_refused_before_allocating():
    rows = np.arange(5001)
    problem = SoftMargin(rows[:, None], rows % 2, kernel=qpsvm.RBF())
    SoftMargin(X, Y).solve("osqp")  # Import CVXPY first.
    tracemalloc.start()
    try:
        for attempt in problem.primal, problem.dual, lambda: problem.solve("osqp"):
            with pytest.raises(qpsvm.TooLargeError, match=r"limit 5,000.*smo"):
                attempt()
        assert tracemalloc.get_traced_memory()[1] < 20e6  # K would take 200 MB.
    finally:
        tracemalloc.stop()
