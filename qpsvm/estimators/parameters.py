"""The values that each parameter of an estimator may take, and the kernel that they name."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from qpsvm.arrays import Floats, Matrix
from qpsvm.kernels import RBF, Kernel, Linear, Polynomial, Precomputed, Sigmoid, as_kernel
from qpsvm.kernels.data import is_sparse
from qpsvm.solvers.base import Solver

_Rule = tuple[Callable[[Any], object], str]
_REAL, _WHOLE = (float, int, Real), (int, Integral)  # The plain types are quicker to test.
_BLOCK_VALUES = 1 << 16


def _is(value: Any, *options: str) -> bool:
    return isinstance(value, str) and value in options


def _one_of(*options: str) -> _Rule:
    return lambda v: _is(v, *options), " or ".join(map(repr, options))


def _finite(value: Any) -> bool:
    return isinstance(value, _REAL) and math.isfinite(value)


_BOOLEAN: _Rule = (lambda v: isinstance(v, (bool, np.bool_)), "True or False")
_POSITIVE: _Rule = (lambda v: _finite(v) and v > 0, "a float in the range (0.0, inf)")
_KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_RULES: dict[str, _Rule] = {
    "C": (lambda v: isinstance(v, _REAL) and float(v) > 0, "a float in the range (0.0, inf]"),
    "nu": (lambda v: _finite(v) and 0 < v <= 1, "a float in the range (0.0, 1.0]"),
    "epsilon": (lambda v: _finite(v) and v >= 0, "a float in the range [0.0, inf)"),
    "kernel": (
        lambda v: _is(v, *_KERNELS) or (callable(v) and not isinstance(v, type)),
        f"one of {_KERNELS}, a kernel object or a callable",
    ),
    "degree": (lambda v: isinstance(v, _WHOLE) and int(v) >= 0, "an int in the range [0, inf)"),
    "gamma": (
        lambda v: _is(v, "scale", "auto") or (_finite(v) and v >= 0),
        "'scale', 'auto' or a float in the range [0.0, inf)",
    ),
    "coef0": (_finite, "a finite float"),
    "tol": _POSITIVE,
    "cache_size": _POSITIVE,
    "shrinking": _BOOLEAN,
    "break_ties": _BOOLEAN,
    "warm_start": _BOOLEAN,
    # "deprecated" is the default that scikit-learn 1.9 reports in `get_params`.
    "probability": (lambda v: _BOOLEAN[0](v) or _is(v, "deprecated"), "True or False"),
    "class_weight": (
        lambda v: v is None or isinstance(v, dict) or _is(v, "balanced"),
        "a dict, 'balanced' or None",
    ),
    "verbose": (lambda v: isinstance(v, (*_WHOLE, np.bool_)), "True, False or an int"),
    "max_iter": (lambda v: isinstance(v, _WHOLE) and (v == -1 or int(v) > 0), "-1 or an int > 0"),
    "decision_function_shape": _one_of("ovr", "ovo"),
    "multiclass": _one_of("ovo", "ovr"),
    "random_state": (
        lambda v: v is None or isinstance(v, (*_WHOLE, np.random.RandomState)),
        "an int, a RandomState or None",
    ),
    "solver": (lambda v: isinstance(v, (str, Solver)), "a solver's name or a solver object"),
    "n_jobs": (lambda v: v is None or (isinstance(v, _WHOLE) and v), "None or a non-zero int"),
    "time_limit": (lambda v: v is None or _POSITIVE[0](v), "None or a number of seconds > 0"),
}
WRAPPER_RULES: dict[str, _Rule] = {
    "kernel": (
        lambda v: v is None or (callable(v) and not isinstance(v, type)),
        "None, a callable or a kernel object, such as qpsvm.RBF(0.5) or qpsvm.Precomputed()",
    ),
    "multiclass": _one_of("ovo", "ovr", "joint"),
}


def check_parameters(estimator: Any) -> None:
    """Raise ValueError, in scikit-learn's words, for the first parameter out of range."""
    rules = _RULES | estimator._rules
    for name, value in vars(estimator).items():
        if name in rules and not rules[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rules[name][1]}. "
                f"Got {value!r} instead."
            )
    if isinstance(estimator.kernel, Kernel) and "gamma" in vars(estimator):
        for name, default in ("gamma", "scale"), ("degree", 3), ("coef0", 0.0):
            if getattr(estimator, name) != default:
                raise ValueError(
                    f"{name}={getattr(estimator, name)!r} would have no effect, because the kernel "
                    f"object {estimator.kernel} has its own settings. Set it there instead."
                )


def named_kernel(kernel: Any, degree: int, gamma: Callable[[], float], coef0: float) -> Kernel:
    """The kernel object for scikit-learn's parameters. `gamma` is called only if it is needed."""
    match kernel:
        case "linear":
            return Linear()
        case "poly":
            return Polynomial(int(degree), gamma(), float(coef0))
        case "rbf":
            return RBF(gamma())
        case "sigmoid":
            return Sigmoid(gamma(), float(coef0))
        case "precomputed":
            return Precomputed()
    return as_kernel(kernel)


def resolve_gamma(gamma: str | float, X: Matrix, weights: Floats) -> float:
    """ "auto" is 1 / d, and "scale" 1 / (d var(X)), with each row counted by its weight."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return float(1 / X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        variance = _variance(X, weights / (weights.sum() * X.shape[1]))
    if not math.isfinite(variance):
        raise ValueError("X holds values so large that their variance overflows. Scale them.")
    # Twelve digits, so that neither the storage nor the order of the rows shows in the kernel.
    return float(f"{1 / (X.shape[1] * variance):.12g}") if variance > 1e-300 else 1.0


def _variance(X: Matrix, shares: Floats) -> float:
    """The variance of all entries, where each one in row i has the probability shares[i]."""
    if is_sparse(X):
        stored = np.diff(X.indptr)
        each = np.repeat(shares, stored)
        mean = (each * X.data).sum()
        zeros = (shares * (X.shape[1] - stored)).sum()
        variance = (each * np.square(X.data - mean)).sum() + zeros * mean**2
    else:
        mean, variance = (np.einsum("ij->i", X) * shares).sum(), 0.0
        step = 1 + _BLOCK_VALUES // X.shape[1]
        for i in range(0, len(X), step):
            centred = X[i : i + step] - mean
            variance += (np.einsum("ij,ij->i", centred, centred) * shares[i : i + step]).sum()
    return 0.0 if variance**0.5 < 1e-14 * abs(mean) else float(variance)  # The mean's rounding.
