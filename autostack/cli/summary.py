"""The end of a search, for people and for programs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.console import Console

from autostack.cli.progress import SearchProgress
from autostack.cli.terminal import command, err, out, say, show_json, text, warn
from autostack.errors import Notice
from autostack.report import wording
from autostack.report.wording import number
from autostack.search.records import Result
from autostack.tracking import Logged
from autostack.tracking.store.location import Location
from autostack.workflows import Outcome

TOP_COLUMNS = 3
SLIGHT = 0.05  # of the first column's importance
# Beyond either of these, ranking the columns would take over a second.
MOST_COLUMNS_RANKED, SLOWEST_BATCH_MS = 200, 150


def summarise(
    outcome: Outcome, progress: SearchProgress, tracking_uri: str | None, as_json: bool
) -> None:
    """Print the summary. It moves to stderr when stdout is for JSON."""
    result, logged, console = outcome.result, outcome.logged, err if as_json else out
    assert logged is not None  # the commands always track
    top_columns = _top_columns(result)
    warn(n for n in result.notices if n not in progress.shown and not _is_repeated(n))
    console.print()
    _show_headline(console, result)
    console.print()
    for label, value in _facts(result, logged, top_columns, progress.seconds):
        say(console, text(f"  {label:<17}", "cyan"), value)
    console.print()
    _suggest(console, result, logged, tracking_uri)
    if as_json:
        show_json(as_object(result, logged, top_columns, progress.seconds))


def _is_repeated(notice: Notice) -> bool:
    return notice.severity != "note" or notice.kind == "encoding"


def _show_headline(console: Console, result: Result) -> None:
    """The estimate, and all that bears on how it is read."""
    setup, estimate = result.setup, result.estimate
    metric = setup.problem.metric.name
    headline = f"Estimate on {wording.usual_rows(result)}: {metric} {number(estimate.value)}"
    say(console, text(headline, "bold green"), f" (95% interval {wording.span(estimate.interval)})")
    for other in result.other_estimates:
        say(console, text(other.describe(setup.problem), "bold yellow"))
    warn(filter(_is_repeated, result.notices), console)
    if setup.derived_from:
        say(console, wording.origin(setup.derived_from, setup.options.promoted_trial))


def _top_columns(result: Result) -> list[str]:
    """People find a leak that spans several columns by seeing them here."""
    if (
        len(result.model.required_columns_) > MOST_COLUMNS_RANKED
        or result.batch_ms > SLOWEST_BATCH_MS
    ):
        return []
    importance = result.model.feature_importance()
    return list(importance[importance > SLIGHT * importance.max()].index[:TOP_COLUMNS])


def _facts(
    result: Result, logged: Logged, top_columns: list[str], seconds: float
) -> Iterator[tuple[str, str]]:
    setup, problem = result.setup, result.setup.problem
    single, single_score = result.best_single
    if len(result.shares) > 1:
        beside = f"best single member {number(single_score)} ({single})"
        yield "Selection score", f"{number(result.winner.score)}; {beside}"
        estimate = result.estimate
        yield "Stacking gain", wording.comparison(estimate.versus_single, "the best single member")
        yield "", wording.comparison(estimate.versus_average, "the plain average")
    else:
        yield "Selection score", number(result.winner.score)
        yield "Stacking gain", "none: the model is one member alone"
    if test := result.test:
        label = f"{test.source.capitalize()} score"
        yield label, f"{number(test.score)} ({wording.test_detail(test)})"
    yield "Stack", wording.recipe(result.served, problem.task)
    yield "", wording.shares(result.shares)
    if top_columns:
        yield "Top columns", ", ".join(wording.shorten(name, 40) for name in top_columns)
    if quantiles := problem.objective.quantiles:
        yield "Quantiles", ", ".join(f"{level:g}" for level in quantiles)
    if (threshold := result.model.threshold) is not None:
        positive = problem.task.positive_label
        yield "Threshold", f"predicts {positive!r} from a probability of {threshold:.3g}"
    if picked := setup.options.promoted_trial:
        yield "Promoted", f"trial {picked.number}, fitted in {wording.duration(seconds)}"
    else:
        yield "Refit" if setup.derived_from else "Search", wording.effort(result, seconds)
    yield "Model", f"{setup.name} version {logged.version}, which predicts {problem.data.target!r}"
    yield "", f"{wording.speed(result)}, {wording.size(logged.model_bytes)}"
    yield "Champion", logged.champion_note
    yield "Run", logged.run_id


def _suggest(console: Console, result: Result, logged: Logged, tracking_uri: str | None) -> None:
    which = [] if logged.champion else ["--run", logged.run_id]
    store = (
        ["--tracking-uri", Location.of(tracking_uri).redact(tracking_uri)] if tracking_uri else []
    )
    arguments = [] if logged.champion else [f"run_id={logged.run_id!r}"]
    arguments += [f"tracking_uri={store[1]!r}"] if store else []
    say(console, text("Next", "bold"))
    for line in (
        command("report", *which, *store),
        command("ui", *store),
        command("predict", "new.csv", "--out", "predictions.csv", *which, *store),
        f"In Python: autostack.load_best({', '.join(arguments)}).predict(rows)",
    ):
        say(console, f"  {line}")
    if not logged.champion:
        crown = command(
            "champion", "--name", result.setup.name, "--version", logged.version, *store
        )
        say(console, f"  To make it the champion: {crown}")


def as_object(
    result: Result, logged: Logged, top_columns: list[str], seconds: float
) -> dict[str, Any]:
    """What --json prints. Scores are in the metric's own units and sign."""
    problem, winner = result.setup.problem, result.winner
    tested = {result.test.source: asdict(result.test)} if result.test else {}
    return {
        "name": result.setup.name,
        "run_id": logged.run_id,
        "model_uri": logged.model_uri,
        "version": logged.version,
        "champion": logged.champion,
        "champion_note": logged.champion_note,
        "task": problem.task.kind,
        "target": problem.data.target,
        "positive": problem.task.positive_label,
        "threshold": result.model.threshold,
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
        },
        "latency_ms": result.latency_ms,
        "batch_ms": result.batch_ms,
        "model_bytes": logged.model_bytes,
        "seconds": seconds,
        "busy_share": result.busy_share,
        "warnings": [asdict(notice) | {"severity": notice.severity} for notice in result.notices],
    }
