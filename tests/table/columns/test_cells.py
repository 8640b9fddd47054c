"""Polars' own types are read like their counterparts in pandas."""

from pathlib import PurePosixPath

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from autostack import AutoStackRegressor
from autostack.errors import AutostackError
from autostack.table.encoder import TableEncoder
from autostack.validation.rows import count_rows


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([["red"], ["red", "big"], None], pl.List(pl.String)),
        ([["red"], ["red", "big"], None], pl.List(pl.Categorical)),
        ([["a", "b"], ["c", "d"]], pl.Array(pl.String, 2)),
        ([{"k": "x"}, {"k": "y"}], pl.Struct({"k": pl.String})),
        ([1, 2, None], pl.Int128),
        ([10**30, 10**30 + 1], pl.UInt128),
        ([PurePosixPath("a"), PurePosixPath("b")], pl.Object),
        ([b"a", b"b", None], pl.Binary),
        (["a", "b", None], pl.Enum(["b", "a"])),
    ],
    ids=str,
)
def test_a_polars_column_is_read_as_in_pandas(values, dtype):
    frame = pl.DataFrame({"a": pl.Series(values, dtype=dtype)})
    expected = TableEncoder().fit(pd.DataFrame({"a": values}))
    assert TableEncoder().fit(frame).columns_ == expected.columns_
    assert_array_equal(expected.transform(frame), expected.transform({"a": values}))


@pytest.mark.parametrize("use", [TableEncoder().fit, count_rows])
def test_a_lazy_frame_is_refused_by_name(use):
    with pytest.raises(AutostackError, match=r"LazyFrame\. Call collect"):
        use(pl.LazyFrame({"a": [1, 2, 3]}))


def test_a_search_of_such_columns_and_such_a_target_is_stored(tmp_path):
    wide = pl.Series([1, 2, 3] * 20, dtype=pl.Int128)
    X = pl.DataFrame({"wide": wide, "tags": [["red"], ["red", "big"]] * 30})
    store = f"sqlite:///{tmp_path}/mlflow.db"
    model = AutoStackRegressor(include=["linear"], trials=1, folds=3, n_jobs=1, tracking_uri=store)
    assert model.fit(X, wide).predict(X[:3]) == pytest.approx([1, 2, 3], abs=0.1)
