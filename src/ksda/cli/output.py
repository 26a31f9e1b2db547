"""What the commands print and write."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import typer

from ksda._utils.atomic import is_stream

if TYPE_CHECKING:
    import pandas as pd

_NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".npy", ".npz", ".mat", ".ksda")


def say(message: object, *, err: bool = False) -> None:
    """A reader that has left, as `| head` does, must not stop the files from being written."""
    try:
        typer.echo(message, err=err)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def note(message: object) -> None:
    say(message, err=True)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show a user's mistakes and any warnings as short lines on standard error."""
    if hasattr(sys.stdout, "reconfigure"):  # a label need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="replace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
        try:
            yield
        except BrokenPipeError:
            raise  # Typer ends quietly, as after `| head`
        except OSError as error:
            note(
                f"Error: {error.filename}: {error.strerror}."
                if error.filename
                else f"Error: {error}"
            )
            raise typer.Exit(1) from None
        except (ValueError, MemoryError) as error:
            note(f"Error: {str(error) or 'Out of memory.'}")
            raise typer.Exit(1) from None


def check_outputs(
    outputs: Sequence[Path | None],
    inputs: Sequence[Path | None],
    *,
    are_csv: bool = False,
    new_folder: Path | None = None,
) -> None:
    """Find out before the work, not after it. `new_folder` will be made if it is absent."""
    taken = list(filter(None, inputs))
    for path in filter(None, outputs):
        if any(_is_same_file(path, other) for other in taken):
            raise ValueError(f"{path} is already used by this command. Name another output file.")
        if are_csv and path.suffix.lower() in _NOT_CSV:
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


def _is_same_file(path: Path, other: Path) -> bool:
    if path.is_char_device():  # a terminal can be read and written at once
        return False
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def check_folder(folder: Path, output: Path) -> None:
    """Only an attempt shows whether a share or a read-only disk takes a new file."""
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from None


@contextmanager
def resumable(checkpoint: Path | None, output: Path | None) -> Iterator[Path | None]:
    """The checkpoint to use. One that goes with an output file lasts until that is written."""
    if checkpoint is not None or output is None or is_stream(output):
        yield checkpoint
        return
    beside = output.with_name(f"{output.name}.checkpoint")
    yield beside
    beside.unlink(missing_ok=True)


def print_fields(fields: dict[str, str]) -> None:
    for name, value in fields.items():
        say(f"{name + ':':<22}" + value.replace("\n", "\n" + " " * 22))


def print_table(table: "pd.DataFrame", corner: str = "") -> None:
    say(table.rename_axis(corner).to_markdown(tablefmt="github", disable_numparse=True) + "\n")
