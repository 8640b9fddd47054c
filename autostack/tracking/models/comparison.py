"""The measurements by which a challenger is compared with the champion.

The challenger has trained on every row of its table, so it is always represented by its nested
predictions. The champion predicts the same rows. Where it has trained on one of them, its own
nested prediction stands in, so that neither model is scored on a label that it has seen.

On the same table and metric, the better estimate wins. Otherwise up to 20,000 rows are compared,
and the challenger loses if the paired 95% interval shows it to be worse, by more than its nested
fits lose from training on only part of the rows. A tie goes to the challenger if it has new rows,
or resumes the champion's search. With under a quarter of the champion's rows, a tie is not enough.

No fair comparison is possible if the target, task, quantiles, groups or order differ, if a new leak
is suspected, or if the champion cannot be loaded or needs a column that is gone. It then stays.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autostack.errors import AutostackError
from autostack.model.service.evaluation import Answers
from autostack.nesting.problem import Problem
from autostack.table import names
from autostack.table.columns.text import SentenceModelError
from autostack.table.dataset import Dataset
from autostack.table.matrix import Matrix, canonical
from autostack.validation.intervals import Jackknife, margin, paired_gain
from autostack.validation.metrics import METRICS
from autostack.validation.objective import with_unseen_classes
from autostack.validation.thresholds import for_other_class

RawRows = Callable[[np.ndarray], Any]  # gives the user's own rows for positions in a dataset

MOST_ROWS = 20_000  # the champion predicts this many in about a second
MOST_EMBEDDED_ROWS = 2_000  # embedding text is far slower than predicting
MOST_NETWORK_SECONDS, FEWEST_SAMPLED_ROWS = 20.0, 200  # and so is a pretrained member
FEWEST_ROWS = 10  # a score of fewer rows says nothing
MOST_REFUSALS = 200  # bounds the time spent on finding unreadable rows

# Nested fits train on only part of the rows, which costs this share of their error: the first
# where noise rules, and both together where there is none. Without the allowance, every refit of
# a large table would be clearly worse than a champion that was fitted on all of its rows.
LEAST_ALLOWANCE, NOISELESS_ALLOWANCE = 0.02, 0.15

# A month's targets can spread this much more widely than before, and their errors with them.
# Beyond that, the target is more probably in other units.
MOST_SPREAD_GROWTH = 2.0

# On a large table any change is significant. One that matters is this share of a model's error, or
# of its advantage over a constant if that is less.
NOTICEABLE_SHARE = 0.1


@dataclass(frozen=True)
class Overlap:
    """How a sample of the challenger's rows relates to an earlier table."""

    rows: np.ndarray  # the positions of the sampled rows that the earlier encoder can read
    twins: np.ndarray  # for each, an earlier row with the same features, or -1
    is_new: np.ndarray  # for each, whether the earlier table lacks it with this target


@dataclass(frozen=True)
class Comparison:
    """The scores of the challenger and the champion on the same rows."""

    new: float
    old: float
    gain: float  # positive when the challenger is better
    interval: tuple[float, float]  # 95%, of the gain
    allowance: float  # the loss that training on fewer rows explains
    advantage: float  # the champion's, over a constant


@dataclass(frozen=True)
class RelativeError:
    """A model's error as a share of the best constant's, with its 95% margin."""

    value: float
    margin: float
    beats_constant: bool  # by a standard error

    def exceeds(self, other: "RelativeError", margins: float) -> bool:
        """Tell whether this error is noticeably higher, by more than that many combined margins."""
        noticeable = NOTICEABLE_SHARE * min(other.value, 1 - other.value)
        by_chance = margins * np.hypot(self.margin, other.margin)
        return bool(self.value - other.value > max(noticeable, by_chance))


def have_same_target(ours: Dataset, theirs: Dataset) -> bool:
    """Tell whether two tables may have one target. An unnamed array may be any column."""
    for data in (ours, theirs):
        is_column = any(column.kind == "target" for column in data.encoder.columns_)
        if data.target == "y" and not is_column:
            return True
    return names.fold(ours.target) == names.fold(theirs.target)


