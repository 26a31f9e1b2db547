"""A training set from one file or several. This is `ksda.read`, and every command uses it."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Indices
from ksda._utils.guards import InputError, NoLabelsError
from ksda.data.dataset import SOLE, Dataset
from ksda.data.design import Design
from ksda.data.names import as_names
from ksda.data.notes import Note, listed
from ksda.data.samples import are_samples
from ksda.data.schema import Schema
from ksda.data.subjects import with_subjects
from ksda.data.table import FEATURES, Role, Table, judged
from ksda.io.files import inner_name
from ksda.io.gaps import check_doubtful_codes, with_gap_marks
from ksda.io.grid import wrong_length
from ksda.io.joining import SampleSheet, joined
from ksda.io.labels import (
    NO_GROUPS,
    check_classes,
    find_target,
    groups_of,
    labels_of,
    weights_of,
    with_asked_roles,
    with_labelled_rows,
    with_target,
    without_summary_rows,
)
from ksda.io.layout import FileTable, Layout, flag_of
from ksda.io.opening import open_table
from ksda.io.pivoting import check_not_long, in_order, is_long_too, pivoted
from ksda.io.sample_ids import rows_for
from ksda.io.spectra import on_common_axis
from ksda.io.turning import has_samples_in_columns, turned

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
    exact_labels: bool = False,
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
        The column of subjects or batches, and that of how much each row counts. By default the
        groups are any subjects that the file names, which "none" turns off.
    ignore, keep, categorical : str or list of str
        Columns to leave out, to use though they look like IDs, and to read as categories.
    metadata : path, optional
        A sample sheet, which is joined by the samples' IDs.
    join_on : str, optional
        The column of those IDs, if the reader cannot tell.
    classes, drop_class : str or list of str
        The classes to use, if not all, and those to leave out.
    exact_labels : bool
        Keep every label as typed. By default spellings such as Case and case are one class, and
        rows labelled like NA or QC are left out.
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
    flags = {name: value for name, value in locals().items() if name != "path"}
    layout = Layout.asked(
        **flags
        | {"target": None if target is False else target, "exact_labels": exact_labels or None}
    )
    if isinstance(path, Mapping):
        files = {str(name): Path(each) for name, each in path.items()}
    else:
        files = named_files(map(Path, [path] if isinstance(path, str | os.PathLike) else path))
    data = (
        read_files(files, layout, has_labels=False) if target is False else read_any(files, layout)
    )
    said = [note.sentence(with_samples=True) for note in data.notes]
    said += [f"left out {name} ({role}); see --keep" for name, role in data.left_out.items()]
    for table in data.tables.values():
        assert isinstance(table, FileTable)
        said += [note.sentence() for note in table.cleaned[1]]
    if said:
        warnings.warn(f"{', '.join(map(str, files.values()))}: {'; '.join(said)}.", stacklevel=2)
    return data


def named_files(paths: Iterable[Path]) -> dict[str, Path]:
    """Each is named by its stem, unless it was given as NAME=FILE."""
    files: dict[str, Path] = {}
    for given in paths:
        name, _, rest = str(given).partition("=")
        is_named = bool(name and rest) and not given.exists()
        name, path = (name, Path(rest)) if is_named else (inner_name(given.resolve()).stem, given)
        if name in files:
            raise InputError(f"Two blocks would be named {name!r}. Give each as NAME=FILE.")
        files[name] = path
    if not files:
        raise InputError("No file was given.")
    return files


def read_any(files: Mapping[str, Path], layout: Layout) -> Dataset:
    """With labels if the files plainly have some, and otherwise without."""
    try:
        return read_files(files, layout)
    except NoLabelsError as error:
        data = read_files(files, layout, has_labels=False)
        data.notes.append(Note("no labels", value=str(error).removesuffix(".")))
        return data


def read_files(files: Mapping[str, Path], layout: Layout, *, has_labels: bool = True) -> Dataset:
    """One file, or a block from each of several."""
    tables = {name: arranged(open_table(path, layout)).whole() for name, path in files.items()}
    if len(tables) == 1:
        ((name, table),) = tables.items()
        data = dataset_of(_judged(table, has_labels))
        return with_design(data.with_covariates(layout.covariates, name), layout)
    target = layout.target or next(
        (n for t in tables.values() for n in t.having(Role.TARGET)), None
    )
    if has_labels and target is None:
        raise NoLabelsError("With several files, name the labels with --target.")
    tables = with_own_flags(tables, target if has_labels else None)
    parts = {n: dataset_of(_judged(t, t.layout.target is not None)) for n, t in tables.items()}
    data = side_by_side(parts, files, least_shared=0.5).with_covariates(layout.covariates, "")
    return with_design(data, layout)


def with_design(data: Dataset, layout: Layout, schema: Schema | None = None) -> Dataset:
    """With any subjects that the files name. The layouts remember their column."""
    if layout.groups == NO_GROUPS:
        return data
    data = with_subjects(data, schema, [name for t in data.tables.values() for name in t.kept])
    left_out, layouts = data.left_out, {}
    for block, own in data.layouts.items():
        roles = {name: left_out.get(name, role) for name, role in own.roles.items()}
        layouts[block] = replace(own, roles=roles).decided(groups=data.design.column)
    return replace(data, layouts=layouts)


def arranged(table: FileTable) -> FileTable:
    """With a sample in each row, any sample sheet joined, and gaps for the marks of --missing."""
    layout, sheet = table.layout, None
    if layout.metadata is not None:
        own = Layout(
            encoding=layout.encoding if "encoding" in layout.given else None, as_typed=True
        )
        sheet = SampleSheet.of(upright(open_table(Path(layout.metadata), own)).whole(), layout)
    elif layout.join_on is not None:
        raise InputError("--join-on needs a second file to join. Give it with --metadata.")
    if layout.trained is not None and is_long_too(table, layout.trained):
        table = table.decided(long=layout.trained.long)
    if table.layout.long is not None:
        if table.values is not None or layout.transpose:
            raise InputError(
                f"--long needs {table.name} as a table with a row for each measurement."
            )
        if layout.columns is not None:
            raise InputError("--columns has no use beside --long, whose third part is the values.")
        table = pivoted(upright(table))
    elif not table.is_arranged:
        table = table if layout.trained and not sheet else table.whole()
        table = turned(table, sheet) if has_samples_in_columns(table, sheet) else upright(table)
    elif (layout.columns and layout.kind != "spectrum") or (layout.transpose and layout.kind):
        flag = "--columns" if layout.columns else "--transpose"
        raise InputError(f"{flag}: {table.name} cannot have its samples in columns.")
    if sheet is not None:
        table = joined(table, sheet)
    return with_gap_marks(table.decided(transpose=False))


def upright(table: FileTable) -> FileTable:
    """For a table that is not turned: no row may end early, and the heading gives only names."""

    def checked(frame: pd.DataFrame) -> pd.DataFrame:
        if table.short_rows:
            number = min(table.short_rows)
            raise wrong_length(table.name, number, table.short_rows[number], table.shape[1])
        return frame

    if table.heading is not None and len(table.heading) > 1:
        table.note("header rows", len(table.heading) - 1)
    return replace(
        table, frame=checked(table.frame), rest=map(checked, table.rest) if table.rest else ()
    )


def _judged(table: FileTable, has_labels: bool) -> FileTable:
    """Only the rows that are samples of a class, with a role for every column."""
    table = with_asked_roles(table)
    table = with_target(table, find_target(table) if has_labels else None)
    if has_labels and table.layout.long:  # the order of the file's rows must not change a study
        table = table.take(np.argsort(in_order(table.texts(table.having(Role.ID)[0]))[0]))
    if has_labels:
        check_not_long(table)
        table = with_labelled_rows(table)
        check_classes(table)
    table = judged(table, labels_of(table))
    if has_labels:
        table = without_summary_rows(table)
    if table.values is None:
        if not table.having(*FEATURES):
            besides = f" besides {table.layout.target!r}" if has_labels else ""
            raise InputError(
                f"{table.name} has no feature columns{besides}. Name any that looks like an ID, "
                "but is not, in --keep. If it only describes the samples, give it as --metadata."
            )
        check_doubtful_codes(table)
    return table


def dataset_of(table: FileTable, *, is_for_model: bool = False) -> Dataset:
    """A table whose rows and columns are settled."""
    layout, block = table.layout, table if table.values is None else table.values
    if layout.kind == "spectrum" and table.values is not None and not is_for_model:
        frame = on_common_axis(list(table.values), table.notes)
        block = FileTable(frame, dict.fromkeys(frame.columns, Role.NUMBER), table.name)
    facts = [
        n
        for n in table.names
        if table.roles.get(n) not in (None, *FEATURES, Role.TARGET, Role.WEIGHT)
    ]
    origin = table.frame[facts].reset_index(drop=True)
    asked = [table.find(name, "--id") for name in layout.id]
    weights, design = (
        weights_of(table),
        Design(groups_of(table), layout.groups if layout.groups in table.frame else None),
    )
    # Where the roles are kept in the file's order, a next file without a header can be read too.
    roles = {name: table.roles.get(name, Role.IGNORED) for name in table.names}
    layout = replace(layout, roles=roles, header=layout.header if table.has_names else 0)
    if table.has_names and not layout.header:
        layout = replace(layout, header=None)
    id_names = tuple(name for name in dict.fromkeys([*asked, *table.id_names]) if name in origin)
    return Dataset(
        {SOLE: block},
        origin,
        labels_of(table),
        weights,
        design,
        id_names,
        layout.target,
        table.notes,
        {SOLE: layout},
    )


# --- Several files as blocks, which are joined by the samples' IDs and never by their order ---


def with_own_flags(tables: Mapping[str, FileTable], target: str | None) -> dict[str, FileTable]:
    """Each table with only the flags that name one of its own columns.

    Some table must have each.
    """
    first = next(iter(tables.values()))
    asked = vars(replace(first.layout, target=target))
    flags = {
        name: as_names(asked[name] or ())
        for name in ("target", "groups", "weights", "id", "ignore", "keep", "categorical")
    }
    for flag, columns in flags.items():
        for column in columns:
            if column != NO_GROUPS and not any(table.look_for(column) for table in tables.values()):
                first.find(column, flag_of(flag))  # says what is wrong, unless it is a number
                raise InputError(
                    f"{flag_of(flag)}: with several files, give the name of column {column}."
                )
    result = {}
    for block, table in tables.items():
        own: dict[str, Any] = {}
        for flag, columns in flags.items():
            found = tuple(name for name in columns if name == NO_GROUPS or table.look_for(name))
            own[flag] = found if isinstance(asked[flag], tuple) else next(iter(found), None)
        result[block] = replace(table, layout=replace(table.layout, **own))
    return result


def side_by_side(
    parts: Mapping[str, Dataset], files: Mapping[str, Path], least_shared: float
) -> Dataset:
    """With a row for every sample that has a label, and gaps where a block lacks a sample."""
    ids = {name: _ids(part, files[name]) for name, part in parts.items()}
    labelled = [name for name, part in parts.items() if part.y is not None] or list(parts)
    first, every = parts[labelled[0]], ids[labelled[0]]
    for name in labelled[1:]:
        every = np.append(every, ids[name][rows_for(ids[name], every) < 0])
    rows = {name: rows_for(every, own) for name, own in ids.items()}
    notes, origin = [], pd.DataFrame(index=range(len(every)))
    for name, part in parts.items():
        own = rows[name]
        if np.sum(own[: first.n_rows] >= 0) < max(least_shared * min(part.n_rows, first.n_rows), 1):
            raise InputError(
                f"Too few IDs of {files[name]} ({listed(ids[name][:3])}, ...) are in "
                f"{files[labelled[0]]} ({listed(every[:3])}, ...). Blocks must share their samples."
            )
        notes += [replace(note, block=name) for note in part.notes]
        if (own < 0).any():
            notes.append(
                Note("not in block", int(np.sum(own < 0)), samples=list(every[own < 0]), block=name)
            )
        if n_spare := part.n_rows - int(np.sum(own >= 0)):
            notes.append(Note("only in block", n_spare, block=name))
        origin = origin.combine_first(part.sheet.reindex(own).set_axis(origin.index))
    origin[first.id_names[0]] = every
    y, groups, weights = (
        _agreed(what, {name: pick(part) for name, part in parts.items()}, rows, every)
        for what, pick in (
            ("labels", attrgetter("y")),
            ("groups", attrgetter("groups")),
            ("weights", attrgetter("weights")),
        )
    )
    column = next((part.design.column for part in parts.values() if part.design.column), None)
    # A later file of any block may hold the labels, so each block remembers how those were read.
    shared = {name: vars(first.layouts[SOLE])[name] for name in ("target", "classes", "drop_class")}
    layouts = {name: replace(part.layouts[SOLE], **shared) for name, part in parts.items()}
    blocks = {name: _reindexed(part.blocks[SOLE], rows[name]) for name, part in parts.items()}
    return Dataset(
        blocks,
        origin.fillna(""),
        y,
        weights,
        Design(groups, column),
        first.id_names[:1],
        first.target,
        notes,
        layouts,
    )


def _ids(part: Dataset, path: Path) -> Any:
    if part.ids is None:
        raise InputError(f"{path} has no column of sample IDs, by which to join it to the others.")
    if len(twice := part.ids[pd.Index(part.ids).duplicated() | (part.ids == "")]):
        raise InputError(
            f"{path}: the IDs in {part.id_names[0]!r} must each name one row, to join the blocks "
            f"by, but {f'{twice[0]!r} comes twice' if twice[0] else 'one is empty'}."
        )
    return part.ids


def _agreed(what: str, values: Mapping[str, Any], rows: Mapping[str, Indices], ids: Any) -> Any:
    """The samples' labels, groups or weights, from whichever files give them."""
    given = {
        n: pd.Series(v, dtype=object).reindex(rows[n]).to_numpy()
        for n, v in values.items()
        if v is not None
    }
    if not given:
        return None
    table = pd.DataFrame(given)
    counts = table.map(str, na_action="ignore").nunique(axis=1).to_numpy()
    if (counts != 1).any():
        row = np.argmax(counts != 1)
        raise InputError(
            f"The files give {'different' if counts[row] else 'no'} {what} for the sample "
            f"{ids[row]!r}."
        )
    return np.array([next(cell for cell in row if not pd.isna(cell)) for row in table.to_numpy()])


def _reindexed(block: Any, rows: Indices) -> Any:
    """These rows of a block, with nothing but gaps for −1."""
    if isinstance(block, Table):
        frame = block.frame.iloc[rows]
        return replace(
            block,
            frame=frame.where(np.broadcast_to((rows >= 0)[:, None], frame.shape))
            if (rows < 0).any()
            else frame,
        )
    if are_samples(block):
        return np.where(rows < 0, None, block[rows])
    own = np.array(validation.as_numbers(block)[rows], np.float64)
    own[rows < 0] = np.nan
    return own
