"""Makes the report: one HTML page that describes the delivered model and its search.

A page is made in up to three steps. `render` writes it at the end of a search, and leaves
placeholders for the sections that take seconds. `complete` fills those when someone asks for the
report. `for_version` adapts a copy to one registered version, since the versions that differ only
in their threshold share a run, and so a page.

The templates escape every value, so column names and labels stay text, and cannot imitate the
markup that the later steps look for.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from threadpoolctl import threadpool_limits

from autostack import __version__, formatting
from autostack.errors import AutostackError
from autostack.model.meta_learners import UNTOUCHED
from autostack.model.searched import Model
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import score_candidate
from autostack.report import effects, history, predictions, wording
from autostack.report.chart import Whisker, about_zero
from autostack.search.leaderboard import faster_runners_up, rank
from autostack.search.records import Result

LEADERS = 10
RUNNERS_UP = 5
PLACEHOLDER = re.compile(r"<!--later:(\w+)-->.*?<!--/later-->", re.DOTALL)
# The parts that depend on the version. The stored pages of every release have this markup.
TITLE_END = re.compile("(?<=</h1>)")
CONFUSION = re.compile("<h3>Confusion</h3>.*?</p>", re.DOTALL)
ESTIMATE = re.compile('<div class="card main">.*?</div>', re.DOTALL)

Progress = Callable[[int, int], object]  # is called with the work done, and the work in all


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("autostack.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, about_zero=about_zero, UNTOUCHED=UNTOUCHED)
    for write in formatting.number, formatting.span, formatting.count, formatting.shorten:
        environment.filters[write.__name__] = write
    environment.filters["signed"] = wording.signed
    return environment


def _outline(result: Result) -> dict[str, Any]:
    """Gather what both the page and a notebook show."""
    problem = result.setup.problem
    return {
        "result": result,
        "problem": problem,
        "metric": problem.metric,
        "members": wording.by_share(result.shares),
        "leaders": rank(result.trials, problem.metric, result.winner.number)[:LEADERS],
    }


def notebook_html(result: Result) -> str:
    """Render the estimate, the warnings, the stack and the best trials for a notebook."""
    return _templates().get_template("notebook.html").render(_outline(result))


def render(result: Result) -> str:
    """Render a search's page, with placeholders for the sections that `complete` fills."""
    problem, winner = result.setup.problem, result.winner
    metric, trials = problem.metric, history.scored(result.trials)
    faster = faster_runners_up(trials, metric, winner)[:RUNNERS_UP]
    sample = predictions.Sample.of(problem, result.predictions)
    heaviest = {name: result.members[name] for name, _ in wording.by_share(result.shares)}
    template = _templates().get_template("page.html")
    return template.render(
        _outline(result),
        release=__version__,
        Whisker=Whisker,
        sample=sample,
        fit_charts=predictions.charts(sample),
        confusion=predictions.confusion(sample, result.model.threshold),
        uncertainty=getattr(result.model, "uncertainty_", None),
        correlations=predictions.residual_correlations(sample, heaviest),
        over_time=history.over_time(trials, metric, winner),
        against_latency=history.against_latency(trials, metric, winner, faster),
        faster=faster,
        choices=history.choices(trials, metric, problem.task),
        score_axis=history.score_axis(trials, metric, [winner]),
    )


def is_complete(page: str) -> bool:
    """Tell whether a page has no placeholder left."""
    return PLACEHOLDER.search(page) is None


def complete(
    page: str,
    run_id: str,
    problem: Problem,
    stack: Candidate,
    members: Sequence[NestedMember],
    model: Model | None,
    advance: Progress,
) -> str:
    """Fill a page's placeholders, given the winner's `stack` and the `members` that its model kept.

    If the `model` could not be loaded, the placeholder for its columns' importance stays.
    """
    with threadpool_limits(1):  # on a busy machine, threads only get in the way of small fits
        added = contributions(problem, stack, members, advance)
    facts: dict[str, Any] = {"run_id": run_id, "problem": problem, "members": added}
    if model is not None:
        with suppress(AutostackError):  # the user's own code may refuse made-up rows
            facts["importance"] = model.feature_importance()
            facts["effects"] = effects.charts(model, facts["importance"], problem.task)

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[1] == "columns" and "effects" not in facts:
            return placeholder[0]
        return _section(placeholder[1], facts)

    return PLACEHOLDER.sub(fill, page)


def contributions(
    problem: Problem, stack: Candidate, members: Sequence[NestedMember], advance: Progress
) -> list[Whisker]:
    """Measure how much worse the stack of these members scores without each of them.

    The meta-learner is fitted again without that member. The result is the mean and the standard
    error over the outer folds, with the most useful member first.
    """
    if len(members) < 2:
        return []

    def errors_without(left_out: NestedMember | None) -> np.ndarray:
        kept = [fitted for fitted in members if fitted is not left_out]
        smaller = replace(stack, members=tuple(fitted.member for fitted in kept))
        return problem.metric.error(np.array(score_candidate(problem, smaller, kept).fold_scores))

    whole, added = errors_without(None), []
    for fitted in members:
        added.append(Whisker.of_mean(fitted.member.name, errors_without(fitted) - whole))
        advance(len(added), len(members))
    return sorted(added, key=lambda row: -np.nan_to_num(row.value))


def for_version(page: str, version: int, model: Model, problem: Problem, nested: np.ndarray) -> str:
    """Name the version on a page, and show the decisions at the threshold that its model has.

    `nested` holds the search's nested predictions. If the metric scores decisions and the
    threshold has changed since the search, the estimate no longer applies, and is withdrawn.
    """
    facts = {"version": version, "threshold": model.threshold, "problem": problem}
    page = TITLE_END.sub(lambda _: _section("version", facts), page)
    if model.threshold is None:
        return page
    confusion = predictions.confusion(predictions.Sample.of(problem, nested), model.threshold)
    page = CONFUSION.sub(lambda _: _section("confusion", facts | {"confusion": confusion}), page)
    if model.origin_ is not None and model.origin_.estimate_at(model.threshold) is None:
        page = ESTIMATE.sub(lambda _: _section("no_estimate", facts), page)
    return page


def join(pages: list[str]) -> str:
    """Make one page of several targets' reports, with all bodies under the first head."""
    head, _, _ = pages[0].partition("</body>")
    bodies = [page.partition("<body>")[2].partition("</body>")[0] for page in pages[1:]]
    return head + "".join(bodies) + pages[0][len(head) :]


def _section(name: str, facts: dict[str, Any]) -> str:
    return _templates().get_template("later.html").render(facts, section=name).strip()
