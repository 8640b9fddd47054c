"""Where each member's predictions lie among a meta-learner's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from autostack.validation.objective import Objective


@dataclass(frozen=True)
class Layout:
    """The members' columns come first, member by member; passed-through features follow.

    A meta-learner whose `fit` has a `layout` parameter is given one of these.
    """

    n_members: int
    n_classes: int = 0  # 0 in a regression
    dropped: str | None = None  # the probability column left out: "first", "last" or None
    margins: tuple[int, ...] = ()  # the members that give decision values, not probabilities
    repeats: int = 1  # how many times each training row comes, with another fit's predictions
    objective: Objective = field(default_factory=Objective)  # what a regression minimises

    def columns(self, member: int) -> slice:
        """Which columns of a member's output become meta-features."""
        if member in self.margins:
            # Decision values have no fixed sum, so only a binary mirror image is redundant.
            return slice(1 if self.n_classes == 2 else 0, self.n_classes)
        stop = self.output_width - (self.dropped == "last")
        return slice(int(self.dropped == "first"), stop)

    @property
    def output_width(self) -> int:
        """How many columns one member's whole output has."""
        return self.n_classes or self.objective.width

    @property
    def width(self) -> int:
        """How many columns the members fill."""
        return sum(kept.stop - kept.start for kept in map(self.columns, range(self.n_members)))

    def predictions(self, features: Any) -> np.ndarray:
        """Shape (rows, members, `output_width`): whole probabilities, or a regression's values."""
        features = _dense(features[:, : self.width])
        if not self.margins:
            width = self.width // self.n_members
            return self._restore(features.reshape(len(features), self.n_members, width))
        blocks, start = [], 0
        for member in range(self.n_members):
            kept = self.columns(member)
            block = features[:, start : start + kept.stop - kept.start]
            start += block.shape[1]
            blocks.append(squash(block) if member in self.margins else self._restore(block))
        return np.stack(blocks, axis=1)

    def passthrough(self, features: Any) -> Any:
        """The passed-through features; no columns if there are none."""
        return features[:, self.width :]

    def _restore(self, kept: np.ndarray) -> np.ndarray:
        if self.dropped is None:
            return kept
        rest = np.maximum(1 - kept.sum(axis=-1, keepdims=True), 0)
        return np.concatenate([rest, kept] if self.dropped == "first" else [kept, rest], axis=-1)


def objective_of(meta_learner: Any) -> Objective:
    """Squared error, unless the meta-learner carries another objective."""
    objective = getattr(meta_learner, "objective", None)
    return objective if isinstance(objective, Objective) else Objective()


def squash(margins: np.ndarray) -> np.ndarray:
    """Decision values as probabilities. A single column speaks for the second of two classes."""
    if margins.shape[1] == 1:
        margins = np.hstack([np.zeros_like(margins), margins])
    return softmax(margins, axis=1)


def spread_margins(margins: np.ndarray, positions: Sequence[int], n_classes: int) -> np.ndarray:
    """One decision value per class. Classes not at `positions` rank below all the others."""
    if margins.ndim == 1 or margins.shape[1] == 1:
        margins = margins.reshape(-1, 1) * [-1.0, 1.0]
    spread = np.repeat(margins.min(axis=1, keepdims=True) - 1.0, n_classes, axis=1)
    spread[:, positions] = margins
    return spread


def _dense(features: Any) -> np.ndarray:
    return features.toarray() if sparse.issparse(features) else features
