"""Turning a table that has a sample in each column."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import groupby, islice
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Mask
from ksda._utils.validation import InputError
from ksda.inputs import cells, decoys
from ksda.inputs.families import Family
from ksda.inputs.guards import MOST_COLUMNS, check_size
from ksda.inputs.known_names import ANNOTATION, CLASS_SUMMARY, FEATURE_NAMES
from ksda.inputs.sheet import Sheet, listed, numbered

_SWAPPED_MARKS = str.maketrans(",.", ".,")
_ROWS_LOOKED_AT = 60


def row_names(sheet: Sheet, is_wanted: Callable[[str], bool]) -> list[str]:
    """The wanted ones among the rows' names, which turning would make the columns' names."""
    found = [sheet.names[0]] if sheet.has_header else []
    if sheet.typed_rows is not None:

        def collect(number: int, name: str) -> bool:
            found.append(name)
            return False  # so that no row is split into cells

        list(sheet.typed_rows(collect))
    else:
        found += cells.texts(sheet.columns([_declared_id(sheet)]).iloc[:, 0]).tolist()
    return list(filter(is_wanted, found))


def turned(
    sheet: Sheet,
    family: Family | None = None,
    gap_words: Collection[str] = (),
    wanted: Collection[str] = (),
) -> Sheet:
    """The header becomes a column of IDs, and the rows' names the header. It is held in memory.

    If a `family` is given, only its columns are samples. Rows that are marked as decoys are left
    out, unless their names are `wanted`.
    """
    if sheet.typed_rows is not None:
        check_size(sheet.path, sheet.path.stat().st_size)
    gaps = cells.MISSING | {word.strip().casefold() for word in gap_words}
    samples, described = _sample_columns(sheet, first := _first_rows(sheet), gaps)
    sample_ids, needed_text = [sheet.names[place] for place in samples], None
    if family is not None:
        unaided = samples, described[:1]
        samples, described = list(family.samples), _beside(family, sheet, first)
        sample_ids = list(family.samples.values())
        # The next file may lie in another folder, so the text is remembered only if it is needed.
        needed_text = None if unaided == (samples, described[:1]) else family.text or None
    if not samples:
        raise InputError(f"{sheet.path} has no column that could be a sample. See --transpose.")
    names, numbers, parts, words = _read_rows(sheet, samples, described, set(wanted))
    n_ids = int(sheet.has_header)
    # A row whose only words are gaps can be taken as numbers, which is far faster.
    is_unread = [row for part in parts for row in np.isnan(part)] if words else []
    wordy = {
        row
        for row, texts in words.items()
        if any(cells.as_text(cell).casefold() not in gaps for cell in texts[is_unread[row]])
    }

    @cache
    def typed(rows: frozenset[int]) -> dict[int, Any]:
        if sheet.typed_rows is None or not rows:
            return {row: words[row] for row in rows & words.keys()}
        needed = {numbers[row] for row in rows}
        found = dict(sheet.typed_rows(lambda number, _: number in needed))
        return {row: np.array(found[numbers[row]], dtype=object)[samples] for row in rows}

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        rows = {place - n_ids for place in as_typed if n_ids <= place < n_ids + len(numbers)}
        texts = typed(frozenset(wordy | rows))
        ids = [np.array([sample_ids], dtype=object)] * n_ids
        runs = [*ids, *_runs(parts, texts)]
        frames = [pd.DataFrame(run.T, dtype=run.dtype, copy=False) for run in runs]
        yield pd.concat(frames, axis=1, ignore_index=True).set_axis(pd.Index(samples) + 1)

    corner = sheet.names[described[0]] if described and family is None else ""
    id_names = ["sample" if not corner or FEATURE_NAMES.fullmatch(corner) else corner] * n_ids
    notes = [*sheet.notes, "turned, as each column is a sample; see --no-transpose"]
    others = [sheet.names[place] or f"column {place + 1}" for place in described[1:]]
    if family is not None:
        example = f"{sheet.names[samples[0]]!r} for {sample_ids[0]!r}"
        notes.append(f"took {len(samples):,} columns as samples, such as {example}; see --columns")
        notes += [f"left out {len(others):,} other column(s): {listed(others, 6)}"] * bool(others)
    elif others:
        notes.append(f"left out {listed(others)}: no sample, but a description of the features")
    labels = [names[row] for row in wordy if _could_be_labels(words[row])]
    upright = Sheet(
        sheet.path,
        [*id_names, *names],
        bool(described),
        blocks,
        usual_target=labels[0] if described and len(labels) == 1 else None,
        decimal=sheet.decimal,
        notes=notes,
        declared=dict.fromkeys(range(n_ids), "ID"),
        is_turned=True,
        family=needed_text,
    )
    if not sheet.rows_above:
        return upright
    notes.append(f"took {listed(sheet.rows_above)}, above the header, as facts of the samples")
    above = pd.DataFrame(sheet.rows_above, dtype=object).iloc[samples]
    return upright.with_extras(above, upright.usual_target)


def _runs(parts: list[Floats], texts: dict[int, Any]) -> Iterator[Any]:
    """The rows in order, as matrices of either numbers or text. The numbers are not copied."""
    start = 0
    for part in parts:
        for is_text, run in groupby(range(start, start + len(part)), texts.__contains__):
            rows = list(run)
            if is_text:
                yield np.array([texts[row] for row in rows], dtype=object)
            else:
                yield part[rows[0] - start : rows[-1] + 1 - start]
        start += len(part)


def _declared_id(sheet: Sheet) -> int:
    """The column of the rows' names. That is the first, but Parquet stores an index last."""
    ids = [place for place, role in sheet.declared.items() if role == "ID"]
    return ids[0] if ids and sheet.typed_rows is None else 0


