"""Where classes have real modes: people's Raman spectra, and studies of a few large batches."""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.measure import run_parts, seconds, show
from benchmarks.protocol import batch_splits, saliva_splits, take
from ksda import KSDA
from ksda.auto import policy
from ksda.core.criteria import BlockSummer, homoscedasticity, search_bandwidth, starting_sigma
from ksda.core.distances import typical_distance
from ksda.core.kernel import RBF, Exponential
from ksda.core.modes import principal_axes, shared_axes
from ksda.core.representations.scalings import LogShares
from ksda.core.rows import Folds
from ksda.core.solvers.ridge import ExactSolver
from ksda.core.subclasses import Ordering


def both_saliva_splits(folder, seed):
    for by_person in (True, False):
        yield from saliva_splits(folder, seed, by_person=by_person)


def raman(folder):
    results = []
    for name, X, y, groups, train, test in both_saliva_splits(folder, 0):
        model = KSDA()
        time = seconds(model.fit, X[train], y[train], take(groups, train))
        results.append((name, 100 * model.score(X[test], y[test]), time))
    show(pd.DataFrame(results, columns=["folds", "accuracy", "fit s"]).groupby("folds").mean())


def batches(folder):
    """The accuracy is over all rows, and the AUC is the mean over the batches."""
    results = []
    for name, frame, y, groups, train, test in batch_splits(folder):
        known = frame.iloc[train], y[train]
        models = {
            "KSDA": KSDA().fit(*known, groups[train]),
            "forest": RandomForestClassifier(200, random_state=0).fit(*known),
        }
        for method, model in models.items():
            found = model.predict_proba(frame.iloc[test])
            auc = roc_auc_score(y[test], found[:, 1]) if found.shape[1] == 2 else np.nan
            hits = np.sum(model.classes_[found.argmax(axis=1)] == y[test])
            results.append((name, method, hits / len(y), auc))
    table = pd.DataFrame(results, columns=["set", "method", "accuracy", "AUC"])
    show(100 * table.groupby(["set", "method"]).agg({"accuracy": "sum", "AUC": "mean"}))


def by_criterion(points, y, kernel):
    """The criterion's kernel and each row's subclass, for rows that are sorted by class."""
    distances = kernel.pairwise(points, points)
    ordering = Ordering.of(kernel, distances, y)
    summer = BlockSummer(distances, ordering, ordering.candidates())
    start = kernel.with_sigma(starting_sigma(distances, kernel))
    best = search_bandwidth(summer, homoscedasticity, start, 0.1)
    return best.kernel, ordering.labels(best.partition)


def member_alone(X, y, X_test, y_test):
    """The accuracy of one member on logarithms, and with the criterion making either choice."""
    logs, weights = LogShares.fit(X, y, X.shape[1:], 0), np.ones(len(y))
    most = policy.SMALL_MODES.most_components
    components = principal_axes(logs(X), weights, X[:0], most)
    scores, new = ((logs(rows) - logs(X).mean(axis=0)) @ components for rows in (X, X_test))

    def accuracy(axes, kernel=None):
        points, usual = scores @ axes, Exponential()
        usual = usual.with_sigma(usual.sigma_at(typical_distance(usual.pairwise(points, points))))
        folds, targets = Folds.of_single_rows(len(y)), np.eye(y.max() + 1)[y]
        solution = ExactSolver().solve(kernel or usual, points, targets, 0.03, folds)
        return 100 * np.mean(solution.expansion(new @ axes).argmax(axis=1) == y_test)

    ours, theirs = shared_axes(scores, y, weights, policy.SMALL_MODES), np.eye(most)
    for _ in range(4):
        subclasses = by_criterion(scores @ theirs, y, RBF())[1]
        theirs = shared_axes(scores, subclasses, weights, policy.WHOLE_CLASSES)
    return {
        "neighbours, median width": accuracy(ours),
        "the criterion's width": accuracy(ours, by_criterion(scores @ ours, y, Exponential())[0]),
        "the criterion's subclasses": accuracy(theirs),
    }


def criterion(folder):
    """On 1,000 of each fold's training rows, with a seed that is not the reported one."""
    results = []
    for name, X, y, _, train, test in both_saliva_splits(folder, 100):
        labels = np.unique(y, return_inverse=True)[1]
        some = np.random.default_rng(0).permutation(train)[:1000]
        some = some[np.argsort(labels[some], kind="stable")]
        results.append(
            {"folds": name, **member_alone(X[some], labels[some], X[test], labels[test])}
        )
    show(pd.DataFrame(results).groupby("folds").mean(), digits=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run_parts(__doc__, raman, batches, criterion)
