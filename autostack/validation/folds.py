"""Folds and splits: which rows may train a model that predicts which others.

`FoldPlan` is a search's nested plan, over the fold numbers of `assign_folds`. The functions after
them divide rows for a hand-built stack, a holdout or a meta-learner. All of them keep groups whole,
and in time order they let only earlier rows train.

One plan governs a search's outer and inner folds, early stopping, target encoding and interval. By
default it has 5 folds: 3 to 7 under 150 rows, 4 from 10,000 rows, and 3 from 20,000. In time order,
two more blocks of the earliest rows only train. A user may give the folds, and in time order a gap.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from autostack.errors import AutostackError

# scikit-learn is imported late, as reading a leaderboard needs a fold plan and none of that.
if TYPE_CHECKING:
    from autostack.validation.rows import Rows

UNUSED = -1  # the fold of rows that the search does not see
SMALLEST_THIRD = 0.1  # of the rows; whole groups that allow no better cut of time are a panel
HOLDOUT_PIECES = 50  # so that a holdout of whole groups is within about 1% of the asked size

Split = tuple[np.ndarray, np.ndarray]  # the positions of the rows to train on, and to predict


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """Nested folds in which the inner folds are the other outer folds.

    A *split* names the folds that one base fit leaves out. Without time order it is a pair, and
    that fit serves both folds: each as the outer fold, with the other as an inner fold. With
    time order it is one fold, predicted by a model trained on the folds before it.
    """

    fold: np.ndarray  # each row's fold number, or UNUSED
    ordered: bool = False
    # With a gap: for each fold, the rows that are too late to train what predicts it.
    too_late: np.ndarray | None = None  # of shape (n_folds, n_rows)

    @cached_property
    def n_folds(self) -> int:
        """Return the number of folds, with those that only train."""
        return int(self.fold.max()) + 1

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash that two plans share only if their nested predictions can be mixed."""
        gaps = b"" if self.too_late is None else self.too_late.tobytes()
        written = self.fold.astype("<i4").tobytes() + bytes(self.ordered) + gaps
        return hashlib.sha256(written).hexdigest()

    @property
    def outer_folds(self) -> range:
        """Return the folds that are scored. In time order, the first two only train."""
        return range(2 if self.ordered else 0, self.n_folds)

    @property
    def splits(self) -> list[tuple[int, ...]]:
        """Return the folds that each base fit leaves out. In time order, the latest is first."""
        if self.ordered:
            return [(fold,) for fold in reversed(range(1, self.n_folds))]
        return list(combinations(range(self.n_folds), 2))

    @property
    def predicted_rows(self) -> np.ndarray:
        """Return the positions of the rows that have an out-of-fold prediction."""
        return np.flatnonzero(self.fold >= (1 if self.ordered else 0))

    @property
    def rows_per_fold(self) -> int:
        """Return the mean size of the folds that are scored."""
        return round(np.isin(self.fold, self.outer_folds).sum() / len(self.outer_folds))

    def rows(self, fold: int) -> np.ndarray:
        """Return the positions of a fold's rows."""
        return np.flatnonzero(self.fold == fold)

    def inner_folds(self, outer: int) -> list[int]:
        """Return the folds on which the meta-learner for an outer fold trains."""
        folds = range(1, outer) if self.ordered else range(self.n_folds)
        return [fold for fold in folds if fold != outer]

    def inner_rows(self, outer: int) -> np.ndarray:
        """Return the positions of the rows in an outer fold's inner folds, less its gap."""
        return self._outside_gap(np.isin(self.fold, self.inner_folds(outer)), outer)

    def training_rows(self, split: tuple[int, ...]) -> np.ndarray:
        """Return the positions of the rows on which a split's base fit trains."""
        allowed = self.fold < split[0] if self.ordered else ~np.isin(self.fold, split)
        return self._outside_gap(allowed & (self.fold != UNUSED), split[0])

    def _outside_gap(self, rows: np.ndarray, fold: int) -> np.ndarray:
        return np.flatnonzero(rows if self.too_late is None else rows & ~self.too_late[fold])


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
    """Tell whether groups run through the time line, as customers do through months.

    Time cannot then be cut between groups. It alone decides the folds, so a group's earlier rows
    train the model that predicts its later ones, as they will in service.
    """
    if groups is None or order is None:
        return False
    periods = _periods(order, groups)
    thirds = np.bincount(_consecutive_blocks(periods, 3), minlength=3)
    return bool(thirds.min() < SMALLEST_THIRD * len(periods))


def parted(groups: np.ndarray, fold: np.ndarray) -> int:
    """Count the groups that have rows in more than one fold."""
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    return len(np.unique(codes[fold != fold[first][codes]]))


def _codes(values: np.ndarray) -> np.ndarray:
    """Replace each value by its position among the distinct values, sorted."""
    return np.unique(np.asarray(values), return_inverse=True)[1]


