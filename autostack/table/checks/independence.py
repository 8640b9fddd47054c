"""Checks for rows that are not independent, and for columns that give the target away.

Either makes a cross-validated score too good. Copies of a row are kept in one fold without asking,
as that can do no harm to the estimate. A column that predicts the target on its own is only
reported, since the user alone knows whether it is a leak, a patient's ID or a fine feature.
"""

import math
import re

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from autostack.errors import Notice
from autostack.formatting import count, listed
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix
from autostack.table.target import Target
from autostack.validation.folds import parted
from autostack.validation.metrics import METRICS
from autostack.validation.task import Task

_MIN_DIFFERENT_ROWS = 15  # fewer could not fill the folds
_BEYOND_CHANCE = 4  # copies must be this many times the equal rows that chance explains
_MAX_REMEASURED = 20  # equal rows with differing targets; more are a history, such as a shop's
_MOST_TWINS = 30  # or a fiftieth of the rows
_MAX_SERIAL_COLUMNS = 2  # more columns without repeats are measurements, and no serial numbers
_MIN_RESTAMPED = 0.01  # of the rows; a smaller share that differs only in a stamp may be chance
_EPOCH_SECONDS = 1e9  # a time stamp that is written as a number is beyond this

# Leaks are sought on a sample of about this many cells, within these numbers of rows.
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 2_000_000, 300, 4_000
# The score from which one column is suspect. For several classes it is the share of the errors of
# guessing that the column avoids.
_SUSPECT_SCORE = {"binary": 0.99, "multiclass": 0.97, "regression": 0.98}
_SCORE_NAME = {"binary": "ROC AUC", "multiclass": "accuracy", "regression": "R²"}
_MAX_BINS = 64  # finer than an R² of 0.98 needs
_MIN_UNITS, _MAX_UNIT_ROWS = 20, 30  # a column of so many values with so few rows each names units

_UNIT_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|no|nr|patient|subject|participant|customer|user)\W*$|^id[\W_])"
    r"|[a-z](Id|ID|No)$"
)


def check_independence(
    encoder: TableEncoder,
    X: Matrix,
    target: Target,
    groups: np.ndarray | None,
    *,
    ordered: bool,
    fold: np.ndarray | None = None,
) -> tuple[np.ndarray | None, list[Notice]]:
    """Return the groups that folds must keep whole, and the notices about copies and leaks.

    The groups are the user's own, merged with the copied rows. Copies are left apart if the rows
    are ordered, if the user's own `fold` parts them, or if merging would leave too few groups.
    """
    copies, stamps = find_copies(X, target.y, encoder)
    rows = np.arange(len(X))
    if copies is not None:  # a copy would give its twin's target away through any column
        rows = np.unique(copies, return_index=True)[1]
    notices = _find_leaks(encoder, X, target.y, target.task, rows)
    if groups is not None or fold is not None:
        notices = [notice for notice in notices if notice.kind != "repeating"]
    if copies is None or (ordered and stamps):  # in time order, such rows are a history
        return groups, notices

    merged = None
    if not ordered:
        merged = copies if groups is None else merge_groups(groups, copies)
    message = f"{count(len(X) - len(rows), 'row repeats', 'rows repeat')} another row's features"
    if stamps:
        message += f", apart from {listed(map(repr, stamps), 3)}"
    if fold is not None and parted(copies, fold):
        message += ". Your folds part such copies, which flatters the score unless new rows repeat."
        return groups, [*notices, Notice("parted_copies", message)]
    if merged is None:
        message += ". Folds follow your order or groups, and may part copies."
        return groups, [*notices, Notice("parted_copies", message)]
    return merged, [*notices, Notice("copies", f"{message}. Copies stay in one fold.")]


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """Find the finest groups that split no group of either kind, given as dense codes.

    The result is None if it would not do for folds: if fewer than five groups are left, or if the
    merging has put a third of the rows into one.
    """
    size = len(first)
    links = sparse.coo_matrix((np.ones(size), (first, size + second)), shape=(2 * size, 2 * size))
    merged = pd.factorize(connected_components(links, directed=False)[1][first])[0]
    has_giant = np.bincount(merged).max() > max(size / 3, np.bincount(first).max())
    if has_giant or merged.max() < min(4, first.max()):
        return None
    return merged


def names_a_unit(name: str) -> bool:
    """Tell whether a column's name suggests that it identifies a patient, a shop or the like."""
    return bool(_UNIT_NAME.search(name))


