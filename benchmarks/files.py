"""Reading CSV beside pandas, and starting the command line beside importing scikit-learn."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import seconds, show
from ksda.tables.dataset import Roles, read_dataset


def best_of(count, function, *arguments):
    return min(seconds(function, *arguments) for _ in range(count))


def reading(path):
    results = {}
    for n_rows, n_columns in ((25_000, 54), (250_000, 54), (1_400_000, 9), (700, 19_000)):
        random = np.random.default_rng(0)
        frame = pd.DataFrame(random.normal(size=(n_rows, n_columns)).round(4)).add_prefix("x")
        frame.assign(label=random.choice(["a", "b", "c"], n_rows)).to_csv(path, index=False)
        theirs, ours = best_of(3, pd.read_csv, path), best_of(3, read_dataset, path, Roles())
        size = path.stat().st_size / 1e6
        results[n_rows, n_columns] = {
            "MB": size,
            "pandas s": theirs,
            "ksda s": ours,
            "ratio": ours / theirs,
        }
    show(pd.DataFrame(results).T)


def starting():
    run = partial(subprocess.run, check=True, capture_output=True)
    ours = best_of(5, run, [sys.executable, "-m", "ksda", "--help"])
    theirs = best_of(5, run, [sys.executable, "-c", "import sklearn"])
    print(f"ksda --help {ours:.2f} s, import sklearn {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reading(Path(scratch) / "table.csv")
    starting()
