"""The options of a search, as one typed and frozen record.

The command line and the estimators both build a `Settings`, and a stored search keeps one. To add
an option, add a field here, an option to `autostack search` and a parameter to the estimators.
`tests/test_settings.py` fails until the three agree.

This module imports no library, so that the command line can check its options at once.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from os import PathLike, path
from typing import Any, Self

from autostack.errors import AutostackError, did_you_mean
from autostack.validation.fold_options import (
    FEWEST_FOLDS,
    MAX_FOLDS,
    Gap,
    parse_cv,
    parse_gap,
    plain_cv,
)

DEFAULT_SECONDS = 60.0
MAX_SEED = 2**31 - 1  # the boosters take a signed 32-bit seed
SAMPLERS = ("tpe", "random")
DEVICES = ("auto", "cpu", "cuda")
PER_ROW = ("groups", "order", "weight", "cv")  # the options that are a column's name or an array
_COLUMN_LISTS = ("drop", "keep", "increasing", "decreasing")


@dataclass(frozen=True)
class Units:
    """The units in which one kind of amount can be written, each with its factor."""

    factors: Mapping[str, float]
    description: str

    def parse(self, written: Any) -> Any:
        """Convert text such as "2m" or "8 GB" to the base unit. Leave a number as it is."""
        if not isinstance(written, str):
            return written
        found = re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+)\s*([a-z%]*)", written.strip().lower())
        if not found or found[2] not in self.factors or not float(found[1]):
            raise AutostackError(f"{written!r} is not a positive {self.description}.")
        return float(found[1]) * self.factors[found[2]]


def _byte_factors() -> dict[str, float]:
    factors: dict[str, float] = {}
    for power, prefix in enumerate("kmgt", start=1):
        factors[prefix] = factors[f"{prefix}b"] = 1000**power
        factors[f"{prefix}ib"] = 1024**power
    return factors


_SECONDS_IN = {"ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3_600.0}
DURATION = Units(_SECONDS_IN | {"": 1.0}, "duration such as 90s, 2m or 1h")
# A latency needs its unit, because most people who write "5" mean milliseconds.
LATENCY = Units(_SECONDS_IN, "duration such as 5ms or 0.1s")
SIZE = Units(_byte_factors(), "size such as 20MB or 8GB")
FRACTION = Units({"": 1.0, "%": 0.01}, "fraction such as 0.2 or 20%")

# Marks an option that a stored search neither keeps nor passes on to a later run.
_ONE_RUN = {"stored": False}


@dataclass(frozen=True)
class Settings:
    """Everything that a user can say about a search.

    The estimators' docstring describes each option. Here, durations are in seconds and sizes are
    in bytes; `from_data` also reads them from text. A bad value raises `AutostackError`.
    """

    # What to predict, and from which columns
    task: str | None = None
    positive: Any = None
    groups: Any = None
    order: Any = None
    weight: Any = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    types: Mapping[str, str] | None = None
    keep_totals: bool = False
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
    preprocessor: Any = None  # a function, a transformer or "MODULE:NAME"

    # How to score it
    metric: str | Callable[..., float] | None = None
    quantiles: tuple[float, ...] | None = None  # in rising order
    folds: int | None = None
    cv: Any = None  # the user's own folds: a column's name, labels, splits or a splitter
    gap: Gap | None = None
    holdout: float | None = None
    seed: int = 0

    # Which models to try. A stored search keeps the space that the first four resolve to.
    space: str | PathLike[str] | Mapping[str, Any] = field(default="default", metadata=_ONE_RUN)
    include: Sequence[str] = field(default=(), metadata=_ONE_RUN)
    exclude: Sequence[str] = field(default=(), metadata=_ONE_RUN)
    learners: Mapping[str, Any] | None = field(default=None, metadata=_ONE_RUN)
    start_from: str | None = field(default=None, metadata=_ONE_RUN)  # a run's id, or a name
    sampler: Any = "tpe"  # one of SAMPLERS, or an Optuna sampler
    max_latency: float | None = None
    max_size: int | None = None
    foundation: bool = False
    foundation_weights: str | None = None  # a folder
    device: str = "auto"

    # How long and where to run
    time: float | None = field(default=None, metadata=_ONE_RUN)
    trials: int | None = field(default=None, metadata=_ONE_RUN)
    jobs: int | None = field(default=None, metadata=_ONE_RUN)
    memory: int | None = field(default=None, metadata=_ONE_RUN)
    cluster: Any = field(default=None, metadata=_ONE_RUN)  # a Dask scheduler's address or client
    promote: bool = field(default=True, metadata=_ONE_RUN)

    def __post_init__(self) -> None:
        for name in ("trials", "jobs", "memory", "max_size"):
            _check_integer(name, getattr(self, name), 1, math.inf)
        _check_integer("folds", self.folds, FEWEST_FOLDS, MAX_FOLDS)
        if self.folds is not None and self.cv is not None:
            raise AutostackError("Give a number of folds or your own folds, but not both.")
        _check_integer("seed", self.seed, 0, MAX_SEED)
        _check_positive("time", self.time, math.inf)
        _check_positive("max_latency", self.max_latency, math.inf)
        _check_positive("holdout", self.holdout, 1)
        if not isinstance(self.space, str | PathLike | Mapping):
            raise AutostackError(f"space must be a name, a path or a dict, not {self.space!r}.")
        if not isinstance(self.learners, Mapping | None):
            raise AutostackError("learners must be a dict by name, such as {'mine': Mine()}.")
        if not isinstance(self.start_from, str | None) or self.start_from == "":
            raise AutostackError("start_from must be the name of a search, or the id of its run.")
        if not isinstance(self.foundation, bool):
            raise AutostackError(f"foundation must be True or False, not {self.foundation!r}.")
        if self.device not in DEVICES:
            hint = did_you_mean(self.device, DEVICES)
            raise AutostackError(f"Unknown device {self.device!r}. {hint}")
        if isinstance(self.sampler, str) and self.sampler not in SAMPLERS:
            hint = did_you_mean(self.sampler, SAMPLERS)
            raise AutostackError(f"Unknown sampler {self.sampler!r}. {hint}")

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Build the record from plain data, such as keyword arguments or a stored search's JSON.

        An amount may be text with a unit, and a list of names may be one name. None stands for
        the default. A key that is not an option is refused.

        >>> settings = Settings.from_data({"time": "2m", "max_size": "20MB", "drop": "id"})
        >>> settings.time, settings.max_size, settings.drop
        (120.0, 20000000, ('id',))
        """
        known = [option.name for option in fields(cls)]
        values = {}
        for name, value in data.items():
            if name not in known:
                raise AutostackError(f"Unknown option {name!r}. {did_you_mean(name, known)}")
            if value is None:
                continue
            try:
                values[name] = _READERS[name](value) if name in _READERS else value
            except AutostackError as error:
                raise AutostackError(f"Invalid value for {name}: {error}") from None
        if isinstance(values.get("cv"), Integral) and "folds" not in values:
            values["folds"] = values.pop("cv")
        return cls(**values)

    @property
    def seconds(self) -> float | None:
        """Return the time limit, which is a minute unless the user set a time or a trial count."""
        if self.time is None and self.trials is None:
            return DEFAULT_SECONDS
        return self.time

    @property
    def wants_foundation(self) -> bool:
        """Tell whether a pretrained member is asked for, which naming its weights does too."""
        return self.foundation or self.foundation_weights is not None

    def record(self, **facts: Any) -> "RecordedSettings":
        """Reduce these settings to the plain data that a search stores.

        An array, a function and an object such as a sampler are not plain data, so each is recorded
        as the default. `facts` sets further fields of the result.
        """
        values = {name: getattr(self, name) for name in _STORED} | {"cv": plain_cv(self.cv)}
        for name in (*PER_ROW, "metric", "sampler", "preprocessor"):
            if not isinstance(values[name], str | dict | None):
                del values[name]
        values["given_as_arrays"] = tuple(name for name in PER_ROW if name not in values)
        for name in _COLUMN_LISTS:
            values[name] = tuple(map(str, values[name]))
        return RecordedSettings(**values | facts)

    def inherit(self, earlier: "RecordedSettings") -> Self:
        """Take from an earlier search each stored option that is at its default here."""
        inherited = {}
        for name in _STORED:
            value, default = getattr(self, name), getattr(Settings, name)
            if type(value) is type(default) and value == default:  # arrays compare by element
                inherited[name] = getattr(earlier, name)
        return replace(self, **inherited)


