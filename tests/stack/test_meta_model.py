import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from autostack import AutostackError
from autostack.features.passthrough import MAX_LEVELS, PassthroughEncoder
from autostack.stack import DynamicClassifier, NonNegativeClassifier
from autostack.stack.meta_model import MetaModel
from autostack.table.matrix import Matrix
from autostack.validation.rows import Rows


def outputs(n_classes, rows=60):
    return list(np.random.default_rng(0).dirichlet(np.ones(n_classes), size=(2, rows)))


@pytest.mark.parametrize(
    ("classes", "options", "names"),
    [
        ("ny", {}, ["a_y", "b_y"]),
        ("ny", {"drop_proba_col": None}, ["a_n", "a_y", "b_n", "b_y"]),
        ("ny", {"drop_proba_col": None, "use_probas": False}, ["a_y", "b_y"]),
        ("xyz", {"drop_proba_col": "last"}, ["a_x", "a_y", "b_x", "b_y"]),
        ("xyz", {"average_probas": True}, ["average_x", "average_y", "average_z"]),
        ("xyz", {"drop_proba_col": "first", "margins": [1]}, ["a_y", "a_z", "b_x", "b_y", "b_z"]),
    ],
)
def test_every_column_has_its_name(classes, options, names):
    given = outputs(len(classes))
    model = MetaModel(None, "ab", classes, **options).fit_features(None)
    assert model.feature_names == names
    assert model.features(given, None).shape == (60, len(names))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("drop", ["auto", "first", "last", None])
@pytest.mark.parametrize("margins", [(), (0,)])
def test_the_layout_recovers_probabilities_and_passthrough(n_classes, drop, margins):
    proba, X = outputs(n_classes), np.arange(120.0).reshape(60, 2)
    given = list(proba)
    if margins:
        given[0] = np.log(proba[0] / (proba[0][:, ::-1] if n_classes == 2 else 7))
    options = {"drop_proba_col": drop, "passthrough": True, "margins": margins}
    model = MetaModel(None, "ab", range(n_classes), **options).fit_features(X)
    features = model.features(given, X)
    assert_allclose(model.layout.predictions(features), np.stack(proba, axis=1))
    assert_array_equal(model.layout.passthrough(features), X)


def test_labels_are_one_hot():
    given = outputs(3)
    features = MetaModel(None, "ab", "xyz", use_probas=False).member_features(given)
    assert_array_equal(features[:, 3:], given[1] == given[1].max(axis=1, keepdims=True))


def test_decision_values_are_averaged_as_probabilities():
    given = outputs(3)
    model = MetaModel(None, "ab", "xyz", average_probas=True, margins=[1])
    assert_allclose(model.member_features(given), (given[0] + softmax(given[1], axis=1)) / 2)


@pytest.mark.parametrize("learner", [LogisticRegression(), XGBClassifier(n_estimators=5, n_jobs=1)])
@pytest.mark.parametrize("present", [[0, 2], [2]])
def test_a_class_that_the_rows_lack_keeps_its_column(learner, present):
    given, y = outputs(3), np.resize(present, 60)
    model = MetaModel(learner, "ab", "xyz").fit(given, Rows(None, y))
    proba = model.predict_proba(given, None)
    assert_allclose(proba.sum(axis=1), 1)
    assert 0 < proba[:, 1].max() < 1 / len(y)
    assert set(model.predict(given, None)) == set(present)


@pytest.mark.parametrize("learner", [NonNegativeClassifier(), DynamicClassifier()])
def test_sparse_features_stay_sparse(learner):
    given, y = outputs(2), np.arange(60) % 2
    X = sparse.random_array((60, 30), density=0.3, rng=0).tocsr()
    model = MetaModel(learner, "ab", "ny", passthrough=True)
    assert sparse.issparse(model.fit(given, Rows(X, y)).features(given, X))
    proba = model.predict_proba(given, X)
    assert_allclose(proba, model.fit(given, Rows(X.toarray(), y)).predict_proba(given, X.toarray()))


def test_a_transformer_passes_the_features_through():
    given, X = outputs(2), pd.DataFrame({"size": np.arange(60.0)})
    model = MetaModel(None, "ab", "ny", passthrough=StandardScaler()).fit_features(X)
    assert model.feature_names == ["a_y", "b_y", "size"]
    assert model.features(given, X)[:, 2].std() == pytest.approx(1)


def test_passthrough_changes_only_what_needs_it():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 5, 6], dtype="Int64"),
            "town": ["b", "a", None, "b"],
            "day": pd.to_datetime(["2024-01-01", "2024-01-03", None, None], utc=True),
            "empty": np.nan,
        }
    )
    encoder = PassthroughEncoder().fit(frame)
    assert list(encoder.get_feature_names_out()) == [
        "n",
        "town=",
        "town=a",
        "town=b",
        "day",
        "empty",
    ]
    assert_allclose(encoder.transform(frame[:2]), [[1, 0, 0, 1, -1, 0], [5, 0, 1, 0, 1, 0]])
    new = pd.DataFrame({"n": [None], "town": ["new"], "day": [None], "empty": [2]})
    assert_allclose(encoder.transform(new), [[5, 0, 0, 0, 0, 2]])
    with pytest.raises(AutostackError, match="'n'"):
        encoder.transform(new.assign(n="many"))


@pytest.mark.parametrize(
    "X",
    [
        [[1.5, "a"], [2.5, "b"]],
        np.array([[1.5, "a"], [2.5, "b"]], dtype=object),
        pl.DataFrame({"n": [1.5, 2.5], "kind": ["a", "b"]}),
        Matrix(np.array([[1.5, 0], [2.5, 1]]), np.array([0, 2]), ("n", "kind")),
    ],
)
def test_passthrough_reads_any_kind_of_table(X):
    assert_allclose(PassthroughEncoder().fit_transform(X), [[1.5, 1, 0], [2.5, 0, 1]])


def test_a_column_of_ids_does_not_give_a_column_per_row():
    frame = pd.DataFrame({"id": [f"row {n}" for n in range(500)]})
    assert PassthroughEncoder().fit_transform(frame).shape == (500, MAX_LEVELS)
