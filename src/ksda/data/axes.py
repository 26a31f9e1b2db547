"""The readings of a curve or an image: which columns they are, and where each lies on its axis.

The columns' names settle both, unless the user has declared a structure. Whether the readings
really form a curve or an image is left to the fit, in auto/structure.py.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Shape
from ksda._utils.guards import InputError
from ksda.auto import policy
from ksda.auto.structure import suits
from ksda.core.representations.base import Block

UNITS = {"cm-1", "nm", "um", "eV", "ppm"}  # anything else around a number is just a name
_LEAST_RUN = 4
_STEPS_IN_A_CUT = 5
_FEWEST_EVEN = 16
# A lipid's name, such as PC 34:1, ends in two counts that are no place along any axis.
_CHAIN = re.compile(r"[A-Za-z]\D{0,4}\d\d?:\d(?!\d)")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_NUMBERED = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+)?)(\D*(?:-1)?)")


# --- Which columns are the readings ---


def likely_readings(names: Sequence[str], marked_unit: str | None, *, has_names: bool) -> Block:
    """Among numeric columns. Those named by evenly spaced wavelengths are a curve, however noisy.

    `ksda.read` marks its spectra with their unit, since their axis may be uneven. Without
    `has_names`, the `names` are the numbers that label a frame's columns.
    """
    is_marked = marked_unit is not None
    places = readings_among(names) if has_names else range(len(names))
    if is_marked and not places:
        places = range(len(names))
    flat = Block("auto", places.start, (len(places),))
    found = with_axis(flat, names)
    if found.axis is None or (only_counts(found.axis) and not is_marked):
        return flat
    if is_marked or (found.unit in (*UNITS, "") and _is_evenly_spaced(found.axis)):
        structure = "curve" if suits(found.shape, "curve") else "auto"
        return replace(found, structure=structure, unit=marked_unit or found.unit)
    return flat if has_names else found  # the labels may be uneven places, such as those of peaks


def declared_readings(
    own: Block, names: Sequence[str], n_numeric: int, structure: str, shape: Shape | None
) -> Block:
    """With the `structure` and the `shape` that the user gave, in place of a block's `own`."""
    is_flat = len(own.shape) == 1
    suits_as_it_is = (own.axis is not None or not is_flat) and suits(own.shape, structure)
    if shape is None and (suits_as_it_is or (is_flat and structure in ("auto", "table"))):
        return own if structure == "auto" else replace(own, structure=structure)
    size = None if shape is None else math.prod(shape)
    places = readings_among(names) if size != n_numeric else range(0)
    if size not in (None, n_numeric, len(places)):  # then the small families must count too
        places = readings_among(names, least_share=0)
    places = places or range(n_numeric)
    if shape is None and structure != "curve":
        return Block(structure, places.start, (len(places),))
    shape = shape or (len(places),)
    if math.prod(shape) != len(places):
        raise InputError(
            f"sample_shape={shape} makes {math.prod(shape):,} columns, but X has {len(places):,} "
            "that could be its readings.",
            sample_shape=[],
        )
    if not suits(shape, structure):
        raise InputError(
            f"sample_shape={shape} does not suit structure={structure!r}. A curve is (length,) or "
            f"(channels, length), with at least {policy.LEAST_READINGS} readings. An image is "
            "(height, width) or (height, width, colours), with up to four colours.",
            sample_shape=[],
            structure=[],
        )
    is_curve = structure == "auto" and len(shape) == 1
    return Block("curve" if is_curve else structure, places.start, shape)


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


# --- Axes ---


def with_axis(readings: Block, names: Sequence[str] | None) -> Block:
    """With any axis that the features' names give, unless it has one already."""
    if readings.axis is not None or len(readings.shape) > 1 or readings.size < 2 or not names:
        return readings
    axis, unit = axis_of(names[readings.columns])
    return replace(readings, axis=axis, unit=unit)


def axis_of(names: Sequence[str]) -> tuple[Floats | None, str]:
    """The wavelengths or times in names such as 1650, nm_1650 or 1650 cm-1, and their unit."""
    matches = takewhile(bool, map(_NUMBERED.fullmatch, names))  # the first other name settles it
    found = [match.groups() for match in matches if match]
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
    # The spacing may drift, so each step is compared with those around it.
    usual = pd.Series(steps).rolling(7, center=True, min_periods=1).median()
    return np.flatnonzero(steps > _STEPS_IN_A_CUT * usual) + 1


def channel_names(block: Block) -> list[str]:
    count = block.size // block.shape[-1]
    return list(block.channels) or [f"channel {number + 1}" for number in range(count)]


def times_of(block: Block) -> NDArray[Any]:
    """Where the readings of one channel lie. Without an axis they are counted from 1."""
    return 1 + np.arange(block.shape[-1]) if block.axis is None else block.axis


def time_name(time: float, unit: str) -> str:
    """Such as "0.25 s", or "reading 12" if the unit is only a word for the axis."""
    number = np.format_float_positional(time, 6, fractional=False, trim="-")
    return f"{unit} {number}" if unit in ("reading", "time") else f"{number} {unit}"


def moved(name: object, rows: Floats, axis: Floats, wanted: Floats) -> Floats:
    """The rows interpolated from their axis onto a model's. A value beside a gap is a gap too."""
    if np.array_equal(axis, wanted):
        return rows
    if len(lacking := wanted[~is_covered(wanted, axis)]):
        raise InputError(
            f"{name} does not cover the model's axis, which runs from {span(wanted)}. Its own runs "
            f"from {span(axis)}, and lacks {len(lacking):,} of the model's readings, the first at "
            f"{lacking[0]:g}. Measure the whole range, or fit the model on the shorter one."
        )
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


def check_unit(name: object, unit: str, wanted: str, whose: str) -> None:
    if {unit, wanted} <= UNITS and unit != wanted:
        raise InputError(f"{name} has its axis in {unit}, but {whose} in {wanted}. Convert it.")


def names_of(axis: Floats) -> list[str]:
    return [np.format_float_positional(x, 12, fractional=False, trim="-") for x in axis]


def span(axis: Floats) -> str:
    return f"{axis.min():g} to {axis.max():g}"


def _is_evenly_spaced(axis: Floats) -> bool:
    """As an instrument's readings are, and a list of peaks or of numbered genes is not."""
    steps = np.abs(np.diff(axis))
    is_usual = np.abs(steps / np.median(steps) - 1) < 0.3
    return len(axis) >= _FEWEST_EVEN and bool(is_usual.mean() > 0.9)


def counts_up(axis: Floats) -> bool:
    """Whether it rises from about 0 or 1, as a counter or a stopwatch does."""
    return bool(axis[0] < axis[-1] and 0 <= axis[0] <= max(1, axis[1] - axis[0]))


def only_counts(axis: Floats) -> bool:
    """Names such as V1, V2 and V3 count their columns, and say nothing of where each lies."""
    return axis[0] in (0, 1) and bool((np.diff(axis) == 1).all())


def readings_named_alike(names: Iterable[str], unit: str) -> list[str]:
    """The names that hold a number, with the same text around it as most of them.

    That text must suit the `unit`: gene1 and gene2 are no readings of a model of nm400 and nm402.
    """
    by_text: dict[str, list[str]] = {}
    for name in names:
        axis, text = axis_of([name])
        if axis is not None:
            by_text.setdefault(text, []).append(name)
    text = max(sorted(by_text), key=lambda text: len(by_text[text]), default="")
    is_other_name = text and unit and text.lower() != unit.lower() and not {text, unit} <= UNITS
    return [] if is_other_name else by_text.get(text, [])
