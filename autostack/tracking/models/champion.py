"""Which version of a name is its champion.

Every named search, refit and promotion adds a version, the challenger. The alias `champion`
decides what is served, so it moves only when the evidence is there:

1. The first model of a name is the champion, and so is one that the user chooses. Even a chosen
   trial must keep the champion's monotone columns.
2. A challenger takes over only after a fair comparison on the same rows, which it does not lose.
   A cell that the champion cannot read costs that row, and not the comparison.
3. It must know the champion's rows or newer ones, and keep the champion's threshold and
   constraints.
4. If the new table looks broken to the champion, and the challenger's own estimate is clearly
   under the champion's, a person decides.
5. In every other case the champion stays, and the note gives the reason and the command that
   moves the alias.

A model of several targets must have the champion's targets in their order, and lose on none.
"""

import math
import shlex
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from autostack.errors import AutostackError
from autostack.formatting import number, size
from autostack.model.service.evaluation import Answers
from autostack.search.records import Result, Setup
from autostack.settings import Settings
from autostack.table import names
from autostack.tracking.models import comparison, registry
from autostack.tracking.models.comparison import Overlap, RawRows, class_labels
from autostack.tracking.models.registry import Version
from autostack.tracking.models.threshold import describe_lost_threshold
from autostack.tracking.retrieval import StoredModel
from autostack.tracking.runs.stored_search import StoredSearch
from autostack.tracking.store import layout
from autostack.tracking.store.catalog import every
from autostack.tracking.store.location import Location
from autostack.tracking.store.markers import folder_lock
from autostack.tracking.store.store import Store, StoreError, open_store

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel
    from mlflow.entities.model_registry import ModelVersion

# A table that lacks some of the champion's rows needs this many new rows for each one that it
# lacks, or for each of its own. An extract with a few edited cells does not have them.
LEAST_NEW_SHARE = 0.05
MOST_EARLIER_TABLES = 3  # that are read to recognise old rows; a fingerprint recognises the rest
# Few rows make a tie of most comparisons, so below this share of the champion's rows a challenger
# has to do better than tie. Above it, that would hold back sound months of noisy tables.
SMALL_TABLE_SHARE = 0.25
# How many 95% margins make a score "far under" the champion's estimate, as a sound table is once
# in 150 times, and a challenger's estimate "clearly under" it. The second is asked only of a table
# that already looks broken, so it needs less evidence.
FAR_MARGINS, CLEAR_MARGINS = 1.25, 0.7
IMPOSSIBLE = 1e-6  # far less likely than a month that happens to have no row of a rare class


@dataclass(frozen=True)
class Challenge:
    """What the user asked of a new model, and the rows to compare it on."""

    promote: bool = True
    raw_rows: RawRows | None = None  # None for a trial that the user chose
    threshold: float | None = None  # the one that the model inherited from the user


@dataclass(frozen=True)
class _Verdict:
    wins: bool
    reason: str  # a clause, in which "the old one" is the champion so far
    is_even: bool = False  # the two scored exactly alike


@dataclass(frozen=True)
class _Held:
    """The champion, as far as one target goes."""

    version: Version
    model: Any
    search: StoredSearch


def enter(
    store: Store,
    name: str,
    logged: "LoggedModel",
    results: Sequence[Result],
    description: str,
    model_bytes: int,
    challenges: Sequence[Challenge],
) -> tuple[int, bool, str]:
    """Register a model as a version, and make it the champion if the rules allow.

    There is a result and a challenge for each target. Return the version's number, whether it is
    the champion, and a note that says why.
    """
    tags = _version_tags(results, challenges, model_bytes)
    tags[layout.ATTEMPT] = logged.tags[layout.ATTEMPT]

    with folder_lock(store.location, "registry"):
        new = registry.add_version(store, name, logged, tags, description)
        old = registry.champion_of(store, name)
        verdict = _decide(store, new, old, results, challenges)
        note = _describe(verdict, new, old)
        if verdict.wins:
            registry.crown(store, new, note)
        else:
            registry.record_event(store, new, note)
            command = ["autostack", "champion", "--name", name, "--version", str(new.version)]
            if store.location != Location.of(None):
                command += ["--tracking-uri", store.location.public_uri]
            note += f" To use the new one: {shlex.join(command)}"
    return int(new.version), verdict.wins, note


