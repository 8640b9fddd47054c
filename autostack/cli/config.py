"""Read a command's options from the YAML file that `--config` names.

The file's values become the defaults of the command's own options. So the command line wins, and
each value is converted and checked as if it had been typed. YAML's own types are not used, since
they would read the label ``no`` as false, the column ``007`` as 7, and the time ``1:30`` as 90.
"""

import os
import sys
from pathlib import Path
from typing import Any

import typer

from autostack.errors import did_you_mean

PATH_METAVARS = ("DATA", "FILE", "FOLDER")


def read_config(context: typer.Context, file: Path | None) -> None:
    """Make the options in a file the defaults of the command that is being parsed."""
    if file is None:
        return
    options = {key: option for option in context.command.params for key in _keys_of(option)}
    del options["config"]
    folder = file.absolute().parent
    sys.path.append(str(folder))  # the file may name a module beside it
    defaults: dict[str, Any] = {}
    for key, node in _entries(file):
        name = str(key.value).replace("_", "-")
        place = f"{file}, line {key.start_mark.line + 1}"
        if name not in options:
            hint = did_you_mean(name, options)
            raise _refusal(f"{place}: there is no option {key.value!r}. {hint}")
        option = options[name]
        if option.name in defaults:
            raise _refusal(f"{place}: {name} is given twice.")
        try:
            defaults[option.name] = _value(context, option, name, node, folder)
        except typer.BadParameter as error:
            raise _refusal(f"{place}: {name}: {error.message}") from None
    context.default_map = defaults


def _keys_of(option: Any) -> list[str]:
    """List an option's names in a file. A flag may have two, such as promote and no-promote."""
    return [flag.removeprefix("--").lower() for flag in (*option.opts, *option.secondary_opts)]


def _entries(file: Path) -> list[tuple[Any, Any]]:
    """Parse a file into the YAML nodes of its keys and values, whose scalars are still text."""
    import yaml

    try:
        root = yaml.compose(file.read_bytes(), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _refusal(f"{file}, line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise _refusal(f"{file} is not YAML text in UTF-8.") from None
    if root is None:
        return []
    if not isinstance(root, yaml.MappingNode) or any(key.id != "scalar" for key, _ in root.value):
        raise _refusal(f"{file} must have a line for each option, such as `target: churn`.")
    return root.value


def _value(context: typer.Context, option: Any, name: str, node: Any, folder: Path) -> Any:
    """Turn a node into what the command line would give the option, and check that."""
    if node.tag.endswith(":null"):
        return None
    value: Any
    if getattr(option, "multiple", False):
        value = _texts(node)
    elif "," in (option.metavar or ""):  # such as the levels of --quantiles
        value = ",".join(_texts(node))
    else:
        value = _text(node)

    if option.metavar in PATH_METAVARS:  # not checked yet, as the command line may name another
        return str(folder / os.path.expanduser(value))
    if name == "tracking-uri" and ":" not in value:
        return str(folder / os.path.expanduser(value))
    if name == "preprocessor" and os.path.dirname(value):
        return str(folder / os.path.expanduser(value))
    if name == "space" and os.path.isfile(folder / os.path.expanduser(value)):
        return str(folder / os.path.expanduser(value))
    converted = option.process_value(context, value)
    return not converted if f"--{name}" in option.secondary_opts else value


def _texts(node: Any) -> list[str]:
    """Read a list, one value as a list of one, or a mapping as a list of KEY=VALUE."""
    if node.id == "sequence":
        return [_text(item) for item in node.value]
    if node.id == "scalar":
        return [node.value]
    pairs = {_text(key): _text(value) for key, value in node.value}
    if len(pairs) < len(node.value):
        raise typer.BadParameter("one of its keys is given twice.")
    return [f"{key}={value}" for key, value in pairs.items()]


def _text(node: Any) -> str:
    if node.id != "scalar":
        found = "list" if node.id == "sequence" else "mapping"
        raise typer.BadParameter(f"expected one value, not a {found}. Put text in quotes.")
    return node.value


def _refusal(message: str) -> typer.BadParameter:
    return typer.BadParameter(message, param_hint="'--config'")
