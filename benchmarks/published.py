"""The default beside the best published results, on time series and small tables.

The published figures are in reference/. Those of series.csv come from the tsml-eval and aeon
projects, and those of small.csv from firefly1248/SmallDataBenchmarks.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.measure import geometric_mean, run_parts, show, trial
from benchmarks.protocol import warm_up
from ksda import KSDA

REFERENCE = Path(__file__).parent / "reference"
PARTS = ("X_train", "X_test", "y_train", "y_test")


def archive_split(path):
    with np.load(path) as arrays:
        return [arrays[name] for name in PARTS]


def compare(table):
    """A method without a figure for every set is left out."""
    table = table.dropna(axis=1).round(2)
    show(table)
    ranks = table.rank(axis=1, ascending=False)
    show(pd.DataFrame({"mean": table.mean(), "mean rank": ranks.mean()}).T)


def series(folder):
    """Accuracy on the archive's own splits."""
    table = pd.read_csv(REFERENCE / "series.csv", index_col="name")
    for name in table.index:
        found = trial(KSDA(structure="curve"), *archive_split(folder / "series" / f"{name}.npz"))
        table.loc[name, "KSDA"] = found["accuracy"]
        print(name, found, file=sys.stderr)
    for kind, own in table.groupby("kind", sort=False):
        print(f"### {kind}\n")
        compare(own.drop(columns="kind"))


def series_time(folder):
    """Fitting and predicting, on two threads. It needs the `bench` extra.

    MultiRocket-Hydra is slow, so it runs on every fourth set only.
    """
    from aeon.classification import convolution_based as aeon

    models = {
        "KSDA": KSDA(structure="curve"),
        "MiniRocket": aeon.MiniRocketClassifier(n_jobs=2, random_state=0),
        "MultiRocket-Hydra": aeon.MultiRocketHydraClassifier(n_jobs=2, random_state=0),
    }
    warm_up(KSDA())
    KSDA().fit(np.random.default_rng(0).normal(size=(1300, 20)).cumsum(1), np.arange(1300) % 2)
    kinds, results = pd.read_csv(REFERENCE / "series.csv", index_col="name")["kind"], {}
    for number, name in enumerate(kinds.index[kinds == "one channel"]):
        X, X_test, y, y_test = archive_split(folder / "series" / f"{name}.npz")
        split, results[name] = (X.astype(float), X_test.astype(float), y, y_test), {}
        for method, model in list(models.items())[: 2 if number % 4 else 3]:
            if not number or name == "Chinatown":  # these two make everything compile, untimed
                trial(model, *split)
            found = trial(model, *split)
            results[name][method] = found["fit s"] + found["predict s"]
    times = pd.DataFrame(results).T
    show(times)
    ratios = times.rdiv(times["KSDA"], axis=0).drop(columns="KSDA")
    summary = {
        "ours as a multiple": ratios.apply(lambda own: geometric_mean(own.dropna())),
        "of the total": (ratios * times).sum()[ratios.columns] / times[ratios.columns].sum(),
        "at most": ratios.max(),
    }
    show(pd.DataFrame(summary))


def average_precision(y, probabilities):
    if probabilities.shape[1] == 2:
        return average_precision_score(y, probabilities[:, 1])
    return average_precision_score(y, probabilities, average="weighted")


def small(folder):
    """Average precision over the four published folds.

    Some tables repeat rows, so a second figure is for the test rows with no twin in training.
    """
    table, on_new_rows = pd.read_csv(REFERENCE / "small.csv", index_col="name"), []
    for name in table.index:
        X = pd.read_parquet(folder / "small" / f"{name}.parquet")
        y, folds, scores = X.pop("class").to_numpy(), X.pop("fold").to_numpy(), []
        keys = pd.util.hash_pandas_object(X, index=False).to_numpy()
        for test in (folds == fold for fold in range(4)):
            found = KSDA().fit(X[~test], y[~test]).predict_proba(X[test])
            is_new = ~np.isin(keys[test], keys[~test])
            scores.append(100 * average_precision(y[test], found))
            on_new_rows.append(100 * average_precision(y[test][is_new], found[is_new]))
        table.loc[name, "KSDA"] = np.mean(scores)
    compare(table)
    print(f"KSDA on the rows without a twin: {np.mean(on_new_rows):.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, series, small, series_time)
