"""Images as flat rows, with no shape given, beside the same rows taken as a table."""

import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.measure import data_parser, show, trial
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


if __name__ == "__main__":
    few_rows(data_parser(__doc__).parse_args().data)
