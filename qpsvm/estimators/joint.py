"""One certificate for all the machines of a multiclass model."""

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

    def _rows(self) -> list[tuple[str, object]]:
        return [*super()._rows()[:-1], ("parts", len(self.parts))]


def joint(parts: Sequence[Certificate]) -> Certificate:
    """The only certificate, or a `JointCertificate` of several."""
    if len(parts) == 1:
        return parts[0]
    values = {name: sum(getattr(part, name) for part in parts) for name in _SUMMED}
    values |= {name: max(getattr(part, name) for part in parts) for name in _LARGEST}
    status = max((part.status for part in parts), key=list(Status).index)
    mercer = max((part.mercer for part in parts), key=["theory", "matrix", "sample", "no"].index)
    return JointCertificate(status=status, mercer=mercer, parts=tuple(parts), **values)
