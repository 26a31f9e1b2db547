"""AnnData's .h5ad: the matrix X, with `obs` to describe its rows and `var` to name its columns."""

import os
from pathlib import Path
from typing import Any

from ksda._utils.arrays import is_sparse
from ksda._utils.errors import InputError
from ksda.inputs.formats.arrays import checked_sparse
from ksda.inputs.formats.named_matrix import sheet_of_named_matrix
from ksda.inputs.guards import check_size, parsing, require
from ksda.inputs.sheet import Hints, Sheet, listed


def open_h5ad(path: Path, hints: Hints) -> Sheet:
    """--sheet names a layer to read in place of X."""
    anndata, h5py = require("anndata", "omics"), require("h5py", "omics")
    with parsing(path, "an .h5ad file"):
        sizes: list[int] = []
        with h5py.File(os.fspath(path)) as file:
            file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        check_size(path, sum(sizes), "unpacks to")
        data = anndata.read_h5ad(os.fspath(path))
        layers: dict[str, Any] = {"X": data.X, **data.layers}
        layers = {name: layer for name, layer in layers.items() if name and layer is not None}
        if (name := hints.sheet or "X") not in layers:
            raise InputError(f"{path} has no {name!r}. --sheet may be: {listed(layers) or 'none'}.")
        matrix = checked_sparse(layers[name]) if is_sparse(layers[name]) else layers[name]
    if hints.transpose:
        raise InputError(f"--transpose: {path} always has a row of `obs` for each sample.")
    sheet = sheet_of_named_matrix(path, matrix, list(data.var_names), data.obs_names, data.obs)
    if len(layers) > 1:
        sheet.notes.append(f"sheet {name!r} of the layers {listed(layers)}; see --sheet")
    return sheet
