"""A data set from one file or several. This is `ksda.read`, and every command uses it.

Each file is opened and arranged (opening.py), and gets its labels (labels.py). Its other columns
are then judged, and the tables are set side by side as the blocks of one `Dataset`.
"""

import os
import re
import shlex
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Indices
from ksda._utils.guards import InputError, NoLabelsError
from ksda._utils.signatures import plain_signature
from ksda.data import cells
from ksda.data.batches import with_sets
from ksda.data.dataset import SOLE, Dataset
from ksda.data.design import NONE, Design, Groups
from ksda.data.names import Name
from ksda.data.notes import Note, listed, warn_of
from ksda.data.samples import NamedSparse, are_samples
from ksda.data.schema import Schema
from ksda.data.steps.encoding import FAR, without_marked
from ksda.data.table import FEATURES, Role, Table, judged
from ksda.io import labels
from ksda.io.files import inner_name
from ksda.io.layout import FileTable, Layout, noted, wrong_flag
from ksda.io.opening import arranged, open_table, upright
from ksda.io.sample_ids import rows_for
from ksda.io.spectra import on_common_axis
from ksda.io.turning import turned

AnyPath = str | os.PathLike[str]
Tables = Mapping[str, FileTable]  # by the names of their blocks

_FACTS = set(Role) - {*FEATURES, Role.TARGET, Role.WEIGHT}  # these make up a data set's origin
# These may be codes, but may also be measurements. So only the user can say.
_NINES = (99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99)
_DOUBTFUL_CODES = (*_NINES, 777, 888, 998, 8888, 9998, -9, -77, -88, -99, -777, -99.9, -99.99)
_SETS = re.compile(r"data.?sets?|data|sets?|tasks?|problems?|names?|years?|id|seed|run", re.I)


