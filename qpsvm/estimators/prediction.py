"""Choosing classes: in float32, and again in float64 for the rows where rounding could matter."""

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Mask, Precision
from qpsvm.estimators.model import Model
from qpsvm.kernels.data import count, take

_WORTH_FLOAT32 = 200_000  # Kernel values. Fewer do not repay the error bound's cost.
_TYPICAL_ERROR = 1e-6  # In one float32 kernel value.


def choose(model: Model, Z: Data) -> Indices:
    """Each row's position in the classes, exactly as float64 decision values would give it.

    A single machine gives 1 where f > 0, and otherwise 0.
    """
    precision: Precision = np.float64
    if count(Z) * len(model.support) > _WORTH_FLOAT32:
        # With very large betas the bound would put most rows in doubt.
        scale = max(1.0, np.abs(model.intercepts).min()) if model.classes is None else 1.0
        if _TYPICAL_ERROR * model.expansion.sizes.mean() < scale / 2:
            precision = np.float32

    def block(rows: Data) -> Indices:
        decisions, errors = model.expansion.estimate(rows, precision)
        winners = _winners(model, decisions)
        if errors is not None:
            doubtful = _doubtful(model, decisions, errors, winners).nonzero()[0]
            if len(doubtful):
                winners[doubtful] = _winners(model, model.expansion(take(rows, doubtful)))
        return winners

    return model.in_blocks(block, Z)  # type: ignore[no-any-return]


def demote_absent(model: Model, decisions: Floats) -> Floats:
    """One-vs-rest values, changed in place so that classes with no weight come last."""
    if model.absent is not None:
        lowest = decisions[:, ~model.absent].min(axis=1, keepdims=True)
        decisions[:, model.absent] = np.minimum(lowest, 0) - 1
    return decisions


def _winners(model: Model, decisions: Floats) -> Indices:
    if model.scheme == "single":
        return (decisions[:, 0] > 0).astype(np.intp)
    if model.scheme != "ovo":
        return demote_absent(model, decisions).argmax(axis=1)  # type: ignore[no-any-return]
    return model.pairs.votes(decisions > 0).argmax(axis=1)  # type: ignore[no-any-return]


def _doubtful(model: Model, decisions: Floats, errors: Floats, winners: Indices) -> Mask:
    """The rows whose winner could differ if each value moved by up to errors[i] sizes[j]."""
    errors, sizes = errors[:, None], model.expansion.sizes
    if model.scheme == "single":
        return (np.abs(decisions) <= errors * sizes)[:, 0]
    if model.scheme != "ovo":
        least = np.take_along_axis(decisions - errors * sizes, winners[:, None], axis=1)
        return np.asarray((decisions + errors * sizes >= least).sum(axis=1) > 1)
    # A class that surely wins all of its own pairs is safe, whatever happens in the others.
    pairs = model.pairs
    unsure = pairs.own(decisions, winners) <= errors * sizes[pairs.at_slot[winners]]
    doubt = np.asarray(unsure.any(axis=1))
    doubt[doubt] = (np.abs(decisions[doubt]) <= errors[doubt] * sizes).any(axis=1)
    return doubt
