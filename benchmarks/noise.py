"""How often noise with random labels looks like a finding."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

from benchmarks.measure import show
from ksda import KSDA, load
from ksda.cli import app

RUNS, ROWS = 60, 60
KINDS = {
    "random walks": lambda random, n: random.normal(size=(n, 200)).cumsum(axis=1),
    "blurred images": lambda random, n: gaussian_filter(
        random.normal(size=(n, 16, 16)), (0, 1.5, 1.5)
    ).reshape(n, -1),
    "counts": lambda random, n: random.poisson(random.lognormal(0, 2, (n, 200))),
}
# Rows in all, and in each group. A subject has one label, and a batch has both.
GROUPED = {"random walks of 40 subjects": (160, 4), "counts in 4 batches": (120, 30)}


def run_in_groups(kind, seed):
    """A group's rows are alike. The fit's own held-out rows must not find that telling."""
    random, (n_rows, size) = np.random.default_rng(seed), GROUPED[kind]
    groups = np.arange(n_rows + 200) // size
    noise = random.normal(size=(2, len(groups), 200))
    if "subjects" in kind:
        X, y = (noise[0][groups] + 0.3 * noise[1]).cumsum(axis=1), groups % 2
    else:
        X, y = random.poisson(np.exp(noise[0][groups] + 2 * noise[1])), np.arange(len(groups)) % 2
    model = KSDA(n_jobs=1).fit(X[:n_rows], y[:n_rows], groups[:n_rows])
    return {
        "kind": kind,
        "top probability": model.predict_proba(X[n_rows:]).max(axis=1).mean(),
        "accuracy": model.score(X[n_rows:], y[n_rows:]),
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
    for function, kinds in ((run, KINDS), (run_in_groups, GROUPED)):
        results = Parallel(2)(delayed(function)(k, seed) for k in kinds for seed in range(RUNS))
        show(pd.DataFrame(results).groupby("kind").mean(), digits=3)
