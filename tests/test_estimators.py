import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import mixed_table

from autostack import AutoStackClassifier, AutostackError, AutoStackRegressor
from autostack.estimators import SearchWarning
from autostack.space.schema import Space
from autostack.workers.inline import InlineExecutor

WEIGHTS_ARE_NOT_COPIES = "copies of a row change the folds, and weights do not"
EXPECTED_FAILURES = {"check_sample_weight_equivalence_on_dense_data": WEIGHTS_ARE_NOT_COPIES}


@pytest.fixture
def in_process(monkeypatch):
    """Hundreds of fits would otherwise each start their workers."""
    monkeypatch.setattr(
        "autostack.workflows.session.open_executor", lambda settings: InlineExecutor()
    )
    monkeypatch.setattr(
        "autostack.workflows.searching.load_space",
        lambda *_: Space(slots={"a": {"learner": "linear"}}),
    )


@pytest.mark.filterwarnings("ignore::autostack.estimators.SearchWarning")
@parametrize_with_checks(
    [kind(trials=1, folds=3, tracking=False) for kind in (AutoStackClassifier, AutoStackRegressor)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
def test_scikit_learn_checks(estimator, check, in_process):
    check(estimator)


def test_two_workers_repeat_a_search_and_write_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = mixed_table("multiclass")
    search = AutoStackClassifier(trials=10, space="fast", folds=3, tracking=False, n_jobs=2)
    first = pickle.loads(pickle.dumps(search.fit(X, y)))
    np.testing.assert_array_equal(first.predict_proba(X), search.fit(X, y).predict_proba(X))
    assert len(first.leaderboard_) == len(first.study_.trials) == 10
    assert first.leaderboard_["score"].iloc[0] == first.selection_score_
    assert first.interval_[0] < first.estimate_ < first.interval_[1]
    assert "lightgbm" in first._repr_html_()
    assert not list(tmp_path.iterdir())


def test_a_scorer_and_named_columns(in_process):
    X, y = mixed_table("binary")
    X = X.assign(day=np.arange(180) // 6, y=y)
    scorer = make_scorer(fbeta_score, beta=2, pos_label="leave")
    search = AutoStackClassifier(trials=2, metric=scorer, tracking=False).fit(X, "y", order="day")
    assert 0.7 < search.estimate_ <= 1
    assert 0 < search.threshold_ < 1
    assert set(search.predict(X.drop(columns=["y", "day"]))) == {"stay", "leave"}


def test_a_leak_is_a_warning(in_process):
    X, y = mixed_table("regression")
    with pytest.warns(SearchWarning, match="copy_of_y"):
        AutoStackRegressor(trials=1, tracking=False).fit(X.assign(copy_of_y=y), y)


@pytest.mark.parametrize(
    "bad", [{"time": "soon"}, {"time": -1}, {"trials": 0}, {"folds": 2}, {"holdout": 1}]
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(AutostackError, match=next(iter(bad))):
        AutoStackRegressor(**bad).fit(*mixed_table("regression"))


def test_a_fitted_model_predicts_without_the_search(in_process, tmp_path):
    X, y = mixed_table("binary")
    model = AutoStackClassifier(trials=1, tracking=False).fit(X, y).model_
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    program = (
        "import pickle, sys; model, X = pickle.load(open('model', 'rb')); model.predict(X);"
        "print({'optuna', 'mlflow', 'autostack.search'} & set(sys.modules))"
    )
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.strip() == "set()", run.stderr
