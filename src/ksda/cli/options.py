"""Arguments and flags that several commands share."""

import csv
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda.cli.output import plain_messages

if TYPE_CHECKING:  # this imports pandas, which --help must not wait for
    from ksda.io.layout import Layout as Layout

# The words that a flag takes. They are listed by --help, and offered by the app.
CHOICES = {
    "normalize": ("total", "clr", "none"),
    "below_limit": ("half", "zero", "gap"),
    "absent": ("zero", "gap"),
    "structure": ("table", "curve", "image"),
    "effort": ("normal", "quick"),
    "criterion": ("homoscedastic", "fisher", "bregman", "cv"),
    "kernel": ("rbf", "exponential", "laplacian", "hamming", "linear"),
    "feature_scaling": ("none", "standard", "learned"),
    "classifier": ("nearest_mean", "nearest_neighbor", "smooth_nearest_neighbor", "linear_svm"),
    "solver": ("exact", "local", "nystrom"),
}

Model = Annotated[Path, typer.Argument(help="A model file from ksda fit or ksda.save.")]
Data = Annotated[
    list[Path],
    typer.Argument(
        help="A table, arrays, or a folder of spectra, recordings or images. Several are blocks "
        "on the same samples, named after their files or as NAME=FILE."
    ),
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
Embedding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Download the model's network, or take it from this folder."),
]
_DEVICES = "cpu, or cuda or cuda:1 for a graphics card."
Device = Annotated[str | None, typer.Option(metavar="NAME", help=_DEVICES)]
Normalize = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="total, clr or none. By default, total if the totals of counts go with the class.",
    ),
]
Id = Annotated[
    list[str] | None,
    typer.Option(
        "--id",
        metavar="COLUMN",
        help="Copy to the output. May be repeated.",
        rich_help_panel="Columns",
    ),
]


def files_in(data: list[Path], layout: "Layout") -> list[Path]:
    """The paths that the arguments and flags may stand for, so that no output overwrites one."""
    named = [str(path).partition("=")[2] for path in data]
    labels = layout.target if (layout.target or "").lower().endswith(".npy") else None
    return [*data, *(Path(name) for name in (*named, layout.metadata, labels) if name)]


def names_in(texts: list[str] | None) -> tuple[str, ...]:
    """A flag may be repeated, or list several names. One that holds a comma goes in "quotes"."""
    lists = csv.reader(texts or (), skipinitialspace=True)
    return tuple(name.strip() for names in lists for name in names if name.strip())


def title_of(data: list[Path]) -> str:
    """A shell may have listed hundreds of files."""
    more = f" and {len(data) - 3:,} more" if len(data) > 4 else ""
    return ", ".join(path.name for path in (data[:3] if more else data)) + more


def _panel(title: str, **flags: tuple[Any, str | None, str]) -> list[Parameter]:
    """Optional flags that --help shows under one title. Each is given as (type, metavar, help)."""
    parameters = []
    for name, (kind, metavar, text) in flags.items():
        least = (1 if name in ("repeats", "panel") else 0) if kind is int else None
        switch = ["--exact-labels"] if name == "exact_labels" else []  # it has no opposite
        if name in CHOICES:
            text += f": {', '.join(CHOICES[name][:-1])} or {CHOICES[name][-1]}."
        option = typer.Option(*switch, metavar=metavar, help=text, rich_help_panel=title, min=least)
        parameter = Parameter(name, Parameter.KEYWORD_ONLY, default=None)
        parameters.append(parameter.replace(annotation=Annotated[kind | None, option]))
    return parameters