def _first_rows(sheet: Sheet) -> pd.DataFrame:
    named = sheet.typed_rows(lambda _, name: bool(name)) if sheet.typed_rows else iter(())
    rows = [row for _, row in islice(named, _ROWS_LOOKED_AT)]
    return pd.DataFrame(rows, dtype=object) if rows else next(sheet.read())[:_ROWS_LOOKED_AT]


def _beside(family: Family, sheet: Sheet, first: pd.DataFrame) -> list[int]:
    """The places of the other columns, beginning with the first that could name the features."""

    def rank(place: int) -> tuple[bool, bool]:
        repeats = 2 * len(set(cells.texts(first[place]))) <= len(first)
        return repeats, not FEATURE_NAMES.fullmatch(sheet.names[place])

    places = dict.fromkeys([_declared_id(sheet), *range(len(sheet.names))])
    others = [place for place in places if place not in family.samples]
    return list(dict.fromkeys([min(others, key=rank), *others])) if others else []


def _sample_columns(
    sheet: Sheet, first: pd.DataFrame, gaps: Collection[str]
) -> tuple[list[int], list[int]]:
    """The places of the columns that are samples, and of those that describe the features.

    The second list begins with the column of the features' names.
    """
    _, is_word = _as_numbers(first, sheet.decimal)
    for row, place in zip(*np.nonzero(is_word), strict=True):
        text = cells.as_text(first.iat[row, place]).casefold()
        is_word[row, place] = not (text in gaps or cells.is_absent(text) or cells.is_number(text))
    # A column describes the features if it has words in rows that are mostly numbers. A table of
    # genotypes has no such rows, so its samples are not mistaken for descriptions.
    among_numbers = is_word[is_word.mean(axis=1) <= 0.5]
    are_words = 2 * among_numbers.sum(axis=0) > len(among_numbers)
    described = [
        place
        for place, name in enumerate(sheet.names)
        if are_words[place]
        or ANNOTATION.fullmatch(name)
        or _is_no_sample([row[place] for row in sheet.rows_above.values()])
        or (not name and cells.are_empty(first[place]).all())
    ] + decoys.marker_columns(sheet)
    names = _declared_id(sheet)
    index = list(cells.texts(first[0]))
    counts_up = index in (numbered(len(index)), ["0", *numbered(len(index) - 1)])
    if counts_up and not sheet.names[0] and are_words[1:2].any():  # an index, then the names
        described = [1, 0, *described]
    elif names in described or not _begins_with_a_sample(sheet, is_word[:, names]):
        described = [names, *described]
    described.sort(key=lambda place: not FEATURE_NAMES.fullmatch(sheet.names[place]))
    described = list(dict.fromkeys(described))
    return sorted(set(range(len(sheet.names))) - set(described)), described


