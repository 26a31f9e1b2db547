"""`ksda.read`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ksda._utils.validation import NoLabelsError
from ksda.inputs.dataset import Dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.files.several import named_files, read_files
from ksda.inputs.sheet import Hints, as_names

AnyPath = str | os.PathLike[str]


def read(
    path: AnyPath | Sequence[AnyPath] | Mapping[str, AnyPath],
    *,
    target: str | Literal[False] | None = None,
    groups: str | None = None,
    weights: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    metadata: AnyPath | None = None,
    join_on: str | None = None,
    classes: Sequence[str] = (),
    drop_class: Sequence[str] = (),
    below_limit: str | None = None,
    missing: Sequence[str] = (),
    long: str | Sequence[str] | None = None,
    columns: str | None = None,
    sheet: str | None = None,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    transpose: bool | None = None,
) -> Dataset:
    """Read a file or a folder as the command line does. Its flags are the keywords.

    Parameters
    ----------
    path : path, or a list or a dictionary of paths
        A table such as CSV, Excel or Parquet; arrays; or a folder with a file for each spectrum,
        recording or image. Several are blocks, which are joined by the samples' IDs.
    target : str or False, optional
        The column of labels, or False if there is none. By default it is the one that the format
        names, or else the last. If that one does not look like labels, `y` is None, with a warning.
    groups, weights : str, optional
        The column of subjects or batches, and that of how much each row counts.
    ignore, keep, categorical : str or list of str
        Columns to leave out, to use though they look like IDs, and to read as categories.
    metadata : path, optional
        A sample sheet, which is joined by the samples' IDs.
    join_on : str, optional
        The column of those IDs, if the reader cannot tell.
    classes, drop_class : str or list of str
        The classes to use, if not all, and those to leave out.
    below_limit : {"half", "zero", "gap"}, optional
        What a cell such as `<LOD` becomes. By default it is half the limit.
    missing : str or list of str
        Further words or codes for a gap, such as "Filtered" or -9999.
    long : str or list of str, optional
        For a table with a row for each measurement: its columns of samples, features and values.
        For recordings the feature is the time, and there is a column of values for each channel.
    columns : str, optional
        Text that the wanted sample columns have in their names, such as "LFQ intensity".
    sheet : str, optional
        The name of a workbook's sheet.
    header : int, optional
        The row of column names, counting from 1, or 0 if there is none.
    delimiter, decimal, encoding : str, optional
        What sets a text file's cells apart, its decimal mark and its encoding.
    transpose : bool, optional
        Whether each column is a sample. Like the options before it, this is found out by default.

    Returns
    -------
    Dataset
        With `X`, `y`, `groups`, `weights`, `ids` and `sheet`. What the reader had to decide or make
        up is said in one warning.

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_wine
    >>> load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
    >>> data = ksda.read("wine.csv", target="target")
    >>> data.X.shape
    (178, 13)
    >>> ksda.KSDA().fit(data.X, data.y).classes_.tolist()
    [0, 1, 2]
    """
    if isinstance(path, Mapping):
        files = {str(name): Path(each) for name, each in path.items()}
    else:
        files = named_files(
            [Path(path)] if isinstance(path, str | os.PathLike) else map(Path, path)
        )
    sheet_path = None if metadata is None else Path(metadata)
    target_name, groups, weights, sheet, join_on = (
        None if name is None or name is False else str(name)
        for name in (target, groups, weights, sheet, join_on)
    )
    hints = Hints(delimiter, decimal, encoding, header, sheet, transpose, sheet_path, join_on)
    hints = replace(
        hints,
        below_limit=below_limit,
        classes=as_names(classes),
        drop_class=as_names(drop_class),
        missing=as_names(missing),
        long=None if long is None else ",".join(as_names(long)),
        columns=columns,
    )
    ignore, keep, categorical = map(as_names, (ignore, keep, categorical))
    roles = Roles(target_name, groups, ignore, keep, categorical, weights=weights)
    try:
        data = read_files(files, replace(roles, has_labels=target is not False), hints)
    except NoLabelsError as error:
        data = read_files(files, replace(roles, has_labels=False), hints)
        data.remarks.notes.append(f"read without labels. {str(error).removesuffix('.')}")
    remarks = data.remarks
    said = [*remarks.notes, *(f"left out {name} ({why})" for name, why in remarks.left_out.items())]
    if remarks.n_unlabelled:
        said.append(f"left out {remarks.n_unlabelled:,} row(s) without a label")
    if said:
        warnings.warn(f"{', '.join(map(str, files.values()))}: {'; '.join(said)}.", stacklevel=2)
    return data
