"""Reading cells as text, numbers or dates, in the forms that people and programs write them.

A column has far fewer distinct values than cells, so each value is parsed once. Nothing here knows
of names or roles: table.py decides what a column is from what its cells turn out to be.
"""

import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask

_MARKS = ("", "?", "-", "--", "\u2013", "\u2014", ".")
_WORDS = (
    *("na", "n/a", "n.a.", "nan", "null", "none", "missing", "<na>", "no data", "not available"),
    *("not measured", "filtered"),
)
# What a qPCR machine writes if a well has not crossed the threshold by the last cycle. Among Ct
# values that means "above the upper limit", as the encoding knows. Elsewhere it is a gap.
UNDETERMINED = frozenset(
    ("undetermined", "undet", "undet.", "no ct", "noct", "no cq", "no cp", "no amp")
) | {"no amplification", "not amplified"}
SPREADSHEET_ERRORS = frozenset(
    ("#n/a", "#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?", "#spill!", "#calc!")
) | {"#nv", "#n/d", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#error!", "err:502"}
MISSING = frozenset((*_MARKS, *_WORDS, *UNDETERMINED, *SPREADSHEET_ERRORS))
# As in pandas, a text file has a gap at these marks even among words.
USUAL_GAPS = ["", "NA", "NaN", "nan", "null", "NULL", "N/A", "n/a", "#N/A"]
_LOG_OF_ZERO = ("-inf", "-inf.", "-infinity", "-\u221e", "-1.#inf")
# The many ways to say that a value is under a limit: <0.05, < LOD (0.1 mg/l), n.d., BLQ, OOR <.
_LESS = r"(<=?|\u2264|\uff1c|below|under|less than) ?"
_LIMIT = (
    r"(the )?(l?\.?l\.?o\.?[dqr]\.?|[mil]?[dqr]\.?l\.?|pql|bg|nwg|l[dq]|"
    r"(detection|quantifi?cation|quantitation|reporting)( limit)?|limit( of [a-z]+)?)"
)
_UNSEEN = (
    r"n[./]? ?[dq]\.?|b\.?d\.?(l\.?)?|b\.?l?l\.?o?[dq]\.?|b[qr]l|l?lo[dq]|"
    r"(not|non|un)[ -]?(detect(ed|able|s)?|quantifi(ed|able))"
)
_FIGURE = r"-?[\d.,]*\d(e[-+]?\d+)?"
_UNIT = r"( ?[a-z\u00b5\u03bc]+/[a-z]+| ?pp[mbt])?"
_BELOW = re.compile(
    rf"{_LESS}(?P<bare>{_FIGURE}){_UNIT}( ?\(?{_LIMIT}\)?)?|"
    rf"({_LESS}{_LIMIT}|{_UNSEEN}|oor ?<)( ?[(=:]? ?<? ?(?P<limit>{_FIGURE}){_UNIT}\)?)?"
)
# And over one: >29, > ULOQ, OOR >.
_MORE = r"(>=?|\u2265|\uff1e|above|over|(more|greater) than) ?"
_UPPER_LIMIT = rf"(u\.?l\.?(o\.?)?[dql]\.?|max|range|{_LIMIT})"
_ABOVE = re.compile(
    rf"{_MORE}(?P<bare>{_FIGURE}){_UNIT}( ?\(?{_UPPER_LIMIT}\)?)?|"
    rf"({_MORE}{_UPPER_LIMIT}|alo?q|oor ?>)( ?[(=:]? ?>? ?(?P<limit>{_FIGURE}){_UNIT}\)?)?"
)
# No number or limit is this long. A cell that lists thousands of IDs is then never searched.
_LONGEST_NUMBER = 400
# A column that begins with so many different words is text, and needs no more parsing.
_MANY_WORDS = 500
SWAPPED_MARKS = str.maketrans(",.", ".,")  # this turns 1.234,5 into 1,234.5
_TRUTHS = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)(e[-+]?\d+)?", re.ASCII)
# An accountant writes (3.38) or 3.38-. The latter needs a fraction, since 2- may be a grade.
_NEGATIVE = re.compile(r"\((.+)\)|(.*\d[.,]\d+)-")
_CURRENCY = re.compile(r"^([-+]?)[$€£¥] ?| ?[$€£¥]$")
# By decimal mark: digits in groups of three, set apart by the other mark, a space or an apostrophe.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+([{mark}]\d*)?", re.ASCII)
    for mark, other in (".,", ",.")
}
_ANY_UNIT = r"[^\W\d_]\S{0,13}( / \w+| Hg)?|(?<=\s)10\S+/\w+|°\s?\w?|‰"
_WITH_UNIT = re.compile(rf"([-+\u2212]?\d[\d.,]*)\s*({_ANY_UNIT})")

