"""Kernel functions, and kernels bound to data."""

from qpsvm.kernels.functions import (
    RBF,
    Kernel,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
    as_kernel,
)

__all__ = ["RBF", "Kernel", "Linear", "Polynomial", "Precomputed", "Sigmoid", "as_kernel"]
