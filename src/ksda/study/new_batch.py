"""Testing a fitted model on a labelled batch of new rows, beside the study that trained it."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom
from sklearn.metrics import pairwise_distances_argmin_min

from ksda._utils.arrays import Floats, Indices, Keys, Mask, Texts, blocks_of, take_rows
from ksda._utils.guards import InputError
from ksda.core.rows import repeats_are_natural, row_keys
from ksda.data import cells
from ksda.data.dataset import Dataset
from ksda.data.design import sketch
from ksda.data.faults import faults_in
from ksda.data.names import Name, class_key, places_among, positive_class
from ksda.data.notes import Note, quoted
from ksda.data.prepared import Prepared
from ksda.data.sets import are_alike, as_sets
from ksda.estimators.base import State, answer_with, keep_study, novelty_of, schema_of, section_of
from ksda.estimators.kernel_base import training_labels
from ksda.study.checks import Caution, checks_of, doubts_about, levels_of
from ksda.study.folds import Fold, check_share, gathered, guesses_of, novelty_in
from ksda.study.metrics import HEADLINES, Estimate
from ksda.study.results import Results, cutoff_of
from ksda.study.verdict import Grade, judge

# The novelty threshold should flag 1 row in 20. If it was set from few training rows it can flag
# as many as 1 in 5, so a batch gets a caution only if clearly more than that are flagged.
_NOVEL_BY_CHANCE = 0.2


def validate(
    model: Any,
    data: Prepared,
    positive: object = None,
    by: Sequence[str] = (),
    prevalence: float | None = None,
) -> Results:
    """The cut-off and the prevalence are those of the model's own study, if it had any."""
    classes, truth, cautions = _matched(model.classes_, data)
    if positive is None and (cutoff := cutoff_of(model)):
        positive = cutoff.positive
    chosen = positive_class(positive, classes, training_sizes(model))
    check_share("prevalence", prevalence, len(model.classes_))
    study = section_of(model, "study") or {}
    if prevalence is None and chosen == study.get("positive"):
        prevalence = study.get("prevalence")
    # The whole batch is one fold, whose model is fitted already.
    whole = Fold(0, 0, np.arange(0), np.arange(data.n_rows))
    guesses = guesses_of(model, data, model.classes_) | novelty_in(model, data)
    answers = replace(gathered(data, [whole], [guesses]), classes=classes, truth=truth)
    cautions += doubts_about(data)
    if answers.novelty is not None:
        cautions += of_novel_rows(int(np.sum(answers.novelty > 1)), data.n_rows, model)
    finding, levels = judge(answers, is_new_batch=True), levels_of(data, by)
    checks = checks_of(data, answers)
    return Results(data, model, answers, finding, chosen, levels, cautions, checks, prevalence)


def of_novel_rows(n_novel: int, n_rows: int, model: Any) -> list[Caution]:
    caution = Caution("novel", n_rows=n_novel, among=n_rows)
    return [caution] if n_novel and are_too_many(n_novel, n_rows, 2 * (1 - model.level)) else []


def are_too_many(n_novel: int, n_rows: int, by_chance: float = 0) -> bool:
    """Whether clearly more rows are flagged than a fifth, and than the share `by_chance`."""
    return bool(binom.sf(n_novel - 1, n_rows, np.clip(by_chance, _NOVEL_BY_CHANCE, 1)) < 0.05)


def training_sizes(model: Any) -> Indices:
    """The training rows in each class. With these, the positive class is the same as the fit's."""
    if getattr(model, "held_out_embedding_", None) is None:
        return np.zeros(len(model.classes_), np.intp)
    return np.bincount(training_labels(model))


def _matched(known: Any, data: Prepared) -> tuple[Any, Indices, list[Caution]]:
    """Match the batch's labels to the model's classes, in whichever way they are spelled.

    Gives the model's classes followed by any unknown ones, each row's place among those, and a
    caution if there are unknown ones.
    """
    names, labels = list(map(str, known)), list(map(str, data.classes))
    places = places_among(labels, names, class_key)
    for number, label in enumerate(labels):
        if places[number] < 0:
            places[number] = len(names)
            names.append(label)
        elif label not in names:
            warnings.warn(f"Took the label {label!r} for {names[places[number]]!r}.", stacklevel=2)
    truth, unknown = places[data.labels], quoted(names[len(known) :])
    if truth.min() >= len(known):
        problem = f"The labels {unknown} are none of the model's classes: {quoted(known)}."
        raise InputError(f"{problem} Name the labels with --target.", target=[])
    if not unknown:
        return known, truth, []
    caution = Caution("unknown classes", names[len(known) :], int(np.sum(truth >= len(known))))
    return np.array(names), truth, [caution]


