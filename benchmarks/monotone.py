"""Measure what monotone columns cost, against a free search and one constrained LightGBM.

    python benchmarks/monotone.py TRAIN TEST --target y --increasing debt --decreasing income

Both files are CSV tables of numbers. For each model, the script prints its score on TEST, and the
share of 200 test rows whose prediction moves the wrong way somewhere along a monotone column.
"""

import argparse
import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from autostack import AutoStackClassifier, AutoStackRegressor


def one_lightgbm(X, y, monotonic, classes):
    """Fit a constrained LightGBM, with its rounds chosen on a fifth of the rows."""
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    constraints = [monotonic.get(column, 0) for column in X]
    model = kind(n_estimators=3_000, learning_rate=0.03, monotone_constraints=constraints)
    model.set_params(verbose=-1, n_jobs=1)
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, random_state=0)
    stop = lightgbm.early_stopping(50, verbose=False)
    model.fit(X_fit, y_fit, eval_set=[(X_held, y_held)], callbacks=[stop])
    return model.set_params(n_estimators=model.best_iteration_).fit(X, y)


def predictions(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def share_broken(model, X, monotonic):
    rows, broken = X[:200], False
    for column, sign in monotonic.items():
        values = np.unique(X[column].quantile(np.linspace(0, 1, 21)))
        curves = [predictions(model, rows.assign(**{column: value})) for value in values]
        broken |= (sign * np.diff(curves, axis=0) < -1e-9).any(axis=0)
    return broken.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--target", required=True)
    parser.add_argument("--increasing", action="append", default=[])
    parser.add_argument("--decreasing", action="append", default=[])
    parser.add_argument("--trials", type=int, default=12)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    X, X_test = pd.read_csv(args.train), pd.read_csv(args.test)
    y, y_test = X.pop(args.target), X_test.pop(args.target)
    monotonic = dict.fromkeys(args.increasing, 1) | dict.fromkeys(args.decreasing, -1)
    classes = y.nunique() == 2
    options = {"trials": args.trials, "folds": 3, "n_jobs": 1, "tracking": False}
    kind, score = AutoStackRegressor, root_mean_squared_error
    if classes:
        kind, score, options["positive"] = AutoStackClassifier, roc_auc_score, y.max()

    models = {
        "one constrained LightGBM": one_lightgbm(X, y, monotonic, classes),
        "monotone search": kind(monotonic=monotonic, **options).fit(X, y),
        "free search": kind(**options).fit(X, y),
    }
    for name, model in models.items():
        figure = score(y_test, predictions(model, X_test))
        print(f"{name}: {figure:.4f}, {share_broken(model, X_test, monotonic):.0%} broken")
        if hasattr(model, "stack_"):
            print("  members:", ", ".join(model.stack_.named_members_))


if __name__ == "__main__":
    main()
