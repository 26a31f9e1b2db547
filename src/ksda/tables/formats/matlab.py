"""The arrays in a MATLAB file.

SciPy's parser can crash the interpreter on a damaged file, so it runs in a process of its own:
this file as a script, which prints the arrays as a .npz.
"""

import io
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.errors import InputError
from ksda.tables.guards import check_size, parsing

_KIND = "a MATLAB file"


def read_matlab(path: Path) -> dict[str, NDArray[Any]]:
    check_size(path, path.stat().st_size)
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__, path], capture_output=True, check=False
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        raise InputError(said[-1] if said else f"{path} cannot be read as {_KIND}: it is damaged.")
    with np.load(io.BytesIO(done.stdout)) as arrays:
        return {name.removeprefix("_"): arrays[name] for name in arrays}


def _load(path: Path) -> dict[str, Any]:
    from scipy.io import matlab

    with parsing(path, _KIND):
        if matlab.matfile_version(str(path))[0] == 2:
            raise InputError(f"{path} is in MATLAB's v7.3 format. Save it again with -v7.")
        check_size(path, sum(8 * math.prod(shape) for _, shape, _ in matlab.whosmat(str(path))))
        contents: dict[str, Any] = dict(matlab.loadmat(str(path)))
        arrays = {}
        for name, value in contents.items():
            array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
            if array.dtype == object and array.size in array.shape:  # a cell array of labels
                array = np.array(["".join(map(str, np.ravel(cell))) for cell in array.ravel()])
            if array.dtype.kind in "biufU" and not name.startswith("__"):
                arrays[f"_{name}"] = array  # clear of np.savez's own arguments
    return arrays


if __name__ == "__main__":
    try:
        np.savez(sys.stdout.buffer, **_load(Path(sys.argv[1])))
    except (InputError, OSError) as error:
        sys.exit(str(error))
