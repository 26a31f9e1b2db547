"""How a table's columns become features: numbers with NaN in their gaps, and categories."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda.inputs import cells
from ksda.inputs.column_kinds import MOST_INDICATORS, Kinds
from ksda.inputs.gap_marks import codes_among
from ksda.inputs.numbers import Tally, checked_numbers, measured_ranges, stand_ins
from ksda.inputs.sheet import Sheet, numbered, plain


@dataclass(frozen=True, eq=False)
class Encoding:
    """The numeric columns come first among the features, then one feature for each category.

    A column in `coded` has too many categories for that. It has one feature, which holds the
    category's number until the completion replaces it. A column with an empty list of categories
    has no features: it was left out of a frame, but still counts among the caller's columns.

    `ranges` holds the numeric columns' least and greatest training values, which stand in for a
    limit that a cell does not state. `below_limit` is the rule for values under a lower one.

    Where there are no names, columns are found by position. For that, `width` counts all the
    training table's columns, and `target_place` is where its labels stood. For an array, the lists
    of names and places stay empty, since there could be millions of columns.
    """

    width: int
    target_place: int
    has_header: bool = False
    listed_names: list[str] = field(default_factory=list)
    listed_places: list[int] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    coded: tuple[str, ...] = ()
    below_limit: str | None = None
    ranges: Floats | None = None

    @classmethod
    def of(cls, sheet: Sheet, kinds: Kinds, target: int | None) -> Self:
        """For these columns of a training table, whose labels are at the place `target`."""
        places = sorted(kinds, key=lambda place: kinds[place] is not None)
        categories = {sheet.names[p]: known for p, known in kinds.items() if known is not None}
        coded = tuple(n for n, known in categories.items() if len(known) > MOST_INDICATORS + 1)
        names, target = [sheet.names[p] for p in places], sheet.width if target is None else target
        return cls(sheet.width, target, sheet.has_header, names, places, categories, coded)

    @classmethod
    def of_numbers(cls, width: int, names: Sequence[str] | None = None) -> Self:
        return cls(width, width, names is not None, [] if names is None else list(names))

    @cached_property
    def names(self) -> list[str]:
        """The columns' names in the order of their features, with the numeric ones first."""
        return self.listed_names or numbered(self.width)

    @cached_property
    def places(self) -> list[int]:
        return self.listed_places or list(range(self.width))

    @property
    def n_columns(self) -> int:
        return len(self.listed_names) or self.width

    @property
    def columns(self) -> list[str]:
        """The names in the table's own order."""
        return [self.names[index] for index in np.argsort(self.places)]

    @property
    def n_numeric(self) -> int:
        return self.n_columns - len(self.categories)

    @property
    def n_features(self) -> int:
        return len(self._owners)

    @property
    def source_places(self) -> Indices:
        """For each feature, its column's place in `columns`."""
        places = self.listed_places or np.arange(self.width)
        return np.argsort(np.argsort(places))[self._owners]

    @property
    def features(self) -> list[str]:
        features = self.names[: self.n_numeric]
        for name, known in self.categories.items():
            features += [name] if name in self.coded else [f"{name}={value}" for value in known]
        return features

    @property
    def coded_features(self) -> dict[int, int]:
        """By the place of each feature that numbers categories, how many there are."""
        places = (np.searchsorted(self._owners, self.names.index(name)) for name in self.coded)
        return {int(p): len(self.categories[n]) for p, n in zip(places, self.coded, strict=True)}

    @property
    def _owners(self) -> Indices:
        """For each feature, its column's place in `names`."""
        widths = [1 if n in self.coded else len(known) for n, known in self.categories.items()]
        return np.repeat(np.arange(self.n_columns), [1] * self.n_numeric + widths)

    def gives_features_of(self, other: Self) -> bool:
        ours, theirs = ((e.n_columns, e.listed_names, e.categories) for e in (self, other))
        return ours == theirs

    def as_frame(self, features: Floats) -> pd.DataFrame:
        """The columns again, from their features."""
        numeric = self.n_numeric
        parts = [pd.DataFrame(features[:, :numeric])]
        for index, (name, known) in enumerate(self.categories.items(), start=numeric):
            own = features[:, self._owners == index]
            codes = own[:, 0].astype(np.intp) if name in self.coded else own.argmax(axis=1)
            values = pd.Categorical.from_codes(codes, pd.Index(known))
            parts.append(pd.DataFrame({index: values.remove_categories([""] * ("" in known))}))
        frame = pd.concat(parts, axis=1).iloc[:, np.argsort(self.places)]
        return frame.set_axis(self.columns if self.has_header else range(self.n_columns), axis=1)

    def narrowed(self, columns: Sequence[int]) -> Self:
        """For a table of only these columns, which are counted as in `columns`."""
        kept = set(np.argsort(self.places)[list(columns)].tolist())
        names = [name for index, name in enumerate(self.names) if index in kept]
        return replace(
            self.of_numbers(len(names), names),
            has_header=self.has_header,
            categories={name: known for name, known in self.categories.items() if name in names},
            coded=tuple(name for name in self.coded if name in names),
        )

    def read(self, frame: pd.DataFrame, places: list[int], sheet: Sheet, tally: Tally) -> Floats:
        """The features of one block, with NaN where a number is missing."""
        parts = [self._numbers(frame, places[: self.n_numeric], sheet, tally)]
        pairs = zip(places[self.n_numeric :], self.categories.items(), strict=True)
        for place, (name, known) in pairs:
            if not known:
                continue
            codes, values = pd.factorize(cells.texts(frame[place]))
            matches = _category_numbers(values, known)[codes]
            if (matches < 0).any():
                tally.unseen.setdefault(name, Counter()).update(values[codes[matches < 0]])
            if name in self.coded:
                parts.append(np.where(matches < 0, np.nan, matches)[:, None])
            else:
                parts.append((matches[:, None] == np.arange(len(known))).astype(np.float64))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _numbers(
        self, frame: pd.DataFrame, places: list[int], sheet: Sheet, tally: Tally
    ) -> Floats:
        kinds = [dtype.kind for dtype in frame.dtypes]
        is_plain = np.array([kinds[place] in "biuf" for place in places], dtype=bool)
        X: Floats = np.zeros((len(frame), len(places)))
        sources, targets = np.array(places, dtype=np.intp)[is_plain], np.flatnonzero(is_plain)
        # A few columns at a time, so that the temporary copies stay small.
        for some in row_blocks(len(targets), max(2**20 // (len(frame) + 1), 64)):
            first, last = targets[some][[0, -1]]
            run = slice(first, last + 1) if last - first < len(targets[some]) else targets[some]
            X[:, run] = frame.iloc[:, sources[some]].astype(np.float64).to_numpy()
        X, rule = sheet.without_codes(X), self.below_limit
        advice = "" if rule or sheet.is_frame else ", or see --below-limit"
        for index in np.flatnonzero(~is_plain | np.isinf(X).any(axis=0)):
            place = places[index]
            read = checked_numbers(frame[place], place, sheet, advice, allows_limits=bool(rule))
            X[:, index] = sheet.without_codes(read.values)
            ends = (np.nan, np.nan) if self.ranges is None else self.ranges[:, index]
            if rule is not None and read.below.any():
                X[read.below, index] = stand_ins(read.values[read.below], rule, *ends)
                tally.below[self.names[index]] += int(read.below.sum())
            if read.above.any():
                X[read.above, index] = np.nan_to_num(read.values[read.above], nan=ends[1])
                tally.above[self.names[index]] += int(read.above.sum())
        if self.ranges is not None and len(X) and sheet.may_hold_ids and not sheet.is_frame:
            tally.codes += codes_among(X, measured_ranges(X), self.ranges)
        gaps = np.isnan(X).sum(axis=0, dtype=np.int32)
        tally.missing.update({self.names[i]: int(gaps[i]) for i in np.flatnonzero(gaps)})
        return X


def _category_numbers(values: Any, known: list[str]) -> Indices:
    """Genotypes such as Aa and AA differ only in case, so case is ignored only as a last resort."""
    exact = {value: number for number, value in enumerate(known)}
    alike: dict[str, int] = {}
    if any(value not in exact for value in values):
        for number, spelling in enumerate(map(plain, known)):
            alike[spelling] = -1 if spelling in alike else number
    found = [exact[value] if value in exact else alike.get(plain(value), -1) for value in values]
    return np.array(found, dtype=np.intp)
