"""A paper's comparison of SVM formulations and algorithms: the table, and the scaling plot.

    python examples/compare_formulations.py [FILE] [--rows N] [--out FOLDER]

FILE is a two-class data set, as LIBSVM text or a table. The default is the Wisconsin breast cancer
data (Wolberg, Street and Mangasarian) that comes with scikit-learn.
"""

import argparse
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.utils import resample

import qpsvm

SOLVERS = [
    *("osqp", "ecos", "clarabel"),  # Through CVXPY, in both forms.
    *("interior_point", "active_set", "chunking", "osuna", "platt", "smo"),
]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?")
parser.add_argument("--rows", type=int, default=2000, help="a larger set is sampled down to this")
parser.add_argument("--out", type=Path, default=Path("comparison"), help="the folder to write to")
arguments = parser.parse_args()

if arguments.file:
    data = qpsvm.read_data(arguments.file, task="classification")
    features, y = data.features, data.target
else:
    features, y = load_breast_cancer(return_X_y=True)
X = qpsvm.Preprocessor().fit_transform(features)  # Each feature into [-1, 1].
if len(y) > arguments.rows:
    X, y = resample(X, y, n_samples=arguments.rows, replace=False, stratify=y, random_state=0)
problem = qpsvm.SoftMargin(X, y, C=1.0, kernel=qpsvm.RBF(gamma=float(f"{1 / X.shape[1]:.2g}")))
arguments.out.mkdir(parents=True, exist_ok=True)

comparison = qpsvm.compare(problem, SOLVERS)
print(comparison, end="\n\n")
comparison.to_csv(arguments.out / "table.csv")
comparison.to_markdown(arguments.out / "table.md")
comparison.to_latex(arguments.out / "table.tex")

study = qpsvm.scaling_study(problem, SOLVERS)
print(study)
study.to_csv(arguments.out / "scaling.csv")
study.plot().figure.savefig(arguments.out / "scaling.png", dpi=150)
print(f"\nWrote the tables and the plot to {arguments.out}")
