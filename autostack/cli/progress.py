"""What the terminal shows while a search runs."""

import time
from collections import Counter

from rich.progress import BarColumn, Progress, TextColumn

from autostack.cli.terminal import err, say, say_used, show_table, text, warn
from autostack.errors import Notice
from autostack.report import wording
from autostack.search.records import Checkpoint, Setup
from autostack.table.dataset import Dataset
from autostack.tracking import StoredSearch
from autostack.workflows.progress import FINISHING, Tally

MAX_COLUMNS_SHOWN = 30
SUMMARY_SECONDS = 0.3  # mostly for its top columns


class SearchProgress(Tally):
    """The data as it was understood, then a live bar; off a terminal, ever rarer plain lines."""

    def __init__(self, started_at: float) -> None:
        self.started_at = started_at
        self.origin: StoredSearch | None = None  # what a refit or a promotion starts from
        self.shown: list[Notice] = []
        self._next_line_at = 0.0
        self._bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=err,
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("Fitting")

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        super().started(setup, resumed)
        if origin := self.origin:
            say_used(origin.name, origin.version, origin.target, origin.run_id)
        data = setup.problem.data
        _show_columns(data)
        err.print()
        say(err, text(wording.goal(setup.problem), "bold"))
        for line in wording.method(setup.problem):
            say(err, line)
        self.shown = list(data.notices)
        warn(self.shown)
        if resumed:
            self.started_at -= resumed.elapsed
            say(err, f"Resuming after {wording.count(len(resumed.trials), 'trial')}.")
        err.print()
        if err.is_interactive:
            self._bar.start()

    def tick(self, elapsed: float) -> None:
        status = text(self.status(elapsed)).plain
        self._bar.update(self._task, completed=self.percent_done(elapsed), description=status)
        if not err.is_interactive and self.trials and elapsed >= self._next_line_at:
            self._next_line_at = elapsed + min(max(5, elapsed / 3), 600)
            say(err, status)

    def finishing(self) -> None:
        self._bar.update(self._task, total=None, description=FINISHING)
        if not err.is_interactive:
            say(err, FINISHING)

    def seconds_needed(self) -> float:
        return SUMMARY_SECONDS

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    @property
    def seconds(self) -> float:
        """Since the command began, and before that in a search that it resumed."""
        return time.monotonic() - self.started_at


def _show_columns(data: Dataset) -> None:
    """Of a wide table, some columns of each kind, and a count of the rest."""
    columns = data.encoder.columns_
    per_kind = len(columns) if len(columns) <= MAX_COLUMNS_SHOWN else 6
    seen: Counter[str] = Counter()
    rows = []
    for column in columns:
        kind = wording.read_as(column)
        seen[kind] += 1
        if seen[kind] <= per_kind:
            cells = wording.shorten(column.name, 40), kind, wording.shorten(column.detail, 70)
            rows.append([text(cell, "" if column.used else "dim") for cell in cells])
    show_table(err, ["Column", "Read as", "Detail"], rows)
    if more := [f"{n - per_kind:,} {kind}" for kind, n in seen.items() if n > per_kind]:
        say(err, text(f"and more, which the report lists: {', '.join(more)}", "dim"))
