"""Telling a slot's recipe switches from its learner's hyperparameters.

A bare name is the learner's if the learner has such a parameter. `recipe.NAME` is always a switch.
"""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any

from autostack.features.recipe import Recipe
from autostack.learners import LEARNERS, get_learner
from autostack.nesting.candidate import Member
from autostack.space.schema import Entry

PREFIX = "recipe."
SWITCHES = tuple(field.name for field in fields(Recipe))


@cache
def switch_named(learner: str, name: str) -> str | None:
    """The switch that a slot of this learner means by that name, if any."""
    if name.startswith(PREFIX):
        return name.removeprefix(PREFIX)
    if name not in SWITCHES:
        return None
    kind = get_learner(learner)
    tasks = () if learner in LEARNERS else kind.tasks
    taken = any(name in kind.parameter_names(task == "classification") for task in tasks)
    return None if taken else name


def split_settings(
    learner: str, settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The learner's own, and the recipe's."""
    params, switches = {}, {}
    for name, value in settings.items():
        if switch := switch_named(learner, name):
            switches[switch] = value
        else:
            params[name] = value
    return params, switches


def settings_of(member: Member, slot: Entry) -> dict[str, Any]:
    """A member's settings under the slot's names, with the switches that are off spelled out."""
    settings = dict(member.params)
    for name in (*slot.start, *slot.ranges):
        if switch := switch_named(slot.learner, name):
            default = getattr(Recipe, switch, get_learner(slot.learner).encoding)
            settings[name] = member.recipe.get(switch, default)
    return settings
