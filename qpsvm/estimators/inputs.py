"""Checks of X and y. Plain arrays take a short path; scikit-learn sees to everything else."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from qpsvm.arrays import Data, Floats, Indices
from qpsvm.kernels.data import as_matrix, is_sparse
from qpsvm.kernels.functions import as_kernel, is_built_in
from qpsvm.problems.checks import as_numbers, as_weights


def read_rows(estimator: Any, X: Any, fitting: bool) -> Data:
    """X as the kernel takes it. Feature names and their number are recorded, or else compared."""
    if not fitting and is_sparse(X):
        model, name = estimator.model_, type(estimator).__name__
        if is_built_in(model.kernel) and not is_sparse(model.vectors):
            raise ValueError(f"cannot use sparse input in {name!r} trained on dense data")
    kernel = estimator.input_kernel(fitting)
    if not isinstance(kernel, str):
        rows = as_kernel(kernel).accept(X)
        if getattr(rows, "ndim", 1) == 2:
            validate_data(estimator, X, reset=fitting, skip_check_array=True)
        elif fitting:
            vars(estimator).pop("n_features_in_", None)
            vars(estimator).pop("feature_names_in_", None)
        return rows
    if kernel == "precomputed" and is_sparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    plain = (
        (type(X) is np.ndarray or is_sparse(X))
        and X.ndim == 2
        and X.dtype.kind in "fiub"
        and 0 not in X.shape
        and not hasattr(estimator, "feature_names_in_")
    )
    if plain and fitting:
        estimator.n_features_in_ = X.shape[1]
    elif not plain or X.shape[1] != estimator.n_features_in_:
        X = validate_data(
            estimator, X, reset=fitting, accept_sparse="csr", dtype=float, ensure_all_finite=False
        )
    return as_matrix(X)


def read_weights(sample_weight: Any, n: int) -> Floats:
    """Row weights of shape (n,)."""
    if sample_weight is not None:
        given = np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight
        sample_weight = as_numbers(given, n, "sample_weight")
        if sample_weight.max() <= 0:
            raise ValueError("Invalid input - all samples have zero or negative weights.")
    return as_weights(sample_weight, n)


def read_targets(y: Any, n: int) -> Floats:
    """Regression targets of shape (n,)."""
    return as_numbers(_column(y, n), n, "y")


def read_several_targets(y: Any, n: int) -> Floats:
    """Regression targets of shape (n,), or (n, k) with k > 1."""
    table = np.asarray(y)
    if table.ndim != 2 or table.shape[1] < 2:
        return read_targets(y, n)
    return np.column_stack([read_targets(column, n) for column in table.T])


def read_row_array(values: Any, n: int, name: str) -> Any:
    """A further argument of `fit`, as an array or a CSR array with n rows."""
    rows = values.tocsr() if is_sparse(values) else np.asarray(values)
    if rows.shape[:1] != (n,):
        raise ValueError(
            f"X has {n} rows, so {name} must have one entry for each, not shape {rows.shape}. "
            "Give any other argument of the formulation to the estimator, as a setting."
        )
    return rows


def read_labels(y: Any, n: int) -> tuple[Any, Indices]:
    """The sorted classes, and each row's position among them."""
    y = _column(y, n)
    if y.dtype.kind == "f":
        as_numbers(y, n, "y")
    try:
        classes = np.unique(y)
    except TypeError:
        raise ValueError("y has missing labels, or mixes labels of different types.") from None
    if y.dtype.kind not in "iubU" and not (y.dtype.kind == "f" and not (classes % 1).any()):
        check_classification_targets(y)
    if len(classes) < 2:
        raise ValueError("The number of classes has to be greater than one; got 1 class")
    return classes, classes.searchsorted(y)


def _column(y: Any, n: int) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c"):
        y = column_or_1d(y, warn=True)
    if len(y) != n:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[n, len(y)]}"
        )
    return y