# A date is known by its shape, such as 08-Jan-2031, since no parser knows every language's months.
_MONTH, _YEAR = r"[^\W\d_]{3,10}\.?", r"((19|20)\d\d|\d\d)"
_DATE = re.compile(
    r"((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|(19|20)\d\d[-/](0\d|1[0-2])|"  # 2031-01-08, 2031-01
    rf"[0-3]?\d[-/.] ?[0-3]?\d[-/.] ?{_YEAR}|"  # 8/1/31
    rf"([^\W\d_]{{3,10}},? )?[0-3]?\d(st|nd|rd|th|\.)?[-/. ]?{_MONTH}[-/., ]*{_YEAR}|"
    rf"([^\W\d_]{{3,10}},? )?{_MONTH}[-/ ][0-3]?\d(st|nd|rd|th)?[-/, ]+{_YEAR}|"  # Jan 8, 2031
    rf"(19|20)\d\d[-/ ]{_MONTH}[-/ ][0-3]?\d|(19|20)\d{{6}}T\d{{4,6}}Z?)"  # 2031-Jan-08
    r"([ T,_:].*)?"
)
# These say when, too, but no parser could place them in time without guessing.
_NAMED_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(\.|t|il|e|y|ch|ust|\w*(ry|ber))?"
_ROUGH_DATE = re.compile(
    rf"(\w+ )?{_NAMED_MONTH}[-/ ]+(\d\d?|\d{{4}})( .*)?|\d\d?[-/ ]{_NAMED_MONTH}|"  # Jan-31, 8-Jan
    r"(19|20)\d\d([-_ ]?[WQ]\d\d?|\d{4}[-_ ]\d{4,6}|(\D{1,2}[0-3]?\d){2}\D?)|"  # 2031-W02
    r"([0-3]?\d[/. ])?(0\d|1[0-2])[/ ](19|20)\d\d|\d\d? de \w+ de \d{4}|"  # 01/2031
    r"[0-2]\d:[0-5]\d|\d\d?:\d\d(:\d\d)? ?[ap]m",  # 09:30, whereas 1:40 may be a titre
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(\d+ days?,? )?\d\d?:\d\d:\d\d([.,]\d+)?")


def as_text(value: object) -> str:
    """A cell as people would type it: "" for a gap, and 3 for 3.0."""
    if isinstance(value, str) and value.isascii():
        return value.strip()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip().strip("\ufeff\u200b"))
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(int(value) if float(value).is_integer() else value)
    return str(value)


def texts(column: "pd.Series[Any]") -> NDArray[Any]:
    """The cells as strings, with "" for an empty one."""
    codes, values = _distinct(column)
    are_plain = pd.api.types.infer_dtype(values[:-1]) == "string" and "".join(values[:-1]).isascii()
    read = [*map(str.strip, values[:-1]), ""] if are_plain else list(map(as_text, values))
    return np.array(read, dtype=object).take(codes)


def are_among(texts: NDArray[Any], wanted: Iterable[str]) -> Mask:
    """NumPy's `isin` is far slower on text."""
    return pd.Series(texts, dtype=object).isin(set(wanted)).to_numpy(copy=True)


def are_empty(column: "pd.Series[Any]") -> Mask:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return np.asarray(texts(column) == "")


