"""The end of a search, for people and for programs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.console import Console

from autostack.cli.progress import SearchProgress
from autostack.cli.terminal import command, err, out, say, show_json, text, warn
from autostack.report import wording
from autostack.report.wording import number
from autostack.search.records import Result
from autostack.tracking import Logged
from autostack.tracking.store.location import Location
from autostack.workflows.training import Outcome

# Notices that bear on the score, or on which rows made it, and so are said again beside it.
REPEATED = {"leak", "rare_class", "missing_target", "copies", "cut", "time_order"}


def summarise(
    outcome: Outcome, progress: SearchProgress, tracking_uri: str | None, as_json: bool
) -> None:
    """Print the summary. It moves to stderr when stdout is for JSON."""
    result, logged, console = outcome.result, outcome.logged, err if as_json else out
    assert logged is not None  # the commands always track
    warn(n for n in result.notices if n not in progress.shown and n.kind not in REPEATED)
    estimate, metric = result.estimate, result.setup.problem.metric
    console.print()
    say(
        console,
        text(f"Estimate on new rows: {metric.name} {number(estimate.value)}", "bold green"),
        f" (95% interval {wording.span(estimate.interval)})",
    )
    warn((notice for notice in result.notices if notice.kind in REPEATED), console)
    if result.setup.derived_from:
        say(console, wording.origin(result.setup.derived_from))
    console.print()
    for label, value in _facts(result, logged, progress.seconds):
        say(console, text(f"  {label:<17}", "cyan"), value)
    console.print()
    _suggest(console, logged, tracking_uri)
    if as_json:
        show_json(as_object(result, logged, progress.seconds))


def _facts(result: Result, logged: Logged, seconds: float) -> Iterator[tuple[str, str]]:
    single, single_score = result.best_single
    yield (
        "Selection score",
        f"{number(result.winner.score)}; best single member {number(single_score)} ({single})",
    )
    yield (
        "Stacking gain",
        wording.comparison(result.estimate.versus_single, "the best single member"),
    )
    yield "", wording.comparison(result.estimate.versus_average, "the plain average")
    if test := result.test:
        label = f"{test.source.capitalize()} score"
        yield label, f"{number(test.score)} ({wording.test_detail(test)})"
    yield "Stack", wording.recipe(result.winner.candidate, result.setup.problem.task)
    yield "", wording.shares(wording.served(result))
    if (threshold := _threshold(result)) is not None:
        positive = wording.positive_label(result.setup.problem.task)
        yield "Threshold", f"predicts {positive!r} from a probability of {threshold:.3g}"
    yield "Search", wording.effort(result, seconds)
    yield "Model", f"{wording.speed(result)}, {wording.size(logged.model_bytes)}"
    yield "Champion", logged.champion_note
    yield "Run", logged.run_id


def _suggest(console: Console, logged: Logged, tracking_uri: str | None) -> None:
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


def _threshold(result: Result) -> float | None:
    return getattr(result.model, "threshold", None)


def as_object(result: Result, logged: Logged, seconds: float) -> dict[str, Any]:
    """What --json prints. Scores are in the metric's own units and sign."""
    problem, winner = result.setup.problem, result.winner
    tested = {result.test.source: asdict(result.test)} if result.test else {}
    return {
        "name": result.setup.name,
        "run_id": logged.run_id,
        "model_uri": logged.model_uri,
        "version": logged.version,
        "champion": logged.champion,
        "task": problem.task.kind,
        "target": problem.data.target,
        "positive": wording.positive_label(problem.task),
        "threshold": _threshold(result),
        "metric": problem.metric.name,
        "rows": len(problem.data.y),
        "trials": len(result.trials),
        "failed_trials": wording.failures(result.trials),
        "stopped_by": result.stopped_by,
        "selection_score": winner.score,
        "estimate": result.estimate.value,
        "interval": result.estimate.interval,
        "best_single": dict(zip(("member", "score"), result.best_single, strict=True)),
        "versus_single": asdict(result.estimate.versus_single),
        "versus_average": asdict(result.estimate.versus_average),
        "holdout": tested.get("holdout"),
        "test": tested.get("test"),
        "stack": {
            "trial": winner.number,
            **winner.candidate.to_dict(),
            "weights": wording.served(result),
        },
        "latency_ms": result.latency_ms,
        "batch_ms": result.batch_ms,
        "model_bytes": logged.model_bytes,
        "seconds": seconds,
        "busy_share": result.busy_share,
        "warnings": [asdict(notice) for notice in result.notices],
    }
