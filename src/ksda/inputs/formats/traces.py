"""What the readers of spectra and recordings share: units, checks, and the sheet that they give."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import Sheet

# One spelling for each unit of an axis, with the ways in which files write it.
_UNITS = {
    "cm-1": r"cm ?(\^|\*\*)?[({]?[-\u2212\u207b][1\u00b9]|/ ?cm|wave ?numbers?|raman ?shift",
    "nm": r"nm|nanomet(er|re)s?",
    "um": r"[u\u00b5\u03bc]m|micro(met(er|re)|n)s?",
    "ppm": r"ppm",
    "m/z": r"m/z",
    "eV": r"ev|electron ?volts?",
    "Hz": r"hz|hertz",
    "ms": r"ms|msecs?|milli(s|seconds?)",
    "s": r"secs?|seconds?|(?<=[(\[_/ ])s(?=[)\]]|$)",
    "min": r"mins?|minutes?",
}
_QUANTITIES = {
    "absorbance": r"absorbance|abs|^a$",
    "transmittance": r"transmi(ttance|ssion)|% ?t|t ?[(\[]?%|^t$",
    "reflectance": r"reflect(ance|ion)|% ?r|r ?[(\[]?%|^r$",
}


def _only_one_named(text: str, table: dict[str, str]) -> str:
    found = [
        name
        for name, spellings in table.items()
        if re.search(rf"(?<![a-z])({spellings})(?![a-z])", text.lower())
    ]
    return found[0] if len(found) == 1 else ""


def unit_in(text: str) -> str:
    """The unit that a label such as "Raman shift (1/cm)" states, or "" if that is unclear."""
    return _only_one_named(text, _UNITS)


def quantity_in(text: str) -> str:
    return _only_one_named(text, _QUANTITIES)


def spectrum(path: Path, axis: Any, values: Any, axis_label: str, value_label: str) -> Trace:
    """A checked spectrum. The labels are the file's own words for its two axes."""
    axis, values = np.asarray(axis, np.float64), np.asarray(values, np.float64)
    if axis.ndim != 1 or axis.shape != values.shape:
        raise InputError(
            f"{path} should hold {axis.size:,} readings, but {values.size:,} could be read. "
            "It may be cut short."
        )
    if not np.isfinite(axis).all() or np.isinf(values).any():
        raise InputError(f"{path} has a gap in its axis, or an infinite value.")
    steps = np.diff(axis)
    if not steps.any() or np.isnan(values).all():
        raise InputError(f"{path} holds no spectrum.")
    if len(turns := np.flatnonzero(steps * steps[steps != 0][0] < 0)):
        raise InputError(
            f"{path}: the axis turns back at {axis[turns[0]]:g}. Save one spectrum in each file, "
            "in the order of its axis."
        )
    if not steps.all():  # an axis that was rounded repeats some positions
        means = pd.Series(values).groupby(axis, sort=False).mean()
        axis, values = means.index.to_numpy(), means.to_numpy()
    unit, quantity = unit_in(axis_label), quantity_in(value_label)
    return Trace(values[np.newaxis], "spectrum", axis, unit, quantity=quantity)


def sheet_of_traces(path: Path, traces: Sequence[Trace]) -> Sheet:
    """It has no columns, until `with_extras` adds those that describe the samples."""
    rows = pd.DataFrame(index=pd.RangeIndex(1, len(traces) + 1))
    return Sheet(path, [], False, lambda *_: iter([rows]), may_hold_ids=False, samples=traces)


def recording(channels: list[str], where: str, like: Trace | None) -> Trace:
    """From each channel's readings with commas between them. Gaps at the end are only padding."""
    try:
        rows = [np.array(text.replace("?", "nan").split(","), float) for text in channels]
    except ValueError as error:
        raise InputError(f"{where}: {str(error)[:80]}.") from None
    if like is not None and len(rows) != len(like.values):
        raise InputError(f"{where}: found {len(rows)} channel(s), but expected {len(like.values)}.")
    values = np.full((len(rows), max(map(len, rows), default=0)), np.nan)
    for padded, row in zip(values, rows, strict=True):
        padded[: len(row)] = row
    if np.isinf(values).any() or not len(filled := np.flatnonzero(~np.isnan(values).all(axis=0))):
        raise InputError(f"{where}: the recording is empty, or has an infinite value.")
    return Trace(values[:, : filled[-1] + 1], name=where)
