"""Row numbers and IDs, which say nothing about new rows but may say much about the file's order."""

import re

import numpy as np
import pandas as pd

from autostack.table.columns import Category, Column, Number
from autostack.table.columns.cells import Cells

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|idx|no|nr|number)\W*$|^id[\W_]|^(index|row|row.?num|#)$)"
    r"|[a-z](Id|ID|No|Number)$"
)
# What pandas and R call an index that was saved with its table, also twice or before a join.
_SAVED_INDEX = re.compile(r"(Unnamed: 0|index|level_0|\.\.\.1)(\.\d+|_[xy])*")
_MEASURE_NAME = re.compile(
    r"(?i)(^|[\W_])(year|yr|jahr|month|week|day|hour|minute|second|age|dose|dosage|temp|temperature"
    r"|concentration|depth|distance|height|length|weight|size|speed|price|mg|ml|kg|km|cm)s?([\W_]|$)"
)
_YEARS = (1500, 2200)
_NEARLY_ALL = 0.95
_MISSED_REPEATS = 10  # this many repeats expected and none seen: the values were handed out


def is_identifier(column: Column, cells: Cells) -> bool:
    """Whether a column names rows. A measurement does not become one by having no repeats."""
    if isinstance(column, Category):
        filled = len(cells) - cells.array.null_count
        return filled >= _NEARLY_ALL * len(cells) and len(column.codes) >= _NEARLY_ALL * filled
    if not isinstance(column, Number) or column.unit or column.currency:
        return False
    values, _ = column.read(cells)
    present = values[~np.isnan(values)]
    if len(present) < _NEARLY_ALL * len(values) or not _are_whole(present):
        return False
    if _is_saved_index(cells.name, present):
        return True
    if has_id_name(cells.name):
        return len(pd.unique(present)) >= _NEARLY_ALL * len(present)
    return not _MEASURE_NAME.search(cells.name) and _were_handed_out(present)


def has_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def _are_whole(values: np.ndarray) -> bool:
    return not (values[np.isfinite(values)] % 1).any()


def _are_years(values: np.ndarray) -> bool:
    return bool(values.min() >= _YEARS[0] and values.max() <= _YEARS[1])


def _is_saved_index(name: str, values: np.ndarray) -> bool:
    """It may repeat, as it does after frames were joined."""
    if not _SAVED_INDEX.fullmatch(name) or _are_years(values):
        return False
    return name.startswith("Unnamed") or bool(np.mean(np.diff(values) == 1) > 0.9)


def _were_handed_out(values: np.ndarray) -> bool:
    """Too dense to have no repeats by chance, and neither years nor steps such as 5, 10, 15."""
    count, span = len(values), np.ptp(values) + 1
    if span < count or (span > count and count**2 / (2 * span) < _MISSED_REPEATS):
        return False
    return bool(np.diff(np.sort(values)).min() == 1) and not _are_years(values)
