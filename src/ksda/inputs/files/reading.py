"""A data set from any kind of file."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ksda._utils.errors import InputError, NoLabelsError
from ksda.core.representations.on_block import Block
from ksda.inputs import cells, ids
from ksda.inputs.dataset import Dataset, Remarks
from ksda.inputs.files import labels
from ksda.inputs.files.arranging import open_for_model, open_labelled
from ksda.inputs.files.roles import Labelling, Roles, asked_roles, find_labelling
from ksda.inputs.matching import locate
from ksda.inputs.numbers import Tally
from ksda.inputs.scan import Scan
from ksda.inputs.schema import FileOptions, Schema
from ksda.inputs.sheet import Hints, as_names, match_names


def read(
    path: str | os.PathLike[str],
    *,
    target: str | Literal[False] | None = None,
    groups: str | None = None,
    weights: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    metadata: str | os.PathLike[str] | None = None,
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
    path : path
        A table such as CSV, Excel or Parquet; arrays; or a folder of images.
    target : str or False, optional
        The column of labels, or False if there is none. By default it is the one that the format
        names, or else the last. If that one does not look like labels, `y` is None.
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
    path, sheet_path = Path(path), None if metadata is None else Path(metadata)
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
        data = read_dataset(path, replace(roles, has_labels=target is not False), hints)
    except NoLabelsError as error:
        data = read_dataset(path, replace(roles, has_labels=False), hints)
        data.remarks.notes.append(f"read without labels. {str(error).removesuffix('.')}")
    remarks = data.remarks
    said = [*remarks.notes, *(f"left out {name} ({why})" for name, why in remarks.left_out.items())]
    if remarks.n_unlabelled:
        said.append(f"left out {remarks.n_unlabelled:,} row(s) without a label")
    if said:
        warnings.warn(f"{path}: {'; '.join(said)}.", stacklevel=2)
    return data


def read_dataset(path: Path, roles: Roles, hints: Hints | None = None) -> Dataset:
    """A training set. Its columns decide the schema."""
    hints = hints or Hints()
    sheet, roles = open_labelled(path, roles, hints)
    labelling, asked = find_labelling(sheet, roles), asked_roles(sheet, roles)
    scan = Scan(sheet, labelling.places | {p for p, role in asked.items() if role == "categorical"})
    choice, target = labels.Choice(), labelling.target
    if target is not None:
        choice = labels.Choice.asked(hints, texts := cells.texts(scan.texts[target]), sheet)
        scan.use_rows(labels.choose_rows(texts, choice, sheet.notes))
        labels.check_classes(texts[scan.is_used], sheet, target, is_named=roles.target is not None)

    kinds, left_out = scan.kinds(asked, labelling.places)
    if not kinds:
        besides = "" if target is None else f" besides {sheet.names[target]!r}"
        raise InputError(
            f"{sheet.path} has no feature columns{besides}. "
            "Name any that looks like an ID, but is not, in --keep."
        )
    names = [sheet.names[place] for place in kinds]
    match_names(names, names, sheet.path)  # refuses several kept columns without a name
    encoding, features, tally = scan.learn(kinds, target, hints.below_limit or "half")
    options = FileOptions(
        target=None if target is None else sheet.names[target],
        groups=None if labelling.groups is None else sheet.names[labelling.groups],
        kept_classes=choice.kept,
        dropped_classes=choice.dropped,
        decimal=sheet.decimal,
        is_turned=sheet.is_turned,
        first_index=sheet.first_index,
        picture=sheet.picture,
        long=hints.long,
        columns=hints.columns,
        missing=tuple(hints.missing),
    )
    shape = sheet.picture or sheet.shape
    schema = Schema(encoding, options=options)
    if shape and math.prod(shape) == encoding.n_numeric:  # else --ignore has broken the shape
        schema = schema.with_block(Block("auto", 0, shape))
    return _dataset(scan, labelling, schema, left_out, features, tally)


def read_test_set(path: Path, schema: Schema, roles: Roles, hints: Hints) -> Dataset:
    """Labelled rows, read as a fitted model's training file was."""
    sheet, roles, schema = open_for_model(path, schema, roles, hints)
    encoding, options = schema.encoding, schema.options
    if roles.target is None and options.target is not None and encoding.has_header:
        roles = replace(roles, target=options.target)
    elif roles.target is None and sheet.width == encoding.width > encoding.target_place:
        roles = replace(roles, target=str(encoding.target_place + 1))
    if roles.groups is None and encoding.has_header and options.groups in sheet.names:
        roles = replace(roles, groups=options.groups)
        sheet.notes.append(f"rows are grouped by {options.groups!r}, as in the fit; see --groups")
    labelling = find_labelling(sheet, roles)
    places, target = locate(encoding, sheet, *labelling.places), labelling.target
    assert target is not None
    if target in places:
        raise InputError(
            f"Column {sheet.names[target]!r} of {path} is one of the model's features. "
            "Name the labels with --target, or give --metadata."
        )
    scan = Scan(sheet, labelling.places | set(places[encoding.n_numeric :]))
    asked = labels.Choice.asked(hints, texts := cells.texts(scan.texts[target]), sheet)
    remembered = labels.Choice(options.kept_classes, options.dropped_classes + asked.dropped)
    scan.use_rows(labels.choose_rows(texts, asked if asked.kept else remembered, sheet.notes))
    if not scan.is_used.any():
        raise InputError(f"{path} has no rows with a label to test on. See --target.")
    others = sorted({p for p in scan.used if p < sheet.width} - {*places, *labelling.places})
    left_out = {p: why for p in others if (why := ids.id_reason(sheet, p, scan.used[p]))}
    schema = replace(schema, options=replace(options, target=sheet.names[target]))
    return _dataset(scan, labelling, schema, left_out, *scan.features(encoding, places))


def _dataset(
    scan: Scan, labelling: Labelling, schema: Schema, left_out: dict[int, str], X: Any, tally: Tally
) -> Dataset:
    """Add to the features X all that the sheet says of its rows."""
    sheet, (target, groups, weights) = scan.sheet, labelling
    if tally.below and schema.encoding.below_limit:
        sheet.notes.append(f"read {tally.describe_below(schema.encoding.below_limit)}")
    if weights is not None:
        sheet.notes.append(f"rows are weighted by {sheet.names[weights]!r}; see --weights")
    reasons = {scan.name(place): why for place, why in left_out.items()}
    n_unlabelled = 0 if target is None else labels.count_unlabelled(scan.texts[target])

    named = [place for place, role in sheet.declared.items() if role == "ID" and place in scan.used]
    named += [place for place, why in left_out.items() if ids.names_rows(why)]
    # A column without a name is most likely a row number, so any other ID comes before it.
    named.sort(key=lambda place: place not in sheet.declared and not sheet.names[place])
    others = [*(p for p in left_out if p in scan.used), *range(sheet.width, len(sheet.names))]
    return Dataset(
        X,
        schema,
        scan.origin(place for place in dict.fromkeys(named + others) if place != target),
        None if target is None else labels.read_labels(scan.used[target]),
        None if groups is None else labels.read_groups(scan.used[groups], groups, sheet),
        None if weights is None else labels.read_weights(scan.used[weights], weights, sheet),
        tuple(dict.fromkeys(scan.name(place) for place in named if place != target)),
        Remarks(reasons, list(dict.fromkeys(sheet.notes)), n_unlabelled, tally),
    )
