"""Checking and handling rows of data: dense, sparse, or any collection of objects."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Matrix
from qpsvm.backend import costs
from qpsvm.backend.threads import spread

_SMALL_MATRIX = 50_000  # Entries.


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def is_matrix(X: Data) -> bool:
    """Whether accepted rows are a table of numbers."""
    return is_sparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype == float)


def dense(X: Any) -> Floats:
    values: Floats = X.toarray() if is_sparse(X) else X
    return values


def count(X: Data) -> int:
    """The number of rows."""
    return len(X) if isinstance(X, list) else int(X.shape[0])


def take(X: Data, rows: Indices | slice) -> Data:
    """These rows, in a container of the same kind."""
    if isinstance(X, list) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def stack(sets: list[Data]) -> Data:
    """Sets of rows, one after another: sparse if any is."""
    if len(sets) == 1:
        return sets[0]
    if any(map(is_sparse, sets)):
        from scipy import sparse

        return sparse.csr_array(sparse.vstack([sparse.csr_array(X) for X in sets]))
    if hasattr(sets[0], "iloc"):
        return import_module("pandas").concat(sets)  # Loaded already, since this is a DataFrame.
    return [row for X in sets for row in X] if isinstance(sets[0], list) else np.concatenate(sets)


def same_rows(X: Data, Z: Data) -> bool:
    """Whether both hold the same rows in the same order. A list's items count by identity."""
    if count(X) != count(Z):
        return False
    if is_sparse(X) or is_sparse(Z):
        return not (as_csr(X) != as_csr(Z)).nnz
    if isinstance(X, list):
        return all(x is z for x, z in zip(X, Z, strict=True))
    return np.array_equal(X, Z)


def feature_names_of(X: Any) -> list[str] | None:
    """A table's column names, if they are all text."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def plain_if_small(X: Data) -> Data:
    """A small sparse matrix as an array: it is quicker, and storage then changes no digit."""
    return X.toarray() if is_sparse(X) and X.shape[0] * X.shape[1] < _SMALL_MATRIX else X


def squared_norms(X: Matrix) -> Floats:
    """|x_i|^2 for each row."""
    return np.asarray(X.multiply(X).sum(axis=1) if is_sparse(X) else np.einsum("ij,ij->i", X, X))


def squared_distances(X: Matrix, Z: Matrix, large: float) -> Floats:
    """|x_i - z_j|^2, of shape (n, m), with an error of about 1e-16 `large` at most, or relative.

    Sparse rows take |x|^2 + |z|^2 - 2 x.z, which cancels for close rows far from the origin. So
    their fullest columns of large values are subtracted directly, and then any rows still in doubt.
    """
    from scipy.spatial.distance import cdist

    if not (is_sparse(X) or is_sparse(Z)):
        return np.asarray(cdist(X, Z, "sqeuclidean"))
    X, Z, direct = as_csr(X), as_csr(Z), 0.0
    columns, counts = np.unique(X.indices[X.data**2 > large / 64], return_counts=True)
    if len(columns := columns[np.argsort(-counts)[:32]]):
        direct = cdist(X[:, columns].toarray(), Z[:, columns].toarray(), "sqeuclidean")
        X, Z = X.copy(), Z.copy()
        for rows in X, Z:
            rows.data[np.isin(rows.indices, columns)] = 0.0
            rows.eliminate_zeros()
    sizes = squared_norms(X)[:, None] + squared_norms(Z)
    distances = sizes - 2 * dense(X @ Z.T)
    i, j = np.nonzero((distances < 1e-4 * sizes) & (sizes > large))
    distances[i, j] = squared_norms(X[i] - Z[j])
    return np.asarray(np.maximum(distances, 0) + direct)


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


def middle(X: Matrix, robust: bool = False) -> Floats | None:
    """A point amid the rows: a sample's mean or, if `robust`, its median.

    Sparse rows get the median, which is zero in mostly empty columns; and None unless it accounts
    for most of their length, as a column of years does.
    """
    n, d = X.shape
    if n == 0:
        return None
    step = 1 + n // 1000
    if not is_sparse(X):
        sample = X[::step]
        return _median(sample) if robust else np.asarray(np.add.reduce(sample) / len(sample))
    sample = X[::step] if step > 1 else X
    columns, counts = np.unique(sample.indices, return_counts=True)
    if not len(columns := columns[2 * counts >= sample.shape[0]]):
        return None
    point = np.zeros(d)
    point[columns] = _median(sample[:, columns].toarray())
    return point if point @ point > 0.8 * np.median(squared_norms(sample)) else None


def _median(rows: Floats) -> Floats:
    """Of two middle values the one farther from zero, so that it never falls between clusters."""
    low, high = np.sort(rows, axis=0)[[(len(rows) - 1) // 2, len(rows) // 2]]
    return np.asarray(np.where(np.abs(low) > np.abs(high), low, high))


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
    """A table of numbers as a matrix; another array or DataFrame as it is; the rest as a list."""
    if hasattr(X, "shape"):
        table = X if is_sparse(X) else np.asarray(X)
    elif all(hasattr(row, "__len__") and not isinstance(row, str | bytes) for row in X):
        table = np.asarray(X) if len({len(row) for row in X}) == 1 else None
    else:
        table = None
    if table is not None and table.ndim == 2 and table.dtype.kind in "biuf":
        return as_matrix(table)
    return X if hasattr(X, "shape") else list(X)


def _check_finite(X: Matrix) -> None:
    values = X.data if is_sparse(X) else X.ravel()
    sums: list[float] = []
    seconds = costs.STREAM * len(values) / 2
    spread(lambda a, b: sums.append(np.einsum("i->", values[a:b])), len(values), seconds)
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
    if d < 24 or X.size < _SMALL_MATRIX or np.count_nonzero(sample) > 0.4 * sample.size:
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
