"""Reading a search space from YAML, and finding its mistakes before anything trains."""

import re
from collections.abc import Collection, Mapping
from importlib.util import find_spec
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
from autostack.learners.own import label
from autostack.model.meta_learners import META_LEARNERS, get_meta_learner
from autostack.space.schema import FORMAT, Entry, Interval, Slot, Space
from autostack.space.selection import select, with_own_learners
from autostack.space.switches import PREFIX, SWITCHES, switch_named
from autostack.stack import StackClassifier
from autostack.table.files.encoding import read_text

SECTIONS = ("slots", "meta_learners")
SWITCH_CHOICES: dict[str, Collection[Any]] = {
    "encoding": get_args(Encoding),
    "scaling": SCALINGS,
    "log_target": (True, False, "auto"),
    "target_encode": (True, False),
    "codes": (True, False),
}


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as the number that people mean, and refuses a key given twice."""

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


def shipped_spaces() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # Inside the package when it is installed, and beside it in a checkout.
    folder = package / "search_spaces"
    folder = folder if folder.is_dir() else package.with_name(folder.name)
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_space(
    source: str | PathLike[str] | Mapping[str, Any],
    include: Collection[str] = (),
    exclude: Collection[str] = (),
    learners: Mapping[str, Any] | None = None,
) -> Space:
    """A shipped space by name, a user's file, or the same as a mapping."""
    if isinstance(source, Mapping):
        space = _parse("space", Path(), dict(source), (), learners)
    else:
        space = _load(_locate(source, Path()), (), learners)
    include, exclude = (
        [names] if isinstance(names, str) else names for names in (include, exclude)
    )
    if not include and not exclude:
        return space
    include = [*include, *(learners or ())] if include else ()
    return select(space, include, exclude, catalogue=load_space("full"))


def _locate(source: str | PathLike[str], folder: Path) -> Path:
    shipped = shipped_spaces()
    if source in shipped:
        return shipped[str(source)]
    if not (path := folder / source).is_file():
        raise AutostackError(
            f"There is no search space {str(source)!r}. {did_you_mean(source, shipped)}"
        )
    return path


def _load(
    path: Path, extending: tuple[Path, ...], learners: Mapping[str, Any] | None = None
) -> Space:
    if path.resolve() in extending:
        raise AutostackError(f"{path}: extends: this space extends itself.")
    return _parse(str(path), path.parent, _read(path), (*extending, path.resolve()), learners)


def _parse(
    place: str,
    folder: Path,
    data: dict[str, Any],
    extending: tuple[Path, ...],
    learners: Mapping[str, Any] | None,
) -> Space:
    if isinstance(version := data.get("format"), int) and version > FORMAT:
        raise AutostackError(f"{place}: format {version} needs a newer release of autostack.")
    if (parent := data.pop("extends", None)) is not None:
        try:
            parent_path = _locate(str(parent), folder)
        except AutostackError as error:
            raise AutostackError(f"{place}: extends: {error}") from None
        base = _load(parent_path, extending).model_dump()
        data = _extend(place, base, data)
    if learners:
        data.setdefault("slots", {})
    for section in SECTIONS:
        if isinstance(entries := data.get(section), dict):
            entries = with_own_learners(entries, learners if section == "slots" else None)
            data[section] = {
                name: {"learner": name, **entry} if isinstance(entry, dict) else entry
                for name, entry in ((name, entry or {}) for name, entry in entries.items())
            }
    try:
        space = Space.model_validate(data)
    except ValidationError as error:
        raise AutostackError(f"{place}: {_first_mistake(error)}") from None
    for section in SECTIONS:
        for name, entry in getattr(space, section).items():
            _check_entry(f"{place}: {section}.{name}", entry)
    if taken := sorted(space.slots.keys() & signature(StackClassifier).parameters):
        raise AutostackError(f"{place}: slots.{taken[0]}: that name is a parameter of the stack.")
    return space


