import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.dataset import prepare
from autostack.table.reading import read_table


def test_parquet_from_spark(tmp_path, plain):
    columns = {
        "until": pa.array([dt.datetime(9999, 12, 31), dt.datetime(2020, 1, 1)] * 60),
        "since": pa.array([-719528, 0] * 60, pa.date32()),
        "key": pa.array([Decimal(10**25 + row // 6) for row in range(120)], pa.decimal128(38, 4)),
        "region": ["east"] * 60 + ["west"] * 60,
    }
    table = pa.table({**plain, **columns})
    pq.write_to_dataset(table, tmp_path / "t", ["region"], use_deprecated_int96_timestamps=True)
    (tmp_path / "t" / "_SUCCESS").touch()
    data = prepare(read_table(tmp_path / "t"), "y", groups="key")
    details = {column.name: column.detail for column in data.encoder.columns_}
    assert details["until"] == "2020-01-01 to 9999-12-31"
    assert details["since"] == "0000-01-01 to 1970-01-01"
    assert details["region"] == "2 levels"
    assert len(set(data.groups)) == 20


def test_the_zone_z(tmp_path, plain):
    moments = pa.array(np.arange(120) * 86_400_000, pa.timestamp("ms", "Z"))
    pq.write_table(pa.table({**plain, "at": moments}), tmp_path / "t.parquet")
    assert prepare(read_table(tmp_path / "t.parquet"), "y").X.values[:, 2].tolist() == [*range(120)]


def test_the_limit_counts_what_a_dictionary_unpacks_to(tmp_path, monkeypatch):
    pd.DataFrame({"text": ["x" * 1000] * 5000}).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10**6)
    with pytest.raises(AutostackError, match="over the limit"):
        read_table(tmp_path / "t.parquet")


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["", "t", "t/year=2024"])
def test_a_folder_whose_log_says_which_rows_count_is_refused(tmp_path, log, given):
    write(tmp_path / "t" / "year=2024" / "0.parquet", y=[1])
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).touch()
    with pytest.raises(AutostackError, match="rows that were deleted"):
        read_table(tmp_path / given)
    assert len(read_table(tmp_path / "t" / "year=2024" / "0.parquet")) == 1


@pytest.mark.parametrize("given", ["", "year=2024/0.parquet"])
def test_a_files_own_column_overrules_its_folder(tmp_path, given):
    write(tmp_path / "year=2024" / "0.parquet", year=[2023, 2024])
    assert read_table(tmp_path / given).year.tolist() == [2023, 2024]


def test_parts_may_differ_in_their_columns_and_types(tmp_path):
    write(tmp_path / "0.parquet", a=[1], b=[None], __null_dask_index__=[0])
    write(tmp_path / "1.parquet", late=["new"], b=["text"], a=[2.5], __null_dask_index__=[1])
    frame = read_table(tmp_path).fillna("")
    assert frame.to_dict("list") == {"a": [1, 2.5], "b": ["", "text"], "late": ["", "new"]}


def test_the_values_of_folders_are_numbers_only_if_that_loses_nothing(tmp_path):
    write(tmp_path / "zip=01234" / "n=1" / "town=New%20York" / "0.parquet", y=[1])
    write(tmp_path / "zip=90210" / "n=2" / "town=__HIVE_DEFAULT_PARTITION__" / "0.parquet", y=[2])
    assert read_table(tmp_path).fillna("").to_numpy().tolist() == [
        [1, "01234", 1, "New York"],
        [2, "90210", 2, ""],
    ]
