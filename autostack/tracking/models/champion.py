"""Entering a new model in the contest for the alias `champion`."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from autostack.search.records import Result
from autostack.tracking.models import contest, registry
from autostack.tracking.models.contest import Champion, Claim, Verdict
from autostack.tracking.models.loader import DamagedModel
from autostack.tracking.models.stored_model import StoredModel
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store
from autostack.tracking.store.markers import folder_lock

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel
    from mlflow.entities.model_registry import ModelVersion


def enter(
    store: Store,
    name: str,
    logged: "LoggedModel",
    result: Result,
    description: str,
    model_bytes: int,
    claim: Claim,
) -> tuple[int, bool, str]:
    """Add a version. Returns its number, whether it is the champion now, and why."""
    estimate = result.estimate
    figures = estimate.value, *estimate.interval, result.latency_ms, model_bytes
    tags: dict[str, object] = {
        registry.FIGURE + key: x for key, x in zip(registry.FIGURES, figures, strict=True)
    }
    tags[layout.ATTEMPT] = logged.tags[layout.ATTEMPT]
    if claim.threshold is not None:
        tags[registry.THRESHOLD] = claim.threshold
    with folder_lock(store.location, "registry"):
        new = registry.add_version(store, name, logged, tags, description)
        old = registry.champion_of(store, name)
        verdict = _verdict(store, new, old, result, model_bytes, claim)
        note = _note(verdict, new, old)
        store.client.set_model_version_tag(name, new.version, registry.VERDICT, note)
        if verdict.wins:
            registry.crown(store, new)
    return int(new.version), verdict.wins, note


def _verdict(
    store: Store,
    new: "ModelVersion",
    old: "ModelVersion | None",
    result: Result,
    model_bytes: int,
    claim: Claim,
) -> Verdict:
    if old and old.tags.get(layout.ATTEMPT) == new.tags[layout.ATTEMPT]:
        return Verdict(True, "the old one is a draft that this search left when it was stopped")
    if not claim.promote:
        return Verdict(False, "the new one was not to be promoted")
    if old is None:
        return Verdict(True, "the name had none")
    if claim.raw_rows is None:
        return Verdict(True, "you picked this trial")
    facts = registry.read_version(store, old)
    try:
        stored = StoredModel.of_version(store, old.name, old.version)
        # The user's threshold voids an estimate of decisions. Searches compare at their tuned ones.
        if math.isnan(facts.estimate) and (searched := stored.search.estimate):
            facts = replace(facts, estimate=searched[0])
        if old.run_id == new.run_id:
            return contest.judge_sequel(result, facts.estimate)
        setup = stored.search.setup
        if verdict := contest.unfit(result, setup):
            return verdict
        champion = Champion(stored.load(), setup, stored.search.predictions, facts)
        return contest.judge(result, model_bytes, claim, champion)
    except DamagedModel:
        return Verdict(True, "the old one is damaged")
    except Exception as error:  # an old model can raise anything, and must not cost a search
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        return Verdict(False, f"the two cannot be compared ({cause})")


def _note(verdict: Verdict, new: "ModelVersion", old: "ModelVersion | None") -> str:
    if old is None:
        if verdict.wins:
            return f"Version {new.version} is the champion."
        return f"There is no champion yet: {verdict.reason}."
    if not verdict.wins:
        return f"Version {old.version} stays the champion: {verdict.reason}."
    note = f"Version {new.version} is the champion, in place of {old.version}: {verdict.reason}."
    if registry.THRESHOLD in old.tags and registry.THRESHOLD not in new.tags:
        note += " The threshold that you set on the old one does not carry over."
    return note
