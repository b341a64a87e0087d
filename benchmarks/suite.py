"""The benchmark's data sets and settings. Files come from the LIBSVM data page, UCI and StatLib."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file


@dataclass(frozen=True)
class Case:
    file: str
    settings: dict = field(default_factory=dict)
    estimator: str = "SVC"
    sparse: bool = False
    standardise: bool = False
    rows: int | None = None

    @property
    def name(self):
        shown = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        data = self.file.split(".")[0] + " CSR" * self.sparse
        return f"{data}, {self.estimator}({shown})"

    def load(self, folder):
        """X in float64, and y."""
        if self.file in GENERATED:
            X, y = GENERATED[self.file]()
        elif ".data" in self.file:
            table = pd.read_csv(Path(folder) / self.file, header=None)
            X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()
        elif ".csv" in self.file:
            table = pd.read_csv(Path(folder) / self.file).to_numpy(float)
            X, y = table[:, 1:], table[:, 0]
        else:
            X, y = load_svmlight_file(str(Path(folder) / self.file))
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
            X = X if self.sparse else X.toarray()
        if self.estimator.endswith("SVC"):
            y = np.unique(y, return_inverse=True)[1]
        if self.standardise:
            X = (X - X.mean(axis=0)) / X.std(axis=0)
            y = (y - y.mean()) / y.std() if self.estimator.endswith("SVR") else y
        if self.rows:
            chosen = np.random.default_rng(0).permutation(len(y))[: self.rows]
            X, y = X[chosen], y[chosen]
        return X if self.sparse else np.ascontiguousarray(X), y


def clusters(n, d, classes, latent, spread, seed=0):
    """Five Gaussian clusters a class in `latent` dimensions, bent into d standardised features."""
    random = np.random.default_rng(seed)
    cluster = random.integers(5 * classes, size=n)
    points = spread * random.normal(size=(5 * classes, latent))[cluster]
    points += random.normal(size=(n, latent))
    X = np.tanh(points @ random.normal(size=(latent, d)) / (2 * latent**0.5))
    X += 0.1 * random.normal(size=(n, d))
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return X, cluster % classes


GENERATED = {
    "wide2": lambda: clusters(20_000, 784, 2, 30, 0.7),
    "wide10": lambda: clusters(20_000, 784, 10, 30, 1.0),
    "half_million": lambda: clusters(500_000, 20, 2, 12, 1.5),
    "million": lambda: clusters(1_000_000, 20, 2, 12, 1.5),
}

TRAINING = [
    Case("magic04.data.gz", {"C": 10, "gamma": 0.1}, standardise=True),
    Case("magic04.data.gz", {"C": 1000, "gamma": 0.1}, standardise=True),
    Case("ijcnn1.gz", {"C": 32, "gamma": 2}),
    Case("cod-rna.zscore.gz", {"C": 10, "gamma": 0.125}),
    Case("a9a.gz", {"C": 1, "gamma": 0.05}),
    Case("w8a.gz", {"C": 10, "gamma": 0.05}),
    Case("a9a.gz", {"C": 1, "gamma": 0.05}, sparse=True),
    Case("reuters.gz", {"C": 10, "gamma": 1}, sparse=True),
    Case("phishing.gz", {"kernel": "poly", "degree": 3, "gamma": 1, "coef0": 1, "C": 10}),
    Case("usps.gz", {"C": 10, "gamma": 0.008}),
    Case("letter.scale.gz", {"C": 16, "gamma": 4}),
    Case("cal_housing.data.gz", {"C": 10, "gamma": 0.125}, "SVR", standardise=True),
]
BINARY_RBF = TRAINING[:6]
WIDE = [Case(name, {"C": 10, "gamma": 0.0013}) for name in ("wide2", "wide10")]
LINEAR = [
    Case("magic04.data.gz", {"kernel": "linear"}, standardise=True),
    Case("ijcnn1.gz", {"kernel": "linear"}),
    Case("cod-rna.zscore.gz", {"kernel": "linear"}),
    Case("a9a.gz", {"kernel": "linear"}),
]
OTHER = [
    Case("sector.scale.gz", {"C": 10, "gamma": 1}, sparse=True),
    Case("magic04.data.gz", {"nu": 0.35, "gamma": 0.1}, "NuSVC", standardise=True),
    Case("cal_housing.data.gz", {"nu": 0.5, "gamma": 0.125}, "NuSVR", standardise=True),
    Case("cod-rna.zscore.gz", {"nu": 0.1, "gamma": 0.125}, "OneClassSVM"),
    Case("magic04.data.gz", {"kernel": "precomputed", "C": 10}, standardise=True, rows=10_000),
    Case("reuters.gz", {"nu": 0.05, "gamma": 1}, "NuSVC", sparse=True),
    Case("reuters.gz", {"gamma": 1}, "SVR", sparse=True),
    Case("reuters.gz", {"nu": 0.2, "gamma": 1}, "NuSVR", sparse=True),
    Case("reuters.gz", {"nu": 0.1, "gamma": 1}, "OneClassSVM", sparse=True),
]
HELD_BACK = [  # Never used while tuning.
    Case("ijcnn1.t.gz", {"C": 8, "gamma": 0.5}),
    Case("mushrooms.gz", {"C": 10, "gamma": 0.05}),
    Case("pendigits.gz", {"C": 10, "gamma": 0.1}, standardise=True),
    Case("cpusmall.csv.gz", {"C": 10, "gamma": 0.1}, "SVR", standardise=True),
    Case("usps.gz", {"kernel": "poly", "degree": 4, "gamma": 0.01, "coef0": 1}),
]
