"""Changing a space without YAML: the user's own learners, and slots to keep or leave out."""

from collections.abc import Collection, Mapping
from typing import Any

from autostack.errors import AutostackError, did_you_mean
from autostack.learners.own import adopt, import_estimator
from autostack.space.schema import Entry, Space

OWN_GAIN = 100.0  # so that a learner which the user brought is among the first to be tried
FLEXIBLE_TOPS = ("lightgbm", "mlp")  # base learners that can also be meta-learners


def with_own_learners(
    entries: Mapping[str, Any], learners: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The entries, with a slot for each of `learners`, and a name for every learner object."""
    entries = dict(entries)
    for name, learner in (learners or {}).items():
        entries[name] = {"gain": OWN_GAIN, **(entries.get(name) or {}), "learner": learner}
    for name, entry in entries.items():
        if isinstance(entry, Mapping) and (learner := entry.get("learner")) is not None:
            entries[name] = {**entry, "learner": _name_of(learner)}
    return entries


def select(
    space: Space, include: Collection[str], exclude: Collection[str], catalogue: Space
) -> Space:
    """A name stands for a slot, and for all slots of that learner.

    What is to be included and is not in the space is taken from the `catalogue`.
    """
    slots = dict(space.slots)
    for name in include:
        if not any(_is_named(*slot, [name]) for slot in slots.items()):
            slots |= {k: v for k, v in catalogue.slots.items() if _is_named(k, v, [name])}
    every = {**catalogue.slots, **slots}
    known = {*every, *(slot.learner for slot in every.values()), *space.meta_learners}
    for name in [*include, *exclude]:
        if name not in known:
            raise AutostackError(
                f"There is no learner {name!r}. {did_you_mean(name, sorted(known))}"
            )
    slots = {
        name: slot
        for name, slot in slots.items()
        if (not include or _is_named(name, slot, include)) and not _is_named(name, slot, exclude)
    }
    unwanted = [*exclude, *(top for top in FLEXIBLE_TOPS if include and top not in include)]
    tops = {k: v for k, v in space.meta_learners.items() if not _is_named(k, v, unwanted)}
    if not slots or not tops:
        part = "meta-learner" if slots else "learner"
        raise AutostackError(f"With those included and excluded, no {part} is left to try.")
    return space.model_copy(update={"slots": slots, "meta_learners": tops})


def _is_named(name: str, entry: Entry, names: Collection[str]) -> bool:
    return name in names or entry.learner in names


def _name_of(learner: Any) -> str:
    """A worker cannot import what a script or a notebook defines, so that travels whole."""
    if isinstance(learner, str) and learner.startswith("__main__"):
        learner = import_estimator(learner)
    return learner if isinstance(learner, str) else adopt(learner)
