"""The first step: from a block's columns to features, which are numbers with NaN in the gaps."""

import math
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array

from ksda._utils import validation
from ksda._utils.arrays import (
    Floats,
    Indices,
    Mask,
    Shape,
    blocks_of,
    is_sparse,
    new_matrix,
    row_blocks,
)
from ksda._utils.guards import InputError
from ksda.auto import policy
from ksda.auto.structure import suits
from ksda.core.representations.base import Block
from ksda.data import cells
from ksda.data.axes import (
    UNITS,
    axis_of,
    check_coverage,
    check_unit,
    interpolated,
    is_evenly_spaced,
    only_counts,
    readings_among,
    readings_named_alike,
    span,
)
from ksda.data.names import match_names, numbered, plain
from ksda.data.notes import Note, merged, quoted
from ksda.data.steps.base import Context, Step, Wishes
from ksda.data.table import FEATURES, MOST_INDICATORS, Role, Table, with_names

# What a value below a detection limit becomes, by the choice of --below-limit.
BELOW_LIMIT = {
    "half": "half the stated limit, else just under the column's training values",
    "zero": "zero",
    "gap": "gaps",
}
_A_LITTLE = 0.05  # of a column's range
# No instrument measures just these, far from all its other readings. They stand for gaps.
_NINES = (-999, -9999, -99999, -999999, -9999999, -999.9, -9999.9, -999.99, -9999.99)
_GAP_CODES = (*_NINES, -999.25, -888, -8888, -32767, -32768)
FAR = 3  # times the range of a column's other values
_LARGE_FRAME = 2**20


