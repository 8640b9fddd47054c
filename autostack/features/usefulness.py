"""Which columns are worth building on, in the view of a quick booster."""

from dataclasses import replace

import numpy as np

from autostack.features.categories import TargetMeans
from autostack.features.labels import MAX_TARGET_COLUMNS, CodedRows

SAMPLE_ROWS = 4_000  # enough to rank columns
MAX_CLASSES = 3 * MAX_TARGET_COLUMNS  # each takes a tree a round, so further ones are merged


def split_gains(rows: CodedRows) -> np.ndarray:
    """Each column's total gain."""
    import lightgbm

    if rows.n_classes > MAX_CLASSES:
        rows = replace(rows, y=rows.y % MAX_CLASSES, n_classes=MAX_CLASSES)
    params = {
        **rows.lightgbm_task(),
        "learning_rate": 0.25,
        "num_leaves": 8,
        "min_data_in_leaf": min(20, max(2, len(rows.y) // 10)),
        "feature_fraction": 0.4,
        "max_bin": 63,
        "force_col_wise": True,
        "seed": rows.seed,
        "num_threads": 1,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(rows.X, rows.y, weight=rows.weights)
    rounds = max(4, 80 // max(rows.n_classes, 2))
    booster = lightgbm.train(params, data, rounds, keep_training_booster=True)
    return booster.feature_importance("gain")


def most_useful(rows: CodedRows, levels: np.ndarray, count: int) -> np.ndarray:
    """A mask of that many columns."""
    sample = rows.sample(SAMPLE_ROWS)
    gains = split_gains(sample.on(categories_as_numbers(sample, levels)))
    return np.isin(np.arange(len(gains)), np.argsort(-gains, kind="stable")[:count])


def categories_as_numbers(rows: CodedRows, levels: np.ndarray) -> np.ndarray:
    """Codes have no order, so a booster would underrate them. One class's mean stands for each."""
    numbers, coded = np.clip(rows.X, -1e30, 1e30), levels > 0
    if coded.any():
        means = TargetMeans(levels[coded]).fit_transform(rows.on(rows.X[:, coded]))
        numbers[:, coded] = means.reshape(len(numbers), coded.sum(), -1)[:, :, 0]
    return numbers
