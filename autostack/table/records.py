"""A fitted encoder and a column's kind as JSON-like data, and back."""

from dataclasses import asdict
from typing import Any, get_args

from autostack.table.columns.kinds import Column
from autostack.table.encoder import ColumnSummary, TableEncoder

_KINDS = {kind.kind: kind for kind in get_args(Column)}


def column_to_data(column: Column) -> dict[str, Any]:
    return {"kind": column.kind, **asdict(column)}


def column_from_data(data: dict[str, Any]) -> Any:
    """A field that the data lacks takes its default."""
    fields = {name: tuple(v) if isinstance(v, list) else v for name, v in data.items()}
    return _KINDS[fields.pop("kind")](**fields)


def encoder_to_data(encoder: TableEncoder) -> dict[str, Any]:
    """Of a column that is left out, this holds the name and the reason only."""
    return {
        "types": encoder.types and {str(name): kind for name, kind in encoder.types.items()},
        "drop": [str(name) for name in encoder.drop],
        "kinds": {name: column_to_data(column) for name, column in encoder.kinds_.items()},
        "columns": [asdict(summary) for summary in encoder.columns_],
        "named": encoder.named_,
    }


def encoder_from_data(data: dict[str, Any]) -> TableEncoder:
    return TableEncoder(data["types"], tuple(data["drop"])).adopt(
        {name: column_from_data(column) for name, column in data["kinds"].items()},
        [ColumnSummary(**summary) for summary in data["columns"]],
        named=data["named"],
    )
