"""Arguments and flags that several commands share."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda.cli.output import plain_messages

if TYPE_CHECKING:
    from ksda.inputs.files.roles import Roles
    from ksda.inputs.sheet import Hints


def column_option(text: str, panel: str = "Columns", *names: str) -> Any:
    return typer.Option(*names, metavar="COLUMN", help=text, rich_help_panel=panel)


def _file_option(metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(
        metavar=metavar, help=text, rich_help_panel="If the file is misread", **more
    )


def _sample_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Samples")


Model = Annotated[Path, typer.Argument(help="A model file from ksda fit or ksda.save.")]
Data = Annotated[
    Path,
    typer.Argument(help="A table such as CSV, Excel or Parquet; arrays; or a folder of images."),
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
    weights: Annotated[str | None, column_option("How much each row counts.")] = None,
) -> "Roles":
    from ksda.inputs.files.roles import Roles

    return Roles(target, groups, ignore or (), keep or (), categorical or (), weights=weights)


def _dialect(
    sheet: Annotated[str | None, _file_option("NAME", "The workbook's sheet.")] = None,
    header: Annotated[
        int | None, _file_option("ROW", "The row of column names; 0 for none.", min=0)
    ] = None,
    delimiter: Annotated[
        str | None, _file_option("CHAR", 'What sets cells apart, or "tab".')
    ] = None,
    decimal: Annotated[str | None, _file_option("CHAR", 'The decimal mark, "." or ",".')] = None,
    encoding: Annotated[str | None, _file_option("NAME", "Such as utf-8 or cp1251.")] = None,
    transpose: Annotated[
        bool | None,
        typer.Option(
            "--transpose/--no-transpose",
            help="Whether rows and columns are to be swapped.",
            rich_help_panel="If the file is misread",
        ),
    ] = None,
) -> "Hints":
    from ksda.inputs.sheet import Hints

    return Hints(delimiter, decimal, encoding, header, sheet, transpose)


def _samples(
    dialect: "Hints",
    metadata: Annotated[
        Path | None, _sample_option("FILE", "A second table, of sample IDs, labels and groups.")
    ] = None,
    join_on: Annotated[
        str | None, _sample_option("COLUMN", "The IDs that --metadata is joined by.")
    ] = None,
    below_limit: Annotated[
        str | None, _sample_option("RULE", "For cells such as <LOD: half, zero or gap.")
    ] = None,
    classes: Annotated[list[str] | None, _sample_option("A,B", "Use only these classes.")] = None,
    drop_class: Annotated[
        list[str] | None, _sample_option("CLASS", "Leave out, such as QC. May be repeated.")
    ] = None,
) -> "Hints":
    return replace(
        dialect,
        metadata=metadata,
        join_on=join_on,
        below_limit=below_limit,
        classes=classes or (),
        drop_class=drop_class or (),
    )


# By a command's parameter, the function that makes it. Its own parameters are flags, or bundles.
_BUNDLES: dict[str, Callable[..., object]] = {
    "roles": _roles,
    "hints": _samples,
    "dialect": _dialect,
}


def _flags(function: Callable[..., object]) -> list[Parameter]:
    own = signature(function).parameters
    shared = [flag for name in own if name in _BUNDLES for flag in _flags(_BUNDLES[name])]
    return [parameter for name, parameter in own.items() if name not in _BUNDLES] + shared


def _call(function: Callable[..., object], given: dict[str, Any]) -> object:
    names = signature(function).parameters
    return function(
        **{
            name: _call(_BUNDLES[name], given) if name in _BUNDLES else given[name]
            for name in names
        }
    )


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Report mistakes plainly, and spell any parameter in `_BUNDLES` out as its flags."""

    @wraps(function, assigned=("__name__", "__doc__"))
    def command(**given: Any) -> None:
        with plain_messages():
            _call(function, given)

    command.__signature__ = Signature(_flags(function))  # type: ignore[attr-defined]
    return command
