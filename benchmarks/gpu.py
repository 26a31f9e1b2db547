"""A graphics card beside this machine's own cores, and beside xRFM on the same card, in one run."""

import sys

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.large import split_of
from benchmarks.measure import data_parser, show, trial
from benchmarks.mnist import mnist
from ksda import KSDA
from ksda._utils.guards import MemoryBudgetError

_WARM_UP_ROWS = 2600  # enough for the local solver to run, and so to be compiled


def mixture(n_rows):
    """400 Gaussians in 30 features, dealt to four classes."""
    random = np.random.default_rng(0)
    centres, clusters = random.normal(size=(400, 30)), random.integers(400, size=n_rows + 20_000)
    X = 0.9 * centres[clusters] + random.normal(size=(len(clusters), 30))
    return train_test_split(X, clusters % 4, train_size=n_rows, shuffle=False)


SETS = {
    "mnist": mnist,
    "covertype": lambda folder: split_of(folder, "covertype", "KSDA"),
    "mixture": lambda _: mixture(200_000),
    "million": lambda _: mixture(1_000_000),
}


class XRFM:
    """At its defaults, on standardised columns. It needs a tenth of the rows for validation."""

    def __init__(self, device):
        self.device = device

    def fit(self, X, y):
        from xrfm import xRFM

        self.scaler = StandardScaler().fit(X)
        self.classes, labels = np.unique(y, return_inverse=True)
        split = train_test_split(self.scaler.transform(X), labels, test_size=0.1, random_state=0)
        X_train, X_validation, y_train, y_validation = split
        self.model = xRFM(device=torch.device(self.device), random_state=0, verbose=False)
        self.model.fit(X_train, y_train, X_validation, y_validation)
        return self

    def predict(self, X):
        return self.classes[self.model.predict(self.scaler.transform(X))]


def models(device, has_rival):
    ours = {
        "KSDA on all cores": KSDA(n_jobs=-1),
        f"KSDA on {device}": KSDA(n_jobs=-1, device=device),
    }
    for solver in ("exact", "nystrom"):
        ours[f"KSDA on {device}, {solver}"] = KSDA(n_jobs=-1, device=device, solver=solver)
    return ours | ({f"xRFM on {device}": XRFM(device)} if has_rival else {})


def measure(model, X, X_test, y, y_test):
    """Answers come back as NumPy arrays, so the card has finished when a clock stops."""
    model.fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS]).predict(X_test[:100])
    try:
        result = trial(model, X, X_test, y, y_test)
    except MemoryBudgetError:
        return {"solver": "no room"}
    if isinstance(model, KSDA):
        result |= {"solver": model.solver_, "landmarks": model.n_landmarks_}
    return result


def main(arguments=None):
    parser = data_parser(__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--rows", type=int, help="use only so many training and test rows")
    parser.add_argument("--alone", action="store_true", help="skip xRFM")
    asked, results = parser.parse_args(arguments), {}
    for name in asked.sets:
        split = [part[: asked.rows] for part in SETS[name](asked.data)]
        for method, model in models(asked.device, not asked.alone).items():
            results[name, method] = measure(model, *split)
            print(name, method, results[name, method], file=sys.stderr)
    show(pd.DataFrame.from_dict(results, orient="index"))


if __name__ == "__main__":
    main()
