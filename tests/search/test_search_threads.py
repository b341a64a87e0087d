"""Which threads a search uses, what its jobs inherit, and how it stops."""

import signal
import sys
import threading
import warnings

import joblib
import pytest
import sklearn
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import qpsvm
from qpsvm import WarmGridSearchCV
from qpsvm.backend.threads import thread_count
from qpsvm.problems import Problem

X, y = make_classification(80, 5, random_state=0)
GRID = {"C": [1, 10], "gamma": [0.1, 1]}
needs_threads = pytest.mark.skipif(thread_count() < 2, reason="needs two cores")


@pytest.fixture
def solving_threads(monkeypatch):
    threads, solve = set(), Problem.solve

    def recorded(*arguments, **options):
        threads.add(threading.current_thread())
        return solve(*arguments, **options)

    monkeypatch.setattr(Problem, "solve", recorded)
    return threads


@needs_threads
@pytest.mark.parametrize("scoring", [None, "f1", ["f1", "roc_auc"]])
def test_built_in_scorers_and_solvers_run_in_threads(solving_threads, scoring):
    WarmGridSearchCV(qpsvm.SVC(), GRID, scoring=scoring, refit=False).fit(X, y)
    assert solving_threads - {threading.current_thread()}


@pytest.mark.parametrize("where", ["metric", "one of several", "kernel", "transformer"])
def test_the_users_code_stays_on_the_calling_thread_by_default(where):
    threads = set()

    def noted(value):
        threads.add(threading.current_thread())
        return value

    svm = qpsvm.SVC(kernel=(lambda A, B: noted(A @ B.T)) if where == "kernel" else "rbf")
    pipeline = make_pipeline(FunctionTransformer(noted if where == "transformer" else None), svm)
    own = make_scorer(lambda truth, predicted: noted((truth == predicted).mean()))
    scoring = {"metric": own, "one of several": {"a": "f1", "b": own}}.get(where)
    WarmGridSearchCV(pipeline, {"svc__C": [1, 10]}, scoring=scoring, refit=False).fit(X, y)
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("in_grid", [False, True])
def test_a_solver_that_is_not_thread_safe_stays_on_it_always(solving_threads, in_grid, n_jobs):
    svm = qpsvm.SVC() if in_grid else qpsvm.SVC(solver="osqp")
    grid = {"C": [1, 10]} | ({"solver": ["auto", "osqp"]} if in_grid else {})
    search = WarmGridSearchCV(svm, grid, cv=2, n_jobs=n_jobs, error_score="raise").fit(X, y)
    assert solving_threads == {threading.current_thread()}
    assert search.best_estimator_.certificate_.status == "optimal"
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_search_inside_osqp(interrupted):
    script = """
import numpy as np, qpsvm
X, y = np.random.default_rng(0).normal(size=(100, 4)), np.arange(100) % 2
endless = qpsvm.Cvxpy("osqp", {"max_iter": 10**9, "eps_abs": 1e-300, "eps_rel": 1e-300})
qpsvm.WarmGridSearchCV(qpsvm.SVC(solver="osqp"), {"C": [1, 2]}, cv=2).fit(X, y)
print(flush=True)
qpsvm.WarmGridSearchCV(qpsvm.SVC(solver=endless), {"C": [1, 2]}).fit(X, y)
"""
    assert b"KeyboardInterrupt" in interrupted(script)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_jobs_have_the_callers_settings_and_warning_filters(backend):
    def scores(*_):
        try:
            warnings.warn("probe", stacklevel=1)
        except UserWarning:
            return sklearn.get_config()["working_memory"]
        return 0

    search = WarmGridSearchCV(qpsvm.SVC(), {"C": [1]}, scoring=scores, cv=2, n_jobs=2)
    warnings.filterwarnings("error", "probe")
    with sklearn.config_context(working_memory=77), joblib.parallel_config(backend):
        assert search.fit(X, y).best_score_ == 77


@needs_threads
def test_pre_dispatch_reaches_joblib(monkeypatch):
    seen, parallel = [], joblib.parallel.Parallel.__call__
    monkeypatch.setattr(
        joblib.Parallel,
        "__call__",
        lambda p, jobs: seen.append(p.pre_dispatch) or parallel(p, jobs),
    )
    WarmGridSearchCV(qpsvm.SVC(), GRID, pre_dispatch=3, refit=False).fit(X, y)
    assert set(seen) == {3}


def test_a_path_shares_the_kernel_values_of_its_test_rows():
    values = []

    def kernel(A, B):
        if A[:, 0].max() > 50 or B[:, 0].max() > 50:
            values.append(len(A) * len(B))
        return A[:, 1:] @ B[:, 1:].T

    rows = X.copy()
    rows[60:, 0] = 100  # Marks the test rows.
    split, grid = [(slice(60), slice(60, 80))], {"C": [0.01, 0.02, 0.04, 0.08]}
    search = WarmGridSearchCV(qpsvm.SVC(kernel=kernel), grid, cv=split, refit=False)
    search.set_params(scoring=["roc_auc", "f1"]).fit(rows, y)
    assert 0 < sum(values) <= 20 * 60
