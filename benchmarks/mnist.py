"""All of MNIST: beside a single SVC from two libraries, and against the landmark count."""

import sys

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from benchmarks.measure import peak_gibibytes, run_parts, show, trial
from benchmarks.protocol import load
from ksda import KSDA


def mnist(folder):
    (X, y), (X_test, y_test) = (
        load(folder / "paper" / f"mnist_{s}.npz") for s in ("train", "test")
    )
    X /= 255
    X_test /= 255
    return X, X_test, y, y_test


def beside_svc(folder):
    from sklearnex.svm import SVC as IntelSVC

    X, X_test, y, y_test = split = mnist(folder)
    # Compilation is not timed. A chequered plane keeps a local member, so its loops compile too.
    plane = np.random.default_rng(0).uniform(0, 12, (3000, 2))
    KSDA().fit(plane, plane.astype(int).sum(axis=1) % 2).predict(plane)
    KSDA().fit(X[:2500], y[:2500]).predict(X_test[:100])
    results = {"KSDA": trial(KSDA(), *split)}
    print(f"Peak memory of the process, data included: {peak_gibibytes():.2f} GiB", flush=True)
    results["KSDA, quick"] = trial(KSDA(effort="quick"), *split)
    for name, kind in {"scikit-learn-intelex": IntelSVC, "libsvm": SVC}.items():
        results[name] = trial(kind(C=10, cache_size=4000), X, X_test, y, y_test)
        print(name, results[name], file=sys.stderr)
    table = pd.DataFrame(results).T
    total = table["fit s"] + table["predict s"]
    show(table.assign(**{"times ours": total / total["KSDA"]}))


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
