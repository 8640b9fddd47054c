"""The sections that take seconds, and so wait until someone asks for the report."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import score_candidate
from autostack.report.chart import Range, spread_of
from autostack.report.page import templates
from autostack.search.records import Trial

if TYPE_CHECKING:
    import pandas as pd

GAP = re.compile(r"<!--later:(\w+)-->.*?<!--/later-->", re.DOTALL)

Progress = Callable[[int, int], None]  # told the work done and its total


def is_complete(page: str) -> bool:
    return GAP.search(page) is None


def complete(
    page: str,
    run_id: str,
    problem: Problem,
    winner: Trial,
    members: Sequence[NestedMember],
    advance: Progress,
    importance: "pd.Series | None" = None,
) -> str:
    """Fill the page's gaps, from the delivered model's members and its `feature_importance()`.

    Without the latter, that gap stays.
    """
    with threadpool_limits(1):  # as in the workers: on a busy machine, threads only get in the way
        added = contributions(problem, winner.candidate, members, advance)
    template = templates().get_template("slow.html")
    facts = {"run_id": run_id, "problem": problem, "members": added, "importance": importance}

    def fill(gap: re.Match[str]) -> str:
        if gap[1] == "columns" and importance is None:
            return gap[0]
        return template.render(facts, section=gap[1]).strip()

    return GAP.sub(fill, page)


def contributions(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember], advance: Progress
) -> list[Range]:
    """How much worse the stack of these members scores without each of them, fold by fold."""
    if len(members) < 2:
        return []

    def errors_without(left_out: NestedMember | None) -> np.ndarray:
        kept = [fitted for fitted in members if fitted is not left_out]
        smaller = replace(candidate, members=tuple(fitted.member for fitted in kept))
        return problem.metric.error(np.array(score_candidate(problem, smaller, kept).fold_scores))

    whole, added = errors_without(None), []
    for fitted in members:
        added.append(spread_of(fitted.member.name, errors_without(fitted) - whole))
        advance(len(added), len(members))
    return sorted(added, key=lambda row: -np.nan_to_num(row.value))
