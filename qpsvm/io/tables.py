"""Which column of a table is what: the target, a number, text, or of no use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from qpsvm.io import clutter
from qpsvm.io.cells import Column, fold, is_number, to_number
from qpsvm.io.dataset import Dataset, Layout
from qpsvm.io.grid import Grid
from qpsvm.io.limits import DataError, listed, quoted


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns, each given by name or by number from 1."""

    target: str | int | Literal[False] | None = None
    text: Sequence[str | int] = ()
    drop: Sequence[str | int] = ()
    keep: Sequence[str | int] = ()


def read_table(
    data: bytes | Path, grid: Grid, choices: Choices, kind: str, notes: list[str]
) -> tuple[Dataset, dict[float, str]]:
    """Read a training table, and say how each numeric label was spelled."""
    names = _column_names(grid)
    target = None
    if choices.target is not False:
        target = names[-1] if choices.target is None else _find(choices.target, names)
    declared = {_find(name, names) for name in choices.text}
    kept = declared | {_find(name, names) for name in choices.keep}
    dropped = {_find(name, names): "as asked" for name in choices.drop}
    if target in dropped:
        raise DataError(f"column {quoted(target)} is the target. Name another before dropping it.")

    frame = _read_frame(data, grid, names, declared, notes)
    spellings: dict[float, str] = {}
    if target is not None and frame[target].dtype.kind in "iuf":
        # Numbers are read faster than text, and the first rows mostly show every label's spelling.
        labels = [row[names.index(target)] for row in reversed(grid.sample)]
        spellings = {to_number(label, grid.decimal): label for label in labels}
        repeats = len(spellings) < len(labels) / 2
        plain = len(spellings) > 1 and all(f"{x:.0f}" == label for x, label in spellings.items())
        if repeats and not plain and not spellings.keys() >= set(frame[target].unique()):
            frame = _read_frame(data, grid, names, declared | {target}, [])

    values: dict[str, Any] = {}
    text = []
    for name, series in frame.items():
        if name in dropped:
            continue
        if (numbers := _finite_numbers(series)) is not None:
            values[name] = numbers
            continue
        column = Column(name, series, grid.decimal)
        if name != target and not any(column.cells):
            dropped[name] = "empty"
        elif name in declared or column.is_text():
            values[name] = column.text()
            text.append(name)
            if name == target:
                column.refuse_empty_cells()
            if name not in declared:
                column.refuse_near_duplicates()
        else:
            values[name] = column.numbers()
            if name == target:
                spellings = column.spellings()

    features = [name for name in values if name != target]
    if not features:
        raise DataError(
            "has no feature columns. Give at least one beside the target, "
            "separated by commas, semicolons, tabs or spaces."
        )
    titles = dict(zip(names, grid.header or [], strict=False))
    if choices.target is None and names[-1] not in text:
        _refuse_id_as_target(names[-1], values[names[-1]], titles.get(names[-1]))
    for name in [name for name in features if name not in kept]:
        if name in text:
            reason = clutter.why_useless(values[name])
        else:
            leads = name == names[0] or (name == features[0] and names[0] in dropped)
            numbered = clutter.are_row_numbers(values[name], titles.get(name), leads)
            reason = "row numbers" if numbered else None
        if reason and len(values) - (target is not None) > 1:
            dropped[name] = reason
            del values[name]

    layout = Layout(
        n_features=len(values) - (target is not None),
        columns=names,
        has_header=grid.header is not None,
        target=target,
        text=[name for name in text if name not in dropped],
        dropped=dropped,
    )
    return _dataset(values, layout.feature_names, target, frame, layout, kind, notes), spellings


def read_table_like(
    data: bytes | Path, grid: Grid, like: Layout, kind: str, notes: list[str]
) -> Dataset:
    """Read a table whose columns must mean what they meant in training."""
    features = like.feature_names
    if like.has_header and grid.header is not None:
        names = _match_by_name(_column_names(grid), like)
    else:
        names, features = _match_by_position(grid, like)
    text = set(like.text)
    frame = _read_frame(data, grid, names, text, notes)
    values = {}
    for name in [*features, *({like.target} & set(names))]:
        if (numbers := _finite_numbers(frame[name])) is not None:
            values[name] = numbers
            continue
        column = Column(str(name), frame[name], grid.decimal)
        if name == like.target and not set(like.labels).intersection(column.cells):
            if column.is_empty():
                continue  # a column left blank for the answers
        elif name == like.target:
            column.refuse_empty_cells()
        if {cell.lower() for cell in column.cells} <= {"true", "false"}:  # pandas' 1 and 0
            column.values = np.array([float(cell.lower() == "true") for cell in column.cells])
        values[name] = column.text() if name in text else column.numbers()
    return _dataset(values, features, like.target, frame, like, kind, notes)


