"""The precomputed kernel block that scores a whole path, from one pass over the kernel.

Each row of a model's coefficients names a point u = sum_j beta_j phi(v_j) in feature space; in
one-vs-one, a point for each class. The model is equally an expansion on those few points, with
coefficients 0 and 1. Their kernel values K(z, u) = sum_j beta_j K(z, v_j) come, for all the models
at once, from an `Expansion` with a row of coefficients for each point.
"""

from dataclasses import replace

import numpy as np

from qpsvm.arrays import Data, Floats
from qpsvm.estimators.model import Model
from qpsvm.kernels import Precomputed
from qpsvm.kernels.data import take
from qpsvm.kernels.expansion import Expansion


def points(model: Model) -> tuple[int, int]:
    """How many sets of support vectors are summed apart, and the points that each set gives."""
    return len(model.counts) if model.scheme == "ovo" else 1, len(model.coefficients)


def kernel_blocks(models: list[Model], X: Data, Z: Data) -> list[Floats]:
    """For each model fitted to X with the same kernel, K(Z, its points), in float64."""
    first = models[0]
    sets, each = points(first)
    owner = np.full(first.shape_fit[0], -1)
    weights = np.zeros((len(models) * each, len(owner)))
    for own, model in zip(np.split(weights, len(models)), models, strict=True):
        owner[model.support] = np.arange(sets).repeat(model.counts) if sets > 1 else 0
        own[:, model.support] = model.coefficients
    members = (np.flatnonzero(owner == i) for i in range(sets))
    sums = [Expansion(first.kernel, take(X, at), weights.take(at, axis=1))(Z) for at in members]
    return [np.hstack([own[:, i : i + each] for own in sums]) for i in range(0, len(weights), each)]


def precomputed(model: Model) -> Model:
    """The same function as `model`, as an expansion on its points that takes their kernel block."""
    sets, each = points(model)
    columns = np.arange(sets * each)
    return replace(
        model, kernel=Precomputed(), shape_fit=(len(columns),) * 2, support=columns,
        vectors=columns, counts=np.full(sets, each), coefficients=np.eye(each)[:, columns % each],
    )  # fmt: skip
