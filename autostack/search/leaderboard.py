"""A search's trials as a ranked table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from autostack.search.records import Trial

if TYPE_CHECKING:
    import pandas as pd

    from autostack.validation.metrics import Metric

COLUMNS = [
    "trial",
    "score",
    "members",
    "use_probas",
    "passthrough",
    "meta_learner",
    "latency_ms",
    "fit_seconds",
    "kind",
    "error",
]


def rank(trials: Sequence[Trial], metric: Metric, winner: int | None = None) -> list[Trial]:
    """Sort trials: the winner first, then the others by score, then those that failed.

    The winner is the last trial that took the lead, unless its number is given. It need not
    have the best score, since a trial has to win clearly.
    """
    if winner is None:
        winner = next((trial.number for trial in reversed(trials) if trial.leads), None)

    def place(trial: Trial) -> tuple[bool, float, int]:
        error = math.inf
        if trial.score is not None and not math.isnan(trial.score):
            error = metric.error(trial.score)
        return trial.number != winner, error, trial.number

    return sorted(trials, key=place)


def leaderboard(trials: Sequence[Trial], metric: Metric, winner: int | None = None) -> pd.DataFrame:
    """Make a table with a row for each trial, in the order of `rank`.

    The scores are those that the trials were selected by, and so are too good to quote.
    """
    import pandas as pd  # the command prints its table without

    rows = [
        (
            trial.number,
            trial.score,
            ", ".join(member.name for member in trial.candidate.members),
            trial.candidate.use_probas,
            trial.candidate.passthrough,
            trial.candidate.meta_learner,
            trial.latency_ms,
            trial.fit_seconds,
            trial.kind,
            trial.error,
        )
        for trial in rank(trials, metric, winner)
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"score": float, "latency_ms": float})


def faster_runners_up(trials: Sequence[Trial], metric: Metric, winner: Trial) -> list[Trial]:
    """List, by score, the trials that each predict at least a fifth faster than the last."""
    chosen = [winner]
    for trial in rank(trials, metric, winner.number)[1:]:
        fastest = chosen[-1].latency_ms
        if trial.score is not None and trial.latency_ms and trial.latency_ms < 0.8 * (fastest or 0):
            chosen.append(trial)
    return chosen[1:]
