"""Names for the array types used throughout the package, and a typed sum by index."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Precision: TypeAlias = type[np.float32] | type[np.float64]

Matrix: TypeAlias = Any
"""A dense NumPy array or a SciPy CSR array."""

Data: TypeAlias = Any
"""The rows a kernel compares: a `Matrix` or, for a callable kernel, any collection of objects."""


def totals(index: Indices, values: Floats, length: int = 0) -> Floats:
    """The sum of the values that have each index, for at least `length` indices."""
    return np.asarray(np.bincount(index, values, length), float)
