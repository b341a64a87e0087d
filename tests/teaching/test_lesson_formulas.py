"""The formulas on the page are read back from their MathML, and evaluated."""

import itertools
import math
import re
import unicodedata
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qpsvm
from qpsvm.teaching.document import Check, Formula, Optimisation
from qpsvm.teaching.notation import formula_html, formula_text
from qpsvm.teaching.numerals import Numerals

NAMES = {"α": "alpha", "β": "beta", "ξ": "xi", "μ": "mu", "ν": "nu", "ρ": "rho", "ε": "eps"}
SIDES = {"+": "_up", "−": "_down"}
CLOSERS = {"(": ")", "[": "]", "‖": "‖", "|": "|"}
RELATIONS = ("=", "≤", "≥")


def flatten(element):
    """Tokens: operators as they are, and operands as Python source."""
    tag, parts = element.tag, list(element)
    if tag in ("mi", "mn", "mo"):
        return [NAMES.get(element.text, element.text)]
    if tag == "msqrt":
        return [f"math.sqrt({parts[0].text})"]
    if tag == "mfrac":
        top, bottom = (Reader(flatten(part)).expression() for part in parts)
        return [f"({top} / {bottom})"]
    if tag not in ("msub", "msup", "msubsup", "munder"):
        return [token for part in parts for token in flatten(part)]
    (base,), scripts = flatten(parts[0]), ["".join(part.itertext()) for part in parts[1:]]
    if tag == "munder":
        return [base, scripts[0]]
    index = "" if tag == "msup" else scripts.pop(0)
    index = index and f"[{int(index) - 1 if index.isdigit() else index}]"
    if scripts and scripts[0] in SIDES:
        return [base + SIDES[scripts[0]] + index]
    return [base + index, *(f"**({power.replace('−', '-')})" for power in scripts)]


class Reader:
    """Turns tokens into Python by the usual rules: a sum sign covers the rest of its term."""

    def __init__(self, tokens):
        self.tokens = [*tokens, "end"]

    def expression(self, closer=None):
        source = "" if self.tokens[0] == "−" else self.term(closer)
        while self.tokens[0] in ("+", "−", ","):
            sign = self.tokens.pop(0).replace("−", "-")
            source += sign + (self.expression(closer) if sign == "," else self.term(closer))
        return f"({source})"

    def term(self, closer):
        source = self.factor(closer)
        while self.tokens[0] not in ("+", "−", ",", "end", closer, *RELATIONS):
            sign = self.tokens.pop(0) if self.tokens[0] in ("·", "×") else ""
            source += (" @ " if sign == "·" else " * ") + self.factor(closer)
        return source

    def factor(self, closer):
        source = self.tokens.pop(0)
        if source == "∑":
            index = self.tokens.pop(0)
            return f"sum({self.term(closer)} for {index} in rows)"
        if source in ("max", "f", "K", "φ"):
            return source + self.factor(closer)
        if source in CLOSERS:
            function = "np.linalg.norm" if source in "‖|" else ""
            source = function + self.expression(CLOSERS[source])
            self.tokens.pop(0)
        return source + (self.tokens.pop(0) if self.tokens[0].startswith("**") else "")


def parse(formula):
    """The sides of a displayed formula as Python source, and the relations between them."""
    reader = Reader(flatten(ElementTree.fromstring(f"<all>{formula_html(formula)}</all>")))
    sides, relations = [reader.expression()], []
    while (token := reader.tokens.pop(0)) != "end":
        relations.append(token)
        sides.append(reader.expression())
    return sides, relations


def value(formula, symbols=None):
    return eval(parse(formula)[0][-1], {"math": math, "np": np, **(symbols or {})})


def holds(formula, symbols):
    sides, relations = parse(formula)
    assert relations
    for i in symbols["rows"]:
        values = [eval(side, {"math": math, "np": np, "i": i, **symbols}) for side in sides]
        for relation, (left, right) in zip(relations, itertools.pairwise(values), strict=True):
            excess = {"=": np.abs(left - right), "≤": left - right, "≥": right - left}[relation]
            if np.max(excess) > 1e-5:
                return False
    return True


X = np.array([[0, 0.5], [1, 2], [2.5, 1], [3, 3], [1.5, 1.25], [-1, 1]])
LABELS, TARGETS = np.array([-1, -1, 1, 1, 1, -1]), np.array([0.2, 1.5, 0.4, 2.5, 2, -0.7])
VARIANTS = {
    "hard": lambda **k: qpsvm.HardMargin(X, LABELS, **k),
    "soft": lambda **k: qpsvm.SoftMargin(X, LABELS, C=0.3, **k),
    "squared": lambda **k: qpsvm.SoftMargin(X, LABELS, C=0.3, loss="squared_hinge", **k),
    "nu": lambda **k: qpsvm.NuMargin(X, LABELS, nu=0.55, **k),
    "epsilon": lambda **k: qpsvm.EpsilonRegression(X, TARGETS, C=0.4, epsilon=0.15, **k),
    "nu-regression": lambda **k: qpsvm.NuRegression(X, TARGETS, C=0.4, nu=0.45, **k),
    "one-class": lambda **k: qpsvm.OneClass(X, nu=0.45, **k),
}


