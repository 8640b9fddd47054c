"""The list of commands, and the one place where errors become a line and an exit status."""

import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from autostack import __version__
from autostack.cli import browsing, monitoring, shipping, training, versions
from autostack.cli.terminal import complain, complain_of, out, say, warn
from autostack.errors import AutostackError, Notice

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # help in panels would nearly double the start-up of every command
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    training.search,
    browsing.leaderboard,
    browsing.report,
    browsing.ui,
    shipping.predict,
    monitoring.evaluate,
    monitoring.threshold,
    shipping.export,
    training.refit,
    training.promote,
    versions.versions,
    versions.champion,
    shipping.delete,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(out, f"autostack {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find the best stack of models for a table, score it honestly, and log it to MLflow.

    Start with: autostack search churn.csv --target churn
    """


def run(arguments: Sequence[str], started_at: float) -> int:
    """Run a command line and return its exit status. `started_at` is a `time.monotonic()`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # a user cannot act on a library's
            warnings.filterwarnings("default", category=UserWarning, module="autostack")
            warnings.showwarning = lambda message, *_: warn([Notice("warning", str(message))])
            status = typer.main.get_command(app).main(
                arguments or ["--help"],
                prog_name="autostack",
                standalone_mode=False,
                obj=started_at,
            )
    except typer.TyperException as error:
        complain(error.format_message())
        return error.exit_code
    except AutostackError as error:
        complain(str(error))
        return 1
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        complain_of(error, f"{error.strerror or error}{where}.")
        return 1
    except MemoryError as error:
        complain_of(error, "There is not enough memory. Free some, or use fewer rows or --jobs.")
        return 1
    return status or 0
