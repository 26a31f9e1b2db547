"""A fitted model's next files, which are read with the layout of those that it was fitted on."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from ksda._utils.arrays import is_sparse, row_blocks
from ksda._utils.guards import InputError
from ksda.data.dataset import COVARIATES, SOLE, Dataset
from ksda.data.names import Name, match_names
from ksda.data.notes import Note, listed, warn_of
from ksda.data.schema import Part, Schema
from ksda.data.steps import Context
from ksda.data.steps.encoding import Encoding
from ksda.data.steps.pictures import Pictures
from ksda.data.subjects import names_subjects
from ksda.data.table import FEATURES, Role, judged, with_names
from ksda.io import folders
from ksda.io.labels import find_target, with_asked_roles, with_labelled_rows, with_target
from ksda.io.layout import FileTable, Layout
from ksda.io.opening import open_table
from ksda.io.reading import (
    arranged,
    dataset_of,
    named_files,
    side_by_side,
    with_design,
    with_own_flags,
)

_SAMPLES_AT_ONCE, _CELLS_AT_ONCE = 1024, 2**22


def read_for_model(paths: Sequence[Path], schema: Schema, layout: Layout) -> Dataset:
    """Labelled samples to test the model on."""
    tables = {name: table.whole() for name, table in _open_blocks(paths, schema, layout).items()}
    return with_design(_as_dataset(tables, schema, has_labels=True), layout, schema)


def parts_for_model(paths: Sequence[Path], schema: Schema, layout: Layout) -> Iterator[Dataset]:
    """Samples for the model to answer, some at a time, so that a file of any length will do.

    Each part's origin holds the IDs for the answers, and its notes are those that are new.
    """
    tables = _open_blocks(paths, schema, layout)
    has_labels = bool(layout.classes or layout.drop_class)  # otherwise every row gets an answer
    if schema.has_blocks or has_labels:
        tables = {name: table.whole() for name, table in tables.items()}
        data = _as_dataset(tables, schema, has_labels=has_labels)
        yield _with_only_ids(data, layout, is_arranged=schema.has_blocks)
        return
    table = tables[SOLE]
    n_said, n_rows, first, last = 0, 0, table.frame.index[0], 0
    is_arranged = bool(table.layout.kind or table.layout.transpose or table.layout.long)
    for part in _in_parts(table):
        data = _with_only_ids(
            _as_dataset({SOLE: part}, schema, has_labels=False), layout, is_arranged
        )
        n_rows, last = n_rows + data.n_rows, part.frame.index[-1]
        yield replace(data, notes=table.notes[n_said:])
        n_said = len(table.notes)
    if table.heading is not None or table.layout.delimiter:
        n_empty = 0 if is_arranged else last - first + 1 - n_rows
        warn_of(
            [*table.notes[n_said:], *([Note("empty rows", n_empty)] if n_empty > 0 else [])],
            table.name,
        )


def _in_parts(table: FileTable) -> Iterator[FileTable]:
    for frame in chain([table.frame], table.rest):
        part = replace(table, frame=frame, rest=())
        size = (
            _SAMPLES_AT_ONCE if table.values is not None else _CELLS_AT_ONCE // frame.shape[1] + 1
        )
        for rows in row_blocks(len(frame), size):
            yield part.take(np.arange(rows.start, rows.stop))


def _with_only_ids(data: Dataset, layout: Layout, is_arranged: bool) -> Dataset:
    """With a file or a column for each sample, answers need an ID even if --id names none."""
    names = data.id_names[: len(layout.id) or int(is_arranged)]
    origin = data.sheet[list(names)]
    return replace(
        data, origin=origin.rename(columns=lambda name: "id" if Name.NONE.fits(name) else name)
    )


def _open_blocks(paths: Sequence[Path], schema: Schema, layout: Layout) -> dict[str, FileTable]:
    if not schema.has_blocks:
        own = _replayed(layout, schema, SOLE)
        # A model of a table of spectra also takes a folder with a file for each.
        if (
            paths[0].is_dir()
            and schema.first.encoding.readings.axis is not None
            and not schema.first.sampling
        ):
            own = own.decided(kind="spectrum")
        if (
            len(paths) > 1 and own.trained is not None and own.trained.kind
        ):  # as the shell lists them
            return {SOLE: arranged(folders.open_files(paths, own))}
        if len(paths) > 1:
            raise InputError(
                "The model was fitted on one table, so give it one at a time, and not "
                f"{len(paths)}."
            )
        return {SOLE: arranged(open_table(next(iter(named_files(paths).values())), own))}
    tables = dict(
        _block_for(name, path, schema, layout) for name, path in named_files(paths).items()
    )
    if len(tables) < len(paths):
        raise InputError("Two files hold the same block. Give each block once, as NAME=FILE.")
    return tables


def _replayed(layout: Layout, schema: Schema, block: str) -> Layout:
    """What the user says of the new file, with what the model remembers of the old one."""
    part = schema.parts[block]
    encoding, trained = part.encoding, schema.layouts.get(block) or Layout()
    # The model's own columns are those to look for. A file may have had more, or there was none.
    own = {
        name: Role.CATEGORY if name in encoding.categories else Role.NUMBER
        for name in encoding.used
    }
    roles = (
        trained.roles
        if own.keys() <= trained.roles.keys()
        else {n: own.get(n, Role.IGNORED) for n in encoding.columns}
    )
    kind = trained.kind
    if kind:  # these columns tell whether a wide file is one sample
        roles = roles | {n: role for n, role in trained.roles.items() if n in ("file", "spectrum")}
    if kind is None and part.sampling is not None:
        kind = (
            "image"
            if isinstance(part.sampling, Pictures)
            else "recording"
            if not encoding.has_names
            else None
        )
    trained = replace(trained, roles=roles, kind=kind, header=None if encoding.has_names else 0)
    return replace(
        layout,
        trained=trained,
        missing=tuple(dict.fromkeys((*trained.missing, *layout.missing))),
        exact_labels=layout.exact_labels or trained.exact_labels,
    )


def _block_for(name: str, path: Path, schema: Schema, layout: Layout) -> tuple[str, FileTable]:
    """The block of that name or, as for test_genes.csv, the only one whose columns the file has."""
    blocks = [block for block in schema.parts if block != COVARIATES]
    if name not in blocks and len(blocks) > 1:
        fitting = [block for block in blocks if _fits(path, schema, block, layout)]
        if len(fitting) != 1:
            raise InputError(
                f"{path} has the columns of {'several' if fitting else 'none'} of the model's "
                f"blocks, {listed(blocks)}. Say which it is, as in {blocks[0]}={path}."
            )
        blocks = fitting
    name = name if name in blocks else blocks[0]
    return name, arranged(open_table(path, _replayed(layout, schema, name)))


def _fits(path: Path, schema: Schema, block: str, layout: Layout) -> bool:
    own = _replayed(replace(layout, absent=None, metadata=None, join_on=None, id=()), schema, block)
    try:
        table = arranged(open_table(path, own))
        table = _for_model(table.take(np.arange(1)), schema.parts[block], has_labels=False)
        schema.parts[block](dataset_of(table, is_for_model=True).blocks[SOLE], Context())
    except ValueError:
        return False
    return True


def _as_dataset(tables: dict[str, FileTable], schema: Schema, *, has_labels: bool) -> Dataset:
    if not schema.has_blocks:
        return dataset_of(_for_model(tables[SOLE], schema.first, has_labels), is_for_model=True)
    first = next(iter(tables.values())).layout
    target = first.target or (first.trained.target if first.trained else None)
    covariates = schema.parts[COVARIATES].encoding.names if COVARIATES in schema.parts else []
    parts = {}
    for name, table in with_own_flags(tables, target if has_labels else None).items():
        table = replace(table, layout=replace(table.layout, covariates=tuple(covariates)))
        table = _for_model(table, schema.parts[name], table.layout.target is not None)
        parts[name] = dataset_of(table, is_for_model=True)
    if len(parts) > 1:
        data = side_by_side(
            parts, {name: Path(table.name) for name, table in tables.items()}, least_shared=0
        )
    else:
        ((name, data),) = parts.items()
        data = replace(data, blocks={name: data.blocks[SOLE]}, layouts={name: data.layouts[SOLE]})
    found = match_names(covariates, map(str, data.origin), "The sheet")
    if absent := [name for name in covariates if name not in found]:
        warnings.warn(
            f"No file has the covariate(s) {listed(absent)}; see --metadata.", stacklevel=2
        )
        return data
    return data.with_covariates(covariates, "")


def _for_model(table: FileTable, part: Part, has_labels: bool) -> FileTable:
    """With the roles that the columns had in training. Any others are no features."""
    trained = table.layout.trained
    assert trained is not None
    table = _named_as_in_training(table, trained, part.encoding)
    if has_labels and table.layout.groups is None and trained.groups in table.names:
        table = table.decided(groups=trained.groups)
        table.note("grouped", value=trained.groups)
    table = with_asked_roles(table)
    table = with_target(table, _target(table, trained) if has_labels else None)
    features = (
        match_names(part.encoding.used, table.names, table.name) if table.values is None else {}
    )
    if table.layout.target in features.values():
        raise InputError(
            f"Column {table.layout.target!r} of {table.name} is one of the model's features. "
            "Name the labels with --target, or give --metadata."
        )
    if has_labels:
        layout = table.layout
        if not layout.classes:  # the classes that the fit left out stay out
            layout = replace(
                layout, classes=trained.classes, drop_class=trained.drop_class + layout.drop_class
            )
        table = with_labelled_rows(replace(table, layout=layout))
        if not table.shape[0]:
            raise InputError(f"{table.name} has no rows with a label to test on. See --target.")
    # Other columns may name the samples or their subjects.
    spare = set(table.names) - table.roles.keys() - set(features.values())
    others = [name for name in table.worded if name in spare]
    others += sorted(filter(names_subjects, spare)) if has_labels else []
    roles = {name: _role_beside(table, name) for name in others if has_labels or name == others[0]}
    table = table.with_roles({name: role for name, role in roles.items() if role})
    if table.layout.absent is not None and table.values is None:
        table = _with_absent_columns(table, part.encoding, features)
    if is_sparse(table.values) and table.values.shape[1] < part.encoding.width:
        table.values.resize(table.shape[0], part.encoding.width)  # svmlight omits the last zeros
    return table


def _role_beside(table: FileTable, name: str) -> Role | None:
    try:
        role = judged(replace(table, frame=table.frame[[name]], roles={}), None).roles[name]
    except InputError:  # a fault in a column that the model does not use is none of its business
        return None
    return Role.SHEET if role is Role.CATEGORY else None if role is Role.NUMBER else role


def _target(table: FileTable, trained: Layout) -> str:
    if table.layout.target is None and trained.target and (own := table.look_for(trained.target)):
        return own
    if (
        table.layout.target is None
        and trained.target
        and trained.header != 0
        and table.values is None
    ):
        if table.layout.classes or table.layout.drop_class:
            raise InputError(
                f"--classes and --drop-class need the labels in {trained.target!r}, which "
                f"{table.name} lacks. Leave the flags out, or give --metadata."
            )
        if not table.having(Role.TARGET):
            return table.find(trained.target, "--target")
    return find_target(table)


def _named_as_in_training(table: FileTable, trained: Layout, encoding: Encoding) -> FileTable:
    """If the file or the model has no names, its columns are matched by position.

    The file may then hold all of the training file's columns, those without the labels, or just the
    model's own, perhaps beside the columns that the flags name.
    """
    if table.values is not None or (table.has_names and encoding.has_names):
        return table
    layout, every = table.layout, encoding.columns if trained.kind else list(trained.roles)
    asked = {name: table.find(name, "--id") for name in layout.id}
    asked |= {name: table.find(name, "--target") for name in filter(None, [layout.target])}
    own = [name for name in table.names if table.roles.get(name) in (None, *FEATURES)]
    features = [name for name in every if trained.roles[name] in FEATURES]
    unlabelled = [name for name in every if trained.roles[name] is not Role.TARGET]
    ways = [
        ([n for n in own if n not in asked.values()], features),
        (own, features),
        (own, every),
        (own, unlabelled),
    ]
    if layout.trained and not trained.target:  # then the labels of a file that has them are last
        ways.append((own[:-1], features))
    renamed = next(
        (dict(zip(ours, theirs, strict=True)) for ours, theirs in ways if len(ours) == len(theirs)),
        None,
    )
    if renamed is None:
        raise InputError(
            f"{table.name} has {len(own)} column(s), but the model needs {len(features)}. "
            "They are matched by position, as the file or the model has no column names."
        )
    kind = "by position" if encoding.has_names else "unused header" if table.has_names else None
    if kind and "header" not in layout.given and all(note.kind != kind for note in table.notes):
        table.note(kind)
    # A column beside those keeps its name, unless one of the model's has that name.
    renamed |= {n: f"column {n}" for n in table.names if n not in renamed and n in renamed.values()}
    kept = {name: renamed.get(found, found) for name, found in asked.items()}
    layout = replace(
        layout, id=tuple(kept[name] for name in layout.id), target=kept.get(layout.target or "")
    )
    roles = {renamed.get(name, name): role for name, role in table.roles.items()}
    frame = with_names(table.frame, [renamed.get(name, name) for name in table.names])
    return replace(table, frame=frame, roles=roles, layout=layout, has_names=True)


def _with_absent_columns(table: FileTable, encoding: Encoding, found: Collection[str]) -> FileTable:
    """With zeros or gaps for the model's columns that the file lacks. A category is never zero."""
    absent = [name for name in encoding.used if name not in found]
    if not absent or not found:  # a file that has none of them is the wrong file
        return table
    is_zero = table.layout.absent == "zero"
    if all(note.kind != "absent columns" for note in table.notes):
        table.note("absent columns", len(absent), absent, value="zero" if is_zero else "gaps")
    row = [0.0 if is_zero and name not in encoding.categories else np.nan for name in absent]
    more = pd.DataFrame(np.tile(row, (table.shape[0], 1)), table.frame.index, absent)
    return replace(table, frame=pd.concat([table.frame, more], axis=1))