def class_labels(data: Dataset) -> list[str]:
    """Return the classes as text, in which 1 and 1.0 are the same. A regression has none."""
    if data.task.classes is None:
        return []
    return [str(label).removesuffix(".0") for label in data.task.classes]


def sample_rows(rows: np.ndarray, champion: Dataset, network_seconds: float = 0.0) -> np.ndarray:
    """Draw, in random order, as many of the rows as the champion has time to predict."""
    most = MOST_EMBEDDED_ROWS if champion.X.embedded else MOST_ROWS
    if network_seconds:
        most = min(most, max(int(MOST_NETWORK_SECONDS / network_seconds), FEWEST_SAMPLED_ROWS))
    return np.random.default_rng(0).permutation(rows)[:most]


@contextmanager
def _running_stored_code() -> Iterator[None]:
    """Silence an earlier model's warnings, and report whatever it raises as its own failure."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except AutostackError:
        raise
    except Exception as error:
        raise AutostackError(f"it raised {type(error).__name__}: {error}") from error


def find_overlap(
    data: Dataset, raw_rows: RawRows, rows: np.ndarray, earlier: Dataset, encoder: Any
) -> Overlap:
    """Look up rows of `data` in an earlier table, as that table's `encoder` reads them.

    Identical rows are matched one for one, so a third copy of a row that the earlier table has
    twice is new. That tells a fresh sample from an old one even where every column is a category.
    """
    # A row is known by its raw columns. An older release's encoder has no preprocessor.
    reader = getattr(encoder, "reader", encoder)
    rows, features = _hash_readable_rows(reader, raw_rows, rows, earlier.as_read.embedded)
    earlier_features = earlier.as_read.row_hashes()
    distinct, first = np.unique(earlier_features, return_index=True)
    found = pd.Index(distinct).get_indexer(features)
    ours = _number_copies(features + _hash_targets(data)[rows])
    theirs = _number_copies(earlier_features + _hash_targets(earlier))
    return Overlap(rows, np.where(found < 0, -1, first[found]), ~np.isin(ours, theirs))


def _hash_readable_rows(
    encoder: Any, raw_rows: RawRows, rows: np.ndarray, embedded: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that an encoder can read, and a hash of each one's features.

    An encoder refuses a whole table for one bad cell, so a refused block is halved until the bad
    rows stand alone. This needs nothing but `transform`, which every release has. The rows are in
    random order, so those found before the search gives up are a fair sample. If most rows are
    unreadable, the first refusal is raised.
    """
    refusals: list[AutostackError] = []
    readable, hashes, waiting, n_unreadable = [], [], [rows], 0
    while waiting and len(refusals) < MOST_REFUSALS:
        block = waiting.pop()
        raw = raw_rows(block)
        try:
            with _running_stored_code():
                encoded = encoder.transform(raw)
        except SentenceModelError:
            raise
        except AutostackError as refusal:
            refusals.append(refusal)
            if len(block) == 1:
                n_unreadable += 1
            else:
                waiting += np.array_split(block, 2)
        else:
            readable.append(block)
            # An older release's matrix cannot hash itself.
            own = Matrix(encoded.values, encoded.levels, (), encoded.words, embedded=embedded)
            hashes.append(own.row_hashes())
    if sum(map(len, readable)) <= n_unreadable:
        raise refusals[0]
    return np.concatenate(readable), np.concatenate(hashes)


def _hash_targets(data: Dataset) -> np.ndarray:
    if data.task.n_classes:
        return pd.util.hash_array(np.array(class_labels(data), dtype=object))[data.y]
    return pd.util.hash_array(canonical(data.y))


def _number_copies(hashes: np.ndarray) -> np.ndarray:
    """Make equal hashes distinct, by adding to each the number of its earlier copies."""
    return hashes + pd.Series(hashes).groupby(hashes).cumcount().to_numpy(np.uint64)


