"""The geometry of small charts. `parts.html` turns it into SVG."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    log: bool = False

    @property
    def reach(self) -> float:
        """The size of the largest value on it."""
        return max(abs(self.low), abs(self.high))

    @classmethod
    def around(cls, label: str, values: ArrayLike, log: bool = False) -> "Axis":
        """An axis that holds all the values, with a margin."""
        low, high = float(np.min(values)), float(np.max(values))
        if log:
            return cls(label, low / 1.4, high * 1.4, log=True)
        spread = high - low
        margin = 0.06 * spread if spread > 1e-9 * abs(high) else 0.01 * abs(high) or 1.0
        return cls(label, low - margin, high + margin)

    def share(self, values: ArrayLike) -> np.ndarray:
        """How far along the axis each value lies. Those beyond it are drawn at its ends."""
        scale = np.log if self.log else np.asarray
        inside = np.clip(np.asarray(values, float), self.low, self.high)
        return (scale(inside) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, each as its share of the axis and its text."""
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            factors = (1,) if len(powers) > 4 else (1, 2, 5)
            values = [factor * 10.0**power for power in powers for factor in factors]
        else:
            rough = (self.high - self.low) / 6
            unit = 10.0 ** math.floor(math.log10(rough))
            step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
            values = [n * step for n in range(int(self.low // step), int(self.high // step) + 2)]
        return [(float(self.share(v)), _tick(v)) for v in values if self.low <= v <= self.high]


def _tick(value: float) -> str:
    for power, suffix in ((9, "G"), (6, "M"), (3, "k")):
        if 10 ** (power + (power == 3)) <= abs(value) < 1e12:
            return f"{value / 10**power:.8g}{suffix}"
    return f"{value + 0.0:.8g}"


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

    left: ClassVar[int] = 72
    top: ClassVar[int] = 10
    width: ClassVar[int] = 350
    height: ClassVar[int] = 240

    def _places(self, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
        across = self.left + self.width * self.x.share(x)
        down = self.top + self.height * (1 - self.y.share(y))
        return list(zip(across.round(1).tolist(), down.round(1).tolist(), strict=True))

    def line(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        points = "L".join(f"{across} {down}" for across, down in self._places(x, y))
        self.paths.append((f"line {style}", f"M{points}"))

    def dots(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """One path of round strokes of no length, which is a fraction of the size of circles."""
        points = dict.fromkeys(f"M{across} {down}h0" for across, down in self._places(x, y))
        self.paths.append((f"dots {style}", "".join(points)))

    def label(self, x: float, y: float, words: str) -> None:
        self.labels.append((*self._places([x], [y])[0], words))


@dataclass(frozen=True)
class Range:
    """A row of a table with a drawn value, and the interval or spread around it."""

    name: str
    value: float
    low: float
    high: float
    count: int = 0  # of what it sums up, where that is shown


def about_zero(ranges: list[Range]) -> Axis:
    """The axis for ranges that are read against zero."""
    ends = [end for row in ranges for end in (row.low, row.value, row.high) if math.isfinite(end)]
    return Axis.around("", [0.0, *ends])


def spread_of(name: str, values: ArrayLike) -> Range:
    """The mean of some repeats, give or take its standard error."""
    repeats = np.asarray(values, float)
    repeats = repeats[np.isfinite(repeats)]
    if len(repeats) < 2:
        only = float(repeats[0]) if len(repeats) else math.nan
        return Range(name, only, only, only)
    mean, error = repeats.mean(), repeats.std(ddof=1) / math.sqrt(len(repeats))
    return Range(name, mean, mean - error, mean + error)
