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
from ksda.data.names import Name, as_names, kind_of_column, told_apart
from ksda.data.notes import quoted

MOST_INDICATORS = 100  # a column with more categories is described by their class shares
_MOST_LEVELS = 20  # of a scale whose answers are stored as text, such as "1" to "5"
_MOST_DISTINCT = 0.7  # text with more different values than this share of the rows is no category
_SHORTEST_COUNTER = 10
_FEWEST_SUBJECTS = 4  # fewer values under "donor" are kinds of donor, and too few to make folds
_FIRST_ROWS = 24  # they clear nearly every column of a wide table, which spares a closer look
_DATES_AS_NUMBERS = (19000101, 20991231)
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
        return sorted(names, key=lambda name: _NAMING.index(self.roles[name]))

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
                f"Correct it, {self.advice_on_word(text)}."
            )
        if read.unsure.any():
            row = int(read.unsure.argmax())
            raise InputError(
                f"{self.at(row, name)}: {self.texts(name)[row]!r} could be a decimal or "
                'thousands. Give --decimal "," or --decimal ".".'
            )
        return read

    def unit_of(self, name: str) -> str:
        """The unit that follows the column's numbers, as in "9.1 kg", or else ""."""
        distinct = [
            text
            for text in pd.unique(cells.texts(self.frame[name].iloc[:2000]))
            if not cells.is_absent(text)
        ]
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
                f"{quoted(units)}. Convert them to one, or see --categorical and --ignore."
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


def judged(table: AnyTable, labels: NDArray[Any] | None) -> AnyTable:
    """With a role for every column that has none yet."""
    unjudged = [name for name in table.names if name not in table.roles]
    roles = dict.fromkeys(unjudged, Role.NUMBER)
    kinds = {name: kind_of_column(name) for name in unjudged} if table.has_names else {}
    may_hold_ids = table.has_names or not table.has_chosen_types
    doubtful = {*table.worded, *(name for name, kind in kinds.items() if kind)}
    if may_hold_ids and unjudged:
        doubtful |= _doubtful_numbers(table, labels)
    for name in filter(doubtful.__contains__, unjudged):
        if name in table.kept or not may_hold_ids:
            roles[name] = _as_feature(table, name)
        else:
            roles[name] = _role(table, name, kinds.get(name), labels)
    # A table has a row counter or two. If more columns look like one, they hold ranks.
    counters = [name for name, role in roles.items() if role is Role.ID and not kinds.get(name)]
    if len(counters) > 2:
        roles |= dict.fromkeys(counters, Role.NUMBER)
    return table.with_roles(roles | _among_readings(table, roles) | _beside_taxa(table, roles))


def _doubtful_numbers(table: Table, labels: NDArray[Any] | None) -> set[str]:
    """The columns of numbers whose first rows could be those of IDs, dates, labels or nothing."""
    first = table.frame.iloc[:_FIRST_ROWS].drop(columns=table.worded)
    values = first.to_numpy(np.float64, na_value=np.nan)
    values = np.where(np.isinf(values), 0.5, values)
    ordered = np.sort(values, axis=0)
    lowest, highest = ordered[0], np.fmax.reduce(ordered)
    is_distinct = ~(np.diff(ordered, axis=0) == 0).any(axis=0)
    rises = np.sum(np.diff(values, axis=0) > 0, axis=0) >= 0.75 * (len(values) - 1)
    could_count = is_distinct & (rises | (highest - lowest <= 1.25 * table.shape[0]))
    is_doubtful = could_count | np.isnan(lowest) | (lowest >= _DATES_AS_NUMBERS[0])
    if labels is not None:
        spread = np.unique(np.linspace(0, len(labels) - 1, _FIRST_ROWS, dtype=int))
        some = (
            table.frame.iloc[spread]
            .drop(columns=table.worded)
            .to_numpy(np.float64, na_value=np.nan)
        )
        _, firsts, classes = np.unique(labels[spread].astype(str), True, True)
        is_doubtful |= ((some == some[firsts[classes]]) | np.isnan(some)).all(axis=0) & (
            np.fmax.reduce(some) > np.fmin.reduce(some)
        )
    return set(first.columns[is_doubtful & ~(values % 1 > 0).any(axis=0)])


