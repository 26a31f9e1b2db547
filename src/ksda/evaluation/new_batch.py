"""Testing a fitted model on a labelled batch of new rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binom

from ksda._utils.arrays import Floats, Indices
from ksda.data.sheet import listed, plain
from ksda.evaluation.answers import Answers
from ksda.evaluation.cohort import Cohort
from ksda.evaluation.leaks import find_units
from ksda.evaluation.results import Results, positive_class
from ksda.evaluation.seen_rows import SeenRows
from ksda.evaluation.verdict import judge

# One row in twenty is flagged on average, but a threshold from few rows can flag four.
_NOVEL_BY_LUCK = 0.2


@dataclass(frozen=True, eq=False)
class Validation(Results):
    novelty: Floats | None

    @property
    def n_novel(self) -> int | None:
        if self.novelty is None:
            return None
        return int(np.sum(self.novelty > self.model.novelty_threshold_))


def validate(model: Any, cohort: Cohort, positive: object = None) -> Validation:
    classes, truth, cautions = _matched(model.classes_, cohort)
    chosen = positive_class(positive, classes, _training_sizes(model))
    (units, kind, doubts), rows = find_units(cohort), np.arange(len(truth))
    answers = Answers(
        classes,
        rows,
        0 * rows,
        0 * rows,
        rows if units is None else units,
        truth,
        np.searchsorted(model.classes_, model.predict(cohort.X)),
        model.predict_proba(cohort.X) if hasattr(model, "predict_proba") else None,
    )
    seen = SeenRows(model)
    seen.add(cohort.table)
    cautions += seen.cautions() + doubts
    method = f"a batch of {len(rows):,} rows" + (f", with intervals over {kind}" if kind else "")
    novelty = model.novelty_score(cohort.X) if hasattr(model, "novelty_score") else None
    found = Validation(cohort, model, answers, method, judge(answers), chosen, cautions, novelty)
    if found.n_novel and binom.sf(found.n_novel - 1, len(rows), _NOVEL_BY_LUCK) < 0.05:
        cautions.append(
            f"This batch lies far from the training rows: {found.n_novel:,} of {len(rows):,} rows "
            "are flagged as novel, where 1 in 20 is usual. Check its units, instrument and "
            "preparation."
        )
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return found


def _training_sizes(model: Any) -> Indices:
    """They choose the positive class, so that it is the one that the fit reported."""
    if getattr(model, "held_out_embedding_", None) is None:
        return np.zeros(len(model.classes_), np.intp)
    owners = np.repeat(np.arange(len(model.classes_)), model.n_subclasses_)
    return np.bincount(owners[model.subclass_labels_])


def _matched(known: Any, cohort: Cohort) -> tuple[Any, Indices, list[str]]:
    """The model's classes and then any others, each row's number among them, and a caution."""
    names = list(map(str, known))
    spellings = [_spelling(name) for name in names]
    numbers = []
    for name in map(str, cohort.classes):
        if name not in names and spellings.count(_spelling(name)) == 1:
            numbers.append(spellings.index(_spelling(name)))
            warnings.warn(f"Took the label {name!r} for {names[numbers[-1]]!r}.", stacklevel=2)
        else:
            names += [name] * (name not in names)
            numbers.append(names.index(name))
    truth, unknown = np.array(numbers)[cohort.labels], listed(list(map(repr, names[len(known) :])))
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
