import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from autostack import AutostackError, StackClassifier, StackRegressor
from autostack.stack import NonNegativeClassifier, VoteClassifier
from autostack.table.matrix import Matrix

VALUES, POSITIONS = load_iris(return_X_y=True)
X = pd.DataFrame(VALUES, columns=list("abcd"), index=[f"row {149 - n}" for n in range(150)])
CLASSES = np.array(["ant", "bee", "cat"], dtype=object)
Y = CLASSES[POSITIONS]
MEMBERS = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier(max_depth=2, random_state=0))]


class LabelsOnly(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = GaussianNB().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


class ByName(TransformerMixin, BaseEstimator):
    def fit(self, X):
        self.names_ = tuple(X.columns)
        return self

    def transform(self, X):
        return Matrix(X[list(self.names_)].to_numpy(), np.zeros(4, int), self.names_)


@pytest.mark.parametrize(
    "y",
    [
        list(Y),
        pd.Series(Y, dtype="category"),
        pd.Series(POSITIONS * 10 - 3, dtype="Int64"),
        pd.Series(POSITIONS > 0, dtype=object),
        POSITIONS + 1.0,
    ],
)
@pytest.mark.parametrize("use_probas", [True, False])
def test_labels_come_back_in_their_own_type(y, use_probas):
    predicted = StackClassifier(MEMBERS, None, use_probas, cv=2).fit(X, y).predict(X).tolist()
    expected = pd.Series(y).tolist()
    assert type(predicted[0]) is type(expected[0])
    assert np.mean(np.array(predicted) == expected) > 0.9


def test_meta_features_are_named_and_in_the_inputs_order():
    cv = KFold(3, shuffle=True, random_state=0)
    stack = StackClassifier(MEMBERS, cv=cv, passthrough=StandardScaler()).fit(X, Y)
    frame = stack.train_meta_features_
    assert list(frame.columns[2:4]) == ["bayes_cat", "tree_ant"]
    pd.testing.assert_index_equal(frame.index, X.index)
    expected = cross_val_predict(GaussianNB(), X, Y, cv=cv, method="predict_proba")
    assert_allclose(frame.iloc[:, :3], expected)
    new = stack.predict_meta_features(X[5:8])
    assert list(new.index) == list(X.index[5:8])
    assert list(new.columns) == list(frame.columns)


@pytest.mark.parametrize("member", [SVC(), SVC(decision_function_shape="ovo"), LabelsOnly()])
def test_members_without_probabilities_can_be_combined(member):
    assert StackClassifier([member], VoteClassifier(), cv=2).fit(X, Y).score(X, Y) > 0.9


@pytest.mark.parametrize("member", [XGBClassifier(n_estimators=3, n_jobs=1), SVC(), LabelsOnly()])
def test_a_fold_that_lacks_a_class_never_predicts_it(member):
    stack = StackClassifier([member], VoteClassifier(), cv=KFold(3)).fit(X, Y)
    likeliest = stack.train_meta_features_.to_numpy().argmax(axis=1)
    assert set(likeliest[:50]) == {1}
    assert set(likeliest[50:100]) <= {0, 2}
    assert set(likeliest[100:]) == {1}


def test_an_early_fold_may_hold_one_class():
    stack = StackClassifier([SVC(), GaussianNB()], cv=3).fit(X, Y, order=np.arange(150))
    assert stack.predict_proba(X).shape == stack.decision_function(X).shape == (150, 3)
    assert "ant" not in stack.predict(X)


def test_methods_exist_only_where_the_meta_learner_has_them():
    assert not hasattr(StackClassifier(MEMBERS, RidgeClassifier()), "predict_proba")
    assert not hasattr(StackClassifier(MEMBERS, GaussianNB()).fit(X, Y), "decision_function")
    assert not hasattr(StackClassifier(MEMBERS), "fit_transform")


def test_members_see_their_own_columns_of_an_untidy_frame():
    frame = X.assign(note=Y, a=X.a.where(X.a > 5))
    words = make_pipeline(make_column_transformer((CountVectorizer(), "note")), MultinomialNB())
    petals = make_pipeline(make_column_transformer(("passthrough", [2, 3])), GaussianNB())
    stack = StackClassifier([words, petals], RidgeClassifier(), cv=2, passthrough=True)
    assert stack.fit(frame, Y).score(frame, Y) == 1
    assert stack.meta_model_.feature_names[-2:] == ["note=bee", "note=cat"]


def test_texts_and_polars_frames_go_to_the_members_as_they_are():
    texts = StackClassifier([make_pipeline(CountVectorizer(), MultinomialNB())]).fit(list(Y), Y)
    assert texts.predict(["cat", "ant"]).tolist() == ["cat", "ant"]
    frame = pl.DataFrame(VALUES, schema=list("abcd"))
    stack = StackClassifier(MEMBERS, cv=2)
    assert_allclose(stack.fit(frame, Y).predict_proba(frame), stack.fit(X, Y).predict_proba(X))


def test_stacks_stack_and_parallel_fits_change_nothing():
    stack = StackClassifier([StackClassifier(MEMBERS, cv=2), GaussianNB()], cv=2)
    stack.set_params(stackclassifier__tree__max_depth=3).fit(X, Y, groups=np.arange(150) % 9)
    assert stack.members_[0].named_members_.tree.max_depth == 3
    with parallel_config("threading"):
        parallel = clone(stack).set_params(n_jobs=2).fit(X, Y, groups=np.arange(150) % 9)
    assert_array_equal(parallel.predict_proba(X), stack.predict_proba(X))


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_whatever_takes_them(routing):
    weights = np.where(POSITIONS == 2, 8.0, 1.0)
    piped = make_pipeline(StandardScaler(), GaussianNB())
    tuned = GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9]}, cv=2)
    stack = StackClassifier([piped, tuned, KNeighborsClassifier()], GaussianNB(), cv=2)
    warning = pytest.warns(UserWarning, match="kneighborsclassifier takes no weights")
    with warning, config_context(enable_metadata_routing=routing):
        stack.fit(X, Y, sample_weight=weights)
    for model in (stack.members_[0][-1], stack.members_[1].best_estimator_, stack.meta_learner_):
        assert_allclose(model.class_prior_, [0.1, 0.1, 0.8])


