"""What the terminal shows while a model trains, and the summary at the end.

Each fact is said once. What is known of the table comes before the first fit, while the user can
still stop and mend it. What the user cannot act on is left to the report.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from autostack.cli.terminal import command, err, out, say, show_json, text, warn
from autostack.errors import AutostackError, Notice
from autostack.formatting import count, duration, listed, number, shorten, size, span
from autostack.model.meta_learners import UNTOUCHED
from autostack.report import wording
from autostack.search.records import Checkpoint, Result, Setup
from autostack.table.dataset import Dataset
from autostack.tracking import Logged
from autostack.tracking.store.location import Location
from autostack.workflows import Outcome
from autostack.workflows.progress import FINISHING, Tally

# The kinds of notice that describe how the search works, and ask nothing of the user.
FOR_THE_REPORT = {"copies", "repeats"}
NAMES_IN_A_LINE = 8
# In a log, the first line of progress comes after this many seconds. The waits then double, up to
# the longest, so that a search of a minute prints two lines.
FIRST_LINE_SECONDS, LONGEST_WAIT_SECONDS = 20, 600
SUMMARY_SECONDS = 0.3  # the time that the search leaves for ranking the top columns
TOP_COLUMNS = 3
LEAST_IMPORTANCE = 0.05  # of the first column's, below which a column is not worth naming
# Beyond either of these, ranking the columns would take over a second.
MOST_COLUMNS_RANKED, SLOWEST_BATCH_MS = 200, 150


class SearchProgress(Tally):
    """Describes the table as it was understood, and then shows how far the search has come.

    A terminal gets a live bar. Any other stream gets plain lines, ever more rarely.
    """

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        self._next_line_at: float = FIRST_LINE_SECONDS
        columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=err, transient=True, refresh_per_second=4)
        self._task = self._bar.add_task("Fitting")
        self.said: list[Notice] = []  # before the first fit

    def planned(self, setups: Sequence[Setup]) -> None:
        super().planned(setups)
        for setup in setups:
            self._describe(setup, with_columns=setup is setups[-1])

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        super().started(setup, resumed)
        if not self.targets:
            self._describe(setup, with_columns=True)
        if resumed:
            self._started_at -= resumed.elapsed
            say(err, f"Resuming after {count(len(resumed.trials), 'trial')}.")
        if err.is_interactive:
            self._bar.start()

    def _describe(self, setup: Setup, with_columns: bool) -> None:
        problem = setup.problem
        say(err, text(wording.goal(problem), "bold"), f": {wording.task(problem)}.")
        say(err, wording.scoring(problem))
        if with_columns:
            _show_columns(problem.data)
        warn(notice for notice in _actionable(problem.data.notices) if notice not in self.said)
        self.said += problem.data.notices

    def tick(self, elapsed: float) -> None:
        status = text(self.status(elapsed)).plain
        self._bar.update(self._task, completed=self.percent_done(elapsed), description=status)
        if not err.is_interactive and elapsed >= self._next_line_at:
            self._next_line_at = elapsed + min(elapsed, LONGEST_WAIT_SECONDS)
            say(err, status)

    def finishing(self) -> None:
        self._bar.update(self._task, total=None, description=FINISHING)

    def seconds_needed(self) -> float:
        return SUMMARY_SECONDS

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    @property
    def seconds(self) -> float:
        """Return the seconds since the command began, plus those of a search that it resumed."""
        return time.monotonic() - self._started_at


def _show_columns(data: Dataset) -> None:
    """Print a line for each kind of column. A notice speaks for a column that it leaves out."""
    explained = {notice.column for notice in data.notices if notice.kind == "identifier"}
    by_kind = defaultdict(list)
    for column in data.encoder.columns_:
        if column.kind != "target" and (column.used or column.name not in explained):
            by_kind[wording.read_as(column)].append(shorten(column.name, 40))
    for kind, names in by_kind.items():
        _show_fact(err, kind, listed(names, NAMES_IN_A_LINE))


def _actionable(notices: Iterable[Notice]) -> list[Notice]:
    return [notice for notice in notices if notice.kind not in FOR_THE_REPORT]


def _show_fact(console: Console, label: str, value: str) -> None:
    say(console, text(f"  {label:<13} ", "cyan"), value)


def summarise(
    outcome: Outcome, progress: SearchProgress, tracking_uri: str | None, as_json: bool
) -> None:
    """Print the summary of a search. It moves to stderr when stdout is for JSON."""
    results, logged = outcome.results, outcome.logged
    assert logged is not None  # the commands always track
    console, objects = err if as_json else out, []
    console.print()
    for result in results:
        top_columns = _top_columns(result)
        _show_estimate(console, result, names_target=len(results) > 1)
        for label, value in _facts(result, top_columns):
            _show_fact(console, label, value)
        objects.append(_as_object(result, top_columns))
    if len(results) > 1:
        say(console, text(f"One model for the {len(results)} targets", "bold green"))
    for label, value in _facts_of_run(results, logged, progress.seconds):
        _show_fact(console, label, value)
    for position, step in enumerate(_next_steps(results[0], logged, tracking_uri)):
        _show_fact(console, "" if position else "Next", step)
    if as_json:
        found = objects[0] if len(results) == 1 else _joined(objects)
        show_json(found | _run_as_object(results[0].setup, logged, progress.seconds))


def _show_estimate(console: Console, result: Result, names_target: bool) -> None:
    """Print the estimate, and what bears on it that was not said before the search."""
    problem, estimate = result.setup.problem, result.estimate
    figure, said = f"{problem.metric.name} {number(estimate.value)}", problem.data.notices
    subject = f"Estimate for {problem.data.target!r}" if names_target else "Estimate"
    headline = text(f"{subject} on {wording.usual_rows(result)}: {figure}", "bold green")
    say(console, headline, f" (95% interval {span(estimate.interval)})")
    for other in result.other_estimates:
        say(console, text(other.describe(problem), "bold yellow"))
    # The warning itself went to stderr, which whoever quotes this figure may not see.
    leaks = [repr(notice.column) for notice in said if notice.severity == "alarm"]
    if leaks:
        doubt = f"Do not rely on it until you have checked {listed(leaks, 3)} for a leak."
        say(console, text(doubt, "bold red"))
    warn([notice for notice in _actionable(result.notices) if notice not in said], console)
    if result.setup.derived_from:
        say(console, wording.BORROWED_RECIPE)


def _top_columns(result: Result) -> list[str]:
    """Name the columns that move the predictions most, which exposes a leak that spans several."""
    is_wide = len(result.model.required_columns_) > MOST_COLUMNS_RANKED
    if is_wide or result.batch_ms > SLOWEST_BATCH_MS:
        return []
    try:
        importance = result.model.feature_importance()
    except AutostackError:  # the user's own code refuses made-up rows
        return []
    return list(importance[importance > LEAST_IMPORTANCE * importance.max()].index[:TOP_COLUMNS])


def _facts(result: Result, top_columns: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the labelled lines that describe one target's stack."""
    problem, test = result.setup.problem, result.test
    if test is not None:
        label = f"{test.source.capitalize()} score"
        yield label, f"{number(test.score)} ({wording.test_detail(test)})"
    yield "Members", wording.members(result.winner, result.shares, limit=6)
    if result.served.meta_learner != UNTOUCHED:
        yield "Meta-learner", wording.meta_learner(result.served, problem.task)
    if len(result.shares) > 1:
        yield "Stacking gain", wording.gain(result.estimate.versus_single, "the best single member")
    if top_columns:
        yield "Top columns", ", ".join(shorten(name, 40) for name in top_columns)
    if result.model.monotonic_:
        yield "Monotone", wording.promise(result.model.monotonic_, problem.task)
    if result.model.threshold is not None:
        positive, threshold = problem.task.positive_label, result.model.threshold
        yield "Threshold", f"predicts {positive!r} from a probability of {threshold:.3g}"