def _version_tags(
    results: Sequence[Result], challenges: Sequence[Challenge], model_bytes: int
) -> dict[str, object]:
    """Return the tags that hold a version's figures, and its user's thresholds."""
    tags: dict[str, object] = {
        registry.FIGURE_TAGS["latency_ms"]: sum(result.latency_ms for result in results),
        registry.FIGURE_TAGS["model_bytes"]: model_bytes,
    }
    if len(results) == 1:
        estimate, threshold = results[0].estimate, challenges[0].threshold
        tags[registry.FIGURE_TAGS["estimate"]] = estimate.value
        tags[registry.FIGURE_TAGS["estimate_low"]] = estimate.interval[0]
        tags[registry.FIGURE_TAGS["estimate_high"]] = estimate.interval[1]
        return tags if threshold is None else tags | {registry.THRESHOLD: threshold}
    for position, (result, challenge) in enumerate(zip(results, challenges, strict=True)):
        problem = result.setup.problem
        figures = {
            "target": problem.data.target,
            "rows": len(problem.data.y),
            "metric": problem.metric.name,
            "estimate": result.estimate.value,
            "interval": result.estimate.interval,
            "latency_ms": result.latency_ms,
            "model_bytes": model_bytes / len(results),  # as each has an equal part of a cap
            "threshold": challenge.threshold,
        }
        tags[f"{registry.OF_TARGET}{position}"] = layout.to_json(figures)
    return tags


def set_champion(
    version: int, name: str | None = None, tracking_uri: str | None = None
) -> tuple[Version, int | None]:
    """Move the alias by hand to a version that loads. Return it, and the former one's number.

    The version is used exactly as it was stored, so going back also undoes a threshold. A warning
    and the version's history then say so.
    """
    with open_store(tracking_uri, write=True) as store, folder_lock(store.location, "registry"):
        name = name or store.last_name()
        StoredModel.of_version(store, name, version).load()
        name = layout.registered_name(name)
        new = store.client.get_model_version(name, str(version))
        event = f"Made the champion by hand on {registry.now()}"
        old, warning = None, ""
        former = registry.champion_of(store, name)
        if former is not None:
            old, warning = int(former.version), describe_lost_threshold(former, new)
            lost = _lost_directions(_options_of(store, former), _options_of(store, new))
            if lost:
                warning = f"Version {version} lacks the {lost} of version {old}. {warning}".strip()
            event += f", in place of {old}"
        if old != version:
            registry.crown(store, new, f"{event}. {warning}".strip())
        record = registry.read_version(store, store.client.get_model_version(name, str(version)))
    if warning:
        warnings.warn(warning, stacklevel=2)
    return record, old


def _decide(
    store: Store,
    new: "ModelVersion",
    old: "ModelVersion | None",
    results: Sequence[Result],
    challenges: Sequence[Challenge],
) -> _Verdict:
    if old and old.tags.get(layout.ATTEMPT) == new.tags[layout.ATTEMPT]:
        return _Verdict(True, "the old one is a draft that this search left when it was stopped")
    if not challenges[0].promote:
        return _Verdict(False, "the new one was not to be promoted")
    if old is None:
        return _Verdict(True, "the name had none")
    lost = _lost_directions(_options_of(store, old), [result.setup.options for result in results])
    if lost:
        return _Verdict(False, f"the new one lacks its {lost}")
    if challenges[0].raw_rows is None:
        return _Verdict(True, "you picked this trial")
    try:
        return _judge_each_target(store, new, old, results, challenges)
    except AutostackError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        return _Verdict(False, f"the old one cannot be scored on these rows ({cause})")


def _judge_each_target(
    store: Store,
    new: "ModelVersion",
    old: "ModelVersion",
    results: Sequence[Result],
    challenges: Sequence[Challenge],
) -> _Verdict:
    """Return the verdict on the only target, or else on the first that the challenger loses."""
    challenger, champion = registry.read_version(store, new), registry.read_version(store, old)
    ours, theirs = ([one["target"] for one in each.targets] for each in (challenger, champion))
    if list(map(names.fold, ours)) != list(map(names.fold, theirs)):
        reason = f"it predicts {champion.target!r}, and the new one {challenger.target!r}"
        return _Verdict(False, reason)
    stored = StoredModel.of_version(store, old.name, old.version)
    model: Any = stored.load()
    if not ours:
        held = _Held(champion, model, stored.search)
        return _Judge(store, challenger, held, results[0], challenges[0].raw_rows).decide()

    verdicts = []
    for at, (target, search) in enumerate(stored.search.parts.items()):
        held = _Held(replace(champion, **champion.targets[at]), model[target], search)
        figures = replace(challenger, **challenger.targets[at])
        verdict = _Judge(store, figures, held, results[at], challenges[at].raw_rows).decide()
        verdict = replace(verdict, reason=f"for {target!r}, {verdict.reason}")
        if not verdict.wins and not verdict.is_even:
            return verdict
        verdicts.append(verdict)
    for verdict in verdicts:
        if verdict.wins:
            return _Verdict(True, f"the new one loses on no target, and {verdict.reason}")
    return _Verdict(False, "the new one is no better on any target")