def test_class_weights_are_keyed_by_the_users_labels():
    member = DecisionTreeClassifier(max_depth=1, class_weight={1: 1, 2: 50}, random_state=0)
    rows, y = X[50:], POSITIONS[50:]
    stack = StackClassifier([member], VoteClassifier(), cv=2).fit(rows, y)
    assert_allclose(stack.predict_proba(rows), clone(member).fit(rows, y).predict_proba(rows))


@pytest.mark.parametrize("use_probas", [True, False])
def test_fitted_members_keep_their_own_labels_and_survive_cloning(use_probas):
    y = POSITIONS + 1
    fitted = GaussianNB().fit(X, y)
    prefit = StackClassifier([fitted], VoteClassifier(), use_probas, cv="prefit")
    frozen = StackClassifier([FrozenEstimator(fitted)], VoteClassifier(), use_probas, cv=2)
    for stack in (prefit, frozen):
        assert_array_equal(clone(stack).fit(X[50:], y[50:]).predict(X), fitted.predict(X))
    with pytest.raises(AutostackError, match="class 1, which y has not"):
        prefit.fit(X, Y)


def test_grid_search_reaches_members_by_mlxtends_names():
    stack = StackClassifier([KNeighborsClassifier(), KNeighborsClassifier(), GaussianNB()], cv=2)
    grid = {
        "kneighborsclassifier-2__n_neighbors": [3],
        "gaussiannb": [DecisionTreeClassifier()],
        "gaussiannb__max_depth": [1],
        "meta_learner__C": [1e-9, 5],
    }
    best = GridSearchCV(stack, grid, cv=2, scoring="neg_log_loss").fit(X, Y).best_estimator_
    assert [member.n_neighbors for member in best.members_[:2]] == [5, 3]
    assert best.named_members_.gaussiannb.get_depth() == 1
    assert best.meta_learner_.C == 5
    assert isinstance(stack.members[2], GaussianNB)


