"""A column is left out as an identifier only where it can be nothing else."""

import uuid

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from autostack.table.dataset import prepare

ROWS = np.arange(120)
SHUFFLED = np.random.default_rng(0).permutation(120)
SPARSE = np.random.default_rng(0).choice(10**6, 120, replace=False)
TAGS = ["drama", "family", "horror", "crime", "music", "war", "sport"]
LISTS = ["|".join(np.compress(number >> np.arange(7) & 1, TAGS)) for number in ROWS + 1]


def named(name_and_values):
    return name_and_values if isinstance(name_and_values, str) else ""


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", SPARSE),
        ("PassengerId", SHUFFLED),
        ("customerID", [f"{number}-VHVEG" for number in SPARSE]),
        ("id_cliente", SPARSE),
        ("userid", SPARSE),
        ("Invoice No.", SPARSE),
        ("RowNumber", ROWS + 1),
        ("patient", SPARSE),
        ("Unnamed: 0", SPARSE % 70),
        ("index_x", ROWS % 60),
        ("index", SHUFFLED),
        ("S.No", ROWS + 1),
        ("#", ROWS + 1),
        ("rownames", [f"car{number}" for number in ROWS]),
        ("a", [str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))) for number in ROWS]),
        ("a", [f"C-{number:04}" for number in ROWS]),
        ("code", [f"C-{number}" for number in ROWS]),
        ("a", [f"jo{number}@example.org" for number in ROWS]),
        ("a", [f"{number:06}" for number in ROWS]),
    ],
    ids=named,
)
def test_an_identifier_is_left_out(plain, saved, name, values):
    data = saved(plain.assign(**{name: values}))
    assert data.encoder.required_ == ["u", "v"]
    assert [notice.column for notice in data.notices if notice.kind == "identifier"] == [name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("yards", ROWS + 18),
        ("lap", ROWS + 1),
        ("wealth_rank", SHUFFLED + 1),
        ("Reynolds number", SPARSE),
        ("atomic number", ROWS + 1),
        ("sales per customer", SPARSE),
        ("paid", SPARSE),
        ("number", SPARSE),
        ("index", SPARSE),
        ("Unnamed: 0", ROWS + 1900),
        ("pipe_id", SPARSE / 100),
        ("store_id", ROWS % 12),
        ("store_id", [f"S-{number % 12:04}" for number in ROWS]),
        ("month", [f"{number % 12 + 1}/{86 + number // 12}" for number in ROWS]),
        ("week", [f"{2022 + number // 52}-W{number % 52 + 1:02}" for number in ROWS]),
        ("season", [f"FY{1900 + number}" for number in ROWS]),
        ("band", [f"{5 * number}-{5 * number + 4}" for number in ROWS]),
        ("tags", LISTS),
        ("genre code", LISTS),
    ],
    ids=named,
)
def test_a_feature_is_kept_whether_or_not_it_repeats(plain, saved, name, values):
    assert name in saved(plain.assign(**{name: values})).encoder.required_


def test_an_identifier_stays_out_of_a_cloned_encoder_and_can_be_kept(plain):
    table = plain.assign(id=ROWS)
    data = prepare(table, "y")
    assert_array_equal(clone(data.encoder).fit_transform(table).values, data.X.values)
    assert "id" in prepare(table, "y", keep=["id"]).encoder.required_