_STORED = [option.name for option in fields(Settings) if option.metadata.get("stored", True)]


@dataclass(frozen=True)
class PromotedTrial:
    """The trial of an earlier search that `promote` fitted."""

    number: int
    run_id: str


@dataclass(frozen=True)
class WarmStart:
    """What a search took over from the one that `start_from` names."""

    run_id: str
    shares: dict[str, float]  # the slots that hold its members, each with that member's share
    stems: dict[str, str]  # for each of those slots, the slot that its member first came from
    stack: dict[str, Any]  # its candidate, without the members
    left_out: dict[str, str]  # its members that the options rule out, each with the reason
    shared_rows: int | None  # how many rows both searches have, if that can be told
    bias: float  # the selection bias that those rows bring along, in margins of error


@dataclass(frozen=True)
class RecordedSettings(Settings):
    """The settings that a search stores, and the facts about its run that a later run needs.

    An option that an earlier release did not store reads as its default. Before format 4, those
    are `task`, `metric`, `quantiles`, `holdout` and `sampler`.
    """

    given_as_arrays: tuple[str, ...] = ()  # the PER_ROW options that no column's name can repeat
    max_rows: int | None = None  # the most rows that the time limit allowed in the nested folds
    promoted_trial: PromotedTrial | None = None
    refitted_version: int | None = None  # the version that a refit started from
    warm_start: WarmStart | None = None

    @property
    def own_folds(self) -> str | None:
        """Name the column or the splitter that gave the user's own folds, if there are any."""
        if "cv" in self.given_as_arrays:
            return "given by row"
        return self.cv["splitter"] if isinstance(self.cv, Mapping) else self.cv