def _deal_groups(
    groups: np.ndarray, strata: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Deal whole groups to folds, so that the classes and the sizes stay even.

    A group stands for its rarest class. Rare classes and large groups go first, each group to the
    fold that has the fewest rows of that class, and of those the fewest rows in all.
    """
    sizes = np.bincount(groups)
    by_rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))[strata]
    rarest = np.full(len(sizes), by_rarity.max())
    np.minimum.at(rarest, groups, by_rarity)
    by_class = [[0] * n_folds for _ in range(by_rarity.max() + 1)]
    total = [0] * n_folds
    fold_of_group = np.empty(len(sizes), int)
    for group in np.lexsort((rng.random(len(sizes)), -sizes, rarest)).tolist():
        of_class = by_class[rarest[group]]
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
    """Join consecutive periods into at most `n_blocks` blocks of about equal size."""
    sizes = np.bincount(period)
    if len(sizes) <= n_blocks:
        return period
    middle = (np.cumsum(sizes) - sizes / 2) / len(period)
    return _codes((middle * n_blocks).astype(int))[period]


def make_splits(
    cv: Any, rows: "Rows", *, stratify: bool, shuffle: bool, random_state: Any
) -> list[Split]:
    """Return the splits that `cv` stands for: a count, a fraction, a splitter or a list."""
    splits: Iterable[Split]
    if isinstance(cv, Integral) and int(cv) >= 2:
        splits = _k_fold(int(cv), rows, stratify, shuffle, random_state)
    elif isinstance(cv, Real) and 0 < float(cv) < 1:
        seed = _seed(random_state)
        held = hold_out(rows, float(cv), stratify=stratify, shuffle=shuffle, seed=seed)
        splits = [(np.flatnonzero(~held), np.flatnonzero(held))]
    elif hasattr(cv, "split") and not isinstance(cv, str):
        splits = _from_splitter(cv, rows)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        splits = cv
    else:
        raise AutostackError(
            f"cv cannot be {cv!r}. Give at least 2 folds, a holdout fraction, a splitter, "
            "a list of (train, test) positions, 'in-sample' or 'prefit'."
        )
    splits = list(splits)
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise AutostackError(
            "cv leaves no rows to train on or none to predict: "
            "there are too few rows, groups or points in time for it."
        )
    everything = np.arange(len(rows.y))  # indexing it turns masks and lists into positions
    return [(everything[train], everything[test]) for train, test in splits]


def _k_fold(
    n_folds: int, rows: "Rows", stratify: bool, shuffle: bool, random_state: Any
) -> Iterable[Split]:
    """Split into folds. Rows with no groups and no order get the same ones as in scikit-learn."""
    from sklearn.model_selection import KFold, StratifiedKFold

    if rows.groups is not None or rows.order is not None:
        return splits_by_fold(rows, fold_numbers(rows, n_folds, stratify, _seed(random_state)))
    if len(rows.y) < n_folds:
        raise AutostackError(f"{n_folds} folds need as many rows, but n_samples={len(rows.y)}.")
    if stratify and np.bincount(rows.y).max() < n_folds:
        raise AutostackError(f"No class has a row for each of {n_folds} folds: lower cv.")
    kind = StratifiedKFold if stratify else KFold
    splitter = kind(n_folds, shuffle=shuffle, random_state=random_state if shuffle else None)
    return splitter.split(rows.y, rows.y)


def _seed(random_state: Any) -> int:
    """Draw a seed from anything that scikit-learn takes as a `random_state`."""
    from sklearn.utils import check_random_state

    return check_random_state(random_state).randint(2**31 - 1)


def fold_numbers(rows: "Rows", n_folds: int, stratify: bool, seed: int) -> np.ndarray:
    """Give each of these rows a fold number, by their groups and order."""
    labels = rows.y if stratify else None
    return assign_folds(
        len(rows.y), n_folds, labels=labels, groups=rows.groups, order=rows.order, seed=seed
    )


def splits_by_fold(rows: "Rows", fold: np.ndarray) -> list[Split]:
    """Split each fold from the others, or in time order from those before it."""
    numbers = np.unique(fold)
    if rows.order is None:
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in numbers]
    return [(np.flatnonzero(fold < k), np.flatnonzero(fold == k)) for k in numbers[1:]]


def halves(rows: "Rows", stratify: bool = False) -> list[Split]:
    """Split in two, the cheapest cross-fitting. Time order gives one split, and one group none."""
    splits, weight = splits_by_fold(rows, fold_numbers(rows, 2, stratify, seed=0)), rows.weights
    return [(train, test) for train, test in splits if weight[train].any() and weight[test].any()]


def hold_out(
    rows: "Rows", fraction: float, *, stratify: bool, shuffle: bool, seed: int
) -> np.ndarray:
    """Mark about that fraction of the rows: whole groups, and the latest if there is an order."""
    n_rows, held = len(rows.y), np.zeros(len(rows.y), bool)
    strata = rows.y if stratify else np.zeros(n_rows)
    if rows.order is not None or rows.groups is not None:
        piece = fold_numbers(rows, HOLDOUT_PIECES, stratify, seed)
        if rows.order is None:
            piece = np.random.default_rng(seed).permutation(piece.max() + 1)[piece]
        from_the_end = np.cumsum(np.bincount(piece)[::-1])[::-1]
        return piece >= np.abs(from_the_end - fraction * n_rows).argmin()
    if shuffle:
        held[sample(strata, max(1, round(fraction * n_rows)), seed)] = True
        return held
    for stratum in np.unique(strata):  # the last rows of each
        own = np.flatnonzero(strata == stratum)
        held[own] = (np.arange(len(own)) + 0.5) / len(own) > 1 - fraction
    return held


def sample(strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Draw the positions of `count` rows, with the strata in proportion."""
    shuffled = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    return np.sort(shuffled[((np.arange(count) + 0.5) * len(strata) / count).astype(int)])


def _from_splitter(splitter: Any, rows: "Rows") -> Iterable[Split]:
    """Split by a scikit-learn splitter, which is given the rows in time order if they have one."""
    if rows.order is None:
        return splitter.split(rows.X, rows.y, rows.groups)
    by_time = np.argsort(rows.order, kind="stable")
    rows = rows.take(by_time)
    splits = splitter.split(rows.X, rows.y, rows.groups)
    return [(by_time[train], by_time[test]) for train, test in splits]
