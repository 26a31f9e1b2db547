"""The three large tables beside CatBoost and a forest, and covertype from 1,000 rows up.

Each fit runs alone in a new process, under a cap on memory and time.
"""

import multiprocessing
import resource
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from benchmarks.measure import data_parser, peak_gibibytes, seconds, show, trial
from ksda import KSDA

SETS = ("covertype", "sleep", "fars")
SIZES = (
    1000,
    1200,
    1201,
    1400,
    2000,
    2800,
    4000,
    5000,
    7000,
    10_000,
    10_001,
    14_000,
    20_000,
    28_000,
    40_000,
)
RIVAL_SIZES = (1000, 2000, 5000, 10_000, 20_000, 40_000)
MOST_BYTES, MOST_SECONDS = 12 * 2**30, 7200  # CatBoost is slow on the categories of fars
PLOT = Path("rows.png")


def split_of(folder, name, method):
    """The forest gets the categories one-hot, and the others get the frame."""
    frame = pd.read_parquet(folder / "field" / "large" / f"{name}.parquet")
    y = pd.factorize(frame.pop("class"), sort=True)[0]
    X = pd.get_dummies(frame).to_numpy(float) if method == "forest" else frame
    return train_test_split(X, y, train_size=0.8, stratify=y, random_state=0)


def model_of(method, X):
    if method == "CatBoost":
        from catboost import CatBoostClassifier

        text = list(X.select_dtypes(exclude=["number", "bool"]))
        return CatBoostClassifier(
            thread_count=2, verbose=0, allow_writing_files=False, cat_features=text
        )
    if method == "forest":
        return RandomForestClassifier(200, n_jobs=2, random_state=0)
    return KSDA(effort="quick") if method == "quick" else KSDA()


def measure(folder, name, method, sizes, repeats):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.alarm(MOST_SECONDS)
    X, X_test, y, y_test = split_of(folder, name, method)
    if method not in ("CatBoost", "forest"):  # imports and compilation are not timed
        model_of(method, X).fit(X[:2500], y[:2500]).predict(X_test[:100])
    results = []
    for size in sizes:
        split = X[:size], X_test, y[:size], y_test
        model = model_of(method, X)
        best = pd.DataFrame(trial(model, *split) for _ in range(repeats)).min()
        best["predict s"] = min(seconds(model.predict, X_test) for _ in range(3))
        results.append({"rows": len(y[:size]), **best, "peak GiB": peak_gibibytes()})
    return results


def alone(folder, name, method, sizes=(None,), repeats=1):
    # Not a multiprocessing.Pool: in its daemons, joblib would give the forest one core.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        job = pool.submit(measure, folder, name, method, sizes, repeats)
        results = [{"set": name, "method": method, **each} for each in job.result()]
    print(*results, sep="\n", file=sys.stderr)
    return results


def tables(folder, names, methods):
    results = pd.DataFrame(r for name in names for m in methods for r in alone(folder, name, m))
    show(results.set_index(["set", "method"]))
    show(results.groupby("method", sort=False)[["accuracy", "fit s", "predict s"]].mean())


def sizes(folder, rivals):
    ours = pd.DataFrame(alone(folder, "covertype", "KSDA", SIZES, repeats=2)).set_index("rows")
    times = ours["fit s"]
    doubled = [times.get(2 * rows, np.nan) / time for rows, time in times.items()]
    show(ours.assign(**{"of slowest so far": times / times.cummax(), "doubling": doubled}))
    if rivals:
        theirs = [r for method in rivals for r in alone(folder, "covertype", method, RIVAL_SIZES)]
        show(pd.DataFrame(theirs))
        plot(pd.concat([ours.reset_index(), pd.DataFrame(theirs)]))


def plot(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = zip(
        figure.subplots(1, 2), ("accuracy", "fit s"), ("Accuracy, %", "Seconds to fit"), strict=True
    )
    styles = {"KSDA": ("#0072b2", "o"), "CatBoost": ("#d55e00", "s"), "forest": ("#009e73", "^")}
    for axes, column, label in panels:
        for method, own in results.groupby("method", sort=False):
            colour, marker = styles[method]
            axes.plot(own["rows"], own[column], color=colour, marker=marker, ms=4, label=method)
        axes.set(xscale="log", xlabel="Thousands of training rows", ylabel=label)
        axes.set_xticks(RIVAL_SIZES, [rows // 1000 for rows in RIVAL_SIZES])
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    figure.axes[0].legend(frameon=False)
    figure.savefig(PLOT, dpi=110)


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--only", choices=("tables", "sizes"))
    parser.add_argument("--alone", action="store_true", help="skip the rivals")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments = parser.parse_args()
    rivals = [] if arguments.alone else ["CatBoost", "forest"]
    if arguments.only != "sizes":
        tables(arguments.data, arguments.sets, ["KSDA", "quick", *rivals])
    if arguments.only != "tables":
        sizes(arguments.data, rivals)
