"""The axes of curves: finding one in the columns' names, and moving spectra from one to another."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda._utils.guards import InputError
from ksda.core.representations.base import Block

UNITS = {"cm-1", "nm", "um", "eV", "ppm"}  # anything else around a number is just a name
_LEAST_RUN = 4
_STEPS_IN_A_CUT = 5
_FEWEST_EVEN = 16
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
    steps = np.abs(np.diff(axis))
    if len(steps) and steps.max() <= _STEPS_IN_A_CUT * steps.min():  # a shortcut for most axes
        return np.zeros(0, np.intp)
    usual = (
        pd.Series(steps).rolling(7, center=True, min_periods=1).median()
    )  # the spacing may drift
    return np.flatnonzero(steps > _STEPS_IN_A_CUT * usual) + 1


def channel_names(block: Block) -> list[str]:
    return list(block.channels) or [
        f"channel {n + 1}" for n in range(block.size // block.shape[-1])
    ]


def time_name(time: float, unit: str) -> str:
    """Such as "0.25 s", or "reading 12" if the unit is only a word for the axis."""
    number = np.format_float_positional(time, 6, fractional=False, trim="-")
    return f"{unit} {number}" if unit in ("reading", "time") else f"{number} {unit}"


def interpolated(rows: Floats, axis: Floats, wanted: Floats) -> Floats:
    """Linear interpolation of each row. A value is a gap if it would come from one."""
    order = np.argsort(axis)
    places = np.interp(wanted, axis[order], np.arange(len(axis)))
    # Axes are rounded when they are written. A reading that is all but hit is taken as it is.
    places = np.where(np.abs(places - places.round()) < 0.01, places.round(), places)
    below, above = (order[each.astype(np.intp)] for each in (np.floor(places), np.ceil(places)))
    return np.asarray(rows[:, below] + (places % 1) * (rows[:, above] - rows[:, below]))


def is_covered(wanted: Floats, axis: Floats) -> np.ndarray:
    """Whether each wanted place lies within a step of the axis, and in no region cut out of it."""
    axis = np.sort(axis)
    steps = np.diff(axis) if len(axis) > 1 else np.zeros(1)
    covered = (wanted >= axis[0] - steps[0]) & (wanted <= axis[-1] + steps[-1])
    for after in cut_out_before(axis):
        margin = np.median(steps)
        covered &= (wanted <= axis[after - 1] + margin) | (wanted >= axis[after] - margin)
    return np.asarray(covered)


def check_coverage(name: object, axis: Floats, wanted: Floats) -> None:
    if len(lacking := wanted[~is_covered(wanted, axis)]):
        raise InputError(
            f"{name} does not cover the model's axis, which runs from {span(wanted)}. Its own runs "
            f"from {span(axis)}, and lacks {len(lacking):,} of the model's readings, the first at "
            f"{lacking[0]:g}. Measure the whole range, or fit the model on the shorter one."
        )


def check_unit(name: object, unit: str, wanted: str, whose: str) -> None:
    if {unit, wanted} <= UNITS and unit != wanted:
        raise InputError(f"{name} has its axis in {unit}, but {whose} in {wanted}. Convert it.")


def names_of(axis: Floats) -> list[str]:
    return [np.format_float_positional(x, 12, fractional=False, trim="-") for x in axis]


def span(axis: Floats) -> str:
    return f"{axis.min():g} to {axis.max():g}"


def is_evenly_spaced(axis: Floats) -> bool:
    """As an instrument's readings are, and a list of peaks or of numbered genes is not."""
    steps = np.abs(np.diff(axis))
    return len(axis) >= _FEWEST_EVEN and bool(
        np.mean(np.abs(steps / np.median(steps) - 1) < 0.3) > 0.9
    )


def only_counts(axis: Floats) -> bool:
    """Names such as V1, V2 and V3 count their columns, and say nothing of where each lies."""
    return axis[0] in (0, 1) and bool((np.diff(axis) == 1).all())


def readings_named_alike(names: Iterable[str], unit: str) -> set[str]:
    """The names that hold a number, with the same text around it as most of them.

    That text must suit the `unit`: gene1 and gene2 are no readings of a model of nm400 and nm402.
    """
    by_text: dict[str, set[str]] = {}
    for name in sorted(names):
        axis, text = axis_of([name])
        if axis is not None:
            by_text.setdefault(text, set()).add(name)
    text = max(by_text, key=lambda text: len(by_text[text]), default="")
    is_other_name = text and unit and text.lower() != unit.lower() and not {text, unit} <= UNITS
    return set() if is_other_name else by_text.get(text, set())