def parse_quantiles(written: Any) -> tuple[float, ...]:
    """Convert "0.9,0.1", a number or a sequence to distinct levels in rising order."""
    parts = written.split(",") if isinstance(written, str) else _as_tuple(written)
    try:
        levels = sorted({float(part) for part in parts})
    except (TypeError, ValueError):
        levels = []
    if not levels or not all(0 < level < 1 for level in levels):
        raise AutostackError(f"Give numbers between 0 and 1, such as 0.1,0.5,0.9, not {written!r}.")
    return tuple(levels)


def parse_monotonic(monotonic: Any) -> dict[str, Any]:
    """Convert {"debt": 1, "income": -1} to the options `increasing` and `decreasing`."""
    if monotonic is None:
        return {}
    if not isinstance(monotonic, Mapping) or any(v not in (1, 0, -1) for v in monotonic.values()):
        raise AutostackError(
            "monotonic must give columns a 1 or a -1, as in {'debt': 1, 'income': -1}, "
            f"not {monotonic!r}."
        )
    return {
        "increasing": [column for column, sign in monotonic.items() if sign == 1],
        "decreasing": [column for column, sign in monotonic.items() if sign == -1],
    }


def parse_bytes(value: Any) -> Any:
    """Convert "20MB" or 2e7 to a whole number of bytes. A MB is 10**6 bytes, and a MiB 2**20."""
    value = SIZE.parse(value)
    if isinstance(value, float) and math.isfinite(value):
        return round(value)
    return value


def _absolute_path(value: Any) -> str:
    if not isinstance(value, str | PathLike) or not value:
        raise AutostackError(f"{value!r} is not a path.")
    return path.abspath(path.expanduser(value))


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(value)


# How `from_data` converts each option that has more than one spelling.
_READERS: dict[str, Callable[[Any], Any]] = {
    "time": DURATION.parse,
    "max_latency": LATENCY.parse,
    "holdout": FRACTION.parse,
    "cv": parse_cv,
    "gap": parse_gap,
    "memory": parse_bytes,
    "max_size": parse_bytes,
    "quantiles": parse_quantiles,
    "foundation_weights": _absolute_path,
    "promoted_trial": lambda stored: PromotedTrial(**stored),
    "warm_start": lambda stored: WarmStart(**stored),
    **dict.fromkeys(("include", "exclude", *_COLUMN_LISTS, "given_as_arrays"), _as_tuple),
}


def _check_integer(name: str, value: Any, low: int, high: float) -> None:
    if value is None or (isinstance(value, Integral) and low <= int(value) <= high):
        return
    bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise AutostackError(f"{name} must be a whole number {bounds}, not {value!r}.")


def _check_positive(name: str, value: Any, below: float) -> None:
    if value is None or (isinstance(value, Real) and 0 < float(value) < below):
        return
    bounds = "above 0" if below == math.inf else f"above 0 and below {below}"
    raise AutostackError(f"{name} must be a number {bounds}, not {value!r}.")