def find_copies(
    X: Matrix, y: np.ndarray, encoder: TableEncoder
) -> tuple[np.ndarray | None, list[str]]:
    """Find the rows that are equal but for time stamps and serial numbers, or wholly equal.

    Return a code for each row, which copies share, and the columns in which copies may differ.
    The codes are None if the table has no copies.
    """
    plain = np.delete(np.arange(X.shape[1]), X.embedded)  # the words stand for the embeddings
    stamps = [name for name, column in encoder.kinds_.items() if column.kind in ("date", "time")]
    serial = [
        source
        for source, values in zip(encoder.sources_, X.values.T, strict=True)
        if source not in stamps and _is_serial(values[:200]) and _is_serial(values)
    ]
    if len(serial) <= _MAX_SERIAL_COLUMNS:
        stamps += serial
    if stamps:
        is_stamp = np.isin(np.array(encoder.sources_, dtype=str)[plain], stamps)
        codes = _equal_rows(X, plain[~is_stamp], y)
        if codes is not None and codes.max() + 1 < (1 - _MIN_RESTAMPED) * len(X):
            return codes, stamps
    return _equal_rows(X, plain, y), []


def _is_serial(values: np.ndarray) -> bool:
    """Tell whether a column gives nearly every row a whole number or a time stamp of its own."""
    are_whole = ((values % 1 == 0) | (values > _EPOCH_SECONDS)).all()
    return bool(are_whole and len(pd.unique(values)) > 0.95 * len(values))