def _facts_of_run(
    results: Sequence[Result], logged: Logged, seconds: float
) -> Iterator[tuple[str, str]]:
    """Yield the labelled lines that describe the model of all targets, and its run."""
    name = results[0].setup.name
    speed = f"{number(sum(result.latency_ms for result in results), 2)} ms for one row"
    yield "Model", f"{name}, {size(logged.model_bytes)}, {speed}. {logged.champion_note}"
    work = wording.effort([trial for result in results for trial in result.trials])
    promoted = [result.setup.options.promoted_trial for result in results]
    if any(promoted):
        work = ", ".join(f"trial {trial.number}" for trial in promoted if trial)
    stops = [result.stopped_by for result in results]
    stop = wording.STOPS.get("interrupt" if "interrupt" in stops else stops[-1], "")
    yield "Run", f"{logged.run_id}: {work} in {duration(seconds)}{stop}"


def _next_steps(result: Result, logged: Logged, tracking_uri: str | None) -> list[str]:
    """Write the commands that use this model."""
    store, model = {}, {}
    if tracking_uri:
        store = {"tracking_uri": Location.of(tracking_uri).redact(tracking_uri)}
    if not logged.champion:
        model = {"name": result.setup.name, "version": logged.version}
    arguments = ", ".join(f"{key}={value!r}" for key, value in (model | store).items())
    predict = command("predict", "FILE", out="predictions.csv", **model, **store)
    return [
        command("report", **model, **store),
        command("ui", **store),
        f"{predict}  # FILE has your new rows",
        f"autostack.load_best({arguments}).predict(rows)  # in Python",
    ]


