"""Convert a fitted encoder and the kinds of its columns to JSON-like data, and back."""

from dataclasses import asdict
from typing import Any, get_args

from autostack.table.columns.kinds import Column
from autostack.table.encoder import ColumnSummary, TableEncoder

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
        "kinds": {name: column_to_data(column) for name, column in encoder.kinds_.items()},
        "columns": [asdict(summary) for summary in encoder.columns_],
        "named": encoder.named_,
    }


def encoder_from_data(data: dict[str, Any]) -> TableEncoder:
    """Rebuild the fitted encoder that `encoder_to_data` was given."""
    return TableEncoder(data["types"], tuple(data["drop"]), data.get("monotonic")).adopt(
        {name: column_from_data(column) for name, column in data["kinds"].items()},
        [ColumnSummary(**summary) for summary in data["columns"]],
        named=data["named"],
    )
