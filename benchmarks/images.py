"""Images as flat rows, with no shape given, beside the same rows taken as a table."""

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneGroupOut, train_test_split

from benchmarks.measure import run_parts, show, trial
from benchmarks.mnist import mnist
from benchmarks.protocol import suite_splits
from ksda import KSDA


def few_rows(folder):
    X, X_test, y, y_test = mnist(folder)
    splits = [
        (n, s) for n, _, s in suite_splits(folder) if n in ("coil20", "orl", "warpar10p", "yale")
    ]
    for seed in range(3):
        some, _, labels, _ = train_test_split(X, y, train_size=1000, stratify=y, random_state=seed)
        splits.append(("1,000 of MNIST", (some, X_test, labels, y_test)))
    results = [
        {
            "set": name,
            **{s: trial(KSDA(structure=s), *split)["accuracy"] for s in ("table", "auto")},
        }
        for name, split in splits
    ]
    show(pd.DataFrame(results).groupby("set").mean(), digits=1)


def eth80(folder):
    with np.load(folder / "paper" / "eth80.npz") as arrays:
        X, y, objects = arrays["X"], arrays["y"], arrays["groups"]
    hits = [
        KSDA().fit(X[train], y[train], objects[train]).predict(X[test]) == y[test]
        for train, test in LeaveOneGroupOut().split(X, y, objects)
    ]
    print(f"Each object left out in turn: {100 * np.concatenate(hits).mean():.1f}")


if __name__ == "__main__":
    run_parts(__doc__, few_rows, eth80)
