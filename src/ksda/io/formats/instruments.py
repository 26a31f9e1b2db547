"""The files of spectrometers and sound recorders. Each is a library's call, and a check of it.

A reader gives a file's traces. A new format is such a function, and a line in `READERS`.
"""

import logging
import os
import re
import struct
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats
from ksda._utils.guards import InputError, check_samples, parsing, require
from ksda.data.names import quantity_in, unit_in
from ksda.data.samples import Trace
from ksda.io.spectra import spectrum

Reader = Callable[[Path], list[Trace]]
_Block = dict[str, list[str]]  # a JCAMP-DX block's records, by their labels

_SPC_VERSION = 0x4B  # the second byte, in every file written since 1996 on a little-endian machine
_SPC_OWN_LABELS = slice(218, 248)
_SPC_CODES = {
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
    "YKMONK": "Kubelka-Munk",
}
# An OPUS file also holds the steps that led to its result. The first of these that it has is read.
_OPUS_RESULTS = {
    "a": "absorbance",
    "aria": "absorbance",  # as the spectrum calculator leaves it
    "atr": "ATR units",
    "t": "transmittance",
    "arit": "transmittance",
    "r": "reflectance",
    "km": "Kubelka-Munk units",
    "logr": "log reflectance",
    **dict.fromkeys(("ra", "e", "pas"), ""),
    "sm": "single-channel intensity",
}
_OPUS_UNITS = {"WN": "cm-1", "MI": "um"}
_WDF_BLOCK = struct.Struct("<8xQ")  # each block begins with its name, a number and its size
_UNKNOWN_LENGTH = 2**31 - 2**16  # a program that streams its output states at least this


def read_jcamp(path: Path) -> list[Trace]:
    library = require("nmrglue.fileio.jcampdx", "instruments")
    with parsing(path, "JCAMP-DX"):
        _check_tables(path)
        found, decoded = library.read(os.fspath(path))
        # The library decodes only an NMR spectrum unasked. Other blocks are listed by their type.
        blocks = [block for key in found if key.startswith("_datatype_") for block in found[key]]
        blocks = [block for block in blocks if "XYDATA" in block or "XYPOINTS" in block]
        traces = [_jcamp_spectrum(path, block, _jcamp_values(library, block)) for block in blocks]
        if decoded is not None and "NTUPLES" not in found:
            is_unscaled = "," in _text(found, "YFACTOR")  # it passes over a decimal comma
            factor = _number(found, "YFACTOR") if is_unscaled else 1
            traces.insert(0, _jcamp_spectrum(path, found, factor * decoded))
    if not traces:
        raise InputError(
            f"{path} holds no spectrum as XYDATA or XYPOINTS. Peak tables and NTUPLES are not "
            "read; export the spectrum as two columns of text."
        )
    return traces


def _check_tables(path: Path) -> None:
    """Refuse a JCAMP-DX file that is cut short, or too large once decoded, before it is decoded."""
    content = re.sub(r"\$\$.*", "", path.read_text(encoding="latin-1"))  # without comments
    if "##END" not in content.upper().rpartition("##XY")[2]:
        raise ValueError("it has no ##END line, and may be cut short")
    # A letter from S to Z begins a count of repeats, so a few characters can ask for billions.
    tables = "".join(re.findall(r"(?i)##(?:XY ?DATA|DATA ?TABLE).*([^#]*)", content))
    check_samples(path, 8 * sum(10 ** len(count) for count in re.findall(r"[S-Zs]\d*", tables)))


def _jcamp_values(library: Any, block: _Block) -> Floats:
    """The readings. Where the file gives each one's position too, those are a first row."""
    form, _, table = (block.get("XYDATA") or block["XYPOINTS"])[0].partition("\n")
    if "XY..XY" in form:
        # Such a spectrum is zero between its peaks, where interpolation would invent others.
        if _text(block, "DATATYPE").upper().startswith("MASS"):
            raise ValueError("it lists peaks, and is no curve. Export a table of the aligned peaks")
        pairs = np.array(re.split(r"[\s,;]+", table.strip(" ,;\n")), float).reshape(-1, 2)
        return np.transpose(pairs * [_number(block, "XFACTOR", 1), _number(block, "YFACTOR", 1)])
    if "?" in table or (values := library.getdataarray(block | {"YFACTOR": ["1"]})) is None:
        raise ValueError("its table has a gap, or a character that does not belong")
    return np.asarray(values * _number(block, "YFACTOR", 1))


