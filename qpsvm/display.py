"""Showing objects and users' text. This needs no pandas, so that printing a solution loads none."""

import re
from html import escape

_FORMULA = re.compile(r"(?![-+][\d.]+([eE][-+]?\d+)?\Z)\s*[-+=@]")  # A signed number is not one.


def plain(text: object) -> str:
    """Text on one line, with the characters that a terminal would obey written as escapes."""
    if (text := str(text)).isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def spreadsheet_safe(cell: object) -> object:
    """The cell, with ' before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


class Tabular:
    """Shows `_rows()` under `_title()`, as aligned text or as an HTML table."""

    def _title(self) -> str:
        return type(self).__name__

    def _rows(self) -> list[tuple[str, object]]:
        raise NotImplementedError

    def _cells(self) -> list[tuple[str, str]]:
        return [
            (name, f"{value:.8g}" if isinstance(value, float) else plain(value))
            for name, value in self._rows()
        ]

    def __repr__(self) -> str:
        cells = self._cells()
        width = max(len(name) for name, _ in cells)
        return "\n".join([self._title(), *(f"  {name:{width}}  {text}" for name, text in cells)])

    def _repr_html_(self) -> str:
        left = 'style="text-align:left;padding:0 .6em"'
        rows = "".join(
            f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(text)}</td></tr>"
            for name, text in self._cells()
        )
        # The class keeps a notebook from typesetting dollar signs in users' labels.
        caption = f"<caption>{escape(self._title())}</caption>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'
