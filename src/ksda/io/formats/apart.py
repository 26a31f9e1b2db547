"""The parsers that run in a process of their own, since a damaged file can crash or hang them.

That process imports this file. So it must import nothing that brings in scikit-learn, which would
add a second to every read.
"""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ksda._utils.arrays import is_sparse
from ksda._utils.guards import InputError, check_size, require
from ksda.data.cells import as_text
from ksda.data.notes import listed


def load_matlab(file: str, path: Path) -> tuple[dict[str, Any], bool]:
    """The arrays, and whether there are also objects of MATLAB's own."""
    from scipy.io import matlab

    if matlab.matfile_version(file)[0] == 2:
        raise InputError(f"{path} is in MATLAB's v7.3 format. Save it again with -v7.")
    with suppress(TypeError):  # some versions of SciPy cannot list an object
        check_size(path, sum(8 * math.prod(shape) for _, shape, _ in matlab.whosmat(file)))
    contents: dict[str, Any] = dict(matlab.loadmat(file))
    arrays = {}
    for name, value in contents.items():
        array = np.asarray(value.toarray() if is_sparse(value) else value)
        if array.dtype == object and array.size in array.shape:  # a cell array of labels
            array = np.array(["".join(map(as_text, np.ravel(cell))) for cell in array.ravel()])
        if array.dtype.kind in "biufcU" and not name.startswith("__"):
            arrays[name] = array
    return arrays, any(isinstance(value, matlab.MatlabOpaque) for value in contents.values())


def load_h5ad(file: str, path: Path, layer: str) -> tuple[Any, pd.DataFrame, list[str], int]:
    """The matrix, the facts about its rows, the names of its columns, and the number of layers."""
    anndata, h5py = require("anndata", "omics"), require("h5py", "omics")
    items: list[Any] = []
    with h5py.File(file) as opened:
        opened.visititems(lambda _, item: items.append(item))
        n_bytes = sum(item.nbytes for item in items if isinstance(item, h5py.Dataset))
    check_size(path, n_bytes, "unpacks to")
    data = anndata.read_h5ad(file)
    layers = {"X": data.X, **data.layers}
    layers = {name: matrix for name, matrix in layers.items() if name and matrix is not None}
    if layer not in layers:
        raise InputError(
            f"{path} has no {layer!r}. --sheet may be: {listed(layers) or 'none'}.", sheet=layers
        )
    matrix = layers[layer]
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{layer} does not hold real numbers")
    matrix = checked_sparse(matrix) if is_sparse(matrix) else matrix
    return matrix, data.obs, list(data.var_names), len(layers)


def checked_sparse(matrix: Any) -> Any:
    if matrix.format in ("csr", "csc", "bsr"):  # a damaged index could crash SciPy
        matrix.check_format()
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    return matrix
