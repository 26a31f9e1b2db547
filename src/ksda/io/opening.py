"""From a path to a table that has a sample in each row.

`open_table` chooses the format: a new one is a function, and a line in one of the tables below.
`arranged` then pivots or turns the table if it needs that, and joins any sample sheet.
"""

import re
from collections.abc import Callable
from pathlib import Path

from ksda.io import folders
from ksda.io.files import inner_name, readable, refuse_if_known
from ksda.io.formats import archives, arrays, omics, parquet, workbook
from ksda.io.joining import SampleSheet, joined
from ksda.io.layout import FileTable, Layout, with_gap_marks, wrong_flag
from ksda.io.pivoting import is_long_too, pivoted
from ksda.io.text import open_text
from ksda.io.turning import has_samples_in_columns, turned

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
# Formats of text that come under any suffix, by how they begin. An svmlight file begins with a
# label and pairs such as 3:0.5, perhaps after comments or lines that have only a label.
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
    readers = (reader for opening, reader in _OPENINGS.items() if re.match(opening, text))
    return next(readers, open_text)


def arranged(table: FileTable) -> FileTable:
    """With a sample in each row, any sample sheet joined, and gaps for the marks of --missing."""
    sheet, trained = _sample_sheet(table.layout), table.layout.trained
    if trained is not None and is_long_too(table, trained):
        table = table.decided(long=trained.long)
    _check_flags_suit(table)
    if table.layout.long is not None:
        table = pivoted(upright(table))
    elif not table.is_arranged:
        if sheet or not trained:  # a model's next rows may be too many to hold at once
            table = table.whole()
        table = turned(table, sheet) if has_samples_in_columns(table, sheet) else upright(table)
    if sheet is not None:
        table = joined(table, sheet)
    return with_gap_marks(table.decided(transpose=False))


def _sample_sheet(layout: Layout) -> SampleSheet | None:
    if layout.metadata is None:
        if layout.join_on is not None:
            raise wrong_flag("join_on", "give the file to join with --metadata.", [None])
        return None
    # It has a dialect of its own, but was most likely saved on the same computer as the data.
    own = Layout(encoding=layout.encoding if "encoding" in layout.given else None, as_typed=True)
    return SampleSheet.of(upright(open_table(Path(layout.metadata), own)).whole(), layout)


def _check_flags_suit(table: FileTable) -> None:
    """A flag that could do nothing must not be passed over in silence."""
    layout = table.layout
    if layout.long and (table.values is not None or layout.transpose):
        raise wrong_flag("long", f"{table.name} is no table with a row for each value.", [None])
    if layout.long and layout.columns:
        raise wrong_flag("columns", "the third part of --long names the values already.", [None])
    # In a folder of spectra, --columns chooses among each file's columns of readings.
    is_columns_idle = table.is_arranged and layout.columns and layout.kind != "spectrum"
    if is_columns_idle or (layout.transpose and layout.kind):
        option = "columns" if layout.columns else "transpose"
        raise wrong_flag(option, f"{table.name} cannot have its samples in columns.", [None])


def upright(table: FileTable) -> FileTable:
    """For a table that is not turned: no row may be uneven, and the heading gives only names.

    An uneven row among those that a model is to answer is left to replay.py, which gives it a line.
    """
    table.note("header rows", max(len(table.heading) - 1, 0))
    has_own_lines = table.layout.answers_each and table.layout.long is None
    return table if has_own_lines else table.with_frames(table.if_even)
