"""A fitted model's next files, which take the same stages as those that it was fitted on.

The layout of the training file goes along as `Layout.trained`, and each stage consults it before
it guesses. Only one stage differs: the columns are not judged, but get the roles that they had in
training. They are found by name, or else by position.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Texts, is_sparse, row_blocks
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.dataset import COVARIATES, SOLE, Dataset
from ksda.data.design import NONE
from ksda.data.names import Name, kind_of_column, match_names, plain
from ksda.data.notes import Note, listed, quoted, warn_of
from ksda.data.schema import Schema
from ksda.data.steps import Context
from ksda.data.steps.encoding import Encoding
from ksda.data.steps.pictures import Pictures
from ksda.data.subjects import without_names
from ksda.data.table import FEATURES, Role, judged, with_names
from ksda.io import folders
from ksda.io.labels import without_summary_rows
from ksda.io.layout import FileTable, Layout
from ksda.io.opening import arranged, open_table
from ksda.io.reading import Tables, dataset_of, labelled, named_files, with_design

_SAMPLES_AT_ONCE, _CELLS_AT_ONCE = 1024, 2**22
NO_SAMPLE = "The row holds no sample."
_ID_ROLES = (Role.ID, Role.TEXT)
# A column of categories is in another coding if none of its values is known, and it has so many
# rows, or else several values where the model knows at most so many.
_FEW_ROWS = _FEW_CATEGORIES = 10
_MOST_JUDGED = 200  # of the columns that a model does not use, in the search for IDs and subjects


def read_for_model(
    paths: Sequence[Path], schema: Schema, layout: Layout, classes: Iterable[object]
) -> Dataset:
    """Labelled samples, on which to test a model that has these classes."""
    layout = replace(layout, known_classes=tuple(map(cells.as_text, classes)))
    tables = _settled(_opened(paths, schema, layout), schema, has_labels=True)
    tables = {
        name: without_summary_rows(table) if table.layout.target else table
        for name, table in tables.items()
    }
    searches = _with_trained_design(layout, tables)
    data = _with_covariates(dataset_of(tables), schema)
    absent = [name for name in schema.parts if name not in data.blocks]
    data.notes.extend(Note("not in block", data.n_rows, block=name) for name in absent)
    return with_design(data, searches, schema)


class Portion(NamedTuple):
    """Some lines of a sheet of answers, and the samples among them.

    `lines` has the columns of IDs, and `problems` says why a line cannot be answered, if that is
    known already. The index of `data.origin` gives each sample's place among the lines.
    """

    data: Dataset
    lines: pd.DataFrame
    problems: Texts


def portions_for_model(
    paths: Sequence[Path], schema: Schema, layout: Layout, *, names_rows: bool
) -> Iterator[Portion]:
    """Samples for the model to answer, some at a time, so that a file of any length will do.

    Samples that are not simply the rows of one file always get their ID. With `names_rows`, so do
    those that are.
    """
    has_labels = bool(layout.classes or layout.drop_class)  # otherwise every row gets an answer
    layout = replace(layout, answers_each=True)
    tables = _settled(_opened(paths, schema, layout), schema, has_labels)
    table = next(iter(tables.values()))
    are_rows = not (table.layout.kind or table.layout.transpose or table.layout.long)
    if schema.has_blocks:
        for each in tables.values():  # once they are joined, a row's number names no sample
            each.if_even(each.frame)
        data = _with_covariates(dataset_of(tables), schema)
        titles = _id_titles(table, data, layout, schema, is_needed=True)
        yield Portion(data, _ids(data, titles), np.full(data.n_rows, "", dtype=object))
        return

    # The index holds the rows' numbers in the file, and the reader has skipped the empty ones.
    has_numbers = (table.heading or table.layout.delimiter) and not has_labels
    following = max(table.heading) + 1 if table.heading else table.frame.index[0]
    known_titles = None
    for part in _in_parts(replace(table, name=Path(table.name).name)):
        data, numbers = replace(dataset_of({SOLE: part}), notes=[]), part.frame.index
        if known_titles is None:
            is_needed = not are_rows or bool(layout.id)
            is_wanted = is_needed or names_rows
            known_titles = _id_titles(table, data, layout, schema, is_needed) if is_wanted else {}
        # Without an ID, only its place shows whose an answer is. So a skipped row keeps its line.
        lines = numbers
        if are_rows and has_numbers and not known_titles and numbers.is_monotonic_increasing:
            lines, following = pd.RangeIndex(following, numbers[-1] + 1), numbers[-1] + 1
        yield _portion(data, part, lines, known_titles)
    warn_of(table.notes, table.name)


def _portion(data: Dataset, part: FileTable, lines: pd.Index, titles: dict[str, str]) -> Portion:
    """`lines` holds the numbers of the part's rows, and perhaps those of rows that were skipped."""
    numbers, problems = part.frame.index, np.full(len(lines), NO_SAMPLE, dtype=object)
    places = np.arange(len(lines)) if len(lines) == len(numbers) else lines.get_indexer(numbers)
    problems[places] = ""
    for number, fault in part.length_faults(part.frame).items():
        problems[lines.get_loc(number)] = fault
    ids = _ids(data, titles).set_axis(places).reindex(range(len(lines)), fill_value="")
    return Portion(replace(data, origin=pd.DataFrame(index=places)), ids, problems)


