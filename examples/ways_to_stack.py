"""Voting, blending, in-sample and K-fold stacking side by side.

One member is a full-grown tree, which is perfect on the rows it was trained on. A meta-learner
fitted in-sample therefore trusts the tree alone, and the stack is no better than the tree.
"""

from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from autostack import StackClassifier, StackRegressor
from autostack.stack import AverageRegressor, VoteClassifier


def compare(title, stack_class, members, vote, meta_learner, X, y):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
    stacks = {
        # A vote learns nothing, so it needs no held-out rows.
        "voting": stack_class(members, vote, cv="in-sample"),
        "blending": stack_class(members, meta_learner, cv=0.3),
        "in-sample": stack_class(members, meta_learner, cv="in-sample"),
        "5-fold": stack_class(members, meta_learner, cv=5),
    }
    print(f"{title:24} train   test")
    for name, stack in stacks.items():
        stack.fit(X_train, y_train)
        print(f"{name:24} {stack.score(X_train, y_train):.3f} {stack.score(X_test, y_test):6.3f}")
    print()


regressors = [DecisionTreeRegressor(random_state=0), Ridge(alpha=0.1), KNeighborsRegressor(15)]
diabetes = load_diabetes(return_X_y=True)
compare("Diabetes, R2", StackRegressor, regressors, AverageRegressor(), Ridge(), *diabetes)

classifiers = [DecisionTreeClassifier(random_state=0), GaussianNB(), KNeighborsClassifier(15)]
digits = load_digits(return_X_y=True)
logistic = LogisticRegression(C=10)
compare("Digits, accuracy", StackClassifier, classifiers, VoteClassifier(), logistic, *digits)
