"""Whether an exported model, read back from its text, is the model that was written."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_outlier_detector

from qpsvm.io.limits import ModelFileError
from qpsvm.io.pipelines import FilePipeline, for_files
from qpsvm.io.ranges import RangeScaler
from qpsvm.kernels import Precomputed

_ROWS = 256
_TOLERANCE = 1e-5  # Of the size of f. LIBSVM's own sums can lose ten times what shows here.


def check_export(model: FilePipeline, exported: Any) -> None:
    """Raise `ModelFileError` unless both give the same f(x) on a sample of support vectors."""
    estimator, exported = model[-1], for_files(exported)
    _round_differently(exported[-1])
    rows = _sample(estimator.model_)
    rows.resize(rows.shape[0], model.n_features_in_)
    if isinstance(exported[0], RangeScaler):
        rows = exported[0].inverse().transform(rows)
    expected, found = _decisions(model, rows), _decisions(exported, rows)
    offset = np.abs(estimator.intercept_).max(initial=0)
    size = np.ptp(expected) if expected.size else 0.0
    size = max(size, is_classifier(estimator), offset * is_outlier_detector(estimator))
    rounding = 1e-14 * offset + 1e-15 * abs(estimator.dual_coef_).sum()  # Even of a constant f.
    if not (error := np.abs(found - expected).max(initial=0)) <= _TOLERANCE * size + rounding:
        raise ModelFileError(
            f"In LIBSVM's format, rounding would change this model's values by {error:.2g}. "
            "Centre and scale the features and fit again, or save the model as .npz."
        )


def _round_differently(estimator: Any) -> None:
    """Change each term's last digit, as another program's arithmetic would."""
    model = estimator.model_
    noise = 2.0**-51 * np.random.default_rng(0).uniform(-1, 1, model.coefficients.shape)
    estimator.adopt(replace(model, coefficients=model.coefficients * (1 + noise)))


def _sample(model: Any) -> Any:
    """Rows as the estimator takes them, as CSR."""
    n, d = len(model.support), model.shape_fit[1]
    if isinstance(model.kernel, Precomputed):
        return sparse.csr_array(np.random.default_rng(0).random((8, d)))
    return sparse.csr_array(model.vectors[:: 1 + n // _ROWS] if n else (1, d), copy=True)


def _decisions(model: FilePipeline, rows: Any) -> Any:
    """f(x) for each machine."""
    estimator, Z = model.bind(rows)
    if is_classifier(estimator):
        estimator = copy.copy(estimator).set_params(decision_function_shape="ovo")
    return getattr(estimator, "decision_function", estimator.predict)(Z)
