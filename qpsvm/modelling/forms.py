"""The programme declared in CVXPY, in both forms, with no term that a variant does not need."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array, eye_array

from qpsvm.arrays import Floats, Matrix
from qpsvm.errors import TooLargeError
from qpsvm.kernels.cholesky import Factor, full_factor
from qpsvm.kernels.data import is_sparse
from qpsvm.kernels.gram import Gram
from qpsvm.qp.programme import Programme

MAX_KERNEL_ROWS = 5000
MAX_FEATURE_VALUES = 20_000_000


def check_declarable(gram: Gram) -> None:
    """Refuse, before allocating anything, a problem that is too large or not convex."""
    if gram.is_linear:
        X = gram.source
        size = (X.nnz if is_sparse(X) else X.size) * len(gram) // X.shape[0]
        excess = (
            size > MAX_FEATURE_VALUES and f"{size:,} feature values (limit {MAX_FEATURE_VALUES:,})"
        )
    else:
        excess = len(gram) > MAX_KERNEL_ROWS and f"{len(gram):,} rows (limit {MAX_KERNEL_ROWS:,})"
    if excess:
        raise TooLargeError(f"Too large to declare in CVXPY: {excess}. Use solver 'smo'.")
    gram.mercer.require("CVXPY")


def kernel_matrix(gram: Gram) -> Floats:
    """The whole of K, exactly symmetric."""
    rows = np.arange(len(gram))
    K = gram.block(rows, rows)
    return np.asarray((K + K.T) / 2)


def factor(gram: Gram) -> Matrix:
    """Rows of features with K = features features'."""
    return gram.features if gram.is_linear else full_factor(gram).L


def constraint_factor(programme: Programme) -> Factor:
    """A factor of K from only the rows that have constraints. The others get zeros."""
    rows = np.unique(programme.row)
    used, pivots = full_factor(programme.gram.take(rows))
    features = np.zeros((len(programme.gram), used.shape[1]))
    features[rows] = used
    return Factor(features, rows[pivots])


def declare_primal(programme: Programme, features: Matrix) -> Any:
    """The primal in the variables w, b and xi. Its first constraint's multiplier is alpha.

    For a soft margin:  min 1/2 |w|^2 + C sum(xi)  s.t.  y (X w + b) >= 1 - xi,  xi >= 0.
    """
    p, groups = programme, len(programme.total)
    w = cp.Variable(features.shape[1], name="w")
    b = cp.Variable(() if groups == 1 else groups, name="b")
    f = features[p.row] @ w + (b if groups == 1 else b[p.group])
    objective = 0.5 * cp.sum_squares(w)
    if p.total.any():
        objective += p.total[0] * b if groups == 1 else p.total @ b
    if p.coupling is not None:
        z = cp.Variable(len(p.coupling.q), name="z")
        f, objective = f + p.coupling.B @ z, objective + p.coupling.q @ z
    margin, required = _times(p.sign, f), constant(p.sign * p.target)

    uncapped = np.isinf(p.cap).all()
    if uncapped and not p.has_ridge:
        return cp.Problem(cp.Minimize(objective), [margin >= required])
    xi = cp.Variable(len(p), name="xi")
    constraints = [margin >= (required - xi if np.any(required) else -xi)]
    if uncapped and p.ridge.all():
        objective += weighted_sum(1 / (2 * p.ridge), xi, squared=True)
    elif p.is_capped and not p.has_ridge:
        objective += weighted_sum(p.cap, xi)
        constraints.append(xi >= 0)
    else:
        # xi = a hinge's part, at the price cap, plus a square's part; a constraint has neither.
        hinge, square = np.flatnonzero(p.cap < np.inf), np.flatnonzero(p.ridge)
        slack = 0.0
        for at, squared in (hinge, False), (square, True):
            if len(at):
                part = cp.Variable(len(at), name="square" if squared else "xi")
                slack += eye_array(len(p), format="csc")[:, at] @ part
                objective += weighted_sum(
                    0.5 / p.ridge[at] if squared else p.cap[at], part, squared
                )
                constraints += [] if squared else [part >= 0]
        constraints[0] = margin >= required - slack
    return cp.Problem(cp.Minimize(objective), constraints)


def declare_dual(programme: Programme, features: Matrix = None, K: Floats | None = None) -> Any:
    """The dual in the variable alpha, on the kernel matrix K or else on its factor `features`.

    For a soft margin:  max sum(alpha) - 1/2 (y alpha)'K (y alpha)  s.t.  0 <= alpha <= C,
    y'alpha = 0. The multiplier of the equality, the last constraint, is b.
    """
    p = programme
    alpha = cp.Variable(len(p), name="alpha")
    beta = _times(p.sign, alpha)
    if len(p) != len(p.gram) or p.repeats_rows:
        beta = csr_array((p.sign, (p.row, np.arange(len(p)))), (len(p.gram), len(p))) @ alpha
    # psd_wrap skips CVXPY's own test, which rejects valid kernels for their rounding errors.
    norm = cp.sum_squares(features.T @ beta) if K is None else cp.quad_form(beta, cp.psd_wrap(K))
    objective = -0.5 * norm
    if p.target.any():
        objective = weighted_sum(p.sign * p.target, alpha) - 0.5 * norm
    if p.has_ridge:
        objective -= weighted_sum(p.ridge / 2, alpha, squared=True)

    constraints = [alpha >= 0]
    if p.is_capped:
        constraints.append(alpha <= constant(p.cap))
    elif (capped := np.flatnonzero(p.cap < np.inf)).size:
        constraints.append(alpha[capped] <= p.cap[capped])
    constraints += [(p.sign * (p.group == g)) @ alpha == total for g, total in enumerate(p.total)]
    if p.coupling is not None:
        constraints.append(p.coupling.B.T @ _times(p.sign, alpha) == p.coupling.q)
    return cp.Problem(cp.Maximize(objective), constraints)


def constant(values: Floats) -> Any:
    """One number if all are the same."""
    return float(values[0]) if (values == values[0]).all() else values


def _times(weights: Floats, expression: Any) -> Any:
    return expression if (weights == 1).all() else cp.multiply(weights, expression)


def weighted_sum(weights: Floats, variable: Any, squared: bool = False) -> Any:
    if not isinstance(weight := constant(weights), float):
        return weights @ (cp.square(variable) if squared else variable)
    plain = cp.sum_squares(variable) if squared else cp.sum(variable)
    return plain if weight == 1 else weight * plain
