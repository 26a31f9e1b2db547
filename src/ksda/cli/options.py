"""Arguments and flags that several commands share."""

import codecs
from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda.cli.output import plain_messages

if TYPE_CHECKING:
    from ksda.data.sheet import Hints
    from ksda.tables.dataset import Roles


def column_option(text: str, panel: str = "Columns", *names: str) -> Any:
    return typer.Option(*names, metavar="COLUMN", help=text, rich_help_panel=panel)


def _file_option(metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(
        metavar=metavar, help=text, rich_help_panel="If the file is misread", **more
    )


Model = Annotated[Path, typer.Argument(help="A model file from ksda fit or ksda.save.")]
Data = Annotated[
    Path, typer.Argument(help="CSV, Excel, Parquet, .npy, .npz, .mat, or a folder of images.")
]
CsvOutput = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="Write the table here.")
]
Jobs = Annotated[
    int, typer.Option("--n-jobs", metavar="N", help="Fits to run at once; -1 for all cores.")
]
Checkpoint = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Remember finished fits here, to resume later. --output does so too."
    ),
]

Id = Annotated[
    list[str] | None, column_option("Copy to the output. May be repeated.", "Columns", "--id")
]


def _roles(
    target: Annotated[
        str | None, column_option("The class labels. By default the last column.")
    ] = None,
    groups: Annotated[
        str | None, column_option("Subjects or batches, to be held out whole.")
    ] = None,
    ignore: Annotated[list[str] | None, column_option("Leave out. May be repeated.")] = None,
    keep: Annotated[
        list[str] | None, column_option("Use, though it looks like an ID. May be repeated.")
    ] = None,
    categorical: Annotated[
        list[str] | None, column_option("Read as categories. May be repeated.")
    ] = None,
) -> "Roles":
    from ksda.tables.dataset import Roles

    return Roles(target, groups, ignore or (), keep or (), categorical or ())


def _hints(
    sheet: Annotated[str | None, _file_option("NAME", "The workbook's sheet.")] = None,
    header: Annotated[
        int | None, _file_option("ROW", "The row of column names; 0 for none.", min=0)
    ] = None,
    delimiter: Annotated[
        str | None, _file_option("CHAR", 'What sets cells apart, or "tab".')
    ] = None,
    decimal: Annotated[str | None, _file_option("CHAR", 'The decimal mark, "." or ",".')] = None,
    encoding: Annotated[str | None, _file_option("NAME", "Such as utf-8 or cp1251.")] = None,
) -> "Hints":
    from ksda.data.sheet import Hints

    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and (
        len(delimiter) != 1 or delimiter.isalnum() or delimiter in '"\r\n'
    ):
        raise ValueError(f'--delimiter must be one mark, or "tab"; got {delimiter!r}.')
    if decimal not in (None, ".", ","):
        raise ValueError(f'--decimal must be "." or ","; got {decimal!r}.')
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"--encoding: there is none named {encoding!r}.") from None
    return Hints(delimiter, decimal, encoding, header, sheet)


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Report mistakes plainly, and spell any `roles` or `hints` parameter out as its flags."""
    own = dict(signature(function).parameters)
    makers: dict[str, Callable[..., object]] = {"roles": _roles, "hints": _hints}
    bundles = {
        name: signature(make).parameters for name, make in makers.items() if own.pop(name, 0)
    }

    @wraps(function, assigned=("__name__", "__doc__"))
    def command(**given: Any) -> None:
        with plain_messages():
            for name, flags in bundles.items():
                given[name] = makers[name](**{flag: given.pop(flag) for flag in flags})
            function(**given)

    shared = [flag for flags in bundles.values() for flag in flags.values()]
    command.__signature__ = Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    return command
