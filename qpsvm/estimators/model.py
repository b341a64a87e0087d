"""Everything that a fit leaves behind, as plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qpsvm.arrays import Data, Floats, Indices, Mask
from qpsvm.backend import costs
from qpsvm.backend.threads import spread, thread_count
from qpsvm.errors import UnsupportedError
from qpsvm.estimators.pairs import PairExpansion, Pairs, pairs_of
from qpsvm.estimators.tasks import Machine, Scheme, Tasks
from qpsvm.kernels.data import count, stack, take
from qpsvm.kernels.expansion import Expansion
from qpsvm.kernels.functions import Kernel, Linear, is_built_in
from qpsvm.qp.certificate import Certificate

_BLOCK_SUMS = 1 << 22  # One-vs-one has k (k - 1) sums a row, so rows are taken in blocks.


@dataclass(frozen=True, eq=False)
class Model:
    """One or more machines f(x) = sum(beta_v K(v, x)) + intercept on shared support vectors v.

    Layouts and signs are those of scikit-learn's attributes, whose names stand in brackets.
    """

    kernel: Kernel
    shape_fit: tuple[int, ...]
    """The shape of the training data; only (n,) for a list of objects."""
    support: Indices
    """The support vectors' training rows, grouped by class; -1 for other points [support_]."""
    vectors: Data
    """Those rows, in the container that they came in; for `Precomputed`, their column numbers."""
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
    """One a problem; none for a model that was fitted elsewhere."""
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
        return self.pairs.by_pair(self.coefficients, self.counts)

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
    def expansion(self) -> Expansion:
        """Maps rows that the kernel has accepted to f, of shape (m, machines)."""
        parts = self.kernel, self.vectors, self.coefficients, self.intercepts, self.w
        return PairExpansion(self.counts, *parts) if self.scheme == "ovo" else Expansion(*parts)

    def in_blocks(self, function: Callable[[Data], Any], Z: Data) -> Any:
        """function(Z), an array with a row for each row, with bounded memory for pairs."""
        if self.scheme != "ovo":
            return function(Z)
        m, width = count(Z), 2 * len(self.intercepts)
        seconds = costs.GATHER * m * (width + len(self.support))
        shares = is_built_in(self.kernel) and seconds > 2 * costs.WORKING_SET and m > 64
        threads = thread_count() if shares else 1
        blocks = min(m, threads * (1 + m * width // (threads * _BLOCK_SUMS)))
        if blocks <= 1:
            return function(Z)
        parts: list[Any] = [None] * blocks

        def work(first: int, last: int) -> None:
            for i in range(first, last):
                parts[i] = function(take(Z, slice(m * i // blocks, m * (i + 1) // blocks)))

        spread(work, blocks, seconds, threads)
        return np.concatenate(parts)

    def normals(self) -> Any:
        """w for a linear kernel, of shape (machines, d): sparse if the support vectors are."""
        if self.w is None:
            return self.betas @ self.vectors
        return self.w if isinstance(self.vectors, np.ndarray) else csr_array(self.w)


def assemble(tasks: Tasks, machines: list[Machine]) -> Model:
    """Gather the machines' support vectors, each once, and lay out their weights."""
    gram, labels, n = tasks.gram, tasks.labels, len(tasks.gram)
    # Points that are no training rows are numbered from n, and filed under a class of their task.
    places, classes = [], [] if labels is None else [labels.codes]
    others: list[Data] = []
    for task, machine in zip(tasks, machines, strict=True):
        places.append(task.rows)
        if machine.points is not None:
            places.append(n + sum(map(count, others)) + np.arange(count(machine.points)))
            classes.append(np.full(count(machine.points), task.pair[0] if task.pair else 0))
            others.append(machine.points)
    rows, weights = np.concatenate(places), [machine.beta for machine in machines]
    if tasks.scheme == "joint":  # Each output is laid out as a machine.
        weights = list(np.atleast_2d(weights[0]))
        rows = np.tile(rows, len(weights))
    beta, lines = np.concatenate(weights), len(weights)
    used = beta.nonzero()[0]
    rows, owner = rows[used], np.arange(lines).repeat([len(each) for each in weights])[used]
    support = np.bincount(rows, minlength=1).nonzero()[0]
    counts = np.array([len(support)])
    if labels is not None:
        codes = np.concatenate(classes)
        support = support[codes[support].argsort(kind="stable")]
        counts = np.bincount(codes[support], minlength=len(labels.classes))
        if tasks.scheme == "ovo":
            pairs, own, lines = pairs_of(len(counts)), codes[rows], len(counts) - 1
            other = (pairs.first + pairs.second)[owner] - own
            owner = other - (other > own)
    place = np.empty(n + sum(map(count, others)), np.intp)
    place[support] = np.arange(len(support))
    coefficients = np.zeros((lines, len(support)))
    coefficients[owner, place[rows]] = beta[used]
    intercepts = np.array([machine.intercept for machine in machines]).ravel()
    if not (np.isfinite(beta).all() and np.isfinite(intercepts).all()):
        raise ValueError("The dual coefficients or intercepts are not finite. Scale the features.")
    kernel, w = gram.kernel if tasks.shares_gram else _one_kernel(tasks, machines), None
    if tasks.keeps_w if tasks.shares_gram else type(kernel) is Linear:
        w = np.vstack([np.zeros(gram.source.shape[1]) if m.w is None else m.w for m in machines])
    return Model(
        kernel,
        (n, *getattr(gram.source, "shape", ())[1:]),
        np.where(support < n, support, -1),
        take(stack([gram.source, *others]), support) if others else gram.vectors(support),
        counts,
        coefficients,
        intercepts,
        tasks.scheme,
        w,
        None if labels is None else labels.classes,
        None if labels is None else labels.class_weight,
        None if labels is None or labels.totals.all() else labels.totals == 0,
        certificates=tuple(machine.certificate for machine in machines),
        iterations=np.array([machine.iterations for machine in machines]),
    )


def _one_kernel(tasks: Tasks, machines: list[Machine]) -> Kernel:
    """The kernel that a formulation gave to all of its functions."""
    solved = (m for task, m in zip(tasks, machines, strict=True) if task.constant is None)
    first, *rest = [m.kernel or tasks.gram.kernel for m in solved] or [tasks.gram.kernel]
    if other := next((kernel for kernel in rest if kernel != first), None):
        raise UnsupportedError(
            f"The formulation made the kernel {first} for some classes and {other} for others, "
            "and a model has one. Make it outside and pass it as kernel, or wrap the estimator "
            "in scikit-learn's OneVsOneClassifier."
        )
    return first
