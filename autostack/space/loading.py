"""Reads a search space, applies the user's changes, and finds mistakes before anything trains."""

import re
from collections.abc import Collection, Mapping
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from autostack.errors import AutostackError, did_you_mean
from autostack.features.numbers import SCALINGS
from autostack.features.recipe import Encoding
from autostack.learners import LEARNERS, get_learner
from autostack.learners.own import NamedEstimator, adopt, import_estimator
from autostack.learners.pretrained import PRETRAINED
from autostack.model.meta_learners import META_LEARNERS, UNTOUCHED, get_meta_learner
from autostack.space.schema import (
    FORMAT,
    SWITCH_PREFIX,
    SWITCHES,
    Bounds,
    Entry,
    Slot,
    Space,
    switch_named,
)
from autostack.stack import StackClassifier
from autostack.table.files.delimited import read_text

SECTIONS = ("slots", "meta_learners")
OWN_GAIN = 100.0  # above every shipped slot's, so that the user's own learner is tried first
# No shipped space has these, so that no weights are fetched unasked. They go first, while there is
# time for them.
PRETRAINED_SLOTS = {name: Slot(learner=name, gain=10 * OWN_GAIN) for name in PRETRAINED}
BASE_AND_META = ("lightgbm", "mlp")  # the meta-learners that share a base learner's name
SWITCH_CHOICES: dict[str, Collection[Any]] = {
    "encoding": get_args(Encoding),
    "scaling": SCALINGS,
    "log_target": (True, False, "auto"),
    "target_encode": (True, False),
    "codes": (True, False),
}


class _Loader(yaml.SafeLoader):
    """A YAML loader that reads 1e-3 as a number, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:
                problem = f"{key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def load_space(
    source: str | PathLike[str] | Mapping[str, Any],
    include: Collection[str] = (),
    exclude: Collection[str] = (),
    learners: Mapping[str, Any] | None = None,
    *,
    known: Collection[str] = (),
) -> Space:
    """Load a search space, and check it.

    Loading a space imports the modules that it names, so treat a stranger's space as code.

    Parameters
    ----------
    source : str, path or dict
        The path of a YAML file, what such a file holds, or the name of a shipped space:

        - "default": boosters, networks, Gaussian processes, forests and linear models, with
          several recipes each, and more for text, wide tables and many classes;
        - "fast": four quick members;
        - "full": "default", and every other meta-learner and learner but the pretrained ones;
        - "classic": the members and meta-learners of the stacking tutorials.
    include : collection of str, optional
        Keep only the slots with these names or learners, and take them from "full" if the space
        has none. The meta-learners `lightgbm` and `mlp` are then kept only if they are named.
    exclude : collection of str, optional
        Leave out the slots and meta-learners with these names or learners.
    learners : dict of name to estimator, optional
        Add a slot for each of these estimators. A slot of the same name gives it its ranges. In
        place of an estimator there may be a whole slot, as a dict.
    known : collection of str, optional
        More names that `include` and `exclude` may hold, such as an earlier search's learners.

    Returns
    -------
    Space

    Raises
    ------
    AutostackError
        If the space has a mistake. The message has the file, the key and the nearest valid name.

    Examples
    --------
    >>> list(load_space("fast", exclude=["svm"]).slots)
    ['lightgbm', 'linear', 'extra_trees']
    >>> load_space({"slots": {"knn": {"range": {}}}})
    Traceback (most recent call last):
    autostack.errors.AutostackError: space: slots.knn.range: unknown key. Did you mean 'ranges'?
    """
    if isinstance(source, Mapping):
        space = _parse("space", Path(), dict(source), (), learners)
    else:
        space = _load(_locate(source, Path()), (), learners)
    if not include and not exclude:
        return space
    if include:
        include = [*include, *(learners or ())]
    return _select(space, include, exclude, known)


def with_foundation(space: Space, folder: str | None, exclude: Collection[str]) -> Space:
    """Add a pretrained slot, unless the space has one.

    It is Kumo-Tabular, unless that is excluded or the folder has only the other's weights.
    """
    if _matching(space.slots, PRETRAINED):
        return space
    names = [name for name in PRETRAINED if name not in exclude]
    if not names:
        raise AutostackError("Both pretrained learners are excluded, so leave out --foundation.")
    name = next((name for name in names if PRETRAINED[name].is_in(folder)), names[0])
    return space.with_slots({name: PRETRAINED_SLOTS[name]})


def shipped_spaces() -> dict[str, Path]:
    """Find the files of the shipped spaces, by name."""
    package = Path(__file__).parents[1]
    folder = package / "search_spaces"
    if not folder.is_dir():  # in a checkout, the folder is beside the package
        folder = package.with_name(folder.name)
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _locate(source: str | PathLike[str], folder: Path) -> Path:
    """Find the shipped space of that name, or else the file at that path from `folder`."""
    shipped = shipped_spaces()
    if source in shipped:
        return shipped[str(source)]
    path = folder / source
    if not path.is_file():
        hint = did_you_mean(source, shipped)
        raise AutostackError(f"There is no search space {str(source)!r}. {hint}")
    return path


def _load(
    path: Path, extending: tuple[Path, ...], learners: Mapping[str, Any] | None = None
) -> Space:
    """Load the space in a file. `extending` lists the files that led here, to detect a cycle."""
    if path.resolve() in extending:
        raise AutostackError(f"{path}: extends: this space extends itself.")
    try:
        data = yaml.load(read_text(path), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise AutostackError(f"{path}: {line}{error.problem}.") from None
    except (yaml.YAMLError, UnicodeError):
        data = None
    if not isinstance(data, dict):
        raise AutostackError(f"{path}: a search space is a YAML mapping with the key 'slots'.")
    return _parse(str(path), path.parent, data, (*extending, path.resolve()), learners)


def _parse(
    place: str,
    folder: Path,
    data: dict[str, Any],
    extending: tuple[Path, ...],
    learners: Mapping[str, Any] | None,
) -> Space:
    """Turn a file's data into a checked space. Every error message starts with `place`."""
    version = data.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise AutostackError(f"{place}: format {version} needs a newer release of autostack.")
    parent = data.pop("extends", None)
    if parent is not None:
        try:
            parent_path = _locate(str(parent), folder)
        except AutostackError as error:
            raise AutostackError(f"{place}: extends: {error}") from None
        data = _extend(place, _load(parent_path, extending).model_dump(), data)
    if learners and isinstance(data.setdefault("slots", {}), dict):
        slots = data["slots"] = dict(data["slots"])
        for name, learner in learners.items():
            slot = learner if isinstance(learner, Mapping) else {"learner": learner}
            slots[name] = {"gain": OWN_GAIN, **(slots.get(name) or {}), **slot}
    taken = {*LEARNERS, *META_LEARNERS, UNTOUCHED}
    for section in SECTIONS:
        if isinstance(data.get(section), dict):
            entries = data[section].items()
            data[section] = {name: _named(name, entry, taken) for name, entry in entries}

    try:
        space = Space.model_validate(data)
    except ValidationError as error:
        raise AutostackError(f"{place}: {_first_mistake(error)}") from None
    for section in SECTIONS:
        for name, entry in getattr(space, section).items():
            _check_entry(f"{place}: {section}.{name}", entry)
    for name in space.slots:
        if name in signature(StackClassifier).parameters:
            raise AutostackError(f"{place}: slots.{name}: that name is a parameter of the stack.")
    return space


