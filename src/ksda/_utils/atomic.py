"""Writing a file, a table or the files of an export, so that the result is whole or untouched."""

import codecs
import hashlib
import os
import re
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:  # the command line imports this file before it needs pandas
    import pandas as pd

# This hidden file lists an export's files with their checksums, as sha256sum would.
_MANIFEST = ".ksda-export"
_MARK_WITHIN_BYTES = 2**20


def is_stream(path: Path) -> bool:
    """A pipe, a device, or the file behind this process's own output: none may be replaced."""
    return path.exists() and (not path.is_file() or _own_descriptor(path) is not None)


def _own_descriptor(path: Path) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):  # it may be closed
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
    return None


@contextmanager
def replacing(path: Path, *, is_private: bool = False) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place only if the block ends well.

    Only its owner can read a private file, from the first byte on. Any other file keeps the
    permissions of the one that it replaces.
    """
    if is_stream(path):
        descriptor = _own_descriptor(path)  # opening /dev/stdout anew would empty a log behind it
        with open(descriptor or path, "wb", closefd=descriptor is None) as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".ksda-{secrets.token_hex(6)}.tmp")
    opener = partial(os.open, mode=0o600 if is_private else 0o666)

    def remove_draft() -> None:
        with suppress(OSError):
            draft.unlink()

    try:
        with _ending_with(remove_draft):
            with open(draft, "xb", opener=opener) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists() and not is_private:
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def check_replaceable(path: Path, mark: bytes, kind: str) -> None:
    """Refuse to overwrite a file of another kind. `mark` is a pattern that ours hold early on."""
    if is_stream(path) or not path.exists():
        return
    with path.open("rb") as file:
        start = file.read(_MARK_WITHIN_BYTES)
    if start and not re.search(mark, start):
        raise ValueError(f"{path} exists, and is not {kind}. Name another file, or delete it.")


def exported_files(folder: Path) -> set[Path]:
    """The files that an export wrote in this folder, and that nobody has changed since."""
    if not (folder / _MANIFEST).is_file():
        return set()
    lines = (folder / _MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines()
    names = {line.partition("  ")[2] for line in lines}
    listed = (path for path in folder.iterdir() if path.name in names and path.is_file())
    return {path for path in listed if _manifest_line(path) in lines}


def _manifest_line(path: Path) -> str:
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}"


def check_export_folder(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder in which one of these names belongs to a file of the user's."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"An export needs a folder, but {folder} is a file.")
    exported = exported_files(folder)
    taken = [n for n in names if os.path.lexists(folder / n) and folder / n not in exported]
    if taken:
        raise ValueError(
            f"{folder} holds {', '.join(taken)}, which no export wrote as they now are. "
            "Export to another folder, or move those files away."
        )


@contextmanager
def replacing_export(folder: Path) -> Iterator[Path]:
    """An empty folder to write into. If the block ends well, its files replace the last export's.

    An interruption before then leaves the earlier export as it was, and one during the exchange
    finishes the exchange. All old files go before any new one comes, so that not even a power cut
    can mix two studies.
    """
    draft = folder / f".ksda-{secrets.token_hex(6)}.tmp"
    steps: list[Callable[[], object]] = []

    def finish() -> None:
        while steps:
            with suppress(FileNotFoundError):  # it was done just before an interruption
                steps[0]()
            del steps[0]
        shutil.rmtree(draft, ignore_errors=True)

    with _ending_with(finish):
        draft.mkdir(parents=True)
        yield draft
        files = sorted(draft.iterdir())
        check_export_folder(folder, [file.name for file in files])
        manifest = draft / _MANIFEST
        manifest.write_text("".join(f"{_manifest_line(file)}\n" for file in files), "utf-8")
        moves = [partial(file.replace, folder / file.name) for file in (manifest, *files)]
        steps += [*(old.unlink for old in exported_files(folder)), *moves]
        finish()


@contextmanager
def _ending_with(tidy: Callable[[], None]) -> Iterator[None]:
    """Call `tidy` however the block ends.

    SIGTERM and SIGHUP end Python without running any `finally`. So they are caught, and raised
    again once it has been called.
    """

    def end(number: int, _: object) -> None:
        tidy()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    with ExitStack() as exits:
        for each in fatal if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(each) == signal.SIG_DFL:
                exits.callback(signal.signal, each, signal.signal(each, end))
        exits.callback(tidy)
        yield


# --- Tables, as CSV that is safe to open in a spreadsheet ---

_FORMULA = re.compile(r"\s*[=@].|\s*[-+](?![-+]*$|[\d.]+(e[-+]?\d+)?$)|[\t\r]", re.S)


def inert(value: object) -> object:
    """A leading apostrophe makes a spreadsheet show as text what it would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(frames: Iterable["pd.DataFrame"], path: Path | None) -> None:
    """The frames are blocks of one table. With no path it goes to standard output."""
    sys.stdout.flush()
    if path is None or is_stream(path):
        with nullcontext(sys.stdout.buffer) if path is None else replacing(path) as stream:
            stream.writelines(_encoded(frames))
            stream.flush()
        return
    # Excel reads a file as UTF-8 only if it starts with a byte order mark. But some programs take
    # that mark for part of the first name, so a file of plain ASCII gets none. Only the last block
    # settles which it is, so the text waits in a temporary file.
    with replacing(path) as file, TemporaryFile(dir=path.resolve().parent) as body:
        is_ascii = True
        for block in _encoded(frames):
            body.write(block)
            is_ascii &= block.isascii()
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)


def _encoded(frames: Iterable["pd.DataFrame"]) -> Iterator[bytes]:
    for number, frame in enumerate(frames):
        safe = frame.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(inert))
        header = [str(inert(name)) for name in frame.columns] if number == 0 else False
        yield safe.to_csv(index=False, header=header, lineterminator="\n").encode()
