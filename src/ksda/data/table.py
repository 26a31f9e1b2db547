"""A table, and the role of each of its columns. A file and a caller's frame are judged alike.

An ID, a date or a second copy of the labels would give the classes away, so the main question is
which columns are measurements at all. A name alone never removes a column of fractions, unless a
program is known to use that name for something else.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.axes import readings_among
from ksda.data.names import (
    Name,
    as_names,
    kinds_of_columns,
    match_names,
    named_twice,
    plain,
    told_apart,
)
from ksda.data.notes import quoted

MOST_INDICATORS = 100  # a column with more categories is described by their class shares
_MOST_LEVELS = 20  # of a scale whose answers are stored as text, such as "1" to "5"
_MOST_DISTINCT = 0.7  # text with more different values than this share of the rows is no category
_SHORTEST_COUNTER = 10  # fewer distinct whole numbers could lie that close together by chance
_COUNTER_SPAN = 1.25  # times the number of rows, since a counter skips rows that were removed
_FEWEST_SUBJECTS = 4  # fewer values under "donor" are kinds of donor, and too few to make folds
_MOST_WELLS = 384  # of a usual plate
# This many rows show nearly every column of a wide table to be a measurement, which spares it a
# closer look.
_FIRST_ROWS = 24
_DATES_AS_NUMBERS = (19000101, 20991231)  # the earliest and the latest, written as YYYYMMDD
_EXCEL_DAYS, _LONGEST_STUDY = (36526, 54789), 4000  # the years 2000 to 2049; and in days
_EDGE = 6  # columns at either end of a table
_LONG_CODE = 10**15  # a float cannot hold the digits of a larger integer, so it is no measurement
# In fewer rows, some column could match the classes by chance.
_FEWEST_ROWS_TO_RESTATE = 16


class Role(StrEnum):
    """What a column is for. The values of those that are left out say why."""

    NUMBER = "numbers"
    CATEGORY = "categories"

    TARGET = "the labels"
    GROUP = "the groups"
    WEIGHT = "the weights"
    SHEET = "a fact about the samples"  # from a sample sheet or a folder, and never a feature

    ID = "an ID"
    UNNAMED = "no name"
    TEXT = "an ID or free text"
    PERSON = "people's names"
    SUBJECT = "the subjects"
    DATE = "dates or times"
    ORIGIN = "a record of the sample's origin"
    UNASSIGNED = "a counter's summary of unassigned reads"
    QUALIFIER = "a remark on another column"
    RESTATES = "restates the class"
    TOO_MANY = f"over {MOST_INDICATORS} categories, too many without --categorical"
    EMPTY = "empty"
    UNDETECTED = "always below the limit"
    DECLARED = "declared as no feature"
    IGNORED = "ignored"


FEATURES = frozenset({Role.NUMBER, Role.CATEGORY})
LABELLING = frozenset({Role.TARGET, Role.GROUP, Role.WEIGHT})
_NAMING = (Role.ID, Role.TEXT, Role.SUBJECT, Role.TOO_MANY, Role.UNNAMED)


@dataclass(frozen=True, eq=False)
class Table:
    """A frame whose columns have different names, with a role for each that has been judged.

    The cells are as they came, so a column of numbers may hold text such as `<LOD` or `1,5`. The
    frame's index holds what messages call each row. If the columns were not given names, they are
    numbered, and `has_names` is false.
    """

    frame: pd.DataFrame
    roles: dict[str, Role] = field(default_factory=dict)
    name: str = "X"  # for messages
    has_names: bool = True
    decimal: str | None = None
    gap_codes: tuple[float, ...] = ()  # numbers that the user says are gaps among the features
    below_limit: str | None = None  # the rule for cells such as <LOD, if the user chose one
    kept: Collection[str] = ()  # columns that the user says are features, whatever they look like

    # A caller chose the types of a frame's columns, whereas those of a file were only guessed.
    has_chosen_types: ClassVar[bool] = True

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> Self:
        """A caller's frame. Its `attrs["keep"]` names sure features, or is True if all are."""
        given = frame.columns.tolist()
        names = told_apart([n if isinstance(n, str) else cells.as_text(n) for n in given])
        keep = frame.attrs.get("keep", ())
        has_names = any(isinstance(name, str) for name in given)
        if names != given:
            frame = with_names(frame, names)
        return cls(frame, has_names=has_names, kept=set(names if keep is True else as_names(keep)))

    @cached_property
    def names(self) -> list[str]:
        return self.frame.columns.tolist()

    @cached_property
    def worded(self) -> list[str]:
        """The columns whose cells are not all plain numbers."""
        dtypes = self.frame.dtypes.tolist()
        others = {dtype for dtype in set(dtypes) if dtype.kind not in "biuf"}
        return [name for name, dtype in zip(self.names, dtypes, strict=True) if dtype in others]

    @property
    def shape(self) -> tuple[int, int]:
        return self.frame.shape

    @property
    def is_plain(self) -> bool:
        """Whether it is a caller's frame of nothing but numbers."""
        return self.has_chosen_types and not self.worded

    def find_all(self, wanted: list[str], known: Collection[str]) -> list[str]:
        """The table's own spelling of each `wanted` column. An absent or repeated one is an error.

        `known` has all of the model's columns, since it may have one that is really called name.1.
        """
        found = match_names(wanted, self.names, self.name)
        if absent := [name for name in wanted if name not in found]:
            raise InputError(
                f"{self.name} lacks column(s) that the model needs: {quoted(absent)}."
                + self.advice_on_absent(len(absent), len(wanted)),
                absent=["zero", "gap"] if found else [],
            )
        # The second column of a name has been told apart as name.1.
        seconds = {name[:-2] for name in set(self.names).difference(known) if name.endswith(".1")}
        if twice := sorted(seconds.intersection(found.values())):
            raise named_twice(self.name, twice[0])
        return list(found.values())

    def having(self, *roles: Role) -> list[str]:
        return [name for name in self.names if self.roles.get(name) in roles]

    @property
    def left_out(self) -> dict[str, Role]:
        """The columns that could have been features, but are none."""
        used = {*FEATURES, *LABELLING, Role.SHEET}
        return {name: role for name, role in self.roles.items() if role not in used}

    @property
    def id_names(self) -> list[str]:
        """The columns that could name the samples, the likeliest first."""
        names = [name for name, role in self.roles.items() if role in _NAMING]
        return sorted(names, key=self._rank_as_id)

    def _rank_as_id(self, name: str) -> tuple[int, int]:
        """A code makes a better ID than a row counter, and that a better one than remarks."""
        role, first = self.roles[name], self.frame[name].iloc[:_FIRST_ROWS]
        texts = cells.texts(first)
        is_code = len(set(texts) - {""}) == len(texts) and max(map(len, texts), default=0) < 40
        if role is Role.TEXT and not (is_code and all(text.count(" ") < 2 for text in texts)):
            return _NAMING.index(Role.SUBJECT), 0
        numbers = pd.to_numeric(first, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        counts_rows = len(numbers) and numbers[0] <= 2 and np.isin(np.diff(numbers), (1, 2)).all()
        if role is Role.ID and counts_rows and not Name.SAMPLE.fits(name):
            return _NAMING.index(Role.TEXT), 1
        return _NAMING.index(role), 0

    def with_roles(self, roles: Mapping[str, Role]) -> Self:
        return replace(self, roles=self.roles | dict(roles))

    def take(self, rows: Indices | Mask) -> Self:
        return replace(self, frame=self.frame.iloc[rows])

    def for_caller(self) -> Any:
        """As the X of any estimator."""
        return self.frame if self.has_names else with_names(self.frame, range(self.shape[1]))

    def texts(self, name: str) -> NDArray[Any]:
        return cells.texts(self.frame[name])

    def numbers(self, name: str, unit: str = "", *, allows_limits: bool = True) -> cells.Numbers:
        """A column as numbers. Any cell that is none is an error."""
        read = cells.numbers(self.frame[name], self.decimal, unit)
        wrong = read.wrong if allows_limits else read.wrong | read.below | read.above
        if wrong.any():
            text = self.texts(name)[wrong.argmax()][:60]
            raise InputError(
                f"{self.at(int(wrong.argmax()), name)}: {text!r} is not a finite number. "
                f"Correct it, {self.advice_on_word(text)}.",
                missing=[text],
                categorical=[name],
                ignore=[name],
            )
        if read.unsure.any():
            row = int(read.unsure.argmax())
            raise InputError(
                f"{self.at(row, name)}: {self.texts(name)[row]!r} could be a decimal or "
                'thousands. Give --decimal "," or --decimal ".".',
                decimal=[".", ","],
            )
        return read

    def unit_of(self, name: str) -> str:
        """The unit that follows the column's numbers, as in "9.1 kg", or else "".

        Most of the column's distinct cells must have a unit. Measurements in several units are an
        error, since they could not be compared.
        """
        first = pd.unique(cells.texts(self.frame[name].iloc[:2000]))
        distinct = [text for text in first if not cells.is_absent(text)]
        units = cells.units_in(distinct)
        if 2 * units.total() <= len(distinct):
            return ""
        # Codes such as 1a, 2b or 3rd are not set off by a space, and have no fractions.
        is_measure = any(re.search(r"\d[.,]\d|\d\s", text) for text in distinct)
        if len(set(map(str.casefold, units))) == 1:
            (unit, _), *_ = units.most_common()
            return unit if is_measure or (len(unit) > 1 and len(distinct) > 2) else ""
        if is_measure and len(distinct) > _SHORTEST_COUNTER:
            raise InputError(
                f"{self.name}, column {name!r}: its numbers are in several units, "
                f"{quoted(units)}. Convert them to one, or see --categorical and --ignore.",
                categorical=[name],
                ignore=[name],
            )
        return ""

    def at(self, row: int, name: str) -> str:
        """A cell's place, for messages."""
        return f"{self.name}, row {self.frame.index[row]}, column {name!r}"

    def advice_on_word(self, text: str) -> str:
        return 'or give the column the dtype "category"'

    def advice_on_absent(self, n_absent: int, n_needed: int) -> str:
        return ""


AnyTable = TypeVar("AnyTable", bound=Table)


def with_names(frame: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """Unlike `set_axis`, this never copies the cells."""
    renamed = frame.copy(deep=False)
    renamed.columns = names if isinstance(names, range) else pd.Index(list(names), dtype=object)  # type: ignore[assignment]
    return renamed


# --- Judging the columns ---


def judged(table: AnyTable, labels: NDArray[Any] | None) -> AnyTable:
    """With a role for every column that has none yet.

    A table may be very wide. So only a column with text, a telling name or doubtful first rows is
    looked at closely, and all the others are measurements.
    """
    roles = {name: Role.NUMBER for name in table.names if name not in table.roles}
    kinds = kinds_of_columns(roles) if table.has_names else {}
    # A caller's frame without names is an array in all but type, and so holds only features.
    may_hold_ids = table.has_names or not table.has_chosen_types
    doubtful = {*table.worded, *kinds}
    if may_hold_ids and roles:
        doubtful |= _doubtful_numbers(table, labels)
    for name in [name for name in roles if name in doubtful]:
        column = _Column(table, name, kinds.get(name))
        is_feature = name in table.kept or not may_hold_ids
        roles[name] = column.role_as_feature() if is_feature else column.role(labels)
    # A table has a row counter or two. If more columns look like one, they hold ranks.
    counters = [name for name in doubtful - kinds.keys() if roles.get(name) is Role.ID]
    if len(counters) > 2:
        roles |= dict.fromkeys(counters, Role.NUMBER)
    if may_hold_ids:
        roles |= _large_codes(table, roles, labels)
    return table.with_roles(roles | _among_readings(table, roles) | _by_programs(table, roles))


def _large_codes(table: Table, roles: dict[str, Role], labels: Any) -> dict[str, Role]:
    """The IDs, and Excel's numbers of days, under names that say nothing.

    Counts and raw intensities can be as large. So this looks only at a table's first and last
    columns, and only if one or two of those hold large whole numbers, beside fractions.
    """
    edges = dict.fromkeys([*table.names[:_EDGE], *table.names[-_EDGE:]])
    numeric = [name for name in edges if roles.get(name) is Role.NUMBER]
    read = {name: cells.numbers(table.frame[name], table.decimal) for name in numeric}
    whole = [name for name in numeric if not (read[name].measured % 1).any()]
    large = [name for name in whole if np.sum(read[name].measured >= 1000) >= _SHORTEST_COUNTER]
    if len(large) > 2 or whole == numeric:
        return {}
    found = {}
    for name in large:
        if name in table.kept or Name.AMOUNT.fits(name):
            continue
        low, high = read[name].measured.min(), read[name].measured.max()
        if _EXCEL_DAYS[0] <= low < high <= min(low + _LONGEST_STUDY, _EXCEL_DAYS[1]):
            found[name] = Role.DATE
        elif name in table.names[:2] and _were_handed_out(read[name].values, labels):
            found[name] = Role.ID
    return found


def _were_handed_out(values: Floats, labels: Any) -> bool:
    """Whether distinct numbers rise down the table, or give each class a range of its own."""
    if len(np.unique(values)) < len(values):
        return False
    if np.mean(np.diff(values) > 0) > 0.9:
        return True
    # A good marker can part the classes too, but seldom has five digits and no fraction.
    if labels is None or len(values) < _FEWEST_ROWS_TO_RESTATE or np.nanmin(values) < 10**4:
        return False
    classes = pd.factorize(labels[np.argsort(values)])[0]
    return bool(classes.max() > 0 and (np.diff(classes) >= 0).all())


def _doubtful_numbers(table: Table, labels: NDArray[Any] | None) -> set[str]:
    """The columns of plain numbers that need a closer look, judged by a few rows.

    This applies looser forms of `_Column`'s rules to all columns at once. A column with a fraction
    is a measurement. One of whole numbers is doubtful if it could count the rows, be empty, hold
    dates or long codes, or have one value for each class.
    """

    def numbers_in(rows: Any) -> Floats:
        some = table.frame.iloc[rows]
        some = some.drop(columns=table.worded) if table.worded else some
        return np.asarray(some.to_numpy(np.float64, na_value=np.nan))

    first = numbers_in(slice(_FIRST_ROWS))
    whole = np.flatnonzero(~(np.isinf(first) | (np.floor(first) < first)).any(axis=0))
    if not len(whole):
        return set()
    first = first[:, whole]
    ordered = np.sort(first, axis=0)
    lowest, highest = ordered[0], np.fmax.reduce(ordered)
    is_distinct = (np.diff(ordered, axis=0) != 0).all(axis=0)
    rises = np.sum(np.diff(first, axis=0) > 0, axis=0) >= 0.75 * (len(first) - 1)
    could_count = is_distinct & (rises | (highest - lowest <= _COUNTER_SPAN * table.shape[0]))
    is_doubtful = could_count | np.isnan(lowest) | (lowest >= _DATES_AS_NUMBERS[0])
    if labels is not None:
        # Files are often sorted by class, so these rows come from all over the table.
        rows = np.unique(np.linspace(0, len(labels) - 1, _FIRST_ROWS, dtype=int))
        some = numbers_in(rows)[:, whole]
        _, firsts, classes = np.unique(labels[rows].astype(str), True, True)
        follows_classes = ((some == some[firsts[classes]]) | np.isnan(some)).all(axis=0)
        is_doubtful |= follows_classes & (np.fmax.reduce(some) > np.fmin.reduce(some))
    return set(table.frame.columns.drop(table.worded)[whole[is_doubtful]])


class _Column:
    """The rules for one column. `kind` is what its name says, if anything."""

    def __init__(self, table: Table, name: str, kind: Name | None) -> None:
        self.table, self.name, self.kind = table, name, kind
        self.cells = table.frame[name]

    @cached_property
    def texts(self) -> NDArray[Any]:
        return cells.texts(self.cells)

    @cached_property
    def read(self) -> cells.Numbers:
        return cells.numbers(self.cells, self.table.decimal)

    @cached_property
    def has_fractions(self) -> bool:
        return bool((self.read.measured % 1).any())

    def role(self, labels: NDArray[Any] | None) -> Role:
        """The column's role. The first rule that fits decides.

        Names that leave no doubt come first, and then dates. Other names, and agreement with the
        labels, count only against a column that does not hold fractions. The cells decide the rest.
        """
        if self.kind is Name.UNASSIGNED:
            return Role.UNASSIGNED
        if self.kind is Name.BOOKKEEPING:
            return Role.ORIGIN
        if self.kind in (Name.ID, Name.SUBJECT) and Name.ID.fits(self.name):
            return Role.ID
        if self._holds_dates():
            return Role.DATE
        is_measured = self.has_fractions and not self.read.wrong.any()
        # In a frame, the columns under a merged heading have no names either.
        if self.kind is Name.NONE and not (is_measured and self.table.has_chosen_types):
            return Role.UNNAMED
        if not is_measured and (role := self._role_by_name()):
            return role
        if not is_measured and labels is not None and self._restates(labels):
            return Role.RESTATES
        role = self._role_by_cells()
        return Role.ID if role is Role.NUMBER and self._numbers_the_rows() else role

    def role_as_feature(self) -> Role:
        """For a column that must be a feature, whatever it looks like: numbers or categories."""
        return Role.NUMBER if self._role_by_cells() in (Role.NUMBER, Role.EMPTY) else Role.CATEGORY

    def _holds_dates(self) -> bool:
        """Whether its cells are dates or times.

        Text is if most of its first cells read so. Numbers are if they have the form 20310108, or
        if the column is named like a date and they are over 1900, as years and Excel's 47854 are.
        """
        first = [cell for cell in self.cells.iloc[:200].dropna() if cells.as_text(cell)]
        if 2 * sum(map(cells.says_when, first)) > len(first) or self.cells.dtype.kind in "mM":
            return True
        values, is_named_so = self.read.measured, self.kind is Name.DATE
        if not len(values) or self.read.wrong.any():
            return is_named_so and any(re.search(r"\d", str(cell)) for cell in first)
        if is_named_so and values.min() > 1900:
            return True
        earliest, latest = _DATES_AS_NUMBERS
        if values.min() >= earliest * 10**4:  # the time of day follows, with or without its seconds
            values = values // (10**6 if values.min() >= earliest * 10**6 else 10**4)
        if len(values) < _SHORTEST_COUNTER or values.min() < earliest or values.max() > latest:
            return False
        month, day = values // 100 % 100, values % 100
        return bool(np.isin(month, range(1, 13)).all() and np.isin(day, range(1, 32)).all())

    def _role_by_name(self) -> Role | None:
        """What the name says, if the cells agree with it."""
        if self.kind is Name.HANDLING:
            # A gene may have such a name. It is then in capitals, and its counts vary more, and go
            # higher, than the numbers of plates and wells do.
            is_varied = len(set(self.read.measured)) > _MOST_DISTINCT * len(self.cells)
            is_gene = is_varied and self.name.isalpha() and self.name.isupper()
            return None if is_gene and self.read.measured.max() > _MOST_WELLS else Role.ORIGIN
        if self.kind in (Name.SUBJECT, Name.PERSON):
            counts = Counter(filter(None, self.texts))
            if self.kind is Name.PERSON and not re.search(r"\d", "".join(counts)):
                return Role.PERSON
            # Names with digits that never repeat are those of the samples, and not of people.
            if self.kind is Name.PERSON and counts.total() == len(counts):
                return Role.TEXT
            return Role.SUBJECT if could_be_subjects(counts.values()) else None
        # "Glucose flag" remarks on the column "Glucose".
        parts = re.fullmatch(r"(.*?)[\W_]+([^\W_]+)", self.name)
        is_remark = parts and Name.QUALIFIER.fits(parts[2]) and parts[1] in self.table.frame
        return Role.QUALIFIER if is_remark and self.name in self.table.worded else None

    def _restates(self, labels: NDArray[Any]) -> bool:
        """Whether it has a value for each class, as a code for the diagnosis does.

        Under a name such as "subtype" it may also divide the classes further, and have a few slips.
        A column that is nearly empty is a rare finding, however well it agrees with the classes.
        """
        codes, distinct = pd.factorize(cells.texts(self.cells.iloc[:5000]))
        if 3 * len(distinct) > len(codes) or self.table.shape[1] < 2:
            return False
        spellings = np.array([cells.spelling_key(text) or None for text in distinct], dtype=object)
        values, classes = pd.factorize(spellings)[0][codes], pd.factorize(labels[: len(codes)])[0]
        is_filled = values >= 0
        # A tick for each case, or a stage that only the cases have, tells the class by its gaps.
        if classes.max() == 1 and len(set(is_filled ^ (classes == 1))) == 1:
            return len(codes) >= _FEWEST_ROWS_TO_RESTATE
        if is_filled.sum() < max(_FEWEST_ROWS_TO_RESTATE, len(codes) / 4):
            return False
        # `counts` has a row for each value and a column for each class. The purity is the share of
        # samples that are in their value's commonest class.
        counts = np.zeros((values.max() + 1, classes.max() + 1))
        np.add.at(counts, (values[is_filled], classes[is_filled]), 1)
        purity = counts.max(axis=1).sum() / counts.sum()
        n_classes = np.count_nonzero(counts.sum(axis=0))
        is_named_so = Name.LABEL.fits(re.sub(r"(?i)[\W_]*(code|num)$", "", self.name))
        is_copy = purity >= 0.95 if is_named_so else purity == 1 and len(counts) == n_classes
        # A one-hot column marks just one class and is named after it, as is_oat is. A true feature
        # may mark one class too, as feathers does the birds, but is not named after it.
        own = [plain(str(label)) for label in pd.unique(labels[self.read.values == 1])]
        is_one_hot = len(own) == 1 and plain(self.name).endswith(own[0])
        is_one_hot &= len(counts) == 2 and np.count_nonzero(counts) == n_classes
        return bool((is_copy or is_one_hot) and n_classes > 1)

    def _role_by_cells(self) -> Role:
        """Numbers, categories, or text that is of no use."""
        table, name, read, dtype = self.table, self.name, self.read, self.cells.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            if dtype.categories.dtype.kind in "iuf" and (dtype.ordered or self.has_fractions):
                return Role.NUMBER
            is_free_text = len(set(self.texts)) > max(_MOST_DISTINCT * len(self.texts), 3)
            return Role.TEXT if is_free_text else Role.CATEGORY
        if not read.wrong.any() and not len(read.measured):
            if read.above.any() or len(set(self.texts[read.below])) > 1:  # such as <5 and <10
                return Role.CATEGORY
            return Role.UNDETECTED if read.below.any() else Role.EMPTY
        is_numeric = dtype.kind in "biuf" or self._holds_measurements()
        unit = table.unit_of(name) if read.wrong.any() and not is_numeric else ""
        if is_numeric or unit:
            # A typo among numbers is an error. It must not turn them all into categories.
            if (read.wrong | read.unsure).any():
                table.numbers(name, unit)
            return Role.NUMBER
        n_filled, n_distinct = np.count_nonzero(self.texts), len(set(self.texts) - {""})
        if n_distinct > max(_MOST_DISTINCT * n_filled, 2):
            return Role.TEXT
        if n_distinct > MOST_INDICATORS:
            return Role.TEXT if 2 * n_distinct > n_filled else Role.TOO_MANY
        return Role.CATEGORY

    def _holds_measurements(self) -> bool:
        """Whether a column that is stored as text holds numbers, and not the levels of a scale.

        Fractions, many different values, a detection limit or a single stray word show numbers.
        For a column of a few whole numbers, a file and a frame give different signs.
        """
        read, texts, measured = self.read, self.texts, self.read.measured
        is_word = read.wrong | read.above  # a scale may end in >3
        # Many different numbers beside a word or two are measurements, even if most cells hold the
        # word.
        is_varied = len(np.unique(measured)) > 3 * len(set(texts[is_word]))
        if len(measured) < read.wrong.sum() and not is_varied:
            return False
        # Codes for categories count up from 0 or 1. Beside columns that are typed as numbers, they
        # were made text on purpose, so they may have as many levels as any categories.
        is_typed = self.table.has_chosen_types and self.table.worded != self.table.names
        are_codes = is_typed and not is_word.any() and measured.min() in (0, 1)
        most_levels = MOST_INDICATORS if are_codes else _MOST_LEVELS
        has_many_levels = len(set(texts)) > min(most_levels, len(texts) / 3)
        if self.has_fractions or has_many_levels or read.below.any() or read.wrong.sum() == 1:
            return True
        if not self.table.has_chosen_types:  # in a file, only words make a scale: 2, 3, 4 and 5more
            return bool(is_varied or is_word.mean() < 0.1)
        # In a frame the type does, but pandas also stores numbers as text if a gap is marked "?".
        has_marked_gaps = (np.isnan(read.values) & (texts != "")).any() and not is_word.any()
        return bool(has_marked_gaps or pd.api.types.infer_dtype(self.cells) != "string")

    def _numbers_the_rows(self) -> bool:
        """Whether its numbers are IDs. They must be whole, and distinct unless they are very long.

        That is enough under a name such as "number". Otherwise they must count the rows with few
        values skipped, in any order, or be serial numbers: of one length, and rising down the
        table.
        """
        values = self.read.measured
        if len(values) < 3 or self.has_fractions or Name.AMOUNT.fits(self.name):
            return False
        if values.min() >= _LONG_CODE:
            return bool(values.max() < 10 * values.min())
        if len(np.unique(values)) < len(values):
            return False
        if self.kind is Name.NUMBERING or len(values) < _SHORTEST_COUNTER:
            return self.kind is Name.NUMBERING
        n_digits = len(f"{values.min():.0f}")
        is_one_length = n_digits >= 5 and n_digits == len(f"{values.max():.0f}")
        is_serial = is_one_length and np.mean(np.diff(values) > 0) > 0.9
        return bool(is_serial or np.ptp(values) <= _COUNTER_SPAN * len(values))


def could_be_subjects(sizes: Collection[int]) -> bool:
    """Whether a column could say whose each row is, given the number of rows with each value.

    A column "patient" of two values says who is a patient, and not which one. Nor does a column
    name subjects if half of the rows have one value: it may count how often a text has that word.
    """
    return len(sizes) >= _FEWEST_SUBJECTS and 2 * max(sizes) < sum(sizes)


def _among_readings(table: Table, roles: dict[str, Role]) -> dict[str, Role]:
    """The empty columns that stay as features, because they are among a run of readings.

    A dead pixel has only gaps, but without it the image would lose its shape.
    """
    empty = [name for name, role in roles.items() if role is Role.EMPTY]
    if not empty or not table.has_names:
        return {}
    readings = {table.names[place] for place in readings_among(table.names)}
    if any(roles.get(name) is Role.CATEGORY for name in readings):  # alike only by chance
        return {}
    return dict.fromkeys(readings.intersection(empty), Role.NUMBER)


def _by_programs(table: Table, roles: dict[str, Role]) -> dict[str, Role]:
    """The columns that certain programs write beside the measurements, which are no features.

    QIIME writes the metadata into its table of taxa, where a body site would give the class away.
    REDCap adds whether each form is complete. A column of lineages is left out too.
    """
    lineages = [name for name in table.worded if Name.LINEAGE.fits(name) and name in roles]
    beside = [name for name in lineages if ";" in "".join(table.texts(name)[:100])]
    if table.names[:1] in (["index"], ["SampleID"]) and sum(map(Name.TAXON.fits, table.names)) > 1:
        beside += [name for name in roles if roles[name] in FEATURES and not Name.TAXON.fits(name)]
    if table.names[:1] == ["record_id"] or "redcap_event_name" in table.frame:
        beside += [name for name in roles if name.endswith("_complete")]
    return {name: Role.ORIGIN for name in beside if name not in table.kept}
