"""How a table's columns become a model's features. It is stored with the model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.scratch import blocks_of
from ksda.data import cells
from ksda.data.sheet import Picture, Sheet, numbered, plain
from ksda.representations.base import Representation
from ksda.representations.column_kinds import MOST_INDICATORS
from ksda.representations.filling import medians
from ksda.representations.matching import locate
from ksda.representations.numbers import Tally, checked_numbers, stand_ins


@dataclass(frozen=True, eq=False)
class ColumnEncoder(Representation):
    """Numeric columns come first among the features, then one feature for each category.

    A column in `coded` has so many categories that its one feature numbers them instead. One
    without any categories was left out. `ranges` holds the numeric columns' least and greatest
    training values, which `below_limit` may need. `places`, `width` and `target_place` describe
    the training file, for files without a header; the fields after `ranges` say how it was read.
    """

    names: list[str]
    categories: dict[str, list[str]]
    has_header: bool
    places: list[int]
    width: int
    target_place: int
    fills: Floats | None = None
    picture: Picture | None = None
    decimal: str | None = None
    coded: tuple[str, ...] = ()
    below_limit: str | None = None
    ranges: Floats | None = None
    target: str | None = None
    is_turned: bool = False
    first_index: int | None = None
    kept_classes: tuple[str, ...] = ()
    dropped_classes: tuple[str, ...] = ()
    groups: str | None = None
    positive: str | None = None

    @classmethod
    def of(cls, sheet: Sheet, kinds: dict[int, list[str] | None], target: int | None) -> Self:
        """`kinds` holds, by place, each column's categories or None for numbers."""
        places = sorted(kinds, key=lambda place: kinds[place] is not None)
        categories = {sheet.names[p]: known for p, known in kinds.items() if known is not None}
        return cls(
            [sheet.names[place] for place in places],
            categories,
            sheet.has_header,
            places,
            sheet.width,
            sheet.width if target is None else target,
            picture=sheet.picture,
            decimal=sheet.decimal,
            coded=tuple(n for n, known in categories.items() if len(known) > MOST_INDICATORS + 1),
            target=None if target is None else sheet.names[target],
            is_turned=sheet.is_turned,
            first_index=sheet.first_index,
        )

    @classmethod
    def of_numbers(cls, width: int, given: Sequence[str] | None) -> Self:
        names = numbered(width) if given is None else list(given)
        return cls(names, {}, given is not None, list(range(width)), width, width)

    @classmethod
    def for_model(cls, model: Any) -> "ColumnEncoder":
        """A model fitted on numbers alone has no encoder, and takes them as they are."""
        if (stored := getattr(model, "_encoder", None)) is not None:
            return stored  # type: ignore[no-any-return]
        return cls.of_numbers(model.n_features_in_, getattr(model, "feature_names_in_", None))

    @property
    def columns(self) -> list[str]:
        """The names in the table's own order."""
        return [self.names[index] for index in np.argsort(self.places)]

    @property
    def n_numeric(self) -> int:
        return len(self.names) - len(self.categories)

    @property
    def sources(self) -> list[str]:
        """The column behind each feature."""
        return [self.names[index] for index in self._owners]

    @property
    def source_places(self) -> Indices:
        """For each feature, its column's place in `columns`."""
        return np.argsort(np.argsort(self.places))[self._owners]

    @property
    def features(self) -> list[str]:
        features = self.names[: self.n_numeric]
        for name, known in self.categories.items():
            features += [name] if name in self.coded else [f"{name}={value}" for value in known]
        return features

    @property
    def coded_features(self) -> dict[int, int]:
        """By the place of each feature that numbers categories, how many there are."""
        sources = self.sources if self.coded else []
        return {sources.index(name): len(self.categories[name]) for name in self.coded}

    @property
    def _owners(self) -> Indices:
        widths = [1 if n in self.coded else len(known) for n, known in self.categories.items()]
        return np.repeat(np.arange(len(self.names)), [1] * self.n_numeric + widths)

    def filling_from(self, X: Floats) -> Self:
        """For callers that need no gaps. An estimator learns its own medians."""
        return replace(self, fills=medians(X))

    def fill(self, X: Floats) -> Floats:
        """In place."""
        if self.fills is not None:
            for rows in blocks_of(X):
                np.copyto(X[rows], self.fills, where=np.isnan(X[rows]))
        return X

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

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """The features of a caller's own frame, which may also hold the features themselves."""
        sheet, tally = sheet_of(frame), Tally()
        if sheet.names == self.features != self.columns:
            return frame.to_numpy(dtype=np.float64, na_value=np.nan)
        if sorted(sheet.names) == sorted(self.names):  # also where the names are numbers
            places = pd.Index(sheet.names).get_indexer(pd.Index(self.names)).tolist()
        else:
            places = locate(self, sheet)
        X = self.read(frame.set_axis(range(sheet.width), axis=1), places, sheet, tally)
        tally.warn_of_surprises(self.below_limit)
        return X

    def _numbers(
        self, frame: pd.DataFrame, places: list[int], sheet: Sheet, tally: Tally
    ) -> Floats:
        kinds = [dtype.kind for dtype in frame.dtypes]
        is_plain = np.array([kinds[place] in "biuf" for place in places], dtype=bool)
        X: Floats = np.zeros((len(frame), len(places)))
        sources, targets = np.array(places, dtype=np.intp)[is_plain], np.flatnonzero(is_plain)
        for some in row_blocks(len(targets), max(2**20 // (len(frame) + 1), 64)):  # small copies
            first, last = targets[some][[0, -1]]
            run = slice(first, last + 1) if last - first < len(targets[some]) else targets[some]
            X[:, run] = frame.iloc[:, sources[some]].astype(np.float64).to_numpy()
        for index in np.flatnonzero(~is_plain | np.isinf(X).any(axis=0)):
            place, rule = places[index], self.below_limit
            read = checked_numbers(frame[place], place, sheet, allows_below=rule is not None)
            X[:, index] = read.values
            if rule is not None and read.below.any():
                ends = (np.nan, np.nan) if self.ranges is None else self.ranges[:, index]
                X[read.below, index] = stand_ins(read.values[read.below], rule, *ends)
                tally.below[self.names[index]] += int(read.below.sum())
        gaps = np.isnan(X).sum(axis=0, dtype=np.int32)
        tally.missing.update({self.names[i]: int(gaps[i]) for i in np.flatnonzero(gaps)})
        return X


def sheet_of(frame: pd.DataFrame) -> Sheet:
    """A caller's frame, described as a file would be."""
    names = [str(name) if isinstance(name, str) else cells.as_text(name) for name in frame.columns]
    is_named = any(isinstance(name, str) for name in frame.columns)
    return Sheet(Path("X"), names, is_named, lambda *_: iter(()), has_types=True)


def _category_numbers(values: Any, known: list[str]) -> Indices:
    """Genotypes such as Aa and AA differ only in case, so case is ignored only as a last resort."""
    exact = {value: number for number, value in enumerate(known)}
    alike: dict[str, int] = {}
    if any(value not in exact for value in values):
        for number, spelling in enumerate(map(plain, known)):
            alike[spelling] = -1 if spelling in alike else number
    found = [exact[value] if value in exact else alike.get(plain(value), -1) for value in values]
    return np.array(found, dtype=np.intp)