def _equal_rows(X: Matrix, columns: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Give one code to rows that are equal in these columns and their text, beyond chance.

    In a table of a few small categories, the left half of a row also turns up beside other right
    halves, and the reverse. How often it does says how many twins the row should have by chance.
    The result is None if chance, or the nature of the table, explains the equal rows.
    """
    has_text = -1 in X.word_columns
    if len(columns) < 2 and not has_text:
        return None
    # Text is as telling as many columns, so both halves get it.
    halves = [X.row_hashes(half, has_text) for half in np.split(columns, [len(columns) // 2])]
    codes, distinct = pd.factorize(halves[0] * np.uint64(3) + halves[1])
    if not _MIN_DIFFERENT_ROWS <= len(distinct) < len(X):
        return None

    twins = _rows_sharing(codes)
    left, right = (_rows_sharing(pd.factorize(half)[0]) for half in halves)
    by_chance = (left - twins) * (right - twins) / len(X)
    # A very common row is a default, such as all zeros. New rows will have it too, and as one
    # group it would fill much of a fold.
    most_twins = max(2, min(len(X) / 10, _MOST_TWINS), len(X) / 50)
    copied = (twins > 1) & (by_chance < 1) & (twins <= most_twins)
    expected = -np.expm1(-by_chance).sum()
    if copied.sum() <= _BEYOND_CHANCE * (expected + np.sqrt(expected)):
        return None
    few_categories = not has_text and len(columns) < 4 and X.levels[columns].any()
    if copied.mean() > 0.5 and (few_categories or _are_histories(y, codes, twins)):
        return None  # these are separate events, such as the sales of a product at its one price
    return pd.factorize(np.where(copied, codes, len(X) + np.arange(len(X))))[0]


def _rows_sharing(codes: np.ndarray) -> np.ndarray:
    """Count, for each row, the rows that have its code."""
    return np.bincount(codes)[codes]


def _are_histories(y: np.ndarray, codes: np.ndarray, twins: np.ndarray) -> bool:
    """Tell whether equal rows come in long runs whose targets differ."""
    first = np.unique(codes, return_index=True)[1]
    disagreeing = np.count_nonzero(y != y[first][codes]) / (len(codes) - len(first))
    return bool(disagreeing > 0.1 and np.median(twins) > _MAX_REMEASURED)


def _find_leaks(
    encoder: TableEncoder, X: Matrix, y: np.ndarray, task: Task, rows: np.ndarray
) -> list[Notice]:
    """Report the columns that all but give the target away, each scored alone on some `rows`.

    A row is predicted from the other rows with a value like its own. If that works only because
    each value has a few rows with one target, as a patient's visits do, the advice is to group the
    rows and not to drop the column. The order and the group are known for new rows, and no leaks.
    """
    size = np.clip(_SAMPLE_CELLS // max(1, X.shape[1]), _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
    rows = rows[_sample(y[rows], task, int(size))]
    y, X = y[rows], X[rows]
    if not _rules_out_chance(y, X.shape[1]):
        return []
    suspect = _SUSPECT_SCORE[task.kind]
    if task.kind == "multiclass":
        suspect += (1 - suspect) * np.bincount(y).max() / len(y)
    known = [column.name for column in encoder.columns_ if column.kind in ("order", "group")]

    leaks: dict[str, float] = {}
    repeating = []
    for position in np.delete(np.arange(X.shape[1]), X.embedded):
        name, values = encoder.sources_[position], X.values[:, position]
        is_category = X.levels[position] > 0
        score = _score_alone(values, y, task, is_category)
        if name in known or not score >= suspect:
            continue
        once = np.unique(values, return_index=True)[1]
        has_many = len(once) >= max(_MIN_UNITS, 3 * task.n_classes)
        has_units = has_many and (names_a_unit(name) or len(y) <= _MAX_UNIT_ROWS * len(once))
        if has_units and not _score_alone(values[once], y[once], task, is_category) > 0.9:
            repeating.append(name)
        else:
            leaks[name] = max(score, leaks.get(name, 0))

    notices = []
    for name, score in leaks.items():
        message = (
            f"Column {name!r} alone predicts the target ({_SCORE_NAME[task.kind]} {score:.3f}). "
            f"If it is not known when you predict, leave it out with --drop {name!r}."
        )
        notices.append(Notice("leak", message, name))
    if repeating:
        name = max(repeating, key=names_a_unit)
        message = (
            f"Rows with the same {name!r} have the same target. If new rows will bring new values "
            f"of it, search with --group {name!r}."
        )
        notices.append(Notice("repeating", message, name))
    return notices


def _sample(y: np.ndarray, task: Task, size: int) -> np.ndarray:
    """Sample rows. Of two classes, take as many of the rare one as there is room for."""
    shuffled = np.random.default_rng(0).permutation(len(y))
    if task.kind == "regression":
        return shuffled[:size]
    if task.kind == "multiclass":  # a row that is alone in its class cannot be predicted
        return shuffled[:size][_rows_sharing(y[shuffled[:size]]) > 1]
    return np.concatenate([shuffled[y[shuffled] == label][: size // 2] for label in (0, 1)])


def _rules_out_chance(y: np.ndarray, n_columns: int) -> bool:
    """Tell whether the odds are under 1 in 1,000 that a column sorts the target by accident."""
    counts = np.unique(y, return_counts=True)[1]
    log_arrangements = math.lgamma(len(y) + 1) - sum(math.lgamma(size + 1) for size in counts)
    return log_arrangements > math.log(1000 * max(1, n_columns))


def _score_alone(values: np.ndarray, y: np.ndarray, task: Task, is_category: bool) -> float:
    """Score one column as a predictor, by the leave-one-out target of each of its bins."""
    bins = _bins(values, is_category)
    if task.kind == "multiclass":  # the share of rows whose class is that of most others in the bin
        alike = _rows_sharing(pd.factorize(bins * task.n_classes + y)[0])
        return float(np.mean(2 * (alike - 1) > _rows_sharing(bins) - 1))
    score = _score(_mean_of_others(bins, y), y, task)
    if task.kind == "regression" and score > 0.5:  # a few outliers can bring that about
        score = min(score, _score(_mean_of_others(bins, rankdata(y)), rankdata(y), task))
    if is_category:
        return score
    return max(score, _monotone_score(values, y, task))


def _bins(values: np.ndarray, is_category: bool) -> np.ndarray:
    """Bin a column by level, or into ranges of equally many rows and one for missing values."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_category or 4 * len(distinct) <= len(values):
        return codes
    n_bins = int(np.clip(len(values) // 5, 2, _MAX_BINS))
    bins = (np.cumsum(counts) - counts) * n_bins // len(values)
    return np.where(np.isnan(distinct), n_bins, bins)[codes]


def _mean_of_others(bins: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return, for each row, the mean target of the other rows in its bin, or else of all rows."""
    others = _rows_sharing(bins) - 1
    total = np.bincount(bins, weights=y)[bins] - y
    return np.where(others > 0, total / np.maximum(others, 1), y.mean())


def _monotone_score(values: np.ndarray, y: np.ndarray, task: Task) -> float:
    """Score a column by its ranks, since bins blur one that rises or falls with the target."""
    present = ~np.isnan(values)
    values, y = values[present], y[present]
    if present.mean() < 0.9 or np.ptp(values) == 0 or np.ptp(y) == 0:
        return 0.0
    if task.kind == "binary":
        return 0.5 + abs(_score(values, y, task) - 0.5)
    return float(np.corrcoef(rankdata(values), rankdata(y))[0, 1] ** 2)


def _score(predicted: np.ndarray, y: np.ndarray, task: Task) -> float:
    """Return the ROC AUC of scores for the second of two classes, or the R² of a regression."""
    if task.kind == "binary":
        return METRICS["roc_auc"](task, y, np.column_stack([-predicted, predicted]))
    return METRICS["r2"](task, y, predicted[:, None])
