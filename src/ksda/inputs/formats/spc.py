"""Galactic's SPC, which GRAMS and many instruments write."""

import logging
from pathlib import Path

import numpy as np

from ksda._utils.validation import InputError
from ksda.inputs.formats.traces import spectrum
from ksda.inputs.guards import parsing, require
from ksda.inputs.samples.trace import Trace

_VERSION = b"\x4b"  # the second byte, in every file written since 1996 on a little-endian machine
_LABELS = {
    "XWAVEN": "cm-1",
    "XRAMANS": "cm-1",
    "XUMETR": "um",
    "XNMETR": "nm",
    "XSECS": "seconds",
    "XMINUTS": "min",
    "XHERTZ": "Hz",
    "XMUNITS": "m/z",
    "XPPM": "ppm",
    "XEV": "eV",
    "YABSRB": "absorbance",
    "YTRANS": "transmittance",
    "YREFLEC": "reflectance",
}


def read_spc(path: Path) -> list[Trace]:
    library = require("spc_io", "instruments")
    logging.getLogger("spc_io").setLevel(logging.ERROR)  # it remarks on harmless padding
    with parsing(path, "SPC"), path.open("rb") as file:
        if file.read(2)[1:] != _VERSION:
            raise InputError(
                f"{path} is in the old SPC format, or in another of that name such as Shimadzu's. "
                "Export it as JCAMP-DX, or as two columns of text."
            )
        file.seek(0)
        raw = library.SpcRaw.from_bytes_io(file)
        header, traces = raw.main_header, []
        if header.ftflgs.TXYXYS and len(raw.subs) > 1:
            raise InputError(
                f"{path} holds {len(raw.subs)} lists of peaks, each on an axis of its own. "
                "Export a table of the aligned peaks."
            )
        labels = [_LABELS.get(str(code), "") for code in (header.fxtype, header.fytype)]
        for part in raw.subs:
            if not header.ftflgs.TMULTI:  # the format then puts the scale in the main header
                part.header.subexp = header.fexp
            if header.ftflgs.TXYXYS or header.ftflgs.TXVALS:
                axis = (part if header.ftflgs.TXYXYS else raw).xarray
            else:
                axis = np.linspace(header.ffirst, header.flast, header.fnpts)
            traces.append(spectrum(path, axis, part.yarray, *labels))
    return traces
