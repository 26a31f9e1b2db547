"""Bruker's OPUS files, whose suffix counts the measurements: .0, .1 and so on."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ksda.inputs.formats.traces import spectrum
from ksda.inputs.guards import parsing, require
from ksda.inputs.samples.trace import Trace

# A file also holds the steps that led to its result. The first of these that it has is read.
_RESULTS = {
    "a": "absorbance",
    "atr": "ATR units",
    "t": "transmittance",
    "r": "reflectance",
    "km": "Kubelka-Munk units",
    "logr": "log reflectance",
    **dict.fromkeys(("ra", "e", "pas"), ""),
    "sm": "single-channel intensity",
}
_UNITS = {"WN": "cm-1", "MI": "um"}


def is_opus(path: Path) -> bool:
    """Other files have a number for a suffix too, so the first bytes decide."""
    if not path.suffix[1:].isdecimal():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\n\n\xfe\xfe"


def read_opus(path: Path) -> list[Trace]:
    library = require("brukeropus", "instruments")
    with parsing(path, "an OPUS file"):
        # The library makes an axis of whatever length the file states.
        counts = re.findall(rb"(?s)NPT\x00\x00\x00\x02\x00(.{4})", content := path.read_bytes())
        if any(int.from_bytes(count, "little") > len(content) for count in counts):
            raise ValueError("it is damaged")
        file = library.read_opus(os.fspath(path))
        # The library passes over a damaged block. Another spectrum must not take its place.
        passed = [*file.unmatched_data_blocks, *file.parse_error_blocks]
        lost = [block.get_data_key() for block in passed if block.is_data()]
        key = next((key for key in _RESULTS if key in [*file.all_data_keys, *lost]), None)
        if key is None or key not in file.all_data_keys:
            raise ValueError("it is damaged, or holds only an interferogram")
        data = getattr(file, key)
        unit = _UNITS.get(data.params.dxu, "")
        traces = [spectrum(path, data.x, row, unit, "") for row in np.atleast_2d(data.y)]
    return [replace(trace, quantity=_RESULTS[key]) for trace in traces]
