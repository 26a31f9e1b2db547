"""Choosing the reader for a path."""

import errno
import os
from pathlib import Path

from ksda._utils.errors import InputError
from ksda.data.sheet import Hints, Sheet
from ksda.tables.formats import arrays, images, parquet, text, workbook

READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), workbook.open_workbook),
    **dict.fromkeys((".parquet", ".pq"), parquet.open_parquet),
    **dict.fromkeys(images.SUFFIXES, images.open_images),
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    ".mat": arrays.open_matlab,
}


def open_sheet(path: Path, hints: Hints) -> Sheet:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if path.is_dir():
        return images.open_images(path, hints)
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice. Give a file.")
    return READERS.get(path.suffix.lower(), text.open_text)(path, hints)
