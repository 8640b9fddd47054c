"""A member's recipe: the switches that say how a table becomes what its learner reads."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from autostack.features.labels import MAX_TARGET_COLUMNS
from autostack.features.numbers import Splines
from autostack.features.pairs import has_few_values
from autostack.features.shape import Shape
from autostack.features.usefulness import SAMPLE_ROWS
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective

# native: gaps stay NaN, and categories are codes that the learner is told about.
# ordinal: gaps are filled, and categories are codes that pass for numbers.
# dense: gaps are filled, numbers are scaled, and categories are indicators.
Encoding = Literal["native", "ordinal", "dense"]


@dataclass(frozen=True)
class Recipe:
    """The switches that a search space may set on any slot, beside its learner's own."""

    encoding: Encoding
    target_encode: bool = False  # replace categories by their mean target
    codes: bool = False  # also read whole numbers as categories, where they act like names
    top_columns: int = 0  # keep only so many of the most useful columns
    crosses: int = 0  # how many arithmetic crosses to add
    pairs: int = 0  # how many pairs of columns to add the mean target of
    pair_bins: int = 0  # quantiles of a continuous column, for it to be paired too
    splines: int = 0  # pieces per numeric column; dense only
    projections: int = 0  # how many principal components to add; dense only
    scaling: str = "standard"  # dense only
    words: int = 0  # how many of the commonest words and word pairs to add, a column each
    word_scores: bool = True  # add two linear models' scores on all of them
    topics: int = 16  # how many topics of free text to add
    log_target: bool = False  # regression only
    trend: bool = False  # follow a trend in time past the last date; only for ordered rows

    @classmethod
    def effective(
        cls, switches: dict[str, Any], X: Matrix, y: np.ndarray, objective: Objective
    ) -> dict[str, Any]:
        """The switches, less those that change nothing here, so that equal members look equal."""
        switches = dict(switches)
        if objective.relative:
            switches["log_target"] = True
        elif switches.get("log_target") == "auto":
            switches["log_target"] = not objective.n_classes and _logarithm_helps(y, objective)
        own_scale = objective.n_classes or objective.log1p or objective.variance_power
        pairs = switches.get("pairs") and (switches.get("pair_bins") or _can_pair(X))
        idle = {
            "log_target": own_scale or y.min() < 0,
            "target_encode": not (X.levels > 2).any(),
            "top_columns": switches.get("top_columns", 0) >= len(X.plain_levels),
            "crosses": (X.plain_levels == 0).sum() < 2,
            "pairs": not pairs,
            "pair_bins": not pairs,
            "words": X.words is None,
            "word_scores": X.words is None,
            "topics": -1 not in X.word_columns,
        }
        return {
            name: value
            for name, value in switches.items()
            if name not in cls.__match_args__
            or not (idle.get(name) or value == getattr(cls, name, None))
        }

    def encoded(self, shape: Shape) -> Shape:
        """About the shape that the learner gets."""
        targets = min(shape.outputs, MAX_TARGET_COLUMNS) if shape.n_classes else 1
        if 0 < self.top_columns < shape.columns:
            shape = replace(shape, columns=self.top_columns, sparse_columns=0, sparse_cells=0)
        columns = shape.columns + self.crosses + self.pairs * (1 + targets) + self.projections
        columns += self.topics * (shape.free_text + shape.embedded)
        columns += self.word_scores * targets * (2 * bool(shape.terms) + shape.embedded)
        columns += min(Splines.MAX_WIDTH, columns * self.splines) // 2
        words = min(self.words, int(shape.terms * shape.rows**0.65))
        return replace(
            shape,
            columns=columns + words,
            sparse_columns=shape.sparse_columns + words,
            sparse_cells=shape.sparse_cells + min(words / 10, shape.terms),
        )

    def cost(self, shape: Shape) -> float:
        """A rough guess of the seconds that encoding takes in one fit."""
        picks = bool(self.crosses) + bool(self.pairs)
        picking = picks * (0.03 + min(shape.rows, SAMPLE_ROWS) * 4e-5)
        if self.top_columns or picks:
            picking += shape.columns * (1e-4 + min(shape.rows, SAMPLE_ROWS) * 4e-8)
        per_row = shape.columns * 1e-7 + bool(self.pairs) * 1e-5 + shape.terms * 3e-7
        return 0.005 + picking + shape.rows * per_row


def _can_pair(X: Matrix) -> bool:
    plain = np.delete(np.arange(X.shape[1]), X.embedded)
    pairable = (X.levels[at] or has_few_values(X.values[:, at]) for at in plain)
    return any(pairable) and any(pairable)  # there is a first, and then a second


def _logarithm_helps(y: np.ndarray, objective: Objective) -> bool:
    """Whether it removes much skew. Zeros would bias a mean, but they do not bias a quantile."""
    if y.min() < 0 or not y.any() or (y.min() == 0 and not objective.levels):
        return False
    return abs(_skewness(np.log(y + log_offset(y)))) < _skewness(y) - 0.5


def log_offset(y: np.ndarray) -> float:
    """What to add to a non-negative target, for it to have a logarithm."""
    return 0.0 if y.min() > 0 else float(y.mean()) / 10


def _skewness(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))
