"""A few raw rows of the table, on which a model is timed and checked, as Parquet."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from autostack.table.encoder import TableEncoder


def write_sample(sample: Any, encoder: TableEncoder, path: Path) -> None:
    """Without row labels, or any cell that the model does not read."""
    if isinstance(sample, pd.DataFrame):
        frame = sample.rename(columns=str)[encoder.required_]
    else:
        used = pd.DataFrame(sample).iloc[:, [summary.used for summary in encoder.columns_]]
        frame = used.set_axis(encoder.required_, axis=1)
    frame = frame.reset_index(drop=True)
    for name in frame:
        try:
            pa.array(frame[name])
        except (pa.ArrowException, OverflowError):  # a Parquet column cannot mix numbers and text
            frame[name] = frame[name].astype("str")
    with path.open("wb") as file:
        frame.to_parquet(file)


def read_sample(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        return pd.read_parquet(file)
