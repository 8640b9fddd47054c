import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor
from threadpoolctl import threadpool_limits

from autostack import workflows
from autostack.settings import Settings

SPACE = """
slots: {linear: {}, knn: {}}
meta_learners: {average: {}}
"""


@pytest.fixture(scope="session")
def search(tmp_path_factory):
    space = tmp_path_factory.mktemp("space") / "space.yaml"
    space.write_text(SPACE)

    def search(X, y, name=None, **settings):
        settings = Settings(trials=3, folds=3, space=space, **settings)
        with threadpool_limits(1):
            return workflows.search(
                X, y, settings, name=name, tracking=False, executor=InlineExecutor()
            ).result

    return search


@pytest.fixture(scope="session")
def table():
    """Two columns that both matter, and one that does not."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abc", "noise"])
    signal = X["a"] + np.sin(2 * X["b"]) + 0.3 * X.pop("c")
    return X, signal


@pytest.fixture(scope="session")
def binary(search, table):
    X, signal = table
    return search(X, np.where(signal > 0.5, "high", "low"), metric="f1")
