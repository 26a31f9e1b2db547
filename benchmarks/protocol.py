"""The splits and the rival that the benchmarks share."""

from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

SMALL_TABLES = [
    "breastcancer",
    "ecoli",
    "glass",
    "haberman",
    "ionosphere",
    "pima",
    "sonar",
    "vehicle",
    "yeast",
]


def load(path: Path):
    with np.load(path) as arrays:
        return arrays["X"].astype(np.float64), arrays["y"]


def suite_splits(folder: Path, first_seed: int = 0):
    """Yield (name, seed, (X_train, X_test, y_train, y_test)). Experiment on seeds from 100."""
    paths = sorted((folder / "suite").glob("*.npz"))
    if not paths:
        raise SystemExit(f"No .npz files in {folder / 'suite'}.")
    for path in paths:
        X, y = load(path)
        n_train = min(1000, int(0.7 * len(y)))
        sizes = {"train_size": n_train, "test_size": min(3000, len(y) - n_train)}
        for seed in range(first_seed, first_seed + (3 if len(y) < 1100 else 1)):
            yield path.stem, seed, train_test_split(X, y, stratify=y, random_state=seed, **sizes)


def tuned_svc(n_features: int, seed: int = 0):
    grid = {"C": [0.1, 1, 10, 100, 1000], "gamma": np.array([1 / 16, 1 / 4, 1, 4, 16]) / n_features}
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return make_pipeline(StandardScaler(), GridSearchCV(SVC(), grid, cv=folds, n_jobs=2))


def best_svc(search):
    """An unfitted SVC with the parameters that `tuned_svc` found."""
    return make_pipeline(StandardScaler(), SVC(**search[-1].best_params_))


def warm_up(*models):
    """Start the rival's worker processes and finish everyone's imports before any timing."""
    X, y = np.random.default_rng(0).normal(size=(100, 4)), np.arange(100) % 2
    for model in (tuned_svc(4), *models):
        model.fit(X, y)
