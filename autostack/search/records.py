"""What a search tells its listeners and its caller."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from autostack.errors import Notice
from autostack.nesting.candidate import Candidate, Member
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
# `autostack.search.sampler` describes the first six. A refit or a promotion has one "fixed" trial,
# and stored searches may have "explore" trials, which drew a member and a stack at once.
KINDS = ("start", "grow", "refine", "recombine", "single", "average", "fixed", "explore")
ABANDONED = "the search ended before it did"


@dataclass(frozen=True)
class Setup:
    """What is known of a search before its first trial."""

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
    # The options as a YAML file, which is logged for people and not read back.
    config: str | None = field(default=None, compare=False, metadata={"stored": False})


@dataclass(frozen=True)
class Trial:
    """One scored or failed candidate. All but the candidate is JSON-like data."""

    number: int
    kind: str  # one of KINDS
    candidate: Candidate
    error: str | None = None  # why it has no score
    pruned: bool = False  # the search gave it up, as too weak or too slow
    score: float | None = None  # the mean of the fold scores that are defined
    fold_scores: list[float] = field(default_factory=list)  # per outer fold; NaN if undefined
    loss: float | None = None  # the selection loss, which the search ranks by
    metrics: dict[str, float] = field(default_factory=dict)  # other common metrics
    weights: dict[str, float] = field(default_factory=dict)  # each member's share, by name
    latency_ms: float | None = None  # predicted time for one row
    batch_ms: float | None = None  # predicted time for 1,000 rows
    fit_seconds: float = 0.0  # spent on its new member and its meta-learners
    base_fits: int = 0
    elapsed: float = 0.0  # the search's clock when it ended
    new_member: str | None = None  # the name of the member that it tried out, if any
    leads: bool = False  # whether it became the best so far
    params: dict[str, Any] = field(default_factory=dict)  # as the study has them

    @property
    def member(self) -> Member | None:
        """Return the member that the trial tried out, if any."""
        return next((m for m in self.candidate.members if m.name == self.new_member), None)

    @property
    def abandoned(self) -> bool:
        """Tell whether the search ended before the trial did, which says nothing against it."""
        return self.error is not None and self.error.endswith(ABANDONED)


@dataclass(frozen=True)
class Checkpoint:
    """The trials and members that an earlier run of the same search stored."""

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
    """The score to expect of the delivered model on new rows."""

    value: float
    interval: tuple[float, float]  # 95%, lower number first
    versus_single: Comparison
    versus_average: Comparison
    selection_bias: float = 0.0  # that the value allows for, in margins of error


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

    def planned(self, setups: Sequence[Setup]) -> None:
        """Note that several targets will be searched in turn. The other calls come for each."""

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        """Note that the table has been read, and that fitting begins."""

    def member_fitted(self, fitted: NestedMember) -> None:
        """Note a member that entered the library. This comes before any trial that uses it."""

    def trial_ended(self, trial: Trial) -> None:
        """Note a trial that was scored, or that failed."""

    def tick(self, elapsed: float) -> None:
        """Note the time, a few times a second. Raising AutostackError stops the search."""

    def finishing(self) -> None:
        """Note that the trials are over, and that the model is being delivered."""

    def seconds_needed(self) -> float:
        """Return the time that the search must leave this listener after the final fits."""
        return 0.0
