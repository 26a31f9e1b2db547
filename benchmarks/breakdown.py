"""Where a small fit and a large one spend their time, and whether the loops are vector code."""

import cProfile
import pstats
import re
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.measure import run_parts, seconds, show
from benchmarks.mnist import mnist
from benchmarks.protocol import load, suite_splits
from ksda import KSDA
from ksda._utils import lapack
from ksda.core import kernel, loops
from ksda.core.solvers import cells, nystrom, ridge

# Each stage is the time inside these functions, by file and name.
STAGES = {
    "Reading the rows": [
        ("routes", "read"),
        ("local_route", "read"),
        ("units", "find_units"),
    ],
    "Screening kernels on the columns": [("candidates", "_on_columns")],
    "Representations, with their screening": [("candidates", "_try_recipes")],
    "Learning scales": [("candidates", "_with_learned_scales"), ("learning", "scaled_by_f")],
    "Solving, exactly or in cells": [("routes", "solve_in_memory")],
    "Tuning in cells": [("local_route", "local_members")],
    "Solving on landmarks": [("nystrom_route", "solve")],
    "Calibration and novelty": [("fit", "best_subspace"), ("novelty", "fit")],
}


def product_rate():
    """The best float32 operations a second of a large matrix product."""
    A, B = np.random.default_rng(0).random((2, 4000, 4000), dtype=np.float32)
    return 2 * 4000**3 / min(seconds(np.matmul, A, B) for _ in range(4))


def stage_shares(X, y):
    """On one thread, which is all that the profiler sees."""
    (profile := cProfile.Profile()).runcall(KSDA(n_jobs=1).fit, X, y)
    stats = pstats.Stats(profile)
    times = {(Path(file).stem, name): each[3] for (file, _, name), each in stats.stats.items()}
    shares = {
        name: sum(times.get(f, 0) for f in own) / stats.total_tt for name, own in STAGES.items()
    }
    return {
        name: 100 * share
        for name, share in (shares | {"The rest": 1 - sum(shares.values())}).items()
    }


def operations(X, y):
    """Those of the factorisations and the distances' products. Other work counts only as time."""
    counts = []

    def counted(function, count):
        return lambda *given, **named: counts.append(count(*given)) or function(*given, **named)

    def distances(rows, centres):
        return (1 if rows is centres else 2) * rows.size * len(centres)

    factorise = counted(ridge.fit_ridge, lambda gram, *_: 2 * len(gram) ** 3 / 3)
    moments = counted(nystrom._moments, lambda _, block: block.values.size * block.values.shape[1])
    with (
        patch.object(ridge, "fit_ridge", factorise),
        patch.object(cells, "fit_ridge", factorise),
        patch.object(nystrom, "_moments", moments),
        patch.object(kernel, "squared_euclidean", counted(kernel.squared_euclidean, distances)),
    ):
        KSDA().fit(X, y)
    return sum(counts)


def stages(folder):
    letter = next(split for name, _, split in suite_splits(folder) if name == "letter")
    sets = {
        "letter, 1,000 rows": letter[::2],
        "shuttle, 58,000 rows": load(folder / "large" / "shuttle.npz"),
        "MNIST, 60,000 rows": mnist(folder)[::2],
    }
    best, table = product_rate(), {}
    for name, (X, y) in sets.items():
        work, time = operations(X, y), seconds(KSDA().fit, X, y)
        rate = {"Seconds, on all cores": time, "% of the product rate": 100 * work / time / best}
        table[name] = stage_shares(X, y) | rate
    show(pd.DataFrame(table), digits=1)
    print(f"The product rate: {best / 1e9:.0f} GFLOP/s")


def one_row(folder):
    times = {}
    for name, _, (X, X_test, y, _) in suite_splits(folder):
        if len(X) == 1000:
            model = KSDA().fit(X, y)
            each = [seconds(model.predict, X_test[row : row + 1]) for row in range(200)]
            times[name] = {"columns": X.shape[1], "ms": 1e3 * np.median(each)}
    show(pd.DataFrame(times).T)


def vectors(_):
    """Counts arithmetic on packed registers, in fresh code: the cached cannot be inspected."""
    from numba import njit

    from ksda.core.representations import curves, images
    from tests.samples import bursts, checkerboard, strokes

    for X, y in (bursts(), strokes(), checkerboard(2500)):
        KSDA().fit(X, y).predict(X)
    wanted = [each for each in vars(loops).values() if isinstance(each, loops.compiled)]
    wanted += [lapack._invert_small_cholesky, curves._shares_above, images._pooled_parts]
    packed = re.compile(r"\bv(?:fn?m(?:add|sub)\d*|add|sub|mul|max|cmp\w*)p[sd]\b.*%([xyz]mm)")
    table = {}
    for loop in wanted:
        code = loop.machine_code(use_cache=True)
        options = {key: code.targetoptions[key] for key in ("fastmath", "error_model")}
        if code.signatures:
            fresh = njit(code.signatures[0], **options)(code.py_func)
            table[loop.__name__] = pd.Series(
                packed.findall(fresh.inspect_asm(fresh.signatures[0]))
            ).value_counts()
    show(pd.DataFrame(table).T.fillna(0), digits=0)


if __name__ == "__main__":
    run_parts(__doc__, stages, one_row, vectors)
