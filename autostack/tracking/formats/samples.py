"""A few raw rows of the table, on which a model is timed and checked, as Parquet."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from autostack.table.columns.cells import Table
from autostack.table.encoder import TableEncoder


def write_sample(sample: Any, encoder: TableEncoder, path: Path) -> None:
    """Without row labels, or any cell that the model does not read."""
    table = Table(sample)
    used = [position for position, name in enumerate(table.names) if name in encoder.kinds_]
    # As the encoder takes them, since Parquet cannot hold all that pandas can.
    columns = {table.names[position]: table.column(position).array for position in used}
    frame = pa.table(columns).to_pandas(integer_object_nulls=True)
    frame.attrs = getattr(sample, "attrs", {})  # how its file was spelled
    with path.open("wb") as file:
        frame.to_parquet(file)


def read_sample(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        return pd.read_parquet(file)
