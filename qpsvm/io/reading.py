"""Read a data file of any supported format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from qpsvm.io import targets, unpacking
from qpsvm.io.dataset import Dataset, Layout, Task
from qpsvm.io.grid import find_grid
from qpsvm.io.libsvm_text import is_libsvm, read_libsvm
from qpsvm.io.limits import DataError
from qpsvm.io.tables import Choices, read_table, read_table_like

_FORMATS = {"\t": "TSV", " ": "space-separated"}


def read_data(
    path: str | os.PathLike[str],
    target: str | int | Literal[False] | None = None,
    *,
    task: Task | None = None,
    text: Sequence[str | int] = (),
    drop: Sequence[str | int] = (),
    keep: Sequence[str | int] = (),
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    first_index: int | None = None,
    like: Layout | None = None,
) -> Dataset:
    """Read CSV, TSV, space-separated text, xlsx or LIBSVM text, plain or compressed.

    The content decides the format, not the file's name. Columns are given by name, or by
    number from 1.

    Parameters
    ----------
    target : the column to predict. None means the last, and False that there is none.
    task : "classification" or "regression". None leaves it to `infer_task`.
    text : columns to read as categories exactly as written, whatever they look like.
    drop : columns to leave out.
    keep : columns to use although they look like row numbers or identifiers.
    header : whether a table has a row of names. None decides from the content.
    sheet : the sheet of a workbook. None means the first that holds a table.
    encoding : the encoding of a text file. None detects it.
    first_index : the index of the first feature in LIBSVM text, 0 or 1. None infers it.
    like : the `layout` of a training file. The result then has its features in its order,
        followed by any LIBSVM indices that are new, and a target only if this file has one.
        It takes the place of `target`, `task`, `text`, `drop` and `keep`, which are refused.

    Returns
    -------
    A `Dataset` with features of shape (n, d) and a target of shape (n,).

    Raises
    ------
    DataError : a ValueError that gives the file, the place in it, the cause and the remedy.
    """
    if task not in (None, *get_args(Task)):
        raise ValueError(f"task must be 'classification' or 'regression', not {task!r}.")
    if first_index not in (None, 0, 1):
        raise ValueError(f"first_index must be 0 or 1, not {first_index!r}.")
    if like and (target is not None or task or text or drop or keep):
        raise ValueError("The training file decides target, task, text, drop and keep. Omit them.")
    text, drop, keep = (
        [names] if isinstance(names, str) else names for names in (text, drop, keep)
    )
    notes: list[str] = []
    try:
        head = None if encoding else unpacking.head_of_large_text(Path(path))
        on_disk = head is not None and not is_libsvm(head)
        data = head if head and on_disk else unpacking.unpack(Path(path), notes)
        if is_workbook := unpacking.is_workbook(data):
            _refuse("a workbook", encoding=encoding)
            data = unpacking.sheet_as_tsv(data, sheet, notes)
        else:
            _refuse("not a workbook", sheet=sheet)
            data = unpacking.as_utf8(data, "utf-8" if on_disk else encoding, notes)
        if not data or data.isspace():
            raise DataError("is empty. Check that it was saved in full.")

        if not is_workbook and is_libsvm(data):
            if text or drop or keep or not (target is None or target is False):
                raise DataError(
                    "is LIBSVM text, where the target comes first and columns cannot be chosen. "
                    "Leave out the options that name columns."
                )
            _refuse("LIBSVM text", header=header or None)
            dataset, spellings = read_libsvm(data, like, first_index, notes)
            if target is False:
                dataset = replace(dataset, target=None, layout=replace(dataset.layout, target=None))
        else:
            _refuse("a table", first_index=first_index)
            known = like.feature_names if like and like.has_header else []
            grid = find_grid(data, "\t" if is_workbook else None, header, known, notes)
            kind = "xlsx" if is_workbook else _FORMATS.get(grid.separator, "CSV")
            source = Path(path).absolute() if on_disk else data
            if like:
                dataset, spellings = read_table_like(source, grid, like, kind, notes), {}
            else:
                choices = Choices(target, text, drop, keep)
                dataset, spellings = read_table(source, grid, choices, kind, notes)

        if dataset.target is None:
            return dataset
        layout = like or targets.with_task(dataset.layout, dataset.target, spellings, task)
        return replace(
            dataset, target=targets.for_estimators(dataset.target, layout), layout=layout
        )
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__


def _refuse(kind: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise DataError(f"is {kind}, and so has no {name.replace('_', ' ')}. Leave that out.")
