"""Choosing the format of a path. A new format is a function, and a line in one of these tables."""

import re
from collections.abc import Callable
from pathlib import Path

from ksda.io import folders
from ksda.io.files import inner_name, readable, refuse_if_known
from ksda.io.formats import archives, arrays, omics, parquet, workbook
from ksda.io.layout import FileTable, Layout
from ksda.io.text import open_text

Reader = Callable[[Path, Layout], FileTable]

READERS: dict[str, Reader] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), workbook.open_workbook),
    **dict.fromkeys((".parquet", ".pq"), parquet.open_parquet),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), arrays.open_svmlight),
    **dict.fromkeys((".rds", ".rda", ".rdata"), omics.open_r_data),
    ".h5ad": omics.open_h5ad,
    ".arff": archives.open_arff,
    ".ts": archives.open_ts,
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    ".mat": arrays.open_matlab,
}
# Formats of text that come under any suffix, by how they begin.
_OPENINGS: dict[str, Reader] = {
    r"\s*!(Series|Sample)_": archives.open_geo,
    r"(?i)\s*(%.*\n\s*)*@relation\b": archives.open_arff,
    r"(#.*\n)*([-+.\d]+ *\n)*[-+.\d]+( +(qid|\d+):[-+.\deE]+)+ *(#|\n|[\d:]*$)": (
        arrays.open_svmlight
    ),
}


def open_table(path: Path, layout: Layout) -> FileTable:
    """A file or a folder as its format gives it, before it is turned, joined or judged."""
    path = readable(path)
    return _reader_for(path, layout)(path, layout)


def _reader_for(path: Path, layout: Layout) -> Reader:
    if folders.holds_samples(path, layout):
        return folders.open_samples
    suffix = inner_name(path).suffix.lower()
    if suffix in READERS:
        return READERS[suffix]
    with path.open("rb") as file:
        start = file.read(2**16)
    refuse_if_known(path, suffix, start[: 2**12])
    text = start.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return next(
        (reader for opening, reader in _OPENINGS.items() if re.match(opening, text)), open_text
    )