# --- Rows that would get no answer ---


def faults_of(model: Any, data: Prepared) -> Texts:
    """For each row, why the model must not answer it, or else ""."""
    # Without a model of the other blocks, an absent one would get the medians.
    may_lack_blocks = bool(section_of(model, "fallbacks"))
    return faults_in(data.schema, data.features, data.blocks, may_lack_blocks=may_lack_blocks)


def without_faulty(model: Any, data: Prepared) -> Prepared:
    """A sheet of answers gives an empty or flat sample no class, so a test must not score one.

    Samples that are merely far from every class stay, since they show how the model really does.
    """
    faults = faults_of(model, data)
    is_faulty = faults != ""
    if is_faulty.all():
        raise InputError(f"Every row has a fault, so none can be tested. The first: {faults[0]}")
    if not is_faulty.any():
        return data
    samples = [] if data.ids is None else data.ids[is_faulty].tolist()
    note = Note("faulty rows", int(is_faulty.sum()), samples=samples)
    return only(data, ~is_faulty).redesigned(note)


def only(data: Prepared, is_kept: Mask) -> Prepared:
    """These rows. Unlike `take`, it leaves their units to be found among them alone."""
    if is_kept.all():
        return data
    rows = np.flatnonzero(is_kept)
    return replace(Dataset.take(data, rows), features=take_rows(data.features, rows))


# --- Beside the training study ---

HELD, FELL, UNCLEAR, NOT_COMPARABLE = "held", "fell", "unclear", "other classes"
_OF_A_CLASS = ("sensitivity", "specificity")
OF_CALIBRATION = ("calibration_slope", "brier")


class Pair(NamedTuple):
    """A metric in the training study and in the batch, of all rows or of the class at `label`."""

    metric: str
    label: int | None
    before: Estimate
    now: Estimate
    outcome: str


def keep_figures(model: Any, data: Prepared, metrics: pd.DataFrame, findings: State) -> None:
    """Have a model keep its study's size and figures, for its file. They hold no ID in clear."""
    study = {
        "rows": data.n_rows,
        "groups": None if data.groups is None else len(np.unique(data.groups)),
        "subjects": SeenRows(model).subjects_of(data),
        "metrics": metrics.dropna().astype({"class": str}).to_numpy().tolist(),
    }
    keep_study(model, study | findings)


def remember(results: Results, method: str) -> None:
    """Only the metrics that a new batch can be set beside are kept."""
    table = results.metrics
    table = table[table["metric"].isin([*HEADLINES, *_OF_A_CLASS, *OF_CALIBRATION])]
    findings = {
        "method": method,
        "suspects": [check.column for check in results.checks if check.was_waived],
        "positive": results.positive,
        "prevalence": results.prevalence,
        "separates": bool(results.finding.separates),
    }
    keep_figures(results.model, results.data, table, findings)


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
    if results.has_same_classes and len(names) == 2:
        wanted += [(metric, None) for metric in OF_CALIBRATION]
    found = []
    for metric, label in wanted:
        old = before.get((metric, "" if label is None else names[label]))
        if old is not None and (new := results.estimate(metric, label)) is not None:
            is_comparable = results.has_same_classes or label is not None
            outcome = _outcome(metric, old, new, results) if is_comparable else NOT_COMPARABLE
            found.append(Pair(metric, label, old, new, outcome))
    return found


def _outcome(metric: str, before: Estimate, now: Estimate, results: Results) -> str:
    if metric == "calibration_slope":
        # A slope is best at 1. It falls if it is now clearly off, and further off than it was.
        is_worse = abs(now.value - 1) > abs(before.value - 1) and not now.low <= 1 <= now.high
        is_usual = before.low <= now.value <= before.high or now.low <= 1 <= now.high
        return FELL if is_worse else HELD if is_usual else UNCLEAR
    if metric == "brier":  # less is better, so both are turned over
        before, now = (Estimate(-own.value, -own.high, -own.low) for own in (before, now))
    # Newcombe's interval for a difference adds the squares of the two margins that face each other.
    if before.value - now.value > np.hypot(before.value - before.low, now.high - now.value):
        return FELL
    # A batch that shows no separation confirms nothing, however wide the first interval was.
    is_empty = results.finding.grade in (Grade.NOTHING, Grade.REVERSED)
    return HELD if now.value >= before.low and not is_empty else UNCLEAR


