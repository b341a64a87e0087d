"""The decomposition loop: choose a working set, optimise it with the rest fixed, and repeat.

After a move d, the residuals fall by (K + ridge) d. The loop ends when the largest residual that
can rise exceeds the smallest that can fall by at most tol (Keerthi et al., 2001). SMO, chunking,
Osuna's method and the large active-set methods differ only in their `Strategy`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from qpsvm.arrays import Floats, Indices, Precision
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Monitor, Request, Stop
from qpsvm.solvers.working_set.iterate import Iterate
from qpsvm.solvers.working_set.shrinking import Shrinking

_SAFETY = 0.98  # Aim below tol, so that an independent recomputation also lands within it.
_TINY = 128  # Constraints. Shrinking so few saves less than it costs.
_SETBACKS = 4  # Failed verifications in a row that show rounding to be the obstacle.


@dataclass(frozen=True, eq=False)
class Move:
    """New betas for the positions `working` among the active constraints."""

    working: Indices
    beta: Floats
    iterations: int = 1
    effect: Floats | None = None
    """See `Iterate.move`."""


class Strategy(ABC):
    """How to choose a working set and optimise it. One object serves one run."""

    shrinks = False
    """Whether settled constraints may be shrunk away."""

    def precision(self, programme: Programme) -> Precision:
        """The precision to start in."""
        return np.float64

    def default_max_iter(self, programme: Programme) -> int:
        return 1000 + len(programme)

    @abstractmethod
    def improve(self, iterate: Iterate, goal: float, max_iter: int) -> Move:
        """A feasible move that raises the dual objective. The run ends at a violation of `goal`."""


def decompose(programme: Programme, request: Request, strategy: Strategy) -> Answer:
    """Run the strategy until the violation, verified in float64, is within the tolerance."""
    # A callback is told the whole problem's violation, which both economies would blur.
    economical = request.callback is None
    precision = strategy.precision(programme) if economical else np.float64
    iterate = Iterate(programme, request.start, precision, request.cache_size)
    monitor = Monitor(request, strategy.default_max_iter(programme))
    shrinks = economical and request.shrinking and strategy.shrinks and len(programme) > _TINY
    shrinking = Shrinking(iterate) if shrinks else None
    iterations = steps = setbacks = 0
    best_verified, stop = math.inf, None

    while True:
        goal = _goal(iterate, request.tol)
        if shrinking is not None and stop is None and iterate.violation > goal:
            shrinking.update(steps)
        if stop is not None or iterate.violation <= goal:
            if iterate.reconstruct_gradient():
                continue
            claimed = iterate.violation <= goal
            while iterate.verify(goal):
                pass
            if iterate.violation <= goal / _SAFETY**0.5:
                stop = Stop.CONVERGED
            elif claimed:
                setbacks = 0 if iterate.violation < best_verified / 2 else setbacks + 1
                best_verified = min(best_verified, iterate.violation)
            if stop is not None:
                values, errors = iterate.all_values(), iterate.errors()
                return Answer(iterate.beta, stop, iterations, values=values, errors=errors)

        move = strategy.improve(iterate, goal, monitor.max_iter - iterations)
        violation, working = iterate.violation, iterate.active[move.working]
        length = iterate.move(move.working, move.beta, move.effect)
        steps = move.iterations
        iterations += steps
        stop = monitor.check(
            iterations,
            lambda working=working: (  # type: ignore[misc]
                iterate.objective, iterate.violation, working,
                programme.gram.evaluations, iterate.all_betas(),
            ),
        )  # fmt: skip

        stuck = length == 0 or setbacks >= _SETBACKS
        if iterate.precision is np.float32 and (
            stuck or iterate.mean_rounding * length > violation
        ):
            iterate.promote()
            setbacks, best_verified = 0, math.inf
        elif stuck or not math.isfinite(length):
            stop = stop or Stop.STALLED


def _goal(iterate: Iterate, tol: float) -> float:
    """The violation to reach. None can be seen below the rounding of the residuals themselves."""
    p, levels = iterate.programme, iterate.levels
    goal = max(_SAFETY * tol * p.scale(levels), 1e-15 * max(map(abs, levels.tolist())), 1e-300)
    if p.fixed_scale is None and p.is_flat(iterate.all_betas(), levels, share=0.5):
        return max(goal, p.zero_level(iterate.all_betas()) / 4)
    return goal
