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
from ksda._utils.guards import InputError
from ksda.core.rows import make_folds
from ksda.data.absence import rows_for_one_mix
from ksda.data.dataset import SOLE
from ksda.data.design import NONE, Design
from ksda.data.prepared import Prepared
from ksda.data.samples import are_samples
from ksda.data.sets import are_mixed, as_codes, can_hold_out, combined, first_rows, joined
from ksda.estimators.base import Estimator, keep_cutoff, novelty_of, section_of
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
    labels = as_codes(y)
    sizes = np.bincount(labels)
    if len(sizes) < 2 or np.sort(sizes)[-2] < 2:
        raise ValueError("Measuring accuracy needs at least two classes with two rows each.")
    if units is None:  # scikit-learn's own folds, so that its tools can check the figures
        splitter = StratifiedKFold(int(min(count, sizes.max())), shuffle=True, random_state=repeat)
        with warnings.catch_warnings(action="ignore"):  # of a class with fewer rows than folds
            return list(splitter.split(labels, labels))
    # Dealing the units in order of size balances the folds best, but gives the same folds each
    # time. So only the first repeat does that.
    folds = make_folds(labels, units, count, np.random.default_rng(repeat), by_size=not repeat)
    if not folds.any():
        raise InputError("Measuring accuracy by group needs at least two groups.", groups=[NONE])
    return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]


MOST_BATCH_FOLDS = 10
_LEAST_KEPT = 0.75  # of a fold's training rows, once the test rows' subjects are taken from them


def design_splits(data: Prepared, count: int, repeat: int = 0) -> list[Split]:
    """Folds that follow the design. Whole batches decide their number, and otherwise `count`."""
    labels, units, batches = data.labels, data.units.numbers, data.design.batch_numbers
    if batches is None:
        return make_splits(labels, units if data.units.kind else None, count, repeat)
    if data.design.is_within:  # each fold gets its share of every class in every batch
        return make_splits(combined(batches, labels), units, count, repeat)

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

# What a model says of a fold's test rows, by the fields of `Answers`.
Guesses = dict[str, Any]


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
        for name, least in {"cv": 2, "repeats": 1, "permutations": 0, "panel": 1}.items():
            value = vars(self)[name]
            is_left_out = value is None and name in ("permutations", "panel")
            if not is_left_out and not (validation.is_integer(value) and value >= least):
                problem = f"{name} must be at least {least}, and a whole number; got {value!r}."
                raise InputError(problem, **{name: []})
        check_n_jobs(self.n_jobs)
        if self.sensitivity is not None and not hasattr(estimator, "predict_proba"):
            problem = "A cut-off needs probabilities, which this classifier does not give."
            raise InputError(problem, sensitivity=[None])
        for name in ("sensitivity", "prevalence"):
            check_share(name, vars(self)[name], len(data.classes))
        if (self.panel or 0) > width:
            raise InputError(f"A panel of {self.panel} is more than the {width} columns.", panel=[])

    def folds(self, data: Prepared) -> list[Fold]:
        """The folds of every repeat. The same data always gets the same folds."""
        folds = [
            Fold(repeat, number, *split)
            for repeat in range(self.repeats)
            for number, split in enumerate(design_splits(data, self.cv, repeat))
        ]
        of_units = data.labels[first_rows(data.units.numbers)]
        fewest = np.bincount(of_units, minlength=len(data.classes)).min()
        is_large = data.n_rows >= _ROWS_FOR_ONE_FOLD and fewest >= _UNITS_A_CLASS_FOR_ONE_FOLD
        is_enough = is_large and self.repeats == 1 and not data.design.holds_batches_out
        return folds[:1] if is_enough else folds


def check_share(name: str, value: object, n_classes: int) -> None:
    """`value` is the option of this name, which may be None."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        problem = f"{name} must lie between 0 and 1, such as 0.9 for 90%; got {value!r}."
        raise InputError(problem, **{name: []})
    if value is not None and n_classes != 2:
        problem = f"{name} is for two classes, but there are {n_classes}."
        raise InputError(f"{problem} Choose two with --classes.", **{name: [None]}, classes=[])


def gathered(data: Prepared, folds: list[Fold], by_fold: Sequence[Guesses]) -> Answers:
    """The folds' guesses together, sorted by repeat and then by row."""
    places = [np.broadcast_arrays(fold.test, fold.repeat, fold.number) for fold in folds]
    rows, repeats, numbers = np.concatenate(places, axis=1)
    guesses: Guesses = {name: np.concatenate([own[name] for own in by_fold]) for name in by_fold[0]}
    design, units, truth = data.design.take(rows), data.units.numbers[rows], data.labels[rows]
    if (batches := design.batch_numbers) is not None:
        # Nothing tells a batch of one class from its class, so it is one observation.
        units = as_codes(np.where(are_mixed(batches, truth), units, -1 - batches))
    answers = Answers(data.classes, rows, repeats, numbers, units, truth, design=design, **guesses)
    return replace(answers, inflation=inflation_of(numbers)).where(np.lexsort((rows, repeats)))


