"""A folder with a file for each sample and a subfolder for each class, or a few such files.

A real folder also holds a README, a sample sheet, plots, masks and exports. So this file first
lists the folder, then picks the files that are samples, reads them, and last describes each by its
file, its class and its folder. Every file that is skipped is named in a note.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils import guards
from ksda._utils.atomic import exported_files
from ksda._utils.guards import InputError
from ksda.data.names import Name, plain
from ksda.data.notes import Note, listed
from ksda.data.samples import IMAGE_SUFFIXES, Photo, Trace, in_array
from ksda.data.table import Role
from ksda.io import spectra
from ksda.io.files import advice_for, inner_name, readable
from ksda.io.formats import instruments, parquet
from ksda.io.layout import FileTable, Layout, table_of
from ksda.io.readings import Columns, NoReadingsError, TextReader, columns_of_frame
from ksda.io.text import delimiter_of, encoding_of, split_rows

_TEXTS = (".csv", ".tsv", ".dpt", ".xy", ".asc", ".ascii", ".prn", ".tab", ".dat", ".txt")
_WIDEST = {"spectrum": 4, "recording": 16}  # a table of samples has more columns than this
_LINES_LOOKED_AT = 500
_IMAGE_FOLDER = re.compile(r"(?i)images?|imgs?")


class _File(NamedTuple):
    name: str  # within the folder, such as ill/patient1/a.csv.gz
    path: Path
    suffix: str  # such as .csv
    reader: instruments.Reader | None  # if it is in an instrument's own format

    @classmethod
    def at(cls, name: str, path: Path) -> "_File":
        suffix = inner_name(path).suffix.lower()
        # A byte that is not UTF-8 becomes an escape such as \xe4, so that such names stay apart.
        name = os.fsencode(name).decode("utf-8", "backslashreplace")
        return cls(name, path, suffix, instruments.reader_for(path, suffix))

    @property
    def is_nested(self) -> bool:
        return "/" in self.name


class _Contents(NamedTuple):
    """What the files hold. Columns of text become traces only once the folder's kind is known."""

    traces: dict[_File, list[Trace]]
    tables: dict[_File, Columns]
    faults: dict[_File, Exception]


def _top_folders(files: Iterable[_File]) -> set[str]:
    return {file.name.partition("/")[0] for file in files if file.is_nested}


# --- Finding the files ---


def holds_samples(path: Path, layout: Layout) -> bool:
    """Whether the path is for `open_samples`, and is no table with a row or column for each.

    A single file of text or Parquet is one sample only for a model that was fitted on such.
    """
    if path.is_dir():
        return True
    file, trained = _File.at(path.name, path), layout.trained
    if file.reader or file.suffix in IMAGE_SUFFIXES:
        return True
    if trained is None or trained.kind not in _WIDEST or layout.long or layout.transpose:
        return False
    return file.suffix in (*_TEXTS, *parquet.SUFFIXES) and _is_one_sample(file, layout, trained)


def _is_one_sample(file: _File, layout: Layout, trained: Layout) -> bool:
    """Whether a model's next file is one spectrum or recording, and not a table of many.

    Mostly the width tells: one sample has a few columns and a line for each reading, whereas a
    table has a column for each reading.
    """
    rows = _first_rows(file, layout)
    # A long table is narrow too, but has the column that named the training file's samples.
    if trained.long and any(re.split("[,+]", trained.long)[0] in row for row in rows):
        return False
    width = mode(map(len, rows))
    if trained.kind == "spectrum":  # a wide file is a map only if the model was fitted on such
        return width <= _WIDEST["spectrum"] or "spectrum" in trained.roles
    # The model was fitted on a table with a recording in each row, so such a table is that wide.
    if "file" not in trained.roles and not trained.long:
        return width <= len(trained.roles) // 2
    return width <= _WIDEST["recording"] or file.suffix in parquet.SUFFIXES or len(rows) > width


def _first_rows(file: _File, layout: Layout) -> list[list[str]]:
    path = readable(file.path)
    if file.suffix in parquet.SUFFIXES:
        return [parquet.open_parquet(path, Layout()).names]
    encoding = layout.encoding or encoding_of(path)
    with guards.parsing(path, "text"), path.open(encoding=encoding) as text:
        lines = text.read(2**20).splitlines()[:_LINES_LOOKED_AT]
        rows = split_rows(lines, layout.delimiter or delimiter_of(lines))
        return [list(filter(None, row)) for row in rows if any(row)] or [[]]


