"""The progress bar that `verbose` shows."""

import math

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from qpsvm.qp.run import Step


class Bar:
    """Counts finished problems. A single one fills as log(violation) falls to log(tol)."""

    def __init__(self, title: str, problems: int, tol: float) -> None:
        self.problems, self.tol, self.worst, self.done = problems, tol, tol, 0
        columns = TextColumn(title), BarColumn(), TextColumn("{task.description}")
        self.progress = Progress(
            *columns,
            TimeElapsedColumn(),
            console=Console(stderr=True),
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.line, self.state = self.progress.add_task("", total=problems), ""
        self.progress.start()

    def show(self, step: Step) -> None:
        self.state = f"violation {step.violation:.1e} (tol {self.tol:g})"
        share = 0.0
        if self.problems == 1 and self.tol < step.violation < math.inf:
            self.worst = max(self.worst, step.violation)
            share = math.log(self.worst / step.violation) / math.log(self.worst / self.tol)
        self._draw(self.done + share)

    def advance(self) -> None:
        self.done += 1
        self._draw(self.done)

    def close(self) -> None:
        self.progress.stop()

    def _draw(self, completed: float) -> None:
        count = f"{self.done}/{self.problems} problems, " if self.problems > 1 else ""
        self.progress.update(self.line, completed=completed, description=count + self.state)
