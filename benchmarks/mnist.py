"""All of MNIST: beside a single SVC, against the landmark count, and against the machine's rate."""

import resource
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from benchmarks.measure import run_parts, seconds, show, trial
from benchmarks.protocol import load
from ksda import KSDA
from ksda.solvers.nystrom import iterative
from ksda.solvers.nystrom.equations import N_MODELS


def mnist(folder):
    (X, y), (X_test, y_test) = (
        load(folder / "paper" / f"mnist_{s}.npz") for s in ("train", "test")
    )
    X /= 255
    X_test /= 255
    return X, X_test, y, y_test


def product_rate():
    """The best float32 operations a second of a large matrix product."""
    A, B = np.random.default_rng(0).random((2, 4000, 4000), dtype=np.float32)
    return 2 * 4000**3 / min(seconds(np.matmul, A, B) for _ in range(4))


def solver_operations(model, n_rows, n_steps):
    """The matrix products of the Nyström solve. Tuning and sampling count as time, not as work."""
    leader = model._predictor.projection.expansions[0]
    m, d = model.n_landmarks_, np.count_nonzero(leader.representation.scale)
    columns = N_MODELS * model.n_subclasses_.sum()
    kernels, factors = 2 * n_rows * m * d + m * m * d, m**3
    return kernels + factors + n_steps * columns * (4 * n_rows * m + 4 * m * m)


def default(folder):
    split, model = mnist(folder), KSDA()
    with patch.object(iterative, "_settled", wraps=iterative._settled) as steps:
        ours = trial(model, *split)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    rate, best = (
        solver_operations(model, len(split[0]), steps.call_count) / ours["fit s"],
        product_rate(),
    )
    print(f"{model.n_landmarks_} landmarks, {steps.call_count} steps, {ours}")
    print(f"Peak memory of the process, data included: {peak / 2**30:.2f} GiB")
    print(f"{rate / 1e9:.0f} of {best / 1e9:.0f} GFLOP/s: {rate / best:.0%}", flush=True)
    return ours


def beside_svc(folder):
    ours = default(folder)
    table = pd.DataFrame({"SVC": trial(SVC(C=10, cache_size=4000), *mnist(folder)), "KSDA": ours}).T
    total = table["fit s"] + table["predict s"]
    show(table.assign(faster=total["SVC"] / total))


def landmarks(folder):
    split, results = mnist(folder), {}
    for m in (1000, 2000, 5000):
        # The rival is handed a good width and ridge; KSDA's time includes finding its own.
        rival = make_pipeline(
            Nystroem(gamma=0.02, n_components=m, random_state=0), RidgeClassifier(0.01)
        )
        results[m, "KSDA"] = trial(KSDA(n_landmarks=m), *split)
        results[m, "Nystroem + RidgeClassifier"] = trial(rival, *split)
    show(pd.DataFrame(results).T)


if __name__ == "__main__":
    run_parts(__doc__, beside_svc, landmarks)
