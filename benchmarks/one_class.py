"""One class against all others, beside DD-SIMCA and an isolation forest; and a withheld class.

DD-SIMCA needs the `bench` extra.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

import ksda
from benchmarks.measure import data_parser, show
from benchmarks.protocol import as_numbers, field_splits, text_columns

KINDS = ["authentication", "spectra", "tables", "signals", "omics"]
GENUINE = {"oregano": "Oregano", "amlodipine": "A6"}
FEWEST_TO_TRAIN, FEWEST_TO_TEST = 10, 3
FEWEST_UNITS = 6  # OneClassKDA refuses fewer groups
MOST_COMPONENTS = 10


def tasks(folder, kind, first_seed):
    """Yield (name, frame, groups, training rows, test rows, which of those are genuine)."""
    if kind == "authentication":
        for name, genuine in GENUINE.items():
            frame = pd.read_parquet(folder / "one_class" / f"{name}.parquet")
            is_genuine, trains = frame.pop("class") == genuine, frame.pop("part") == "train"
            train, test = np.flatnonzero(trains), np.flatnonzero(~trains)
            yield name, frame, None, train, test, is_genuine.to_numpy()[test]
        return
    for name, seed, frame, y, groups, train, test in field_splits(folder, kind, first_seed):
        frame = frame.astype(dict.fromkeys(text_columns(frame), "category"))
        for label in np.unique(y) if seed < first_seed + 2 else ():
            own = train[y[train] == label]
            own_groups = None if groups is None else groups[own]
            can_fit = groups is None or len(np.unique(own_groups)) >= FEWEST_UNITS
            if can_fit and len(own) >= FEWEST_TO_TRAIN and sum(y[test] == label) >= FEWEST_TO_TEST:
                yield name, frame, own_groups, own, test, y[test] == label


# Each method gives the test rows' scores, which are higher for the genuine, and its decisions.


def ours(kind, frame, groups, train, test):
    model = ksda.OneClassKDA().fit(frame.iloc[train], groups=groups)
    scores = model.decision_function(frame.iloc[test])
    return scores, scores >= 0


def forest(kind, frame, groups, train, test):
    X = as_numbers(frame, train)
    model = IsolationForest(contamination=0.05, random_state=0).fit(X[train])
    return model.score_samples(X[test]), model.predict(X[test]) == 1


def simca(kind, frame, groups, train, test, *, components):
    """With None, the most components that accept 90% in cross-validation, as is the custom."""
    from ddsimca import ddsimca

    X = as_numbers(frame, train)
    X = X[:, np.ptp(X[train], axis=0) > 0]
    # One direction must be left over for the orthogonal distance.
    most = max(min(MOST_COMPONENTS, np.linalg.matrix_rank(X[train] - X[train][0]) - 1), 1)

    def results(known, new, count):
        data = pd.DataFrame(X[known])
        data.insert(0, "class", "genuine")
        model = ddsimca(data, count, scale=kind in ("tables", "omics"))
        return model.predict(pd.DataFrame(X[new]), alpha=0.05)

    if components is None:
        units = train if groups is None else groups
        folds = list(GroupKFold(min(5, len(set(units)))).split(train, groups=units))
        most = min(most, min(len(known) for known, _ in folds) - 2)
        accepted = np.vstack([results(train[a], train[b], most).D for a, b in folds]).mean(axis=0)
        components = 1 + np.flatnonzero(accepted >= 0.9).max(initial=0)
    found = results(train, test, min(components, most))
    return -np.nan_to_num(found.F[:, -1]), found.D[:, -1]


METHODS = {
    "OneClassKDA": ours,
    "DD-SIMCA, 3 components": partial(simca, components=3),
    "DD-SIMCA, cross-validated": partial(simca, components=None),
    "isolation forest": forest,
}


def figures(is_genuine, scores, is_accepted):
    return {
        "AUC": 100 * roc_auc_score(is_genuine, scores),
        "genuine accepted": 100 * is_accepted[is_genuine].mean(),
        "others rejected": 100 * np.mean(~is_accepted[~is_genuine]),
    }


def one_class(folder, kind, first_seed, methods):
    for name, frame, groups, train, test, is_genuine in tasks(folder, kind, first_seed):
        for method, run in methods.items():
            start = time.process_time()
            answers = run(kind, frame, groups, train, test)
            spent = {"seconds": time.process_time() - start}
            yield {"set": name, "method": method} | figures(is_genuine, *answers) | spent


def withheld(folder, kind, first_seed):
    """A classifier's novelty, with up to three classes withheld in turn. Any release can run it."""
    for name, seed, frame, y, groups, train, test in field_splits(folder, kind, first_seed):
        common = np.flatnonzero(np.bincount(y[test]) >= FEWEST_TO_TEST)
        is_used = seed == first_seed and y.max() > 1
        for label in np.random.default_rng(seed).permutation(common)[:3] if is_used else ():
            known = train[y[train] != label]
            own_groups = None if groups is None else groups[known]
            model = ksda.KSDA().fit(frame.iloc[known], y[known], own_groups)
            start = time.process_time()
            ratios = model.novelty_score(frame.iloc[test]) / model.novelty_threshold_
            spent = {"seconds": time.process_time() - start}
            found = figures(y[test] != label, -ratios, ratios <= 1)
            yield {"set": name, "method": "novelty"} | found | spent


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="use 100 or more to experiment")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--alone", action="store_true", help="skip the rivals")
    parser.add_argument("--withheld", action="store_true", help="the classifiers' novelty instead")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    methods = {"OneClassKDA": ours} if arguments.alone else METHODS
    measure = withheld if arguments.withheld else partial(one_class, methods=methods)
    for kind in arguments.only:
        if arguments.withheld and kind == "authentication":
            continue
        print(f"\n## {kind}\n", flush=True)
        results = pd.DataFrame(measure(arguments.data, kind, arguments.first_seed))
        by_set = results.groupby(["set", "method"], sort=False).mean()
        show(by_set if kind == "authentication" else by_set["AUC"].unstack(sort=False), digits=1)
        show(by_set.groupby("method", sort=False).mean())