def _id_titles(
    table: FileTable, data: Dataset, asked: Layout, schema: Schema, is_needed: bool
) -> dict[str, str]:
    """The columns that name the answers, each with its title in the sheet.

    They are those of --id, or else the one that named the training samples, or else the likeliest.
    People's names are copied only if a flag has asked for them, now or at the fit.
    """
    trained = table.layout.trained or Layout()
    names = list(data.id_names[: len(asked.id)])
    if not names:
        of_fit = [name for name in map(table.look_for, trained.id) if name in data.origin]
        shown = list(data.id_names if is_needed else without_names(data).id_names)
        shown.sort(key=lambda name: not is_needed and trained.roles.get(name) not in _ID_ROLES)
        names = list(filter(None, of_fit)) or shown[:1]
    titles = {name: "id" if Name.NONE.fits(name) else name for name in names}
    # Matching by position renames the columns, so the IDs then go by what the user called them.
    is_renamed = table.layout.header == 0 or not schema.has_names
    return titles | (dict(zip(table.layout.id, asked.id, strict=False)) if is_renamed else {})


def _ids(data: Dataset, titles: dict[str, str]) -> pd.DataFrame:
    return replace(data, origin=data.origin[list(titles)]).sheet.rename(columns=titles)


def _in_parts(table: FileTable) -> Iterator[FileTable]:
    """The table and its `rest`, in parts that are small enough to answer at once."""
    size = _SAMPLES_AT_ONCE if table.values is not None else _CELLS_AT_ONCE // table.shape[1] + 1
    for frame in chain([table.frame], table.rest):
        part = replace(table, frame=frame, rest=())
        for rows in row_blocks(len(frame), size):
            yield part.take(np.arange(rows.start, rows.stop))


def _with_covariates(data: Dataset, schema: Schema) -> Dataset:
    """With the model's covariates, if the files have them all.

    Otherwise this warns, and the model answers from the measurements alone.
    """
    covariates = _covariates(schema)
    found = match_names(covariates, map(str, data.origin), "The sheet")
    if absent := listed([name for name in covariates if name not in found]):
        warnings.warn(f"No file has the covariate(s) {absent}; see --metadata.", stacklevel=2)
        return data
    return data.with_covariates(covariates, SOLE)


def _covariates(schema: Schema) -> tuple[str, ...]:
    return tuple(schema.parts[COVARIATES].encoding.names) if COVARIATES in schema.parts else ()


# --- Opening the files with what the model remembers ---


