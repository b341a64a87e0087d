"""Time qpsvm beside scikit-learn and Intel oneDAL, and certify every answer in float64.

Usage: python benchmarks/speed.py DATA_FOLDER [SECTION ...] [--chart FILE]

Prints Markdown tables. oneDAL (pip install scikit-learn-intelex) is skipped if not installed.
Leave OPENBLAS_* and other thread settings unset, and the machine otherwise idle.
"""

import argparse
import sys
from functools import partial

import numpy as np
import overheads
import suite
from measuring import best_time, geometric_mean, peer_modules, print_table, product_rate

import qpsvm

PREDICTED_ROWS = 10_000


def inputs(case, folder):
    X, y = case.load(folder)
    if case.settings.get("kernel") == "precomputed":
        X = qpsvm.RBF(0.1).matrix(X, X)
    return X, y


def measure(module, case, X, y):
    """One library's fit and predict times, and the certificate of its model."""
    model = getattr(module, case.estimator)(tol=1e-3, cache_size=2000, **case.settings)
    fit = best_time(lambda: model.fit(X, y))
    predict = best_time(partial(model.predict, X[:PREDICTED_ROWS]))
    try:
        certificate = qpsvm.certify(model, X, y)
    except (ValueError, AttributeError, IndexError) as error:  # A peer's attributes may not fit.
        if module is qpsvm:
            raise
        print(f"{module.__name__} could not be certified: {error}", file=sys.stderr)
        certificate = None
    return {"fit": fit, "predict": predict, "certificate": certificate, "model": model}


def side_by_side(cases, folder, peers):
    """{case name: {library: measurements}}"""
    results = {}
    for case in cases:
        print("...", case.name, file=sys.stderr)
        X, y = inputs(case, folder)
        modules = {"qpsvm": qpsvm, **peers}
        results[case.name] = {
            name: measure(module, case, X, y)
            for name, module in modules.items()
            if hasattr(module, case.estimator)  # oneDAL has no one-class SVM.
        }
    return results


def ratio(row, what):
    return (
        min((row[name][what] for name in row if name != "qpsvm"), default=np.nan)
        / (row["qpsvm"][what])
    )


def report(title, results, shown="kkt_violation", spec=".1e"):
    names = list(next(iter(results.values())))

    def evidence(entry):
        found = entry["certificate"]
        return "?" if found is None else format(getattr(found, shown), spec)

    for what in "fit", "predict":
        rows = [
            [case, *(row[name][what] if name in row else "" for name in names), ratio(row, what)]
            + [" / ".join(map(evidence, row.values()))] * (what == "fit")
            for case, row in results.items()
        ]
        mean = geometric_mean(ratio(row, what) for row in results.values())
        header = ["case", *names, "times faster"] + [shown.replace("_", " ")] * (what == "fit")
        print_table(f"{title}: {what}, seconds. Geometric mean {mean:.1f}", header, rows)
    for case, row in results.items():
        if row["qpsvm"]["certificate"].status != "optimal":
            sys.exit(f"Not optimal: {case}")


def training(folder, peers, chart=None):
    results = side_by_side(suite.TRAINING, folder, peers)
    report("Training suite", results)
    rows = []
    for case in suite.BINARY_RBF:
        X, y = case.load(folder)
        C, kernel = case.settings["C"], qpsvm.RBF(case.settings["gamma"])
        found = []

        def solve(X=X, y=y, C=C, kernel=kernel, found=found):
            found.append(qpsvm.SoftMargin(X, y, C, kernel).solve("smo", tol=1e-3, polish=False))

        seconds, row = best_time(solve), results[case.name]
        faster = ratio(row, "fit") * row["qpsvm"]["fit"] / seconds
        rows.append([case.name, seconds, faster, f"{found[-1].certificate.kkt_violation:.1e}"])
    mean = geometric_mean(row[2] for row in rows)
    title = f"SoftMargin.solve('smo'), with its own certificate. Geometric mean {mean:.1f}"
    print_table(title, ["case", "seconds", "times faster", "kkt violation"], rows)
    if chart:
        draw(results, chart)


def wide(folder, peers):
    results = side_by_side(suite.WIDE, folder, only_onedal(peers))
    report("Wide dense data", results)
    rate = product_rate()
    for name, row in results.items():
        # The least work that proves optimality: each row against each of its machines' vectors.
        model = row["qpsvm"]["model"]
        n, d = model.shape_fit_
        rows = n if len(model.classes_) == 2 else 2 * n / len(model.classes_)
        useful = 2 * d * rows * np.count_nonzero(model.dual_coef_) / row["qpsvm"]["fit"]
        print(f"{name}: {useful / rate:.0%} of the float32 product rate, {rate / 1e9:.0f} GFLOP/s")


def linear(folder, peers):
    report("Linear kernel", side_by_side(suite.LINEAR, folder, only_onedal(peers)), "primal", ".4f")


def only_onedal(peers):
    """scikit-learn takes many minutes on these."""
    return {name: module for name, module in peers.items() if name == "oneDAL"}


def draw(results, path):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(8, 4.2), layout="constrained")
    ratios = [ratio(row, "fit") for row in results.values()]
    bars = ax.barh([name.replace("kernel=", "") for name in results], ratios, color="#2b6ca3")
    ax.bar_label(bars, fmt="%.1f", padding=3)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.invert_yaxis()
    ax.margins(x=0.12)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("fit: times faster than the faster peer")
    figure.savefig(path, dpi=110)


SECTIONS = {
    "training": training,
    "wide": wide,
    "linear": linear,
    "other": lambda folder, peers: report("Variants", side_by_side(suite.OTHER, folder, peers)),
    "held-back": lambda folder, peers: report(
        "Held back", side_by_side(suite.HELD_BACK, folder, peers)
    ),
    "small": overheads.small,
    "start": overheads.start,
    "scale": overheads.scale,
    "threads": overheads.threads,
    "interfaces": overheads.interfaces,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--chart", help="where to draw the training suite's ratios")
    parser.add_argument("--peers", nargs="*", default=["scikit-learn", "oneDAL"])
    arguments = parser.parse_args()
    peers = peer_modules(arguments.peers)
    sections = {**SECTIONS, "training": partial(training, chart=arguments.chart)}
    for name in arguments.sections or sections:
        sections[name](arguments.folder, peers)


if __name__ == "__main__":
    main()
