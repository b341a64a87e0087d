"""The course runs, and each page shows what it says that it shows."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch):
    plt.switch_backend("Agg")
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().draw_without_rendering())

    def run(number):
        (page,) = EXAMPLES.glob(f"{number:02}_*.py")
        lines = page.read_text(encoding="utf-8").splitlines()
        cells = [line.split()[2].strip(".,:") for line in lines if line.startswith("# %%")]
        assert cells == ["Picture", "Maths", "Model", "Picture", "Exercise"]
        names = runpy.run_path(str(page))
        drawn, size = plt.gcf().get_tightbbox(), plt.gcf().get_size_inches()
        assert min(drawn.min) >= -0.01 and (drawn.max <= size + 0.01).all()
        return names

    yield run
    plt.close("all")


def test_maximum_margin(run):
    page = run(1)
    assert page["best"] == pytest.approx(np.sqrt(2), rel=1e-6)
    assert all(0 < page["margin"](*guess) < page["best"] for guess in page["guesses"].values())


def test_primal_and_dual(run):
    page = run(2)
    assert [page["primal"].value, page["dual"].value] == pytest.approx([0.25, 0.25])
    assert page["margins"].dual_value == pytest.approx(page["alpha"].value, abs=1e-6)
    assert page["balance"].dual_value == pytest.approx(-2)


def test_soft_margin(run):
    page = run(3)
    optima = [page[name].value for name in ("with_slack", "with_hinge", "dual")]
    assert optima == pytest.approx([page["problem"].solve().objective] * 3, rel=1e-6)
    assert "in both hulls" in page["axes"][0, 0].get_legend_handles_labels()[1]


def test_kernel_trick(run):
    page = run(4)
    assert page["features"] @ page["features"].T == pytest.approx(page["K"])
    assert page["alpha"].value == pytest.approx(np.full(4, 1 / 8))
    assert page["solution"].decision_function([[2, 3]]) == pytest.approx([-6])


def test_too_large_for_cvxpy(run, capsys):
    page = run(5)
    assert "Too large to declare in CVXPY" in capsys.readouterr().out
    assert page["solution"].status == "optimal"
    assert page["small"].objective == pytest.approx(page["solution"].objective, rel=1e-6)


def test_smo_by_hand(run):
    page = run(6)
    assert page["mine"].status == "optimal"
    assert page["dual"] == pytest.approx(page["problem"].solve("clarabel").objective)


def test_the_readme_figure_can_be_drawn_again(run, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["readme_figure.py", str(tmp_path / "margin.png")])
    runpy.run_path(str(EXAMPLES / "readme_figure.py"))
    committed = plt.imread(EXAMPLES.parent / "docs" / "images" / "margin.png")
    assert plt.imread(tmp_path / "margin.png").shape == committed.shape