def _opened(paths: Sequence[Path], schema: Schema, layout: Layout) -> Tables:
    """By the model's block that each holds, the files as arranged tables."""
    if schema.has_blocks:
        files = {_block_in(*file, schema, layout): file[1] for file in named_files(paths).items()}
        if len(files) < len(paths):
            raise InputError("Two files hold the same block. Give each block once, as NAME=FILE.")
        return {name: _open_block(path, name, schema, layout) for name, path in files.items()}
    if len(paths) == 1:
        (path,) = named_files(paths).values()
        return {SOLE: _open_block(path, SOLE, schema, layout)}
    # The shell gives a folder's files one by one, as for samples/*.wav.
    own = _remembering(layout, schema, SOLE)
    if _takes_spectra(schema, SOLE):
        own = own.decided(kind="spectrum")
    if not (own.kind or (own.trained and own.trained.kind)):
        raise InputError(
            f"The model was fitted on one table, so give it one, and not {len(paths)}."
        )
    return {SOLE: arranged(folders.open_files(paths, own))}


def _open_block(path: Path, block: str, schema: Schema, layout: Layout) -> FileTable:
    layout = _remembering(layout, schema, block)
    if path.is_dir() and _takes_spectra(schema, block):
        layout = layout.decided(kind="spectrum")
    return arranged(open_table(path, layout))


def _takes_spectra(schema: Schema, block: str) -> bool:
    """A model of a table of spectra also takes a file for each."""
    part = schema.parts[block]
    return part.encoding.readings.axis is not None and not part.sampling


def _remembering(layout: Layout, schema: Schema, block: str) -> Layout:
    """What the user says of the new file, with what the model remembers of the old one."""
    trained = _training_layout(schema, block)
    if not layout.classes:  # the classes that the fit left out stay out
        dropped = trained.drop_class + layout.drop_class
        layout = replace(layout, classes=trained.classes, drop_class=dropped)
    return replace(
        layout,
        trained=trained,
        covariates=_covariates(schema),
        missing=tuple(dict.fromkeys((*trained.missing, *layout.missing))),
        exact_labels=layout.exact_labels or trained.exact_labels,
    )


def _training_layout(schema: Schema, block: str) -> Layout:
    """The layout of the block's training file.

    A model that was fitted from Python stores none, so its encoding fills in what it can.
    """
    encoding, sampling = schema.parts[block].encoding, schema.parts[block].sampling
    trained = schema.layouts.get(block) or Layout()
    if isinstance(sampling, Pictures):
        trained = trained.decided(kind="image")
    elif sampling is not None and not encoding.has_names:
        trained = trained.decided(kind="recording")
    if not trained.roles.keys() >= set(encoding.used):
        # The model's columns are not those of a file: they came from Python, or were made from a
        # folder's samples. A folder's own columns "file" and "spectrum" stay, since folders.py
        # tells by them whether a new file is one sample.
        roles = {name: trained.roles[name] for name in trained.roles.keys() & {"file", "spectrum"}}
        roles |= dict.fromkeys(encoding.columns, Role.IGNORED)
        roles |= dict.fromkeys(encoding.used, Role.NUMBER)
        trained = replace(trained, roles=roles | dict.fromkeys(encoding.categories, Role.CATEGORY))
    return replace(trained, header=None if encoding.has_names else 0)


def _block_in(name: str, path: Path, schema: Schema, layout: Layout) -> str:
    """The block of that name or, as for test_genes.csv, the only one that can take the file."""
    blocks = [block for block in schema.parts if block != COVARIATES]
    if name in blocks or len(blocks) == 1:
        return name if name in blocks else blocks[0]
    # Each block is tried on the file's first row. Flags such as --absent are set aside, since with
    # them a block could take a file that is not its own.
    alone, fitting = replace(layout, absent=None, metadata=None, join_on=None, id=()), []
    for block in blocks:
        with suppress(ValueError):
            row = _open_block(path, block, schema, alone).take(np.arange(1))
            data = dataset_of(_settled({block: replace(row, rest=())}, schema, has_labels=False))
            schema.parts[block](data.blocks[block], Context())
            fitting.append(block)
    if len(fitting) != 1:
        raise InputError(
            f"{path} has the columns of {'several' if fitting else 'none'} of the model's "
            f"blocks, {listed(blocks)}. Say which it is, as in {blocks[0]}={path}."
        )
    return fitting[0]


# --- Giving the columns the roles that they had in training ---


