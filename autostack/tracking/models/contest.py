"""Whether a new model takes the champion's place, and why. docs/champion.md has the rules."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.errors import AutostackError
from autostack.model.service.evaluation import Answers
from autostack.model.service.thresholds import for_other_class
from autostack.search.records import Result, Setup
from autostack.table import names
from autostack.table.dataset import Dataset
from autostack.table.parsing.embedding import SentenceModelError
from autostack.tracking.models.evidence import duel, find_rows, has_skill
from autostack.tracking.models.registry import Version
from autostack.validation.objective import with_unseen_classes

MOST_ROWS = 20_000  # that the champion is asked to predict
SPLIT_OPTIONS = {"groups": "--group", "order": "--order-by"}
UNNAMED_TARGET = "y"


@dataclass(frozen=True)
class Claim:
    """What the user asked of a new model, and the table that it was made from."""

    promote: bool = True
    # The raw rows at these positions of the dataset. None for a trial that the user picked.
    raw_rows: Callable[[np.ndarray], Any] | None = None
    threshold: float | None = None  # if the user set it


@dataclass(frozen=True)
class Champion:
    """The model that has the alias. It may be of any release, and is used only as a user would."""

    model: Any
    setup: Setup
    nested_predictions: Callable[[], np.ndarray]
    facts: Version


@dataclass(frozen=True)
class Verdict:
    wins: bool
    reason: str  # a clause, in which "the old one" is the champion so far


def unfit(result: Result, old: Setup) -> Verdict | None:
    """The reasons for which a model displaces nothing."""
    if leaks := _leaks(result.setup) - _leaks(old):
        return Verdict(False, f"the new one has a suspected leak in {_shown(leaks)}")
    if not has_skill(result):
        return Verdict(False, "the new one is not clearly better than a constant")
    return None


def judge_sequel(result: Result, estimate: float) -> Verdict:
    """For the champion's own search, resumed, whose record now describes the new model."""
    error = result.setup.problem.metric.error
    if error(estimate) < min(map(error, result.estimate.interval)):
        scores = _scores(result, result.estimate.value, estimate)
        return Verdict(False, f"the new one is clearly worse, with an estimated {scores}")
    return Verdict(True, "the new one continues the same search")


def _leaks(setup: Setup) -> set[str | None]:
    return {notice.column for notice in setup.problem.data.notices if notice.severity == "alarm"}


def judge(result: Result, model_bytes: int, claim: Claim, champion: Champion) -> Verdict:
    new, old = result.setup, champion.setup
    return (
        _by_target(new, old)
        or _by_columns(new, champion)
        or _by_caps(result, model_bytes, champion.facts)
        or _by_splits(new, old)
        or _by_scores(result, claim, champion)
    )


def _by_target(new: Setup, old: Setup) -> Verdict | None:
    ours, theirs = new.problem.data, old.problem.data
    if len({names.fold(data.target) for data in (ours, theirs) if _names_its_target(data)}) > 1:
        return Verdict(
            False, f"the new one predicts {ours.target!r} and the old one {theirs.target!r}"
        )
    if bool(ours.task.n_classes) != bool(theirs.task.n_classes):
        return Verdict(True, f"the task is now {ours.task.kind}, and was {theirs.task.kind}")
    if ours.task.n_classes and len(set(_labels(new)) & set(_labels(old))) < 2:
        return Verdict(True, f"the old one predicts other classes, {_shown(set(_labels(old)))}")
    if _quantiles(new) != _quantiles(old):
        return Verdict(True, "the old one was searched for other quantiles than are now asked for")
    return None


def _names_its_target(data: Dataset) -> bool:
    """An array's stand-in name may be any target, but a column of that name is only itself."""
    return data.target != UNNAMED_TARGET or any(c.kind == "target" for c in data.encoder.columns_)


def _by_columns(new: Setup, champion: Champion) -> Verdict | None:
    needed = champion.model.required_columns_
    offered = [c.name for c in new.problem.data.encoder.columns_ if c.kind != "dropped"]
    if gone := set(needed) - names.match(needed, offered).keys():
        return Verdict(True, f"the old one needs {_shown(gone)}, now left out of the table")
    return None


def _by_caps(result: Result, model_bytes: int, old: Version) -> Verdict | None:
    seconds, size = result.setup.options.max_latency, result.setup.options.max_size
    if seconds and old.latency_ms > max(1e3 * seconds, result.latency_ms):
        took = f"{old.latency_ms:.3g} ms for a row"
        return Verdict(True, f"the old one takes {took}, which is over --max-latency")
    if size and old.model_bytes > max(size, model_bytes):
        took = f"{old.model_bytes / 1e6:.3g} MB"
        return Verdict(True, f"the old one takes {took}, which is over --max-size")
    return None


def _by_splits(new: Setup, old: Setup) -> Verdict | None:
    """Folds that ignore groups or time flatter a model, so its score compares with no other's."""
    for role, option in SPLIT_OPTIONS.items():
        now, before = (_splits_by(setup, role) for setup in (new, old))
        named = [getattr(setup.options, role) for setup in (new, old)]
        columns = {names.fold(name) for name in named if name}
        if before and not now:
            return Verdict(False, f"the old one was scored with {option} and the new one was not")
        if (now and not before) or len(columns) > 1:
            return Verdict(True, f"the old one was scored without this {option}")
    return None


