"""A table of scores: data sets by methods, or a row for each fold or cell."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.names import Name
from ksda.data.notes import listed, warn_of
from ksda.io.layout import FileTable, Layout
from ksda.io.opening import open_table
from ksda.io.reading import upright
from ksda.io.turning import turned

_NAMES = re.compile(r"data.?sets?|data|sets?|tasks?|problems?|names?|years?|id|seed|run", re.I)


def read_scores(path: Path, score: str, classifier: str | None, layout: Layout) -> pd.DataFrame:
    """Data sets by methods; or, from a long table, the columns dataset, method and accuracy."""
    table = open_table(path, replace(layout, as_typed=True))
    table = (
        turned(table) if layout.transpose and not table.is_arranged else upright(table)
    ).whole()
    warn_of([note for note in table.notes if note.kind != "turned"], path)
    dataset, method, rule = map(table.look_for, ("dataset", "method", "classifier"))
    if dataset is None or method is None:
        return _wide_table(table, dataset or (table.names[0] if _names_data_sets(table) else None))
    if rule is not None:
        rules = table.texts(rule)
        if (classifier is not None or len(set(rules)) > 1) and classifier not in set(rules):
            raise InputError(
                f"Choose one of the classifiers in {path} with --classifier: "
                f"{listed(dict.fromkeys(rules))}."
            )
        table = table.take(rules == (classifier or rules[0]))
    scores = table.numbers(table.find(score, "--score"), allows_limits=False).values
    return pd.DataFrame(
        {"dataset": table.texts(dataset), "method": table.texts(method), "accuracy": scores}
    )


def _names_data_sets(table: FileTable) -> bool:
    """Whether the first column names or numbers the data sets."""
    name, count = table.names[0], table.shape[0]
    values, wrong, *_ = cells.numbers(table.frame[name], table.decimal)
    counts_up = list(values) in (list(range(count)), list(range(1, count + 1)))
    return bool(
        2 * wrong.sum() > count or counts_up or _NAMES.fullmatch(name) or Name.NONE.fits(name)
    )


def _wide_table(table: FileTable, naming: str | None) -> pd.DataFrame:
    """Each column of numbers is a method."""
    scores = {}
    for name in (name for name in table.names if name != naming):
        values, wrong, *_ = cells.numbers(table.frame[name], table.decimal)
        if wrong.any() and pd.isna(values).all():
            warnings.warn(f"Left out column {name!r}, which has no numbers.", stacklevel=2)
        else:
            scores[name] = table.numbers(name, allows_limits=False).values
    index = [f"row {row}" for row in table.frame.index] if naming is None else table.texts(naming)
    return pd.DataFrame(scores, list(index))
