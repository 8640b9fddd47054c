"""What the encoder says of its outputs is true of their values."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from autostack.features.encoder import Encoder
from autostack.features.numbers import SCALINGS
from autostack.features.recipe import Recipe
from autostack.features.rows import CodedRows
from autostack.table.dataset import prepare

SWITCHES = {
    "target_encode": [True],
    "codes": [True],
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


def fitted(X, y, recipe, takes_sparse=False):
    data = prepare(X, y, types={"note": "text"} if "note" in X else None)
    encoder = Encoder(recipe, takes_sparse)
    encoded = encoder.fit_transform(CodedRows(data.X, data.y, n_classes=data.task.n_classes))
    return data.encoder, encoder, encoded


def test_every_switch_that_makes_columns_is_tried_here():
    others = {field.name for field in fields(Recipe)} - set(SWITCHES)
    assert others == {"encoding", "log_target", "trend"}


@pytest.mark.parametrize("encoding", ["native", "ordinal", "dense"])
@pytest.mark.parametrize("switches", CASES, ids=str)
def test_an_output_follows_only_its_sources_and_keeps_order_if_it_says_so(
    table, encoding, switches
):
    X, y = table
    if "pair_bins" in switches:
        switches = switches | {"pairs": 3}
    reader, encoder, encoded = fitted(X, y, Recipe(encoding, **switches))
    outputs = encoder.describe_outputs(reader)
    assert len(set(encoder.get_feature_names_out(reader))) == len(outputs) == encoded.shape[1]

    before = encoder.transform(reader.transform(X))
    for name in X:
        shuffled = X[name].to_numpy()[::-1]
        after = encoder.transform(reader.transform(X.assign(**{name: shuffled})))
        changed = ~np.isclose(before, after, equal_nan=True).all(axis=0)
        for position, output in enumerate(outputs):
            assert name in output.sources or not changed[position], output.name
            if output.keeps_order and output.sources == {name}:
                rising = X[name].dropna().sort_values().index
                assert (np.diff(before[rising, position]) >= -1e-6).all(), output.name


def test_outputs_have_readable_names(table):
    X, y = table
    reader, encoder, _ = fitted(X[["income", "colour", "day"]], y, Recipe("dense"))
    outputs = {output.name: output for output in encoder.describe_outputs(reader)}
    assert {"income is missing", "colour=red", "day (month)"} < set(outputs)
    assert [name for name in outputs if outputs[name].keeps_order] == ["income", "day (date)"]
    assert outputs["day (month)"].sources == {"day"}


def test_a_cross_names_both_of_its_columns(table):
    X = table[0][["debt", "income", "claims"]]
    reader, encoder, _ = fitted(X, X["debt"] / X["income"], Recipe("native", crosses=2))
    cross = encoder.describe_outputs(reader)[3]
    assert (cross.name, cross.sources) == ("(debt / income)", {"debt", "income"})


def test_classes_and_sparse_words_are_named_too(table):
    X, y = table
    recipe = Recipe("dense", target_encode=True, pairs=2, projections=2, words=1_000)
    reader, encoder, encoded = fitted(X, pd.qcut(y, 3, labels=list("abc")), recipe, True)
    assert sparse.issparse(encoded)
    assert len(set(encoder.get_feature_names_out(reader))) == encoded.shape[1]


def test_embeddings_are_named_by_their_summaries(table):
    data = prepare(table[0][["debt", "claims", "fines"]], table[1])
    data.encoder.embedded_ = (1, 2)
    encoder = Encoder(Recipe("native", topics=1))
    encoder.fit_transform(CodedRows(replace(data.X, embedded=(1, 2)), data.y))
    _, topic, score = encoder.describe_outputs(data.encoder)
    assert (topic.name, score.name) == ("embedding topic", "embedding score")
    assert topic.sources == score.sources == {"claims", "fines"}
