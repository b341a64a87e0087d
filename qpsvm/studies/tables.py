"""A table of results, exported through pandas. Users' text always stays text."""

from __future__ import annotations

import html
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from qpsvm.atomic import replacing
from qpsvm.display import plain, spreadsheet_safe

Destination: TypeAlias = str | PathLike[str] | None

# pandas' own escape leaves out the last two lines.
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
        return pd.DataFrame(self.records())

    def to_csv(self, path: Destination = None) -> str:
        """`records()` as CSV. Text that a spreadsheet would run as a formula starts with '."""
        safe = [
            {key: spreadsheet_safe(plain(v)) if isinstance(v, str) else v for key, v in r.items()}
            for r in self.records()
        ]
        frame = pd.DataFrame(safe, dtype=object)  # Counts stay whole beside a missing one.
        return _deliver(frame.to_csv(index=False, lineterminator="\n"), path)

    def to_text(self, path: Destination = None, details: bool = True) -> str:
        """Aligned columns, with the title and the notes. `details=False` keeps the main ones."""
        frames = [self._cells(columns) for columns in self._panels(details)]
        tables = [f.to_string(index=False, col_space=[len(name) + 1 for name in f]) for f in frames]
        notes = "\n".join(map(plain, self._notes()))
        text = "\n\n".join([plain(self._title()), *map(textwrap.dedent, tables), notes])
        return _deliver(re.sub(r" +\n", "\n", text.rstrip() + "\n"), path)

    def to_markdown(self, path: Destination = None, details: bool = False) -> str:
        """A pipe table and its notes. `details=True` shows every column."""
        frame = self._cells(columns := self._columns(details), _markdown)
        rule = [
            (":" * bool(c.style)).rjust(len(name), "-")
            for c, name in zip(columns, frame, strict=True)
        ]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (frame, rule, *frame.to_numpy()))
        notes = [_markdown(plain(note)) for note in self._notes()]
        return _deliver("\n\n".join([table, *notes]) + "\n", path)

    def to_latex(self, path: Destination = None, details: bool = False) -> str:
        """A booktabs `tabular`, with the notes as comments. With `details` there may be several."""
        tables = []
        for columns in self._panels(details):
            layout = "".join("r" if column.style else "l" for column in columns)
            styler = self._cells(columns, _latex).style.hide()
            tables.append(styler.to_latex(column_format=layout, hrules=True))
        notes = [f"% {_latex(plain(note))}\n" for note in self._notes()]
        return _deliver("\n\\medskip\n".join(tables) + "".join(notes), path)

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _repr_html_(self) -> str:
        title, *notes = (f"<p>{html.escape(text)}</p>" for text in (self._title(), *self._notes()))
        frames = (self._cells(columns).rename(columns=str.strip) for columns in self._panels(True))
        parts = title, *(frame.to_html(index=False, border=0) for frame in frames), *notes
        # The class keeps a notebook from typesetting dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _cells(self, columns: Sequence[Column], escape: Callable[[str], str] = str) -> Any:
        """A DataFrame of the text to show, padded so that numbers align right and words left."""
        records, table = self.records(), {}
        for key, heading, style in columns:
            values = [record[key] for record in records]
            cells = ["-" if pd.isna(v) else format(v, style) for v in values]
            cells = [escape(plain(cell)) for cell in (heading, *cells)]
            pad, width = str.rjust if style else str.ljust, max(3, *map(len, cells))
            table[pad(cells[0], width)] = [pad(cell, width) for cell in cells[1:]]
        return pd.DataFrame(table)


def _latex(text: str) -> str:
    return text.translate(_LATEX)


def _markdown(text: str) -> str:
    # An underscore inside a word, as in active_set, has no meaning.
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _deliver(text: str, path: Destination) -> str:
    if path is not None:
        with replacing(path) as stream:
            stream.write(text.encode())
    return text
