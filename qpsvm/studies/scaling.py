"""How each route's time grows with the number of rows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from qpsvm.problems import Problem
from qpsvm.problems.base import require_problem
from qpsvm.problems.checks import positive
from qpsvm.solvers import Solver
from qpsvm.studies.routes import CERTIFIED, Outcome, Route, plan, take
from qpsvm.studies.subsets import subset, weighted_rows
from qpsvm.studies.tables import Column, Results

_SHORT = 0.1  # Seconds. Quicker runs are repeated, and the best time is kept.
_REPEATS = 3


@dataclass(frozen=True)
class Curve:
    """One route's times, at the sizes where it gave a certified answer."""

    form: str
    solver: str
    seconds: dict[int, float]
    note: str = ""
    """Why a size is missing."""

    @property
    def exponent(self) -> float:
        """p in seconds = c n^p, by least squares on logarithms. NaN with fewer than two sizes."""
        if len(self.seconds) < 2:
            return math.nan
        log_n, log_seconds = np.log(list(self.seconds.items())).T
        return float(np.polyfit(log_n, log_seconds, 1)[0])


@dataclass(frozen=True, repr=False)
class ScalingStudy(Results):
    """One of the `curves` for each route, over `sizes` rows of the `problem`."""

    problem: Problem
    sizes: list[int]
    curves: list[Curve]

    @property
    def exponents(self) -> dict[tuple[str, str], float]:
        """The fitted exponent of each (form, solver)."""
        return {(curve.form, curve.solver): curve.exponent for curve in self.curves}

    def plot(self, ax: Any = None) -> Any:
        """Draw time against rows on logarithmic axes. Returns the matplotlib axes."""
        import matplotlib.pyplot as plt

        if ax is None:
            ax = plt.subplots(figsize=(8, 4.8), layout="constrained")[1]
        solvers = list(dict.fromkeys(curve.solver for curve in self.curves))
        for curve in self.curves:
            if curve.seconds:
                power = f", p = {curve.exponent:.1f}" * (len(curve.seconds) > 1)
                ax.plot(
                    list(curve.seconds), list(curve.seconds.values()),
                    "s--" if curve.form == "primal" else "o-", markersize=4,
                    color=f"C{solvers.index(curve.solver)}",
                    label=f"{curve.solver} {curve.form}{power}",
                )  # fmt: skip
        ax.set(xscale="log", yscale="log", xlabel="rows, n", ylabel="seconds")
        ax.set_xticks(self.sizes, [f"{size:,}" for size in self.sizes])
        ax.set_xticks([], minor=True)
        ax.set_title(self._title(), fontsize="medium", parse_math=False, wrap=True)
        ax.grid(alpha=0.3)
        if ax.lines:
            legend = ax.legend(title="time = $c\\,n^p$", loc="center left", bbox_to_anchor=(1, 0.5))
            plt.setp(legend.get_texts(), parse_math=False)
        return ax

    def records(self) -> list[dict[str, Any]]:
        return [
            {
                "form": curve.form,
                "solver": curve.solver,
                "exponent": curve.exponent,
                **{f"seconds_{size}": curve.seconds.get(size) for size in self.sizes},
                "note": curve.note,
            }
            for curve in self.curves
        ]

    def _title(self) -> str:
        return self.problem.describe()

    def _columns(self, details: bool) -> Sequence[Column]:
        times = [Column(f"seconds_{size}", f"n={size:,} (s)", ".4f") for size in self.sizes]
        exponent = Column("exponent", "exponent", ".2f")
        return Column("form", "form"), Column("solver", "solver"), exponent, *times

    def _notes(self) -> list[str]:
        return [f"{c.solver} {c.form}: {c.note}" for c in self.curves if c.note]


def scaling_study(
    problem: Problem,
    solvers: str | Solver | Iterable[str | Solver] | None = None,
    *,
    sizes: Iterable[int] | None = None,
    forms: str | Iterable[str] | None = None,
    tol: float = 1e-6,
    time_limit: float | None = 20.0,
    polish: bool = True,
    seed: int = 0,
) -> ScalingStudy:
    """Time each route on nested random samples of the problem's rows, and fit seconds = c n^p.

    `sizes` defaults to all the rows and up to four halvings; `seed` picks the samples. The other
    arguments are those of `compare`. A route ends at the first size it cannot finish in time.
    """
    require_problem(problem, "scaling_study")
    problem.check_variant(
        "scaling_study",
        "its data are part of its expressions, so its rows cannot be sampled. Declare it at each "
        "size, and use compare",
    )
    n = weighted_rows(problem)
    if sizes is None:
        sizes = [n >> k for k in range(5) if k < 2 or n >> k >= 50]
    sizes = list(sizes) if np.iterable(sizes) else [sizes]
    if not all(isinstance(s, Integral) and 2 <= s <= n for s in sizes) or len(set(sizes)) < 2:
        raise ValueError(f"sizes must be two or more whole numbers from 2 to {n}, got {sizes}.")
    routes = plan(solvers, forms, positive(tol, "tol"))
    limit = None if time_limit is None else positive(time_limit, "time_limit")
    samples = {size: subset(problem, size, seed) for size in sorted(set(map(int, sizes)))}
    curves = [_curve(samples, route, limit, polish) for route in routes]
    return ScalingStudy(problem, list(samples), curves)


def _curve(samples: dict[int, Problem], route: Route, limit: float | None, polish: bool) -> Curve:
    seconds, notes = {}, []
    for size, sample in samples.items():
        outcome = take(sample, route, limit, polish)
        if outcome.status in CERTIFIED:
            repeats = range(_REPEATS - 1 if _seconds(outcome) < _SHORT else 0)
            again = [take(sample, route, limit, polish) for _ in repeats]
            seconds[size] = min(map(_seconds, [outcome, *again]))
            continue
        notes.append(f"At {size:,} rows, {outcome.status}. {outcome.note}")
        if outcome.status in ("skipped", "unfinished"):
            break
    return Curve(route.form, route.name, seconds, " ".join(notes))


def _seconds(outcome: Outcome) -> float:
    if outcome.solution is None or outcome.status not in CERTIFIED:
        return math.inf
    return outcome.solution.report.seconds
