"""Under every switch of a recipe, a monotone column moves only the increasing features."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest

from autostack.features.monotone import MonotoneEncoder
from autostack.features.numbers import SCALINGS
from autostack.features.recipe import Recipe
from autostack.features.rows import CodedRows
from autostack.table.dataset import prepare

SWITCHES = {
    "target_encode": [True],
    "codes": [True],
    "all_levels": [True],
    "top_columns": [3],
    "crosses": [6],
    "pairs": [3],
    "pair_bins": [4],
    "splines": [3],
    "projections": [2],
    "scaling": SCALINGS,
    "words": [5],
    "word_scores": [False],
    "topics": [0],
}
CASES = [{name: value} for name, values in SWITCHES.items() for value in values]
CASES.append({name: values[-1] for name, values in SWITCHES.items() if name != "top_columns"})


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    shop = rng.integers(80, size=600)
    words = [first + second for first in "abcdef" for second in ("ox", "um", "ik", "ra")]
    X = pd.DataFrame(
        {
            "debt": rng.lognormal(size=600),
            "income": np.where(rng.random(600) < 0.1, np.nan, rng.normal(50, 9, 600)),
            "claims": rng.poisson(0.15, 600),
            "fines": rng.poisson(0.15, 600),
            "shop": shop,
            "colour": rng.choice(["red", "green", "blue"], 600),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=600), "D"),
            "note": [" ".join(rng.choice(words, 7)) for _ in shop],
        }
    )
    return X, X["debt"] + 3 * rng.normal(size=80)[shop] + (X["colour"] == "red")


def test_every_switch_that_makes_columns_is_tried_here():
    others = {field.name for field in fields(Recipe)} - set(SWITCHES)
    assert others == {"encoding", "log_target", "trend"}


@pytest.mark.parametrize("encoding", ["native", "ordinal", "dense"])
@pytest.mark.parametrize("switches", CASES, ids=str)
def test_a_monotone_column_moves_only_the_increasing_features(table, encoding, switches):
    X, y = table
    if "pair_bins" in switches:
        switches = switches | {"pairs": 3}
    data = prepare(X, y, types={"note": "text"}, increasing=["shop"], decreasing=["income"])
    encoder = MonotoneEncoder(Recipe(encoding, **switches))
    trained = encoder.fit_transform(CodedRows(data.X, data.y))
    before = encoder.transform(data.encoder.transform(X))
    assert before.shape == trained.shape
    for moved in X.assign(shop=X["shop"] + 1), X.assign(income=X["income"] - 1):
        after = encoder.transform(data.encoder.transform(moved))
        rises = (after - before)[:, : encoder.n_increasing]
        assert rises.min() == 0 < rises.max()
        np.testing.assert_array_equal(*(one[:, encoder.n_increasing :] for one in (before, after)))


def test_embeddings_are_still_found_beside_a_monotone_column(table):
    X, y = table
    data = prepare(X[["debt", "income", "claims", "fines"]], y, increasing=["debt"])
    embedded = CodedRows(replace(data.X, embedded=(2, 3)), data.y)
    encoded = MonotoneEncoder(Recipe("native", topics=1)).fit_transform(embedded)
    assert encoded.shape[1] == 4  # the embeddings give a topic and a score
    np.testing.assert_allclose(encoded[:, :2], X[["debt", "income"]], rtol=1e-6)
