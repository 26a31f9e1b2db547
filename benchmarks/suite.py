"""Accuracy, calibration and speed on the suite, beside the tuned SVC and other classifiers."""

import sys

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import log_loss

from benchmarks.measure import data_parser, geometric_mean, show, trial
from benchmarks.protocol import SMALL_TABLES, best_svc, suite_splits, tuned_svc, warm_up
from ksda import KDA, KSDA

TIE = 0.25


def contenders(n_features, seed, with_others):
    models = {
        "SVC": tuned_svc(n_features, seed),
        "KSDA_H": KSDA(criterion="homoscedastic"),
        "KSDA": KSDA(),
        "quick": KSDA(effort="quick"),
        "KDA": KDA(),
    }
    others = {
        "forest": RandomForestClassifier(n_jobs=2, random_state=0),
        "boosting": HistGradientBoostingClassifier(random_state=0),
        "LDA": LinearDiscriminantAnalysis(),
    }
    return models | others if with_others else models


def measure(folder, first_seed, with_others):
    warm_up(KSDA())
    for name, seed, split in suite_splits(folder, first_seed):
        print(name, seed, file=sys.stderr)
        X, X_test, y, y_test = split
        for method, model in contenders(X.shape[1], seed, with_others).items():
            result = trial(model, *split)
            if method == "SVC":
                model = CalibratedClassifierCV(best_svc(model)).fit(X, y)
            probabilities = model.predict_proba(X_test)
            hits = model.classes_[probabilities.argmax(axis=1)] == y_test
            yield {
                "set": name,
                "method": method,
                "long and narrow": len(X) == 1000 and X.shape[1] < 100,
                "log loss": log_loss(y_test, probabilities, labels=model.classes_),
                "confidence gap": abs(probabilities.max(axis=1).mean() - hits.mean()),
                **result,
            }


def summarise(results):
    by_set = results.groupby(["set", "method"], sort=False).mean().unstack(sort=False)
    accuracy, times = by_set["accuracy"], by_set["fit s"]
    gains, speed = accuracy.sub(accuracy["SVC"], axis=0), times.rdiv(times["SVC"], axis=0)
    show(
        accuracy.assign(
            **{"SVC s": times["SVC"], "KSDA x": speed["KSDA"], "quick x": speed["quick"]}
        )
    )
    summary = {
        "accuracy": accuracy.mean(),
        "gain": gains.mean(),
        "small tables": gains[gains.index.isin(SMALL_TABLES)].mean(),
        "wins": (gains > TIE).sum(),
        "losses": (gains < -TIE).sum(),
        "worst": gains.min(),
        "times faster": speed.apply(geometric_mean),
        "on long, narrow sets": speed[by_set["long and narrow", "SVC"] > 0].apply(geometric_mean),
        "log loss": by_set["log loss"].mean(),
        "confidence gap": by_set["confidence gap"].mean(),
    }
    show(pd.DataFrame(summary), digits=3)


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="use 100 or more to experiment")
    parser.add_argument("--svc-only", action="store_true", help="skip the other rivals")
    arguments = parser.parse_args()
    summarise(pd.DataFrame(measure(arguments.data, arguments.first_seed, not arguments.svc_only)))
