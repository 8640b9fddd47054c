"""The commands that use a stored model or remove one: predict, export and delete."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autostack.cli.options import Name, Run, Sheet, Table, TrackingUri
from autostack.cli.terminal import err, out, say, warn, working
from autostack.errors import AutostackError

if TYPE_CHECKING:
    import pandas as pd

    from autostack.model.searched import Model


def predict(
    data: Table,
    path: Annotated[
        Path,
        typer.Option(
            "--out", metavar="FILE", dir_okay=False, help="A .csv, .tsv, .parquet or .xlsx file."
        ),
    ],
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COL", help="Copy this column to the output.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Predict the positive class from this probability up."),
    ] = None,
    sheet: Sheet = None,
    name: Name = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Predict every row of a table, into a column named prediction."""
    from autostack import tracking
    from autostack.report import wording
    from autostack.table.predicting import predict_file

    model = tracking.load_best(name=name, run_id=run, tracking_uri=tracking_uri)
    with working("Predicting") as advance:
        rows = predict_file(
            lambda frame: _answers(model, frame, proba, threshold),
            data,
            path,
            columns=model.required_columns_,
            id_columns=[id_column] if id_column else [],
            sheet=sheet,
            progress=advance,
        )
    say(err, f"Wrote {wording.count(rows, 'prediction')} to {path}")


def _answers(
    model: "Model", frame: "pd.DataFrame", proba: bool, threshold: float | None
) -> "pd.DataFrame":
    import pandas as pd

    from autostack.model.searched import SearchedRegressor

    if isinstance(model, SearchedRegressor):
        if proba or threshold is not None:
            raise AutostackError(
                "This model predicts numbers, so --proba and --threshold do not apply."
            )
        return pd.DataFrame({"prediction": model.predict(frame)})
    chances = model.predict_proba(frame)
    columns = {"prediction": model.decide(chances, threshold)}
    if proba:
        columns |= {f"proba_{label}": chances[:, i] for i, label in enumerate(model.classes_)}
    return pd.DataFrame(columns)


def export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    name: Name = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Copy a model to a standard MLflow folder, which predicts without autostack installed."""
    import shlex

    from autostack import tracking

    warn(tracking.export_model(directory, name=name, run_id=run, tracking_uri=tracking_uri))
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
