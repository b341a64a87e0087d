"""`train`, `predict` and `export`."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

import qpsvm

IRIS = load_iris(as_frame=True)
X, NAMES = IRIS.data.set_axis([*"abcd"], axis=1), IRIS.target_names[IRIS.target]


@pytest.fixture(autouse=True)
def iris(run):
    X.assign(kind=NAMES).to_csv("iris.csv", index_label="id")
    dump_svmlight_file(X, IRIS.target, "iris.svm", zero_based=False)


def test_train_reports_and_predict_matches_scikit_learn(run):
    report = run("train iris.csv -C 3").out
    for fact in ("150 rows", "kind (classification)", "id (row numbers)", "C=3", "optimal"):
        assert fact in report
    expected = make_pipeline(MinMaxScaler((-1, 1)), svm.SVC(C=3)).fit(X, NAMES).predict(X)
    result = run("predict iris.model.npz iris.csv")
    assert result.out.split() == expected.tolist()
    assert f"{(expected == NAMES).sum()} of 150" in result.err

    X[[*"dbca"]].to_excel("shuffled.xlsx", index=False)
    assert run("predict iris.model.npz shuffled.xlsx")[1:] == (result.out, "")
    X[[*"abd"]].to_csv("short.csv", index=False)
    assert "lacks the column 'c'" in run("predict iris.model.npz short.csv", status=2).err


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        (
            "--nu 0.3 -k poly --degree 2 --coef0 1",
            svm.NuSVC(nu=0.3, kernel="poly", degree=2, coef0=1),
        ),
        ("--task regression -g auto", svm.SVR(gamma="auto")),
        ("--variant nu-svr -k linear -C 0.1", svm.NuSVR(kernel="linear", C=0.1)),
        ("--variant one-class --nu 0.2 -g 0.5", svm.OneClassSVM(nu=0.2, gamma=0.5)),
    ],
)
def test_variants_without_scaling(run, options, reference):
    run(f"train iris.svm -o m --no-scale --tol 1e-7 {options}")
    columns = run("predict m iris.svm --json --decision-values").json["columns"]
    reference.set_params(tol=1e-7).fit(X, IRIS.target)
    if "decision" in columns:
        np.testing.assert_allclose(columns["decision"], reference.decision_function(X), atol=1e-3)
    else:
        np.testing.assert_allclose(
            np.float64(columns["prediction"]), reference.predict(X), atol=1e-3
        )


def test_a_precomputed_kernel_as_a_table_and_as_libsvm_text(run):
    K = qpsvm.RBF(0.5)(X)
    pd.DataFrame(K).assign(y=IRIS.target).to_csv("k.csv", header=False, index=False)
    dump_svmlight_file(np.column_stack([np.arange(1, 151), K]), IRIS.target, "k.svm")
    expected = svm.SVC(gamma=0.5).fit(X, IRIS.target).predict(X).astype(str).tolist()
    for file in ("k.csv", "k.svm"):
        assert run(f"train {file} -k precomputed --cv 3 --json").json["cross_validation"]["score"]
        assert run(f"predict k.model.npz {file}").out.split() == expected
    run("export k.model.npz -o k.libsvm")
    assert run("predict k.libsvm k.svm").out.split() == expected


def test_regression_does_not_depend_on_the_targets_unit(run):
    scores = []
    for unit in (1e-4, 1, 1e5):
        X.assign(d=X.d * unit).to_csv("size.csv", index=False)
        scores.append(run("train size.csv --cv 3 --json").json["cross_validation"]["score"]["r2"])
    assert scores == pytest.approx([scores[1]] * 3, abs=1e-3)
    assert scores[1] > 0.9


def test_unseen_features_and_categories_count_in_the_distance(run):
    Path("two.svm").write_text("+1 1:1 2:1\n-1 1:-1 2:1\n")
    Path("new.svm").write_text("+1 1:1 2:1\n+1 1:1 2:1 7:2\n+1 0:2 1:1 2:1\n")
    Path("two.csv").write_text("x,skin,y\n1,dark,b\n-1,dark,a\n")
    Path("new.csv").write_text("x,skin\n1,dark\n1,pale\n")
    for kind, distances in (("svm", [0, 4, 4]), ("csv", [0, 2])):
        run(f"train two.{kind} -o m --hard-margin -g 0.5 --no-scale")
        result = run(f"predict m new.{kind} --decision-values --json")
        expected = np.exp(-0.5 * np.array(distances))
        assert result.json["columns"]["decision"] == pytest.approx(expected)
        model = qpsvm.load("m")
        assert model.decision_function(model[0].read(f"new.{kind}")) == pytest.approx(expected)
    assert "1 of 2 rows have values that training never saw" in result.err


def test_probabilities_and_decision_values_in_csv(run):
    run("train iris.csv -o m --probability --balanced")
    assert run("predict m iris.csv --probabilities --decision-values -o out.csv").out == ""
    table = pd.read_csv("out.csv")
    shares = table.filter(like="probability")
    assert shares.sum(axis=1).tolist() == pytest.approx([1] * 150)
    assert ("probability " + table.prediction).tolist() == shares.idxmax(axis=1).tolist()
    assert (table["decision setosa vs virginica"][:50] > 0).all()


def test_labels_stay_text(run):
    labels = ["=1+1", "[red]好", "-x", "-1", "\x1b[2Ja"]
    pd.DataFrame({"[b]x": np.arange(5) / 2, "y": labels}).to_csv("odd.csv", index=False)
    report = run("train odd.csv -o m --hard-margin").out
    printed = run("predict m odd.csv").out
    assert "[red]好" in report
    assert "\x1b" not in report + printed
    assert printed.split("\n")[:4] == labels[:4]
    run("predict m odd.csv -o out.csv")
    rows = list(csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1:5] == [["'=1+1"], ["[red]好"], ["'-x"], ["-1"]]


def test_tuning_finds_what_the_defaults_miss(run):
    x = np.random.default_rng(0).uniform(0, 1, 200)
    pd.DataFrame({"x": x, "y": np.sin(25 * x) > 0}).to_csv("waves.csv", index=False)
    plain = run("train waves.csv --cv 4 --json").json
    tuned = run("train waves.csv --cv 4 --json --tune").json
    assert plain["cross_validation"]["score"]["accuracy"] < 0.75
    assert tuned["cross_validation"]["score"]["accuracy"] > 0.9
    assert tuned["model"]["parameters"] == tuned["tuning"]["parameters"]
    fixed = run("train iris.csv --target d --json --tune -C 2").json
    assert [*fixed["tuning"]["parameters"]] == ["gamma"]
    assert fixed["model"]["parameters"]["C"] == 2


def test_export_and_predict_with_its_range_file(run):
    run("train iris.svm -o m")
    assert run("export m -o exported").out == "Wrote exported\nWrote exported.range\n"
    expected, result = run("predict m iris.svm").out, run("predict exported iris.svm")
    assert result.out == expected
    assert "exported.range" in result.err
    Path("exported.range").rename("moved")
    assert run("predict exported iris.svm --range moved").out == expected
    assert run("predict exported iris.svm").out != expected


@pytest.mark.parametrize("first", ["passthrough", StandardScaler(), qpsvm.Preprocessor()])
def test_models_saved_from_python(run, first):
    named = make_pipeline(first, qpsvm.SVC()).fit(X, NAMES)
    qpsvm.save(named, "named")
    result = run("predict named iris.csv --target kind")
    assert result.out.split() == named.predict(X).tolist()
    assert result.err.startswith("Score: accuracy")

    plain = make_pipeline(first, qpsvm.SVC()).fit(X.to_numpy(), IRIS.target)
    qpsvm.save(plain, "plain")
    dump_svmlight_file(X, IRIS.target, "zero.svm", zero_based=True)
    X.to_csv("bare.csv", header=False, index=False)
    for file in ("iris.svm", "zero.svm", "bare.csv"):
        found = run(f"predict plain {file}").out.split()
        assert found == plain.predict(X.to_numpy()).astype(str).tolist()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train absent.csv", "absent.csv: cannot be opened"),
        ("train iris.csv -o iris.csv", "would be overwritten"),
        ("train iris.csv -o no/m", "does not exist"),
        ("train iris.csv -C 0", "'C' parameter"),
        ("train iris.csv -g wide", "--gamma"),
        ("train iris.csv --degree 2", "no parameter degree"),
        ("train iris.csv --solver best", "Unknown solver"),
        ("train iris.csv --task regression", "regression needs numbers"),
        ("train iris.csv --target d --probability", "for classification"),
        ("train iris.csv --hard-margin -k linear", "not separable"),
        ("train iris.csv --variant one-class --cv 3", "no target"),
        ("train iris.csv --tune -C 1 -g 1", "neither is open"),
        ("train iris.csv -k precomputed", "whole matrix"),
        ("train iris.csv --cv 1", "--cv"),
        ("train iris.csv --fast", "--fast"),
        ("predict iris.csv iris.csv", "iris.csv: is not a model"),
        ("predict absent iris.csv", "absent"),
        ("compare iris.csv", "--classes"),
        ("compare iris.csv --classes setosa rose", "no class 'rose'"),
        ("compare --target kind", "need a FILE"),
        ("explain --example nothing", "three-points"),
        ("explain -C 3", "Give a FILE"),
        ("explain --example xor -k linear", "Give a FILE"),
        ("explain --no-scale", "Give a FILE"),
        ("explain --list -o list.txt", "alone"),
        ("compare --sheet one", "need a FILE"),
        ("compare --no-header", "need a FILE"),
        ("compare --variant svc --task regression", "not for regression"),
        ("compare --hard-margin --loss hinge", "no loss"),
        ("train iris.csv -k precomputed --scale", "cannot be scaled"),
        ("train iris.csv --sheet one", "has no sheet"),
        ("train iris.svm --header", "has no header"),
        ("train iris.svm --keep 1", "columns cannot be chosen"),
    ],
)
def test_errors_are_short_and_name_the_cause(run, line, cause):
    message = run(line, status=2).err
    assert cause in message
    assert len(message.splitlines()) <= 2
    assert sorted(path.name for path in Path().iterdir()) == ["iris.csv", "iris.svm"]


def test_predict_and_export_obey_or_refuse_each_option(run):
    run("train iris.svm -o m.range --task regression")
    assert "own scaling" in run("predict m.range iris.svm --no-range", status=2).err
    X.to_excel("iris.xlsx", index=False)
    assert "has no encoding" in run("predict m.range iris.xlsx --encoding gbk", status=2).err
    assert "has no first index" in run("predict m.range iris.xlsx --first-index 0", status=2).err
    assert "prediction is f(x)" in run("predict m.range iris.svm --decision-values").err
    assert "would be overwritten" in run("export m.range -o m", status=2).err
    run("export m.range -o e")
    assert "would be overwritten" in run("predict e iris.svm -o e.range", status=2).err


def test_a_precomputed_kernel_whose_lines_are_out_of_order_is_refused(run):
    Path("k.svm").write_text("1 0:2 1:0 2:1\n-1 0:1 1:1 2:0\n")
    assert "in order" in run("train k.svm -k precomputed", status=2).err


@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid"])
def test_one_class_scaling_keeps_the_origin(run, kernel):
    report = run(f"train iris.svm -o m --variant one-class -k {kernel} --nu 0.21 --tol 1e-7")
    assert "keeping zeros" in report.out
    reference = svm.OneClassSVM(kernel=kernel, nu=0.21, tol=1e-7)
    expected = make_pipeline(MaxAbsScaler(), reference).fit(X).decision_function(X)
    found = run("predict m iris.svm --json --decision-values").json["columns"]["decision"]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert "to [-1, 1]\n" in run("train iris.svm -o m --variant one-class").out


def test_tuned_svmguide1(run, data_dir):
    run("train --tune", data_dir / "svmguide1")
    report = run("predict --json svmguide1.model.npz", data_dir / "svmguide1.t.gz").json
    assert report["score"]["accuracy"] >= 0.965


def test_the_published_svmguide1_counts(run, data_dir):
    for options, correct in [("--no-scale -g auto", 2677), ("-g auto", 3846), ("-C 2 -g 2", 3875)]:
        run(f"train -o m {options}", data_dir / "svmguide1")
        report = run("predict --json m", data_dir / "svmguide1.t.gz").json
        # One row has |f| = 2e-4, which is within the tolerance of the published fit.
        assert report["score"]["correct"] == pytest.approx(correct, abs=1)


def test_copies_of_the_watermelon_table_give_the_same_decisions(run, data_dir):
    for pattern in ("3.0a_[nz]*", "3.0_full*"):
        found = []
        for path in (data_dir / "watermelon").glob(pattern):
            run("train -o m", path)
            found.append(
                run("predict --json --decision-values m", path).json["columns"]["decision"]
            )
        assert len(found) > 1
        np.testing.assert_allclose(found, [found[0]] * len(found), atol=1e-6)
