"""Presolve: duplicate constraints act as one whose cap is their sum. Real data often has many."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qpsvm.arrays import Floats, Indices, totals
from qpsvm.qp.programme import Programme
from qpsvm.qp.run import Answer, Request, Step

_FEWEST_ROWS = 4000  # Below this, looking costs about what it could save.


def solve_merged(
    solve: Callable[[Programme, Request], Answer], programme: Programme, request: Request
) -> Answer:
    """Solve with duplicates merged. The request and the answer are in the programme's own terms."""
    p = programme
    if len(p.gram) < _FEWEST_ROWS or p.gram.is_linear or p.has_ridge or not p.is_capped:
        return solve(p, request)
    keys = (p.group, p.sign, p.target, p.gram.originals()[p.row])
    if np.count_nonzero(keys[-1] != p.row) < len(p) / 50:
        return solve(p, request)

    order = np.lexsort(keys)
    leads = np.append(True, np.any([np.diff(key[order]) for key in keys], axis=0))
    place = np.empty(len(p), np.intp)
    place[order] = np.cumsum(leads) - 1
    first: Indices = order[leads]
    merged = Programme(
        p.gram, keys[-1][first], p.sign[first], p.target[first], totals(place, p.cap),
        p.ridge[first], p.group[first], p.total, p.fixed_scale,
    )  # fmt: skip
    taken = np.zeros(len(p))  # The caps of a constraint's earlier duplicates.
    later = np.flatnonzero(~leads)
    taken[order[later]] = _sums_within(place[order[later]], p.cap[order[later - 1]])

    def split(beta: Floats) -> Floats:
        """Fill each duplicate before the next, which leaves the fewest support vectors."""
        alpha = np.abs(beta)[place]
        return p.sign * np.where(alpha < merged.cap[place], np.clip(alpha - taken, 0, p.cap), p.cap)

    def report(step: Step) -> object:
        assert request.callback is not None and step.beta is not None
        return request.callback(
            replace(step, beta=split(step.beta), working_set=first[step.working_set])
        )

    start = None if request.start is None else merged.feasible(totals(place, request.start))
    answer = solve(merged, replace(request, start=start, callback=request.callback and report))
    values, errors = (None if own is None else own[place] for own in (answer.values, answer.errors))
    return replace(answer, beta=split(answer.beta), values=values, errors=errors)


def _sums_within(runs: Indices, values: Floats) -> Floats:
    """Cumulative sums that start again with each run, so that no run's size blurs another's."""
    sums, step = values.copy(), 1
    while (same := runs[step:] == runs[:-step]).any():
        sums[step:] += np.where(same, sums[:-step], 0.0)
        step *= 2
    return sums
