"""Open a search with the members that an earlier search chose.

Each member that had a share in the earlier winner becomes one more slot of today's space, such as
``lightgbm_warm1``, which starts as that member. The sampler tries those slots first, and then the
earlier meta-learner. Only hyperparameters are taken over: every member is fitted and scored anew.

The estimate replays the choices of its own search, and cannot replay the earlier one's. Where both
searches have the same rows, the members suit those rows' noise. The estimate therefore inherits
the earlier selection bias, as far as the two tables overlap.
"""

import math
import re
from typing import Any

import numpy as np

from autostack.errors import AutostackError
from autostack.learners import LEARNERS
from autostack.learners.own import NamedEstimator, unused_name
from autostack.nesting.candidate import Member
from autostack.search.costs import is_pretrained
from autostack.search.records import Trial
from autostack.settings import Settings, WarmStart
from autostack.space.loading import load_space
from autostack.space.schema import Slot, Space, settings_of
from autostack.table.dataset import Dataset
from autostack.tracking.models.comparison import RawRows, find_overlap, sample_rows
from autostack.tracking.retrieval import before_refits, has_finished_search, load_name_or_run
from autostack.tracking.runs.stored_search import StoredSearch
from autostack.tracking.store.layout import registered_name

WARM_SUFFIX = re.compile(r"_warm\d+$")
LONGEST_STEM = 50  # a slot's name has at most 60 characters


def is_own_name(wanted: str | None, name: str | None) -> bool:
    """Tell whether a search is to start from an earlier one of its own name."""
    if wanted is None or name is None:
        return False
    return registered_name(wanted) == registered_name(name)


def is_first_search(wanted: str | None, name: str | None, tracking_uri: str | None) -> bool:
    """Tell whether a search is to start from its own name, which has no finished search yet."""
    return is_own_name(wanted, name) and not has_finished_search(str(name), tracking_uri)


def find_origin(wanted: str, y: Any, tracking_uri: str | None) -> StoredSearch:
    """Open the search that chose the members of a run or a name, for the target `y`."""
    named = load_name_or_run(wanted, tracking_uri)
    if named.parts:
        named = named.part(y if isinstance(y, str) else str(getattr(y, "name", "y")))
    origin = before_refits(named, tracking_uri)
    if origin.estimate is None:
        raise AutostackError(f"Cannot start from {wanted}: that search has not finished.")
    if origin.selected.error is not None:
        raise AutostackError(f"Cannot start from {wanted}: that trial has no score.")
    return origin


def learner_names(origin: StoredSearch) -> set[str]:
    """Return the names by which the user can exclude an earlier search's members."""
    slots = origin.space["slots"]
    return {name for key in slots for name in (WARM_SUFFIX.sub("", key), slots[key]["learner"])}


def start_from(
    earlier: StoredSearch, settings: Settings, space: Space, data: Dataset, raw_rows: RawRows
) -> tuple[Space, WarmStart]:
    """Add an earlier search's members to a space, and record where they came from."""
    if earlier.task != data.task.kind:
        raise AutostackError(
            f"Cannot start from {settings.start_from}: its task is {earlier.task}, and this "
            f"search's is {data.task.kind}."
        )
    trial = earlier.selected
    earlier_space = Space.model_validate(earlier.space)
    slots, shares, stems, left_out = {}, {}, {}, {}
    for rank, (member, share) in enumerate(_members_by_share(earlier, trial), start=1):
        stem = WARM_SUFFIX.sub("", member.slot)
        name = f"{stem[:LONGEST_STEM].rstrip('_-')}_warm{rank}"
        try:
            _check_is_allowed(member, stem, space, settings)
            if not is_pretrained(member):
                slots[name], stems[name] = _slot_for(member, stem, earlier_space, space), stem
        except AutostackError as error:
            left_out[member.name] = str(error)
        else:  # each search sizes a pretrained member anew, in the slot that it has for one
            shares[name if name in slots else stem] = share

    shared_rows = _count_shared_rows(earlier, data, raw_rows)
    # The noise in two tables' scores is correlated by this much, and so is what suits that noise.
    overlap = min(earlier.rows, len(data.y)) if shared_rows is None else shared_rows
    correlation = min(overlap / math.sqrt(earlier.rows * len(data.y)), 1.0)
    is_winner = trial.number == earlier.winner.number
    warm = WarmStart(
        run_id=earlier.run_id if is_winner else earlier.trial_run_ids[trial.number],
        shares=shares,
        stems=stems,
        stack=trial.candidate.to_dict() | {"members": []},
        left_out=left_out,
        shared_rows=shared_rows,
        bias=correlation * _selection_bias(earlier),
    )
    return space.with_slots(slots), warm


