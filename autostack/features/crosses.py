"""Sums, differences, products and ratios of columns, which trees can only approximate."""

from itertools import combinations

import numpy as np

from autostack.features.labels import Labels

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
PARENTS = 7  # how many of the most useful columns are crossed with each other
SAMPLE_ROWS = 4_000

Cross = tuple[str, int, int]


class Crosses:
    """Picks crosses by their use to a quick booster, then crosses those once more."""

    def __init__(self, numbers: np.ndarray, others: np.ndarray, labels: Labels, count: int) -> None:
        rows = np.random.default_rng(0).permutation(len(numbers))[:SAMPLE_ROWS]
        numbers, others = numbers[rows], others[rows]
        gains = _gains(np.hstack([numbers, others]), labels, rows)[: numbers.shape[1]]
        self.generations: list[list[Cross]] = []
        for _ in range(2):
            parents = sorted(np.argsort(-gains, kind="stable")[:PARENTS].tolist())
            taken = {cross for generation in self.generations for cross in generation}
            offered = [(op, a, b) for a, b in combinations(parents, 2) for op in OPERATIONS]
            if not (offered := [cross for cross in offered if cross not in taken]):
                break
            crossed = _apply(offered, numbers)
            gains = _gains(np.hstack([numbers, crossed, others]), labels, rows)
            old, new = np.split(gains[: len(gains) - others.shape[1]], [numbers.shape[1]])
            best = np.argsort(-new, kind="stable")[: max(1, count // 2)]
            self.generations.append([offered[position] for position in best])
            numbers, gains = np.hstack([numbers, crossed[:, best]]), np.append(old, new[best])

    def transform(self, numbers: np.ndarray) -> np.ndarray:
        """The columns given, followed by their crosses."""
        for generation in self.generations:
            numbers = np.hstack([numbers, _apply(generation, numbers)])
        return numbers


def _apply(crosses: list[Cross], numbers: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        out = np.column_stack(
            [OPERATIONS[op](numbers[:, a], numbers[:, b]) for op, a, b in crosses]
        )
    return np.where(np.abs(out) < 1e30, out, np.nan)


def _gains(X: np.ndarray, labels: Labels, rows: np.ndarray) -> np.ndarray:
    import lightgbm

    classes = labels.n_classes
    params = {
        "objective": "multiclass" if classes > 2 else "binary" if classes else "l2",
        "num_class": classes if classes > 2 else 1,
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
    rounds = max(4, 80 // max(classes, 2))
    return lightgbm.train(params, data, rounds, keep_training_booster=True).feature_importance(
        "gain"
    )
