"""`save` and `load` with qpsvm's own format."""

import io
import json
import pickle
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

import qpsvm
from qpsvm import RBF, SVC, SVR, Linear, ModelFileError, NuSVC, NuSVR, OneClassSVM, Polynomial
from qpsvm.estimators.model import Model
from qpsvm.io import archive, limits

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(36, 3)), RNG.normal(size=(15, 3))
CODES = np.arange(36) % 3
X[:, 0] += 4 * (CODES == 1)
X[:, 2] += 4 * (CODES == 2)
WORDS = np.array(["好", "b c", "=a"])
METHODS = ("predict", "decision_function", "predict_proba", "score_samples")
KERNELS = ["linear", "poly", "rbf", 2 * RBF(0.3) * Polynomial(2) + Linear()]


def round_trip(model, folder):
    qpsvm.save(model, folder / "model.npz")
    return qpsvm.load(folder / "model.npz")


def assert_same_answers(model, loaded, rows):
    for method in METHODS:
        assert hasattr(loaded, method) == hasattr(model, method)
        if hasattr(model, method):
            expected, found = getattr(model, method)(rows), getattr(loaded, method)(rows)
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@settings(max_examples=10)
@given(
    kernel=st.sampled_from([*KERNELS, "precomputed"]),
    classes=st.sampled_from([WORDS, WORDS.astype(object), np.array([7, -1, 7]), np.eye(3)[0] > 0]),
    is_sparse=st.booleans(),
    probability=st.booleans(),
    multiclass=st.sampled_from(["ovo", "ovr"]),
)
def test_every_estimator_comes_back_the_same(
    tmp_path_factory, kind, kernel, classes, is_sparse, probability, multiclass
):
    model, y, train, test = kind(kernel=kernel), X[:, 1], X, Z
    if kind in (SVC, NuSVC):
        model.set_params(probability=probability, multiclass=multiclass)
        y = classes[CODES]
    if kernel == "precomputed":
        train, test = RBF(0.5)(X), RBF(0.5)(Z, X)
    elif is_sparse:
        train, test = sparse.csr_array(X), sparse.csr_array(Z)
    loaded = round_trip(model.fit(train, y), tmp_path_factory.mktemp("model"))
    assert type(loaded) is kind
    assert loaded.get_params() == model.get_params()
    assert loaded.certificate_ == model.certificate_
    np.testing.assert_array_equal(loaded.alpha_, model.alpha_)
    assert_same_answers(model, loaded, test)


def test_the_format_holds_all_of_a_model():
    assert {*archive._MODEL, "certificates"} == {part.name for part in fields(Model)}


def test_names_weights_and_unusual_settings(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "密度", "c"])
    model = SVC(C=np.inf, class_weight={np.int64(1): 2.0}, solver=qpsvm.SMO())
    loaded = round_trip(model.fit(frame, CODES), tmp_path)
    assert (loaded.C, loaded.class_weight, loaded.solver) == (np.inf, {1: 2.0}, "smo")
    assert_same_answers(model, loaded, frame)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame[["c", "a", "密度"]])


def test_a_certificate_without_a_gap(tmp_path):
    model = SVC(kernel="sigmoid", gamma=1.0, coef0=-1.0).fit(X, CODES > 0)
    loaded = round_trip(model, tmp_path)
    assert repr(loaded.certificate_) == repr(model.certificate_)
    assert_same_answers(model, loaded, Z)


@pytest.mark.parametrize(
    "scaler", [qpsvm.Preprocessor(), StandardScaler(), MinMaxScaler((-2, 2)), MaxAbsScaler()]
)
def test_pipelines(tmp_path, scaler):
    frame = pd.DataFrame(X * 100, columns=["a", "b", "c"])
    model = make_pipeline(scaler, "passthrough", SVC(probability=True)).fit(frame, WORDS[CODES])
    loaded = round_trip(model, tmp_path)
    assert type(loaded) is Pipeline
    assert list(loaded.named_steps) == [type(scaler).__name__.lower(), "svc"]
    assert_same_answers(model, loaded, frame + 1)


