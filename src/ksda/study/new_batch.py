"""Testing a fitted model on a labelled batch of new rows."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import binom

from ksda._utils.arrays import Indices
from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import listed, plain
from ksda.study.answers import Answers
from ksda.study.checks import repeat_cautions
from ksda.study.columns import Columns
from ksda.study.results import Results, positive_class
from ksda.study.seen_rows import SeenRows
from ksda.study.verdict import judge

# The novelty threshold should flag 1 row in 20. If it was set from few training rows it can flag
# as many as 1 in 5, so a batch gets a caution only if clearly more than that are flagged.
_NOVEL_BY_CHANCE = 0.2


def validate(model: Any, data: Dataset, positive: object = None) -> Results:
    classes, truth, cautions = _matched(model.classes_, data)
    chosen = positive_class(positive, classes, training_sizes(model))
    columns, kind, rows = Columns(data), data.units.kind, np.arange(len(truth))
    predicted, zeros = np.searchsorted(model.classes_, model.predict(data)), np.zeros_like(rows)
    chances = model.predict_proba(data) if hasattr(model, "predict_proba") else None
    answers = Answers(classes, rows, zeros, zeros, data.units.numbers, truth, predicted, chances)
    seen = SeenRows(model)
    seen.add(data)
    cautions += seen.cautions() + repeat_cautions(columns)
    method = f"a batch of {len(rows):,} rows" + (f", with intervals over {kind}" if kind else "")
    has_novelty = hasattr(model, "novelty_score")
    novelty = model.novelty_score(data) / model.novelty_threshold_ if has_novelty else None
    finding = judge(answers, is_new_batch=True)
    found = Results(columns, model, answers, method, finding, chosen, cautions)
    found = replace(found, is_new_batch=True, novelty=novelty)
    if found.n_novel and binom.sf(found.n_novel - 1, len(rows), _NOVEL_BY_CHANCE) < 0.05:
        cautions.append(
            f"This batch lies far from the training rows: {found.n_novel:,} of {len(rows):,} rows "
            "are flagged as novel, where 1 in 20 is usual. Check its units, instrument and "
            "preparation."
        )
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return found


def training_sizes(model: Any) -> Indices:
    """The training rows in each class. With these, the positive class is the same as the fit's."""
    if getattr(model, "held_out_embedding_", None) is None:
        return np.zeros(len(model.classes_), np.intp)
    owners = np.repeat(np.arange(len(model.classes_)), model.n_subclasses_)
    return np.bincount(owners[model.subclass_labels_])


def _matched(known: Any, data: Dataset) -> tuple[Any, Indices, list[str]]:
    """Match the batch's labels to the model's classes, allowing for case and for "1.0" against "1".

    Gives the model's classes followed by any unknown ones, each row's place among those, and a
    caution if there are unknown ones.
    """
    names = list(map(str, known))
    spellings = [_spelling(name) for name in names]
    numbers = []
    for name in map(str, data.classes):
        if name not in names and spellings.count(_spelling(name)) == 1:
            numbers.append(spellings.index(_spelling(name)))
            warnings.warn(f"Took the label {name!r} for {names[numbers[-1]]!r}.", stacklevel=2)
        else:
            names += [name] * (name not in names)
            numbers.append(names.index(name))
    truth, unknown = np.array(numbers)[data.labels], listed(list(map(repr, names[len(known) :])))
    if truth.min() >= len(known):
        raise ValueError(
            f"The labels {unknown} are none of the model's classes: "
            f"{listed(list(map(repr, names[: len(known)])))}. Name the labels with --target."
        )
    if not unknown:
        return known, truth, []
    caution = (
        f"The model knows no class {unknown}, so those {np.sum(truth >= len(known)):,} row(s) "
        "count as mistakes. --drop-class leaves them out."
    )
    return np.array(names), truth, [caution]


def _spelling(name: str) -> str:
    return plain(name).removesuffix(".0")
