"""By simulation: whether intervals, verdicts, prediction sets and panels keep their word."""

import argparse
import re
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import ksda
from benchmarks.designs import DESIGNS, MARKERS, true_auc
from benchmarks.measure import show

FRESH_ROWS, PREVALENCE = 3000, 0.05


@dataclass(frozen=True)
class Case:
    """Class k is shifted by `shift` SD in column k − 1. A subject's rows share most noise."""

    sizes: tuple[int, ...]  # subjects in each class
    shift: float
    width: int = 10
    rows_each: int = 1
    repeats: int = 1
    panel: int | None = None
    sensitivity: float | None = None
    share_of_runs: float = 1.0

    def draw(self, random):
        """X, y, the study's arguments; and fresh rows, with their labels and no batches."""
        X, y, groups = self._rows(random, self.sizes, self.rows_each)
        asked = {"groups": groups if self.rows_each > 1 else None}
        asked |= {"repeats": self.repeats, "panel": self.panel}
        if self.sensitivity:
            asked |= {"sensitivity": self.sensitivity, "prevalence": PREVALENCE}
        fresh = self._rows(random, [FRESH_ROWS * n // sum(self.sizes) for n in self.sizes], 1)
        return X, y, asked, (*fresh[:2], None)

    def _rows(self, random, sizes, rows_each):
        groups = np.repeat(np.arange(sum(sizes)), rows_each)
        y = np.repeat(np.arange(len(sizes)), sizes)[groups]
        X = random.normal(size=(sum(sizes), self.width))[groups]
        if self.rows_each > 1:
            X = 0.9 * X + 0.19**0.5 * random.normal(size=X.shape)
        X[y > 0, y[y > 0] - 1] += self.shift
        return X, y, groups


CASES = {
    "noise, 50 rows": Case((25, 25), 0),
    "noise, 50 × 2,000": Case((25, 25), 0, width=2000, share_of_runs=0.3),
    "noise, 30 subjects × 3": Case((15, 15), 0, rows_each=3),
    "noise, 50 rows, 3 repeats": Case((25, 25), 0, repeats=3, share_of_runs=0.5),
    "weak, 60 rows": Case((30, 30), 1.2),
    "weak, 60 rows, 3 repeats": Case((30, 30), 1.2, repeats=3, share_of_runs=0.5),
    "weak, 40 subjects × 3": Case((20, 20), 1.5, rows_each=3),
    "weak, 40 subjects × 3, 3 repeats": Case(
        (20, 20), 1.5, rows_each=3, repeats=3, share_of_runs=0.4
    ),
    "strong, 3 classes, 90 rows": Case((30, 30, 30), 3),
    "10% minority, 200 rows": Case((180, 20), 1.5, share_of_runs=0.5),
    "panel of 10, 60 × 3,000 of noise": Case((30, 30), 0, width=3000, panel=10, share_of_runs=0.15),
    **DESIGNS,
    "cut-off, 25 cases": Case((50, 25), 2, sensitivity=0.9),
    "cut-off, 100 cases": Case((100, 100), 1.5, sensitivity=0.9, share_of_runs=0.5),
    "cut-off, 30 cases × 3": Case((30, 30), 2, rows_each=3, sensitivity=0.9, share_of_runs=0.5),
}


def run(name, seed, effort):
    case, start = CASES[name], time.process_time()
    random = np.random.default_rng([seed, list(CASES).index(name)])
    X, y, asked, (fresh, truth, batches) = case.draw(random)
    with warnings.catch_warnings(action="ignore"):  # they say which design was taken
        study = ksda.assess(X, y, estimator=ksda.KSDA(effort=effort), n_jobs=1, **asked)
    found = {"case": name, "separated": not study.verdict.startswith("No separation")}
    if asked.get("panel"):
        scores = study.comparison.set_index(["model", "metric"])["value"]
        found["panel accuracy"] = scores[f"Panel of {case.panel}", "accuracy"]
    if (
        name in DESIGNS
    ):  # the share of the markers at q < 0.05 that are false, or 0 if none is found
        markers = study.importances.query("q_value < 0.05")["column"]
        real = [f"x{place}" for place in range(MARKERS if case.shift else 0)]
        found["false markers"] = (~markers.isin(real)).sum() / max(len(markers), 1)

    # A paired study gives no model, since its rows must have their subject's mean taken out.
    model, y = study.model or study._results.model, truth
    probabilities, sets = model.predict_proba(fresh), model.predict_set(fresh, level=0.9)
    classes = np.unique(y)
    hits = model.predict(fresh) == y
    truths = {
        "accuracy": np.mean(hits),
        "balanced_accuracy": np.mean([hits[y == c].mean() for c in classes]),
        "auc": true_auc(y, probabilities, batches),
    }
    whole = study.metrics.query("`class` == ''").set_index("metric")
    for metric, truth in truths.items():
        low, high = whole.loc[metric, ["low", "high"]]
        found |= {f"{metric} covered": low <= truth <= high, f"{metric} width": high - low}
    if asked.get("sensitivity"):
        found |= screening(study, hits[y == 1].mean(), hits[y == 0].mean())
    found["accuracy's error"] = whole.loc["accuracy", "value"] - truths["accuracy"]
    found |= {f"set {c}": sets[y == c, c].mean() for c in classes}
    return found | {"seconds": time.process_time() - start}


def screening(study, sensitivity, specificity):
    """What the cut-off gives on the fresh rows, and whether the study's intervals hold that."""
    found, alarms = PREVALENCE * sensitivity, (1 - PREVALENCE) * (1 - specificity)
    truths = {("sensitivity", 1): sensitivity, ("specificity", 1): specificity}
    truths["ppv", ""] = found / (found + alarms)
    table = study.metrics.set_index(["metric", "class"])
    covered = {
        f"{key[0]} covered": table["low"][key] <= truth <= table["high"][key]
        for key, truth in truths.items()
    }
    return {"true sensitivity": sensitivity} | covered


def summarise(results):
    runs = pd.DataFrame(results).set_index("case").astype(float).reset_index()
    runs = pd.concat([runs, runs.assign(case="all")]).groupby("case", sort=False)
    table = 100 * runs.mean()
    table["worst class's set"] = table.filter(regex=r"^set \d").min(axis=1)
    table = table.filter(regex=r"^(?!set \d)").assign(
        runs=runs.size(), seconds=runs["seconds"].sum()
    )
    show(table, digits=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each of the quicker cases")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--n-jobs", type=int, default=2)
    parser.add_argument("--only", default="", help="a pattern that the cases' names must hold")
    parser.add_argument("--first-seed", type=int, default=0, help="1000 or more, to experiment")
    given = parser.parse_args()
    summarise(
        Parallel(given.n_jobs)(
            delayed(run)(name, given.first_seed + seed, given.effort)
            for name, case in CASES.items()
            if re.search(given.only, name)
            for seed in range(max(round(given.runs * case.share_of_runs), 1))
        )
    )