@dataclass(frozen=True, eq=False)
class Encoding(Step):
    """The numeric columns come first among the features, then one feature for each category.

    A column in `coded` has too many categories for that. It has one feature, which holds the
    category's number until the completion replaces it. A column in `left_out` has no features, but
    still counts among the `width` columns of the caller's frame.
    """

    width: int
    readings: Block  # the features that form a curve or an image, or that could
    names: list[str] = field(default_factory=list)  # none for an array, which may be very wide
    has_names: bool = False  # whether new columns are found by these names, or else by position
    categories: dict[str, list[str]] = field(default_factory=dict)
    coded: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)  # what follows a column's numbers
    # The numeric columns' least and greatest training values, as two rows. They stand in for a
    # limit that a cell does not state, and show whether −9999 is a code for a gap.
    ranges: Floats | None = None
    below_limit: str | None = None
    reads_codes: bool = False
    # Whether it was fitted from Python on nothing but numbers. A caller's new columns are then
    # checked as scikit-learn does it, and are not matched up.
    is_strict: bool = False

    @classmethod
    def of_numbers(cls, shape: Shape, names: Sequence[str] = ()) -> Self:
        """For an array whose rows have this shape."""
        encoding = cls(math.prod(shape), Block("auto", 0, shape), list(names), bool(names))
        return replace(encoding, readings=encoding.find_readings()) if names else encoding

    @classmethod
    def learn(cls, table: Table, context: Context) -> tuple[Self, Any]:
        """The encoding of a table whose columns have their roles, and the table's features."""
        names = table.names if table.has_chosen_types else table.having(*FEATURES)
        categories = {
            name: _categories_in(table.texts(name)) for name in table.having(Role.CATEGORY)
        }
        worded = [name for name in table.worded if table.roles[name] is Role.NUMBER]
        encoding = cls(
            len(names),
            Block("auto", 0, (0,)),
            names,
            table.has_names,
            categories,
            coded=tuple(n for n, known in categories.items() if len(known) > MOST_INDICATORS + 1),
            left_out=tuple(name for name in names if table.roles[name] not in FEATURES),
            units={name: unit for name in worded if (unit := table.unit_of(name))},
        )
        encoding = replace(encoding, readings=encoding._first_readings(table))
        if encoding.units:
            context.notes.append(Note("units", len(encoding.units), list(encoding.units)))
        if table.has_chosen_types and not (table.worded or encoding.left_out):
            X = _as_matrix(table.frame)
            if is_sparse(X) or not (
                table.has_names and np.isin(table.frame.min(), _GAP_CODES).any()
            ):
                return replace(encoding, is_strict=True), X
        encoding = replace(encoding, below_limit=table.below_limit or "half")
        if _is_sparse(table, encoding.names):
            return encoding, _as_matrix(table.frame[encoding.names])
        X, limited = encoding._read(table, encoding.used, context)
        ranges = _ranges(X[:, : encoding.n_numeric], encoding.numeric, table.kept)
        encoding = replace(encoding, ranges=ranges, reads_codes=True)
        return encoding, encoding._settled(X, limited, table, context)

    # --- What the columns are ---

    @cached_property
    def columns(self) -> list[str]:
        return self.names or numbered(self.width)

    @cached_property
    def numeric(self) -> list[str]:
        others = {*self.categories, *self.left_out}
        return [name for name in self.columns if name not in others] if others else self.columns

    @property
    def used(self) -> list[str]:
        """The columns that have features, in the order of those."""
        return [*self.numeric, *self.categories] if self.categories else self.numeric

    @property
    def n_numeric(self) -> int:
        return self.width - len(self.categories) - len(self.left_out)

    @property
    def n_features(self) -> int:
        return self.n_numeric + sum(self._sizes)

    @cached_property
    def owners(self) -> Indices:
        """For each feature, the place of its column."""
        if not self.categories and not self.left_out:
            return np.arange(self.width)
        places = pd.Index(self.names).get_indexer(pd.Index(self.used))
        return np.repeat(places, [1] * self.n_numeric + self._sizes)

    @property
    def feature_names(self) -> list[str]:
        names = list(self.numeric)
        for name, known in self.categories.items():
            names += [name] if name in self.coded else [f"{name}={value}" for value in known]
        return names

    @property
    def coded_features(self) -> dict[int, int]:
        """By the place of each feature that numbers categories, how many there are."""
        return {self._span(name).start: len(self.categories[name]) for name in self.coded}

    @cached_property
    def _sizes(self) -> list[int]:
        return [1 if name in self.coded else len(known) for name, known in self.categories.items()]

    def _span(self, name: str) -> slice:
        """Where the features of a column of categories lie."""
        number = list(self.categories).index(name)
        start = self.n_numeric + sum(self._sizes[:number])
        return slice(start, start + self._sizes[number])

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        totals = np.zeros((self.width, *values.shape[1:]))
        combine.at(totals, self.owners, values)
        return totals

    def column(self, features: Any, name: str) -> Any:
        """One column again, from the features: as numbers, or as pandas' categories."""
        if name not in self.categories:
            return validation.as_numbers(features[:, [self.numeric.index(name)]])[:, 0]
        own, known = features[:, self._span(name)], self.categories[name]
        codes = np.nan_to_num(own[:, 0], nan=-1) if name in self.coded else own.argmax(axis=1)
        codes = np.where(np.isnan(own[:, 0]), -1, codes).astype(np.intp)
        values = pd.Categorical.from_codes(codes, pd.Index(known, dtype=object))
        return values.remove_categories([""]) if "" in known else values

    # --- Which of them form a curve or an image ---

    def find_readings(self, size: int | None = None, *, is_declared: bool = False) -> Block:
        """The features that could form a curve or an image, as a flat block of no structure yet.

        Names decide which they are. But all numeric columns are taken if the user gave just that
        `size`, or declared that there is a structure and the names show none.
        """
        places = range(self.n_numeric)
        if self.has_names and size != len(places):
            named = readings_among(self.numeric)
            if size not in (None, len(named)):  # then the small families must count too
                named = readings_among(self.numeric, least_share=0)
            places = places if is_declared and not named else named
        return Block("auto", places.start, (len(places),))

    def _first_readings(self, table: Table) -> Block:
        """Columns that are named by evenly spaced wavelengths are a curve, however noisy it is.

        `ksda.read` marks its spectra with their unit, since their axis may be uneven.
        """
        marked_unit = table.frame.attrs.get("axis_unit")
        readings = self.find_readings(is_declared=marked_unit is not None)
        names = self.numeric[readings.columns]
        axis, unit = (
            axis_of(names) if len(names) > 1 and axis_of(names[:2])[0] is not None else (None, "")
        )
        if axis is None or (marked_unit is None and only_counts(axis)):
            return readings
        if marked_unit is not None or (unit in (*UNITS, "") and is_evenly_spaced(axis)):
            structure = "curve" if suits(readings.shape, "curve") else "auto"
            return replace(readings, structure=structure, axis=axis, unit=marked_unit or unit)
        # The labels of a frame's columns may be uneven places, such as those of peaks.
        return readings if self.has_names else replace(readings, axis=axis)

    def shaped(self, wishes: Wishes) -> Self:
        """With the readings as the user has declared them."""
        structure, shape, own = wishes.structure, wishes.sample_shape, self.readings
        if (
            shape is None
            and (len(own.shape) > 1 or own.axis is not None)
            and suits(own.shape, structure)
        ):
            return (
                self
                if structure == "auto"
                else replace(self, readings=replace(own, structure=structure))
            )
        if shape is None and structure in ("auto", "table") and len(own.shape) == 1:
            return replace(self, readings=replace(own, structure=structure))
        readings = self.find_readings(math.prod(shape) if shape else None, is_declared=True)
        if shape is None and structure != "curve":
            return replace(self, readings=replace(readings, structure=structure))
        _check_shape(shape := shape or readings.shape, structure, readings.size)
        structure = "curve" if structure == "auto" and len(shape) == 1 else structure
        return replace(self, readings=Block(structure, readings.start, shape))

    def with_structure(self, found: Block) -> Self:
        """With what a fit took the readings to be. A curve gets any axis that its names give."""
        if found.structure == "table" and found.size == self.readings.size:
            found = replace(self.readings, structure="table")  # new rows must keep their shape
        return replace(
            self, readings=self.find_axis(found) if found.structure == "curve" else found
        )

    def find_axis(self, readings: Block) -> Block:
        if readings.axis is not None or len(readings.shape) > 1 or not self.has_names:
            return readings
        axis, unit = axis_of(self.numeric[readings.columns])
        return replace(readings, axis=axis, unit=unit)

    # --- New rows ---

    def __call__(self, rows: Any, context: Context) -> Any:
        if not isinstance(rows, Table):
            return self._of_array(rows, context)
        if self.categories and rows.names == self.feature_names != self.columns:
            return _as_matrix(rows.frame)  # they are the features already
        found = self._located(rows, context)
        if self.is_strict and rows.has_chosen_types and not rows.worded and found == rows.names:
            return _as_matrix(rows.frame)
        if _is_sparse(rows, found):
            return _as_matrix(rows.frame[found])
        return self._settled(*self._read(rows, found, context), rows, context)

    def _of_array(self, X: Any, context: Context) -> Any:
        """An array may hold the columns in their order, or else the features themselves."""
        if X.ndim > 2:
            shape = self.readings.shape
            # The same values in another arrangement would be read as nonsense.
            if len(shape) > 1 and np.squeeze(X[0]).shape != tuple(n for n in shape if n > 1):
                raise ValueError(
                    f"Each sample in X has the shape {X.shape[1:]}, but the model's have {shape}."
                )
            X = X.reshape(len(X), -1)
        if (self.categories or self.left_out) and X.shape[1] == self.width:
            return self(Table.of_frame(pd.DataFrame(validation.as_numbers(X))), context)
        if X.shape[1] != self.n_features:
            where = f"The block {context.block!r}" if context.block else "X"
            raise ValueError(
                f"{where} has {X.shape[1]} features, but the model is expecting {self.width} "
                "features as input."
            )
        if self.left_out and not self.categories:
            context.notes.append(Note("without left out", X.shape[1], self.numeric))
        return X

    def _located(self, table: Table, context: Context) -> list[str]:
        """The table's name for each column that is used."""
        if table.names == self.columns:
            return self.used
        # The reader gives a file that it has matched by position the model's own names.
        shares_names = table.has_names and (self.has_names or set(self.used) <= set(table.names))
        if shares_names or set(table.names) == set(self.columns):
            return self._by_name(table)
        if self.has_names:
            context.notes.append(Note("by position"))
        for own in (self.columns, [n for n in self.columns if n not in self.left_out]):
            if len(own) == len(table.names):
                theirs = dict(zip(own, table.names, strict=True))
                return [theirs[name] for name in self.used]
        raise InputError(
            f"{table.name} has {len(table.names)} column(s), but the model needs {self.width}. "
            "They are matched by position, as the table or the model has no column names."
        )

    def _by_name(self, table: Table) -> list[str]:
        found = match_names(self.used, table.names, table.name)
        if absent := [name for name in self.used if name not in found]:
            raise InputError(
                f"{table.name} lacks column(s) that the model needs: {quoted(absent)}."
                + table.advice_on_absent(len(absent), len(self.used))
            )
        seconds = {
            name[:-2] for name in set(table.names) - set(self.columns) if name.endswith(".1")
        }
        if twice := seconds.intersection(found.values()):
            raise InputError(
                f"{table.name} has more than one column named {min(twice)!r}. Rename them."
            )
        return list(found.values())

    def on_own_axis(self, table: Table, context: Context) -> Table:
        """With the model's own readings in place of the table's, if those lie on another axis.

        A table whose readings are all among the model's is left alone: it has lost some columns.
        """
        block = self.readings
        if (
            block.axis is None
            or len(block.shape) > 1
            or not self.names
            or table.names == self.names
        ):
            return table
        wanted = self.numeric[block.columns]
        found = match_names(wanted, table.names, table.name)
        alike = readings_named_alike(set(table.names) - (set(self.names) - set(wanted)), block.unit)
        names = [name for name in table.names if name in alike]
        axis, unit = axis_of(names) if len(names) > 1 else (None, "")
        if (
            len(found) == len(wanted)
            or axis is None
            or only_counts(axis)
            or {*names} <= {*found.values()}
        ):
            return table
        check_unit(table.name, unit, block.unit, "the model's axis is")
        check_coverage(table.name, axis, block.axis)
        reader = Encoding(len(names), block, names, has_names=True)
        values = interpolated(reader._read(table, names, Context())[0], axis, block.axis)
        context.notes.append(Note("model's axis", value=span(block.axis)))
        moved = pd.DataFrame(values, table.frame.index, wanted)
        return replace(table, frame=pd.concat([table.frame.drop(columns=names), moved], axis=1))

    def _read(
        self, table: Table, names: list[str], context: Context
    ) -> tuple[Floats, dict[int, cells.Numbers]]:
        """The features, from the table's columns of these `names`.

        A cell beyond a limit is a gap for now. Its column is given too, by its place.
        """
        frame, numeric, worded = table.frame, names[: self.n_numeric], set(table.worded)
        X = new_matrix(len(frame), self.n_features)
        targets = np.flatnonzero([name not in worded for name in numeric])
        sources = frame.columns.get_indexer(pd.Index(numeric, dtype=object))[targets]
        has_infinity = np.zeros(len(targets), bool)
        # A few rows at a time stay in the processor's cache while they are rearranged.
        for rows in row_blocks(len(X), max(2**18 // len(targets), 256)) if len(targets) else ():
            values = np.asarray(frame.iloc[rows].iloc[:, _as_slice(sources)].to_numpy(np.float64))
            has_infinity |= np.isinf(values).any(axis=0)
            X[rows, _as_slice(targets)] = without_marked(values, table.gap_codes)
        limited, allows_limits = {}, bool(table.below_limit or self.below_limit)
        for place in {*range(len(numeric))} - {*targets[~has_infinity].tolist()}:
            unit = self.units.get(self.numeric[place], "")
            read = table.numbers(numeric[place], unit, allows_limits=allows_limits)
            is_limit = read.below | read.above
            X[:, place] = np.where(is_limit, np.nan, without_marked(read.values, table.gap_codes))
            if is_limit.any():
                limited[place] = read
        for name, theirs in zip(self.categories, names[self.n_numeric :], strict=True):
            X[:, self._span(name)] = self._of_categories(name, table.texts(theirs), context)
        return X, limited

    def _of_categories(self, name: str, texts: NDArray[Any], context: Context) -> Any:
        codes, values = pd.factorize(texts)
        known = self.categories[name]
        numbers = _category_numbers(values, known)[codes]
        if (is_unseen := numbers < 0).any():
            unseen = [repr(text) for text in pd.unique(texts[is_unseen])]
            context.notes.append(Note("unseen", int(is_unseen.sum()), unseen, name))
        if name in self.coded:
            return np.where(is_unseen, np.nan, numbers)[:, None]
        return numbers[:, None] == np.arange(len(known))

    def _settled(
        self, X: Floats, limited: dict[int, cells.Numbers], table: Table, context: Context
    ) -> Floats:
        """With gaps for codes such as −9999, and stand-ins for the values beyond a limit."""
        ranges = np.full((2, self.n_numeric), np.nan) if self.ranges is None else self.ranges
        notes, rule = [], table.below_limit or self.below_limit or "half"
        for place in (
            np.flatnonzero(np.isin(_ends(X[:, : self.n_numeric])[0], _GAP_CODES))
            if self.reads_codes
            else ()
        ):
            is_code = np.isin(X[:, place], _GAP_CODES) & _are_far_below(
                X[:, place], *ranges[:, place]
            )
            codes = list(map(cells.as_text, np.unique(X[is_code, place])))
            notes += [Note("gap codes", int(is_code.sum()), codes)] if codes else []
            X[is_code, place] = np.nan
        for column, read in sorted(limited.items()):
            name, (lowest, highest) = self.numeric[column], ranges[:, column]
            if read.below.any():
                X[read.below, column] = _stand_ins(read.values[read.below], rule, lowest, highest)
                notes.append(Note("below limit", int(read.below.sum()), [name], BELOW_LIMIT[rule]))
            if read.above.any():
                X[read.above, column] = np.nan_to_num(read.values[read.above], nan=highest)
                notes.append(Note("above limit", int(read.above.sum()), [name]))
        context.notes.extend(merged(notes))
        return X


def as_clean_frame(table: Table, context: Context) -> Any:
    """A file's features as a frame of numbers and categories, or as an array without names."""
    encoding, X = Encoding.learn(table, context)
    if not table.has_names and not encoding.categories:
        return X
    if is_sparse(X):
        frame = table.frame[encoding.names].reset_index(drop=True)
    else:
        frame = pd.DataFrame(
            X[:, : encoding.n_numeric], columns=pd.Index(encoding.numeric, dtype=object)
        )
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        for place, name in enumerate(encoding.names):
            if name in encoding.categories:
                frame.insert(place, name, encoding.column(X, name))
    frame = frame if table.has_names else with_names(frame, range(encoding.width))
    # The IDs are gone already, so `fit` must leave out no more.
    frame.attrs = {**table.frame.attrs, "keep": True}
    return frame


def _is_sparse(table: Table, names: list[str]) -> bool:
    is_first_sparse = isinstance(table.frame[names[0]].dtype, pd.SparseDtype)
    return is_first_sparse and hasattr(table.frame[names], "sparse")


def _as_matrix(frame: pd.DataFrame) -> Any:
    """A frame of numbers as a matrix. A large one stays a frame, since converting would copy it."""
    if frame.size > _LARGE_FRAME and not hasattr(frame, "sparse"):
        checked_array(frame.iloc[:1])
        return frame
    return checked_array(frame)


def checked_array(X: Any) -> Any:
    """An array or a CSR matrix. Its values are checked later, so that X is read only once."""
    X = check_array(X, accept_sparse=True, ensure_all_finite=False, allow_nd=True, input_name="X")
    if not is_sparse(X):
        return X
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()  # it may share the caller's arrays
        X.sum_duplicates()
    return X


def _as_slice(places: Indices) -> Any:
    """A slice if the places are consecutive, since that selects without copying."""
    is_run = bool((np.diff(places) == 1).all())
    return slice(int(places[0]), int(places[-1]) + 1) if is_run else places


def without_marked(values: Floats, codes: tuple[float, ...]) -> Floats:
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _ends(X: Floats) -> Floats:
    """The smallest and the largest value of each column, as two rows."""
    lowest = np.fmin.reduce([np.fmin.reduce(X[rows]) for rows in blocks_of(X)])
    return np.array([lowest, np.fmax.reduce([np.fmax.reduce(X[rows]) for rows in blocks_of(X)])])


def _ranges(X: Floats, names: list[str], kept: Collection[str]) -> Floats:
    """The columns' ends, without any code for a gap that lies far below the other values."""
    ranges = _ends(X)
    for place in np.flatnonzero(np.isin(ranges[0], _GAP_CODES)):
        others = _ends(without_marked(X[:, [place]], _GAP_CODES))[:, 0]
        if names[place] not in kept and _are_far_below(ranges[:1, place], *others).all():
            ranges[:, place] = others
    return ranges


def _are_far_below(values: Floats, lowest: float, highest: float) -> Mask:
    """In a column without negative values, any negative code is far."""
    return np.asarray(values < (0 if lowest >= 0 else lowest - FAR * (highest - lowest)))


def _stand_ins(limits: Floats, rule: str, lowest: float, highest: float) -> Floats:
    """The values to use for cells that are below their detection `limits`.

    A limit is NaN if the cell did not state it, and −∞ if the cell held the logarithm of zero.
    """
    if rule == "gap":
        return np.full(len(limits), np.nan)
    # A column with negative values may be on a log scale, where half a value is no lower than the
    # rest. Such a column uses a value just under its smallest.
    a_little_under = lowest - _A_LITTLE * ((highest - lowest) or 1)
    if rule == "zero":
        values = np.zeros(len(limits))
    else:
        unstated = lowest / 2 if lowest >= 0 else a_little_under
        stated = np.where(limits > 0, limits / 2, np.fmin(limits, a_little_under))
        values = np.where(np.isnan(limits), unstated, stated)
    return np.where(np.isneginf(limits), a_little_under, values)


def _categories_in(texts: NDArray[Any]) -> list[str]:
    """With one spelling of yes, Yes and YES. Which one does not depend on how common each is."""
    spellings: dict[str, str] = {}
    for text in sorted(set(texts)):
        spellings[text if cells.case_could_matter(text) else text.casefold()] = text
    return sorted(spellings.values())


def _category_numbers(values: Any, known: list[str]) -> Indices:
    """Genotypes such as Aa and AA differ only in case, so case is ignored only as a last resort."""
    exact = {value: number for number, value in enumerate(known)}
    alike: dict[str, int] = {}
    if any(value not in exact for value in values):
        for number, spelling in enumerate(map(plain, known)):
            alike[spelling] = -1 if spelling in alike else number
    found = [exact[value] if value in exact else alike.get(plain(value), -1) for value in values]
    return np.array(found, dtype=np.intp)


def _check_shape(shape: Shape, structure: str, n_features: int) -> None:
    if math.prod(shape) != n_features:
        raise ValueError(
            f"sample_shape={shape} makes {math.prod(shape):,} columns, but X has {n_features:,} "
            "that could be its readings."
        )
    if not suits(shape, structure):
        raise ValueError(
            f"sample_shape={shape} does not suit structure={structure!r}. A curve is (length,) or "
            f"(channels, length), with at least {policy.LEAST_READINGS} readings. An image is "
            "(height, width) or (height, width, colours), with up to four colours."
        )
