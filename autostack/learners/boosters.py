"""LightGBM and XGBoost, driven one round at a time so that nested folds can stop them early."""

import re
import threading
import zlib
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners.base import StagedLearner

# The pinball loss's corner is rounded over this many typical residuals. That spreads the quantiles,
# which makes up for a booster's residuals being smaller on its own rows than on new ones.
ROUNDING = 1.0
SLOW_RATE, SLOWEST_RATE = 0.06, 0.005  # Below the first, a learning rate gets more rounds.
WIDE = 150  # Past this many columns, LightGBM is quicker on a table laid out by rows.
# Over half of LightGBM's model file describes the training, and it loads as well without that.
UNUSED_LINES = re.compile(
    r"^(tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*\n", re.M
)


class Booster(StagedLearner):
    """Gradient-boosted trees on the native encoding, with missing values and categories left in."""

    encoding = "native"
    family = "booster"
    takes_sparse = True
    takes_monotone = True
    useful_seeds = 3
    first_rounds = 12
    max_rounds = 1_700

    rounds = 0
    marked = 0

    @classmethod
    def defaults(cls, shape: Shape, chosen: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Choose a learning rate of at most 0.25.

        The rate is higher where rounds are expensive or the time limit is short, so that one
        member leaves time for others. It is lower for large trees, which learn more in a round.
        """
        work = (shape.rows + 2_000) * (shape.cells + 10) * shape.outputs
        damping = min(1, 24 / cls._leaves(chosen)) ** 0.5
        rate = damping * min(0.2, 0.05 * max(1, work / 1e5) ** 0.3)
        overrun = cls.cost(shape, {**chosen, "learning_rate": rate}) / shape.seconds
        return {"learning_rate": round(min(damping * 0.25, rate * max(1, overrun)), 3)}

    @classmethod
    def refined(cls, params: Mapping[str, Any]) -> dict[str, Any]:
        """Take steps of a third the size."""
        rate = params["learning_rate"] / 3
        return {"learning_rate": round(rate, 4)} if rate >= SLOWEST_RATE else {}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        smallest_leaf = params.get("min_child_samples", 8)
        leaves = min(cls._leaves(params), shape.rows / (2 * smallest_leaf + 4) + 2)
        steps = (1.5 if shape.n_classes else 6) * shape.rows**0.3 * min(1, 16 / leaves) ** 0.6
        rounds = min(
            cls.max_rounds * cls._slowness(params), steps / params.get("learning_rate", 0.1)
        )
        bins = (shape.columns - shape.sparse_columns) * min(params.get("max_bin", 255), 300)
        # Deep in a tree, most sparse columns have nothing left to split. Sampling them is slow.
        sparse_bins = shape.sparse_columns * (20 if params.get("colsample_bytree", 1) < 1 else 6)
        splitting = (leaves**0.85 * bins + leaves**0.5 * sparse_bins) * 1.4e-8
        per_tree = 2e-4 + shape.rows * (2.4e-8 + shape.cells * np.log2(leaves) * 3e-10) + splitting
        return float(rounds * shape.outputs**0.85 * per_tree)

    @staticmethod
    def _slowness(params: Mapping[str, Any]) -> float:
        """Return the factor by which a very small learning rate stretches the rounds."""
        return max(1.0, SLOW_RATE / params.get("learning_rate", SLOW_RATE))

    @staticmethod
    def _leaves(params: Mapping[str, Any]) -> int:
        """Estimate the leaves in a tree. Both libraries take a limit below one for no limit."""
        depth = params.get("max_depth") or 0
        by_depth = 2 ** min(depth, 20) if depth > 0 else 0
        limits = [params.get("num_leaves"), params.get("max_leaves"), by_depth]
        return min((limit for limit in limits if limit and limit > 1), default=32)

    @abstractmethod
    def _raw(self, X: np.ndarray, first_round: int = 0) -> np.ndarray:
        """Sum the raw scores of the trees from `first_round` on."""

    def _prepare(self, rows: CodedRows) -> None:
        """Note the number of classes, and keep what a custom loss needs in each round."""
        self.n_classes = rows.n_classes
        # A few very small steps gain so little that early stopping would take them for the end.
        self.first_rounds = round(Booster.first_rounds * self._slowness(self.params))
        self.max_rounds = round(Booster.max_rounds * self._slowness(self.params))
        if self.loss is not None:
            self.y, self.weight = rows.as_columns(), rows.weights.astype(np.float32)[:, None]

    def _derivatives(self, raw: np.ndarray, _data: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss's gradients and Hessians, as both libraries ask of a custom objective."""
        assert self.loss is not None
        scores = raw.reshape(len(raw), -1).astype(np.float32)
        rounding = self.params.get("fair_c", ROUNDING)
        gradient, hessian = self.loss.derivatives(scores, self.y, self.weight, rounding)
        return gradient.reshape(raw.shape), hessian.reshape(raw.shape)

    def finish(self) -> None:
        self.rounds = self.marked
        if self.loss is not None:
            del self.y, self.weight

    def mark(self) -> None:
        self.marked = self.rounds

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._link(self._raw(X))

    def follow(self, X: np.ndarray) -> Callable[[], np.ndarray]:
        """Return a function that predicts X, running only the trees added since its last call."""
        raw: Any = 0.0
        counted = 0

        def current() -> np.ndarray:
            nonlocal raw, counted
            if self.rounds > counted:
                raw, counted = raw + self._raw(X, counted), self.rounds
            return self._link(raw)

        return current


class LightGBM(Booster):
    """Gradient-boosted trees that grow leaf by leaf, by LightGBM (``lightgbm``).

    The search finds the number of rounds by early stopping. A regression is trained on the loss
    that follows from the metric. Parameters have the names of LightGBM's scikit-learn interface.

    Parameters
    ----------
    learning_rate : float, optional
        The step size. By default it is at most 0.25: higher for a large table or a short time
        limit, and lower for large trees.
    num_leaves, max_depth, min_child_samples, min_child_weight, min_split_gain
        The size of the trees. `min_child_samples` is capped at about an eighth of a fit's rows.
    reg_alpha, reg_lambda, path_smooth
        The penalties on the leaves' values.
    subsample, colsample_bytree, colsample_bynode, extra_trees, max_bin
        The rows, columns and split points that a tree may use.
    cat_l2, cat_smooth, max_cat_to_onehot, min_data_per_group
        How categories are split.
    linear_tree, linear_lambda
        Whether each leaf holds a linear model, and its penalty.
    fair_c : float, optional
        Under the squared error, switches to the fair loss, which is linear for residuals beyond
        this many standard deviations of the target. Under the absolute or the pinball loss, sets
        how far the corner is rounded, in typical residuals (1 by default).
    """

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return [
            "cat_l2",
            "cat_smooth",
            "colsample_bynode",
            "colsample_bytree",
            "extra_trees",
            "fair_c",
            "learning_rate",
            "linear_lambda",
            "linear_tree",
            "max_bin",
            "max_cat_to_onehot",
            "max_depth",
            "min_child_samples",
            "min_child_weight",
            "min_data_per_group",
            "min_split_gain",
            "num_leaves",
            "path_smooth",
            "reg_alpha",
            "reg_lambda",
            "subsample",
        ]

    @classmethod
    def monotone_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Leave out linear leaves, whose slopes LightGBM does not constrain."""
        return {name: value for name, value in params.items() if name != "linear_tree"}

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        import lightgbm

        X, n_rows = rows.X, len(rows.y)
        self._prepare(rows)
        params = {
            **rows.lightgbm_task(),
            "subsample_freq": 1,
            "min_data_in_bin": 1 if n_rows < 1_000 else 3,
            **self.params,
            "min_child_samples": min(self.params.get("min_child_samples", 20), n_rows // 8 + 1),
            "seed": self.seed,
            "num_threads": self.threads,
            # Left open, LightGBM picks a layout by timing both, and a fit would not repeat.
            "force_row_wise" if X.shape[1] > WIDE else "force_col_wise": True,
            # Dropping columns too rare to split is quicker, but our losses need one to be left.
            "feature_pre_filter": X.shape[1] > WIDE and self.loss is None,
            "verbosity": -1,
        }
        if self.loss is not None:
            params |= {"objective": "none", "num_class": self.loss.width}
        elif "fair_c" in params and not self.n_classes:
            params["objective"] = "fair"
            # Its Hessian vanishes for large residuals, where a free step would overshoot.
            params["max_delta_step"] = 0.5 / params.get("learning_rate", 0.1)
        if rows.n_increasing:
            # The other methods judge which leaves adjoin without regard to missing values.
            params["monotone_constraints_method"] = "basic"
            params["monotone_constraints"] = rows.constraints()
        categorical = (X.shape[1] - len(levels) + np.flatnonzero(levels > 2)).tolist()
        data = lightgbm.Dataset(
            X, rows.y, weight=rows.sample_weight, categorical_feature=categorical, params=params
        )
        self.booster, self._predicting = lightgbm.Booster(params, data), threading.Lock()

    def advance(self) -> None:
        self.booster.update(fobj=self._derivatives if self.loss else None)
        self.rounds = self.booster.current_iteration()

    def finish(self) -> None:
        text = self.booster.model_to_string(num_iteration=self.marked)
        self.booster.model_from_string(text).free_dataset()
        super().finish()

    def __getstate__(self) -> dict[str, Any]:
        """Store the booster as compressed text, without the lines that describe its training."""
        text = UNUSED_LINES.sub("", self.booster.model_to_string())
        return {**self.__dict__, "booster": zlib.compress(text.encode(), 1), "_predicting": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import lightgbm

        booster = lightgbm.Booster(model_str=zlib.decompress(state["booster"]).decode())
        self.__dict__.update(state, booster=booster, _predicting=threading.Lock())

    def _raw(self, X: np.ndarray, first_round: int = 0) -> np.ndarray:
        # Workers hold OpenMP to one thread; elsewhere a large batch may use every core.
        threads = 0 if X.shape[0] > 200 else 1
        # A few trees at a time stay in the processor's caches, which halves the time.
        step = max(10, X.shape[1], 30_000 // X.shape[0])
        scores: Iterator[Any] = (
            self.booster.predict(
                X, start, min(step, self.rounds - start), raw_score=True, num_threads=threads
            )
            for start in range(first_round, max(1, self.rounds), step)
        )
        with self._predicting:  # The booster keeps its range of trees as shared state.
            return sum(scores, next(scores))


class XGBoost(Booster):
    """Gradient-boosted trees that grow level by level, by XGBoost (``xgboost``).

    The search finds the number of rounds by early stopping. A regression is trained on the loss
    that follows from the metric. Parameters have XGBoost's names.

    Parameters
    ----------
    learning_rate : float, optional
        The step size. By default it is at most 0.25: higher for a large table or a short time
        limit, and lower for large trees.
    max_depth, max_leaves, grow_policy, min_child_weight, gamma
        The size and shape of the trees.
    reg_alpha, reg_lambda
        The penalties on the leaves' values.
    subsample, colsample_bytree, colsample_bylevel, colsample_bynode, max_bin
        The rows, columns and split points that a tree may use.
    max_cat_to_onehot
        The number of levels under which a category is split one level against the rest.
    """

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return [
            "colsample_bylevel",
            "colsample_bynode",
            "colsample_bytree",
            "gamma",
            "grow_policy",
            "learning_rate",
            "max_bin",
            "max_cat_to_onehot",
            "max_depth",
            "max_leaves",
            "min_child_weight",
            "reg_alpha",
            "reg_lambda",
            "subsample",
        ]

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        import xgboost

        X, classes = rows.X, rows.n_classes
        self._prepare(rows)
        if self.loss is not None and self.loss.width > 1:
            task = {"objective": "multi:softprob", "num_class": self.loss.width, "base_score": 0.0}
        elif classes > 2:
            task = {"objective": "multi:softprob", "num_class": classes, "base_score": 0.0}
        elif classes:
            task = {"objective": "binary:logistic", "base_score": 0.5}
        else:
            task = {"objective": "reg:squarederror", "base_score": 0.0}
        kinds = ["q"] * (X.shape[1] - len(levels)) + ["c"] * len(levels)
        self.data = xgboost.DMatrix(
            X, rows.y, weight=rows.sample_weight, feature_types=kinds, enable_categorical=True
        )
        # A raw score starts from zero, so that the scores of ranges of rounds add up.
        params = {**self.params, **task, "seed": self.seed, "nthread": self.threads, "verbosity": 0}
        if rows.n_increasing:
            params["monotone_constraints"] = tuple(rows.constraints())
        self.booster = xgboost.Booster(params, [self.data])

    def advance(self) -> None:
        self.booster.update(self.data, self.rounds, self._derivatives if self.loss else None)
        self.rounds += 1

    def finish(self) -> None:
        super().finish()
        del self.data
        self.booster = self.booster[: self.rounds]

    def _raw(self, X: np.ndarray, first_round: int = 0) -> np.ndarray:
        rounds = (first_round, self.rounds)
        return self.booster.inplace_predict(X, iteration_range=rounds, predict_type="margin")

    def __getstate__(self) -> dict[str, Any]:
        """Store the booster in XGBoost's model format, which later versions promise to read."""
        return {**self.__dict__, "booster": zlib.compress(self.booster.save_raw("ubj"), 1)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import xgboost

        stored = bytearray(zlib.decompress(state["booster"]))
        booster = xgboost.Booster({"nthread": 1}, model_file=stored)
        self.__dict__.update(state, booster=booster)