def champion_answers(
    model: Any, earlier: Dataset, nested: np.ndarray, problem: Problem, raw: Any, overlap: Overlap
) -> Answers:
    """Predict the overlap's rows with the champion, in the form that the challenger's have.

    `earlier` is the champion's table, `nested` its nested predictions, and `raw` the rows as the
    user gave them. The result has a row for each row of `problem`, which is NaN if not predicted.
    """
    with _running_stored_code():
        if problem.task.n_classes:
            predicted = model.predict_proba(raw)
        elif problem.objective.quantiles:
            predicted = model.predict_quantiles(raw)
        else:
            predicted = model.predict(raw)[:, None]
    predicted = np.array(predicted, dtype=float)
    seen = overlap.twins >= 0
    predicted[seen] = nested[overlap.twins[seen]]

    threshold = getattr(model, "threshold", None)
    if problem.task.n_classes:
        ours, theirs = class_labels(problem.data), class_labels(earlier)
        shared = np.flatnonzero(np.isin(ours, theirs))
        predicted = predicted[:, [theirs.index(ours[position]) for position in shared]] + 1e-15
        predicted /= predicted.sum(axis=1, keepdims=True)
        predicted = with_unseen_classes(predicted, shared, len(ours), len(predicted))
        if threshold is not None and str(problem.task.positive_label) != theirs[model.positive]:
            threshold = for_other_class(threshold)
    everywhere = np.full((len(problem.data.y), predicted.shape[1]), np.nan)
    everywhere[overlap.rows] = predicted
    return Answers(everywhere, threshold)


def compare(problem: Problem, rows: np.ndarray, new: Answers, old: Answers) -> Comparison | None:
    """Score both models on these rows, each at its own threshold. Return None for too few rows."""
    if len(rows) < FEWEST_ROWS:
        return None
    metric = problem.metric
    jackknife = Jackknife(metric, problem.task, problem.rows(rows, False), seed=problem.seed)
    ours = jackknife.errors(new.predicted[rows], [new.threshold])
    theirs = jackknife.errors(old.predicted[rows], [old.threshold])
    gain, interval = paired_gain(ours, theirs)
    if np.isnan(gain):
        return None

    constant = jackknife.error(_best_constant(problem, rows))
    advantage = max(constant - theirs.whole, 0.0)
    allowance = LEAST_ALLOWANCE * advantage
    if metric.perfect is not None and ours.whole < constant:
        skill = 1 - ours.whole / constant
        allowance = ours.whole * (LEAST_ALLOWANCE + NOISELESS_ALLOWANCE * skill**2)
    scores = metric.score(ours.whole), metric.score(theirs.whole)
    return Comparison(*scores, gain, interval, allowance, advantage)


def relative_errors(
    problem: Problem, rows: np.ndarray, answers: list[Answers], earlier: Problem, nested: np.ndarray
) -> list[RelativeError]:
    """Measure the champion on its own table, and then each of `answers` on the new one.

    A search's metric cannot do that: it may be a sum, or depend on a threshold or on how common a
    class is. The measure is therefore the ROC AUC for two classes and the training loss otherwise,
    relative to a constant's. A regression's constant counts as no better than it was on the
    champion's table, since a single month of a trend is easy to predict by its own mean.
    """
    metric = METRICS["roc_auc"] if problem.task.n_classes == 2 else problem.loss

    def measure(
        table: Problem, rows: np.ndarray, predictions: list[np.ndarray], before: float | None = None
    ) -> tuple[list[RelativeError], float]:
        jackknife = Jackknife(metric, table.task, table.rows(rows, False), seed=table.seed)
        constant = jackknife.errors(_best_constant(table, rows))
        scale = 1.0
        if before and not table.task.n_classes:
            scale = constant.whole / np.clip(constant.whole, before, MOST_SPREAD_GROWTH * before)
        measured = []
        for predicted in predictions:
            errors = jackknife.errors(predicted[rows])
            with np.errstate(divide="ignore", invalid="ignore"):
                value = np.divide(errors.whole, constant.whole)
                spread = margin(errors.left_out / constant.left_out)
            measured.append(RelativeError(scale * value, scale * spread, value + spread / 2 < 1))
        return measured, constant.whole

    scored = sample_rows(np.flatnonzero(Answers(nested, None).given), earlier.data)
    usual, before = measure(replace(earlier, metric=problem.metric), scored, [nested])
    return usual + measure(problem, rows, [each.predicted for each in answers], before)[0]


def _best_constant(problem: Problem, rows: np.ndarray) -> np.ndarray:
    best = problem.objective.constant(problem.data.y[rows], problem.weight(rows))
    return np.tile(best, (len(rows), 1))
