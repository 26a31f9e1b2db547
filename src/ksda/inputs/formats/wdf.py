"""Renishaw's WiRE files: one Raman spectrum, a series or a map."""

import os
import struct
from contextlib import closing
from pathlib import Path

from ksda.inputs.formats.traces import spectrum
from ksda.inputs.guards import parsing, require
from ksda.inputs.samples.trace import Trace

_BLOCK = struct.Struct("<8xQ")  # each block begins with its name, a number and its size


def read_wdf(path: Path) -> list[Trace]:
    library = require("renishawWiRE", "instruments")
    with parsing(path, "a WDF file"):
        _check_blocks(path)
        with closing(library.WDFReader(os.fspath(path))) as file:
            rows = file.spectra.reshape(file.count, file.point_per_spectrum)
            return [spectrum(path, file.xdata, row, str(file.xlist_unit), "") for row in rows]


def _check_blocks(path: Path) -> None:
    """The library would never return from a block whose size is zero."""
    start, end = 0, path.stat().st_size
    with path.open("rb") as file:
        while start + _BLOCK.size <= end:
            file.seek(start)
            (size,) = _BLOCK.unpack(file.read(_BLOCK.size))
            if size < _BLOCK.size:
                raise ValueError("it is damaged")
            start += size
