"""The kernel functions K(x, z), and their sums, products and multiples."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from qpsvm.arrays import Data, Floats, Matrix
from qpsvm.kernels.data import as_collection, as_matrix, count, dense, squared_distances


class Kernel(ABC):
    """A similarity K(x, z). To add one, subclass this and define `matrix`.

    Kernels combine: `k1 + k2`, `k1 * k2` and `2.0 * k` are kernels.
    """

    mercer: bool = False
    """Whether every matrix of this kernel is known to be positive semidefinite."""

    def __init_subclass__(cls) -> None:
        if "matrix" in vars(cls) and "mercer" not in vars(cls):
            cls.mercer = False  # What is known of the parent's formula says nothing of this one.

    def terms(self) -> list[Kernel]:
        """The kernels that this one combines, or else itself."""
        return [self]

    def settings(self) -> dict[str, Any]:
        """The numbers in the kernel's formula, by name."""
        return {name: value for name, value in vars(self).items() if name != "mercer"}

    @abstractmethod
    def matrix(self, X: Data, Z: Data) -> Floats:
        """K(x_i, z_j), of shape (n, m), for rows that `accept` has returned."""

    def accept(self, X: Any) -> Data:
        """Check the user's rows, and convert them to what `matrix` takes."""
        return as_matrix(X)

    def __call__(self, X: Any, Z: Any = None) -> Floats:
        """The matrix K(x_i, z_j) of shape (n, m); Z defaults to X."""
        X = self.accept(X)
        return self.matrix(X, X if Z is None else self.accept(Z))

    def __add__(self, other: Any) -> Kernel:
        return Sum(self, as_kernel(other))

    def __mul__(self, other: Any) -> Kernel:
        if isinstance(other, Real):
            return Multiple(float(other), self)
        return Product(self, as_kernel(other))

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class Linear(Kernel):
    """K(x, z) = x.z"""

    mercer = True

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        return dense(X @ Z.T)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """K(x, z) = (gamma x.z + coef0)^degree"""

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        _check_parameters(self.gamma, self.coef0)
        if not (isinstance(self.degree, Real) and 0 <= self.degree < 2**31) or self.degree % 1:
            raise ValueError(f"degree must be a whole number >= 0, got {self.degree!r}.")

    @property
    def mercer(self) -> bool:  # type: ignore[override]
        return bool(self.coef0 >= 0)

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        return (self.gamma * dense(X @ Z.T) + self.coef0) ** self.degree


@dataclass(frozen=True)
class RBF(Kernel):
    """K(x, z) = exp(-gamma |x - z|^2)"""

    gamma: float = 1.0
    mercer = True

    def __post_init__(self) -> None:
        _check_parameters(self.gamma)

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        distances = squared_distances(X, Z, large=1e3 / (self.gamma or 1e-300))
        return np.asarray(np.exp(-self.gamma * distances))


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """K(x, z) = tanh(gamma x.z + coef0). Its matrices are often not positive semidefinite."""

    gamma: float = 1.0
    coef0: float = 0.0

    def __post_init__(self) -> None:
        _check_parameters(self.gamma, self.coef0)

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        return np.tanh(self.gamma * dense(X @ Z.T) + self.coef0)


@dataclass(frozen=True)
class Precomputed(Kernel):
    """The data are kernel values: shape (n, n) to train, and (m, n) to predict m rows.

    `mercer=True` vouches that the matrix is positive semidefinite, which is then not checked.
    """

    mercer: bool = field(default=False, repr=False)

    def accept(self, X: Any) -> Floats:
        if hasattr(X, "tocsr"):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return dense(as_matrix(X))

    def matrix(self, X: Data, Z: Data) -> Floats:
        raise ValueError("A precomputed kernel has no formula: combine the matrices themselves.")


@dataclass(frozen=True)
class Custom(Kernel):
    """K given by `function(X, Z)`, which maps collections of n and m rows to an (n, m) matrix.

    `mercer=True` vouches that its matrices are positive semidefinite, which is then not checked.
    """

    function: Callable[[Any, Any], Any]
    mercer: bool = field(default=False, repr=False)

    def accept(self, X: Any) -> Data:
        return as_collection(X)

    def matrix(self, X: Data, Z: Data) -> Floats:
        values = np.asarray(dense(self.function(X, Z)), dtype=float)
        if values.shape != (count(X), count(Z)):
            raise ValueError(
                f"The kernel function returned shape {values.shape} for {count(X)} and "
                f"{count(Z)} rows; it must return one value for each pair of rows."
            )
        return values


@dataclass(frozen=True)
class _Pair(Kernel):
    """Two kernels on the same rows. Sums and products both preserve Mercer's condition."""

    first: Kernel
    second: Kernel
    _combine: ClassVar[np.ufunc]

    @property
    def mercer(self) -> bool:  # type: ignore[override]
        return self.first.mercer and self.second.mercer

    def terms(self) -> list[Kernel]:
        return self.first.terms() + self.second.terms()

    def matrix(self, X: Data, Z: Data) -> Floats:
        return np.asarray(self._combine(self.first.matrix(X, Z), self.second.matrix(X, Z)))

    def accept(self, X: Any) -> Data:
        return self.second.accept(self.first.accept(X))


class Sum(_Pair):
    """K(x, z) = first(x, z) + second(x, z)"""

    _combine = np.add


class Product(_Pair):
    """K(x, z) = first(x, z) second(x, z)"""

    _combine = np.multiply


@dataclass(frozen=True)
class Multiple(Kernel):
    """K(x, z) = factor kernel(x, z), with factor > 0."""

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        if not 0 < self.factor < math.inf:
            raise ValueError(f"A kernel's multiple must be positive, got {self.factor}.")

    @property
    def mercer(self) -> bool:  # type: ignore[override]
        return self.kernel.mercer

    def terms(self) -> list[Kernel]:
        return self.kernel.terms()

    def accept(self, X: Any) -> Data:
        return self.kernel.accept(X)

    def matrix(self, X: Data, Z: Data) -> Floats:
        return self.factor * self.kernel.matrix(X, Z)


def is_built_in(kernel: Kernel) -> bool:
    """Whether this is one of the five plain kernels, which run none of the user's code."""
    return type(kernel) in (Linear, Polynomial, RBF, Sigmoid, Precomputed)


def as_kernel(kernel: Any) -> Kernel:
    """A `Kernel` from a kernel, a callable of two collections, or None for `Linear()`."""
    if kernel is None:
        return Linear()
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return Custom(kernel)
    raise ValueError(
        f"kernel must be an object such as qpsvm.RBF(gamma=0.5), or a callable; got {kernel!r}."
    )


def _check_parameters(gamma: Any, coef0: Any = 0.0) -> None:
    if not (isinstance(gamma, Real) and 0 <= float(gamma) < math.inf):
        raise ValueError(f"gamma must be a finite number >= 0, got {gamma!r}.")
    if not (isinstance(coef0, Real) and math.isfinite(coef0)):
        raise ValueError(f"coef0 must be a finite number, got {coef0!r}.")