def _options_of(store: Store, version: "ModelVersion") -> list[Settings]:
    """Read the options of each of a version's targets, or none if its search is damaged."""
    try:
        search = StoredModel.of_version(store, version.name, version.version).search
        return [part.options for part in search.parts.values() or [search]]
    except StoreError:
        raise
    except AutostackError:
        return []


def _lost_directions(old: Sequence[Settings], new: Sequence[Settings]) -> str:
    """List, as options, the old model's monotone columns that the new one lacks for any target."""
    lost = []
    for theirs, ours in zip(old, new, strict=False):
        rising, falling = ours.increasing, ours.decreasing
        if ours.positive != theirs.positive:  # One class's probability falls as the other's rises.
            rising, falling = falling, rising
        lost += [f"--increasing {c!r}" for c in theirs.increasing if not names.match([c], rising)]
        lost += [f"--decreasing {c!r}" for c in theirs.decreasing if not names.match([c], falling)]
    return " ".join(dict.fromkeys(lost))


def _describe(verdict: _Verdict, new: "ModelVersion", old: "ModelVersion | None") -> str:
    if old is None and verdict.wins:
        return f"Version {new.version} is the champion."
    if old is None:
        return f"No version was made the champion: {verdict.reason}."
    if not verdict.wins:
        return f"Version {old.version} stays the champion: {verdict.reason}."
    note = f"Version {new.version} is the champion, in place of {old.version}: {verdict.reason}."
    return f"{note} {describe_lost_threshold(old, new)}".strip()


