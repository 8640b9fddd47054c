import json

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from autostack.table.dataset import prepare
from autostack.table.records import encoder_from_data, encoder_to_data


def every_kind(plain):
    rows = range(120)
    ranks, trades = (
        ["junior", "senior", "chief", "deputy"],
        ["tax", "fire", "park", "road", "law", "art", "bus", "IT"],
    )
    return plain.assign(
        price=[f"${row * 7 % 50}k" if row % 9 else "ask" for row in rows],
        paid=[row % 3 == 0 for row in rows],
        day=[f"{row % 28 + 1}/03/{row % 25 + 70}" for row in rows],
        lap=[f"1:{row % 50:02}:00" for row in rows],
        job=[f"{ranks[row % 4]} {trades[row // 4 % 8]} officer" for row in rows],
        note=[f"parcel {row} came late again" for row in rows],
        ssn=[f"secret-{row % 20}" for row in rows],
    )


def test_an_encoder_comes_back_from_json_and_holds_nothing_of_a_dropped_column(plain):
    table = every_kind(plain)
    data = prepare(table, "y", drop=["ssn"])
    stored = json.dumps(encoder_to_data(data.encoder), allow_nan=False)
    matrix = encoder_from_data(json.loads(stored)).transform(table)
    assert_array_equal(matrix.values, data.X.values)
    assert (matrix.words != data.X.words).nnz == 0
    assert "secret" not in stored


def test_each_column_has_its_own_words_and_pairs_also_for_a_new_level(plain, recwarn):
    table = every_kind(plain)
    encoder = prepare(table, "y").encoder
    matrix = encoder.transform(table[:1].assign(job="acting chief fire officer", note="fire fire"))
    assert encoder.word_sources_ == ("job", "note")
    assert matrix.word_columns == (matrix.names.index("job"), -1)
    halves = matrix.words.indices // (matrix.words.shape[1] // 4)
    assert np.bincount(halves, matrix.words.data).tolist() == [4, 3, 2, 1]


def test_a_sparse_matrix_is_read_like_a_dense_one():
    X, y = sparse.random(60, 8, 0.3, format="coo", random_state=0), np.arange(60) % 2
    data = prepare(X, y)
    assert data.fingerprint == prepare(X.toarray(), y).fingerprint
    assert_array_equal(data.encoder.transform(sparse.csr_array(X)).values, X.toarray())


def test_the_fingerprint_is_that_of_earlier_releases(plain):
    table = every_kind(plain).drop(columns=["price", "day", "u", "v"]).assign(y=np.arange(120) % 7)
    assert prepare(table, "y").fingerprint.startswith("f1a549447cdc3a84")
