"""What lessons say about problems whose answers are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import qpsvm
from qpsvm.teaching.document import Table
from qpsvm.teaching.examples import EXAMPLES, XOR_POINTS
from qpsvm.teaching.notation import literal, printable, prose_text
from qpsvm.teaching.steps.kernel import polynomial_features


def words(lesson):
    return " ".join(str(lesson).split())


def table(lesson, caption):
    (found,) = (b for b in lesson.blocks if isinstance(b, Table) and b.caption.startswith(caption))
    return [[prose_text(cell) for cell in row] for row in found.rows]


def clouds(n, d, seed=0):
    rng = np.random.default_rng(seed)
    y = np.resize([1, -1], n)
    return rng.normal(size=(n, d)) + np.outer(y, np.ones(d)) / np.sqrt(d), y


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_check_holds_on_the_examples(name):
    lesson = qpsvm.explain(qpsvm.example(name))
    assert lesson.checks and all(check.holds for check in lesson.checks)
    assert len(lesson.sections) == (4 if name == "xor-linear" else 7)
    assert "$" not in str(lesson)


def test_three_points_are_written_out_in_fractions():
    text = words(qpsvm.explain(qpsvm.example("three-points")))
    assert "3 w₁ + 3 w₂ + b ≥ 1 4 w₁ + 3 w₂ + b ≥ 1 −w₁ − w₂ − b ≥ 1" in text
    assert "(18 α₁² + 25 α₂² + 2 α₃² + 42 α₁ α₂ − 12 α₁ α₃ − 14 α₂ α₃)" in text
    assert "α₁ = 1/4, α₂ = 0, α₃ = 1/4" in text
    assert "b = y₁ − w·x₁ = 1 − 3 = −2" in text
    assert "This margin is 2√2 wide" in text


def test_the_kkt_table_gives_each_row_its_role():
    lesson = qpsvm.explain(qpsvm.SoftMargin([[0], [2], [3], [4], [9]], [-1, 1, -1, 1, 1], C=1))
    assert table(lesson, "Every row") == [
        ["1", "3/8", "1", "0", "on the margin"],
        ["2", "1", "0", "1", "inside the margin"],
        ["3", "1", "−1/2", "3/2", "misclassified"],
        ["4", "3/8", "1", "0", "on the margin"],
        ["5", "0", "7/2", "0", "outside the margin"],
    ]
    assert "D = 21/8 ≤ P = 21/8" in words(lesson)


def test_an_intercept_that_is_not_unique_gets_its_interval():
    lesson = qpsvm.explain(qpsvm.SoftMargin([[0], [2]], [-1, 1], C=0.1))
    assert "−1 ≤ b ≤ 0.6 qpsvm takes the midpoint, −0.2" in words(lesson)
    assert [row[-1] for row in table(lesson, "Every row")] == ["inside the margin"] * 2


def test_shadow_prices_match_the_closed_form():
    # With x = 0 and 2, asking for delta more from either row gives (1 + delta / 2)^2 / 2.
    lesson = qpsvm.explain(qpsvm.HardMargin([[0], [2]], [-1, 1]))
    (_, looser, _, tighter), *_ = table(lesson, "Solving again")
    assert [float(looser), float(tighter)] == pytest.approx([0.499875, 0.500125], abs=1e-5)


def test_xor_shows_the_polynomial_that_the_kernel_fitted():
    lesson = qpsvm.explain(qpsvm.example("xor"))
    assert "f(p, q) = −p q" in words(lesson)
    assert table(lesson, "The short way")[0] == ["row 1", "9", "1", "1", "1"]


@given(st.integers(1, 3), st.integers(1, 3), st.floats(0.1, 3), st.sampled_from([0, 0.5, 2]))
def test_explicit_features_reproduce_the_kernel(degree, d, gamma, coef0):
    X = np.random.default_rng(0).normal(size=(5, d))
    features = polynomial_features(qpsvm.Polynomial(degree, gamma, coef0), X)[2]
    assert features @ features.T == pytest.approx((gamma * X @ X.T + coef0) ** degree)


def test_overlap_is_explained_from_the_problem_or_from_its_error():
    problem = qpsvm.example("xor-linear")
    with pytest.raises(qpsvm.NotSeparableError) as raised:
        problem.solve()
    text = words(qpsvm.explain(raised.value))
    assert "1/2 (−1, 1) + 1/2 (1, −1) = (0, 0) = 1/2 (−1, −1) + 1/2 (1, 1)" in text
    assert text == words(qpsvm.explain(problem))


def test_a_kernel_that_breaks_mercer_claims_no_gap():
    X, y = clouds(30, 3)
    lesson = qpsvm.explain(qpsvm.SoftMargin(X, y, kernel=qpsvm.Sigmoid(gamma=2, coef0=-1)))
    assert "no gap is claimed" in words(lesson) and "Strong duality" not in words(lesson)
    (failed,) = (check for check in lesson.checks if not check.holds)
    assert "eigenvalue" in failed.claim


def shared_letters(first, second):
    return [[len(set(a) & set(b)) for b in second] for a in first]


WORDS = ["ab", "xy", "abc", "yc"]
AWKWARD = {
    "sparse": lambda X, y: qpsvm.SoftMargin(csr_array(X.clip(0)), y),
    "precomputed": lambda X, y: qpsvm.NuMargin(qpsvm.RBF(0.2)(X), y, kernel=qpsvm.Precomputed()),
    "strings": lambda X, y: qpsvm.SoftMargin(WORDS, y[:4], kernel=shared_letters),
    "w is zero": lambda X, y: qpsvm.SoftMargin(XOR_POINTS, [0, 1, 1, 0]),
    "no support": lambda X, y: qpsvm.EpsilonRegression([[0], [1], [2]], [1, 1.02, 1.1]),
    "around zero": lambda X, y: qpsvm.OneClass(X),
    "twins": lambda X, y: qpsvm.HardMargin(X[[0, 0, 1]], [0, 1, 1], kernel=qpsvm.RBF()),
    "hard, wide": lambda X, y: qpsvm.HardMargin(X, y, kernel=qpsvm.RBF(0.3)),
    "unscaled": lambda X, y: qpsvm.SoftMargin(np.column_stack((X, 1e6 * X[::-1, 0])), y),
    "far away": lambda X, y: qpsvm.HardMargin([[99999], [100001]], [0, 1]),
}  # fmt: skip


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_problems_get_a_correct_page(name):
    lesson = qpsvm.explain(AWKWARD[name](*clouds(20, 5)))
    assert all(check.holds for check in lesson.checks)
    assert "<svg" in lesson.html() and "undefined" not in str(lesson)


def test_a_large_problem_is_summarised(tmp_path):
    lesson = qpsvm.explain(qpsvm.SoftMargin(*clouds(5000, 2), kernel=qpsvm.RBF(gamma=2)))
    assert all(check.holds for check in lesson.checks)
    assert sum(int(row[-1].replace(",", "")) for row in table(lesson, "What the")) == 5000
    assert len(table(lesson, "A few rows")) == 16
    assert lesson.save(tmp_path / "large.html").stat().st_size < 1_000_000


@given(st.text(alphabet="ab $\\*_^{}<>&\"'\n好", max_size=30))
def test_a_label_is_never_read_as_notation(label):
    assert prose_text(f"{literal(label)} and $x_1$") == f"{printable(label)} and x₁"


def test_the_notebook_display_is_a_scoped_fragment():
    fragment = qpsvm.explain(qpsvm.example("xor-linear"))._repr_html_()
    assert "<html" not in fragment and "mathjax_ignore" in fragment
    assert fragment.count("<style") == 1


def test_wrong_arguments_are_named():
    class Altered(qpsvm.SoftMargin):
        def reduce(self):
            return super().reduce()

    with pytest.raises(TypeError, match="got str"):
        qpsvm.explain("xor")
    with pytest.raises(ValueError, match="list of 2 names"):
        qpsvm.explain(qpsvm.example("xor"), feature_names=["only one"])
    with pytest.raises(ValueError, match="does not hold its data"):
        qpsvm.explain(qpsvm.NotSeparableError(np.ones(2)))
    with pytest.raises(ValueError, match="Choose from: three-points"):
        qpsvm.example("nor")
    with pytest.raises(qpsvm.UnsupportedError, match="no lesson for Altered"):
        qpsvm.explain(Altered([[0], [1]], [0, 1]))
