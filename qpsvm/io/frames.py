"""Matching a DataFrame to the training table, although pandas has read its cells its own way.

`pandas.read_csv` keeps spaces, turns `NA`, `None` and blanks into NaN, `TRUE` and `true` into
True, and a column of digits into numbers.
"""

import math
import re
from collections import defaultdict
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.io.cells import clean, fold, to_number
from qpsvm.io.dataset import Layout
from qpsvm.io.limits import DataError, listed, quoted

# The default `na_values` that pandas documents.
_NAN = re.compile(r"|#N/A( N/A)?|#NA|-?1\.#(IND|QNAN)|-?(NaN|nan)|<NA>|N/?A|NULL|None|n/a|null")


def with_training_names(frame: Any, names: list[str], layout: Layout | None) -> Any:
    """The frame with its columns named as in training. `names` are those that it must have."""
    labels = [str(label) for label in frame.columns]
    if layout and not layout.has_header and not set(names) <= set(frame.columns):
        fitting = layout.orders(layout.columns, len(labels))
        if len(fitting) != 1:
            raise DataError(
                f"The training file had no header, and {len(labels)} columns do not show which "
                f"is which. Give all {len(layout.columns)} in order, or the {len(names)} features."
            )
        return frame.set_axis(fitting[0], axis=1)
    present = set(labels)
    absent = {fold(name): name for name in names if name not in present}
    for j, label in enumerate(labels if absent else ()):
        # pandas numbers unnamed columns from 0, and calls a second "a" "a.1".
        spelled = re.sub(r"^Unnamed: (\d+)$", lambda m: str(int(m[1]) + 1), label)
        repeated = re.sub(r"\.(\d+)$", lambda m: f" ({int(m[1]) + 1})", label)
        if label not in names:
            labels[j] = absent.pop(fold(spelled), "") or absent.pop(fold(repeated), label)
    if absent:
        raise DataError(f"The data lack {listed([*absent.values()])}. Give every training column.")
    return frame.set_axis(labels, axis=1)


def category_codes(column: Any, categories: list[str], from_file: bool = True) -> Any:
    """Each cell's position in `categories`, or -1, of shape (n,).

    `from_file` says that the categories are a file's text, and not `str` of a frame's values.
    """
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    exact = {name: code for code, name in enumerate(categories)}
    found = [exact.get(str(c), -1) if isinstance(c, str) or not from_file else -1 for c in distinct]
    meanings = defaultdict(list)
    for name in categories if -1 in found else ():
        for key in {clean(name), *_readings(clean(name))}:
            meanings[key].append(name)
    for i in [i for i, code in enumerate(found) if code < 0]:
        cell = distinct[i]
        if isinstance(cell, str):  # Its digits are as written, so "7" is not "007".
            options = meanings[clean(cell)] or meanings[_word(clean(cell))]
        elif len(options := meanings[_key(cell)]) > 1:
            raise DataError(
                f"In column {quoted(column.name)}, {cell} could be any of {listed(options)}, which "
                "training kept apart. Read the file with the model's first step, as "
                "model[0].read(path), or give pandas keep_default_na=False and dtype=str."
            )
        found[i] = exact[options[0]] if len(options) == 1 else -1
    return np.array(found, np.intp)[codes]


def _word(text: str) -> Any:
    """The key of the NaN or the truth value that pandas makes of this text, or else the text."""
    if _NAN.fullmatch(text):
        return _key(math.nan)
    return _key(text.lower() == "true") if text.lower() in ("true", "false") else text


def _readings(text: str) -> list[Any]:
    """The keys of the values that pandas can make of this text."""
    values: list[Any] = [x for mark in ".," if not math.isnan(x := to_number(text, mark))]
    if re.fullmatch(r"[-+]?\d{1,20}", text):
        values.append(int(text))
    elif re.fullmatch(r"[-+]?inf(inity)?", text, re.I):
        values.append(float(text))
    else:
        values += [int(x) for x in values if x.is_integer()]
    return [_word(text), *map(_key, values)]


def _key(value: Any) -> Any:
    if pd.isna(value):
        return ("missing",)
    if isinstance(value, bool | np.bool_):
        return "truth", bool(value)
    if isinstance(value, Integral):
        return "whole", int(value)
    # pandas may parse the last digit differently.
    return ("real", f"{float(value) + 0.0:.15g}") if isinstance(value, Real) else str(value)
