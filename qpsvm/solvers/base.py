"""The interface of every solver."""

from abc import ABC, abstractmethod

from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request


class Solver(ABC):
    """An algorithm for the `Programme`. An object holds only settings, and can be reused."""

    name: str
    forms: tuple[str, ...] = ("dual",)

    def preferred_form(self, programme: Programme) -> str:
        return self.forms[0]

    @abstractmethod
    def solve(self, programme: Programme, request: Request) -> Answer:
        """The solver's own answer. It is certified, and perhaps polished, by the caller."""
