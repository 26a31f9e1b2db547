"""The folds that test a whole fit, tuning included, and the fit of any classifier in one."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from inspect import signature
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.core.rows import make_folds
from ksda.data.dataset import SOLE
from ksda.data.design import Design, as_codes
from ksda.data.prepared import Prepared
from ksda.data.samples import are_samples
from ksda.data.subjects import can_hold_out, joined
from ksda.estimators.base import Estimator, keep_cutoff, section_of
from ksda.estimators.kernel_base import KernelDiscriminant, held_out_probabilities
from ksda.estimators.parameters import check_n_jobs, is_by_label
from ksda.study.metrics import Answers, inflation_of
from ksda.study.screening import cutoff_for

# --- Dealing the folds ---

Split = tuple[Indices, Indices]


def make_splits(
    y: NDArray[Any], units: NDArray[Any] | None, count: int, repeat: int = 0
) -> list[Split]:
    """Training and test rows for up to `count` folds: fewer if the rows or units are too few."""
    labels = np.unique(y, return_inverse=True)[1]
    sizes = np.bincount(labels)
    if len(sizes) < 2 or np.sort(sizes)[-2] < 2:
        raise ValueError("Measuring accuracy needs at least two classes with two rows each.")
    if units is None:  # scikit-learn's own folds, so that its tools can check the figures
        splitter = StratifiedKFold(int(min(count, sizes.max())), shuffle=True, random_state=repeat)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return list(splitter.split(labels, labels))
    # Dealing the units in order of size balances the folds best, but gives the same folds each
    # time. So only the first repeat does that.
    folds = make_folds(labels, units, count, np.random.default_rng(repeat), by_size=not repeat)
    if not folds.any():
        raise ValueError("Measuring accuracy by group needs at least two groups.")
    return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]


MOST_BATCH_FOLDS = 10
_LEAST_KEPT = 0.75  # of a fold's training rows, once the test rows' subjects are taken from them


def design_splits(data: Prepared, count: int, repeat: int = 0) -> list[Split]:
    """Folds that follow the design. Whole batches decide their number, and otherwise `count`."""
    labels, units, batches = data.labels, data.units.numbers, data.design.batch_numbers
    together = units if data.units.kind else None
    if batches is None:
        return make_splits(labels, together, count, repeat)
    if data.design.is_within:  # each fold gets its share of every class in every batch
        return make_splits(batches * len(data.classes) + labels, units, count, repeat)

    def without_tested_units(train: Indices, test: Indices) -> Split:
        return train[~np.isin(units[train], units[test])], test

    whole = make_splits(labels, batches, MOST_BATCH_FOLDS, repeat)
    splits = [without_tested_units(*split) for split in whole]
    kept = [len(own[0]) / len(before[0]) for own, before in zip(splits, whole, strict=True)]
    if min(kept) >= _LEAST_KEPT:
        return splits
    # The subjects recur across the batches, as when each sample is measured on every instrument.
    # So a fold tests some subjects in its batch, and learns from other subjects in other batches.
    whole = make_splits(labels, batches, MOST_BATCH_FOLDS // 2, repeat)
    parts = make_splits(labels, units, MOST_BATCH_FOLDS // len(whole), repeat)
    crossed = [(train, np.intersect1d(test, part)) for train, test in whole for _, part in parts]
    return [without_tested_units(train, test) for train, test in crossed if len(test)]


# With this many rows, and this many units in every class, one fold measures accuracy well enough.
_ROWS_FOR_ONE_FOLD, _UNITS_A_CLASS_FOR_ONE_FOLD = 5000, 1000

# The test rows' class numbers, and any probabilities.
Guesses = tuple[Indices, Floats | None]


class Fold(NamedTuple):
    repeat: int
    number: int
    train: Indices
    test: Indices


@dataclass(frozen=True)
class Protocol:
    """The options of `ksda.assess`."""

    cv: int = 5
    repeats: int = 1
    positive: object = None
    permutations: int = 0
    panel: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    by: Sequence[str] = ()
    sensitivity: float | None = None
    prevalence: float | None = None

    def check(self, estimator: Any, data: Prepared) -> None:
        width = data.schema.n_columns
        if takes_gram(estimator) and data.n_rows != width:
            raise ValueError("A Gram matrix must be square, and have no row of sample_weight 0.")
        if validation.positive_integer("cv", self.cv) < 2:
            raise ValueError("cv must be at least 2 folds.")
        validation.positive_integer("repeats", self.repeats)
        validation.positive_integer("permutations", self.permutations or 1)
        check_n_jobs(self.n_jobs)
        if self.sensitivity is not None and not hasattr(estimator, "predict_proba"):
            raise ValueError("A cut-off needs probabilities, which this classifier does not give.")
        for name in ("sensitivity", "prevalence"):
            check_share(name, vars(self)[name], len(data.classes))
        if self.panel is not None and validation.positive_integer("panel", self.panel) > width:
            raise ValueError(f"A panel of {self.panel} is more than the {width} columns.")

    def folds(self, data: Prepared) -> list[Fold]:
        """The folds of every repeat. The same data always gets the same folds."""
        labels, units = data.labels, data.units.numbers
        folds = [
            Fold(repeat, number, *split)
            for repeat in range(self.repeats)
            for number, split in enumerate(design_splits(data, self.cv, repeat))
        ]
        firsts = np.unique(units, return_index=True)[1]
        fewest = np.bincount(labels[firsts], minlength=labels.max() + 1).min()
        is_large = len(labels) >= _ROWS_FOR_ONE_FOLD and fewest >= _UNITS_A_CLASS_FOR_ONE_FOLD
        is_enough = is_large and self.repeats == 1 and not data.design.holds_batches_out
        return folds[:1] if is_enough else folds


def check_share(name: str, value: object, n_classes: int) -> None:
    """`value` is the option of this name, which may be None."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.9 for 90%; got {value!r}.")
    if value is not None and n_classes != 2:
        raise ValueError(
            f"{name} is for two classes, but there are {n_classes}. Choose two with --classes."
        )


