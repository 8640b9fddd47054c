from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from tables import KINDS, fit_member, member_of, mixed_table, problem_of

from autostack import AutostackError, StackClassifier, nested_score
from autostack.model.members import MemberClassifier, MemberRegressor
from autostack.model.meta_learners import META_LEARNERS
from autostack.nesting import scoring
from autostack.nesting.candidate import Candidate
from autostack.nesting.meta_features import meta_feature_frame
from autostack.nesting.scoring import predict_folds, score_candidate

MEMBERS = (member_of("linear"), member_of("svm"))
META_PARAMS = {"lightgbm": {"rounds": 30, "num_leaves": 3}, "mlp": {"rounds": 10, "width": 8}}


def plain_nested_loop(y, fold, member_predictions, fold_score):
    """Fits every inner model again for every outer fold."""
    scores = []
    for outer in np.unique(fold):
        inner_x, inner_y, outer_x = [], [], []
        for inner in set(fold) - {outer}:
            predict = member_predictions((fold != outer) & (fold != inner))
            inner_x.append(predict(fold == inner))
            inner_y.append(y[fold == inner])
            outer_x.append(predict(fold == outer))
        training = np.vstack(inner_x), np.concatenate(inner_y)
        scores.append(fold_score(*training, np.mean(outer_x, axis=0), y[fold == outer]))
    return scores


def logistic_auc(X, y, X_test, y_test):
    return roc_auc_score(y_test, LogisticRegression().fit(X, y).predict_proba(X_test)[:, 1])


def test_fast_scorer_equals_a_plain_nested_loop_in_a_regression():
    problem = problem_of(*mixed_table("regression"), folds=5)
    X, y = problem.data.X, problem.data.y

    def members(training):
        fitted = [MemberRegressor(m.learner).fit(X[training], y[training]) for m in MEMBERS]
        return lambda rows: np.column_stack([model.predict(X[rows]) for model in fitted])

    def rmse(X, y, X_test, y_test):
        return root_mean_squared_error(y_test, Ridge().fit(X, y).predict(X_test))

    candidate = Candidate(MEMBERS, "sklearn.linear_model.Ridge")
    scored = score_candidate(problem, candidate, [fit_member(problem, m) for m in MEMBERS])
    expected = plain_nested_loop(y, problem.plan.fold, members, rmse)
    assert scored.fold_scores == pytest.approx(expected, rel=1e-4)
    assert scored.score == pytest.approx(np.mean(expected), rel=1e-4)


def test_fast_scorer_equals_a_plain_nested_loop_in_a_classification():
    problem = problem_of(*mixed_table("binary", noise=2), folds=5)
    X, y = problem.data.X, problem.data.y

    def members(training):
        fitted = [MemberClassifier(m.learner).fit(X[training], y[training]) for m in MEMBERS]
        return lambda rows: np.column_stack([m.predict_proba(X[rows])[:, 1] for m in fitted])

    candidate = Candidate(MEMBERS, "sklearn.linear_model.LogisticRegression")
    scored = score_candidate(problem, candidate, [fit_member(problem, m) for m in MEMBERS])
    assert scored.fold_scores == pytest.approx(
        plain_nested_loop(y, problem.plan.fold, members, logistic_auc)
    )


def test_a_hand_built_stack_is_scored_by_the_same_nesting():
    frame, labels = mixed_table("binary", noise=2)
    frame = frame[["a", "b"]].fillna(1.0)
    models = [make_pipeline(StandardScaler(), KNeighborsClassifier()), LogisticRegression()]
    problem = problem_of(frame, labels, folds=4)
    y = problem.data.y

    def members(training):
        fitted = [model.fit(frame[training], y[training]) for model in models]
        return lambda rows: np.column_stack([m.predict_proba(frame[rows])[:, 1] for m in fitted])

    scored = nested_score(StackClassifier(models, LogisticRegression()), frame, labels, folds=4)
    assert scored.fold_scores == pytest.approx(
        plain_nested_loop(y, problem.plan.fold, members, logistic_auc)
    )
    margins = StackClassifier([LinearSVC()], LinearSVC(), passthrough=True)
    assert nested_score(margins, frame, labels, "accuracy", order=np.arange(len(y))).score > 0.65
    with pytest.raises(AutostackError, match="fitted already"):
        nested_score(StackClassifier(models, cv="prefit"), frame, labels)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", META_LEARNERS)
