"""The user's step in `prepare`: what it is given, what it may return, and what is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from autostack import AutostackError
from autostack.table.dataset import prepare
from autostack.table.encoder import TableEncoder, UnseenCategoryWarning
from autostack.table.frames import to_frame
from autostack.table.preprocessor import load_preprocessor
from autostack.table.reading import read_table

ROWS = 120


@pytest.fixture
def loans():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "loan_id": [f"L-{number:05}" for number in range(ROWS)],
            "debt": rng.uniform(100, 900, ROWS),
            "income": rng.uniform(1_000, 5_000, ROWS),
            "email": [f"p{row}@{'abc'[row % 3]}.example" for row in range(ROWS)],
            "city": rng.choice(["Oslo", "Lima"], ROWS),
            "hours": 40,
            "bad": rng.integers(0, 2, ROWS),
        }
    )
    table.loc[77, "debt"] = np.nan
    return table


def prepared(table, step, **options):
    return prepare(table, "bad", preprocessor=load_preprocessor(step, seed=0), **options)


def add_ratio(table):
    return table.assign(ratio=table["debt"] / table["income"].clip(lower=1))


def test_a_file_a_frame_and_a_record_give_the_same_frame(tmp_path):
    (tmp_path / "t.csv").write_text(
        'amount,day,open,wait,zip,age\n"1,200.50",31/01/2024,true,1:30,01234,30\n'
        + "".join(f"{n},0{n}/02/2024,false,0:45,09999,{n}1\n" for n in range(1, 8))
        + ",,,,,unknown\n"
    )
    table = read_table(tmp_path / "t.csv")
    encoder = TableEncoder(reversible=True).fit(table)
    frame = to_frame(encoder.transform(table))
    assert frame.iloc[0, :6].tolist() == [
        *(1200.5, pd.Timestamp("2024-01-31"), True, pd.Timedelta(minutes=90), "01234", 30)
    ]
    assert frame.iloc[-1, :6].isna().all() and frame["age (remark)"].iloc[-1] == "unknown"

    record = {"amount": 1200.5, "day": "2024-01-31", "open": True, "wait": "1:30", "zip": 1234}
    alone = to_frame(encoder.transform(record | {"age": 30}))
    pd.testing.assert_frame_equal(alone, frame[:1])
    nulls = to_frame(encoder.transform(dict.fromkeys(table.columns)))
    assert nulls.dtypes.equals(frame.dtypes)


def test_an_imputer_can_fill_a_boolean_beside_a_category():
    table = pd.DataFrame({"member": [True, None, True, False], "city": ["a", "a", None, "b"]})
    frame = to_frame(TableEncoder(reversible=True).fit_transform(table))
    filled = SimpleImputer(strategy="most_frequent").fit_transform(frame)
    assert filled[1:3].tolist() == [[True, "a"], [True, "a"]]


def test_the_step_gets_no_target_weight_or_dropped_column(loans):
    def copy_all(table):
        return table.join(table.add_prefix("seen_"))

    data = prepared(loans.assign(w=loans["income"]), copy_all, weight="w", drop=["city"])
    assert data.encoder.required_ == ["debt", "income", "seen_debt", "seen_income"]
    assert data.encoder.reader.required_ == ["debt", "income"]


def test_an_identifier_or_a_constant_is_required_only_if_the_step_reads_it(loans):
    def domain(table):
        made = table.assign(
            host=table["email"].str.split("@").str[1], pay=table.income / table.hours
        )
        return made.drop(columns=["email", "income"])

    encoder = prepared(loans, domain).encoder
    assert encoder.reader.required_ == ["debt", "income", "email", "city", "hours"]
    row = {"debt": 1, "income": 100, "email": "new@c.example", "city": "Lima", "hours": 20}
    made = dict(zip(encoder.names_, encoder.transform(row).values[0], strict=True))
    assert (made["host"], made["pay"]) == (2, 5)  # and the unseen address raised no warning
    with pytest.warns(UnseenCategoryWarning, match="'host'"):
        encoder.transform(row | {"email": "new@z.example"})


def test_options_name_raw_or_made_columns(loans):
    def step(table):
        band = (table["income"] // 1000).astype(int)
        return table.assign(band=band, branch=table["loan_id"].str[-1], spare=table["debt"] * 2)

    loans["code"] = np.arange(ROWS) % 4
    types = {"band": "category", "code": "category"}
    data = prepared(loans, step, types=types, drop=["spare"], groups="branch")
    kinds = {column.name: column.kind for column in data.encoder.columns_}
    read = [kinds[name] for name in ("band", "code", "spare", "branch")]
    assert read == ["category", "category", "dropped", "group"]
    assert data.groups.max() == 9


def test_an_order_is_the_raw_column_whatever_the_step_does_to_it(loans):
    loans["day"] = pd.date_range("2024-01-01", periods=ROWS)
    data = prepared(loans, lambda table: table.assign(day=table["day"].dt.day_of_week), order="day")
    assert data.order.tolist() == list(range(ROWS))


def test_a_transformer_is_fitted_once_and_may_return_an_array(loans):
    step = make_column_transformer((StandardScaler(), ["income"]), (OneHotEncoder(), ["city"]))
    data = prepared(loans, step)
    assert data.X.values[:, 0].std() == pytest.approx(1)
    encoder = pickle.loads(pickle.dumps(data.encoder))
    assert np.allclose(encoder.transform(loans[5:6]).values, data.X.values[5:6])
    assert len(encoder.transform(loans[:0])) == 0


def test_a_step_that_changes_its_input_does_no_harm(loans):
    def in_place(table):
        table["income"] *= 2
        return table

    before, data = loans.copy(), prepared(loans, in_place)
    assert loans.equals(before)
    assert np.array_equal(data.X.values[:, 1], 2 * data.raw.values[:, 1])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda t: t.assign(debt=t.debt.fillna(t.debt.mean())), "another 'debt' when other rows"),
        (lambda t: t.assign(top=t.income.clip(upper=t.income.quantile(0.99))), "another 'top'"),
        (lambda t: t.assign(before=t.debt.shift()), "another 'before'"),
        (lambda t: t.sort_values("income", ignore_index=True), "when other rows come with it"),
        (pd.get_dummies, "other columns than in training.*fewer rows"),
        (lambda t: t.sort_values("income"), "must keep the rows in their order"),
        (lambda t: t.dropna(), "must keep every row, but made 119 of 120"),
        (lambda t: t.dropna(inplace=True) or t, "must keep every row"),
        (lambda t: None, "must return a pandas DataFrame, not NoneType"),
        (lambda t: t.assign(x=t["bad"]), r"at line \d+.*never sees the target"),
        (TargetEncoder(), "never sees the target"),
        (lambda t: t.assign(bad=1), "makes a column 'bad', which is the target's name"),
        (lambda t: t.assign(x=t.income.str.strip()), "--type COL=text"),
        ("no_such_module:step", "cannot be loaded.*MODULE:NAME"),
        (3, "neither a function nor a transformer"),
    ],
)
def test_a_step_that_could_not_serve_is_refused_in_one_line(loans, step, message):
    with pytest.raises(AutostackError, match=message) as refusal:
        prepared(loans, step)
    assert "\n" not in str(refusal.value)


def test_a_monotone_column_holds_through_the_step_or_is_refused(loans):
    with pytest.raises(AutostackError, match="makes 'ratio' from the monotone column 'debt'"):
        prepared(loans, add_ratio, increasing=["debt"])
    with pytest.raises(AutostackError, match="moves 'ratio' against its direction"):
        prepared(loans, add_ratio, increasing=["debt"], decreasing=["ratio"])
    promise = {"increasing": ["debt", "ratio"], "decreasing": ["income"]}
    with pytest.raises(AutostackError, match="moves 'ratio' against its direction"):
        prepared(loans, lambda table: table.assign(ratio=table.debt / table.income), **promise)
    assert prepared(loans, add_ratio, **promise).X.directions == (1, -1, 0, 1)
