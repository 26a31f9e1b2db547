"""NumPy's, MATLAB's and svmlight's files: a matrix, and perhaps vectors that describe its rows.

These formats name no columns and declare no labels. So the matrix and the labels are known by their
usual names, or by being the only ones of their shape.
"""

import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ksda._utils.arrays import is_sparse
from ksda._utils.guards import MOST_COLUMNS, InputError, check_size, in_own_process, parsing
from ksda.data import cells
from ksda.data.names import numbered, plain
from ksda.data.notes import listed
from ksda.data.samples import NamedSparse
from ksda.data.table import Role, with_names
from ksda.io.formats.apart import checked_sparse, load_matlab
from ksda.io.layout import FileTable, Layout, table_of

ROW_NAME = "row name"
MATRIX_NAMES = ("x", "data", "features", "fea")
_LABEL_NAMES = ("y", "labels", "label", "class", "classes", "target", "gnd", "targets")
_SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"}

Arrays = dict[str, Any]


def open_npy(path: Path, layout: Layout) -> FileTable:
    return _table_of_arrays(path, layout, {"X": _mapped(path)})


def _mapped(path: Path) -> NDArray[Any]:
    with parsing(path, "a NumPy array"):
        array = np.lib.format.open_memmap(path, mode="r")
    if not array.ndim:
        raise InputError(f"{path} holds a single value, not rows.")
    return array


