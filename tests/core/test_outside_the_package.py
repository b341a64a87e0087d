"""The example that extends qpsvm, and samples of the stress and accuracy commands."""

import inspect
import runpy
import sys
from importlib import import_module

import cvxpy as cp
import numpy as np
import pytest
from core_support import ROOT, ROUTES, VARIANTS, independent, sample
from pytest import approx
from sklearn.datasets import dump_svmlight_file, load_wine
from sklearn.metrics.pairwise import laplacian_kernel

import qpsvm

stress, accuracy = import_module("stress"), import_module("accuracy")
EXAMPLE = ROOT / "examples" / "extending.py"


@pytest.fixture
def extending(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    return import_module("extending")


def test_the_example_runs_and_is_short(extending, capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out.count("optimal") == 3
    for addition in extending.Laplacian, extending.QuantileRegression:
        assert len(inspect.getsourcelines(addition)[0]) < 40


def test_the_new_variant_and_kernel_match_their_definition(extending):
    case, tau = sample("epsilon-svr"), 0.8
    root = np.linalg.cholesky(laplacian_kernel(case.X, gamma=0.3))
    w, b = cp.Variable(len(root)), cp.Variable()
    error = case.y - root @ w - b
    pinball = cp.sum(cp.maximum(tau * error, (tau - 1) * error))
    value = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 3 * pinball)).solve(cp.CLARABEL)
    problem = extending.QuantileRegression(case.X, case.y, tau, 3, extending.Laplacian(0.3))
    for solver, form in ROUTES:
        solution = problem.solve(solver, form=form)
        assert (solution.status, solution.objective) == ("optimal", approx(value))
        assert case.y - solution.predict(case.X) == approx(error.value, abs=1e-3)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5)], ids=["linear", "rbf"])
def test_the_independent_check_rejects_wrong_answers(variant, kernel):
    case = sample(variant, kernel=kernel)
    unfinished = case.problem().solve("smo", max_iter=1)
    other_data = sample(variant, kernel=kernel, seed=1).problem().solve()
    for solution in unfinished, other_data:
        assert not independent.audit(case, solution).confirms(1e-3)
    assert variant != "nu" or not independent.has_no_margin(case)


def test_a_sample_of_the_stress_run():
    for seed in range(120):
        _, outcome, detail = stress.run(seed, seconds=0.3)
        assert outcome not in stress.FAULTS, f"seed {seed}: {detail}"


def test_a_sample_of_the_stress_runs_fits():
    small = [seed for seed in range(100) if stress.stress_fits.plan(seed)[1] < 1100]
    for seed in small[:40]:
        _, outcome, _, detail = stress.fit(seed, seconds=2)
        assert outcome not in stress.FAULTS, f"seed {seed}: {detail}"


def test_the_default_solver_finishes_wherever_float64_allows():
    for seed in [*range(200, 300), 434, 768, 769, 818, 954, 1052, 1132, 1810, 1878, 2977]:
        _, outcome, detail = stress.run(seed, 60, "auto")
        assert outcome in ("optimal", "stationary", "rounding", "refused"), f"seed {seed}: {detail}"


def test_the_accuracy_command(tmp_path, monkeypatch, capsys):
    dump_svmlight_file(*load_wine(return_X_y=True), str(tmp_path / "wine"))
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "--sets", "wine", "--rows", "40"])
    assert not accuracy.main()
    assert "100.0% of the runs" in capsys.readouterr().out
