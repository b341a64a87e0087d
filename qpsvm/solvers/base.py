"""The interface of every solver."""

from abc import ABC, abstractmethod

from qpsvm.errors import UnsupportedError
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request


class Solver(ABC):
    """An algorithm for the `Programme`. An object holds only settings, and can be reused."""

    name: str
    forms: tuple[str, ...] = ("dual",)
    lands_on_bounds = False
    """Whether its multipliers sit exactly on their bounds, so that a fit needs no polishing."""
    takes_coupling = False
    """Whether it solves a programme with a `Coupling`, and returns its z."""

    @property
    def thread_safe(self) -> bool:
        """Whether a fit may run it in several threads at once."""
        return True

    def takes(self, option: str) -> bool:
        """Whether it obeys "start", "max_iter", "time_limit" or "callback". Others are refused."""
        return True

    def check_request(self, form: str, options: dict[str, object]) -> None:
        """Refuse a form, or one of the `options` that is not None, which would be ignored."""
        if form not in self.forms:
            forms = " or ".join(map(repr, self.forms))
            raise UnsupportedError(f"Solver {self.name!r} has no form {form!r}; it solves {forms}.")
        for name, value in options.items():
            if value is not None and not self.takes("callback" if name == "trace" else name):
                raise UnsupportedError(
                    f"Solver {self.name!r} cannot obey {name}. Leave it out, or use solver 'auto'."
                )

    def preferred_form(self, programme: Programme) -> str:
        return self.forms[0]

    @abstractmethod
    def solve(self, programme: Programme, request: Request) -> Answer:
        """The solver's own answer. It is certified, and perhaps polished, by the caller."""
