"""What the commands print and write."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    import pandas as pd

_NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".npy", ".npz", ".mat", ".ksda")


def note(message: object) -> None:
    typer.echo(message, err=True)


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


def check_outputs(outputs: list[Path | None], inputs: list[Path], *, are_csv: bool = False) -> None:
    """Find out before the work, not after it."""
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is already used by this command. Name another output file.")
        if are_csv and path.suffix.lower() in _NOT_CSV:
            raise ValueError(f"The output is CSV, so it cannot be named {path.name}.")
        taken.append(path.resolve())
        folder = taken[-1].parent
        for code, is_wrong in (
            (errno.EISDIR, path.is_dir()),
            (errno.ENOENT, not path.exists() and not folder.is_dir()),
            (errno.EACCES, not os.access(path if path.exists() else folder, os.W_OK)),
        ):
            if is_wrong:
                raise OSError(code, os.strerror(code), str(path))


@contextmanager
def resumable(checkpoint: Path | None, output: Path | None) -> Iterator[Path | None]:
    """The checkpoint to use. One that goes with an output file lasts until that is written."""
    if checkpoint is not None or output is None or (output.exists() and not output.is_file()):
        yield checkpoint
        return
    beside = output.with_name(f"{output.name}.checkpoint")
    yield beside
    beside.unlink(missing_ok=True)


def print_fields(fields: dict[str, str]) -> None:
    for name, value in fields.items():
        typer.echo(f"{name + ':':<22}{value}")


def print_table(table: "pd.DataFrame", corner: str = "") -> None:
    typer.echo(
        table.rename_axis(corner).to_markdown(tablefmt="github", disable_numparse=True) + "\n"
    )
