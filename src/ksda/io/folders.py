"""A folder with a file for each sample and a subfolder for each class, or a few such files."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd

from ksda._utils import guards
from ksda._utils.atomic import exported_files
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.names import Name, plain
from ksda.data.notes import Note, listed
from ksda.data.photo import Photo
from ksda.data.samples import Trace, in_array
from ksda.data.table import Role
from ksda.io import instruments, readings, spectra
from ksda.io.files import advice_for, inner_name, readable
from ksda.io.formats import parquet
from ksda.io.layout import FileTable, Layout, table_of
from ksda.io.readings import Columns, NoReadingsError
from ksda.io.spectra import Sample
from ksda.io.text import delimiter_of, encoding_of, split_rows

_IMAGES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".webp",
    ".pnm",
    ".pgm",
    ".ppm",
    ".pbm",
)
_TEXTS = (".csv", ".tsv", ".dpt", ".xy", ".asc", ".ascii", ".prn", ".tab", ".dat", ".txt")
_PARQUET = (".parquet", ".pq")
_NARROW = {"spectrum": 4, "recording": 16}  # a table of samples has more columns than this
_PARTS_LOOKED_AT, _ROWS_LOOKED_AT, _LINES_LOOKED_AT = 5, 10_000, 500
_IMAGE_FOLDERS = ("images", "Images", "image", "imgs", "img")

# Each file's suffix, by its name within the folder. Strings are far quicker to work on than paths.
_Listing = dict[str, str]


def holds_samples(path: Path, layout: Layout) -> bool:
    """Whether the path is for `open_samples`, and is no table with a row or column for each."""
    suffix = _suffix(path.name)
    if path.is_dir() or suffix in _IMAGES or instruments.reader_for(path, suffix):
        return True
    trained = layout.trained
    if trained is None or trained.kind not in _NARROW or suffix not in (*_TEXTS, *_PARQUET):
        return False
    if layout.long or layout.transpose:
        return False
    rows = _first_rows(readable(path), suffix, layout)
    if trained.long and any(re.split("[,+]", trained.long)[0] in row for row in rows):
        return False
    width = mode(map(len, rows))
    if trained.kind == "spectrum":  # a wide file is a map only if the model was fitted on such
        return width <= _NARROW["spectrum"] or "spectrum" in trained.roles
    if "file" not in trained.roles and not trained.long:  # the model's own rows are this long
        return width <= len(trained.roles) // 2
    return width <= _NARROW["recording"] or suffix in _PARQUET or len(rows) > width


def _first_rows(path: Path, suffix: str, layout: Layout) -> list[list[str]]:
    if suffix in _PARQUET:
        return [readings.parquet_frame(path, 1).columns.tolist()]
    encoding = layout.encoding or encoding_of(path)
    with guards.parsing(path, "text"), path.open(encoding=encoding) as file:
        lines = file.read(2**20).splitlines()[:_LINES_LOOKED_AT]
        rows = split_rows(lines, layout.delimiter or delimiter_of(lines))
        return [list(filter(None, row)) for row in rows if any(row)] or [[]]


def open_samples(path: Path, layout: Layout) -> FileTable:
    if not path.is_dir():
        return _open(path, {Path(str(path)).name: path}, layout)
    names = list(islice(_visible_files(path, "", ()), guards.MOST_FILES + 1))
    if len(names) > guards.MOST_FILES:
        raise InputError(f"{path} holds over {guards.MOST_FILES:,} files, which is the limit.")
    names.sort(key=lambda name: name.split("/"))
    return _open(path, {name: path / name for name in names}, layout)


def open_files(paths: Sequence[Path], layout: Layout) -> FileTable:
    """Files that the shell listed, as if they were all that their common folder held."""
    for path in paths:
        path.stat()  # raises the usual error if there is no such file
    root = Path(os.path.commonpath([os.path.abspath(path.parent) for path in paths]))
    files = {Path(os.path.relpath(path, root)).as_posix(): path for path in paths}
    return _open(
        paths[0].parent if len({path.parent for path in paths}) == 1 else root, files, layout
    )


def _visible_files(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
    """Links are followed, but not back to a folder that this one is in."""
    above = (*above, folder.resolve())
    exported = {file.name for file in exported_files(folder)}
    for entry in list(os.scandir(folder)):
        if entry.name.startswith((".", "__MACOSX")) or entry.name in exported:
            continue
        if entry.is_dir():
            target = Path(entry).resolve()
            if not any(each.is_relative_to(target) for each in above):
                yield from _visible_files(Path(entry), f"{prefix}{entry.name}/", above)
        elif entry.is_file() or not os.path.exists(entry):  # a pipe would hang
            yield prefix + entry.name


def _suffix(name: str) -> str:
    """Such as .csv, for both a.csv and a.csv.gz."""
    suffix = os.path.splitext(name)[1].lower()
    return suffix if suffix in _TEXTS else inner_name(Path(name)).suffix.lower()


def _open(root: Path, paths: dict[str, Path], layout: Layout) -> FileTable:
    if layout.metadata and root.is_dir():
        sheet = Path(layout.metadata)
        paths = {n: p for n, p in paths.items() if p.name != sheet.name or not p.samefile(sheet)}
    if layout.trained:
        layout = layout.decided(kind=layout.trained.kind, columns=layout.trained.columns)
    files = {name: _suffix(name) for name in paths}
    images = [name for name, suffix in files.items() if suffix in _IMAGES]
    others = _candidates(root, paths, files)
    # Parquet files hold the data, unless a model expects the kind that the others are.
    parts = {name: suffix for name, suffix in files.items() if suffix in _PARQUET}
    if others and layout.kind:
        parts = {}

    if images and _are_the_samples(images, list(others), layout):
        table, used = _open_images(root, paths, images, layout), images
    elif parts and _are_parts(list(parts), paths, layout):
        table, used = parquet.open_parquet(root, layout), list(files.keys() - others.keys())
    else:
        table, used = _open_traces(root, paths, parts or _without_exports(others), layout)
    if skipped := sorted(files.keys() - set(used)):
        table.note("other files", len(skipped), samples=list(map(_printable, skipped)))
    return table


# --- Which files are the samples ---


def _candidates(root: Path, paths: dict[str, Path], files: _Listing) -> _Listing:
    """The files that could be spectra or recordings. An instrument's text may have any suffix."""
    if root.is_file():
        return files
    files = {n: s for n, s in files.items() if not Name.DOCUMENT.fits(n.rpartition("/")[2])}
    known = {n: s for n, s in files.items() if s in _TEXTS or instruments.reader_for(paths[n], s)}
    usual = mode(files.values()) if files else ""
    unknown = [name for name, suffix in files.items() if suffix == usual and name not in known]
    # A sample sheet or two may lie beside them.
    if len(unknown) > 10 * len(known) or (unknown and not any("/" in name for name in known)):
        is_text = re.search(rb"[\0-\x08]|\A\s*[<{]", _start(paths[unknown[0]])) is None
        if is_text and usual not in (*_IMAGES, *_PARQUET) and not advice_for(usual):
            return known | dict.fromkeys(unknown, usual)
    return known


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**12)


