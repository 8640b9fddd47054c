"""What the terminal shows while a search runs."""

import time
from collections import Counter

from rich.progress import BarColumn, Progress, TextColumn

from autostack.cli.terminal import err, say, show_table, text, warn
from autostack.errors import Notice
from autostack.report import wording
from autostack.search.records import Checkpoint, Listener, Setup, Trial
from autostack.table.dataset import Dataset

MAX_COLUMNS_SHOWN = 30


class SearchProgress(Listener):
    """The data as it was understood, then a live bar; off a terminal, ever rarer plain lines."""

    def __init__(self, started_at: float) -> None:
        self.started_at = started_at
        self.shown: list[Notice] = []
        self._trials = 0
        self._failed = 0
        self._best: float | None = None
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
        self._setup = setup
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
            for trial in resumed.trials:
                self._count(trial)
        err.print()
        if err.is_interactive:
            self._bar.start()

    def trial_ended(self, trial: Trial) -> None:
        self._count(trial)

    def _count(self, trial: Trial) -> None:
        self._trials += 1
        self._failed += wording.failures([trial])
        if trial.leads:
            self._best = trial.score

    def tick(self, elapsed: float) -> None:
        seconds, trials = self._setup.seconds, self._setup.trials
        done = max(elapsed / seconds if seconds else 0, self._trials / trials if trials else 0)
        self._bar.update(self._task, completed=100 * done, description=self._status(elapsed))
        if not err.is_interactive and self._trials and elapsed >= self._next_line_at:
            self._next_line_at = elapsed + min(max(5, elapsed / 3), 600)
            say(err, self._status(elapsed))

    def _status(self, elapsed: float) -> str:
        setup = self._setup
        limit = f" of {wording.duration(setup.seconds)}" if setup.seconds else ""
        status = f"{wording.duration(elapsed)}{limit}, "
        status += (
            f"{self._trials} of {setup.trials} trials"
            if setup.trials
            else wording.count(self._trials, "trial")
        )
        if self._failed:
            status += f" ({self._failed} failed)"
        if self._best is not None:
            status += f", best {setup.problem.metric.name} {wording.number(self._best)}"
        return text(status).plain

    def finishing(self) -> None:
        message = "Fitting and saving the final model"
        self._bar.update(self._task, total=None, description=message)
        if not err.is_interactive:
            say(err, message)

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
