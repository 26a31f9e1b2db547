"""JCAMP-DX, the open format for spectra."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError
from ksda.inputs.formats.traces import spectrum
from ksda.inputs.guards import check_samples, parsing, require
from ksda.inputs.samples.trace import Trace

SUFFIXES = (".jdx", ".dx", ".jcm", ".jcamp")

Block = dict[str, list[str]]


def is_jcamp(file: Path) -> bool:
    """By how it begins, since some instruments save it as .txt."""
    with file.open("rb") as content:
        return re.search(rb"(?is)^\W*##TITLE.*##JCAMP", content.read(512)) is not None


def read_jcamp(path: Path) -> list[Trace]:
    library = require("nmrglue.fileio.jcampdx", "instruments")
    with parsing(path, "JCAMP-DX"):
        _check_tables(path)
        found, decoded = library.read(os.fspath(path))
        # The library decodes only an NMR spectrum unasked. Other blocks are listed by their type.
        blocks = [block for key in found if key.startswith("_datatype_") for block in found[key]]
        blocks = [block for block in blocks if "XYDATA" in block or "XYPOINTS" in block]
        traces = [_trace(path, block, _values(library, path, block)) for block in blocks]
        if decoded is not None and "NTUPLES" not in found:
            is_unscaled = "," in found.get("YFACTOR", [""])[0]  # it passes over a decimal comma
            factor = _number(found, "YFACTOR") if is_unscaled else 1
            traces.insert(0, _trace(path, found, factor * decoded))
    if not traces:
        raise InputError(
            f"{path} holds no spectrum as XYDATA or XYPOINTS. Peak tables and NTUPLES are not "
            "read; export the spectrum as two columns of text."
        )
    return traces


def _check_tables(path: Path) -> None:
    content = re.sub(rb"\$\$.*", b"", path.read_bytes())  # without comments
    if b"##END" not in content.upper().rpartition(b"##XY")[2]:
        raise ValueError("it has no ##END line, and may be cut short")
    # A letter from S to Z begins a count of repeats, so a few characters can ask for billions.
    tables = b"".join(re.findall(rb"(?i)##(?:XY ?DATA|DATA ?TABLE).*([^#]*)", content))
    check_samples(path, 8 * sum(10 ** len(count) for count in re.findall(rb"[S-Zs]\d*", tables)))


def _values(library: Any, path: Path, block: Block) -> Floats:
    """The readings. Where the file gives each one's position too, those are a first row."""
    form, _, table = (block.get("XYDATA") or block["XYPOINTS"])[0].partition("\n")
    if "XY..XY" in form:
        pairs = np.array(re.split(r"[\s,;]+", table.strip(" ,;\n")), float).reshape(-1, 2)
        return np.transpose(pairs * [_number(block, "XFACTOR", 1), _number(block, "YFACTOR", 1)])
    if "?" in table or (values := library.getdataarray(block | {"YFACTOR": ["1"]})) is None:
        raise ValueError("its table has a gap, or a character that does not belong")
    return np.asarray(values * _number(block, "YFACTOR", 1))


def _number(block: Block, label: str, default: float | None = None) -> float:
    if label not in block:
        if default is None:
            raise ValueError(f"it has no ##{label}")
        return default
    return float(block[label][0].replace(",", ".").replace(" ", ""))


def _trace(path: Path, block: Block, values: Floats) -> Trace:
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
    unit, quantity = (block.get(label, [""])[0] for label in ("XUNITS", "YUNITS"))
    return spectrum(path, axis, values, unit, quantity)
