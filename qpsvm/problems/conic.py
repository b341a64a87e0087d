"""The conic route, for a declared model that is convex but not piecewise linear-quadratic."""

from qpsvm.errors import UnsupportedError
from qpsvm.modelling.declaration import Declaration
from qpsvm.problems.declared import Declared
from qpsvm.qp.programme import Programme


class Conic(Declared):
    """A declared model that is solved as a conic programme, on a factor of K."""

    route = "conic"

    def __init__(self, declaration: Declaration, reason: str) -> None:
        self.route_reason = reason
        super().__init__(declaration, declaration.points[declaration.functions[0]].gram)

    def reduce(self) -> Programme:
        raise UnsupportedError(f"This model is no quadratic programme: {self.route_reason}.")
