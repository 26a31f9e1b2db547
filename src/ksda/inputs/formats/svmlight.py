"""svmlight and LIBSVM files: on each line a label, then index:value for what is not zero."""

from dataclasses import replace
from pathlib import Path

from scipy import sparse

from ksda.inputs.formats.arrays import sheet_of_arrays
from ksda.inputs.guards import check_size, parsing
from ksda.inputs.sheet import Hints, Sheet


def open_svmlight(path: Path, hints: Hints) -> Sheet:
    from sklearn.datasets import load_svmlight_file  # too slow to import for every other format

    check_size(path, path.stat().st_size)
    with parsing(path, "svmlight"), path.open("rb") as file:
        file.seek(3 if file.read(3) == b"\xef\xbb\xbf" else 0)
        matrix, labels, queries = load_svmlight_file(file, zero_based=True, query_id=True)
    # The format does not say where indices start, and a file need not use the first or the last.
    first, width, notes = hints.first_index, hints.expected_width, []
    if first is None:
        first = int(matrix.indices.min(initial=1) > 0)
        if first and width is not None and matrix.shape[1] != width + 1:
            notes.append("took the indices to count from 1, as the model's own file had none")
    n_values, matrix = matrix.nnz, matrix[:, first:]
    matrix.resize((matrix.shape[0], width or matrix.shape[1]))
    if matrix.nnz < n_values:
        notes.append(f"left out {n_values - matrix.nnz} value(s) at indices that the model lacks")
    # If the file has no query IDs, that vector is empty, and so is passed over.
    arrays = {"X": sparse.csr_array(matrix), "label": labels, "qid": queries}
    sheet = sheet_of_arrays(path, arrays, replace(hints, transpose=False))
    names = [*map(str, range(first, first + sheet.width)), *sheet.names[sheet.width :]]
    return replace(sheet, names=names, notes=notes, first_index=first)
