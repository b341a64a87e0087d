"""One certificate for all the machines of a multiclass model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qpsvm.qp.certificate import Certificate, Status

_SUMMED = ("primal", "dual", "gap")
_LARGEST = (
    "relative_gap", "kkt_violation", "tol", "stationarity", "equality", "bounds",
    "primal_feasibility", "complementarity",
)  # fmt: skip


@dataclass(frozen=True, repr=False)
class JointCertificate(Certificate):
    """Independent problems taken as one: objectives and gaps add, and the rest is the worst."""

    parts: tuple[Certificate, ...]
    """One a machine, in the order of `intercept_`."""

    @property
    def failure(self) -> str:
        return next((part.failure for part in self.parts if part.failure), "")

    def _rows(self) -> list[tuple[str, object]]:
        return [*super()._rows()[:-1], ("parts", len(self.parts))]


def joint(parts: Sequence[Certificate]) -> Certificate:
    """The only certificate, or a `JointCertificate` of several."""
    if len(parts) == 1:
        return parts[0]
    values = {name: sum(getattr(part, name) for part in parts) for name in _SUMMED}
    values |= {name: max(getattr(part, name) for part in parts) for name in _LARGEST}
    status = max((part.status for part in parts), key=list(Status).index)
    # Machines share one matrix, but one that had nothing to solve says "theory".
    mercer = max(parts, key=lambda part: (math.isnan(part.gap), part.mercer != "theory")).mercer
    return JointCertificate(status=status, mercer=mercer, parts=tuple(parts), **values)
