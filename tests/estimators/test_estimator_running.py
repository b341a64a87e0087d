"""Threads, processes, limits, interrupts and warm starts."""

import _thread
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qpsvm
from qpsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from qpsvm.backend.threads import thread_count, usable_cores
from qpsvm.estimators.model import assemble
from qpsvm.estimators.training import solve_all
from qpsvm.solvers.smo import SMO

X, y = datasets.make_blobs(3600, 5, centers=8, cluster_std=4, random_state=0)
several_cores = pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")


@pytest.fixture(scope="module")
def expected():
    return pair_values(SVC(n_jobs=1))


def pair_values(model):
    return model.set_params(decision_function_shape="ovo").fit(X, y).decision_function(X[:50])


class Recording(SMO):
    """Notes the thread that solves each problem, and how many threads it may use."""

    def __init__(self, seen):
        self.seen = seen

    def solve(self, programme, request):
        self.seen.add((threading.get_ident(), thread_count()))
        return super().solve(programme, request)


@several_cores
def test_pairs_run_side_by_side_with_one_thread_each(expected):
    seen = set()
    assert_allclose(pair_values(SVC(solver=Recording(seen), n_jobs=2)), expected, atol=5e-3)
    assert threading.get_ident() not in {thread for thread, _ in seen}
    assert {threads for _, threads in seen} == {1}


def test_a_fit_inside_a_joblib_thread_starts_no_workers_of_its_own():
    def solved_here():
        seen = set()
        SVC(solver=Recording(seen)).fit(X, y)
        return {thread for thread, _ in seen} == {threading.get_ident()}

    assert joblib.Parallel(2, prefer="threads")([joblib.delayed(solved_here)()]) == [True]


def test_pairs_in_other_processes(expected):
    with joblib.parallel_config(backend="loky"):
        assert_allclose(pair_values(SVC(n_jobs=2)), expected, atol=1e-9)


def test_pairs_under_dask(expected):
    distributed = pytest.importorskip("distributed")
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.Client(processes=False, n_workers=1, threads_per_worker=2, **local) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert_allclose(pair_values(SVC()), expected, atol=1e-9)
        assert client.cluster.scheduler.n_tasks > 1


def test_fits_and_predictions_from_several_threads(expected):
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(pair_values, [SVC(), SVC(), SVC()]):
            assert_allclose(found, expected, atol=1e-9)
        model = SVC().fit(X, y)
        assert len({labels.tobytes() for labels in pool.map(model.predict, [X] * 3)}) == 1


FRESH_PROCESS = """
import os, sys
import numpy as np
import qpsvm

X = np.random.default_rng(0).normal(size=(2000, 4))
fit = lambda: qpsvm.SVC().fit(X, X[:, 0] > X[:, 1] ** 2).predict(X)
before = fit()
assert not {"cvxpy", "matplotlib", "sklearn.svm"} & set(sys.modules)
if hasattr(os, "fork"):
    if os.fork() == 0:
        os._exit(int((fit() != before).any()))
    assert os.wait()[1] == 0
"""


def test_a_fit_loads_nothing_heavy_and_works_again_after_fork():
    subprocess.run([sys.executable, "-c", FRESH_PROCESS], check=True, timeout=300)


@several_cores
def test_ctrl_c_stops_the_pairs_that_are_running():
    class Endless(SMO):
        def __init__(self):
            self.first, self.stopped = threading.Lock(), threading.Event()

        def solve(self, programme, request):
            if self.first.acquire(blocking=False):
                _thread.interrupt_main()
            try:
                while not self.stopped.wait(0.01):
                    super().solve(programme, replace(request, max_iter=1))
            except CancelledError:
                self.stopped.set()
            raise CancelledError

    solver = Endless()
    with pytest.raises(KeyboardInterrupt):
        SVC(solver=solver, n_jobs=2).fit(X, y)
    stopped = solver.stopped.wait(60)
    solver.stopped.set()
    assert stopped


@pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("limit", [{"max_iter": 5}, {"time_limit": 1e-9}])
def test_a_fit_stopped_early_warns_and_keeps_a_model_with_its_true_status(estimator, limit):
    with pytest.warns(ConvergenceWarning, match=f"terminated early .{next(iter(limit))}="):
        model = estimator(**limit, tol=1e-6).fit(X, y % 2)
    assert model.fit_status_ == 1
    assert np.isfinite(model.predict(X[:9])).all()
    again = qpsvm.certify(model, X, y % 2)
    assert model.certificate_.status == again.status == "inaccurate"
    assert model.certificate_.dual == pytest.approx(again.dual, rel=1e-3)


@pytest.mark.parametrize("model", [SVC(), SVC(multiclass="ovr"), NuSVC(), SVR(), OneClassSVM()])
def test_a_warm_start_saves_steps_and_survives_other_data(model):
    model = clone(model).set_params(warm_start=True, gamma=0.01)
    cold = np.sum(model.fit(X[:600], y[:600]).n_iter_)
    assert np.sum(model.fit(X[:600], y[:600]).n_iter_) < cold / 10
    for rows in slice(700), slice(900, 1200):
        objective = clone(model).fit(X[rows], y[rows]).certificate_.dual
        assert model.fit(X[rows], y[rows]).certificate_.dual == pytest.approx(objective, rel=1e-4)


def test_the_stages_of_a_fit_can_share_one_gram_between_folds():
    fold, weights = np.arange(0, 900, 2), np.ones(450)
    model = SVC(gamma=0.02, tol=1e-6)
    gram = model.gram(X, qpsvm.RBF(0.02)).take(fold)
    first = solve_all(model.tasks(gram, y[fold], weights), model.run())
    tasks = model.set_params(C=3).tasks(gram, y[fold], weights)
    model.adopt(assemble(tasks, solve_all(tasks, model.run(), [m.beta for m in first])))
    direct = clone(model).fit(X[fold], y[fold])
    assert_allclose(model.dual_coef_, direct.dual_coef_, atol=1e-2)
    assert_allclose(model.intercept_, direct.intercept_, atol=1e-4)


@pytest.mark.parametrize(("labels", "shown"), [(y % 2, "(tol 0.001)"), (y % 3, "3/3 problems")])
def test_verbose_shows_the_violation(capsys, labels, shown):
    SVC(verbose=True).fit(X[:500], labels[:500])
    output = capsys.readouterr()
    assert "violation" in output.err
    assert shown in output.err
    assert not output.out


def test_meta_estimators():
    rows, labels = datasets.load_wine(return_X_y=True)
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-3, 1]}, cv=3)
    assert search.fit(rows, labels).best_params_ == {"svc__C": 1}
    rows = StandardScaler().fit_transform(rows)
    bagging = BaggingClassifier(SVC(), 30, max_samples=6, random_state=0)  # Bags miss classes.
    assert bagging.fit(rows, labels).decision_function(rows).shape == (178, 3)
    calibrated = CalibratedClassifierCV(SVC(), ensemble=False).fit(rows, labels)
    assert np.mean(calibrated.predict_proba(rows).argmax(axis=1) == labels) > 0.95
