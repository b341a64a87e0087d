"""The process around a fit: the compiler's cache, limits on threads, and signal handlers."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from sklearn.datasets import load_digits

import qpsvm
from qpsvm.backend import tiles
from qpsvm.backend.threads import spread, usable_cores

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")
several_cores = pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
GATHER = """
import numpy as np
from qpsvm.backend.matrices import gather
out, at = np.empty((1, 1)), np.array([0])
gather(np.array([[1.0, 2.0]]), at, at, out)
print(out.item())
"""


def python(script, folder=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=os.environ | environment,
        capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.strip(), "compiling" in done.stderr


def test_a_change_to_the_vector_code_alone_is_compiled(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(qpsvm.__file__).parent, tmp_path / "qpsvm", ignore=ignored)
    assert python(GATHER, tmp_path) == ("1.0", True)
    assert python(GATHER, tmp_path) == ("1.0", False)
    simd = tmp_path / "qpsvm" / "backend" / "simd.py"
    shifted = "builder.gep(array.data, [builder.add(at, at.type(1))])"
    simd.write_text(simd.read_text().replace("builder.gep(array.data, [at])", shifted))
    assert python(GATHER, tmp_path) == ("2.0", True)


def test_a_damaged_cache_is_mended(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    python(GATHER, **cache)
    for pattern, share in ("*.nbi", 0), ("*.nbi", 0.5), ("*.nbc", 0), ("*.nbc", 0.5):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
        assert python(GATHER, **cache) == ("1.0", True)
    assert python(GATHER, **cache) == ("1.0", False)


@posix
def test_a_full_disk_under_the_cache(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))" + GATHER
    assert python(full, **cache) == ("1.0", True)
    python(GATHER, **cache)
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert python(full, **cache) == ("1.0", True)


def threads_used(**settings):
    """The threads that compute kernel values in some fits and predictions."""
    X, seen, sweep = np.random.default_rng(0).normal(size=(5000, 40)), set(), tiles.sweep

    def spy(*arguments):
        seen.add(threading.get_ident())
        sweep(*arguments)

    tiles.sweep = spy
    try:
        for y in X[:, 0] > 0, np.digitize(X[:, 0], [-1, -0.3, 0.3, 1]):
            qpsvm.SVC(**settings).fit(X, y).predict(X)
    finally:
        tiles.sweep = sweep
    return len(seen)


@several_cores
def test_limits_on_threads_are_obeyed():
    assert threads_used() > 1
    assert threads_used(n_jobs=1) == 1
    with threadpoolctl.threadpool_limits(1):
        assert threads_used() == 1
        assert threads_used(n_jobs=2) > 1


@several_cores
def test_omp_num_threads_is_obeyed():
    script = f"""
import os, runpy, scipy.linalg, sklearn  # Their pools start without the limit.
os.environ["OMP_NUM_THREADS"] = "1"
used = runpy.run_path({__file__!r})["threads_used"]
print(used(), used(n_jobs=-1), used(n_jobs=2) > 1)
"""
    assert python(script)[0] == "1 1 True"


@several_cores
def test_loading_cvxpys_solvers_first_sets_no_limit():
    script = f"""
import runpy, cvxpy
cvxpy.installed_solvers()
print(runpy.run_path({__file__!r})["threads_used"]() > 1)
"""
    assert python(script)[0] == "True"


@several_cores
def test_blas_gets_its_threads_back_whichever_thread_ends_last():
    script = """
import threading
from qpsvm.backend.threads import limit_blas, thread_count
before, inside, leave = thread_count(), threading.Event(), threading.Event()
worker = threading.Thread(target=limit_blas(1)(lambda: (inside.set(), leave.wait())))
with limit_blas(1):
    worker.start()
    inside.wait()
leave.set()
worker.join()
print(thread_count() == before)
"""
    assert python(script)[0] == "True"


@several_cores
def test_n_jobs_also_limits_blas_and_only_for_the_call():
    def blas():
        return {
            p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"
        }

    X, seen = np.random.default_rng(0).normal(size=(50, 2)), set()
    qpsvm.SVC().fit(X, X[:, 0] > 0)
    before = blas()
    qpsvm.SVC(kernel=lambda A, B: seen.update(blas()) or A @ B.T, n_jobs=1).fit(X, X[:, 0] > 0)
    assert seen == {1} and blas() == before


@several_cores
def test_a_dask_task_has_one_thread():
    distributed = pytest.importorskip("distributed")
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, threads_per_worker=1, **local) as client:
        assert client.submit(threads_used).result() == 1


@pytest.mark.parametrize("first", ["import qpsvm", "from qpsvm import SVC; fit()"])
def test_a_thread_fits_after_the_main_thread_has_returned(first):
    script = f"""
import threading, numpy as np
def fit():
    import qpsvm
    X = np.random.default_rng(0).normal(size=(5000, 10))
    labels = X[:, 0] > 0, np.digitize(X[:, 0], [-1, -0.3, 0.3, 1])
    return [qpsvm.SVC().fit(X, y).score(X, y) > 0.9 for y in labels]
def later():
    threading.main_thread().join()
    print(fit())
{first}
threading.Thread(target=later).start()
"""
    assert python(script)[0] == "[True, True]"


def test_each_piece_of_work_runs_once():
    interval, done = sys.getswitchinterval(), []
    sys.setswitchinterval(1e-6)
    try:
        spread(lambda first, last: done.extend(range(first, last)), 20_000, seconds=1000.0)
    finally:
        sys.setswitchinterval(interval)
    assert Counter(done) == Counter(range(20_000))


@pytest.mark.parametrize("solver", ["osqp", "ecos", "scs", qpsvm.Chunking()], ids=str)
def test_ctrl_c_works_after_solvers_that_catch_it_themselves(solver):
    X, y = load_digits(n_class=5, return_X_y=True)
    fit = lambda _: qpsvm.SVC(solver=solver).fit(X[:300], y[:300])  # noqa: E731
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fit, range(2)))
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