def _role(table: Table, name: str, kind: Name | None, labels: NDArray[Any] | None) -> Role:
    """By the column's name, where its cells agree with that, and otherwise by its cells."""
    if kind in (Name.UNASSIGNED, Name.BOOKKEEPING):
        return Role.UNASSIGNED if kind is Name.UNASSIGNED else Role.ORIGIN
    column = table.frame[name]
    if kind is Name.ID or (kind is Name.SUBJECT and Name.ID.fits(name)):
        return Role.ID
    read = cells.numbers(column, table.decimal)
    has_fractions = bool((read.measured % 1).any()) and not read.wrong.any()
    if _holds_dates(column, read, kind):
        return Role.DATE
    if kind is Name.NONE and not (has_fractions and table.has_chosen_types):
        return Role.UNNAMED
    if not has_fractions and (role := _role_by_name(table, name, kind)):
        return role
    if labels is not None and not has_fractions and _restates(table, name, kind, labels):
        return Role.RESTATES
    role = _by_cells(table, name, read)
    is_counter = role is Role.NUMBER and _numbers_the_rows(read.measured, kind is Name.NUMBERING)
    return Role.ID if is_counter else role


def _role_by_name(table: Table, name: str, kind: Name | None) -> Role | None:
    if kind is Name.HANDLING:
        return Role.ORIGIN
    if kind in (Name.SUBJECT, Name.PERSON):
        counts = Counter(text for text in table.texts(name) if text)
        if kind is Name.PERSON and not any(re.search(r"\d", text) for text in counts):
            return Role.PERSON
        return Role.SUBJECT if could_be_subjects(list(counts.values())) else None
    measurement, suffix = re.fullmatch(r"(.*?)[\W_]*([^\W_]*)", name, re.S).groups()  # type: ignore[union-attr]
    is_qualifier = Name.QUALIFIER.fits(suffix) and measurement in table.frame
    return Role.QUALIFIER if is_qualifier and name in table.worded else None


def could_be_subjects(sizes: Collection[int]) -> bool:
    """Whether a column that has so many rows of each value could say whose each row is.

    A "patient" of two values says who is one, and not which one. If most rows have the same value,
    it may count a word.
    """
    return len(sizes) >= _FEWEST_SUBJECTS and 2 * max(sizes) < sum(sizes)


