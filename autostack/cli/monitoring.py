"""The commands that look after a model in service: evaluate and threshold."""

import math
import warnings
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from autostack.cli.options import (
    AsJson,
    Encoding,
    Name,
    Run,
    Sheet,
    Table,
    TrackingUri,
    Version,
    option,
)
from autostack.cli.shipping import chosen_model, show_drift
from autostack.cli.terminal import command, err, out, say, show_json, show_table, text
from autostack.errors import AutostackError

if TYPE_CHECKING:
    from sklearn.utils import Bunch

    from autostack.model.service.thresholds import Cut

VERDICTS = {
    "better": "These rows score better than that. Did the model train on any of them?",
    "as expected": "These rows agree with that.",
    "worse": "These rows score clearly worse than that.",
}


def evaluate(
    data: Table,
    by: Annotated[str | None, option("COL", "Also score each value of this column apart.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    name: Name = None,
    versions: Annotated[
        list[int] | None,
        option("N", "Use this version instead. Repeat it to compare.", "--version", min=1),
    ] = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on a table with labels, beside what its search promised."""
    from autostack.model.service.drift import DriftWarning
    from autostack.workflows import monitoring

    numbers: list[int | None] = [*dict.fromkeys(versions)] if versions else [None]
    models = [chosen_model(name, number, run, tracking_uri) for number in numbers]
    with warnings.catch_warnings(action="ignore", category=DriftWarning):  # shown below, once
        results = monitoring.evaluate(
            models, data, by=by, sheet=sheet, encoding=encoding, tracking_uri=tracking_uri
        )
    console = err if as_json else out
    for result in results:
        _show_evaluation(result, results[0], console)
        if by is not None:
            _show_segments(result, results[0], by, console)
    show_drift(list(dict.fromkeys(found.message for result in results for found in result.drift)))
    if as_json:
        difference = results[-1].difference
        show_json({**results[0], "difference": difference, "versions": results})


def _show_evaluation(result: "Bunch", first: "Bunch", console: Console) -> None:
    which = f"Version {result.version}" if result.version else "The model"
    headline = f"{which}: {result.metric} {_figure(result.score, result.interval)}"
    rows = f" on {result.rows:,} row{'s' * (result.rows > 1)}"
    if result.unlabelled_rows:
        rows += f", leaving out {result.unlabelled_rows:,} with no label of their own"
    say(console, text(headline, "bold"), rows)
    if promised := result.estimate:
        promise = f"  The search promised {_figure(promised.score, promised.interval)}. "
        style = "bold red" if result.verdict == "worse" else ""
        say(console, promise, text(VERDICTS.get(result.verdict, ""), style))
    if result.difference:
        against = f"  Against version {first.version}, row by row"
        if result.metric != first.metric:
            against += f" and both by {result.metric}"
        say(console, f"{against}: {_gain(result.difference)}")
    others = {name: value for name, value in result.metrics.items() if name != result.metric}
    say(console, "  ", ", ".join(f"{name} {_figure(value)}" for name, value in others.items()))


def _show_segments(result: "Bunch", first: "Bunch", by: str, console: Console) -> None:
    def cells(one: "Bunch") -> list[str]:
        gain = [_gain(one.difference)] if one.difference else []
        return [one.segment or "(empty)", f"{one.rows:,}", _figure(one.score, one.interval), *gain]

    against = [] if result is first else [f"Against version {first.version}"]
    rows = ([text(cell) for cell in cells(one)] for one in result.segments)
    show_table(console, [by, "Rows", result.metric, *against], rows)


def _figure(value: float, interval: tuple[float, float] | None = None) -> str:
    from autostack.report.wording import number

    if math.isnan(value):
        return "undefined"
    return number(value) + (f" ({' to '.join(map(number, interval))})" if interval else "")


def _gain(difference: "Bunch") -> str:
    low, high = difference.interval
    word = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
    return f"{word}, gain {_figure(difference.gain, difference.interval)}"


def _parse_costs(written: str) -> dict[str, float]:
    try:
        pairs = (pair.split("=") for pair in written.lower().split(","))
        return {mistake.strip(): float(price) for mistake, price in pairs}
    except ValueError:
        raise typer.BadParameter(
            f"{written!r} is not a pair of costs such as fn=10,fp=1.", param_hint="'--cost'"
        ) from None


def threshold(
    cost: Annotated[
        str | None, option("fn=10,fp=1", "The cheapest, if a miss and a false alarm cost this.")
    ] = None,
    precision: Annotated[float | None, option("P", "Find the most at this precision.")] = None,
    recall: Annotated[float | None, option("P", "Flag the fewest at this recall.")] = None,
    value: Annotated[float | None, option("P", "Use this probability.", "--set")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what to expect, and store nothing.")
    ] = False,
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Choose the probability from which the positive class is predicted, as a new version."""
    aims = sum(aim is not None for aim in (cost, precision, recall, value))
    if aims > 1:
        raise typer.BadParameter("Give only one of --cost, --precision, --recall and --set.")
    costs = None if cost is None else _parse_costs(cost)

    from autostack.tracking.migrations.service import load_in_service
    from autostack.tracking.models.thresholds import store_threshold

    found = chosen_model(name, version, run, tracking_uri)
    model = load_in_service(found)
    if not hasattr(model, "choose_threshold"):
        raise AutostackError("This model predicts numbers, and a threshold is for two classes.")
    cut = model.choose_threshold(cost=costs, precision=precision, recall=recall, value=value)
    before = model.choose_threshold()
    console, positive = err if as_json else out, model.classes_.tolist()[model.positive]
    say(console, text(f"Predict {positive!r} from a probability of {cut.threshold:g} up.", "bold"))
    _show_cuts({"Chosen": cut, "Before": before} if aims else {"Now": cut}, costs, console)

    number, champion = found.version, None
    if aims and not dry_run:
        number, champion = store_threshold(found, cut.threshold, tracking_uri)
        crown = command("champion", "--name", found.name, "--version", number)
        then = "which is the champion now." if champion else f"To use it by default: {crown}"
        say(console, f"Stored as version {number}{',' if champion else '.'} {then}")
    if as_json:
        cost_per_row = None if costs is None else cut.cost(costs)
        stored = {"name": found.name, "version": number, "champion": champion}
        show_json({**asdict(cut), "cost": cost_per_row, "positive": positive, **stored})


def _show_cuts(cuts: dict[str, "Cut"], costs: dict[str, float] | None, console: Console) -> None:
    def cells(label: str, cut: "Cut") -> list[str]:
        shares = cut.precision, cut.recall
        counts = cut.flagged, cut.false_positives, cut.false_negatives
        return [
            label,
            f"{cut.threshold:g}",
            *("-" if math.isnan(share) else f"{share:.1%}" for share in shares),
            *(f"{1000 * share:,.1f}" for share in counts),
            *([f"{1000 * cut.cost(costs):,.1f}"] if costs else []),
        ]

    say(console, "What to expect of 1,000 rows, from the search's nested predictions:")
    headings = ["", "Threshold", "Precision", "Recall", "Flagged", "False alarms", "Missed"]
    rows = ([text(cell) for cell in cells(label, cut)] for label, cut in cuts.items())
    show_table(console, headings + ["Cost"] * bool(costs), rows)
