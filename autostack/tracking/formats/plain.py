"""Records as plain data, and plain data in files that open without pickle."""

import json
from collections.abc import Container
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autostack.tracking.store.layout import to_json


def to_data(value: Any, without: Container[str] = ()) -> Any:
    """Dataclasses as dicts, with their arrays uncopied.

    A record's fields are thus its format: a new one needs a default, and a renamed one a
    migration. A field is left out if its metadata has `stored: False`.
    """
    if is_dataclass(value):
        stored = [f.name for f in fields(value) if f.init and f.metadata.get("stored", True)]
        return {name: to_data(getattr(value, name)) for name in stored if name not in without}
    return [to_data(item) for item in value] if isinstance(value, list | tuple) else value


def write_json(value: object, path: Path) -> None:
    path.write_text(to_json(value, indent=2), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_arrays(data: dict[str, Any], path: Path) -> None:
    """An .npz file: each array under its path, such as data/X/values, and the rest as `facts`."""
    arrays: dict[str, Any] = {}

    def without_arrays(part: dict[str, Any], prefix: str) -> dict[str, Any]:
        rest = {}
        for key, value in part.items():
            if isinstance(value, dict):
                rest[key] = without_arrays(value, f"{prefix}{key}/")
            elif not isinstance(value, np.ndarray):
                rest[key] = value
            elif value.dtype == object:  # labels, which NumPy would pickle
                arrays[prefix + key] = json.dumps(value.tolist(), default=str).encode()
            else:
                arrays[prefix + key] = value
        return rest

    facts = to_json(without_arrays(data, "")).encode()
    np.savez(path, facts=facts, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    with np.load(path) as stored:
        data = json.loads(stored["facts"].item())
        for key in set(stored.files) - {"facts"}:
            *parents, name = key.split("/")
            part, array = data, stored[key]
            for parent in parents:
                part = part[parent]
            part[name] = array if array.ndim else np.array(json.loads(array.item()), dtype=object)
    return data
