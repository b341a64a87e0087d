"""Kernel functions, and kernels bound to data."""

from qpsvm.kernels.functions import (
    RBF,
    Custom,
    Kernel,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
    as_kernel,
)

__all__ = ["RBF", "Custom", "Kernel", "Linear", "Polynomial", "Precomputed", "Sigmoid", "as_kernel"]