def _jcamp_spectrum(path: Path, block: _Block, values: Floats) -> Trace:
    """A block's spectrum, once its readings agree with what its header states of them."""
    if values.shape[-1] != (count := _number(block, "NPOINTS")):
        raise ValueError(f"it states {count:.0f} points, but holds {values.shape[-1]}")
    if values.ndim == 2:
        axis, values = values
    else:
        axis = np.linspace(_number(block, "FIRSTX"), _number(block, "LASTX"), len(values))
    # The header's figures are rounded, and were taken before the readings were.
    slack = 0.01 * np.abs(values).max() + abs(_number(block, "YFACTOR", 0))
    if abs(values[0] - _number(block, "FIRSTY", values[0])) > slack:
        raise ValueError("its first reading is not the ##FIRSTY of its header")
    unit = unit_in(_text(block, "XUNITS"))
    if unit == "Hz" and ".OBSERVEFREQUENCY" in block:
        axis, unit = _chemical_shifts(block, axis), "ppm"
    return spectrum(path, axis, values, unit, quantity_in(_text(block, "YUNITS")))


def _chemical_shifts(block: _Block, hertz: Floats) -> Floats:
    """An NMR spectrum's axis in ppm.

    In hertz, a peak's place would depend on the magnet and on where the sweep began.
    """
    shifts = hertz / _number(block, ".OBSERVEFREQUENCY")
    # The reference ends with a reading's number, from 1, and the shift there.
    reference = re.search(r",\s*([1-9]\d*)\s*,\s*([-+.\dEe]+)", _text(block, ".SHIFTREFERENCE"))
    if reference:
        return np.asarray(shifts - shifts[int(reference[1]) - 1] + float(reference[2]))
    return np.asarray(shifts - shifts[0] + _number(block, "$OFFSET", shifts[0]))


def _text(block: _Block, label: str) -> str:
    return block.get(label, [""])[0].strip()


def _number(block: _Block, label: str, default: float | None = None) -> float:
    if label in block:
        return float(_text(block, label).replace(",", ".").replace(" ", ""))
    if default is None:
        raise ValueError(f"it has no ##{label}")
    return default


def read_spc(path: Path) -> list[Trace]:
    library = require("spc_io", "instruments")
    logging.getLogger("spc_io").setLevel(logging.ERROR)  # it remarks on harmless padding
    with parsing(path, "SPC"), path.open("rb") as file:
        start = file.read(_SPC_OWN_LABELS.stop)
        if start[1] != _SPC_VERSION:
            raise InputError(
                f"{path} is in the old SPC format, or in another of that name such as Shimadzu's. "
                "Export it as JCAMP-DX, or as two columns of text."
            )
        file.seek(0)
        raw = library.SpcRaw.from_bytes_io(file)
        header, flags = raw.main_header, raw.main_header.ftflgs
        if flags.TXYXYS and len(raw.subs) > 1:
            raise InputError(
                f"{path} holds {len(raw.subs)} lists of peaks, each on an axis of its own. "
                "Export a table of the aligned peaks."
            )
        # Labels in the file's own words take the place of the codes.
        words = start[_SPC_OWN_LABELS].decode("latin-1") if flags.TALABS else ""
        x_label, y_label, *_ = (words + "\0").split("\0")
        unit = unit_in(x_label) or unit_in(_SPC_CODES.get(str(header.fxtype), ""))
        quantity = quantity_in(y_label or _SPC_CODES.get(str(header.fytype), ""))
        if flags.TXYXYS or flags.TXVALS:
            axis = (raw.subs[0] if flags.TXYXYS else raw).xarray
        else:
            axis = np.linspace(header.ffirst, header.flast, header.fnpts)
        if not flags.TMULTI:  # the format then puts the scale in the main header
            raw.subs[0].header.subexp = header.fexp
        return [spectrum(path, axis, part.yarray, unit, quantity) for part in raw.subs]


