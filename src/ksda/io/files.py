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
from typing import Any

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


# --- Formats that are not read, and what to do with each ---

_EXPORT = "Export it as JCAMP-DX, or as two columns of text."
_TABLE = "Give the table of features that your pipeline makes from it."
_BY_SUFFIXES = {
    ".mtx": "a Matrix Market file. Save it as .h5ad with scanpy.read_10x_mtx, or as .npz with "
    "scipy.io.mmread and scipy.sparse.save_npz.",
    ".biom": "a BIOM table. Run: biom convert -i FILE -o table.tsv --to-tsv.",
    ".qza": "a QIIME 2 artifact. Run qiime tools export, then biom convert --to-tsv.",
    ".loom": "a Loom file. Save it as .h5ad with scanpy.read_loom.",
    ".h5 .hdf5": "an HDF5 file. Save it as .h5ad, or its arrays as .npz.",
    ".nc .cdf": "a NetCDF file. Save its arrays as .npz.",
    ".feather .arrow": "a Feather file. Save it as Parquet.",
    ".sav .zsav": "an SPSS file. Save it as CSV; see pandas.read_spss.",
    ".dta": "a Stata file. Save it as CSV; see pandas.read_stata.",
    ".sas7bdat .xpt": "a SAS file. Save it as CSV; see pandas.read_sas.",
    ".pkl .pickle .joblib .pt": "a pickle, which could run code. Save it as Parquet or .npz.",
    ".sqlite": "an SQLite database. Export the table as CSV.",
    ".pdf .docx .doc": "a document. Save the table as CSV.",
    ".tar .tgz .7z .rar .zst": "an archive. Unpack it first.",
    ".mzml .mzxml .wiff": f"a run of mass spectra. {_TABLE}",
    ".bam .cram .cel .idat": f"a file of reads or probes. {_TABLE}",
    ".fcs": "a flow cytometer's FCS file. Export its events as CSV.",
    ".spa .spg .srs": f"an OMNIC spectrum. {_EXPORT}",
    ".sp .jws .wxd .l6s .ngs .wip .spe .asd .dsw .bsw": f"a spectrometer's own file. {_EXPORT}",
    ".edf .bdf": "an EDF or BDF recording. Save a CSV for each recording.",
    ".mp3 .m4a .ogg .opus .aif .aiff": "a sound other than WAV or FLAC. "
    "Run: ffmpeg -i FILE out.wav.",
    ".dcm .nii .czi .nd2 .lif .heic .avif": "a kind of image that is not read. "
    "Export it as TIFF or PNG.",
}
_ADVICE = {suffix: text for suffixes, text in _BY_SUFFIXES.items() for suffix in suffixes.split()}
# Those whose first bytes tell. Some are text, and others come under many suffixes.
_BY_START = {
    rb"%%MatrixMarket": _ADVICE[".mtx"],
    rb'(?s)\s*\{.*"Biological Observation Matrix': _ADVICE[".biom"],
    rb"\x89HDF": _ADVICE[".h5"],
    rb"CDF[\x01\x02\x05]": _ADVICE[".nc"],
    rb"ARROW1": _ADVICE[".feather"],
    rb"\$FL[23]@": _ADVICE[".sav"],
    rb"<stata_dta>": _ADVICE[".dta"],
    rb"SQLite format 3\0": _ADVICE[".sqlite"],
    rb"%PDF-": _ADVICE[".pdf"],
    rb"(?s).{257}ustar[\0 ]": _ADVICE[".tar"],
    rb"(?s)<\?xml.*<(indexed)?mz(X?)ML": _ADVICE[".mzml"],
    rb"BAM\x01": _ADVICE[".bam"],
    rb"FCS\d\.\d {4}": _ADVICE[".fcs"],
    rb"PAR1\x15": "a Parquet file. Give it the suffix .parquet.",
    rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': "a JSON file. Save it as CSV; see pandas.read_json.",
}


def advice_for(suffix: str) -> str | None:
    """Such as "an HDF5 file. Save it as ...", to follow the file's name and "is"."""
    return _ADVICE.get(suffix)


def refuse_if_known(path: Path, suffix: str, start: bytes) -> None:
    """A table of text may have any suffix, so only a binary file is judged by that."""
    is_binary = b"\0" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff"))
    advice = next((text for magic, text in _BY_START.items() if re.match(magic, start)), None)
    if is_binary:
        advice = _ADVICE.get(suffix, advice)
    if advice:
        raise InputError(f"{path} cannot be read, as it is {advice}")
