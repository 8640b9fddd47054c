"""Everything that a user can say about a search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

DEFAULT_SECONDS = 60.0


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

    @property
    def seconds(self) -> float | None:
        """The time limit: a minute, unless the user set a time or a number of trials."""
        return DEFAULT_SECONDS if self.time is None and self.trials is None else self.time
