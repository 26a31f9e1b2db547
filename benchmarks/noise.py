"""How often smooth noise with random labels looks like a finding."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

from benchmarks.measure import show
from ksda import load
from ksda.cli import app

RUNS, ROWS = 60, 60
KINDS = {
    "random walks": lambda random, n: random.normal(size=(n, 200)).cumsum(axis=1),
    "blurred images": lambda random, n: gaussian_filter(
        random.normal(size=(n, 16, 16)), (0, 1.5, 1.5)
    ).reshape(n, -1),
}


def run(kind, seed):
    random = np.random.default_rng(seed)
    X, y = KINDS[kind](random, ROWS + 200), random.permutation(np.arange(ROWS) % 2)
    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch) / "noise.npz", Path(scratch) / "model.ksda"
        np.savez(data, X=X[:ROWS], y=y)
        printed = CliRunner().invoke(app, ["fit", str(data), "--json", "-o", str(model)]).stdout
        top = load(model).predict_proba(X[ROWS:]).max(axis=1).mean()
    return {"kind": kind, "top probability": top, "found": json.loads(printed)["separation_found"]}


if __name__ == "__main__":
    results = Parallel(2)(delayed(run)(kind, seed) for kind in KINDS for seed in range(RUNS))
    show(pd.DataFrame(results).groupby("kind").mean(), digits=3)
