"""Convert a fitted encoder and the kinds of its columns to JSON-like data, and back."""

from base64 import b64decode, b64encode
from dataclasses import asdict
from typing import Any, get_args

from autostack.table.columns.kinds import Column
from autostack.table.encoder import ColumnSummary, TableEncoder
from autostack.table.preprocessor import Step
from autostack.table.user_code import UserCode

_KINDS = {kind.kind: kind for kind in get_args(Column)}


def column_to_data(column: Column) -> dict[str, Any]:
    """Return the fields of a column's kind, with the name of that kind."""
    return {"kind": column.kind, **asdict(column)}


def column_from_data(data: dict[str, Any]) -> Any:
    """Rebuild a column's kind. A field that the data lacks takes its default."""
    fields = {name: tuple(v) if isinstance(v, list) else v for name, v in data.items()}
    return _KINDS[fields.pop("kind")](**fields)


def encoder_to_data(encoder: TableEncoder) -> dict[str, Any]:
    """Return a fitted encoder as data, with only the name and the reason for an unused column."""
    return {
        "types": encoder.types and {str(name): kind for name, kind in encoder.types.items()},
        "drop": [str(name) for name in encoder.drop],
        "monotonic": encoder.monotonic,
        "reversible": encoder.reversible,
        "step": None if encoder.step_ is None else _step_to_data(encoder.step_),
        "kinds": {name: column_to_data(column) for name, column in encoder.kinds_.items()},
        "columns": [asdict(summary) for summary in encoder.columns_],
        "named": encoder.named_,
    }


def encoder_from_data(data: dict[str, Any]) -> TableEncoder:
    """Rebuild the fitted encoder that `encoder_to_data` was given."""
    encoder = TableEncoder(
        data["types"], tuple(data["drop"]), data.get("monotonic"), data.get("reversible", False)
    )
    if data.get("step"):
        encoder.step = encoder.step_ = _step_from_data(data["step"])
    return encoder.adopt(
        {name: column_from_data(column) for name, column in data["kinds"].items()},
        [ColumnSummary(**summary) for summary in data["columns"]],
        named=data["named"],
    )


def _step_to_data(step: Step) -> dict[str, Any]:
    """Return a fitted step as data, in which the user's code stays pickled."""
    codes = step.code, step.fitted_
    return {
        "reader": encoder_to_data(step.reader_),
        "codes": [(code.name, b64encode(code.pickled).decode(), code.modules) for code in codes],
    }


def _step_from_data(data: dict[str, Any]) -> Step:
    """Rebuild the step that `_step_to_data` was given, and run none of its code."""
    given, fitted = (
        UserCode(name, b64decode(pickled), tuple(modules))
        for name, pickled, modules in data["codes"]
    )
    step = Step(given, encoder_from_data(data["reader"]))
    step.reader_, step.fitted_ = step.reader, fitted
    return step
