"""A `y` of several columns, in Python."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from inline import InlineExecutor

from autostack import AutoStackClassifier, AutostackError, AutoStackRegressor, workflows
from autostack.model.service.drift import DriftWarning
from autostack.nesting.problem import pose_problem
from autostack.nesting.shared_folds import share_folds
from autostack.search.records import Listener
from autostack.settings import Settings
from autostack.table.dataset import prepare
from autostack.table.encoder import TableEncoder
from autostack.table.multi_target import split_targets

pytestmark = pytest.mark.filterwarnings("ignore::autostack.estimators.SearchWarning")
QUICK = {"trials": 1, "folds": 3, "include": ["linear"], "space": "fast", "tracking": False}


@pytest.fixture(autouse=True)
def inline(monkeypatch):
    monkeypatch.setattr("autostack.workflows.session.open_executor", lambda _: InlineExecutor())


def table(n_rows=120):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    noisy = X + rng.normal(scale=0.5, size=X.shape)
    return X, pd.DataFrame({"up": noisy["a"], "down": -noisy["b"]})


def test_tags_are_predicted_as_by_a_multi_output_classifier(monkeypatch):
    X, Y = table()
    tags = (Y > 0).to_numpy().astype(int)
    search = AutoStackClassifier(**QUICK).fit(X, tags)
    model = pickle.loads(pickle.dumps(search.model_))
    reads, read = [], TableEncoder.read_cells
    monkeypatch.setattr(TableEncoder, "read_cells", lambda *args: reads.append(1) or read(*args))

    predicted = model.predict(X)
    assert len(reads) == 1
    assert predicted.dtype == tags.dtype
    assert (predicted == tags).mean(axis=0).min() > 0.75
    assert [each.shape for each in search.predict_proba(X)] == [(120, 2), (120, 2)]
    assert [list(each) for each in search.classes_] == [[0, 1], [0, 1]]
    assert search.score(X, tags) == (predicted == tags).all(axis=1).mean()
    assert list(search.estimate_) == list(search.evaluate(X, tags)) == ["y0", "y1"]


def test_a_target_is_never_a_feature_and_may_lack_rows():
    X, Y = table()
    Y["twin"] = Y["up"].mask(np.arange(120) < 40)
    search = AutoStackRegressor(**QUICK).fit(X.join(Y), Y)
    assert search.model_.required_columns_ == ["a", "b", "c"]
    assert search.estimate_["twin"] > 0.3
    scored = {name: (~np.isnan(each)).sum() for name, each in search.oof_predictions_.items()}
    assert scored == {"up": 120, "down": 120, "twin": 80}
    with pytest.warns(DriftWarning) as caught:
        assert search.predict(X.assign(a=X["a"] + 9)).shape == (120, 3)
    [message] = [str(warning.message) for warning in caught]
    assert (message.count("Column 'a'"), message.count("Target 'up'")) == (1, 1)


def test_the_columns_of_any_table_keep_their_names():
    X, Y = table()
    for given in (Y, pa.table(Y)):
        assert [column.name for column in split_targets(X, given)[1].values()] == ["up", "down"]


def test_one_column_is_one_target():
    X, Y = table()
    assert split_targets(X.join(Y), ["up"])[1] == "up"
    assert not isinstance(split_targets(X, Y[["up"]])[1], dict)
    labels = ["a", "b", "c"]  # of three rows, though the columns have these names too
    assert split_targets(X[:3], labels)[1] is labels
    with pytest.raises(AutostackError, match="no column 'dwon'"):
        split_targets(X.join(Y), ["up", "dwon"])


def test_shared_folds_spread_a_rare_tag_and_keep_groups_and_the_holdout():
    X, Y = table(300)
    rare = (np.arange(300) % 30 == 0).astype(int)
    targets = [Y["up"].mask(np.arange(300) > 250), rare]
    groups = np.arange(300) // 2
    problems = [pose_problem(prepare(X, y, groups=groups), folds=5) for y in targets]
    number, tag = share_folds(problems, None)
    assert (number.plan.fold == tag.plan.fold[:251]).all()
    assert np.bincount(tag.plan.fold[rare == 1]).tolist() == [2] * 5
    assert (tag.plan.fold[::2] == tag.plan.fold[1::2]).all()

    problems = [pose_problem(prepare(X, y), holdout=0.2, max_rows=100) for y in targets]
    number, tag = share_folds(problems, 0.2)
    assert (number.held_out == tag.held_out[:251]).all()
    assert tag.held_out.sum() == 60
    assert (tag.plan.fold >= 0).sum() == 100
    assert (tag.plan.fold[tag.held_out] < 0).all()


def test_the_limit_and_the_caps_are_shared():
    setups, listener = [], Listener()
    listener.started = lambda setup, _: setups.append(setup)
    settings = Settings(time=6_000, trials=1, max_size=8_000_000, space="fast", include=["linear"])
    workflows.search(*table(), settings, tracking=False, listeners=[listener])
    # The second target gets the time that the first has left.
    assert [round(setup.seconds, -3) for setup in setups] == [3_000, 6_000]
    assert [setup.options.max_size for setup in setups] == [4_000_000] * 2
