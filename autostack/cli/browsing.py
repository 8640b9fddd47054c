"""The commands that look at a finished search: leaderboard, report and ui."""

import re
import sys
import webbrowser
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autostack.cli.options import AsJson, Name, Run, TrackingUri, Version
from autostack.cli.terminal import err, out, say, say_used, show_json, show_table, text, working
from autostack.errors import AutostackError

if TYPE_CHECKING:
    from autostack.tracking import StoredSearch


def _find_search(
    name: str | None, version: int | None, run: str | None, tracking_uri: str | None
) -> "StoredSearch":
    """The search that the options name, which is also said."""
    from autostack import tracking

    stored = tracking.load_search(name, run, tracking_uri, version)
    say_used(stored.name, stored.version, stored.target, stored.run_id)
    return stored


def leaderboard(
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="How many trials. Default: 15, or all with --json."),
    ] = None,
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """List a search's trials, the winner first."""
    from autostack.report import wording
    from autostack.search.leaderboard import leaderboard, rank
    from autostack.tracking.lineage import before_promotions

    stored = _find_search(name, version, run, tracking_uri)
    stored = stored if run else before_promotions(stored, tracking_uri)
    metric, winner = stored.metric, stored.winner.number
    if as_json:
        board = leaderboard(stored.trials, metric, winner).iloc[:top]
        show_json(board.assign(run_id=board["trial"].map(stored.trial_run_ids)).to_dict("records"))
        return

    rows = []
    for trial in rank(stored.trials, metric, winner)[: top or 15]:
        candidate = trial.candidate
        meta = candidate.meta_learner + " +labels" * (not candidate.use_probas)
        members = wording.member_names(trial.weights, 3)
        if trial.number == winner and stored.finished:
            members = wording.shares(stored.shares, 3)
        cells = (
            trial.number,
            wording.outcome(trial),
            wording.number(trial.latency_ms, 2),
            meta + " +columns" * candidate.passthrough,
            stored.trial_run_ids[trial.number][:8],
            wording.shorten(trial.error, 100) if trial.error else members,
        )
        rows.append([text(cell, "bold green" if trial.number == winner else "") for cell in cells])
    shown = f"{len(rows)} of {wording.count(len(stored.trials), 'trial')}"
    title = f"{stored.name or 'Search'}, run {stored.run_id}"
    say(out, text(title, "bold"), f": {shown}")
    show_table(out, ["Trial", metric.name, "ms/row", "Meta-learner", "Run", "Members"], rows)


def report(
    path: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="FILE", dir_okay=False, help="Default: NAME-RUN.html, in this folder."
        ),
    ] = None,
    browse: Annotated[
        bool, typer.Option("--open/--no-open", help="Show the page in a browser.")
    ] = True,
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Complete a search's report, save it as one HTML file, and open it."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("The report's name must end in .html.", param_hint="'--out'")
    if path and not path.parent.is_dir():
        raise AutostackError(f"There is no folder {str(path.parent)!r} for the report.")
    with redirect_stdout(sys.stderr):
        from autostack.report import slow

        stored = _find_search(name, version, run, tracking_uri)
        if not slow.is_complete(page := stored.report_html()):
            page = _completed(page, stored, tracking_uri)
            stored.save_report(page)
    stem = re.sub(r"[^\w.-]+", "_", stored.name or "report")[:50]
    path = path or Path(f"{stem}-{stored.run_id[:8]}.html")
    path.write_text(page, encoding="utf-8")
    say(out, str(path))
    if browse and not webbrowser.open(path.resolve().as_uri()):
        say(err, "No browser was found. The file stands alone, so it can be copied anywhere.")


def _completed(page: str, stored: "StoredSearch", tracking_uri: str | None) -> str:
    from autostack import tracking
    from autostack.report import slow
    from autostack.tracking.migrations.service import load_in_service

    with working("Measuring what each member and column adds") as advance:
        winner, importance = stored.winner, None
        members = [stored.member(m) for m in winner.candidate.members if m.name in stored.shares]
        with suppress(AutostackError):  # a deleted or damaged model leaves that section out
            run_id = None if stored.version else stored.run_id
            found = tracking.find_model(stored.name, run_id, tracking_uri, stored.version)
            importance = load_in_service(found).feature_importance()
        problem = stored.setup.problem
        return slow.complete(page, stored.run_id, problem, winner, members, advance, importance)


def ui(
    port: Annotated[
        int, typer.Option(metavar="N", min=1, max=65535, help="The port on localhost.")
    ] = 5000,
    tracking_uri: TrackingUri = None,
) -> None:
    """Browse the searches and their trials in MLflow, until Ctrl-C."""
    if err.is_interactive:
        say(err, "Starting MLflow. Ctrl-C stops it.")
    from autostack import tracking

    tracking.serve_ui(tracking_uri, port, lambda link: say(out, link))
