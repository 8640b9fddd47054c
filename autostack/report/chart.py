"""The geometry of small charts, which `parts.html` turns into SVG.

The report draws its own charts so that it needs no script, and takes little of a search's time.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

MARGIN = 0.06  # of the values' spread, so that no dot touches the frame
LOG_MARGIN = 1.4  # the same as a factor, on a logarithmic axis
MOST_STEPS = 6  # between the ticks of an axis, so that their labels do not overlap


@dataclass(frozen=True)
class Axis:
    """A labelled range of values, on a linear or a logarithmic scale."""

    label: str
    low: float
    high: float
    log: bool = False
    marks: tuple[tuple[float, str], ...] = ()  # values to mark with words, in place of round ones

    @property
    def reach(self) -> float:
        """Return the absolute value of the end that is furthest from zero."""
        return max(abs(self.low), abs(self.high))

    @classmethod
    def around(cls, label: str, values: ArrayLike, log: bool = False) -> Self:
        """Make an axis that holds all the values, with a margin."""
        low, high = float(np.min(values)), float(np.max(values))
        if log:
            return cls(label, low / LOG_MARGIN, high * LOG_MARGIN, log=True)
        margin = MARGIN * (high - low)
        if math.isclose(low, high):
            margin = 0.01 * abs(high) or 1.0
        return cls(label, low - margin, high + margin)

    def share(self, values: ArrayLike) -> np.ndarray:
        """Place each value between 0 and 1 along the axis. A value beyond it goes to its end."""
        scale = np.log if self.log else np.asarray
        inside = np.clip(np.asarray(values, float), self.low, self.high)
        return (scale(inside) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def ticks(self) -> list[tuple[float, str]]:
        """Choose round values to mark, and return the place and the text of each."""
        if self.marks:
            return [(float(self.share(value)), words) for value, words in self.marks]
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            factors = (1,) if len(powers) > 4 else (1, 2, 5)
            values = [factor * 10.0**power for power in powers for factor in factors]
        else:
            rough = (self.high - self.low) / MOST_STEPS
            unit = 10.0 ** math.floor(math.log10(rough))
            step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
            values = [n * step for n in range(int(self.low // step), int(self.high // step) + 2)]
        return [(float(self.share(v)), _tick(v)) for v in values if self.low <= v <= self.high]


def _tick(value: float) -> str:
    """Write a tick's value briefly: 2500, 25k, 2.5M."""
    for least, unit, suffix in (1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k"):
        if least <= abs(value) < 1e12:
            return f"{value / unit:.8g}{suffix}"
    return f"{value:z.8g}"


@dataclass
class Chart:
    """Lines, dots and labels over two axes. `style` is a class in the style sheet."""

    title: str
    x: Axis
    y: Axis
    caption: str = ""
    paths: list[tuple[str, str]] = field(default_factory=list)
    labels: list[tuple[float, float, str]] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)

    # The plotting area, within the 440 by 298 units of the SVG
    left: ClassVar[int] = 72
    top: ClassVar[int] = 10
    width: ClassVar[int] = 350
    height: ClassVar[int] = 240

    def _places(self, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
        """Convert values to the SVG's coordinates."""
        across = self.left + self.width * self.x.share(x)
        down = self.top + self.height * (1 - self.y.share(y))
        return list(zip(across.round(1).tolist(), down.round(1).tolist(), strict=True))

    def line(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """Draw a line through the points."""
        points = "L".join(f"{across} {down}" for across, down in self._places(x, y))
        self.paths.append((f"line {style}", f"M{points}"))

    def dots(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """Draw dots, as one path of round strokes, which takes far fewer bytes than circles."""
        points = dict.fromkeys(f"M{across} {down}h0" for across, down in self._places(x, y))
        self.paths.append((f"dots {style}", "".join(points)))

    def label(self, x: float, y: float, words: str) -> None:
        """Write words beside a point."""
        self.labels.append((*self._places([x], [y])[0], words))


@dataclass(frozen=True)
class Whisker:
    """A row of a table that draws a value, with a bar from `low` to `high`."""

    name: str
    value: float
    low: float
    high: float
    count: int = 0  # how many trials it summarises, where that is shown

    @classmethod
    def of_mean(cls, name: str, values: np.ndarray) -> Self:
        """Summarise the finite values by their mean, give or take its standard error."""
        values = values[np.isfinite(values)]
        if not len(values):
            return cls(name, math.nan, math.nan, math.nan)
        mean = values.mean()
        error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else 0.0
        return cls(name, mean, mean - error, mean + error)


def about_zero(rows: list[Whisker]) -> Axis:
    """Make the axis for whiskers that are read against zero."""
    ends = np.array([(row.low, row.value, row.high) for row in rows])
    return Axis.around("", [0.0, *ends[np.isfinite(ends)]])
