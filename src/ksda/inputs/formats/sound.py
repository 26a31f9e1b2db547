"""WAV and FLAC."""

import os
import re
from pathlib import Path

import numpy as np

from ksda.inputs.guards import check_samples, parsing, require
from ksda.inputs.samples.trace import Trace

SUFFIXES = (".wav", ".flac")
_UNKNOWN_LENGTH = 2**31 - 2**16  # a program that streams its output states at least this


def decoded_size(path: Path) -> int:
    """In bytes, from the header alone."""
    with parsing(path, "a sound"):
        info = require("soundfile", "formats").info(os.fspath(path))
    return int(8 * info.frames * info.channels)


def read_sound(path: Path) -> list[Trace]:
    library = require("soundfile", "formats")
    check_samples(path, decoded_size(path))
    with parsing(path, "a sound"), library.SoundFile(os.fspath(path)) as file:
        values = file.read(always_2d=True).T
        # Only its log tells that the library has shortened a WAV file to what is there.
        cut = re.search(r"data : (\d+) \(should be", file.extra_info)
        if (cut and int(cut[1]) < _UNKNOWN_LENGTH) or values.shape[1] != file.frames:
            raise ValueError("it is cut short")
        if not values.size or not np.isfinite(values).all():
            raise ValueError("it is empty, or has values that are not finite")
        return [Trace(values, "sound", rate=float(file.samplerate))]
