"""Many small classes beside LDA; and classes of several modes, with and without subclasses."""

import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.measure import run_parts, show
from benchmarks.protocol import load
from ksda import KDA, KSDA

SEEDS = range(3)


def gaussian_classes(n_classes, rows_each, n_features, is_mixed, seed):
    """With `is_mixed`, a random matrix makes the noise strongly correlated."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(n_classes, n_features)) * 1.8 / n_features**0.25
    mixing = random.normal(size=(n_features, n_features)) if is_mixed else np.eye(n_features)
    labels = [np.arange(size) % n_classes for size in (n_classes * rows_each, 4000)]
    rows = [(centres[y] + random.normal(size=(len(y), n_features))) @ mixing for y in labels]
    return *rows, *labels


def many_small(_):
    results = []
    for case in [(c, r, *rest) for c in (50, 200) for r in (4, 10) for rest in ((20, 0), (40, 1))]:
        for seed in SEEDS:
            X, X_test, y, y_test = gaussian_classes(*case, seed)
            found = KSDA().fit(X, y).predict_proba(X_test)
            lda = LinearDiscriminantAnalysis().fit(X, y).score(X_test, y_test)
            results.append((*case, lda, np.mean(found.argmax(1) == y_test), found.max(1).mean()))
    keys = ["classes", "rows each", "features", "correlated"]
    table = pd.DataFrame(results, columns=[*keys, "LDA", "KSDA", "confidence"])
    show(100 * table.groupby(keys).mean(), digits=1)


def modes(folder):
    """Two classes, each made of several digits or letters. At most 1,000 rows train."""
    sets = {
        "even or odd digit": load_digits(return_X_y=True),
        "even or odd letter": load(folder / "suite" / "letter.npz"),
    }
    settings = {
        "the default": {},
        "linear kernel": {"kernel": "linear"},
        "homoscedastic, nearest mean": {"criterion": "homoscedastic", "classifier": "nearest_mean"},
    }
    results = []
    for name, (X, fine) in sets.items():
        fine = np.unique(fine, return_inverse=True)[1]
        for seed in SEEDS:
            sizes = {"train_size": 1000, "test_size": min(3000, len(X) - 1000)}
            X_train, X_test, y, y_test = train_test_split(X, fine, random_state=seed, **sizes)
            models = {(n, k.__name__): k(**own) for n, own in settings.items() for k in (KDA, KSDA)}
            models["the default", "KSDA"] = KSDA(n_subclasses=5)
            for (setting, kind), model in models.items():
                model.fit(X_train, y % 2)
                results.append((name, setting, kind, model.score(X_test, y_test % 2)))
                if setting == "the default":  # does a picture of two axes show the modes?
                    points, new = (model.transform(each)[:, :2] for each in (X_train, X_test))
                    shown = KNeighborsClassifier().fit(points, y).score(new, y_test)
                    results.append((name, "modes told apart on two axes", kind, shown))
    table = pd.DataFrame(results, columns=["set", "setting", "model", "accuracy"])
    show(100 * table.pivot_table("accuracy", "setting", ["set", "model"], sort=False), digits=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, many_small, modes)
