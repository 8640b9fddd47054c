"""The commands about a name's versions: versions and champion."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from autostack.cli.options import AsJson, TrackingUri, option
from autostack.cli.terminal import out, say, show_json, show_table, text
from autostack.errors import AutostackError

if TYPE_CHECKING:
    from autostack.tracking.models.registry import Version

Name = Annotated[str | None, option("NAME", "Default: the name searched last.", "--name")]


def versions(name: Name = None, tracking_uri: TrackingUri = None, as_json: AsJson = False) -> None:
    """List a name's models, and mark the champion."""
    from autostack.report import wording
    from autostack.tracking.models.versions import list_versions

    found = list_versions(name, tracking_uri)
    if as_json:
        show_json([asdict(version) for version in found])
        return
    rows = []
    for one in found:
        cells = (
            f"{one.version}{' champion' * one.champion}",
            one.created[:16].replace("T", " "),
            one.run_id[:8],
            one.target or "",
            f"{one.rows:,}" if one.rows else "",
            _estimate(one),
            wording.shorten(one.verdict or "", 200),
        )
        rows.append([text(cell, "bold green" if one.champion else "") for cell in cells])
    say(out, text(found[0].name, "bold"), f": {wording.count(len(found), 'version')}")
    headings = ["Version", "Made (UTC)", "Run", "Target", "Rows", "Estimate", "Verdict at the time"]
    show_table(out, headings, rows)


def champion(
    version: Annotated[
        int | None, option("N", "Make this version the champion.", "--version", min=1)
    ] = None,
    name: Name = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Show the champion, or make another version the champion. Nothing is trained."""
    from autostack.tracking.models.versions import list_versions, set_champion

    if version is not None:
        chosen, former = set_champion(version, name, tracking_uri)
    else:
        found, former = list_versions(name, tracking_uri), None
        if not (holders := [one for one in found if one.champion]):
            raise AutostackError(f"{found[0].name!r} has no champion. Name one with --version N.")
        [chosen] = holders
    moved = f", in place of {former}" if former not in (None, chosen.version) else ""
    say(out, f"The champion of {chosen.name} is version {chosen.version}{moved}.")
    say(out, f"It predicts {chosen.target!r}. Estimate: {_estimate(chosen)}.")


def _estimate(version: "Version") -> str:
    from autostack.report import wording

    figure = f"{wording.number(version.estimate)} ({wording.span(version.interval)})"
    if math.isnan(version.estimate):
        figure = "not estimated"
    threshold = "" if version.threshold is None else f", threshold {version.threshold:.3g}"
    return f"{version.metric} {figure}{threshold}"
