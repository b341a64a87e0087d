"""A standard form through CVXPY's solvers, and the reason when it has no optimum."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.arrays import Floats
from qpsvm.errors import SolverError
from qpsvm.modelling.standard_form import StandardForm
from qpsvm.qp.run import Request
from qpsvm.solvers.cvxpy_route import Cvxpy, Run

CLARABEL = Cvxpy("clarabel")
_INFEASIBLE = (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE)


def runs(solver: Cvxpy, form: StandardForm, request: Request, sides: list[str]) -> Iterator[Run]:
    """One answer after another, until the caller is content. Each has found a `Pair`.

    Raises:
        SolverError: If there is none at all.
    """
    prices = np.abs(np.r_[form.c, form.P.diagonal()])
    usual = float(np.median(prices[prices > 0])) if prices.any() else 1.0
    units = list(dict.fromkeys([usual, 1.0, 1e-3 * usual, 1e2 * usual]))
    failures = []
    for side in sides:
        read = partial(_read, form, side)
        try:
            yield from solver.runs(replace(request, form=side), units, getattr(form, side), read)
        except SolverError as error:
            failures.append(error)
    if len(failures) == len(sides):
        raise failures[0]


def _read(form: StandardForm, side: str, solved: Any, unit: float) -> Any:
    return form.read(solved, side, unit)


def contradiction(groups: list[list[Any]], request: Request) -> list[int]:
    """Groups of constraints that no point meets together, none of them needlessly; or none."""

    def infeasible(chosen: list[int]) -> bool:
        problem = cp.Problem(cp.Minimize(0), [c for k in chosen for c in groups[k]])
        return bool(problem.constraints) and _status(problem, request) in _INFEASIBLE

    every = list(range(len(groups)))
    return _needed(every, infeasible) if infeasible(every) else []


def _needed(kept: list[int], holds: Callable[[list[int]], bool]) -> list[int]:
    """A deletion filter: drop whatever `holds` can do without, in ever shorter stretches."""
    length = len(kept)
    while length > 1:
        length, at = (length + 1) // 2, 0
        while at < len(kept):
            if holds(rest := kept[:at] + kept[at + length :]):
                kept = rest
            else:
                at += length
    return kept


def ray(form: StandardForm, request: Request) -> Floats | None:
    """The shortest x with P x = 0, -A x in K and c'x < 0: the objective falls along it for ever."""
    if not form.c.any():
        return None
    x = cp.Variable(len(form.c))
    falls = [form.P @ x == 0, form.c / np.abs(form.c).max() @ x == -1]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x)), falls + form.in_cone(x, 0 * form.b))
    return np.asarray(x.value) if _status(problem, request) == cp.OPTIMAL else None


def _status(problem: Any, request: Request) -> str | None:
    """Clarabel's verdict, at about its own default accuracy. The variables lose their values."""
    return CLARABEL.verdict(problem, Request(1e-2, deadline=request.deadline))
