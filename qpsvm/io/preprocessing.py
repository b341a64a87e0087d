"""From the columns of a data file to the matrix that an SVM sees: one-hot coding and scaling."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from qpsvm.io.dataset import Dataset, Layout
from qpsvm.io.frames import category_codes, with_training_names
from qpsvm.io.limits import DataError, listed
from qpsvm.io.reading import read_data

#: Data with a smaller share of non-zero values than this is mostly zero.
SPARSE_BELOW = 0.5
_MOST_LISTED = 1_000_000
_SETTINGS = ("n_features_in_", "n_numeric_", "names_", "categories_", "centred_", "sparse_")
_ARRAYS = ("scaled_", "low_", "high_")


class Preprocessor(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer that one-hot encodes text columns and scales numeric ones.

    The output has the numeric columns in order and then a 0/1 column for each value of each
    text column. With `scale`, numeric column j becomes

        x' = (x - (high_j + low_j) / 2) / ((high_j - low_j) / 2),

    which maps [low_j, high_j] to [-1, 1]. That interval is the column's training range, or
    [-max |x|, max |x|] if the numeric values are mostly zero, so that zeros stay zeros;
    even then, a column that lies within a factor of 2 of its maximum keeps its own range.
    A constant column c takes [c - 1, c + 1]. Mostly-zero rows of length 1, such as tf-idf, are
    scaled already and stay as they are. The output is a CSR array if it is mostly zero and a
    dense array otherwise, whatever the input was.

    With `centre=False` the interval is always [-max |x|, max |x|], so the origin stays in place.

    Input is a `Dataset`, a DataFrame, an array or a sparse matrix, of shape (n, d).

    Attributes
    ----------
    layout_ : the training file's `Layout` if fitted on a `Dataset`, else None.
    categories_ : the sorted values of each text column, by name.
    n_numeric_ : the number of numeric output columns. Trailing columns that are all zero in
        training do not count, since LIBSVM text cannot show that they exist.
    scaled_, low_, high_ : the output columns that are scaled and their intervals, shape (k,).
    centred_, sparse_ : whether most columns are shifted, and whether the output is sparse.
    """

    centre = True  # For a pickle that lacks it.

    def __init__(self, scale: bool = True, centre: bool = True) -> None:
        self.scale, self.centre = scale, centre

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the categories and ranges of training data of shape (n, d)."""
        self.layout_ = X.layout if isinstance(X, Dataset) else None
        X = X.features if isinstance(X, Dataset) else X
        self.names_: list[str] = []
        self.categories_: dict[str, list[str]] = {}
        if isinstance(X, pd.DataFrame):
            X = X.infer_objects()  # Numbers in a column of dtype object are still numbers.
            if times := [*map(str, X.select_dtypes(["datetime", "datetimetz", "timedelta"]))]:
                raise DataError(f"{listed(times)}: dates and times must be numbers, or dropped.")
            self.names_ = [str(name) for name in X.columns]
            self.categories_ = {
                str(name): sorted(
                    {str(cell) for cell in pd.factorize(column, use_na_sentinel=False)[1]}
                )
                for name, column in X.items()
                if not pd.api.types.is_numeric_dtype(column)
            }
        numeric, _ = self._split(X)
        self.n_features_in_ = numeric.shape[1] + len(self.categories_)

        used, low, high, n_nonzero = _column_ranges(numeric)
        n_rows = numeric.shape[0]
        self.n_numeric_ = int(used[-1]) + 1 if len(used) else int(not self.categories_)
        numbers_are_dense = n_nonzero >= SPARSE_BELOW * n_rows * self.n_numeric_
        self.centred_ = bool(self.scale and self.centre and numbers_are_dense)
        n_stored = n_rows * self.n_numeric_ if self.centred_ else n_nonzero
        n_stored += n_rows * len(self.categories_)
        self.sparse_ = bool(n_stored < SPARSE_BELOW * n_rows * self.n_features_out_)

        if not self.centred_:
            # Divided by its size, a column far from zero, such as a year, would be nearly constant.
            far = self.centre & (low < high) & ((low > high / 2) | (high < low / 2))
            size = np.maximum(-low, high)
            low, high = np.where(far, low, -size), np.where(far, high, size)
        padding = (low == high) * np.maximum(1.0, np.spacing(np.abs(high)))
        as_it_is = not self.scale or (not numbers_are_dense and _has_unit_rows(numeric))
        kept = slice(0 if as_it_is else None)
        self.scaled_, self.low_, self.high_ = (
            used[kept],
            (low - padding)[kept],
            (high + padding)[kept],
        )
        return self

    @classmethod
    def unchanged(cls, layout: Layout, sparse_output: bool) -> Self:
        """A fitted one that reads numeric files with this layout, and changes no value."""
        made = cls(scale=False)
        made.layout_, made.names_, made.categories_ = layout, layout.feature_names, {}
        made.n_features_in_ = made.n_numeric_ = layout.n_features
        made.centred_, made.sparse_ = False, sparse_output
        made.scaled_, made.low_, made.high_ = np.empty(0, np.intp), np.empty(0), np.empty(0)
        return made

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the m output columns. A one-hot column is called `column=value`."""
        check_is_fitted(self)
        numeric = [name for name in self.names_ if name not in self.categories_]
        names = numeric if self.names_ else [f"x{j}" for j in range(self.n_numeric_)]
        coded = [f"{name}={value}" for name, values in self.categories_.items() for value in values]
        return np.array(names[: self.n_numeric_] + coded, dtype=object)

    @property
    def n_features_out_(self) -> int:
        """The number of output columns, m."""
        return self.n_numeric_ + sum(map(len, self.categories_.values()))

    def transform(self, X: Any, keep_unseen: bool = False) -> Any:
        """The float64 matrix of shape (n, m) for data of shape (n, d).

        With `keep_unseen` it has shape (n, m + u). The u trailing columns hold what training
        never saw: new LIBSVM features, unscaled, and a 1 for a text column's new value. Every
        training row is zero there, so they add to an RBF distance and not to a dot product.
        """
        check_is_fitted(self)
        if isinstance(X, Dataset):
            if self.layout_ and X.layout.first_index != self.layout_.first_index:
                raise DataError(
                    "Only one of the two files uses feature index 0. "
                    "Read this one with Preprocessor.read, which lines the columns up."
                )
            X = X.features
        numeric, text = self._split(X)
        width = self.n_features_in_ - len(self.categories_)
        if numeric.shape[1] != width and not sparse.issparse(numeric):
            raise DataError(
                f"X has {numeric.shape[1]} features, but Preprocessor is expecting "
                f"{width} features as input."
            )
        known, unseen = _cut(numeric, self.n_numeric_)
        blocks, extras = [self._scaled(known)], [unseen]
        for name, categories in self.categories_.items():
            codes = category_codes(text[name], categories, from_file=self.layout_ is not None)
            rows = np.flatnonzero(codes >= 0)
            shape = (len(codes), len(categories))
            blocks.append(sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=shape))
            if len(rows) < len(codes):
                extras.append((codes < 0)[:, None].astype(np.float64))
        blocks += extras if keep_unseen else []
        if not self.sparse_:
            return np.hstack([b.toarray() if sparse.issparse(b) else b for b in blocks])
        matrix = sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
        return matrix

    def read(self, path: str | os.PathLike[str], **options: Any) -> Dataset:
        """Read a prediction file to match the training file. `options` go to `read_data`."""
        check_is_fitted(self)
        if self.layout_ is None:
            raise ValueError("Fit on a Dataset, not on its features, to read files like it.")
        return read_data(path, like=self.layout_, **options)

    def range_file(self) -> str:
        """The scaling as a file for `svm-scale -r`, which is applied to the unscaled output.

        Column j has index j + 1, or j if the training file counted from 0.
        """
        check_is_fitted(self)
        first = int(not self.layout_ or self.layout_.first_index != 0)
        ranges = [*zip(self.scaled_.tolist(), self.low_.tolist(), self.high_.tolist(), strict=True)]
        # svm-scale drops a column that is not listed, and [-1, 1] leaves one as it is.
        ranges = sorted(ranges + [(column, -1.0, 1.0) for column in self._passed().tolist()])
        return "x\n-1 1\n" + "".join(f"{j + first} {low!r} {high!r}\n" for j, low, high in ranges)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The fitted state as arrays that `numpy.savez` stores without pickling."""
        check_is_fitted(self)
        settings = {name: getattr(self, name) for name in ("scale", "centre", *_SETTINGS)}
        settings["layout_"] = self.layout_ and asdict(self.layout_)
        encoded = np.frombuffer(json.dumps(settings).encode(), np.uint8)
        return {"settings": encoded} | {name: getattr(self, name) for name in _ARRAYS}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Restore what `to_arrays` returned."""
        settings = json.loads(arrays["settings"].tobytes())
        restored = cls(settings["scale"], settings.get("centre", True))
        restored.layout_ = settings["layout_"] and Layout(**settings["layout_"])
        for name in (*_SETTINGS, *_ARRAYS):
            setattr(restored, name, arrays[name] if name in _ARRAYS else settings[name])
        return restored

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _passed(self) -> NDArray[Any]:
        """The output columns that are not scaled, without the all-zero ones of a vast width."""
        vast = len(self.scaled_) and self.n_numeric_ > _MOST_LISTED
        columns = np.arange(self.n_numeric_ if vast else 0, self.n_features_out_)
        return np.setdiff1d(columns, self.scaled_)

    def _split(self, X: Any) -> tuple[Any, dict[str, Any]]:
        """The numeric columns as a dense or CSR array, and the text columns by name."""
        text = {}
        if self.names_ and isinstance(X, pd.DataFrame):
            X = with_training_names(X, self.names_, self.layout_)
            text = {name: X[name] for name in self.categories_}
            X = X[[name for name in self.names_ if name not in text]].to_numpy(np.float64)
        elif self.categories_:
            raise DataError("Training had text columns. Give a Dataset or a DataFrame with them.")
        X = check_array(X, "csr", dtype=np.float64, ensure_min_features=0 if text else 1)
        if sparse.issparse(X):
            X = sparse.csr_array(X, copy=True)
            X.sum_duplicates()
            X.eliminate_zeros()
        return X, text

    def _scaled(self, numeric: Any) -> Any:
        if not len(self.scaled_):
            return numeric
        middle, radius = self.high_ / 2 + self.low_ / 2, self.high_ / 2 - self.low_ / 2
        radius = np.maximum(radius, np.finfo(np.float64).tiny)
        if sparse.issparse(numeric) and not self.centred_:
            if len(shifted := np.flatnonzero(middle)):
                places = (np.zeros_like(shifted), self.scaled_[shifted])
                shift = sparse.csr_array((middle[shifted], places), shape=(1, numeric.shape[1]))
                numeric = numeric - shift[np.zeros(numeric.shape[0], np.intp)]
            at = np.searchsorted(self.scaled_, numeric.indices).clip(max=len(radius) - 1)
            numeric.data /= np.where(self.scaled_[at] == numeric.indices, radius[at], 1.0)
            return numeric
        dense = numeric.toarray() if sparse.issparse(numeric) else numeric.copy()
        dense[:, self.scaled_] = (dense[:, self.scaled_] - middle) / radius
        return dense


