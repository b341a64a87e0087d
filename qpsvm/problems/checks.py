"""Checks of users' targets, weights and parameters."""

import math
from numbers import Real
from typing import Any

import numpy as np

from qpsvm.arrays import Floats
from qpsvm.qp.extremes import largest, smallest

MAX_PRICE = 1e100


def as_column(values: Any, n: int, name: str) -> Any:
    """An array of shape (n,)."""
    column = np.asarray(values)
    if column.shape == (n, 1):
        return column[:, 0]
    if column.shape != (n,):
        raise ValueError(f"X has {n} rows, so {name} must have shape ({n},), not {column.shape}.")
    return column


def as_numbers(values: Any, n: int, name: str) -> Floats:
    """A finite float64 array of shape (n,)."""
    column = as_column(values, n, name)
    try:
        numbers: Floats = column.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if np.count_nonzero(finite := np.isfinite(numbers)) < n:
        raise ValueError(f"{name} contains NaN or infinity at row {finite.argmin()}.")
    return numbers


def as_weights(sample_weight: Any, n: int) -> Floats:
    """Non-negative row weights, not all zero, in a read-only array. None means all ones."""
    sample_weight = 1.0 if sample_weight is None else sample_weight
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n, sample_weight)
    weights = as_numbers(sample_weight, n, "sample_weight")
    if smallest(weights) < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}.")
    if largest(weights) == 0:
        raise ValueError("All sample weights are zero: at least one must be non-zero.")
    weights.flags.writeable = False
    return weights


def check_price(C: Any, weights: Floats) -> None:
    """Refuse a C that is not positive, or whose multipliers could overflow when squared."""
    if positive(C, "C") * largest(weights) > MAX_PRICE:
        raise ValueError(f"C times the largest row weight must be at most {MAX_PRICE:g}; C is {C}.")


def positive(value: Any, name: str, most: float = math.inf, zero: bool = False) -> float:
    """A finite number in (0, most], or in [0, most] with `zero`."""
    if (
        isinstance(value, (float, int, Real))  # The plain types are quicker to test.
        and math.isfinite(value)
        and 0 <= float(value) <= most
        and (value or zero)
    ):
        return float(value)
    wanted = f"in (0, {most:g}]" if most < math.inf else f"finite and {'>=' if zero else '>'} 0"
    raise ValueError(f"{name} must be a number, {wanted}; got {value!r}.")
