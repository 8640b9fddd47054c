"""The classic stack on two columns of iris: scores, decision regions and a grid search.

Writes iris_regions.png to the working directory.
"""

import matplotlib.pyplot as plt
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from autostack import StackClassifier

flowers, y = load_iris(return_X_y=True, as_frame=True)
X = flowers.iloc[:, 1:3]

members = [
    KNeighborsClassifier(n_neighbors=1),
    RandomForestClassifier(n_estimators=20, random_state=1),
    GaussianNB(),
]
models = {
    "1-nearest-neighbour": members[0],
    "random forest": members[1],
    "naive Bayes": members[2],
    "stack on labels": StackClassifier(members, LogisticRegression(), use_probas=False, cv=3),
    "stack on probabilities": StackClassifier(members, LogisticRegression(), cv=3),
}

print("3-fold accuracy")
figure, axes = plt.subplots(1, len(models), figsize=(16, 3.4), sharey=True, layout="constrained")
for (name, model), ax in zip(models.items(), axes, strict=True):
    print(f"{name:28} {cross_val_score(model, X, y, cv=3).mean():.3f}")
    DecisionBoundaryDisplay.from_estimator(
        model.fit(X, y),
        X,
        response_method="predict",
        multiclass_colors="viridis",
        alpha=0.3,
        ax=ax,
    )
    ax.scatter(X.iloc[:, 0], X.iloc[:, 1], c=y, edgecolor="black", s=20)
    ax.set_title(name)
figure.savefig("iris_regions.png")

# Members are reached by their lower-cased class names.
grid = {"kneighborsclassifier__n_neighbors": [1, 5], "meta_learner__C": [0.1, 10.0]}
search = GridSearchCV(models["stack on probabilities"], grid, cv=3).fit(X, y)
print(f"{'best of the grid':28} {search.best_score_:.3f}")
print(f"  with {search.best_params_}")


def seeing(columns):
    """A logistic regression on these columns alone, given by name or by position."""
    return make_pipeline(make_column_transformer(("passthrough", columns)), LogisticRegression())


by_part = StackClassifier(
    [("sepals", seeing([0, 1])), ("petals", seeing(["petal length (cm)", "petal width (cm)"]))]
)
print(
    f"{'members on their own columns':28} {cross_val_score(by_part, flowers, y, cv=3).mean():.3f}"
)
