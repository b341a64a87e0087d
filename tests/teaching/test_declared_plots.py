"""Plots and lessons of declared models, and lessons at the limits of arithmetic."""

import io

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy import sparse

import qpsvm
from qpsvm.kernels.gram import Gram

random = np.random.default_rng(0)
X = random.normal(size=(30, 4))
t = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1]
y, RBF = np.sign(t), qpsvm.RBF(0.5)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="svg")


def drawn(ax, label):
    (found,) = (each for each in (*ax.lines, *ax.collections) if each.get_label() == label)
    return np.asarray(found.get_xydata() if found in ax.lines else found.get_offsets())


def classifier(X, loss=cp.pos, kernel=RBF):
    f = qpsvm.Function(kernel)
    return qpsvm.declare(cp.Minimize(f.squared_norm / 2 + cp.sum(loss(1 - cp.multiply(y, f(X))))))


def quantiles(X):
    f, q = qpsvm.Function(RBF, outputs=2), np.array([0.2, 0.8])
    e = t[:, None] - f(X)
    loss = cp.sum(cp.maximum(cp.multiply(q, e), cp.multiply(q - 1, e)))
    return qpsvm.declare(cp.Minimize(f.squared_norm + 5 * loss)).solve()


@pytest.mark.parametrize("loss", [cp.pos, cp.logistic])
def test_the_lines_are_levels_of_f(ax, loss):
    solution = classifier(X[:, :2], loss).solve()
    qpsvm.plot_boundary(solution, y=y, feature_names=["a", "b"], ax=ax)
    assert drawn(ax, "class +1") == pytest.approx(X[y > 0, :2]) and ax.get_ylabel() == "b"
    lines = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    assert [level for line in lines for level in line.levels] == [0, -1, 1]
    for line in lines:
        for level, path in zip(line.levels, line.get_paths(), strict=True):
            assert solution.decision_function(path.vertices) == pytest.approx(level, abs=0.01)


@pytest.mark.parametrize("d", [1, 4])
def test_a_declared_hinge_is_drawn_where_the_built_in_one_is(ax, d):
    qpsvm.plot_boundary(classifier(X[:, :d]), y=y, ax=ax)
    own = qpsvm.plot_boundary(qpsvm.SoftMargin(X[:, :d], y, kernel=RBF), ax=Figure().subplots())
    assert drawn(ax, "class +1") == pytest.approx(drawn(own, "class +1"), abs=1e-5)


@pytest.mark.parametrize("kernel", [None, qpsvm.Precomputed()])
def test_points_that_are_sparse_or_no_vectors(ax, kernel):
    solution = classifier(X @ X.T if kernel else sparse.csr_array(X), kernel=kernel).solve()
    qpsvm.plot_boundary(solution, ax=ax)
    distances = qpsvm.SoftMargin(X, y).solve().distance(X)
    assert drawn(ax, "row")[:, 0] == pytest.approx(distances, abs=1e-5)


def test_a_linear_model_on_the_conic_route(ax):
    solution = classifier(X, cp.logistic, None).solve()
    distances = (X @ solution.w + solution.intercept) / np.linalg.norm(solution.w)
    assert drawn(qpsvm.plot_boundary(solution, ax=ax), "row")[:, 0] == pytest.approx(distances)
    assert qpsvm.compare(solution.problem, "clarabel").agree


def test_labels_of_several_sets_of_points_need_their_rows(ax):
    f = qpsvm.Function(RBF)
    loss = cp.sum(cp.pos(1 - f(X[y > 0]))) + cp.sum(cp.pos(1 + f(X[y < 0])))
    solution = qpsvm.declare(cp.Minimize(f.squared_norm + loss)).solve()
    with pytest.raises(ValueError, match="2 sets of points"):
        qpsvm.plot_boundary(solution, y=y, ax=ax)
    qpsvm.plot_boundary(solution, X=X, y=np.where(y > 0, "up", "down"), ax=ax)
    assert drawn(ax, "class up")[:, 0] == pytest.approx(solution.distance(X[y > 0]))


def test_several_outputs_are_regions(ax):
    f, Y = qpsvm.Function(RBF, outputs=3), np.eye(3)[np.digitize(t, [-0.4, 0.4])]
    solution = qpsvm.declare(cp.Minimize(f.squared_norm + cp.sum_squares(f(X[:, :2]) - Y))).solve()
    (image,) = qpsvm.plot_boundary(solution, y=Y.argmax(axis=1), ax=ax).images
    corners = np.reshape(image.get_extent(), (2, 2)).T
    diagonal = solution.decision_function(np.linspace(*corners, len(image.get_array())))
    assert (image.get_array().diagonal() == diagonal.argmax(axis=1)).all()


def test_several_outputs_are_curves(ax):
    solution = quantiles(X[:, :1])
    qpsvm.plot_tube(solution, y=t, epsilon=0.1, ax=ax)
    assert drawn(ax, "row") == pytest.approx(np.column_stack((X[:, 0], t)))
    x, upper = drawn(ax, "f(x)[1]").T
    assert upper == pytest.approx(solution.decision_function(x[:, None])[:, 1])


