"""The commands that put a stored model to work: predict, evaluate, threshold and export."""

import math
import shlex
import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.console import Console

from autostack.cli import options, terminal
from autostack.cli.options import AsJson, Name, Run, TrackingUri, Version, flag, option
from autostack.cli.terminal import err, find_model, out, say, show_json, show_table, text
from autostack.errors import AutostackError
from autostack.formatting import count, number, span
from autostack.report import wording

if TYPE_CHECKING:
    from sklearn.utils import Bunch

MAX_DRIFT_LINES = 10  # a wide table can drift in every column at once
RATE_HEADINGS = {
    "flagged": "Flagged",
    "false_positive_rate": "FP rate",
    "false_negative_rate": "FN rate",
    "predicted": "Predicted",
    "observed": "Observed",
}
VERDICTS = {
    "better": "These rows score better than that. Did the model train on any of them?",
    "as expected": "These rows agree with that.",
    "worse": "These rows score clearly worse than that.",
}


def predict(
    data: options.Table,
    path: Annotated[Path, option("FILE", "Write to this file.", "--out", dir_okay=False)],
    column: Annotated[str, option("NAME", "Name the column of predictions.")] = "prediction",
    id_columns: Annotated[
        list[str] | None, option("COL", "Copy this column to the output. Repeatable.", "--id")
    ] = None,
    proba: Annotated[bool, flag("--proba", "Add a column proba_LABEL for each class.")] = False,
    threshold: Annotated[
        float | None, option("P", "Predict the positive class from this probability up.")
    ] = None,
    interval: Annotated[
        float | None, option("0.9", "Add lower and upper, which hold the target this often.")
    ] = None,
    explain: Annotated[
        int | None, option("N", "Add the N columns that move each prediction most.", min=1)
    ] = None,
    direction: Annotated[
        Literal["up", "down", "both"],
        option("up|down|both", "Give only the reasons that moved the score this way."),
    ] = "both",
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Predict every row of a table, and warn of any drift.

    Columns are matched by name. The table is read twice, in chunks, so it may be of any length.
    The output has one row for each row of the table. It appears only when it is complete, and is
    never the input file. It may be .csv or .tsv (UTF-8; also as .gz, .bz2 or .xz), .parquet or
    .xlsx.

    A model that was searched with --quantiles adds the columns q0.1 and so on. --explain adds
    reason_1, the column that moves the score most; value_1, the row's cell there; contribution_1,
    how far it moves the score; and so on up to N. The score is the predicted number, or the
    probability of the positive class, or with more classes that of the predicted one. A row with
    fewer than N reasons in the --direction has empty cells for the rest. Explaining takes up to 300
    times as long as predicting alone.

    A model of several targets writes a column for each, under the target's name. The other columns
    follow with that name in front, such as rent_lower, for the targets to which they apply.

    Labels and IDs are written as they are, with one exception. In a CSV file, text that a
    spreadsheet would run as a formula, such as =A1, gets a leading apostrophe, with a warning.

    \b
    Examples:
      autostack predict new.csv --out predictions.csv --proba --id customer
      autostack predict test.csv --out submission.csv --id store --id week --column sales
      autostack predict applicants.csv --out decisions.csv --explain 3 --direction up
    """
    if direction != "both" and not explain:
        raise typer.BadParameter("--direction chooses among reasons, so give --explain N too.")

    # Importing `Wanted` first, from its own module, made SciPy's import 0.2 s slower.
    from autostack.workflows.serving import Wanted, predict_file

    found = find_model(name, version, run, tracking_uri)
    wanted = Wanted(column, proba, threshold, interval, explain or 0, direction)
    reading = {"id_columns": id_columns or (), "sheet": sheet, "encoding": encoding}
    with terminal.working("Predicting") as advance:
        rows, drift = predict_file(found, data, path, wanted, progress=advance, **reading)
    _show_drift(drift)
    say(err, f"Wrote {count(rows, 'prediction')} to {path}")


def evaluate(
    data: options.Table,
    by: Annotated[str | None, option("COL", "Also score each value of this column apart.")] = None,
    no_bands: Annotated[bool, flag("--no-bands", "Never cut --by's numbers into bands.")] = False,
    target: options.Target = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    name: Name = None,
    versions: Annotated[
        list[int] | None,
        option("N", "Use this version instead. Repeat it to compare.", "--version", min=1),
    ] = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on a table that has labels.

    The command prints the search's metric with a 95% interval, beside what the search promised,
    and then the other usual metrics and any drift. It logs the result to MLflow under that model.
    With several versions, each later one also gets its paired difference from the first, by its
    own metric.

    --by gives each segment's score, and its mean prediction beside the mean that was observed. For
    classes it adds the share of rows that are flagged, the false-positive rate (flagged, of the
    negative rows) and the false-negative rate (not flagged, of the positive rows). With more than
    two classes, each is positive in turn. Rows count by their weights, and a rate with no rows
    behind it is left out. The column need not be a feature. More than 20 different numbers are cut
    into up to five bands of about equal size, unless the search took them as a category or group.

    \b
    --json prints an object with the first version's result:
      name, version, run_id, target   the model
      metric, score, interval         the search's metric on these rows
      rows, unlabelled_rows           how many rows were scored, and how many had no label
      estimate                        the score and interval that the search promised
      verdict                         better, as expected or worse
      metrics                         the other usual metrics, by name
      predicted, observed             the mean prediction and the mean target
      flagged, false_positive_rate,   for classes; with more than two, all five are by class
        false_negative_rate
      by, segments                    for each value of --by: its segment, rows, score,
                                      interval, difference and those five figures
      drift                           each finding's kind, column and message
      versions                        such an object for every version
      difference                      the last version's gain over the first, and its interval
    For several targets it has name, version, run_id, and targets with such an object for each.

    \b
    Examples:
      autostack evaluate march.csv --by region
      autostack evaluate march.csv --version 2 --version 3
    """
    from autostack.model.service.drift import DriftWarning
    from autostack.workflows import serving

    models = [find_model(name, one, run, tracking_uri) for one in _distinct(versions or [None])]
    # Drift is shown below, once. What a user's learner prints must not get into the JSON.
    with (
        warnings.catch_warnings(action="ignore", category=DriftWarning),
        redirect_stdout(sys.stderr),
    ):
        reading = {"sheet": sheet, "encoding": encoding, "tracking_uri": tracking_uri}
        by_target = serving.evaluate(
            models, data, target=target, by=by, bands=not no_bands, **reading
        )
    console = err if as_json else out
    for results in by_target:
        if len(by_target) > 1:
            say(console, text(f"Target {results[0].target!r}", "bold green"))
        for result in results:
            _show_evaluation(console, result, results[0])
            if by is not None:
                _show_segments(console, result, results[0], by)
    _show_drift([found for results in by_target for result in results for found in result.drift])
    if as_json:
        objects = [{**r[0], "difference": r[-1].difference, "versions": r} for r in by_target]
        which = {key: objects[0][key] for key in ("name", "version", "run_id")}
        show_json(objects[0] if len(objects) == 1 else which | {"targets": objects})


def _show_evaluation(console: Console, result: "Bunch", first: "Bunch") -> None:
    """Print one version's scores, and how they compare with its estimate and the first version."""
    which = f"Version {result.version}" if result.version else "The model"
    headline = f"{which}: {result.metric} {_figure(result.score, result.interval)}"
    rows = f" on {count(result.rows, 'row')}"
    if result.unlabelled_rows:
        rows += f", leaving out {result.unlabelled_rows:,} with no label"
    say(console, text(headline, "bold"), rows)
    if result.estimate:
        promised = _figure(result.estimate.score, result.estimate.interval)
        style = "bold red" if result.verdict == "worse" else ""
        verdict = text(VERDICTS.get(result.verdict, ""), style)
        if result.estimate.get("rows"):  # a user's metric may be a sum
            promised += f" on {result.estimate.rows:,} rows"
        say(console, f"  The search promised {promised}. ", verdict)
    if result.difference:
        against = f"  Against version {first.version}, row by row"
        if result.metric != first.metric:
            against += f" and both by {result.metric}"
        say(console, f"{against}: {_gain(result.difference)}")
    others = {name: value for name, value in result.metrics.items() if name != result.metric}
    say(console, "  ", ", ".join(f"{name} {_figure(value)}" for name, value in others.items()))


def _show_segments(console: Console, result: "Bunch", first: "Bunch", by: str) -> None:
    """Print the score and the rates for each value of the column `by`."""
    headings = [by, "Rows", result.metric]
    if result is not first:
        headings.append(f"Against version {first.version}")
    rows = []
    for one in result.segments:
        scores = [one.segment or "(empty)", f"{one.rows:,}", _figure(one.score, one.interval)]
        if result is not first:
            scores.append(_gain(one.difference) if one.difference else "-")
        rows += [[*scores, *rates] for rates in _rates(one)]
    if isinstance(result.observed, dict):
        headings.append("Class")
    headings += [heading for rate, heading in RATE_HEADINGS.items() if rate in result]
    show_table(console, headings, rows)


def _rates(segment: "Bunch") -> list[list[str]]:
    """Write a segment's rates as one row of cells, or as one for each of several classes."""
    if "flagged" not in segment:
        return [[number(segment.predicted), number(segment.observed)]]
    if not isinstance(segment.flagged, dict):
        return [[_percentage(segment[rate]) for rate in RATE_HEADINGS]]
    return [
        [str(label), *(_percentage(segment[rate][label]) for rate in RATE_HEADINGS)]
        for label in segment.flagged
    ]


def _percentage(rate: float) -> str:
    return "-" if math.isnan(rate) else f"{rate:.1%}"


def _figure(value: float, interval: tuple[float, float] | None = None) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{number(value)} ({span(interval)})" if interval else number(value)


def _gain(difference: "Bunch") -> str:
    gain = _figure(difference.gain, difference.interval)
    return f"{wording.verdict(difference.interval)}, gain {gain}"


def _parse_costs(written: str) -> dict[str, float]:
    try:
        pairs = (pair.split("=") for pair in written.lower().split(","))
        return {mistake.strip(): float(price) for mistake, price in pairs}
    except ValueError:
        raise AutostackError(f"{written!r} is not a pair of costs such as fn=10,fp=1.") from None


def threshold(
    cost: Annotated[
        Any,
        option(
            "fn=10,fp=1",
            "Minimise these costs of a false negative and positive.",
            parse=_parse_costs,
        ),
    ] = None,
    precision: Annotated[float | None, option("P", "Find the most at this precision.")] = None,
    recall: Annotated[float | None, option("P", "Flag the fewest rows at this recall.")] = None,
    value: Annotated[float | None, option("P", "Use this probability.", "--set")] = None,
    target: options.Target = None,
    dry_run: Annotated[bool, flag("--dry-run", "Show what to expect, and store nothing.")] = False,
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Choose the decision threshold of a model with two classes.

    The threshold is the probability from which the positive class is predicted. The command
    chooses it from the search's nested predictions, and shows what to expect of it. With no goal,
    it shows the present threshold.

    A stored model never changes, so the result is a new version, which becomes the champion if the
    old one was. Exports and serving keep the threshold, and every later model of the name
    inherits it, if it has the same target and positive class.

    \b
    --json prints an object with these keys:
      threshold, positive, precision, recall
      flagged, false_positives, false_negatives, cost   each for one row, on average
      name, version, champion                           the new version, and whether it took over

    \b
    Example:
      autostack threshold --cost fn=10,fp=1
    """
    goals = sum(goal is not None for goal in (cost, precision, recall, value))
    if goals > 1:
        raise typer.BadParameter("Give only one of --cost, --precision, --recall and --set.")

    from autostack.model.multi_target import model_of
    from autostack.tracking.models.threshold import store_threshold

    found = find_model(name, version, run, tracking_uri)
    if target is not None:
        target = found.search.part(target).target
    elif found.search.parts:
        raise found.search.needs_target()
    model = model_of(found.load_in_service(), target)
    if not hasattr(model, "choose_threshold"):
        raise AutostackError("This model predicts numbers, and a threshold is for two classes.")
    cut = model.choose_threshold(cost=cost, precision=precision, recall=recall, value=value)
    positive = model.classes_.tolist()[model.positive]
    console = err if as_json else out
    say(console, text(f"Predict {positive!r} from a probability of {cut.threshold:g} up.", "bold"))
    cuts = {"Chosen": cut, "Before": model.choose_threshold()} if goals else {"Now": cut}
    _show_cuts(console, cuts, cost)

    version, champion = found.version, None
    if goals and not dry_run:
        version, champion = store_threshold(found, cut.threshold, tracking_uri, target)
        if champion:
            say(console, f"Stored as version {version}, which is the champion now.")
        else:
            crown = terminal.command("champion", name=found.name, version=version)
            say(console, f"Stored as version {version}. To use it by default: {crown}")
    if as_json:
        figures = asdict(cut) | {"cost": cut.cost(cost) if cost else None, "positive": positive}
        show_json(figures | {"name": found.name, "version": version, "champion": champion})


def _show_cuts(console: Console, cuts: dict[str, Any], costs: dict[str, float] | None) -> None:
    """Print what each threshold would do to 1,000 rows."""
    headings = ["", "Threshold", "Precision", "Recall", "Flagged", "False alarms", "Missed"]
    if costs:
        headings.append("Cost")
    rows = []
    for label, cut in cuts.items():
        rates = [_percentage(cut.precision), _percentage(cut.recall)]
        per_row = [cut.flagged, cut.false_positives, cut.false_negatives]
        if costs:
            per_row.append(cut.cost(costs))
        rows.append([label, f"{cut.threshold:g}", *rates, *(f"{1000 * n:,.1f}" for n in per_row)])
    say(console, "What to expect of 1,000 rows, from the search's nested predictions:")
    show_table(console, headings, rows)


def export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Copy a model to a standard MLflow folder.

    The folder predicts without autostack installed. It has an example request of made-up values,
    serving_input_example.json. The command prints how to serve it, and how to build its container.

    \b
    Example:
      autostack export serving --version 2
    """
    terminal.warn(find_model(name, version, run, tracking_uri).export(directory))
    install = ["pip", "install", "-r", str(directory / "requirements.txt")]
    serve = ["mlflow", "models", "serve", "-m", str(directory), "--env-manager", "local"]
    say(out, f"Exported to {directory}. To serve it in a new virtualenv:")
    say(out, "  ", shlex.join(install))
    say(out, "  ", shlex.join(serve))
    # MLflow's default image lacks the OpenMP library, without which LightGBM cannot be imported.
    build = f"mlflow models build-docker -m {shlex.quote(str(directory))} --env-manager virtualenv"
    say(out, "Or to build its container:")
    say(out, "  ", build)


def _show_drift(findings: list[Any]) -> None:
    """Warn of each distinct finding of drift, up to a limit."""
    lines = _distinct([finding.message for finding in findings])
    if len(lines) > MAX_DRIFT_LINES:
        lines[MAX_DRIFT_LINES:] = [f"There are {len(lines) - MAX_DRIFT_LINES:,} more such changes."]
    for line in lines:
        say(err, text("Drift warning: ", "bold yellow"), line)


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))