def open_samples(path: Path, layout: Layout) -> FileTable:
    """A folder, or one sample's file."""
    if not path.is_dir():
        return _open(path, [_File.at(Path(str(path)).name, path)], layout)
    files = list(islice(_visible_files([path], ""), guards.MOST_FILES + 1))
    guards.check_count(path, len(files))
    if layout.metadata:
        sheet = Path(layout.metadata)
        files = [f for f in files if f.path.name != sheet.name or not f.path.samefile(sheet)]
    return _open(path, files, layout)


def open_files(paths: Sequence[Path], layout: Layout) -> FileTable:
    """Files that the shell listed, as if they were all that their common folder held."""
    for path in paths:
        path.stat()  # raises the usual error if there is no such file
    root = Path(os.path.commonpath([os.path.abspath(path.parent) for path in paths]))
    names = {Path(os.path.relpath(path, root)).as_posix(): path for path in paths}
    return _open(root, [_File.at(name, path) for name, path in names.items()], layout)


def _visible_files(trail: list[Path], prefix: str) -> Iterator[_File]:
    """The files in the `trail`'s last folder and below it, in the order of their names.

    The trail holds the folders from the top one down. Hidden files and this program's own exports
    are passed over. A link to a folder is followed unless it leads back.
    """
    exported = {file.name for file in exported_files(trail[-1])}
    for entry in sorted(os.scandir(trail[-1]), key=lambda entry: entry.name):
        path = trail[-1] / entry.name
        if entry.name.startswith((".", "__MACOSX")) or entry.name in exported:
            continue
        if entry.is_file() or not path.exists():  # a broken link is reported, but a pipe would hang
            yield _File.at(prefix + entry.name, path)
        elif entry.is_dir() and not (entry.is_symlink() and _leads_back(path, trail)):
            yield from _visible_files([*trail, path], f"{prefix}{entry.name}/")


def _leads_back(link: Path, trail: list[Path]) -> bool:
    """Whether a link leads to a folder above it, or to one that is listed anyway."""
    is_inside = link.resolve().is_relative_to(trail[0].resolve())
    return is_inside or any(folder.resolve().is_relative_to(link.resolve()) for folder in trail)


# --- Which files are the samples ---


def _open(root: Path, files: list[_File], layout: Layout) -> FileTable:
    """The table of whichever files are the samples: images, the parts of one table, or traces.

    A trace is a spectrum, a recording or a sound.
    """
    if layout.trained:
        layout = layout.decided(kind=layout.trained.kind, columns=layout.trained.columns)
    images = [file for file in files if file.suffix in IMAGE_SUFFIXES]
    parts = [file for file in files if file.suffix in parquet.SUFFIXES]
    suffixes = {*_TEXTS, *(file.suffix for file in files if file.reader and layout.answers_each)}
    others = [file for file in files if file.reader or file.suffix in suffixes]
    if root.is_dir():
        others = [file for file in others if not Name.DOCUMENT.fits(file.path.name)]
    if others and layout.kind:  # Parquet files hold the data, unless a model expects the others
        parts = []

    if images and _are_the_samples(images, others, layout):
        table, skipped = _open_images(root, images, layout), set(files) - set(images)
    elif parts and _are_parts(parts, layout):
        table, skipped = parquet.open_parquet(root, layout), set(others)
    else:
        table = _open_traces(root, parts or _without_exports(others), layout, files)
        used = set(table.frame["file"])
        skipped = {file for file in files if file.name not in used}
    table.note("other files", len(skipped), samples=sorted(file.name for file in skipped))
    return table


def _are_the_samples(images: list[_File], others: list[_File], layout: Layout) -> bool:
    """Whether the images are the samples, and not plots beside the `others`.

    Images in two or more subfolders are the samples. Otherwise they are plots if the other files
    are over ten times as many, or have their classes in subfolders.
    """
    if layout.kind:
        return layout.kind == "image" or not others
    others_have_classes = len(_top_folders(others)) > 1 and not layout.metadata
    are_plots = 10 * len(images) < len(others) or others_have_classes
    return len(_top_folders(images)) > 1 or not are_plots


def _masks(images: list[_File]) -> set[_File]:
    """The images that have a word such as "mask" in their path, and otherwise another's name.

    So a_mask.png, a_mask_2.png and mask_a.png belong to a.png, and masks/a.png to images/a.png.
    Cellpose writes a_cp_masks.png.
    """
    originals, likely = set(), {}
    for file in images:
        words = re.split(r"[-_. /]+", os.path.splitext(file.name)[0].replace("_cp_mask", "_mask"))
        words = [word for word in words if not _IMAGE_FOLDER.fullmatch(word)]
        if marks := [place for place, word in enumerate(words) if Name.MASK.fits(word)]:
            others = tuple(word for place, word in enumerate(words) if place not in marks)
            likely[file] = {others, tuple(words[: marks[0]])}
        else:
            originals.add(tuple(words))
    return {file for file, names in likely.items() if names & originals}


