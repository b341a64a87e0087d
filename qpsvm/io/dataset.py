"""What reading a data file returns, and the part of it that a model must remember."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class Layout:
    """How a training file was laid out, so that a prediction file can be read to match.

    `dataclasses.asdict(layout)` is plain JSON, and `Layout(**that)` restores it.
    """

    n_features: int
    #: The LIBSVM index of the first feature: 0 or 1. None for a model fitted on an array.
    first_index: int | None = 1
    #: Every column of a table in file order, target and dropped ones too. Empty for LIBSVM text.
    columns: list[str] = field(default_factory=list)
    has_header: bool = False
    #: The target's column in a table; "label" in LIBSVM text; None without a target.
    target: str | None = None
    #: The columns that hold text, the target among them if it does.
    text: list[str] = field(default_factory=list)
    #: The columns that are not used, each with the reason.
    dropped: dict[str, str] = field(default_factory=dict)
    task: Task | None = None
    #: The classes in sorted order, spelled as in the file: "+1", "2.000000", "good".
    labels: list[str] = field(default_factory=list)
    #: The number that each label stands for. Empty when the labels are text.
    label_values: list[float] = field(default_factory=list)

    @property
    def feature_names(self) -> list[str]:
        """The columns of a table that are features, in order."""
        return [name for name in self.columns if name != self.target and name not in self.dropped]

    def orders(self, columns: list[str], width: int) -> list[list[str]]:
        """What `width` columns can be: all of these, or without the target or the dropped ones."""
        omissions = [(), (self.target,), (*self.dropped,), (self.target, *self.dropped)]
        options = dict.fromkeys(tuple(c for c in columns if c not in out) for out in omissions)
        return [list(names) for names in options if len(names) == width]

    def spell(self, predictions: ArrayLike) -> list[str]:
        """Write predictions of shape (n,) as the training file wrote its labels."""
        spelling = dict(zip(self.label_values, self.labels, strict=False))
        return [spelling.get(value, str(value)) for value in np.asarray(predictions).tolist()]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The contents of a data file, and a record of how it was understood."""

    #: Shape (n, d). From a table, a DataFrame of float64 and categorical columns, indexed by
    #: row number in the file. From LIBSVM text, a float64 CSR array.
    features: Any
    #: Shape (n,): int64 or str for classification, float64 for regression. None if there is none.
    target: NDArray[Any] | None
    #: For each column of `features`, its name in a table or its index in LIBSVM text.
    #: An index 0 that training lacked counts as the one after the highest.
    columns: Sequence[str] | Sequence[int]
    #: The file's own layout, or the training file's if it was read to match one.
    layout: Layout
    #: "CSV", "TSV", "space-separated", "xlsx" or "LIBSVM".
    format: str
    #: What else was noticed, as short phrases: compression, encoding, rows skipped and so on.
    notes: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        """The number of data rows."""
        return int(self.features.shape[0])

    def summary(self) -> dict[str, Any]:
        """What was understood, as plain JSON."""
        return {
            "format": self.format,
            "rows": self.n_rows,
            "features": len(self.columns),
            "target": None if self.target is None else self.layout.target,
            "task": self.layout.task,
            "classes": self.layout.labels,
            "text_columns": [name for name in self.layout.text if name != self.layout.target],
            "dropped_columns": self.layout.dropped,
            "notes": self.notes,
        }