def _run_as_object(setup: Setup, logged: Logged, seconds: float) -> dict[str, Any]:
    """Build what `--json` prints of the run. The help of `autostack search` describes its keys."""
    return {
        "name": setup.name,
        "run_id": logged.run_id,
        "model_uri": logged.model_uri,
        "version": logged.version,
        "champion": logged.champion,
        "champion_note": logged.champion_note,
        "model_bytes": logged.model_bytes,
        "seconds": seconds,
    }


def _joined(objects: list[dict[str, Any]]) -> dict[str, Any]:
    """Gather the objects of several targets, with their estimates by name."""
    return {
        "target": [one["target"] for one in objects],
        "estimate": {one["target"]: one["estimate"] for one in objects},
        "interval": {one["target"]: one["interval"] for one in objects},
        "targets": objects,
    }


def _as_object(result: Result, top_columns: list[str]) -> dict[str, Any]:
    """Build what `--json` prints of one target's search."""
    problem, winner = result.setup.problem, result.winner
    tested = {result.test.source: asdict(result.test)} if result.test else {}
    return {
        "task": problem.task.kind,
        "target": problem.data.target,
        "positive": problem.task.positive_label,
        "threshold": result.model.threshold,
        "monotonic": result.model.monotonic_ or None,
        "metric": problem.metric.name,
        "quantiles": problem.objective.quantiles or None,
        "rows": len(problem.data.y),
        "trials": len(result.trials),
        "failed_trials": wording.failures(result.trials),
        "stopped_by": result.stopped_by,
        "selection_score": winner.score,
        "estimate": result.estimate.value,
        "interval": result.estimate.interval,
        "other_estimates": [asdict(other) for other in result.other_estimates],
        "top_columns": top_columns,
        "best_single": dict(zip(("member", "score"), result.best_single, strict=True)),
        "versus_single": asdict(result.estimate.versus_single),
        "versus_average": asdict(result.estimate.versus_average),
        "holdout": tested.get("holdout"),
        "test": tested.get("test"),
        "stack": {
            "trial": winner.number,
            **winner.candidate.to_dict(),
            "weights": result.shares,
            "dropped_members": wording.dropped(winner, result.shares),
        },
        "latency_ms": result.latency_ms,
        "batch_ms": result.batch_ms,
        "busy_share": result.busy_share,
        "warnings": [asdict(notice) | {"severity": notice.severity} for notice in result.notices],
    }