def _holds_dates(column: "pd.Series[Any]", read: cells.Numbers, kind: Name | None) -> bool:
    """Numbers are dates under such a name, as Excel's 47854 is, or if they read like 20310108."""
    first = [cell for cell in column.iloc[:200].dropna() if cells.as_text(cell)]
    if column.dtype.kind in "mM" or 2 * sum(map(cells.is_date, first)) > len(first):
        return True
    values = read.measured
    if not len(values) or read.wrong.any():
        return kind is Name.DATE and any(re.search(r"\d", str(cell)) for cell in first)
    if kind is Name.DATE and values.min() > 1900:
        return True
    month, day = values // 100 % 100, values % 100
    is_day = (values % 1 == 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    in_range = _DATES_AS_NUMBERS[0] <= values.min() <= values.max() <= _DATES_AS_NUMBERS[1]
    return bool(in_range and is_day.all() and len(values) >= _SHORTEST_COUNTER)


def _restates(table: Table, name: str, kind: Name | None, labels: NDArray[Any]) -> bool:
    """Whether the column has a value for each class, as a code for the diagnosis does.

    Under a name such as "subtype" it may also divide the classes further, and have a few slips.
    """
    codes, distinct = pd.factorize(cells.texts(table.frame[name].iloc[:5000]))
    if 3 * len(distinct) > len(codes) or table.shape[1] < 2:
        return False
    spellings = np.array([cells.spelling_key(text) or None for text in distinct], dtype=object)
    values, classes = pd.factorize(spellings)[0][codes], pd.factorize(labels[: len(codes)])[0]
    is_filled = values >= 0
    if is_filled.sum() < _FEWEST_ROWS_TO_RESTATE:
        return False
    counts = np.zeros((values.max() + 1, classes.max() + 1))
    np.add.at(counts, (values[is_filled], classes[is_filled]), 1)
    purity, n_classes = (
        counts.max(axis=1).sum() / counts.sum(),
        np.count_nonzero(counts.sum(axis=0)),
    )
    if kind is Name.LABEL:
        return bool(n_classes > 1 and purity >= 0.95)
    return bool(purity == 1 and len(counts) == n_classes > 1)


def _by_cells(table: Table, name: str, read: cells.Numbers) -> Role:
    """Numbers, categories, or text that is of no use."""
    dtype = table.frame[name].dtype
    if isinstance(dtype, pd.CategoricalDtype):
        is_scale = dtype.ordered or (read.measured % 1).any()
        if dtype.categories.dtype.kind in "iuf" and is_scale:
            return Role.NUMBER
        is_free_text = len(set(table.texts(name))) > max(_MOST_DISTINCT * table.shape[0], 3)
        return Role.TEXT if is_free_text else Role.CATEGORY
    if not read.wrong.any() and not len(read.measured):
        if read.above.any() or len(set(table.texts(name)[read.below])) > 1:  # such as <5 and <10
            return Role.CATEGORY
        return Role.UNDETECTED if read.below.any() else Role.EMPTY
    if name not in table.worded or _holds_measurements(table, name, read):
        table.numbers(name)  # so that a typo is an error, and does not make categories of them all
        return Role.NUMBER
    if read.wrong.any() and (unit := table.unit_of(name)):
        table.numbers(name, unit)
        return Role.NUMBER
    texts = table.texts(name)
    n_filled, n_distinct = np.count_nonzero(texts), len(set(texts) - {""})
    if n_distinct > max(_MOST_DISTINCT * n_filled, 2):
        return Role.TEXT
    if n_distinct > MOST_INDICATORS:
        return Role.TEXT if 2 * n_distinct > n_filled else Role.TOO_MANY
    return Role.CATEGORY


def _as_feature(table: Table, name: str) -> Role:
    read = cells.numbers(table.frame[name], table.decimal)
    role = _by_cells(table, name, read)
    return Role.NUMBER if role in (Role.NUMBER, Role.EMPTY) else Role.CATEGORY


def _holds_measurements(table: Table, name: str, read: cells.Numbers) -> bool:
    """Whether a column that is stored as text holds numbers, and not the levels of a scale."""
    if not len(read.measured):
        return False
    column, texts = table.frame[name], table.texts(name)
    is_word = read.wrong | read.above  # a scale may end in >3
    has_fractions = bool((read.measured % 1).any())
    # Many different numbers beside a word or two are measurements, even if most cells hold the
    # word.
    is_varied = len(np.unique(read.measured)) > 3 * len(set(texts[is_word]))
    if len(read.measured) < read.wrong.sum() and not is_varied:
        return False
    if has_fractions or read.below.any() or read.wrong.sum() == 1:
        return True
    has_few_levels = len(set(texts)) <= min(_MOST_LEVELS, len(texts) / 3)
    if not table.has_chosen_types:  # in a file, only words make a scale: 2, 3, 4 and 5more
        return not (has_few_levels and not is_varied and is_word.mean() >= 0.1)
    # pandas also stores numbers as text if a cell holds a mark for a gap, such as "?".
    is_text_for_gaps = (np.isnan(read.values) & (texts != "")).any() and not is_word.any()
    is_text = pd.api.types.infer_dtype(column) == "string"
    return not (has_few_levels and is_text and not is_text_for_gaps)


def _numbers_the_rows(values: Floats, is_named_so: bool) -> bool:
    """Whether numbers are IDs. They must be whole and distinct.

    That is enough under a name such as "number". Otherwise they must count the rows with few values
    skipped, in any order, or be serial numbers: of one length, and rising down the table.
    """
    if len(values) and values.min() >= _LONG_CODE and not (values % 1).any():
        return bool(np.ptp(np.log10(values)) < 1)
    if len(values) < 3 or (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    if is_named_so or len(values) < _SHORTEST_COUNTER:
        return is_named_so
    n_digits = len(f"{values.min():.0f}")
    is_serial = n_digits >= 5 and n_digits == len(f"{values.max():.0f}")
    return bool(
        np.ptp(values) <= 1.25 * len(values) or (is_serial and np.mean(np.diff(values) > 0) > 0.9)
    )


def _among_readings(table: Table, roles: dict[str, Role]) -> dict[str, Role]:
    """A reading that has only gaps, such as a dead pixel, stays to keep an image's shape."""
    empty = [name for name, role in roles.items() if role is Role.EMPTY]
    if not empty or not table.has_names:
        return {}
    readings = {table.names[place] for place in readings_among(table.names)}
    if any(roles.get(name) is Role.CATEGORY for name in readings):  # alike only by chance
        return {}
    return dict.fromkeys(readings.intersection(empty), Role.NUMBER)


def _beside_taxa(table: Table, roles: dict[str, Role]) -> dict[str, Role]:
    """QIIME writes the metadata into its table of taxa. A body site there gives the class away."""
    lineages = [name for name in table.worded if Name.LINEAGE.fits(name) and name in roles]
    beside = [name for name in lineages if ";" in "".join(table.texts(name)[:100])]
    if table.names[:1] in (["index"], ["SampleID"]) and sum(map(Name.TAXON.fits, table.names)) > 1:
        beside += [name for name in roles if roles[name] in FEATURES and not Name.TAXON.fits(name)]
    return {name: Role.ORIGIN for name in beside if name not in table.kept}