def _are_parts(files: list[_File], layout: Layout) -> bool:
    """Whether Parquet files are the parts of one table, and not a sample each.

    The labels decide: a table must hold its own, whereas samples get theirs from their folders or
    from a sample sheet.
    """
    if layout.trained:
        return not holds_samples(files[0].path, layout)
    has_classes = 1 < len(_top_folders(files)) < len(files)
    is_said_to_be = layout.long or layout.transpose or Name.PART.fits(files[0].name)
    if is_said_to_be or not (has_classes or layout.metadata):
        return True
    # The folders or the sheet could give the labels, so the first file must show whether it has its
    # own. The surest sign is a few repeated values in its last column, or in one that is named like
    # a label or an ID.
    first = parquet.open_parquet(files[0].path, Layout())
    named = [name for name in first.names if Name.ACTIVITY.fits(name) or Name.ID.fits(name)]
    counts = first.frame[[*named, first.names[-1]]].astype(str).nunique()
    has_codes = counts.between(2, min(spectra.MOST_CODES, first.shape[0] / 2)).any()
    # A recording may repeat its own label or ID in every row, but then it also has a time.
    has_axis = any(map(spectra.kind_of_name, first.names))
    ends_in_class = set(first.texts(first.names[-1])) <= _top_folders(files)
    may_have_labels = named or first.worded or ends_in_class or not has_classes
    return bool(has_codes or (may_have_labels and not has_axis))


def _without_exports(files: list[_File]) -> list[_File]:
    """Without the copies that were exported beside a sample's own file.

    Of a.spc, a.txt and a.spc.txt only the first is kept. But a.0 and a.1 are two samples, since
    that is how OPUS numbers its files.
    """
    if len({file.suffix for file in files}) == 1:
        return files
    ranks = {suffix: rank for rank, suffix in enumerate([*instruments.READERS, *_TEXTS])}
    exports, taken = set(), set[Path]()
    for file in sorted(files, key=lambda file: ranks.get(file.suffix, -1)):
        whole = inner_name(Path(file.name))
        if file.suffix in ranks and whole.with_suffix("") in taken:
            exports.add(file)
        taken |= {whole, whole.with_suffix("")}
    return [file for file in files if file not in exports]


def _nothing_in(folder: Path, files: list[_File]) -> InputError:
    """The error for a folder without samples, with advice for the files that it does hold."""
    counts = Counter(file.suffix or "no suffix" for file in files)
    suffixes = [suffix for suffix, _ in counts.most_common(4)]
    known = [f" Each {each} file is {advice_for(each)}" for each in suffixes if advice_for(each)]
    held = f" It holds {listed(suffixes)}. Save each sample as text, in a .txt file."
    advice = next(iter(known), held if files else "")
    return InputError(f"{folder} is a folder with no images, spectra or recordings in it.{advice}")


# --- Reading them ---


def _open_images(root: Path, files: list[_File], layout: Layout) -> FileTable:
    masks = _masks(files)
    files = [file for file in files if file not in masks]
    photos = [Photo(file.path, file.name) for file in files]
    sizes = set() if layout.trained else {photo.shape[:2] for photo in photos}
    table = _table(root, files, photos, {}, replace(layout, kind="image"))
    if len(sizes) > 1:
        table.note("image sizes", len(sizes))
    table.note("masks", len(masks), samples=sorted(file.name for file in masks))
    return table


