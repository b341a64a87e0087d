"""Importing and exporting LIBSVM's model and range files, against LIBSVM itself."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from libsvm import svmutil
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

import qpsvm
from qpsvm import RBF, SVC, SVR, ModelFileError, NuSVC, NuSVR, OneClassSVM
from qpsvm.io import models
from qpsvm.io.libsvm_coupling import reordered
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
    if model.get_svm_type() == 1:
        # The wrapper gives nu-SVC room for one value, and overruns it. C-SVC predicts alike.
        model.param.svm_type = 0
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
        (SVC(break_ties=True), X, CODES, "break_ties"),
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


def scaled_as_svm_scale(ranges, rows):
    index, low, high = np.loadtxt(ranges, skiprows=2, ndmin=2).T
    columns, scaled = index.astype(int) - 1, np.zeros(rows.shape)
    scaled[:, columns] = -1 + 2 * (rows[:, columns] - low) / (high - low)
    return scaled


def assert_exports_unchanged(model, rows, folder, atol=1e-5):
    """LIBSVM, and the model that `load` gives back, have the model's own values and labels."""
    path, *ranges = qpsvm.export_libsvm(model, folder / "model")
    labels, values = by_libsvm(path, scaled_as_svm_scale(*ranges, rows) if ranges else rows)
    again = qpsvm.load(path)
    for each in (model, again):
        if is_classifier(each):
            (each[-1] if hasattr(each, "steps") else each).decision_function_shape = "ovo"
    own, loaded = (getattr(m, "decision_function", m.predict)(rows) for m in (model, again))
    np.testing.assert_allclose(values.reshape(own.shape), own, atol=atol)
    np.testing.assert_allclose(loaded, own, atol=atol)
    if is_classifier(model):
        clear = np.abs(own).reshape(len(rows), -1).min(axis=1) > atol
        for found in (labels, again.predict(rows)):
            np.testing.assert_array_equal(found[clear], model.predict(rows)[clear])
    return again


@pytest.mark.parametrize("scaler", ["passthrough", StandardScaler(), qpsvm.Preprocessor()])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("kind", "k"), [(SVC, 2), (SVC, 5), (NuSVC, 2), (NuSVC, 3), (SVR, 0), (NuSVR, 0)]
)
def test_a_timestamp_column_survives_export(tmp_path, kind, k, kernel, scaler):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 4))
    y = rows[:, 0] + rows[:, 1] + 0.3 * rng.normal(size=300)
    y = y.argsort().argsort() * k // 300 if k else y
    rows[:, 0] += 1.7e9
    model = make_pipeline(clone(scaler, safe=False), kind(kernel=kernel, gamma=0.3))
    again = assert_exports_unchanged(model.fit(rows[:200], y[:200]), rows[200:], tmp_path)
    if kernel == "linear":
        assert len((again if scaler == "passthrough" else again[-1]).support_) == max(
            1, k * (k - 1) // 2
        )


@settings(max_examples=60)
@given(
    kind=st.sampled_from([SVC, NuSVC, SVR, NuSVR, OneClassSVM]),
    kernel=st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    scaler=st.sampled_from(
        ["passthrough", MinMaxScaler(), MaxAbsScaler(), qpsvm.Preprocessor(centre=False)]
    ),
    k=st.integers(2, 5),
    zero_column=st.sampled_from([None, 0, -1]),
    density=st.sampled_from([0.3, 1.0]),
    seed=st.integers(0, 1000),
)
def test_any_export_comes_back_the_same(
    tmp_path_factory, kind, kernel, scaler, k, zero_column, density, seed
):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(60) % k
    rows = rng.random((90, 8)) * (rng.random((90, 8)) < density)
    rows[range(60), 1 + codes] += 2
    if zero_column is not None:
        rows[:60, zero_column] = 0
    y = 3 * codes - 4 if kind in (SVC, NuSVC) else rows[:60, 1]
    model = make_pipeline(clone(scaler, safe=False), kind(kernel=kernel, gamma=0.1, coef0=0.5))
    assert_exports_unchanged(
        model.fit(rows[:60], y), rows[60:], tmp_path_factory.mktemp("any"), 1e-8
    )


@pytest.mark.parametrize("centre", [True, False])
def test_a_last_column_of_zeros_still_counts_after_export(tmp_path, centre):
    steps = [("prepare", qpsvm.Preprocessor(centre=centre)), ("svm", SVC())]
    model = qpsvm.FilePipeline(steps).fit(X * [1, 1, 0], CODES)
    assert_exports_unchanged(model, Z, tmp_path)
    plain = make_pipeline(qpsvm.Preprocessor(scale=False), SVC()).fit(X * [1, 1, 0], CODES)
    assert_exports_unchanged(plain, Z, tmp_path)


