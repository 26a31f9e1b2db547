"""How a table's columns become a model's features. It is stored with the model."""

import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.errors import InputError
from ksda._utils.scratch import blocks_of
from ksda.data import cells
from ksda.data.sheet import Picture, Sheet, listed, match_names, numbered, plain
from ksda.representations.base import Representation

_MEDIAN_ROWS = 20_000


@dataclass
class Tally:
    """What had to be made up while reading."""

    missing: Counter[str] = field(default_factory=Counter)
    unseen: dict[str, Counter[str]] = field(default_factory=dict)

    def warn(self) -> None:
        if self.missing:
            warnings.warn(f"Filled {self.describe_missing()} from the training rows.", stacklevel=2)
        for name, counts in self.unseen.items():
            warnings.warn(
                f"Column {name!r} has {counts.total()} cell(s) with a category unseen in training: "
                f"{listed(list(map(repr, counts)), 6)}. They count as none of the known ones.",
                stacklevel=2,
            )

    def describe_missing(self) -> str:
        counts = [f"{name} ({count})" for name, count in self.missing.items()]
        return f"{self.missing.total()} missing value(s) in {listed(counts, 8)}"


@dataclass(frozen=True, eq=False)
class ColumnEncoder(Representation):
    """Numeric columns come first among the features, then one feature for each category.

    `places`, `width` and `target_place` describe the training file, for files without a header.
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

    @classmethod
    def for_model(cls, model: Any) -> "ColumnEncoder":
        """A model fitted from Python has no encoder, and takes numbers as they are."""
        if (stored := getattr(model, "_encoder", None)) is not None:
            return stored  # type: ignore[no-any-return]
        width, given = model.n_features_in_, getattr(model, "feature_names_in_", None)
        names = numbered(width) if given is None else list(given)
        return cls(names, {}, given is not None, list(range(width)), width, width)

    @property
    def sources(self) -> list[str]:
        """The column behind each feature."""
        return [name for name in self.names for _ in self.categories.get(name, [name])]

    @property
    def features(self) -> list[str]:
        numeric = self.names[: len(self.names) - len(self.categories)]
        return numeric + [
            f"{name}={value}" for name, known in self.categories.items() for value in known
        ]

    def filling_from(self, X: Floats) -> Self:
        """Missing values take the median of these rows."""
        ordered = np.sort(X[:: len(X) // _MEDIAN_ROWS + 1], axis=0)
        middle = np.maximum(np.count_nonzero(ordered == ordered, axis=0) - 1, 0) // 2
        return replace(self, fills=np.nan_to_num(ordered[middle, np.arange(X.shape[1])]))

    def fill(self, X: Floats) -> Floats:
        """In place."""
        if self.fills is not None:
            for rows in blocks_of(X):
                np.copyto(X[rows], self.fills, where=np.isnan(X[rows]))
        return X

    def locate(self, sheet: Sheet, besides: int | None = None) -> list[int]:
        """Each column's place in another file: by name if both have names, else by position."""
        if self.has_header and sheet.has_header:
            found = match_names(self.names, sheet.names, sheet.path)
            absent = [
                repr(name) for name, place in zip(self.names, found, strict=True) if place is None
            ]
            if absent:
                raise InputError(
                    f"{sheet.path} lacks column(s) that the model needs: {listed(absent)}."
                )
            return [place for place in found if place is not None]
        if (self.picture is None) != (sheet.picture is None):
            was = "was not" if self.picture is None else "was"
            raise InputError(f"The model {was} fitted on images, so it cannot read {sheet.path}.")
        places = list(range(sheet.width))
        if besides in places and besides is not None and sheet.width == len(self.names) + 1:
            places.remove(besides)
        if len(places) == len(self.names):
            found_places = [places[rank] for rank in np.argsort(np.argsort(self.places))]
        elif len(places) == self.width:
            found_places = self.places
        elif len(places) == self.width - 1 and self.target_place < self.width:
            found_places = [place - (place > self.target_place) for place in self.places]
        else:
            raise InputError(
                f"{sheet.path} has {sheet.width} column(s), but the model needs {len(self.names)}. "
                "They are matched by position, as the file or the model has no column names."
            )
        if self.has_header:
            warnings.warn(
                f"{sheet.path} has no column names, so they were matched by position.", stacklevel=2
            )
        return found_places

    def read(self, frame: pd.DataFrame, places: list[int], sheet: Sheet, tally: Tally) -> Floats:
        """The features of one block, with NaN where a number is missing."""
        n_numeric = len(self.names) - len(self.categories)
        parts = [self._numbers(frame, places[:n_numeric], sheet, tally)]
        for place, (name, known) in zip(places[n_numeric:], self.categories.items(), strict=True):
            codes, values = pd.factorize(cells.texts(frame[place]))
            matches = np.array([_category(value, known) for value in values], dtype=np.intp)[codes]
            if (matches < 0).any():
                tally.unseen.setdefault(name, Counter()).update(values[codes[matches < 0]])
            parts.append((matches[:, None] == np.arange(len(known))).astype(np.float64))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def __call__(self, frame: pd.DataFrame) -> Any:
        """The features of a caller's own frame."""
        names = [cells.as_text(name) for name in frame.columns]
        if names == self.features and all(dtype.kind in "biuf" for dtype in frame.dtypes):
            X = frame.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        else:
            is_named = any(isinstance(name, str) for name in frame.columns)
            sheet, tally = Sheet(Path("X"), names, is_named, lambda *_: iter(())), Tally()
            X = self.read(
                frame.set_axis(range(len(names)), axis=1), self.locate(sheet), sheet, tally
            )
            tally.warn()
        return self.named(self.fill(X), frame.index)

    def named(self, X: Floats, index: Any = None) -> Any:
        """X as the model takes it."""
        return pd.DataFrame(X, index, self.features, copy=False) if self.has_header else X

    def _numbers(
        self, frame: pd.DataFrame, places: list[int], sheet: Sheet, tally: Tally
    ) -> Floats:
        kinds = [dtype.kind for dtype in frame.dtypes]
        is_plain = np.array([kinds[place] in "biuf" for place in places], dtype=bool)
        plain_part = frame.iloc[:, np.array(places, dtype=np.intp)[is_plain]]
        X: Floats = np.array(plain_part.astype(np.float64))
        if not is_plain.all():
            X, parsed = np.empty((len(frame), len(places)), order="F"), X
            X[:, is_plain] = parsed
            for index in np.flatnonzero(~is_plain):
                X[:, index] = checked_numbers(frame[places[index]], places[index], sheet)
        for index in np.flatnonzero(~np.isfinite(X).all(axis=0)):
            absent = np.isnan(X[:, index])
            if np.isinf(X[:, index]).any():
                checked_numbers(frame[places[index]], places[index], sheet)
            if self.fills is None:
                raise InputError(
                    f"{sheet.at(frame.index[int(absent.argmax())], places[index])}: it is empty, "
                    "and a model fitted from Python has nothing to fill it with."
                )
            tally.missing[self.names[index]] += int(absent.sum())
        return X


def checked_numbers(column: "pd.Series[Any]", place: int, sheet: Sheet, advice: str = "") -> Floats:
    values, wrong, unsure = cells.numbers(column, sheet.decimal)
    for faults, problem in (
        (wrong, f"is not a finite number. Correct it{advice}"),
        (unsure, 'could be a decimal or thousands. Give --decimal "," or --decimal "."'),
    ):
        if faults.any():
            row = int(faults.argmax())
            text = cells.as_text(column.iloc[row])[:60]
            raise InputError(f"{sheet.at(column.index[row], place)}: {text!r} {problem}.")
    return values


def _category(value: str, known: list[str]) -> int:
    """Genotypes such as Aa and AA differ only in case, so case is ignored only as a last resort."""
    if value in known:
        return known.index(value)
    alike = [place for place, other in enumerate(known) if plain(other) == plain(value)]
    return alike[0] if len(alike) == 1 else -1
