"""Testing a fitted model on a labelled batch of new rows, beside the study that trained it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda.core.rows import Keys, repeats_are_natural, row_keys
from ksda.data.names import plain, positive_class
from ksda.data.notes import quoted
from ksda.data.prepared import Prepared
from ksda.estimators.base import answer_with, keep_study, novelty_of, schema_of, section_of
from ksda.study.metrics import HEADLINES, Answers, Estimate
from ksda.study.results import Results
from ksda.study.suspects import Caution, of_replicates
from ksda.study.verdict import Grade, judge

# The novelty threshold should flag 1 row in 20. If it was set from few training rows it can flag
# as many as 1 in 5, so a batch gets a caution only if clearly more than that are flagged.
_NOVEL_BY_CHANCE = 0.2


def validate(model: Any, data: Prepared, positive: object = None) -> Results:
    classes, truth, cautions = _matched(model.classes_, data)
    chosen = positive_class(positive, classes, training_sizes(model))
    rows = np.arange(len(truth))
    predicted, zeros = np.searchsorted(model.classes_, model.predict(data)), np.zeros_like(rows)
    chances = model.predict_proba(data) if hasattr(model, "predict_proba") else None
    answers = Answers(classes, rows, zeros, zeros, data.units.numbers, truth, predicted, chances)

    seen = SeenRows(model)
    seen.add(data)
    cautions += seen.cautions() + of_replicates(data, [])
    novelty = None
    if hasattr(model, "novelty_score"):
        novelty = model.novelty_score(data) / model.novelty_threshold_
        cautions += of_novel_rows(int(np.sum(novelty > 1)), len(rows))
    finding = judge(answers, is_new_batch=True)
    return Results(data, model, answers, finding, chosen, cautions, novelty=novelty)


def of_novel_rows(n_novel: int, n_rows: int) -> list[Caution]:
    is_chance = binom.sf(n_novel - 1, n_rows, _NOVEL_BY_CHANCE) >= 0.05
    return [] if is_chance else [Caution("novel", n_rows=n_novel, among=n_rows)]


def training_sizes(model: Any) -> Indices:
    """The training rows in each class. With these, the positive class is the same as the fit's."""
    if getattr(model, "held_out_embedding_", None) is None:
        return np.zeros(len(model.classes_), np.intp)
    owners = np.repeat(np.arange(len(model.classes_)), model.n_subclasses_)
    return np.bincount(owners[model.subclass_labels_])


def _matched(known: Any, data: Prepared) -> tuple[Any, Indices, list[Caution]]:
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
            names = list(dict.fromkeys([*names, name]))
            numbers.append(names.index(name))
    truth, unknown = np.array(numbers)[data.labels], quoted(names[len(known) :])
    if truth.min() >= len(known):
        raise ValueError(
            f"The labels {unknown} are none of the model's classes: "
            f"{quoted(known)}. Name the labels with --target."
        )
    if not unknown:
        return known, truth, []
    caution = Caution("unknown classes", names[len(known) :], int(np.sum(truth >= len(known))))
    return np.array(names), truth, [caution]


def _spelling(name: str) -> str:
    return plain(name).removesuffix(".0")


# --- Beside the training study ---

HELD, FELL, UNCLEAR, NOT_COMPARABLE = "held", "fell", "unclear", "other classes"
_OF_A_CLASS = ("sensitivity", "specificity")


class Pair(NamedTuple):
    """A metric in the training study and in the batch, of all rows or of the class at `label`."""

    metric: str
    label: int | None
    before: Estimate
    now: Estimate
    outcome: str


def remember(results: Results, method: str) -> None:
    """Have the model keep its study's size and figures, for its file. They hold no ID."""
    data, table = results.data, results.metrics.dropna()
    table = table[table["metric"].isin([*HEADLINES, *_OF_A_CLASS])]
    figures = {
        "rows": data.n_rows,
        "groups": None if data.groups is None else len(np.unique(data.groups)),
        "method": method,
        "separates": bool(results.finding.separates),
        "suspects": results.unsettled,
        "metrics": table.astype({"class": str}).to_numpy().tolist(),
    }
    keep_study(results.model, figures)


