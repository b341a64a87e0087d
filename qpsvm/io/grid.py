"""Where the table is in a text file: its separator, its header and its first row of data.

All of that is decided from the first rows. pandas then reads the whole file once.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from qpsvm.io import limits
from qpsvm.io.cells import clean, decimal_mark, fold, is_missing, is_number
from qpsvm.io.limits import DataError

Row = list[str]

_SEPARATORS = "\t;|, "  # in order of preference; a space stands for any run of white space
_SAMPLE_LINES, _SAMPLE_BYTES = 100, 1 << 16
_BADLY_SPLIT = re.compile(r'[\t;,"]|^\d+ +\S')
# A comment sign before the header, or a byte-order mark that another encoding turned into "?".
_HEADER_PREFIX = re.compile(r"^(# *(?=[^,;\t|])|\?(?=[^\x00-\x7f]))")
_TARGET_NAMES = {"class", "label", "target"}


@dataclass(frozen=True)
class Grid:
    """The shape of a table in a text file."""

    separator: str
    decimal: str
    #: Whether spaces follow the separator.
    padded: bool
    #: The positions of the fields that hold anything. `header` and `sample` have only those.
    used: list[int]
    header: Row | None
    sample: list[Row]
    #: The most fields in a sampled row, empty ones too.
    n_fields: int
    #: The row number, from 1, and the byte at which the data start.
    first_row: int
    offset: int

    def read(self, data: bytes | Path, as_written: Collection[int]) -> Any:
        """All data as a DataFrame with columns 0, 1, ..., indexed by row number in the file.

        The columns in `as_written` keep their cells as strings. Blank rows are left out.
        """
        source: Path | io.BytesIO
        if isinstance(data, Path):
            source, skipped = data, self.first_row - 1
        else:
            source, skipped = io.BytesIO(data), 0
            source.seek(self.offset)
        line_to_row = self.first_row - skipped  # pandas counts the rows that it skips
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    source,
                    compression=None,
                    skiprows=skipped,
                    sep=r"\s+" if self.separator == " " else self.separator,
                    decimal=self.decimal,
                    names=range(self.n_fields),
                    dtype={self.used[column]: object for column in as_written} or None,
                    keep_default_na=False,
                    na_values=[""],
                    skipinitialspace=self.padded,  # slows pandas by a third
                    skip_blank_lines=False,  # so that rows keep their numbers
                )
        except (pd.errors.ParserError, OverflowError) as error:
            if found := re.search(r"fields in line (\d+)", str(error)):
                raise _too_long(line_to_row + int(found[1]) - 1, len(self.used)) from error
            found = re.search(r"starting at row (\d+)", str(error))
            raise _open_quote(line_to_row + int(found[1]) if found else self.first_row) from error
        frame.index += self.first_row
        if len(self.used) < self.n_fields:
            stray = frame.drop(columns=self.used).notna().any(axis=1)
            if stray.any():
                raise _too_long(stray.idxmax(), len(self.used))
            frame = frame[self.used].set_axis(range(len(self.used)), axis=1)
        if not frame.iloc[:, -1].hasnans:
            return frame
        suspects = frame[frame.iloc[:, 1:].isna().all(axis=1)].iloc[:, 0]
        return frame.drop(suspects.index[suspects.isna() | suspects.astype(str).str.isspace()])


def find_grid(
    data: bytes,
    separator: str | None,
    header: bool | None,
    known_names: Collection[str],
    notes: list[str],
) -> Grid:
    """Find the table in UTF-8 text. A row that holds `known_names` is taken for its header."""
    lines = _first_lines(data)
    texts = [_HEADER_PREFIX.sub("", line.decode()) for line in lines]
    if declared := re.fullmatch(r'"?sep=([\t;|, ])"?\s*', texts[0]):  # Excel's convention
        separator, texts[0] = declared[1], "\n"
    separator = separator or max(_SEPARATORS, key=lambda option: _fitness(texts, option))
    rows, line_numbers = _split(texts, separator)
    if not any(map(any, rows)):
        raise DataError("holds no data. Check that it was saved in full.")
    if max(map(len, rows)) > limits.MAX_COLUMNS:
        raise DataError(
            f"has over {limits.MAX_COLUMNS:,} columns, which is the limit. Use LIBSVM text."
        )

    top, has_header = _find_top(rows, header, {fold(name) for name in known_names})
    start = top + has_header
    body = [row for row in rows[start:] if any(row)]
    if not body:
        raise DataError("has a header but no rows of data. Check that it was saved in full.")
    if skipped := sum(map(any, rows[:top])):
        notes.append(f"{skipped} title row{'s' * (skipped > 1)} skipped")
    names = rows[top] if has_header else []
    width = _usual_width(body)
    if len(names) == width - 1 and _numbered_from_one(body):
        names = ["", *names]  # R leaves the column of row numbers out of the header
    if names and width > len(names) and all(row[-1] for row in body):
        raise _too_long(start + 1, len(names))
    if separator == " " and len(names) > width:
        raise DataError(
            f"row {top + 1} has {len(names)} names for {width} columns. "
            "Put quotes round names that contain spaces."
        )
    width = max(width, len(names))
    names, *body = [row + [""] * (width - len(row)) for row in [names, *body]]
    used = [i for i in range(width) if names[i] or any(row[i] for row in body)]
    if not used:
        raise _too_long(start + 1, width)

    sample = [[row[i] for i in used] for row in body]
    cells = [cell for row in sample for cell in row]
    only_commas = separator == ";" and not any("." in cell for cell in cells if is_number(cell))
    doubtful = "," if only_commas and any("," in cell for cell in cells) else "."
    return Grid(
        separator=separator,
        decimal=decimal_mark(cells) or doubtful,
        padded=any(separator + " " in text for text in texts),
        used=used,
        header=[names[i] for i in used] if has_header else None,
        sample=sample,
        n_fields=max(map(len, body)),
        first_row=start + 1,
        offset=sum(map(len, lines[: line_numbers[start]])),
    )


def _first_lines(data: bytes) -> list[bytes]:
    lines: list[bytes] = []
    size = filled = 0
    for line in io.BytesIO(data):
        lines.append(line)
        if line.strip(b"\r\n\t;, "):
            size, filled = size + len(line), filled + 1
        if filled == _SAMPLE_LINES or (size > _SAMPLE_BYTES and filled >= 10):
            break
    return lines


def _split(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """The rows, and the line on which each starts: a quoted cell may hold line breaks."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" \r\n") for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append([clean(cell) for cell in row])
            starts.append(reader.line_num)
    except csv.Error:  # an enormous cell, as a wrong separator makes of a long line
        pass
    return rows, starts


