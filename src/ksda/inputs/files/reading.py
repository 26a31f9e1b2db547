"""A data set from any kind of file."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ksda._utils.errors import InputError, NoLabelsError
from ksda.core.representations.on_block import Block
from ksda.inputs import cells, ids
from ksda.inputs.dataset import Dataset, Remarks
from ksda.inputs.encoding import Encoding
from ksda.inputs.files import labels
from ksda.inputs.files.arranging import open_for_model, open_labelled
from ksda.inputs.files.roles import Labelling, Roles, asked_roles, find_labelling
from ksda.inputs.matching import locate
from ksda.inputs.scan import Scan
from ksda.inputs.schema import FileOptions, Schema
from ksda.inputs.sheet import Hints, listed, match_names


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
    classes: Sequence[str] = (),
    drop_class: Sequence[str] = (),
    **options: Any,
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
    classes, drop_class : str or list of str
        The classes to use, if not all, and those to leave out.
    **options
        `join_on`, `below_limit`, `sheet`, `header`, `delimiter`, `decimal`, `encoding` and
        `transpose`, as the manual's page on data files describes them.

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

    def many(names: Any) -> list[str]:
        return list(map(str, np.atleast_1d(np.asarray(names, dtype=object))))

    if unknown := options.keys() - set(_OPTIONS):
        raise TypeError(
            f"read() has no keyword {unknown.pop()!r}. Its options are {listed(_OPTIONS)}."
        )
    sheet_path = None if metadata is None else Path(metadata)
    hints = Hints(
        metadata=sheet_path, classes=many(classes), drop_class=many(drop_class), **options
    )
    name, groups, weights = (
        None if n is None or n is False else str(n) for n in (target, groups, weights)
    )
    roles = Roles(name, groups, many(ignore), many(keep), many(categorical), weights=weights)
    try:
        data = read_dataset(Path(path), replace(roles, has_labels=target is not False), hints)
    except NoLabelsError as error:
        data = read_dataset(Path(path), replace(roles, has_labels=False), hints)
        data.remarks.notes.append(f"read without labels. {str(error).removesuffix('.')}")
    remarks = data.remarks
    said = [*remarks.notes, *(f"left out {name} ({why})" for name, why in remarks.left_out.items())]
    said += [f"left out {remarks.n_unlabelled:,} row(s) without a label"] * bool(
        remarks.n_unlabelled
    )
    if said:
        warnings.warn(f"{path}: {'; '.join(said)}.", stacklevel=2)
    return data


_OPTIONS = (
    "join_on",
    "below_limit",
    "sheet",
    "header",
    "delimiter",
    "decimal",
    "encoding",
    "transpose",
)


def read_dataset(path: Path, roles: Roles, hints: Hints | None = None) -> Dataset:
    """A training set. Its columns decide the schema."""
    hints = hints or Hints()
    sheet, roles = open_labelled(path, roles, hints)
    labelling, asked = find_labelling(sheet, roles), asked_roles(sheet, roles)
    scan = Scan(sheet, labelling.places | {p for p, role in asked.items() if role == "categorical"})
    y, n_unlabelled, choice, target = None, 0, labels.Choice(), labelling.target
    if target is not None:
        choice = labels.Choice.asked(hints, cells.texts(scan.texts[target]), sheet)
        y, n_unlabelled = _choose_rows(scan, target, choice)
        labels.check_classes(y, sheet, target, is_named=roles.target is not None)

    kinds, left_out = scan.kinds(asked, labelling.places)
    if not kinds:
        besides = "" if target is None else f" besides {sheet.names[target]!r}"
        raise InputError(
            f"{sheet.path} has no feature columns{besides}. "
            "Name any that looks like an ID, but is not, in --keep."
        )
    names = [sheet.names[place] for place in kinds]
    match_names(names, names, sheet.path)  # refuses several kept columns without a name
    encoding = replace(Encoding.of(sheet, kinds, target), below_limit=hints.below_limit or "half")
    encoding, features, tally = scan.learn(encoding)
    options = FileOptions(
        target=None if target is None else sheet.names[target],
        groups=None if labelling.groups is None else sheet.names[labelling.groups],
        kept_classes=choice.kept,
        dropped_classes=choice.dropped,
        decimal=sheet.decimal,
        is_turned=sheet.is_turned,
        first_index=sheet.first_index,
        picture=sheet.picture,
    )
    shape = sheet.picture or sheet.shape
    is_whole = shape is not None and math.prod(shape) == encoding.n_numeric
    schema = Schema(
        encoding, (Block("auto", 0, shape),) if shape and is_whole else (), options=options
    )
    return _dataset(
        scan, labelling, schema, features, y, left_out, Remarks({}, [], n_unlabelled, tally)
    )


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
    asked = labels.Choice.asked(hints, cells.texts(scan.texts[target]), sheet)
    remembered = labels.Choice(options.kept_classes, options.dropped_classes + asked.dropped)
    y, n_unlabelled = _choose_rows(scan, target, asked if asked.kept else remembered)
    if not len(y):
        raise InputError(f"{path} has no rows with a label to test on. See --target.")
    others = sorted(
        {place for place in scan.used if place < sheet.width} - {*places, *labelling.places}
    )
    left_out = {p: why for p in others if (why := ids.id_reason(sheet, p, scan.used[p]))}
    features, tally = scan.features(encoding, places)
    schema = replace(schema, options=replace(options, target=sheet.names[target]))
    return _dataset(
        scan, labelling, schema, features, y, left_out, Remarks({}, [], n_unlabelled, tally)
    )


def _choose_rows(scan: Scan, target: int, choice: labels.Choice) -> tuple[NDArray[Any], int]:
    """Leave out the rows that have no label, or an unwanted one. Gives the rest's, and a count."""
    texts = cells.texts(scan.texts[target])
    is_used, n_unlabelled = labels.choose_rows(texts, choice, scan.sheet.notes)
    scan.use_rows(is_used)
    return texts[is_used], n_unlabelled


def _dataset(
    scan: Scan,
    labelling: Labelling,
    schema: Schema,
    features: Any,
    y: NDArray[Any] | None,
    left_out: dict[int, str],
    remarks: Remarks,
) -> Dataset:
    sheet, groups, weights = scan.sheet, labelling.groups, labelling.weights
    if remarks.tally.below and schema.encoding.below_limit:
        sheet.notes.append(f"read {remarks.tally.describe_below(schema.encoding.below_limit)}")
    if weights is not None:
        sheet.notes.append(f"rows are weighted by {sheet.names[weights]!r}; see --weights")
    remarks.notes.extend(dict.fromkeys(sheet.notes))
    remarks.left_out.update({scan.name(place): why for place, why in left_out.items()})

    named = [place for place, role in sheet.declared.items() if role == "ID" and place in scan.used]
    named += [place for place, why in left_out.items() if ids.names_rows(why)]
    named.sort(key=lambda place: place not in sheet.declared and not sheet.names[place])
    described = [
        *named,
        *(p for p in left_out if p in scan.used),
        *range(sheet.width, len(sheet.names)),
    ]
    origin = scan.origin(place for place in dict.fromkeys(described) if place != labelling.target)
    return Dataset(
        features,
        schema,
        origin,
        None if y is None else labels.typed_labels(y),
        None if groups is None else labels.read_groups(scan.used[groups], groups, sheet),
        None if weights is None else labels.read_weights(scan.used[weights], weights, sheet),
        tuple(dict.fromkeys(scan.name(place) for place in named if place != labelling.target)),
        remarks,
    )
