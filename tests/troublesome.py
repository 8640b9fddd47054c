"""Learners that misbehave, for search spaces to name by import path."""

import os
import time

import numpy as np
from sklearn.dummy import DummyClassifier


class Hangs(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        time.sleep(300)


class HangsOnAllRows(DummyClassifier):
    """Is good in the nested fits, so that it wins, and never finishes its refit."""

    def fit(self, X, y, sample_weight=None):
        time.sleep(300 if len(y) > 150 else 0)
        return super().fit(X, y)

    def predict_proba(self, X):
        chance = 1 / (1 + np.exp(3 * X[:, 0]))
        return np.column_stack([1 - chance, chance])


class Exits(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        os._exit(3)


class Swells(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        self.ballast_ = np.ones(100_000_000)
        time.sleep(20)
