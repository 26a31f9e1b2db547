"""A table's numeric columns as floats: with gaps, and with values beyond a limit."""

import shlex
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, blocks_of
from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.sheet import Sheet, listed

# By the choice of --below-limit.
BELOW_LIMIT = {
    "half": "half the stated limit, else just under the column's training values",
    "zero": "zero",
    "gap": "gaps",
}
_A_LITTLE = 0.05  # of a column's range


@dataclass
class Tally:
    """What had to be made up while reading."""

    missing: Counter[str] = field(default_factory=Counter)
    unseen: dict[str, Counter[str]] = field(default_factory=dict)
    below: Counter[str] = field(default_factory=Counter)
    above: Counter[str] = field(default_factory=Counter)
    codes: Counter[float] = field(default_factory=Counter)  # such as −9999, read as numbers

    def warn(self, below_limit: str | None = None) -> None:
        if self.missing:
            warnings.warn(f"Filled {self.describe_missing()} from the training rows.", stacklevel=2)
        self.warn_of_surprises(below_limit)

    def warn_of_surprises(self, below_limit: str | None) -> None:
        if self.below and below_limit:
            warnings.warn(f"Read {self.describe_below(below_limit)}.", stacklevel=3)
        if self.above:
            warnings.warn(f"Read {self.describe_above()}.", stacklevel=3)
        for code, count in self.codes.items():
            warnings.warn(
                f"{count:,} cell(s) hold {cells.as_text(code)}, far from the other values of their "
                f"columns. If that is a code for a gap, give --missing {cells.as_text(code)}.",
                stacklevel=3,
            )
        for name, counts in self.unseen.items():
            warnings.warn(
                f"Column {name!r} has {counts.total()} cell(s) with a category unseen in training: "
                f"{listed(list(map(repr, counts)), 6)}. They count as none of the known ones.",
                stacklevel=3,
            )

    def describe_missing(self) -> str:
        return f"{self.missing.total()} missing value(s) in {_by_column(self.missing)}"

    def describe_below(self, below_limit: str) -> str:
        return (
            f"{self.below.total()} value(s) below the detection limit in {_by_column(self.below)} "
            f"as {BELOW_LIMIT[below_limit]}; see --below-limit"
        )

    def describe_above(self) -> str:
        return (
            f"{self.above.total()} value(s) above the upper limit in {_by_column(self.above)} "
            "as the stated limit, else the column's largest training value"
        )


def _by_column(counts: Counter[str]) -> str:
    return listed([f"{name} ({count})" for name, count in counts.items()], 8)


def checked_numbers(
    column: "pd.Series[Any]",
    place: int,
    sheet: Sheet,
    advice: str = "",
    *,
    allows_limits: bool = False,
) -> cells.Numbers:
    read = cells.numbers(column, sheet.decimal)
    wrong = read.wrong if allows_limits else read.wrong | read.below | read.above
    for faults, problem in (
        (wrong, f"is not a finite number. Correct it{advice}"),
        (read.unsure, 'could be a decimal or thousands. Give --decimal "," or --decimal "."'),
    ):
        if faults.any():
            row = int(faults.argmax())
            text = cells.as_text(column.iloc[row])[:60]
            if faults is wrong and allows_limits and not sheet.is_frame:
                problem += f". If it marks a gap, give --missing {shlex.quote(text)}"
            raise InputError(f"{sheet.at(column.index[row], place)}: {text!r} {problem}.")
    return read


def measured_ranges(X: Floats) -> Floats:
    """The smallest and the largest value of each column, as two rows."""
    blocks = blocks_of(X)
    lowest = np.fmin.reduce([np.fmin.reduce(X[rows]) for rows in blocks])
    return np.array([lowest, np.fmax.reduce([np.fmax.reduce(X[rows]) for rows in blocks])])


def stand_ins(limits: Floats, rule: str, lowest: float, highest: float) -> Floats:
    """The values to use for cells that are below their detection `limits`.

    A limit is NaN if the cell did not state it, and −∞ if the cell held the logarithm of zero.
    """
    if rule == "gap":
        return np.full(len(limits), np.nan)
    # A column with negative values may be on a log scale, where half a value is no lower than the
    # rest. Such a column uses a value just under its smallest.
    a_little_under = lowest - _A_LITTLE * ((highest - lowest) or 1)
    if rule == "zero":
        values = np.zeros(len(limits))
    else:
        unstated = lowest / 2 if lowest >= 0 else a_little_under
        stated = np.where(limits > 0, limits / 2, np.fmin(limits, a_little_under))
        values = np.where(np.isnan(limits), unstated, stated)
    return np.where(np.isneginf(limits), a_little_under, values)
