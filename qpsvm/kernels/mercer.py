"""Mercer's condition: the kernel matrix is symmetric and positive semidefinite."""

from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.errors import NotConvexError
from qpsvm.kernels.evaluators import Evaluator
from qpsvm.kernels.functions import Kernel, Precomputed, is_built_in

MOST_CHECKED_ROWS = 10_000
"""The largest matrix that is checked: a factorisation takes 8 n^2 bytes and n^3 / 3 steps."""
_SAMPLE_ROWS = 400
_MOST_EIGENVALUE_ROWS = 2000


class Mercer:
    """What is known about the n by n matrix K. Nothing is computed until it is asked for.

    Its `evidence` is one of:

        theory      every matrix of this built-in kernel is positive semidefinite
        vouched     the user says so, with `mercer=True`
        matrix      the whole of K was factored
        unchecked   K has over `checked_rows` rows, and a sample showed nothing wrong
        no          K has a negative eigenvalue
    """

    def __init__(self, kernel: Kernel, evaluator: Evaluator, n: int, checked_rows: int) -> None:
        self._evaluator, self._n, self._checked_rows = evaluator, n, checked_rows
        self._evidence: str | None = None
        self._failed_rows = 0
        self.shift = 0.0
        """What rounding may have taken from K's eigenvalues, if K has float32's precision."""
        if kernel.mercer:
            own = all(is_built_in(k) and not isinstance(k, Precomputed) for k in kernel.terms())
            self._evidence = "theory" if own else "vouched"

    @property
    def evidence(self) -> str:
        if self._evidence is None:
            sample = self._check(_SAMPLE_ROWS)
            whole = sample == "unchecked" and self._n <= self._checked_rows
            self._evidence = self._check(self._n) if whole else sample
        return self._evidence

    @property
    def holds(self) -> bool:
        """Whether the condition has been shown."""
        return self.evidence not in ("unchecked", "no")

    def fails(self) -> bool:
        """Whether K has a negative eigenvalue, by as full a check as its size allows."""
        if self.evidence == "unchecked" and self._n <= MOST_CHECKED_ROWS:
            self._evidence = self._check(self._n)
        return self.evidence == "no"

    def require(self, solver: str, remedy: str = "Solver 'smo' finds a stationary point") -> None:
        """Refuse a K that would make the programme non-convex."""
        if self.fails():
            least = self.smallest_eigenvalue
            found = "" if least is None else f" (smallest eigenvalue {least:.3g})"
            raise NotConvexError(
                f"The kernel matrix is not positive semidefinite{found}, so {solver} cannot be "
                f"used. {remedy}; or repair K with qpsvm.clip_spectrum and use Precomputed()."
            )

    @cached_property
    def smallest_eigenvalue(self) -> float | None:
        """If K is indefinite: of a small K, or else of the sample that failed, if one did."""
        if self.evidence != "no" or self._failed_rows > _MOST_EIGENVALUE_ROWS:
            return None
        size = self._n if self._n <= _MOST_EIGENVALUE_ROWS else self._failed_rows
        return float(np.linalg.eigvalsh(self._sample(size))[0])

    def _sample(self, size: int) -> Floats:
        rows = np.linspace(0, self._n - 1, min(size, self._n)).round().astype(np.intp)
        K = np.empty((len(rows), len(rows)))
        self._evaluator.fill(rows, rows, K)
        return K

    def _check(self, size: int) -> str:
        """Factor K + allowance I, on this many evenly spaced rows."""
        from scipy.linalg.lapack import dpotrf

        K = self._sample(size)
        check_symmetric(K, "The kernel", allowed=1e-3)
        self.shift = float32_allowance(K)
        largest = max(float(np.abs(K.diagonal()).max()), 1e-280)
        K.ravel()[:: len(K) + 1] += max(self.shift, 1e-13 * len(K) * largest)
        if dpotrf(K.T, lower=True, clean=False, overwrite_a=True)[1]:
            self._failed_rows = len(K)
            return "no"
        return "matrix" if len(K) == self._n else "unchecked"


def float32_allowance(K: Floats) -> float:
    """How far rounding can have moved K's eigenvalues if it was computed in float32; else 0.

    Errors of relative size eps in its entries move them by at most eps |K|_F.
    """
    lines = K[:: 1 + len(K) // 8]
    with np.errstate(over="ignore"):
        if (lines != lines.astype(np.float32)).any() or not (lines % 1).any():
            return 0.0  # Whole numbers, such as counts, are exact.
    return 4 * float(np.finfo(np.float32).eps * np.linalg.norm(K))


def check_symmetric(
    K: Floats, name: str = "A precomputed kernel matrix", allowed: float = 2e-6
) -> None:
    """Refuse a K that is not square, or not symmetric to the relative error `allowed`."""
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            "Precomputed matrix must be a square matrix. "
            f"Input is a {K.shape[0]}x{K.shape[1]} matrix."
        )
    from scipy.linalg.blas import dgemv

    # K v = K'v for an irregular v only if K = K'.
    probe = 1.5 + np.cos(np.arange(len(K)) ** 2) / 2
    probe[::2] *= -1
    # On the BLAS that will factor K: NumPy's own would leave threads spinning against it.
    right, left = (dgemv(1.0, K.T, probe, trans=side) for side in (1, 0))
    size = max(np.abs(K.diagonal()).max() * len(K) ** 0.5, np.abs(right).max())
    if np.abs(right - left).max() > allowed * size:
        i = np.abs(right - left).argmax()
        j = np.abs(K[i] - K[:, i]).argmax()
        raise ValueError(
            f"{name} must be symmetric, but K[{i}, {j}] = {K[i, j]:.6g} "
            f"and K[{j}, {i}] = {K[j, i]:.6g}."
        )


def clip_spectrum(K: Any) -> Floats:
    """The positive semidefinite matrix nearest to the symmetric K, both of shape (n, n).

    K = V diag(e) V' becomes V diag(max(e, 0)) V'.
    """
    eigenvalues, vectors = np.linalg.eigh(np.asarray(K, dtype=float))
    root = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    return np.asarray(root @ root.T)
