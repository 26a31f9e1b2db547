"""A table of scores: data sets by methods, or a row for each fold or cell."""

import re
import warnings
from pathlib import Path

import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.files.opening import readable, reader_for
from ksda.inputs.numbers import checked_numbers
from ksda.inputs.sheet import Hints, Sheet, listed, match_names
from ksda.inputs.turning import turned

_NAMES = re.compile(r"|data.?sets?|data|sets?|tasks?|problems?|names?|years?|id|seed|run", re.I)


def read_scores(path: Path, score: str, classifier: str | None, hints: Hints) -> pd.DataFrame:
    """Data sets by methods; or, from a long table, the columns dataset, method and accuracy."""
    path = readable(path)
    sheet = reader_for(path)(path, hints)
    if hints.transpose and not sheet.is_turned:
        sheet = turned(sheet)
    dataset, method, rule = match_names(["dataset", "method", "classifier"], sheet.names, path)
    keys = [place for place in (dataset, method, rule) if place is not None]
    frame = pd.concat(sheet.read(keys, whole=True))
    for note in (note for note in sheet.notes if not note.startswith("turned")):
        warnings.warn(f"{path}: {note}.", stacklevel=2)
    if dataset is None or method is None:
        return _wide_table(frame, sheet, 0 if dataset is None and _named(frame, sheet) else dataset)
    if rule is not None:
        rules = cells.texts(frame[rule])
        if (classifier is not None or len(set(rules)) > 1) and classifier not in set(rules):
            raise InputError(
                f"Choose one of the classifiers in {path} with --classifier: "
                f"{listed(dict.fromkeys(rules))}."
            )
        frame = frame[rules == (classifier or rules[0])]
    place = sheet.find(score, "--score")
    names = {"dataset": cells.texts(frame[dataset]), "method": cells.texts(frame[method])}
    return pd.DataFrame(names).assign(accuracy=checked_numbers(frame[place], place, sheet).values)


def _named(frame: pd.DataFrame, sheet: Sheet) -> bool:
    """Whether the first column names or numbers the data sets."""
    values, wrong, *_ = cells.numbers(frame[0], sheet.decimal)
    counts_up = list(values) in (list(range(len(frame))), list(range(1, len(frame) + 1)))
    return bool(2 * wrong.sum() > len(wrong) or counts_up or _NAMES.fullmatch(sheet.names[0]))


def _wide_table(frame: pd.DataFrame, sheet: Sheet, names: int | None) -> pd.DataFrame:
    """Each column of numbers is a method. The column at `names` names the data sets."""
    scores = {}
    for place in (place for place in range(len(sheet.names)) if place != names):
        values, wrong, *_ = cells.numbers(frame[place], sheet.decimal)
        if wrong.any() and pd.isna(values).all():
            name = sheet.names[place]
            warnings.warn(f"Left out column {name!r}, which has no numbers.", stacklevel=2)
        else:
            scores[place] = checked_numbers(frame[place], place, sheet).values
    index = [f"row {row}" for row in frame.index] if names is None else cells.texts(frame[names])
    return pd.DataFrame(scores, list(index)).set_axis([sheet.names[p] for p in scores], axis=1)
