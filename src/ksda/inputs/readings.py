"""What the columns' names say about a curve or an image: where it lies, and along what axis."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda.core.representations.base import Block

_LEAST_RUN = 4
_STEPS_IN_A_CUT = 5
# A lipid's name, such as PC 34:1, ends in two counts that are no place along any axis.
_CHAIN = re.compile(r"[A-Za-z]\D{0,4}\d\d?:\d(?!\d)")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_NUMBERED = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+)?)(\D*(?:-1)?)")


def readings_among(names: Sequence[str], least_share: float = 0.25) -> range:
    """The columns that could be the readings of a curve or an image.

    Readings are numbered, so their names share their letters: nm1100, nm1102 and so on. A curve of
    several channels has several such families, of about one size. A family with under
    `least_share` of the largest one's columns, such as PC1 to PC4, stands beside the readings. So
    does a column with a name of its own.
    """
    stems = list(map(_family, names))
    sizes = Counter(stems)
    least = max(max(sizes.values(), default=0) * least_share, _LEAST_RUN)
    places = [place for place, stem in enumerate(stems) if sizes[stem] >= least]
    return range(places[0], places[-1] + 1) if places else range(0)


def _family(name: str) -> str:
    if len(name) <= 2 and name.isalpha():  # a spreadsheet's A to Z, AA and so on
        return "A"
    return name if ":" in name and _CHAIN.search(name) else _NOT_LETTERS.sub("", name)


def axis_of(names: Sequence[str]) -> tuple[Floats | None, str]:
    """The wavelengths or times in names such as 1650, nm_1650 or 1650 cm-1, and their unit."""
    found = [match.groups() for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(found) < len(names) or len({(before, after) for before, _, after in found}) != 1:
        return None, ""
    before, _, after = found[0]
    places = np.array([float(number.replace(",", ".")) for _, number, _ in found])
    places = np.abs(places) if before else places  # in band-12 the dash is no sign
    if abs(np.sign(np.diff(places)).sum()) < len(places) - 1:
        return None, ""
    return places, f"{before} {after}".strip(" _.-()[]")


def cut_out_before(axis: Floats) -> Indices:
    """The first reading after each region that was cut out of an axis, such as a water band."""
    steps = pd.Series(np.abs(np.diff(axis)))
    usual = steps.rolling(7, center=True, min_periods=1).median()  # the spacing may drift
    return np.flatnonzero(steps > _STEPS_IN_A_CUT * usual) + 1


def channel_names(block: Block) -> list[str]:
    return list(block.channels) or [
        f"channel {n + 1}" for n in range(block.size // block.shape[-1])
    ]


def time_name(time: float, unit: str) -> str:
    """Such as "0.25 s", or "reading 12" if the unit is only a word for the axis."""
    number = np.format_float_positional(time, 6, fractional=False, trim="-")
    return f"{unit} {number}" if unit in ("reading", "time") else f"{number} {unit}"
