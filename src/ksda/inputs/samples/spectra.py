"""Putting spectra on one axis: the one that the training spectra share, or a fitted model's."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError
from ksda.inputs.readings import cut_out_before
from ksda.inputs.samples.trace import Trace

_LEAST_SHARED = 0.5  # of a usual spectrum's readings. With less, some file does not belong.
UNITS = {"cm-1", "nm", "um", "eV", "ppm"}  # anything else around a number is just a name


def common_axis(spectra: Sequence[Trace], notes: list[str]) -> tuple[Floats, str]:
    """The commonest axis, without the readings that some spectrum does not cover; and its unit."""
    axes = {axis_key(each): each for each in reversed(spectra)}
    counts = Counter(map(axis_key, spectra))
    usual = axes[max(counts, key=lambda key: (counts[key], len(key), key))]
    unit = next((each.unit for each in spectra if each.unit), "")
    for each in spectra:
        check_unit(each.name, each.unit, unit, "other spectra are")
    axis = _axis(usual)
    covered = {each: is_covered(axis, _axis(each)) for each in axes.values()}
    shared = np.all(list(covered.values()), axis=0)
    shortest = min(covered, key=lambda each: covered[each].sum())
    if shared.mean() < _LEAST_SHARED:
        raise InputError(
            f"{shortest.name} runs from {span(_axis(shortest))}, but {usual.name} from "
            f"{span(axis)}. The spectra share too little of their axes. Remove the odd ones."
        )
    if len(axes) > 1:
        note = f"interpolated the spectra of {len(axes)} axes onto one, from {span(axis[shared])}"
        lost = f"; {np.sum(~shared)} readings are left out, as {shortest.name} lacks some"
        notes.append(note + lost * (not shared.all()))
    return axis[shared], unit


def on_axis(spectra: Iterable[Trace], axis: Floats, unit: str) -> Floats:
    """Spectra × the readings of the axis. A spectrum that does not cover it is refused."""
    rows = []
    for each in spectra:
        check_unit(each.name, each.unit, unit, "the model's axis is")
        check_coverage(each.name, _axis(each), axis)
        rows.append(interpolated(each.values, _axis(each), axis))
    return np.vstack(rows)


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


def axis_labels(spectra: Sequence[Trace]) -> list[str]:
    """A name for each spectrum's axis. Spectra on one axis tend to come from one day's settings."""
    numbers = {key: n for n, key in enumerate(dict.fromkeys(map(axis_key, spectra)), start=1)}
    return [f"axis {numbers[axis_key(each)]}: {span(_axis(each))}" for each in spectra]


def axis_key(spectrum: Trace) -> bytes:
    return np.sort(_axis(spectrum)).astype(np.float32).tobytes()


def names_of(axis: Floats) -> list[str]:
    return [np.format_float_positional(x, 12, fractional=False, trim="-") for x in axis]


def span(axis: Floats) -> str:
    return f"{axis.min():g} to {axis.max():g}"


def _axis(spectrum: Trace) -> Floats:
    assert spectrum.axis is not None
    return spectrum.axis