def _top_folders(names: Sequence[str]) -> set[str]:
    return {name.partition("/")[0] for name in names if "/" in name}


def _are_the_samples(images: list[str], others: list[str], layout: Layout) -> bool:
    """Images are the samples, unless they can only be a few plots beside other files."""
    if layout.kind:
        return layout.kind == "image" or not others
    if len(_top_folders(images)) > 1:
        return True
    return 10 * len(images) >= len(others) and bool(
        layout.metadata or len(_top_folders(others)) < 2
    )


def _originals(name: str) -> set[str]:
    """If this image were a mask, the names that its original might have, without their suffix.

    So a_mask.png and mask_a.png belong to a.png, and masks/a.png belongs to images/a.png.
    """
    *folders, stem = os.path.splitext(name)[0].split("/")
    words = re.split(r"(?=[-_. ])", stem)
    stems = {"".join(words[:place]) for place, word in enumerate(words) if Name.MASK.fits(word)}
    if Name.MASK.fits(words[0]):
        stems.add("".join(words[1:])[1:])
    homes = [folders]
    if any(map(Name.MASK.fits, folders)):
        stems.add(stem)
        homes += [[home if Name.MASK.fits(f) else f for f in folders] for home in _IMAGE_FOLDERS]
    names = {"/".join([*home, each]) for home in homes for each in stems}
    return names - {os.path.splitext(name)[0]}


