"""A model gives the same answers for a file, a DataFrame and LIBSVM text of the same rows."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from libsvm import svmutil
from sklearn.datasets import dump_svmlight_file, load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import qpsvm


def write_table(cells, header="x,kind,y", name="t.csv", n=60):
    rng = np.random.default_rng(0)
    codes = np.arange(n) % len(cells)
    rows = [f"{x:.3f},{cells[c]},{x + c:.3f}" for x, c in zip(rng.random(n), codes, strict=True)]
    Path(name).write_text("\n".join([header, *rows] if header else rows) + "\n")


def predicted(run, line):
    return run(f"predict --json {line}").json["columns"]["prediction"]


CELLS = [
    ["a", "", "b"],
    ["a", "None", "b"],
    ["NA", "EU", "AS"],
    ["n/a", "yes"],
    ["TRUE", "FALSE"],
    ["true", "false", ""],
    [" a", "b ", " NA"],
    ["e\N{COMBINING ACUTE ACCENT}", "e"],
    ["007", "12", "+3"],
    ["007", "12", ""],
    ["1.50", "2", "1e3", "0.1234567890123456789"],
    ["9007199254740992", "9007199254740993"],
]


@pytest.mark.parametrize("cells", CELLS)
def test_a_data_frame_gives_the_predictions_of_its_file(run, cells):
    write_table(cells)
    run("train t.csv -o m --text kind")
    expected, model = predicted(run, "m t.csv"), qpsvm.load("m")
    for options in ({}, {"dtype_backend": "numpy_nullable"}, {"dtype": {"kind": "category"}}):
        np.testing.assert_allclose(model.predict(pd.read_csv("t.csv", **options)), expected)


def test_a_part_of_the_table_in_which_a_text_column_has_only_digits_or_blanks(run):
    write_table(["A1", "B2", "C", "D", "007", ""])
    run("train t.csv -o m")
    for cells in (["007"], ["007", ""], [""], ["NA"], ["8"]):
        write_table(cells, name="new.csv")
        found = qpsvm.load("m").predict(pd.read_csv("new.csv"))
        np.testing.assert_allclose(found, predicted(run, "m new.csv"))


@pytest.mark.parametrize("cells", [["a", "", "None"], ["nan", ""], ["TRUE", "true"], ["07", "7"]])
def test_a_data_frame_that_has_merged_two_categories_is_refused(run, cells):
    write_table(cells)
    run("train t.csv -o m --text kind")
    model = qpsvm.load("m")
    with pytest.raises(qpsvm.DataError, match=r"'kind'.*could be any of.*keep_default_na=False"):
        model.predict(pd.read_csv("t.csv"))
    as_written = pd.read_csv("t.csv", keep_default_na=False, dtype=str)
    np.testing.assert_allclose(model.predict(as_written), predicted(run, "m t.csv"))


@pytest.mark.parametrize("header", ["x, kind, y", "x,x,y", "x,,y", None])
def test_columns_are_matched_however_pandas_names_them(run, header):
    write_table(["0.5", "1.5", "4"], header)
    run("train t.csv -o m")
    frame, expected = pd.read_csv("t.csv", header=0 if header else None), predicted(run, "m t.csv")
    for columns in (frame, frame.iloc[:, :-1]):
        np.testing.assert_allclose(qpsvm.load("m").predict(columns), expected)


@pytest.mark.parametrize(
    "cells", [["a", "", "b"], ["a", "None"], ["TRUE", "false", ""], ["TRUE", "FALSE"], [" a", " b"]]
)
def test_a_model_fitted_on_a_data_frame_reads_its_file(run, cells):
    write_table(cells)
    frame = pd.read_csv("t.csv")
    model = make_pipeline(qpsvm.Preprocessor(), qpsvm.SVR()).fit(frame[["x", "kind"]], frame.y)
    qpsvm.save(model, "m")
    np.testing.assert_allclose(predicted(run, "m t.csv"), model.predict(frame))


def test_truth_values_as_labels_are_scored(run):
    Path("t.csv").write_text("x,y\n0.5,FALSE\n1.5,FALSE\n4.5,TRUE\n5.5,TRUE\n")
    frame = pd.read_csv("t.csv")
    qpsvm.save(qpsvm.SVC().fit(frame[["x"]], frame.y), "m")
    assert run("predict m t.csv --target y --json").json["score"]["accuracy"] == 1


@pytest.mark.parametrize("from_table", [False, True])
def test_the_first_index_is_asked_for_when_the_file_does_not_show_it(run, from_table):
    X, y = load_digits(return_X_y=True)
    model = qpsvm.SVC().fit(X[:300], y[:300])
    if from_table:
        pd.DataFrame(X[:300]).add_prefix("p").assign(y=y[:300]).to_csv("t.csv", index=False)
        run("train t.csv -o m --no-scale")
        model = qpsvm.load("m")
    else:
        qpsvm.save(model, "m")
    expected = model.predict(X[300:]).astype(str).tolist()
    dump_svmlight_file(X[300:], y[300:], "zero")
    dump_svmlight_file(X[300:], y[300:], "one", zero_based=False)
    assert "--first-index" in run("predict m zero", status=2).err
    assert predicted(run, "m zero --first-index 0") == expected
    assert predicted(run, "m one") == predicted(run, "m one --first-index 1") == expected


def peak_bytes(action):
    action()  # Imports and compiles.
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("options", ["", "--range r"])
def test_reading_for_a_model_with_a_huge_index_costs_only_the_non_zeros(run, options):
    header = "svm_type epsilon_svr\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 0\nSV\n"
    Path("m").write_text(f"{header}1 1:1 100000000:2\n")
    Path("r").write_text("x\n0 1\n1 0 1\n100000000 0 1\n")
    Path("new").write_text("1 0:5 1:3\n1 100000000:1\n1 2:1\n")
    found, peak = peak_bytes(lambda: predicted(run, f"m new {options}"))
    assert found == pytest.approx([3, 2, 0])
    assert peak < 20e6


def test_a_sparse_file_stays_sparse_behind_a_scaler(run):
    Path("d").write_text("1 1:1\n-1 200000:1\n" * 100)
    rows = qpsvm.read_data("d")
    model = make_pipeline(MaxAbsScaler(), qpsvm.SVC(kernel="linear"))
    qpsvm.save(model.fit(rows.features, rows.target), "m")
    found, peak = peak_bytes(lambda: predicted(run, "m d"))
    assert found == ["1", "-1"] * 100
    assert peak < 100e6


@pytest.mark.parametrize("kernel", ["linear", "polynomial", "rbf", "sigmoid"])
@pytest.mark.parametrize("copies", [1, 2000])
def test_predicting_with_a_huge_index_costs_only_the_non_zeros(run, kernel, copies):
    header = f"svm_type epsilon_svr\nkernel_type {kernel}\ndegree 2\ngamma 0.1\ncoef0 1\n"
    vectors = "1 1:1 100000000:2\n-0.5 1:-1 7:1\n"
    Path("m").write_text(f"{header}nr_class 2\ntotal_sv 2\nrho 1\nSV\n{vectors}")
    Path("new").write_text("1 1:3 5:1 6:2\n1 100000000:1\n1 7:1\n" * copies)
    rows = [{1: 3, 5: 1, 6: 2}, {100000000: 1}, {7: 1}]
    expected = svmutil.svm_predict([0] * 3, rows, svmutil.svm_load_model("m"), "-q")[0] * copies
    Z = qpsvm.read_data("new").features
    for action in (
        lambda: predicted(run, "m new"),
        lambda: qpsvm.load("m").predict(Z),
        lambda: qpsvm.load(*qpsvm.export_libsvm(qpsvm.load("m"), "copy")).predict(Z),
    ):
        found, peak = peak_bytes(action)
        np.testing.assert_allclose(found, expected, atol=1e-12)
        assert peak < 20e6
