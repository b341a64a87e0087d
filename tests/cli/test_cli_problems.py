"""`compare`, `explain`, and the entry point."""

import subprocess
import sys
from pathlib import Path

import pytest

import qpsvm


@pytest.fixture(autouse=True)
def points(run):
    Path("three.csv").write_text("<b>width,height,y\n3,3,yes\n4,3,yes\n1,1,no\n")
    Path("xor.csv").write_text("-1,-1,0\n-1,1,1\n1,-1,1\n1,1,0\n")


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "qpsvm", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "qpsvm train svmguide1 --tune" in result.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "pandas", "sklearn", "numba", "cvxpy", "matplotlib"}


def test_version_and_overview(run):
    assert run("--version").out == f"qpsvm {qpsvm.__version__}\n"
    assert "Examples:" in run("").out


@pytest.mark.parametrize("line", ["three.csv", "xor.csv -k poly --degree 2"])
def test_compare_reaches_the_textbook_optimum(run, line):
    report = run(f"compare {line} --hard-margin --solvers osqp,smo --json").json
    assert report["agree"]
    assert [row["solver"] for row in report["rows"]] == ["osqp", "osqp", "smo"]
    assert [row["objective"] for row in report["rows"]] == pytest.approx([0.25] * 3)


def test_compare_without_a_file(run):
    text = run("compare --solver smo --solver clarabel --form dual").out
    assert "569 rows" in text
    assert "All 2 answers agree" in text


@pytest.mark.parametrize("variant", ["nu-svc", "svr", "nu-svr", "one-class"])
def test_compare_takes_every_variant(run, variant):
    assert run(f"compare xor.csv -k rbf --variant {variant} --solvers smo,clarabel --json").json[
        "agree"
    ]


@pytest.mark.parametrize(
    ("line", "scaling"),
    [
        ("", "divided by its standard deviation"),
        ("--scale", "keeping zeros"),
        ("three.csv --target y --scale", "keeping zeros"),
    ],
)
def test_compare_keeps_the_origin_for_one_class(run, line, scaling):
    report = run(f"compare {line} --variant one-class --solvers smo,clarabel --json").json
    assert scaling in report["data"]["scaling"]
    assert report["agree"]
    assert abs(report["rows"][0]["objective"]) > 0.1


def test_compare_and_explain_say_how_they_scaled(run):
    assert "Scaling      standardised" in run("compare --solver smo").out
    assert "Scaling      none" in run("explain three.csv").out
    assert "to [-1, 1]" in run("explain three.csv --scale").out
    assert "keeping zeros" in run("explain three.csv --target y --scale --variant one-class").out


def test_compare_takes_two_of_several_classes(run):
    Path("line.csv").write_text("x,y\n0.5,a\n2.5,b\n4.5,c\n")
    report = run("compare line.csv --classes a c --solver smo --json").json
    assert report["rows"][0]["objective"] == pytest.approx(2 / 4**2)


def test_compare_exits_with_1_without_agreement(run, monkeypatch):
    def fail(*_):
        raise RuntimeError("broken")

    monkeypatch.setattr(qpsvm.Platt, "solve", fail)
    assert "platt dual failed" in run("compare three.csv --solvers smo,platt", status=1).out
    assert not run("compare three.csv --solvers smo,platt --json", status=1).json["agree"]


def test_compare_refuses_a_hard_margin_on_overlap(run):
    assert "not separable" in run("compare xor.csv --hard-margin", status=2).err


def test_explain(run):
    assert str(qpsvm.explain(qpsvm.example("three-points"))) in run("explain").out
    assert "xor-linear" in run("explain --list").out
    assert "convex hull of a class" in run("explain xor.csv --hard-margin").out
    run("explain three.csv --hard-margin -o lesson.html")
    page = Path("lesson.html").read_text("utf-8")
    assert "&lt;b&gt;width" in page
    assert "<b>width" not in page


@pytest.mark.parametrize(
    ("name", "mark"), [("t.csv", "form,"), ("t.md", "| form"), ("t.tex", "\\begin{tabular}")]
)
def test_compare_writes_the_table_that_the_name_asks_for(run, tmp_path, name, mark):
    run(f"compare --solvers smo -o {name}")
    assert (tmp_path / name).read_text().startswith(mark)


@pytest.mark.parametrize(
    "line", ["compare -o t.xlsx", "explain -o t.pdf", "predict m.npz new.csv -o t.xlsx"]
)
def test_no_file_gets_a_name_that_belies_its_format(run, tmp_path, line):
    assert "Error" in (error := run(line, status=2).err) and "m.npz" not in error
    assert not list(tmp_path.glob("t.*"))


def test_a_lesson_can_be_saved_as_text(run, tmp_path):
    run("explain -o lesson.txt")
    assert (tmp_path / "lesson.txt").read_text(encoding="utf-8") == run("explain").out


def test_predict_says_which_rows_it_skipped(run, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n1.5,2,u\n2.5,1,v\n0.5,3,u\nTotal,6,\n")
    run("train t.csv")
    result = run("predict t.model.npz t.csv")
    assert len(result.out.split()) == 3 and "totals in row 5 skipped" in result.err
