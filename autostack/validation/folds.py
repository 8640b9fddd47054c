"""The fold plan: which rows may train a model that predicts which others."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

UNUSED = -1  # the fold of rows that the search does not see
SMALLEST_THIRD = 0.1  # of the rows; whole groups that allow no better cut of time are a panel


def assign_folds(
    n_rows: int,
    n_folds: int,
    *,
    labels: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    order: np.ndarray | None = None,
    seed: int | None = 0,
) -> np.ndarray:
    """Give each row a fold number.

    Groups stay whole and `labels` are spread evenly. With `order`, folds are consecutive blocks
    of time that split no ties, and no groups unless the table `is_panel`. There are fewer than
    `n_folds` folds when the data cannot be cut that finely.
    """
    if order is not None:
        whole = None if is_panel(groups, order) else groups
        return _consecutive_blocks(_periods(order, whole), n_folds)
    rng = np.random.default_rng(seed)
    strata = np.zeros(n_rows, int) if labels is None else _codes(labels)
    if groups is not None:
        return _deal_groups(_codes(groups), strata, n_folds, rng)
    fold = np.empty(n_rows, int)
    fold[np.lexsort((rng.random(n_rows), strata))] = np.arange(n_rows) % n_folds
    return fold


def is_panel(groups: np.ndarray | None, order: np.ndarray | None) -> bool:
    """Whether groups run through the time line, as customers do through months.

    Time cannot then be cut between groups. It alone decides the folds, so a group's earlier rows
    train the model that predicts its later ones, as they will in service.
    """
    if groups is None or order is None:
        return False
    periods = _periods(order, groups)
    thirds = np.bincount(_consecutive_blocks(periods, 3), minlength=3)
    return bool(thirds.min() < SMALLEST_THIRD * len(periods))


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(np.asarray(values), return_inverse=True)[1]


def _deal_groups(
    groups: np.ndarray, strata: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Largest group first, each to the fold that is shortest of its rarest class."""
    sizes = np.bincount(groups)
    by_rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))[strata]
    rarest = np.full(len(sizes), by_rarity.max())
    np.minimum.at(rarest, groups, by_rarity)
    held = [[0] * n_folds for _ in range(by_rarity.max() + 1)]
    total = [0] * n_folds
    fold_of_group = np.empty(len(sizes), int)
    for group in np.lexsort((rng.random(len(sizes)), -sizes, rarest)).tolist():
        of_class = held[rarest[group]]
        _, _, fold = min(zip(of_class, total, range(n_folds), strict=True))
        fold_of_group[group] = fold
        of_class[fold] += int(sizes[group])
        total[fold] += int(sizes[group])
    return fold_of_group[groups]


def _periods(order: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Number the shortest stretches of time that no tie and no group straddles."""
    moment = _codes(order)
    if groups is None:
        return moment
    groups = _codes(groups)
    group_ends = np.zeros(groups.max() + 1, int)
    np.maximum.at(group_ends, groups, moment)
    reach = np.arange(moment.max() + 1)
    np.maximum.at(reach, moment, group_ends[groups])
    closes = np.maximum.accumulate(reach) == np.arange(len(reach))
    return (np.cumsum(closes) - closes)[moment]


def _consecutive_blocks(period: np.ndarray, n_blocks: int) -> np.ndarray:
    sizes = np.bincount(period)
    if len(sizes) <= n_blocks:
        return period
    middle = (np.cumsum(sizes) - sizes / 2) / len(period)
    return _codes((middle * n_blocks).astype(int))[period]


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """Nested folds in which the inner folds are the other outer folds.

    A *split* names the folds that one base fit leaves out. Without time order it is a pair, and
    that fit serves both folds: each as the outer fold, with the other as an inner fold. With
    time order it is one fold, predicted by a model trained on the folds before it.
    """

    fold: np.ndarray
    ordered: bool = False

    @cached_property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.fold.astype("<i4").tobytes() + bytes(self.ordered)).hexdigest()

    @property
    def outer_folds(self) -> range:
        """The folds that are scored. In time order, the first two only train."""
        return range(2 if self.ordered else 0, self.n_folds)

    @property
    def splits(self) -> list[tuple[int, ...]]:
        if self.ordered:
            return [(fold,) for fold in reversed(range(1, self.n_folds))]
        return list(combinations(range(self.n_folds), 2))

    @property
    def predicted_rows(self) -> np.ndarray:
        """The rows that have an out-of-fold prediction."""
        return np.flatnonzero(self.fold >= (1 if self.ordered else 0))

    @property
    def rows_per_fold(self) -> int:
        """Return the mean size of the folds that are scored."""
        return round(np.isin(self.fold, self.outer_folds).sum() / len(self.outer_folds))

    def rows(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.fold == fold)

    def inner_folds(self, outer: int) -> list[int]:
        """The folds on which the meta-learner for an outer fold trains."""
        folds = range(1, outer) if self.ordered else range(self.n_folds)
        return [fold for fold in folds if fold != outer]

    def inner_rows(self, outer: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.fold, self.inner_folds(outer)))

    def training_rows(self, split: tuple[int, ...]) -> np.ndarray:
        allowed = self.fold < split[0] if self.ordered else ~np.isin(self.fold, split)
        return np.flatnonzero(allowed & (self.fold != UNUSED))
