"""A search's mean scores over two of its parameters."""

from __future__ import annotations

from numbers import Real
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

_MOST_LABELLED = 12  # Rows or columns. With more, the numbers would overlap.
_MOST_TICKS = 16


def heat_map(results: dict[str, Any], x: str, y: str, metric: str, ax: Axes | None) -> Axes:
    """Colour each (x, y) by the best mean test score of the candidates that have it."""
    if f"mean_test_{metric}" not in results:
        known = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
        raise ValueError(f"metric must be one of {known}, got {metric!r}.")
    x, y = _full_name(results, x), _full_name(results, y)
    cells = [
        (candidate[x], candidate[y], score)
        for candidate, score in zip(results["params"], results[f"mean_test_{metric}"], strict=True)
        if x in candidate and y in candidate
    ]
    if not cells:
        raise ValueError(f"No candidate sets both {x!r} and {y!r}.")
    xs, ys, scores = zip(*cells, strict=True)
    (columns, at_x), (rows, at_y) = _axis(xs), _axis(ys)
    table = np.full((len(rows), len(columns)), np.nan)
    np.fmax.at(table, (at_y, at_x), scores)
    table[np.isinf(table)] = np.nan

    ax = plt.subplots(figsize=(7.5, 5.5), layout="constrained")[1] if ax is None else ax
    image = ax.imshow(table, origin="lower", aspect="auto", cmap="viridis")
    ax.set(xlabel=_plain(x), ylabel=_plain(y))
    for axis, labels in ((ax.xaxis, columns), (ax.yaxis, rows)):
        step = 1 + (len(labels) - 1) // _MOST_TICKS
        axis.set_ticks(range(0, len(labels), step), labels[::step])
    plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    if np.isnan(table).all():
        return ax

    # A few hopeless cells would otherwise leave all the good ones the same colour.
    low, high = np.nanpercentile(table, [25, 100])
    if clipped := np.nanmin(table) < low < high:
        image.set_clim(low, high)
    label = _plain(f"mean test {metric}")
    ax.figure.colorbar(image, ax=ax, label=label, extend="min" if clipped else "neither")
    row, column = np.unravel_index(np.nanargmax(table), table.shape)
    corner = (column - 0.5, row - 0.5)
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, color="crimson", linewidth=2, clip_on=False))
    if max(table.shape) <= _MOST_LABELLED:
        for row, column in np.argwhere(~np.isnan(table)):
            score = table[row, column]
            colour = "black" if image.to_rgba(score)[1] > 0.6 else "white"  # By its green.
            text = f"{score:.3f}" if 0.01 <= abs(score) < 10 else f"{score:.3g}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
    return ax


def _full_name(results: dict[str, Any], name: str) -> str:
    """The searched parameter of this name, or the only one that ends in it, such as "svc__C"."""
    searched = [key.removeprefix("param_") for key in results if key.startswith("param_")]
    found = [name] if name in searched else [key for key in searched if key.endswith(f"__{name}")]
    if len(found) != 1:
        raise ValueError(f"{name!r} must name exactly one of the searched parameters {searched}.")
    return found[0]


def _axis(values: tuple[Any, ...]) -> tuple[list[str], list[int]]:
    """The labels of the distinct values, with numbers first and rising; and each value's place."""
    keys = [(0, float(v)) if isinstance(v, Real) else (1, str(v)) for v in values]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    labels = [_plain(str(value)) if is_text else f"{value:.4g}" for is_text, value in places]
    return labels, [places[key] for key in keys]


def _plain(text: str) -> str:
    """Keeps matplotlib from reading the text as a formula."""
    return text.replace("$", r"\$")
