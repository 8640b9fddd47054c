"""CatBoost, which runs its own training loop and is stopped from a callback."""

import pickle
import warnings
import zlib
from collections.abc import Callable, Collection, Mapping
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from autostack.features.recipe import FEW_LEVELS, Shape
from autostack.features.rows import CodedRows
from autostack.learners.base import Deviance, Pinball, StagedLearner
from autostack.validation.objective import Objective

DEFAULTS: dict[str, Any] = {
    "iterations": 3_000,
    "learning_rate": 0.06,
    "border_count": 64,
    "leaf_estimation_iterations": 1,
    "one_hot_max_size": FEW_LEVELS,
    "logging_level": "Silent",
    "allow_writing_files": False,
}
# CatBoost refuses a parameter that is given under two of its names.
ALIASES = (
    ("iterations", "n_estimators", "num_boost_round", "num_trees"),
    ("learning_rate", "eta"),
    ("border_count", "max_bin"),
    ("random_seed", "random_state"),
    ("logging_level", "verbose", "silent"),
    ("loss_function", "objective"),
)
SLOWEST_RATE = 0.01


class CatBoost(StagedLearner):
    """Gradient boosting of symmetric trees, by CatBoost (``catboost``).

    It reads categories as such, and learns target statistics of them and of their
    combinations. The search finds the number of rounds by early stopping. A
    regression is trained on the loss that follows from the metric. It takes the parameters of
    `catboost.CatBoostClassifier` and `catboost.CatBoostRegressor`.

    Parameters
    ----------
    iterations : int, default=3000
        The most rounds.
    learning_rate : float, default=0.06
        The step size.
    depth : int, default=6
        The depth of each tree.
    border_count : int, default=64
        The split points of each number.
    max_ctr_complexity : int, default=4
        The most categories in a combination. With 1, training takes about half the time.
    one_hot_max_size : int, default=8
        The most levels of a category that is split one level against the rest.
    """

    encoding = "native"
    family = "booster"
    usual_parameters = (*DEFAULTS, "depth", "l2_leaf_reg", "max_ctr_complexity")
    takes_monotone = True
    useful_seeds = 3

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        import catboost

        estimator = catboost.CatBoostClassifier if classification else catboost.CatBoostRegressor
        return list(signature(estimator).parameters)

    @classmethod
    def refined(cls, params: Mapping[str, Any]) -> dict[str, Any]:
        """Take steps of a third the size."""
        name = "eta" if "eta" in params else "learning_rate"  # CatBoost refuses to have both
        rate = params.get(name, DEFAULTS["learning_rate"]) / 3
        return {name: round(rate, 4)} if rate >= SLOWEST_RATE else {}

    @classmethod
    def keeps_order(cls, objective: Objective) -> bool:
        """Refuse several quantiles, for which CatBoost silently ignores the constraints."""
        return len(objective.quantiles) < 2

    @classmethod
    def monotone_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Grow symmetric trees, without combinations, which can take in the splits of numbers."""
        return params | {"grow_policy": "SymmetricTree", "max_ctr_complexity": 1}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        params = DEFAULTS | params
        rounds = min(_most_rounds(params), 3 * shape.rows**0.3 / params["learning_rate"])
        histograms = 2 ** params.get("depth", 6) * params["border_count"]
        columns = shape.columns + 3 * shape.categories * params.get("max_ctr_complexity", 4) ** 0.7
        per_tree = 3e-4 + shape.rows * 5e-8 + (shape.rows + 2 * histograms) * columns * 5e-9
        return 0.05 + rounds * shape.outputs * per_tree

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        self.n_classes, self.n_categories = rows.n_classes, len(levels)
        self.max_rounds = _most_rounds(self.params)
        self.first_rounds = min(self.max_rounds, 20)
        self.rounds = self.marked = 0
        self._rows: CodedRows | None = rows
        self._followed: Any = None
        self._followed_scores = np.zeros(0)

    def train(self, is_done: Callable[[], bool]) -> None:
        """Train in one run, since CatBoost would lose its order of the rows in a second one."""
        import catboost

        rows = self._rows
        assert rows is not None

        def after_round() -> bool:
            self.rounds += 1
            return not is_done()

        def keep_scores(scores: Any) -> None:
            self._followed_scores = np.column_stack(scores)

        weight = rows.sample_weight
        if isinstance(self.loss, Pinball) and self.loss.log_unit:  # a relative error
            weight = rows.weights * np.exp(-rows.y * self.loss.log_unit)
        arguments, watched = self._arguments(), None
        if isinstance(self.loss, Pinball) and weight is not None:
            arguments.setdefault("leaf_estimation_method", "Gradient")  # "Exact" ignores weights
        if rows.n_increasing:
            arguments["monotone_constraints"] = rows.constraints()
        if self._followed is not None:
            # The labels are stand-ins: CatBoost scores these rows, and decides nothing by them.
            watched = self._pool(self._followed, np.resize(rows.y, len(self._followed)))
            arguments |= {"eval_metric": _ScoreReader(keep_scores), "use_best_model": False}
        self.model = catboost.CatBoost(arguments)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # it suggests Numba
            training = self._pool(rows.X, rows.y, weight)
            self.model.fit(training, eval_set=watched, callbacks=[_Callback(after_round)])

    def follow(self, X: np.ndarray) -> Callable[[], np.ndarray]:
        """Return a function for the scores of X, which CatBoost updates in each round."""
        self._followed = X
        return lambda: self._link(self._followed_scores)

    def mark(self) -> None:
        self.marked = self.rounds

    def finish(self) -> None:
        import catboost

        self.model.shrink(min(self.marked, self.model.tree_count_))
        # The sum of one model is a copy of it, without the callback and the training curves.
        self.model = catboost.sum_models([self.model])
        self._rows, self._followed, self._followed_scores = None, None, np.zeros(0)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._link(self.model.predict(self._pool(X), "RawFormulaVal", thread_count=1))

    def __getstate__(self) -> dict[str, Any]:
        """Compress the model, whose tables of categories are mostly empty."""
        return {**self.__dict__, "model": zlib.compress(pickle.dumps(self.model), 1)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, model=pickle.loads(zlib.decompress(state["model"])))

    def _link(self, raw: np.ndarray) -> np.ndarray:
        if isinstance(self.loss, Pinball):  # CatBoost's raw scores are the quantiles themselves.
            return raw.reshape(len(raw), -1)
        return super()._link(raw)

    def _arguments(self) -> dict[str, Any]:
        """Join the defaults with the slot's parameters, under whichever name the slot uses."""
        own = {"random_seed": self.seed, "thread_count": self.threads}
        defaults = DEFAULTS | own | {"loss_function": self._loss_function()}
        for names in ALIASES:
            if not self.params.keys().isdisjoint(names):
                del defaults[names[0]]
        return defaults | self.params

    def _loss_function(self) -> str:
        if self.n_classes:
            return "Logloss" if self.n_classes == 2 else "MultiClass"
        if isinstance(self.loss, Deviance):
            power = self.loss.power
            return "Poisson" if power == 1 else f"Tweedie:variance_power={power}"
        if isinstance(self.loss, Pinball):
            name = "Quantile" if len(self.loss.levels) == 1 else "MultiQuantile"
            return f"{name}:alpha={','.join(f'{level:g}' for level in self.loss.levels)}"
        return "RMSE"

    def _pool(self, X: np.ndarray, y: Any = None, weight: Any = None) -> Any:
        """Put rows in CatBoost's form, in which a category's codes are whole numbers."""
        from catboost import Pool

        n_numbers = X.shape[1] - self.n_categories
        categories = list(range(n_numbers, X.shape[1]))
        table: Any = X
        if categories:
            codes = np.nan_to_num(X[:, n_numbers:], nan=-1).astype(np.int32)
            parts = [pd.DataFrame(X[:, :n_numbers]), pd.DataFrame(codes, columns=categories)]
            table = pd.concat(parts, axis=1)
        return Pool(table, y, categories, weight=weight, thread_count=1)


def _most_rounds(params: Mapping[str, Any]) -> int:
    given = [params[name] for name in ALIASES[0] if name in params]
    return min(given, default=DEFAULTS["iterations"])


class _Callback:
    """Calls a function after each round, and ends the training when that returns False."""

    def __init__(self, goes_on: Callable[[], bool]) -> None:
        self.goes_on = goes_on

    def after_iteration(self, _info: Any) -> bool:
        return self.goes_on()


class _ScoreReader:
    """A metric that hands on the raw scores, which CatBoost shows to nothing else in training.

    In each round it is called for the training rows, and then for the followed ones.
    """

    def __init__(self, keep: Callable[[Any], None]) -> None:
        self.keep = keep

    def evaluate(self, scores: Any, _target: Any, _weight: Any) -> tuple[float, float]:
        self.keep(scores)
        return 0.0, 1.0

    def is_max_optimal(self) -> bool:
        return False

    def get_final_error(self, error: float, _weight: float) -> float:
        return error
