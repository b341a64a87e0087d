"""Time `read_data` against bare pandas and scikit-learn's loader, at two file sizes.

Usage: python benchmarks/reading.py [MEGABYTES]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from qpsvm.io.reading import read_data

REPEATS = 3
COLUMNS = 20


def samples():
    """For each kind of file: its header, a block of rows to repeat, and the bare reader."""
    rng = np.random.default_rng(0)
    rows = [[f"{x:.6f}" for x in row] for row in rng.normal(size=(2000, COLUMNS))]
    labels = rng.choice(["-1", "+1"], len(rows))
    colours = rng.choice(["grün", "rot", "weiß"], len(rows))
    header = ",".join(f"x{j}" for j in range(COLUMNS))
    yield "CSV, regression", header + "\n", [",".join(row) for row in rows], pd.read_csv
    lines = [",".join([*row, y]) for row, y in zip(rows, labels, strict=True)]
    yield "CSV, classes", header + ",y\n", lines, pd.read_csv
    lines = [f"{colour},{line}" for colour, line in zip(colours, lines, strict=True)]
    yield "CSV, UTF-8 text", f"colour,{header},y\n", lines, pd.read_csv
    pairs = [" ".join(f"{j}:{x}" for j, x in enumerate(row, start=1)) for row in rows]
    yield "LIBSVM", "", [f"{y} {p}" for y, p in zip(labels, pairs, strict=True)], load_svmlight_file


def seconds(reader, path):
    start = time.perf_counter()
    reader(path)
    return time.perf_counter() - start


def main(megabytes):
    print(f"{'file':<16} {'MB':>5} {'bare s':>7} {'qpsvm s':>8} {'ratio':>6}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        for name, header, lines, bare in samples():
            block = "".join(line + "\n" for line in lines).encode()
            for size in (megabytes / 4, megabytes):
                path.write_bytes(header.encode() + block * max(1, round(size * 1e6 / len(block))))
                runs = [(seconds(bare, path), seconds(read_data, path)) for _ in range(REPEATS)]
                theirs, ours = np.min(runs, axis=0)
                print(f"{name:<16} {size:5.0f} {theirs:7.2f} {ours:8.2f} {ours / theirs:6.2f}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 100)
