"""Generated tables, saved in generated spellings, have to come back as they were."""

import csv
import datetime as dt
import io
import pickle
from dataclasses import dataclass
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import autostack
from autostack.table.dataset import prepare
from autostack.table.encoder import TableEncoder
from autostack.table.reading import read_table

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)

ROWS = 12
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y"]


@dataclass
class Form:
    separator: str
    encoding: str
    line_end: str
    marks: str  # decimal, then thousands if any
    dates: str
    above: str
    padding: str
    quoting: int

    def cell(self, value):
        if pd.isna(value):
            return ""
        if isinstance(value, dt.date):
            return value.strftime(self.dates)
        if isinstance(value, bool | str):
            return str(value)
        return f"{value:,}".translate({ord("."): self.marks[0], ord(","): self.marks[1:]})

    def save(self, frame, path):
        text = io.StringIO()
        text.write(self.above.format(self.separator).replace("\n", self.line_end))
        writer = csv.writer(
            text, delimiter=self.separator, lineterminator=self.line_end, quoting=self.quoting
        )
        for row in [list(frame), *frame.astype(object).to_numpy()]:
            writer.writerow(self.padding + self.cell(value) + self.padding for value in row)
        path.write_bytes(text.getvalue().encode(self.encoding))
        return path


forms = st.builds(
    Form,
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    marks=st.sampled_from([".", ",", ".,", ",.", ",\N{NO-BREAK SPACE}", ".'"]),
    dates=st.sampled_from(DATE_FORMATS),
    above=st.sampled_from(["", "\n", "Export, März\n\n", "sep={0}\n", "Title{0}{0}{0}{0}{0}\n"]),
    padding=st.sampled_from(["", " "]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)


def column(elements, *fixed):
    """Generated cells, then fixed ones that keep the column from being constant or ambiguous."""
    size = ROWS - len(fixed)
    return st.lists(elements, min_size=size, max_size=size).map(lambda cells: [*cells, *fixed])


tables = st.fixed_dictionaries(
    {
        "größe": column(st.none() | st.integers(-(10**9), 10**9).map(lambda n: n / 1000), 0.5, 1.5),
        "n, total": column(st.integers(-(10**7), 10**7), 1, 1, 2),
        "day": column(
            st.none() | st.dates(dt.date(1950, 1, 1), dt.date(2090, 1, 1)),
            dt.date(2024, 1, 31),
            dt.date(2024, 1, 30),
        ),
        "level": column(st.none() | st.text('xé€,;|"', min_size=1, max_size=3), "x", "x", "y"),
        "flag": column(st.booleans(), True, False),
        "y": column(st.sampled_from(["ja", "nö"]), "ja", "nö"),
    }
).map(pd.DataFrame)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


@seeded
@given(tables, forms, forms)
def test_any_spelling_trains_alike_and_predicts_on_any_other(folder, table, trained, later):
    expected = prepare(table, "y")
    data = prepare(read_table(trained.save(table, folder / "old.csv"), columns=["y"]), "y")
    for name in ("größe", "n, total"):
        assert_array_equal(data.X.values[:, data.X.names.index(name)], table[name].astype(float))
    assert data.fingerprint == expected.fingerprint

    encoder = pickle.loads(pickle.dumps(data.encoder))
    new = read_table(later.save(table, folder / "new.csv"), columns=encoder.required_)
    assert_array_equal(encoder.transform(new).values, expected.X.values)
    assert_array_equal(data.encode_target(new["y"])[0], expected.y)


@settings(seeded, max_examples=10)
@given(tables)
def test_parquet_excel_and_pandas_agree_with_the_csv(folder, table):
    table.to_csv(folder / "t.csv", index=False)
    table.to_parquet(folder / "t.parquet")
    table.to_excel(folder / "t.xlsx", index=False)
    frames = [
        read_table(folder / f"t.{kind}", columns=["y"]) for kind in ("csv", "parquet", "xlsx")
    ]
    frames += [table, pd.read_csv(folder / "t.csv")]
    assert len({prepare(frame, "y").fingerprint for frame in frames}) == 1


@seeded
@given(
    st.lists(st.text(st.characters(codec="utf-8"), max_size=8), min_size=1, max_size=6),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_any_text_comes_back(folder, texts, encoding):
    texts = [f"<{text}>" for text in texts]
    pd.DataFrame({"text": texts, "y": 1}).to_csv(
        folder / "t.csv", index=False, encoding=encoding, quoting=csv.QUOTE_NONNUMERIC
    )
    assert read_table(folder / "t.csv", columns=["y"])["text"].tolist() == texts


@seeded
@given(tables, st.lists(st.integers(0, ROWS - 1), max_size=5), st.booleans())
def test_a_rows_encoding_does_not_depend_on_its_batch(table, rows, nullable):
    encoder = TableEncoder().fit(table)
    batch = table.iloc[rows].convert_dtypes() if nullable else table.iloc[rows]
    whole = encoder.transform(table).values
    assert_array_equal(encoder.transform(batch).values, whole[np.array(rows, dtype=int)])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Class .* has only")
@settings(seeded, max_examples=5, phases=[Phase.generate])
@given(tables, forms, st.sampled_from([("ja", "nö"), (True, False), (-1, 10), ("01", "02")]))
def test_fit_log_load_and_predict(folder, table, form, labels):
    X, y = table.drop(columns="y"), pd.Series(labels * (ROWS // 2), name="y")
    store = {"tracking_uri": f"sqlite:///{mkdtemp(dir=folder)}/mlflow.db"}
    searched = autostack.AutoStackClassifier(trials=2, n_jobs=1, **store).fit(X, y, name="made")
    loaded = autostack.load_best(**store)
    assert loaded.classes_.tolist() == sorted(labels)
    assert type(loaded.predict(X).tolist()[0]) is type(labels[0])
    for later in (
        X,
        X.convert_dtypes(),
        read_table(form.save(X, folder / "new.csv"), columns=[*X]),
    ):
        assert_array_equal(loaded.predict_proba(later), searched.predict_proba(X))
