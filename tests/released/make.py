"""Makes the small store that tests/test_upgrade.py opens, with a released autostack.

    git worktree add /tmp/release COMMIT
    PYTHONPATH=/tmp/release python tests/released/make.py

It writes format-N.tar.xz beside itself. Formats 1, 2 and 3 are from 9d638cf, cfbf684 and
d1f9d0e (0.3.0). The script calls the release's internals, so it is adapted for each new format.
"""

import os
import tarfile
from dataclasses import fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import make_scorer

import autostack
from autostack import workflows
from autostack.features.recipe import Recipe
from autostack.learners import LEARNERS
from autostack.settings import Settings
from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space
from autostack.table.reading import read_table
from autostack.tracking import load_search

SMALL = {
    "catboost": {"iterations": 5, "depth": 2},
    "hist_gradient_boosting": {"max_iter": 5},
    "lightgbm": {"num_leaves": 3, "learning_rate": 0.5},
    "xgboost": {"max_depth": 2, "learning_rate": 0.5},
    "mlp": {"width": 8, "depth": 1},
    "gaussian_process": {"steps": 2},
} | {name: {"n_estimators": 3} for name in ("adaboost", "bagging", "extra_trees", "random_forest")}
SWITCHES = {
    "encoding": "dense",
    "target_encode": True,
    "codes": True,
    "trend": False,
    "top_columns": 6,
    "crosses": 2,
    "pairs": 2,
    "pair_bins": 4,
    "splines": 3,
    "projections": 2,
    "scaling": "quantile",
    "log_target": True,
    "words": 8,
    "word_scores": True,
    "topics": 3,
}


def table(rows=90):
    """A column of every kind, and two targets."""
    rng = np.random.default_rng(0)
    words = ["late", "kind", "broken", "cheap", "again", "never", "quick", "rude", "fine", "box"]
    spend, plan = rng.lognormal(size=rows).round(2), rng.choice(["basic", "plus", "max"], rows)
    signal = np.log(spend) + (plan == "basic") + rng.normal(0, 0.3, rows)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    columns = {
        "spend": spend,
        "calls": pd.Series(rng.integers(0, 9, rows)).where(rng.random(rows) > 0.1),
        "discount": [f"{share}%" for share in rng.integers(0, 40, rows)],
        "plan": plan,
        "mobile": rng.choice(["true", "false"], rows),
        "joined": joined.strftime("%d/%m/%Y"),
        "called_at": [f"{hour:02}:30" for hour in rng.integers(0, 24, rows)],
        "comment": [" ".join(rng.choice(words, 7)) for _ in range(rows)],
        "churn": np.where(signal > 0.6, "left", "stayed"),
        "price": np.exp(signal / 2).round(3),
    }
    return pd.DataFrame(columns)


def panel(months=30):
    """Monthly sales of four shops, with cells whose reading depends on the release."""
    rng = np.random.default_rng(1)
    month, shop = np.divmod(np.arange(4 * months), 4)
    staff = rng.integers(1, 9, len(shop))
    columns = {
        "month": [f"{2019 + n // 12}-{n % 12 + 1:02}-01" for n in month],
        "shop": np.array(["north", "south", "east", "west"])[shop],
        "staff": staff,
        "opened": [f"15/03/{year % 100:02}" for year in rng.integers(1960, 2018, len(shop))],
        "stock": [f"{n} kg" if n < 9 else f"{n}00 g" for n in rng.integers(1, 19, len(shop))],
        "budget": [f"${n / 10}K" for n in rng.integers(10, 99, len(shop))],
        "sales": (50 + month + 9 * shop + 3 * staff + rng.normal(size=len(shop))).round(1),
    }
    return pd.DataFrame(columns)


def space():
    switches = {field.name: SWITCHES[field.name] for field in fields(Recipe)}
    slots = {"switches": {"learner": "linear", "gain": 9, "start": switches}}
    slots["decision_tree"] = {"gain": 8, "ranges": {"max_depth": {"low": 1, "high": 6}}}
    slots["own"] = {"learner": "sklearn.linear_model.BayesianRidge"}
    trained = [name for name, learner in LEARNERS.items() if learner.family != "pretrained"]
    slots |= {name: {"start": SMALL.get(name, {})} for name in trained if name not in slots}
    return {"slots": slots, "meta_learners": {"nonnegative": {}, "average": {}}}


def hits(y_true, y_pred):
    print("stored code ran")
    return float(np.mean(y_true == y_pred))


def search(name, other_target, metric):
    """Version 1 is a short search, and version 2 an average of every learner."""
    frame = read_table("table.csv")
    settings = Settings(trials=4, folds=3, jobs=1, space="space.yaml", drop=[other_target])
    settings = replace(settings, metric=metric)
    stored = load_search(run_id=workflows.search(frame, name, settings, name=name).logged.run_id)

    setup = stored.setup
    starts = BoundSpace(load_space("space.yaml"), setup.problem).starts
    members = tuple(starts.values())
    everything = replace(stored.trials[0].candidate, members=members, meta_learner="average")
    if hasattr(workflows, "_run_fixed"):  # before format 3
        workflows._run_fixed(stored, everything, lambda: (setup, stored.sample()), None, None, ())
    else:
        with workflows.session.Session(settings) as session:
            setup = replace(setup, derived_from=stored.run_id)
            if hasattr(workflows.session, "Claim"):  # format 3
                session.fit(setup, everything, stored.sample, workflows.session.Claim())
            else:
                session.fit(setup, everything, stored.sample())

    model = autostack.load_best(name)
    predicted = getattr(model, "predict_proba", model.predict)(frame)
    np.save(f"{name}-predicted.npy", predicted)
    features = autostack.load_meta_features(stored.run_id, nested=True)
    features.to_parquet(f"{name}-meta-features.parquet")
    return stored._search.data.tags["autostack.format"]


def search_panel():
    """Search with groups and a time order. The stores of formats 1 and 2 lack this name."""
    panel().to_csv("panel.csv", index=False)
    frame = read_table("panel.csv")
    settings = Settings(trials=4, folds=3, jobs=1, space="space.yaml", groups="shop", order="month")
    workflows.search(frame, "sales", settings, name="sales")
    np.save("sales-predicted.npy", autostack.load_best("sales").predict(frame))


def anonymous(entry):
    entry.uname = entry.gname = ""
    return None if entry.name.endswith("__pycache__") else entry


if __name__ == "__main__":
    home = Path(__file__).resolve().parent
    with TemporaryDirectory() as project:
        os.chdir(project)
        table().to_csv("table.csv", index=False)
        Path("space.yaml").write_text(yaml.safe_dump(space(), sort_keys=False))
        search("churn", "price", make_scorer(hits))
        number = search("price", "churn", "rmse")
        search_panel()
        with tarfile.open(home / f"format-{number}.tar.xz", "w:xz", preset=9) as archive:
            archive.add(".", filter=anonymous)
