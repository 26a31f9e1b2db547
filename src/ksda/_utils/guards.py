"""The package's errors, its limits on input, and other libraries' failures in our own words."""

import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from rich.filesize import decimal

# For what must be read whole. Parquet and .npy files are read in blocks, and have no limit.
MOST_FILE_BYTES = 4 * 10**9
MOST_WORKBOOK_CELLS = 10**8
MOST_COLUMNS = 2 * 10**6
MOST_FILES = 10**6  # in a folder
# A parser gets this many seconds, and one more for so many bytes.
_PATIENCE, _SLOWEST_BYTES = 120, 10**5


class InputError(ValueError):
    """A fault in a user's file, described for that user.

    If a flag could settle it, `choices` has that flag's keyword, such as "sheet" or "join_on", and
    the values that it could take. The list is empty if they are not known. The likeliest flag comes
    first. So a window can ask the user, without having to read the message.
    """

    def __init__(self, message: str, **choices: Iterable[object]) -> None:
        super().__init__(message)
        self.choices = {keyword: list(values) for keyword, values in choices.items()}


class MemoryBudgetError(MemoryError, ValueError):
    """A fit was refused, before allocating, because it would exceed `max_memory`."""


class NoLabelsError(InputError):
    """No column was named as the labels, and none looks like them."""


def in_words(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or "Out of memory."


def check_size(path: Path, n_bytes: int, verb: str = "holds") -> None:
    if n_bytes > MOST_FILE_BYTES:
        raise InputError(
            f"{path} {verb} {decimal(n_bytes)}; the limit is {decimal(MOST_FILE_BYTES)}. "
            "Save it as Parquet or .npy, which are read in blocks."
        )


def check_count(folder: Path, n_files: int) -> None:
    if n_files > MOST_FILES:
        raise InputError(f"{folder} holds over {MOST_FILES:,} files, which is the limit.")


def check_samples(path: Path, n_bytes: int) -> None:
    """For spectra, recordings and sounds, which are all held in memory."""
    if n_bytes > MOST_FILE_BYTES:
        raise InputError(
            f"{path} holds at least {decimal(n_bytes)} of readings; the limit is "
            f"{decimal(MOST_FILE_BYTES)}. Give fewer or shorter samples."
        )


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f'This needs the "{extra}" extra. In the ksda folder, run: pip install ".[{extra}]"'
        ) from None


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Turn any failure of a parser into an error that names the file.

    A damaged file can raise nearly anything. A parser written in Rust even panics, which is not an
    `Exception`.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (InputError, FileNotFoundError, PermissionError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        reason = " ".join(str(error).split())[:150].rstrip(".") or type(error).__name__
        raise InputError(f"{path} cannot be read as {kind}: {reason}.") from None


def in_own_process(load: Callable[..., Any], path: Path, kind: str, *more: Any) -> Any:
    """The result of `load(file, path, *more)`, for a parser that a damaged file can crash or hang.

    `file` is the one to open, and `path` names it in messages. They differ if it was compressed.
    """
    size = path.stat().st_size
    check_size(path, size)
    command = [sys.executable, "-P", "-c", f"import {__name__} as guards; guards._answer()"]
    request = pickle.dumps((load, os.fspath(path), Path(str(path)), kind, more))
    seconds = _PATIENCE + size / _SLOWEST_BYTES
    try:
        done = subprocess.run(
            command, input=request, capture_output=True, check=True, timeout=seconds
        )
    except subprocess.SubprocessError:
        raise InputError(f"{path} cannot be read as {kind}: it is damaged.") from None
    answer = pickle.loads(done.stdout)
    if isinstance(answer, Exception):
        raise answer
    return answer


def _answer() -> None:
    """The other process's side. It sends back any error, so that only a crash ends it early."""
    load, file, path, kind, more = pickle.load(sys.stdin.buffer)
    try:
        with parsing(path, kind):
            answer = load(file, path, *more)
    except (InputError, OSError) as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)