def _dataset(
    values: dict[Any, Any],
    features: list[str],
    target: str | None,
    frame: Any,
    layout: Layout,
    kind: str,
    notes: list[str],
) -> Dataset:
    table = pd.DataFrame({name: values[name] for name in features}, frame.index, copy=False)
    labels = np.array(values[target]) if target in values else None
    return Dataset(table, labels, features, layout, kind, notes)


def _read_frame(
    data: bytes | Path, grid: Grid, names: list[str], as_written: set[str], notes: list[str]
) -> Any:
    """Read every row. Columns with words in the sample stay as written, so `true` stays `true`."""
    wordy = [
        i
        for i, name in enumerate(names)
        if name in as_written or not all(is_number(row[i]) for row in grid.sample)
    ]
    frame = clutter.without_footer(grid.read(data, wordy).set_axis(names, axis=1), notes)
    if frame.empty:
        raise DataError("has no rows of data. Check that it was saved in full.")
    if grid.decimal == ",":
        notes.append("decimal commas")
    if grid.header is None:
        notes.append("no header")
    return frame


def _finite_numbers(series: Any) -> Any:
    """The column as float64 if pandas found it to be all finite numbers, else None."""
    if series.dtype.kind not in "iuf":
        return None
    numbers = series.to_numpy(np.float64)
    return numbers if np.isfinite(numbers).all() else None


def _column_names(grid: Grid) -> list[str]:
    """A distinct name for each column. One without a name is called by its number from 1."""
    seen: Counter[str] = Counter()
    names = []
    for number, title in enumerate(grid.header or [""] * len(grid.used), start=1):
        name = title or str(number)
        while seen[name]:
            seen[name] += 1
            name = f"{name} ({seen[name]})"
        seen[name] = 1
        names.append(name)
    return names


def _find(wanted: str | int, names: list[str]) -> str:
    if isinstance(wanted, str):
        for matches in ([wanted], [name for name in names if fold(name) == fold(wanted)]):
            if len(matches) == 1 and matches[0] in names:
                return matches[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise DataError(
        f"has no column {quoted(wanted)}. Give a number from 1 to {len(names)}, "
        f"or one of {listed(names)}."
    )


def _refuse_id_as_target(name: str, values: Any, title: str | None) -> None:
    if clutter.are_row_numbers(values, title, leads=False):
        raise DataError(
            f"the last column, {quoted(name)}, only numbers the rows. Name the target column."
        )


def _match_by_name(names: list[str], like: Layout) -> list[str]:
    """The file's names, spelled as in training where they differ only in case or spacing."""
    present, trained = set(names), set(like.columns)
    absent = {fold(name): name for name in like.columns if name not in present}
    names = [name if name in trained else absent.pop(fold(name), name) for name in names]
    present = set(names)
    if missing := [name for name in like.feature_names if name not in present]:
        raise DataError(
            f"lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, which the model "
            "was trained on. Add what is missing, or correct the header."
        )
    return names


def _match_by_position(grid: Grid, like: Layout) -> tuple[list[str], list[str]]:
    """Name the columns by their count: as in training, with or without target and dropped ones."""
    width = len(grid.used)
    features, columns = like.feature_names, like.columns
    if not columns and like.n_features <= width:  # trained on LIBSVM text
        features = [str(i + (like.first_index != 0)) for i in range(like.n_features)]
        columns = [*features, like.target] if like.target else features
    first = [row[0] for row in grid.sample]
    counts_up = len(first) > 1 and all(cell.isdecimal() and len(cell) < 19 for cell in first)
    counts_up = counts_up and bool(np.all(np.diff([int(cell) for cell in first]) == 1))

    fitting = like.orders(columns, width)
    if not fitting:
        raise DataError(
            f"has {width} columns, and the model was trained on {like.n_features} features. "
            "Give the columns in their training order, with or without the target."
        )
    names = fitting[0]
    numbered = like.dropped.get(names[0]) == "row numbers"
    if names != fitting[-1] and not (numbered and counts_up):
        raise DataError(
            f"its {width} columns could lack either the target or {listed([*like.dropped])}. "
            "Give both or neither, or use a header in both files."
        )
    is_new_id = grid.header and clutter.names_row_numbers(grid.header[0]) and not numbered
    if is_new_id and counts_up and width > len(features):
        raise DataError("starts with row numbers, which the training file lacked. Delete them.")
    return names, features
