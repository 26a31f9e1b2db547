"""A folder with a file for each sample, and a subfolder for each class; or one such file."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd

from ksda._utils.atomic import exported_files
from ksda._utils.validation import InputError
from ksda.inputs import guards
from ksda.inputs.formats import (
    images,
    jcamp,
    opus,
    parquet,
    sample_parquet,
    sample_texts,
    sound,
    spc,
    unread,
    wdf,
)
from ksda.inputs.formats.compressed import inner_name, unpacked
from ksda.inputs.formats.sample_columns import LABEL, words_of
from ksda.inputs.formats.sample_texts import Sample
from ksda.inputs.formats.traces import sheet_of_traces
from ksda.inputs.samples.photo import Photo
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import Hints, Sheet, listed, plain

TraceReader = Callable[[Path], list[Trace]]

TRACE_READERS: dict[str, TraceReader] = {
    ".spc": spc.read_spc,
    ".wdf": wdf.read_wdf,
    **dict.fromkeys(jcamp.SUFFIXES, jcamp.read_jcamp),
    **dict.fromkeys(sound.SUFFIXES, sound.read_sound),
}
_NOTE = re.compile(r"(read[ _]?me|licen[cs]e|copying|changelog|citation)(?![a-z])", re.I)


def trace_reader(file: Path) -> TraceReader | None:
    if _suffix(file) in (".txt", ".asc", ".dat") and jcamp.is_jcamp(file):
        return jcamp.read_jcamp
    return opus.read_opus if opus.is_opus(file) else TRACE_READERS.get(_suffix(file))


def open_samples(path: Path, hints: Hints) -> Sheet:
    found = _files_in(path) if path.is_dir() else [path]
    pictures = [file for file in found if file.suffix.lower() in images.SUFFIXES]
    files = [file for file in found if _may_be_trace(file, hints)] if path.is_dir() else found
    if not pictures and path.is_dir() and _is_parquet(path, files, hints):
        sheet_file = hints.metadata and hints.metadata.resolve()
        parts = [part for part in parquet.parts_in(path) if part.resolve() != sheet_file]
        if not sample_parquet.are_samples(path, parts, hints):
            sheet = parquet.open_parquet(path, hints)
            if len({part.parent for part in parts}) > 1:
                sheet.notes.append(f"took {len(parts):,} Parquet files as the parts of one table")
            sheet.notes.extend(_skipped(files, path))
            return sheet
        files = parts
    if pictures and (path.is_file() or _are_the_samples(pictures, files, path, hints)):
        used, extras = pictures, [dict[str, str]()] * len(pictures)
        photos = [Photo(file, _name(file, path)) for file in used]
        sheet = images.sheet_of_images(path, photos, hints)
    else:
        notes: list[str] = []
        samples = _read_traces(path, files, hints, notes)
        if not samples:
            raise _nothing_in(path, found)
        used, extras = [sample.file for sample in samples], [sample.extras for sample in samples]
        sheet = replace(sheet_of_traces(path, _named(samples, path, notes)), notes=notes)
    sheet.notes.extend(_skipped(sorted(set(found) - set(used) - {hints.metadata}), path))
    return _with_origin(sheet, [_name(file, path) for file in used], pd.DataFrame(extras))


def _skipped(files: list[Path], root: Path) -> list[str]:
    some = listed([_name(file, root) for file in files], 5)
    return [f"skipped {len(files)} file(s) of other kinds: {some}"] if files else []


def _is_parquet(folder: Path, others: list[Path], hints: Hints) -> bool:
    """Parquet files hold the data, unless one is just the sheet of the other files."""
    parts = {part.resolve() for part in parquet.parts_in(folder)}
    is_sheet = hints.sample_kind or (hints.metadata and parts == {hints.metadata.resolve()})
    return bool(parts) and not (others and is_sheet)


def _with_origin(sheet: Sheet, names: list[str], extras: pd.DataFrame) -> Sheet:
    origin = {
        "file": names,
        "class": [name.partition("/")[0] if "/" in name else "" for name in names],
        "folder": [name.rpartition("/")[0] or "." for name in names],
    }
    extras = extras.rename(columns=lambda n: f"{n} in file" if plain(n) in origin else n)
    labels = [
        name for name in extras if LABEL.fullmatch(words_of(str(name)).removesuffix(" in file"))
    ]
    target = str(labels[0]) if labels and not any(origin["class"]) else "class"
    frame = pd.concat([pd.DataFrame(origin), extras.fillna("")], axis=1).astype(object)
    return replace(sheet, declared={sheet.width: "ID"}).with_extras(frame, target)


def _name(file: Path, root: Path) -> str:
    return Path(str(file)).name if file is root else file.relative_to(root).as_posix()


def _suffix(file: Path) -> str:
    return inner_name(file).suffix.lower()


def _files_in(folder: Path) -> list[Path]:
    files = list(islice(_visible_files(folder), guards.MOST_FILES + 1))
    if len(files) > guards.MOST_FILES:
        raise InputError(f"{folder} holds over {guards.MOST_FILES:,} files, which is the limit.")
    return sorted(files)


def _visible_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    exported = exported_files(folder)
    for entry in folder.iterdir():
        if entry.name.startswith((".", "__MACOSX")) or entry in exported:
            continue
        if entry.is_dir():
            if entry.resolve() not in above:  # links are followed, but not in a circle
                yield from _visible_files(entry, (*above, folder.resolve()))
        elif entry.is_file() or not entry.exists():  # a pipe would hang; a broken link is reported
            yield entry


def _may_be_trace(file: Path, hints: Hints) -> bool:
    if _NOTE.match(file.name) or (hints.metadata and hints.metadata.resolve() == file.resolve()):
        return False
    return _suffix(file) in sample_texts.SUFFIXES or trace_reader(file) is not None


def _are_the_samples(pictures: list[Path], others: list[Path], root: Path, hints: Hints) -> bool:
    """Images are the samples, unless they can only be a few plots beside other files."""
    if hints.picture or hints.sample_kind:
        return hints.picture is not None or not others

    def span_classes(files: list[Path]) -> bool:
        return len({file.relative_to(root).parts[0] for file in files if file.parent != root}) > 1

    if span_classes(pictures):
        return True
    return 10 * len(pictures) >= len(others) and bool(hints.metadata or not span_classes(others))


def _read_traces(root: Path, files: list[Path], hints: Hints, notes: list[str]) -> list[Sample]:
    files = _without_exports(files, notes)
    texts = [file for file in files if trace_reader(file) is None]
    sounds = [file for file in files if file.suffix.lower() in sound.SUFFIXES]
    if 2 * len(sounds) >= len(texts):  # beside sounds, these are transcripts or annotations
        files, texts = [file for file in files if trace_reader(file)], []
    guards.check_samples(root, sum(file.stat().st_size for file in files))
    guards.check_samples(root, sum(map(sound.decoded_size, sounds)))
    if (
        any(file.parent != root for file in files)
        and hints.sample_kind is None
        and not hints.metadata
    ):
        texts = [file for file in texts if file.parent != root]  # these have no class
    doubted = {file for file in texts if file.parent == root}
    samples, n_bytes = sample_texts.read_texts(root, texts, doubted, hints, notes), 0
    for file in files:
        if reader := trace_reader(file):
            traces = reader(unpacked(file))
            samples += [Sample(file, trace, {}) for trace in traces]
            n_bytes += sum(trace.values.nbytes for trace in traces)
            guards.check_samples(root, n_bytes)
    for field in ("kind", "unit", "quantity"):
        stated = {getattr(sample.trace, field): sample.file for sample in samples}
        stated.pop("", None)
        if len(stated) > 1:
            both = " and ".join(f"{what} ({file})" for what, file in islice(stated.items(), 2))
            raise InputError(f"{root} mixes {both}. Convert the files, so that all are alike.")
    if len(suffixes := {re.sub(r"^\.\d+$", ".0", _suffix(sample.file)) for sample in samples}) > 1:
        notes.append(
            f"took each file for a sample of its own, though there are {listed(sorted(suffixes))}"
        )
    return sorted(samples, key=lambda sample: sample.file)


def _without_exports(files: list[Path], notes: list[str]) -> list[Path]:
    """Of a.spc, a.txt and a.spc.txt only the first is kept. But a.0 and a.1 are two samples."""
    known = [*TRACE_READERS, *sample_texts.SUFFIXES]

    def rank(file: Path) -> int:
        return known.index(_suffix(file)) if _suffix(file) in known else -1

    kept, taken = [], set[Path]()
    for file in sorted(files, key=rank):
        if rank(file) < 0 or inner_name(file).with_suffix("") not in taken:
            kept.append(file)
            taken |= {inner_name(file), inner_name(file).with_suffix("")}
    if len(kept) < len(files):
        notes.append(
            "took files that differ only in their suffix for one sample, and read the first"
        )
    return sorted(kept)


def _named(samples: list[Sample], root: Path, notes: list[str]) -> list[Trace]:
    counts, seen, traces = Counter(sample.file for sample in samples), Counter[Path](), []
    for file, trace, _ in samples:
        seen[file] += 1
        number = f", spectrum {seen[file]}" if counts[file] > 1 else ""
        traces.append(replace(trace, name=_name(file, root) + number))
    if n_several := sum(count > 1 for count in counts.values()):
        notes.append(
            f"took a row for each of the several spectra in {n_several} file(s); --groups file "
            "keeps those of one file together"
        )
    return traces


def _nothing_in(folder: Path, files: list[Path]) -> InputError:
    suffixes = [suffix or "no suffix" for suffix, _ in Counter(map(_suffix, files)).most_common(4)]
    held = f" It holds {listed(suffixes)}." if files else ""
    for suffix in suffixes:
        if advice := unread.advice_for(suffix):
            held = f" Each {suffix} file is {advice}"
    return InputError(f"{folder} is a folder with no images, spectra or recordings in it.{held}")
