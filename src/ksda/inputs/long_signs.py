"""Noticing a table that has a row for each measurement, where the user did not give --long."""

import shlex
from collections.abc import Collection
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs import known_names
from ksda.inputs.sheet import Sheet

_WIDEST = 100
_FEWEST_UNNAMED = 10  # features, under a name that does not say that they are features


def check_not_long(
    sheet: Sheet, rows: pd.DataFrame, taken: Collection[int], asked: Collection[int]
) -> None:
    """Refuse a table whose rows are plainly the measurements of fewer samples.

    In such a table one column names the sample, and so fixes the labels that are among the `taken`
    columns. Another has much the same values for every sample. Repeated visits look like that too,
    so there must also be just one column of values, or else names that leave no doubt. A column
    that the user gave a role is `asked`, and is not suspected.
    """
    if not taken or sheet.is_pivoted or sheet.is_turned or not 3 <= rows.shape[1] <= _WIDEST:
        return
    free = {p: sheet.names[p] for p in range(sheet.width) if p in rows and p not in taken}
    is_text = {p: _is_text(rows[p]) for p in free}
    is_axis = {
        p: bool(known_names.TIME.fullmatch(name) or known_names.SPECTRAL.fullmatch(name))
        for p, name in free.items()
    }
    keys = [p for p in free if p not in asked and (rows[p].dtype.kind not in "biuf" or is_axis[p])]
    if len(keys) < 2:
        return
    codes = {p: pd.factorize(rows[p])[0] + 1 for p in (*free, *taken) if p in rows}
    counts = {p: len(pd.unique(own)) for p, own in codes.items()}

    def n_pairs(first: int, second: int) -> int:
        return len(pd.unique(codes[first] * (codes[second].max() + 1) + codes[second]))

    fixed = codes.keys() & taken  # with --groups SAMPLE, one of them is as fine as the samples
    samples = [p for p in keys if 4 <= counts[p] <= len(rows) / 2]
    samples = [p for p in samples if all(n_pairs(p, t) == counts[p] > counts[t] for t in fixed)]
    # The finest columns first: the sample before its plate, and the assay before its panel.
    for sample, feature in permutations(sorted(keys, key=lambda p: -counts[p]), 2):
        if sample not in samples or not (is_text[feature] or is_axis[feature]):
            continue
        is_named = known_names.MEASURED.fullmatch(free[feature])
        if counts[feature] < (2 if is_named else _FEWEST_UNNAMED):
            continue
        n_filled = n_pairs(sample, feature)
        if n_filled < (2 if is_named else _FEWEST_UNNAMED / 2) * counts[sample]:
            continue
        varying = [p for p in free if not is_text[p] and p not in (sample, feature)]
        repeated = [p for p in (sample, feature) if counts[p] < len(rows)]  # unlike timestamps
        varying = [p for p in varying if all(n_pairs(k, p) > counts[k] for k in repeated)]
        varying = [p for p in varying if free[p]]  # an unnamed column only numbers the rows
        values = [p for p in varying if known_names.VALUE.fullmatch(free[p])]
        is_crossed = is_axis[feature] or 2 * n_filled > counts[sample] * counts[feature]
        if not is_crossed or not varying or not (is_named or n_filled > 0.9 * len(rows)):
            continue
        is_sure = len(varying) == 1 or (is_named and values)
        shown = (values or varying)[:1] if is_sure else varying[:12]
        flag = "--long " + shlex.quote(",".join(free[p] for p in (sample, feature, *shown)))
        if is_sure:
            raise InputError(
                f"{sheet.path} seems to have a row for each measurement: {counts[sample]:,} "
                f"samples in {free[sample]!r}, each on many rows. Name the columns of samples, "
                f"features and values, as in {flag}. If each row is to be classified after all, "
                f"give --groups {shlex.quote(free[sample])}."
            )
        if is_axis[feature]:
            sheet.notes.append(f"each row is a sample; for a recording from many, give {flag}")
            return


def _is_text(column: "pd.Series[Any]") -> bool:
    """Judged by its distinct values, since a column of numbers may hold one word many times."""
    if column.dtype.kind in "biuf":
        return False
    values = pd.to_numeric(pd.Series(column[:5000].astype(str).unique()), errors="coerce")
    return bool(np.mean(values.isna()) > 0.5)
