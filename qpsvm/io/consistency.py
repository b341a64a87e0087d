"""Whether the fitted arrays of a model are finite and belong together.

The compiled loops trust their shapes and indices, and one NaN makes every prediction wrong.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from qpsvm.estimators.wrappers import Wrapper
from qpsvm.io.limits import ModelFileError
from qpsvm.io.preprocessing import Preprocessor
from qpsvm.kernels import Linear, Precomputed


def check_steps(steps: list[Any]) -> None:
    """Raise `ModelFileError`, naming the first faulty part of some scalers and an estimator."""
    *scalers, estimator = steps
    checks = [*map(_of_scaler, scalers, steps[1:]), _of_estimator(estimator)]
    for step, parts in zip(steps, checks, strict=True):
        if faulty := [name for name, is_valid in parts.items() if not is_valid]:
            raise ModelFileError(
                f"The {type(step).__name__} is damaged: its {faulty[0]} should be finite, and "
                "match the rest of it. Use another copy, or fit it again."
            )


def _of_estimator(estimator: Any) -> dict[str, Any]:
    model = estimator.model_
    n, k, (rows, d) = len(model.support), len(model.counts), model.shape_fit
    outputs = k if is_classifier(estimator) else len(model.intercepts)
    machines = {"single": 1, "ovr": k, "ovo": k * (k - 1) // 2, "joint": outputs}[model.scheme]
    problems = 1 if model.scheme == "joint" else machines
    other_points = isinstance(estimator, Wrapper)  # They have the row number -1.
    order = getattr(estimator, "label_order_", np.arange(k))
    return {
        "counts": _indices(model.counts, k, n + 1) and model.counts.sum() == n,
        "support": _indices(model.support + other_points, n, rows + other_points),
        "vectors": _indices(model.vectors, n, d)
        if isinstance(model.kernel, Precomputed)
        else _finite(model.vectors, n, d),
        "coefficients": _finite(
            model.coefficients, k - 1 if model.scheme == "ovo" else machines, n
        ),
        "intercepts": _finite(model.intercepts, machines),
        "w": model.w is None or (type(model.kernel) is Linear and _finite(model.w, machines, d)),
        "classes": _distinct(model.classes, k) and (model.scheme == "single") == (k == 2)
        if is_classifier(estimator)
        else model.classes is None and k == 1 and model.scheme in ("single", "joint"),
        "class_weight": model.class_weight is None or _finite(model.class_weight, k),
        "absent": model.absent is None or (model.absent.shape, model.absent.dtype) == ((k,), bool),
        "sigmoids": model.sigmoids is None or _finite(model.sigmoids, machines, 2),
        "iterations": model.iterations is None or _finite(model.iterations, problems),
        "certificates": len(model.certificates) in (0, problems),
        "label_order_": _indices(order, k, k) and _distinct(order, k),
    }


def _of_scaler(scaler: Any, following: Any) -> dict[str, Any]:
    d = scaler.n_features_in_
    parts = {"width": getattr(scaler, "n_features_out_", d) == following.n_features_in_}
    if not isinstance(scaler, Preprocessor):
        state = {name: getattr(scaler, name, None) for name in ("scale_", "mean_", "min_")}
        parts |= {name: v is None or _finite(v, d) for name, v in state.items()}
        return parts | {"scale_": parts["scale_"] and np.all(state["scale_"] != 0)}
    columns, k = scaler.scaled_, len(scaler.scaled_)
    return parts | {
        "scaled_": _indices(columns, k, scaler.n_numeric_) and (np.diff(columns) > 0).all(),
        "low_": _finite(scaler.low_, k),
        "high_": _finite(scaler.high_, k) and (scaler.low_ <= scaler.high_).all(),
    }


def _finite(array: Any, *shape: int) -> bool:
    values = array.data if sparse.issparse(array) else array
    return array.shape == shape and array.dtype.kind in "iuf" and bool(np.isfinite(values).all())


def _indices(array: Any, n: int, end: int) -> bool:
    is_whole = array.shape == (n,) and array.dtype.kind in "iu"
    return is_whole and bool(((array >= 0) & (array < end)).all())


def _distinct(array: Any, n: int) -> bool:
    return array.shape == (n,) and len({x for x in array.tolist() if x == x}) == n
