"""Which columns are worth building on, in the view of a quick booster."""

import numpy as np

from autostack.features.labels import Labels

SAMPLE_ROWS = 4_000


def sample_rows(n_rows: int) -> np.ndarray:
    """As many rows as it takes to rank columns."""
    return np.random.default_rng(0).permutation(n_rows)[:SAMPLE_ROWS]


def lightgbm_task(n_classes: int) -> dict[str, str | int]:
    """The parameters that tell LightGBM what it predicts."""
    if n_classes > 2:
        return {"objective": "multiclass", "num_class": n_classes}
    return {"objective": "binary" if n_classes else "l2"}


def split_gains(X: np.ndarray, labels: Labels, rows: np.ndarray) -> np.ndarray:
    """Each column's total gain. X holds only those `rows` of the labels."""
    import lightgbm

    params = {
        **lightgbm_task(labels.n_classes),
        "learning_rate": 0.25,
        "num_leaves": 8,
        "min_data_in_leaf": min(20, max(2, len(rows) // 10)),
        "feature_fraction": 0.4,
        "max_bin": 63,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(X, labels.y[rows], weight=labels.weight_or_ones()[rows])
    rounds = max(4, 80 // max(labels.n_classes, 2))
    booster = lightgbm.train(params, data, rounds, keep_training_booster=True)
    return booster.feature_importance("gain")
