"""Choosing the reader for a path."""

import re
from collections.abc import Callable
from pathlib import Path
from statistics import median_low

from ksda._utils.validation import InputError
from ksda.inputs.formats import (
    arff,
    arrays,
    folders,
    geo,
    h5ad,
    images,
    orange,
    parquet,
    r_data,
    sample_parquet,
    sample_table,
    svmlight,
    text,
    ts,
    unread,
    workbook,
)
from ksda.inputs.formats.compressed import inner_name, unpacked
from ksda.inputs.sheet import Hints, Sheet

Reader = Callable[[Path, Hints], Sheet]


def _open_parquet(path: Path, hints: Hints) -> Sheet:
    if hints.sample_kind and sample_parquet.are_samples(path, [path], hints):
        return folders.open_samples(path, hints)
    return parquet.open_parquet(path, hints)


READERS: dict[str, Reader] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), workbook.open_workbook),
    **dict.fromkeys(parquet.SUFFIXES, _open_parquet),
    **dict.fromkeys(images.SUFFIXES, folders.open_samples),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), svmlight.open_svmlight),
    **dict.fromkeys(r_data.SUFFIXES, r_data.open_r_data),
    ".arff": arff.open_arff,
    ".ts": ts.open_ts,
    ".h5ad": h5ad.open_h5ad,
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
_CELL = re.compile(rb"[^\s;,|]+(?:,\d+(?![.\d,]))?")  # perhaps with a decimal comma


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
    with path.open("rb") as content:
        unread.refuse_if_known(path, inner_name(path).suffix.lower(), content.read(2**12))
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(2**16)
    found = (reader for opening, reader in _OPENINGS.items() if re.match(opening, start))
    return next(found, _open_text)


def _open_text(path: Path, hints: Hints) -> Sheet:
    if _is_one_sample(path, hints):
        return folders.open_samples(path, hints)
    sheet = text.open_text(path, hints)
    # Of all tables of text, only Orange's name their target.
    is_orange = sheet.usual_target is not None or inner_name(path).suffix.lower() == ".tab"
    return orange.without_tildes(sheet) if is_orange else sheet


def _is_one_sample(path: Path, hints: Hints) -> bool:
    """A model of spectra or recordings also takes a table of them, whose rows are far longer."""
    kind = hints.sample_kind
    if kind not in ("spectrum", "recording") or hints.long is not None or hints.transpose:
        return False
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        lines = file.read(2**14).replace(b"\0", b"").splitlines()[1:-1]
    counts = [len(_CELL.findall(line)) for line in lines if line.strip()]
    return bool(counts) and sample_table.is_narrow(median_low(counts), hints)
