"""Importing and exporting LIBSVM's model and range files, against LIBSVM itself."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from libsvm import svmutil
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

import qpsvm
from qpsvm import RBF, SVC, SVR, ModelFileError, NuSVC, NuSVR, OneClassSVM
from qpsvm.io.pipelines import for_files

RNG = np.random.default_rng(1)
X, Z = RNG.normal(size=(45, 3)), 2 * RNG.normal(size=(60, 3))
CODES = np.arange(45) % 3
X[:, 0] += CODES
TINY = """svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho 1
label 1 -1
nr_sv 1 1
SV
0.5 1:2 3:4
-0.5
"""  # f = x1 + 2 x3 - 1


def by_libsvm(path, rows, options=""):
    """Its labels, and its decision values or probabilities."""
    model = svmutil.svm_load_model(str(path))
    rows = [dict(enumerate(row, 1)) if not isinstance(row, dict) else row for row in rows]
    labels, _, values = svmutil.svm_predict([0] * len(rows), rows, model, f"-q {options}")
    return np.array(labels), np.array(values)


def written(folder, text, name="tiny.model"):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("kernel", range(4))
@pytest.mark.parametrize(
    ("svm_type", "labels"),
    [(0, [5, -2, 3]), (0, [0, 7, 7]), (1, [7, 0, 0]), (2, None), (3, None), (4, None)],
)
def test_imported_models_predict_as_libsvm_does(tmp_path, svm_type, labels, kernel):
    y = X[:, 1] if labels is None else np.take(labels, CODES)
    options = f"-q -s {svm_type} -t {kernel} -r 0.3 -g 0.1 -b {int(labels is not None)}"
    path = tmp_path / "model"
    svmutil.svm_save_model(str(path), svmutil.svm_train(y.tolist(), X.tolist(), options))
    model = qpsvm.load(path)
    assert isinstance(model, (SVC, NuSVC, OneClassSVM, SVR, NuSVR)[svm_type])
    np.testing.assert_allclose(model.predict(Z), by_libsvm(path, Z)[0], atol=1e-9)
    if labels is not None:
        order = [list(model.classes_).index(label) for label in dict.fromkeys(labels)]
        expected = by_libsvm(path, Z, "-b 1")[1]
        np.testing.assert_allclose(model.predict_proba(Z)[:, order], expected, atol=1e-9)
    qpsvm.save(model, tmp_path / "copy")
    np.testing.assert_array_equal(qpsvm.load(tmp_path / "copy").predict(Z), model.predict(Z))


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed"])
@pytest.mark.parametrize(
    ("kind", "y"),
    [
        *[(SVC, CODES * 2 - 1), (SVC, CODES > 0), (NuSVC, 4.0 * (X[:, 0] > 1))],
        *[(OneClassSVM, None), (SVR, X[:, 1]), (NuSVR, X[:, 1])],
    ],
)
def test_exported_models_predict_the_same_in_libsvm(tmp_path, kind, y, kernel):
    train, test = (RBF()(X), RBF()(Z, X)) if kernel == "precomputed" else (X + 1, Z)
    model = kind(kernel=kernel, gamma=0.1, coef0=0.3)
    if classifies := kind in (SVC, NuSVC):
        model.set_params(probability=True)
    (path,) = qpsvm.export_libsvm(model.fit(train, y), tmp_path / "model")
    rows = [dict(enumerate([0, *row])) for row in test] if kernel == "precomputed" else test
    labels, values = by_libsvm(path, rows)
    np.testing.assert_allclose(labels, model.predict(test), atol=1e-9)
    if classifies:
        own = model.set_params(decision_function_shape="ovo").decision_function(test)
        np.testing.assert_allclose(values.squeeze(), own, atol=1e-9)
        expected = model.predict_proba(test)[:, :: -1 if own.ndim == 1 else 1]
        # LIBSVM stops coupling the pairs at a residual of 0.005 / k.
        np.testing.assert_allclose(by_libsvm(path, rows, "-b 1")[1], expected, atol=5e-3)
    again = qpsvm.load(path, n_features=test.shape[1])
    np.testing.assert_allclose(again.predict(test), labels, atol=1e-9)


@pytest.mark.parametrize("labels", ["1 -1", "-1 1"])
def test_a_row_on_the_boundary_gets_the_second_label(tmp_path, labels):
    model = qpsvm.load(written(tmp_path, TINY.replace("1 -1", labels)))
    assert model.predict([[2, 0, 0], [1, 0, 0]]).tolist() == [*map(int, labels.split())]


@pytest.mark.parametrize(
    "scaler", [qpsvm.Preprocessor(), StandardScaler(), MinMaxScaler(), MaxAbsScaler()]
)
def test_the_scaling_is_exported_as_ranges(tmp_path, scaler):
    model = make_pipeline(scaler, SVR()).fit(50 * X + 9, X[:, 1])
    path, ranges = qpsvm.export_libsvm(model, tmp_path / "model")
    assert ranges.read_text().startswith("x\n-1 1\n1 ")
    _, low, high = np.loadtxt(ranges, skiprows=2).T
    scaled = -1 + 2 * (50 * Z - low) / (high - low)
    np.testing.assert_allclose(by_libsvm(path, scaled)[0], model.predict(50 * Z), atol=1e-9)
    np.testing.assert_allclose(qpsvm.load(path).predict(50 * Z), model.predict(50 * Z), atol=1e-9)
    qpsvm.export_libsvm(model[-1], path)
    assert not ranges.exists()


def test_a_range_file_scales_drops_and_restores_the_target(tmp_path):
    header = "svm_type epsilon_svr\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 1\nrho 0\n"
    path = written(tmp_path, header + "SV\n1 1:1\n")
    ranges = written(tmp_path, "y\n0 1\n100 300\nx\n0 1\n1 10 20\n3 0 4\n", "ranges")
    model = qpsvm.load(path, range_file=ranges)
    qpsvm.save(model, tmp_path / "copy")
    expected = 100 + 200 * np.exp(-(0.5**2) - 0.25**2)  # Feature 2 is not listed.
    for each in (model, qpsvm.load(tmp_path / "copy")):
        assert each.predict([[15, 1000, 1]]) == pytest.approx([expected])


def test_index_0_is_not_left_to_svm_scale(tmp_path):
    data = qpsvm.read_data(written(tmp_path, "1 0:1 1:2\n-1 0:3 1:1\n", "data"))
    model = make_pipeline(qpsvm.Preprocessor(), SVC()).fit(data, data.target)
    with pytest.raises(ModelFileError, match="index 0"):
        qpsvm.export_libsvm(model, tmp_path / "model")
    path = written(tmp_path, TINY.replace("1:2", "0:2"))
    with pytest.raises(ModelFileError, match="index 0"):
        qpsvm.load(path, range_file=written(tmp_path, "x\n-1 1\n3 0 4\n", "ranges"))


def test_n_features_pads_the_support_vectors(tmp_path):
    path = written(tmp_path, TINY)
    assert qpsvm.load(path, n_features=4).decision_function([[1, 9, 2, 9]]) == [4]
    with pytest.raises(ModelFileError, match="uses 3 features"):
        qpsvm.load(path, n_features=2)


@pytest.mark.parametrize(
    ("model", "rows", "y", "cause"),
    [
        (SVC(kernel=RBF() + RBF(2.0)), X, CODES, "no kernel like Sum"),
        (SVC(kernel=lambda A, B: A @ B.T), X, CODES, "no kernel like Custom"),
        (SVC(multiclass="ovr"), X, CODES, "one-vs-rest"),
        (SVC(), X, CODES.astype(str), "whole numbers"),
        (SVC(), X, CODES * 2**31, "32-bit"),
        (make_pipeline(MinMaxScaler(clip=True), SVC()), X, CODES, "clipping"),
        (make_pipeline(qpsvm.Preprocessor(), SVC()), pd.DataFrame([*"abc"] * 15), CODES, "one-hot"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(tmp_path, model, rows, y, cause):
    with pytest.raises(ModelFileError, match=cause):
        qpsvm.export_libsvm(model.fit(rows, y), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_every_truncation_is_refused(tmp_path):
    for length in range(len(TINY)):
        with pytest.raises(ModelFileError, match=r"tiny\.model: "):
            qpsvm.load(written(tmp_path, TINY[:length]))


@settings(max_examples=200)
@given(
    in_ranges=st.booleans(),
    at=st.integers(0, 200),
    removed=st.integers(0, 3),
    added=st.sampled_from(["", " ", "\n", "0", "-", ":", "9" * 30, "nan", "1e999", "é", "SV\n"]),
)
def test_slips_give_only_clean_errors(tmp_path_factory, in_ranges, at, removed, added):
    folder, texts = tmp_path_factory.mktemp("slip"), [TINY, "x\n-1 1\n1 0 2\n3 -4 4\n"]
    text = texts[in_ranges]
    at %= len(text)
    texts[in_ranges] = text[:at] + added + text[at + removed :]
    try:
        model = qpsvm.load(written(folder, texts[0]), range_file=written(folder, texts[1], "r"))
    except ModelFileError as error:
        assert str(error).startswith(str(folder))
    else:
        assert np.isfinite(model.decision_function(np.ones((1, model.n_features_in_)))).all()


def test_public_models_reproduce_their_predictions(data_dir):
    folder = data_dir / "models"
    assert all(len(qpsvm.load(path).support_) for path in folder.glob("*.model"))
    answers = sorted(folder.glob("ffsvm/*-predicted"))
    assert answers
    for path in answers:
        model = for_files(qpsvm.load(str(path).removesuffix("-predicted")))
        data = model[0].read(folder / "ffsvm/problem.in")
        expected = np.loadtxt(path, comments="labels")
        if expected.ndim == 2:
            np.testing.assert_allclose(model.predict_proba(data), expected[:, 1:], atol=1e-6)
            np.testing.assert_array_equal(model.predict_proba(data).argmax(axis=1), expected[:, 0])
        else:
            np.testing.assert_allclose(model.predict(data), expected, atol=1e-5)
