"""What the plots draw, read back from their axes."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import qpsvm
from qpsvm.teaching.plots import style
from qpsvm.teaching.plots.projection import along_hyperplane


@pytest.fixture
def ax():
    """Axes that, after the test, must draw with nothing cut off."""
    figure = Figure(figsize=(5.8, 4.8), layout="constrained")
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png")
    drawn = figure.get_tightbbox()
    assert min(drawn.min) >= -0.01 and (drawn.max <= figure.get_size_inches() + 0.01).all()


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found.get_xydata()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def slack_lines(ax):
    (lines,) = (c for c in ax.collections if isinstance(c, LineCollection))
    return np.array(lines.get_segments())


def test_the_boundary_plot_sizes_rings_by_alpha_and_draws_true_slack(ax):
    solution = qpsvm.example("overlap").solve()
    assert qpsvm.plot_boundary(solution, ax=ax) is ax
    rings = [c for c in ax.collections if isinstance(c, PathCollection)][-1]
    assert np.array(rings.get_offsets()) == pytest.approx(solution.problem.X[solution.support])
    assert np.corrcoef(rings.get_sizes(), solution.alpha[solution.support])[0, 1] > 0.999999
    lengths = np.linalg.norm(np.diff(slack_lines(ax), axis=1)[:, 0], axis=1)
    assert lengths == pytest.approx(solution.slack[solution.slack > 1e-6] * solution.margin / 2)


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(gamma=0.2)])
def test_the_projection_keeps_the_margin_and_stretches_nothing(kernel, ax):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6))
    y = np.sign(X[:, 0] + X[:, 1])
    solution = qpsvm.HardMargin(X, y, kernel=kernel).solve()
    at = along_hyperplane(solution, np.arange(40))[0]
    assert at[y > 0, 0].min() - at[y < 0, 0].max() == pytest.approx(solution.margin)
    K = kernel(X)
    true = (np.diag(K)[:, None] + np.diag(K) - 2 * K)[np.triu_indices(40, 1)]
    assert (pdist(at, "sqeuclidean") <= true + 1e-9).all() and at[:, 1].std() > 0.1
    assert qpsvm.plot_boundary(solution, ax=ax).get_xlabel().startswith("projection")


def test_the_hulls_plot_marks_the_nearest_points(ax):
    problem = qpsvm.HardMargin([[2, 4], [4, 2], [5, 5], [1, 1], [0, 0]], [1, 1, 1, -1, -1])
    qpsvm.plot_hulls(problem, ax=ax)
    assert line(ax, "nearest points") == pytest.approx(np.array([[3, 3], [1, 1]]))


def test_the_hulls_plot_marks_a_shared_point(ax):
    qpsvm.plot_hulls(qpsvm.example("xor-linear"), ax=ax)
    assert line(ax, "in both hulls") == pytest.approx(np.zeros((1, 2)))


@pytest.mark.parametrize("solver", ["platt", "interior_point"])
def test_the_gap_plot_traps_the_optimum(solver, ax):
    solution = qpsvm.example("overlap").solve(solver, trace=True)
    qpsvm.plot_gap(solution, ax=ax)
    primal, dual = line(ax, "best primal P")[:, 1], line(ax, "dual D")[:, 1]
    assert np.nanmax(dual) - 1e-9 <= solution.objective <= primal.min() + 1e-9
    assert primal[-1] - dual[-1] < 1e-4 and np.nanmax(primal - dual) > 0.1


def test_the_smo_plot_shows_the_clipping(ax):
    # The best multipliers for x = 0 and 2 are 1/2 each, which C cuts to 0.3.
    qpsvm.plot_smo_step(qpsvm.SoftMargin([[0], [2]], [-1, 1], C=0.3), [0, 0], (0, 1), ax=ax)
    assert line(ax, "unclipped")[0] == pytest.approx([0.5, 0.5])
    assert line(ax, "after")[0] == pytest.approx([0.3, 0.3])
    assert [text.get_text() for text in ax.texts] == ["L = 0", "H = 0.3"]


@pytest.mark.parametrize("name", ["overlap", "regression", "xor"])
def test_the_smo_plot_takes_the_solver_s_own_step(name, ax):
    problem = qpsvm.example(name)
    before, step = problem.solve("platt", max_iter=2, trace=True).trace
    qpsvm.plot_smo_step(problem, np.abs(before.beta), step.working_set, ax=ax)
    assert line(ax, "after")[0] == pytest.approx(np.abs(step.beta[step.working_set]))


def test_the_path_plot_leaves_the_cap_at_the_hard_margin(ax):
    Cs = np.array([4, 0.1, 0.25, 1])
    qpsvm.plot_path(qpsvm.regularisation_path(qpsvm.SoftMargin([[0], [2]], [-1, 1]), Cs), ax=ax)
    assert line(ax, "class +1")[:, 1] == pytest.approx(np.minimum(np.sort(Cs), 0.5))


def test_the_losses_meet_at_the_boundary(ax):
    qpsvm.plot_losses(ax=ax)
    for name, at_minus_one in (("hinge", 2), ("squared hinge", 4), ("logistic", 1.8946)):
        assert np.interp([-1, 0], *line(ax, name).T) == pytest.approx([at_minus_one, 1], abs=1e-4)


def test_the_tube_plot_draws_true_slack(ax):
    solution = qpsvm.example("regression").solve()
    qpsvm.plot_tube(solution, ax=ax)
    slack = solution.slack.sum(axis=0)
    assert np.ptp(slack_lines(ax)[:, :, 1], axis=1) == pytest.approx(slack[slack > 1e-6])
    assert line(ax, "tube, ε = 0.2")[:, 1] - line(ax, "f(x)")[:, 1] == pytest.approx(0.2)


@pytest.mark.parametrize(("scheme", "name"), [("ovo", "one-vs-one"), ("ovr", "one-vs-rest")])
def test_the_regions_are_the_model_s_predictions(scheme, name, ax):
    y = np.repeat([0, 1, 2], 15)
    X = np.random.default_rng(0).normal(size=(45, 2)) + np.array([[0, 0], [4, 0], [2, 4]])[y]
    model = qpsvm.SVC(kernel="linear", multiclass=scheme).fit(X, y)
    (image,) = qpsvm.plot_regions(model, X, y, ax=ax).images
    left, right, bottom, top = image.get_extent()
    corners = [[left, bottom], [right, bottom], [left, top], [right, top]]
    assert image.get_array()[[0, 0, -1, -1], [0, -1, 0, -1]].tolist() == list(
        model.predict(corners)
    )
    assert name in legend(ax) and model.decision_function_shape == "ovr"


@pytest.mark.parametrize("plot", [qpsvm.plot_boundary, qpsvm.plot_hulls])
def test_a_problem_is_solved_and_labelled_by_its_data_frame(plot, ax):
    problem = qpsvm.HardMargin(pd.DataFrame({"length": [0, 1], "width": [0, 1]}), [0, 1])
    plot(problem, ax=ax)
    assert [ax.get_xlabel(), ax.get_ylabel()] == ["length", "width"]
    assert "x⁽¹⁾ length" in str(qpsvm.explain(problem))


def test_regions_have_the_names_and_class_colours_of_the_boundary_plot(ax):
    X, y = pd.DataFrame({"length": [0, 1], "width": [0, 1]}), [0, 1]
    negative, positive = qpsvm.plot_regions(qpsvm.SVC().fit(X, y), X, y, ax=ax).collections[1::2]
    assert to_hex(positive.get_facecolor()) == style.BLUE != to_hex(negative.get_facecolor())
    assert ax.get_xlabel() == "length"


def test_an_estimator_is_told_what_to_use():
    with pytest.raises(TypeError, match=r"got SVC\. For a fitted SVC there is plot_regions"):
        qpsvm.plot_boundary(qpsvm.SVC())


def test_labels_are_not_typeset(ax):
    labels, names = ["$\\frac{$", "_<b>$x$</b>"], ["$\\nope$", "a\\b"]
    solution = qpsvm.HardMargin([[0, 0], [1, 1]], labels).solve()
    qpsvm.plot_boundary(solution, feature_names=names, ax=ax)  # Drawing bad TeX would raise.
    assert {f"−1: {labels[0]}", f"+1: {labels[1]}"} <= set(legend(ax))
    assert [ax.get_xlabel(), ax.get_ylabel()] == names


def test_long_labels_are_shortened_to_fit(ax):
    solution = qpsvm.HardMargin([[0, 0], [1, 1]], ["no " * 50, "yes " * 50]).solve()
    qpsvm.plot_boundary(solution, feature_names=["length " * 50] * 2, ax=ax)
    assert ax.get_ylabel().endswith("…")


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_labels_get_a_font_that_has_them(ax):
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no CJK font is installed")
    solution = qpsvm.HardMargin([[0, 0], [1, 1]], ["否", "是"]).solve()
    qpsvm.plot_boundary(solution, feature_names=["密度", "含糖率"], ax=ax)
    ax.figure.savefig(io.BytesIO(), format="png")
    assert len(ax.xaxis.label.get_fontfamily()) > 1


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: qpsvm.plot_boundary(qpsvm.example("regression").solve()), "use plot_tube"),
        (lambda: qpsvm.plot_tube(qpsvm.example("xor").solve()), "use plot_boundary"),
        (lambda: qpsvm.plot_gap(qpsvm.example("xor").solve()), "trace=True"),
        (lambda: qpsvm.plot_gap(qpsvm.example("overlap").solve(trace=True)), "only one"),
        (lambda: qpsvm.plot_hulls(qpsvm.example("overlap")), "HardMargin"),
        (lambda: qpsvm.plot_smo_step(qpsvm.example("xor"), np.zeros(4), (1, 1)), "different"),
        (lambda: qpsvm.plot_smo_step(qpsvm.example("xor"), np.zeros(3), (0, 1)), "4 multipliers"),
        (lambda: qpsvm.plot_regions(qpsvm.SVC(), np.eye(3), [0, 1, 2]), "two features"),
    ],
)
def test_a_plot_that_does_not_apply_says_why(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
