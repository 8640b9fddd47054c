"""Two members' labels join the original features, on a semicolon-separated file with text columns.

    python examples/text_columns.py [FILE TARGET]

Without a file, it writes a made-up one, campaign.csv, to the working directory.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from autostack import StackClassifier


def write_campaign(path, rows=1200):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "job": rng.choice(["office", "trade", "student", "retired"], rows),
            "mortgage": rng.choice(["yes", "no"], rows),
            "minutes": rng.exponential(4, rows).round(1),
        }
    )
    interest = (abs(table.age - 48) / 6 + table.minutes / 3 + (table.job == "student")) - 2 * (
        table.mortgage == "yes"
    )
    table["subscribed"] = np.where(interest + rng.normal(size=rows) > 3.5, "yes", "no")
    table.to_csv(path, sep=";", index=False)
    return path


path, target = sys.argv[1:] or (write_campaign("campaign.csv"), "subscribed")
X = pd.read_csv(path, sep=";")
y = X.pop(target)

numbers = make_pipeline(SimpleImputer(), StandardScaler())
encode = make_column_transformer(
    (numbers, make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)
members = [
    ("linear SVM", make_pipeline(encode, LinearSVC())),
    ("4-nearest-neighbours", make_pipeline(encode, KNeighborsClassifier(n_neighbors=4))),
]
# passthrough=True one-hot encodes the text columns for the meta-learner.
meta_learner = make_pipeline(StandardScaler(), LogisticRegression())
stack = StackClassifier(members, meta_learner, use_probas=False, cv=3, passthrough=True)

print("3-fold accuracy")
folds = StratifiedKFold(3, shuffle=True, random_state=0)
for name, model in [*members, ("stack", stack)]:
    print(f"{name:22} {cross_val_score(model, X, y, cv=folds).mean():.3f}")
print("The meta-learner sees:", ", ".join(stack.fit(X, y).meta_model_.feature_names))
