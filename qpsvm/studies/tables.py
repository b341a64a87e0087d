"""A table of results, written as text, HTML, CSV, Markdown or LaTeX. Text always stays text."""

from __future__ import annotations

import csv
import html
import io
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

from qpsvm.atomic import replacing

Destination: TypeAlias = str | PathLike[str] | None

_LATEX = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # After a row's \\, these would be its options.
)


class Column(NamedTuple):
    """The `key` of a record, shown under `heading` in the number `style`; text has no style."""

    key: str
    heading: str
    style: str = ""


class Results(ABC):
    """Records with the same keys. Each `to_` method returns its text, and writes it to `path`."""

    @abstractmethod
    def records(self) -> list[dict[str, Any]]:
        """One dict for each row of the table, at full precision. None is a missing value."""

    @abstractmethod
    def _columns(self, details: bool) -> Sequence[Column]:
        """The columns to show."""

    @abstractmethod
    def _title(self) -> str:
        """The line above the table."""

    def _notes(self) -> list[str]:
        """The lines below the table."""
        return []

    def _panels(self, details: bool) -> list[Sequence[Column]]:
        """The columns, split into tables that fit a terminal or a page."""
        return [self._columns(details)]

    def to_frame(self) -> Any:
        """A pandas DataFrame of `records()`."""
        import pandas as pd

        return pd.DataFrame(self.records())

    def to_csv(self, path: Destination = None) -> str:
        """`records()` as CSV. Text that a spreadsheet would run as a formula starts with '."""
        records, out = self.records(), io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(records[0])
        for record in records:
            writer.writerow(_inert(v) if isinstance(v, str) else v for v in record.values())
        return _deliver(out.getvalue(), path)

    def to_text(self, path: Destination = None, details: bool = True) -> str:
        """Aligned columns, with the title and the notes. `details=False` keeps the main ones."""
        parts = [_one_line(self._title())]
        for columns in self._panels(details):
            parts.append("\n".join("  ".join(row).rstrip() for row in self._aligned(columns, str)))
        parts.append("\n".join(map(_one_line, self._notes())))
        return _deliver("\n\n".join(parts).rstrip() + "\n", path)

    def to_markdown(self, path: Destination = None, details: bool = False) -> str:
        """A pipe table and its notes. `details=True` shows every column."""
        columns = self._columns(details)
        head, *body = self._aligned(columns, _markdown)
        rule = [
            "-" * len(cell) + (":" if column.style else "-")
            for column, cell in zip(columns, head, strict=True)
        ]
        lines = [f"| {' | '.join(row)} |" for row in (head, *body)]
        lines.insert(1, f"|-{'|-'.join(rule)}|")
        notes = [_markdown(_one_line(note)) for note in self._notes()]
        return _deliver("\n\n".join(["\n".join(lines), *notes]) + "\n", path)

    def to_latex(self, path: Destination = None, details: bool = False) -> str:
        """A booktabs `tabular`, with the notes as comments. With `details` there may be several."""
        tables = []
        for columns in self._panels(details):
            rows = self._aligned(columns, lambda text: text.translate(_LATEX))
            head, *body = (" & ".join(row) + r" \\" for row in rows)
            layout = "".join("r" if column.style else "l" for column in columns)
            lines = [
                rf"\begin{{tabular}}{{{layout}}}", r"\toprule", head, r"\midrule", *body,
                r"\bottomrule", r"\end{tabular}",
            ]  # fmt: skip
            tables.append("\n".join(lines) + "\n")
        notes = [f"% {_one_line(note).translate(_LATEX)}\n" for note in self._notes()]
        return _deliver("\n\\medskip\n".join(tables) + "".join(notes), path)

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _repr_html_(self) -> str:
        parts = [f"<p>{html.escape(self._title())}</p>"]
        for columns in self._panels(True):
            sides = ["right" if column.style else "left" for column in columns]
            rows = []
            for number, row in enumerate(self._cells(columns, html.escape)):
                tag = "td" if number else "th"
                cells = zip(sides, row, strict=True)
                rows.append("".join(f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in cells))
            parts.append(f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>")
        parts += [f"<p>{html.escape(note)}</p>" for note in self._notes()]
        # The class keeps a notebook from typesetting dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _cells(self, columns: Sequence[Column], escape: Callable[[str], str]) -> list[list[str]]:
        def cell(value: Any, style: str) -> str:
            if value is None or (style and math.isnan(value)):
                return "-"
            return format(value, style) if style else escape(_one_line(str(value)))

        body = [[cell(record[c.key], c.style) for c in columns] for record in self.records()]
        return [[escape(column.heading) for column in columns], *body]

    def _aligned(self, columns: Sequence[Column], escape: Callable[[str], str]) -> list[list[str]]:
        rows = self._cells(columns, escape)
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        specs = [f"{'>' if c.style else '<'}{w}" for c, w in zip(columns, widths, strict=True)]
        return [list(map(format, row, specs)) for row in rows]


def _one_line(text: str) -> str:
    """Without line breaks, or the control characters that a terminal would obey."""
    return "".join(symbol if symbol.isprintable() else " " for symbol in text)


def _markdown(text: str) -> str:
    # An underscore inside a word, as in active_set, has no meaning.
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _inert(text: str) -> str:
    text = _one_line(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _deliver(text: str, path: Destination) -> str:
    if path is not None:
        with replacing(path) as stream:
            stream.write(text.encode())
    return text
