"""Reading a `Sheet` into features. A file and a caller's frame both go this way."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils import arrays
from ksda._utils.arrays import Floats, Mask
from ksda.inputs import cells, ids
from ksda.inputs.column_kinds import Kind, Kinds, kind_of
from ksda.inputs.encoding import Encoding
from ksda.inputs.gap_marks import codes_among
from ksda.inputs.long_signs import check_not_long
from ksda.inputs.numbers import Tally, measured_ranges
from ksda.inputs.sheet import Sheet


class Scan:
    """What one pass over a sheet finds, which is enough to decide what each column holds.

    It keeps the first block, and all rows of the columns that are not plain numbers. `texts` holds
    those columns by place, and `used` holds the same without the rows that are left out.
    """

    def __init__(self, sheet: Sheet, as_typed: set[int]) -> None:
        self.sheet, self._as_typed = sheet, as_typed | ids.ids_by_name(sheet)
        self._read()
        # pandas guesses a long file's types piece by piece. A piece in which every code looks like
        # a number turns 01 into 1, so such a column is read again as text.
        if mixed := set(filter(self._has_lost_codes, self.texts)):
            self._as_typed |= mixed
            self._read()
        self.use_rows(np.ones(len(self.texts), bool))

    def use_rows(self, is_used: Mask) -> None:
        self.is_used = is_used
        self.used: dict[Any, pd.Series[Any]] = dict(_rows(self.texts, is_used).items())

    def kinds(self, roles: dict[int, str], taken: Collection[int]) -> tuple[Kinds, dict[int, str]]:
        """The columns to use, and by place the reason to leave out each of the others.

        `roles` holds what the user said of columns. The `taken` ones hold the labels, the groups or
        the weights.
        """
        sheet, counters = self.sheet, self._possible_counters()
        if sheet.may_hold_ids and sheet.has_header and not sheet.is_frame:
            rows = _rows(self._first, self.is_used[: len(self._first)])
            check_not_long(sheet, rows, taken, roles)
        found: dict[int, Kind] = {place: None for place in range(sheet.width) if place not in taken}
        for place in sorted(found.keys() & {*self.used, *counters, *roles}):
            given = roles.get(place), self.used.get(place), counters.get(place, np.empty(0))
            found[place] = ids.decide_kind(sheet, place, *given, self._is_whole)
        found |= dict.fromkeys(ids.ranks_among(found, sheet))
        codes = ids.long_codes(sheet, self._first)
        found |= {place: codes[place] for place in (codes.keys() & found.keys()) - roles.keys()}
        kinds = {place: kind for place, kind in found.items() if not isinstance(kind, str)}
        return kinds, {place: kind for place, kind in found.items() if isinstance(kind, str)}

    def learn(self, kinds: Kinds, target: int | None, rule: str) -> tuple[Encoding, Any, Tally]:
        """The encoding of these columns, and the training rows' features.

        A value beyond a limit is replaced, by the `rule` if it is below. That needs its column's
        range. So such cells are first read as gaps, and if there were any, the rows are read again.
        """
        encoding = Encoding.of(self.sheet, kinds, target)
        X, tally = self.features(replace(encoding, below_limit="gap"), encoding.places)
        ranges = measured_ranges(X) if self.sheet.matrix is None else None
        encoding = replace(encoding, below_limit=rule, ranges=ranges)
        if ranges is not None and self.sheet.may_hold_ids and not self.sheet.is_frame:
            Tally(codes=(codes := codes_among(X, ranges))).warn_of_surprises(None)
            for code, count in codes.items():
                note = f"read {count:,} outlying cell(s) of {cells.as_text(code)} as numbers"
                self.sheet.notes.append(f"{note}; see --missing")
        if tally.below or tally.above:
            X, tally = self.features(encoding, encoding.places)
        if tally.above:
            self.sheet.notes.append(f"read {tally.describe_above()}")
        return encoding, X, tally

    def features(self, encoding: Encoding, places: list[int]) -> tuple[Any, Tally]:
        sheet, tally = self.sheet, Tally()
        if sheet.matrix is not None:
            return sheet.matrix[self.is_used][:, places], tally
        shape = int(self.is_used.sum()), encoding.n_features
        if self._is_whole and 8 * math.prod(shape) <= arrays.MOST_BYTES_IN_MEMORY:
            return encoding.read(_rows(self._first, self.is_used), places, sheet, tally), tally
        X, n_seen, n_kept = arrays.new_matrix(*shape), 0, 0
        for block in self._blocks():
            rows = _rows(block, self.is_used[n_seen : n_seen + len(block)])
            X[n_kept : n_kept + len(rows)] = encoding.read(rows, places, sheet, tally)
            n_seen, n_kept = n_seen + len(block), n_kept + len(rows)
        return X, tally

    def origin(self, places: Iterable[int]) -> pd.DataFrame:
        """These columns as text, indexed by each row's place among all the rows of data."""
        columns = {self.name(place): self._as_text(place) for place in places}
        return pd.DataFrame(columns, np.flatnonzero(self.is_used), dtype=object)

    def name(self, place: int) -> str:
        return self.sheet.names[place] or f"column {place + 1}"

    def _possible_counters(self) -> dict[Any, Floats]:
        """The first block of each column of numbers that could be empty, or number the rows."""
        if not self.sheet.may_hold_ids:
            return {}
        first, used = self._first, np.flatnonzero(self.is_used[: len(self._first)])
        is_plain = np.array([dtype.kind in "biuf" for dtype in first.dtypes], dtype=bool)
        start = first.iloc[used[:12]].iloc[:, is_plain].to_numpy(np.float64, na_value=np.nan)
        is_plain[is_plain] = ids.may_be_no_features(self.sheet.without_codes(start), len(used))
        rows = first.iloc[:, is_plain].iloc[used]
        values = self.sheet.without_codes(rows.to_numpy(np.float64, na_value=np.nan))
        return dict(zip(rows, values.T, strict=True))

    def _read(self) -> None:
        blocks = self.sheet.read(self._as_typed, whole=True)
        first = next(blocks)
        pairs: Any = first.dtypes.items()
        places = [p for p, dtype in pairs if p in self._as_typed or dtype.kind not in "biuf"]
        parts = [first[places], *(block[places].copy() for block in blocks)]
        self._first, self._is_whole = first, len(parts) == 1
        self.texts: Any = pd.concat(parts)

    def _has_lost_codes(self, place: Any) -> bool:
        column = self.texts[place]
        return (
            place not in self._as_typed
            and self.sheet.typed_rows is not None
            and pd.api.types.infer_dtype(column).startswith("mixed")
            and kind_of(column, place, self.sheet) is not None
        )

    def _blocks(self) -> Iterable[pd.DataFrame]:
        return [self._first] if self._is_whole else self.sheet.blocks(self._as_typed, True)

    def _as_text(self, place: int) -> NDArray[Any]:
        if place in self.used:
            return cells.texts(self.used[place])
        return cells.texts(pd.concat([b[place].copy() for b in self._blocks()]))[self.is_used]


def _rows(frame: pd.DataFrame, wanted: Mask) -> pd.DataFrame:
    return frame if wanted.all() else frame[wanted]
