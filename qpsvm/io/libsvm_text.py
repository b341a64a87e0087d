"""LIBSVM's sparse text format: a label and then `index:value` pairs on each line."""

import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from qpsvm.io import limits
from qpsvm.io.dataset import Dataset, Layout
from qpsvm.io.limits import DataError, quoted

# Loose on purpose: a file with a typing slip is still LIBSVM text, and is told so by line.
_LABEL = re.compile(rb"[-+]?[\d.][\d.,]*([eE][-+]?\d+)?|\w+|[^\x00-\x7f]+\d*")
_PAIR = re.compile(rb"(-?\d+|qid):[^:,;]*(,\d+)?")


def is_libsvm(data: bytes) -> bool:
    """Whether at least half of the first lines, bare labels aside, are `index:value` pairs."""
    votes = []
    for _, tokens in islice(_lines(data, tokens=4), 1000):
        pairs = tokens[1:4] if _LABEL.fullmatch(tokens[0]) else tokens[:4]
        if pairs:
            votes.append(all(_PAIR.fullmatch(pair) for pair in pairs))
    return any(votes) and 2 * sum(votes) >= len(votes)


def read_libsvm(
    data: bytes, like: Layout | None, first_index: int | None, notes: list[str]
) -> tuple[Dataset, dict[float, str]]:
    """Read LIBSVM text, and say how each numeric label was spelled."""
    labelled = b":" not in next(_lines(data, tokens=1))[1][0]
    if not labelled:
        data = re.sub(rb"(?m)^(?=[ \t]*[^\s#])", b"0 ", data)
    try:
        # Zero-based, so that column j is index j whichever indices this file happens to use.
        matrix, target = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise _first_fault(data) from error
    finite = np.isfinite(matrix.data).all() and np.isfinite(target).all()
    if not finite or matrix.shape[1] - 1 > limits.MAX_FEATURE_INDEX:
        raise _first_fault(data)

    has_zero = bool(matrix.nnz and matrix.indices.min() == 0)
    first, highest = first_index, matrix.shape[1] - 1
    if like is None:
        if first == 1 and has_zero:
            raise DataError("has feature index 0, so its first index is not 1. Leave that out.")
        first = int(not has_zero) if first is None else first
    elif set(like.text) - {like.target}:
        raise DataError(
            "the model was trained on a table, and LIBSVM text in place of text columns cannot be "
            "matched to it. Give a table with the same columns."
        )
    elif first is None:
        first = _first_index(like, has_zero, highest)
    layout = like or Layout(highest + 1 - first, first, target="label" if labelled else None)
    features, indices = _place_columns(matrix, layout.n_features, first)
    dataset = Dataset(features, target if labelled else None, indices, layout, "LIBSVM", notes)
    return dataset, _spellings(data, target) if labelled and like is None else {}


def _first_index(like: Layout, has_zero: bool, highest: int) -> int:
    """The index of the model's first feature: as in training, or else the only one that fits."""
    if like.first_index is not None and not like.columns:
        return like.first_index
    if has_zero == (highest < like.n_features):
        return int(not has_zero)
    raise DataError(
        f"does not show whether the model's {like.n_features:,} features count from index 0, as "
        "scikit-learn writes them, or from 1, as LIBSVM does. Say which, with --first-index on "
        "the command line or first_index= in Python."
    )


def _place_columns(matrix: Any, n_features: int, first: int) -> tuple[Any, range]:
    """Put index `first` in column 0, and the indices that training lacked after its features."""
    width = max(n_features, matrix.shape[1] - first)
    columns = matrix.indices.astype(np.int32) - first
    indices = range(first, first + width + int((columns < 0).any()))
    columns[columns < 0] = width
    features = sparse.csr_array(
        (matrix.data, columns, matrix.indptr.astype(np.int32)),
        shape=(matrix.shape[0], len(indices)),
    )
    features.sort_indices()
    features.eliminate_zeros()
    return features, indices


def _spellings(data: bytes, target: NDArray[Any]) -> dict[float, str]:
    values, first_rows = np.unique(target, return_index=True)
    if len(values) > limits.MAX_CLASSES:
        return {}
    wanted = set(first_rows.tolist())
    lines = islice(_lines(data, tokens=1), max(wanted) + 1)
    labels = [tokens[0] for row, (_, tokens) in enumerate(lines) if row in wanted]
    return {float(label): label.decode() for label in labels}


def _lines(data: bytes, tokens: int = -1) -> Iterator[tuple[int, list[bytes]]]:
    """The number and the first tokens of each line that is not blank or a comment."""
    for number, line in enumerate(io.BytesIO(data), start=1):
        if parts := line.partition(b"#")[0].split(maxsplit=tokens):
            yield number, parts


def _first_fault(data: bytes) -> DataError:
    """Find the line that scikit-learn's loader refused, which it does not report."""
    for number, (label, *pairs) in _lines(data):
        if fault := _fault_in_line(label, pairs):
            return DataError(f"line {number}: {fault}")
    return DataError("is not valid LIBSVM text. Write each line as `label index:value ...`.")


def _fault_in_line(label: bytes, pairs: list[bytes]) -> str | None:
    if not _is_finite(label):
        return f"the label {quoted(label.decode())} is not a number. Start each line with one."
    previous = -1
    for pair in pairs[1:] if pairs and pairs[0].startswith(b"qid:") else pairs:
        index, _, value = pair.partition(b":")
        if not (index.isdigit() and _is_finite(value)):
            return (
                f"{quoted(pair.decode())} is not `index:value` with a finite value. "
                "Write it like 3:0.5."
            )
        if float(index) > limits.MAX_FEATURE_INDEX:
            return (
                f"feature index {quoted(index.decode())} is over the limit of "
                f"{limits.MAX_FEATURE_INDEX:,}. Number the features from 1."
            )
        if float(index) <= previous:
            return (
                f"feature index {float(index):.0f} follows {previous}. "
                "Put each line's indices in rising order, each once."
            )
        previous = int(float(index))
    return None


def _is_finite(token: bytes) -> bool:
    try:
        return math.isfinite(float(token))
    except ValueError:
        return False
