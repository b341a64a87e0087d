"""Shrinking: which constraints stay active. Each move costs a kernel value for each of those.

Joachims' (1999) rule shrinks a constraint away only once no pair with it violates optimality, and
by then most of the work is done. So a large problem starts on a sample, and after each
reconstruction of the gradient keeps only the violators and those nearest to violating. A wrong
guess costs time, never accuracy.
"""

import numpy as np

from qpsvm.arrays import Mask
from qpsvm.backend import costs
from qpsvm.solvers.working_set.iterate import Iterate

_LARGE = 4000  # Rows from which it pays to guess.
_SAMPLE = 1 / 6
_REST = 4  # Moves before the next guess, after one that shrank nothing.


class Shrinking:
    """Shrinks an iterate's active set, and decides when to reconstruct the gradient."""

    def __init__(self, iterate: Iterate) -> None:
        self.iterate, p = iterate, iterate.programme
        # With a cache, a move costs little but its first row of K, and shrinking saves none.
        self.guesses = len(p.gram) >= _LARGE and not iterate.caches
        self.checkpoints: list[float] = []
        """The violations at which a cold start's first stages end, last first."""
        self.has_shrunk, self.rests = False, 0
        self._remember()
        if self.guesses and not iterate.beta.any():
            self.checkpoints = [iterate.violation / 4, iterate.violation / 2]
            self._shrink(np.random.default_rng(0).random(len(p.gram))[p.row] < _SAMPLE)

    def update(self, steps: int) -> None:
        """Call before each move, with the number of pair steps in the last."""
        iterate = self.iterate
        self.seconds += costs.WORKING_SET + steps * costs.pair_step()
        if self.rests:
            self.rests -= 1
            return
        if self.guesses and self._is_due():
            iterate.reconstruct_gradient()
        all_active = len(iterate.active) == len(iterate.programme)
        if all_active and self.guesses:
            self._remember()
        guess = all_active and self.guesses and self.has_shrunk
        self._shrink(self._promising() if guess else iterate.within(0.0))
        if guess and len(iterate.active) == len(iterate.programme):
            self.rests = _REST

    def _shrink(self, keep: Mask) -> None:
        if 0 < np.count_nonzero(keep) <= 0.8 * len(keep):
            self.iterate.shrink(keep)
            self.has_shrunk = True

    def _remember(self) -> None:
        """Note the state at which all constraints were last up to date."""
        self.violation, self.beta = self.iterate.violation, self.iterate.all_betas().copy()
        self.evaluations, self.seconds = self.iterate.programme.gram.evaluations, 0.0

    def _is_due(self) -> bool:
        """Whether the active set has had enough progress and work to repay a reconstruction."""
        iterate, gram = self.iterate, self.iterate.programme.gram
        if self.checkpoints:
            if reached := iterate.violation <= self.checkpoints[-1]:
                self.checkpoints.pop()
            return reached
        if iterate.violation > self.violation / 5:
            return False
        spent = gram.evaluations - self.evaluations
        cost = len(gram) * int(np.count_nonzero(iterate.all_betas() != self.beta))
        return spent + self.seconds / gram.seconds_per_value > cost

    def _promising(self) -> Mask:
        """The free constraints, those that violate optimality for this b, and the next nearest."""
        iterate, free = self.iterate, self.iterate.free()
        if (spare := 3 * np.count_nonzero(free)) >= len(free):
            return np.ones(len(free), bool)
        b = iterate.levels.copy()
        for g in np.unique(iterate.group[free]):  # Outliers make the extremes a poor guide.
            b[g] = np.median(iterate.residual[free & (iterate.group == g)])
        excess = iterate.residual - b[iterate.group]
        violation = np.where(free, np.inf, np.where(iterate.beta < iterate.upper, excess, -excess))
        wanted = 1.3 * np.count_nonzero(violation >= 0) + spare
        least = max(0, len(violation) - 1 - int(wanted))
        return np.asarray(violation >= np.partition(violation, least)[least])