class _Judge:
    """Applies rules 2 to 4 to one challenger.

    The champion may be of any release, so only its public methods and its encoder are used. An
    `AutostackError` means that it cannot be loaded or cannot predict the new table.
    """

    def __init__(
        self, store: Store, new: Version, old: _Held, result: Result, raw_rows: RawRows | None
    ) -> None:
        assert raw_rows is not None
        self.store, self.result, self.raw_rows = store, result, raw_rows
        self.challenger, self.champion = new, old.version
        self.model, self.search = old.model, old.search
        self.new, self.old = result.setup, old.search.setup

    def decide(self) -> _Verdict:
        """Return the verdict of the first rule that settles the matter."""
        objection = self._find_unfairness() or self._find_lost_constraint()
        if objection:
            return _Verdict(False, objection)
        is_same_table = self.new.fingerprints["data"] == self.old.fingerprints["data"]
        if is_same_table and self._estimates_compare():
            return self._compare_estimates()

        data, earlier = self.new.problem.data, self.old.problem.data
        network_seconds = getattr(self.model, "network_seconds_", 0.0)
        rows = comparison.sample_rows(np.arange(len(data.y)), earlier, network_seconds)
        encoder = self.model.stack_.encoder_
        overlap = comparison.find_overlap(data, self.raw_rows, rows, earlier, encoder)
        n_lacking = max(len(earlier.y) - round(len(data.y) * np.mean(~overlap.is_new)), 0)
        if n_lacking and not self._has_newer_rows(overlap, n_lacking):
            return _Verdict(False, f"the new one lacks {n_lacking:,} of its rows, and has no newer")
        has_new_rows = bool(overlap.is_new.any()) or len(data.y) > len(earlier.y)
        is_weighted = data.weight is not None or earlier.weight is not None
        if not has_new_rows and not is_weighted and self._estimates_compare():
            return self._compare_estimates()
        return self._compare_predictions(overlap, has_new_rows)

    # Rule 2: a fair comparison

    def _find_unfairness(self) -> str | None:
        """Return the reason why the two models' scores would not mean the same, if there is one."""
        ours, theirs = self.new.problem, self.old.problem
        if not comparison.have_same_target(ours.data, theirs.data):
            return f"it predicts {theirs.data.target!r}, and the new one {ours.data.target!r}"
        our_labels, their_labels = set(class_labels(ours.data)), set(class_labels(theirs.data))
        if (our_labels or their_labels) and len(our_labels & their_labels) < 2:
            return "the new one is for another task, or for other classes"
        if ours.objective.quantiles != theirs.objective.quantiles:
            return "the new one predicts other quantiles"
        for describe in (_describe_own_folds, _describe_split, _describe_gap):
            new, old = describe(self.new), describe(self.old)
            if not (new.startswith(old) or old.startswith(new)):
                return f"it was scored with {old}, and the new one with {new}"
        is_same_table = ours.data.fingerprint == theirs.data.fingerprint
        if is_same_table and np.any(ours.data.fold != theirs.data.fold):
            return "the new one was scored on the same rows with other folds of your own"
        leaks = _suspected_leaks(self.new) - _suspected_leaks(self.old)
        if leaks:
            return f"the new one has a suspected leak in {names.shown(sorted(leaks))}"
        return None

    def _estimates_compare(self) -> bool:
        """Tell whether the two estimates, if they are of the same rows, measure the same thing."""
        ours, theirs = self.new.problem, self.old.problem
        # A refit's estimate does not allow for the selection bias of the search behind it.
        if self.new.derived_from or math.isnan(self.champion.estimate):
            return False
        # A user's metric may be a sum, which depends on the size of a fold.
        if ours.metric.perfect is None and ours.plan.fingerprint != theirs.plan.fingerprint:
            return False
        has_same_positive = str(ours.task.positive_label) == str(theirs.task.positive_label)
        return has_same_positive and ours.metric.key == theirs.metric.key

    def _compare_estimates(self) -> _Verdict:
        """Decide by the estimates, which allow for selection bias as nested predictions do not."""
        error, estimate = self.new.problem.metric.error, self.result.estimate
        theirs = error(self.champion.estimate)
        scores = f"with an estimated {self._scores(estimate.value, self.champion.estimate)}"
        if error(estimate.value) < theirs:
            return _Verdict(True, f"the new one is better on the same rows, {scores}")
        if self._continues_champion() and min(map(error, estimate.interval)) <= theirs:
            return _Verdict(True, f"the new one continues the same search, {scores}")
        is_even = error(estimate.value) == theirs
        return _Verdict(False, f"the new one is no better on the same rows, {scores}", is_even)

    def _compare_predictions(self, overlap: Overlap, has_new_rows: bool) -> _Verdict:
        """Decide by paired scores, and then check that the table was sound."""
        problem, earlier = self.new.problem, self.old.problem
        nested, raw = self.search.predictions(), self.raw_rows(overlap.rows)
        new = Answers(self.result.predictions, self.result.model.threshold)
        old = comparison.champion_answers(self.model, earlier.data, nested, problem, raw, overlap)
        is_scored = (new.given & old.given)[overlap.rows]
        is_seen = overlap.twins >= 0
        seen, unseen = overlap.rows[is_scored & is_seen], overlap.rows[is_scored & ~is_seen]
        # In time order, the challenger's nested prediction of a row may come from a fit that ends
        # well before the champion's. The smaller part of the table would then count against any
        # refit, so only the larger part is compared.
        is_mostly_seen = is_seen.mean() > 0.5
        subsets = {}
        if not problem.plan.ordered or not is_mostly_seen:
            subsets["that the old one never saw"] = unseen
        if not problem.plan.ordered or is_mostly_seen:
            subsets["that both trained on, by nested predictions"] = seen

        verdict = self._score(subsets, new, old, has_new_rows or self._continues_champion())
        if not verdict.wins:
            return verdict
        measure = partial(
            comparison.relative_errors, problem, answers=[old, new], earlier=earlier, nested=nested
        )
        objection = self._find_breakage(*measure(overlap.rows[is_scored]))
        if not objection and min(len(seen), len(unseen)) >= comparison.FEWEST_ROWS:
            objection = self._find_broken_addition(seen, unseen, measure)
        return _Verdict(False, objection) if objection else verdict

    def _score(
        self, subsets: dict[str, np.ndarray], new: Answers, old: Answers, wins_ties: bool
    ) -> _Verdict:
        """Let the first subset of rows that shows a clear difference decide.

        The rows that both models know come second, so that adding a few rows to the table does
        not let a weak model in on a tie. A challenger with a small share of the champion's rows
        must also rule out losing that share of the champion's advantage over a constant.
        """
        share = len(self.new.problem.data.y) / len(self.old.problem.data.y)
        ties, may_be_much_worse = [], True
        for which, rows in subsets.items():
            found = comparison.compare(self.new.problem, rows, new, old)
            if found is None:
                continue
            scores = f"with {self._scores(found.new, found.old)} on {len(rows):,} rows {which}"
            low, high = found.interval
            if low > 0 or (found.gain > 0 and not wins_ties):
                return _Verdict(True, f"the new one is better, {scores}")
            if high < -found.allowance or not wins_ties:
                word = "worse" if found.gain else "no better"
                return _Verdict(False, f"the new one is {word}, {scores}", not found.gain)
            ties.append(scores)
            may_be_much_worse &= -low > found.allowance + share * found.advantage
        if not ties:
            return _Verdict(False, "too few rows can be compared")
        if share < SMALL_TABLE_SHARE and may_be_much_worse:
            return _Verdict(False, f"the new one has far fewer rows and may be worse, {ties[0]}")
        return _Verdict(True, f"the new one is not clearly worse, {ties[0]}")

    # Rule 3: nothing that the champion has is lost

    def _find_lost_constraint(self) -> str | None:
        """Return the first promise of the champion that the challenger does not keep, if any."""
        threshold = self.champion.threshold
        if threshold is not None and self.challenger.threshold != threshold:
            return f"the new one lacks the threshold of {threshold:g} that you set"
        ours, theirs = self.new.options, self.old.options
        latency_ms, model_bytes = self.challenger.latency_ms, self.challenger.model_bytes
        if ours.max_latency is None and latency_ms > 1e3 * (theirs.max_latency or math.inf):
            return f"the new one takes {latency_ms:.3g} ms a row, over the old one's --max-latency"
        if ours.max_size is None and model_bytes > (theirs.max_size or math.inf):
            return f"the new one takes {size(model_bytes)}, over the old one's --max-size"
        return None

    def _has_newer_rows(self, overlap: Overlap, n_lacking: int) -> bool:
        """Tell whether a table has enough newer rows to make up for the champion's that it lacks.

        A row that the champion never saw is newer, unless the name met it before it met the
        champion's table, or the column that orders the rows shows that the table ends earlier.
        """
        data = self.new.problem.data
        earlier = self._earlier_searches()
        if self.new.fingerprints["data"] in earlier or _last_time(self.new) < _last_time(self.old):
            return False
        rows = overlap.rows[overlap.is_new]
        for search in list(earlier.values())[-MOST_EARLIER_TABLES:]:
            with suppress(AutostackError):  # a table of other columns holds none of these rows
                if len(rows):
                    table = search.setup.problem.data
                    found = comparison.find_overlap(data, self.raw_rows, rows, table, table.encoder)
                    rows = np.setdiff1d(rows, found.rows[~found.is_new], assume_unique=True)
        n_newer = len(data.y) * len(rows) / len(overlap.rows)
        return n_newer >= LEAST_NEW_SHARE * min(len(data.y), n_lacking)

    def _earlier_searches(self) -> dict[str, StoredSearch]:
        """Return a search of each table that came before the champion's, by its fingerprint."""
        tag = layout.FINGERPRINT + "data"
        runs = every(
            self.store.client.search_runs,
            [self.search.experiment_id],
            f"tags.`{tag}` != ''",
            order_by=["attributes.start_time ASC"],
        )
        searches: dict[str, StoredSearch] = {}
        for run in runs:
            is_other_part = run.data.params.get("target") != self.search.target
            if layout.TARGETS in run.data.tags or (layout.PART in run.data.tags and is_other_part):
                continue
            if run.data.tags[tag] == self.old.fingerprints["data"]:
                return searches
            searches[run.data.tags[tag]] = StoredSearch(self.store, run, run)
        return {}  # the champion's search was deleted, so nothing is known to precede it

    # Rule 4: a broken table

    def _find_breakage(
        self,
        usual: comparison.RelativeError,
        champion: comparison.RelativeError,
        challenger: comparison.RelativeError,
    ) -> str | None:
        """Return the sign that a challenger has won only because its table is broken, if any.

        A broken join harms the champion more than a model that was trained on it. So does real
        drift, but then the challenger predicts as well as the champion did on its `usual` rows.
        """
        if challenger.value > usual.value and not challenger.beats_constant:
            return "the new one is not clearly better than a constant"
        # Swapped labels are as easy to learn as the right ones, so only the champion shows them.
        half_as_wrong = 1 + abs(1 - usual.value) / 2  # as its ranking is usually right
        is_backwards = champion.value - champion.margin > half_as_wrong
        if self.new.problem.task.n_classes == 2 and is_backwards:
            return "it ranks these rows backwards, so check whether the labels are swapped"
        if not challenger.exceeds(usual, CLEAR_MARGINS):
            return None
        estimate = f"{self.new.problem.metric.name} {number(self.result.estimate.value)}"
        doubt = f"and the new one predicts less well than it did ({estimate}), so check the table"
        columns = self.new.problem.data.encoder.columns_
        empty = [column.name for column in columns if column.kind == "empty"]
        emptied = names.match(self.model.required_columns_, empty)
        if emptied:
            return f"it needs {names.shown(emptied)}, now empty, {doubt}"
        if champion.exceeds(usual, FAR_MARGINS):
            return f"it scores far worse than usual on these rows, {doubt}"
        return None

    def _find_broken_addition(
        self,
        seen: np.ndarray,
        added: np.ndarray,
        measure: Callable[[np.ndarray], list[comparison.RelativeError]],
    ) -> str | None:
        """Return the sign that the rows added to the champion's are broken, if any.

        The sound old rows hide a broken month in any average, so it is measured alone. A season
        or a trend makes one month harder for both models, so only a gross loss counts.
        """
        y, rows = self.new.problem.data.y, f"the {len(added):,} added rows"
        if np.ptp(y[added]) == 0:
            by_chance = np.mean(y[seen] == y[added[0]]) ** len(added)
            if by_chance < IMPOSSIBLE:
                return f"{rows} all have the same target, so check the table"
            return None
        usual, champion, challenger = measure(added)
        halfway_to_a_constant = (1 + usual.value) / 2
        are_both_poor = min(champion.value, challenger.value) > halfway_to_a_constant
        if are_both_poor and champion.exceeds(usual, FAR_MARGINS):
            return f"both models score far worse than usual on {rows}, so check the table"
        return None

    def _continues_champion(self) -> bool:
        return self.challenger.run_id == self.champion.run_id

    def _scores(self, new: float, old: float) -> str:
        """Write two scores as the summary would, but with more digits if only those differ."""
        digits = next((n for n in range(4, 9) if number(new, n) != number(old, n)), 4)
        return f"{self.new.problem.metric.name} {number(new, digits)} against {number(old, digits)}"


