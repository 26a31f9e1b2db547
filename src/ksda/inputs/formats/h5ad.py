"""AnnData's .h5ad: the matrix X, with `obs` to describe its rows and `var` to name its columns.

HDF5 can crash the interpreter on a damaged file, so it runs in a process of its own.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ksda._utils.arrays import is_sparse
from ksda._utils.validation import InputError
from ksda.inputs.cells import texts
from ksda.inputs.formats.arrays import checked_sparse
from ksda.inputs.formats.named_matrix import sheet_of_named_matrix
from ksda.inputs.formats.own_process import Arrays, print_arrays, read_apart
from ksda.inputs.guards import check_size, parsing, require
from ksda.inputs.sheet import Hints, Sheet, listed

_KIND = "an .h5ad file"


def open_h5ad(path: Path, hints: Hints) -> Sheet:
    """--sheet names a layer to read in place of X."""
    if hints.transpose:
        raise InputError(f"--transpose: {path} always has a row of `obs` for each sample.")
    arrays = read_apart(__name__, path, _KIND, layer := hints.sheet or "X")
    ids, names = arrays["ids"], arrays["names"].tolist()
    matrix: Any = arrays["values"]
    if "indices" in arrays:
        parts = (matrix, arrays["indices"], arrays["indptr"])
        matrix = sparse.csr_array(parts, (len(ids), len(names)))
    obs = {name[4:]: column for name, column in arrays.items() if name.startswith("obs/")}
    sheet = sheet_of_named_matrix(path, matrix, names, ids, pd.DataFrame(obs))
    if len(layers := arrays["layers"].tolist()) > 1:
        sheet.notes.append(f"sheet {layer!r} of the layers {listed(layers)}; see --sheet")
    return sheet


def _load(path: Path, layer: str) -> Arrays:
    anndata, h5py = require("anndata", "omics"), require("h5py", "omics")
    with parsing(path, _KIND):
        sizes: list[int] = []
        with h5py.File(os.fspath(path)) as file:
            file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        check_size(path, sum(sizes), "unpacks to")
        data = anndata.read_h5ad(os.fspath(path))
        layers = {"X": data.X, **data.layers}
        layers = {name: matrix for name, matrix in layers.items() if name and matrix is not None}
        if layer not in layers:
            raise InputError(
                f"{path} has no {layer!r}. --sheet may be: {listed(layers) or 'none'}."
            )
        words = {"ids": data.obs_names, "names": data.var_names, "layers": list(layers)}
        words |= {f"obs/{name}": texts(column) for name, column in data.obs.items()}
        arrays = {name: np.array(list(column), str) for name, column in words.items()}
        if (matrix := layers[layer]).dtype.kind not in "biuf":
            raise ValueError(f"{layer} does not hold real numbers")
        if not is_sparse(matrix):
            return arrays | {"values": matrix}
        matrix = checked_sparse(matrix)
        return arrays | {"values": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}


if __name__ == "__main__":
    print_arrays(_load)
