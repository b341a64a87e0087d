"""From a loaded model and a data file to named columns of results."""

import csv
import io
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_outlier_detector, is_regressor

from qpsvm.atomic import replacing
from qpsvm.cli.metrics import score_of
from qpsvm.cli.output import note, working
from qpsvm.display import spreadsheet_safe
from qpsvm.io.dataset import Dataset
from qpsvm.io.frames import category_codes
from qpsvm.io.pipelines import FilePipeline, for_files

Columns = dict[str, list[Any]]


def read_for(
    model: Any, file: Path, target: str | None, options: dict[str, Any]
) -> tuple[FilePipeline, Dataset]:
    """The model as a pipeline, and the file read to match it."""
    pipeline = for_files(model, target=target)
    layout = pipeline[0].layout_
    if target and layout.target != target:
        raise ValueError(f"The model's target is {layout.target!r}. Leave out --target.")
    if target and not layout.columns:
        raise ValueError("The model has no column names. Put the target last, without --target.")
    data = pipeline[0].read(file, **options)
    if target and data.target is None:
        raise ValueError(
            f"{file}: has no target {target!r}. Check the name, or leave out --target."
        )
    return pipeline, data


def predictions(
    pipeline: FilePipeline, data: Dataset, decision_values: bool, probabilities: bool
) -> tuple[Columns, dict[str, float] | None]:
    """The columns to show, and the score if the file has a target."""
    estimator, Z = pipeline.bind(data)
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError("This model has no probabilities. Train a classifier with --probability.")
    if estimator is not pipeline[-1] and data.format != "LIBSVM":
        unseen = np.count_nonzero(abs(Z[:, pipeline[0].n_features_out_ :]).sum(axis=1))
        note(f"Warning: {unseen:,} of {data.n_rows:,} rows have values that training never saw.")
    layout = data.layout
    labels = layout.spell(getattr(estimator, "classes_", []))
    extra: Columns = {}
    with working("predicting"):
        predicted = estimator.predict(Z)
        if decision_values and is_regressor(estimator):
            note("Note: --decision-values adds nothing, as a regression's prediction is f(x).")
        elif decision_values:
            names, values = _decisions(estimator, Z, labels)
            extra |= zip(names, values.T.tolist(), strict=True)
        if probabilities:
            values = estimator.predict_proba(Z)
            predicted = estimator.classes_[values.argmax(axis=1)]
            extra |= zip((f"probability {c}" for c in labels), values.T.tolist(), strict=True)
    if predicted.ndim == 2:  # Several outputs have no one score against the file's target.
        return {f"prediction {k}": column for k, column in enumerate(predicted.T.tolist())}, None
    shown = layout.spell(predicted) if labels else predicted.tolist()
    columns = {"prediction": shown} | extra
    truth: Any = data.target
    if truth is None or (is_outlier_detector(estimator) and not set(truth.tolist()) <= {-1, 1}):
        return columns, None
    if labels:  # A model from Python has its labels as pandas read them: True for TRUE.
        truth, shown = (category_codes(pd.Series(y), labels) for y in (layout.spell(truth), shown))
    return columns, score_of(truth, shown, is_regressor(estimator))


def _decisions(estimator: Any, Z: Any, labels: list[str]) -> tuple[list[str], Any]:
    """Each machine's name and f(x). A pair's is positive for its first class."""
    scheme = estimator.model_.scheme
    if scheme == "single":
        return ["decision"], estimator.decision_function(Z)[:, None]
    if scheme != "ovo":
        return [f"decision {label}" for label in labels], estimator.decision_function(Z)
    values = estimator.set_params(decision_function_shape="ovo").decision_function(Z)
    return [f"decision {a} vs {b}" for a, b in combinations(labels, 2)], values


def write_csv(columns: Columns, path: Path) -> None:
    """A header and a line a row. A label that a spreadsheet would run starts with '."""
    first, *others = columns.values()
    inert = map(spreadsheet_safe, first)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(inert, *others, strict=True)])
    content = text.getvalue()
    with replacing(path) as stream:  # Excel takes a file for UTF-8 only if it has the mark.
        stream.write(content.encode("ascii" if content.isascii() else "utf-8-sig"))
