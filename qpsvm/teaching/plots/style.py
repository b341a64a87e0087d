"""The look that all plots share, users' text in them, and their SVG."""

import io
import re
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from qpsvm.teaching.notation import columns_of

INK, GREY, BAND = "#1d2430", "#6b7482", "#e9ecf1"
BLUE, ORANGE, GREEN = "#1f5fa8", "#c8570f", "#2b7a4b"
PALE_BLUE, PALE_ORANGE = "#e3edf9", "#fdeee0"
DASHED = (0, (5, 3))
MARKERS = "os^DvP<X>*"
COLOURS = (
    BLUE, ORANGE, GREEN, "#8a4fa8", "#a68500",
    "#0f8b99", "#b8336a", "#6b4a2f", "#566070", "#6d8f1f",
)  # fmt: skip
_WIDTH = 5.8


def axes(ax: Axes | None, height: float = 4.6) -> Axes:
    """The caller's axes, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(_WIDTH, height), layout="constrained")[1]
    return ax


def finish(ax: Axes, xlabel: str, ylabel: str, columns: int = 3) -> Axes:
    """Label the axes, and put the legend below them, where it hides no data."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    texts = [ax.set_xlabel(xlabel, color=INK), ax.set_ylabel(ylabel, color=INK)]
    if labels := ax.get_legend_handles_labels()[1]:
        longest = max(map(columns_of, labels))  # Long names get fewer columns.
        below = offset_copy(ax.transAxes, ax.figure, y=-34, units="points")  # type: ignore[arg-type]
        legend = ax.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, frameon=False,
            ncols=max(1, min(columns, 66 // longest)), fontsize=9, columnspacing=1.4,
            handletextpad=0.5, labelcolor=INK,
        )  # fmt: skip
        texts += legend.get_texts()
    for text in texts:
        as_typed(text)
    return ax


def as_typed(text: Text) -> None:
    """Show the text as it is, not as TeX, with a font that has its characters."""
    text.set_parse_math(False)
    text.set_usetex(False)
    if not (characters := text.get_text()).isascii():
        text.set_fontfamily([*text.get_fontfamily(), *_fallback_fonts(characters)])


@lru_cache(maxsize=256)
def _fallback_fonts(text: str) -> tuple[str, ...]:
    """Installed families that cover the text between them: matplotlib's own font has no Chinese."""
    missing, families = set(text), []
    fonts = sorted(
        (font for font in font_manager.fontManager.ttflist if "Last" not in font.name),
        key=lambda f: (f.name != "DejaVu Sans", "Sans" not in f.name, " SC" not in f.name, f.name),
    )
    for font in fonts:
        if missing and font.style == "normal" and font.weight in (400, "normal"):
            face = font_manager.get_font(font.fname)
            if covered := {c for c in missing if face.get_char_index(ord(c))}:
                families.append(font.name)
                missing -= covered
    return tuple(families)


def inline_svg(draw: Callable[[Axes], object], height: float) -> str:
    """An `<svg>` element whose text stays text, so that the browser's fonts draw any script."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "qpsvm", "svg.image_inline": True}
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(settings)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, file = Figure(figsize=(_WIDTH, height), layout="constrained"), io.StringIO()
        draw(figure.subplots())
        figure.savefig(file, format="svg", dpi=160)
    svg = file.getvalue()
    svg = svg[svg.index("<svg") :]
    # A style sheet in an inline SVG would apply to the whole page, and group ids would repeat.
    svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", svg, flags=re.DOTALL)
    return re.sub(r'<g id="[^"]*"', "<g", svg)
