"""Clocks, memory meters and tables."""

import argparse
import resource
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd


def data_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds suite/, field/ and the rest")
    return parser


def run_parts(description: str, *parts) -> None:
    """Run the named parts, or all. Each takes the data folder."""
    by_name = {part.__name__: part for part in parts}
    parser = data_parser(description)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n## {name}\n", flush=True)
        by_name[name](arguments.data)


def seconds(function, *arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def best_of(count, function, *arguments) -> float:
    return min(seconds(function, *arguments) for _ in range(count))


def trial(model, X_train, X_test, y_train, y_test) -> dict[str, float]:
    fit_seconds = seconds(model.fit, X_train, y_train)
    start = time.perf_counter()
    accuracy = 100 * np.mean(np.ravel(model.predict(X_test)) == y_test)
    return {"accuracy": accuracy, "fit s": fit_seconds, "predict s": time.perf_counter() - start}


def allocated_bytes(function, *arguments) -> int:
    """The peak of what Python and NumPy allocate during the call. It slows the call."""
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_gibibytes() -> float:
    """The most that this process has held in memory."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2 ** (30 if sys.platform == "darwin" else 20)


def geometric_mean(values) -> float:
    return float(np.exp(np.mean(np.log(values))))


def show(table: pd.DataFrame, digits: int = 2) -> None:
    print(table.round(digits).to_string(), end="\n\n", flush=True)
