"""The exact solver on thousands of rows, and on very wide ones."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from benchmarks.measure import allocated_bytes, run_parts, seconds, show, trial
from benchmarks.protocol import load, tuned_svc, warm_up
from ksda import KSDA


def satellite(folder):
    X, y = load(folder / "suite" / "satellite.npz")
    split = train_test_split(X, y, train_size=0.7, stratify=y, random_state=0)
    warm_up(KSDA())
    models = {"tuned SVC": tuned_svc(X.shape[1]), "KSDA": KSDA()}
    table = pd.DataFrame({name: trial(model, *split) for name, model in models.items()}).T
    show(table.assign(faster=table["fit s"].iloc[0] / table["fit s"]))


def memory(_):
    X, y = make_classification(10_000, 20, n_informative=10, n_classes=3, random_state=0)
    for model in (KSDA(criterion="homoscedastic"), KSDA(solver="exact"), KSDA()):
        matrices = allocated_bytes(model.fit, X, y) / (8 * len(X) ** 2)
        print(f"{model}, {model.solver_}: {matrices:.2f} n×n float64 matrices at 10,000 rows")


def wide(_):
    X, y = np.random.default_rng(0).normal(size=(20, 40_000)), np.arange(20) % 2
    warm_up(KSDA())
    ours, rival = (seconds(model.fit, X, y) for model in (KSDA(), tuned_svc(X.shape[1])))
    print(f"20 rows of 40,000 features: KSDA {ours:.2f} s, tuned SVC {rival:.2f} s")


if __name__ == "__main__":
    run_parts(__doc__, satellite, memory, wide)
