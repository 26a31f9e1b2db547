"""The first step: from a block's columns to features, which are numbers with NaN in the gaps.

An array is its own features. A table's text is read as numbers or categories, as the columns' roles
say. A code such as −9999 becomes a gap, and a value beyond a detection limit gets a stand-in.
"""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array

from ksda._utils import arrays, validation
from ksda._utils.arrays import Floats, Indices, Mask, blocks_of, is_sparse
from ksda._utils.guards import InputError
from ksda.core.representations.base import Block
from ksda.data import cells
from ksda.data.axes import declared_readings, likely_readings, with_axis
from ksda.data.names import numbered, places_among
from ksda.data.notes import Note, merged
from ksda.data.samples import LazyRows, NamedSparse, are_samples
from ksda.data.steps import Context, Step, Training, Wishes, dense, spans_of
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
_USUAL_CYCLES, _MOST_CYCLES = 40, 55  # of a qPCR run
_LARGE_FRAME = 2**20  # cells
_NO_READINGS = Block("auto", 0, (0,))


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
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Any]:
        """Takes any block. A table's columns must have their roles."""
        if are_samples(rows):  # their columns are known only once a step has made rows of them
            return cls(0, _NO_READINGS), rows
        if isinstance(rows, Table):
            encoding, X = cls._of_table(rows, training)
            marked_unit = rows.frame.attrs.get("axis_unit")
        else:
            has_names = isinstance(rows, LazyRows | NamedSparse)
            X, names = (rows.array, list(rows.names)) if has_names else (rows, [])
            own, marked_unit = Block("auto", 0, X.shape[1:]), None
            is_strict = not isinstance(rows, NamedSparse)
            encoding = cls(own.size, own, names, bool(names), is_strict=is_strict)
            X = X.reshape(len(X), -1) if X.ndim > 2 else X
        if encoding.names:
            readings = likely_readings(encoding.numeric, marked_unit, has_names=encoding.has_names)
            encoding = replace(encoding, readings=readings)
        return encoding.shaped(training.wishes), X

    @classmethod
    def _of_table(cls, table: Table, context: Context) -> tuple[Self, Any]:
        """The encoding of a table's columns, and its features."""
        # scikit-learn expects a model to count all of a frame's columns. Those of a file need not.
        names = table.names if table.has_chosen_types else table.having(*FEATURES)
        categories = {n: _categories_in(table.texts(n)) for n in table.having(Role.CATEGORY)}
        worded = [name for name in table.worded if table.roles[name] is Role.NUMBER]
        units = {name: unit for name in worded if (unit := table.unit_of(name))}
        if units:
            context.notes.append(Note("units", len(units), list(units)))
        coded = tuple(name for name in categories if len(categories[name]) > MOST_INDICATORS + 1)
        left_out = tuple(name for name in names if table.roles[name] not in FEATURES)
        fitted = cls(len(names), _NO_READINGS, names, table.has_names, categories)
        fitted = replace(fitted, coded=coded, left_out=left_out, units=units)
        # A caller's frame of plain numbers is taken as an array would be. The exception is a frame
        # with names in which a column's least value may be a code for a gap.
        if table.is_plain and not left_out:
            X = _as_matrix(table.frame)
            ends = None if is_sparse(X) or not table.has_names else _ends(X)
            if ends is None or not _are_codes(ends[0]).any():
                return replace(fitted, ranges=ends, is_strict=True), X
        fitted = replace(fitted, below_limit=table.below_limit or "half")
        if _is_sparse(table, names):
            return fitted, _as_matrix(table.frame[names])
        X, ranges, doubtful = fitted._read(table, fitted.used, context)
        for place, read in doubtful.items():
            ranges[:, place] = _range_of(read.measured, is_kept=fitted.numeric[place] in table.kept)
            # A cell that says only "above the limit" is no lower than one that says >29.
            ranges[1, place] = np.fmax.reduce(read.values[read.above], initial=ranges[1, place])
            if read.undetermined.any() and _could_be_cycles(*ranges[:, place]):
                ranges[1, place] = max(ranges[1, place], _USUAL_CYCLES)
        fitted = replace(fitted, ranges=ranges, reads_codes=True)
        return fitted, fitted._settled(X, doubtful, table, context)

    def shaped(self, wishes: Wishes) -> Self:
        """With the readings as the user has declared them."""
        if wishes.is_gram:
            return self
        names, declared = self._own_names, (wishes.structure, wishes.sample_shape)
        readings = declared_readings(self.readings, names, self.n_numeric, *declared)
        return replace(self, readings=readings)

    def with_structure(self, found: Block) -> Self:
        """With the structure that a fit found in the readings.

        A curve also gets any axis that its columns' names give.
        """
        if found.structure == "curve":
            found = with_axis(found, self._own_names)
        elif found.structure == "table" and found.size == self.readings.size:
            found = replace(self.readings, structure="table")  # new rows must keep their shape
        return replace(self, readings=found)

    # --- What the columns are ---

    @cached_property
    def columns(self) -> list[str]:
        return self.names or numbered(self.width)

    @cached_property
    def numeric(self) -> list[str]:
        others = {*self.categories, *self.left_out}
        return [name for name in self.columns if name not in others] if others else self.columns

    @property
    def _own_names(self) -> list[str]:
        return self.numeric if self.has_names else []

    @property
    def used(self) -> list[str]:
        """The columns that have features, in the order of those."""
        return [*self.numeric, *self.categories] if self.categories else self.numeric

    @property
    def n_numeric(self) -> int:
        return self.width - len(self.categories) - len(self.left_out)

    @property
    def n_features(self) -> int:
        return self.n_numeric + sum(self._sizes.values())

    @cached_property
    def owners(self) -> Indices:
        """For each feature, the place of its column."""
        if not self.categories and not self.left_out:
            return np.arange(self.width)
        places = pd.Index(self.names).get_indexer(pd.Index(self.used))
        return np.repeat(places, [1] * self.n_numeric + list(self._sizes.values()))

    @property
    def feature_names(self) -> list[str]:
        names = list(self.numeric)
        for name, known in self.categories.items():
            names += [name] if name in self.coded else [f"{name}={value}" for value in known]
        return names

    def names_for_messages(self) -> list[str] | None:
        """None for an array, whose features a message counts from 0."""
        return self.feature_names if self.names else None

    @property
    def coded_features(self) -> dict[int, int]:
        """By the place of each feature that numbers categories, how many there are."""
        return {self.spans[name].start: len(self.categories[name]) for name in self.coded}

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """The number of features of each column of categories."""
        return {n: 1 if n in self.coded else len(known) for n, known in self.categories.items()}

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where the features of each column of categories lie."""
        return spans_of(self._sizes, self.n_numeric)

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        """The features' `values` combined for each column, so that its categories count as one."""
        totals = np.zeros((self.width, *values.shape[1:]))
        combine.at(totals, self.owners, values)
        return totals

    def column(self, features: Any, name: str) -> Any:
        """One column again, from the features: as numbers, or as pandas' categories."""
        if name not in self.categories:
            return validation.as_numbers(features[:, [self.numeric.index(name)]])[:, 0]
        known = pd.Index(self.categories[name], dtype=object)
        values = pd.Categorical.from_codes(self.category_numbers(features, name), known)
        return values.remove_categories([""]) if "" in known else values

    def category_numbers(self, features: Floats, name: str) -> Any:
        """Each row's place among a column's categories, or −1 if its cell was empty or unseen."""
        own, known = features[:, self.spans[name]], self.categories[name]
        if name in self.coded:
            numbers = np.nan_to_num(own[:, 0], nan=-1).astype(np.intp)
        else:
            numbers = np.where((own == 1).any(axis=1), own.argmax(axis=1), -1)
        return np.where(numbers == known.index(""), -1, numbers) if "" in known else numbers

    # --- New rows ---

    def __call__(self, rows: Any, context: Context) -> Any:
        """A table's columns are found by name or position, and read as the training rows were."""
        if isinstance(rows, NamedSparse):
            rows = rows.array if rows.names == self.names else Table(rows.as_frame())
        if not isinstance(rows, Table):
            return self._of_array(rows, context)
        if self.categories and rows.names == self.feature_names != self.columns:
            return _as_matrix(rows.frame)  # they are the features already
        found = self._located(rows, context)
        if self.is_strict and rows.is_plain and found == rows.names:
            return _as_matrix(rows.frame)
        if _is_sparse(rows, found):
            return _as_matrix(rows.frame[found])
        X, _, doubtful = self._read(rows, found, context)
        return self._settled(X, doubtful, rows, context)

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
        """The table's name for each column that is used.

        Columns are found by name if both sides have names. Otherwise they are matched by position,
        and the table may have all the training columns or lack just those that were left out.
        """
        if table.names == self.columns:
            return self.used
        # The reader gives a file that it has matched by position the model's own names. Numbers
        # that label a frame's columns are as good as names if they are places on the model's axis.
        has_all = set(self.used) <= set(table.names)
        are_names = table.has_names or self.readings.axis is not None
        shares_names = (table.has_names and self.has_names) or (are_names and has_all)
        if shares_names or set(table.names) == set(self.columns):
            return table.find_all(self.used, self.columns)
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

    def _read(
        self, table: Table, names: list[str], context: Context
    ) -> tuple[Floats, Floats, dict[int, cells.Numbers]]:
        """The features from the table's columns of these `names`, and each numeric one's range.

        Some columns need a closer look: those with text, an infinity or a possible code for a gap.
        Their cells come last, by the column's place, and `_settled` must still put them in.
        """
        numeric, worded = names[: self.n_numeric], set(table.worded)
        is_worded = np.array([name in worded for name in numeric], dtype=bool)
        view = None if self.categories or table.gap_codes else _as_view(table.frame, names)
        X = _copied(table, numeric, ~is_worded, self.n_features) if view is None else view
        for name, theirs in zip(self.categories, names[self.n_numeric :], strict=True):
            X[:, self.spans[name]] = self._of_categories(name, table.texts(theirs), context)
        ranges, doubtful = _ends(X[:, : self.n_numeric]), {}
        is_doubtful = is_worded | np.isinf(ranges).any(axis=0) | _are_codes(ranges[0])
        allows_limits = bool(table.below_limit or self.below_limit)
        for place in np.flatnonzero(is_doubtful).tolist():
            unit = self.units.get(self.numeric[place], "")
            read = table.numbers(numeric[place], unit, allows_limits=allows_limits)
            unmarked = without_marked(read.values, table.gap_codes)
            values = np.where(read.below | read.above, read.values, unmarked)
            doubtful[place] = read._replace(values=values)
        if doubtful and view is not None:  # the table's own cells are never written to
            X = arrays.copy_rows(view, np.arange(len(view)))
        return X, ranges, doubtful

    def _of_categories(self, name: str, texts: NDArray[Any], context: Context) -> Any:
        """The features of one column. A row of an unseen category is marked as none of them."""
        codes, values = pd.factorize(texts)
        known = self.categories[name]
        if self.reads_codes:
            # A training file's NA became a gap, but a new file's categories are read as typed.
            values[cells.are_among(values, set(cells.USUAL_GAPS) - set(known))] = ""
        numbers = places_among(values, known)[codes]
        # Gaps are a category if the training rows had some. Otherwise the completion fills them.
        is_gap = (numbers < 0) & (values == "")[codes] & self.reads_codes
        if is_gap.any():
            context.notes.append(Note("gaps", int(is_gap.sum()), [name]))
        if (is_unseen := (numbers < 0) & ~is_gap).any():
            unseen = [repr(text) for text in pd.unique(texts[is_unseen])]
            context.notes.append(Note("unseen", int(is_unseen.sum()), unseen, name))
        if name in self.coded:
            return np.where(numbers < 0, np.nan, numbers)[:, None]
        return np.where(is_gap[:, None], np.nan, numbers[:, None] == np.arange(len(known)))

    def _settled(
        self, X: Floats, doubtful: dict[int, cells.Numbers], table: Table, context: Context
    ) -> Floats:
        """With gaps for codes such as −9999, and stand-ins for the values beyond a limit."""
        notes, rule = [], table.below_limit or self.below_limit or "half"
        for place, (values, _, _, below, above, undetermined) in doubtful.items():
            lowest, highest = (np.nan, np.nan) if self.ranges is None else self.ranges[:, place]
            name, column = self.numeric[place], X[:, place]
            column[:] = values
            is_code = _are_codes(values) & _are_far_below(values, lowest, highest)
            if self.reads_codes and is_code.any():
                column[is_code] = np.nan
                codes = list(map(cells.as_text, np.unique(values[is_code])))
                notes.append(Note("gap codes", int(is_code.sum()), codes))
            # Without a stand-in such a cell would be a gap, and so get the median.
            is_unknown = np.isnan(values) & (above | undetermined | (below & (rule == "half")))
            if self.is_strict and self.ranges is None and is_unknown.any():
                raise InputError(
                    f"{table.at(int(is_unknown.argmax()), name)}: the value is beyond a limit that "
                    "the model does not know. Write a number there, or fit on a file or a frame."
                )
            # The models of earlier releases learned these cells as gaps.
            is_read = self.reads_codes or self.is_strict
            if is_read and undetermined.any() and _could_be_cycles(lowest, highest):
                column[undetermined] = highest
                notes.append(Note("undetermined", int(undetermined.sum()), [name]))
            if below.any():
                column[below] = _stand_ins(values[below], rule, lowest, highest)
                notes.append(Note("below limit", int(below.sum()), [name], BELOW_LIMIT[rule]))
            if above.any():
                column[above] = np.nan_to_num(values[above], nan=highest)
                notes.append(Note("above limit", int(above.sum()), [name]))
        context.notes.extend(merged(notes))
        return X