def test_no_meta_learner_or_threshold_reads_the_outer_labels(name, kind):
    if kind == "regression" and "regression" not in META_LEARNERS[name].tasks:
        pytest.skip("classification only")
    problem = problem_of(*mixed_table(kind), metric="f1" if kind == "binary" else None)
    y, rows = problem.data.y.copy(), problem.plan.rows(0)
    y[rows] = np.roll(y[rows], 5)
    candidate = Candidate(MEMBERS, name, META_PARAMS.get(name, {}), passthrough=True)
    before, after = (
        predict_folds(each, candidate, [fit_member(each, m) for m in MEMBERS])[0]
        for each in (problem, replace(problem, data=replace(problem.data, y=y)))
    )
    np.testing.assert_array_equal(before.predicted, after.predicted)
    assert before.threshold == after.threshold
    assert (before.threshold is not None) == (kind == "binary")


@pytest.fixture(scope="module")
def noisy():
    # Four folds, so that an outer prediction is the mean of three fits, and no vote is a tie.
    problem = problem_of(*mixed_table("binary", rows=2_000, noise=2.5), folds=4)
    members = (member_of("decision_tree"), member_of("knn", n_neighbors=1), member_of("svm"))
    return problem, members, [fit_member(problem, member) for member in members]


@pytest.mark.parametrize("use_probas", [True, False])
@pytest.mark.parametrize("name", [*META_LEARNERS, "sklearn.tree.DecisionTreeClassifier"])
def test_probabilities_are_calibrated_over_overconfident_members(noisy, name, use_probas):
    problem, members, fitted = noisy
    folds = predict_folds(
        problem, Candidate(members, name, META_PARAMS.get(name, {}), use_probas), fitted
    )
    chance = np.concatenate([fold.predicted[:, 1] for fold in folds])
    truth = problem.data.y[np.concatenate([fold.rows for fold in folds])]
    band = (chance * 5).astype(int)
    assert np.abs(np.bincount(band, chance - truth)).sum() / len(truth) < 0.06


def test_a_score_can_be_recomputed_from_the_nested_meta_features():
    problem = problem_of(*mixed_table("multiclass"))
    fitted = [fit_member(problem, member) for member in MEMBERS]
    candidate = Candidate(MEMBERS, "nonnegative")
    scores = []
    for outer, view in meta_feature_frame(problem, candidate, fitted, nested=True).groupby(
        "outer_fold"
    ):
        X, y, own = view.iloc[:, 4:], view["target"], view["fold"] == outer
        meta = META_LEARNERS["nonnegative"].build(problem.objective, {}).fit(X[~own], y[~own])
        scores.append(log_loss(y[own], meta.predict_proba(X[own])))
    assert score_candidate(problem, candidate, fitted).fold_scores == pytest.approx(scores)


def test_labels_as_meta_features_are_one_hot_and_in_row_order():
    X, y = mixed_table("multiclass")
    X.index = y.index = [f"row {n}" for n in reversed(range(len(X)))]
    problem = problem_of(X, y)
    candidate = Candidate(MEMBERS[:1], "average", use_probas=False)
    frame = meta_feature_frame(problem, candidate, [fit_member(problem, MEMBERS[0])])
    assert list(frame.columns) == ["row_id", "fold", "linear_low", "linear_mid", "linear_top"]
    assert list(frame["row_id"]) == list(X.index)
    assert set(frame.iloc[:, 2:].to_numpy().ravel()) == {0, 1}


def shops(months):
    """Make monthly sales of six shops, which grow steadily."""
    month, shop = (grid.ravel() for grid in np.meshgrid(months, np.arange(6), indexing="ij"))
    rng = np.random.default_rng(months[0])
    promotion = rng.integers(0, 2, len(month))
    level = np.array([0, 90, 30, 200, 10, 140])[shop]
    sales = 200 + level + 3 * month + 25 * promotion + rng.normal(0, 8, len(month))
    return pd.DataFrame({"month": month, "shop": shop, "promotion": promotion, "sales": sales})


def test_in_time_order_the_meta_learner_does_not_learn_the_bias_of_the_earliest_fits():
    problem = problem_of(shops(range(35)), "sales", order="month", folds=5)
    rows, y = problem.plan.predicted_rows, problem.data.y[:, None]
    too_low_at_first = y[rows] - 30 * (problem.plan.fold[rows, None] <= 2)
    candidate = Candidate((member_of("linear"),), "nonnegative")
    model, _ = scoring.fit_meta_model(problem, candidate, [too_low_at_first], rows)
    assert abs(np.mean(model.output([y[rows]], None) - y[rows])) < 2  # equal weights give 10


def test_in_time_order_a_meta_learner_need_not_take_weights(search):
    meta_learners = {"near": {"learner": "sklearn.neighbors.KNeighborsRegressor"}}
    space = {"slots": {"linear": {}}, "meta_learners": meta_learners}
    assert search(shops(range(36)), "sales", space, trials=1, order="month").winner.error is None
