"""The time of `ksda fit --report --export` on 200 × 2,000, beside that of one fit.

Also what the checks of the design add to a study.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from benchmarks.measure import show
from ksda import KSDA, assess
from ksda.cli import app
from ksda.study import analysis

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
        batches = {f"batch{n}": random.integers(3, size=n_rows) + 2 * y for n in range(10)}
        for name, suspect in {
            "nothing": {},
            "a subject": {"subject": subject},
            "a batch": {"batch": batches["batch0"]},
            "a subject and 10 batches": batches | {"subject": subject},
        }.items():
            yield (f"{n_rows} × {width:,}", name), X, y, pd.DataFrame(harmless | suspect)


def cost_of_checks(X, y, sheet):
    """The processor time of the checks, as a percentage of the rest of the study's."""
    checked, spent = analysis.checked, []

    def timed_checks(*arguments):
        start = time.process_time()
        results = checked(*arguments)
        spent.append(time.process_time() - start)
        return results

    with patch.object(analysis, "checked", timed_checks), warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        # A subject needs a check only if it is not held out from the start.
        n_found = len(assess(X, y, groups="none", sheet=sheet, n_jobs=1).checks)
        rest = time.process_time() - start - spent[0]
    return {"found": n_found, "study, seconds": rest, "checks add, %": 100 * spent[0] / rest}


def show_checks():
    cost_of_checks(*next(designs())[1:])  # compiles the loops
    show(pd.DataFrame({name: cost_of_checks(*design) for name, *design in designs()}).T)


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
    show_checks()
