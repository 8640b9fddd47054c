"""The sections that need new fits, and so wait until someone asks for the report."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from autostack.nesting.candidate import Candidate
from autostack.nesting.library import Library, NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import score_candidate
from autostack.report.chart import Range, spread_of
from autostack.report.page import templates
from autostack.search.delivery.assembly import held_out_predictor, served_shares
from autostack.search.records import Trial
from autostack.table.columns import Text
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix

GAP = re.compile(r"<!--later:(\w+)-->.*?<!--/later-->", re.DOTALL)
MAX_ROWS = 3_000
MIN_ROWS = 300
MAX_CELLS = 150_000  # rows times columns, so that a wide table is judged on fewer rows
SHUFFLES = 5
SECONDS = 20.0  # after which no further round of shuffles begins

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
) -> str:
    """Fill the page's gaps. `members` are the winner's."""
    candidate, library = winner.candidate, Library()
    for fitted in members:
        library.add(fitted)
    size = np.clip(MAX_CELLS // len(problem.data.encoder.required_), MIN_ROWS, MAX_ROWS)
    with threadpool_limits(1):  # as in the workers: on a busy machine, threads only get in the way
        added = contributions(
            problem, candidate, members, [*served_shares(problem, candidate, library)]
        )
        predict, rows = held_out_predictor(problem, candidate, members)
        rows = np.random.default_rng(problem.seed).permutation(rows)[:size]
        columns = importances(problem, predict, rows, advance)
    render = partial(
        templates().get_template("slow.html").render,
        run_id=run_id,
        metric=problem.metric,
        members=added,
        columns=columns,
        rows=len(rows),
    )
    return GAP.sub(lambda gap: render(section=gap[1]).strip(), page)


def contributions(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember], names: Sequence[str]
) -> list[Range]:
    """How much worse the stack scores without each named member, fold by fold."""
    if len(names) < 2:
        return []

    def errors_without(name: str | None) -> np.ndarray:
        kept = [fitted for fitted in members if fitted.member.name != name]
        smaller = replace(candidate, members=tuple(fitted.member for fitted in kept))
        return problem.metric.error(np.array(score_candidate(problem, smaller, kept).fold_scores))

    whole = errors_without(None)
    return _largest_first([spread_of(name, errors_without(name) - whole) for name in names])


def importances(
    problem: Problem, predict: Callable[[Matrix], np.ndarray], rows: np.ndarray, advance: Progress
) -> list[Range]:
    """How much worse the model scores on these rows when one original column is shuffled."""
    X, encoder = problem.data.X[rows], problem.data.encoder
    rng, began = np.random.default_rng(problem.seed), time.monotonic()

    def error(matrix: Matrix) -> float:
        return problem.metric.error(problem.score(rows, predict(matrix)))

    whole, losses, columns = error(X), defaultdict(list), len(encoder.required_)
    for done in range(SHUFFLES):
        if time.monotonic() - began > SECONDS:
            break
        shuffles = _shuffle_each(X, encoder, rng.permutation(len(rows)))
        for position, (name, shuffled) in enumerate(shuffles, start=1):
            losses[name].append(error(shuffled) - whole)
            advance(done * columns + position, SHUFFLES * columns)
    return _largest_first([spread_of(name, values) for name, values in losses.items()])


def _shuffle_each(
    X: Matrix, encoder: TableEncoder, order: np.ndarray
) -> Iterator[tuple[str, Matrix]]:
    """Per original column, the matrix with all the features made from it put in `order`."""
    sources = np.array(encoder.sources_, dtype=object)
    texts = [name for name, kind in encoder.kinds_.items() if isinstance(kind, Text)]
    for name in encoder.required_:
        values, words = np.where(sources == name, X.values[order], X.values), X.words
        if words is not None and name in texts:  # each text column has an equal block
            width = words.shape[1] // len(texts)
            blocks = [words[:, at * width : (at + 1) * width] for at in range(len(texts))]
            blocks[texts.index(name)] = blocks[texts.index(name)][order]
            words = sparse.hstack(blocks, format="csr")
        yield name, replace(X, values=values, words=words)


def _largest_first(ranges: list[Range]) -> list[Range]:
    return sorted(ranges, key=lambda row: -np.nan_to_num(row.value))
