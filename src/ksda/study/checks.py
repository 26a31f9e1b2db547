"""What the samples' other columns say about a result, and the figures for subgroups.

An age or a tumour's stage may go with the class. That is reported, but it never changes the
headline, since such a column may be a cause of the class or one of its effects. All that is here
comes from the held-out answers, so nothing is fitted again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda._utils.guards import InputError
from ksda.data import sets
from ksda.data.cells import in_order
from ksda.data.names import is_named_like_a_batch, names_subjects
from ksda.data.prepared import Prepared
from ksda.data.traits import Source, Trait, column_named, described_by, spelled_alike
from ksda.study.metrics import Answers, Estimate, Figures, as_table, auc_within, headline, of_class

MOST_LEVELS = 30  # of a column whose subgroups are asked for
_FEWEST_ROWS_A_VALUE = 4  # on average, for a column's values to be looked at one by one


class Caution(NamedTuple):
    """A reason to doubt the figures, which no design can remove.

    report/wording.py has a sentence for each `kind`. It may concern some columns or classes, and
    `n_rows` rows `among` so many.
    """

    kind: str
    names: Sequence[str] = ()
    n_rows: int = 0
    among: int = 0


def doubts_about(data: Prepared) -> list[Caution]:
    """Rows that repeat as new rows would too. Only the user knows if they are one sample's."""
    return [Caution(data.units.doubt)] if data.units.doubt else []


class Found(StrEnum):
    REPEATS = "repeats"
    LINKED = "goes with the class"
    MATCHES = "matches the class"


class Action(StrEnum):
    HELD_OUT = "held out whole"
    WITHIN = "measured within"
    NORMALISED = "normalised"
    REPORTED = "reported only"


class Check(NamedTuple):
    """What was found about a column, and what was done about it.

    One that is only reported has the `auc` among rows that share its value, or a quarter of its
    range if it `has_ranges`.
    """

    column: str
    finding: Found
    action: Action
    auc: Estimate | None = None
    has_ranges: bool = False

    @property
    def was_waived(self) -> bool:
        """Whether it seems to hold subjects or batches, for which the study did not allow."""
        is_of_design = self.finding is Found.REPEATS or is_named_like_a_batch(self.column)
        return self.action is Action.REPORTED and is_of_design


def checks_of(data: Prepared, answers: Answers) -> list[Check]:
    """The columns that the design rests on, and then the others that go with the class."""
    design, checks = data.design, []
    if data.has_note("subjects") and design.column:
        checks.append(Check(design.column, Found.REPEATS, Action.HELD_OUT))
    rows = sets.independent_rows(data.labels, data.units.numbers)
    if (batches := design.batch_numbers) is not None:
        is_linked = sets.predicts(batches[rows], data.labels[rows], sets.FALSE_ALARMS)
        finding = Found.LINKED if is_linked else Found.REPEATS
        action = Action.WITHIN if design.is_within else Action.HELD_OUT
        checks.append(Check(str(design.batch_column), finding, action))
    if data.has_note("totals"):
        checks.append(Check("total", Found.LINKED, Action.NORMALISED))
    if len(data.classes) < 2:
        return checks
    settled = {check.column for check in checks}
    others = [t for t in described_by(data) if t.name not in settled]
    level = sets.FALSE_ALARMS / max(len(others), 1)
    return checks + list(filter(None, (_check(t, data, answers, rows, level) for t in others)))


def _check(
    trait: Trait, data: Prepared, answers: Answers, rows: Indices, level: float
) -> Check | None:
    """None unless the column goes with the class, in these `rows`, which are independent."""
    labels, ranges, units = data.labels, trait.ranges, data.units.numbers
    is_like_subjects = names_subjects(trait.name) or trait.keeps_to_classes(labels, units, level)
    if not data.design.may_group and trait.repeats and is_like_subjects:
        return Check(trait.name, Found.REPEATS, Action.REPORTED)
    if trait.source is Source.FEATURE:  # a feature is meant to go with the class
        return None
    if ranges is None and _FEWEST_ROWS_A_VALUE * trait.n_values > data.n_rows:
        return None
    # An empty cell counts as a value, since a stage that only the cases have gives them away.
    values = 1 + (trait.codes if ranges is None else ranges)
    is_a_group = data.groups is not None and sets.lies_within(values, units)
    is_evened = data.design.is_within and sets.lies_within(sets.as_codes(data.batch), values)
    if is_a_group or is_evened or not sets.predicts(values[rows], labels[rows], level):
        return None
    if sets.lies_within(values, labels):
        if trait.name == "folder":  # its path begins with the class
            return None
        return Check(trait.name, Found.MATCHES, Action.REPORTED)
    auc = auc_within(answers, values[answers.rows])
    return Check(trait.name, Found.LINKED, Action.REPORTED, auc, ranges is not None)


# --- Subgroups ---


def levels_of(data: Prepared, by: Sequence[str]) -> dict[str, Any]:
    """By column, each row's subgroup: its batch, and its value in each column of `by`."""
    levels = {} if data.batch is None else {str(data.design.batch_column): data.batch}
    columns = (column_named(data, asked, "by") for asked in by)
    return levels | {name: _levels(Trait(name, spelled_alike(texts))) for name, texts in columns}


def _levels(trait: Trait) -> Any:
    """The values as they are first spelled, or the quarters of a number's range."""
    texts = trait.texts
    if (ranges := trait.ranges) is not None:
        order = np.argsort(np.asarray(trait.amounts))
        ends = pd.Series(texts[order], order).groupby(ranges[order]).transform
        texts = (ends("first") + " to " + ends("last")).sort_index().where(ranges >= 0, "")
    elif trait.n_values > MOST_LEVELS:
        problem = f"--by: {trait.name!r} has {trait.n_values:,} different values"
        raise InputError(f"{problem}, and {MOST_LEVELS} is the most.", by=[])
    return np.where(texts == "", "not stated", texts)


def subgroups_of(answers: Answers, levels: Any) -> Iterator[tuple[str, Answers]]:
    """Each level in order, with the answers for its rows."""
    own = np.asarray(levels).astype(str)[answers.rows]
    for level in in_order(own)[1]:
        part = answers.where(own == level)
        # A batch that was held out was answered by one model, so no allowance is made for folds.
        yield level, part if np.ptp(part.folds) else replace(part, inflation=1.0)


def subgroup_table(answers: Answers, levels: dict[str, Any], positive: int | None) -> pd.DataFrame:
    """A figure that a subgroup has no rows for, as an AUC where there is one class, has no line."""
    found: Figures = {}
    for column, values in levels.items():
        for level, part in subgroups_of(answers, values):
            figures = headline(part)
            if positive is not None:
                own = of_class(part, positive)
                figures |= {metric: own[metric] for metric in ("sensitivity", "specificity")}
            n_rows = len(part.rows) // part.n_repeats
            found |= {(column, level, n_rows, name): each for name, each in figures.items()}
    return as_table(found, ["column", "level", "rows", "metric"]).dropna().reset_index(drop=True)
