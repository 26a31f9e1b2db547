"""Compressed files, unpacked once into a temporary folder, since a table is read several times."""

import bz2
import gzip
import lzma
import re
import shutil
import tempfile
import weakref
import zipfile
from pathlib import Path
from typing import Any

from ksda._utils.validation import InputError
from ksda.inputs.guards import check_size, parsing
from ksda.inputs.sheet import listed

# By how a file begins, since a browser may unpack a download and keep its name.
_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_SUFFIXES = (".gz", ".gzip", ".bgz", ".bz2", ".xz", ".zip")
_HIDDEN = re.compile(r"(^|/)(\.[^./]|__MACOSX)")


class _Unpacked(type(Path())):  # type: ignore[misc]
    """Opens as the temporary file, and prints as the user's own."""

    original: Path

    def __fspath__(self) -> str:
        return str(super().__str__())

    def __str__(self) -> str:
        return str(vars(self).get("original") or super().__str__())


def inner_name(path: Path) -> Path:
    """Such as table.csv, for table.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in _SUFFIXES else path


def unpacked(path: Path) -> Path:
    """The path itself, unless it is compressed. The copy lasts as long as the result is held."""
    with path.open("rb") as file:
        start = file.read(10)
    opener = next((each for magic, each in _OPENERS.items() if re.match(magic, start)), None)
    if isinstance(path, _Unpacked) or not (opener or path.suffix.lower() == ".zip"):
        return path
    with parsing(path, "a compressed file"), (opener or _open_only_member)(path) as source:
        suffix = (inner_name(path) if opener else Path(source.name)).suffix
        folder = tempfile.mkdtemp(prefix="ksda-")
        copy = _Unpacked(folder, "table" + re.sub(r"[^.\w]", "", suffix[:20]))
        copy.original = path
        weakref.finalize(copy, shutil.rmtree, folder, ignore_errors=True)
        with copy.open("wb") as file:
            while chunk := source.read(2**22):
                check_size(path, file.tell() + len(chunk), "unpacks to at least")
                file.write(chunk)
    return copy


def _open_only_member(path: Path) -> Any:
    """The one file in a zip archive. It stays readable after the archive is closed."""
    with zipfile.ZipFile(path) as archive:
        files = [member for member in archive.infolist() if not member.is_dir()]
        files = [member for member in files if not _HIDDEN.search(member.filename)]
        if (count := len(files)) != 1:
            names = listed([member.filename for member in files], 6)
            raise InputError(f"{path} holds {count} files ({names}), not one. Unpack it first.")
        check_size(path, files[0].file_size, "unpacks to")
        # zipfile unpacks the other methods all at once, which would evade the limit on size.
        if files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{path} is compressed in an unusual way. Unpack it first.")
        return archive.open(files[0])
