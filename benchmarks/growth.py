"""What ten times the rows, recordings or files cost; and importances beside the fit."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import ksda
from benchmarks.measure import allocated_bytes, best_of, run_parts, seconds, show
from benchmarks.protocol import warm_up

COUNTS = (100, 1000, 10_000)


def curves(count, length):
    """Random walks. Every second one has a burst, at about a third of its length."""
    random, y = np.random.default_rng(0), np.arange(count) % 2
    offsets = np.arange(length) - length * random.uniform(0.27, 0.4, (count, 1))
    bursts = np.exp(-((offsets / 30) ** 2)) * np.cos(offsets / 4) / 2
    return random.normal(size=(count, length)).cumsum(axis=1) / 10 + y[:, None] * bursts, y


def rows(folder, count, _):
    frame = pd.read_parquet(folder / "field" / "large" / "covertype.parquet")
    frame = frame.sample(4 * count, random_state=0)
    return ksda.KSDA().fit, frame.drop(columns="class").to_numpy(float), frame["class"].to_numpy()


def recordings(_, count, __):
    X, y = curves(count, 300)
    return ksda.KSDA().fit, [row[: 200 + number % 100] for number, row in enumerate(X)], y


def files(_, count, scratch):
    for number, (row, label) in enumerate(zip(*curves(count, 300), strict=True)):
        (path := scratch / f"kind {label}" / f"{number}.csv").parent.mkdir(exist_ok=True)
        pd.DataFrame({"nm": 900 + np.arange(300), "signal": row.round(4)}).to_csv(path, index=False)
    return ksda.read, scratch


def tenfold(folder):
    """Tables have four times as many rows as `COUNTS` says. Files are read, and not fitted."""
    warm_up(ksda.KSDA())
    for work in (rows, recordings, files):
        results = {}
        for count in COUNTS:
            with tempfile.TemporaryDirectory() as scratch:
                call = work(folder, count, Path(scratch))
                memory = allocated_bytes(*call) / 2**20  # this run also compiles any loops
                results[work.__name__, count] = {"seconds": best_of(3, *call), "MiB": memory}
        table = pd.DataFrame(results).T
        show(table.join(table / table.shift(), rsuffix=", times"))


def importances(_):
    warm_up(model := ksda.KSDA())
    X, y = curves(200, 3000)
    times = [
        (seconds(model.fit, X, y), seconds(getattr, model, "feature_importances_"))
        for _ in range(5)
    ]
    fit, asked = np.min(times, axis=0)
    print(f"200 × 3,000: fit {fit:.2f} s, importances {asked:.2f} s, ratio {asked / fit:.2f}")


if __name__ == "__main__":
    run_parts(__doc__, tenfold, importances)
