"""What a spreadsheet holds beside its data: ids, dates, totals and footnotes."""

import re
from typing import Any

import numpy as np

from qpsvm.io.cells import fold, is_number

_ROW_NUMBER_NAME = re.compile(r"id|idx|index|no|nr|#|row|row.?names?|unnamed: 0|编号|序号")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[Dd]|.*(编号|序号)")  # sample_id, PassengerId
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T]\d\d?:.+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|合计|总计")
_AVERAGE = re.compile(r"(average|avg|mean|mittelwert|平均值?):?")
_FEWEST_IDENTIFIERS = 10
_MOST_FOOTERS = 20


def names_row_numbers(title: str) -> bool:
    """Whether a first column with this title numbers the rows."""
    return bool(_ROW_NUMBER_NAME.fullmatch(fold(title)))


def are_row_numbers(values: Any, title: str | None, leads: bool) -> bool:
    """Whether a column is distinct integers named like an id, or `leads` and counts the rows."""
    if title is not None and (
        _ID_NAME.fullmatch(title) or (leads and (not title or names_row_numbers(title)))
    ):
        return bool(np.all(values == np.round(values))) and len(np.unique(values)) == len(values)
    if not leads or len(values) < 3:
        return False
    ordered = np.sort(values) if len(values) >= _FEWEST_IDENTIFIERS else values
    return bool(ordered[0] in (0, 1) and np.all(np.diff(ordered) == 1))


def why_useless(text: Any) -> str | None:
    """Why a Categorical's values will not recur in new data, or None if they may."""
    if len(text.categories) < _FEWEST_IDENTIFIERS:
        return None
    if all(not cell or _DATE.fullmatch(cell) for cell in text.categories):
        return "dates"
    return "different text in every row" if len(text.categories) == len(text) else None


def without_footer(frame: Any, notes: list[str]) -> Any:
    """The table without the notes, totals and averages below its data."""
    for _ in range(min(_MOST_FOOTERS, len(frame) - 2)):
        if not (kind := _footer_kind(frame)):
            break
        notes.append(f"{kind} in row {frame.index[-1]} skipped")
        frame = frame.iloc[:-1]
    return frame


def _footer_kind(frame: Any) -> str | None:
    """What the last row is, if it is not data. The index holds row numbers in the file."""
    last = frame.iloc[-1]
    words = {j: fold(c) for j, c in enumerate(last) if isinstance(c, str) and not is_number(c)}

    def is_alone(j: int) -> bool:  # Otherwise the word is a category.
        return bool((frame.iloc[:, j] == last.iloc[j]).sum() == 1)

    if _TOTAL.fullmatch(words.get(0, "")) and is_alone(0):
        return "totals"
    if any(_AVERAGE.fullmatch(word) and is_alone(j) for j, word in words.items()):
        return "averages" if _holds_means(frame) else None
    if 0 not in words or len(last) < 3 or last.iloc[1:].notna().any():
        return None
    last_full = frame.iloc[:, 1:].last_valid_index()
    stands_apart = last_full is not None and last_full + 1 not in frame.index
    return "note" if stands_apart else None


def _holds_means(frame: Any) -> bool:
    """Whether the last row is the rounded means of the others, and not one of class "average"."""
    numbers = frame.select_dtypes("number")
    numbers = numbers.loc[:, numbers.iloc[-1].notna()].to_numpy(np.float64)
    roundings = [numbers[:-1].mean(axis=0).round(digits) for digits in range(10)]
    matches = np.isclose(roundings, numbers[-1], rtol=1e-9, atol=0).any(axis=0)
    return bool(len(frame) > _FEWEST_IDENTIFIERS and matches.size and matches.all())