def in_row_order(folds: list[Fold], by_fold: Sequence[Any]) -> NDArray[Any]:
    """The values for each fold's test rows together, sorted by repeat and then by row."""
    repeats = np.concatenate([np.full(len(fold.test), fold.repeat) for fold in folds])
    order = np.lexsort((np.concatenate([fold.test for fold in folds]), repeats))
    return np.asarray(np.concatenate(by_fold)[order])


def gathered(data: Prepared, folds: list[Fold], by_fold: Sequence[Guesses]) -> Answers:
    places = [np.broadcast_arrays(fold.test, fold.repeat, fold.number) for fold in folds]
    rows, repeats, numbers = (in_row_order(folds, each) for each in zip(*places, strict=True))
    predicted, probabilities = zip(*by_fold, strict=True)
    return Answers.of(
        data.design,
        data.units.numbers,
        classes=data.classes,
        rows=rows,
        repeats=repeats,
        folds=numbers,
        truth=data.labels[rows],
        predicted=in_row_order(folds, predicted),
        probabilities=None if probabilities[0] is None else in_row_order(folds, probabilities),
        inflation=inflation_of(numbers),
    )


# --- One fold ---


def try_fold(estimator: Any, data: Prepared, fold: Fold) -> tuple[Any, Guesses]:
    """A model fitted on the fold's training rows, and its answers for the test rows."""
    present, model = np.unique(data.labels[fold.train]), clone(estimator)
    if len(present) < 2:
        raise ValueError(
            "Holding rows out leaves a single class to learn from. Each class needs rows in at "
            "least two groups."
        )
    model.set_params(**_for_some_classes(model.get_params(deep=False), data.classes, present))
    if shares_dataset(model):  # it reads only the features, so do not copy the caller's X too
        data = data.changed(blocks={})
    train, test = data.take(fold.train), data.take(fold.test)
    if takes_gram(model):  # its columns are rows too, and only the training rows may be used
        train = train.changed(blocks={}, features=train.features[:, fold.train])
        test = test.changed(blocks={}, features=test.features[:, fold.train])
    model = fit_on(model, train)
    return model, _guesses(model, test, data.classes)


