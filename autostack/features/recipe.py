"""The switches that say how a table becomes a learner's features, and the size of the result."""

import math
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from autostack.features.categories import has_few_values
from autostack.features.numbers import MAX_SPLINE_COLUMNS, SPARSE_SHARE
from autostack.features.rows import MAX_TARGET_COLUMNS, RANKING_ROWS
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective

Encoding = Literal["native", "ordinal", "dense", "frame"]

FEW_LEVELS = 8  # a tree can split these off one by one, and needs no statistics of the target
SHAPE_ROWS = 500  # enough to see which columns are sparse
MIN_SKEW_REMOVED = 0.5  # for a smaller gain, the logarithm is not worth the bias of its mean


@dataclass(frozen=True)
class Shape:
    """The size of a fit, from which its cost is guessed and its defaults are chosen."""

    rows: int
    columns: int
    objective: Objective
    seconds: float = math.inf  # what the time limit can comfortably give the fit
    sparse_columns: int = 0  # how many of the columns have one value in most rows
    sparse_cells: float = 0  # how many other values a row has in those columns
    terms: float = 0  # words and word pairs in a row
    free_text: bool = False
    embedded: bool = False
    categories: int = 0  # how many of the columns are categories of over `FEW_LEVELS` levels

    @classmethod
    def of(cls, X: Matrix, rows: int, objective: Objective) -> "Shape":
        """Measure the shape of a fit on that many rows of X."""
        values = np.nan_to_num(X[:: len(X) // SHAPE_ROWS + 1].plain_values)
        usual_share = (values == np.median(values, axis=0)).mean(axis=0)
        is_sparse = usual_share > SPARSE_SHARE
        return cls(
            max(2, rows),
            values.shape[1],
            objective,
            sparse_columns=int(is_sparse.sum()),
            sparse_cells=float((1 - usual_share)[is_sparse].sum()),
            terms=0 if X.words is None else X.words.nnz / len(X),
            free_text=-1 in X.word_columns,
            embedded=bool(X.embedded),
            categories=int((X.plain_levels > FEW_LEVELS).sum()),
        )

    @property
    def n_classes(self) -> int:
        """Return the number of classes, which is 0 in a regression."""
        return self.objective.n_classes

    @property
    def cells(self) -> float:
        """Return the values in a row, for a learner that skips a sparse column's usual value."""
        return self.columns - self.sparse_columns + self.sparse_cells

    @property
    def outputs(self) -> int:
        """Return the raw scores that a row needs. Quantiles need a centre and two tails at most."""
        if self.n_classes > 2:
            return self.n_classes
        return min(3, max(1, len(self.objective.quantiles)))


@dataclass(frozen=True)
class Recipe:
    """The switches that make a member's features. A search space may set them on any slot.

    Each switch is fitted inside the member's own fit, on its training rows alone. Columns that
    come from labels are cross-fitted, so that no row sees its own label, its own group or its
    future. With more than eight classes they follow the eight commonest.

    Parameters
    ----------
    encoding : {"native", "ordinal", "dense", "frame"}
        With "native", missing values stay, and categories are codes that the learner is told
        about. With "ordinal", missing values are filled, and codes pass for numbers. With "dense",
        missing values are filled, numbers are scaled, and categories become indicators. Each
        learner has its own default. With "frame", your own estimator gets a DataFrame of the named
        columns and the target in its own units, and no switch but `log_target` has any effect.
    target_encode : bool, default=False
        Replace categories by their mean target. A category of over 32 levels (dense) or 250 is
        always replaced, unless `all_levels` is on.
    all_levels : bool, default=False
        Keep a category of over 250 levels as codes, for a learner that encodes them itself.
    codes : bool, default=False
        Also read whole numbers as categories where they act like names, as a shop's number does.
        A search turns this on if its table has such a column.
    top_columns : int, default=0
        Keep only this many of the table's columns, the most useful to a quick booster. `pairs`
        still sees them all. 0 keeps all.
    crosses : int, default=0
        Add about this many sums, differences, products and ratios of the most useful numbers.
    pairs : int, default=0
        Add the mean target and the count of this many pairs of useful columns, such as a month and
        a day. Categories pair, and so do numbers with at most 64 values.
    pair_bins : int, default=0
        Cut other numbers into this many quantiles, so that they pair too.
    splines : int, default=0
        Add this many linear pieces for each number (dense only).
    projections : int, default=0
        Add this many principal components, and a ridge regression's scores, for trees to cut along
        (dense only).
    scaling : {"standard", "log", "quantile", "sparse"}, default="standard"
        How numbers are scaled (dense only). "log" takes the logarithm of columns with a long right
        tail, and "quantile" makes every column normal. "sparse" weighs columns that are zero in
        over 70% of the rows like words, and treats the rest as "log" does.
    words : int, default=0
        Add a column for each of this many of the commonest words and word pairs: its TF-IDF weight
        (dense), or whether it is there. A learner that takes no sparse matrix gets at most 300.
    word_scores : bool, default=True
        Add the scores of two ridge regressions on all terms, and of one on any embeddings.
    topics : int, default=16
        Add this many components of the free text's terms, and as many of any embeddings.
    log_target : bool or "auto", default=False
        Fit the logarithm of a non-negative target. "auto" does so where that removes much skew. It
        has no effect under RMSLE or a deviance, and is always on under MAPE.
    trend : bool, default=False
        Follow a linear trend past the last date, as far as the training rows bear one out. A
        search turns this on if its rows are ordered, and otherwise it has no effect.

    Examples
    --------
    >>> Recipe("dense", splines=8).scaling
    'standard'
    """

    encoding: Encoding
    target_encode: bool = False
    all_levels: bool = False
    codes: bool = False
    top_columns: int = 0
    crosses: int = 0
    pairs: int = 0
    pair_bins: int = 0
    splines: int = 0
    projections: int = 0
    scaling: str = "standard"
    words: int = 0
    word_scores: bool = True
    topics: int = 16
    log_target: bool = False
    trend: bool = False

    @classmethod
    def effective(
        cls, switches: dict[str, Any], X: Matrix, y: np.ndarray, objective: Objective
    ) -> dict[str, Any]:
        """Settle "auto", and drop the switches that are at their default or idle on this table.

        Members that would be fitted alike then look alike, and the search fits only one of them.
        """
        switches = dict(switches)
        if objective.relative:
            switches["log_target"] = True
        elif switches.get("log_target") == "auto":
            switches["log_target"] = not objective.n_classes and _logarithm_helps(y, objective)
        has_own_scale = objective.n_classes or objective.log1p or objective.variance_power
        has_pairs = switches.get("pairs") and (switches.get("pair_bins") or _can_pair(X))
        is_idle = {
            "log_target": has_own_scale or y.min() < 0,
            "target_encode": not (X.levels > 2).any(),
            "top_columns": switches.get("top_columns", 0) >= len(X.plain_levels),
            "crosses": (X.plain_levels == 0).sum() < 2,
            "pairs": not has_pairs,
            "pair_bins": not has_pairs,
            "words": X.words is None,
            "word_scores": X.words is None,
            "topics": -1 not in X.word_columns,
        }
        return {
            name: value
            for name, value in switches.items()
            if not is_idle.get(name) and value != getattr(cls, name, None)
        }

    def encoded(self, shape: Shape) -> Shape:
        """Guess the shape of the features that this recipe makes of a table of that shape."""
        targets = min(shape.outputs, MAX_TARGET_COLUMNS) if shape.n_classes else 1
        if 0 < self.top_columns < shape.columns:
            shape = replace(shape, columns=self.top_columns, sparse_columns=0, sparse_cells=0)
        if self.target_encode:
            shape = replace(shape, categories=0)
        columns = shape.columns + self.crosses + self.pairs * (1 + targets) + self.projections
        columns += self.topics * (shape.free_text + shape.embedded)
        columns += self.word_scores * targets * (2 * bool(shape.terms) + shape.embedded)
        columns += min(MAX_SPLINE_COLUMNS, columns * self.splines) // 2
        words = min(self.words, int(shape.terms * shape.rows**0.65))  # by Heaps' law
        return replace(
            shape,
            columns=columns + words,
            sparse_columns=shape.sparse_columns + words,
            sparse_cells=shape.sparse_cells + min(words / 10, shape.terms),
        )

    def cost(self, shape: Shape) -> float:
        """Guess the seconds that one fit spends on choosing its columns and encoding its rows."""
        ranked_rows = min(shape.rows, RANKING_ROWS)
        selections = bool(self.crosses) + bool(self.pairs)
        # The candidates for crosses grow with the square of the columns that they come from.
        many_crosses = max(0, min(self.crosses / 50, shape.columns / 7) ** 2 - 1)
        choosing = (selections + many_crosses) * (0.03 + ranked_rows * 4e-5)
        if self.top_columns or selections:
            choosing += shape.columns * (1e-4 + ranked_rows * 4e-8)
        per_row = shape.columns * 1e-7 + bool(self.pairs) * 1e-5 + shape.terms * 3e-7
        if self.trend:
            choosing += 0.01 + min(shape.rows, 20_000) * min(shape.columns, 30) * 3e-7
        return 0.005 + choosing + shape.rows * per_row


def log_offset(y: np.ndarray) -> float:
    """Return what must be added to a non-negative target for it to have a logarithm."""
    return 0.0 if y.min() > 0 else float(y.mean()) / 10


def _can_pair(X: Matrix) -> bool:
    """Tell whether two columns are categories or numbers with few values."""
    plain = np.delete(np.arange(X.shape[1]), X.embedded)
    pairable = (
        column for column in plain if X.levels[column] or has_few_values(X.values[:, column])
    )
    return len(list(islice(pairable, 2))) == 2


def _logarithm_helps(y: np.ndarray, objective: Objective) -> bool:
    """Tell whether the logarithm removes much of the target's skew.

    A target with zeros gets none unless quantiles are asked for, since zeros would bias a mean.
    """
    if y.min() < 0 or not y.any() or (y.min() == 0 and not objective.levels):
        return False
    return abs(_skewness(np.log(y + log_offset(y)))) < _skewness(y) - MIN_SKEW_REMOVED


def _skewness(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))