def _is_no_sample(above: list[str]) -> bool:
    """Judged by a column's cells in the rows above the header, if there are such rows."""
    return bool(above) and (not any(above) or any(map(CLASS_SUMMARY.fullmatch, above)))


def _begins_with_a_sample(sheet: Sheet, is_word: Mask) -> bool:
    """Whether the first column is a sample, as S1 is beside S2, and not the rows' names."""
    if not sheet.has_header:
        return not is_word.any()
    first, *others = (re.sub(r"\d+", "0", name) for name in sheet.names[:2])
    return not _declared_id(sheet) and "0" in first and [first] == others and is_word.mean() < 0.5


def _read_rows(
    sheet: Sheet, samples: list[int], described: list[int], wanted: set[str]
) -> tuple[list[str], list[int], list[Floats], dict[int, Any]]:
    """The rows' names, their numbers in the file, and their values in blocks.

    Last come the cells of the rows that hold words, by each row's place.
    """
    names: list[str] = []
    numbers: list[int] = []
    parts = []
    words: dict[int, Any] = {}
    markers, dropped = [p for p in decoys.marker_columns(sheet) if p in described], []
    for block in sheet.read(described):
        own = np.full(len(block), "", dtype=object)
        for place in described:  # a row of labels may have its name further along
            if (own == "").any():
                own = np.where(own == "", cells.texts(block[place]), own)
        if (is_decoy := decoys.are_decoys(block, own, markers, wanted)).any():
            dropped += own[is_decoy].tolist()
            block, own = block[~is_decoy], own[~is_decoy]
        body = block.iloc[:, samples]
        values, is_word = _as_numbers(body, sheet.decimal)
        rows = np.flatnonzero(is_word.any(axis=1))
        places = (rows + len(numbers)).tolist()
        words.update(zip(places, body.iloc[rows].to_numpy(object), strict=True))
        names += own.tolist()
        numbers += block.index.tolist()
        parts.append(values)
        if len(numbers) > MOST_COLUMNS:
            raise InputError(f"{sheet.path} has over {MOST_COLUMNS:,} rows, too many to turn.")
        check_size(sheet.path, 8 * len(numbers) * len(samples), "turned would take at least")
    if dropped:
        sheet.notes.append(decoys.describe(dropped))
    return names if described else numbered(len(names)), numbers, parts, words


def _as_numbers(frame: pd.DataFrame, decimal: str | None) -> tuple[Floats, Mask]:
    """The plain numbers, and where there is anything else. `cells.numbers` reads that later."""
    is_plain = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    is_word = np.zeros(frame.shape, bool)
    if is_plain.all():
        return frame.to_numpy(np.float64), is_word
    values = np.empty(frame.shape)
    values[:, is_plain] = frame.iloc[:, is_plain].to_numpy(np.float64)
    others = frame.iloc[:, ~is_plain].to_numpy(object, na_value="")
    flat = others.ravel()
    if decimal == ",":
        swapped = [c.translate(_SWAPPED_MARKS) if type(c) is str else c for c in flat]
        flat = np.array(swapped, object)
    values[:, ~is_plain] = pd.to_numeric(flat, errors="coerce").reshape(others.shape)
    is_word[:, ~is_plain] = np.isnan(values[:, ~is_plain]) & (others != "")
    return values, is_word


def _could_be_labels(row: Any) -> bool:
    distinct = {text for text in map(cells.as_text, set(row)) if not cells.is_absent(text)}
    return 1 < len(distinct) <= len(row) / 2 and not any(map(cells.is_number, distinct))
