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
    problem, winner, estimate = result.setup.problem, result.winner, result.estimate
    candidate, (single, single_score) = winner.candidate, result.best_single
    names = sorted((m.name for m in candidate.members), key=lambda n: -winner.weights.get(n, 0))
    members = ", ".join(names[:_MAX_LISTED])
    if len(names) > _MAX_LISTED:
        members += f" and {len(names) - _MAX_LISTED} more"
    lines = [
        f"**Expect {as_text(problem.metric.name)} {estimate.value:.4g}** on new rows "
        f"(95% interval {estimate.interval[0]:.4g} to {estimate.interval[1]:.4g}), predicting "
        f"{as_text(problem.data.target)} from {len(problem.data.y):,} rows.",
        f"Trial {winner.number} won, of {len(result.trials)}: {as_text(candidate.meta_learner)} "
        f"over {as_text(members)}. Its selection score is {winner.score:.4g}; the best single "
        f"member, {as_text(single)}, has {single_score:.4g}.",
    ]
    if test := result.test:
        lines.append(f"On {test.rows:,} {test.source} rows it scored {test.score:.4g}.")
    if result.setup.derived_from:
        lines.append(f"Its recipe comes from run {as_text(result.setup.derived_from)}.")
    if result.notices:
        lines.append("\n".join(f"- {as_text(n.message)}" for n in result.notices[:_MAX_LISTED]))
    lines.append("The report, the leaderboard and the meta-features are under Artifacts.")
    return "\n\n".join(lines)
