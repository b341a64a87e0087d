"""Everything that a fit leaves behind, as plain arrays, and the decision values that they give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qpsvm.arrays import Data, Floats, Indices, Mask, Precision
from qpsvm.estimators.pairs import Pairs, pairs_of
from qpsvm.estimators.tasks import Machine, Scheme, Tasks
from qpsvm.kernels import RBF, Kernel, Linear, Polynomial, Precomputed, Sigmoid
from qpsvm.kernels.data import as_csr, count, dense, is_sparse
from qpsvm.kernels.evaluators import Evaluator
from qpsvm.kernels.expansion import Expansion
from qpsvm.kernels.threads import spread
from qpsvm.kernels.vectorised import Side, VectorEvaluator, evaluator_for
from qpsvm.qp.certificate import Certificate

_BLOCK_SUMS = 1 << 22  # One-vs-one has k (k - 1) sums a row, so rows are taken in blocks.
_SMALL_MATRIX = 50_000  # Entries.
_FEW_ROWS = 2  # Up to here, packing the support vectors for the fast loop is not repaid.
_FEW_VALUES = 4000  # Nor is preparing the rows, for this many kernel values.


def is_built_in(kernel: Kernel) -> bool:
    """Whether evaluating the kernel runs none of the user's code."""
    return type(kernel) in (Linear, Polynomial, RBF, Sigmoid, Precomputed)


def plain_if_small(X: Data) -> Data:
    """A small sparse matrix as an array: it is quicker, and storage then changes no digit."""
    return X.toarray() if is_sparse(X) and X.shape[0] * X.shape[1] < _SMALL_MATRIX else X