def remembered(results: Results) -> dict[str, Any]:
    """Empty for a model that was saved from Python, or by an earlier release."""
    return (section_of(results.model, "study") or {}) if results.is_new_batch else {}


def beside_training(results: Results) -> list[Pair]:
    """If the batch has other classes than the model, only each class's sensitivity compares."""
    rows = remembered(results).get("metrics", [])
    before = {(metric, name): Estimate(*rest) for metric, name, *rest in rows}
    names = list(map(str, results.answers.classes))
    wanted: list[tuple[str, int | None]] = [(metric, None) for metric in HEADLINES]
    if not results.has_same_classes:
        wanted += [("sensitivity", label) for label in range(len(names))]
    elif results.positive is not None:
        wanted += [(metric, results.positive) for metric in _OF_A_CLASS]
    found = []
    for metric, label in wanted:
        old = before.get((metric, "" if label is None else names[label]))
        if old is not None and (new := results.estimate(metric, label)) is not None:
            is_comparable = results.has_same_classes or label is not None
            outcome = _outcome(old, new, results) if is_comparable else NOT_COMPARABLE
            found.append(Pair(metric, label, old, new, outcome))
    return found


def _outcome(before: Estimate, now: Estimate, results: Results) -> str:
    # Newcombe's interval for a difference adds the squares of the two margins that face each other.
    if before.value - now.value > np.hypot(before.value - before.low, now.high - now.value):
        return FELL
    # A batch that shows no separation confirms nothing, however wide the first interval was.
    is_empty = results.finding.grade in (Grade.NOTHING, Grade.REVERSED)
    return HELD if now.value >= before.low and not is_empty else UNCLEAR


# --- Rows that the model has seen ---

# Rows are compared after rounding to this fraction of the usual distance between neighbours. That
# absorbs the error of writing a row to a file, and keeps different rows apart.
_GRID = 2.0**-20


class SeenRows:
    """Counts the new rows that equal a training row. It compares hashes, so it is fast.

    Only a kernel model keeps its training rows: all of them, or on large data a few thousand.
    """

    def __init__(self, model: Any) -> None:
        self._model, self.n_rows, self._n_seen = model, 0, 0
        self._novelty: Any = novelty_of(model)
        if self._novelty is None:
            return
        rows = self._novelty.references
        self._step = _GRID * float(np.min(self._novelty.reaches))
        self._compared = schema_of(model).completion.repeatable(rows.shape[1])
        blocks = row_blocks(len(rows), 2**20 // rows.shape[1])
        self._known = np.concatenate([self._keys(rows[block]) for block in blocks])

    def add(self, data: Prepared) -> None:
        self.n_rows += data.n_rows
        if self._novelty is not None:
            keys = answer_with(
                self._model, lambda rows: self._keys(self._novelty.scaling(rows)), data
            )
            self._n_seen += int(np.isin(keys, self._known).sum())

    def cautions(self) -> list[Caution]:
        if not self._n_seen or not len(self._compared):
            return []
        _, first, ranks, counts = np.unique(self._known, True, True, True)
        # If the columns take few values, new rows equal training rows by chance, about as often as
        # training rows equal each other. Then only a count well above that is worth a caution.
        is_coarse = repeats_are_natural(self._novelty.references[first][:, self._compared], counts)
        by_chance = np.mean(counts[ranks] > 1) if is_coarse else 0
        if by_chance > 0.9 or (by_chance and self._n_seen <= self.n_rows * (1 + by_chance) / 2):
            return []
        return [Caution("seen", n_rows=self._n_seen, among=self.n_rows)]

    def _keys(self, points: Floats) -> Keys:
        stored = points[:, self._compared].astype(self._novelty.references.dtype)
        return row_keys(np.round(stored.astype(np.float64) / self._step), 0)
