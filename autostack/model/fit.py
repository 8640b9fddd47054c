"""One fit of a member: its recipe's features, its coded target and its learner, fitted together.

A learner sees only encoded features, and class positions or a standardised target. `Fit` does the
rest, in the same way for a nested fit and a final one, and predicts in the task's own terms.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from autostack.errors import AutostackError
from autostack.features.encoder import Encoder
from autostack.features.frame import FrameEncoder
from autostack.features.monotone import MonotoneEncoder
from autostack.features.recipe import Recipe, Shape, log_offset
from autostack.features.rows import CodedRows
from autostack.features.trend import Trend
from autostack.learners import get_learner
from autostack.learners.base import Deviance, Learner, Pinball, RegressionLoss, StagedLearner
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective, weighted_quantiles, with_unseen_classes
from autostack.validation.rows import Rows


def guess_seconds(
    learner: str, params: dict[str, Any], switches: dict[str, Any], shape: Shape
) -> float:
    """Guess how many seconds one fit of a member takes on one core."""
    kind = get_learner(learner)
    recipe = _recipe(kind, switches)
    fits = 2 if _needs_shifts(kind, shape.objective) else 1
    return recipe.cost(shape) + fits * kind.cost(recipe.encoded(shape), params)


class Fit:
    """One fit of a member, made by the constructor.

    `params` holds the learner's hyperparameters, and `switches` those of the recipe. A staged
    learner has no rounds yet: call `advance`, `mark` the best round, and `finish`.
    """

    def __init__(
        self,
        learner: str,
        params: dict[str, Any],
        switches: dict[str, Any],
        objective: Objective,
        seed: int,
        rows: Rows,
        threads: int = 1,
    ) -> None:
        self.name, self.params, self.switches = learner, params, switches
        self.objective, self.seed = objective, seed
        self.learner: Learner | None = None  # stays so if the target has one value
        self.rounds = 0
        self._marked_rounds: int | None = None

        kind, rows = get_learner(learner), _with_weight(rows)
        recipe = _recipe(kind, switches)
        if rows.X.directions:
            if not kind.keeps_order(objective):
                raise AutostackError(f"The learner {learner} cannot keep columns monotone.")
            self.params = params = kind.monotone_params(params)
        self.trend: Trend | None = None
        if recipe.trend and rows.order is not None:
            self.trend = Trend(rows, objective, seed)
            rows = self.trend.remove(rows)
        self.target: ClassTarget | NumberTarget
        if objective.n_classes:
            self.target = ClassTarget(rows, objective)
        else:
            self.target = NumberTarget(rows, objective, recipe, kind)
        if not np.ptp(rows.y):
            return
        y, weight = self.target.encode(rows.y), self.target.weigh(rows)
        coded = CodedRows(rows.X, y, weight, rows.groups, rows.order, self.target.n_classes, seed)
        self.encoder: Encoder | FrameEncoder = Encoder(recipe, kind.takes_sparse)
        if rows.X.directions:
            self.encoder = MonotoneEncoder(recipe)
        elif recipe.encoding == "frame":
            self.encoder = FrameEncoder()
        features = self.encoder.fit_transform(coded)
        coded = replace(coded, X=features, n_increasing=self.encoder.n_increasing)

        def fitted(own: CodedRows) -> Learner:
            model = kind(dict(params), seed, threads, self.target.loss)
            model.fit(own, self.encoder.native_levels)
            return model

        if isinstance(self.target, NumberTarget) and _needs_shifts(kind, objective):
            # Residuals on training rows are too small, so a second fit predicts the last quarter.
            *_, (known, held) = coded.splits(4)
            if known.sum() > 1:
                model, test = fitted(coded.take(known)), coded.take(held)
                self.target.shift_to(test.y - model.predict(test.X)[:, 0], test.weights)
        self.learner = fitted(coded)

    def advance(self, rounds: int, is_done: Callable[[], bool] = lambda: False) -> None:
        """Train a staged learner up to that many rounds, or until `is_done` after one of them."""

        def after_round() -> bool:
            self.rounds += 1
            return is_done() or self.rounds >= rounds

        if isinstance(self.learner, StagedLearner) and self.rounds < rounds:
            self.learner.train(after_round)

    def mark(self) -> None:
        """Note the current round, as the one to keep."""
        if isinstance(self.learner, StagedLearner):
            self.learner.mark()
            self._marked_rounds = self.rounds

    def finish(self) -> Self:
        """Return to the last mark, if there is one, and keep only what predicts. Call it once."""
        if isinstance(self.learner, StagedLearner):
            if self._marked_rounds is None:
                self.learner.mark()
            else:
                self.rounds = self._marked_rounds
            self.learner.finish()
        return self

    def follow(self, X: Matrix) -> Callable[[], np.ndarray]:
        """Return a function for the current predictions on X, cheap to call during training."""
        if not isinstance(self.learner, StagedLearner):
            return lambda: self.predict(X)
        current = self.learner.follow(self._encode(X))
        return lambda: self._with_trend(self.target.decode(current()), X)

    def predict(self, X: Matrix) -> np.ndarray:
        """Predict a column for each of the task's classes or quantiles, or one of values."""
        if self.learner is None or not len(X):
            return self._with_trend(self.target.constant().repeat(len(X), axis=0), X)
        return self._with_trend(self.target.decode(self.learner.predict(self._encode(X))), X)

    def _encode(self, X: Matrix) -> Any:
        return self.encoder.transform(X if self.trend is None else self.trend.hold(X))

    def _with_trend(self, predicted: np.ndarray, X: Matrix) -> np.ndarray:
        return predicted if self.trend is None else self.trend.restore(predicted, X)


