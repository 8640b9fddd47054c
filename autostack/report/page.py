"""Fill the templates. Autoescaping keeps column names and labels as text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from autostack import __version__
from autostack.model.meta_learners import UNTOUCHED
from autostack.report import history, predictions, wording
from autostack.report.chart import Range, about_zero
from autostack.search.leaderboard import faster_runners_up, rank
from autostack.search.records import Result

LEADERS = 10
RUNNERS_UP = 5


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("autostack.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        wording=wording, about_zero=about_zero, version=__version__, UNTOUCHED=UNTOUCHED
    )
    environment.filters.update(
        number=wording.number, signed=wording.signed, shorten=wording.shorten
    )
    return environment


def _outline(result: Result) -> dict[str, Any]:
    problem = result.setup.problem
    return {
        "result": result,
        "problem": problem,
        "metric": problem.metric,
        "members": wording.by_weight(result.shares),
        "leaders": rank(result.trials, problem.metric, result.winner.number)[:LEADERS],
    }


def render(result: Result) -> str:
    """The search's page, with gaps for the sections that `slow.complete` fills later."""
    outline = _outline(result)
    metric, winner, estimate = outline["metric"], result.winner, result.estimate
    trials = history.scored(result.trials)
    faster = faster_runners_up(trials, metric, winner)[:RUNNERS_UP]
    seen = predictions.sample(result)
    names = [name for name, _ in outline["members"]]
    rivals = {
        "the best single member": estimate.versus_single,
        "the plain average": estimate.versus_average,
    }
    page = templates().get_template("page.html")
    return page.render(
        outline,
        rivals=rivals,
        gains=[Range(name, rival.gain, *rival.interval) for name, rival in rivals.items()],
        seen=seen,
        fit_charts=predictions.charts(result, seen),
        confusion=predictions.confusion(result, seen),
        threshold=result.model.threshold,
        uncertainty=getattr(result.model, "uncertainty_", None),
        likeness=predictions.error_likeness(result, seen, names),
        over_time=history.over_time(trials, metric, winner),
        against_latency=history.against_latency(trials, metric, winner, faster),
        faster=faster,
        choices=history.choices(trials, metric, result.setup.problem.task),
        score_axis=history.score_axis(trials, metric, [winner]),
        effects=history.hyperparameters(trials),
    )


def notebook_html(result: Result) -> str:
    """The estimate, the stack and the leaderboard, styled so as to touch nothing around them."""
    return templates().get_template("notebook.html").render(_outline(result))