def test_an_export_that_counts_from_0_says_so_even_if_no_vector_has_that_index(tmp_path):
    data = qpsvm.read_data(written(tmp_path, "1 0:0 1:2\n-1 2:1\n", "data"))
    model = make_pipeline(qpsvm.Preprocessor(scale=False), SVC()).fit(data, data.target)
    again = qpsvm.load(*qpsvm.export_libsvm(model, tmp_path / "model"))
    assert again.first_index_ == 0
    np.testing.assert_allclose(again.decision_function(Z), model.decision_function(Z))


def test_an_export_that_differs_replaces_no_file(tmp_path, monkeypatch):
    path, ranges = written(tmp_path, "old"), written(tmp_path, "old", "tiny.model.range")
    model = make_pipeline(StandardScaler(), SVR()).fit(X, X[:, 1])
    monkeypatch.setattr(models, "range_text", lambda *_: "x\n-1 1\n1 -1 1\n2 -1 1\n3 -1 1\n")
    with pytest.raises(ModelFileError, match="rounding would change"):
        qpsvm.export_libsvm(model, path)
    assert path.read_text() == ranges.read_text() == "old"


def test_a_model_whose_terms_cancel_beyond_float64_is_not_exported(tmp_path):
    header = "svm_type epsilon_svr\nkernel_type polynomial\ndegree 2\ngamma 1\ncoef0 0\n"
    vectors = "1 1:1700000000\n-2 1:1700000001\n1 1:1700000002\n"  # f = 2 x^2, in terms of 1e37.
    path = written(tmp_path, f"{header}nr_class 2\ntotal_sv 3\nrho 0\nSV\n{vectors}")
    with pytest.raises(ModelFileError, match="rounding would change"):
        qpsvm.export_libsvm(qpsvm.load(path), tmp_path / "model")


@pytest.mark.parametrize("model", [SVR(kernel="sigmoid", gamma=1), SVR(epsilon=100)])
def test_a_constant_model_is_exported(tmp_path, model):
    (path,) = qpsvm.export_libsvm(model.fit(X + 1000, X[:, 1]), tmp_path / "model")
    np.testing.assert_allclose(by_libsvm(path, Z + 1000)[0], model.predict(Z + 1000))


def test_a_class_without_weight_has_no_probability_in_libsvm(tmp_path):
    model = SVC(probability=True, class_weight={1: 0}).fit(X, CODES)
    (path,) = qpsvm.export_libsvm(model, tmp_path / "model")
    np.testing.assert_allclose(by_libsvm(path, Z, "-b 1")[1], model.predict_proba(Z), atol=5e-3)


def trained_by_libsvm(folder, y, rows, options=""):
    model = svmutil.svm_train(y.tolist(), rows.tolist(), f"-q {options}")
    svmutil.svm_save_model(str(folder / "trained"), model)
    return folder / "trained"


def test_classes_are_sorted_whatever_the_files_order(tmp_path):
    rows, y = load_iris(return_X_y=True)
    path = trained_by_libsvm(tmp_path, y[::-1], rows[::-1], "-b 1")
    assert "label 2 1 0" in path.read_text()
    model = qpsvm.load(path)
    assert model.classes_.tolist() == [0, 1, 2]
    assert get_scorer("roc_auc_ovr")(model, rows, y) > 0.99
    assert (model.decision_function(rows).argmax(axis=1) == y).mean() > 0.95

    unsorted = clone(model).adopt(reordered(model.model_, model.label_order_))
    qpsvm.save(unsorted, tmp_path / "unsorted")
    np.testing.assert_allclose(
        qpsvm.load(tmp_path / "unsorted").predict_proba(rows), model.predict_proba(rows)
    )
    refitted = model.set_params(probability=False).fit(X[:, :2], np.arange(45) % 4)
    np.testing.assert_array_equal(
        refitted.predict(Z[:, :2]),
        SVC(gamma=model.gamma).fit(X[:, :2], np.arange(45) % 4).predict(Z[:, :2]),
    )


