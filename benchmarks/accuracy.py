"""How often each form and solver reaches a relative gap of 1e-8 on real data.

    python benchmarks/accuracy.py DATA_FOLDER

Each set is cut to 200 rows, and solved raw and standardised, with the linear and RBF kernels, for
C from 0.01 to 100. Gaps and claims are recomputed by `independent.audit`. The exit status is
non-zero if under 95% of the runs reach the gap, or if any says "optimal" falsely.
"""

import argparse
import itertools
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from independent import Case, audit
from sklearn.datasets import load_svmlight_file

import qpsvm

SETS = (
    "heart_scale", "odd/breast-cancer", "svmguide1", "svmguide3.gz", "splice.gz", "a9a.gz",
    "ijcnn1.gz", "phishing.gz", "mushrooms.gz", "cod-rna.zscore.gz", "pendigits.gz", "svmguide2",
)  # fmt: skip
ROUTES = (
    *itertools.product(("osqp", "ecos", "clarabel"), ("primal", "dual")),
    ("smo", "dual"),
    ("auto", "dual"),
)
COLUMNS = ("runs", "reached", "before polish", "no answer", "false optimal")
GAP, TOL = 1e-8, 1e-6


def cases(path, rows):
    """The soft margins on one file: its commonest class against the rest."""
    X, y = load_svmlight_file(path)
    chosen = np.random.default_rng(0).permutation(len(y))[:rows]
    raw, y = X[chosen].toarray(), y[chosen]
    y = np.where(y == Counter(y).most_common(1)[0][0], 1.0, -1.0)
    spread = raw.std(axis=0)
    scaled = (raw - raw.mean(axis=0)) / np.where(spread > 0, spread, 1)
    for trait, X in (("raw", raw), ("scaled", scaled)):
        for kernel in (qpsvm.Linear(), qpsvm.RBF(1 / (X.shape[1] * X.var()))):
            for C in (0.01, 1.0, 100.0):
                yield Case("soft", X, y, kernel, C=C, traits=[path.name, trait])


def measure(case, solver, form):
    """The columns that this run counts in."""
    try:
        solution = case.problem().solve(solver, form=form, tol=TOL)
    except qpsvm.SolverError:
        return ["runs", "no answer"]
    evidence, own = audit(case, solution), solution.report.unpolished
    holds = (
        True,
        solution.status == "optimal" and evidence.gap <= GAP,
        own.status == "optimal" and own.relative_gap <= GAP,
        False,
        solution.status == "optimal" and not evidence.confirms(TOL),
    )
    return list(itertools.compress(COLUMNS, holds))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(SETS)} as LIBSVM text")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()

    counts = defaultdict(Counter)
    for name in arguments.sets:
        for case in cases(arguments.folder / name, arguments.rows):
            for solver, form in ROUTES:
                marks = measure(case, solver, form)
                counts[f"{solver}, {form}"].update(marks)
                if "reached" not in marks or "false optimal" in marks:
                    print(f"missed: {solver}, {form}: {case}", *marks[1:], flush=True)

    counts["all"] = total = sum(counts.values(), Counter())
    print(f"{'route':18}", *COLUMNS, sep="  ")
    for route, row in counts.items():
        print(f"{route:18}", *(f"{row[column]:{len(column)}}" for column in COLUMNS), sep="  ")
    share = total["reached"] / total["runs"]
    print(f"{share:.1%} of the runs reached a relative gap of {GAP:g}.")
    return share < 0.95 or total["false optimal"] > 0


if __name__ == "__main__":
    sys.exit(main())
