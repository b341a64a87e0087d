"""Timing and printing, for the benchmarks."""

import importlib
import statistics
import sys
import time

import numpy as np

PEERS = {"scikit-learn": "sklearn.svm", "oneDAL": "sklearnex.svm"}


def peer_modules(names):
    """Those of the named peers that are installed."""
    found = {}
    for name in names:
        try:
            found[name] = importlib.import_module(PEERS[name])
        except ImportError:
            print(f"{name} is not installed, and is skipped.", file=sys.stderr)
    return found


def best_time(work, most=3, budget=5.0):
    """The best of up to `most` runs. No run starts after `budget` seconds."""
    time.sleep(0.2)  # Lets another library's idle threads stop spinning.
    times = []
    while len(times) < most and sum(times) < budget:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def product_rate():
    """The machine's float32 matrix-product rate on all cores, in flop/s."""
    matrix = np.ones((3000, 3000), np.float32)
    other = matrix.copy()
    return 2 * len(matrix) ** 3 / best_time(lambda: matrix @ other)


def geometric_mean(values):
    return statistics.geometric_mean(list(values))


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in header, ["---"] * len(header), *rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|", flush=True)
