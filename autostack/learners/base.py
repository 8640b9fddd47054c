"""The contract between a learner and the rest of a search, and the losses that it may train on.

A learner sees only numbers. Its member's recipe has encoded the features, and the target is either
class positions or a standardised number. Folds, early stopping, unseen classes and the way back
to the target's scale are handled for it, by `autostack.model` and `autostack.nesting`.

In a regression, the boosters and `mlp` train on the loss that follows from the metric. The
other learners estimate the mean. For a quantile or under MAPE that mean is then shifted, by the
residuals of a second fit on three quarters of the rows. MAPE is fitted on the target's logarithm.
If the target has negative values, rows are weighed by ``1 / |y|`` instead, and the learners that
take no weights are left out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri, softmax

from autostack.features.recipe import Encoding, Shape
from autostack.features.rows import CodedRows
from autostack.validation.objective import Objective, weighted_quantiles


class Learner(ABC):
    """One model on encoded float32 features.

    A classifier minimises the log loss, or its library's own loss. In a regression, a learner that
    `takes_loss` trains on the loss that follows from the metric. Any other learner estimates the
    mean, which its member shifts where the metric asks for a quantile or a relative error.

    Parameters
    ----------
    params : dict
        The hyperparameters, from among `parameter_names`.
    seed : int
        The seed of every random choice in the fit.
    threads : int, default=1
        How many threads the fit may use.
    loss : RegressionLoss, optional
        The loss to train on. None means the log loss, or the squared error.

    Attributes
    ----------
    encoding : {"dense", "ordinal", "native", "frame"}
        The form in which the learner reads the features, unless its recipe chooses another.
    family : str
        A name shared by learners that tend to suit the same tables.
    tasks : tuple of str
        The tasks that the learner serves: "classification", "regression" or both.
    usual_parameters : tuple of str
        Some of `parameter_names`, for a learner that must import a slow library to list them all.
    useful_seeds : int
        How many final fits, with different seeds, are worth averaging.
    bagged : bool
        Whether the final model is a bag of fits on subsamples. A member is scored as the mean of
        several nested fits, and one fit of a high-variance learner on all rows would do worse.
    keeps_rows : bool
        Whether the fitted learner holds its training rows.
    takes_loss : bool
        Whether the learner can train on any `RegressionLoss`.
    takes_deviance : bool
        Whether the learner can train on a `Deviance`, even if on no other loss.
    takes_sparse : bool
        Whether the features may be a CSR matrix.
    takes_monotone : bool
        Whether the learner guarantees that no prediction, or no probability of the second of two
        classes, falls as one of the first `rows.n_increasing` features rises. Those are never
        missing. A search with monotone columns uses no other learners.
    """

    encoding: ClassVar[Encoding] = "dense"
    family: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]] = ("classification", "regression")
    usual_parameters: ClassVar[tuple[str, ...]] = ()
    useful_seeds: ClassVar[int] = 1
    bagged: ClassVar[bool] = False
    keeps_rows: ClassVar[bool] = False
    takes_loss: ClassVar[bool] = False
    takes_deviance: ClassVar[bool] = False
    takes_sparse: ClassVar[bool] = False
    takes_monotone: ClassVar[bool] = False

    def __init__(
        self,
        params: dict[str, Any],
        seed: int,
        threads: int = 1,
        loss: "RegressionLoss | None" = None,
    ) -> None:
        self.params = params
        self.seed = seed
        self.threads = threads
        self.loss = loss

    @classmethod
    @abstractmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        """List the hyperparameters that a search space may set."""

    @classmethod
    @abstractmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        """Guess the seconds that one fit takes on one core.

        The formulas follow each algorithm's complexity, with rough constants. A timed search
        corrects the guess by the times that it measures.
        """

    @classmethod
    def defaults(cls, shape: Shape, chosen: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Return hyperparameters that suit the table's size and those that a slot has `chosen`."""
        return {}

    @classmethod
    def refined(cls, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the changes that make a fit slower but probably better, if there are any left.

        A search that has time tries them on the members that have earned a share.
        """
        return {}

    @classmethod
    def for_more_rows(cls, params: Mapping[str, Any], growth: float) -> dict[str, Any]:
        """Return the hyperparameters to change when the learner is refitted on more rows.

        `growth` is the final fit's number of rows, divided by that of the fits that were scored.
        """
        return {}

    @classmethod
    def keeps_order(cls, objective: Objective) -> bool:
        """Tell whether the learner holds to monotone columns when it trains for an objective."""
        return cls.takes_monotone

    @classmethod
    def monotone_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Return the hyperparameters, changed wherever they would defeat monotone constraints."""
        return params

    @classmethod
    def takes_weights(cls, classification: bool) -> bool:
        """Tell whether the learner can be fitted with sample weights."""
        return True

    @classmethod
    def suits(cls, objective: Objective) -> bool:
        """Tell whether the learner can be trained for an objective."""
        if objective.n_classes:
            return "classification" in cls.tasks
        if "regression" not in cls.tasks:
            return False
        # A relative error needs weights when the target has no logarithm.
        needs_weights = objective.relative and objective.floor < 0
        return not needs_weights or cls.takes_weights(False)

    @abstractmethod
    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        """Train on the rows.

        In the native encoding the last columns of `rows.X` are category codes, and `levels` holds
        the number of levels of each.
        """

    @abstractmethod
    def predict(self, X: np.ndarray) -> np.ndarray:
        """Predict a column for each class's probability, for each quantile, or for the mean."""


class StagedLearner(Learner):
    """A learner that trains in rounds, and leaves it to its caller to say when to stop.

    `fit` only prepares the data. The caller then calls `train` once, `mark` at each round that is
    the best so far, and `finish` once. A subclass defines `advance`, or else `train` if its library
    runs its own loop.

    Attributes
    ----------
    first_rounds, max_rounds : int
        The first and the last round at which early stopping looks at the held-out loss.
    """

    takes_loss = True
    n_classes: int
    first_rounds: int
    max_rounds: int

    def train(self, is_done: Callable[[], bool]) -> None:
        """Train round after round, and ask `is_done` after each one."""
        self.advance()
        while not is_done():
            self.advance()

    def advance(self) -> None:
        """Train one more round."""
        raise NotImplementedError

    @abstractmethod
    def mark(self) -> None:
        """Remember the current round as the one to keep. This must be cheap."""

    @abstractmethod
    def finish(self) -> None:
        """Return to the marked round, and release everything that only training needs."""

    def follow(self, X: np.ndarray) -> Callable[[], np.ndarray]:
        """Return a function that predicts X with the rounds trained so far."""
        return lambda: self.predict(X)

    @property
    def _n_scores(self) -> int:
        """Return the number of raw scores that a row gets."""
        if self.loss is not None:
            return self.loss.width
        return self.n_classes if self.n_classes > 2 else 1

    def _link(self, raw: np.ndarray) -> np.ndarray:
        """Turn raw scores into predictions, by the link that belongs to the loss."""
        if self.loss is None:
            return link(raw, self.n_classes)
        return self.loss.link(raw.reshape(len(raw), -1))


def link(raw: np.ndarray, n_classes: int) -> np.ndarray:
    """Turn raw scores into probabilities, or leave them as a column of means in a regression.

    With two classes, a single column of scores holds the log-odds of the second.
    """
    if raw.ndim == 1:
        raw = raw[:, None]
    if not n_classes:
        return raw
    if raw.shape[1] == 1:
        raw = np.hstack([np.zeros_like(raw), raw])
    return softmax(raw, axis=1)


class RegressionLoss(ABC):
    """A loss other than the squared error, for the learners that follow gradients.

    The learner gives each row `width` raw scores, which start at zero.
    """

    width = 1

    @abstractmethod
    def link(self, raw: np.ndarray) -> np.ndarray:
        """Turn raw scores into predictions."""

    @abstractmethod
    def derivatives(
        self, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, rounding: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and a stand-in for the Hessian, for each raw score.

        The stand-in is about one, and large enough to make a Newton step safe. `y` and `weight`
        are columns. If the loss has a corner, `rounding` is the width over which it is smoothed,
        as a multiple of a typical residual.
        """


class Deviance(RegressionLoss):
    """The Poisson or Tweedie deviance with a log link, for a target scaled to a mean of one."""

    def __init__(self, power: float, y: np.ndarray) -> None:
        self.power = power
        self.highest = float(np.log(2 * y.max()))  # A mild extrapolation must not explode.

    def link(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(raw, -15, self.highest))

    def derivatives(
        self, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, rounding: float
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.link(raw)
        factor = weight * mean ** (1 - self.power)
        return factor * (mean - y), factor * np.maximum(mean, (mean + y) / 2)


class Pinball(RegressionLoss):
    """The loss of one or several quantiles, with its corner rounded.

    One raw score moves all quantiles together, and up to two more stretch the lower and the upper
    tail. The tails thus borrow what all rows say about the centre, and any number of quantiles
    costs no more than three. The absolute error is the case of the median alone.

    If `log_unit` is not zero, the target is a logarithm divided by that unit, and an error counts
    relative to the original target.
    """

    def __init__(
        self, levels: tuple[float, ...], y: np.ndarray, weight: np.ndarray | None, log_unit: float
    ) -> None:
        self.levels, self.log_unit = np.array(levels, np.float32), log_unit
        if log_unit:
            weight = np.exp(-y * log_unit) * (1 if weight is None else weight)
        self.start = weighted_quantiles(y, levels, weight).astype(np.float32)
        # A tail's score moves each quantile by its distance from the centre in a normal law.
        beyond = ndtri(self.levels) - ndtri(self.levels[len(levels) // 2])
        tails = [tail for tail in (np.minimum(beyond, 0), np.maximum(beyond, 0)) if tail.any()]
        moves = [np.ones(len(levels)), *(tail / np.abs(tail).max() for tail in tails)]
        self.moves = np.array(moves, np.float32)
        self.width = len(moves)

    def keep_order(self) -> None:
        """Give the centre and each end a score, and interpolate, so that none lowers a quantile."""
        self.moves = np.abs(self.moves)
        self.moves[0] -= self.moves[1:].sum(axis=0)

    def link(self, raw: np.ndarray) -> np.ndarray:
        return np.dot(raw, self.moves) + self.start

    def derivatives(
        self, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, rounding: float
    ) -> tuple[np.ndarray, np.ndarray]:
        residual = self.link(raw) - y
        if self.log_unit:
            weight = weight * np.exp(np.clip(residual * self.log_unit, -5, 5))
        # The corner narrows as the fit improves. A mean of roots keeps outliers from widening it.
        central = residual[:: len(residual) // 1_000 + 1, len(self.levels) // 2]
        typical = np.sqrt(np.abs(central - np.median(central))).mean() ** 2
        curvature = 0.5 / np.sqrt(residual**2 + (rounding * typical + 1e-4) ** 2)
        gradient = np.dot(weight * (residual * curvature + (0.5 - self.levels)), self.moves.T)
        hessian = np.dot(weight * curvature, self.moves.T**2)
        scale = hessian.mean()
        # This Hessian bounds the true one from far above, so twice its step is still safe.
        return 2 * gradient / scale, hessian / scale