def _are_parts(names: list[str], paths: dict[str, Path], layout: Layout) -> bool:
    """Whether Parquet files are the parts of one table, and not a sample each.

    The labels decide: a table must hold its own, whereas samples get theirs from their folders or
    from a sample sheet.
    """
    if layout.trained:  # it knows whether its samples are narrow
        return not holds_samples(paths[names[0]], layout)
    classes = _top_folders(names)
    has_classes = 1 < len(classes) < len(names)
    if layout.long or layout.transpose or not (has_classes or layout.metadata):
        return True
    if any(map(Name.PART.fits, names)):
        return True
    for name in names[:: len(names) // _PARTS_LOOKED_AT + 1]:
        frame = readings.parquet_frame(paths[name], _ROWS_LOOKED_AT)
        has_axis = any(map(spectra.kind_of_name, frame.columns))
        if not (has_classes or has_axis) or _describes_its_rows(frame, classes, has_axis):
            return True
    return False


def _describes_its_rows(frame: pd.DataFrame, classes: set[str], has_axis: bool) -> bool:
    """Whether some column could hold the rows' labels or IDs, as no column of readings could."""
    for place, (name, column) in enumerate(frame.items(), start=1):
        if column.dtype.kind in "mM" or (column.dtype.kind == "f" and (column % 1 > 0).any()):
            continue
        values, is_label = set(cells.texts(column)), Name.ACTIVITY.fits(str(name))
        if len(values) == 1:  # a recording may repeat its class in every row too
            describes = not has_axis and (is_label or values <= classes)
        elif column.dtype.kind == "O" and not has_axis:
            describes = bool(name)
        else:
            are_few = len(values) <= min(spectra.MOST_CODES, len(frame) / 2)
            is_last = place == frame.shape[1]
            describes = Name.ID.fits(str(name)) or (are_few and (is_label or is_last))
        if describes:
            return True
    return False


def _without_exports(files: _Listing) -> _Listing:
    """Of a.spc, a.txt and a.spc.txt only the first is kept. But a.0 and a.1 are two samples."""
    if len(set(files.values())) == 1:
        return files
    ranks = {suffix: rank for rank, suffix in enumerate([*instruments.READERS, *_TEXTS])}
    kept, taken = set(), set[Path]()
    for name in sorted(files, key=lambda name: ranks.get(files[name], -1)):
        file = inner_name(Path(name))
        if files[name] not in ranks or file.with_suffix("") not in taken:
            kept.add(name)
            taken |= {file, file.with_suffix("")}
    return {name: suffix for name, suffix in files.items() if name in kept}


def _nothing_in(folder: Path, found: list[str]) -> InputError:
    suffixes = [suffix or "no suffix" for suffix, _ in Counter(found).most_common(4)]
    held = f" It holds {listed(suffixes)}. Export each sample as text." if found else ""
    for suffix in suffixes:
        if advice := advice_for(suffix):
            held = f" Each {suffix} file is {advice}"
    return InputError(f"{folder} is a folder with no images, spectra or recordings in it.{held}")


# --- Reading them ---


def _open_images(root: Path, paths: dict[str, Path], names: list[str], layout: Layout) -> FileTable:
    stems = {os.path.splitext(name)[0] for name in names}
    masks = {name for name in names if _originals(name) & stems}
    names = [name for name in names if name not in masks]
    photos = [Photo(paths[name], _printable(name)) for name in names]
    sizes = {photo.checked_size() for photo in photos}
    table = _table(root, names, photos, [], replace(layout, kind="image"))
    if len(sizes) > 1 and not layout.trained:
        table.note("image sizes", len(sizes))
    if masks:
        table.note("masks", len(masks), samples=sorted(map(_printable, masks)))
    return table


def _open_traces(
    root: Path, paths: dict[str, Path], files: _Listing, layout: Layout
) -> tuple[FileTable, list[str]]:
    """The table of spectra, recordings or sounds, and the names of the files that gave them."""
    guards.check_samples(root, sum(paths[name].stat().st_size for name in files))
    samples, texts, notes, n_bytes = list[Sample](), {}, list[Note](), 0
    for name, suffix in files.items():
        if reader := instruments.reader_for(paths[name], suffix):
            traces = reader(readable(paths[name]))
            samples += [Sample(paths[name], trace, {}) for trace in traces]
            n_bytes += sum(trace.values.nbytes for trace in traces)
            guards.check_samples(root, n_bytes)
        else:
            texts[name] = suffix
    if 2 * sum(suffix in instruments.SOUNDS for suffix in files.values()) >= len(texts):
        texts = {}  # beside sounds, these are transcripts or annotations
    if _top_folders(list(files)) and not (layout.trained or layout.metadata):
        # A file beside the class folders has no class.
        texts = {name: suffix for name, suffix in texts.items() if "/" in name}

    found, faults = _all_columns(root, paths, texts, mode(files.values() or [""]), layout)
    if found:
        if any(sample.trace.kind == "spectrum" for sample in samples):
            layout = layout.decided(kind="spectrum")
        samples += spectra.samples_in(found, layout, notes)
        layout = layout.decided(**_shared_dialect(found))
    if faults:  # this comes second, as it is the lesser fault if the files also disagree
        raise faults[0]
    if not samples:
        raise _nothing_in(root, list(map(_suffix, paths)))

    places = {paths[name]: (place, name) for place, name in enumerate(files)}
    samples.sort(key=lambda sample: places[sample.file])
    names = [places[sample.file][1] for sample in samples]
    traces = _named(names, [sample.trace for sample in samples])
    facts = [sample.facts for sample in samples]
    table = _table(root, names, traces, facts, _with_their_kind(root, traces, layout))
    table.notes.extend(notes)
    if table.layout.kind != "spectrum" and not layout.trained:
        _note_differences(table, traces)
    return table, names


def _note_differences(table: FileTable, recordings: list[Trace]) -> None:
    """What a fit will even out."""
    lengths, rates = {each.shape[1] for each in recordings}, {each.rate or 0 for each in recordings}
    if len(lengths) > 1:
        table.note("lengths", value=f"{min(lengths):,} to {max(lengths):,}")
    if len(rates) > 1:
        table.note("rates", len(rates), value=f"{min(rates):,.0f}")
    if n_gaps := sum(np.isnan(each.values).sum() for each in recordings):
        table.note("inner gaps", n_gaps)


def _shared_dialect(files: list[Columns]) -> dict[str, str | None]:
    """Two instruments may write in two ways. What differs between the files stays undecided."""
    first, *others = (file.dialect for file in files)
    return {key: mark for key, mark in first.items() if all(each[key] == mark for each in others)}


def _all_columns(
    root: Path, paths: dict[str, Path], files: _Listing, usual_suffix: str, layout: Layout
) -> tuple[list[Columns], list[NoReadingsError]]:
    """The columns of the files that are samples, and the faults of those that should have been.

    A file without readings is a note or a sample sheet if it is of an unusual kind, or lies in the
    top folder. Among the files of a class, or if it is empty, it is more likely a damaged sample.
    """
    reader = readings.FileReader(layout)
    found, faults, n_bytes = dict[str, Columns](), [], 0
    for name, suffix in files.items():
        try:
            found[name] = _columns(reader, paths[name], suffix)
        except NoReadingsError as fault:
            if suffix == usual_suffix and ("/" in name or not paths[name].stat().st_size):
                faults.append(fault)
            continue
        n_bytes += sum(column.nbytes for column in found[name].numbers.values())
        guards.check_samples(root, n_bytes)
    # A sample sheet has a column of varied text, and other names than the samples have.
    usual = set(mode(tuple(file.numbers) for file in found.values())) if found else set()
    return [
        file
        for name, file in found.items()
        if "/" in name or not file.texts or not usual.isdisjoint(file.numbers)
    ], faults


def _columns(reader: readings.FileReader, path: Path, suffix: str) -> Columns:
    source = path if path.name.lower().endswith(suffix) else readable(path)
    file = reader.parquet(source) if suffix in _PARQUET else reader.text(source)
    file.path = path  # and not its unpacked copy, which can now be deleted
    return file


def _with_their_kind(root: Path, traces: list[Trace], layout: Layout) -> Layout:
    """The files must agree with each other and with any model, in what they state."""
    stated: dict[str, dict[str, str]] = {
        "kind": {trace.kind: trace.name for trace in traces},
        "unit": {trace.unit: trace.name for trace in traces if trace.unit},
        "quantity": {trace.quantity: trace.name for trace in traces if trace.quantity},
    }
    for examples in stated.values():
        if len(examples) > 1:
            both = " and ".join(f"{what} ({name})" for what, name in islice(examples.items(), 2))
            raise InputError(f"{root} mixes {both}. Convert the files, so that all are alike.")
    quantity = next(iter(stated["quantity"]), None)
    if layout.trained and quantity and layout.trained.quantity not in (None, "", quantity):
        raise InputError(
            f"{root} holds {quantity}, but the model was fitted on {layout.trained.quantity}. "
            "Convert it."
        )
    return replace(layout, kind=traces[0].kind, quantity=quantity)


# --- The columns that describe them ---


def _printable(name: str) -> str:
    """A byte that is not UTF-8 becomes an escape such as \\xe4, so that such names stay apart."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def _named(names: list[str], traces: list[Trace]) -> list[Trace]:
    counts, seen, named = Counter(names), Counter[str](), []
    for name, trace in zip(names, traces, strict=True):
        seen[name] += 1
        number = f", spectrum {seen[name]}" if counts[name] > 1 else ""
        named.append(replace(trace, name=_printable(name) + number))
    return named


def _table(
    root: Path,
    names: list[str],
    samples: list[Trace] | list[Photo],
    facts: list[dict[str, str]],
    layout: Layout,
) -> FileTable:
    names = list(map(_printable, names))
    columns, roles, notes = {"file": names}, {"file": Role.ID}, []
    if len(set(names)) < len(names):
        columns = {"spectrum": [sample.name for sample in samples], "file": names}
        roles = {"spectrum": Role.ID, "file": Role.GROUP}
        notes.append(Note("several spectra", sum(n > 1 for n in Counter(names).values())))
    folders = [name.split("/")[:-1] for name in names]
    # A published set often comes split, as train/oat and test/oat. A study makes its own folds.
    tops = _top_folders(names)
    if all(map(Name.SPLIT.fits, tops)) and (len(tops) > 1 or max(map(len, folders)) > 1):
        notes.append(Note("split folders", len(tops), sorted(tops)))
        folders = [parts[1:] for parts in folders]
    if any(folders):
        columns["class"] = [parts[0] if parts else "" for parts in folders]
        roles["class"] = Role.TARGET
    columns["folder"] = ["/".join(parts) or "." for parts in folders]
    traces = [sample for sample in samples if isinstance(sample, Trace)]
    if layout.kind == "spectrum" and len(set(axes := spectra.axis_labels(traces))) > 1:
        columns["axis"] = axes
    for name in dict.fromkeys(name for each in facts for name in each):
        own = f"{name} in file" if plain(name) in columns else name
        columns[own] = [each.get(name, "") for each in facts]
        if Name.ACTIVITY.fits(name) and Role.TARGET not in roles.values():
            roles[own] = Role.TARGET
    return table_of(
        root,
        layout,
        pd.DataFrame(columns, index=pd.RangeIndex(1, len(names) + 1), dtype=object),
        roles=dict.fromkeys(columns, Role.SHEET) | roles,
        notes=notes,
        values=in_array(samples),
        is_arranged=True,
    )
