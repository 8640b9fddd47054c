"""Values that are typical of a training column, written as a user would write them.

They are read off the model's `Background`, so each number stands for at least five training rows,
and nothing says which values went together. A `column` may be of an older release's class, so it
is told by its `kind`.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from autostack.model.service.explanation import Background
from autostack.table.columns.spelling import as_text

MAX_POINTS = 20  # along a column of numbers or dates
MAX_LEVELS = 50  # of a category
PLACEHOLDER = "example"  # for free text, and for a category whose levels are all rare


def grid(background: Background, name: str, column: Any, ends: Any = ()) -> list[Any]:
    """Choose values that cover a column: quantiles in order, or levels, the commonest first.

    The `ends` of its range are added if its quantiles are all alike, as those of a rare flag are.
    """
    slices = background.slices_of(name)
    if column.kind == "text":
        return []
    if column.kind == "boolean":
        return [False, True]
    if column.kind == "category":
        counts = np.bincount(slices.astype(int), minlength=len(column.codes))
        levels = sorted(column.codes, key=lambda level: -counts[column.codes[level]])
        return levels[:MAX_LEVELS]
    points = np.unique(slices)
    if len(points) < 2:
        points = np.union1d(points, ends)
    if len(points) > MAX_POINTS:
        points = points[np.linspace(0, len(points) - 1, MAX_POINTS).round().astype(int)]
    return list(dict.fromkeys(_quantity(column, point) for point in points))


def example(background: Background, name: str, column: Any) -> Any:
    """Make up a cell: a column's median, or its commonest level unless that is rare."""
    slices, placeholder = background.slices_of(name), background.shapes.get(name) or PLACEHOLDER
    if column.kind == "category":
        counts = np.bincount(slices.astype(int), minlength=1)
        return grid(background, name, column)[0] if counts.max() > 1 else placeholder
    if column.kind == "text":
        return placeholder
    median = np.sort(slices)[len(slices) // 2] if len(slices) else 0.0
    if column.kind == "boolean":
        return bool(median)
    if column.kind == "number":
        median = _rounded(median, np.ptp(slices) if len(slices) else 0)
    return as_cell(column, _quantity(column, median))


def as_cell(column: Any, value: Any) -> Any:
    """Write a value of `grid` so that its column reads it back, in a type that JSON has."""
    if column.kind == "date":
        return value.isoformat().removesuffix("T00:00:00")
    if column.kind == "time":
        return str(value).removeprefix("0 days ")
    if column.kind != "number":
        return value
    if column.unit != "%" and not getattr(column, "needs_unit", False):  # format 1 has none
        return int(value) if value.is_integer() else value
    amount = float(f"{100 * value:.12g}") if column.unit == "%" else value
    digits = as_text(amount, unambiguous=True).replace(".", column.decimal or ".")
    return f"{digits} {column.unit}"


def _rounded(value: float, spread: float) -> float:
    """Round a value to the second digit of its column's spread, or to a whole number."""
    return round(value, max(0, 1 - math.floor(math.log10(spread)))) if spread else value


def _quantity(column: Any, encoded: float) -> Any:
    """Convert the days of a date, or the hours of a time, to pandas' own type."""
    if column.kind == "date":
        moment = pd.Timestamp(round(encoded * 86400), unit="s")
        return moment if column.has_time else moment.normalize()
    if column.kind == "time":
        return pd.Timedelta(seconds=round(encoded * 3600))
    return float(encoded)