def test_several_outputs_of_several_features(ax):
    solution = quantiles(X)
    f = solution.decision_function(X)
    assert drawn(qpsvm.plot_tube(solution, y=t, ax=ax), "f(x)[0]") == pytest.approx(
        np.c_[f[:, 0], t]
    )
    ax.clear()
    assert drawn(qpsvm.plot_tube(solution, ax=ax), "f(x)[1]")[:, 1] == pytest.approx(f[:, 1])
    ax.clear()
    largest = drawn(qpsvm.plot_boundary(solution, ax=ax), "f(x)[1] is largest")
    assert len(largest) == np.count_nonzero(f[:, 1] > f[:, 0])


@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize("trend", [False, True])
def test_the_gap_holds_the_optimum_in_the_models_units(ax, sense, trend):
    f = qpsvm.Function(RBF)
    fit = f(X) + X[:, :2] @ cp.Variable(2) if trend else f(X)
    cost = 3 * f.squared_norm + 9 * cp.norm1(t - fit) + 7
    problem = qpsvm.declare(cp.Minimize(cost) if sense > 0 else cp.Maximize(-cost))
    qpsvm.plot_gap(problem.solve("smo" if trend else "platt", trace=True), ax=ax)
    best = sense * problem.primal().solve("CLARABEL")
    primal, dual = (sense * drawn(ax, name)[:, 1] for name in ("best primal P", "dual D"))
    assert (primal >= best - 1e-5).all() and (dual <= best + 1e-5).all() and dual[0] < best - 1e-3
    assert [primal[-1], dual[-1]] == pytest.approx([best, best], rel=1e-4)
    assert min(ax.get_ylim()) < sense * best < max(ax.get_ylim())


@pytest.mark.parametrize("loss", [cp.pos, cp.logistic])
def test_what_refuses_a_declared_model(loss):
    problem = classifier(X, loss)
    for subject in problem, problem.solve():
        for function in qpsvm.explain, qpsvm.plot_hulls, qpsvm.plot_path:
            with pytest.raises(qpsvm.UnsupportedError, match="does not take a declared model"):
                function(subject)
    with pytest.raises(qpsvm.UnsupportedError, match="does not take a declared model"):
        qpsvm.plot_smo_step(problem, np.zeros(30), (0, 1))
    with pytest.raises(ValueError, match="needs the solver's steps"):
        qpsvm.plot_gap(subject)
    with pytest.raises(ValueError, match="y must have shape"):
        qpsvm.plot_boundary(subject, y=y[1:])
    with pytest.raises(ValueError, match="use plot_tube"):
        qpsvm.plot_boundary(subject, y=t)


def test_a_variant_refuses_other_labels():
    with pytest.raises(qpsvm.UnsupportedError, match="y is for declared models"):
        qpsvm.plot_boundary(qpsvm.SoftMargin(X, y), y=-y)


def test_float32_rounding_is_not_a_breach_of_mercers_condition():
    K = (X @ X.T).astype(np.float32)
    assert np.linalg.eigvalsh(K.astype(float))[0] < -1e-8
    lesson = qpsvm.explain(qpsvm.SoftMargin(K, y, kernel=qpsvm.Precomputed()))
    assert all(check.holds for check in lesson.checks) and "float32" in lesson.checks[-1].claim
    lesson = qpsvm.explain(
        qpsvm.SoftMargin(K - np.eye(30, dtype="f") / 100, y, 0.1, qpsvm.Precomputed())
    )
    assert not lesson.checks[-1].holds


def test_an_unchecked_kernel_is_not_said_to_fail():
    Z = random.normal(size=(410, 2))
    gram = Gram(qpsvm.Precomputed(), (Z @ Z.T).astype(np.float32), checked_rows=10)
    solution = qpsvm.SoftMargin(gram, np.sign(Z[:, 0]), C=0.01).solve("smo", polish=False)
    assert gram.mercer.evidence == "unchecked"
    lesson = qpsvm.explain(solution)
    assert "not known to meet" in str(lesson) and lesson.checks[-1].holds


def test_a_lesson_says_why_one_class_has_no_w():
    assert "surround the origin" in str(qpsvm.explain(qpsvm.OneClass(X - X.mean(axis=0))))


def test_a_hard_margin_at_the_limit_of_float64():
    Z = random.normal(size=(30, 1))
    with pytest.raises(ValueError, match="too narrow for float64"):
        qpsvm.explain(qpsvm.HardMargin(Z, y, qpsvm.RBF(0.01)))
    generator = np.random.default_rng(1)  # Solved to 1e-6, but not to leave-one-out's tolerance.
    Z, signs = generator.normal(size=(30, 1)), generator.choice([-1, 1], 30)
    assert "The kernel trick" in str(qpsvm.explain(qpsvm.HardMargin(Z, signs, qpsvm.RBF(10))))
