"""Write the options of a search as a file that `autostack search --config` reads."""

import os
import textwrap
from collections.abc import Mapping
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any

import yaml

from autostack.settings import Settings
from autostack.space.loading import shipped_spaces
from autostack.table.user_code import with_folder

HEADING = "# The options of a search. To repeat it: autostack search --config search.yaml\n"
NO_FILE = "# data: not written, as the table and its target were given in Python. Name a file.\n"
RESUMED = "# The search was then extended. To repeat that, --resume the new run, with:\n"
# The options that the command does not name after their field.
KEYS = {"groups": "group", "order": "order-by", "types": "type", "cv": "fold-column"}
# The unit in which each amount is written, and that unit's size.
UNITS = {
    "time": ("s", 1),
    "max_latency": ("ms", 1e-3),
    "max_size": ("MB", 1e6),
    "memory": ("MB", 1e6),
}
LISTS = ("target", "drop", "keep", "include", "exclude", "quantiles", "increasing", "decreasing")
ADDRESSES = ("cluster", "tracking_uri")


def config_text(settings: Settings, **others: Any) -> str:
    """Write the `others`, such as the target, and each setting that is not at its default.

    A comment stands for an option that text cannot hold, and for one that may hold a password.

    >>> print(config_text(Settings(time=90, drop=["on"], metric=len), data="/d.csv", target="y"))
    # The options of a search. To repeat it: autostack search --config search.yaml
    data: /d.csv
    target: y
    drop: ['on']
    # metric: not written, as it was given as a Python builtin_function_or_method.
    time: 90s
    <BLANKLINE>
    """
    given = {name: value for name, value in others.items() if value is not None}
    for name, value in _changed(settings).items():
        given.setdefault(name, value)
    lines = [_line(name, value) for name, value in given.items()]
    if "data" not in given:
        lines.insert(0, NO_FILE)
    return HEADING + "".join(lines)


def resumed_text(earlier: str | None, settings: Settings) -> str | None:
    """Add a resume to a search's file, if it has one.

    It is a comment, since a search that has the whole budget at once makes other trials.
    """
    if earlier is None:
        return None
    given = _changed(replace(settings, time=settings.seconds))
    lines = "".join(_line(name, value) for name, value in given.items())
    return earlier + RESUMED + textwrap.indent(lines, "#   ")


def _changed(settings: Settings) -> dict[str, Any]:
    """Return the settings that are not at their defaults."""
    changed = {}
    for option in fields(Settings):
        value = getattr(settings, option.name)
        if type(value) is not type(option.default) or value != option.default:
            changed[option.name] = value
    return changed


def _line(name: str, value: Any) -> str:
    key, plain = KEYS.get(name, name.replace("_", "-")), _plain(name, value)
    if plain is None:
        return f"# {key}: not written, as it was given as a Python {type(value).__name__}.\n"
    if name in ADDRESSES and {"@", "?"} & set(plain) and not os.path.isabs(plain):
        return f"# {key}: not written, as it may hold a password.\n"
    in_one_line = None if isinstance(plain, list | dict) else False
    return yaml.safe_dump({key: plain}, default_flow_style=in_one_line, allow_unicode=True)


def _plain(name: str, value: Any) -> Any:
    """Convert an option's value to YAML's types, or return None for an array or an object."""
    is_space_file = name == "space" and isinstance(value, str) and value not in shipped_spaces()
    is_store_folder = name == "tracking_uri" and ":" not in str(value)
    if isinstance(value, os.PathLike) or is_space_file or is_store_folder:
        return os.path.abspath(os.path.expanduser(value))
    if name == "preprocessor" and isinstance(value, str):
        return with_folder(value)
    if name in UNITS:
        unit, size = UNITS[name]
        return f"{value / size:.15g}{unit}"
    if isinstance(value, bool) and name != "positive":
        return value
    if isinstance(value, str) or name == "positive":
        return str(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if name in LISTS and isinstance(value, tuple | list):
        return [item if type(item) is float else str(item) for item in value]
    if name == "types" and isinstance(value, Mapping):
        return {str(column): str(kind) for column, kind in value.items()}
    return None
