"""Predictions for a file of any length, a chunk at a time."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autostack.errors import AutostackError
from autostack.table import names
from autostack.table.encoder import CellWarning
from autostack.table.files.output import EXCEL_ROWS, write_table, writer_for
from autostack.table.parsing.spelling import Survey
from autostack.table.reading import TableFile, to_frame

BATCH_ROWS = 20_000  # a model's memory grows with rows times classes times members


def predict_file(
    predict: Callable[[pd.DataFrame], pd.DataFrame],
    source: str | PathLike[str],
    out: str | PathLike[str],
    *,
    columns: Sequence[str],
    id_columns: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    batch_rows: int = BATCH_ROWS,
    progress: Callable[[int, int | None], None] | None = None,
) -> int:
    """Write what `predict` returns for the `columns` of `source` to `out`; return the row count.

    The file is read twice. The first pass checks it and learns how it writes numbers and dates,
    so that no row's reading depends on its chunk. `progress` gets the rows done and the rows in
    all, which are None during the first pass.
    """
    out, report = Path(out).expanduser(), progress or (lambda done, total: None)
    _check_destination(Path(source).expanduser(), out)
    file = TableFile(
        source, columns=[*columns, *id_columns], sheet=sheet, whole=False, encoding=encoding
    )
    features = names.find(columns, file.names)
    ids = list(dict.fromkeys(names.find(id_columns, file.names)))

    survey, total, integer_ids = Survey(), 0, ids if file.untyped else []
    for chunk in file.chunks():
        survey.add_table(chunk)
        total += len(chunk)
        integer_ids = [name for name in integer_ids if _are_integers(chunk[name])]
        if total > EXCEL_ROWS and out.suffix.lower() == ".xlsx":
            raise AutostackError(f"A sheet holds only {EXCEL_ROWS:,} rows. Write CSV or Parquet.")
        report(0, None)
    spelling = file.spelling(survey)
    for notice in file.notices:
        warnings.warn(notice.message, stacklevel=2)

    def results() -> Iterator[pa.Table]:
        done = 0
        for chunk in file.chunks():
            for start in range(0, max(1, len(chunk)), batch_rows):
                batch = chunk.slice(start, batch_rows)
                frame = predict(to_frame(batch.select(features), spelling, start=done))
                result = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
                for name in reversed(ids):
                    cells = batch[name].cast(pa.int64()) if name in integer_ids else batch[name]
                    result = _with_ids(result, name, cells)
                yield result.replace_schema_metadata()
                report(done := done + len(batch), total)

    with _cell_warnings_summed():
        write_table(results(), out)
    return total


def _check_destination(source: Path, out: Path) -> None:
    if out.exists() and source.exists() and out.samefile(source):
        raise AutostackError(f"{out} is the input file. Choose another name for the output.")
    if out.is_dir():
        raise AutostackError(f"{out} is a folder. Give the name of a file.")
    writer_for(out)
    if not out.parent.is_dir():
        raise AutostackError(f"Cannot write {out}: there is no folder {out.parent}.")


def _are_integers(cells: pa.ChunkedArray) -> bool:
    """Whether every cell would be written again as it is, if it were stored as an integer."""
    plain = pc.match_substring_regex(cells, r"^(0|-?[1-9]\d{0,17})$")
    return bool(pc.all(plain, min_count=0).as_py())


def _with_ids(result: pa.Table, name: str, ids: pa.ChunkedArray) -> pa.Table:
    if name in result.column_names:
        raise AutostackError(f"The ID column {name!r} has the name of an output column. Rename it.")
    return result.add_column(0, name, ids)


@contextmanager
def _cell_warnings_summed() -> Iterator[None]:
    """Give one warning of each kind for the whole file, instead of one for each chunk."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CellWarning)
        yield
    counts: dict[type[CellWarning], Counter[str]] = defaultdict(Counter)
    for record in caught:
        if isinstance(record.message, CellWarning):
            counts[type(record.message)].update(record.message.counts)
        else:
            warnings.warn(record.message, stacklevel=4)
    for kind, summed in counts.items():
        warnings.warn(kind(summed), stacklevel=4)
