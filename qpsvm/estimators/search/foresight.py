"""The decision values of all the models on a path, from one pass over the kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from qpsvm.arrays import Data, Floats, Indices, Precision
from qpsvm.estimators.model import Model
from qpsvm.kernels.data import count, take
from qpsvm.kernels.expansion import Expansion

_MOST_SUMS = 1 << 23  # Beyond this, as with hundreds of classes, each model predicts for itself.


@dataclass(frozen=True, eq=False)
class Foreseen(Model):
    """Stands in for a model that will be asked about one known set of rows, and no other."""

    known: Floats = field(kw_only=True)
    """f at those rows, of shape (m, machines)."""

    @property
    def expansion(self) -> Any:
        return _Known(self.known)

    def in_blocks(self, function: Callable[[Data], Any], Z: Data) -> Any:
        return function(Z)


class _Known:
    def __init__(self, known: Floats) -> None:
        self.known, self.sizes = known, np.ones(1)

    def __call__(self, Z: Data) -> Floats:
        return self.known.copy()

    def estimate(self, Z: Data, precision: Precision) -> tuple[Floats, None]:
        return self(Z), None


def is_worth_foreseeing(models: list[Model], Z: Data) -> bool:
    """Whether there are kernel values to share, and room for all the sums."""
    sums = len(models) * count(Z) * len(models[0].intercepts)
    return len(models) > 1 and models[0].w is None and sums <= _MOST_SUMS


def foresee(models: list[Model], vectors_at: Callable[[Indices], Data], Z: Data) -> list[Model]:
    """Stand-ins, at the rows Z, for models of the same training rows and kernel.

    Each kernel value between Z and any model's support vector is computed once, in float64.
    """
    first, n = models[0], models[0].shape_fit[0]
    paired, classes = first.scheme == "ovo", np.arange(len(first.counts))
    term_of = np.full(n, -1)  # One-vs-one sums each class apart: see `Pairs`.
    for model in models:
        term_of[model.support] = classes.repeat(model.counts) if paired else 0
    support = np.flatnonzero(term_of >= 0)
    weights = np.zeros((len(models), len(first.coefficients), len(support)))
    for own, model in zip(weights, models, strict=True):
        own[:, support.searchsorted(model.support)] = model.coefficients
    weights = np.concatenate(weights)
    members = [np.flatnonzero(term_of[support] == c) for c in (classes if paired else [0])]
    vectors = vectors_at(support)
    terms: list[tuple[Indices, Floats]] = [(columns, weights[:, columns]) for columns in members]
    sums = np.hstack([Expansion(first.kernel, take(vectors, at), own)(Z) for at, own in terms])
    sums = sums.reshape(len(sums), len(terms), len(models), -1)

    def stand_in(model: Model, own: Floats) -> Model:
        own = own.reshape(len(own), -1)
        known = (model.pairs.join(own) if paired else own) + model.intercepts
        values = {part.name: getattr(model, part.name) for part in fields(model)}
        return Foreseen(**values | {"vectors": vectors}, known=known)

    return [stand_in(model, sums[:, :, i]) for i, model in enumerate(models)]
