"""Five decision trees and three SVMs under a neural network, scored by F1."""

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from autostack import StackClassifier

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

trees = [
    (f"tree of depth {depth}", DecisionTreeClassifier(max_depth=depth, random_state=0))
    for depth in (1, 2, 3, 5, 8)
]
# These SVMs have no probabilities, so the network sees their decision values.
svms = [(f"{kernel} SVM", SVC(kernel=kernel)) for kernel in ("linear", "poly", "rbf")]
network = MLPClassifier(hidden_layer_sizes=(100, 50), alpha=1.0, max_iter=1000, random_state=0)

stack = StackClassifier(trees + svms, network, encoder=StandardScaler()).fit(X_train, y_train)

print("F1 on held-out rows")
scaled = stack.encoder_.transform(X_test)
for name, member in stack.named_members_.items():
    # A fitted member predicts positions in the stack's classes.
    print(f"{name:18} {f1_score(y_test, stack.classes_[member.predict(scaled)]):.3f}")
print(f"{'stack':18} {f1_score(y_test, stack.predict(X_test)):.3f}")