def _named(name: str, entry: Any, taken: set[str]) -> Any:
    """Give an entry the name of its learner, and add that name to those that are `taken`."""
    entry = entry or {}
    if not isinstance(entry, Mapping):
        return entry  # a mistake, which the schema reports
    learner = entry.get("learner", name)
    # A worker cannot import a script, and a named estimator is from the space that this extends.
    is_in_script = isinstance(learner, str) and learner.startswith("__main__")
    if is_in_script or isinstance(learner, NamedEstimator):
        learner = import_estimator(learner)
    if not isinstance(learner, str | None):
        learner = adopt(learner, taken)
        taken.add(learner)
    return {**entry, "learner": learner}


def _extend(place: str, base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Apply a file's changes to the space that it extends, as `Space` describes."""
    merged = base | changes
    for section in SECTIONS:
        if not isinstance(changes.get(section), dict):
            continue
        entries = merged[section] = dict(base[section])
        for name, change in changes[section].items():
            if change is not None:
                entries[name] = _changed_entry(entries.get(name), change)
            elif name in entries:
                del entries[name]
            else:
                hint = did_you_mean(name, entries)
                raise AutostackError(f"{place}: {section}.{name}: there is none to remove. {hint}")
    return merged


def _changed_entry(old: dict[str, Any] | None, change: Any) -> Any:
    """Merge a change into an entry, unless the change names another learner."""
    if old is None or not isinstance(change, dict):
        return change
    if change.get("learner") not in (None, old["learner"]):
        return change
    entry = old | change
    if isinstance(change.get("start"), dict):
        entry["start"] = old["start"] | change["start"]
    if isinstance(change.get("ranges"), dict):
        ranges = old["ranges"] | change["ranges"]
        entry["ranges"] = {name: values for name, values in ranges.items() if values is not None}
    return entry


def _select(
    space: Space, include: Collection[str], exclude: Collection[str], known: Collection[str]
) -> Space:
    """Apply the `include` and `exclude` of `load_space`."""
    full, slots = load_space("full").slots | PRETRAINED_SLOTS, dict(space.slots)
    known = {*known, *space.meta_learners}
    for name, slot in (full | slots).items():
        known |= {name, slot.learner}
    for name in [*include, *exclude]:
        if name not in known:
            hint = did_you_mean(name, sorted(known))
            raise AutostackError(f"There is no learner {name!r}. {hint}")

    for name in include:
        if not _matching(slots, [name]):
            slots |= _matching(full, [name])
    unwanted = list(exclude)
    if include:
        slots = _matching(slots, include)
        unwanted += [name for name in BASE_AND_META if name not in include]
    slots = _without(slots, exclude)
    meta_learners = _without(space.meta_learners, unwanted)
    if not slots or not meta_learners:
        part = "meta-learner" if slots else "learner"
        raise AutostackError(f"With those included and excluded, no {part} is left to try.")
    return space.model_copy(update={"slots": slots, "meta_learners": meta_learners})


def _matching(entries: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Keep the entries whose own name, or whose learner's name, is among `names`."""
    return {key: entry for key, entry in entries.items() if key in names or entry.learner in names}


def _without(entries: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    unwanted = _matching(entries, names)
    return {key: entry for key, entry in entries.items() if key not in unwanted}


def _first_mistake(error: ValidationError) -> str:
    """Describe one of pydantic's findings as "slots.svm.ranges: what is wrong"."""
    # A misspelt key also makes the right one missing, and the misspelling is the cause.
    mistake = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    place = [str(part) for part in mistake["loc"] if not str(part).startswith("[")]
    message = mistake["msg"].removeprefix("Value error, ") + "."
    if mistake["type"] == "extra_forbidden":
        keys_at_depth = {1: [*Space.model_fields, "extends"], 3: list(Slot.model_fields)}
        known = keys_at_depth.get(len(place), list(Bounds.model_fields))
        message = f"unknown key. {did_you_mean(place[-1], known)}"
    elif mistake["type"] == "string_pattern_mismatch":
        message = "a name is letters and digits, joined by single _ or -."
    return f"{'.'.join(place)}: {message}"


def _check_entry(place: str, entry: Entry) -> None:
    """Refuse an unknown learner, a parameter that it does not take, or a switch's bad value."""
    is_slot = isinstance(entry, Slot)
    built_in = LEARNERS if is_slot else META_LEARNERS
    is_own = isinstance(entry.learner, NamedEstimator) or {".", ":"} & set(entry.learner)
    if entry.learner not in built_in and not is_own:
        hint = did_you_mean(entry.learner, built_in)
        raise AutostackError(f"{place}.learner: unknown learner {entry.learner!r}. {hint}")
    try:
        known = _slot_parameters(entry) if is_slot else get_meta_learner(entry.learner).parameters
    except Exception as error:  # importing a user's module can raise anything
        raise AutostackError(f"{place}.learner: cannot use {entry.learner!r}: {error}") from None

    for part in ("start", "ranges"):
        for name, value in getattr(entry, part).items():
            if name not in known and "kwargs" not in known:
                hint = did_you_mean(name, known) if known else "It has none."
                raise AutostackError(f"{place}.{part}.{name}: unknown parameter. {hint}")
            if is_slot:
                _check_switch(f"{place}.{part}.{name}", switch_named(entry.learner, name), value)
    if isinstance(entry, Slot) and entry.reads_frame and not is_own:
        raise AutostackError(f"{place}: the encoding 'frame' is only for your own estimators.")


def _check_switch(place: str, switch: str | None, value: Any) -> None:
    if switch not in SWITCH_CHOICES:
        return
    choices = SWITCH_CHOICES[switch]
    for choice in value if isinstance(value, list) else [value]:
        if choice not in choices:
            raise AutostackError(f"{place}: not {choice!r}. {did_you_mean(choice, choices)}")


def _slot_parameters(slot: Entry) -> list[str]:
    """List the names that a slot may set, or enough of them to cover those that it does."""
    learner = get_learner(slot.learner)
    names = [*learner.usual_parameters, *SWITCHES, *(SWITCH_PREFIX + one for one in SWITCHES)]
    if learner.usual_parameters and {*slot.start, *slot.ranges} <= set(names):
        return names
    tasks = [task for task in learner.tasks if slot.task in (None, task)]
    own = (name for task in tasks for name in learner.parameter_names(task == "classification"))
    return [*own, *names]
