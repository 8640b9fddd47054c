"""The keys of a search-space file.

A search space is a YAML file, or a dict of the same form, that says what a search may try.
`Space` describes its top level, `Slot` a base learner, `Entry` a meta-learner, and `Bounds` a
range of numbers::

    extends: fast                # a shipped space, or a file beside this one
    slots:
      svm: null                  # remove a slot
      lightgbm:                  # change one: start and ranges merge by parameter
        start: {num_leaves: 31}
        ranges: {extra_trees: null}
      sgd:                       # add one, with any scikit-learn-compatible estimator
        learner: sklearn.linear_model.SGDClassifier
        start: {loss: log_loss}
        ranges:
          alpha: {low: 1e-5, high: 1e-1, log: true}
          penalty: [l1, l2]
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    InstanceOf,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from autostack.features.recipe import Recipe
from autostack.learners import LEARNERS, get_learner
from autostack.learners.own import NamedEstimator
from autostack.nesting.candidate import Member

FORMAT = 1
SWITCHES = tuple(field.name for field in fields(Recipe))
SWITCH_PREFIX = "recipe."


class _Strict(BaseModel):
    """A frozen record that refuses an unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Bounds(_Strict):
    """A range of numbers, written as `{low: 0.01, high: 10.0, log: true}`.

    Parameters
    ----------
    low, high : int or float
        The ends, which are included. Two whole ends give whole numbers, so write `1.0` for an end
        of a range of real numbers.
    log : bool, default=False
        Whether to draw on a logarithmic scale, which needs a `low` above 0.
    """

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if not self.low <= self.high:
            raise ValueError("low is above high")
        if self.log and self.low <= 0:
            raise ValueError("a log range needs a low above 0")
        return self


def _form(value: Any) -> str | None:
    """Tell which kind of range a value is meant as, so that only its mistakes are reported."""
    if isinstance(value, dict | Bounds):
        return "[bounds]"
    if isinstance(value, list):
        return "[choices]"
    return None


Range = Annotated[
    Annotated[Bounds, Tag("[bounds]")]
    | Annotated[list[JsonValue], Field(min_length=1), Tag("[choices]")],
    Discriminator(
        _form,
        custom_error_type="range",
        custom_error_message="A range is a list of choices, or {low: ..., high: ...}",
    ),
]


def _is_unset(value: Any) -> bool:
    """Omit a newer key that is unset, so that a space keeps its fingerprint across releases."""
    return value is None


class Entry(_Strict):
    """A learner, the hyperparameters that it starts with, and those that the study may vary.

    Each item of `meta_learners` has these keys. So has each slot, with two more: see `Slot`.

    Parameters
    ----------
    learner : str or estimator, default=the entry's own name
        A built-in learner or meta-learner, or the import path of an estimator. In a dict, it may
        also be an estimator or its class.
    start : dict, optional
        The hyperparameters to start with. A slot may also set the switches of its recipe here. A
        name that the learner takes is the learner's, and `recipe.NAME` is always the switch.
    ranges : dict, optional
        What the study may vary, under the same names. A range is a list of choices, or `Bounds`.
    task : {"classification", "regression"}, optional
        Use the entry for this task alone.
    min_rows, max_rows : int, optional
        Leave the entry out on a smaller or a larger table.
    """

    learner: InstanceOf[str]  # A plain `str` would strip a `NamedEstimator` of its pickle.
    start: dict[str, JsonValue] = {}
    ranges: dict[str, Range] = {}
    task: Literal["classification", "regression"] | None = None
    max_rows: PositiveInt | None = None
    min_rows: PositiveInt | None = Field(default=None, exclude_if=_is_unset)


class Slot(Entry):
    """A base learner's place in the search: a starting member, and the ranges to retune it in.

    A slot has the keys of `Entry`, and the following.

    Parameters
    ----------
    gain : float, default=1.0
        What the slot is expected to add to a stack, relative to the other slots. Starting members
        run in order of their gain divided by the square root of their cost, and sooner if their
        family is untried or has been of use.
    needs : str, optional
        Use the slot only on a table that has this:

        - "text": a column of free text;
        - "words": free text, or categories that are phrases;
        - "categories": at least two categories of over eight levels;
        - "many_classes": more than 40 classes;
        - "many_columns": more than 100 columns;
        - "sparse_columns": more than 100 columns with one value in over 70% of the rows.
    """

    gain: PositiveFloat = 1.0
    needs: (
        Literal["text", "words", "categories", "many_classes", "many_columns", "sparse_columns"]
        | None
    ) = Field(default=None, exclude_if=_is_unset)

    @property
    def reads_frame(self) -> bool:
        """Tell whether a member of this slot may be given the table's named columns."""
        start = split_settings(self.learner, self.start)[1]
        others = split_settings(self.learner, self.ranges)[1].get("encoding", [])
        return "frame" in [start.get("encoding", get_learner(self.learner).encoding), *others]


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*$", max_length=60)]


