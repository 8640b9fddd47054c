"""A Parquet file, or a folder of them as Spark writes it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.names import check_distinct

_CHUNK_BYTES = 100_000_000


class ParquetTable:
    """With `whole`, what it unpacks to has to fit the size limits."""

    def __init__(self, path: Path, *, whole: bool) -> None:
        path.stat()  # for the usual message if it is absent
        self._whole = whole
        plain = _open(path, set())
        self._schema = plain.schema
        self.names = [name for name in plain.schema.names if not name.startswith("__index_level_")]
        if not self.names:
            raise AutostackError(f"{path} holds no table.")
        limits.check_width(len(self.names))
        check_distinct(self.names)
        files = [fragment.metadata for fragment in plain.get_fragments()]
        groups = [file.row_group(at) for file in files for at in range(file.num_row_groups)]
        if whole:
            cells = sum(group.num_rows for group in groups) * len(self.names)
            limits.check_size(unpacked_bytes=sum(g.total_byte_size for g in groups), cells=cells)
        # Text stays packed as a dictionary until its size is known.
        texts = {field.name for field in plain.schema if _is_bytes(field.type)}
        for group in groups if texts else ():
            columns = map(group.column, range(group.num_columns))
            texts -= {column.path_in_schema for column in columns if not column.has_dictionary_page}
        self._dataset = _open(path, texts)

    def chunks(self, rows: int) -> Iterator[pa.Table]:
        empty = self._schema.empty_table().select(self.names)
        total, any_rows = 0, False
        for batch in self._dataset.to_batches(self.names, batch_size=rows, use_threads=False):
            size = sum(map(_unpacked_size, batch.columns))
            if self._whole:
                limits.check_size(unpacked_bytes=(total := total + size))
            step = max(1, len(batch) // (1 + size // _CHUNK_BYTES))
            for start in range(0, len(batch), step):
                any_rows = True
                yield _portable(pa.table(batch.slice(start, step)).cast(empty.schema))
        if not any_rows:
            yield _portable(empty)


def _open(path: Path, packed: set[str]) -> ds.Dataset:
    # In nanoseconds, Spark's 9999-12-31 would wrap around.
    options = ds.ParquetReadOptions(dictionary_columns=packed, coerce_int96_timestamp_unit="us")
    return ds.dataset(path, format=ds.ParquetFileFormat(options), partitioning="hive")


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _unpacked_size(cells: pa.Array) -> int:
    if not (pa.types.is_dictionary(cells.type) and _is_bytes(cells.type.value_type)):
        return int(cells.nbytes)
    lengths = pc.binary_length(cells.dictionary).take(cells.indices).fill_null(0)
    return int(np.sum(lengths.to_numpy(), dtype=np.int64))


def _portable(table: pa.Table) -> pa.Table:
    """With the zone that some programs call Z under the name that pandas knows."""
    fields = [
        field.with_type(pa.timestamp(field.type.unit, "UTC"))
        if pa.types.is_timestamp(field.type) and field.type.tz == "Z"
        else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))
