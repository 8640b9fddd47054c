"""The columns that might tie rows together: those that name a patient or a shop, and dates."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autostack.table.dataset import Dataset

MOST_CELLS = 400_000  # that are read to rank the columns
FEWEST_ROWS, MOST_ROWS = 2_000, 20_000
# With fewer values than this, counted as if they were equally common, a column is an ordinary
# category: new rows will have the same ones.
FEWEST_VALUES, FEWEST_IF_NAMED = 30, 8

_NAMES_A_UNIT = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|patient|subject|participant|customer|user)\W*$|^id[\W_])"
    r"|[a-z](Id|ID)$"
)
_NAMES_A_MOMENT = re.compile(r"(?i)(^|[\W_])(date|timestamp|period)$|^year$")
_NAMES_A_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")


@dataclass(frozen=True, eq=False)
class Suspect:
    name: str
    values: np.ndarray  # for every row of the data; NaN for a gap
    position: int | None = None  # among the features, if it is one
    is_category: bool = False


def date_columns(data: Dataset) -> list[Suspect]:
    """None, if the search follows an order already. Dates come before numbers named like one."""
    if data.order is not None:
        return []
    numbers = [c for c in _features(data) if _NAMES_A_MOMENT.search(c.name) and not c.is_category]
    return [c for c in _features(data, " (date)") + numbers if not _NAMES_A_BIRTH.search(c.name)]


def repeating_columns(data: Dataset, shuffled: np.ndarray) -> list[Suspect]:
    """Columns of many values that each recur, the likeliest to matter first."""
    columns = _features(data) + _left_out(data)
    size = np.clip(MOST_CELLS // max(len(columns), 1), FEWEST_ROWS, MOST_ROWS)
    rows = shuffled[:size]
    ranked = []
    for column in columns:
        values = column.values[rows]
        present = ~np.isnan(values)
        named = column.position is None or bool(_NAMES_A_UNIT.search(column.name))
        if present.mean() < 0.5 or (values[present] % 1).any():
            continue
        value = np.unique(values[present], return_inverse=True)[1]
        if _recurs(value, len(shuffled), FEWEST_IF_NAMED if named else FEWEST_VALUES):
            likeness = _likeness(value, data.y[rows][present], bool(data.task.n_classes))
            if named or column.is_category or likeness > 0:
                ranked.append((named + likeness, column))
    return [column for _, column in sorted(ranked, key=lambda pair: -pair[0])]


def _features(data: Dataset, part: str = "") -> list[Suspect]:
    """Those that are an input column as it stands, or else that part of one."""
    X = data.X
    return [
        Suspect(source, X.values[:, position], position, X.levels[position] > 0)
        for position, source in enumerate(data.encoder.sources_)
        if X.names[position] == source + part
    ]


def _left_out(data: Dataset) -> list[Suspect]:
    """Other columns can give a patient away when the one that names it is no feature."""
    codes = dict(data.repeating)
    if data.groups is not None and data.order is not None:  # a panel's folds split its groups
        codes |= {c.name: data.groups for c in data.encoder.columns_ if c.kind == "group"}
    return [Suspect(name, np.where(code < 0, np.nan, code)) for name, code in codes.items()]


def _recurs(value: np.ndarray, n_rows: int, fewest_values: int) -> bool:
    """Whether a sample shows enough values, and rows that mostly share theirs with another."""
    counts = np.bincount(value)
    chance_of_same = counts @ (counts - 1) / (len(value) * (len(value) - 1))
    return bool(0.5 / n_rows < chance_of_same < 1 / fewest_values)


def _likeness(value: np.ndarray, y: np.ndarray, are_classes: bool) -> float:
    """How much closer the targets of rows with one value are than those of neighbouring values.

    What chance explains is taken off, so it is negative for a quantity such as age.
    """
    by_value = np.argsort(value, kind="stable")
    value, y = value[by_value], y[by_value]
    if not are_classes:
        y = pd.Series(y).rank().to_numpy()
    counts = np.bincount(value)
    starts, row = np.cumsum(counts) - counts, np.flatnonzero(value[1:] == value[:-1])
    following = np.where(value[row] == value[-1], value[row] - 1, value[row] + 1)
    neighbour = starts[following] + row % counts[following]

    def distance(others: np.ndarray) -> float:
        return np.mean(y[row] != y[others] if are_classes else (y[row] - y[others]) ** 2)

    by_chance = 3 / np.sqrt(len(row))
    return 1 - distance(row + 1) / max(distance(neighbour), 1e-12) - by_chance
