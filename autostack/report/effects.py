"""Charts of the mean prediction along the columns that a model relies on most."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from autostack.errors import AutostackError
from autostack.formatting import shorten
from autostack.model.searched import Model
from autostack.report.chart import Axis, Chart
from autostack.validation.task import Task

MAX_CHARTS = 6
MAX_LINES = 6  # the colours of the style sheet
MAX_LEVELS = 6  # whose names fit under a chart
AXIS_LETTERS = 48  # that fit under a chart


def charts(model: Model, importance: pd.Series, task: Task) -> list[Chart]:
    """Draw the effects of the most important columns, on one scale so that they compare."""
    curves: list[pd.DataFrame] = []
    for name in importance.index[importance > 0]:
        if len(curves) < MAX_CHARTS:
            with suppress(AutostackError):  # free text has no values to draw along
                curves.append(model.effect(name))
    if not curves:
        return []
    label = "Mean probability" if task.n_classes else "Mean prediction"
    if task.positive is not None:
        label += f" of {task.positive_label!r}"
    y = Axis.around(label, np.concatenate([curve.iloc[:, 1:] for curve in curves]))
    return [_chart(curve, y, task) for curve in curves]


def _chart(curve: pd.DataFrame, y: Axis, task: Task) -> Chart:
    """Draw one column's effect. With many classes, draw those that it moves most."""
    values = curve.iloc[:, 0]
    has_levels = values.dtype.kind not in "fmM"
    if has_levels:
        values = values.iloc[:MAX_LEVELS]
    places, x = _level_axis(values) if has_levels else _quantity_axis(values)
    chart = Chart(shorten(values.name, 60), x, y)
    if len(values) < len(curve):
        chart.caption = "The commonest levels."
    means = curve.iloc[: len(values), 1:].to_numpy()
    moved_most = np.argsort(-np.ptp(means, axis=0), kind="stable")[:MAX_LINES]
    for colour, at in enumerate(sorted(moved_most)):
        if not has_levels:
            chart.line(places, means[:, at], f"c{colour}")
        chart.dots(places, means[:, at], f"c{colour} large" if has_levels else f"c{colour}")
        if task.classes is not None and task.positive is None:
            chart.legend.append((f"c{colour}", shorten(task.classes[at], 30)))
    return chart


def _level_axis(levels: pd.Series) -> tuple[np.ndarray, Axis]:
    """Place the levels of a category side by side."""
    words = [shorten(level, AXIS_LETTERS // len(levels)) for level in levels]
    return np.arange(len(levels)), Axis("", -0.5, len(levels) - 0.5, marks=tuple(enumerate(words)))


def _quantity_axis(values: pd.Series) -> tuple[np.ndarray, Axis]:
    """Place numbers, times or dates along an axis."""
    if values.dtype.kind == "f":
        return values.to_numpy(), Axis.around("", values)
    places = values.to_numpy("timedelta64[s]" if values.dtype.kind == "m" else "datetime64[s]")
    hours = places.astype(float) / 3600
    if values.dtype.kind == "m":
        return hours, Axis.around("Hours", hours)
    marked = np.linspace(hours[0], hours[-1], 3)
    days = [str(np.datetime64(int(hour // 24), "D")) for hour in marked]
    return hours, replace(Axis.around("", hours), marks=tuple(zip(marked, days, strict=True)))
