"""The arrays in a MATLAB file.

SciPy's parser can crash the interpreter on a damaged file, so it runs in a process of its own:
this file as a script, which prints the arrays as a .npz.
"""

import io
import math
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.errors import InputError
from ksda.inputs.guards import check_size, parsing

_KIND = "a MATLAB file"
UNREADABLE = "objects of MATLAB's own"  # the name of a dummy array, which shows that there were any


def read_matlab(path: Path) -> dict[str, NDArray[Any]]:
    check_size(path, path.stat().st_size)
    command = [sys.executable, "-P", "-m", __name__, os.fspath(path)]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        reason = said[-1] if said else f"{path} cannot be read as {_KIND}: it is damaged."
        raise InputError(reason.replace(os.fspath(path), str(path)))
    with np.load(io.BytesIO(done.stdout)) as arrays:
        return {name.removeprefix("_"): arrays[name] for name in arrays}


def _load(path: Path) -> dict[str, Any]:
    from scipy.io import matlab

    with parsing(path, _KIND):
        if matlab.matfile_version(str(path))[0] == 2:
            raise InputError(f"{path} is in MATLAB's v7.3 format. Save it again with -v7.")
        with suppress(TypeError):  # some versions of SciPy cannot list an object
            shapes = [shape for _, shape, _ in matlab.whosmat(str(path))]
            check_size(path, sum(8 * math.prod(shape) for shape in shapes))
        contents: dict[str, Any] = dict(matlab.loadmat(str(path)))
        arrays = {}
        for name, value in contents.items():
            if isinstance(value, matlab.MatlabOpaque):
                arrays[f"_{UNREADABLE}"] = np.zeros(0)
                continue
            array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
            if array.dtype == object and array.size in array.shape:  # a cell array of labels
                from ksda.inputs.cells import as_text  # it imports pandas, which is slow to start

                array = np.array(["".join(map(as_text, np.ravel(cell))) for cell in array.ravel()])
            if array.dtype.kind in "biufcU" and not name.startswith("__"):
                arrays[f"_{name}"] = array  # the prefix avoids np.savez's own argument names
    return arrays


if __name__ == "__main__":
    try:
        # Windows lets a pipe seek, to no effect, which would spoil an archive written into it.
        np.savez(buffer := io.BytesIO(), **_load(Path(sys.argv[1])))
        sys.stdout.buffer.write(buffer.getbuffer())
    except (InputError, OSError) as error:
        sys.exit(str(error))
