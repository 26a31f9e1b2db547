"""A model's answers to new samples: a line for each, with its ID and its answer or its problem.

A sample is withheld at one of three points. Its file or its cells may be unreadable, its features
may show a fault (data/faults.py), or the model may find it far from every class.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats, Mask, Texts, is_sparse
from ksda.core.novelty import SpanNovelty
from ksda.core.spans import USUAL_LEVEL
from ksda.data.dataset import Dataset
from ksda.data.faults import refusals
from ksda.data.notes import Note
from ksda.data.prepared import Prepared, prepare_for
from ksda.estimators.base import novelty_of, schema_of
from ksda.io.replay import NO_SAMPLE, Portion
from ksda.study.checks import Caution
from ksda.study.new_batch import SeenRows, are_too_many, faults_of, of_novel_rows, only

Columns = dict[str, Any]

FAR = "It is unlike every class that the model knows."
# One ordinary row in twenty passes the novelty threshold, so that alone only flags a row. About one
# in 400 passes this multiple of it, and gets no class. A model of an earlier release has another
# score, and its answers are to stay as they were.
_FAR_NOVELTY, _FAR_STORED_NOVELTY = 2, 5
# A threshold that was set on n samples is rough. So that multiple grows by the first of these over
# n, and the share that may be flagged by chance grows by the second over n.
_DOUBT_IN_FAR, _DOUBT_IN_SHARE = 24, 6
FILLED = "It has blank cells, and might be rejected if they were known."
MOST_KEPT = 2000  # lines of each kind, for the page and the messages


@dataclass
class Sheet:
    """Answers one portion of a file after another, and keeps count.

    `question` gives the columns for sound rows. `first` holds the first lines, and `withheld` the
    first of those that have a problem. Each is a sample's `name` and its `cells`.
    """

    model: Any
    question: Callable[[Prepared], Columns]
    verbose: bool = False

    n_lines: int = 0
    n_samples: int = 0
    n_faulty: int = 0  # unreadable, empty, flat and the like
    n_far: int = 0
    n_flagged: int = 0  # as novel, but answered all the same
    classes: Counter[Any] = field(default_factory=Counter)
    notes: list[Note] = field(default_factory=list)
    id_names: list[str] = field(default_factory=list)
    first: list[dict[str, Any]] = field(default_factory=list)
    withheld: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.schema, self.seen, self._n_strange = schema_of(self.model), SeenRows(self.model), 0

    def answer(self, portion: Portion) -> pd.DataFrame:
        """The IDs, the columns of the question, and last the problem."""
        problems = portion.problems.copy()
        X = self._sound_rows(portion.data, problems)
        places = np.flatnonzero(problems == "")
        if X is None:  # the header is needed all the same
            trial = Prepared.of(self.schema, np.zeros((1, self.schema.n_features)))
            answers = pd.DataFrame(self.question(trial))[:0]
        else:
            answers = pd.DataFrame(self.question(X), places)
            self.seen.add(X)
            if gaps := X.gaps():
                self.notes.append(Note("gaps", sum(gaps.values()), list(gaps)))
        if "novelty" in answers:
            problems[places[self._are_far(answers["novelty"].to_numpy())]] = FAR
        if "distance" in answers and X is not None:
            problems[places[self._owe_to_gaps(X, answers["distance"].to_numpy())]] = FILLED
        answers = _with_blanks(answers, problems)
        ids = portion.lines.rename(columns={name: f"{name}_id" for name in answers})
        self.id_names = ids.columns.tolist()
        lines = pd.concat([ids, answers], axis=1)
        self._count(lines, problems)
        return lines

    def cautions(self) -> list[Caution]:
        """Reasons to doubt the answers as a whole."""
        return self.seen.cautions() + of_novel_rows(self._n_strange, self.seen.n_rows, self.model)

    def _owe_to_gaps(self, X: Prepared, distances: Floats) -> Mask:
        """Marks the samples that a model of one class accepts, with more gaps than its own had.

        A gap is filled from the genuine samples, which is just what a fake would need.
        """
        if self.schema.worst is None or is_sparse(X.features):
            return np.zeros(len(distances), bool)
        blank = np.isnan(validation.as_numbers(X.features)).mean(axis=1)
        return np.asarray((distances <= 1) & (blank > self.schema.worst[:, 0].max() + 1e-9))

    def _are_far(self, scores: Floats) -> Mask:
        """Marks the rows that get no class.

        Foreign samples often lie only just beyond the threshold. If a batch has far more rows there
        than chance explains, most of those are foreign, so none of them is answered.
        """
        novelty = novelty_of(self.model)
        assert novelty is not None
        # A lower level flags more rows, but must not take their answers away.
        ratios = scores / novelty.threshold(max(self.model.level, USUAL_LEVEL))
        n_strange = int(np.sum(ratios > 1))
        self._n_strange += n_strange
        if not isinstance(novelty, SpanNovelty):
            return ratios > _FAR_STORED_NOVELTY
        count = novelty.spans.n_independent
        if are_too_many(n_strange, len(ratios), 1 - USUAL_LEVEL + _DOUBT_IN_SHARE / count):
            return ratios > 1
        return ratios > _FAR_NOVELTY + _DOUBT_IN_FAR / count

    def _sound_rows(self, data: Dataset, problems: Texts) -> Prepared | None:
        """The samples that can be answered. The others' reasons are written into `problems`."""

        def prepared() -> Prepared | None:
            rows = np.flatnonzero(problems[data.origin.index] == "")
            some = data if len(rows) == data.n_rows else data.take(rows)
            return prepare_for(self.schema, some, verbose=self.verbose) if len(rows) else None

        try:
            X = prepared()
        except ValueError:
            for row, reason in refusals(self.schema, data):
                place = data.origin.index[row]
                problems[place] = problems[place] or reason
            X = prepared()
        if X is None:
            return None
        self.notes += X.notes
        problems[X.origin.index] = faults = faults_of(self.model, X)
        return only(X, faults == "") if (faults == "").any() else None

    def _count(self, lines: pd.DataFrame, problems: Texts) -> None:
        is_answered, is_sample = problems == "", problems != NO_SAMPLE
        numbered = lines.set_axis(lines.index + self.n_lines + 1)
        for kept, is_wanted in ((self.first, is_sample), (self.withheld, is_sample & ~is_answered)):
            rows = np.flatnonzero(is_wanted)[: MOST_KEPT - len(kept)]
            kept += map(self._summary, numbered.iloc[rows].to_dict("index").items())
        n_far = int(np.sum(problems == FAR))
        self.n_lines += len(lines)
        self.n_samples += int(is_sample.sum())
        self.n_far += n_far
        self.n_faulty += int(np.sum(is_sample & ~is_answered)) - n_far
        if "novel" in lines:
            self.n_flagged += int(lines["novel"][is_answered].sum())
        if "prediction" in lines:
            self.classes.update(lines["prediction"].value_counts().to_dict())

    def _summary(self, numbered: tuple[Any, dict[Any, Any]]) -> dict[str, Any]:
        number, line = numbered
        name = ", ".join(filter(None, (line[column] for column in self.id_names)))
        return {"name": name or f"Sample {number}", "cells": line}


def _with_blanks(answers: pd.DataFrame, problems: Texts) -> pd.DataFrame:
    """A line for each problem. One that has any keeps only its novelty, if that was measured."""
    is_answered = problems == ""
    if not is_answered.all():
        # Whole numbers and flags need pandas' own types, or a blank would turn them into floats.
        whole = answers.select_dtypes(["integer", "bool"]).convert_dtypes()
        answers = answers.astype(whole.dtypes.to_dict()).reindex(range(len(problems)))
        for name in answers.columns.difference(["novel", "novelty"]):
            answers[name] = answers[name].where(is_answered)
    return answers.assign(problem=problems)
