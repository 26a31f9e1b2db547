"""The arrays in a MATLAB file.

SciPy's parser can crash the interpreter on a damaged file, so it runs in a process of its own.
"""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ksda._utils.validation import InputError
from ksda.inputs.formats.own_process import Arrays, print_arrays, read_apart
from ksda.inputs.guards import check_size, parsing

_KIND = "a MATLAB file"
UNREADABLE = "objects of MATLAB's own"  # the name of a dummy array, which shows that there were any


def read_matlab(path: Path) -> Arrays:
    return read_apart(__name__, path, _KIND)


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
                arrays[UNREADABLE] = np.zeros(0)
                continue
            array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
            if array.dtype == object and array.size in array.shape:  # a cell array of labels
                from ksda.inputs.cells import as_text  # it imports pandas, which is slow to start

                array = np.array(["".join(map(as_text, np.ravel(cell))) for cell in array.ravel()])
            if array.dtype.kind in "biufcU" and not name.startswith("__"):
                arrays[name] = array
    return arrays


if __name__ == "__main__":
    print_arrays(_load)
