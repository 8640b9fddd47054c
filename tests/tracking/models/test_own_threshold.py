import numpy as np
import pytest
from inline import InlineExecutor
from stores import client, customers

from autostack.errors import AutostackError
from autostack.settings import Settings
from autostack.tracking import find_model
from autostack.tracking.models.contest import Claim
from autostack.tracking.models.thresholds import store_threshold
from autostack.tracking.models.versions import list_versions
from autostack.workflows import search
from autostack.workflows.session import Session

SETTINGS = Settings(trials=1, folds=3, space={"slots": {"linear": {}}})


def test_a_model_with_no_name_gets_no_version(store):
    logged = search(*customers(), SETTINGS, executor=InlineExecutor()).logged
    with pytest.raises(AutostackError, match="has no name"):
        store_threshold(find_model(run_id=logged.run_id), 0.3)
    assert not client().search_registered_models()


def test_a_model_of_three_classes_inherits_no_threshold(store):
    X, _ = customers()
    y = np.arange(len(X)) % 3
    found = search(X, y, SETTINGS, name="three", tracking=False, executor=InlineExecutor()).result
    with Session(SETTINGS, executor=InlineExecutor()) as session:
        session.fit(found.setup, found.winner.candidate, lambda: X, Claim(threshold=0.3))
    assert list_versions()[0].threshold is None
