"""The commands that use a stored model or remove one: predict, export and delete."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autostack.cli.options import Encoding, Name, Run, Sheet, Table, TrackingUri, Version, option
from autostack.cli.terminal import err, out, say, say_used, text, warn, working
from autostack.errors import AutostackError

if TYPE_CHECKING:
    from autostack.tracking import StoredModel

MAX_DRIFT_LINES = 10


def chosen_model(
    name: str | None, version: int | None, run: str | None, tracking_uri: str | None
) -> "StoredModel":
    """Find the model that the options name, and say which it is."""
    from autostack import tracking

    found = tracking.find_model(name=name, run_id=run, tracking_uri=tracking_uri, version=version)
    say_used(found.name, found.version, found.target, found.run_id)
    return found


def show_drift(messages: list[str]) -> None:
    lines = messages[:MAX_DRIFT_LINES]
    if more := len(messages) - len(lines):
        lines.append(f"There are {more:,} more such changes.")
    for line in lines:
        say(err, text("Drift warning: ", "bold yellow"), line)


def predict(
    data: Table,
    path: Annotated[
        Path, option("FILE", "A .csv, .tsv, .parquet or .xlsx file.", "--out", dir_okay=False)
    ],
    column: Annotated[str, option("NAME", "The name of the predictions' column.")] = "prediction",
    id_columns: Annotated[
        list[str] | None, option("COL", "Copy this column to the output. Repeatable.", "--id")
    ] = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    threshold: Annotated[
        float | None, option("P", "Predict the positive class from this probability up.")
    ] = None,
    interval: Annotated[
        float | None, option("0.9", "Add lower and upper, which hold the target this often.")
    ] = None,
    explain: Annotated[
        int | None, option("N", "Add the N columns that move each prediction most.", min=1)
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Predict every row of a table, and say if the rows have drifted."""
    from autostack.workflows.predicting import Wanted, predict_file

    found = chosen_model(name, version, run, tracking_uri)
    wanted = Wanted(column, proba, threshold, interval, explain or 0)
    with working("Predicting") as advance:
        rows, drift = predict_file(
            found,
            data,
            path,
            wanted,
            id_columns=id_columns or (),
            sheet=sheet,
            encoding=encoding,
            progress=advance,
        )
    show_drift([finding.message for finding in drift])
    say(err, f"Wrote {rows:,} prediction{'s' * (rows != 1)} to {path}")


def export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Copy a model to a standard MLflow folder, which predicts without autostack installed."""
    import shlex

    warn(chosen_model(name, version, run, tracking_uri).export(directory))
    say(out, f"Exported to {directory}. To serve it in a new virtualenv:")
    say(out, "  ", shlex.join(["pip", "install", "-r", str(directory / "requirements.txt")]))
    serve = ["mlflow", "models", "serve", "-m", str(directory), "--env-manager", "local"]
    say(out, "  ", shlex.join(serve))


def delete(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The search's run id.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    tracking_uri: TrackingUri = None,
) -> None:
    """Delete a search with its trials and model. A champion or a running search is refused."""
    from autostack import tracking

    doomed = tracking.describe_deletion(run, tracking_uri)
    say(err, str(doomed))
    if not yes and not _confirmed():
        raise AutostackError("Nothing was deleted. Answer y, or pass --yes.")
    tracking.delete_search(doomed.run_id, tracking_uri)
    say(out, f"Deleted {doomed.run_id}")


def _confirmed() -> bool:
    try:
        return err.input("Delete it for good? [y/N] ", markup=False).strip().lower() in ("y", "yes")
    except EOFError:
        err.print()
        return False
