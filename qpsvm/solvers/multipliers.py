"""The method of multipliers (Hestenes, 1969; Powell, 1969), for a programme's coupling B'beta = q.

In the primal it is the proximal point method on the free variables z. Each round adds
|z - last z|^2 / (2 rho) to the objective, which makes z a few more linear features. So it solves an
ordinary programme, with

    K + rho B B'  for K,     t - B (z - rho q)  for t,     and then sets  z += rho (B'beta - q).

At the end, the free betas are moved by least squares, so that the equalities hold exactly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from qpsvm.arrays import Floats
from qpsvm.kernels.functionals import Block, functional_gram
from qpsvm.kernels.functions import Linear
from qpsvm.kernels.gram import Gram
from qpsvm.qp.certificate import kkt_violation
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Step, Stop

_ROUNDS = 200
_GROWTH, _MOST_GROWTH = 5.0, 1e7  # Of rho, after a round that did not halve the residual.
_WHITENED = 64  # Up to this many free variables are made uncorrelated.


def solve_coupled(
    solve: Callable[[Programme, Request], Answer], programme: Programme, request: Request
) -> Answer:
    """Solve with a method that knows nothing of couplings. The rounds' iterations add up."""
    p = programme
    if p.coupling is None:
        return solve(p, request)
    (B, q), scale = p.coupling, p.scale(np.zeros(len(p.total)))
    W, goal = _preconditioner(p, B), request.tol * scale
    z = np.zeros(len(q)) if request.z is None else request.z
    beta, rho, folded, iterations = request.start, 1.0, None, 0
    accuracy, last, stop = (0.03 * scale if beta is None else 0.0), np.inf, Stop.STALLED
    finest, replies = goal / 2, [False]

    def report(step: Step) -> object:
        """The step in the terms of the whole programme, at the z that it implies."""
        assert request.callback is not None and step.beta is not None
        miss = W.T @ (B.T @ step.beta - q)
        constant = float(q @ z) - rho * float(np.square(W.T @ q).sum()) / 2
        violation = max(step.violation, float(np.abs(B @ (W @ miss)).max()))
        whole = {"objective": step.objective + constant, "iteration": iterations + step.iteration}
        step = replace(step, violation=violation, **whole)  # type: ignore[arg-type]
        replies[0] = bool(request.callback(step))
        return replies[0]

    for _ in range(_ROUNDS):
        if folded is None:
            folded = _folded(p, sparse.csr_array(B @ W) * rho**0.5)
        target = p.target - B @ (z - rho * (W @ (W.T @ q)))
        inner = replace(
            p, gram=folded, row=np.arange(len(p)), target=target, fixed_scale=1.0, coupling=None
        )
        left = request.max_iter and request.max_iter - iterations
        tol = max(accuracy, finest)
        callback = request.callback and report
        answer = solve(
            inner, replace(request, tol=tol, start=beta, max_iter=left, callback=callback)
        )
        p.gram.evaluations += folded.evaluations
        folded.evaluations, beta, iterations = 0, answer.beta, iterations + answer.iterations
        step = W @ (W.T @ (B.T @ beta - q))
        z, miss = z + rho * step, float(np.abs(B @ step).max())
        if answer.stop in (Stop.TIME, Stop.CALLBACK) or iterations >= (request.max_iter or np.inf):
            stop = answer.stop if answer.stop in (Stop.TIME, Stop.CALLBACK) else Stop.ITERATIONS
            break
        if replies[0]:  # The callback asked at the step that ended this round.
            stop = Stop.CALLBACK
            break
        floor = 4 * p.noise(beta) * rho
        if accuracy <= goal / 2 and miss <= max(3 * goal, floor):
            exact = _projected(p, beta)
            values = p.values(exact)
            if _is_met(p, exact) and kkt_violation(p.at(z), exact, values) <= max(goal, floor):
                return Answer(
                    exact, Stop.CONVERGED, iterations, None, values, method=answer.method, z=z
                )
            if answer.stop is Stop.STALLED and miss >= last:
                break
            finest = max(finest / 3, floor, goal / 200)  # What is missed follows the rounds' tol.
        if miss > max(last / 2, 2 * finest) and rho < _MOST_GROWTH:
            rho, folded = rho * _GROWTH, None
        accuracy, last = min(accuracy / 1.5, miss / 5), miss
    assert beta is not None
    return Answer(_projected(p, beta), stop, iterations, method=answer.method, z=z)


def _preconditioner(p: Programme, B: Any) -> Any:
    """W, such that the rows of B W are about as long as the kernel's feature vectors."""
    size = (
        float(np.median(p.gram.diagonal()[p.row] + p.ridge))
        or float(p.gram.diagonal().max())
        or 1.0
    )
    largest = abs(B).max(axis=0).toarray().ravel()
    scales = 1 / np.where(largest > 0, largest, 1.0)
    if B.shape[1] > _WHITENED:
        return sparse.diags_array(scales * size**0.5, format="csr")
    C = B.multiply(scales)
    eigenvalues, vectors = np.linalg.eigh((C.T @ C).toarray())
    kept = eigenvalues > 1e-14 * eigenvalues[-1]
    W = scales[:, None] * vectors[:, kept] / np.sqrt(eigenvalues[kept])
    return W * (size * B.shape[0] / np.count_nonzero(kept)) ** 0.5


def _folded(p: Programme, features: Any) -> Gram:
    """The Gram of K + features features', with a row for each constraint."""
    rows = sparse.eye_array(len(p.gram), format="csr")[p.row]
    own = sparse.eye_array(len(p), format="csr")
    return functional_gram([Block(p.gram, rows), Block(Gram(Linear(), features), own)])


def _is_met(p: Programme, beta: Floats) -> bool:
    return p.coupling_error(beta) <= 1e-11 * float(np.abs(beta).sum())


def _projected(p: Programme, beta: Floats) -> Floats:
    """The beta nearby that meets all the equalities, if moving the free betas can do that."""
    assert p.coupling is not None
    groups = sparse.eye_array(len(p.total), format="csr")[p.group]
    E, wanted = (
        sparse.hstack((p.coupling.B, groups), format="csr"),
        np.append(p.coupling.q, p.total),
    )
    for _ in range(5):
        free = np.flatnonzero((beta > p.lower) & (beta < p.upper))
        room = np.minimum(beta - p.lower, p.upper - beta)[free]
        if not len(free) or not (miss := wanted - E.T @ beta).any():
            break
        weights = np.sqrt(np.minimum(room, np.median(room)))
        M = sparse.csr_array(E[free].multiply(weights[:, None])).T
        norms = np.sqrt(M.power(2).sum(axis=1)) + 1e-300
        M, miss = M.multiply(1 / norms[:, None]), np.where(norms > 1e-200, miss, 0.0) / norms
        few = len(wanted) <= 2 * _WHITENED
        change = (
            np.linalg.lstsq(M.toarray(), miss)[0]
            if few
            else lsmr(M, miss, atol=1e-14, btol=1e-14)[0]
        )
        beta = beta.copy()
        beta[free] = np.clip(moved := beta[free] + weights * change, p.lower[free], p.upper[free])
        if (moved == beta[free]).all():
            break
    return beta
