"""Formats that people bring and that are not read, each with a way to convert it."""

import re
from pathlib import Path
from typing import NamedTuple

from ksda._utils.validation import InputError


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