def _guesses(model: Any, test: Prepared, classes: NDArray[Any]) -> Guesses:
    X = _given_to(model, test)
    predicted, probabilities = np.searchsorted(classes, with_cutoff(model).predict(X)), None
    if hasattr(model, "predict_proba"):
        probabilities = np.zeros((test.n_rows, len(classes)))
        probabilities[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(X)
    return predicted, probabilities


def try_parts(model: Any, data: Prepared, fold: Fold) -> dict[str, Guesses]:
    """The answers from each block alone. A fold's model that cannot give them is fitted again."""
    if len(data.schema.parts) < 2:
        return {}
    alone = [each.blocks for each in section_of(model, "fallbacks") or () if len(each.blocks) == 1]
    if alone:
        test = data.changed(blocks={}).take(fold.test)
        return {own[0]: _guesses(model, test.with_only(own), data.classes) for own in alone}
    return {name: try_fold(model, data.part(name), fold)[1] for name in data.schema.parts}


def fold_novelty(model: Any, data: Prepared, fold: Fold) -> Floats | None:
    """The test rows' novelty as a multiple of the fold's threshold, if the model has one."""
    if not shares_dataset(model) or getattr(model, "novelty_threshold_", None) is None:
        return None
    test = data.changed(blocks={}).take(fold.test)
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


# --- Fitting any classifier ---

_FOLDS_FOR_A_CUTOFF = 5


def takes_gram(estimator: Any) -> bool:
    return bool(get_tags(estimator).input_tags.pairwise)


def shares_dataset(estimator: Any) -> bool:
    """Our own estimators take the study's `Dataset`, units and all. Others get the caller's X."""
    return isinstance(estimator, Estimator) and not takes_gram(estimator)


def _given_to(model: Any, data: Prepared) -> Any:
    """Other libraries know neither blocks nor samples of their own sizes, and get the features."""
    if shares_dataset(model):
        return data
    is_matrix = SOLE in data.blocks and not are_samples(data.blocks[SOLE])
    begins_with_ours = isinstance(model, Pipeline) and shares_dataset(model[0])
    return data.X if is_matrix or (data.blocks and begins_with_ours) else data.features


def fit_on(model: Any, data: Prepared) -> Any:
    """Its own tuning holds out what the study does, and it cannot learn a class from a batch."""
    own = as_fitted(data, can_weigh=takes_weights(model))
    groups = own.groups if shares_dataset(model) else own.kept_together
    model = fit_with_groups(model, _given_to(model, own), own.y, groups, own.weights)
    if data.design.aim is not None:
        _choose_cutoff(model, data, *data.design.aim)
    return model


def _choose_cutoff(model: Any, data: Prepared, positive: Any, sensitivity: float) -> None:
    """From scores for the training rows that are held out, so no test row has a say in it."""
    if isinstance(model, KernelDiscriminant):
        scores = held_out_probabilities(model)
    else:
        plain = replace(data, design=replace(data.design, aim=None))
        folds = [Fold(0, 0, *split) for split in design_splits(plain, _FOLDS_FOR_A_CUTOFF)]
        scores = [in_row_order(folds, [try_fold(model, plain, fold)[1][1] for fold in folds])]
    label = data.classes.tolist().index(positive)
    is_case = data.labels == label
    weights = data.design.weights(data.labels) * (1 if data.weights is None else data.weights)
    thresholds = [cutoff_for(sensitivity, own[is_case, label], weights[is_case]) for own in scores]
    keep_cutoff(model, label, sensitivity, thresholds)


def with_cutoff(model: Any) -> Any:
    """A kernel model applies its cut-off by itself. Any other is wrapped in what does."""
    cutoff = section_of(model, "cutoff")
    if cutoff is None or isinstance(model, KernelDiscriminant):
        return model
    wrapped = FixedThresholdClassifier(
        FrozenEstimator(model),
        threshold=cutoff["thresholds"][0],
        pos_label=model.classes_[cutoff["label"]],
        response_method="predict_proba",
    )
    return wrapped.fit(None, model.classes_)


def as_fitted(data: Prepared, can_weigh: bool) -> Prepared:
    """With the batches turned into what a fit knows: groups, or weights."""
    design, units, batches = data.design, data.units.numbers, data.design.batch_numbers
    if batches is not None and design.is_within and can_weigh:
        weights = design.weights(data.labels)
        weights *= 1 if data.weights is None else data.weights
        data = data.changed(weights=weights).weighted() if np.ptp(weights) > 1e-9 else data
    elif batches is not None and not design.is_within:
        sets = joined(as_codes(units), batches)
        # If subjects link the batches, it is the subjects that would give more away.
        if can_hold_out(sets, data.labels):
            data = replace(data, design=Design(sets))
    elif data.units.kind == "replicates":
        data = replace(data, design=Design(units))
    if validation.lone_classes(data.units.numbers, data.labels).all():
        # Each class has only one group left. Tuning cannot hold a group out then, so it ignores
        # the groups. The test rows are still from other ones.
        data = replace(data, design=Design())
    return data


def takes_weights(model: Any) -> bool:
    """Whether it surely does. One that passes any keyword on, as a search does, may refuse them."""
    final = model[-1] if isinstance(model, Pipeline) else model
    return bool(has_fit_parameter(final, "sample_weight"))


def fit_with_groups(
    model: Any, X: Any, y: NDArray[Any], groups: NDArray[Any] | None, weights: Floats | None = None
) -> Any:
    """Fit, giving the groups to every step that takes them, and the weights to the last step."""
    given = dict.fromkeys([] if groups is None else _group_keywords(model), groups)
    if weights is not None:
        name, final = model.steps[-1] if isinstance(model, Pipeline) else ("", model)
        takes = signature(final.fit).parameters.values()
        if not any(each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in takes):
            raise ValueError(f"{final!r} takes no sample_weight. Choose another estimator.")
        given[f"{name}__sample_weight" if name else "sample_weight"] = weights
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **given)


def _group_keywords(model: Any) -> list[str]:
    """The keywords of `fit` that pass groups on to the model, its steps or its splitter."""
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [f"{name}__{word}" for name, step in steps for word in _group_keywords(step)]
    routing = get_routing_for_object(getattr(model, "cv", None))
    takes_groups = routing.consumes("split", ["groups"]) or has_fit_parameter(model, "groups")
    return ["groups"] if takes_groups else []
