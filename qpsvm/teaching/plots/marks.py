"""Drawing training rows: their classes, their multipliers, their slack and their numbers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from qpsvm.arrays import Floats, Indices
from qpsvm.problems import Classification, Problem
from qpsvm.teaching.notation import printable
from qpsvm.teaching.plots.style import BLUE, COLOURS, GREY, INK, MARKERS, ORANGE
from qpsvm.teaching.rows import active_rows, evenly

_DRAWN_ROWS = 1500
_VECTOR_ROWS = 300  # More marks than this are a bitmap inside an SVG, to keep it small.
_NUMBERED_ROWS = 12


def drawn_rows(problem: Problem) -> Indices:
    """All the rows that take part, or a sample if there are too many to see."""
    return evenly(active_rows(problem), _DRAWN_ROWS)


def dot_area(n: int) -> float:
    """The area of one of n marks, in square points."""
    return float(np.clip(260 / np.sqrt(n), 6, 46))


def draw_rows(ax: Axes, problem: Problem, rows: Indices, at: Floats) -> None:
    """Filled circles for class +1 and hollow squares for class -1, at `at` of shape (m, 2)."""
    area, (x, y) = dot_area(len(rows)), at.T
    crowded = len(rows) > _VECTOR_ROWS  # Then the rows go under the lines, not to hide them.
    common: dict[str, Any] = {"zorder": 1.5 if crowded else 4, "rasterized": crowded}
    if isinstance(problem, Classification):
        negative, positive = (printable(label, 28) for label in problem.classes)
        plain = problem.classes.tolist() == [-1, 1]
        up = problem.signs[rows] > 0
        label = "class +1" if plain else f"+1: {positive}"
        ax.scatter(x[up], y[up], s=area, color=BLUE, linewidths=0, label=label, **common)
        ax.scatter(
            x[~up], y[~up], s=0.7 * area, marker="s", facecolors="white", edgecolors=ORANGE,
            linewidths=0.2 * area**0.5, label="class −1" if plain else f"−1: {negative}", **common,
        )  # fmt: skip
    else:
        ax.scatter(x, y, s=0.8 * area, color=BLUE, linewidths=0, label="row", **common)
    note_sample(ax, len(rows), len(active_rows(problem)))
    if len(rows) <= _NUMBERED_ROWS:
        _number(ax, rows, at)


def draw_classes(ax: Axes, at: Floats, labels: Any, classes: Any, looks: Sequence[int]) -> None:
    """Any classes, each with the marker and colour of its number in `looks`."""
    for label, look in zip(classes, looks, strict=True):
        x, y = at[labels == label].T
        ax.scatter(
            x, y, s=dot_area(len(at)), marker=MARKERS[look], color=COLOURS[look],
            edgecolors="white", linewidths=0.4, label=f"class {printable(label, 24)}", zorder=4,
        )  # fmt: skip


def note_sample(ax: Axes, shown: int, total: int) -> None:
    """Say so if only some of the rows are drawn."""
    if shown < total:
        note = f"{shown:,} of {total:,} rows"
        ax.annotate(note, (1, 1), xycoords="axes fraction", ha="right", va="bottom", size=8, c=GREY)


def draw_rings(ax: Axes, at: Floats, weights: Floats, label: str) -> None:
    """A ring around each row with a weight. The area that it adds follows the weight."""
    if not (kept := weights > 1e-7 * weights.max()).any():
        return
    area, growth = dot_area(len(at)), 2.2 + 5.5 * weights[kept] / weights.max()
    ax.scatter(
        at[kept, 0], at[kept, 1], s=area * growth, facecolors="none",
        edgecolors=INK, linewidths=0.13 * area**0.5, alpha=0.85 if area > 12 else 0.5, zorder=1.4,
        rasterized=len(at) > _VECTOR_ROWS,
    )  # fmt: skip
    ax.plot([], [], "o", ms=10, mfc="none", mec=INK, mew=0.9, label=label)


def draw_slack(ax: Axes, starts: Floats, ends: Floats) -> None:
    """A line from each row that has slack to where its constraint would hold."""
    if len(starts):
        many = len(starts) > 60
        lines = LineCollection(
            list(np.stack((starts, ends), axis=1)), colors=GREY, linewidths=0.4 if many else 1.2,
            alpha=0.3 if many else 1, zorder=1.3, rasterized=many,
        )  # fmt: skip
        ax.add_collection(lines, autolim=False)
        ax.plot([], [], color=GREY, lw=1.2, label="slack ξ")


def frame(ax: Axes, at: Floats, true_angles: bool) -> tuple[Floats, Floats]:
    """Set limits with room around the points, and return the lower and upper corners.

    With `true_angles` both axes get one scale, unless the points would then be squashed flat.
    """
    centre, span = (at.max(axis=0) + at.min(axis=0)) / 2, np.ptp(at, axis=0)
    span = np.where(span > 1e-9 * span.max(), span, span.max() / 2 or 1.0)
    span = span * (1.5 if len(at) <= _NUMBERED_ROWS else 1.18)
    if true_angles and span.max() < 5 * span.min():
        span = np.maximum(span, span[::-1] * [1.45, 1 / 1.45])
        ax.set_aspect("equal", anchor="S")  # Anchored, so that layouts leave room for the legend.
    low, high = centre - span / 2, centre + span / 2
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return low, high


def _number(ax: Axes, rows: Indices, at: Floats) -> None:
    """Number the rows from 1, each on the side that faces away from the others."""
    places = defaultdict(list)
    for row, place in zip(rows, at, strict=True):
        places[tuple(place)].append(str(row + 1))
    span = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    for place, numbers in places.items():
        away = (np.array(place) - at) / span
        push = (away / (np.linalg.norm(away, axis=1, keepdims=True) ** 3 + 1e-12)).sum(axis=0)
        angle = np.arctan2(push[1], push[0]) if abs(push[1]) > 1e-6 else np.pi / 2
        text = ", ".join(numbers)
        offset = ((14 + 2 * len(text)) * np.cos(angle), 17 * np.sin(angle))
        ax.annotate(
            text, place, offset, textcoords="offset points", ha="center", va="center", size=9,
            c=INK, zorder=6, path_effects=[withStroke(linewidth=3, foreground="white")],
        )  # fmt: skip
