"""Everything that a user can say about a search."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

from autostack.errors import AutostackError, did_you_mean

DEFAULT_SECONDS = 60.0
MAX_FOLDS = 20  # the nested fits grow as the square of this
SECONDS_IN = {"ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3_600.0}
BYTES_IN = {
    prefix + suffix: float(1024**power)
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("", "b", "ib")
}
SAMPLERS = ("tpe", "random")


@dataclass(frozen=True)
class Settings:
    """Light to import, so that the command line can check it before anything else loads."""

    time: float | None = None  # seconds
    trials: int | None = None
    metric: str | Callable[..., float] | None = None
    quantiles: tuple[float, ...] | None = None  # rising
    task: str | None = None
    positive: Any = None
    seed: int = 0
    space: str | PathLike[str] | Mapping[str, Any] = "default"
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    learners: Mapping[str, Any] | None = None  # the user's own estimators, by name
    sampler: Any = "tpe"  # one of SAMPLERS, or an Optuna sampler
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
    max_size: int | None = None  # bytes of the model
    cluster: Any = None  # a Dask scheduler's address, or a client
    promote: bool = True  # whether the model may become the champion

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments that are named like a field. Text is read; None means the default."""
        names = {field.name for field in fields(cls)}
        given = {k: v for k, v in arguments.items() if k in names and v is not None}
        return cls(**given | {k: read(k, given[k]) for k, read in _READERS.items() if k in given})

    def __post_init__(self) -> None:
        whole = {
            "trials": (1, math.inf),
            "jobs": (1, math.inf),
            "memory": (1, math.inf),
            "max_size": (1, math.inf),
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
        if not isinstance(self.space, str | PathLike | Mapping):
            raise AutostackError(f"space must be a name, a path or a dict, not {self.space!r}.")
        if not isinstance(self.learners, Mapping | None):
            raise AutostackError("learners must be a dict by name, such as {'mine': Mine()}.")
        if isinstance(self.sampler, str) and self.sampler not in SAMPLERS:
            hint = did_you_mean(self.sampler, SAMPLERS)
            raise AutostackError(f"Unknown sampler {self.sampler!r}. {hint}")

    @property
    def seconds(self) -> float | None:
        """The time limit: a minute, unless the user set a time or a number of trials."""
        return DEFAULT_SECONDS if self.time is None and self.trials is None else self.time


def parse_amount(written: str, units: Mapping[str, float]) -> float | None:
    """A number and its unit, such as "2m" or "8 GB"; None if the text is not that."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+)\s*([a-z]*)", written.strip().lower())
    return float(found[1]) * units[found[2]] if found and found[2] in units else None


def _seconds(name: str, value: float | str) -> float:
    if not isinstance(value, str):
        return value
    if (seconds := parse_amount(value, SECONDS_IN | {"": 1.0})) is None:
        raise AutostackError(
            f"{name} must be a duration such as 90s, 2m, 1h or 5ms, not {value!r}."
        )
    return seconds


def _bytes(name: str, value: float | str) -> float:
    if not isinstance(value, str):
        return int(value) if isinstance(value, float) and math.isfinite(value) else value
    if (size := parse_amount(value, BYTES_IN)) is None:
        raise AutostackError(f"{name} must be a size such as 20MB or 8GB, not {value!r}.")
    return int(size)


def _quantiles(name: str, value: Any) -> tuple[float, ...]:
    parts = value.split(",") if isinstance(value, str) else value
    try:
        levels = sorted({float(part) for part in ([parts] if isinstance(parts, Real) else parts)})
    except (TypeError, ValueError):
        levels = []
    if not levels or not all(0 < level < 1 for level in levels):
        raise AutostackError(
            f"{name} must be numbers between 0 and 1, such as 0.1,0.5,0.9, not {value!r}."
        )
    return tuple(levels)


def _names(_name: str, value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) or not isinstance(value, Iterable) else tuple(value)


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "time": _seconds,
    "max_latency": _seconds,
    "memory": _bytes,
    "max_size": _bytes,
    "quantiles": _quantiles,
    **dict.fromkeys(("include", "exclude", "drop", "keep"), _names),
}