# --- Rows and subjects that the model has seen ---

# Rows are compared after rounding to this fraction of the usual distance between neighbours. That
# absorbs the error of writing a row to a file, and keeps different rows apart.
_GRID = 2.0**-20
_NEAR = 0.1  # in the same unit, the distance of a copy that was written with fewer decimals
_MOST_ROWS_MARKED = 5000
# A subject's mark is one of this many for each subject. So few marks cannot be turned back into
# codes by trying them all, and yet a new code has a known mark only once in so many times.
_MARKS_EACH = 256
_FALSE_MATCHES = 0.01  # the chance that a cohort which was merely numbered alike is taken as seen


def without_seen(model: Any, data: Prepared, *, by_subject: bool = True) -> Prepared:
    """Without the training rows and, `by_subject`, any other rows of the training subjects."""
    seen, study = SeenRows(model), section_of(model, "study") or {}
    is_copy = seen.copies(data)
    if is_copy.any() and seen.n_kept < study.get("rows", 0):
        raise InputError(
            f"{is_copy.sum():,} of these rows were seen in training. The model keeps only a sample "
            "of its rows, so it cannot tell which others were. Test it on new rows alone."
        )
    is_seen = is_copy
    if by_subject:
        is_seen = is_copy | seen.of_known_subjects(data, study.get("subjects", []))
        if (subjects := _subjects(data)) is not None:
            is_seen = pd.Series(is_seen).groupby(subjects).transform("any").to_numpy()
    counts = {"seen rows": is_copy.sum(), "seen subjects": np.sum(is_seen & ~is_copy)}
    notes = [Note(kind, int(count)) for kind, count in counts.items() if count]
    if is_seen.all():
        done = " and ".join(note.sentence() for note in notes)
        raise InputError(
            f"No row is new to the model, so nothing is left to test it on. The test {done}. For "
            "these samples, report the held-out figures of ksda fit."
        )
    return only(data, ~is_seen).redesigned(*notes)


def _subjects(data: Prepared) -> Any:
    """None if the groups are batches. New people from a known site are a fair test."""
    return None if Name.BATCH.fits(data.design.column or "") else data.design.subjects


def _codes(data: Prepared) -> list[Texts]:
    """Whom each row is from, in every spelling by which another cohort could know them.

    One spelling lacks the words that all rows share, so that P01_visit1 can match P01_visit2.
    """
    named = [cells.texts(data.origin[n]) for n in data.origin if Name.SUBJECT.fits(str(n))]
    given = next((each for each in (_subjects(data), *named, data.ids) if each is not None), None)
    if given is None:
        return []
    rows = [re.findall(r"[^\W_]+", str(code).casefold()) for code in given]
    shared = set(rows[0]).intersection(*rows)
    whole = [" ".join(words) for words in rows]
    own = [" ".join(word for word in words if word not in shared) for words in rows]
    return [np.array(each, object) for each in ([whole] if own == whole else [whole, own])]


def _marks(codes: Texts, n_marks: int) -> Indices:
    """A number that stands for each code, or −1 for an empty one."""
    return np.array(
        [int.from_bytes(sha256(code.encode()).digest()) % n_marks if code else -1 for code in codes]
    )


