"""The time of `ksda fit --report --export` on 200 × 2,000, beside that of one fit."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from benchmarks.measure import show
from ksda import KSDA
from ksda.cli import app

ROUNDS = 3
ONE_FIT = """
import sys, ksda, pandas
X = pandas.read_csv(sys.argv[1])
ksda.KSDA().fit(X.drop(columns="y"), X["y"])
"""


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.stderr


def process(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def timed(function, *arguments):
    wall, own = time.perf_counter(), time.process_time()
    function(*arguments)
    seconds = time.perf_counter() - wall
    busy = np.nan if function is process else (time.process_time() - own) / seconds
    return {"seconds": seconds, "cores busy": busy}


if __name__ == "__main__":
    y, X = np.arange(200) % 2, np.random.default_rng(0).normal(size=(200, 2000))
    X[:, :20] += 0.6 * y[:, None]
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch) / "data.csv"
        pd.DataFrame(X.round(4)).add_prefix("x").assign(y=y).to_csv(data, index=False)
        whole = [
            "fit",
            data,
            "--report",
            Path(scratch) / "r.html",
            "--export",
            Path(scratch) / "out",
        ]
        jobs = {
            ("warm", "one fit"): (KSDA().fit, X, y),
            ("warm", "ksda fit"): (command, "fit", data),
            ("warm", "with report and export"): (command, *whole),
            ("new process", "one fit"): (process, "-c", ONE_FIT, data),
            ("new process", "with report and export"): (process, "-m", "ksda", *whole),
        }
        command(*whole)
        rounds = [
            pd.DataFrame({k: timed(*job) for k, job in jobs.items()}).T for _ in range(ROUNDS)
        ]
    table = pd.concat(rounds).groupby(level=[0, 1], sort=False).median()
    table["fits"] = table["seconds"] / table["seconds"].groupby(level=0).transform("first")
    show(table)
