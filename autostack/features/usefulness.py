"""Which columns are worth building on, in the view of a quick booster."""

import numpy as np

from autostack.features.labels import Labels

SAMPLE_ROWS = 4_000  # enough to rank columns


def split_gains(X: np.ndarray, labels: Labels, rows: np.ndarray) -> np.ndarray:
    """Each column's total gain. X holds only those `rows` of the labels."""
    import lightgbm

    params = {
        **labels.lightgbm_task(),
        "learning_rate": 0.25,
        "num_leaves": 8,
        "min_data_in_leaf": min(20, max(2, len(rows) // 10)),
        "feature_fraction": 0.4,
        "max_bin": 63,
        "force_col_wise": True,
        "seed": labels.seed,
        "num_threads": 1,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(X, labels.y[rows], weight=labels.weight_or_ones()[rows])
    rounds = max(4, 80 // max(labels.n_classes, 2))
    booster = lightgbm.train(params, data, rounds, keep_training_booster=True)
    return booster.feature_importance("gain")
