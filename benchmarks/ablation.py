"""What each part of the default adds on real data, on seeds other than the reported ones."""

import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.measure import data_parser, show
from benchmarks.protocol import (
    batch_splits,
    field_splits,
    saliva_splits,
    series_splits,
    take,
)
from ksda import KSDA
from ksda.auto import policy

KINDS = ("spectra", "raman", "series", "omics", "batches", "tables")


def without(word):
    kept = [recipe for recipe in policy.RECIPES if word not in recipe.name]
    return word, patch.object(policy, "RECIPES", kept)


# Each has a word from the names of the members that it concerns, and a patch that takes it out.
PARTS = {
    "shared covariance, all": without("shared covariance"),
    "shared covariance of modes": without("of modes"),
    "shared covariance in logarithms": without("in logarithms"),
    "linear kernel": without("linear"),
    "derivatives": without("derivative"),
    "convolutions": without("convolutions"),
    "shapelets": without("shapelets"),
    "shapelets of the slope": without("slope"),
    "interval quantiles": without("quantiles"),
    "row ranks": without("ranks"),
    "log shares": without("log shares"),
    "forest": without("forest"),
    "learned scales": ("learned", patch.object(policy, "LEARNING_STEPS", ())),
    "F statistic": ("F-scaled", patch.object(policy, "COLUMNS_FOR_F", np.inf)),
    "repeated rows": ("repeats", patch("ksda.auto.fit._repeats", return_value=None)),
}


def splits_of(folder, kind, seed):
    """Yield (name, X, y, groups, training rows, test rows)."""
    if kind == "series":
        yield from series_splits(folder, seed)
    elif kind == "raman":
        yield from saliva_splits(folder, seed, by_person=True)
        yield next(saliva_splits(folder, seed, by_person=False))
    elif kind == "batches":
        yield from batch_splits(folder)
    else:
        for name, _, *split in field_splits(folder, kind, seed):
            yield name, *split


def measure(kind, name, X, y, groups, train, test):
    """A part is taken out only where the default's model has used it."""
    model = KSDA(structure="curve" if kind == "series" else "auto")

    def figures():
        model.fit(take(X, train), y[train], take(groups, train))
        found, truth = model.predict_proba(take(X, test)), y[test][:, None] == model.classes_
        hits = truth[np.arange(len(test)), found.argmax(axis=1)]
        return 100 * np.array([hits.mean(), np.sum((found - truth) ** 2, axis=1).mean()])

    default, used = figures(), " ".join(model.members_["representation"])
    used += " repeats" if kind == "tables" and take(X, train).duplicated().any() else ""
    yield kind, name, "nothing: the default itself", *default, True
    for part, (word, patched) in PARTS.items():
        with patched:
            change = figures() - default if word in used else (0.0, 0.0)
        yield kind, name, part, *change, word in used


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[300])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    results = [
        row
        for kind in arguments.only
        for seed in arguments.seeds
        for split in splits_of(arguments.data, kind, seed)
        for row in measure(kind, *split)
    ]
    table = pd.DataFrame(results, columns=["kind", "set", "without", "accuracy", "Brier", "used"])
    by_set = table.groupby(["without", "kind", "set"], sort=False).mean()
    means = by_set.groupby(["without", "kind"], sort=False).mean().query("used > 0")
    for figure in ("accuracy", "Brier"):
        print(f"## {figure}\n")
        show(means.pivot_table(figure, "without", "kind", sort=False))
