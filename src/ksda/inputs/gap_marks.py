"""Words and codes that stand for a gap: those given in --missing, and those that should be."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import Sheet, listed

_NINES = [99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_USUAL_CODES = [*_NINES, *(-code for code in _NINES), -888, -8888, -32767, -32768, -999.25]
_FAR = 3  # times the range of a column's other values


def with_gap_marks(sheet: Sheet, marks: Sequence[str]) -> Sheet:
    """With these words and codes read as gaps.

    A word is a gap in every column but the IDs, also among the labels. A number is a gap only among
    the features, since 0 may well stand for an unmeasured intensity and also for a class.
    """
    if not marks:
        return sheet
    texts = list(map(cells.as_text, marks))
    readings = [(cells.number(text, "."), cells.number(text, ",")) for text in texts]
    values = [point if point is not None else comma for point, comma in readings]
    codes = tuple(value for value in values if value is not None and value == value)
    words = {text.casefold() for text, v in zip(texts, values, strict=True) if v not in codes}
    if codes and sheet.matrix is not None:
        raise InputError(f"--missing: {sheet.path} is a sparse matrix, which has no gaps.")
    if (
        note := f"read {listed(list(map(repr, texts)))} as a gap; see --missing"
    ) not in sheet.notes:
        sheet.notes.append(note)
    ids = {place for place, role in sheet.declared.items() if role == "ID"}

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        return (_without_words(block, words, ids) for block in sheet.blocks(as_typed, whole))

    marked = replace(sheet, blocks=blocks if words else sheet.blocks, gap_codes=codes)
    if codes and sheet.samples and isinstance(sheet.samples[0], Trace):
        traces = [replace(t, values=marked.without_codes(t.values)) for t in sheet.samples]
        return replace(marked, samples=traces)
    return marked


def _without_words(block: pd.DataFrame, words: set[str], ids: set[int]) -> pd.DataFrame:
    is_text = np.array([t.kind == "O" and p not in ids for p, t in block.dtypes.items()], bool)
    grid = block.loc[:, is_text].to_numpy(object, copy=True)
    flat = pd.Series(cells.texts(pd.Series(grid.ravel(), dtype=object)), dtype=object)
    is_mark = flat.isin([text for text in flat.unique() if text.casefold() in words]).to_numpy()
    if not is_mark.any():
        return block
    grid[is_mark.reshape(grid.shape)] = None
    blanked = pd.DataFrame(grid, block.index, block.columns[is_text], dtype=object)
    return pd.concat([block.loc[:, ~is_text], blanked], axis=1)[block.columns]


def codes_among(X: Floats, ends: Floats, known: Floats | None = None) -> Counter[float]:
    """How often each number such as −9999 lies far from the rest of its column.

    `ends` holds the columns' least and greatest values, and `known` a model's training ranges.
    Among training rows one large count may be 999 by chance, so a positive code must occur twice.
    """
    counts: Counter[float] = Counter()
    for end, column in zip(*np.nonzero(np.isin(ends, _USUAL_CODES)), strict=True):
        code, values = float(ends[end, column]), X[:, column]
        others = (
            values[np.isfinite(values) & (values != code)] if known is None else known[:, column]
        )
        is_far = len(others) and np.abs(others - code).min() > _FAR * np.ptp(others) > 0
        if is_far and (count := int(np.sum(values == code))) > (code > 0 and known is None):
            counts[code] += count
    return counts
