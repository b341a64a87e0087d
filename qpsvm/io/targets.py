"""Whether a target is a class or a quantity, and what its classes are called."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from qpsvm.io import limits
from qpsvm.io.dataset import Layout, Task
from qpsvm.io.limits import DataError, quoted

FEW_CLASSES = 20


def infer_task(target: ArrayLike) -> Task:
    """Classification if a target of shape (n,) is text or a few whole numbers, else regression.

    k whole numbers are few if k <= 2, or k <= min(20, n / 2). More than 20 are still classes if
    they are even (nine in ten have 5 rows and a third of an equal share), for counts and ages
    have thin tails.
    """
    values = np.asarray(target)
    if values.dtype.kind not in "iuf":
        return "classification"
    if not _are_whole(values):
        return "regression"
    counts = np.unique(values, return_counts=True)[1]
    few = len(counts) <= max(2, min(FEW_CLASSES, len(values) / 2))
    even = np.quantile(counts, 0.1) >= max(5, counts.mean() / 3)
    return "classification" if few or (even and len(counts) <= limits.MAX_CLASSES) else "regression"


def with_task(
    layout: Layout, target: NDArray[Any], spellings: Mapping[float, str], task: Task | None
) -> Layout:
    """Add the task and the classes to a layout. `spellings` says how numbers were written."""
    is_text = target.dtype.kind != "f"
    if task == "regression" and is_text:
        raise DataError(
            f"the target {quoted(layout.target)} holds text such as {quoted(target[0])}, "
            "and regression needs numbers. Name another target, or classify."
        )
    if (task or infer_task(target)) == "regression":
        return replace(layout, task="regression")
    classes = sorted(pd.unique(target).tolist())
    if len(classes) > limits.MAX_CLASSES:
        raise DataError(
            f"the target {quoted(layout.target)} has {len(classes):,} classes, and the limit is "
            f"{limits.MAX_CLASSES:,}. Name another target, or use regression."
        )
    if is_text:
        return replace(layout, task="classification", labels=classes)
    labels = [spellings.get(value, str(value).removesuffix(".0")) for value in classes]
    return replace(layout, task="classification", labels=labels, label_values=classes)


def for_estimators(target: NDArray[Any], layout: Layout) -> NDArray[Any]:
    """The target in the type that an estimator needs: classes are integers or else strings."""
    if layout.task != "classification" or target.dtype.kind != "f":
        return target
    if layout.target in layout.text or not _are_whole(np.array(layout.label_values)):
        return np.array(layout.spell(target), dtype=object)
    return target.astype(np.int64) if _are_whole(target) else target


def _are_whole(values: NDArray[Any]) -> bool:
    return bool(np.all((values == np.round(values)) & (np.abs(values) <= 2**53)))
