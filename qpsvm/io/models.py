"""Saving, loading and exporting fitted models."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qpsvm.atomic import replacing
from qpsvm.io import archive, limits, unpacking
from qpsvm.io.export_check import check_export
from qpsvm.io.libsvm_coupling import with_sorted_classes
from qpsvm.io.libsvm_model import libsvm_lines, read_libsvm_model
from qpsvm.io.limits import DataError, ModelFileError
from qpsvm.io.pipelines import FilePipeline, for_files, widened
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
            model = archive.read_archive(stream)
            scales = len(archive.storable_steps(model)) > 1
            if n_features is not None or range_file not in ((None,) if scales else (None, False)):
                raise ModelFileError(
                    "holds its own scaling and size. Only a LIBSVM model takes n_features or a "
                    "range file, or can do without its scaling."
                )
            return model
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
    if range_file is None or range_file is False:
        return estimator
    with _naming(range_file):
        model = with_ranges(estimator, _text(range_file))
        if n_features not in (None, model.n_features_in_):
            raise ModelFileError(
                f"scales {model.n_features_in_:,} features, so n_features={n_features:,} cannot "
                "be right. Give X at least that many columns."
            )
        return model


def export_libsvm(model: Any, path: FilePath) -> list[Path]:
    """Write a model in LIBSVM's format, and its scaling, if any, to `path` + ".range".

    Returns the files written. Scale new data with `svm-scale -r` before `svm-predict`.
    The text is read back and checked against the model before any file is replaced.

    Raises:
        ModelFileError: For what the format cannot hold: a combined or custom kernel, one-vs-rest,
            several outputs, `break_ties`, labels that are not whole numbers, text columns, or a
            model whose values rounding would change.
    """
    *steps, (name, estimator) = archive.storable_steps(model)
    keeps_unseen = isinstance(getattr(model, "best_estimator_", model), FilePipeline)
    estimator = with_sorted_classes(estimator)
    original = for_files(FilePipeline([*steps, (name, estimator)]))
    first_index, width = int(original[0].layout_.first_index != 0), original.n_features_in_
    ranges = range_text([step for _, step in steps], first_index, keeps_unseen)
    text = "".join(libsvm_lines(widened(estimator, width), first_index)).encode()
    exported = widened(read_libsvm_model(text), width)
    check_export(original, with_ranges(exported, ranges.encode()) if ranges else exported)
    with ExitStack() as files:  # Neither file is replaced until both have been written.
        stream = files.enter_context(replacing(path))
        stream.write(text)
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
