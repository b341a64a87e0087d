"""Step 7: the kernel trick, with explicit features, and Mercer's condition."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.kernels import Polynomial
from qpsvm.kernels.mercer import float32_allowance
from qpsvm.teaching.document import Block, Check, Formula, Heading, Table
from qpsvm.teaching.examples import XOR_POINTS
from qpsvm.teaching.numerals import Numerals, decimal
from qpsvm.teaching.rows import coordinates, evenly, kernel_block
from qpsvm.teaching.worked import Worked

_SHOWN_ROWS = 4
_MOST_FEATURES = 10
_SPECTRUM_ROWS = 300
_LETTERS = "pqr"  # The coordinates of a point.


def kernel_trick(work: Worked) -> Iterator[Block]:
    weight = "β_i" if work.regresses else "α_i y_i" if work.classifies else "α_i"
    yield (
        "The rows enter the dual only through dot products. Since $w$ is a sum of rows, the same "
        "goes for a prediction. So we can map the rows to any features $φ(x)$, however many, as "
        "long as some cheap *kernel* gives $K(x, z) = φ(x)·φ(z)$:"
    )
    yield Formula([f"f(x) = ∑_i {weight} K(x_i, x) {'+ b' if work.problem.balanced else '− ρ'}"])
    yield from _explicit(work)
    yield from _mercer(work)


def polynomial_features(kernel: Polynomial, X: Floats) -> tuple[list[str], Floats, Floats]:
    """The monomials of phi, their coefficients, and phi(X) of shape (n, monomials).

    By the multinomial theorem, (c + g x.z)^m is a sum over the ways to choose m factors among
    c, g x_1 z_1, ..., g x_d z_d. Each feature takes the square root of its term's coefficient.
    """
    degree, d = int(kernel.degree), X.shape[1]
    padded = np.column_stack((np.ones(len(X)), X))
    names, roots, columns = [], [], []
    for factors in combinations_with_replacement(range(0 if kernel.coef0 else 1, d + 1), degree):
        powers = Counter(factors)
        ways = math.factorial(degree) / math.prod(map(math.factorial, powers.values()))
        constants = powers.pop(0, 0)
        roots.append(
            math.sqrt(ways * kernel.coef0**constants * kernel.gamma ** (degree - constants))
        )
        names.append(" ".join(_LETTERS[j - 1] + f"^{k}" * (k > 1) for j, k in powers.items()))
        columns.append(roots[-1] * padded[:, factors].prod(axis=1))
    return names, np.array(roots), np.column_stack(columns)


def _explicit(work: Worked) -> Iterator[Block]:
    kernel, rows, d = work.problem.kernel, work.rows[:_SHOWN_ROWS], work.d
    own = (
        isinstance(kernel, Polynomial) and kernel.mercer and kernel.degree > 0 and d is not None
        and d <= 3 and math.comb(d + int(kernel.degree), d) <= _MOST_FEATURES
    )  # fmt: skip
    if not (own and isinstance(kernel, Polynomial)):
        kernel = Polynomial(degree=2)
    if d is None:
        X, rows = np.array(XOR_POINTS, float), np.arange(len(XOR_POINTS))
        source = "four points of the plane"
    else:
        X = coordinates(work.problem, rows, 3 if own else 2)
        source = "the first two features of your rows" if X.shape[1] < d else "your rows"
    number = Numerals(exact=bool((X * 2 % 1 == 0).all()), digits=4)
    names, roots, features = polynomial_features(kernel, X)
    terms = [Numerals(exact=True).sum([term]) for term in zip(roots, names, strict=True)]
    inner = decimal.sum([(kernel.coef0, ""), (kernel.gamma, "x·z")])
    point = ", ".join(_LETTERS[: X.shape[1]])

    yield Heading("The features behind a kernel")
    yield (
        f"{'Take your own kernel' if own else 'To see it work, try the kernel'} "
        f"$({inner})^{int(kernel.degree)}$ on {source}. "
        f"Write $x = {point if len(point) == 1 else f'({point})'}$ and multiply out. Each term is "
        "a function of $x$ times the same function of $z$, and those functions are the features."
    )
    labels = [str(row + 1) for row in rows]
    yield Table(
        "The long way: the features $φ(x_i)$.",
        ["feature", *(f"row {label}" for label in labels)],
        [
            [f"${term}$", *(f"${number(value)}$" for value in column)]
            for term, column in zip(terms, features.T, strict=True)
        ],
    )
    K = kernel(X)
    yield Table(
        f"The short way: $K(x_i, x_j) = ({inner.replace('x·z', 'x_i·x_j')})^{int(kernel.degree)}$.",
        ["$K$", *(f"row {label}" for label in labels)],
        [
            [f"row {a}", *(f"${number(k)}$" for k in line)]
            for a, line in zip(labels, K, strict=True)
        ],
    )
    i, j = np.sort(np.argsort(-np.count_nonzero(features, axis=1), kind="stable")[[0, 1 % len(X)]])
    products = number.sum((value, "") for value in features[i] * features[j])
    yield Check(
        "The dot product of any two columns of features is their entry of $K$. For example,",
        f"φ(x_{labels[i]})·φ(x_{labels[j]}) = {products} = {number(K[i, j])}",
        bool(np.abs(features @ features.T - K).max() <= 1e-10 * np.abs(K).max()),
    )
    if own and len(work.support):
        beta = work.programme.by_row(work.point.beta)[work.support]
        phi = polynomial_features(kernel, coordinates(work.problem, work.support))[2]
        weights = beta @ phi * roots
        weights[np.abs(beta @ phi) <= 1e-11 * (np.abs(beta) @ np.abs(phi))] = 0
        constant = work.b + (weights[0] if kernel.coef0 else 0)
        monomials = [term for term in zip(weights, names, strict=True) if term[1]]
        yield "With so few features we can afford to build $w$, and see what the kernel has fitted:"
        yield Formula([f"f({point}) = {work.number.sum([*monomials, (constant, '')])}"])
    yield (
        "The saving grows fast. With 100 inputs and degree 5 there are "
        f"{math.comb(105, 5):,} features, and the kernel still costs one dot product of length "
        "100. The RBF kernel has infinitely many."
    )


def _mercer(work: Worked) -> Iterator[Block]:
    yield Heading("Which functions are kernels?")
    yield "If features exist, then for any rows and any numbers $c_i$,"
    yield Formula(["∑_i ∑_j c_i c_j K(x_i, x_j) = ‖∑_i c_i φ(x_i)‖^2 ≥ 0"])
    yield (
        "So the matrix $K$ has no negative eigenvalue. *Mercer's condition* is the converse: a "
        "symmetric function whose matrices all pass this test has features. It is also what "
        "makes the dual concave, so that climbing it cannot end on a false summit."
    )
    rows = evenly(work.rows, _SPECTRUM_ROWS)
    K, mercer = kernel_block(work.problem, rows), work.problem.gram.mercer
    spectrum = np.linalg.eigvalsh(K)
    spectrum[np.abs(spectrum) <= 1e-13 * len(rows) * np.abs(spectrum).max()] = 0
    least = mercer.smallest_eigenvalue or spectrum[0]
    if mercer.evidence == "no" and least >= 0:
        yield "This problem's own kernel matrix fails the test: it has no Cholesky factor."
        return
    where = "" if len(rows) == work.n else f", on a sample of {len(rows)} rows,"
    rounded = mercer.evidence != "no" and 0 < -least <= max(mercer.shift, float32_allowance(K))
    beyond = " beyond the rounding of its float32 values" * bool(rounded)
    yield Check(
        f"This problem's own kernel matrix{where} has no negative eigenvalue{beyond}:",
        f'"smallest" = {work.number(least)}, "largest" = {work.number(spectrum[-1])}',
        bool(least >= 0 or rounded),
    )
