"""One model of a number, a tag and a label, from its search to its deletion."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from autostack import AutostackError, load_best, load_meta_features
from autostack.search.run import Search
from autostack.tracking import find_model, load_search
from autostack.tracking.models.pyfunc import PyfuncModel

TARGETS = ["rent", "sold", "kind"]
SEARCH = "search homes.csv --target rent --target SOLD --target kind --space space.yaml --folds 3"


def homes(seed, n_rows=150):
    rng = np.random.default_rng(seed)
    size, age, noise = rng.normal(size=(3, n_rows))
    kind = np.array(["flat", "house", "shop"])[np.digitize(age + noise / 2, [-0.5, 0.5])]
    columns = {
        "size": size,
        "rent": 10 + 3 * size + noise,
        "sold": np.where(size + rng.normal(size=n_rows) > 0.5, "yes", "no"),
        "age": age,
        "kind": np.where(np.arange(n_rows) % 5, kind, None),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def first(autostack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("homes")
    homes(0).to_csv(folder / "homes.csv", index=False)
    homes(1).to_csv(folder / "new.csv", index=False)
    (folder / "space.yaml").write_text("slots: {linear: {}, knn: {}}")
    with contextlib.chdir(folder):
        return folder, autostack(f"{SEARCH} --trials 2 --name homes --json")


@pytest.fixture
def found(first, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first[0], tmp_path / "project"))
    return first[1].json


def test_one_version_has_an_estimate_for_each_target(autostack, found):
    assert found["target"] == list(found["estimate"]) == TARGETS
    described = [(one["task"], one["rows"]) for one in found["targets"]]
    assert described == [("regression", 150), ("binary", 150), ("multiclass", 120)]
    [version] = autostack("versions --json").json
    assert {one["target"]: one["estimate"] for one in version["targets"]} == found["estimate"]
    assert load_best().required_columns_ == ["size", "age"]
    assert {row["target"] for row in autostack("leaderboard --json").json} == set(TARGETS)

    rent, sold, kind = (part.setup.problem.plan.fold for part in load_search().parts.values())
    assert (rent == sold).all()
    assert (rent[np.arange(150) % 5 > 0] == kind).all()
    with pytest.raises(AutostackError, match="Choose one with --target"):
        load_meta_features(found["run_id"])
    [config] = Path("mlruns").glob(f"**/{found['run_id']}/**/search.yaml")
    assert yaml.safe_load(config.read_text())["target"] == TARGETS


def test_a_file_and_a_request_get_a_column_for_each_target(autostack, found):
    model, rows = load_best(), homes(1)[["age", "size"]]
    autostack("predict new.csv --out out.csv --proba --interval 0.8 --explain 1")
    written = pd.read_csv("out.csv")
    assert list(written)[:5] == [*TARGETS, "rent_lower", "rent_upper"]
    np.testing.assert_allclose(written["rent"], model["rent"].predict(rows))
    np.testing.assert_allclose(written["sold_proba_yes"], model["sold"].predict_proba(rows)[:, 1])
    assert (written["kind"] == model.predict(rows)[:, 2]).all()
    assert written["kind_reason_1"].mode()[0] == "age"

    served, records = PyfuncModel(model), rows[:2].to_dict("records")
    pd.testing.assert_frame_equal(served.predict(records), written[TARGETS][:2])
    assert list(served.predict(records, {"output": "interval"})) == ["rent_lower", "rent_upper"]
    assert served.predict(records, {"threshold": 0.0})["sold"].tolist() == ["yes", "yes"]
    with pytest.raises(AutostackError, match="Row 1 has no value"):
        served.predict([{"age": None, "size": None}])


def test_each_target_is_evaluated_and_reported(autostack, found):
    scored = autostack("evaluate new.csv --json").json["targets"]
    assert [(one["target"], one["rows"]) for one in scored] == [
        *[("rent", 150), ("sold", 150), ("kind", 120)]
    ]
    assert autostack("evaluate new.csv --target sold --json").json["score"] == scored[1]["score"]
    autostack("report --out homes.html --no-open")
    page = Path("homes.html").read_text()
    assert (page.count("<main"), page.count("<body>")) == (3, 1)


def test_a_challenger_that_loses_on_one_target_stays_out(autostack, found):
    more = pd.concat([homes(0), homes(1)])
    assert autostack("threshold --set 0.2 --target sold --json").json["champion"]
    more.to_csv("more.csv", index=False)
    assert autostack("refit more.csv --json").json["champion"]
    assert load_best().threshold == {"rent": None, "sold": 0.2, "kind": None}

    more = pd.concat([more, homes(2)])
    more["kind"] = np.random.default_rng(0).permutation(more["kind"])
    more.to_csv("broken.csv", index=False)
    refitted = autostack("refit broken.csv --json").json
    assert not refitted["champion"]
    assert "for 'kind'" in refitted["champion_note"]

    assert autostack(f"delete {refitted['run_id']} --yes").status == 0
    assert not list(Path("mlruns").glob(f"**/{refitted['run_id']}"))
    assert len(list(Path("mlruns").glob("**/problem.npz"))) == 6


def test_a_promotion_changes_one_target(autostack, found):
    assert "Choose one with --target" in autostack("promote --trial 0").err
    winners = [one["stack"]["trial"] for one in found["targets"]]
    promoted = autostack(f"promote --trial {1 - winners[2]} --target kind --json").json
    before, after = ([one["stack"]["members"] for one in x["targets"]] for x in (found, promoted))
    assert after[:2] == before[:2]
    assert after[2] != before[2]
    assert find_model().version == 2


def test_a_search_that_dies_before_its_last_target_resumes(autostack, found, monkeypatch):
    run = Search.run

    def run_until_sold(search):
        if search.setup.problem.data.target == "sold":
            raise AutostackError("The power failed.")
        return run(search)

    with monkeypatch.context() as patch:
        patch.setattr(Search, "run", run_until_sold)
        assert "The power failed" in autostack(f"{SEARCH} --trials 1 --name again").err
    stopped = load_search("again")
    assert [len(part.trials) for part in stopped.parts.values()] == [1, 0, 0]

    resumed = autostack(f"search homes.csv --resume {stopped.run_id} --trials 2 --json").json
    assert (resumed["run_id"], resumed["version"]) == (stopped.run_id, 1)
    assert resumed["estimate"] == pytest.approx(found["estimate"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--time 5s", "too short for 3 targets. Allow at least 6 s"),
        ("--target rent", "'rent' is given twice"),
        ("--weight rent", "'rent' is a target"),
        ("--metric rmse", "'sold'"),
        ("--type kind=number", "'kind'"),
    ],
)
def test_bad_input_for_any_target_is_refused_before_a_fit(
    autostack, found, monkeypatch, options, message
):
    monkeypatch.delattr(Search, "run")
    ran = autostack(f"{SEARCH} {options}")
    assert ran.status != 0
    assert message in ran.err.splitlines()[-1]
