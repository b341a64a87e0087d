"""Probabilities: a sigmoid of cross-validated decision values, and coupling for several classes."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from qpsvm.arrays import Floats
from qpsvm.estimators.model import Model
from qpsvm.estimators.pairs import Pairs
from qpsvm.estimators.tasks import Machine, Task, Tasks
from qpsvm.estimators.training import Run, for_each
from qpsvm.problems import NuMargin, SoftMargin

_FOLDS = 5
_SUREST = 1e-7  # Pairwise probabilities stay this far from 0 and 1, as in LIBSVM.


def calibrate(
    tasks: Tasks, machines: list[Machine], sample_weight: Floats, run: Run, seed: int
) -> Floats:
    """(A, B) for each machine. Class weights shape the machines, but not their sigmoids."""
    work = partial(_calibrate, sample_weight=sample_weight, seed=seed)
    return np.array(for_each(work, tasks, machines, run, "calibrating"))


def _calibrate(task: Task, machine: Machine, run: Run, sample_weight: Floats, seed: int) -> Floats:
    if task.constant is not None:
        return np.zeros(2)
    live = task.weights[task.rows] > 0
    task, beta = replace(task, rows=task.rows[live], targets=task.targets[live]), machine.beta[live]
    if isinstance(task.problem(), NuMargin):
        # The same nu can be infeasible on a fold. C = 1 / rho gives the same machine, and cannot.
        task = replace(task, declare=partial(SoftMargin, C=1 / machine.scale))
    order = np.random.default_rng(seed).permutation(len(beta))
    order = order[task.targets[order].argsort(kind="stable")]  # Dealt in turn, so stratified.
    decisions = np.empty(len(beta))
    for fold in range(min(_FOLDS, len(beta))):
        held, kept = order[fold::_FOLDS], np.ones(len(beta), bool)
        kept[held] = False
        for side in (task.targets, ~task.targets):
            if not kept[side].any():  # A class's only row cannot be held out.
                kept[side] = True
        part = replace(task, rows=task.rows[kept], targets=task.targets[kept])
        solution = run.solve(part.problem(), beta[kept])
        gram = task.gram.take(task.rows)
        if gram.is_linear:
            decisions[held] = gram.data(held) @ solution.w + solution.intercept
        else:
            support = solution.support
            sums = gram.product(held, kept.nonzero()[0][support], solution.beta[support])
            decisions[held] = sums + solution.intercept
    return fit_sigmoid(decisions, task.targets, sample_weight[task.rows])


def fit_sigmoid(decisions: Floats, positive: np.ndarray, weights: Floats) -> Floats:
    """Platt's (A, B), for P(positive) = 1 / (1 + exp(A f + B)), by damped Newton steps.

    It minimises the cross-entropy against (N+ + 1) / (N+ + 2) and 1 / (N- + 2), subject to A <= 0:
    on a few rows, held-out values can point the wrong way.
    """
    weights = weights / min(1.0, weights.mean())  # Weights that sum to 1 are shares, not counts.
    positives, negatives = weights[positive].sum(), weights[~positive].sum()
    target = np.where(positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = weights / weights.sum()
    rate, centre = weights @ target, weights @ decisions
    flat = np.array([0.0, np.log((1 - rate) / rate)])
    spread = np.sqrt(weights @ np.square(decisions - centre))
    if spread < 1e-9 or weights @ ((decisions - centre) * (target - rate)) <= 0:
        return flat
    design = np.stack([(decisions - centre) / spread, np.ones(len(decisions))])

    def loss(parameters: Floats) -> float:
        u = parameters @ design
        return float(weights @ (np.logaddexp(0, u) - (1 - target) * u))

    parameters, best = flat, loss(flat)
    for _ in range(100):
        p = expit(-parameters @ design)
        gradient = design @ (weights * (target - p))
        hessian = (design * (weights * p * (1 - p))) @ design.T + 1e-14 * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-14:
            break
        while (value := loss(parameters - step)) > best:
            step /= 2
        parameters, best = parameters - step, value
    slope = parameters[0] / spread
    return np.array([slope, parameters[1] - slope * centre])


def probabilities(model: Model, decisions: Floats) -> Floats:
    """P(class), of shape (m, k), from decision values of shape (m, machines)."""
    assert model.sigmoids is not None
    r = expit(-(model.sigmoids[:, 0] * decisions + model.sigmoids[:, 1]))
    r = np.clip(r, _SUREST, 1 - _SUREST)
    present = np.ones(len(model.classes), bool) if model.absent is None else ~model.absent
    if model.scheme == "ovo":
        among = present[model.pairs.first] & present[model.pairs.second]
        p = np.zeros((len(r), len(present)))
        p[:, present] = couple(r[:, among], model.pairs if among.all() else Pairs(present.sum()))
    else:
        p = (np.hstack([1 - r, r]) if model.scheme == "single" else r) * present
    return np.asarray(p / p.sum(axis=1, keepdims=True))


def couple(r: Floats, pairs: Pairs) -> Floats:
    """The second method of Wu, Lin and Weng (2004), from r_ij = P(i | i or j) of shape (m, pairs).

        min sum over i < j of (r_ji p_i - r_ij p_j)^2 = p'Q p   s.t.  sum(p) = 1

    The answer is proportional to the solution of (Q + 1 1') p = 1, and is never negative.
    """
    m, k = len(r), pairs.k
    against = np.zeros((m, k, k))
    against[:, pairs.first, pairs.second], against[:, pairs.second, pairs.first] = r, 1 - r
    Q = 1 - against * against.transpose(0, 2, 1)
    Q[:, range(k), range(k)] += np.einsum("mji,mji->mi", against, against)
    p = np.maximum(np.linalg.solve(Q, np.ones((m, k, 1)))[..., 0], 1e-300)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
