import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from autostack import StackClassifier, StackRegressor

STACKS = [
    StackClassifier([LogisticRegression(), DecisionTreeClassifier(random_state=0)], cv=2),
    StackRegressor([Ridge(), DecisionTreeRegressor(random_state=0)], Ridge(), cv=2),
]


@parametrize_with_checks(STACKS)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("stack", STACKS)
def test_column_names_are_checked_as_scikit_learn_does(stack):
    check_dataframe_column_names_consistency(type(stack).__name__, stack)
