"""Read a Parquet file, or a folder of them as Spark, Dask and Arrow write it."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.names import check_distinct

_CHUNK_BYTES = 100_000_000
_NAMELESS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_BYTES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
# The files of such a table include those that were replaced or deleted. Only its log says which.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


class ParquetTable:
    """The rows of every Parquet file under `path`, with the columns that any of them has.

    A folder named like `year=2024` gives its files a column, unless they have one of that name.
    With `whole`, what the table unpacks to has to fit the size limits.
    """

    def __init__(self, path: Path, *, whole: bool) -> None:
        self._whole = whole
        self._partitions = {file: _partition(file, path) for file in _data_files(path)}
        schemas, n_rows, n_bytes = [pa.schema([])], 0, 0
        for name in self._partitions:
            with _open(name) as file:
                check_distinct(file.schema_arrow.names)
                schemas.append(file.schema_arrow)
                n_rows += file.metadata.num_rows
                n_bytes += sum(group.total_byte_size for group in _row_groups(file))
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        fields = [_portable(field) for field in stored if not _NAMELESS_INDEX.fullmatch(field.name)]
        partitions = self._partitions.values()
        for key in dict.fromkeys(chain.from_iterable(partitions)):
            if key not in stored.names:
                texts = pa.array([values.get(key) for values in partitions], "string")
                fields.append(pa.field(key, pa.int64() if are_integers(texts) else pa.string()))
        self._schema = pa.schema(fields)
        self.names = self._schema.names
        if not self.names:
            raise AutostackError(f"{path} holds no table.")
        limits.check_width(len(self.names))
        if whole:
            limits.check_size(unpacked_bytes=n_bytes, cells=n_rows * len(self.names))

    def chunks(self, rows: int) -> Iterator[pa.Table]:
        """Yield the data, in at least one table of up to `rows` rows."""
        n_rows = n_bytes = 0
        for name, partition in self._partitions.items():
            for batch in _packed_batches(name, rows):
                size = sum(map(_unpacked_size, batch.columns))
                n_rows, n_bytes = n_rows + len(batch), n_bytes + size
                if self._whole:
                    limits.check_size(unpacked_bytes=n_bytes)
                step = max(1, len(batch) // (1 + size // _CHUNK_BYTES))
                for start in range(0, len(batch), step):
                    yield self._completed(batch.slice(start, step), partition)
        if not n_rows:
            yield self._schema.empty_table()

    def _completed(self, batch: pa.RecordBatch, partition: dict[str, str | None]) -> pa.Table:
        """Unpack a file's rows, and add the columns that only its folder or other files have."""
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in self.names:
            if name not in columns:
                columns[name] = pa.repeat(partition.get(name), len(batch))
        return pa.table(columns).select(self.names).cast(self._schema)


def are_integers(cells: pa.Array | pa.ChunkedArray) -> bool:
    """Tell whether every text would be written again as it is, if it were stored as an integer."""
    is_plain = pc.match_substring_regex(cells, r"^(0|-?[1-9]\d{0,17})$")
    return bool(pc.all(is_plain, min_count=0).as_py())


def _data_files(path: Path) -> list[Path]:
    """List the files of a table, without those such as _SUCCESS that its writer keeps with them."""
    if not path.is_dir():
        return [path]
    files = []
    for file in sorted(path.rglob("*"), key=str):
        parts = file.relative_to(path).parts
        if file.is_file() and not any(part[0] in "_." and "=" not in part for part in parts):
            files.append(file)
    for folder in {parent for file in files for parent in file.absolute().parents}:
        for log, kind in _LOGS.items():
            if next(folder.glob(log), None):
                raise AutostackError(
                    f"{folder} is a table of {kind}, whose files also hold rows that were deleted "
                    "or replaced. Export its current rows to plain Parquet or CSV."
                )
    return files


def _partition(file: Path, root: Path) -> dict[str, str | None]:
    """Return the values that the names of a file's folders give it."""
    folders = file.parent if file == root else file.parent.relative_to(root)
    values = {}
    for folder in folders.parts:
        key, equals, value = folder.partition("=")
        if key and equals:
            values[unquote(key)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
    return values


def _open(file: Path, packed: set[str] | None = None) -> pq.ParquetFile:
    file.stat()  # for the usual message if it is absent
    # In nanoseconds, Spark's 9999-12-31 would wrap around.
    return pq.ParquetFile(file, read_dictionary=packed, coerce_int96_timestamp_unit="us")


def _row_groups(file: pq.ParquetFile) -> list[pq.RowGroupMetaData]:
    return [file.metadata.row_group(at) for at in range(file.num_row_groups)]


def _packed_batches(name: Path, rows: int) -> Iterator[pa.RecordBatch]:
    """Yield a file's rows with their text as dictionaries, which may unpack to any size."""
    with _open(name) as file:
        texts = {field.name for field in file.schema_arrow if field.type in _BYTES}
        for group in _row_groups(file):
            columns = map(group.column, range(group.num_columns))
            texts -= {column.path_in_schema for column in columns if not column.has_dictionary_page}
    with _open(name, texts) as file:
        yield from file.iter_batches(rows, use_threads=False)


def _unpacked_size(cells: pa.Array) -> int:
    """Count the bytes that a column takes once its dictionary of texts is written out."""
    if not (pa.types.is_dictionary(cells.type) and cells.type.value_type in _BYTES):
        return int(cells.nbytes)
    return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py())


def _portable(field: pa.Field) -> pa.Field:
    """Let a column have missing values, and give the time zone Z the name that pandas knows."""
    if pa.types.is_timestamp(field.type) and field.type.tz == "Z":
        return pa.field(field.name, pa.timestamp(field.type.unit, "UTC"))
    return pa.field(field.name, field.type)
