"""With the same splitter, a stack predicts what scikit-learn's and mlxtend's do."""

import numpy as np
import pytest
from mlxtend import classifier as mlx_classifier
from mlxtend import regressor as mlx_regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from autostack.stack import AverageRegressor, StackClassifier, StackRegressor, VoteClassifier

CLASSIFIERS = [
    ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
    ("bayes", GaussianNB()),
    ("logistic", LogisticRegression()),
]
REGRESSORS = [
    ("tree", DecisionTreeRegressor(max_depth=3, random_state=0)),
    ("ridge", Ridge(30)),
    ("svr", SVR(C=50)),
]
META = LogisticRegression(solver="newton-cholesky", tol=1e-10)
FOLDS = KFold(3, shuffle=True, random_state=4)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 120)
GROUPS = np.arange(120) % 11

either = pytest.mark.parametrize
with_passthrough = either("passthrough", [False, True])
with_weights = either("weights", [None, WEIGHTS], ids=["plain", "weighted"])


def table(n_classes):
    if n_classes:
        X, y = make_classification(180, 6, n_informative=4, n_classes=n_classes, random_state=0)
    else:
        X, y = make_regression(180, 6, noise=20, random_state=0)
    return X[:120], y[:120], X[120:]


def bare(members):
    return [member for _, member in members]


def assert_same(ours, theirs, n_classes, **fit_arguments):
    X, y, new = table(n_classes)
    ours.fit(X, y, **fit_arguments)
    theirs.fit(X, y, **fit_arguments)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(ours, method):
            assert_allclose(getattr(ours, method)(new), getattr(theirs, method)(new), atol=1e-6)


@either("n_classes", [2, 3])
def test_defaults_are_scikit_learns(n_classes):
    assert_same(StackClassifier(CLASSIFIERS), ensemble.StackingClassifier(CLASSIFIERS), n_classes)


def test_regression_defaults_are_scikit_learns():
    assert_same(StackRegressor(REGRESSORS), ensemble.StackingRegressor(REGRESSORS), 0)


@with_weights
@with_passthrough
@either(("n_classes", "method"), [(2, "auto"), (3, "auto"), (2, "predict")])
def test_scikit_learn_classifier(n_classes, method, passthrough, weights):
    members = [*CLASSIFIERS, ("margins", LinearSVC(random_state=0))]
    shared = {"cv": FOLDS, "passthrough": passthrough}
    ours = StackClassifier(members, META, use_probas=method == "auto", **shared)
    theirs = ensemble.StackingClassifier(members, META, stack_method=method, **shared)
    assert_same(ours, theirs, n_classes, sample_weight=weights)


@with_weights
@with_passthrough
def test_scikit_learn_regressor(passthrough, weights):
    ours = StackRegressor(REGRESSORS, Ridge(), cv=FOLDS, passthrough=passthrough)
    theirs = ensemble.StackingRegressor(REGRESSORS, Ridge(), cv=FOLDS, passthrough=passthrough)
    assert_same(ours, theirs, 0, sample_weight=weights)


@either(
    ("members", "ours", "theirs", "n_classes"),
    [
        (CLASSIFIERS, StackClassifier, ensemble.StackingClassifier, 3),
        (REGRESSORS, StackRegressor, ensemble.StackingRegressor, 0),
    ],
)
def test_scikit_learn_prefit(members, ours, theirs, n_classes):
    X, y, _ = table(n_classes)
    fitted = [(name, clone(member).fit(X[:50], y[:50])) for name, member in members]
    assert_same(ours(fitted, cv="prefit"), theirs(fitted, cv="prefit"), n_classes)


