"""Mercer's condition, K positive semidefinite, and the factor K = L L' that it allows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.errors import NotConvexError
from qpsvm.kernels.evaluators import Evaluator
from qpsvm.kernels.functions import Kernel, Multiple, Polynomial, Product, Sigmoid, Sum

FULL_CHECK_ROWS = 2000
SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Mercer:
    """What is known about K: `holds`, on the `evidence` "theory", "matrix" or "sample"."""

    holds: bool
    evidence: str
    smallest_eigenvalue: float | None = None
    """Of the rows checked, when they failed."""

    def require(self, solver: str, remedy: str = "Solver 'smo' finds a stationary point") -> None:
        """Refuse a K that would make the programme non-convex."""
        if self.smallest_eigenvalue is not None:
            raise NotConvexError(
                f"The kernel matrix is not positive semidefinite (smallest eigenvalue "
                f"{self.smallest_eigenvalue:.3g}), so {solver} cannot be used. {remedy}; "
                "or repair K with qpsvm.clip_spectrum and use Precomputed()."
            )


def check_mercer(kernel: Kernel, evaluator: Evaluator, n: int) -> Mercer:
    """Test the whole of K up to `FULL_CHECK_ROWS` rows, and an even sample of more."""
    if kernel.mercer:
        return Mercer(True, "theory")
    whole = n <= FULL_CHECK_ROWS
    rows = np.linspace(0, n - 1, n if whole else SAMPLE_ROWS).round().astype(np.intp)
    K = np.empty((len(rows), len(rows)))
    evaluator.fill(rows, rows, K, 1)
    size = max(float(np.abs(K).max()), np.finfo(float).tiny)
    if np.abs(K - K.T).max() > 1e-3 * size:
        raise ValueError("The kernel must be symmetric, but K(x, z) and K(z, x) differ.")
    evidence = "matrix" if whole else "sample"
    try:
        np.linalg.cholesky(K / size + 1e-13 * len(K) * np.eye(len(K)))
    except np.linalg.LinAlgError:
        return Mercer(False, evidence, float(np.linalg.eigvalsh(K)[0]))
    return Mercer(whole or not _often_indefinite(kernel), evidence)


def _often_indefinite(kernel: Kernel) -> bool:
    """A sample speaks for a kernel that is meant to be valid, but not for these."""
    if isinstance(kernel, Sum | Product):
        return _often_indefinite(kernel.first) or _often_indefinite(kernel.second)
    if isinstance(kernel, Multiple):
        return _often_indefinite(kernel.kernel)
    return isinstance(kernel, Sigmoid | Polynomial) and not kernel.mercer


def pivoted_cholesky(K: Floats) -> tuple[Floats, Indices]:
    """L of shape (n, rank) with K = L L', and the pivot rows, for which L[pivots] is triangular."""
    from scipy.linalg.lapack import dpstrf

    triangle, order, rank, _ = dpstrf(K, lower=True)
    factor = np.zeros((len(K), max(rank, 1)))
    factor[order - 1, :rank] = np.tril(triangle[:, :rank])
    # The factorisation of an indefinite matrix stops early without complaint.
    if np.abs(K - factor @ factor.T).max() > 1e-7 * np.abs(K).max():
        Mercer(False, "matrix", float(np.linalg.eigvalsh(K)[0])).require("a factor of K")
    return factor, (order[:rank] - 1).astype(np.intp)


def clip_spectrum(K: Any) -> Floats:
    """The positive semidefinite matrix nearest to the symmetric K, both of shape (n, n).

    K = V diag(e) V' becomes V diag(max(e, 0)) V'.
    """
    eigenvalues, vectors = np.linalg.eigh(np.asarray(K, dtype=float))
    root = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    return np.asarray(root @ root.T)
