"""What members learn from free text, and from the words inside categories."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from tables import fit_member, member_of, problem_of

from autostack.features.rows import CodedRows
from autostack.features.text import PENALTIES, WordScores, _ridge_path
from autostack.model.fit import Fit
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows

FILLER = [f"word{letter}{other}" for letter in "abcdef" for other in "ghijkl"]
ROUTES = [
    member_of("linear", topics=0),
    member_of("linear", topics=0, word_scores=False, words=5_000, C=10.0),
    member_of("lightgbm", topics=0, word_scores=False, words=50, learning_rate=0.5),
    member_of("xgboost", topics=0, word_scores=False, words=50),
    member_of("decision_tree", topics=0, word_scores=False, words=50),
]


def reviews():
    """Only the order of two words tells the label."""
    rng = np.random.default_rng(0)
    y = rng.choice(["not bad good", "not good bad"], 240)
    return pd.DataFrame({"review": [" ".join([*rng.choice(FILLER, 8), end]) for end in y]}), y


@pytest.mark.parametrize("member", ROUTES)
def test_word_pairs_are_learned_from(member):
    assert fit_member(problem_of(*reviews()), member).score > 0.95


def test_members_share_their_text_but_no_outer_folds_labels():
    problem = problem_of(*reviews())
    y, rows = problem.data.y.copy(), problem.plan.rows(1)
    y[rows] = np.roll(y[rows], 7)
    other = replace(problem, data=replace(problem.data, y=y))
    before, after = (fit_member(each, ROUTES[0]) for each in (problem, other))
    np.testing.assert_array_equal(before.view(1), after.view(1))
    assert not np.array_equal(before.view(0), after.view(0))


def test_the_words_of_a_rare_level_speak_for_it():
    rng = np.random.default_rng(0)
    first, second = rng.integers(18, size=(2, 400))
    X = pd.DataFrame(
        {"job": [f"{FILLER[a]} {FILLER[18 + b]}" for a, b in zip(first, second, strict=True)]}
    )
    problem = problem_of(X, (first + second) * 1.0, types={"job": "category"})
    with_words, without = (
        fit_member(problem, member_of("linear", word_scores=on)).score for on in (True, False)
    )
    assert with_words < 0.6 * without


def test_the_ridge_path_solves_weighted_ridge_regressions():
    rng = np.random.default_rng(0)
    X = sparse.random(80, 6, 0.5, "csr", np.float32, rng=rng)
    targets, weights = rng.random((2, 80, 2), np.float32)
    path = _ridge_path(X, targets, weights, selective=False)
    for ridge, (solution, _) in zip(PENALTIES, path, strict=True):
        exact = Ridge(ridge, fit_intercept=False).fit(X.toarray(), targets, weights[:, 1])
        np.testing.assert_allclose(solution[:, 1], exact.coef_.T, atol=1e-3)


@pytest.mark.parametrize("role", ["groups", "order"])
def test_word_scores_see_neither_their_own_group_nor_the_future(role):
    unit = np.arange(200) // 10
    own_word = sparse.csr_matrix(np.eye(20, dtype=np.float32)[unit])
    rows = CodedRows(own_word, unit * 1.0, **{role: unit})
    assert not WordScores().fit_transform(rows).any()


def test_a_folds_labels_have_no_say_in_its_own_selective_scores():
    rng = np.random.default_rng(0)
    X, known = sparse.random(80, 30, 0.2, "csr", np.float32, rng=rng), np.arange(80)[:, None] < 60
    targets = rng.normal(size=(80, 1)).astype(np.float32)
    before, after = (
        next(_ridge_path(X, own, known.astype(np.float32), selective=True))[1]
        for own in (targets, np.where(known, targets, 9))
    )
    np.testing.assert_array_equal(before, after)


def test_selective_word_scores_find_a_few_telling_words_among_many():
    rng = np.random.default_rng(0)
    terms = sparse.csr_matrix(rng.random((600, 1_500)) < 0.04, dtype=np.float32)
    y = terms[:, :10] @ np.tile([1.0, -1.0], 5)
    rows = CodedRows(terms / 8, y - y.mean())
    plain, selective = (WordScores(on).fit_transform(rows)[:, 0] - rows.y for on in (False, True))
    assert selective.std() < 0.7 * plain.std()


@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
def test_embeddings_reach_a_learner_as_a_few_columns(learner):
    rng = np.random.default_rng(0)
    values = rng.normal(0, 0.1, (600, 101))
    y = values[:, 1:].sum(axis=1)
    values[::50, 1:] = np.nan  # rows with no text
    X = replace(problem_of(values, y).data.X, embedded=tuple(range(1, 101)))
    fit = Fit(learner, {}, {"topics": 4}, Objective(), 0, Rows(X[:500], y[:500]))
    fit.advance(50)
    assert fit.encoder.transform(X).shape == (600, 1 + 4 + 1)
    assert (fit.finish().predict(X[500:])[:, 0] - y[500:]).std() < 0.5 * y.std()
