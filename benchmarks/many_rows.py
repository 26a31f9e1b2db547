"""Large tables beside an SVC; the Nyström solver on a memory-mapped file, and through Dask."""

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


def cluster(_):
    import dask.array
    from distributed import Client

    (X, y), (X_test, y_test) = mixture(500_000, seed=2), mixture(20_000, seed=1)
    local, remote = KSDA(n_landmarks=500), KSDA(n_landmarks=500)
    results = {"local": trial(local, X, X_test, y, y_test)}
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        X_lazy, y_lazy = (dask.array.from_array(part, chunks=50_000).persist() for part in (X, y))
        results["two Dask workers"] = trial(remote, X_lazy, X_test, y_lazy, y_test)
    show(pd.DataFrame(results).T)
    print(f"Predictions that agree: {np.mean(local.predict(X_test) == remote.predict(X_test)):.3%}")


if __name__ == "__main__":
    run_parts(__doc__, tables, millions, cluster)
