"""Fit raw features, test on new rows, and draw how the classes separate."""

from matplotlib import pyplot
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from ksda import KSDA, plots

X, y = load_wine(return_X_y=True, as_frame=True)
y = y.map({0: "cultivar 1", 1: "cultivar 2", 2: "cultivar 3"})
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.25, stratify=y, random_state=0
)

model = KSDA().fit(X_train, y_train)
print(f"Accuracy on new rows: {model.score(X_test, y_test):.1%}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
plots.scores(model, y_train, ax=left)
plots.importances(model, top=8, ax=right)
figure.savefig("wine.png", dpi=90)
print("Wrote wine.png")
