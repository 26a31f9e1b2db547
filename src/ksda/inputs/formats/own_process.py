"""Reading a file in a process of its own, for parsers that a damaged file can crash or hang.

The reader's module runs as a script, and prints its arrays as a .npz.
"""

import io
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.validation import InputError
from ksda.inputs.guards import check_size

_PATIENCE, _SLOWEST_BYTES = 120, 10**5  # seconds, and one more for so many bytes of the file

Arrays = dict[str, NDArray[Any]]


def read_apart(module: str, path: Path, kind: str, *arguments: str) -> Arrays:
    check_size(path, size := path.stat().st_size)
    command = [sys.executable, "-P", "-m", module, os.fspath(path), *arguments]
    damaged = f"{path} cannot be read as {kind}: it is damaged."
    try:
        seconds = _PATIENCE + size / _SLOWEST_BYTES
        done = subprocess.run(command, capture_output=True, check=False, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise InputError(damaged) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        reason = said[-1] if said and done.returncode == 1 else damaged
        raise InputError(reason.replace(os.fspath(path), str(path)))
    with np.load(io.BytesIO(done.stdout)) as arrays:
        return {name.removeprefix("_"): arrays[name] for name in arrays}


def print_arrays(load: Callable[..., Arrays]) -> None:
    """The script's side. `load` takes the path and the further arguments."""
    try:
        arrays = load(Path(sys.argv[1]), *sys.argv[2:])
    except (InputError, OSError) as error:
        sys.exit(str(error))
    # The prefix avoids np.savez's own argument names.
    prefixed: dict[str, Any] = {f"_{name}": array for name, array in arrays.items()}
    # Windows lets a pipe seek, to no effect, which would spoil an archive written into it.
    np.savez(buffer := io.BytesIO(), **prefixed)
    sys.stdout.buffer.write(buffer.getbuffer())
