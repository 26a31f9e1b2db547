"""Input past a limit is refused, and large input goes to disk."""

import gzip
import mmap
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from tests.corpus import CASES, Case, cases, check, gives, read, stops, write
from tests.instrument_files import lines
from tests.samples import blobs

X, y = blobs(200)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(label=y)


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "1,a\n2,b\n" * 9000)


def silence(path):
    soundfile.write(path, np.zeros(10**5), 8000)


@cases(
    Case("a.csv", FRAME, stops("a.csv", "limit", "Parquet")),
    Case("a.csv.gz", gzip.compress(b"1,a\n2,b\n" * 9000), stops("a.csv.gz", "limit")),
    Case("a.zip", zipped, stops("a.zip", "limit")),
    Case(
        "a.npz",
        lambda path: np.savez_compressed(path, X=0 * np.tile(X, 9), y=y),
        stops("a.npz", "limit"),
    ),
    Case("sounds", {"a/1.flac": silence, "b/2.flac": silence}, stops("limit")),
)
def test_a_file_that_is_or_unpacks_to_too_much_is_refused(case, lower):
    lower("file bytes", 10_000)
    case.check()


def test_a_folder_of_too_many_files_is_refused(lower):
    lower("files", 2)
    check({f"a/{n}.csv": lines() for n in range(3)}, stops("files", 2), "samples")


def test_too_many_columns_are_refused_at_once():
    path = write("wide.csv", ("1," * 2_000_099 + "1\n") * 3)
    start = time.process_time()
    check(path, stops("wide.csv", 2_000_000))
    assert time.process_time() - start < 2


def test_a_compressed_file_leaves_nothing_behind(monkeypatch):
    (scratch := Path("scratch").resolve()).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert read(CASES / "clean.csv.gz").X.shape == (40, 8)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("suffix", [".parquet", ".npy"])
def test_large_input_is_read_in_blocks(suffix, lower):
    lower("bytes in memory", 100)
    lower(f"cells in a block of {suffix}", 35)
    content = (
        FRAME.to_parquet if suffix == ".parquet" else lambda path: np.save(path, FRAME.to_numpy())
    )
    data = check(content, gives(X, y), f"a{suffix}")
    owner = data.X if suffix == ".npy" else data.X.to_numpy()
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner, mmap.mmap)