def test_a_search_is_saved_as_its_best_estimator(tmp_path):
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.01, 10]}, cv=2)
    with pytest.raises(ModelFileError, match="refit=True"):
        round_trip(search, tmp_path)
    loaded = round_trip(search.fit(X, CODES), tmp_path)
    assert search.best_params_["svc__C"] == loaded[-1].C
    assert_same_answers(search, loaded, Z)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SVC(kernel=lambda A, B: A @ B.T), "custom kernel"),
        (SVC(kernel=RBF() + (lambda A, B: A @ B.T)), "custom kernel"),
        (make_pipeline(PCA(2), SVC()), "PCA"),
        (svm.SVC(), "sklearn.svm"),
        (StandardScaler(), "StandardScaler as step 1"),
    ],
)
def test_what_cannot_be_stored_is_refused(tmp_path, model, cause):
    with pytest.raises(ModelFileError, match=cause):
        qpsvm.save(model.fit(X, CODES), tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(ModelFileError, match="not fitted"):
        qpsvm.save(SVC(), tmp_path / "model.npz")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    qpsvm.save(SVC().fit(X, CODES), path)
    return path


def test_a_failed_save_leaves_the_old_file(tmp_path, saved, monkeypatch):
    def disk_fills(stream, **arrays):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    monkeypatch.setattr(np, "savez_compressed", disk_fills)
    with pytest.raises(OSError, match=r"model\.npz"):
        qpsvm.save(qpsvm.load(saved), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_saving_keeps_links_and_permissions(tmp_path, saved):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    qpsvm.save(qpsvm.load(saved), link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert type(qpsvm.load(real)) is SVC


def packed(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def test_bad_files_are_named(tmp_path, saved, monkeypatch):
    members = dict(np.load(saved))
    newer = json.loads(members["qpsvm"].tobytes()) | {"version": archive.VERSION + 1}
    cases = [
        (packed(qpsvm=np.frombuffer(json.dumps(newer).encode(), np.uint8)), "Upgrade qpsvm"),
        (packed(X=X), "not a model"),
        (pickle.dumps(SVC()), "not a model"),
        (b"", "not a model"),
        (b"1 1:0.5\n", "not a model"),
        (saved.read_bytes()[:-30], "cut short"),
        (packed(**members | {"0.intercepts": np.zeros(2)}), "damaged"),
        (packed(**members | {"0.classes": CODES[:3].astype(object)}), "damaged"),  # A pickle.
    ]
    for content, cause in cases:
        (tmp_path / "odd.npz").write_bytes(content)
        with pytest.raises(ModelFileError, match=rf"odd\.npz: .*{cause}"):
            qpsvm.load(tmp_path / "odd.npz")
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 100)
    with pytest.raises(ModelFileError, match="limit"):
        qpsvm.load(saved)


@pytest.mark.parametrize(
    "scaler", [qpsvm.Preprocessor(), StandardScaler(), MinMaxScaler(), MaxAbsScaler()]
)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_value_that_is_not_finite_is_refused_or_unused(tmp_path, scaler, storage):
    steps = [scaler] if storage is np.asarray else []
    model = make_pipeline(*steps, SVC(kernel="linear", probability=True)).fit(storage(X), CODES)
    round_trip(model, tmp_path)
    members, refused = dict(np.load(tmp_path / "model.npz")), set()
    for name, array in members.items():
        for value in (np.nan, np.inf) if array.dtype.kind == "f" and array.size else ():
            changed = array.copy()
            changed.flat[-1] = value
            (tmp_path / "odd.npz").write_bytes(packed(**members | {name: changed}))
            try:
                assert_same_answers(model, qpsvm.load(tmp_path / "odd.npz"), storage(Z))
            except ModelFileError:
                refused.add(name.split(".")[1])
    assert refused >= {"coefficients", "intercepts", "w", "vectors", "sigmoids", "class_weight"}


@pytest.mark.parametrize(
    ("kernel", "name", "change"),
    [
        ("rbf", "1.support", lambda a: a + 1000),
        ("rbf", "1.support", lambda a: -1 - a),
        ("rbf", "1.counts", lambda a: a + 1),
        ("rbf", "1.classes", np.zeros_like),
        ("rbf", "1.sigmoids", lambda a: a[:1]),
        ("rbf", "1.coefficients", lambda a: a.astype(complex)),
        ("rbf", "0.scaled_", lambda a: a + 1),
        ("rbf", "0.scaled_", lambda a: a[::-1]),
        ("rbf", "0.low_", lambda a: a[:1]),
        ("rbf", "0.high_", lambda a: a - 1000),
        ("precomputed", "0.vectors", lambda a: a + 1000),
        ("precomputed", "0.vectors", lambda a: -1 - a),
    ],
)
def test_arrays_that_do_not_belong_together_are_refused(tmp_path, kernel, name, change):
    model = SVC(kernel=kernel, probability=True)
    if kernel == "precomputed":
        round_trip(model.fit(X @ X.T, CODES), tmp_path)
    else:
        round_trip(make_pipeline(qpsvm.Preprocessor(), model).fit(X, CODES), tmp_path)
    members = dict(np.load(tmp_path / "model.npz"))
    (tmp_path / "odd.npz").write_bytes(packed(**members | {name: change(members[name])}))
    with pytest.raises(ModelFileError, match=rf"odd\.npz: .*damaged: its {name[2:]}"):
        qpsvm.load(tmp_path / "odd.npz")


def test_what_would_not_load_is_not_saved(tmp_path):
    model = make_pipeline(StandardScaler(), SVC()).fit(X, CODES)
    model[0].scale_[0] = 0
    with pytest.raises(ModelFileError, match="scale_"):
        qpsvm.save(model, tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


@settings(max_examples=150)
@given(at=st.floats(0, 1, exclude_max=True), flip=st.integers(1, 255))
def test_a_changed_byte_is_noticed_or_harmless(saved, at, flip):
    content = bytearray(saved.read_bytes())
    content[int(at * len(content))] ^= flip
    saved.with_name("changed").write_bytes(content)
    try:
        loaded = qpsvm.load(saved.with_name("changed"))
    except ModelFileError as error:
        assert "changed: " in str(error)
    else:
        assert_same_answers(qpsvm.load(saved), loaded, Z)


def test_version_1_still_loads():
    """Trained on sizes 0 (pale, "no") and 4 (dark, "yes"): a hard margin with a linear kernel.

    The rows become (-1, 0, 1) and (1, 1, 0), so f = (2 size' + dark - pale) / 3.
    """
    model = qpsvm.load(Path(__file__).with_name("version-1.npz"))
    rows = pd.DataFrame({"skin": ["dark", "pale"], "size": [2.0, 1.0]})
    assert model.decision_function(rows) == pytest.approx([1 / 3, -2 / 3])
    assert model.predict(rows).tolist() == ["yes", "no"]
    assert model[-1].certificate_.status == "optimal"
    assert model[0].layout_.target == "ripe"
