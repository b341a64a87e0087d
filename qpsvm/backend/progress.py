"""The progress bar that `verbose` shows."""

import math
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


class Bar:
    """Counts finished problems. A single one fills as log(violation) falls to log(tol).

    Without a `tol`, it shows `note` in place of the violation.
    """

    def __init__(self, title: str, problems: int, tol: float | None = None, note: str = "") -> None:
        self.problems, self.tol, self.note, self.worst, self.done = problems, tol, note, 0.0, 0
        columns = TextColumn(title), BarColumn(), TextColumn("{task.description}")
        self.progress = Progress(
            *columns,
            TimeElapsedColumn(),
            console=Console(stderr=True),
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.line = self.progress.add_task("", total=problems)

    def __enter__(self) -> Self:
        self.progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.progress.stop()

    def show(self, violation: float) -> None:
        if self.tol is None:
            return
        self.note = f"violation {violation:.1e} (tol {self.tol:g})"
        share = 0.0
        if self.problems == 1 and self.tol < violation < math.inf:
            self.worst = max(self.worst, violation)
            share = math.log(self.worst / violation) / math.log(self.worst / self.tol)
        self._draw(self.done + share)

    def advance(self) -> None:
        self.done += 1
        self._draw(self.done)

    def _draw(self, completed: float) -> None:
        count = f"{self.done}/{self.problems} problems, " if self.problems > 1 else ""
        self.progress.update(self.line, completed=completed, description=count + self.note)