def _column_ranges(numeric: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], int]:
    """The columns that are not all zero, their minima and maxima, and the count of non-zeros."""
    if sparse.issparse(numeric):
        used, compact = _without_zero_columns(numeric)
        if not len(used):
            return used, np.empty(0), np.empty(0), 0
        low, high = compact.min(axis=0).toarray(), compact.max(axis=0).toarray()
        return used, low, high, numeric.nnz
    used = np.flatnonzero(numeric.any(axis=0))
    return used, numeric.min(axis=0)[used], numeric.max(axis=0)[used], int((numeric != 0).sum())


def _has_unit_rows(numeric: Any) -> bool:
    """Whether each row that is not all zero has length 1, to three digits."""
    with np.errstate(over="ignore"):
        squares = (numeric * numeric).sum(axis=1)
    return bool(squares.any() and (np.abs(squares[squares > 0] - 1) < 2e-3).all())


def _cut(numeric: Any, width: int) -> tuple[Any, Any]:
    """The first `width` columns, and those after them that are not all zero."""
    rest = numeric[:, width:]
    if not sparse.issparse(numeric):
        return numeric[:, :width], rest[:, rest.any(axis=0)]
    numeric.resize(numeric.shape[0], width)
    return numeric, _without_zero_columns(rest)[1]


def _without_zero_columns(matrix: Any) -> tuple[NDArray[Any], Any]:
    """The used columns of a CSR array and their values, at a cost independent of its width."""
    used, columns = np.unique(matrix.indices, return_inverse=True)
    shape = (matrix.shape[0], len(used))
    return used, sparse.csr_array((matrix.data, columns, matrix.indptr), shape=shape)