def _splits_by(setup: Setup, role: str) -> bool:
    return bool(getattr(setup.options, role)) or role in setup.options.given_as_arrays


def _by_scores(result: Result, claim: Claim, champion: Champion) -> Verdict:
    problem, earlier = result.setup.problem, champion.setup.problem
    # A refit's estimate allows for no choice among trials, and so would flatter it.
    alike = _same_metric(result.setup, champion.setup) and not result.setup.derived_from
    if alike and result.setup.fingerprints["data"] == champion.setup.fingerprints["data"]:
        return _by_estimates(result, champion)

    new = Answers(result.predictions, result.model.threshold)
    most = MOST_ROWS // 10 if earlier.data.X.embedded else MOST_ROWS  # embedding is slow
    rows = np.random.default_rng(problem.seed).permutation(np.flatnonzero(new.given))[:most]
    assert claim.raw_rows
    raw = claim.raw_rows(rows)
    with warnings.catch_warnings(action="ignore"):  # they are about a model that may be leaving
        try:
            encoded = champion.model.stack_.encoder_.transform(raw)
        except SentenceModelError:
            raise
        except AutostackError as error:
            return Verdict(True, f"the old one cannot read these rows ({str(error).rstrip('.')})")
        twins = find_rows(encoded, earlier.data.X)
        old = _answers_of(champion, result.setup, rows, raw, twins)
    seen = twins >= 0
    same_rows = seen.all() and np.array_equal(_targets(result.setup), _targets(champion.setup))
    if same_rows and problem.data.groups is not None and earlier.data.groups is None:
        return Verdict(True, "the old one was scored with copies of a row in different folds")
    if same_rows and alike and problem.data.weight is None and earlier.data.weight is None:
        return _by_estimates(result, champion)

    has_news = not seen.all() or (not same_rows and len(problem.data.y) >= len(earlier.data.y))
    scored = {
        "that the old one never saw": rows[~seen],
        "that both trained on, by nested predictions": rows[seen & old.given[rows]],
    }
    verdicts = []
    for which, subset in scored.items():
        if found := duel(problem, subset, new, old):
            scores = _scores(result, found.new, found.old)
            detail = f"{scores} on {len(subset):,} rows {which}"
            if found.is_clear or not has_news:
                better = "better" if found.gain > 0 else "worse" if found.gain else "no better"
                return Verdict(found.gain > 0, f"the new one is {better}, with {detail}")
            verdicts.append(Verdict(True, f"the new one is not clearly worse, with {detail}"))
    return verdicts[0] if verdicts else Verdict(has_news, "too few rows can be compared")


def _by_estimates(result: Result, champion: Champion) -> Verdict:
    error, ours = result.setup.problem.metric.error, result.estimate.value
    wins = bool(error(ours) < error(champion.facts.estimate))
    scores = f"an estimated {_scores(result, ours, champion.facts.estimate)}"
    return Verdict(
        wins, f"the new one is {'' if wins else 'no '}better on the same rows, with {scores}"
    )


def _same_metric(new: Setup, old: Setup) -> bool:
    ours, theirs = new.problem, old.problem
    same_class = str(ours.task.positive_label) == str(theirs.task.positive_label)
    return same_class and ours.metric.key == theirs.metric.key


def _answers_of(
    champion: Champion, new: Setup, rows: np.ndarray, raw: Any, twins: np.ndarray
) -> Answers:
    """The champion's, for these rows. One with a twin in its table gets a nested answer."""
    model, task = champion.model, new.problem.task
    if task.n_classes:
        predicted = model.predict_proba(raw)
    elif _quantiles(new):
        predicted = model.predict_quantiles(raw)
    else:
        predicted = model.predict(raw)[:, None]
    predicted = np.array(predicted, dtype=float)
    if (seen := twins >= 0).any():
        predicted[seen] = champion.nested_predictions()[twins[seen]]

    threshold = getattr(model, "threshold", None)
    if task.n_classes:
        ours, theirs = _labels(new), _labels(champion.setup)
        known = np.flatnonzero(np.isin(ours, theirs))
        predicted = predicted[:, [theirs.index(ours[position]) for position in known]] + 1e-15
        predicted /= predicted.sum(axis=1, keepdims=True)
        predicted = with_unseen_classes(predicted, known, len(ours), len(rows))
        if threshold is not None and str(task.positive_label) != theirs[model.positive]:
            threshold = for_other_class(threshold)
    everywhere = np.full((len(new.problem.data.y), predicted.shape[1]), np.nan)
    everywhere[rows] = predicted
    return Answers(everywhere, threshold)


def _labels(setup: Setup) -> list[str]:
    classes = setup.problem.task.classes
    return [] if classes is None else [str(label).removesuffix(".0") for label in classes]


def _quantiles(setup: Setup) -> tuple[float, ...]:
    return setup.problem.metric.objective.quantiles


def _targets(setup: Setup) -> np.ndarray:
    return np.sort(setup.problem.data.y)


def _scores(result: Result, new: float, old: float) -> str:
    ours, theirs = (
        np.format_float_positional(x, 5, fractional=False, trim="-") for x in (new, old)
    )
    return f"{result.setup.problem.metric.name} {ours} against {theirs}"


def _shown(items: set[Any]) -> str:
    return names.shown(sorted(map(str, items)))
