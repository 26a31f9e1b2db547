"""What the commands print and write."""

import errno
import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import typer

from ksda._utils.atomic import check_replaceable, is_stream
from ksda._utils.guards import in_words

if TYPE_CHECKING:
    import pandas as pd

_NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".npy", ".npz", ".mat", ".ksda")


def say(message: object, *, err: bool = False) -> None:
    """Print a line, and carry on if nobody reads it.

    A program such as `head` closes the pipe early. The model and report must still be written.
    """
    try:
        typer.echo(message, err=err)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def note(message: object) -> None:
    say(message, err=True)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show a user's mistakes and any warnings as short lines on standard error."""
    if hasattr(sys.stdout, "reconfigure"):  # the terminal may lack some letters of a label
        sys.stdout.reconfigure(errors="replace")
    with warnings.catch_warnings():
        # Several of a model's methods may each give the same warning about the same rows.
        warn_once = cache(lambda text: note(f"Warning: {text}"))
        warnings.showwarning = lambda message, *_: warn_once(str(message))
        try:
            yield
        except BrokenPipeError:
            raise  # Typer ends quietly, as after `| head`
        except (OSError, ValueError, MemoryError) as error:
            note(f"Error: {in_words(error)}")
            raise typer.Exit(1) from error


def check_outputs(
    outputs: Sequence[Path | None],
    inputs: Sequence[Path | None],
    *,
    csv_header: str | None = None,
    new_folder: Path | None = None,
) -> None:
    """Refuse an output that would land on or among the inputs, or cannot be written.

    `new_folder` is one that the command will make, so it need not exist yet. If the first output is
    a table, `csv_header` is a pattern for the names that show an earlier one of its kind.
    """
    taken = list(filter(None, [*inputs, new_folder]))
    for path in filter(None, outputs):
        if any(_is_same_file(path, other) for other in taken):
            raise ValueError(f"{path} is already used by this command. Name another output file.")
        for folder in filter(None, inputs):
            if path.resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"{path} lies among the data in {folder}. Write it elsewhere.")
        if csv_header and path.suffix.lower() in _NOT_CSV:
            raise ValueError(f"The output is CSV, so it cannot be named {path.name}.")
        taken.append(path)
        if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            code = errno.EISDIR if path.is_dir() else errno.EACCES
            raise OSError(code, os.strerror(code), str(path))
        folder = path.resolve().parent
        is_to_come = (
            new_folder and not folder.exists() and new_folder.resolve().is_relative_to(folder)
        )
        if not is_stream(path) and not is_to_come:
            check_folder(folder, path)
    if csv_header and outputs[0] is not None:
        mark = rf"\A[^\n]*\b{csv_header}\b".encode()
        check_replaceable(outputs[0], mark, "a table that this command wrote")


def _is_same_file(path: Path, other: Path) -> bool:
    if path.is_char_device():  # a terminal can be read and written at once
        return False
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def check_folder(folder: Path, output: Path) -> None:
    """Try to make a file there, since permissions can mislead on network and read-only disks."""
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from None


@contextmanager
def resumable(checkpoint: Path | None, output: Path | None) -> Iterator[Path | None]:
    """The checkpoint file to use, if any.

    If the user names an output but no checkpoint, one is kept beside the output, and is deleted
    once the command has succeeded.
    """
    if checkpoint is not None or output is None or is_stream(output):
        yield checkpoint
        return
    beside = output.with_name(f"{output.name}.checkpoint")
    yield beside
    beside.unlink(missing_ok=True)


def print_fields(fields: dict[str, str]) -> None:
    for name, value in fields.items():
        say(f"{name + ':':<21} " + value.replace("\n", "\n" + " " * 22))


def print_json(found: dict[str, object]) -> None:
    say(json.dumps(found, indent=2, allow_nan=False))


def print_table(table: "pd.DataFrame", corner: str = "") -> None:
    say(table.rename_axis(corner).to_markdown(tablefmt="github", disable_numparse=True) + "\n")
