"""What users are told about their table before a search."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from autostack.errors import Notice
from autostack.table.columns import Category, Quantity
from autostack.table.columns.cells import Cells
from autostack.table.encoder import CellWarning, InfiniteValueWarning, TableEncoder
from autostack.table.names import shown

_RELIABLE_CLASS_ROWS = 10
_ATTRIBUTE = "autostack_notices"


def attach(frame: Any, notices: Sequence[Notice]) -> None:
    """Let a frame carry what its reader has to say."""
    frame.attrs[_ATTRIBUTE] = json.dumps([astuple(notice) for notice in notices])


def attached_to(table: Any) -> list[Notice]:
    stored = getattr(table, "attrs", {}).get(_ATTRIBUTE, "[]")
    return [Notice(*fields) for fields in json.loads(stored)]


def about_summaries(rows: np.ndarray) -> Notice:
    numbers = [f"{row + 1:,}" for row in np.flatnonzero(rows)[:6]]
    listed = ", ".join(numbers[:5]) + ", ..." * (len(numbers) > 5)
    message = f"Left out {_count(rows.sum(), 'row')} of totals or averages (data row {listed})."
    return Notice("left_out_rows", message)


def about_missing_target(name: str, count: int) -> Notice:
    message = f"Left out {_count(count, 'row')} with no value in the target {name!r}."
    return Notice("missing_target", message, name)


def about_non_values(cells: Cells, rows: np.ndarray, *, sentinels: bool) -> Notice:
    message = (
        f"Left out {_count(rows.sum(), 'row')} in which the target {cells.name!r} has "
        f"{cells.examples(rows)} in place of a value."
    )
    if sentinels:
        message += f" --type {cells.name + '=number'!r} keeps all numbers."
    return Notice("left_out_rows", message, cells.name)


def about_words_as_classes(cells: Cells, rows: np.ndarray) -> Notice:
    message = f"Among the numbers in {cells.name!r}, took {cells.examples(rows)} for classes too."
    return Notice("unreadable", message, cells.name)


def about_classes(
    name: str, classes: np.ndarray, y: np.ndarray, merged: Sequence[str]
) -> list[Notice]:
    found = []
    if merged:
        message = f"In the target {name!r}, took {shown(merged)} for the commoner spelling."
        found.append(Notice("similar_levels", message, name))
    counts = np.bincount(y)
    if rare := [
        at for at in np.argsort(counts, kind="stable") if counts[at] < _RELIABLE_CLASS_ROWS
    ]:
        others = [str(classes[at]) for at in rare[1:]]
        message = (
            f"Class {shown([str(classes[rare[0]])])} has only {_count(counts[rare[0]], 'row')}"
            + (f" (also under {_RELIABLE_CLASS_ROWS}: {shown(others)})" if others else "")
            + ", so the estimate is unreliable."
        )
        found.append(Notice("rare_class", message, name))
    return found


def about_identifier(name: str) -> Notice:
    message = (
        f"Left out {name!r}, which looks like a row number or ID. --keep {name!r} restores it."
    )
    return Notice("identifier", message, name)


def about_copies(copies: np.ndarray, stamps: Sequence[str], *, kept_together: bool) -> Notice:
    count = len(copies) - copies.max() - 1
    message = f"{_count(count, 'row')} repeat{'s' * int(count == 1)} another row's features"
    message += f", apart from {shown(stamps)}. " if stamps else ". "
    if kept_together:
        return Notice("copies", message + "Copies stay in one fold.")
    message += "Folds follow your order or groups, and may part copies."
    return Notice("parted_copies", message)


def about_cells(
    encoder: TableEncoder, columns: Mapping[str, Cells], problems: Sequence[CellWarning]
) -> list[Notice]:
    found = []
    for problem in problems:
        if isinstance(problem, InfiniteValueWarning):
            for name, count in problem.counts.items():
                what = _count(count, "infinite or huge number")
                message = f"Column {name!r} has {what}, treated as missing."
                found.append(Notice("infinite", message, name))
        else:
            found.append(Notice("unreadable", str(problem), next(iter(problem.counts))))
    for name, column in encoder.kinds_.items():
        if isinstance(column, Quantity) and column.remarks:
            odd = np.asarray(column.read(columns[name])[1])
            message = (
                f"Column {name!r} has {_count(odd.sum(), 'cell')} with no plain {column.kind} "
                f"({columns[name].examples(odd)}), kept as levels beside the {column.kind}s."
            )
            found.append(Notice("unreadable", message, name))
        if isinstance(column, Category) and (alike := _alike(column)):
            message = f"Column {name!r} has levels that look alike but stay apart: {shown(alike)}."
            found.append(Notice("similar_levels", message, name))
    return found


def _alike(column: Category) -> list[str]:
    """The first words that differ only in letter case or a full stop."""
    if len(column.loose_codes) == len(column.codes):
        return []
    spellings = defaultdict(list)
    for level in column.codes:
        if len(level) > 2:
            spellings[level.casefold().rstrip(".")].append(level)
    return next((levels for levels in spellings.values() if len(levels) > 1), [])


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"