def _describe_split(setup: Setup) -> str:
    """Name the option that decided a search's folds. An array has no column to name.

    Folds that ignore time or groups flatter a model, so its scores compare with no other's.
    """
    for role, option in {"order": "--order-by", "groups": "--group"}.items():
        column = getattr(setup.options, role)
        if column:
            return f"{option} {names.fold(column)!r}"
        if role in setup.options.given_as_arrays:
            return option
    return "random folds"


def _describe_own_folds(setup: Setup) -> str:
    cv, source = setup.options.cv, setup.options.own_folds
    if isinstance(cv, str):
        return f"your folds from {names.fold(cv)!r}"
    if source is None:
        return "automatic folds"
    return "your folds" if cv is None else f"your folds from {source}"


def _describe_gap(setup: Setup) -> str:
    gap = setup.options.gap
    return "no gap" if gap is None else f"a gap of {gap} before each fold"


def _last_time(setup: Setup) -> float:
    """Return the latest value of the column that orders the rows, or NaN if it is no feature."""
    data, order = setup.problem.data, [setup.options.order] if setup.options.order else []
    for column in names.match(order, data.encoder.required_).values():
        kind = data.encoder.kinds_[column]
        if kind.kind == "number" or getattr(kind, "trend", False):
            return float(np.nanmax(data.X.values[:, data.encoder.sources_.index(column)]))
    return math.nan


def _suspected_leaks(setup: Setup) -> set[str]:
    notices = setup.problem.data.notices
    return {str(notice.column) for notice in notices if notice.severity == "alarm"}