def _members_by_share(earlier: StoredSearch, trial: Trial) -> list[tuple[Member, float]]:
    """List the members that a trial uses, each with its share, the largest first.

    An average or a flexible meta-learner gives all members one share. The shares are therefore
    averaged with those of the last trial that added a member, which had the default meta-learner.
    """
    last = next((t for t in reversed(earlier.trials) if t.new_member and t.weights), trial)
    shares = [
        (member, (trial.weights[member.name] + last.weights.get(member.name, 0.0)) / 2)
        for member in trial.candidate.members
        if trial.weights[member.name]
    ]
    return sorted(shares, key=lambda pair: pair[1], reverse=True)


def _check_is_allowed(member: Member, stem: str, space: Space, settings: Settings) -> None:
    """Refuse a member of the slot `stem` that today's choice of learners rules out."""
    learner = member.learner
    if {stem, learner} & set(settings.exclude):
        raise AutostackError("it is excluded")
    if stem in space.slots and space.slots[stem].learner == learner:
        return
    if is_pretrained(member):
        raise AutostackError("it needs --foundation")
    if settings.include and not {stem, learner} & set(settings.include):
        raise AutostackError("it is not included")
    # The default space is no choice against a learner, and no shipped space has the user's own.
    is_in_space = any(slot.learner == learner for slot in space.slots.values())
    if learner in LEARNERS and not is_in_space and settings.space != Settings.space:
        raise AutostackError("the space lacks its learner")


def _slot_for(member: Member, stem: str, earlier: Space, space: Space) -> Slot:
    """Make a slot that starts as this member, with the ranges of its slot in today's space."""
    slot = space.slots.get(stem)
    if slot is None or slot.learner != member.learner:
        slot = earlier.slots[member.slot]
        if isinstance(slot.learner, NamedEstimator) and slot.learner in space.estimators:
            # Two estimators of one class have one name, and only one of them could be stored.
            name = unused_name(slot.learner, {*space.estimators, *earlier.estimators})
            slot = slot.model_copy(update={"learner": NamedEstimator(name, slot.learner.pickled)})
    slot = slot.model_copy(update={"start": settings_of(member, earlier.slots[member.slot])})
    try:
        load_space({"slots": {stem: slot.model_dump()}})
    except AutostackError as error:  # such as a module that is gone
        raise AutostackError(str(error).removeprefix("space: slots.").rstrip(".")) from None
    return slot


def _count_shared_rows(earlier: StoredSearch, data: Dataset, raw_rows: RawRows) -> int | None:
    """Count the rows that the earlier search had too, or return None if that cannot be told."""
    try:
        table = earlier.setup.problem.data
        rows = sample_rows(np.arange(len(data.y)), table)
        overlap = find_overlap(data, raw_rows, rows, table, table.encoder)
    except AutostackError:  # its table was not stored, or has a column that this one lacks
        return None
    return round(len(data.y) * np.mean(~overlap.is_new))


def _selection_bias(earlier: StoredSearch) -> float:
    """Return the selection bias that a search's estimate allows for, in margins of error."""
    estimate = earlier.result["estimate"]
    if "selection_bias" in estimate:
        return estimate["selection_bias"]
    # Before format 4, the bias shows only in the gap between the estimate and the winner's score.
    (low, high), error = estimate["interval"], earlier.metric.error
    gap = error(estimate["value"]) - error(earlier.winner.score)
    return 2 * gap / (high - low) if gap > 0 and high > low else 0.0
