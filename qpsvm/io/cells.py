"""What the cells of a table mean: numbers, text, or a slip that the user must hear about."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.io.limits import DataError, quoted

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+|\.)?|[.,]\d+)([eE][-+]?\d+)?")
# 1,234 and 1.234: the mark may be a decimal one or may group thousands.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Meant as a number, though it cannot be read as one: 1,234.5  $12  15%  (3.5)  4-  2.5 kg
_DRESSED_NUMBER = re.compile(r"[-+($€£¥ ]*\d[\d.,' ]*[-)%$€£¥]?|[-+]?\d+([.,]\d+ ?| )[^\d\s]{1,4}")
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d+")
_MISSING = re.compile(r"|[-?.–—]+|n/?a|nan|null|none|missing|[-+]?inf(inity)?|#.+[!?a]", re.I)


def clean(cell: str) -> str:
    """A cell without the spaces around it, and with accents in their composed form."""
    return unicodedata.normalize("NFC", cell).strip()


def fold(text: str) -> str:
    """What is left of a name when case, letter width, spacing and a final period are ignored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Whether a cell is empty or stands for no usable value, like `?`, `NA` or `#DIV/0!`."""
    return bool(_MISSING.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells use beyond doubt, or None if none does."""
    certain = (cell for cell in cells if is_number(cell) and not _THOUSANDS.fullmatch(cell))
    marks = Counter(mark for cell in certain for mark in ".," if mark in cell)
    return marks.most_common(1)[0][0] if marks else None


def to_number(cell: str, decimal: str) -> float:
    """The value of a cell, or NaN if it is not a number with this decimal mark."""
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    other_mark = "," if decimal == "." else "."
    return float(cell.replace(",", ".")) if is_number(cell) and other_mark not in cell else math.nan


class Column:
    """A column that pandas did not find to be all finite numbers, examined by distinct cell."""

    def __init__(self, name: str, series: Any, decimal: str) -> None:
        self.name, self.rows = name, series.index
        self.codes, distinct = pd.factorize(series, use_na_sentinel=False)
        distinct = distinct.tolist()
        self.cells = ["" if cell != cell else clean(str(cell)) for cell in distinct]
        written = [cell for cell in distinct if isinstance(cell, str)]
        decimal = decimal_mark(map(clean, written)) or decimal
        # pandas works in chunks, and has already converted those that held only numbers.
        self.values = np.array(
            [
                to_number(cell, decimal if isinstance(raw, str) else ".")
                for cell, raw in zip(self.cells, distinct, strict=True)
            ]
        )

    def is_empty(self) -> bool:
        """Whether no cell holds a value."""
        return all(map(is_missing, self.cells))

    def is_text(self) -> bool:
        """Whether words outnumber numbers. Missing cells have no vote."""
        votes = [
            0 if is_missing(cell) else -1 if math.isfinite(value) or _means_number(cell) else 1
            for cell, value in zip(self.cells, self.values.tolist(), strict=True)
        ]
        return bool(np.array(votes)[self.codes].sum() > 0)

    def numbers(self) -> Any:
        """The column as float64, of shape (n,). Refuses the first cell that is not a number."""
        for code in np.flatnonzero(~np.isfinite(self.values))[:1]:
            cell = self.cells[code]
            if is_missing(cell):
                cause = f"{quoted(cell)} is not a finite number" if cell else "the cell is empty"
                raise self._error(code, f"{cause}. Fill in a number, or delete the row.")
            if _means_number(cell):
                raise self._error(
                    code,
                    f"{quoted(cell)} is not a plain finite number. Save it without units or "
                    "thousands marks, and with one kind of decimal mark throughout the file.",
                )
            raise self._error(
                code,
                f"{quoted(cell)} is not a number, unlike the rest of the column. "
                "Correct it, delete the row, or declare the column as text.",
            )
        return self.values[self.codes]

    def text(self) -> Any:
        """The column as a pandas Categorical of strings, of shape (n,)."""
        codes, categories = pd.factorize(np.array(self.cells, dtype=object))
        return pd.Categorical.from_codes(codes[self.codes], categories)

    def spellings(self) -> dict[float, str]:
        """How each number was first written."""
        return dict(zip(self.values[::-1].tolist(), self.cells[::-1], strict=True))

    def refuse_empty_cells(self) -> None:
        """Refuse a row without a label."""
        if "" in self.cells:
            raise self._error(
                self.cells.index(""),
                "the label is empty. Add it, delete the row, or name another column as the target.",
            )

    def refuse_near_duplicates(self) -> None:
        """Refuse `Good` beside `good`, which may be one value or two."""
        first: dict[str, str] = {}
        for code, cell in enumerate(self.cells):
            if len(cell) > 1 and (other := first.setdefault(fold(cell), cell)) != cell:
                raise self._error(
                    code,
                    f"{quoted(cell)} is nearly {quoted(other)} from an earlier row. Spell them "
                    "alike, or declare the column as text to keep them apart.",
                )

    def _error(self, code: Any, message: str) -> DataError:
        row = self.rows[np.argmax(self.codes == code)]
        return DataError(f"row {row}, column {quoted(self.name)}: {message}")


def _means_number(cell: str) -> bool:
    cell = unicodedata.normalize("NFKC", cell)  # no-break spaces between thousands
    return is_number(cell) or bool(_DRESSED_NUMBER.fullmatch(cell) and not _DOTTED_DATE.match(cell))
