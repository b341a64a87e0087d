"""Checking and handling rows of data: dense, sparse, or a list of arbitrary objects."""

import math
from typing import Any

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Matrix
from qpsvm.kernels.threads import spread


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def dense(X: Any) -> Floats:
    values: Floats = X.toarray() if is_sparse(X) else X
    return values


def count(X: Data) -> int:
    """The number of rows."""
    return len(X) if isinstance(X, list) else int(X.shape[0])


def take(X: Data, rows: Indices) -> Data:
    return [X[row] for row in rows] if isinstance(X, list) else X[rows]


def squared_norms(X: Matrix) -> Floats:
    """|x_i|^2 for each row."""
    return np.asarray(X.multiply(X).sum(axis=1) if is_sparse(X) else np.einsum("ij,ij->i", X, X))


def originals(X: Matrix, rows: Indices) -> Indices:
    """For each of X[rows], the position in `rows` of one that stands for all identical to it."""
    columns = X[rows] if is_sparse(X) else X[rows, :: 1 + X.shape[1] // 48]
    probe = np.random.default_rng(0).random(columns.shape[1])
    # Not BLAS, which may round equal rows differently.
    hashes = columns @ probe if is_sparse(X) else np.einsum("ij,j->i", columns, probe)
    order = hashes.argsort()
    leads = np.append(True, np.diff(hashes[order]) != 0)
    original = np.empty(len(rows), np.intp)
    original[order] = order[leads][np.cumsum(leads) - 1]
    copies = order[~leads]
    different = copies[(X[rows[copies]] != X[rows[original[copies]]]).sum(axis=1) > 0]
    original[different] = different
    return original


def middle(X: Matrix) -> Floats | None:
    """A point amid the rows, if there is one from which they are no less sparse."""
    n, d = X.shape
    if n == 0:
        return None
    if not is_sparse(X):
        sample = X[:: 1 + n // 1000]
        return np.asarray(np.add.reduce(sample) / len(sample))
    if np.diff(X.indptr).min() == 0 or not (full := np.bincount(X.indices, minlength=d) == n).any():
        return None
    return np.where(full, np.bincount(X.indices, X.data, d) / n, 0.0)


def minus(X: Matrix, point: Floats) -> Matrix:
    """A sparse X with `point` taken from each row."""
    return X - as_csr(np.ones((X.shape[0], 1))) @ as_csr(point[None])


def as_matrix(X: Any) -> Matrix:
    """X as a finite float64 array or canonical CSR array. The caller's X is never changed."""
    if not is_sparse(X):
        try:
            X = np.asarray(X)
            X = X if X.dtype.kind == "c" else X.astype(float, order="C", copy=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f"X must be a rectangular table of numbers: {error}") from None
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if X.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, features), got {X.shape}. "
            "Use X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    if is_sparse(X):
        from scipy.sparse import csr_array

        X = csr_array(X, dtype=float)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    _check_finite(X)
    return X


def as_collection(X: Any) -> Data:
    """X as a matrix if it is a table of numbers, and otherwise as a list of its items."""
    if hasattr(X, "shape"):
        table = X if is_sparse(X) else np.asarray(X)
    elif all(hasattr(row, "__len__") and not isinstance(row, str | bytes) for row in X):
        table = np.asarray(X) if len({len(row) for row in X}) == 1 else None
    else:
        table = None
    if table is not None and table.ndim == 2 and table.dtype.kind in "biuf":
        return as_matrix(table)
    return list(table if hasattr(X, "shape") else X)  # type: ignore[arg-type]


def _check_finite(X: Matrix) -> None:
    values = X.data if is_sparse(X) else X.ravel()
    sums: list[float] = []
    spread(
        lambda a, b: sums.append(np.einsum("i->", values[a:b])), len(values), 5e-11 * len(values)
    )
    if math.isfinite(sum(map(float, sums))):
        return
    bad = np.flatnonzero(~np.isfinite(values))
    if bad.size == 0:
        raise ValueError("X holds values so large that their sum overflows. Scale the features.")
    at = bad[0]
    if is_sparse(X):
        row, column = np.searchsorted(X.indptr, at, side="right") - 1, X.indices[at]
    else:
        row, column = divmod(at, X.shape[1])
    what = "NaN" if np.isnan(values[at]) else "infinity"
    raise ValueError(f"X contains {what} at row {row}, column {column}.")


def best_storage(X: Matrix) -> Matrix:
    """X as CSR if it is mostly zeros and as an array if it is mostly not, however it came."""
    n, d = X.shape
    if is_sparse(X):
        return X.toarray() if X.nnz > 0.6 * n * d else X
    sample = X[:: max(1, n // 256)]
    if d < 24 or X.size < 50_000 or np.count_nonzero(sample) > 0.4 * sample.size:
        return X
    return as_csr(X)


def as_csr(X: Matrix) -> Matrix:
    """X as a CSR array; several times faster than SciPy's conversion, which goes through COO."""
    from scipy.sparse import csr_array

    if is_sparse(X):
        return X
    n, d = X.shape
    stored = np.flatnonzero(X != 0)
    starts = np.searchsorted(stored, np.arange(n + 1) * d)
    return csr_array((X.ravel()[stored], stored % d, starts), shape=X.shape)