_FIGURES = _panel(
    "Figures",
    positive=(str, "CLASS", "The class to detect, as opposed to controls."),
    by=(list[str], "COLUMN,COLUMN", "Also give the figures for these columns' subgroups."),
    prevalence=(float, "SHARE", "Such as 0.01. Give predictive values for so many cases."),
)
_TESTS = _panel(
    "Figures",
    sensitivity=(float, "SHARE", "Such as 0.9. Choose a cut-off that finds so many cases."),
    repeats=(int, "N", "Deal the folds anew N times."),
    panel=(int, "K", "Also test the best K columns alone."),
    permutations=(int, "N", "Test against N fits on shuffled labels."),
)
_COLUMNS = _panel(
    "Columns",
    target=(
        str,
        "COLUMN",
        "The class labels. By default the last column, if that is plainly meant.",
    ),
    groups=(str, "COLUMN", "The subjects, to be held out whole; or none, to look for none."),
    batch=(str, "COLUMN", "The plates, sites or studies; or none, to look for none."),
    ignore=(list[str], "COLUMN", "Leave out. May be repeated."),
    keep=(list[str], "COLUMN", "Use, though it looks like an ID. May be repeated."),
    categorical=(list[str], "COLUMN", "Read as categories. May be repeated."),
    weights=(str, "COLUMN", "How much each row counts."),
)
_SAMPLES = _panel(
    "Samples",
    metadata=(Path, "FILE", "A second table, of sample IDs, labels and groups."),
    join_on=(str, "COLUMN", "The IDs that --metadata is joined by."),
    below_limit=(str, "RULE", "For cells such as <LOD"),
    missing=(list[str], "WORD", "Another word or code for a gap. May be repeated."),
    long=(str, "SAMPLE,FEATURE,VALUE", "The columns of a table with a row for each measurement."),
    columns=(str, "TEXT", 'What the sample columns are called, such as "LFQ intensity".'),
    classes=(list[str], "CLASS,CLASS", "Use only these classes."),
    drop_class=(list[str], "CLASS", "Leave out, such as pilot. May be repeated."),
    exact_labels=(bool, None, "Keep every label as typed: its letter case, NA and QC."),
)
_NEW_ROWS = _panel("Samples", absent=(str, "RULE", "For the model's columns that the file lacks"))
_DIALECT = _panel(
    "If the file is misread",
    sheet=(str, "NAME", "The workbook's sheet."),
    header=(int, "ROW", "The row of column names; 0 for none."),
    delimiter=(str, "CHAR", 'What sets cells apart, or "tab".'),
    decimal=(str, "CHAR", 'The decimal mark, "." or ",".'),
    encoding=(str, "NAME", "Such as utf-8 or cp1251."),
    transpose=(bool, None, "Whether rows and columns are to be swapped."),
)
# The parameters of KSDA. Most take a word as well as a number, so all are read as text.
_MODEL = _panel(
    "Model (chosen for you by default)",
    structure=(str, "NAME", "What a row is"),
    sample_shape=(str, "LIST", "A row's shape, such as 3,200 or 28,28."),
    embedding=(str, "NAME", "For photographs: dinov2, a hub's model name or a folder."),
    effort=(str, "NAME", "How much to search"),
    criterion=(str, "NAME", "Tune as the paper does"),
    kernel=(str, "NAME", "The kernel"),
    sigma=(str, "NUMBER", "The kernel's width."),
    alpha=(str, "NUMBER", "The ridge."),
    n_subclasses=(str, "N", "For all classes, or a list such as 1,3,2."),
    n_components=(str, "N", "Axes to keep."),
    feature_scaling=(str, "NAME", "How to scale the columns"),
    classifier=(str, "NAME", "The rule on the axes"),
    priors=(str, "LIST", "uniform, or a list such as 0.2,0.8."),
    level=(
        str,
        "SHARE",
        "Of ordinary samples, the share to accept or not to flag. 0.95 by default.",
    ),
    solver=(str, "NAME", "How to solve"),
    n_landmarks=(str, "N", "Rows that the Nystrom solver builds on."),
    max_memory=(str, "SIZE", "Such as 4GB."),
    n_jobs=(str, "N", "Threads."),
    device=(str, "NAME", _DEVICES),
    random_state=(str, "SEED", "Seeds the model's samples and folds."),
)


def _layout(**given: Any) -> "Layout":
    from ksda.io.layout import Layout

    return Layout.asked(**given)


def _questions(**given: Any) -> dict[str, Any]:
    return given | ({"by": names_in(given["by"])} if "by" in given else {})


def layout_in(flags: dict[str, Any]) -> "Layout":
    """The layout among all the parsed flags of a command."""
    return _layout(**{flag.name: flags.get(flag.name) for flag in _BUNDLES["new_layout"][0]})


# A command that has a parameter of one of these names gets all the flags beside it. Those that the
# user gives are passed to the function, and its result becomes the parameter's value.
_BUNDLES: dict[str, tuple[list[Parameter], Callable[..., object]]] = {
    "questions": (_FIGURES + _TESTS, _questions),
    "figures": (_FIGURES, _questions),
    "layout": (_COLUMNS + _SAMPLES + _DIALECT, _layout),
    "new_layout": (_COLUMNS + _SAMPLES + _NEW_ROWS + _DIALECT, _layout),
    "rows_layout": (_SAMPLES + _NEW_ROWS + _DIALECT, _layout),
    "dialect": (_DIALECT, _layout),
    "parameters": (_MODEL, dict),
}


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """What Typer runs: it reports mistakes plainly, and has the flags of the function's bundles."""
    own = dict(signature(function).parameters)
    bundles = {name: bundle for name, bundle in _BUNDLES.items() if own.pop(name, None)}

    @wraps(function, assigned=("__name__", "__doc__"))
    def command(**given: Any) -> None:
        with plain_messages():
            for name, (flags, make) in bundles.items():
                values = {flag.name: given.pop(flag.name) for flag in flags}
                given[name] = make(**{key: v for key, v in values.items() if v is not None})
            function(**given)

    shared = [flag for flags, _ in bundles.values() for flag in flags]
    command.__signature__ = Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    return command