def test_dropping_members_renames_no_others():
    members = [KNeighborsClassifier(n) for n in (1, 2, 3)]
    changes = {"kneighborsclassifier-1": None, "kneighborsclassifier-2": "drop"}
    stack = clone(StackClassifier(members).set_params(**changes)).fit(X, Y)
    assert list(stack.named_members_) == ["kneighborsclassifier-3"]
    assert stack.members_[0].n_neighbors == 3
    assert len(members) == 3
    with pytest.raises(AutostackError, match="Did you mean 'meta_learner'"):
        stack.set_params(meta_lerner__C=1)


@pytest.mark.parametrize("encoder", [None, ByName()])
def test_no_rows_give_empty_results(encoder):
    stack = StackClassifier(MEMBERS, cv=2, encoder=encoder).fit(X, Y)
    assert stack.predict(X[:0]).shape == (0,)
    assert stack.predict_proba(X[:0]).shape == stack.decision_function(X[:0]).shape == (0, 3)
    assert stack.predict_meta_features(X[:0]).shape == (0, 6)
    assert StackRegressor([Ridge()]).fit(X, POSITIONS).predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("use_probas", [True, False])
def test_a_stack_of_fitted_parts_is_the_fitted_one_without_its_rows(use_probas):
    options = {"cv": 3, "encoder": ByName(), "passthrough": True}
    fitted = StackClassifier(MEMBERS, NonNegativeClassifier(), use_probas, **options).fit(X, Y)
    parts = list(fitted.named_members_.items()), fitted.meta_model_, fitted.encoder_, CLASSES
    stored = pickle.dumps(StackClassifier.from_fitted(*parts, cv=3, use_probas=use_probas))
    assert b"pandas" not in stored
    stack = pickle.loads(stored)
    assert_allclose(stack.predict_proba(X[list("dcba")]), fitted.predict_proba(X))
    assert_allclose(clone(stack).fit(X, Y).predict_proba(X), fitted.predict_proba(X))
    assert not hasattr(stack, "train_meta_features_")


def test_a_failed_fit_names_the_member_and_leaves_the_last_fit_whole():
    stack = StackClassifier(MEMBERS, cv=2).fit(X, Y)
    before = stack.predict(X)
    with pytest.raises(ValueError, match="member 'bayes'"):
        stack.fit(X.assign(e=np.nan), POSITIONS > 0)
    assert_array_equal(stack.predict(X), before)


@pytest.mark.parametrize(
    ("stack", "y", "message"),
    [
        (StackClassifier([]), Y, "members must be a list"),
        (StackClassifier(MEMBERS * 2), Y, "2 members are named 'bayes'"),
        (StackClassifier([("cv", GaussianNB())]), Y, "cannot be named 'cv'"),
        (StackClassifier([("bayes", GaussianNB)]), Y, "bayes must be a scikit-learn estimator"),
        (StackClassifier([Ridge()]), Y, "ridge must be a classifier"),
        (StackRegressor([Ridge()], LogisticRegression()), POSITIONS, "must be a regressor"),
        (StackClassifier(MEMBERS, cv="prefit"), Y, "bayes is used as it is, but is not fitted"),
        (StackClassifier(MEMBERS).set_params(drop_proba_col="frist"), Y, "mean 'first'"),
        (StackClassifier(MEMBERS), ["ant"] * 150, "one class"),
        (StackClassifier(MEMBERS), [None, *Y[1:]], "missing"),
        (StackClassifier(MEMBERS), Y[1:], "150 rows, but y has 149"),
        (StackClassifier(MEMBERS, cv=0.2, stratify=False), Y, "meta-learner hold one class"),
        (StackRegressor([Ridge()]), Y, "must hold numbers"),
    ],
)
def test_mistakes_are_explained(stack, y, message):
    with pytest.raises(AutostackError, match=message):
        stack.fit(X, y)