def read_opus(path: Path) -> list[Trace]:
    library = require("brukeropus", "instruments")
    with parsing(path, "an OPUS file"):
        # The library makes an axis of whatever length the file states.
        content = path.read_bytes()
        counts = re.findall(rb"(?s)NPT\x00\x00\x00\x02\x00(.{4})", content)
        if any(int.from_bytes(count, "little") > len(content) for count in counts):
            raise ValueError("it is damaged")
        file = library.read_opus(os.fspath(path))
        found = {data.block: data for data in (vars(file)[key] for key in file.all_data_keys)}
        # The library passes over a damaged block. Another spectrum must not take its place.
        blocks = [*found, *file.unmatched_data_blocks, *file.parse_error_blocks]
        results = [block for block in blocks if _opus_key(block) in _OPUS_RESULTS]
        best = min(results, key=_opus_rank, default=None)
        if best not in found:
            raise ValueError("it is damaged, or holds only an interferogram")
        data = found[best]
        quantity = data.label if _opus_rank(best)[1] else _OPUS_RESULTS[_opus_key(best)]
        unit = _OPUS_UNITS.get(data.params.dxu, "")
        return [spectrum(path, data.x, row, unit, quantity) for row in np.atleast_2d(data.y)]


def _opus_key(block: Any) -> str:
    """What a block holds, whether or not it is stored in the compact form."""
    return str(block.get_data_key()).removesuffix("_c")


def _opus_rank(block: Any) -> tuple[int, int]:
    """Sorts the blocks as `_OPUS_RESULTS` does, with a spectrum before its derivatives.

    The fifth part of a block's type is the order of its derivative.
    """
    return list(_OPUS_RESULTS).index(_opus_key(block)), block.type[4]


def read_wdf(path: Path) -> list[Trace]:
    library = require("renishawWiRE", "instruments")
    with parsing(path, "a WDF file"):
        _check_blocks(path)
        with closing(library.WDFReader(os.fspath(path))) as file:
            rows = file.spectra.reshape(file.count, file.point_per_spectrum)
            unit = unit_in(str(file.xlist_unit))
            return [spectrum(path, file.xdata, row, unit, "") for row in rows]


def _check_blocks(path: Path) -> None:
    """The library would never return from a block whose size is zero."""
    start, end = 0, path.stat().st_size
    with path.open("rb") as file:
        while start + _WDF_BLOCK.size <= end:
            file.seek(start)
            (size,) = _WDF_BLOCK.unpack(file.read(_WDF_BLOCK.size))
            if size < _WDF_BLOCK.size:
                raise ValueError("it is damaged")
            start += size


def read_sound(path: Path) -> list[Trace]:
    library = require("soundfile", "formats")
    with (
        parsing(path, "a sound"),
        path.open("rb") as content,
        library.SoundFile(content) as file,
    ):
        if file.frames == np.iinfo(np.int64).max:
            raise ValueError("it does not state its length. Convert it: ffmpeg -i FILE out.wav")
        check_samples(path, 8 * file.frames * file.channels)
        values = file.read(file.frames, always_2d=True).T
        if values.shape[1] != file.frames or _is_cut_wav(path):
            raise ValueError("it is cut short")
        if not values.size or not np.isfinite(values).all():
            raise ValueError("it is empty, or has values that are not finite")
        return [Trace(values, "sound", rate=float(file.samplerate))]


def _is_cut_wav(path: Path) -> bool:
    """The library shortens a WAV file to what is there, so its stated size is checked here."""
    with path.open("rb") as file:
        mark, size, long_size = struct.unpack("<4sI12xQ", file.read(28))
    stated = {b"RIFF": size if size < _UNKNOWN_LENGTH else 0, b"RF64": long_size}.get(mark, 0)
    return bool(stated > path.stat().st_size + 64)  # some programs miscount the header


SOUNDS = (".wav", ".flac")
READERS: dict[str, Reader] = {
    ".spc": read_spc,
    ".wdf": read_wdf,
    **dict.fromkeys((".jdx", ".dx", ".jcm", ".jcamp"), read_jcamp),
    **dict.fromkeys(SOUNDS, read_sound),
}


def reader_for(path: Path, suffix: str) -> Reader | None:
    """The function that reads this file, or None if it is in no instrument's format.

    OPUS uses numbers as suffixes, and some instruments save JCAMP-DX as .txt. Such files are known
    by their first bytes.
    """
    if not (suffix[1:].isdecimal() or suffix in (".txt", ".asc", ".dat")):
        return READERS.get(suffix)
    with path.open("rb", buffering=0) as file:
        start = file.read(512)
    if start.startswith(b"\n\n\xfe\xfe"):
        return read_opus
    return read_jcamp if re.match(rb"(?is)\W*##TITLE.*##JCAMP", start) else None