def readings_in(table: Table, names: list[str], context: Context) -> Floats:
    """Columns of readings that no model knows by name. A value below a limit is a gap in them."""
    reader = Encoding(len(names), _NO_READINGS, names, has_names=True, below_limit="gap")
    return validation.as_numbers(reader(table, context))


def as_clean_frame(table: Table, context: Context) -> Any:
    """A file's features as a frame of numbers and categories, or as an array without names."""
    encoding, X = Encoding.fit(table, Training(context.notes))
    if not table.has_names and not encoding.categories:
        return X
    if is_sparse(X):
        frame = table.frame[encoding.names].reset_index(drop=True)
    else:
        frame = with_names(pd.DataFrame(X[:, : encoding.n_numeric], copy=False), encoding.numeric)
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        for place, name in enumerate(encoding.names):
            if name in encoding.categories:
                frame.insert(place, name, encoding.column(X, name))
    frame.columns = pd.Index(encoding.names if table.has_names else range(encoding.width))
    # The IDs are gone already, so `fit` must leave out no more.
    frame.attrs = {**table.frame.attrs, "keep": True}
    return frame


# --- From a frame to a matrix ---


def _is_sparse(table: Table, names: list[str]) -> bool:
    is_first_sparse = isinstance(table.frame[names[0]].dtype, pd.SparseDtype)
    return is_first_sparse and hasattr(table.frame[names], "sparse")


