import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from inline import InlineExecutor
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import mixed_table

from autostack import AutoStackClassifier, AutostackError, AutoStackRegressor, load_best
from autostack.estimators import SearchWarning
from autostack.space.schema import Space
from autostack.tracking.models.registry import list_versions

WEIGHTS_ARE_NOT_COPIES = "copies of a row change the folds, and weights do not"
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{layout}_data": WEIGHTS_ARE_NOT_COPIES
    for layout in ("dense", "sparse")
}


@pytest.fixture
def inline(monkeypatch):
    """Hundreds of fits would otherwise each start their workers."""
    monkeypatch.setattr(
        "autostack.workflows.session.open_executor", lambda settings: InlineExecutor()
    )


@pytest.fixture
def in_process(inline, monkeypatch):
    monkeypatch.setattr(
        "autostack.workflows.planning.load_space",
        lambda *_, **__: Space(slots={"a": {"learner": "linear"}}),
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
    search = AutoStackClassifier(trials=7, space="fast", folds=3, tracking=False, n_jobs=2)
    first = pickle.loads(pickle.dumps(search.fit(X, y)))
    np.testing.assert_array_equal(first.predict_proba(X), search.fit(X, y).predict_proba(X))
    assert len(first.leaderboard_) == len(first.study_.trials) == 7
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
    assert set(search.predict(X.drop(columns="y"))) == {"stay", "leave"}


def test_a_leak_is_a_warning_that_names_pythons_option(in_process):
    X, y = mixed_table("regression")
    with pytest.warns(SearchWarning, match=r"leave it out with drop=\['copy_of_y'\]"):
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


def test_nested_predictions_line_up_with_the_rows_given(in_process, capsys):
    X, y = mixed_table("binary")
    y = y.mask(np.arange(len(y)) < 30)
    with pytest.warns(SearchWarning, match="30 rows"):
        search = AutoStackClassifier(trials=1, tracking=False, verbose=True).fit(X, y)
    assert "Fitting and saving" in capsys.readouterr().err
    assert np.isnan(search.oof_predictions_[:30]).all()
    nested = roc_auc_score(y[30:] == search.classes_[1], search.oof_predictions_[30:, 1])
    assert nested == pytest.approx(search.selection_score_, abs=0.03)
    assert list(search.feature_names_in_) == list(X)
    assert search.feature_importance().index[0] == "a"
    assert search.explain(X[:2]).shape == (2, 4)
    assert search.evaluate(*mixed_table("binary", seed=1)).score > 0.9


def test_a_class_defined_here_is_searched_for_quantiles(inline, capsys):
    class Mine(Ridge):
        pass

    X, y = mixed_table("regression")
    search = AutoStackRegressor(
        trials=1, tracking=False, learners={"mine": Mine()}, include="mine", quantiles=[0.9, 0.1]
    ).fit(X, y)
    assert capsys.readouterr().err == ""
    assert "mine" in search.leaderboard_["members"][0]
    for low, high in (search.predict_quantiles(X).T, search.predict_interval(X, 0.8).T):
        assert 0.7 < np.mean((low < y) & (y < high)) < 0.92


def test_only_a_fit_that_asks_registers_a_model(in_process, tmp_path):
    X, y = mixed_table("binary")
    X, store = X[["a"]], str(tmp_path)
    search = AutoStackClassifier(trials=1, folds=3, tracking_uri=store).fit(X, y, name="m")
    expected = search.predict_proba(X)

    one_fold = [(np.arange(90), np.arange(90, 180))]
    cross_val_score(search, X, y, cv=one_fold)
    GridSearchCV(make_pipeline(search), {}, cv=one_fold).fit(X, y)
    TunedThresholdClassifierCV(search, cv=0.5, refit=False).fit(X, y)
    make_pipeline(StandardScaler(), search).fit(X[:90], y[:90])  # which fits `search` itself
    assert [(one.rows, one.champion) for one in list_versions("m", store)] == [(180, True)]
    np.testing.assert_array_equal(load_best(tracking_uri=store).predict_proba(X), expected)


def test_a_name_is_never_ignored_or_routed():
    with pytest.raises(TypeError, match="name"):
        AutoStackRegressor(name="m")
    with pytest.raises(AutostackError, match="tracking=True"):
        AutoStackRegressor(tracking=False).fit(*mixed_table("regression"), name="m")
    with config_context(enable_metadata_routing=True), pytest.raises(TypeError, match="name"):
        AutoStackRegressor().set_fit_request(name=True)


@pytest.mark.parametrize(("n_jobs", "workers"), [(-1, None), (-2, 7), (-20, 1), (3, 3)])
def test_a_negative_n_jobs_leaves_cores_free(monkeypatch, n_jobs, workers):
    def stop(settings):
        raise InterruptedError(settings)

    monkeypatch.setattr("autostack.estimators.cpu_count", lambda: 8)
    monkeypatch.setattr("autostack.workflows.session.open_executor", stop)
    with pytest.raises(InterruptedError) as stopped:
        AutoStackRegressor(n_jobs=n_jobs).fit(*mixed_table("regression"))
    assert stopped.value.args[0].jobs == workers


def test_a_notebook_shows_the_diagram_and_then_the_summary(in_process):
    search = AutoStackRegressor(trials=1, tracking=False)
    assert "sk-top-container" in search._repr_mimebundle_()["text/html"]
    search.fit(*mixed_table("regression"))
    assert "rmse" in search._repr_mimebundle_()["text/html"]
    assert "sk-top-container" not in search._repr_html_()
    with config_context(display="text"):
        assert list(search._repr_mimebundle_()) == ["text/plain"]


def test_class_weights_by_label_are_refused_with_the_numbers_to_use(inline):
    def fit(weights):
        own = {"mine": make_pipeline(LogisticRegression(class_weight=weights))}
        search = AutoStackClassifier(trials=1, include=["linear"], learners=own, tracking=False)
        return search.fit(*mixed_table("binary"))

    with pytest.raises(AutostackError, match="Write 0 for 'leave', 1 for 'stay'"):
        fit({"leave": 3})
    assert fit({0: 3}).leaderboard_["members"][0] == "mine"


def test_a_class_weight_that_could_be_a_label_or_a_number_is_refused(inline):
    def fit(weights):
        X, y = mixed_table("binary")
        own = {"mine": LogisticRegression(class_weight=weights)}
        search = AutoStackClassifier(trials=1, include=["linear"], learners=own, tracking=False)
        return search.fit(X, 1 + (y == "stay"))

    with pytest.raises(AutostackError, match="Write 0 for 1, 1 for 2"):
        fit({1: 3})
    assert fit({0: 3, 1: 1}).leaderboard_["members"][0] == "mine"


def test_a_notebook_offers_options_as_python_spells_them(in_process):
    X, y = mixed_table("binary")
    search = AutoStackClassifier(trials=1, include=["linear"], tracking=False)
    with pytest.warns(SearchWarning):
        search.fit(X.assign(fee=25 * (y == "leave")), y)
    assert "drop=[" in search._repr_html_() and "--drop" not in search._repr_html_()


@pytest.mark.parametrize("kind", [AutoStackClassifier, AutoStackRegressor])
def test_the_docstring_has_every_parameter_and_attribute(in_process, kind):
    table = mixed_table("binary" if kind is AutoStackClassifier else "regression")
    search = kind(trials=1, tracking=False).fit(*table)
    attributes = {name for name in dir(search) if name.endswith("_") and name[0] != "_"}
    documented = set(re.findall(r"^ {4}([a-z_]+) : ", kind.__doc__, re.MULTILINE))
    assert documented - {"load_best"} == {*search.get_params(), *attributes}


def test_a_failure_gives_the_run_to_resume(inline, tmp_path, monkeypatch):
    X, y = mixed_table("binary")
    search = AutoStackClassifier(trials=2, include=["linear", "knn"], tracking_uri=str(tmp_path))

    def lose_the_cluster(_):
        raise AutostackError("Lost the scheduler.")

    with monkeypatch.context() as patch:
        patch.setattr("autostack.workflows.progress.ProgressBar.finishing", lose_the_cluster)
        with pytest.raises(AutostackError, match=r"Lost the scheduler.* resume=") as failure:
            search.fit(X, y)
    run_id = str(failure.value).split("'")[1]
    search.set_params(trials=3).fit(X, y, resume=run_id)
    assert (search.run_id_, len(search.leaderboard_)) == (run_id, 3)
