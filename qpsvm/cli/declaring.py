"""From a data file and options to the problem that `compare` and `explain` work on."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm import problems
from qpsvm.cli.options import Choices, KernelName, Variant
from qpsvm.cli.printing import some
from qpsvm.estimators.model import plain_if_small
from qpsvm.estimators.parameters import named_kernel, resolve_gamma
from qpsvm.io.dataset import Dataset
from qpsvm.io.preprocessing import Preprocessor

_PROBLEMS: dict[Variant, Callable[..., problems.Problem]] = {
    Variant.SVC: problems.SoftMargin,
    Variant.NU_SVC: problems.NuMargin,
    Variant.SVR: problems.EpsilonRegression,
    Variant.NU_SVR: problems.NuRegression,
}


def preprocessor_for(data: Dataset, choices: Choices) -> Preprocessor:
    """The fitted encoding and scaling. Kernel values are left as they are."""
    if choices.kernel is not KernelName.PRECOMPUTED:
        return Preprocessor(scale=choices.scale).fit(data)
    # LIBSVM's own files number their rows at index 0.
    width = data.layout.n_features - (data.layout.first_index == 0)
    if width != data.n_rows or data.summary()["text_columns"]:
        raise ValueError(
            f"A precomputed kernel needs a column of numbers for each of the {data.n_rows:,} rows, "
            f"and the file has {width:,} columns. Give the whole matrix, or another --kernel."
        )
    return Preprocessor.unchanged(replace(data.layout, n_features=width, first_index=1), False)


def matrix_of(data: Dataset, prepare: Preprocessor) -> Any:
    """The training matrix, for the result of `preprocessor_for`."""
    extra = data.features.shape[1] - prepare.n_features_in_
    return prepare.transform(data.features[:, extra:] if extra else data.features)


def problem_from(data: Dataset, choices: Choices) -> tuple[problems.Problem, Preprocessor]:
    """The problem on a file's rows, and the preprocessing that gave its matrix."""
    prepare = preprocessor_for(data, choices)
    X, y, labels = matrix_of(data, prepare), data.target, data.layout.labels
    if choices.classes:
        if unknown := [name for name in choices.classes if name not in labels]:
            raise ValueError(f"There is no class {unknown[0]!r}. The classes are: {some(labels)}.")
        assert y is not None
        rows = np.flatnonzero(np.isin(data.layout.spell(y), choices.classes))
        X, y = X[rows], y[rows]
        X = X[:, rows] if choices.kernel is KernelName.PRECOMPUTED else X
    elif len(labels) > 2 and choices.variant is not Variant.ONE_CLASS:
        raise ValueError(
            f"The target has {len(labels):,} classes ({some(labels)}), and a margin separates two. "
            "Choose two with --classes A B, or use --task regression."
        )
    return declare(plain_if_small(X), y, choices.variant_for(data.layout.task), choices), prepare


def declare(X: Any, y: Any, variant: Variant, choices: Choices) -> problems.Problem:
    """The problem on X of shape (n, d). By default poly is the textbook's (1 + x.z)^degree."""
    own, given = choices.parameters(variant)
    textbook = choices.kernel is KernelName.POLY
    kernel = named_kernel(
        choices.kernel.value,
        given.get("degree", 3),
        lambda: resolve_gamma(
            given.get("gamma", 1 if textbook else "scale"), X, np.ones(X.shape[0])
        ),
        given.get("coef0", float(textbook)),
    )
    if variant is Variant.ONE_CLASS:
        return problems.OneClass(X, kernel=kernel, **own)
    if variant is Variant.SVC and own.get("C") == math.inf:
        return problems.HardMargin(X, y, kernel=kernel)
    return _PROBLEMS[variant](X, y, kernel=kernel, **own)
