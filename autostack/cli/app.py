"""The list of commands, and the one place where errors become a line and an exit status."""

import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from autostack import __version__
from autostack.cli import browsing, models, training
from autostack.cli.terminal import complain, out, say, warn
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
    models.predict,
    models.evaluate,
    models.threshold,
    models.export,
    training.refit,
    training.promote,
    browsing.versions,
    browsing.champion,
    browsing.delete,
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

    \b
    Start with:
      autostack search churn.csv --target churn

    Each search has a name, and each name has one champion. The other commands use the champion of
    the name that was searched last from this folder, and say which that is. If nothing was
    searched from here, they use the store's last name; a server or PostgreSQL with several names
    asks for one. --name, --version and --run choose another model. The first few characters of a
    run id are enough.

    Results go to stdout. Progress, warnings and errors go to stderr. The exit status is 0 for
    success, 1 for input that cannot be used, 2 for a mistake in the command line, and 130 after
    Ctrl-C. An error is one line; PYTHONDEVMODE=1 shows the traceback of an unexpected one.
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
        complain(f"{error.strerror or error}{where}.", error)
        return 1
    except MemoryError as error:
        complain("There is not enough memory. Free some, or use fewer rows or --jobs.", error)
        return 1
    return status or 0
