"""A labelled data set, read from any kind of file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils import scratch
from ksda._utils.arrays import Floats, Indices, Mask
from ksda._utils.errors import InputError
from ksda.data import cells
from ksda.data.sheet import Hints, Sheet, match_names
from ksda.representations.base import Table
from ksda.representations.column_kinds import kind_of
from ksda.representations.columns import ColumnEncoder
from ksda.representations.matching import locate
from ksda.representations.numbers import Tally, measured_ranges
from ksda.tables import columns, labels
from ksda.tables.arranging import open_for_model, open_labelled
from ksda.tables.roles import Labelling, Roles as Roles, find_labelling


@dataclass(frozen=True, eq=False)
class Dataset:
    """X holds the encoder's features, with NaN where a number is missing. It may be sparse."""

    X: Any
    y: NDArray[Any]
    groups: NDArray[Any] | None
    target: str
    encoder: ColumnEncoder
    left_out: dict[str, str]  # the reason, by column
    n_unlabelled: int
    tally: Tally
    notes: list[str]
    shape: tuple[int, ...] | None
    weights: Floats | None
    ids: dict[str, NDArray[Any]]  # the columns that were left out as IDs, the likeliest first
    rows: Indices  # each row's place among the file's rows of data

    @property
    def table(self) -> Table:
        """X for an estimator."""
        return Table(self.X, self.encoder, shape=self.shape)


def read_dataset(path: Path, roles: Roles, hints: Hints | None = None) -> Dataset:
    """A training set. Its columns decide the encoder."""
    hints = hints or Hints()
    sheet, roles = open_labelled(path, roles, hints)
    labelling = find_labelling(sheet, roles)
    asked = columns.asked_roles(sheet, roles)
    typed = {place for place, role in asked.items() if role == "categorical"}
    scan = _Scan(sheet, labelling, typed)
    choice = labels.Choice.asked(hints, scan.labels, sheet)
    scan.choose(choice)
    is_named = roles.target is not None
    labels.check_classes(scan.labels[scan.is_used], sheet, labelling.target, is_named=is_named)

    left_out: dict[int, str] = {}
    kinds: dict[int, list[str] | None] = {}
    for place, numbers in scan.candidates():
        column = scan.used.get(place)
        kind = columns.decide_kind(sheet, place, asked.get(place), column, numbers, scan.is_whole)
        if isinstance(kind, str):
            left_out[place] = kind
        else:
            kinds[place] = kind
    if not kinds:
        raise InputError(
            f"{sheet.path} has no feature columns besides {sheet.names[labelling.target]!r}. "
            "Name any that looks like an ID, but is not, in --keep."
        )
    names = [sheet.names[place] for place in kinds]
    match_names(names, names, sheet.path)  # refuses several kept columns without a name
    encoder = replace(
        ColumnEncoder.of(sheet, kinds, labelling.target),
        below_limit=hints.below_limit or "half",
        kept_classes=choice.kept,
        dropped_classes=choice.dropped,
        groups=None if labelling.groups is None else sheet.names[labelling.groups],
    )
    if sheet.matrix is not None:
        return scan.dataset(*scan.features(encoder, encoder.places), encoder, left_out)
    # What stands in for a value below the limit depends on the measured ones, so they come first.
    X, tally = scan.features(replace(encoder, below_limit="gap"), encoder.places)
    encoder = replace(encoder, ranges=measured_ranges(X))
    if tally.below:
        X, tally = scan.features(encoder, encoder.places)
    return scan.dataset(X, tally, encoder, left_out)


def read_test_set(path: Path, encoder: ColumnEncoder, roles: Roles, hints: Hints) -> Dataset:
    """Labelled rows, read as a fitted model's training file was."""
    sheet, roles, encoder = open_for_model(path, encoder, roles, hints)
    if roles.target is None and encoder.target is not None and encoder.has_header:
        roles = replace(roles, target=encoder.target)
    elif roles.target is None and sheet.width == encoder.width > encoder.target_place:
        roles = replace(roles, target=str(encoder.target_place + 1))
    if roles.groups is None and encoder.has_header and encoder.groups in sheet.names:
        roles = replace(roles, groups=encoder.groups)
        sheet.notes.append(f"rows are grouped by {encoder.groups!r}, as in the fit; see --groups")
    labelling = find_labelling(sheet, roles)
    places = locate(encoder, sheet, *labelling.places)
    if labelling.target in places:
        raise InputError(
            f"Column {sheet.names[labelling.target]!r} of {path} is one of the model's features. "
            "Name the labels with --target, or give --metadata."
        )
    scan = _Scan(sheet, labelling, set(places[encoder.n_numeric :]))
    asked = labels.Choice.asked(hints, scan.labels, sheet)
    remembered = labels.Choice(encoder.kept_classes, encoder.dropped_classes + asked.dropped)
    scan.choose(asked if asked.kept else remembered)
    if not scan.is_used.any():
        raise InputError(f"{path} has no rows with a label to test on. See --target.")
    others = {place: scan.used[place] for place in scan.used if place < sheet.width}
    left_out = {
        place: kind
        for place in sorted(others.keys() - {*places, *labelling.places})
        if (kind := columns.id_reason(sheet, place, others[place]))
    }
    return scan.dataset(*scan.features(encoder, places), encoder, left_out)


