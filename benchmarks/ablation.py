"""What each part of the default adds, on splits other than the reported ones."""

from unittest.mock import patch

import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import log_loss

from benchmarks.measure import data_parser, geometric_mean, show, trial
from benchmarks.protocol import SMALL_TABLES, suite_splits
from ksda import KSDA
from ksda.tuning.committee import Recipe
from ksda.representations.scalings import ColumnStatistics

VARIANTS = {
    "the default": ({}, {}),
    "no homoscedastic start": ({"homoscedastic_start": False}, {}),
    "no subclasses": ({}, {"n_subclasses": 1}),
    "no learned scales": ({"learning_rounds": ()}, {}),
    "no rough kernel": ({"rough_kernel": False}, {}),
    "robust view only": ({"views": (ColumnStatistics.robust,)}, {}),
    "best member, no average": ({"most_members": 1}, {}),
    "one RBF kernel, standardised": ({}, {"kernel": "rbf", "feature_scaling": "standard"}),
    "homoscedastic, standardised": (
        {},
        {"criterion": "homoscedastic", "feature_scaling": "standard"},
    ),
}


def measure(name, split, variant):
    recipe, parameters = VARIANTS[variant]
    model = KSDA(n_jobs=1, **parameters)
    with patch("ksda.tuning.committee.RECIPE", Recipe(**recipe)):
        result = trial(model, *split)
    loss = log_loss(split[3], model.predict_proba(split[1]), labels=model.classes_)
    return {"set": name, "variant": variant, "log loss": loss, **result}


if __name__ == "__main__":
    folder = data_parser(__doc__).parse_args().data
    splits = [*suite_splits(folder, 200)]
    splits += [s for seed in (203, 206) for s in suite_splits(folder, seed) if s[0] in SMALL_TABLES]
    jobs = (delayed(measure)(name, split, v) for name, _, split in splits for v in VARIANTS)
    results = pd.DataFrame(Parallel(2)(jobs))
    by_set = results.groupby(["set", "variant"], sort=False).mean().unstack(sort=False)
    change = by_set["accuracy"].sub(by_set["accuracy", "the default"], axis=0)
    times = by_set["fit s"].div(by_set["fit s", "the default"], axis=0)
    summary = {
        "all sets": change.mean(),
        "small tables": change[change.index.isin(SMALL_TABLES)].mean(),
        "log loss": by_set["log loss"].mean(),
        "time": times.apply(geometric_mean),
    }
    show(pd.DataFrame(summary), digits=3)