def _as_matrix(frame: pd.DataFrame) -> Any:
    """A frame of numbers as a matrix. A large one stays a frame if converting would copy it."""
    dtypes = set(frame.dtypes.tolist())
    is_usual = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)
    if is_usual and (frame.size <= _LARGE_FRAME or _lies_together(frame)):
        return frame.to_numpy()  # scikit-learn's check would look at each column in turn
    is_large = frame.size > _LARGE_FRAME and not hasattr(frame, "sparse")
    return frame if is_large else checked_array(frame)


def _lies_together(frame: pd.DataFrame) -> bool:
    """Whether pandas holds all its columns in one matrix, which `to_numpy` then does not copy."""
    return np.may_share_memory(frame.iloc[:2].to_numpy(), frame.iloc[:, 0].to_numpy())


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


def _as_view(frame: pd.DataFrame, names: list[str]) -> Floats | None:
    """These columns without a copy, if they are large and lie together in one matrix of floats.

    Those of a file that is too large for memory do, and a copy would be a second temporary file.
    """
    if 8 * len(frame) * len(names) <= arrays.MOST_BYTES_IN_MEMORY:
        return None
    own = frame.copy(deep=False)
    for name in frame.columns.difference(names):
        del own[name]  # `drop` would copy the others
    is_view = own.columns.tolist() == names and _lies_together(own)
    return own.to_numpy() if is_view and own.dtypes.iloc[0] == np.float64 else None