def _open_traces(root: Path, files: list[_File], layout: Layout, every: list[_File]) -> FileTable:
    """The spectra, recordings or sounds in the `files`, which are some of `every` file."""
    reader, notes = TextReader(layout), list[Note]()
    found, tables, faults = contents = _contents(root, files, reader, layout)
    if any(traces[0].kind == "spectrum" for traces in found.values()):
        layout = layout.decided(kind="spectrum")
    if layout.answers_each:
        found = _each_on_its_own(contents, layout, notes)
    elif tables:
        found |= zip(tables, spectra.traces_in(list(tables.values()), layout, notes), strict=True)
    # Damaged files are reported only now. If the other files also disagree with each other, as
    # those of a phone's sensors do, that is the greater fault and has been raised above.
    if faults and not layout.answers_each:
        raise next(iter(faults.values()))
    if not found:
        raise _nothing_in(root, every)

    owners, traces = [], []
    for file in filter(found.__contains__, files):
        for number, trace in enumerate(found[file], start=1):
            name = f"{file.name}, spectrum {number}" if len(found[file]) > 1 else file.name
            owners.append(file)
            traces.append(replace(trace, name=name))
    layout = layout.decided(**reader.dialect())
    if layout.answers_each:
        layout = layout.decided(kind=traces[0].kind)
    else:
        layout = _with_their_kind(root, traces, layout)
    table = _table(root, owners, traces, {f: own.facts for f, own in tables.items()}, layout)
    table.notes.extend(notes)
    if layout.kind != "spectrum" and not layout.trained:
        _note_differences(table, traces)
    return table


def _contents(root: Path, files: list[_File], reader: TextReader, layout: Layout) -> _Contents:
    """Read each file. One that is damaged does not stop the others from being read.

    A file that holds no readings is taken for a note and skipped, unless it looks like a sample.
    """
    guards.check_samples(root, sum(file.path.stat().st_size for file in files))
    traces, tables, faults = contents = _Contents({}, {}, {})
    # Beside sounds, files of text are transcripts. Beside subfolders, they would have no class.
    n_sounds = sum(file.suffix in instruments.SOUNDS for file in files)
    takes_text = 2 * n_sounds < sum(not file.reader for file in files)
    takes_top = layout.trained or layout.metadata or not _top_folders(files)
    n_bytes, usual_suffix = 0, mode([file.suffix for file in files] or [""])
    for file in files:
        try:
            if file.reader:
                traces[file] = file.reader(readable(file.path))
                n_bytes += sum(trace.values.nbytes for trace in traces[file])
            elif takes_text and (takes_top or file.is_nested):
                tables[file] = _columns(file, reader, layout)
                n_bytes += sum(column.nbytes for column in tables[file].numbers.values())
        except NoReadingsError as error:
            # It looks like a sample if it has the usual suffix, and is in a subfolder, empty, or
            # among the files that a model is to answer.
            is_placed = file.is_nested or layout.answers_each or not file.path.stat().st_size
            if file.suffix == usual_suffix and is_placed:
                faults[file] = error
        except (InputError, OSError) as error:
            faults[file] = error
        guards.check_samples(root, n_bytes)
    # A sample sheet in the top folder has a column of text, and other names than the samples have.
    usual = set(mode([tuple(own.numbers) for own in tables.values()] or [()]))
    for file, own in list(tables.items()):
        if not file.is_nested and own.texts and usual.isdisjoint(own.numbers):
            del tables[file]
    return contents


def _each_on_its_own(
    contents: _Contents, layout: Layout, notes: list[Note]
) -> dict[_File, list[Trace]]:
    """The samples of a model's next files, with a stand-in for each file that has a fault.

    The files need agree only with the model, and not with each other. Recordings that have the same
    columns are still read together, since that shows best which column is a clock.
    """
    found, tables, faults = contents
    alike = defaultdict[object, list[_File]](list)
    for file in (*found, *tables):
        is_recording = file in tables and layout.kind == "recording"
        alike[tuple(tables[file].numbers) if is_recording else file].append(file)
    for some in alike.values():
        first = some[0]
        try:
            if first in tables:
                traces = spectra.traces_in([tables[file] for file in some], layout, notes)
                found |= zip(some, traces, strict=True)
            kind = _with_their_kind(first.path, found[first], layout).kind
            if layout.kind and (kind == "spectrum") != (layout.kind == "spectrum"):
                raise InputError(f"{first.name} is a {kind}, and the model's samples are not.")
        except (InputError, OSError) as error:
            faults |= dict.fromkeys(some, error)
    for file, fault in faults.items():
        is_empty = file.path.exists() and not file.path.stat().st_size
        reason = "The file is empty." if is_empty else guards.in_words(fault)
        reason = reason.replace(str(file.path), file.name)  # a sheet shows no folders above
        found[file] = [Trace(np.zeros((1, 1)), axis=np.zeros(1), fault=reason)]
    return found


def _columns(file: _File, reader: TextReader, layout: Layout) -> Columns:
    is_packed = not file.path.name.lower().endswith(file.suffix)
    source = readable(file.path) if is_packed else file.path
    if file.suffix in parquet.SUFFIXES:
        table = parquet.open_parquet(source, Layout())
        guards.check_samples(file.path, 8 * table.n_stated_rows * table.shape[1])
        return columns_of_frame(file.path, table.whole().frame, layout)
    columns = reader.read(source)
    columns.path = file.path  # and not its unpacked copy, which can now be deleted
    return columns


