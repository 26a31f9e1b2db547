"""Accuracy and fitting time on spectra, signals, omics and tables, beside each field's own tool."""

import sys
import time
import warnings

import numpy as np
import pandas as pd

from benchmarks.measure import data_parser, geometric_mean, show
from benchmarks.protocol import as_numbers, field_splits
from benchmarks.rivals import RIVALS
from ksda import KSDA


def ours(kind, frame, X, y, groups, train):
    model = KSDA().fit(frame.iloc[train], y[train], None if groups is None else groups[train])
    return lambda test: model.predict(frame.iloc[test])


def measure(folder, kind, first_seed, methods):
    is_warm = False
    for name, seed, frame, y, groups, train, test in field_splits(folder, kind, first_seed):
        X = as_numbers(frame, train)
        for method, fit in methods.items():
            if not is_warm:  # imports and compilation are not timed
                fit(kind, frame, X, y, groups, train)
            start = time.perf_counter()
            predict = fit(kind, frame, X, y, groups, train)
            seconds = time.perf_counter() - start
            accuracy = 100 * np.mean(predict(test) == y[test])
            print(f"{kind} {name} {seed} {method} {accuracy:.2f} {seconds:.2f}", file=sys.stderr)
            yield {"set": name, "method": method, "accuracy": accuracy, "seconds": seconds}
        is_warm = True


def summarise(results):
    by_set = results.groupby(["set", "method"], sort=False).mean().unstack(sort=False)
    accuracy, times = by_set["accuracy"], by_set["seconds"]
    show(accuracy, digits=1)
    gains = accuracy.rsub(accuracy["KSDA"], axis=0)
    summary = {
        "accuracy": accuracy.mean(),
        "our gain": gains.mean(),
        "our wins": (gains > 0.25).sum(),
        "our losses": (gains < -0.25).sum(),
        "our worst": gains.min(),
        "we are times faster": times.div(times["KSDA"], axis=0).apply(geometric_mean),
    }
    show(pd.DataFrame(summary))


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="use 100 or more to experiment")
    parser.add_argument("--only", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--alone", action="store_true", help="skip the rivals")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for kind in arguments.only:
        print(f"\n## {kind}\n", flush=True)
        methods = {"KSDA": ours} | ({} if arguments.alone else RIVALS[kind])
        summarise(pd.DataFrame(measure(arguments.data, kind, arguments.first_seed, methods)))
