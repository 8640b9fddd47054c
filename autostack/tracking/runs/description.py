"""The few lines of Markdown that tell a search's result on its run's page."""

import re

from autostack.search.records import Result

_MAX_LISTED = 8
# An underscore inside a word is no markup, and members' names are full of them.
_MARKUP = re.compile(r"[&<>\[\]`*~\\|#!:@$]|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])")


def as_text(value: object) -> str:
    """Users' text, with nothing left in it that Markdown or HTML would act on."""
    text = " ".join(str(value).split())[:400]
    return _MARKUP.sub(lambda sign: f"&#{ord(sign[0])};", text)


def describe(result: Result) -> str:
    problem, estimate = result.setup.problem, result.estimate
    low, high = map(_figure, estimate.interval)
    usual = "rows like these" if result.other_estimates else "new rows"
    lines = [
        f"**Expect {as_text(problem.metric.name)} {_figure(estimate.value)}** on {usual} "
        f"(95% interval {low} to {high}), predicting {as_text(problem.data.target)} from "
        f"{len(problem.data.y):,} rows."
    ]
    for other in result.other_estimates:
        lines.append(f"**{as_text(other.describe(problem))}**")
    lines.append(f"{_origin(result)}: {_stack(result)}.")
    if len(result.shares) > 1:
        single, score = result.best_single
        lines[-1] += (
            f" Its selection score is {_figure(result.winner.score or 0)}; the best single member,"
            f" {as_text(single)}, has {_figure(score)}."
        )
    if test := result.test:
        lines.append(f"On {test.rows:,} {test.source} rows it scored {_figure(test.score)}.")
    if result.notices:
        lines.append("\n".join(f"- {as_text(n.message)}" for n in result.notices[:_MAX_LISTED]))
    lines.append("The report and the leaderboard are among the artifacts of the search's run.")
    return "\n\n".join(lines)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def _origin(result: Result) -> str:
    setup = result.setup
    if not setup.derived_from:
        return f"Trial {result.winner.number} won, of {len(result.trials)}"
    search = _link(f"search {setup.derived_from[:8]}", setup.derived_from)
    if promoted := setup.options.promoted_trial:
        trial = _link(f"trial {promoted.number}", promoted.run_id)
        return f"Promoted from {trial} of {search}"
    return f"Refitted from {search}"


def _link(text: str, run_id: str) -> str:
    return f"[{text}](#/runs/{run_id})"


def _stack(result: Result) -> str:
    """With the members that the model has, which may be fewer than its trial's."""
    names = sorted(result.shares, key=lambda name: -result.shares[name])
    members = as_text(", ".join(names[:_MAX_LISTED]))
    if len(names) == 1:
        return f"{members} alone"
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return f"{as_text(result.served.meta_learner)} over {members}{more}"