def _trained(tables: Tables) -> Layout:
    """The first block's training layout. All blocks' layouts say the same of the labels."""
    return next(iter(tables.values())).layout.trained or Layout()


def _settled(tables: Tables, schema: Schema, has_labels: bool) -> Tables:
    """The tables with their columns named, their labels found and their roles given.

    This is decided on each table's first part. A table is read whole if it has labels or is one of
    several blocks, and otherwise its `rest` is left to be read later.
    """
    if has_labels or schema.has_blocks:
        tables = {name: table.whole() for name, table in tables.items()}
    encodings = {name: schema.parts[name].encoding for name in tables}
    tables = {name: _named_by_position(table, encodings[name]) for name, table in tables.items()}
    tables = labelled(_with_trained_labels(tables) if has_labels else tables, has_labels)
    return {name: _with_features(table, encodings[name]) for name, table in tables.items()}


def _named_by_position(table: FileTable, encoding: Encoding) -> FileTable:
    """If the file or the model has no names, the file's columns get those of the training file.

    It may hold just the model's own columns, perhaps beside those that the flags name. Or it holds
    all of the training file's, with or without the labels.
    """
    if table.values is not None or (table.has_names and encoding.has_names):
        return table
    layout = table.layout.with_columns(table.find)
    trained = layout.trained or Layout()
    every = encoding.columns if trained.kind else list(trained.roles)
    features = [name for name in every if trained.roles[name] in FEATURES]
    unlabelled = [name for name in every if trained.roles[name] is not Role.TARGET]
    own = [name for name in table.names if table.roles.get(name) in (None, *FEATURES)]
    asked = {layout.target, layout.groups, layout.batch, layout.weights, *layout.id, *layout.ignore}
    # Each way pairs some of the file's columns with some of the training file's. The first way
    # whose two lists are equally long is taken.
    ways = [([name for name in own if name not in asked], features)]
    ways += [(own, features), (own, every), (own, unlabelled)]
    if not trained.target:  # then the labels of a file that has them are last
        ways.append((own[:-1], features))
    ways = [(ours, theirs) for ours, theirs in ways if len(ours) == len(theirs)]
    if not ways:
        raise InputError(
            f"{table.name} has {len(own)} column(s), but the model needs {len(features)}. "
            "They are matched by position, as the file or the model has no column names."
        )
    if "header" not in layout.given and (encoding.has_names or table.has_names):
        table.note("by position" if encoding.has_names else "unused header")
    # A column beside those keeps its name, unless one of the training file's has that name.
    names = {name: f"column {name}" if name in trained.roles else name for name in table.names}
    names |= zip(*ways[0], strict=True)
    roles = {names[name]: role for name, role in table.roles.items() if name in names}
    layout = layout.with_columns(lambda name, _: names[name])
    table = table.with_frames(lambda frame: with_names(frame, names.values()))
    return replace(table, roles=roles, layout=layout, has_names=True)


def _if_present(name: str | None, tables: Tables) -> str | None:
    return name if any(table.look_for(name) for table in tables.values()) else None


def _with_trained_design(layout: Layout, tables: Tables) -> Layout:
    """The fit's --groups none holds here too, and so does its --batch, if the column is here."""
    trained = _trained(tables)
    batch = NONE if trained.batch == NONE else _if_present(trained.batch, tables)
    return layout.decided(groups=trained.groups, batch=batch)


def _with_trained_labels(tables: Tables) -> Tables:
    """The columns of labels and groups are those of the fit, unless the flags name others."""
    trained, first = _trained(tables), next(iter(tables.values()))
    target, groups = _if_present(trained.target, tables), _if_present(trained.groups, tables)
    is_offered = any(table.having(Role.TARGET) for table in tables.values())
    # Arrays, folders and files without a header have no name for their labels to keep to.
    had_name = trained.target and trained.header != 0 and first.values is None
    if had_name and not (first.layout.target or target or is_offered):
        raise InputError(
            f"{first.name} lacks the column {trained.target!r}, which held the model's labels. "
            "A test needs them, as do --classes and --drop-class. See --metadata and --target.",
            target=first.worded,
            metadata=[],
        )
    if groups and first.layout.groups is None:
        first.note("grouped", value=groups)
    return {name: table.decided(target=target, groups=groups) for name, table in tables.items()}


