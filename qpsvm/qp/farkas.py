"""What the tests for infeasible constraints share. They look for a proof, as in Farkas' lemma."""

import numpy as np
from scipy.optimize import nnls

from qpsvm.arrays import Floats, Mask
from qpsvm.kernels.gram import Gram

FIRST_LOOK = 600
"""Constraints of a kernel problem that are tested before solving."""
SECOND_LOOK = 1500
"""The same, after a solver has failed to meet them."""
_WIDEST = 300


def is_narrow(gram: Gram) -> bool:
    """Whether the kernel is linear, with so few features that all the constraints can be tested."""
    return bool(gram.is_linear and gram.source.shape[1] <= _WIDEST)


def non_negative_solution(system: Floats, wanted: Floats | Mask) -> Floats | None:
    """An x >= 0 with system @ x = wanted, to rounding, if one is found."""
    try:
        x: Floats = nnls(system, wanted.astype(float), maxiter=100 * len(system))[0]
    except RuntimeError:  # Undecided; the solver's answer is still certified.
        return None
    exact = np.abs(system @ x - wanted).max() < 1e-13 * max(1.0, min(float(x.sum()), 1e4))
    return x if exact else None
