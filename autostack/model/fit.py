"""A member at work: its recipe and its learner, fitted together."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from autostack.features.encoder import Encoder
from autostack.features.labels import CodedRows
from autostack.features.recipe import Recipe
from autostack.features.shape import Shape
from autostack.features.trend import Trend
from autostack.learners import get_learner
from autostack.learners.base import Learner, StagedLearner
from autostack.model.target import ClassTarget, NumberTarget
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows


def guess_seconds(
    learner: str, params: dict[str, Any], switches: dict[str, Any], shape: Shape
) -> float:
    """Roughly what one fit of a member takes on one core."""
    kind = get_learner(learner)
    recipe = _recipe(kind, switches)
    fits = 2 if _needs_shifts(kind, shape.objective) else 1
    return recipe.cost(shape) + fits * kind.cost(recipe.encoded(shape), params)


class Fit:
    """One fit of a member. A staged learner is left ready for `advance`."""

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

        kind, rows = get_learner(learner), _weighty(rows)
        recipe = _recipe(kind, switches)
        self.trend: Trend | None = None
        if recipe.trend and rows.order is not None:
            self.trend = Trend(rows, objective, seed)
            rows = self.trend.remove(rows)
        self.target = (
            ClassTarget(rows, objective)
            if objective.n_classes
            else NumberTarget(rows, objective, recipe.log_target, kind.takes_loss)
        )
        if not np.ptp(rows.y):
            return
        y, weight = self.target.encode(rows.y), self.target.weigh(rows)
        coded = CodedRows(rows.X, y, weight, rows.groups, rows.order, self.target.n_classes, seed)
        self.encoder = Encoder(recipe, kind.takes_sparse)
        coded = coded.on(self.encoder.fit_transform(coded))

        def fitted(own: CodedRows) -> Learner:
            model = kind(dict(params), seed, threads, self.target.loss)
            model.fit(own, self.encoder.native_levels)
            return model

        if isinstance(self.target, NumberTarget) and _needs_shifts(kind, objective):
            # Its misses on its own rows are too small, so a twin is tried on the last quarter.
            *_, (known, held) = coded.splits(4)
            if known.sum() > 1:
                twin, tried = fitted(coded.take(known)), coded.take(held)
                self.target.shift_to(tried.y - twin.predict(tried.X)[:, 0], tried.weights)
        self.learner = fitted(coded)

    def advance(self, rounds: int, out_of_time: Callable[[], bool] = lambda: False) -> None:
        """Train a staged learner up to that many rounds in all."""
        while isinstance(self.learner, StagedLearner) and self.rounds < rounds:
            self.learner.advance()
            self.rounds += 1
            if out_of_time():
                return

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
        """A function for the current predictions on X, cheap to call as training goes on."""
        if not isinstance(self.learner, StagedLearner):
            return lambda: self.predict(X)
        current = self.learner.follow(self._encode(X))
        return lambda: self._with_trend(self.target.decode(current()), X)

    def predict(self, X: Matrix) -> np.ndarray:
        if self.learner is None or not len(X):
            return self._with_trend(self.target.constant().repeat(len(X), axis=0), X)
        return self._with_trend(self.target.decode(self.learner.predict(self._encode(X))), X)

    def _encode(self, X: Matrix) -> Any:
        return self.encoder.transform(X if self.trend is None else self.trend.hold(X))

    def _with_trend(self, predicted: np.ndarray, X: Matrix) -> np.ndarray:
        return predicted if self.trend is None else self.trend.restore(predicted, X)


def _recipe(kind: type[Learner], switches: dict[str, Any]) -> Recipe:
    return Recipe(**{"encoding": kind.encoding, **switches})


def _needs_shifts(kind: type[Learner], objective: Objective) -> bool:
    """Whether the learner's mean is far from what is asked for. A median is near enough."""
    return not kind.takes_loss and (bool(objective.quantiles) or objective.relative)


def _weighty(rows: Rows) -> Rows:
    """Without the rows that weigh nothing, and with weights that average one."""
    if rows.sample_weight is None:
        return rows
    weight = rows.sample_weight
    if not weight.all():
        rows = rows.take(np.flatnonzero(weight))
    return replace(rows, sample_weight=weight[weight > 0] / weight[weight > 0].mean())