def _distinct(column: "pd.Series[Any]") -> tuple[NDArray[Any], list[Any]]:
    """Each cell's place among the distinct values, which are far fewer to work on."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # lists and the like
        return np.arange(len(column)), list(map(as_text, column))
    return codes, [*values.tolist(), None]  # a missing cell's code is −1


# --- Numbers ---


def number(text: str, decimal: str) -> float | None:
    """None if the text is no number under this decimal mark. A missing value is NaN."""
    if len(text := text.strip()) > _LONGEST_NUMBER:
        return None
    text = " ".join(text.lower().replace("\u2212", "-").split()).removeprefix("'")
    if text in MISSING:
        return math.nan
    text = text.replace("\u2013", "-")  # a table that was copied from a paper has dashes
    if text in _TRUTHS:
        return _TRUTHS[text]
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    divisor = 100 if text.endswith("%") else 1
    text = _CURRENCY.sub(r"\1", text.removesuffix("%").rstrip())
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    if decimal == ",":
        text = text.translate(SWAPPED_MARKS)
    return float(text) / divisor if _PLAIN.fullmatch(text) else None


def is_number(text: str) -> bool:
    """Under either decimal mark. A missing value is not."""
    return any(v is not None and v == v for v in (number(text, "."), number(text, ",")))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of most cells that can be read only one way: 1,5 or 1.234,5 but not 1,234."""
    votes: Counter[str] = Counter()
    for text in cells:
        if "," in text or "." in text:
            text = text.lstrip("<\u2264>\u2265= ")
            marks = [mark for mark in ".," if number(text, mark) is not None]
            votes.update(marks if len(marks) == 1 else [])
    return votes.most_common(1)[0][0] if votes else None


class Numbers(NamedTuple):
    """A column read as numbers. The value of a cell `below` or `above` a limit is the limit.

    It is NaN if the cell does not state the limit, and −∞ for the logarithm of zero.
    """

    values: Floats
    wrong: Mask  # the cell is not a number
    unsure: Mask  # like 1,234, which cannot be read until the decimal mark is known
    below: Mask
    above: Mask
    undetermined: Mask  # its value is NaN

    @property
    def measured(self) -> Floats:
        """The values of the cells that hold a plain number."""
        return self.values[np.isfinite(self.values) & ~self.below & ~self.above]


def numbers(column: "pd.Series[Any]", decimal: str | None, unit: str = "") -> Numbers:
    """The column's own cells settle the decimal mark if they can, and `decimal` otherwise.

    A cell may end in the `unit`.
    """
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        none = np.zeros(len(values), bool)
        return Numbers(values, values == np.inf, none, values == -np.inf, none, none)
    codes, cells = _distinct(column)
    is_varied = len(cells) > _MANY_WORDS and not unit
    if is_varied and all(is_word(as_text(cell)) for cell in cells[:_MANY_WORDS]):
        is_filled, none = ~are_empty(column), np.zeros(len(column), bool)
        return Numbers(np.full(len(column), np.nan), is_filled, none, none, none, none)
    if unit:
        cells = [re.sub(rf"(?i)(?<=\d)\s*{re.escape(unit)}$", "", as_text(cell)) for cell in cells]
    return Numbers(*(each[codes] for each in _parsed(cells, decimal)))


def _parsed(cells: list[Any], decimal: str | None) -> Numbers:
    """Each cell is a number, or else beyond a limit, or else wrong."""
    has_comma = np.array([isinstance(cell, str) and "," in cell for cell in cells])
    if has_comma.any() or decimal == ",":
        decimal = decimal_mark(cell for cell in cells[:2000] if isinstance(cell, str)) or decimal
    read = [_value(cell, decimal or ".") for cell in cells]
    below, above = np.zeros((2, len(cells)), bool)
    for side, pattern in ((below, _BELOW), (above, _ABOVE)):
        for place in [place for place, value in enumerate(read) if value is None]:
            read[place] = _limit(as_text(cells[place]), decimal or ".", pattern)
            side[place] = read[place] is not None
    values = np.array(read, dtype=np.float64)
    wrong = np.array([value is None for value in read]) | (values == np.inf)
    unsure = has_comma & ~wrong & (decimal is None)
    undetermined = np.isnan(values)
    for place in np.flatnonzero(undetermined).tolist():
        undetermined[place] = " ".join(as_text(cells[place]).lower().split()) in UNDETERMINED
    return Numbers(values, wrong, unsure, below | (values == -np.inf), above, undetermined)


def _value(cell: Any, decimal: str) -> float | None:
    if isinstance(cell, str):
        return float(cell) if decimal == "." and _PLAIN.fullmatch(cell) else number(cell, decimal)
    if not as_text(cell):
        return math.nan
    if isinstance(cell, date | time | timedelta | complex):
        return None
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return None


