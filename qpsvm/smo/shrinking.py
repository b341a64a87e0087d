"""Which constraints to watch. Each move costs a kernel value for every one that is watched.

Ordinary shrinking parks a constraint only once no pair with it violates optimality, and by then
most of the work is done. So a large problem starts on a sample, and after each catch-up watches
only the violators and those nearest to violating. A wrong guess costs time, never accuracy.
"""

import numpy as np

from qpsvm.arrays import Mask
from qpsvm.smo.iterate import Iterate

_LARGE = 4000  # Rows from which it pays to guess.
_SAMPLE = 1 / 6
_MOVE_SECONDS, _STEP_SECONDS = 1e-3, 4e-7  # What they cost besides kernel values.


class Shrinking:
    """Parks an iterate's constraints, and decides when to call them back."""

    def __init__(self, iterate: Iterate) -> None:
        self.iterate, p = iterate, iterate.programme
        # With a cache, a move costs little but its first row of K, which parking does not save.
        self.guesses = len(p.gram) >= _LARGE and not iterate.caches
        self.checkpoints: list[float] = []
        """The violations at which a cold start's first stages end, last first."""
        self.has_parked = False
        self._remember()
        if self.guesses and not iterate.beta.any():
            self.checkpoints = [iterate.violation / 4, iterate.violation / 2]
            self._park(np.random.default_rng(0).random(len(p.gram))[p.row] < _SAMPLE)

    def update(self, steps: int) -> None:
        """Call before each move, with the number of pair steps in the last."""
        iterate = self.iterate
        self.seconds += _MOVE_SECONDS + steps * _STEP_SECONDS
        if self.guesses and self._is_due():
            iterate.catch_up()
        watches_all = len(iterate.active) == len(iterate.programme)
        if watches_all and self.guesses:
            self._remember()
        guess = watches_all and self.guesses and self.has_parked
        self._park(self._promising() if guess else iterate.within(0.0))

    def _park(self, keep: Mask) -> None:
        if 0 < np.count_nonzero(keep) <= 0.8 * len(keep):
            self.iterate.park(keep)
            self.has_parked = True

    def _remember(self) -> None:
        """Note the state at which all constraints were last up to date."""
        self.violation, self.beta = self.iterate.violation, self.iterate.all_betas().copy()
        self.evaluations, self.seconds = self.iterate.programme.gram.evaluations, 0.0

    def _is_due(self) -> bool:
        """Whether the watched part has had enough progress and work to repay a catch-up."""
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
        """The free constraints, those that b pulls off their bounds, and the next nearest."""
        iterate, free = self.iterate, self.iterate.free()
        b = iterate.levels.copy()
        for g in np.unique(iterate.group[free]):  # Outliers make the extremes a poor guide.
            b[g] = np.median(iterate.residual[free & (iterate.group == g)])
        excess = iterate.residual - b[iterate.group]
        pull = np.where(free, np.inf, np.where(iterate.beta < iterate.upper, excess, -excess))
        wanted = 1.3 * np.count_nonzero(pull >= 0) + 3 * np.count_nonzero(free)
        least = max(0, len(pull) - 1 - int(wanted))
        return np.asarray(pull >= np.partition(pull, least)[least])
