"""What a lesson is made of, and how it is shown as text, in a notebook and as a page."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from qpsvm.atomic import replacing
from qpsvm.teaching.notation import columns_of, formula_html, formula_text, prose_html, prose_text
from qpsvm.teaching.plots.style import inline_svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH = 88


@dataclass(frozen=True)
class Heading:
    title: str

    def __str__(self) -> str:
        return f"-- {self.title} --"


@dataclass(frozen=True)
class Formula:
    """Displayed formulas, one a line."""

    lines: Sequence[str]

    def __str__(self) -> str:
        return "\n".join(_wrap_terms(line, "    ", "        ") for line in self.lines)


@dataclass(frozen=True)
class Optimisation:
    """A programme: `sense` is "minimise" or "maximise"."""

    name: str
    sense: str
    objective: str
    constraints: Sequence[str]

    def __str__(self) -> str:
        heads = [self.sense, "subject to", *[""] * (len(self.constraints) - 1)]
        lines = [
            _wrap_terms(line, f"    {head:12}", " " * 18)
            for head, line in zip(heads, [self.objective, *self.constraints], strict=True)
        ]
        return "\n".join([f"  {self.name}:", *lines])


@dataclass(frozen=True)
class Table:
    """Cells are prose. The rows at `marked` stand out on the page."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: Sequence[int] = ()

    def __str__(self) -> str:
        cells = [[prose_text(cell) for cell in row] for row in [self.header, *self.rows]]
        widths = [max(map(columns_of, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = [
            "  ".join(c + " " * (w - columns_of(c)) for c, w in zip(row, widths, strict=True))
            for row in cells
        ]
        return "\n    ".join([_wrap(prose_text(self.caption), "  ", "  "), *map(str.rstrip, lines)])


@dataclass(frozen=True)
class Check:
    """A claim that was tested on the numbers, with the formula that shows the outcome."""

    claim: str
    evidence: str
    holds: bool

    def __str__(self) -> str:
        verdict = "  [checked] " if self.holds else "  [DOES NOT HOLD] "
        return f"{_wrap(prose_text(self.claim), verdict, '    ')}\n{Formula([self.evidence])}"


@dataclass(frozen=True)
class Figure:
    """A plot, drawn only when the lesson is shown as HTML."""

    draw: Callable[[Axes], object]
    caption: str
    height: float = 4.4
    """In inches."""

    @cached_property
    def svg(self) -> str:
        return inline_svg(self.draw, self.height)


Block: TypeAlias = str | Heading | Formula | Optimisation | Table | Check | Figure
"""A string is a paragraph of prose."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, repr=False)
class Lesson:
    """A derivation worked on one problem. Print it, show it in a notebook, or `save` it."""

    title: str
    opening: Sequence[Block]
    sections: Sequence[Section]

    @property
    def blocks(self) -> list[Block]:
        """Every paragraph, formula, table, check and figure, in order."""
        return [*self.opening, *(block for section in self.sections for block in section.blocks)]

    @property
    def checks(self) -> list[Check]:
        """The claims tested on the numbers. Each has `claim`, `evidence` and `holds`."""
        return [block for block in self.blocks if isinstance(block, Check)]

    def html(self) -> str:
        """One self-contained page, with MathML and inline SVG, and no script."""
        return _template("page.html").render(lesson=self)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write `html()` to the file, or the plain text if it ends in .txt. Returns its path."""
        file = Path(path)
        if (suffix := file.suffix.lower()) not in ("", ".html", ".htm", ".txt"):
            raise ValueError(
                f"A lesson is saved as .html or .txt, not {suffix}. For a PDF, print the page."
            )
        with replacing(file) as stream:
            stream.write((f"{self}\n" if suffix == ".txt" else self.html()).encode())
        return file

    def _repr_html_(self) -> str:
        return _template("lesson.html").render(lesson=self)

    def __repr__(self) -> str:
        parts = [f"{self.title}\n{'=' * columns_of(self.title)}", *_paragraphs(self.opening)]
        for number, section in enumerate(self.sections, 1):
            title = f"{number}. {section.title}"
            parts += [f"\n{title}\n{'-' * len(title)}", *_paragraphs(section.blocks)]
        return "\n\n".join(parts)


def _paragraphs(blocks: Sequence[Block]) -> list[str]:
    return [
        _wrap(prose_text(block), "", "") if isinstance(block, str) else str(block)
        for block in blocks
        if not isinstance(block, Figure)
    ]


def _wrap(text: str, first: str, rest: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _wrap_terms(formula: str, first: str, rest: str) -> str:
    """Break a long formula only before a sign."""
    glued = re.sub(r" (?![+−=] )", "\N{NO-BREAK SPACE}", formula_text(formula))
    return _wrap(glued, first, rest).replace("\N{NO-BREAK SPACE}", " ")


@cache
def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("qpsvm.teaching"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": prose_html,
        "plain": prose_text,
        "formula": formula_html,
        "kind": lambda block: type(block).__name__,
    }
    return environment.get_template(name)