def _limit(text: str, decimal: str, side: re.Pattern[str]) -> float | None:
    """The limit that a cell says its value is beyond, as `Numbers` has it, or else None."""
    if len(text) > _LONGEST_NUMBER:
        return None
    text = " ".join(text.lower().replace("\u2212", "-").split())
    if text in _LOG_OF_ZERO:
        return -math.inf
    if (match := side.fullmatch(text)) is None:
        return None
    stated = match["bare"] or match["limit"]
    return number(stated, decimal) if stated else math.nan


def is_absent(text: str) -> bool:
    """Whether a cell stands in for a number: as a gap, or as a value beyond a limit."""
    limits = (_limit(text, mark, side) for side in (_BELOW, _ABOVE) for mark in ".,")
    return text.lower() in MISSING or any(limit is not None for limit in limits)


def is_word(text: str) -> bool:
    """Whether a cell could not stand in a column of numbers."""
    return not (is_number(text) or is_absent(text))


def units_in(cells: Iterable[str]) -> Counter[str]:
    """How many of the cells end in each unit, as "9.1 kg" does."""
    matches = filter(None, map(_WITH_UNIT.fullmatch, cells))
    return Counter(match[2] for match in matches if is_number(match[1]))


# --- Dates ---


def is_date(cell: object) -> bool:
    """Whether a cell holds a date or a time of day, in any spelling."""
    if isinstance(cell, str):
        return bool(_DATE.fullmatch(cell.strip()) or _CLOCK.fullmatch(cell.strip()))
    return isinstance(cell, date | time | timedelta)


def says_when(cell: object) -> bool:
    """Like `is_date`, but a month, a week or a day without its year will do."""
    return is_date(cell) or bool(isinstance(cell, str) and _ROUGH_DATE.fullmatch(cell.strip()))


def seconds(cells: Any, *, may_guess_order: bool = False) -> Floats:
    """Dates or times of day, as seconds since the earliest. NaN where a cell is neither.

    03/04/2031 could be in March or in April, so the year must come first. With `may_guess_order`,
    the order that reads the most cells is taken instead.
    """
    # A fraction of a second may follow a decimal comma.
    column = pd.Series(cells, dtype=object).str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    ways: list[Any]
    with warnings.catch_warnings(action="ignore"):  # pandas says which format it inferred
        if _CLOCK.fullmatch(as_text(column.iloc[0])):
            ways = [pd.to_timedelta(column, errors="coerce")]
        elif may_guess_order:
            ways = [pd.to_datetime(column, "coerce", first, utc=True) for first in (False, True)]
        else:
            ways = [pd.to_datetime(column, "coerce", format="ISO8601", utc=True)]
    # Where both orders read every cell, 01/03 is more likely followed by a day than by a month.
    times = min(ways, key=lambda way: (-way.count(), way.max() - way.min()))
    if not times.count():
        return np.full(len(column), np.nan)
    return np.asarray((times - times.min()).dt.total_seconds(), np.float64)


# --- Spellings of one category, and their order ---


def respellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each text that is another's in a different letter case or form, the commonest spelling.

    So Yes and YES become yes, wild_type becomes wild-type, and 1.0 becomes 1.
    """
    commonest: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], len(text), text)):
        commonest.setdefault(spelling_key(text), text)
    return {text: usual for text in counts if (usual := commonest[spelling_key(text)]) != text}


def spelling_key(text: str) -> str:
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"(?<=\d)[.,]0{1,2}$|(?<=\w)\.$|(?<=[a-z]{3})[-_ ](?=[a-z]{3})", "", words)


def case_could_matter(text: str) -> bool:
    """As in the genotypes Aa and AA, or the letters a and A. People type words in any case."""
    if text.casefold() in ("no", "ok", "ja", "si") or not any(map(str.isalpha, text)):
        return False
    return len(text) <= 2 or re.fullmatch(r"(?i)(([a-z])\2)+", text) is not None


def in_order(texts: Any) -> tuple[Indices, list[str]]:
    """Each text's place among the distinct ones, and those, with S2 before S10.

    They are sorted so that the order of the table's rows cannot change the result.
    """

    def key(text: str) -> list[Any]:
        parts = re.split(r"(\d+(?:\.\d+)?)", text)
        return [(float(part), part) if number % 2 else part for number, part in enumerate(parts)]

    codes, distinct = pd.factorize(texts)
    ordered = sorted(distinct, key=key)
    return pd.Index(ordered).get_indexer(distinct)[codes], ordered
