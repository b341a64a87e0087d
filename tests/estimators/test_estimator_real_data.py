"""Agreement with scikit-learn, and with published counts, on public data sets."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_svmlight_files
from sklearn.preprocessing import MinMaxScaler

import qpsvm


def load(folder, *names):
    return load_svmlight_files([str(folder / name) for name in names])


@pytest.mark.parametrize(
    ("files", "tuned", "counts"),
    [
        (("svmguide1", "svmguide1.t.gz"), {"C": 2, "gamma": 2}, [2677, 3846, 3875]),
        (("svmguide3.gz", "svmguide3.t"), {"C": 128, "gamma": 0.125}, [1, 5, 36]),
    ],
)
def test_the_counts_in_hsu_chang_and_lins_practical_guide(data_dir, files, tuned, counts):
    X, y, Z, truth = load(data_dir, *files)
    varies = np.ptp(X.toarray(), axis=0) > 0
    X, Z = X.toarray()[:, varies], Z.toarray()[:, varies]

    def right(X, Z, **settings):
        """The rows that are surely right, and the rows so near the boundary that tol decides."""
        model = qpsvm.SVC(**{"gamma": "auto", **settings}).fit(X, y)
        near = np.abs(model.decision_function(Z)) < model.tol
        return np.sum((model.predict(Z) == truth) & ~near), near.sum()

    scaler = MinMaxScaler((-1, 1)).fit(X)
    scaled = scaler.transform(X), scaler.transform(Z)
    # In scaled svmguide1, one test row has f = 2.4e-4 at the optimum and is wrong: 3845. LIBSVM
    # stops with that row on the other side at tol=1e-3, and also counts 3845 from tol=1e-4 on.
    found = right(X, Z), right(*scaled), right(*scaled, **tuned)
    for (sure, near), published in zip(found, counts, strict=True):
        assert near <= 1
        assert sure <= published <= sure + near


@pytest.mark.parametrize(
    ("file", "name", "settings", "sparse"),
    [
        ("heart_scale", "SVC", {"kernel": "linear"}, False),
        ("splice.gz", "SVC", {"kernel": "poly"}, False),
        ("a9a.gz", "SVC", {"gamma": 0.05}, True),
        ("ijcnn1.gz", "SVC", {"C": 32, "gamma": 2}, False),
        ("svmguide1", "NuSVC", {"nu": 0.2}, False),
        ("svmguide2", "NuSVC", {"nu": 0.3}, False),
        ("letter.scale.gz", "SVC", {"C": 16, "gamma": 4}, False),
        ("usps.gz", "SVC", {"C": 10, "gamma": 0.008}, False),
        ("reuters.gz", "SVC", {"C": 10, "gamma": 1}, True),
        ("reuters.gz", "SVC", {"kernel": "linear"}, True),
        ("reuters.gz", "OneClassSVM", {"nu": 0.1, "gamma": 1}, True),
        ("sector.scale.gz", "SVC", {"C": 10, "gamma": 1}, True),
        ("abalone_scale.gz", "SVR", {"C": 10}, False),
        ("housing_scale", "NuSVR", {"C": 10}, False),
    ],
)
def test_decision_values_match_scikit_learn(data_dir, file, name, settings, sparse):
    X, y = load(data_dir, file)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order] if sparse else X[order].toarray(), y[order]
    rows = slice(100, 700 if len(set(y)) > 100 else 1600)
    X, y, Z = X[rows], y[rows], X[:100]
    if name.endswith("SVC"):
        settings = {**settings, "decision_function_shape": "ovo"}

    def values(library, tol):
        model = getattr(library, name)(**settings, tol=tol).fit(X, y)
        return model, getattr(model, "decision_function", model.predict)(Z)

    model, found = values(qpsvm, 1e-3)
    exact = values(svm, 1e-7)[1]
    # tol bounds the residuals of training rows; f on new rows is off by a small multiple of it.
    assert np.abs(found - exact).max() < 1e-2
    assert qpsvm.certify(model, X, y).status == "optimal"
