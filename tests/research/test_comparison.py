"""`compare`, its exports, the scaling study, and the example that uses them."""

import csv
import io
import json
import runpy
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import qpsvm
from qpsvm.solvers import cvxpy_route
from qpsvm.studies import routes
from qpsvm.studies.scaling import Curve
from qpsvm.studies.subsets import subset

matplotlib.use("agg")
HOSTILE = "=1+<b>x</b>|$a_b$ \\input{c} 5%\n\x1b[2J"


@dataclass
class Broken(qpsvm.Solver):
    name: str = "broken"

    def solve(self, programme, request):
        raise RuntimeError(HOSTILE)


class Wrong(qpsvm.Solver):
    name = "wrong"

    def solve(self, programme, request):
        answer = qpsvm.SMO().solve(programme, request)
        return replace(answer, beta=0.9 * answer.beta)


def test_the_default_routes_agree_on_every_variant(declare):
    comparison = qpsvm.compare(declare(50, qpsvm.RBF(0.2)))
    both = [(s, form) for s in ("osqp", "ecos", "clarabel") for form in ("primal", "dual")]
    assert [(row.solver, row.form) for row in comparison.rows] == [*both, ("smo", "dual")]
    assert {row.status for row in comparison.rows} == {"optimal"}
    assert comparison.agree is True
    assert str(comparison).splitlines()[-1].startswith("All 7 answers agree")


def test_a_row_holds_the_known_answer_and_the_solvers_own():
    problem = qpsvm.SoftMargin([[0], [2], [3], [4], [9]], [0, 1, 0, 1, 1])
    (row,) = qpsvm.compare(problem, "ecos", forms="dual", tol=1.0).rows
    assert (row.objective, row.support_vectors) == (pytest.approx(21 / 8), 4)
    assert row.gap < 1e-12 < row.own_gap
    parts = row.build_seconds, row.solve_seconds, row.certify_seconds, row.polish_seconds
    assert row.seconds == pytest.approx(sum(parts))


def test_several_tolerances(small):
    comparison = qpsvm.compare(small, "smo", tol=[1e-2, 1e-8], polish=False)
    loose, tight = comparison.rows
    assert tight.own_violation <= 1e-8 < loose.own_violation <= 1e-2
    assert loose.iterations < tight.iterations
    assert comparison.agree and "tol" in comparison.to_markdown()


def test_a_wrong_answer_is_a_disagreement(small):
    comparison = qpsvm.compare(small, [Wrong(), "smo"], polish=False)
    wrong, right = (row.solution.decision_function(small.X) for row in comparison.rows)
    assert comparison.rows[0].difference == pytest.approx(np.abs(wrong - right).max())
    assert not comparison.agree
    assert "do not agree" in comparison.verdict and "wrong dual" in comparison.verdict
    assert not qpsvm.compare(small, Wrong(), polish=False).agree


def test_a_failing_solver_is_a_row(small):
    comparison = qpsvm.compare(small, [Broken(), "smo"])
    assert [row.status for row in comparison.rows] == ["failed", "optimal"]
    assert not comparison.agree and "broken dual failed" in comparison.verdict


def test_routes_that_cannot_run_are_skipped_with_the_reason(small, monkeypatch):
    def skipped(*arguments, **options):
        comparison = qpsvm.compare(*arguments, **options)
        assert comparison.agree and comparison.rows[0].status == "skipped"
        return comparison.rows[0].note

    X = np.random.default_rng(0).normal(size=(5001, 2))
    assert "Too large" in skipped(qpsvm.SoftMargin(X, X[:, 0] > 0, kernel=qpsvm.RBF()))
    assert "eigenvalue" in skipped(qpsvm.SoftMargin(small.X, small.y, kernel=qpsvm.Sigmoid(0.1)))
    assert "no form 'primal'" in skipped(small, ["smo", "osqp"], forms="primal")
    monkeypatch.setattr(cvxpy_route, "installed", lambda: ["osqp"])
    assert "pip install ecos" in skipped(small, ["ecos", "smo"])


def test_a_route_that_would_overrun_is_never_started(monkeypatch):
    monkeypatch.setattr(routes, "_trial_seconds", lambda _, size, *a, **k: (size / 400) ** 3)
    X = np.random.default_rng(0).normal(size=(3200, 2))
    comparison = qpsvm.compare(qpsvm.SoftMargin(X, X[:, 0] > 0), "ecos", forms="dual")
    assert comparison.rows[0].note.startswith("Would take about 510 s or more, judging by 800")
    assert not comparison.agree


def test_any_solver_without_a_time_limit_is_rehearsed(monkeypatch):
    class Tireless(Wrong):
        def takes(self, option):
            return option != "time_limit"

    monkeypatch.setattr(routes, "_trial_seconds", lambda _, size, *a, **k: (size / 400) ** 3)
    X = np.random.default_rng(0).normal(size=(3200, 2))
    slow, smo = qpsvm.compare(qpsvm.SoftMargin(X, X[:, 0] > 0), [Tireless(), "smo"]).rows
    assert slow.note.startswith("Would take") and smo.status == "optimal"


def test_running_out_of_time(small):
    comparison = qpsvm.compare(small, "platt", time_limit=1e-9)
    assert comparison.rows[0].status == "unfinished" and not comparison.agree


def test_errors_in_the_request_are_raised(small):
    with pytest.raises(qpsvm.NotSeparableError):
        qpsvm.compare(qpsvm.HardMargin([[0], [2], [3], [4]], [0, 1, 0, 1]))
    for options, cause in [
        ({"solvers": ["smo", "nope"]}, "Unknown solver 'nope'"),
        ({"solvers": []}, "solvers is empty"),
        ({"forms": "both"}, "Unknown form"),
        ({"solvers": "smo", "forms": "primal"}, "no form 'primal'"),
        ({"tol": [1e-3, 0]}, "tol"),
        ({"time_limit": -1}, "time_limit"),
    ]:
        with pytest.raises(ValueError, match=cause):
            qpsvm.compare(small, **options)


