"""What the readers of spectra share: units, checks, and the axis that a set of spectra lies on."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError
from ksda.data.axes import check_unit, is_covered, names_of, span
from ksda.data.names import QUANTITY_SPELLINGS, UNIT_SPELLINGS, Name
from ksda.data.notes import Note
from ksda.data.samples import Trace, on_axis

SECONDS = {"s": 1.0, "ms": 1e-3, "min": 60.0}
CLOCK = 1e8  # more than this is a count of seconds since 1970, and no spectrum's axis
_LEAST_SHARED = 0.5  # of a usual spectrum's readings. With less, some file does not belong.
# So few spectra may not cost all the others so many of their readings.
_FEW_SPECTRA, _MANY_READINGS = 0.1, 0.05


@lru_cache
def unit_in(label: str) -> str:
    """The unit that a label such as "Raman shift (1/cm)" states, or "" if that is unclear."""
    return _only_one_in(label, UNIT_SPELLINGS)


@lru_cache
def quantity_in(label: str) -> str:
    return _only_one_in(label, QUANTITY_SPELLINGS)


def _only_one_in(label: str, spellings: dict[str, str]) -> str:
    found = [
        name
        for name, pattern in spellings.items()
        if re.search(rf"(?<![a-z])({pattern})(?![a-z])", label.lower())
    ]
    return found[0] if len(found) == 1 else ""


@lru_cache
def kind_of_name(label: str) -> str | None:
    """Whether a column of this name would be the axis of a "spectrum" or of a "recording"."""
    unit = unit_in(label)
    if unit in SECONDS or Name.CLOCK.fits(label):
        return "recording"
    if unit or Name.SPECTRAL.fits(label):
        return "spectrum"
    return "recording" if Name.TIME.fits(label) else None


def kind_of_axis(label: str, axes: Sequence[Floats]) -> str:
    """The one rule for "spectrum" against "recording", given each sample's positions.

    The axis's name decides if it can. Otherwise spectra run over a range that they share, whereas
    a recording counts up from 0 or 1, or starts wherever its clock stood.
    """
    if kind := kind_of_name(label):
        return kind
    lowest, highest = np.array([(axis.min(), axis.max()) for axis in axes]).T
    middle = np.median(lowest + highest) / 2
    is_shared = (lowest <= middle) & (middle <= highest) & (lowest < CLOCK)
    are_spectra = is_shared & ~np.array([counts_up(axis) for axis in axes])
    return "spectrum" if are_spectra.mean() > 0.5 else "recording"


def counts_up(axis: Floats) -> bool:
    return bool(axis[0] < axis[-1] and 0 <= axis[0] <= max(1, axis[1] - axis[0]))


def spectrum(path: Path, axis: Any, values: Any, unit: str, quantity: str) -> Trace:
    """A spectrum, once it is checked. Readings at a repeated position are averaged."""
    axis, values = np.asarray(axis, np.float64), np.asarray(values, np.float64)
    if axis.ndim != 1 or axis.shape != values.shape:
        raise InputError(
            f"{path} should hold {axis.size:,} readings, but {values.size:,} could be read. "
            "It may be cut short."
        )
    if not np.isfinite(axis).all() or np.isinf(values).any():
        raise InputError(f"{path} has a gap in its axis, or an infinite value.")
    steps = axis[1:] - axis[:-1]
    if not steps.any() or np.isnan(values).all():
        raise InputError(f"{path} holds no spectrum.")
    if steps.min() < 0 < steps.max():
        turn = np.argmax(steps * steps[steps != 0][0] < 0)
        raise InputError(
            f"{path}: the axis turns back at {axis[turn]:g}. Save one spectrum in each file, in "
            "the order of its axis."
        )
    if not steps.all():
        means = pd.Series(values).groupby(axis, sort=False).mean()
        axis, values = means.index.to_numpy(), means.to_numpy()
    return Trace(values[np.newaxis], "spectrum", axis, unit, quantity=quantity)


def on_common_axis(spectra: Sequence[Trace], notes: list[Note]) -> pd.DataFrame:
    """The spectra on their commonest axis, without the readings that some of them do not cover."""
    unit = next((each.unit for each in spectra if each.unit), "")
    for each in spectra:
        check_unit(each.name, each.unit, unit, "other spectra are")
    keys = list(map(_axis_key, spectra))
    counts = Counter(keys)
    examples = {key: spectra[keys.index(key)] for key in counts}
    usual = examples[max(counts, key=lambda key: (counts[key], len(key), key))]
    axis = _axis(usual)
    if len(counts) > 1:
        axis = _shared_part(usual, list(examples.values()), list(counts.values()))
        notes.append(Note("common axis", len(counts), value=span(axis)))
    if n_lost := len(_axis(usual)) - len(axis):
        notes.append(Note("lost readings", n_lost))
    frame = pd.DataFrame(on_axis(spectra, axis, unit), columns=names_of(axis), copy=False)
    frame.attrs["axis_unit"] = unit
    return frame


def _shared_part(usual: Trace, examples: list[Trace], counts: list[int]) -> Floats:
    """The part of the usual axis that all cover. Each example's axis is that of so many spectra."""
    axis = _axis(usual)
    lacks = ~np.array([is_covered(axis, _axis(each)) for each in examples])
    n_lacking = np.dot(counts, lacks)
    is_lost_to_few = (n_lacking > 0) & (n_lacking <= max(_FEW_SPECTRA * sum(counts), 1))
    if np.mean(n_lacking == 0) < _LEAST_SHARED or is_lost_to_few.mean() > _MANY_READINGS:
        odd = examples[lacks.sum(axis=1).argmax()]
        raise InputError(
            f"{odd.name} runs from {span(_axis(odd))}, but {usual.name} from {span(axis)}. All "
            f"spectra would lose {np.count_nonzero(n_lacking):,} of their {len(axis):,} readings. "
            "Remove the odd ones, which may be cut short, or save all over one range."
        )
    return np.asarray(axis[n_lacking == 0])


def axis_labels(spectra: Sequence[Trace]) -> list[str]:
    """A name for each spectrum's axis. Spectra on one axis tend to come from one day's settings."""
    keys, labels = list(map(_axis_key, spectra)), dict[bytes, str]()
    for key, each in zip(keys, spectra, strict=True):
        if key not in labels:
            labels[key] = f"axis {len(labels) + 1}: {span(_axis(each))}"
    return [labels[key] for key in keys]


def _axis_key(each: Trace) -> bytes:
    """It is the same for an axis that runs the other way, or that was written with more digits."""
    axis = _axis(each)
    return (axis if axis[0] < axis[-1] else axis[::-1]).astype(np.float32).tobytes()


def _axis(each: Trace) -> Floats:
    assert each.axis is not None
    return each.axis
