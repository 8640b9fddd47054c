"""Pretrained members, with a stand-in for the network, so that no PyTorch is needed."""

import json
import pickle
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from inline import InlineExecutor
from simulation import Machine, simulate
from sklearn.datasets import make_friedman1
from tables import KINDS, fit_member, member_of, mixed_table, problem_of

from autostack import AutostackError, tracking, workflows
from autostack.learners import networks, weights
from autostack.learners.pretrained import KumoTabular, Pretrained, TabICL
from autostack.model.members import MemberClassifier, MemberRegressor
from autostack.settings import Settings
from autostack.validation.objective import Objective

WEIGHTS = b"no real weights " * 2**16  # a megabyte
WEAK = {"slots": {"decision_tree": {"start": {"max_depth": 1}}}}
X, Y = make_friedman1(600, 5, noise=1.0, random_state=0)


class Neighbours:
    """Stands in for `networks.Context`: it predicts from the 15 nearest rows."""

    machine = None
    rows_predicted = 0

    def __init__(self, network, X, y, levels, classification, views, seed):
        self.X, self.y, self.classification = np.nan_to_num(X[:600]), y[:600], classification
        self.seconds_per_row = views * (1e-4 if network == "on a GPU" else 2e-3)
        self.charge(len(X))

    def predict(self, X):
        self.charge(len(X))
        Neighbours.rows_predicted += len(X)
        distances = np.abs(np.nan_to_num(X)[:, None] - self.X).sum(axis=2)
        near = self.y[np.argsort(distances, axis=1, kind="stable")[:, :15]]
        if not self.classification:
            return np.sort(near, axis=1)[:, np.arange(999) * near.shape[1] // 999]
        votes = (near[:, :, None] == np.unique(self.y)).sum(axis=1) + 0.1
        return votes / votes.sum(axis=1, keepdims=True)

    def charge(self, rows):
        if self.machine:
            self.machine.work(rows * self.seconds_per_row / self.machine.seconds_per_row)


class TimingMachine(Machine):
    """A machine that times calls by its own clock, and notes when each nested fit ran."""

    def __init__(self, gpus):
        super().__init__(seconds_per_row=1e-5)
        self.gpus, self.fits = gpus, []

    def milliseconds(self, call, repeats=1):
        began = self.time
        call()
        return 1_000 * (self.time - began)

    def _run(self, job):
        super()._run(job)
        if job.function.__name__ == "fit_split":
            self.fits.append((job.args[0].learner, job.gpu, self.time, job.ends_at))


def folder_with(path, learner=KumoTabular, content=WEIGHTS):
    for file in learner.files:
        (path / file).parent.mkdir(parents=True, exist_ok=True)
        (path / file).write_bytes(content)
    return str(path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder of made-up weights, which the stand-in accepts."""
    monkeypatch.delenv(weights.FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(weights, "PACKAGES", ())
    monkeypatch.setattr(networks, "load", lambda *args: "on a GPU" if args[-1] else "on a CPU")
    monkeypatch.setattr(networks, "Context", Neighbours)
    return folder_with(tmp_path / "weights")


@pytest.fixture
def timed(folder, monkeypatch):
    def run(seconds, gpus=0, slots=WEAK["slots"], folds=3, **caps):
        machine = TimingMachine(gpus)
        monkeypatch.setattr(Neighbours, "machine", machine)
        monkeypatch.setattr(networks, "sees_gpu", lambda: bool(gpus))
        space = {"slots": {"kumo_tabular": {"gain": 1000}, **slots}, "passthrough": [False]}
        settings = Settings(foundation_weights=folder, **caps)
        return simulate(X, Y, space, machine, seconds, 6, folds=folds, settings=settings), machine

    return run


def said(result, kind):
    return " ".join(notice.message for notice in result.notices if notice.kind == kind)


def sizes(result):
    params = result.members["kumo_tabular"].member.params
    return params["views"], params["context_rows"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_folds_labels_change_none_of_its_predictions_though_they_choose_samples(folder, kind):
    problem = problem_of(*mixed_table(kind))
    member, y = member_of("kumo_tabular", folder=folder, context_rows=40), problem.data.y.copy()
    y[problem.plan.rows(1)] = np.roll(y[problem.plan.rows(1)], 7)
    before = fit_member(problem, member)
    after = fit_member(replace(problem, data=replace(problem.data, y=y)), member)
    np.testing.assert_array_equal(before.view(1), after.view(1))
    assert not np.array_equal(before.view(0), after.view(0))


def test_a_class_that_the_sample_lacks_keeps_its_column(folder):
    labels = np.where(X[:300, 0] > 0.5, 2, 0)
    labels[0] = 1
    member = MemberClassifier("kumo_tabular", {"folder": folder, "context_rows": 50})
    predicted = member.fit(X[:300], labels).predict(X[300:400])
    assert list(np.unique(member.fits_[0].learner.y)) == [0, 2]
    assert (predicted == np.where(X[300:400, 0] > 0.5, 2, 0)).mean() > 0.8


def test_each_loss_gets_its_own_point_of_the_distribution(folder):
    y = np.random.default_rng(0).lognormal(size=300)

    def predict(**objective):
        member = MemberRegressor(
            "kumo_tabular", {"folder": folder}, objective=Objective(**objective)
        )
        member.set_params(recipe={"log_target": objective.get("relative", False)})
        return member.fit(X[:300], y).predict_quantiles(X[300:500]).mean(axis=0)

    low, median, high = predict(loss="pinball", quantiles=(0.1, 0.5, 0.9))
    assert low < predict(loss="absolute", relative=True) < 0.8 * median < median < predict() < high
    assert predict(loss="absolute") == pytest.approx(median)
    assert predict(loss="poisson") == pytest.approx(y.mean(), rel=0.15)


def test_more_time_buys_first_rows_and_then_views(timed):
    (short, _), (long, _) = timed(6), timed(30)
    assert sizes(short)[0] == 1 and sizes(short)[1] < 600
    assert sizes(long)[0] > 1 and sizes(long)[1] >= 600
    assert f"holds {sizes(short)[1]:,} of the 600 rows" in said(short, "training_rows")
    assert not said(short, "late") and not said(long, "late")


def test_a_limit_that_is_too_short_is_answered_with_one_that_does(timed):
    result, _ = timed(2)
    assert list(result.shares) == ["decision_tree"]
    [limit] = re.findall(r"Allow --time (\d+)s", said(result, "cut"))
    assert "kumo_tabular" in timed(int(limit))[0].shares


def test_one_worker_has_the_gpu_while_the_other_goes_on(timed):
    result, machine = timed(20, gpus=1, folds=5)
    on_gpu = [(start, end) for _, gpu, start, end in machine.fits if gpu]
    assert {(learner, gpu) for learner, gpu, *_ in machine.fits} == {
        ("kumo_tabular", True),
        ("decision_tree", False),
    }
    assert all(end <= start for (_, end), (start, _) in pairwise(on_gpu))
    assert min(start for _, gpu, start, _ in machine.fits if not gpu) < on_gpu[0][1]
    assert sizes(result)[0] == 8


def test_prices_spare_a_slow_member_and_the_seeds_of_the_others(timed):
    booster = {"lightgbm": {"start": {"learning_rate": 0.3, "num_leaves": 3, "subsample": 0.5}}}
    result, _ = timed(60, slots=booster)
    assert result.batch_ms > 5_000
    fits = {name: len(member.fits_) for name, member in result.model.stack_.named_members_.items()}
    assert fits["kumo_tabular"] == 1 < fits["lightgbm"]


@pytest.mark.parametrize("cap", [{"max_latency": 0.001}, {"max_size": 900_000}])
def test_a_cap_rules_it_out_before_any_fit(timed, cap):
    result, machine = timed(60, **cap)
    assert {learner for learner, *_ in machine.fits} == {"decision_tree"}
    assert f"--{next(iter(cap)).replace('_', '-')}" in said(result, "cut")


def test_a_latency_cap_limits_the_views(timed):
    assert sizes(timed(120, max_latency=0.008)[0])[0] == 2


def test_the_summary_counts_the_rows_of_the_model_that_is_delivered(folder, search):
    result = search(X[:100], Y[:100], WEAK, foundation_weights=folder, trials=1, holdout=0.2)
    assert "holds 100 of the 100 rows" in said(result, "training_rows")


@pytest.mark.parametrize("meta_learner", ["nonnegative", "average"])
def test_it_gets_no_share_where_it_is_poor(folder, search, meta_learner):
    line = X[:300, :2] * [1, 1_000]  # the wide column hides the other from the stand-in
    space = {"slots": {"linear": {}}, "meta_learners": {meta_learner: {}}}
    result = search(line, X[:300, 0], space, foundation_weights=folder, trials=2)
    assert result.trials[0].new_member == "kumo_tabular"
    assert list(result.shares) == ["linear"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"foundation_weights": "/nowhere"}, "no small/regressor.pt in /nowhere.*--foundation-w"),
        ({"foundation": True, "weight": np.ones(60)}, "takes no row weights"),
        ({"foundation": True, "exclude": ["kumo_tabular", "tabicl"]}, "Both pretrained"),
        ({"device": "cuda"}, "Add --foundation"),
        ({"device": "gpu"}, "Unknown device"),
    ],
)
def test_what_cannot_work_is_refused(folder, search, options, cause):
    with pytest.raises(AutostackError, match=cause):
        search(X[:60], Y[:60], WEAK, **options)


def test_a_gpu_that_is_asked_for_must_be_there(folder, search):
    with pytest.raises(AutostackError, match="sees no GPU"):
        search(X[:60], Y[:60], WEAK, foundation_weights=folder, device="cuda")


def test_without_the_extra_the_message_says_how_to_get_it(search, monkeypatch):
    monkeypatch.setattr(weights, "PACKAGES", ("a_package_that_is_not_there",))
    with pytest.raises(AutostackError, match=r'pip install "\.\[foundation\]"'):
        search(X[:60], Y[:60], WEAK, foundation=True)


def test_the_folder_decides_which_network_it_is(folder, search, tmp_path):
    other = folder_with(tmp_path / "other", TabICL)
    assert "tabicl" in search(X[:60], Y[:60], WEAK, foundation_weights=other, trials=1).shares


def test_weights_from_the_hub_are_pinned_to_their_commit(folder, search, tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    snapshot, asked = tmp_path / "snapshots" / "c0ffee", []
    folder_with(snapshot)

    def refuse(url, timeout):
        raise OSError("403 Forbidden\nand more")

    def download(repository, file, revision):
        asked.append((repository, revision))
        return snapshot / file

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *args, revision: None)
    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.setattr(hub, "get_hf_file_metadata", refuse)
    with pytest.raises(AutostackError, match=r"\(403 Forbidden\).*--foundation-weights FOLDER"):
        search(X[:60], Y[:60], WEAK, foundation=True)
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda url, timeout: None)
    search(X[:60], Y[:60], WEAK, foundation=True, trials=1)
    assert asked[0] == ("nvidia/Kumo-Tabular", "v1.0.1")
    assert asked[-1] == ("nvidia/Kumo-Tabular", "c0ffee")


def test_a_slow_model_is_explained_by_fewer_predictions(folder, search, monkeypatch):
    model = search(X[:200], Y[:200], WEAK, foundation_weights=folder, trials=1).model
    for call, seconds in [(lambda: model.explain(X[:1]), 1), (model.feature_importance, 15)]:
        monkeypatch.setattr(Neighbours, "rows_predicted", 0)
        call()
        assert 0 < Neighbours.rows_predicted * model.network_seconds_ < seconds
    reasons = model.explain(X[:2])
    np.testing.assert_allclose(reasons.attrs["base"] + reasons.sum(axis=1), model.predict(X[:2]))


def test_a_stored_model_refers_to_its_weights_and_follows_them(folder, tmp_path, monkeypatch):
    table, y = mixed_table("binary")
    store = str(tmp_path / "store")
    settings = Settings(space=WEAK, trials=2, folds=3, foundation_weights=folder)
    wiring = {"tracking_uri": store, "executor": InlineExecutor()}
    found = workflows.search(table.assign(y=y), "y", settings, name="m", **wiring)
    expected = found.model.predict_proba(table[:5])
    assert len(pickle.dumps(found.model)) < len(WEIGHTS) / 5

    told = " ".join(n.message for n in tracking.find_model("m", None, store).export(tmp_path / "e"))
    [stored] = json.loads((tmp_path / "e" / "data" / "model.json").read_text())["weights"]
    assert stored["revision"] == "v1.0.1" and stored["digest"] in told
    assert "training rows, in kumo_tabular" in told

    moved = (tmp_path / "weights").rename(tmp_path / "moved")
    with pytest.raises(AutostackError, match=weights.FOLDER_VARIABLE):
        tracking.load_best("m", tracking_uri=store).predict(table[:5])
    monkeypatch.setenv(weights.FOLDER_VARIABLE, folder_with(tmp_path / "other", content=b"other"))
    with pytest.raises(AutostackError, match="not the file that the search used"):
        tracking.load_best("m", tracking_uri=store).predict(table[:5])
    monkeypatch.setenv(weights.FOLDER_VARIABLE, str(moved))
    reloaded = tracking.load_best("m", tracking_uri=store)
    np.testing.assert_array_equal(reloaded.predict_proba(table[:5]), expected)

    monkeypatch.delenv(weights.FOLDER_VARIABLE)
    earlier, more = tracking.load_search("m", tracking_uri=store), mixed_table("binary", 240, 1)
    elsewhere = Settings(foundation_weights=str(moved))
    refitted = workflows.refit(earlier, more[0].assign(y=more[1]), elsewhere, **wiring)
    learner = refitted.model.stack_.named_members_["kumo_tabular"].fits_[0].learner
    assert isinstance(learner, Pretrained) and len(learner.y) == 240