@pytest.mark.parametrize("labels", [[2, 1, 0], [4, 9, -1, 3], [1, 0, 5, 2, 4, 3]])
@pytest.mark.parametrize("svm_type", [0, 1])
def test_tied_votes_break_as_in_libsvm(tmp_path, labels, svm_type):
    rng, k = np.random.default_rng(2), len(labels)
    rows, new = rng.normal(size=(60, 5)), 2 * rng.normal(size=(500, 5))
    path = trained_by_libsvm(
        tmp_path, np.resize(labels, 60), rows, f"-s {svm_type} -g 0.1 -c 100 -b 1"
    )
    model, expected = qpsvm.load(path), by_libsvm(path, new)[0]
    votes = np.sort(model.decision_function(new).round(), axis=1)
    assert (votes[:, -1] == votes[:, -2]).sum() > 5
    qpsvm.save(model, tmp_path / "copy")
    (exported,) = qpsvm.export_libsvm(model, tmp_path / "exported")
    np.testing.assert_array_equal(by_libsvm(exported, new)[0], expected)
    for each in (model, qpsvm.load(tmp_path / "copy"), qpsvm.load(exported)):
        assert each.classes_.tolist() == sorted(labels)
        np.testing.assert_array_equal(each.predict(new), expected)
        shares = by_libsvm(path, new, "-b 1")[1][:, np.argsort(labels)]
        np.testing.assert_allclose(each.predict_proba(new), shares, atol=1e-9)
    assert model.dual_coef_.shape[0] == k - 1


@pytest.mark.parametrize("labels", ["2 1 0", "1 2 0", "0 2 1"])
def test_a_pair_on_its_boundary_votes_as_in_libsvm(tmp_path, labels):
    header = "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 3\nrho 1 0 -1\n"
    path = written(
        tmp_path, f"{header}label {labels}\nnr_sv 2 1 0\nSV\n1 0 1:1\n0 1 2:1\n0 1 3:1\n"
    )
    rows = np.indices((5, 5, 5)).reshape(3, -1).T - 2.0
    np.testing.assert_array_equal(qpsvm.load(path).predict(rows), by_libsvm(path, rows)[0])


@pytest.mark.parametrize("options", ["", "-b 1", "-t 0", "-s 1"])
def test_a_model_of_one_class_predicts_its_label(tmp_path, options):
    model = qpsvm.load(trained_by_libsvm(tmp_path, np.full(45, 7), X, options))
    qpsvm.save(model, tmp_path / "copy")
    (path,) = qpsvm.export_libsvm(model, tmp_path / "exported")
    assert by_libsvm(path, Z)[0].tolist() == [7] * 60
    for each in (model, qpsvm.load(tmp_path / "copy"), qpsvm.load(path)):
        assert each.predict(Z).tolist() == each.predict(sparse.csr_array(Z)).tolist() == [7] * 60
    if options == "-b 1":
        assert model.predict_proba(Z).tolist() == [[1]] * 60


@pytest.mark.parametrize("line", ["scaling 1:100", "bias 1", "Gamma 0.5", "# 2 classes"])
@pytest.mark.parametrize("before", ["svm_type", "rho", "SV"])
def test_a_header_line_that_libsvm_does_not_know_is_refused(tmp_path, line, before):
    path = written(tmp_path, TINY.replace(before, f"{line}\n{before}"))
    assert not svmutil.svm_load_model(str(path))
    with pytest.raises(ModelFileError, match=f"has the line '{line}'"):
        qpsvm.load(path)


@pytest.mark.parametrize(("svm_type", "line"), [(2, "prob_density_marks"), (3, "probA")])
def test_the_probability_lines_of_other_types_are_known(tmp_path, svm_type, line):
    path = trained_by_libsvm(tmp_path, X[:, 1], X, f"-s {svm_type} -b 1")
    assert line in path.read_text()
    np.testing.assert_allclose(qpsvm.load(path).predict(Z), by_libsvm(path, Z)[0], atol=1e-9)


def test_load_obeys_or_refuses_each_argument(tmp_path):
    path, ranges = written(tmp_path, TINY), written(tmp_path, "x\n-1 1\n1 0 2\n5 0 4\n", "r")
    with pytest.raises(ModelFileError, match="scales 5 features"):
        qpsvm.load(path, range_file=ranges, n_features=4)
    qpsvm.save(qpsvm.load(path, range_file=ranges), tmp_path / "scaled")
    for options in ({"range_file": False}, {"range_file": ranges}, {"n_features": 0}):
        with pytest.raises(ModelFileError, match="own scaling"):
            qpsvm.load(tmp_path / "scaled", **options)
    qpsvm.save(qpsvm.load(path), tmp_path / "bare")
    assert qpsvm.load(tmp_path / "bare", range_file=False).decision_function([[1, 0, 1]]) == [2]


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
