"""What else a user waits for, as ratios of processor times on one thread, or of sizes."""

import shutil
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import ksda
from benchmarks.files import python_seconds
from benchmarks.growth import recordings
from benchmarks.measure import run_parts, show

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def in_turns(count, *calls):
    """Each call's least processor time. They take turns, so that all meet the same load."""

    def seconds(call):
        start = time.process_time()
        call()
        return time.process_time() - start

    return np.min([list(map(seconds, calls)) for _ in range(count)], axis=0)


def show_ratios(results, ours, yardstick):
    table = pd.DataFrame(results, [ours, yardstick]).T
    show(table.assign(ratio=table[ours] / table[yardstick]))


def one_row(folder):
    """`predict` on a frame of one spectrum, beside an SVC that was fitted on the same frame."""
    results = {}
    for path in sorted((folder / "field" / "spectra").glob("*.parquet")):
        frame = pd.read_parquet(path)
        frame = frame.sample(min(len(frame), 300), random_state=0)
        X, y = frame.drop(columns=["class", "group"], errors="ignore"), frame["class"]
        models = [model.fit(X[1:], y[1:]) for model in (ksda.KSDA(), SVC())]
        calls = [partial(model.predict, X[:1]) for model in models]
        results[path.stem, X.shape[1]] = 1000 * in_turns(30, *calls)
    show_ratios(results, "ksda ms", "SVC ms")


def reasons(folder):
    """`--explain 1` beside plain `ksda predict`, and `explain` beside `predict` in one process."""
    commands, methods = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        gestures, model_file = Path(scratch, "recordings"), Path(scratch, "model.ksda")
        for number, (row, label) in enumerate(zip(*recordings(None, 300, None)[1:], strict=True)):
            (path := gestures / f"kind {label}" / f"{number}.csv").parent.mkdir(
                parents=True, exist_ok=True
            )
            pd.DataFrame({"time": np.arange(len(row)) / 100, "signal": row}).to_csv(
                path, index=False
            )
        for root in (gestures, folder / "real" / "spoken_digits"):
            data = ksda.read(root)
            ksda.save(model := ksda.KSDA().fit(data.X, data.y), model_file)
            predict = partial(
                python_seconds, "-m", "ksda", "predict", model_file, root, **ONE_THREAD
            )
            commands[root.name] = predict("--explain", 1), min(predict(), predict())
            calls = (partial(method, data.X[::5]) for method in (model.explain, model.predict))
            methods[root.name] = in_turns(2, *calls)
    show_ratios(commands, "--explain s", "ksda predict s")
    show_ratios(methods, "explain s", "predict s")


def classes(_):
    """Studies of Gaussian classes in 20 columns, by the number of classes and of rows in each."""

    def study(n_classes, n_each):
        random, y = np.random.default_rng(0), np.repeat(np.arange(n_classes), n_each)
        X = random.normal(size=(n_classes, 20))[y] + random.normal(size=(len(y), 20))
        return partial(ksda.assess, X, y)

    small = in_turns(3, study(20, 10))[0]
    times = {shape: (in_turns(1, study(*shape))[0], small) for shape in ((200, 10), (20, 100))}
    show_ratios(times, "s", "20 classes of 10 rows, s")


def model_size(_):
    """The file of a model of 1,000 recordings, beside their readings in float32."""
    fit, X, y = recordings(None, 1000, None)
    with tempfile.TemporaryDirectory() as scratch:
        ksda.save(fit(X, y), path := Path(scratch, "model.ksda"))
        print(f"Loading takes {in_turns(2, partial(ksda.load, path))[0]:.2f} s.")
        sizes = np.array([path.stat().st_size, 4 * sum(map(len, X))])
    show_ratios({"200 to 300 readings": sizes / 1e6}, "model MB", "readings MB")


def first_fit(_):
    """`ksda fit` on iris with nothing in Numba's cache, beside the same again."""
    with tempfile.TemporaryDirectory() as scratch:
        table, cache, times = Path(scratch, "iris.csv"), Path(scratch, "numba"), []
        load_iris(as_frame=True).frame.to_csv(table, index=False)
        command = "-m", "ksda", "fit", table, "-o", Path(scratch, "iris.ksda")
        fit = partial(python_seconds, *command, NUMBA_CACHE_DIR=str(cache), **ONE_THREAD)
        for _ in range(3):
            shutil.rmtree(cache, ignore_errors=True)
            times.append((fit(), fit()))
    show_ratios({"iris": np.min(times, axis=0)}, "first s", "later s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        run_parts(__doc__, one_row, reasons, classes, model_size, first_fit)
