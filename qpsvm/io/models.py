"""Saving, loading and exporting fitted models."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qpsvm.atomic import replacing
from qpsvm.io import archive, limits, unpacking
from qpsvm.io.libsvm_model import libsvm_lines, read_libsvm_model
from qpsvm.io.limits import DataError, ModelFileError
from qpsvm.io.pipelines import widened
from qpsvm.io.ranges import range_text, with_ranges

FilePath = str | os.PathLike[str]


def save(model: Any, path: FilePath) -> None:
    """Write a fitted model as a versioned .npz, which holds no code. A failure changes no file.

    Args:
        model: A qpsvm estimator, or a pipeline that ends in one after any of `Preprocessor`,
            `StandardScaler`, `MinMaxScaler` and `MaxAbsScaler`. Of a fitted search, the best
            estimator is saved.
        path: The file, named exactly so.

    Raises:
        ModelFileError: For anything else, and for a custom kernel.
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("The model comes first: save(model, path).")
    arrays = archive.as_arrays(model)
    with replacing(path) as stream:
        np.savez_compressed(stream, **arrays)


def load(
    path: FilePath,
    *,
    range_file: FilePath | Literal[False] | None = None,
    n_features: int | None = None,
) -> Any:
    """Read what `save` wrote, or a LIBSVM model file. Nothing is ever unpickled.

    Args:
        path: The file. Its content decides the format.
        range_file: For a LIBSVM model, an `svm-scale` range file. The result is then a pipeline
            that scales. By default it is `path` + ".range" if that exists; False means none.
        n_features: For a LIBSVM model, the columns of X, since its file shows only those
            that the support vectors use. Column 0 is index 1, or 0 if a vector has that index.

    Raises:
        ModelFileError: For a damaged, foreign or newer file. It names the file.
    """
    with _naming(path), Path(path).open("rb") as stream:
        if stream.peek(2).startswith(b"PK"):
            if range_file or n_features:
                raise ModelFileError(
                    "holds its own scaling and size. Give a range file or n_features only with a "
                    "LIBSVM model."
                )
            return archive.read_archive(stream)
        if b"svm_type" not in (text := _text(path))[:1000]:
            raise ModelFileError(
                "is not a model file. Give one that qpsvm or LIBSVM's svm-train wrote."
            )
        estimator = read_libsvm_model(text)
        if n_features is not None:
            if not estimator.n_features_in_ <= n_features <= limits.MAX_FEATURE_INDEX + 1:
                raise ModelFileError(
                    f"uses {estimator.n_features_in_:,} features, so n_features={n_features:,} "
                    "cannot be right. Give X at least that many columns."
                )
            estimator = widened(estimator, n_features)
    if range_file is None and range_path(path).is_file():
        range_file = range_path(path)
    if not range_file:
        return estimator
    with _naming(range_file):
        return with_ranges(estimator, _text(range_file))


def export_libsvm(model: Any, path: FilePath) -> list[Path]:
    """Write a model in LIBSVM's format, and its scaling, if any, to `path` + ".range".

    Returns the files written. Scale new data with `svm-scale -r` before `svm-predict`.

    Raises:
        ModelFileError: For what the format cannot hold: a combined or custom kernel, one-vs-rest,
            labels that are not whole numbers, or text columns.
    """
    *scalers, estimator = (step for _, step in archive.storable_steps(model))
    layout = getattr(scalers[0], "layout_", None) if scalers else None
    first_index = layout.first_index if layout else getattr(estimator, "first_index_", 1)
    ranges = range_text(scalers, first_index)
    with ExitStack() as files:  # Neither file is replaced until both have been written.
        stream = files.enter_context(replacing(path))
        stream.writelines(line.encode() for line in libsvm_lines(estimator, first_index))
        stream.flush()
        if ranges:
            files.enter_context(replacing(range_path(path))).write(ranges.encode())
    if not ranges:
        range_path(path).unlink(missing_ok=True)  # `load` would apply the last model's scaling.
    return [Path(path), range_path(path)] if ranges else [Path(path)]


def range_path(path: FilePath) -> Path:
    """Where the range file of a LIBSVM model is kept."""
    return Path(f"{os.fspath(path)}.range")


def _text(path: FilePath) -> bytes:
    data = unpacking.unpack(Path(path), [])
    try:
        return unpacking.as_utf8(data, None, [])
    except DataError:  # Not text, so not the format that the caller is about to look for.
        return b""


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (ModelFileError, DataError) as error:
        raise ModelFileError(f"{path}: {error}") from error.__cause__
