"""A matrix whose rows and columns have names, with a frame that describes its rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ksda.inputs.cells import texts
from ksda.inputs.formats.arrays import sheet_of_arrays
from ksda.inputs.sheet import Hints, Sheet, plain


def sheet_of_named_matrix(
    path: Path, matrix: Any, names: list[str] | None, ids: Any, samples: pd.DataFrame
) -> Sheet:
    """`ids` and `names` are None if the rows or the columns have none."""
    sheet = sheet_of_arrays(path, {"X": matrix}, Hints(transpose=False))
    if names is not None:
        sheet = replace(sheet, names=names, has_header=True)
    extras = {} if ids is None else {"row name": texts(pd.Series(ids))}
    extras |= {str(name): texts(column) for name, column in samples.items()}
    # An extra would replace the feature of the same name, such as the gene SEX.
    taken = {plain(name) for name in names or ()}
    extras = {f"{n} of sample" if plain(n) in taken else n: row for n, row in extras.items()}
    target = list(extras)[-1] if samples.shape[1] == 1 else None
    sheet = replace(sheet, declared={} if ids is None else {sheet.width: "ID"})
    return sheet.with_extras(pd.DataFrame(extras, range(matrix.shape[0]), dtype=object), target)