@with_weights
@with_passthrough
@either("in_sample", [False, True])
@either(
    ("n_classes", "use_probas", "drop"),
    [(2, False, None), (2, True, None), (2, True, "last"), (3, True, "first"), (3, True, None)],
)
def test_mlxtend_classifiers(n_classes, use_probas, drop, in_sample, passthrough, weights):
    shared = {"use_probas": use_probas, "drop_proba_col": drop}
    cv = "in-sample" if in_sample else FOLDS
    ours = StackClassifier(CLASSIFIERS, META, cv=cv, passthrough=passthrough, **shared)
    shared |= {"use_features_in_secondary": passthrough, "store_train_meta_features": True}
    if in_sample:
        theirs = mlx_classifier.StackingClassifier(bare(CLASSIFIERS), META, **shared)
    else:
        theirs = mlx_classifier.StackingCVClassifier(bare(CLASSIFIERS), META, cv=cv, **shared)
    assert_same(ours, theirs, n_classes, sample_weight=weights)
    assert_allclose(ours.train_meta_features_, theirs.train_meta_features_, atol=1e-9)


@either("drop", [None, "first", "last"])
def test_mlxtend_average_probas(drop):
    shared = {"use_probas": True, "average_probas": True, "drop_proba_col": drop}
    ours = StackClassifier(CLASSIFIERS, META, cv="in-sample", **shared)
    assert_same(ours, mlx_classifier.StackingClassifier(bare(CLASSIFIERS), META, **shared), 3)


@either("stratify", [False, True])
def test_mlxtend_shuffling_and_stratification(stratify):
    shared = {"cv": 3, "shuffle": True, "random_state": 7, "stratify": stratify, "use_probas": True}
    theirs = mlx_classifier.StackingCVClassifier(bare(CLASSIFIERS), META, **shared)
    assert_same(StackClassifier(CLASSIFIERS, META, **shared), theirs, 3)


@pytest.mark.filterwarnings("ignore:fit_base_estimators")
def test_mlxtend_prefit():
    X, y, _ = table(3)
    fitted = [clone(member).fit(X[:50], y[:50]) for member in bare(CLASSIFIERS)]
    theirs = mlx_classifier.StackingClassifier(
        fitted, clone(META), use_probas=True, fit_base_estimators=False
    )
    assert_same(StackClassifier(fitted, META, cv="prefit"), theirs, 3)


@with_weights
@with_passthrough
@either("in_sample", [False, True])
def test_mlxtend_regressors(in_sample, passthrough, weights):
    cv = "in-sample" if in_sample else FOLDS
    ours = StackRegressor(REGRESSORS, Ridge(), cv=cv, passthrough=passthrough)
    shared = {"use_features_in_secondary": passthrough}
    if in_sample:
        theirs = mlx_regressor.StackingRegressor(bare(REGRESSORS), Ridge(), **shared)
    else:
        theirs = mlx_regressor.StackingCVRegressor(bare(REGRESSORS), Ridge(), cv=cv, **shared)
    assert_same(ours, theirs, 0, sample_weight=weights)


def test_mlxtend_groups():
    arguments = (bare(REGRESSORS), LinearRegression(), GroupKFold(3))
    theirs = mlx_regressor.StackingCVRegressor(*arguments)
    assert_same(StackRegressor(*arguments), theirs, 0, groups=GROUPS)


@either("weights", [None, [2, 4, 3]])
def test_soft_voting(weights):
    ours = StackClassifier(CLASSIFIERS, VoteClassifier("soft", weights), cv=StratifiedKFold(2))
    assert_same(ours, mlx_classifier.EnsembleVoteClassifier(bare(CLASSIFIERS), "soft", weights), 3)


@either(("n_classes", "weights"), [(2, None), (3, [2, 4, 3])])  # neither can tie
def test_hard_voting(n_classes, weights):
    X, y, new = table(n_classes)
    ours = StackClassifier(CLASSIFIERS, VoteClassifier("hard", weights), cv="in-sample")
    theirs = mlx_classifier.EnsembleVoteClassifier(bare(CLASSIFIERS), "hard", weights)
    assert_array_equal(ours.fit(X, y).predict(new), theirs.fit(X, y).predict(new))


def test_weighted_average():
    ours = StackRegressor(REGRESSORS, AverageRegressor(np.array([1, 2, 5])), cv="in-sample")
    assert_same(ours, ensemble.VotingRegressor(REGRESSORS, weights=[1, 2, 5]), 0)
