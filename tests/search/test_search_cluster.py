"""Searches and class pairs on a Dask cluster of worker processes, on the loopback interface."""

import os
import sys
import threading
from multiprocessing import forkserver
from unittest import mock

import dask
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import qpsvm
from qpsvm.backend.threads import thread_count

X, y = make_classification(450, 16, n_informative=6, n_classes=3, random_state=0)
GRID = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.003, 0.01, 0.03, 0.1]}
THREADS = thread_count()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # Workers are lost and started again. Forked from one server, they share its imports.
    forkserver.set_forkserver_preload(["distributed", "qpsvm.estimators.search.grid"])
    forkserver.ensure_running()
    with (
        mock.patch.dict(os.environ),  # Dask sets variables that later subprocesses would inherit.
        dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}),
    ):
        cluster = LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1",
            dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        )  # fmt: skip
        with cluster, Client(cluster) as client:
            yield client


def search(*steps, **options):
    pipeline = make_pipeline(*steps, StandardScaler(), qpsvm.SVC())
    return qpsvm.WarmGridSearchCV(pipeline, GRID, cv=3, error_score="raise", **options).fit(X, y)


def assert_same_scores(one, other):
    for split in range(3):
        key = f"split{split}_test_score"
        np.testing.assert_array_equal(one.cv_results_[key], other.cv_results_[key])


def dying_once(marker, call):
    """A function that ends the first worker process to call it for the `call`th time."""
    home = os.getpid()

    def perhaps_die():
        calls = marker.with_suffix(f".{os.getpid()}")
        with calls.open("a") as file:
            file.write(".")
        if os.getpid() != home and calls.stat().st_size == call:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)

    return perhaps_die


def test_threads_give_the_serial_result():
    assert_same_scores(search(n_jobs=1), search(n_jobs=2))


def test_a_users_scorer_stays_on_the_calling_thread_by_default():
    threads = set()
    search(scoring=lambda *_: threads.add(threading.current_thread()) or 0.0)
    assert threads == {threading.current_thread()}


def test_a_cluster_leaves_this_process_its_threads(client):
    assert thread_count() == THREADS


def test_a_cluster_gives_the_local_result(client):
    def scores(model, Z, labels):
        return {"score": model.score(Z, labels), "process": os.getpid()}

    local = search()
    with joblib.parallel_config(backend="dask"):
        remote, traced = search(verbose=1), search(scoring=scores, refit="score")
    assert_same_scores(local, remote)
    assert_same_scores(local, traced)
    np.testing.assert_array_equal(local.decision_function(X), remote.decision_function(X))
    used = {pid for i in range(3) for pid in traced.cv_results_[f"split{i}_test_process"]}
    assert used == set(client.run(os.getpid).values())
    heavy = client.run(lambda: {"matplotlib", "cvxpy"} & set(sys.modules))
    assert not any(heavy.values())


@pytest.mark.parametrize("stage", ["folds", "paths"])
def test_a_search_survives_a_lost_worker(client, tmp_path, stage):
    client.wait_for_workers(2, timeout=100)  # With one, joblib would keep the work here.
    die = dying_once(tmp_path / "died", 1 if stage == "folds" else 10)
    with joblib.parallel_config(backend="dask"):
        if stage == "folds":
            remote = search(FunctionTransformer(lambda Z: die() or Z))
        else:
            remote = search(scoring=lambda model, Z, labels: die() or model.score(Z, labels))
    assert (tmp_path / "died").exists()
    assert_same_scores(search(), remote)


def test_class_pairs_survive_a_lost_worker(client, tmp_path):
    client.wait_for_workers(2, timeout=100)
    rows, labels = make_classification(1200, 8, n_informative=6, n_classes=8, random_state=0)
    die, plain = dying_once(tmp_path / "died", 20), qpsvm.RBF(0.1)
    model = qpsvm.SVC(kernel=lambda A, B: die() or plain.matrix(A, B))
    local = model.fit(rows, labels).decision_function(rows)
    with joblib.parallel_config(backend="dask"):
        model.fit(rows, labels)
    assert (tmp_path / "died").exists()
    np.testing.assert_allclose(model.decision_function(rows), local, atol=1e-9)
