"""Choosing the reader for a path."""

import re
from collections.abc import Callable
from pathlib import Path

from ksda._utils.errors import InputError
from ksda.inputs.formats import (
    arff,
    arrays,
    folders,
    geo,
    images,
    parquet,
    svmlight,
    text,
    workbook,
)
from ksda.inputs.formats.compressed import inner_name, unpacked
from ksda.inputs.sheet import Hints, Sheet

Reader = Callable[[Path, Hints], Sheet]

READERS: dict[str, Reader] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), workbook.open_workbook),
    **dict.fromkeys(parquet.SUFFIXES, parquet.open_parquet),
    **dict.fromkeys(images.SUFFIXES, folders.open_samples),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), svmlight.open_svmlight),
    ".arff": arff.open_arff,
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    ".mat": arrays.open_matlab,
}
# Text formats that come under any suffix, by how they begin.
_OPENINGS: dict[str, Reader] = {
    r"\s*!(Series|Sample)_": geo.open_geo,
    r"(?i)\s*(%.*\n\s*)*@relation\b": arff.open_arff,
    r"(#.*\n)*([-+.\d]+ *\n)*[-+.\d]+( +(qid|\d+):[-+.\deE]+)+ *(#|\n|[\d:]*$)": (
        svmlight.open_svmlight
    ),
}


def readable(path: Path) -> Path:
    """A folder, or a file that can be read many times, and is unpacked if it was compressed."""
    path.stat()  # raises the usual error if there is no such file
    if path.is_dir():
        return path
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice. Give a file.")
    return unpacked(path)


def reader_for(path: Path) -> Reader:
    """For a path that `readable` gave. The suffix decides, or else how the file begins."""
    if path.is_dir() or folders.trace_reader(path):
        return folders.open_samples
    if reader := READERS.get(inner_name(path).suffix.lower()):
        return reader
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(2**16)
    found = (reader for opening, reader in _OPENINGS.items() if re.match(opening, start))
    return next(found, _open_text)


def _open_text(path: Path, hints: Hints) -> Sheet:
    """For a model of spectra or recordings, a file of a few columns is one sample."""
    if vars(hints).get("sample_kind") in ("spectrum", "recording") and hints.long is None:
        with path.open("rb") as file:
            file.seek(path.stat().st_size // 2)
            file.readline()
            line = file.readline(2**16)
        n_cells = len(re.findall(rb"[^\s;,]+(?:,\d+(?![.\d,]))?", line.replace(b"\0", b"")))
        if n_cells <= (
            3 if vars(hints).get("sample_kind") == "spectrum" else (hints.expected_width or 0) // 2
        ):
            return folders.open_samples(path, hints)
    return text.open_text(path, hints)
