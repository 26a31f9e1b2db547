"""The folds that test a whole fit, tuning included, and one fit in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from ksda._utils.arrays import Floats, Indices
from ksda._utils.validation import lone_classes
from ksda.data.folds import make_splits
from ksda.estimators.parameters import is_by_label
from ksda.evaluation.answers import Answers
from ksda.evaluation.cohort import Cohort
from ksda.evaluation.fitting import fit_with_groups

# One fold measures accuracy well enough with this many rows, and this many units in every class.
_ROWS_FOR_ONE_FOLD, _UNITS_A_CLASS_FOR_ONE_FOLD = 5000, 1000
_KEPT_TOGETHER = {
    "": "",
    "groups": ", by group",
    "copies": ", with copies of a row kept together",
    "near copies": ", with near copies of a row kept together",
}

# The test rows' class numbers, and any probabilities.
Guesses = tuple[Indices, Floats | None]


class Fold(NamedTuple):
    repeat: int
    number: int
    train: Indices
    test: Indices


@dataclass(frozen=True, eq=False)
class Design:
    """`units` leave together. `kind` says what they are: a key of `_KEPT_TOGETHER`."""

    labels: Indices
    units: Indices | None
    kind: str
    folds: list[Fold]
    method: str

    @classmethod
    def of(cls, labels: Indices, units: Indices | None, kind: str, cv: int, repeats: int) -> Self:
        folds = [
            Fold(repeat, number, *split)
            for repeat in range(repeats)
            for number, split in enumerate(make_splits(labels, units, cv, repeat))
        ]
        method = f"{folds[-1].number + 1}-fold cross-validation"
        firsts = slice(None) if units is None else np.unique(units, return_index=True)[1]
        fewest = np.bincount(labels[firsts], minlength=labels.max() + 1).min()
        if repeats > 1:
            method += f", repeated {repeats} times"
        elif len(labels) >= _ROWS_FOR_ONE_FOLD and fewest >= _UNITS_A_CLASS_FOR_ONE_FOLD:
            folds, method = folds[:1], f"a hold-out of {len(folds[0].test):,} rows"
        return cls(labels, units, kind, folds, method + _KEPT_TOGETHER[kind])

    @property
    def n_folds(self) -> int:
        return self.folds[-1].number + 1

    @property
    def inflation(self) -> float:
        """Each fold's test rows train the others, so their luck counts twice. This is Nadeau and
        Bengio's correction (2003) for one repeat: 1/K + 1/(K − 1) in place of 1/K."""
        return 1.0 if self.n_folds == 1 else 1 + self.n_folds / (self.n_folds - 1)

    @property
    def tuning_groups(self) -> Indices | None:
        """The estimators find exact copies themselves."""
        return None if self.kind == "copies" else self.units

    def fit(self, estimator: Any, cohort: Cohort, fold: Fold) -> Any:
        present = np.unique(self.labels[fold.train])
        if len(present) < 2:
            raise ValueError(
                "Holding rows out leaves a single class to learn from. Each class needs rows in at "
                "least two groups."
            )
        model = clone(estimator)
        model.set_params(**_for_some_classes(model.get_params(deep=False), cohort, present))
        groups = None if self.tuning_groups is None else self.tuning_groups[fold.train]
        labels = np.searchsorted(present, self.labels[fold.train])
        if (
            groups is not None
            and lone_classes(np.unique(groups, return_inverse=True)[1], labels).all()
        ):
            groups = None  # as with two batches: tuning has none to hold out, but the test is fair
        weights = None if cohort.weights is None else cohort.weights[fold.train]
        X, y = _rows(model, cohort, fold.train, fold), cohort.classes[self.labels[fold.train]]
        return fit_with_groups(model, X, y, groups, weights)

    def test(self, model: Any, cohort: Cohort, fold: Fold) -> Guesses:
        X = _rows(model, cohort, fold.test, fold)
        predicted = np.searchsorted(cohort.classes, model.predict(X))
        if not hasattr(model, "predict_proba"):
            return predicted, None
        probabilities = np.zeros((len(fold.test), len(cohort.classes)))
        probabilities[:, np.searchsorted(cohort.classes, model.classes_)] = model.predict_proba(X)
        return predicted, probabilities

    def answers(self, cohort: Cohort, by_fold: Sequence[Guesses]) -> Answers:
        """In the order of the repeats, then of the rows."""
        rows = np.concatenate([fold.test for fold in self.folds])
        sizes = [len(fold.test) for fold in self.folds]
        repeats, numbers = np.repeat([fold[:2] for fold in self.folds], sizes, axis=0).T
        predicted, probabilities = zip(*by_fold, strict=True)
        order = np.lexsort((rows, repeats))
        return Answers(
            cohort.classes,
            rows[order],
            repeats[order],
            numbers[order],
            (rows if self.units is None else self.units[rows])[order],
            self.labels[rows][order],
            np.concatenate(predicted)[order],
            None if probabilities[0] is None else np.vstack(probabilities)[order],
            self.inflation,
        )


def takes_gram(estimator: Any) -> bool:
    return bool(get_tags(estimator).input_tags.pairwise)


def _rows(model: Any, cohort: Cohort, rows: Indices, fold: Fold) -> Any:
    X = cohort.take(rows)
    return np.asarray(X)[:, fold.train] if takes_gram(model) else X


def _for_some_classes(given: dict[str, Any], cohort: Cohort, present: Indices) -> dict[str, Any]:
    """A tiny class can be missing from a fold, and must then be missing from these too."""
    if len(present) == len(cohort.classes):
        return {}
    changed: dict[str, Any] = {}
    for name in ("priors", "n_subclasses"):
        if is_by_label(values := given.get(name, ()), cohort.classes):
            changed[name] = {label: values[label] for label in cohort.classes[present].tolist()}
        elif np.shape(values) == cohort.classes.shape:
            changed[name] = np.asarray(values)[present].tolist()
    return changed
