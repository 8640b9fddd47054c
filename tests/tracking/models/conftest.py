import shutil

import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor

from autostack import workflows
from autostack.settings import Settings
from autostack.tracking import load_search


class Lender:
    """Trains models of one name on monthly tables, in the store of the working directory."""

    @staticmethod
    def month(seed, rows=1_000, weights=(2, -2, 1.5, 1, 1)):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
        return X.assign(y=np.where(X @ weights + rng.logistic(size=rows) > 1, "yes", "no"))

    @staticmethod
    def search(table, learner="linear", name="loans", resume=None, store=None, **options):
        space = {"slots": {learner: {}}} if isinstance(learner, str) else learner
        settings = Settings(**{"trials": 1, "folds": 3, "space": space} | options)
        wiring = {"executor": InlineExecutor(), "tracking_uri": store}
        return workflows.search(table, "y", settings, name=name, resume=resume, **wiring).logged

    @staticmethod
    def refit(table):
        return workflows.refit(load_search(), table, executor=InlineExecutor()).logged


@pytest.fixture(scope="session")
def first_month(tmp_path_factory, empty_database):
    store = tmp_path_factory.mktemp("lender")
    shutil.copy(empty_database, store)
    Lender.search(Lender.month(0), store=str(store))
    return store


@pytest.fixture
def lender(project, first_month):
    """A store in which the champion of `loans` was searched on month 0."""
    shutil.copytree(first_month, project / "mlruns")
    return Lender
