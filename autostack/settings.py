"""Everything that a user can say about a search."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from typing import Any

from autostack.errors import AutostackError

DEFAULT_SECONDS = 60.0
MAX_FOLDS = 20  # the nested fits grow as the square of this
SECONDS_IN = {"ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3_600.0}


@dataclass(frozen=True)
class Settings:
    """Light to import, so that the command line can check it before anything else loads."""

    time: float | None = None  # seconds
    trials: int | None = None
    metric: str | Callable[..., float] | None = None
    task: str | None = None
    positive: Any = None
    seed: int = 0
    space: str | PathLike[str] = "default"
    folds: int | None = None
    # Each of these three is a column's name, or an array.
    groups: Any = None
    order: Any = None
    weight: Any = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    types: Mapping[str, str] | None = None
    holdout: float | None = None
    jobs: int | None = None
    memory: int | None = None  # bytes
    max_latency: float | None = None  # seconds for one row
    cluster: Any = None  # a Dask scheduler's address, or a client

    def __post_init__(self) -> None:
        whole = {
            "trials": (1, math.inf),
            "jobs": (1, math.inf),
            "memory": (1, math.inf),
            "folds": (3, MAX_FOLDS),
            "seed": (0, 2**31 - 1),
        }
        for name, (low, high) in whole.items():
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, Integral) and low <= int(value) <= high
            ):
                span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
                raise AutostackError(f"{name} must be a whole number {span}, not {value!r}.")
        for name, high in {"time": math.inf, "max_latency": math.inf, "holdout": 1}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < high):
                span = "above 0" if high == math.inf else f"between 0 and {high}"
                raise AutostackError(f"{name} must be a number {span}, not {value!r}.")

    @property
    def seconds(self) -> float | None:
        """The time limit: a minute, unless the user set a time or a number of trials."""
        return DEFAULT_SECONDS if self.time is None and self.trials is None else self.time


def parse_amount(written: str, units: Mapping[str, float]) -> float | None:
    """A number and its unit, such as "2m" or "8 GB"; None if the text is not that."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+)\s*([a-z]*)", written.strip().lower())
    return float(found[1]) * units[found[2]] if found and found[2] in units else None


def parse_duration(name: str, value: float | str | None) -> float | None:
    """Seconds, from a number or from text such as "90s", "2m", "1h" or "5ms"."""
    if not isinstance(value, str):
        return value
    if (seconds := parse_amount(value, SECONDS_IN | {"": 1.0})) is None:
        raise AutostackError(
            f"{name} must be a duration such as 90s, 2m, 1h or 5ms, not {value!r}."
        )
    return seconds
