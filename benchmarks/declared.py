"""Time declared models: at 20,000 rows beside `qpsvm.SVC`, and at 2,000 beside plain CVXPY.

Usage: python benchmarks/declared.py DATA_FOLDER [large] [small]

A time covers writing the model, declaring it and solving it to tol=1e-3. The plain script is the
same text on a Cholesky factor of K, with CVXPY's default solver. `small` takes several minutes.
"""

import argparse
import time
import tracemalloc
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from measuring import best_time, geometric_mean, print_table
from suite import Case

import qpsvm

TOL = 1e-3


@dataclass
class Data:
    """Rows with a real target t, labels y, a centred protected attribute z, and ranked pairs."""

    X: np.ndarray
    t: np.ndarray
    C: float
    gamma: float

    def __post_init__(self):
        self.y = np.where(self.t > np.median(self.t), 1.0, -1.0)
        protected = self.X[:, 1] > np.median(self.X[:, 1])
        self.z = protected - protected.mean()
        i, j = np.random.default_rng(0).integers(len(self.t), size=(2, 20 * len(self.t)))
        ordered = np.flatnonzero(self.t[i] > self.t[j])[: 3 * len(self.t)]
        self.better, self.worse = i[ordered], j[ordered]


def hinge(v, d):
    return cp.sum(cp.pos(1 - cp.multiply(d.y, v))), []


MODELS = {  # From the values v = f(X): the loss and the constraints.
    "hinge": hinge,
    "Huber": lambda v, d: (cp.sum(cp.huber(d.t - v, 0.5)) / 2, []),
    "quantile": lambda v, d: (cp.sum(cp.maximum(0.9 * (d.t - v), 0.1 * (v - d.t))), []),
    "least squares": lambda v, d: (cp.sum_squares(d.t - v) / 2, []),
    "no intercept": hinge,
    "fairness": lambda v, d: (hinge(v, d)[0], [cp.abs(d.z @ v) / len(d.z) <= 0.01]),
    "ranking": lambda v, d: (cp.sum(cp.pos(1 - v[d.better] + v[d.worse])) / 3, []),
}


def declared(name, d):
    f = qpsvm.Function(qpsvm.RBF(d.gamma), intercept=name != "no intercept")
    loss, constraints = MODELS[name](f(d.X), d)
    problem = qpsvm.declare(cp.Minimize(f.squared_norm / 2 + d.C * loss), constraints)
    return problem.solve(tol=TOL)


def plain(name, d):
    n = len(d.X)
    factor = np.linalg.cholesky(qpsvm.RBF(d.gamma).matrix(d.X, d.X) + 1e-10 * np.eye(n))
    w, v, b = cp.Variable(n), cp.Variable(n), 0 if name == "no intercept" else cp.Variable()
    loss, constraints = MODELS[name](v, d)
    objective = cp.Minimize(cp.sum_squares(w) / 2 + d.C * loss)
    problem = cp.Problem(objective, [v == factor @ w + b, *constraints])
    problem.solve()
    return problem


def data_sets(folder, rows):
    X, t = Case("cal_housing.data.gz", {}, "SVR", standardise=True, rows=rows).load(folder)
    yield "cal_housing", Data(X, t, C=10.0, gamma=0.125)
    random = np.random.default_rng(0)  # Friedman's (1991) first function.
    X = random.uniform(size=(rows, 10))
    t = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    t += 10 * X[:, 3] + 5 * X[:, 4] + random.normal(size=rows)
    yield "Friedman", Data((X - 0.5) * 12**0.5, (t - t.mean()) / t.std(), C=1.0, gamma=0.1)


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def large(folder):
    rows, ratios = [], []
    for title, d in data_sets(folder, 20_000):
        svc = best_time(lambda d=d: qpsvm.SVC(C=d.C, gamma=d.gamma, tol=TOL).fit(d.X, d.y))
        for name in MODELS:
            certificate = declared(name, d).certificate
            seconds = best_time(lambda d=d, name=name: declared(name, d))
            memory = peak_megabytes(lambda d=d, name=name: declared(name, d))
            status = f"{certificate.status}, gap {certificate.relative_gap:.0e}"
            rows.append([title, name, seconds, svc, seconds / svc, round(memory), status])
            ratios += [seconds / svc] * (name != "hinge")
    header = ["data", "model", "declared (s)", "SVC (s)", "ratio", "peak (MB)", "certificate"]
    print_table("20,000 rows", header, rows)
    print(f"\nGeometric mean of the ratios, without the hinge: {geometric_mean(ratios):.2f}")


def small(folder):
    rows = []
    title, d = next(data_sets(folder, 2000))
    for name in MODELS:
        objective = declared(name, d).objective
        seconds, started = best_time(lambda name=name: declared(name, d)), time.perf_counter()
        script = plain(name, d)
        slow, difference = time.perf_counter() - started, abs(objective / script.value - 1)
        rows.append([name, seconds, slow, round(slow / seconds), f"{difference:.0e}"])
    header = ["model", "declared (s)", "plain CVXPY (s)", "ratio", "objectives differ by"]
    print_table(f"2,000 rows of {title}", header, rows)


if __name__ == "__main__":
    sections = {"large": large, "small": small}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    arguments = parser.parse_args()
    for section in arguments.sections or sections:
        sections[section](arguments.folder)