class Space(_Strict):
    """The top level of a search space.

    A file may also have the key `extends`, which names a shipped space or a file beside it to
    start from. Slots and meta-learners then merge by name, and their `start` and `ranges` by
    parameter. A null removes a slot, a meta-learner or a range. An entry that names another
    `learner` replaces the old one whole.

    Parameters
    ----------
    slots : dict of name to Slot
        The base learners. A name is letters and digits, joined by single `_` or `-`.
    meta_learners : dict of name to Entry, default={"nonnegative": {}}
        The meta-learners, of which the first that suits the task is the default. Built in are
        `nonnegative`, `greedy`, `average`, `vote`, `logistic`, `ridge`, `lightgbm`, `mlp` and
        `dynamic`. The last five, and the user's own, are not tried on fewer than 150 rows or with
        a class of fewer than five rows, unless the space has no other.
    use_probas : list of bool, default=[True, False]
        Whether a classifier's meta-learner reads the members' probabilities or their labels. List
        the allowed choices, with the default first.
    passthrough : list of bool, default=[False, True]
        Whether a meta-learner that can also reads the original features. The default is first.
    refine : bool, default=False
        Whether a search with time to spare may fit a useful member again with more effort, even
        outside its slot's ranges: a booster with smaller steps, a wider network, a larger forest.
        The default space allows it.
    format : int, default=1
        The version of this file format.

    Examples
    --------
    >>> space = Space.model_validate({"slots": {"near": {"learner": "knn", "gain": 2}}})
    >>> space.slots["near"].gain, list(space.meta_learners)
    (2.0, ['nonnegative'])
    """

    format: Literal[1] = 1
    slots: dict[Name, Slot] = Field(min_length=1)
    meta_learners: dict[Name, Entry] = Field(
        {"nonnegative": Entry(learner="nonnegative")}, min_length=1
    )
    use_probas: list[bool] = Field([True, False], min_length=1)
    passthrough: list[bool] = Field([False, True], min_length=1)
    refine: bool | None = Field(default=None, exclude_if=_is_unset)

    @property
    def estimators(self) -> list[NamedEstimator]:
        """Return the learners and meta-learners that the user gave as objects."""
        entries = [*self.slots.values(), *self.meta_learners.values()]
        return [entry.learner for entry in entries if isinstance(entry.learner, NamedEstimator)]

    @property
    def reads_frame(self) -> bool:
        """Tell whether any slot's member may be given the table's named columns."""
        return any(slot.reads_frame for slot in self.slots.values())

    @property
    def estimator_digests(self) -> list[str]:
        """Return hashes of the `estimators`' settings and code, which their names do not show."""
        return [estimator.digest for estimator in self.estimators]

    def with_slots(self, slots: Mapping[str, Slot]) -> Self:
        """Return a copy of the space that has these slots too."""
        return self.model_copy(update={"slots": {**self.slots, **slots}})


def switch_named(learner: str, name: str) -> str | None:
    """Return the recipe switch that a slot of this learner means by `name`.

    Return None if the name is a hyperparameter. A user's estimator may have one that is spelled
    like a switch, and then the bare name is the estimator's.
    """
    if name.startswith(SWITCH_PREFIX):
        return name.removeprefix(SWITCH_PREFIX)
    if name not in SWITCHES:
        return None
    if learner in LEARNERS:
        return name
    own = get_learner(learner)
    if any(name in own.parameter_names(task == "classification") for task in own.tasks):
        return None
    return name


def split_settings(
    learner: str, settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a slot's settings into its learner's hyperparameters and its recipe's switches."""
    params, switches = {}, {}
    for name, value in settings.items():
        switch = switch_named(learner, name)
        if switch is None:
            params[name] = value
        else:
            switches[switch] = value
    return params, switches


def settings_of(member: Member, slot: Entry) -> dict[str, Any]:
    """Give a member's settings under the names that its slot uses, undoing `split_settings`.

    A member omits the switches that are off. Those that the slot names are filled in here.
    """
    settings = dict(member.params)
    for name in (*slot.start, *slot.ranges):
        switch = switch_named(slot.learner, name)
        if switch is not None:
            default = getattr(Recipe, switch, get_learner(slot.learner).encoding)
            settings[name] = member.recipe.get(switch, default)
    return settings
