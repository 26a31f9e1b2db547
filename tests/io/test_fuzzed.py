"""Damaged files are read, or refused with our own errors."""

import os
from random import Random

import pytest

from ksda._utils.guards import InputError
from tests.corpus import read, write
from tests.fuzz import KINDS, LABORATORY, damage, fuzz
from tests.instrument_files import write_sample


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_tables_and_models(kind, tmp_path):
    n_rounds = 3 if kind == "mat" else 25 if kind in LABORATORY else 60
    assert fuzz(kind, n_rounds, tmp_path)["refused"] > 0


FUZZED = ("jdx", "spc", "0", "wdf", "ts", "arff", "dpt", "csv", "wav", "flac", "rds")


@pytest.mark.parametrize("suffix", FUZZED)
def test_damaged_samples_are_read_or_refused_by_name(suffix):
    """KSDA_FUZZ asks for more rounds."""
    path = write(f"samples/a/sample.{suffix}", write_sample)
    source, good = "samples" if suffix in ("dpt", "csv") else path, path.read_bytes()
    assert len(read(source).X) > 0
    refusals = []
    for seed in range(int(os.environ.get("KSDA_FUZZ", 12))):
        path.write_bytes(damage(good, Random(seed)))
        try:
            read(source)
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert [message for message in refusals if path.name not in message] == []
