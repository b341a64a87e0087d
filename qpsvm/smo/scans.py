"""The compiled pass over the active constraints."""

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.kernels.jit import compiled


@compiled
def measure_pulls(
    residual: Floats, beta: Floats, lower: Floats, upper: Floats, group: Indices, pulls: Floats
) -> None:
    """How hard each beta is pulled in each direction that it may move, and -inf elsewhere.

    pulls[2g] has the residuals of group g that can rise, and pulls[2g + 1] minus those that can
    fall. A pair violates optimality by the sum of its two pulls.
    """
    for g in range(len(pulls) // 2):
        up, down = pulls[2 * g], pulls[2 * g + 1]
        for i in range(len(beta)):
            member, r = group[i] == g, residual[i]
            up[i] = r if member & (beta[i] < upper[i]) else -np.inf
            down[i] = -r if member & (beta[i] > lower[i]) else -np.inf
