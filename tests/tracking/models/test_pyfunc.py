"""Requests, parsed by MLflow's own server code and answered by the adapter."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor

from autostack import AutostackError, workflows
from autostack.settings import Settings
from autostack.table.reading import read_table
from autostack.tracking.models.pyfunc import PyfuncModel

RECORDS = [
    {"size": 1.234, "plan": "basic", "paid": True},
    {"size": None, "plan": None, "paid": False},
    {"size": 2, "plan": "None of these", "paid": False},
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model of a file with decimal commas, in which the text 1.234 would be 1234."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.uniform(0, 3, 90).round(2)})
    table["plan"] = rng.choice(["basic", "None of these", None], 90)
    table["paid"] = rng.random(90) < 0.5
    table["y"] = table["size"] + table["plan"].isna() + table["paid"]
    file = tmp_path_factory.mktemp("served") / "table.csv"
    table.to_csv(file, sep=";", decimal=",", index=False)
    settings = Settings(trials=1, folds=3, space={"slots": {"linear": {}}})
    wiring = {"tracking": False, "executor": InlineExecutor()}
    return workflows.search(read_table(file), "y", settings, **wiring).result.model


def serve(model, request):
    from mlflow.pyfunc.scoring_server import infer_and_parse_data

    return PyfuncModel(model).predict(infer_and_parse_data(json.loads(json.dumps(request))))


@pytest.mark.filterwarnings("error::autostack.table.encoder.CellWarning")
@pytest.mark.parametrize("rows", [slice(None), slice(0, 1), slice(1, 2), slice(0, 3, 2)])
def test_every_form_of_request_gets_the_native_answer(model, rows):
    records = RECORDS[rows]
    expected = model.predict(pd.DataFrame(RECORDS))[rows]
    columns = {name: [record[name] for record in records] for name in records[0]}
    lists = [[*record.values(), 0] for record in records]  # with a place for the target
    requests = [{key: records} for key in ("dataframe_records", "instances", "inputs")]
    requests += [{"inputs": columns}, {"inputs": lists}, {"instances": lists}]
    if len(records) == 1:
        requests.append({"inputs": records[0]})
    for request in requests:
        np.testing.assert_allclose(serve(model, request), expected, err_msg=str(request))


def test_an_absent_field_is_refused_in_a_batch_as_it_is_alone(model):
    short = {"plan": "basic", "paid": True}
    with pytest.raises(AutostackError, match="Row 1 lacks 'size'"):
        serve(model, {"inputs": [short]})
    with pytest.raises(AutostackError, match="Row 2 lacks 'size'"):
        serve(model, {"inputs": [RECORDS[0], short]})
    assert len(serve(model, {"inputs": [RECORDS[0], RECORDS[0] | {"note": "unused"}]})) == 2


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (3, "not a single value"),
        ({"size": [[1, 2]], "plan": ["basic"]}, "one value, or as a list"),
        ({"size": [1, 2], "plan": ["basic"]}, "differ in length"),
    ],
)
def test_a_request_that_is_no_table_is_refused(model, inputs, cause):
    with pytest.raises(AutostackError, match=cause):
        serve(model, {"inputs": inputs})


def test_a_table_in_python_is_checked_like_a_request(model):
    served, rows = PyfuncModel(model), pd.DataFrame(RECORDS)
    with pytest.raises(AutostackError, match="Row 1 has true in 'size'"):
        served.predict(rows.assign(size=True))
    with pytest.raises(AutostackError, match="Row 2 has no value"):
        served.predict(rows.assign(paid=[True, pd.NA, False]))
    assert served.predict(rows[:0], {"explain": 1}).shape == (0, 6)


def test_a_users_model_that_wraps_ours_keeps_mlflows_parser(model, tmp_path, monkeypatch):
    from mlflow.models import Model
    from mlflow.pyfunc import scoring_server

    Model().save(tmp_path / "MLmodel")
    monkeypatch.setenv("__pyfunc_model_path__", str(tmp_path))
    monkeypatch.setitem(sys.modules, "mlflow.pyfunc.scoring_server.app", None)
    parser = scoring_server.infer_and_parse_data
    PyfuncModel(model)
    assert scoring_server.infer_and_parse_data is parser
