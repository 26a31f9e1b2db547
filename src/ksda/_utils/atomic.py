"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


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
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place only if the block ends well."""
    if is_stream(path):
        descriptor = _own_descriptor(path)  # opening /dev/stdout anew would empty a log behind it
        with open(descriptor or path, "wb", closefd=descriptor is None) as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".ksda-{secrets.token_hex(6)}.tmp")
    try:
        with _removed_afterwards(draft):
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def _removed_afterwards(draft: Path) -> Iterator[None]:
    """Remove the file however the block ends.

    SIGTERM and SIGHUP end Python without running any `finally`. So they are caught, and raised
    again once the file is gone.
    """

    def remove() -> None:
        with suppress(OSError):
            draft.unlink()

    def end(number: int, _: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    with ExitStack() as exits:
        for each in fatal if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(each) == signal.SIG_DFL:
                exits.callback(signal.signal, each, signal.signal(each, end))
        exits.callback(remove)
        yield
