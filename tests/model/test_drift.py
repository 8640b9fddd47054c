import numpy as np
import pandas as pd
import pytest
from tables import KINDS, mixed_table

from autostack.model.service.drift import ColumnProfile, DriftWarning, DriftWatch, ScoreProfile
from autostack.model.service.sources import Sources
from autostack.table.dataset import prepare
from autostack.validation.metrics import METRICS

pytestmark = [
    pytest.mark.filterwarnings("error::autostack.model.service.drift.DriftWarning"),
    pytest.mark.filterwarnings("ignore::autostack.table.encoder.CellWarning"),
]


def awkward(rows, seed, first_day="2024-01-01"):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "normal": rng.normal(size=rows),
            "tail": rng.pareto(1.0, rows),
            "mostly_zero": rng.lognormal(5, 1, rows) * (rng.random(rows) < 0.15),
            "patchy": np.where(rng.random(rows) < 0.4, np.nan, rng.poisson(2, rows)),
            "flag": rng.random(rows) < 0.2,
            "shop": [f"s{code}" for code in rng.zipf(1.3, rows)],
            "day": pd.Timestamp(first_day) + pd.to_timedelta(rng.integers(0, 90, rows), "D"),
            "note": [" ".join(f"w{n}" for n in words) for words in rng.integers(0, 50, (rows, 8))],
        }
    )


def watcher(training):
    data = prepare(training, np.arange(len(training)) % 2, types={"shop": "category"})
    profile = ColumnProfile(data.X, data.X, Sources.of(data.encoder), len(training))

    def findings(*batches):
        watch = DriftWatch(profile, None)
        for batch in batches:
            watch.add(data.encoder.transform(batch), None)
        return {(found.column, found.kind) for found in watch.findings()}

    return findings


@pytest.mark.parametrize("trained_on", [40, 2_000])
def test_like_rows_are_quiet_at_any_batch_size(trained_on):
    findings, later = watcher(awkward(trained_on, 0)), awkward(10_000, 1, "2025-01-01")
    for size in (1, 3, 10, 100, 1_000, 10_000):
        for start in range(0, min(10 * size, len(later)), size):
            assert findings(later.iloc[start : start + size]) == set()


@pytest.fixture(scope="module")
def findings():
    return watcher(awkward(1_000, 0))


@pytest.mark.parametrize(
    ("column", "change", "kind"),
    [
        ("normal", lambda cells: np.nan, "empty"),
        ("patchy", lambda cells: np.nan, "empty"),
        ("note", lambda cells: None, "empty"),
        ("day", lambda cells: None, "empty"),
        ("shop", lambda cells: "new " + cells, "empty"),
        ("normal", lambda cells: cells * 100, "range"),
        ("tail", lambda cells: -cells, "range"),
        ("normal", lambda cells: cells / 100, "scale"),
        ("tail", lambda cells: cells * 12, "scale"),
        ("mostly_zero", lambda cells: cells / 8, "scale"),
        ("flag", lambda cells: False, "scale"),
    ],
)
def test_a_changed_column_is_named(findings, column, change, kind):
    rows = awkward(300, 1)
    rows[column] = change(rows[column])
    assert findings(rows) == {(column, kind)}


def test_batches_add_up(findings):
    rows = awkward(20, 1).assign(patchy=np.nan)
    assert findings(rows.iloc[:2]) == set()
    assert findings(*(rows.iloc[at : at + 2] for at in range(0, 20, 2))) == {("patchy", "empty")}


@pytest.mark.parametrize("kind", KINDS)
def test_predict_warns_of_columns_and_scores(search, kind):
    model = search(*mixed_table(kind, rows=400), trials=2).model
    rows, _ = mixed_table(kind, rows=5_000, seed=1)
    for size in (1, 10, 5_000):
        model.predict(rows.iloc[:size])
    with pytest.warns(DriftWarning, match="'a' is empty in 100%") as caught:
        model.predict(rows.assign(a=np.nan))
    assert [found.kind for found in caught[0].message.findings] == ["empty", "scores"]
    assert caught[0].filename == __file__


def test_remembering_the_training_labels_is_no_drift():
    rng = np.random.default_rng(0)
    probability = rng.beta(12, 28, 5_000)
    y = (rng.random(5_000) < probability).astype(int)
    task = prepare(pd.DataFrame({"probability": probability}), y).task

    def both(positive):
        return np.column_stack([1 - positive, positive])

    profile = ScoreProfile(task, METRICS["log_loss"].objective, y, both(probability), len(y))
    assert not profile.findings(profile.count(both((probability + y) / 2)))
    for shifted in (probability / 2, probability + 0.2):
        assert profile.findings(profile.count(both(shifted)))


def test_later_rows_of_a_trend_are_no_drift(search):
    X, y = mixed_table("regression")
    X["step"] = np.arange(len(y))
    model = search(
        X, y + X["step"] / 10, order="step", space={"slots": {"linear": {}}}, trials=1
    ).model
    assert "step" in model.required_columns_
    later = model.predict(X.assign(step=X["step"] + len(y)))  # a DriftWarning is an error here
    assert later.mean() > y.mean() + 20
