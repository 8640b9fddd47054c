import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor
from sklearn.metrics import make_scorer
from stores import customers, snapshot

from autostack import workflows
from autostack.errors import AutostackError
from autostack.settings import Settings
from autostack.table.encoder import TableEncoder
from autostack.tracking import (
    load_best,
    load_meta_features,
    load_search,
)
from autostack.tracking.formats import read_arrays, read_sample, write_arrays, write_sample

SPACE = {"slots": {"linear": {}, "knn": {}}}


def search(X, y, name, **settings):
    settings = Settings(trials=3, folds=3, **{"space": SPACE} | settings)
    return workflows.search(X, y, settings, name=name, executor=InlineExecutor()).logged


def stored_text(store):
    """The bytes of every file, and the cells of those that are compressed."""
    frames = [pd.read_parquet(io.BytesIO(f.read_bytes())) for f in store.rglob("*.parquet")]
    cells = [frame.to_csv().encode() for frame in frames]
    return b"".join([*snapshot(store).values(), *cells])


def test_arrays_and_labels_come_back_as_they_were(tmp_path):
    days = np.array(["2024-01-31"], "datetime64[D]")
    data = {"a": {"labels": np.array(["é", 7], object), "days": days, "none": None}, "n": np.nan}
    write_arrays(data, tmp_path / "data.npz")
    np.testing.assert_equal(read_arrays(tmp_path / "data.npz"), data)


def test_a_sample_of_any_cells_encodes_as_it_did(tmp_path):
    X = pd.DataFrame(
        {
            0: pd.array([1, None, 2**60 + 1, 4], "Int64"),
            "mixed": [1, "a", 2.5, None],
            "band": pd.cut([1, 2, 3, 4], 2),
            "month": pd.period_range("2024-01", periods=4, freq="M"),
        }
    )
    encoder = TableEncoder().fit(X)
    write_sample(X, encoder, tmp_path / "sample")
    np.testing.assert_array_equal(
        encoder.transform(read_sample(tmp_path / "sample")), encoder.transform(X)
    )


def test_a_problem_comes_back_as_it_was(logged, recording):
    stored, problem = load_search(), recording.setup.problem
    again = stored.setup.problem
    assert replace(stored.setup, problem=problem, policy=recording.setup.policy) == recording.setup
    assert (again.metric, again.plan.fingerprint) == (problem.metric, problem.plan.fingerprint)
    np.testing.assert_array_equal(again.data.X.values, problem.data.X.values)
    np.testing.assert_array_equal(again.data.encoder.transform(customers()[0]), problem.data.X)
    np.testing.assert_array_equal(stored.predictions(), recording.result.predictions)
    assert stored.shares == recording.result.shares
    assert len(stored.study().trials) == len(recording.result.trials)


def test_a_scorer_is_stored_but_not_run_by_reading(store):
    logged = search(*customers(), "churn", metric=make_scorer(lambda y, p: np.mean(y == p)))
    assert [file.name for file in store.rglob("*.pkl")].count("scorer.pkl") == 1
    assert callable(load_search().metric.scorer)

    next(store.rglob("scorer.pkl")).write_bytes(b"csys\nexit\n)R.")
    assert load_search().metric.greater_is_better
    assert len(load_meta_features(logged.run_id, nested=True))


def test_a_dropped_column_is_stored_nowhere(store):
    X, y = customers()
    X["ssn"] = [f"secret-{number % 40}" for number in range(len(X))]
    search(X, y, "churn", drop=["ssn"])
    assert b"basic" in stored_text(store)
    assert b"secret-" not in stored_text(store)


def test_a_search_with_no_name_stores_its_trials_and_no_table(store):
    X, y = customers()
    X.index = y.index = [f"patient-{number}" for number in range(len(X))]
    logged = search(X, y, None, space={"slots": {"knn": {"ranges": {"n_neighbors": [3, 5, 9]}}}})
    spend = X["spend [€]"].iloc[0]
    for trace in (b"patient-", b"basic", spend.tobytes()):
        assert trace not in stored_text(store)
    assert load_search(run_id=logged.run_id).trials
    assert len(load_meta_features(logged.run_id)) == len(X)
    with pytest.raises(AutostackError, match="its table was not stored"):
        load_meta_features(logged.run_id, nested=True)
    with pytest.raises(AutostackError, match=r"holds training rows.*name="):
        load_best(run_id=logged.run_id)

    logged = search(X, y, None, space={"slots": {"linear": {}}})
    assert len(load_best(run_id=logged.run_id).predict(X)) == len(X)
    assert b"patient-" not in stored_text(store)


def test_a_damaged_file_is_named(logged, project):
    file = next(project.rglob("problem.npz"))
    file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(AutostackError, match=r"damaged: its problem\.npz"):
        load_meta_features(logged.run_id)