class _Scan:
    """A first pass: the first block, and all rows of the columns that are not plain numbers."""

    def __init__(self, sheet: Sheet, labelling: Labelling, as_typed: set[int]) -> None:
        self.sheet, self.labelling = sheet, labelling
        self.as_typed = as_typed | labelling.places | columns.ids_by_name(sheet)
        self._read()
        # A parser types a long file piece by piece, and so reads codes such as 01 as numbers.
        if mixed := set(filter(self._has_lost_codes, self._texts)):
            self.as_typed |= mixed
            self._read()
        self.labels = cells.texts(self._texts[labelling.target])

    def choose(self, choice: labels.Choice) -> None:
        self.is_used, self.n_unlabelled = labels.choose_rows(self.labels, choice, self.sheet.notes)
        self.used: dict[Any, pd.Series[Any]] = dict(_rows(self._texts, self.is_used).items())

    def candidates(self) -> Iterator[tuple[int, Floats]]:
        """Each possible feature, with its first block if that is numbers that are in doubt."""
        first, taken = self._first, self.labelling.places
        is_plain = np.array([dtype.kind in "biuf" for dtype in first.dtypes], dtype=bool)
        is_plain &= self.sheet.may_hold_ids
        used = np.flatnonzero(self.is_used[: len(first)])
        start = first.iloc[used[:12]].iloc[:, is_plain].to_numpy(np.float64)
        is_plain[is_plain] = columns.may_be_no_features(start, len(used))
        rows = first.iloc[:, is_plain].iloc[used]
        values: dict[Any, Floats] = dict(zip(rows, rows.to_numpy(np.float64).T, strict=True))
        nothing = np.empty(0)
        for place in range(self.sheet.width):
            if place not in taken:
                yield place, values.get(place, nothing)

    def features(self, encoder: ColumnEncoder, places: list[int]) -> tuple[Any, Tally]:
        sheet, tally = self.sheet, Tally()
        if sheet.matrix is not None:
            return sheet.matrix[self.is_used][:, places], tally
        shape = int(self.is_used.sum()), len(encoder.sources)
        if self.is_whole and 8 * shape[0] * shape[1] <= scratch.MOST_BYTES_IN_MEMORY:
            return encoder.read(_rows(self._first, self.is_used), places, sheet, tally), tally
        X, n_seen, n_kept = scratch.new_matrix(*shape), 0, 0
        for block in self._blocks():
            rows = _rows(block, self.is_used[n_seen : n_seen + len(block)])
            X[n_kept : n_kept + len(rows)] = encoder.read(rows, places, sheet, tally)
            n_seen, n_kept = n_seen + len(block), n_kept + len(rows)
        return X, tally

    def dataset(
        self, X: Any, tally: Tally, encoder: ColumnEncoder, left_out: dict[int, str]
    ) -> Dataset:
        sheet, groups, weights = self.sheet, self.labelling.groups, self.labelling.weights
        if tally.below and encoder.below_limit:
            sheet.notes.append(f"read {tally.describe_below(encoder.below_limit)}")
        if weights is not None:
            sheet.notes.append(f"rows are weighted by {sheet.names[weights]!r}; see --weights")
        ids = [p for p, role in sheet.declared.items() if role == "ID" and p in self.used]
        ids += [place for place, why in left_out.items() if columns.names_rows(why)]
        ids.sort(key=lambda place: place not in sheet.declared and not sheet.names[place])
        return Dataset(
            X,
            labels.typed_labels(self.labels[self.is_used]),
            None if groups is None else labels.read_groups(self.used[groups], groups, sheet),
            sheet.names[self.labelling.target],
            encoder,
            {self._name(place): why for place, why in left_out.items()},
            self.n_unlabelled,
            tally,
            list(dict.fromkeys(sheet.notes)),
            sheet.picture or sheet.shape,
            None if weights is None else labels.read_weights(self.used[weights], weights, sheet),
            {self._name(p): self._as_text(p) for p in ids if p != self.labelling.target},
            np.flatnonzero(self.is_used),
        )

    def _read(self) -> None:
        blocks = self.sheet.blocks(self.as_typed, True)
        if (first := next(blocks, None)) is None:
            raise InputError(f"{self.sheet.path} has no rows of data.")
        pairs: Any = first.dtypes.items()
        places: list[Any] = [
            p for p, dtype in pairs if p in self.as_typed or dtype.kind not in "biuf"
        ]
        parts = [first[places], *(block[places].copy() for block in blocks)]
        self._first, self.is_whole = first, len(parts) == 1
        self._texts: Any = pd.concat(parts)

    def _has_lost_codes(self, place: Any) -> bool:
        column = self._texts[place]
        return (
            place not in self.as_typed
            and self.sheet.typed_rows is not None
            and pd.api.types.infer_dtype(column).startswith("mixed")
            and kind_of(column, place, self.sheet) is not None
        )

    def _blocks(self) -> Iterable[pd.DataFrame]:
        return [self._first] if self.is_whole else self.sheet.blocks(self.as_typed, True)

    def _name(self, place: int) -> str:
        return self.sheet.names[place] or f"column {place + 1}"

    def _as_text(self, place: int) -> NDArray[Any]:
        if place in self.used:
            return cells.texts(self.used[place])
        return cells.texts(pd.concat([b[place].copy() for b in self._blocks()]))[self.is_used]


def _rows(frame: pd.DataFrame, wanted: Mask) -> pd.DataFrame:
    return frame if wanted.all() else frame[wanted]