def _read(path: Path) -> dict[str, Any]:
    try:
        data = yaml.load(read_text(path), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise AutostackError(f"{path}: {line}{error.problem}.") from None
    except (yaml.YAMLError, UnicodeError):
        data = None
    if not isinstance(data, dict):
        raise AutostackError(f"{path}: a search space is a YAML mapping with the key 'slots'.")
    return data


def _extend(place: str, base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Entries merge by name, and their start and ranges by parameter. Null removes."""
    merged = base | changes
    for section in SECTIONS:
        if not isinstance(changes.get(section), dict):
            continue
        entries = merged[section] = dict(base[section])
        for name, change in changes[section].items():
            old = entries.get(name)
            if change is None and old is None:
                hint = did_you_mean(name, entries)
                raise AutostackError(f"{place}: {section}.{name}: there is none to remove. {hint}")
            if change is None:
                del entries[name]
            elif (
                old and isinstance(change, dict) and change.get("learner") in (None, old["learner"])
            ):
                entries[name] = old | change | _merged_parameters(old, change)
            else:
                entries[name] = change
    return merged


def _merged_parameters(old: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    merged = {
        part: old[part] | change[part]
        for part in ("start", "ranges")
        if isinstance(change.get(part), dict)
    }
    if "ranges" in merged:
        merged["ranges"] = {k: v for k, v in merged["ranges"].items() if v is not None}
    return merged


def _first_mistake(error: ValidationError) -> str:
    # A misspelt key also makes the right one missing; the misspelling is the cause.
    mistake = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    place = [str(part) for part in mistake["loc"] if not str(part).startswith("[")]
    message = mistake["msg"].removeprefix("Value error, ") + "."
    if mistake["type"] == "extra_forbidden":
        known = {1: [*Space.model_fields, "extends"], 3: list(Slot.model_fields)}
        message = (
            f"unknown key. {did_you_mean(place[-1], known.get(len(place), Interval.model_fields))}"
        )
    elif mistake["type"] == "string_pattern_mismatch":
        message = "a name is letters and digits, joined by single _ or -."
    return f"{'.'.join(place)}: {message}"


def _check_entry(place: str, entry: Entry) -> None:
    is_slot = isinstance(entry, Slot)
    built_in = LEARNERS if is_slot else META_LEARNERS
    if entry.learner not in built_in and not {".", ":", "@"} & set(entry.learner):
        hint = did_you_mean(entry.learner, built_in)
        raise AutostackError(f"{place}.learner: unknown learner {entry.learner!r}. {hint}")
    try:
        known = _slot_parameters(entry) if is_slot else get_meta_learner(entry.learner).parameters
    except Exception as error:  # importing a user's module can raise anything
        raise AutostackError(
            f"{place}.learner: cannot use {label(entry.learner)!r}: {error}"
        ) from None

    for part in ("start", "ranges"):
        for name, value in getattr(entry, part).items():
            if known is not None and name not in known and "kwargs" not in known:
                hint = did_you_mean(name, known) if known else "It has none."
                raise AutostackError(f"{place}.{part}.{name}: unknown parameter. {hint}")
            switch = switch_named(entry.learner, name) if is_slot else None
            if choices := SWITCH_CHOICES.get(switch or ""):
                for choice in value if isinstance(value, list) else [value]:
                    if choice not in choices:
                        hint = did_you_mean(choice, choices)
                        raise AutostackError(f"{place}.{part}.{name}: not {choice!r}. {hint}")


def _slot_parameters(slot: Entry) -> list[str] | None:
    """None for a learner that is not installed, which the search leaves out with a notice."""
    learner = get_learner(slot.learner)
    if learner.requires and not find_spec(learner.requires):
        return None
    tasks = [task for task in learner.tasks if slot.task in (None, task)]
    own = (name for task in tasks for name in learner.parameter_names(task == "classification"))
    return [*own, *SWITCHES, *(PREFIX + switch for switch in SWITCHES)]