def _usual_width(rows: list[Row]) -> int:
    """The commonest number of fields in the lower rows, which are not titles."""
    counts = Counter(map(len, rows[len(rows) // 3 :]))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fitness(lines: list[str], separator: str) -> tuple[int, bool, float]:
    """Rank a separator: by the rows that it splits evenly and fully, then by numbers found."""
    rows = [row for row in _split(lines, separator)[0] if any(row)]
    width = _usual_width(rows)
    if width < 2:
        return -1, False, 0.0
    even = [row for row in rows if len(row) == width]
    tidy = sum(
        all(is_number(cell) or not _BADLY_SPLIT.search(cell) for cell in row) for row in even
    )
    return tidy, separator != " ", sum(map(is_number, even[-1])) / width


def _find_top(rows: list[Row], header: bool | None, known: set[str]) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    filled = {i: row for i, row in enumerate(rows) if any(row)}
    lower = list(filled.values())[len(filled) // 2 :]
    width = _usual_width(lower)
    votes = Counter(j for row in lower for j, cell in enumerate(row) if is_number(cell))
    numeric = {j for j, count in votes.items() if 2 * count >= len(lower)}
    n_used = len({j for row in lower for j, cell in enumerate(row[:width]) if cell})

    def is_wide(row: Row) -> bool:
        return 2 * sum(map(bool, row)) > n_used

    def is_data(row: Row) -> bool:
        cells = [cell for j, cell in enumerate(row) if j in numeric and cell]
        numbers = sum(is_number(cell) or is_missing(cell) for cell in cells)
        is_full = is_wide(row) and len(row) >= n_used
        return 2 * numbers >= len(numeric) and (is_full or is_number(row[0]))

    first = next((i for i, row in filled.items() if is_data(row)), max(filled))
    if header is not False and known:
        matches = {i: len(known.intersection(map(fold, row))) for i, row in filled.items()}
        best = max((i for i in filled if i <= first), key=lambda i: matches[i])
        needed = len(known) if any(map(is_number, known)) else len(known) // 2 + 1
        if matches[best] >= needed:
            return best, True

    # Above the data stand titles and perhaps a header. The header is the first of the fullest
    # rows, so that what follows it is reported as bad data and never silently skipped.
    def fullness(i: int) -> tuple[int, bool]:
        stands_apart = i + 1 < first and not any(rows[i + 1])
        return -abs(sum(map(bool, rows[i][1:])) + bool(rows[i]) - n_used), not stands_apart

    above = [i for i, row in filled.items() if i < first and (is_wide(row) or not row[0])]
    below = [row for i, row in filled.items() if i > first]
    if header is False:
        return first, False
    if _is_header_like_data(rows[first], below, bool(numeric)) and not (known and not numeric):
        return first, True
    if above and numeric:
        best = max(above, key=fullness)
        if len(rows[best]) >= width or _numbered_from_one([rows[first], *below]):
            return best, True
        if not any(map(is_number, rows[best])) and len(rows[best]) > 1:
            raise DataError(
                f"row {best + 1} has {len(rows[best])} names for {width} columns. "
                "Name every column, or delete the row."
            )
    return first, bool(header)


def _is_header_like_data(row: Row, below: list[Row], has_numbers: bool) -> bool:
    """Recognise a header that has no word above a column of numbers to give it away."""
    columns = [{other[j] for other in below if j < len(other)} for j in range(len(row))]
    fresh = [cell for cell, column in zip(row, columns, strict=True) if cell not in column]
    if not has_numbers:
        return len(fresh) >= sum(map(bool, row))
    if len(below) >= 3 and _TARGET_NAMES.intersection(map(str.lower, fresh)):
        return True
    # Columns named by number: pandas' 0, 1, 2, or years or wavelengths beside a target's name.
    numbers = [float(cell.replace(",", ".")) for cell in row if is_number(cell)]
    steps = {round(after - before, 6) for before, after in pairwise(numbers)}
    if len(steps) != 1 or min(steps) <= 0:
        return False
    cells = list(zip(row, columns, strict=True))
    whole_over_fractions = any(
        cell.isdecimal() and column and all(re.search(r"[.,]\d", other) for other in column)
        for cell, column in cells
    )
    new_word_over_classes = any(
        cell and not is_number(cell) and cell not in column and 0 < len(column) <= len(below) / 2
        for cell, column in cells
    )
    from_zero = numbers[:3] == [0, 1, 2]
    if new_word_over_classes:
        return whole_over_fractions or len(numbers) >= 3 or numbers[0] >= 100
    return from_zero and whole_over_fractions


def _numbered_from_one(rows: list[Row]) -> bool:
    return all(row[0] == str(number) for number, row in enumerate(rows, start=1))


def _too_long(row: int, width: int) -> DataError:
    return DataError(
        f"row {row} has more than the table's {width} columns. Delete the extra cell, "
        "or put quotes round a cell that contains the separator."
    )


def _open_quote(row: int) -> DataError:
    return DataError(f"row {row} or one below it opens a quote and never closes it. Close it.")