@dataclass(frozen=True, eq=False)
class Model:
    """One or more machines f(x) = sum(beta_v K(v, x)) + intercept on shared support vectors v.

    Layouts and signs are those of scikit-learn's attributes, whose names stand in brackets.
    """

    kernel: Kernel
    shape_fit: tuple[int, ...]
    """The shape of the training data; only (n,) for a list of objects."""
    support: Indices
    """The support vectors' training rows, grouped by class [support_]."""
    vectors: Data
    """Those rows, dense, CSR or a list; for `Precomputed`, their column numbers."""
    counts: Indices
    """Support vectors in each class, or a single total [n_support_]."""
    coefficients: Floats
    """Dense, of shape (machines, vectors); for "ovo" (k - 1, vectors): see `Pairs` [dual_coef_]."""
    intercepts: Floats
    scheme: Scheme = "single"
    w: Floats | None = None
    """A linear model's normals, of shape (machines, d). If given, f(x) = w.x + intercept."""
    classes: Any = None
    class_weight: Floats | None = None
    absent: Mask | None = None
    """The classes that had no weight, if there were any."""
    sigmoids: Floats | None = None
    """(A, B) for each machine, with P(its positive side) = 1 / (1 + exp(A f + B))."""
    certificates: tuple[Certificate, ...] = ()
    """One a machine; none for a model that was fitted elsewhere."""
    iterations: Indices | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def pairs(self) -> Pairs:
        return pairs_of(len(self.counts))

    @cached_property
    def betas(self) -> Any:
        """Each machine's weight on each support vector: CSR, of shape (machines, vectors)."""
        if self.scheme != "ovo":
            return csr_array(self.coefficients)
        seat, vector = self.coefficients.nonzero()
        owner = np.repeat(np.arange(len(self.counts)), self.counts)[vector]
        return csr_array(
            (self.coefficients[seat, vector], (self.pairs.at_seat[owner, seat], vector)),
            shape=(len(self.intercepts), len(self.support)),
        )

    def betas_for(self, tasks: Tasks) -> list[Floats]:
        """Each machine's beta over its task's rows."""
        betas = self.betas
        found: list[Floats] = []
        whole = np.zeros(max(len(tasks.gram), self.shape_fit[0]))
        for task, first, last in zip(tasks, betas.indptr[:-1], betas.indptr[1:], strict=True):
            rows = self.support[betas.indices[first:last]]
            whole[rows] = betas.data[first:last]
            found.append(whole[task.rows])
            whole[rows] = 0
        return found

    @cached_property
    def sizes(self) -> Floats:
        """sum|beta| for each machine."""
        sums = np.concatenate([np.abs(weights).sum(axis=1) for _, weights in self._terms])
        return self.pairs.join(sums[None])[0] if self.scheme == "ovo" else sums

    @cached_property
    def _expansion(self) -> Expansion:
        vectors = plain_if_small(self.vectors) if is_built_in(self.kernel) else self.vectors
        return Expansion(self.kernel, vectors)

    @cached_property
    def _terms(self) -> list[tuple[Indices, Floats]]:
        """In one-vs-one a term is a class, so that each kernel value serves all of its pairs."""
        edges = [0, *np.cumsum(self.counts)] if self.scheme == "ovo" else [0, len(self.support)]
        return [(np.arange(a, b), self.coefficients[:, a:b]) for a, b in pairwise(edges)]

    def decisions(self, Z: Data, threads: int) -> Floats:
        """f(z) in float64, of shape (m, machines), for rows that the kernel has accepted."""
        return self.estimate(Z, np.float64, threads)[0]

    def estimate(self, Z: Data, precision: Precision, threads: int) -> tuple[Floats, Floats | None]:
        """f(z), and errors e such that row i is within e[i] `sizes`; None if it is float64."""
        errors = None
        if self.w is not None:
            sums = np.asarray(Z @ self._normals)
        elif (K := self._few_values(Z)) is not None:
            sums = (self.betas @ K.T).T if self.scheme == "ovo" else K @ self.coefficients.T
        else:
            sums, errors = self._expansion.sums(Z, self._terms, precision, threads)
            sums = self.pairs.join(sums) if self.scheme == "ovo" else sums
        sums += self.intercepts
        return sums, errors if errors is not None and errors.any() else None

    @cached_property
    def _normals(self) -> Floats:
        assert self.w is not None
        return np.ascontiguousarray(self.w.T)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return evaluator_for(self.kernel, self.vectors)

    def _few_values(self, Z: Data) -> Floats | None:
        """K(Z, vectors) for a few rows, by the route with the least setting up; otherwise None."""
        m, n = count(Z), len(self.support)
        if not is_built_in(self.kernel) or n == 0 or (m > _FEW_ROWS and m * n > _FEW_VALUES):
            return None
        if isinstance(self.kernel, Precomputed):
            return np.asarray(Z[:, self.vectors])
        if not is_sparse(vectors := self._expansion.vectors):
            return self.kernel.matrix(dense(Z), vectors)
        if not isinstance(own := self._evaluator, VectorEvaluator):
            return None
        # K is symmetric, so the sides can swap: Z is packed, and the support vectors stream past.
        K = np.empty((n, m))
        rows = Side(self.kernel, as_csr(Z) if own.sparse else dense(Z), own.right.origin)
        VectorEvaluator(self.kernel, rows, own.right).fill(np.arange(n), np.arange(m), K, 1)
        return K.T

    def in_blocks(self, function: Callable[[Data, int], Any], Z: Data, threads: int) -> Any:
        """function(Z, threads), an array with a row for each row, with bounded memory for pairs."""
        if self.scheme != "ovo":
            return function(Z, threads)
        m, width = count(Z), 2 * len(self.intercepts)
        seconds = 2e-9 * m * (width + len(self.support))
        threads = threads if is_built_in(self.kernel) and seconds > 2e-3 and m > 64 else 1
        blocks = min(m, threads * (1 + m * width // (threads * _BLOCK_SUMS)))
        if blocks <= 1:
            return function(Z, threads)
        parts: list[Any] = [None] * blocks

        def work(first: int, last: int) -> None:
            for i in range(first, last):
                parts[i] = function(Z[m * i // blocks : m * (i + 1) // blocks], 1)

        spread(work, blocks, seconds, threads)
        return np.concatenate(parts)

    def normals(self) -> Any:
        """w for a linear kernel, of shape (machines, d): sparse if the support vectors are."""
        if self.w is None:
            return self.betas @ self.vectors
        return self.w if isinstance(self.vectors, np.ndarray) else csr_array(self.w)


def assemble(tasks: Tasks, machines: list[Machine]) -> Model:
    """Gather the machines' support vectors, each once, and lay out their weights."""
    gram, labels = tasks.gram, tasks.labels
    beta = np.concatenate([machine.beta for machine in machines])
    used = beta.nonzero()[0]
    rows = np.concatenate([task.rows for task in tasks])[used]
    owner = np.arange(len(tasks)).repeat([len(task.rows) for task in tasks])[used]
    support = np.bincount(rows, minlength=1).nonzero()[0]
    counts, lines = np.array([len(support)]), len(tasks)
    if labels is not None:
        support = support[labels.codes[support].argsort(kind="stable")]
        counts = np.bincount(labels.codes[support], minlength=len(labels.classes))
        if tasks.scheme == "ovo":
            pairs, own, lines = pairs_of(len(counts)), labels.codes[rows], len(counts) - 1
            other = (pairs.first + pairs.second)[owner] - own
            owner = other - (other > own)
    place = np.empty(len(gram), np.intp)
    place[support] = np.arange(len(support))
    coefficients = np.zeros((lines, len(support)))
    coefficients[owner, place[rows]] = beta[used]
    intercepts = np.array([machine.intercept for machine in machines])
    if not (np.isfinite(beta).all() and np.isfinite(intercepts).all()):
        raise ValueError("The dual coefficients or intercepts are not finite. Scale the features.")
    return Model(
        gram.kernel,
        (len(gram), *getattr(gram.source, "shape", ())[1:]),
        support,
        gram.index[support] if isinstance(gram.kernel, Precomputed) else gram.data(support),
        counts,
        coefficients,
        intercepts,
        tasks.scheme,
        np.array([machine.w for machine in machines]) if tasks.keeps_w else None,
        None if labels is None else labels.classes,
        None if labels is None else labels.class_weight,
        None if labels is None or labels.totals.all() else labels.totals == 0,
        certificates=tuple(machine.certificate for machine in machines),
        iterations=np.array([machine.iterations for machine in machines]),
    )
