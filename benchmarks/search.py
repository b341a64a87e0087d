"""WarmGridSearchCV beside GridSearchCV(sklearn.svm.SVC(), n_jobs=2), on the usual C-gamma grid.

    python benchmarks/search.py DATA_FOLDER [--sets svmguide1 ...] [--keep FOLDER]

Both sides search 11 x 10 cells with 5 folds, on features scaled to [-1, 1], and then refit. Each
runs a small search first, so that neither is timed starting workers or loading compiled code.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import sklearn.svm
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import minmax_scale

import qpsvm

SETS = {
    "svmguide1": "svmguide1",
    "svmguide3": "svmguide3.gz",
    "splice": "splice.gz",
    "splice.t": "splice.t.gz",
    "cod-rna": "cod-rna.zscore.gz",
}
MOST_ROWS = 3100  # A larger set is sampled.
GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
WARM_UP = {"C": GRID["C"], "gamma": [0.002, 0.125]}


def load(path):
    X, y = load_svmlight_file(path)
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_ROWS])
    return minmax_scale(X[rows].toarray(), (-1, 1)), y[rows]


def timed(search_class, estimator, X, y):
    """Wall seconds, and each cell's mean score."""
    search_class(estimator, WARM_UP, cv=2, n_jobs=2).fit(X, y)
    started = time.perf_counter()
    results = search_class(estimator, GRID, cv=5, n_jobs=2).fit(X, y).cv_results_
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "scores": results["mean_test_score"]}


def reference(X, y, kept):
    if kept is not None and kept.exists():
        return dict(np.load(kept))
    result = timed(GridSearchCV, sklearn.svm.SVC(), X, y)
    if kept is not None:
        np.savez(kept, **result)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--keep", type=Path, help="a folder to keep scikit-learn's results in")
    options = parser.parse_args()
    print("| data | shape | scikit-learn, s | qpsvm, s | ratio | best score | largest difference |")
    print("|---|---|---|---|---|---|---|")
    for name in options.sets:
        X, y = load(options.data / SETS[name])
        theirs = reference(X, y, options.keep and options.keep / f"{name}.npz")
        ours = timed(qpsvm.WarmGridSearchCV, qpsvm.SVC(), X, y)
        difference = np.abs(ours["scores"] - theirs["scores"]).max()
        print(
            f"| {name} | {X.shape[0]:,} x {X.shape[1]} | {theirs['seconds']:.1f} "
            f"| {ours['seconds']:.2f} | {theirs['seconds'] / ours['seconds']:.1f} "
            f"| {ours['scores'].max():.4f} | {difference:.5f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
