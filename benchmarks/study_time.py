"""The time of `ksda fit --report --export` on 200 × 2,000, beside that of one fit.

Also that of `assess` under several designs, beside another checkout's if its src folder is given.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from benchmarks.measure import show
from ksda import KSDA, assess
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


def designs():
    """By name: X, y and a sheet of ten harmless columns and any others."""
    random = np.random.default_rng(0)
    for n_rows, width in ((60, 20), (200, 2000)):
        y, subject = np.arange(n_rows) % 2, np.arange(n_rows) % (n_rows // 3 // 2 * 2)
        X = random.normal(size=(n_rows, width))
        X[:, :20] += 0.8 * y[:, None]
        harmless = {f"kind{n}": random.integers(2 + n, size=n_rows) for n in range(9)}
        harmless["age"] = random.integers(20, 80, n_rows)
        many = np.arange(n_rows) * 8 // n_rows
        X += 0.4 * random.normal(size=(8, width))[many]
        for name, suspect in {
            "nothing": {},
            "a subject": {"subject": subject},
            "two confounded batches": {"batch": y ^ (np.arange(n_rows) < n_rows // 5)},
            "eight batches": {"batch": many},
        }.items():
            yield (f"{n_rows} × {width:,}", name), X, y, pd.DataFrame(harmless | suspect)


def seconds_by_design():
    """The least of a few rounds, so that neither compiling nor a busy machine counts."""
    with warnings.catch_warnings(action="ignore"):
        return {
            ", ".join(name): min(
                timed(partial(assess, X, y, sheet=sheet))["seconds"] for _ in range(ROUNDS)
            )
            for name, X, y, sheet in designs()
        }


def show_designs(other):
    """`other` is the src folder of another checkout, whose studies are timed beside ours."""
    table = pd.DataFrame({"seconds": seconds_by_design()})
    if other:
        code = (
            "import json, benchmarks.study_time as own; print(json.dumps(own.seconds_by_design()))"
        )
        environment = os.environ | {"PYTHONPATH": other}
        printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
        table["the other's"] = pd.Series(json.loads(printed))
        table["ratio"] = table["seconds"] / table["the other's"]
    show(table)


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
    show_designs(sys.argv[1] if len(sys.argv) > 1 else None)