def _with_features(table: FileTable, encoding: Encoding) -> FileTable:
    """With roles for the columns that the model does not use, and stand-ins for absent ones.

    The model's own columns need no roles, since its encoding finds them by name. The others may
    name the samples or their subjects.
    """
    layout = table.layout
    found = match_names(encoding.used, table.names, table.name) if table.values is None else {}
    if layout.target in found.values():
        raise InputError(
            f"Column {layout.target!r} of {table.name} is one of the model's features. "
            "Name the labels with --target, or give --metadata.",
            target=table.worded,
            metadata=[],
        )
    if not table.shape[0]:
        raise InputError(
            f"{table.name} has no rows with a label to test on. See --target.", target=table.worded
        )
    for name, known in encoding.categories.items():
        if name in found and len(known) > 1 and layout.absent != "gap":
            _check_coding(table, found[name], known)
    table = table.with_roles(_roles_beside(table, found.values()))
    if is_sparse(table.values) and table.values.shape[1] < encoding.width:
        table.values.resize(table.shape[0], encoding.width)  # svmlight omits the last zeros
    absent = [name for name in encoding.used if name not in found]
    # A file that has none of the columns is the wrong file, whatever --absent says.
    return _with_absent(table, absent, encoding) if layout.absent and absent and found else table


def _check_coding(table: FileTable, name: str, known: list[str]) -> None:
    """Stop if a column has only unseen categories, as when M and F have become 1 and 2.

    One unseen value is a rare case, which the other columns can answer. But here the model would
    lose the column in every row.
    """
    texts = table.texts(name)
    texts = texts[~cells.are_among(texts, cells.USUAL_GAPS)]
    distinct = list(pd.unique(texts))
    is_telling = len(texts) >= _FEW_ROWS or (len(distinct) > 1 and len(known) <= _FEW_CATEGORIES)
    if is_telling and set(map(plain, distinct)).isdisjoint(map(plain, known)):
        raise InputError(
            f"{table.name}, column {name!r}: the model knows none of its values, "
            f"{quoted(distinct, 6)}, but only {quoted(filter(None, known), 6)}. Write them as in "
            "training. If they are truly new, fit again without the column, or give --absent gap "
            "to answer without it.",
            absent=["gap"],
        )


def _roles_beside(table: FileTable, features: Iterable[str]) -> dict[str, Role]:
    """The roles of the columns beside the model's `features`.

    A column that named the training samples still does. Judging it anew could miss that, as in a
    file of one row. Other columns are judged only if they have text or a telling name.
    """
    trained, worded = table.layout.trained or Layout(), set(table.worded)
    taken = {*table.roles, *features, trained.target}
    spare = [name for name in table.names if name not in taken]
    roles = {n: trained.roles[n] for n in spare if trained.roles.get(n) in _ID_ROLES}
    roles |= {name: Role.ID for name in map(table.look_for, trained.id) if name in spare}
    doubtful = [name for name in spare if name in worded or kind_of_column(name)]
    for name in doubtful[:_MOST_JUDGED]:
        with suppress(InputError):  # a fault in a column that the model does not use is harmless
            role = judged(replace(table, frame=table.frame[[name]], roles={}), None).roles[name]
            roles.setdefault(name, Role.SHEET if role is Role.CATEGORY else role)
    return roles


def _with_absent(table: FileTable, absent: list[str], encoding: Encoding) -> FileTable:
    """With zeros or gaps for the model's columns that the file lacks. A category is never zero."""
    is_zero = table.layout.absent == "zero"
    table.note("absent columns", len(absent), absent, value="zero" if is_zero else "gaps")
    row = [0.0 if is_zero and name not in encoding.categories else np.nan for name in absent]

    def completed(frame: pd.DataFrame) -> pd.DataFrame:
        more = pd.DataFrame(np.tile(row, (len(frame), 1)), frame.index, absent)
        return pd.concat([frame, more], axis=1)

    return table.with_frames(completed)