def _with_their_kind(root: Path, traces: list[Trace], layout: Layout) -> Layout:
    """The layout with the samples' kind, and their quantity such as absorbance.

    The files must agree in kind, unit and quantity, and with any model in their quantity.
    """
    kinds: dict[str, str] = {trace.kind: trace.name for trace in traces}
    units = {trace.unit: trace.name for trace in traces if trace.unit}
    quantities = {trace.quantity: trace.name for trace in traces if trace.quantity}
    for examples in (kinds, units, quantities):
        if len(examples) > 1:
            both = " and ".join(f"{what} ({name})" for what, name in islice(examples.items(), 2))
            raise InputError(f"{root} mixes {both}. Convert the files, so that all are alike.")
    trained = layout.trained or Layout()
    if "sound" in kinds and trained.kind == "recording" and "file" in trained.roles:
        raise InputError(
            f"{kinds['sound'] or root} is a sound, but the model was not fitted on sounds."
        )
    quantity, wanted = next(iter(quantities), None), trained.quantity
    if quantity and wanted and quantity != wanted:
        raise InputError(
            f"{root} holds {quantity}, but the model was fitted on {wanted}. Convert it."
        )
    return replace(layout, kind=traces[0].kind, quantity=quantity)


def _note_differences(table: FileTable, recordings: list[Trace]) -> None:
    """Note what a fit will have to even out: different lengths, different rates, and gaps."""
    lengths, rates = {each.shape[1] for each in recordings}, {each.rate or 0 for each in recordings}
    if len(lengths) > 1:
        table.note("lengths", value=f"{min(lengths):,} to {max(lengths):,}")
    if len(rates) > 1:
        table.note("rates", len(rates), value=f"{min(rates):,.0f}")
    table.note("inner gaps", sum(np.isnan(each.values).sum() for each in recordings))


# --- The columns that describe them ---


def _table(
    root: Path, files: list[_File], samples: list[Any], facts: dict[_File, Any], layout: Layout
) -> FileTable:
    """A row for each sample, which gives its file, its class and its folder.

        file            class   folder
        ill/ann/1.csv   ill     ill/ann

    `files` has each sample's file, and `facts` the columns that are constant within a file.
    """
    names = [file.name for file in files]
    columns, roles, notes = {"file": names}, {"file": Role.ID}, []
    # The spectra of one map come from one specimen, so their file is their group.
    if n_maps := sum(count > 1 for count in Counter(names).values()):
        columns = {"spectrum": [sample.name for sample in samples], "file": names}
        roles = {"spectrum": Role.ID, "file": Role.GROUP}
        notes.append(Note("several spectra", n_maps))

    folders, tops = [name.split("/")[:-1] for name in names], _top_folders(files)
    # A published set often comes split, as train/oat and test/oat. A study makes its own folds.
    if all(map(Name.SPLIT.fits, tops)) and (len(tops) > 1 or max(map(len, folders)) > 1):
        notes.append(Note("split folders", len(tops), sorted(tops)))
        folders = [parts[1:] for parts in folders]
    elif len(tops) == 1 and _IMAGE_FOLDER.fullmatch(min(tops)):  # as beside a folder of masks
        folders = [parts[1:] for parts in folders]
    if any(folders):
        columns["class"] = [parts[0] if parts else "" for parts in folders]
        roles["class"] = Role.TARGET
    columns["folder"] = ["/".join(parts) or "." for parts in folders]
    if layout.kind == "spectrum" and len(set(axes := spectra.axis_labels(samples))) > 1:
        columns["axis"] = axes

    # A file's own column, such as "activity", is offered as the labels if no subfolders give any.
    for name in dict.fromkeys(name for each in facts.values() for name in each):
        own = f"{name} in file" if plain(name) in columns else name
        columns[own] = [facts.get(file, {}).get(name, "") for file in files]
        if Name.ACTIVITY.fits(name) and Role.TARGET not in roles.values():
            roles[own] = Role.TARGET
    frame = pd.DataFrame(columns, pd.RangeIndex(1, len(names) + 1), dtype=object)
    roles, values = dict.fromkeys(columns, Role.SHEET) | roles, in_array(samples)
    return table_of(root, layout, frame, roles=roles, notes=notes, values=values, is_arranged=True)
