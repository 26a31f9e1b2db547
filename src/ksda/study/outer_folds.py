"""The folds that test a whole fit, tuning included, and one fit in each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ksda._utils.arrays import Floats, Indices
from ksda._utils.validation import lone_classes
from ksda.estimators.parameters import is_by_label
from ksda.inputs.dataset import Dataset
from ksda.study.answers import Answers
from ksda.study.fitting import fit_on, shares_dataset, takes_gram
from ksda.study.splits import make_splits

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
    folds: list[Fold]
    method: str

    @classmethod
    def of(cls, data: Dataset, cv: int, repeats: int) -> Self:
        labels, kind = data.labels, data.units.kind
        units = data.units.numbers if kind else None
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
        return cls(folds, method + _KEPT_TOGETHER[kind])

    @property
    def n_folds(self) -> int:
        return self.folds[-1].number + 1

    @property
    def inflation(self) -> float:
        """Each fold's test rows train the others, so their luck counts twice. This is Nadeau and
        Bengio's correction (2003) for one repeat: 1/K + 1/(K − 1) in place of 1/K."""
        return 1.0 if self.n_folds == 1 else 1 + self.n_folds / (self.n_folds - 1)

    def answers(self, data: Dataset, by_fold: Sequence[Guesses]) -> Answers:
        """In the order of the repeats, then of the rows."""
        rows = np.concatenate([fold.test for fold in self.folds])
        sizes = [len(fold.test) for fold in self.folds]
        repeats, numbers = np.repeat([fold[:2] for fold in self.folds], sizes, axis=0).T
        predicted, probabilities = zip(*by_fold, strict=True)
        order = np.lexsort((rows, repeats))
        return Answers(
            data.classes,
            rows[order],
            repeats[order],
            numbers[order],
            data.units.numbers[rows][order],
            data.labels[rows][order],
            np.concatenate(predicted)[order],
            None if probabilities[0] is None else np.vstack(probabilities)[order],
            self.inflation,
        )


def try_fold(estimator: Any, data: Dataset, fold: Fold) -> tuple[Any, Guesses]:
    """A model fitted on the fold's training rows, and its answers for the test rows."""
    present, model = np.unique(data.labels[fold.train]), clone(estimator)
    if len(present) < 2:
        raise ValueError(
            "Holding rows out leaves a single class to learn from. Each class needs rows in at "
            "least two groups."
        )
    model.set_params(**_for_some_classes(model.get_params(deep=False), data.classes, present))
    if shares_dataset(model):  # it has no use for the caller's X, which need not be copied
        data = replace(data, given=None, known_units=data.units)
    train, test = data.take(fold.train), data.take(fold.test)
    if takes_gram(model):
        train, test = (replace(each, given=each.features[:, fold.train]) for each in (train, test))
    if lone_classes(train.units.numbers, train.labels).all():
        # As with two batches: tuning has none to hold out, but the test is still fair.
        train = replace(train, groups=None, known_units=None)
    model, X = fit_on(model, train), test if shares_dataset(model) else test.X

    predicted, probabilities = np.searchsorted(data.classes, model.predict(X)), None
    if hasattr(model, "predict_proba"):
        probabilities = np.zeros((len(fold.test), len(data.classes)))
        probabilities[:, np.searchsorted(data.classes, model.classes_)] = model.predict_proba(X)
    return model, (predicted, probabilities)


def _for_some_classes(
    given: dict[str, Any], classes: NDArray[Any], present: Indices
) -> dict[str, Any]:
    """A tiny class can be missing from a fold, and must then be missing from these too."""
    if len(present) == len(classes):
        return {}
    changed: dict[str, Any] = {}
    for name in ("priors", "n_subclasses"):
        if is_by_label(values := given.get(name, ()), classes):
            changed[name] = {label: values[label] for label in classes[present].tolist()}
        elif np.shape(values) == classes.shape:
            changed[name] = np.asarray(values)[present].tolist()
    return changed