def open_npz(path: Path, layout: Layout) -> FileTable:
    with parsing(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        arrays = {
            name.removesuffix(".npy"): _without_pickles(archive.open(name), f"{path}: {name}")
            for name in archive.namelist()
        }
        if {"shape", "data"} <= arrays.keys() and arrays.keys() & {"format", "indptr"}:
            others = {name: array for name, array in arrays.items() if name not in _SPARSE_PARTS}
            arrays = others | {"X": _sparse_matrix(path, arrays)}
    return _table_of_arrays(path, layout, arrays)


def _without_pickles(member: IO[bytes], where: str) -> NDArray[Any]:
    """An array from an archive, unless it holds pickled objects.

    NumPy refuses those too, but its advice is to allow them.
    """
    with member:
        if b"'descr': '|O'" in member.read(128):
            raise InputError(
                f"{where} holds Python objects, which could run code when loaded. Save it with "
                ".astype(str) or .astype(float), or a sparse matrix with scipy.sparse.save_npz."
            )
        member.seek(0)
        return np.lib.format.read_array(member)


def _sparse_matrix(path: Path, arrays: Arrays) -> Any:
    """As `save_npz` stores one, or as people store its three parts beside their labels."""
    check_size(path, 8 * int(max(arrays["shape"])))
    if "format" in arrays:
        return checked_sparse(sparse.load_npz(path))
    parts = (arrays["data"], arrays["indices"], arrays["indptr"])
    return checked_sparse(sparse.csr_array(parts, tuple(arrays["shape"])))


def open_matlab(path: Path, layout: Layout) -> FileTable:
    arrays, has_objects = in_own_process(load_matlab, path, "a MATLAB file")
    table = _table_of_arrays(path, layout, arrays)
    if has_objects and layout.trained is None and not table.having(Role.SHEET, Role.TARGET):
        raise InputError(
            f"{path} holds a string, categorical or table, which only MATLAB can read. "
            "Save the labels as y = cellstr(y), or the table with writetable."
        )
    return table


def open_svmlight(path: Path, layout: Layout) -> FileTable:
    """Each line has a label, and then index:value for what is not zero.

    The format does not say where the indices start, and a file need not use the first or the last.
    So a model's next file is counted as its training file was.
    """
    from sklearn.datasets import load_svmlight_file  # too slow to import for every other format

    check_size(path, path.stat().st_size)
    with parsing(path, "svmlight"), path.open("rb") as file:
        file.seek(3 if file.read(3) == b"\xef\xbb\xbf" else 0)
        whole, labels, queries = load_svmlight_file(file, zero_based=True, query_id=True)
    trained = layout.trained or Layout()
    layout = layout.decided(first_index=trained.first_index)
    layout = layout.decided(first_index=int(whole.indices.min(initial=1) > 0))
    matrix: Any = sparse.csr_array(whole[:, layout.first_index :])
    own_width = matrix.shape[1]
    width = list(trained.roles.values()).count(Role.NUMBER) or own_width
    matrix.resize((len(labels), width))

    vectors = {"label": labels, "qid": queries} if len(queries) else {"label": labels}
    table = _table_of_matrix(path, replace(layout, transpose=False), matrix, vectors, "label")
    if layout.first_index and trained.first_index is None and own_width != width:
        table.note("first index")
    table.note("unknown indices", whole.nnz - matrix.nnz)
    return table


def _table_of_arrays(path: Path, layout: Layout, arrays: Arrays) -> FileTable:
    """This finds the matrix and its labels, whose length shows which way round the matrix is."""
    source = path
    if layout.target and layout.target.lower().endswith(".npy"):
        source = Path(layout.target)
        arrays, layout = arrays | {"y": _mapped(source)}, replace(layout, target="y")
    name = _matrix_name(path, arrays)
    matrix = arrays[name]
    others = {n: array for n, array in arrays.items() if n != name and array.dtype.kind in "biufUS"}
    vectors = {n: array.reshape(-1) for n, array in others.items() if array.size in array.shape}

    # A vector of a usual name holds the labels. Failing that, a matrix of such a name codes them.
    named = [n for usual in _LABEL_NAMES for n in others if n.lower() == usual and others[n].ndim]
    target = min(named, key=lambda n: n not in vectors, default=None)
    is_one_hot = target is not None and target not in vectors
    if target and is_one_hot:
        vectors[target] = _decoded(others[target], matrix.shape, f"{source}: {target!r}")
    if target and matrix.ndim == 2 and matrix.shape[0] != matrix.shape[1]:
        layout = layout.decided(transpose=len(vectors[target]) == matrix.shape[1])
    layout = layout.decided(transpose=bool(layout.trained and layout.trained.transpose))
    if layout.transpose:
        matrix = matrix.T.tocsr() if is_sparse(matrix) else np.moveaxis(matrix, -1, 0)
    if target and len(vectors[target]) != matrix.shape[0]:
        raise InputError(
            f"{source}: {target!r} has {len(vectors[target])} labels, but {name!r} has "
            f"{matrix.shape[0]} rows."
        )

    vectors = {n: vector for n, vector in vectors.items() if len(vector) == matrix.shape[0]}
    table = _table_of_matrix(path, layout, matrix, vectors, target)
    if others.keys() - vectors.keys():  # the file holds more than was read
        table.note("matrix", value=name)
    if is_one_hot:
        table.note("one-hot", value=target)
    return table


def _table_of_matrix(
    path: Path, layout: Layout, matrix: Any, vectors: Arrays, target: str | None
) -> FileTable:
    """The matrix with the `vectors` as facts about its rows, of which `target` holds the labels."""
    n_rows, width = matrix.shape[0], math.prod(matrix.shape[1:])
    if not 0 < width <= MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and may have 1 to {MOST_COLUMNS:,}.")
    if not matrix.dtype.isnative:  # pandas cannot work on the other byte order
        matrix = matrix.astype(np.float64)
    if not is_sparse(matrix) and matrix.ndim <= 2:
        matrix = pd.DataFrame(matrix.reshape(n_rows, width), copy=False)
    facts = pd.DataFrame({name: each.tolist() for name, each in vectors.items()}, range(n_rows))
    return described(path, layout, matrix, facts).with_roles(
        {target: Role.TARGET} if target else {}
    )


def _matrix_name(path: Path, arrays: Arrays) -> str:
    """The array of measurements: one of a usual name such as X, or else the only matrix."""
    numeric = [name for name, array in arrays.items() if array.dtype.kind in "biufc" and array.ndim]
    named = [name for usual in MATRIX_NAMES for name in numeric if name.lower() == usual]
    wide = [name for name in numeric if arrays[name].size not in arrays[name].shape]
    wide = [name for name in wide if name.lower() not in _LABEL_NAMES] or wide
    if not named and len(wide) != 1:
        raise InputError(
            f"{path} must hold one matrix of real numbers, or call it X. "
            f"It holds {listed(arrays) or 'nothing that can be read'}."
        )
    name = (named or wide)[0]
    if arrays[name].dtype.kind == "c":
        raise InputError(
            f"{path}: {name!r} holds complex numbers. Save their magnitudes, or their real and "
            "imaginary parts side by side."
        )
    return name


def _decoded(one_hot: NDArray[Any], shape: tuple[int, ...], where: str) -> NDArray[Any]:
    """Each sample's class, from one-hot labels. MATLAB often has a sample in each column."""
    for marks in (one_hot, one_hot.T):
        is_coded = marks.ndim == 2 and len(marks) in shape and np.isin(marks, (-1, 0, 1)).all()
        if is_coded and ((marks == 1).sum(axis=1) == 1).all():
            return np.asarray(marks.argmax(axis=1))
    raise InputError(
        f"{where} has shape {one_hot.shape}, but is not one-hot. Give one label for each row."
    )


# --- A matrix beside facts about its rows, which is also what AnnData and R hold ---


def described(path: Path, layout: Layout, matrix: Any, facts: pd.DataFrame) -> FileTable:
    """A table of measurements, with the `facts` that describe its rows.

    The index of `facts` holds the rows' names, if they have any. If there is only one fact, that is
    the labels.
    """
    table = table_of_any(path, layout, matrix)
    table = replace(table, roles=dict.fromkeys(table.names, Role.NUMBER), is_arranged=True)
    if layout.transpose:
        table.note("turned")
    # A fact must not replace the feature of the same name, such as the gene SEX.
    names = matrix.names if isinstance(matrix, NamedSparse) else table.names
    taken = set(map(plain, names if table.has_names else ()))
    facts = facts.rename(columns=lambda name: f"{name} of sample" if plain(name) in taken else name)
    roles = {facts.columns[0]: Role.TARGET} if facts.shape[1] == 1 else {}
    if ids := names_in(facts.index):
        facts[ROW_NAME], roles[ROW_NAME] = ids, Role.ID
    return table.with_facts(facts).with_roles(roles)


def table_of_any(path: Path, layout: Layout, matrix: Any) -> FileTable:
    """The table of a frame, or of what no frame can hold. Columns without names are numbered."""
    is_frame = isinstance(matrix, pd.DataFrame)
    frame = matrix if is_frame else pd.DataFrame(index=range(matrix.shape[0]))
    names = names_in(frame.columns)
    frame = with_names(frame, names or numbered(frame.shape[1]))
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    has_names = bool(names) or isinstance(matrix, NamedSparse)
    layout = layout if has_names else replace(layout, header=0)
    return table_of(path, layout, frame, has_names=has_names, values=None if is_frame else matrix)


def names_in(index: "pd.Index[Any]") -> list[str] | None:
    """None if the rows or the columns are only numbered."""
    return None if index.dtype.kind in "iu" else list(map(cells.as_text, index))