def cross_validated(estimator: Any, data: Prepared, folds: list[Fold], run: Any = map) -> Answers:
    """`run` is called as `map` is, and may try the folds side by side."""
    return gathered(data, folds, list(run(lambda fold: try_fold(estimator, data, fold)[1], folds)))


# --- One fold ---


def try_fold(estimator: Any, data: Prepared, fold: Fold) -> tuple[Any, Guesses]:
    """A model fitted on the fold's training rows, and its answers for the test rows."""
    present, model = np.unique(data.labels[fold.train]), clone(estimator)
    if len(present) < 2:
        raise InputError(
            "Holding rows out leaves a single class to learn from. Each class needs rows in at "
            "least two groups.",
            groups=[NONE],
        )
    model.set_params(**_for_some_classes(model.get_params(deep=False), data.classes, present))
    if shares_dataset(model):
        data = data.features_alone()
    train, test = data.take(fold.train), data.take(fold.test)
    if takes_gram(model):  # its columns are rows too, and only the training rows may be used
        train = train.changed(blocks={}, features=train.features[:, fold.train])
        test = test.changed(blocks={}, features=test.features[:, fold.train])
    model = fit_on(model, train)
    return model, guesses_of(model, test, data.classes)


def guesses_of(model: Any, test: Prepared, classes: NDArray[Any]) -> Guesses:
    """The model may lack some of these classes, which then have no chance."""
    X = _given_to(model, test)
    guesses: Guesses = {"predicted": np.searchsorted(classes, with_cutoff(model).predict(X))}
    if hasattr(model, "predict_proba"):
        guesses["probabilities"] = chances = np.zeros((test.n_rows, len(classes)))
        chances[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(X)
    return guesses


def try_parts(model: Any, data: Prepared, fold: Fold) -> dict[str, Guesses]:
    """The answers from each block alone. A fold's model that cannot give them is fitted again."""
    if len(data.schema.parts) < 2:
        return {}
    alone = [each.blocks for each in section_of(model, "fallbacks") or () if len(each.blocks) == 1]
    if alone:
        test = data.features_alone().take(fold.test)
        return {own[0]: guesses_of(model, test.with_only(own), data.classes) for own in alone}
    return {name: try_fold(model, data.part(name), fold)[1] for name in data.schema.parts}


def novelty_in(model: Any, test: Prepared) -> Guesses:
    """The rows' novelty as a multiple of the model's threshold, if it has one."""
    if not shares_dataset(model) or novelty_of(model) is None:
        return {}
    return {"novelty": model.novelty_score(test) / model.novelty_threshold_}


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
NEARLY_EVEN = 0.5  # a model can do without weights that all lie within this range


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
    own = as_fitted(data, model)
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
        plain = data.redesigned(aim=None)
        folds = [Fold(0, 0, *split) for split in design_splits(plain, _FOLDS_FOR_A_CUTOFF)]
        scores = [cross_validated(model, plain, folds).scores]
    label = data.classes.tolist().index(positive)
    is_case, weights = data.labels == label, data.fair_weights()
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


def as_fitted(data: Prepared, model: Any) -> Prepared:
    """With the batches turned into what this model's fit knows: groups, weights or fewer rows."""
    if data.design.is_within:
        data = _with_one_mix(data, model)
    if data.design.holds_batches_out:
        sets = joined(as_codes(data.units.numbers), as_codes(data.batch))
        # If subjects link the batches, it is the subjects that would give more away.
        if can_hold_out(sets, data.labels):
            data = replace(data, design=Design(sets))
    elif data.units.kind == "replicates":
        data = replace(data, design=Design(data.units.numbers))
    if validation.lone_classes(data.units.numbers, data.labels).all():
        # Each class has only one group left. Tuning cannot hold a group out then, so it ignores
        # the groups. The test rows are still from other ones.
        data = replace(data, design=Design())
    return data


def _with_one_mix(data: Prepared, model: Any) -> Prepared:
    """With the same mix of classes in every batch, so that the model cannot go by the batch."""
    if takes_weights(model):
        weights = data.fair_weights()
        return data.changed(weights=weights).weighted() if np.ptp(weights) > 1e-9 else data
    weights = data.design.weights(data.labels)
    # A model of a Gram matrix will be given a column for every row, so it must keep them all.
    if np.ptp(weights) <= NEARLY_EVEN or takes_gram(model):
        return data
    return data.take(np.flatnonzero(rows_for_one_mix(weights, as_codes(data.batch), data.labels)))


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
