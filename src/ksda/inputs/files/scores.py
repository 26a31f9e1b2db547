"""A table of scores: data sets by methods, or a row for each fold or cell."""

import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from ksda._utils.errors import InputError
from ksda.inputs import cells
from ksda.inputs.files.opening import open_sheet
from ksda.inputs.numbers import checked_numbers
from ksda.inputs.sheet import Hints, listed, match_names
from ksda.inputs.turning import turned

_NAMES = re.compile(r"|data.?sets?|data|sets?|tasks?|problems?|names?|years?|id|seed|run", re.I)


def read_scores(path: Path, score: str, classifier: str | None, hints: Hints) -> pd.DataFrame:
    """Data sets by methods; or, from a long table, the columns dataset, method and accuracy."""
    sheet = open_sheet(path, hints)
    if hints.transpose and not sheet.is_turned:
        sheet = turned(sheet)
    dataset, method, rule = match_names(["dataset", "method", "classifier"], sheet.names, path)
    keys = [place for place in (dataset, method, rule) if place is not None]
    blocks = list(sheet.blocks(keys, True))
    if not blocks:
        raise InputError(f"{path} has no rows of data.")
    frame = pd.concat(blocks)
    for note in (note for note in sheet.notes if not note.startswith("turned")):
        warnings.warn(f"{path}: {note}.", stacklevel=2)
    if dataset is None or method is None:
        values, wrong, *_ = cells.numbers(frame[0], sheet.decimal)
        counts_up = list(values) in (list(range(len(frame))), list(range(1, len(frame) + 1)))
        is_named = 2 * wrong.sum() > len(wrong) or counts_up or _NAMES.fullmatch(sheet.names[0])
        names = dataset if dataset is not None else 0 if is_named else None
        places = [place for place in range(len(sheet.names)) if place != names]
        for place in [place for place in places if _is_text(frame[place], sheet.decimal)]:
            warnings.warn(
                f"Left out column {sheet.names[place]!r}, which has no numbers.", stacklevel=2
            )
            places.remove(place)
        table = pd.DataFrame(
            {place: checked_numbers(frame[place], place, sheet).values for place in places}
        )
        index = (
            [f"row {row}" for row in frame.index]
            if names is None
            else list(cells.texts(frame[names]))
        )
        return table.set_axis([sheet.names[place] for place in places], axis=1).set_axis(index)
    if rule is not None:
        rules = cells.texts(frame[rule])
        if (classifier is not None or len(set(rules)) > 1) and classifier not in set(rules):
            raise InputError(
                f"Choose one of the classifiers in {path} with --classifier: "
                f"{listed(dict.fromkeys(rules))}."
            )
        frame = frame[rules == (classifier or rules[0])]
    place = sheet.find(score, "--score")
    return pd.DataFrame(
        {
            "dataset": cells.texts(frame[dataset]),
            "method": cells.texts(frame[method]),
            "accuracy": checked_numbers(frame[place], place, sheet).values,
        }
    )


def _is_text(column: "pd.Series[Any]", decimal: str | None) -> bool:
    values, wrong, *_ = cells.numbers(column, decimal)
    return bool(wrong.any() and pd.isna(values).all())
