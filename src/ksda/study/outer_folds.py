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
from ksda.study.fitting import fit_on, shares_dataset, takes_gram, tried_alone
from ksda.study.splits import make_splits

# With this many rows, and this many units in every class, one fold measures accuracy well enough.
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
    """The folds of every repeat. `method` describes them in words."""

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
    def order(self) -> Indices:
        """Sorts the folds' test rows, taken one fold after another, by repeat and then by row."""
        repeats = np.concatenate([np.full(len(fold.test), fold.repeat) for fold in self.folds])
        return np.lexsort((np.concatenate([fold.test for fold in self.folds]), repeats))

    def answers(self, data: Dataset, by_fold: Sequence[Guesses]) -> Answers:
        """The folds' guesses together, sorted by repeat and then by row."""
        rows = np.concatenate([fold.test for fold in self.folds])
        sizes = [len(fold.test) for fold in self.folds]
        repeats, numbers = np.repeat([fold[:2] for fold in self.folds], sizes, axis=0).T
        predicted, probabilities = zip(*by_fold, strict=True)
        order, count = self.order, int(numbers.max()) + 1
        # Each fold's test rows also train the other folds, so the folds' errors are correlated.
        # Nadeau and Bengio (2003) allow for that with 1/K + 1/(K − 1) in place of 1/K.
        inflation = 1.0 if count == 1 else 1 + count / (count - 1)
        return Answers(
            data.classes,
            rows[order],
            repeats[order],
            numbers[order],
            data.units.numbers[rows][order],
            data.labels[rows][order],
            np.concatenate(predicted)[order],
            None if probabilities[0] is None else np.vstack(probabilities)[order],
            inflation,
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
    if shares_dataset(model):  # it reads only the features, so do not copy the caller's X too
        data = replace(data, given=None, known_units=data.units)
    train, test = data.take(fold.train), data.take(fold.test)
    if takes_gram(model):
        train, test = (replace(each, given=each.features[:, fold.train]) for each in (train, test))
    if lone_classes(train.units.numbers, train.labels).all():
        # Each class has only one group left, as happens when there are two batches. Tuning cannot
        # hold a group out then, so it ignores the groups. The test rows are still from other ones.
        train = replace(train, groups=None, known_units=None)
    model = fit_on(model, train)
    return model, _guesses(model, test, data.classes)


def _guesses(model: Any, test: Dataset, classes: NDArray[Any]) -> Guesses:
    X = test if shares_dataset(model) else test.X
    predicted, probabilities = np.searchsorted(classes, model.predict(X)), None
    if hasattr(model, "predict_proba"):
        probabilities = np.zeros((test.n_rows, len(classes)))
        probabilities[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(X)
    return predicted, probabilities


def try_parts(model: Any, data: Dataset, fold: Fold) -> dict[str, Guesses]:
    """The answers from each block alone. A fold's model that cannot give them is fitted again."""
    if len(data.schema.parts) < 2:
        return {}
    if alone := tried_alone(model, data.take(fold.test)):
        return {name: _guesses(model, test, data.classes) for name, test in alone.items()}
    parts = {name: data.part(name) for name in data.schema.parts}
    return {
        f"{name} alone": try_fold(
            model, replace(part, given=part.features, known_units=data.units), fold
        )[1]
        for name, part in parts.items()
    }


def fold_novelty(model: Any, data: Dataset, fold: Fold) -> Floats | None:
    """The test rows' novelty as a multiple of the fold's threshold, if the model has one."""
    if not shares_dataset(model) or getattr(model, "novelty_threshold_", None) is None:
        return None
    test = replace(data, given=None, known_units=data.units).take(fold.test)
    return np.asarray(model.novelty_score(test) / model.novelty_threshold_)


def _for_some_classes(
    given: dict[str, Any], classes: NDArray[Any], present: Indices
) -> dict[str, Any]:
    """The parameters that have a value for each class, without the classes that a fold lacks."""
    if len(present) == len(classes):
        return {}
    changed: dict[str, Any] = {}
    for name in ("priors", "n_subclasses"):
        if is_by_label(values := given.get(name, ()), classes):
            changed[name] = {label: values[label] for label in classes[present].tolist()}
        elif np.shape(values) == classes.shape:
            changed[name] = np.asarray(values)[present].tolist()
    return changed