def symbols_of(solution):
    """Every symbol's value. w, f and the slack are rebuilt here, from the multipliers."""
    problem, scale = solution.problem, solution.problem.decision_scale(solution.point)
    linear, u = problem.gram.is_linear, problem.sample_weight

    def phi(x):
        return x if linear else np.outer([1, *x], [1, *x]).ravel()

    alpha, beta, b = solution.alpha * scale, solution.beta * scale, solution.intercept * scale
    w = beta @ np.array([phi(x) for x in X])
    f = np.array([w @ phi(x) + b for x in X])
    C, rho = getattr(problem, "C", 1.0), -b if isinstance(problem, qpsvm.OneClass) else scale
    symbols = {
        "x": X, "w": w, "b": b, "beta": beta, "C": C, "nu": getattr(problem, "nu", None),
        "rho": rho, "u": u, "U": u.sum(), "n": np.count_nonzero(u), "rows": np.flatnonzero(u),
        "φ": phi, "K": lambda x, z: phi(x) @ phi(z), "f": lambda x: w @ phi(x) + b,
    }  # fmt: skip
    if alpha.ndim == 1:
        short = -f if isinstance(problem, qpsvm.OneClass) else scale - LABELS * f
        xi = np.maximum(short, 0)
        return symbols | {"y": LABELS, "alpha": alpha, "mu": C * u - alpha, "xi": xi}
    eps = getattr(problem, "epsilon", None) or -np.diff(solution.point.intercepts)[0] / 2
    for side, a, error in (("_up", alpha[0], TARGETS - f), ("_down", alpha[1], f - TARGETS)):
        symbols |= {f"alpha{side}": a, f"mu{side}": C * u - a, f"xi{side}": (error - eps).clip(0)}
    return symbols | {"y": TARGETS, "eps": eps}


def programmes(lesson):
    found = [block for block in lesson.blocks if isinstance(block, Optimisation)]
    assert [block.sense for block in found] == ["minimise"] * 2 + ["maximise"] * 2
    return found


@pytest.mark.parametrize("weights", [None, [1, 2, 0.5, 0, 1.5, 1]], ids=["plain", "weighted"])
@pytest.mark.parametrize("kernel", [None, qpsvm.Polynomial(degree=2)], ids=["linear", "quadratic"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_displayed_formula_is_true_at_the_optimum(variant, kernel, weights):
    solution = VARIANTS[variant](kernel=kernel, sample_weight=weights).solve()
    lesson, symbols = qpsvm.explain(solution), symbols_of(solution)
    optimum = pytest.approx(solution.certificate.primal, rel=1e-5)
    for programme in programmes(lesson):
        assert value(programme.objective, symbols) == optimum
        assert all(holds(constraint, symbols) for constraint in programme.constraints)

    primal, lagrangian, stationarity, kkt = (
        [block.lines for block in section.blocks if isinstance(block, Formula)]
        for section in lesson.sections[1:5]
    )
    if variant != "hard":
        assert value(primal[0][0].removeprefix('"minimise" '), symbols) == optimum
    assert value(lagrangian[0][0], symbols) == optimum
    assert all(holds(line.split(" ⇒ ")[1], symbols) for line in stationarity[0])
    assert all(holds(line, symbols) for line in kkt[0])
    assert all(check.holds for check in lesson.checks)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "hard"])
def test_the_printed_objectives_follow_the_certificate_when_there_is_a_gap(variant):
    solution = VARIANTS[variant]().solve("platt", max_iter=1)
    certificate, symbols = solution.certificate, symbols_of(solution)
    assert certificate.relative_gap > 1e-3
    lesson = qpsvm.explain(solution)
    printed = [value(programme.objective, symbols) for programme in programmes(lesson)]
    assert printed == pytest.approx([certificate.primal] * 2 + [certificate.dual] * 2, rel=1e-5)
    assert "not optimal" in str(lesson) and "DOES NOT HOLD" in str(lesson)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_arithmetic_in_the_checks_is_right(variant):
    solution = VARIANTS[variant]().solve()
    sums = {}
    for block in qpsvm.explain(solution).blocks:
        if isinstance(block, Check) and block.evidence[:4] in ("P = ", "D = "):
            for side in re.split(" [=≤] ", block.evidence):
                sums[side] = None if side in "PD" else value(side)
    numbers = [number for number in sums.values() if number is not None]
    assert numbers and numbers == pytest.approx([solution.objective] * len(numbers), rel=1e-3)


def test_the_text_has_the_same_symbols_as_the_mathml():
    def symbols(text):
        return re.sub(r"[\s/√_^{}()]", "", unicodedata.normalize("NFKC", text))

    for build in VARIANTS.values():
        for programme in programmes(qpsvm.explain(build())):
            for formula in (programme.objective, *programme.constraints):
                shown = re.sub("<[^>]+>", "", formula_html(formula))
                assert symbols(formula_text(formula)) == symbols(shown)


@pytest.mark.parametrize(
    ("number", "spelling"),
    [
        (21 / 8, "21/8"), (-1 / 3, "−1/3"), (0.18, "0.18"), (8**0.5, "2√2"), (-0.0, "0"),
        (0.5**0.5, "{√2}/{2}"), (0.3333, "0.3333"), (math.pi, "3.1416"), (2e-6, "2×10^−6"),
    ],
)  # fmt: skip
def test_only_exact_numbers_become_fractions(number, spelling):
    assert Numerals(exact=True)(number) == spelling


@given(st.floats(-1e12, 1e12, allow_subnormal=False) | st.fractions(-50, 50, max_denominator=40))
def test_a_spelled_number_reads_back(number):
    assert value(Numerals(exact=True)(float(number))) == pytest.approx(float(number), rel=1e-4)
