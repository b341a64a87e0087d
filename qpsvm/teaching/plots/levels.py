"""The level lines of a function of the plane."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from qpsvm.arrays import Floats
from qpsvm.teaching.plots import style


def draw_levels(
    ax: Axes,
    function: Callable[[Floats], Floats],
    corners: tuple[Floats, Floats],
    margins: bool,
    straight: bool,
    labels: tuple[str, str] = ("boundary", "margin"),
) -> None:
    """Shade the sides of function = 0, and draw that line and, with `margins`, those at +-1."""
    x, y, values = on_grid(function, corners, 2 if straight else 130)
    far = np.abs(values).max() + 2
    if margins:
        levels, shades = [-far, -1, 1, far], [style.PALE_ORANGE, "white", style.PALE_BLUE]
    else:
        levels, shades = [-far, 0, far], ["white", style.PALE_BLUE]
    ax.contourf(x, y, values, levels, colors=shades, zorder=0)
    lines = [([0], "solid", 1.7, labels[0]), ([-1, 1], style.DASHED, 1.0, labels[1])]
    for heights, dashes, width, label in lines[: 1 + margins]:
        if crossed := [h for h in heights if values.min() + 1e-9 < h < values.max() - 1e-9]:
            ax.contour(
                x, y, values, crossed, colors=style.INK, linestyles=[dashes], linewidths=width
            )
            ax.plot([], [], c=style.INK, ls=dashes, lw=width, label=label)


def on_grid(
    function: Callable[[Floats], Floats], corners: tuple[Floats, Floats], size: int
) -> tuple[Floats, Floats, Floats]:
    """x, y and the function's values on a square grid between the corners."""
    x, y = np.meshgrid(*np.linspace(*corners, size).T)
    values = function(np.column_stack((x.ravel(), y.ravel())))
    return x, y, values.reshape(x.shape + values.shape[1:])