@plain_signature
def read(
    path: AnyPath | Sequence[AnyPath] | Mapping[str, AnyPath],
    *,
    target: str | Literal[False] | None = None,
    groups: str | None = None,
    batch: str | None = None,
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
    groups, batch, weights : str, optional
        The columns of the subjects, of the batches, and of how much each row counts. By default
        subjects and batches are looked for, which "none" turns off.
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
        With `X`, `y`, `groups`, `batch`, `weights`, `ids` and `sheet`. What the reader had to
        decide or make up is said in one warning.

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
    # For these two, False is no choice of the user's that a model should remember.
    flags |= {"target": None if target is False else target, "exact_labels": exact_labels or None}
    if isinstance(path, Mapping):
        files = {str(name): Path(each) for name, each in path.items()}
    else:
        files = named_files(map(Path, [path] if isinstance(path, str | os.PathLike) else path))
    reader = partial(read_files, has_labels=False) if target is False else read_any
    data = reader(files, Layout.asked(**flags))
    said = [note.sentence(with_samples=True) for note in data.notes]
    said += [f"left out {name} ({role}); see --keep" for name, role in data.left_out.items()]
    for table in data.tables.values():
        assert isinstance(table, FileTable)
        said += [note.sentence() for note in table.cleaned[1]]
    if said:
        warnings.warn(f"{', '.join(map(str, files.values()))}: {'; '.join(said)}.", stacklevel=2)
    if data.groups is None and data.batch is None:
        return data
    return replace(data, design=replace(data.design, subjects=Groups.of(data.design)))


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
    tables = {name: _judged(table) for name, table in labelled(tables, has_labels).items()}
    if len(tables) == 1 and not layout.covariates:  # then the block needs no name
        tables = dict.fromkeys([SOLE], *tables.values())
    data = dataset_of(tables, least_shared=0.5)
    return with_design(data.with_covariates(layout.covariates, SOLE), layout)


def labelled(tables: Tables, has_labels: bool) -> dict[str, FileTable]:
    """As `with_labels`. Of several files, each takes only the flags that name its own columns."""
    if len(tables) == 1:
        return {name: labels.with_labels(table, has_labels) for name, table in tables.items()}
    first = next(iter(tables.values()))
    offered = (name for table in tables.values() for name in table.having(Role.TARGET))
    target = (first.layout.target or next(offered, None)) if has_labels else None
    if has_labels and target is None:
        raise NoLabelsError(
            "With several files, name the labels with --target.", target=first.worded
        )

    def spelled(own: FileTable, name: str, option: str) -> str | None:
        if not any(table.look_for(name) for table in tables.values()):
            first.find(name, option)  # says what is wrong, unless it is a number
            raise wrong_flag(option, f"with several files, give the name of column {name}.")
        return own.look_for(name)

    result = {}
    for block, table in tables.items():
        layout = replace(table.layout, target=target).with_columns(partial(spelled, table))
        result[block] = labels.with_labels(replace(table, layout=layout), layout.target is not None)
    return result


def _judged(table: FileTable) -> FileTable:
    """With a role for every column, which only a training file has to find out."""
    target = table.layout.target
    if target and table.layout.long:  # the order of the file's rows must not change a study
        table = table.take(np.argsort(cells.in_order(table.texts(table.having(Role.ID)[0]))[0]))
    if target:
        labels.check_classes(table)
        table = labels.without_summary_rows(judged(table, labels.labels_of(table)))
    else:
        table = judged(table, None)
    if table.values is None and not table.having(*FEATURES):
        besides = f" besides {target!r}" if target else ""
        raise InputError(
            f"{table.name} has no feature columns{besides}. Name any that looks like an ID, "
            "but is not, in --keep. If it only describes the samples, give it as --metadata.",
            keep=table.left_out,
        )
    if table.has_names or not table.is_arranged:  # nobody types codes into a bare array
        _check_doubtful_codes(table)
    return table


def _check_doubtful_codes(table: FileTable) -> None:
    """Stop at a number such as 99 that occurs twice or more, far from the rest of its column.

    Such a code would be a column's least or greatest value, so only those two are looked at.
    """
    spared = {*table.worded, *table.kept}
    names = [name for name in table.having(Role.NUMBER) if name not in spared]
    if not names or isinstance(table.frame[names[0]].dtype, pd.SparseDtype):
        return
    X = table.frame.iloc[:20_000][names].to_numpy(np.float64, na_value=np.nan)
    ends = np.array([np.fmin.reduce(X), np.fmax.reduce(X)])
    codes = [code for code in _DOUBTFUL_CODES if code not in table.gap_codes]
    for end, place in np.argwhere(np.isin(ends, codes)):
        code, values = ends[end, place], without_marked(X[:, place], table.gap_codes)
        others = values[np.isfinite(values) & (values != code)]
        # Counts reach 99 by chance, so that must lie very far from the rest. A smaller distance is
        # enough for 999 and up, and for a negative code among values that are never negative.
        is_odd = code >= 999 or (code < 0 and (others >= 0).all())
        far = 0.5 if is_odd else FAR
        is_far = len(others) > 3 and np.abs(others - code).min() > far * np.ptp(others) > 0
        if is_far and (count := np.sum(values == code)) > 1:
            name, text = names[place], cells.as_text(code)
            raise InputError(
                f"{table.at(int(np.argmax(values == code)), name)}: {count} cells hold {text}, "
                "far from the column's other values. If that is a code for a gap, give --missing "
                f"{text}. If it is a measurement, give --keep {shlex.quote(name)}.",
                missing=[text],
                keep=[name],
            )


def with_design(data: Dataset, layout: Layout, schema: Schema | None = None) -> Dataset:
    """With the subjects and the batches that the files name. The layouts remember the subjects."""
    kept = [name for table in data.tables.values() for name in table.kept]
    data = with_sets(data, layout.groups != NONE, layout.batch, kept, schema)
    # The next file's groups may be read from a column only if these are that column's very cells.
    column = data.design.column
    if column not in data.origin or (cells.texts(data.origin[column]) != data.groups).any():
        column = None
    left_out, layouts = data.left_out, {}
    for block, own in data.layouts.items():
        roles = {name: left_out.get(name, role) for name, role in own.roles.items()}
        layouts[block] = replace(own, roles=roles, groups=own.groups if layout.groups else column)
    return replace(data, layouts=layouts)


# --- From tables whose rows and columns are settled to a data set ---


def dataset_of(tables: Tables, least_shared: float = 0) -> Dataset:
    """Several tables are joined by the samples' IDs, and never by their order.

    The first table that has labels leads. Every other must have at least one of its samples, and
    the `least_shared` share of the samples of whichever of the two is shorter.
    """
    parts = {name: _dataset_of_one(name, table) for name, table in tables.items()}
    if len(parts) == 1:
        return next(iter(parts.values()))
    ids = {name: _ids(part, tables[name].name) for name, part in parts.items()}
    # There is a row for every sample that has a label, with gaps where a block lacks it.
    leader, *others = [name for name, part in parts.items() if part.y is not None] or parts
    first, every = parts[leader], ids[leader]
    for name in others:
        every = np.append(every, ids[name][rows_for(ids[name], every) < 0])
    rows = {name: rows_for(every, own) for name, own in ids.items()}

    # A later file of any block may hold the labels, so each block remembers how those were read.
    shared = {key: vars(first.layouts[leader])[key] for key in ("target", "classes", "drop_class")}
    blocks, layouts, notes, origin = {}, {}, [], pd.DataFrame(index=range(len(every)))
    for name, part in parts.items():
        is_found = rows[name] >= 0
        n_needed = max(least_shared * min(part.n_rows, first.n_rows), 1)
        if is_found[: first.n_rows].sum() < n_needed:
            raise InputError(
                f"Too few IDs of {tables[name].name} ({listed(ids[name][:3])}, ...) are in "
                f"{tables[leader].name} ({listed(every[:3])}, ...). Blocks must share their "
                "samples."
            )
        notes += [replace(note, block=name) for note in part.notes]
        absent = every[~is_found].tolist()
        notes += noted("not in block", len(absent), samples=absent, block=name)
        notes += noted("only in block", part.n_rows - is_found.sum(), block=name)
        blocks[name] = _reindexed(part.blocks[name], rows[name])
        layouts[name] = replace(part.layouts[name], **shared)
        origin = origin.combine_first(part.sheet.reindex(rows[name]).set_axis(origin.index))
    origin[first.id_names[0]] = every
    y = _agreed("labels", [part.y for part in parts.values()], rows, every)
    weights = _agreed("weights", [part.weights for part in parts.values()], rows, every)
    groups = _agreed("groups", [part.groups for part in parts.values()], rows, every)
    column = next((part.design.column for part in parts.values() if part.design.column), None)
    design = Design(groups, column)
    data = replace(first, blocks=blocks, origin=origin.fillna(""), notes=notes, layouts=layouts)
    return replace(data, y=y, weights=weights, design=design, id_names=first.id_names[:1])


def _dataset_of_one(name: str, table: FileTable) -> Dataset:
    """A data set of one block. For a fit, a folder's spectra become a table on one axis."""
    layout, block = table.layout, table if table.values is None else table.values
    if layout.kind == "spectrum" and table.values is not None and layout.trained is None:
        frame = on_common_axis(list(table.values), table.notes)
        block = FileTable(frame, dict.fromkeys(frame.columns, Role.NUMBER), table.name)
    origin = table.frame[table.having(*_FACTS)].reset_index(drop=True)
    id_names = tuple(filter(origin.__contains__, dict.fromkeys([*layout.id, *table.id_names])))
    # With the roles in the file's order, a next file without a header can be read too.
    roles = {each: table.roles.get(each, Role.IGNORED) for each in table.names}
    layout = replace(layout, roles=roles, header=(layout.header or None) if table.has_names else 0)
    y, weights, design = labels.labels_of(table), labels.weights_of(table), labels.design_of(table)
    data = Dataset({name: block}, origin, y, weights, design, id_names, layout.target)
    return replace(data, notes=table.notes, layouts={name: layout})


def _ids(part: Dataset, source: str) -> NDArray[Any]:
    ids = part.ids
    if ids is None:
        raise InputError(
            f"{source} has no column of sample IDs, by which to join it to the others."
        )
    if len(unusable := ids[pd.Index(ids).duplicated() | (ids == "")]):
        fault = f"{unusable[0]!r} comes twice" if unusable[0] else "one is empty"
        raise InputError(
            f"{source}: the IDs in {part.id_names[0]!r} must each name one row, to join the blocks "
            f"by, but {fault}."
        )
    return ids


def _agreed(what: str, values: list[Any], rows: dict[str, Indices], ids: NDArray[Any]) -> Any:
    """The samples' labels, groups or weights, on which the files must agree.

    For each file, `values` has its own or None, and `rows` has each sample's row in it or −1.
    """
    given = zip(values, rows.values(), strict=True)
    columns = [pd.Series(own, dtype=object).reindex(at) for own, at in given if own is not None]
    if not columns:
        return None
    table = pd.DataFrame(np.column_stack(columns))
    counts = table.map(str, na_action="ignore").nunique(axis=1).to_numpy()
    if (counts != 1).any():
        row = np.argmax(counts != 1)
        fault = "different" if counts[row] else "no"
        raise InputError(f"The files give {fault} {what} for the sample {ids[row]!r}.")
    return np.array([next(cell for cell in row if not pd.isna(cell)) for row in table.to_numpy()])


def _reindexed(block: Any, rows: Indices) -> Any:
    """These rows of a block, with nothing but gaps for −1."""
    is_found = rows >= 0
    if isinstance(block, NamedSparse):
        block = FileTable(block.as_frame(), dict.fromkeys(block.names, Role.NUMBER))
    if isinstance(block, Table):
        frame = block.frame.iloc[rows]
        return replace(block, frame=frame.where(np.broadcast_to(is_found[:, None], frame.shape)))
    if are_samples(block):
        return np.where(is_found, block[rows], None)
    own = np.array(validation.as_numbers(block)[rows], np.float64)
    own[~is_found] = np.nan
    return own


# --- A table of scores, for `ksda rank` ---


def read_scores(path: Path, score: str, classifier: str | None, layout: Layout) -> pd.DataFrame:
    """Data sets by methods; or, from a long table, the columns dataset, method and accuracy."""
    table = open_table(path, replace(layout, as_typed=True))
    table = turned(table) if layout.transpose and not table.is_arranged else upright(table).whole()
    warn_of([note for note in table.notes if note.kind != "turned"], path)
    dataset, method, rule = map(table.look_for, ("dataset", "method", "classifier"))
    if dataset is None or method is None:
        return _scores_by_method(table, dataset or _column_of_data_sets(table))
    if rule is not None:
        rules = table.texts(rule)
        if classifier not in set(rules) and (classifier or len(set(rules)) > 1):
            known = listed(dict.fromkeys(rules))
            raise InputError(f"Choose one of the classifiers in {path} with --classifier: {known}.")
        table = table.take(rules == (classifier or rules[0]))
    scores = table.numbers(table.find(score, "score"), allows_limits=False).values
    columns = {"dataset": table.texts(dataset), "method": table.texts(method), "accuracy": scores}
    return pd.DataFrame(columns)


def _column_of_data_sets(table: FileTable) -> str | None:
    """The first column, if it names or numbers them."""
    name, count = table.names[0], table.shape[0]
    values, wrong, *_ = cells.numbers(table.frame[name], table.decimal)
    counts_up = list(values) in (list(range(count)), list(range(1, count + 1)))
    is_named_so = _SETS.fullmatch(name) or Name.NONE.fits(name)
    return name if 2 * wrong.sum() > count or counts_up or is_named_so else None


def _scores_by_method(table: FileTable, naming: str | None) -> pd.DataFrame:
    """Each column of numbers is a method."""
    scores = {}
    for name in (name for name in table.names if name != naming):
        values, wrong, *_ = cells.numbers(table.frame[name], table.decimal)
        if wrong.any() and pd.isna(values).all():
            warnings.warn(f"Left out column {name!r}, which has no numbers.", stacklevel=2)
        else:
            scores[name] = table.numbers(name, allows_limits=False).values
    index = [f"row {row}" for row in table.frame.index] if naming is None else table.texts(naming)
    return pd.DataFrame(scores, list(index))
