"""What a solver is asked, what it reports on the way, and what it answers."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from qpsvm.arrays import Floats, Indices
from qpsvm.backend.scheduler import checkpoint, is_displayed


class Stop(StrEnum):
    """Why a solver stopped. This is its own word; the status comes from the certificate."""

    CONVERGED = "converged"
    STALLED = "no further progress"
    ITERATIONS = "iteration limit"
    TIME = "time limit"
    CALLBACK = "stopped by the callback"


@dataclass(frozen=True, eq=False)
class Step:
    """The state after one step of an iterative solver."""

    iteration: int
    objective: float
    """The dual objective."""
    violation: float
    """The KKT violation of the whole problem."""
    working_set: Indices
    """The constraints that the step could change."""
    kernel_evaluations: int
    seconds: float
    beta: Floats | None
    """A copy of the signed multipliers, one a constraint. Traces of large problems omit it."""


@dataclass(frozen=True, eq=False)
class Request:
    """The settings that every solver understands."""

    tol: float = 1e-6
    form: str = "dual"
    start: Floats | None = None
    """A feasible beta to start from."""
    max_iter: int | None = None
    deadline: float = math.inf
    """On the clock of `time.perf_counter`."""
    callback: Callable[[Step], object] | None = None
    """Sees every step, and stops the solver by returning True."""
    cache_size: float = 1000
    """Megabytes of kernel values that may be kept."""
    shrinking: bool = True
    """Whether the solver may set aside constraints that seem settled."""
    z: Floats | None = None
    """The coupled variables that go with `start`."""


@dataclass(frozen=True, eq=False)
class Answer:
    """A solver's claim, not yet certified."""

    beta: Floats
    stop: Stop
    iterations: int
    w: Floats | None = None
    """The solver's own primal point: feature weights for a linear kernel, and otherwise weights
    of the constraints' feature vectors. None stands for sum(beta phi)."""
    values: Floats | None = None
    """The solver's own K beta. The certificate uses only that of this package's solvers."""
    build_seconds: float = 0.0
    method: str | None = None
    """What ran, if the solver chose among others."""
    errors: Floats | None = None
    """Bounds on the errors in `values`, none of which could decide optimality."""
    z: Floats | None = None
    """The coupled variables, if the programme has any."""


class Monitor:
    """Applies a request's limits and callback to a solver's steps."""

    def __init__(self, request: Request, default_max_iter: int) -> None:
        self.request, self.started = request, time.perf_counter()
        self.max_iter = default_max_iter if request.max_iter is None else request.max_iter

    def check(
        self, iteration: int, state: Callable[[], tuple[float, float, Indices, int, Floats]]
    ) -> Stop | None:
        """Why to stop now, if at all.

        `state` is called only for a callback or a progress bar. It returns the objective,
        violation, working set, kernel evaluations and beta.
        """
        now, callback = time.perf_counter(), self.request.callback
        checkpoint(state()[1] if is_displayed() else math.nan)
        if callback is not None:
            objective, violation, working_set, evaluations, beta = state()
            seconds = now - self.started
            step = Step(
                iteration, objective, violation, working_set, evaluations, seconds, beta.copy()
            )
            if callback(step):
                return Stop.CALLBACK
        if iteration >= self.max_iter:
            return Stop.ITERATIONS
        return Stop.TIME if now >= self.request.deadline else None