def _copied(table: Table, names: list[str], is_wanted: Mask, width: int) -> Floats:
    """A new matrix whose first columns hold the table's of these `names`, or gaps if unwanted."""
    frame, X = table.frame, arrays.new_matrix(table.shape[0], width)
    X[:, np.flatnonzero(~is_wanted)] = np.nan
    if not is_wanted.any():
        return X
    sources = _as_slice(frame.columns.get_indexer(pd.Index(names, dtype=object))[is_wanted])
    targets = _as_slice(np.flatnonzero(is_wanted))
    # A few rows at a time stay in the processor's cache while they are rearranged.
    for rows in arrays.row_blocks(len(X), max(2**18 // len(names), 256)):
        values = frame.iloc[rows].iloc[:, sources].to_numpy(np.float64)
        X[rows, targets] = without_marked(values, table.gap_codes)
    return X


def _as_slice(places: Indices) -> Any:
    """A slice if the places are consecutive, since that selects without copying."""
    is_run = bool((np.diff(places) == 1).all())
    return slice(int(places[0]), int(places[-1]) + 1) if is_run else places


# --- Codes for gaps, and values beyond a limit ---


def without_marked(values: Floats, codes: tuple[float, ...]) -> Floats:
    """With gaps in place of the numbers that the user says are gaps."""
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _ends(X: Any) -> Floats:
    """The smallest and the largest value of each column, as two rows. X is read only once."""
    blocks = (dense(X, rows) for rows in blocks_of(X))
    ends = [(np.fmin.reduce(block), np.fmax.reduce(block)) for block in blocks]
    lowest, highest = zip(*ends, strict=True)
    return np.array([np.fmin.reduce(lowest), np.fmax.reduce(highest)])


def _range_of(values: Floats, *, is_kept: bool) -> tuple[float, float]:
    """A column's least and greatest value, without a code for a gap that lies far below.

    If the user has kept the column by name, such a number is taken as a measurement.
    """
    if not len(values):
        return np.nan, np.nan
    others = values[~_are_codes(values)]
    if len(others) and not is_kept and _are_far_below(values.min(), others.min(), others.max()):
        values = others
    return values.min(), values.max()


def _are_codes(values: Floats) -> Mask:
    """Marks the numbers that often stand for a gap, such as −9999.

    `np.isin` is slow, so it is used only if some value is low enough to be one.
    """
    could_be = values <= max(_GAP_CODES)
    return np.isin(values, _GAP_CODES) if could_be.any() else could_be


def _are_far_below(values: Floats, lowest: float, highest: float) -> Mask:
    """Marks the values far below a range. If the range is never negative, any negative one is."""
    return np.asarray(values < (0 if lowest >= 0 else lowest - FAR * (highest - lowest)))


def _could_be_cycles(lowest: float, highest: float) -> bool:
    """Whether a column of this range could hold Ct values, and is no scale from 1 to 10."""
    return lowest + highest > 14 and highest <= _MOST_CYCLES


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


# --- Categories ---


def _categories_in(texts: NDArray[Any]) -> list[str]:
    """A column's categories, with one spelling of yes, Yes and YES.

    The spelling that sorts last is taken, so the choice does not depend on how common each is.
    """
    spellings: dict[str, str] = {}
    for text in sorted(set(texts)):
        spellings[text if cells.case_could_matter(text) else text.casefold()] = text
    return sorted(spellings.values())
