"""`declare`, which chooses the route for a model written in CVXPY."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from qpsvm.modelling.declaration import Declaration
from qpsvm.modelling.pieces import NotNative
from qpsvm.modelling.reduction import Reduction
from qpsvm.problems.conic import Conic
from qpsvm.problems.declared import Declared
from qpsvm.problems.native import Native


def declare(objective: Any, constraints: Iterable[Any] | Any = ()) -> Declared:
    """A model over `Function`s and your own CVXPY variables, written as for `cvxpy.Problem`.

    A squared-norm penalty with piecewise linear-quadratic losses and linear constraints takes the
    native route. Any other convex model takes the conic one. `problem.route` says which.

    Raises:
        NotConvexError: If CVXPY's rules do not show it to be convex. The message names the term.
        InfeasibleError, UnboundedError: Here or in `solve`, if it has no optimum.
    """
    declaration = Declaration(objective, constraints)
    try:
        problem: Declared = Native(declaration, Reduction(declaration))
    except NotNative as reason:
        problem = Conic(declaration, str(reason))
    problem.redeclare = declare
    return problem
