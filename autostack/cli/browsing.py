"""The commands that show and tidy a store: leaderboard, report, ui, versions, champion, delete."""

import math
import re
import sys
import webbrowser
from contextlib import redirect_stdout, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autostack import tracking
from autostack.cli.options import AsJson, Name, Run, Target, TrackingUri, Version, flag, option
from autostack.cli.terminal import err, find_search, out, say, show_json, show_table, text, working
from autostack.errors import AutostackError
from autostack.formatting import count, number, shorten, span
from autostack.report import wording

if TYPE_CHECKING:
    from autostack.tracking.models import registry

LEADERS = 15  # with the title and the headings, they fit a terminal of 24 lines
ModelName = Annotated[str | None, option("NAME", "Default: the name searched last.", "--name")]


def leaderboard(
    top: Annotated[
        int | None, option("N", f"List N trials. Default: {LEADERS}, or all with --json.", min=1)
    ] = None,
    target: Target = None,
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """List a search's trials, the winner first.

    The other trials follow by selection score, each with its predicted time for one row and its
    run id. +labels marks a meta-learner that reads the members' labels in place of their
    probabilities, and +columns one that also reads the original columns. The winner's row names
    any members that the delivered model dropped. After a promotion, the command still lists the
    search that the trial came from. Each of several targets has its own list.

    \b
    --json prints a list of objects with these keys:
      target, trial, run_id, kind, score, error, latency_ms, fit_seconds
      members, meta_learner, use_probas, passthrough   the trial's stack
      dropped_members                                  the winner's members that the model lacks

    \b
    Example:
      autostack leaderboard --top 5
    """
    from autostack.tracking.retrieval import before_promotions

    searches = _of_targets(find_search(name, version, run, tracking_uri), target)
    if not run:
        searches = [before_promotions(stored, tracking_uri) for stored in searches]
    # In a search that is still running, the later targets have no trial yet.
    searches = [stored for stored in searches if stored.trials] or searches
    if as_json:
        show_json([row for stored in searches for row in _trials_as_objects(stored, top)])
        return
    for stored in searches:
        _show_trials(stored, top)


def _of_targets(
    stored: "tracking.StoredSearch", target: str | None
) -> list["tracking.StoredSearch"]:
    """Return the search of the target that the user named, or else of each target."""
    return [stored.part(name) for name in (stored.targets if target is None else [target])]


def _trials_as_objects(stored: "tracking.StoredSearch", top: int | None) -> list[Any]:
    from autostack.search.leaderboard import leaderboard

    winner = stored.winner
    board = leaderboard(stored.trials, stored.metric, winner.number).iloc[:top].to_dict("records")
    for row in board:
        run_id = stored.trial_run_ids[row["trial"]]
        row |= {"target": stored.target, "run_id": run_id, "dropped_members": None}
    if stored.finished:
        board[0]["dropped_members"] = wording.dropped(winner, stored.shares)
    return board


def _show_trials(stored: "tracking.StoredSearch", top: int | None) -> None:
    from autostack.search.leaderboard import rank

    metric, winner = stored.metric, stored.winner
    shares = stored.shares if stored.finished else None
    rows = []
    for trial in rank(stored.trials, metric, winner.number)[: top or LEADERS]:
        stack = trial.candidate
        meta = stack.meta_learner
        if not stack.use_probas:
            meta += " +labels"
        if stack.passthrough:
            meta += " +columns"
        members = wording.members(trial, shares if trial is winner else None)
        run_id, latency = stored.trial_run_ids[trial.number][:8], number(trial.latency_ms, 2)
        rows.append([trial.number, wording.outcome(trial), latency, meta, run_id, members])
    which = "" if stored.whole is stored else f", target {stored.target!r}"
    title = text(f"{stored.name or 'Search'}{which}, run {stored.run_id}", "bold")
    say(out, title, f": {len(rows)} of {count(len(stored.trials), 'trial')}")
    headings = ["Trial", metric.name, "ms/row", "Meta-learner", "Run", "Members"]
    show_table(out, headings, rows, marked=[0])


def report(
    path: Annotated[
        Path | None,
        option("FILE", "Write to this file. Default: NAME-RUN.html.", "--out", dir_okay=False),
    ] = None,
    browse: Annotated[bool, flag("--open/--no-open", "Show the page in a browser.")] = True,
    target: Target = None,
    name: Name = None,
    version: Version = None,
    run: Run = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Save a model's report as one HTML file, and open it.

    A search leaves the slow sections out of its report: what each member adds, which columns the
    model relies on, and the effects of the chief ones. This command computes them once, without
    the data file, and stores them with the run. The copy that it saves names the version, and
    shows the decisions at that version's threshold. Several targets follow each other in one file.

    The file has no scripts and no links, so it can be mailed or printed. It holds column names,
    class labels, the range of each numeric column, the commonest levels of the chief categories
    and, for a regression, a scatter of targets.

    \b
    Example:
      autostack report --version 2 --out churn.html --no-open
    """
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("The report's name must end in .html.", param_hint="'--out'")
    if path and not path.parent.is_dir():
        raise AutostackError(f"There is no folder {str(path.parent)!r} for the report.")

    from autostack.report import page

    with redirect_stdout(sys.stderr):  # a user's learner may print
        stored = find_search(name, version, run, tracking_uri)
        html = page.join([_report_of(one, tracking_uri) for one in _of_targets(stored, target)])
    if path is None:
        stem = re.sub(r"[^\w.-]+", "_", stored.name or "report")[:50]
        path = Path(f"{stem}-{stored.run_id[:8]}.html")
    path.write_text(html, encoding="utf-8")
    say(out, str(path))
    if browse and not webbrowser.open(path.resolve().as_uri()):
        say(err, "No browser was found. The file stands alone, so it can be copied anywhere.")


def _report_of(stored: "tracking.StoredSearch", tracking_uri: str | None) -> str:
    """Complete a search's stored page, and adapt a copy of it to the version that was asked for."""
    from autostack.model.multi_target import model_of
    from autostack.report import page
    from autostack.tracking.old_models import load_current

    html, model = stored.report_html(), None
    with suppress(AutostackError):  # a deleted or damaged model leaves its sections out
        run_id = None if stored.version else stored.run_id
        found = tracking.find_model(stored.name, run_id, tracking_uri, stored.version)
        model = model_of(load_current(found), stored.target)
    if not page.is_complete(html):
        with working("Measuring what each member and column adds") as advance:
            stack, problem = stored.winner.candidate, stored.setup.problem
            members = [stored.member(one) for one in stack.members if one.name in stored.shares]
            html = page.complete(html, stored.run_id, problem, stack, members, model, advance)
        stored.save_report(html)
    if model is None or stored.version is None:
        return html
    return page.for_version(html, stored.version, model, stored.setup.problem, stored.predictions())


def ui(
    port: Annotated[int, option("N", "Prefer this port.", min=1, max=65535)] = 5000,
    tracking_uri: TrackingUri = None,
) -> None:
    """Browse the searches and their trials in MLflow.

    The command serves MLflow's UI on localhost until Ctrl-C, on any free port if the preferred one
    is taken, and prints a link to the last search. For a store that is an MLflow server, it only
    prints the link. The link opens on the search, then its winner, then the other trials by score.
    Clear the filter to see earlier searches of that name.

    \b
    To see                       In the UI
      the result                   open the search's run
      the report, meta-features    open the Artifacts tab of that run
      a trial's meta-features      read the description of that trial's run
      the trials with a learner    add to the filter: and params.learners LIKE '%lightgbm%'
      the trials that stack labels add to the filter: and params.use_probas = 'False'
      parallel coordinates         tick some trials, and press Compare

    \b
    Example:
      autostack ui --port 8080
    """
    if err.is_interactive:
        say(err, "Starting MLflow. Ctrl-C stops it.")
    tracking.serve_ui(tracking_uri, port, lambda link: say(out, link))


def versions(
    name: ModelName = None, tracking_uri: TrackingUri = None, as_json: AsJson = False
) -> None:
    """List a name's models, and mark the champion.

    The oldest version is first. Each comes with its history, the latest event first: why it won
    or lost, when it was chosen by hand, and when it was replaced. A terminal shows only the start
    of a long history, and a pipe or a file gets all of it.

    \b
    --json prints a list of objects with these keys:
      name, version, champion, run_id, created, verdict
      target, rows, metric, estimate, interval, latency_ms, model_bytes
      threshold   null unless you set one
      targets     for each of several targets, its own values of the keys from target on

    \b
    Example:
      autostack versions --name credit
    """
    from autostack.tracking.models.registry import list_versions

    found = list_versions(name, tracking_uri)
    if as_json:
        show_json([asdict(version) for version in found])
        return
    rows = [
        [
            f"{one.version} champion" if one.champion else one.version,
            one.created[:16].replace("T", " "),
            one.run_id[:8],
            one.target or "",
            f"{one.rows:,}" if one.rows else "",
            _estimate(one),
            shorten(one.verdict or "", 200) if out.is_terminal else one.verdict or "",
        ]
        for one in found
    ]
    say(out, text(found[0].name, "bold"), f": {count(len(found), 'version')}")
    headings = ["Version", "Made (UTC)", "Run", "Target", "Rows", "Estimate", "History"]
    show_table(out, headings, rows, marked=[row for row, one in enumerate(found) if one.champion])


def champion(
    version: Annotated[int | None, option("N", "Crown this version.", "--version", min=1)] = None,
    name: ModelName = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Show the champion, or make another version the champion.

    With --version, the command checks that the version loads, and moves the alias to it. Nothing
    is trained. The version is used as it was stored, so a threshold that you set on the former
    champion no longer applies; a warning says so. `autostack versions` shows the move.

    A name's first model is its champion, and so is a trial that you promote. Any other takes over
    only if it does not lose a comparison on the same rows, knows the champion's rows or newer
    ones, and keeps its threshold and caps. If the new table looks broken, or the two cannot be
    compared, the champion stays until you run this command.

    \b
    Example:
      autostack champion --version 2
    """
    from autostack.tracking.models.registry import list_versions

    if version is not None:
        from autostack.tracking.models.champion import set_champion

        chosen, former = set_champion(version, name, tracking_uri)
    else:
        found, former = list_versions(name, tracking_uri), None
        holders = [one for one in found if one.champion]
        if not holders:
            raise AutostackError(f"{found[0].name!r} has no champion. Name one with --version N.")
        [chosen] = holders
    moved = f", in place of {former}" if former not in (None, chosen.version) else ""
    say(out, f"The champion of {chosen.name} is version {chosen.version}{moved}.")
    say(out, f"It predicts {chosen.target!r}. Estimate: {_estimate(chosen)}.")


def _estimate(version: "registry.Version") -> str:
    """Write a version's estimate, and the threshold that the user set."""
    if version.targets:
        parts = [replace(version, targets=[], **figures) for figures in version.targets]
        return "; ".join(f"{part.target}: {_estimate(part)}" for part in parts)
    figure = f"{version.metric} {number(version.estimate)} ({span(version.interval)})"
    if math.isnan(version.estimate):
        figure = f"{version.metric} not estimated"
    if version.threshold is None:
        return figure
    return f"{figure}, threshold {version.threshold:.3g}"


def delete(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The search's run id.")],
    yes: Annotated[bool, flag("--yes -y", "Do not ask for confirmation.")] = False,
    tracking_uri: TrackingUri = None,
) -> None:
    """Delete a search with its trials, files and model versions.

    The command says what would go, and asks first. It refuses a search that is running, and one
    whose model is the champion or has another alias, unless that model is damaged.

    \b
    Example:
      autostack delete c117c46e
    """
    deletion = tracking.describe_deletion(run, tracking_uri)
    say(err, str(deletion))
    if not yes and not _confirmed():
        raise AutostackError("Nothing was deleted. Answer y, or pass --yes.")
    tracking.delete_search(deletion.run_id, tracking_uri)
    say(out, f"Deleted {deletion.run_id}")


def _confirmed() -> bool:
    try:
        return err.input("Delete it for good? [y/N] ", markup=False).strip().lower() in ("y", "yes")
    except EOFError:
        err.print()
        return False
