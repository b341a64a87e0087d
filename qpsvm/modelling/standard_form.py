"""Any convex CVXPY problem as a conic programme, and that programme's dual.

    primal   min   x'P x / 2 + c'x + d    s.t.  b - A x in K
    dual     max  -u'P u / 2 - b'y + d    s.t.  P u + A'y + c = 0,   y in K*

K is a product of cones, and K* of their dual cones. A maximised objective is negated first.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats
from qpsvm.errors import UnsupportedError
from qpsvm.modelling.cones import cones_of


class Pair(NamedTuple):
    """A point of the primal and one of the dual, neither of which need be feasible."""

    x: Floats
    y: Floats


class StandardForm:
    """The data of a problem, as CVXPY prepares it for SCS. The problem's values are untouched."""

    def __init__(self, objective: Any, constraints: list[Any]) -> None:
        self.sense = 1.0 if isinstance(objective, cp.Minimize) else -1.0
        try:
            found = cp.Problem(objective, constraints).get_problem_data(cp.SCS, ignore_dpp=True)
        except (cp.SolverError, cp.DCPError) as error:
            raise UnsupportedError(f"This is no continuous conic programme. {error}") from None
        data, self._chain, self._inverse = found
        self.A, self.b, self.c = sparse.csr_array(data["A"]), data["b"], data["c"]
        P = sparse.csr_array(data.get("P", (len(self.c),) * 2))
        self.P = sparse.csr_array((P + P.T) / 2)
        self.cones = cones_of(data["dims"])
        ends = np.cumsum([0, *map(len, self.cones)])
        self._spans = [slice(*ends[k : k + 2]) for k in range(len(self.cones))]
        # A bound at infinity holds everywhere. So does 0 <= 1, which solvers can take.
        if len(absent := np.flatnonzero(self.b == np.inf)):
            self.A = sparse.csr_array(self.A.multiply((self.b < np.inf)[:, None]))
            self.b[absent] = 1.0
        if not all(np.isfinite(v).all() for v in (self.A.data, self.P.data, self.b, self.c)):
            raise ValueError(
                "The model has an infinite coefficient, or a bound that nothing meets."
            )
        self.d = self.sense * float(self.unpack(Pair(0 * self.c, 0 * self.b)).opt_val)

    def unpack(self, pair: Pair) -> Any:
        """The problem's own `primal_vars` and `dual_vars`, by id. To CVXPY it is SCS's answer."""
        info = {"status_val": 1, "pobj": 0.0, "iter": 0, "solve_time": 0.0, "setup_time": 0.0}
        return self._chain.invert({"x": pair.x, "y": pair.y, "info": info}, self._inverse)

    def into_dual_cone(self, y: Floats) -> Floats:
        """A point of K* near y."""
        parts = zip(self.cones, self._spans, strict=True)
        return np.concatenate([y[:0], *(cone.into_dual(y[span]) for cone, span in parts)])

    def in_cone(self, x: Any, b: Floats) -> list[Any]:
        """b - A x in K, as CVXPY constraints."""
        parts = zip(self.cones, self._spans, strict=True)
        return [cone.contains(b[span] - self.A[span] @ x) for cone, span in parts]

    def primal(self, unit: float = 1.0) -> Any:
        """The primal without d, with its objective measured in `unit`s."""
        x = cp.Variable(len(self.c), name="x")
        cost = self.c / unit @ x
        if self.P.count_nonzero():
            cost += cp.quad_form(x, cp.psd_wrap(self.P / (2 * unit)))
        return cp.Problem(cp.Minimize(cost), self.in_cone(x, self.b))

    def dual(self, unit: float = 1.0) -> Any:
        """The dual, with a variable for each cone. Its first constraint's multiplier is -x.

        Its optimum is that of the problem as it was given, divided by `unit`.
        """
        gains, balance, constraints = [], [cp.Constant(self.c / unit, name="c")], []
        for name, cone, span in zip(self._names, self.cones, self._spans, strict=True):
            y = cp.Variable(len(cone), name=name)
            gains.append(-(cp.Constant(self.b[span], name=f"b_{name}") @ y))
            balance.append(cp.Constant(self.A[span].T, name=f"A_{name}.T") @ y)
            constraints += cone.dual_contains(y)
        if len(curved := np.flatnonzero(self.P.diagonal())):
            u, P = cp.Variable(len(curved), name="u"), self.P[:, curved] / unit
            gains.append(-0.5 * cp.quad_form(u, cp.psd_wrap(cp.Constant(P[curved], name="P"))))
            balance.append(cp.Constant(P, name="P") @ u)
        if self.d or not gains:
            gains.append(cp.Constant(self.d / unit))
        total = sum(gains[1:], gains[0])
        objective = cp.Maximize(total) if self.sense > 0 else cp.Minimize(-total)
        return cp.Problem(objective, [sum(balance[1:], balance[0]) == 0, *constraints])

    def read(self, solved: Any, form: str, unit: float = 1.0) -> Pair | None:
        """The pair in a solved `primal(unit)` or `dual(unit)`, if it holds one."""
        if solved.status not in cp.settings.SOLUTION_PRESENT:
            return None
        if any(constraint.dual_variables[0].value is None for constraint in solved.constraints[:1]):
            return None
        if form == "primal":
            parts = zip(self.cones, solved.constraints, strict=True)
            x, y = solved.var_dict["x"].value, [k.multiplier(c.dual_value) for k, c in parts]
        else:
            x = -np.ravel(solved.constraints[0].dual_value)
            y = [part.value for part in self.parts_of(solved)]
        pair = Pair(x, unit * np.concatenate([x[:0], *y]))
        return pair if np.isfinite(np.r_[pair]).all() else None

    def parts_of(self, dual: Any) -> list[Any]:
        """The variables of `dual()` that make up y, in order."""
        return [dual.var_dict[name] for name in self._names]

    @property
    def _names(self) -> list[str]:
        """Each cone's kind, numbered where there are several."""
        kinds = [cone.name for cone in self.cones]
        return [
            kind if kinds.count(kind) == 1 else f"{kind}{kinds[: k + 1].count(kind)}"
            for k, kind in enumerate(kinds)
        ]
