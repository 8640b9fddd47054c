"""What users are told about their table before a search."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from autostack.errors import Notice
from autostack.table.columns.cells import Cells
from autostack.table.columns.kinds import Category, Text, examples
from autostack.table.encoder import CellWarning, InfiniteValueWarning, TableEncoder
from autostack.table.names import shown
from autostack.table.target import Target

_RELIABLE_CLASS_ROWS = 10
_ATTRIBUTE = "autostack_notices"


def attach(frame: Any, notices: Sequence[Notice]) -> None:
    """Let a frame carry what its reader has to say."""
    frame.attrs[_ATTRIBUTE] = json.dumps([astuple(notice) for notice in notices])


def attached_to(table: Any) -> list[Notice]:
    stored = getattr(table, "attrs", {}).get(_ATTRIBUTE, "[]")
    return [Notice(*fields) for fields in json.loads(stored)]


def about_target(target: Target, name: str) -> list[Notice]:
    found = []
    if missing := int((~target.kept).sum()):
        message = f"Left out {_count(missing, 'row')} with no value in the target {name!r}."
        found.append(Notice("missing_target", message, name))
    if target.merged:
        message = f"Took {shown(target.merged)} for the class that differs only in letter case."
        found.append(Notice("similar_levels", message, name))
    if (classes := target.task.classes) is not None:
        counts = np.bincount(target.y)
        rare = [at for at in np.argsort(counts, kind="stable") if counts[at] < _RELIABLE_CLASS_ROWS]
        if rare:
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


def about_copies(copies: np.ndarray, *, kept_together: bool) -> Notice:
    count = len(copies) - copies.max() - 1
    message = f"{_count(count, 'row')} repeat{'s' * int(count == 1)} another row's features. "
    if kept_together:
        return Notice("copies", message + "Copies stay in one fold.")
    return Notice("copies", message + "Folds follow your order or groups, and may part copies.")


def about_cells(
    encoder: TableEncoder, columns: Mapping[str, Cells], problems: Sequence[CellWarning]
) -> list[Notice]:
    found = []
    for problem in problems:
        for name, count in problem.counts.items():
            column = encoder.kinds_[name]
            if isinstance(problem, InfiniteValueWarning):
                kind, what = "infinite", _count(count, "infinite or huge number")
            else:
                assert not isinstance(column, Text)
                refused = np.asarray(column.read(columns[name])[1])
                kind = "unreadable"
                what = f"{_count(count, 'cell')} with no {column.kind}"
                what += f" ({examples(columns[name], refused)})"
            found.append(Notice(kind, f"Column {name!r} has {what}, treated as missing.", name))
    for name, column in encoder.kinds_.items():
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
