"""Pretrained members on their makers' own networks. These tests need the extra `foundation`.

Set AUTOSTACK_TINY_NETWORK to a folder, to keep the tiny network's weights between runs.
"""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from tables import mixed_table
from tiny_network import train_both

from autostack import AutostackError
from autostack.learners.pretrained import PRETRAINED, KumoTabular, TabICL
from autostack.model.members import MemberClassifier, MemberRegressor
from autostack.validation.objective import Objective

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("sdm"), reason="an extra")]

X = np.random.default_rng(0).normal(size=(400, 3))
SIGNAL = X[:, 0] - X[:, 2]
NUMBERS = 1_000 + 50 * (SIGNAL + np.random.default_rng(1).normal(0, 0.5, len(X)))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = Path(os.environ.get("AUTOSTACK_TINY_NETWORK") or tmp_path_factory.mktemp("tiny"))
    if not (folder / KumoTabular.files[0]).exists():
        train_both(folder)
    return str(folder)


@pytest.mark.parametrize("views", [1, 4])
@pytest.mark.parametrize("names", ["abc", "cab", "bac"])
def test_each_class_gets_its_own_column(tiny, names, views):
    y = np.array(list(names))[np.digitize(SIGNAL, [-0.6, 0.6])]
    member = MemberClassifier("kumo_tabular", {"folder": tiny, "views": views}, seeds=2)
    assert member.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.7


def test_quantiles_are_in_order_and_on_the_targets_scale(tiny):
    objective = Objective(loss="pinball", quantiles=(0.1, 0.5, 0.9))
    member = MemberRegressor("kumo_tabular", {"folder": tiny, "views": 2}, objective=objective)
    quantiles = member.fit(X[:100], NUMBERS[:100]).predict_quantiles(X[100:])
    assert (np.diff(quantiles) > 0).all()
    below = (NUMBERS[100:, None] < quantiles).mean(axis=0)
    assert below == pytest.approx(objective.quantiles, abs=0.12)
    assert member.score(X[100:], NUMBERS[100:]) > 0.7


def test_a_row_is_predicted_alike_in_any_batch_and_without_the_gpu_of_its_fit(tiny, monkeypatch):
    monkeypatch.setattr("autostack.learners.networks.sees_gpu", lambda: False)
    member = MemberRegressor("kumo_tabular", {"folder": tiny, "device": "cuda"})
    together = member.fit(X[:100], NUMBERS[:100]).predict(X[100:])
    np.testing.assert_allclose(member.predict(X[107:108]), together[7:8], rtol=1e-5)


def test_categories_gaps_and_many_classes_pass_through(tiny, search):
    table, y = mixed_table("regression")
    classes = pd.qcut(y, 12, labels=False).astype(str)
    options = {"foundation_weights": tiny, "trials": 1, "task": "classification"}
    model = search(table, classes, {"slots": {"kumo_tabular": {"start": {"views": 1}}}}, **options)
    with pytest.warns(UserWarning):
        probabilities = model.model.predict_proba(table[:3].assign(colour="unseen"))
    assert probabilities.shape == (3, 12)
    assert len(model.model.stack_.named_members_["kumo_tabular"].fits_[0].learner.levels) > 0


def test_the_command_gives_it_a_share_and_its_export_predicts_offline(tiny, tmp_path):
    def run(*arguments, **variables):
        environment = os.environ | {"HF_HUB_OFFLINE": "1"} | variables
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    command = "-c", "from autostack.cli import main; main()"
    pd.DataFrame(X[:150], columns=list("abc")).assign(y=NUMBERS[:150]).to_csv(
        tmp_path / "t.csv", index=False
    )
    (tmp_path / "weights").symlink_to(tiny)
    options = "--target y --include decision_tree --trials 2 --jobs 1 --folds 3 --json"
    found = run(*command, "search", "t.csv", *options.split(), "--foundation-weights", "weights")
    assert json.loads(found)["stack"]["weights"]["kumo_tabular"] > 0.5

    run(*command, "export", "model")
    assert "structured-data-models==" in (tmp_path / "model" / "requirements.txt").read_text()
    (tmp_path / "weights").rename(tmp_path / "moved")
    program = (
        "import mlflow, pandas; model = mlflow.pyfunc.load_model('model'); "
        "print(*model.predict(pandas.DataFrame({'a': [-1.0, 1.0], 'b': 0.0, 'c': 0.0})))"
    )
    low, high = map(float, run("-c", program, AUTOSTACK_FOUNDATION_WEIGHTS="moved").split())
    assert 900 < low < 980 and 1_020 < high < 1_100


@pytest.mark.parametrize("classification", [False, True])
def test_the_makers_own_loader_and_ours_read_a_file_alike(tmp_path, monkeypatch, classification):
    import sdm
    import torch

    task = "classification" if classification else "regression"
    state = sdm.models.KumoTabular(task, "small", pretrained=False).models[task].state_dict()
    file = tmp_path / KumoTabular.files[classification]
    file.parent.mkdir()
    torch.save(
        {k.replace(".query_scaling.", ".sdpa.query_scaling."): state[k] for k in state}, file
    )
    asked = {}

    def download(**place):
        asked.update(place)
        return file

    monkeypatch.setattr("sdm.models.kumo.tabular.model.download_checkpoint", download)
    theirs = sdm.models.KumoTabular(task, "small").state_dict()
    ours = KumoTabular.network(classification, {"folder": str(tmp_path)}).state_dict()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    place = KumoTabular.repository, KumoTabular.revision, KumoTabular.files[classification]
    assert (asked["repo_id"], asked["revision"], asked["filename"]) == place


def test_tabicl_reads_checkpoints_in_the_format_of_its_makers(tmp_path):
    makers = pytest.importorskip("tabicl._model.tabicl")
    import torch

    configs = {"max_classes": 0, "bias_free_ln": True}, {}
    for file, config in zip(TabICL.files, configs, strict=True):
        state = makers.TabICL(**config).state_dict()
        torch.save({"config": config, "state_dict": state}, tmp_path / file)
    params, labels = {"folder": str(tmp_path)}, np.arange(30) % 3
    probabilities = MemberClassifier("tabicl", params).fit(X[:30], labels).predict_proba(X[:2])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    predicted = MemberRegressor("tabicl", params).fit(X[:30], NUMBERS[:30]).predict(X[:2])
    assert predicted == pytest.approx(1_000, abs=200)


def test_a_file_of_another_kind_is_refused(tmp_path, search):
    (tmp_path / "small").mkdir()
    (tmp_path / "small" / "regressor.pt").write_text("a page that says 403")
    with pytest.raises(AutostackError, match="does not hold this network's weights"):
        search(X[:60], NUMBERS[:60], foundation_weights=str(tmp_path))


@pytest.mark.parametrize("learner", PRETRAINED)
def test_the_real_weights_learn_real_tables(learner):
    try:
        for classification in (True, False):
            PRETRAINED[learner].weights(classification, {}).locate()
    except AutostackError as error:
        pytest.skip(str(error))
    X, y = load_breast_cancer(return_X_y=True)
    assert MemberClassifier(learner).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    X, y = load_diabetes(return_X_y=True)
    assert MemberRegressor(learner).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.35