class ClassTarget:
    """Maps the classes that a fit saw to the task's list. The others get a small probability."""

    loss = None  # every learner brings its own log loss

    def __init__(self, rows: Rows, objective: Objective) -> None:
        self.seen, self.n_rows, self.objective = np.unique(rows.y), len(rows.y), objective
        self.n_classes = len(self.seen)

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Number the classes that were seen from zero, with none missing."""
        return np.searchsorted(self.seen, y)

    def weigh(self, rows: Rows) -> np.ndarray | None:
        """Return the rows' weights in the loss."""
        return rows.sample_weight

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        """Turn the learner's probabilities into a column for each of the task's classes."""
        full = with_unseen_classes(predicted, self.seen, self.objective.n_classes, self.n_rows)
        return full.astype(float) / full.sum(axis=1, keepdims=True, dtype=float)

    def constant(self) -> np.ndarray:
        """Return the prediction of a fit whose rows all have one label."""
        return self.decode(np.ones((1, 1)))


class NumberTarget:
    """Standardises the target, on a log scale if that is asked for and possible.

    A learner that can train on the objective's loss is given that. Any other estimates a mean,
    which `shift_to` can move to the quantiles that the objective asks for.
    """

    n_classes = 0

    def __init__(
        self, rows: Rows, objective: Objective, recipe: Recipe, kind: type[Learner]
    ) -> None:
        self.objective, self.offset = objective, None
        y = objective.transform(rows.y)
        if recipe.log_target and y.min() >= 0 and np.ptp(y) and not objective.variance_power:
            self.offset = log_offset(y)
        # On a log scale, a relative error is a plain difference, and needs no weights.
        self.log_relative = objective.relative and self.offset == 0
        y = self._transform(rows.y)
        self.centre, self.spread = y.mean(), y.std() or 1.0
        self.highest = y.max() + self.spread / 4
        self.shifts = np.zeros(objective.width)
        if recipe.encoding == "frame":  # the user's pipeline was written for the target as it is
            self.centre, self.spread = 0.0, 1.0

        self.loss: RegressionLoss | None = None
        if (kind.takes_loss or kind.takes_deviance) and objective.variance_power and y.any():
            self.centre, self.spread = 0.0, np.average(y, weights=rows.sample_weight)
            self.loss = Deviance(objective.variance_power, self.encode(rows.y))
        elif kind.takes_loss and objective.levels:
            log_unit = float(self.spread) if self.log_relative else 0.0
            self.loss = Pinball(objective.levels, self.encode(rows.y), self.weigh(rows), log_unit)
            if rows.X.directions:
                self.loss.keep_order()

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Put the target on the learner's scale."""
        return (self._transform(y) - self.centre) / self.spread

    def weigh(self, rows: Rows) -> np.ndarray | None:
        """Return the rows' weights in the loss."""
        if self.log_relative:
            return rows.sample_weight
        return self.objective.weigh(rows.y, rows.sample_weight)

    def shift_to(self, residuals: np.ndarray, weight: np.ndarray) -> None:
        """Learn where the objective's levels lie around a mean, from held-out residuals."""
        if self.log_relative:
            weight = weight * np.exp(-np.clip(residuals * self.spread, -5, 5))
        self.shifts = weighted_quantiles(residuals, self.objective.levels, weight)

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        """Put the learner's predictions back in the target's units."""
        y = (predicted.astype(float) + self.shifts) * self.spread + self.centre
        if self.offset is not None:
            # The cap keeps a mild extrapolation from exploding on its way back.
            y = np.exp(np.minimum(y, self.highest)) - self.offset
        return self.objective.restore(y)

    def constant(self) -> np.ndarray:
        """Return the prediction of a fit whose rows all have one value."""
        if self.loss is None:
            return self.decode(np.zeros((1, 1)))
        return self.decode(self.loss.link(np.zeros((1, self.loss.width))))

    def _transform(self, y: np.ndarray) -> np.ndarray:
        """Apply the objective's transform and then the recipe's logarithm, if there is one."""
        y = self.objective.transform(y)
        return y if self.offset is None else np.log(y + self.offset)


def _recipe(kind: type[Learner], switches: dict[str, Any]) -> Recipe:
    """Make a member's recipe, with its learner's encoding unless a switch sets another."""
    recipe = Recipe(**{"encoding": kind.encoding, **switches})
    if recipe.encoding == "frame":
        return Recipe("frame", log_target=recipe.log_target)
    return recipe


def _needs_shifts(kind: type[Learner], objective: Objective) -> bool:
    """Tell whether the learner's mean is far from what is asked for. A median is near enough."""
    return not kind.takes_loss and (bool(objective.quantiles) or objective.relative)


def _with_weight(rows: Rows) -> Rows:
    """Leave out the rows that weigh nothing, and scale the other weights to average one."""
    if rows.sample_weight is None:
        return rows
    if not rows.weights.all():
        rows = rows.take(np.flatnonzero(rows.weights))
    return replace(rows, sample_weight=rows.weights / rows.weights.mean())
