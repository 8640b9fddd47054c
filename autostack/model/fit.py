"""A member at work: its recipe and its learner, fitted together."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from autostack.features.labels import Labels
from autostack.features.recipe import Encoder, Recipe
from autostack.features.shape import Shape
from autostack.learners import get_learner
from autostack.learners.base import Learner, StagedLearner
from autostack.model.target import ClassTarget, NumberTarget
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows

RECIPE_SWITCHES = tuple(field.name for field in fields(Recipe))


def guess_seconds(
    learner: str, params: dict[str, Any], switches: dict[str, Any], shape: Shape
) -> float:
    """Roughly what one fit of a member takes on one core."""
    kind = get_learner(learner)
    recipe = Recipe(**{"encoding": kind.encoding, **switches})
    encoded = replace(shape, columns=shape.columns + recipe.added_columns(shape))
    return recipe.cost(shape) + kind.cost(encoded, params)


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
        kind, n_classes = get_learner(learner), objective.n_classes
        recipe = Recipe(**{"encoding": kind.encoding, **switches})
        if (sample_weight := rows.sample_weight) is not None:
            rows = rows.take(np.flatnonzero(sample_weight > 0))
            sample_weight = sample_weight[sample_weight > 0]
            sample_weight = sample_weight / sample_weight.mean()
        X, y, groups, order = rows.X, rows.y, rows.groups, rows.order

        self.target = ClassTarget(y, n_classes) if n_classes else NumberTarget(y, recipe.log_target)
        self.learner: Learner | None = None
        self.rounds = 0
        self._marked_rounds: int | None = None
        if self.target.is_constant:
            return
        encoded_y, n_seen = self.target.encode(y), len(self.target.seen)
        labels = Labels(encoded_y, n_seen, sample_weight, groups, order, seed)
        self.encoder = Encoder(recipe)
        encoded = self.encoder.fit_transform(X, labels)
        self.learner = kind(dict(params), seed, threads)
        native = recipe.encoding == "native"
        self.learner.fit(encoded, labels, self.encoder.levels if native else np.zeros(0, int))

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

    @property
    def nbytes(self) -> int:
        """About how much it takes to store, once finished."""
        return 0 if self.learner is None else self.encoder.nbytes + self.learner.nbytes

    def follow(self, X: Matrix) -> Callable[[], np.ndarray]:
        """A function for the current predictions on X, cheap to call as training goes on."""
        if not isinstance(self.learner, StagedLearner):
            return lambda: self.predict(X)
        current = self.learner.follow(self.encoder.transform(X))
        return lambda: self.target.decode(current())

    def predict(self, X: Matrix) -> np.ndarray:
        if self.learner is None or not len(X):
            return self.target.decode(np.zeros((len(X), len(self.target.seen) or 1)))
        return self.target.decode(self.learner.predict(self.encoder.transform(X)))


def __getattr__(name: str) -> Any:  # until all callers import these from members.py
    if name not in ("BAG_SIZE", "bag_rows", "MemberClassifier", "MemberRegressor"):
        raise AttributeError(name)
    return getattr(__import__("importlib").import_module("autostack.model.members"), name)
