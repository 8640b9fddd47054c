"""Sums, differences, products and ratios of columns, which trees can only approximate."""

from itertools import combinations

import numpy as np

from autostack.features.labels import CodedRows
from autostack.features.usefulness import split_gains

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
PARENTS = 7  # how many of the most useful columns are crossed with each other

Cross = tuple[str, int, int]


class Crosses:
    """Picks crosses by their use to a quick booster, then crosses those once more."""

    def __init__(self, rows: CodedRows, n_numbers: int, count: int) -> None:
        """The first `n_numbers` columns may be crossed. The others only compete with them."""
        numbers, others = np.hsplit(rows.X, [n_numbers])
        gains = split_gains(rows)[:n_numbers]
        self.generations: list[list[Cross]] = []
        for _ in range(2):
            parents = sorted(np.argsort(-gains, kind="stable")[:PARENTS].tolist())
            taken = {cross for generation in self.generations for cross in generation}
            offered = [(op, a, b) for a, b in combinations(parents, 2) for op in OPERATIONS]
            if not (offered := [cross for cross in offered if cross not in taken]):
                break
            crossed = _apply(offered, numbers)
            gains = split_gains(rows.on(np.hstack([numbers, crossed, others])))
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
