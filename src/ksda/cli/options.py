"""Arguments and flags that several commands share."""

import codecs
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ksda.io.sheet import Hints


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

Target = Annotated[str | None, column_option("The class labels. By default the last column.")]
Groups = Annotated[str | None, column_option("Subjects or batches, to be held out whole.")]
Ignore = Annotated[list[str] | None, column_option("Leave out. May be repeated.")]
Keep = Annotated[
    list[str] | None, column_option("Use, though it looks like an ID. May be repeated.")
]
Categorical = Annotated[list[str] | None, column_option("Read as categories. May be repeated.")]
Id = Annotated[str | None, column_option("Copy this column to the output.", "Columns", "--id")]

SheetName = Annotated[str | None, _file_option("NAME", "The workbook's sheet.")]
Header = Annotated[int | None, _file_option("ROW", "The row of column names; 0 for none.", min=0)]
Delimiter = Annotated[str | None, _file_option("CHAR", 'What sets cells apart, or "tab".')]
Decimal = Annotated[str | None, _file_option("CHAR", 'The decimal mark, "." or ",".')]
Encoding = Annotated[str | None, _file_option("NAME", "Such as utf-8 or cp1251.")]


def file_hints(
    sheet: str | None,
    header: int | None,
    delimiter: str | None,
    decimal: str | None,
    encoding: str | None,
) -> "Hints":
    from ksda.io.sheet import Hints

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
