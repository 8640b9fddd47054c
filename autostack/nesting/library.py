"""Every fitted member's nested predictions, so that a member is fitted once per search."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from autostack.nesting.candidate import Member
from autostack.validation.metrics import Metric, mean_of_defined


@dataclass(frozen=True, eq=False)
class NestedMember:
    """What is kept of a member's nested fits: predictions and costs, but no model."""

    member: Member
    # (folds, rows, classes or 1): each outer fold's view of every row. On the fold's
    # own rows it is the outer prediction, and on the others the inner one. With time order one
    # view serves all folds. Rows without a prediction are NaN.
    views: np.ndarray
    score: float  # its own nested score
    loss: float  # its own nested log loss or RMSE
    inner_losses: list[float]  # the same on each outer fold's inner rows
    rounds: int | None  # where it typically stopped, for a learner that stops early
    seconds: float  # all its fits together
    refit_seconds: float  # one fit on the usual training rows, up to `rounds`
    latency_ms: float  # to predict one row
    batch_ms: float  # to predict 1,000 rows
    bytes: int = 0  # one nested fit, pickled

    @property
    def variance_part(self) -> float | None:
        """Return how much higher one fit's loss is than a mean of fits', as a part of that."""
        if len(self.views) == 1 or not self.loss > 0:  # in time order, nothing is averaged
            return None
        return float(mean_of_defined(self.inner_losses) / self.loss - 1)

    def view(self, outer: int) -> np.ndarray:
        """Return a prediction for every row that has read none of this outer fold's labels."""
        return self.views[outer if len(self.views) > 1 else 0]

    def out_of_fold(self, fold: np.ndarray, shift: int = 0) -> np.ndarray:
        """Return each row's mean prediction by the fits that left its fold out.

        With a `shift`, return its prediction by just one of them: the fit that also left out the
        fold whose number is that much higher.
        """
        return self.views[(fold + shift) % len(self.views), np.arange(len(fold))]

    def as_one_fit(self, fold: np.ndarray) -> "NestedMember":
        """Return a copy that describes a single fit, with its predictions as the outer ones."""
        views = self.views.copy()
        views[fold % len(views), np.arange(len(fold))] = self.out_of_fold(fold, shift=1)
        return replace(self, views=views)


class Library:
    """Fitted members by key. Past `max_bytes`, predictions go to unnamed temporary files."""

    def __init__(self, max_bytes: int = 512 * 2**20) -> None:
        self._members: dict[str, NestedMember] = {}
        self._free_bytes = max_bytes
        self._overflow: list[np.ndarray] = []  # places for views, in the latest file
        # One nested fit of each member that may yet be served, pickled, by the member's key.
        self.fallbacks: dict[str, bytes] = {}

    def add(self, fitted: NestedMember) -> NestedMember:
        """Keep a member, and return it as it is kept."""
        self._free_bytes -= fitted.views.nbytes
        if self._free_bytes < 0:
            fitted = replace(fitted, views=self._spill(fitted.views))
        self._members[fitted.member.key] = fitted
        return fitted

    def _spill(self, views: np.ndarray) -> np.ndarray:
        """Move predictions to a file. Each file takes a descriptor, so they double in size."""
        if not self._overflow:
            with tempfile.TemporaryFile() as file:
                shape = (len(self) + 1, *views.shape)
                self._overflow = list(np.asarray(np.memmap(file, views.dtype, "w+", shape=shape)))
        place = self._overflow.pop()
        place[:] = views
        return place

    def best_single(self, metric: Metric) -> NestedMember:
        """Find the member with the best nested score. An undefined one counts as the worst."""
        return min(self, key=lambda fitted: (math.isnan(fitted.score), metric.error(fitted.score)))

    def __getitem__(self, member: Member) -> NestedMember:
        return self._members[member.key]

    def __contains__(self, member: Member) -> bool:
        return member.key in self._members

    def __iter__(self) -> Iterator[NestedMember]:
        return iter(self._members.values())

    def __len__(self) -> int:
        return len(self._members)