def test_exports_keep_numbers_exact_and_text_inert(small, tmp_path):
    comparison = qpsvm.compare(small, [Broken(HOSTILE), "smo"])
    objective = comparison.rows[1].objective
    assert comparison.to_frame()["objective"][1] == objective
    assert comparison.to_csv(tmp_path / "t.csv") == (tmp_path / "t.csv").read_text()
    broken, smo = csv.DictReader(io.StringIO(comparison.to_csv()))
    assert broken["solver"].startswith("'=1+") and float(smo["objective"]) == objective

    markdown = comparison.to_markdown()
    assert [line.replace("\\|", "").count("|") for line in markdown.splitlines()[:4]] == [9] * 4
    assert r"\<b\>x\</b\>\|\$a_b\$" in markdown
    assert r"\$a\_b\$ \textbackslash{}input\{c\} 5\%" in comparison.to_latex()
    assert "\\input" not in comparison.to_latex(details=True)
    assert comparison.to_latex(details=True).count(r"\begin{tabular}") == 3
    assert "<b>" not in comparison._repr_html_() and "&lt;b&gt;" in comparison._repr_html_()
    assert "\x1b" not in str(comparison)


def test_tables_align_and_keep_counts_whole(small):
    comparison = qpsvm.compare(small, [Broken(), "smo"])
    count = str(comparison.rows[1].support_vectors)
    _, _, head, broken, smo, *_ = comparison.to_text(details=False).splitlines()
    assert head.startswith("form  solver  status ") and smo.startswith("dual  smo     optimal ")
    assert smo[: head.index("SVs") + 3].endswith(f" {count}") and broken.split()[3:] == ["-"] * 5
    rows = csv.DictReader(io.StringIO(comparison.to_csv()))
    assert [row["support_vectors"] for row in rows] == ["", count]


def test_printing_a_solution_loads_no_pandas():
    code = (
        "import sys, qpsvm; s = qpsvm.SoftMargin([[0], [1]], [0, 1]).solve(); "
        "print(s, s.certificate, s._repr_html_(), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


def test_the_dict_is_strict_json_even_without_a_gap(small):
    problem = qpsvm.SoftMargin(small.X, small.y, kernel=qpsvm.Sigmoid(0.1))
    result = json.loads(json.dumps(qpsvm.compare(problem).to_dict(), allow_nan=False))
    assert (result["rows"][-1]["status"], result["rows"][-1]["gap"]) == ("stationary", None)


def test_a_subset_is_the_same_problem_on_fewer_rows(declare):
    problem = declare(90, qpsvm.RBF(0.2))
    fewer, more = subset(problem, 20), subset(problem, 40)
    assert set(fewer.gram.index) < set(more.gram.index) and len(more.gram) == 40
    masked = problem.with_parameters(sample_weight=np.isin(np.arange(90), more.gram.index))
    assert more.solve().objective == pytest.approx(masked.solve().objective)


class Margins(qpsvm.SoftMargin):
    """Has a margin for each row and a setting, and names neither in `parameters`."""

    def __init__(self, X, y, margins, factor=1.0):
        super().__init__(X, y)
        self.margins, self.factor = margins, factor

    def reduce(self):
        target = self.factor * self.signs * np.asarray(self.margins)
        return qpsvm.Programme.of(self.gram, sign=self.signs, target=target, cap=self.sample_weight)


@pytest.mark.parametrize("container", [np.array, list, pd.Series])
def test_a_subset_keeps_a_subclasss_own_attributes(small, container):
    margins = np.linspace(1, 2, 80)
    problem = Margins(small.X, small.y, container(margins), factor=3.0)
    problem.solve()
    sample = subset(problem, 30)
    rows = sample.gram.index
    fresh = Margins(small.X[rows], small.y[rows], margins[rows], factor=3.0)
    assert sample.solve().objective == pytest.approx(fresh.solve().objective)


def test_the_exponent_of_a_power_law():
    assert Curve("dual", "a", {n: 3e-7 * n**2.5 for n in (10, 40, 90)}).exponent == pytest.approx(
        2.5
    )


def test_scaling_study(small):
    study = qpsvm.scaling_study(small, ["smo", Broken()], sizes=[80, 20, 40])
    smo, broken = study.curves
    assert list(smo.seconds) == [20, 40, 80] and np.isfinite(study.exponents["dual", "smo"])
    assert not broken.seconds and "At 20 rows, failed" in str(study)
    ax = study.plot()
    assert (ax.get_xscale(), ax.get_yscale(), len(ax.lines)) == ("log", "log", 1)
    assert list(ax.lines[0].get_ydata()) == list(smo.seconds.values())
    with pytest.raises(ValueError, match="from 2 to 80"):
        qpsvm.scaling_study(small, sizes=[40, 81])
    with pytest.raises(ValueError, match="two or more"):
        qpsvm.scaling_study(small, sizes=40)


@pytest.mark.parametrize("own_file", [False, True])
def test_the_example(own_file, small, tmp_path, monkeypatch, capsys):
    np.savetxt(tmp_path / "data.csv", np.c_[small.X, small.y], delimiter=",")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", "--rows", "60", *["data.csv"] * own_file])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "compare_formulations.py"))
    assert "All 12 answers agree" in capsys.readouterr().out
    written = {path.name for path in (tmp_path / "comparison").iterdir() if path.stat().st_size}
    assert written == {"table.csv", "table.md", "table.tex", "scaling.csv", "scaling.png"}
