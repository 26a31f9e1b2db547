"""Large tables beside an SVC; the Nyström solver on a memory-mapped file; fits through Dask."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.measure import allocated_bytes, run_parts, seconds, show, trial
from benchmarks.protocol import best_svc, load, tuned_svc
from ksda import KSDA


def tables(folder):
    results = {}
    for path in (folder / "suite" / "letter.npz", folder / "large" / "shuttle.npz"):
        X, y = load(path)
        split = train_test_split(X, y, train_size=0.8, stratify=y, random_state=0)
        X_some, _, y_some, _ = train_test_split(
            split[0], split[2], train_size=5000, stratify=split[2], random_state=0
        )
        search = tuned_svc(X.shape[1])
        search_seconds = seconds(search.fit, X_some, y_some)
        rival = trial(best_svc(search), *split)
        results[path.stem, "SVC"] = rival | {"fit s": rival["fit s"] + search_seconds}
        results[path.stem, "KSDA"] = trial(KSDA(), *split)
    show(pd.DataFrame(results).T)


def mixture(n_rows, seed):
    """Three classes of four Gaussian clusters each, in 50 features."""
    random = np.random.default_rng(seed)
    clusters = random.integers(12, size=n_rows)
    centres = 0.5 * np.random.default_rng(0).normal(size=(12, 50))
    return centres[clusters] + random.normal(size=(n_rows, 50)), clusters % 3


def millions(_):
    X_test, y_test = mixture(20_000, seed=1)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "X.npy"
        X, y = (
            np.lib.format.open_memmap(path, "w+", float, (5_000_000, 50)),
            np.empty(5_000_000, int),
        )
        for start in range(0, len(X), 100_000):
            X[start : start + 100_000], y[start : start + 100_000] = mixture(100_000, start + 2)
        X.flush()
        X = np.load(path, mmap_mode="r")
        results = {
            n_rows: trial(KSDA(n_landmarks=500), X[:n_rows], X_test, y[:n_rows], y_test)
            for n_rows in (50_000, 500_000, 5_000_000)
        }
        table = pd.DataFrame(results).T
        show(table.assign(growth=table["fit s"] / table["fit s"].shift()))

        model, result = KSDA(), {}
        peak = allocated_bytes(lambda: result.update(trial(model, X, X_test, y, y_test)))
        print(f"KSDA(), {model.n_landmarks_} landmarks: {peak / 2**30:.2f} GiB allocated, {result}")


def two_workers():
    from distributed import Client

    return Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def cluster(_):
    import dask.array

    (X, y), (X_test, y_test) = mixture(500_000, seed=2), mixture(20_000, seed=1)
    local, remote = KSDA(n_landmarks=500), KSDA(n_landmarks=500)
    results = {"local": trial(local, X, X_test, y, y_test)}
    with two_workers():
        X_lazy, y_lazy = (dask.array.from_array(part, chunks=50_000).persist() for part in (X, y))
        results["two Dask workers"] = trial(remote, X_lazy, X_test, y_lazy, y_test)
    show(pd.DataFrame(results).T)
    print(f"Predictions that agree: {np.mean(local.predict(X_test) == remote.predict(X_test)):.3%}")


def with_categories_and_gaps(frame):
    """Covertype's indicators become its two categories again, and 1% of three columns go blank."""
    mixed = frame.iloc[:, :10].assign(
        wilderness=frame.iloc[:, 10:14].idxmax(axis=1).astype("category"),
        soil=frame.iloc[:, 14:].idxmax(axis=1),
    )
    random = np.random.default_rng(0)
    for name in (*mixed.columns[1:3], "soil"):
        mixed[name] = mixed[name].mask(random.random(len(mixed)) < 0.01)
    return mixed


def cells(folder):
    """Covertype in memory and on Dask, and what it loses if its rows must stay on the cluster."""
    import dask.dataframe

    numbers = pd.read_parquet(folder / "field" / "large" / "covertype.parquet")
    y, results = numbers.pop("class"), {}

    def run(name, model, X, place):
        split = train_test_split(X, y, train_size=0.8, stratify=y, random_state=0)
        X_train, X_test, y_train, y_test = (part.reset_index(drop=True) for part in split)
        fit_seconds = seconds(model.fit, place(X_train), place(y_train))
        accuracy = 100 * model.score(place(X_test), place(y_test))
        results[name] = {"solver": model.solver_, "accuracy": accuracy, "fit s": fit_seconds}

    def on_dask(part):
        return dask.dataframe.from_pandas(part, npartitions=4).persist()

    mixed = with_categories_and_gaps(numbers)
    with two_workers():
        # Imports and compilation are not timed, here or on the workers.
        KSDA(effort="quick").fit(on_dask(mixed[:3000]), y[:3000]).predict(mixed[:100])
        run("gaps and categories, in memory", KSDA(), mixed, lambda part: part)
        run("gaps and categories, on Dask", KSDA(), mixed, on_dask)
        run("numbers, on Dask", KSDA(), numbers, on_dask)
        run("numbers, left on Dask", KSDA(solver="nystrom"), numbers, on_dask)
        run("numbers, on Dask, in 80 MB", KSDA(max_memory="80MB"), numbers, on_dask)
    show(pd.DataFrame.from_dict(results, orient="index"))


if __name__ == "__main__":
    run_parts(__doc__, tables, millions, cluster, cells)
