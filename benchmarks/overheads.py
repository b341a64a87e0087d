"""The sections of speed.py on small fits, start-up, memory, threads and the three interfaces."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import suite
from measuring import best_time, print_table
from sklearn import datasets, svm

import qpsvm

FIRST_FIT = """
import numpy as np
from {} import SVC
X = np.random.default_rng(0).normal(size=({}, 10))
SVC().fit(X, X[:, 0] * X[:, 1] > 0).predict(X)
"""
LARGE_FIT = """
import json, time, numpy as np, qpsvm
X, y = np.load("X.npy"), np.load("y.npy")
qpsvm.SVC(**{0}).fit(X[:5000], y[:5000])
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
interpreter = peak() - X.nbytes / 2**20
started = time.perf_counter()
model = qpsvm.SVC(**{0}).fit(X, y)
seconds, used = time.perf_counter() - started, peak()
allowed = 3 * X.nbytes / 2**20 + model.cache_size + interpreter
status = qpsvm.certify(model, X, y).status
print(json.dumps([seconds, len(model.support_), status, round(used), round(allowed)]))
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, **options)


def small(folder, peers):
    """Small fits, and predicting one row."""
    iris, cancer = datasets.load_iris(return_X_y=True), datasets.load_breast_cancer(return_X_y=True)
    magic, usps = suite.TRAINING[0], suite.TRAINING[9]
    rows = []
    for name, (X, y), settings in [
        ("iris", iris, {}),
        ("breast cancer", cancer, {}),
        ("magic04", magic.load(folder), magic.settings),
        ("usps", usps.load(folder), usps.settings),
    ]:
        models = [module.SVC(**settings).fit(X, y) for module in (qpsvm, svm)]
        works = {"predict one row": [partial(model.predict, X[:1]) for model in models]}
        if len(y) < 1000:
            works["fit"] = [partial(model.fit, X, y) for model in models]
        for what, pair in works.items():
            ours, theirs = (1e3 * best_time(work, most=200) for work in pair)
            rows.append([f"{name}, {what}", ours, theirs, ours / theirs])
    print_table("Small jobs, milliseconds", ["job", "qpsvm", "scikit-learn", "time ratio"], rows)


def start(folder, peers):
    """A new process, with and without compiled code on disk."""
    rows = []
    for n in 150, 5000:
        with tempfile.TemporaryDirectory() as cache:
            run = partial(python, "-c", env={**os.environ, "NUMBA_CACHE_DIR": cache})
            first = best_time(partial(run, FIRST_FIT.format("qpsvm", n)), most=1)
            ours, theirs = (
                best_time(partial(run, FIRST_FIT.format(name, n)), most=5)
                for name in ("qpsvm", "sklearn.svm")
            )
        rows.append([n, first - ours, ours, theirs, ours / theirs])
    header = ["rows", "compiling, once", "qpsvm", "scikit-learn", "time ratio"]
    print_table("Import, fit and predict in a new process, seconds", header, rows)


def scale(folder, peers):
    """Time and peak memory, each in a process of its own. Needs Linux."""
    rows = []
    for name, settings in ("half_million", {"gamma": 0.05}), ("million", {"kernel": "linear"}):
        X, y = suite.GENERATED[name]()
        with tempfile.TemporaryDirectory() as place:
            np.save(Path(place, "X.npy"), X)
            np.save(Path(place, "y.npy"), y)
            found = json.loads(python("-c", LARGE_FIT.format(settings), cwd=place).stdout)
        rows.append([f"{len(y):,} x {X.shape[1]}, {settings}", *found])
    header = ["case", "seconds", "support vectors", "status", "peak MB", "allowed MB"]
    print_table("Scale", header, rows)


def threads(folder, peers):
    rows = []
    for case in [*suite.TRAINING[2:6], suite.TRAINING[11], *suite.WIDE]:
        X, y = case.load(folder)
        models = [getattr(qpsvm, case.estimator)(n_jobs=n, **case.settings) for n in (1, 2)]
        one, two = (best_time(partial(model.fit, X, y), budget=10) for model in models)
        method = "predict" if case.estimator == "SVR" else "decision_function"
        first, second = (getattr(model, method)(X[:2000]) for model in models)
        rows.append([case.name, one, two, one / two, f"{np.abs(first - second).max():.1e}"])
    header = ["case", "one thread", "two", "times faster", "largest difference in f"]
    print_table("Threads, seconds", header, rows)


def interfaces(folder, peers):
    """The same fit and prediction through each interface. The commands read files, and start."""
    rows = []
    for case in suite.Case("heart_scale", {"C": 1, "gamma": 0.1}), suite.HELD_BACK[0]:
        (X, y), file = case.load(folder), str(Path(folder, case.file))
        C, gamma = case.settings["C"], case.settings["gamma"]
        model, problem = qpsvm.SVC(C=C, gamma=gamma), qpsvm.SoftMargin(X, y, C, qpsvm.RBF(gamma))
        with tempfile.TemporaryDirectory() as place:
            command = partial(python, "-m", "qpsvm", cwd=place)
            options = "-o", "model.npz", "--no-scale", "-C", str(C), "--gamma", str(gamma)
            works = [
                partial(model.fit, X, y),
                partial(problem.solve, tol=1e-3, polish=False),
                problem.solve,
                partial(command, "train", file, *options),
                partial(model.predict, X),
                partial(problem.solve(tol=1e-3, polish=False).predict, X),
                partial(command, "predict", "model.npz", file),
            ]
            rows.append([f"{case.file}, {len(y)} rows", *map(best_time, works)])
    header = ["data", "fit", "solve at 1e-3", "solve()", "train", "predict", "solution.predict"]
    print_table("Interfaces, seconds", [*header, "predict command"], rows)
