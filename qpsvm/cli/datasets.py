"""From a training file and options to the matrix that an SVM sees."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qpsvm.cli.options import FILE_OPTIONS, Choices, KernelName, Variant
from qpsvm.cli.output import some
from qpsvm.cli.variants import problem_for, task_of
from qpsvm.io.dataset import Dataset
from qpsvm.io.preprocessing import Preprocessor
from qpsvm.io.reading import read_data
from qpsvm.problems import Problem


def read(path: Path, choices: Choices) -> Dataset:
    """Read a training file. A one-class table has a target only if one is named."""
    one_class = choices.variant is Variant.ONE_CLASS
    given = {name: value for name in FILE_OPTIONS if (value := getattr(choices, name)) is not None}
    given.setdefault("target", False if one_class else None)
    data = read_data(path, task=task_of(choices), **given)
    if data.target is None and not one_class:
        raise ValueError(f"{path}: has no labels. Add them, or use --variant one-class.")
    if len(data.layout.labels) == 1 and not one_class:
        raise ValueError(
            f"{path}: the target {data.layout.target!r} has only one class. "
            "Name another with --target, or use --variant one-class."
        )
    return data


def prepared(data: Dataset, choices: Choices) -> tuple[Preprocessor, Any]:
    """The fitted encoding and scaling, and the training matrix. Kernel values are not scaled."""
    if choices.kernel is not KernelName.PRECOMPUTED:
        prepare = Preprocessor(bool(choices.scale), choices.centre).fit(data)
        return prepare, prepare.transform(data)
    n, numbered = data.n_rows, data.layout.first_index == 0  # LIBSVM has row numbers at index 0.
    if (width := data.layout.n_features - numbered) != n or data.summary()["text_columns"]:
        raise ValueError(
            f"A precomputed kernel needs a column of numbers for each of the {n:,} rows, "
            f"and the file has {width:,} columns. Give the whole matrix, or another --kernel."
        )
    if numbered and (data.features[:, [0]].toarray()[:, 0] != np.arange(1, n + 1)).any():
        raise ValueError("Index 0 must number the rows from 1, in order. Sort the lines by it.")
    prepare = Preprocessor.unchanged(replace(data.layout, n_features=n, first_index=1), False)
    return prepare, prepare.transform(data.features[:, 1:] if numbered else data.features)


def scaling(prepare: Preprocessor) -> dict[str, Any]:
    """What the preprocessor does, as plain JSON."""
    text = (
        "each column to [-1, 1]" if prepare.centred_ else "each column into [-1, 1], keeping zeros"
    )
    if not len(prepare.scaled_):
        text = "none needed" if prepare.scale else "none"
    text += "; kept sparse" * prepare.sparse_
    return {"scaling": text, "sparse": prepare.sparse_, "columns": prepare.n_features_out_}


def read_problem(path: Path, choices: Choices) -> tuple[Problem, Preprocessor, dict[str, Any]]:
    """The problem on a file's rows, the preprocessing that gave its matrix, and a summary."""
    data = read(path, choices)
    (prepare, X), labels = prepared(data, choices), data.layout.labels
    y: Any = data.target
    if choices.classes:
        if unknown := [name for name in choices.classes if name not in labels]:
            known = some(labels) or "none; see --target and --task"
            raise ValueError(f"There is no class {unknown[0]!r}. The classes are: {known}.")
        rows = np.flatnonzero(np.isin(data.layout.spell(y), choices.classes))
        X, y = X[rows][:, rows] if choices.kernel is KernelName.PRECOMPUTED else X[rows], y[rows]
    elif len(labels) > 2 and choices.variant is not Variant.ONE_CLASS:
        raise ValueError(
            f"The target has {len(labels):,} classes ({some(labels)}), and a margin separates two. "
            "Choose two with --classes A B, or use --task regression."
        )
    return problem_for(X, y, data.layout.task, choices), prepare, data.summary() | scaling(prepare)


def bundled_problem(choices: Choices) -> tuple[Problem, str]:
    """The problem on scikit-learn's breast cancer data, and how those were scaled."""
    from sklearn.datasets import load_breast_cancer

    if any(getattr(choices, name) is not None for name in (*FILE_OPTIONS, "classes")):
        raise ValueError("The options for files, columns and classes need a FILE. Give one.")
    X, y = load_breast_cancer(return_X_y=True)
    if choices.scale is None:
        X = (X - choices.centre * X.mean(axis=0)) / X.std(axis=0)
        how = "standardised" if choices.centre else "each column divided by its standard deviation"
    else:
        prepare = Preprocessor(choices.scale, choices.centre).fit(X)
        X, how = prepare.transform(X), scaling(prepare)["scaling"]
    return problem_for(X, y, task_of(choices), choices), how
