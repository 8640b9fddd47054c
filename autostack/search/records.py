"""What a search tells its listeners and its caller."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from autostack.errors import Notice
from autostack.nesting.candidate import Candidate
from autostack.search.policy import Policy
from autostack.settings import RecordedSettings

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from optuna import Study

    from autostack.model.searched import Model
    from autostack.nesting.independence import OtherEstimate
    from autostack.nesting.library import NestedMember
    from autostack.nesting.problem import Problem


StoppedBy = Literal["time", "trials", "interrupt", "exhausted"]


@dataclass(frozen=True)
class Setup:
    """A search before its first trial."""

    name: str | None  # None for an estimator that registers no model
    problem: Problem
    space: dict[str, Any]  # resolved, as JSON-like data
    # Under the keys data, folds, metric and space. Equal fingerprints make trials comparable.
    fingerprints: dict[str, str]
    seconds: float | None
    trials: int | None
    options: RecordedSettings
    derived_from: str | None = None  # the run that this one refits or promotes
    policy: dict[str, Any] = field(default_factory=lambda: asdict(Policy()))


@dataclass(frozen=True)
class Trial:
    """One scored or failed candidate. All but the candidate is JSON-like data."""

    number: int
    kind: str  # start, grow, recombine, explore, single, average or fixed
    candidate: Candidate
    error: str | None = None  # why it has no score
    pruned: bool = False  # the search gave it up, as too weak or too slow
    score: float | None = None  # the mean of the fold scores that are defined
    fold_scores: list[float] = field(default_factory=list)  # per outer fold; NaN if undefined
    loss: float | None = None  # what the search ranks by: smooth, with a price on complexity
    metrics: dict[str, float] = field(default_factory=dict)  # other common metrics
    weights: dict[str, float] = field(default_factory=dict)  # each member's share, by name
    latency_ms: float | None = None  # predicted time for one row
    batch_ms: float | None = None  # predicted time for 1,000 rows
    fit_seconds: float = 0.0  # spent on its new member and its meta-learners
    base_fits: int = 0
    elapsed: float = 0.0  # the search's clock when it ended
    new_member: str | None = None  # the name of the member that it tried out, if any
    leads: bool = False  # whether it became the best so far
    params: dict[str, Any] = field(default_factory=dict)  # of its top, as Optuna has them


@dataclass(frozen=True)
class Checkpoint:
    """What an earlier run of the same search left."""

    trials: list[Trial]
    members: list[NestedMember]
    elapsed: float


@dataclass(frozen=True)
class Comparison:
    """The delivered stack against a simpler model, by their nested predictions."""

    score: float  # the simpler model's
    gain: float  # in the metric's units; positive when the stack is better
    interval: tuple[float, float]  # 95%, of the gain


@dataclass(frozen=True)
class Estimate:
    """What to expect on new rows."""

    value: float
    interval: tuple[float, float]  # 95%, lower number first
    versus_single: Comparison
    versus_average: Comparison


@dataclass(frozen=True)
class TestScore:
    """The final model, scored once on rows that the search never saw."""

    __test__ = False  # not a test case, whatever pytest makes of the name

    source: Literal["holdout", "test"]
    rows: int
    score: float
    interval: tuple[float, float]
    refitted: bool  # the delivered model was then trained on these rows too


@dataclass(frozen=True)
class Result:
    """A finished search."""

    setup: Setup
    trials: list[Trial]  # in the order that they ended
    winner: Trial  # its score is the selection score
    served: Candidate  # the winner, with just the members that the model holds
    shares: dict[str, float]  # theirs in the model, by name
    model: Model
    estimate: Estimate
    test: TestScore | None
    members: dict[str, NestedMember]  # the winner's, by name
    best_single: tuple[str, float]  # the member with the best nested score, and that score
    predictions: np.ndarray  # the served stack's nested ones, a row per row; NaN where unscored
    latency_ms: float  # measured, for one raw row
    batch_ms: float  # measured, for 1,000 raw rows
    sample: pd.DataFrame | np.ndarray  # a few raw rows, to check a reloaded model with
    notices: list[Notice]  # about the data and about the search
    stopped_by: StoppedBy
    busy_share: float | None  # of the workers' time, from the first fit to the last
    study: Study
    trained_rows: int  # how many the final fits had
    other_estimates: list[OtherEstimate] = field(default_factory=list)


class Listener:
    """Follows a search. Calls come from its loop, so they must return quickly."""

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        """The data is understood, and fitting begins."""

    def member_fitted(self, fitted: NestedMember) -> None:
        """A new member entered the library, ahead of any trial that uses it."""

    def trial_ended(self, trial: Trial) -> None:
        """A trial was scored, or failed."""

    def tick(self, elapsed: float) -> None:
        """Called a few times a second. Raising AutostackError here stops the search."""

    def finishing(self) -> None:
        """The trials are over, and the final fit begins."""

    def seconds_needed(self) -> float:
        """How long this listener will need after the final fit. The search leaves that much."""
        return 0.0