class SeenRows:
    """Finds a model's training rows among new ones. Equal rows are found by hashes, which is fast.

    Only a kernel model keeps its training rows: all of them, or on large data a few thousand.
    """

    def __init__(self, model: Any) -> None:
        self._model, self.n_rows, self._n_seen, self.n_kept = model, 0, 0, 0
        self._novelty: Any = novelty_of(model)
        if self._novelty is None:
            return
        rows = self._novelty.references
        self._reach = float(np.min(self._novelty.reaches))
        self._compared = schema_of(model).completion.repeatable(rows.shape[1])
        if len(self._compared):
            keys = [self._keys(rows[each, self._compared]) for each in blocks_of(rows)]
            self._known, self.n_kept = np.concatenate(keys), len(rows)

    def add(self, data: Prepared) -> None:
        self.n_rows += data.n_rows
        self._n_seen += int(self._are_equal(data).sum())

    def cautions(self) -> list[Caution]:
        if not self._n_seen or self._is_chance(self._n_seen / self.n_rows):
            return []
        return [Caution("seen", n_rows=self._n_seen, among=self.n_rows)]

    def copies(self, data: Prepared) -> Mask:
        """The rows that are training rows, exactly or with fewer decimals."""
        is_equal = self._are_equal(data)
        if not self.n_kept or (is_equal.any() and self._is_chance(float(is_equal.mean()))):
            return np.zeros(data.n_rows, bool)
        # In a few columns, new rows come near old ones by chance. But then more lie a little
        # further off, whereas copies leave a gap.
        distances = self._ask(lambda points: self._nearest(points)[1], data) / self._reach
        is_near = (distances < _NEAR) & ~is_equal
        n_further = np.sum((distances >= _NEAR) & (distances < 3 * _NEAR))
        return np.asarray(is_equal | (is_near & (is_near.sum() > 3 * n_further)))

    def subjects_of(self, data: Prepared) -> list[dict[str, Any]]:
        """For a model's file: the marks and classes of training rows, and their places in it."""
        if not self.n_kept or not (spellings := _codes(data)):
            return []
        rows = np.sort(np.random.default_rng(0).permutation(data.n_rows)[:_MOST_ROWS_MARKED])
        places = self._ask(lambda points: self._nearest(points)[0], data.take(rows))
        known = {"places": places.tolist(), "classes": data.labels[rows].tolist()}
        sizes = [_MARKS_EACH * len(set(codes[rows])) for codes in spellings]
        return [
            known | {"n_marks": size, "marks": _marks(codes[rows], size).tolist()}
            for codes, size in zip(spellings, sizes, strict=True)
        ]

    def of_known_subjects(self, data: Prepared, known: list[dict[str, Any]]) -> Mask:
        """The rows whose code the model knows, if the data bear that out.

        Another cohort may well be numbered from 1 too. So the rows of one code must be more alike
        in the two cohorts than other classmates are.
        """
        is_known = np.zeros(data.n_rows, bool)
        for old, codes in product(known, _codes(data) if known else ()):
            marks = _marks(codes, old["n_marks"])
            is_matched = np.isin(marks, old["marks"]) & (marks >= 0)
            if not (is_matched & ~is_known).any():
                continue
            before = self._novelty.references[old["places"]][:, self._compared]
            points = sketch(np.vstack([before, self._ask(np.asarray, data)]))
            # Each cohort's classes are centred apart, and its rows of one code count as one.
            strata = np.r_[old["classes"], -1 - data.labels]
            sets = as_sets(np.r_[old["marks"], marks])
            if are_alike(points, sets, 2 * sets + (strata < 0), strata, _FALSE_MATCHES):
                is_known |= is_matched
        return is_known

    def _is_chance(self, share: float) -> bool:
        """Whether so many new rows could equal training rows, as the columns take few values.

        They then do about as often as training rows equal each other.
        """
        _, first, ranks, counts = np.unique(self._known, True, True, True)
        if not repeats_are_natural(self._novelty.references[first][:, self._compared], counts):
            return False
        by_chance = np.mean(counts[ranks] > 1)
        return bool(by_chance > 0.9 or (by_chance and share <= (1 + by_chance) / 2))

    def _are_equal(self, data: Prepared) -> Mask:
        if not self.n_kept:
            return np.zeros(data.n_rows, bool)
        return np.isin(self._ask(self._keys, data), self._known)

    def _ask(self, question: Callable[[Floats], Any], data: Prepared) -> Any:
        """Put a question to the rows in the form in which the model keeps its own."""
        scaling = self._novelty.scaling
        return answer_with(self._model, lambda X: question(scaling(X)[:, self._compared]), data)

    def _nearest(self, points: Floats) -> Any:
        """The place of each point's nearest training row, and the distance to it."""
        return pairwise_distances_argmin_min(points, self._novelty.references[:, self._compared])

    def _keys(self, points: Floats) -> Keys:
        stored = points.astype(self._novelty.references.dtype).astype(np.float64)
        return row_keys(np.round(stored / (_GRID * self._reach)), 0)
