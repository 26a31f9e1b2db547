"""Getting at a file's bytes: unpacking it, or saying how to convert a format that is not read."""

import bz2
import gzip
import lzma
import re
import shutil
import tempfile
import weakref
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from ksda._utils.guards import InputError, check_size, parsing
from ksda.data.notes import listed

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


def readable(path: Path) -> Path:
    """A folder or a file, or an unpacked copy of the file that lasts as long as it is held."""
    path.stat()  # raises the usual error if there is no such file
    if path.is_dir():
        return path
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice. Give a file.")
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


class Unread(NamedTuple):
    name: str
    suffixes: str
    start: bytes | None  # a pattern for its first bytes, if they tell
    advice: str


_EXPORT = "Export it as JCAMP-DX, or as two columns of text"
_TABLE = "Give the table of features that your pipeline makes from it"
_FORMATS = (
    Unread(
        "a Matrix Market file",
        ".mtx",
        rb"%%MatrixMarket",
        "Save it as .h5ad with scanpy.read_10x_mtx, or as .npz with scipy.io.mmread and "
        "scipy.sparse.save_npz",
    ),
    Unread(
        "a BIOM table",
        ".biom",
        rb'(?s)\s*\{.*"Biological Observation Matrix',
        "Run: biom convert -i FILE -o table.tsv --to-tsv",
    ),
    Unread(
        "a QIIME 2 artifact", ".qza", None, "Run qiime tools export, then biom convert --to-tsv"
    ),
    Unread("a Loom file", ".loom", None, "Save it as .h5ad with scanpy.read_loom"),
    Unread("an HDF5 file", ".h5 .hdf5", rb"\x89HDF", "Save it as .h5ad, or its arrays as .npz"),
    Unread("a NetCDF file", ".nc .cdf", rb"CDF[\x01\x02\x05]", "Save its arrays as .npz"),
    Unread("a Feather file", ".feather .arrow", rb"ARROW1", "Save it as Parquet"),
    Unread("a Parquet file", "", rb"PAR1\x15", "Give it the suffix .parquet"),
    Unread("an SPSS file", ".sav .zsav", rb"\$FL[23]@", "Save it as CSV; see pandas.read_spss"),
    Unread("a Stata file", ".dta", rb"<stata_dta>", "Save it as CSV; see pandas.read_stata"),
    Unread("a SAS file", ".sas7bdat .xpt", None, "Save it as CSV; see pandas.read_sas"),
    Unread(
        "a pickle, which could run code",
        ".pkl .pickle .joblib .pt",
        None,
        "Save it as Parquet or .npz",
    ),
    Unread("an SQLite database", ".sqlite", rb"SQLite format 3\0", "Export the table as CSV"),
    Unread(
        "a JSON file", "", rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', "Save it as CSV; see pandas.read_json"
    ),
    Unread("a document", ".pdf .docx .doc", rb"%PDF-", "Save the table as CSV"),
    Unread("an archive", ".tar .tgz .7z .rar .zst", rb"(?s).{257}ustar[\0 ]", "Unpack it first"),
    Unread(
        "a run of mass spectra", ".mzml .mzxml .wiff", rb"(?s)<\?xml.*<(indexed)?mz(X?)ML", _TABLE
    ),
    Unread("a file of reads or probes", ".bam .cram .cel .idat", rb"BAM\x01", _TABLE),
    Unread("a flow cytometer's FCS file", ".fcs", rb"FCS\d\.\d {4}", "Export its events as CSV"),
    Unread("an OMNIC spectrum", ".spa .spg .srs", None, _EXPORT),
    Unread(
        "a spectrometer's own file",
        ".sp .jws .wxd .l6s .ngs .wip .spe .asd .dsw .bsw",
        None,
        _EXPORT,
    ),
    Unread("an EDF or BDF recording", ".edf .bdf", None, "Save a CSV for each recording"),
    Unread(
        "a sound other than WAV or FLAC",
        ".mp3 .m4a .ogg .opus .aif .aiff",
        None,
        "Run: ffmpeg -i FILE out.wav",
    ),
    Unread(
        "a kind of image that is not read",
        ".dcm .nii .czi .nd2 .lif .heic .avif",
        None,
        "Export it as TIFF or PNG",
    ),
)


def advice_for(suffix: str) -> str | None:
    """Such as "an HDF5 file. Save it as ...", to follow the file's name and "is"."""
    known = (each for each in _FORMATS if suffix in each.suffixes.split())
    return next((f"{each.name}. {each.advice}." for each in known), None)


def refuse_if_known(path: Path, suffix: str, start: bytes) -> None:
    """A table of text may have any suffix, so only a binary file is judged by that."""
    is_binary = b"\0" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff"))
    known = (each for each in _FORMATS if each.start and re.match(each.start, start))
    advice = advice_for(suffix) if is_binary else None
    if advice := advice or next((f"{each.name}. {each.advice}." for each in known), None):
        raise InputError(f"{path} cannot be read, as it is {advice}")
