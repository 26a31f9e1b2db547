"""`ksda reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ksda.cli import options
from ksda.cli.output import check_outputs, note, print_table, resumable

if TYPE_CHECKING:
    import pandas as pd

    from ksda.study.paper import Cells

_METHODS_A_BLOCK = 8
_KEY = """Accuracy in per cent: ours, then the published figure in brackets.
\\* McNemar's test cannot tell it from the best of its row; in a Rank row, Holm's test cannot.
† A cheaper protocol, listed at the end.
"""


def reproduce(
    folder: Annotated[Path, typer.Argument(help="The folder of the paper's data sets.")],
    datasets: Annotated[
        str | None, typer.Option(metavar="A,B", help="By default, all that are there.")
    ] = None,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="By default, the 23 and our default.")
    ] = None,
    protocol: Annotated[
        Literal["auto", "full", "cheap"],
        typer.Option(help="For the large sets. auto is full for ksda_h, kda_h and default alone."),
    ] = "auto",
    output: options.CsvOutput = None,
    checkpoint: options.Checkpoint = None,
    n_jobs: options.Jobs = -1,
) -> None:
    """Compute Tables S1 to S4 of the paper's supplement, beside the published figures."""
    check_outputs([output, checkpoint], [], csv_header="classifier,dataset,method")
    from ksda._utils.csv_output import write_csv
    from ksda.study.baselines import PAPER_METHODS, chosen_names
    from ksda.study.paper import DATASETS, accuracies, compute_cells, find_files, load_protocol

    known = [*PAPER_METHODS, "default"]
    names = known if methods is None else chosen_names("method", methods.split(","), known)
    wanted = (
        DATASETS if datasets is None else chosen_names("data set", datasets.split(","), DATASETS)
    )
    files = {name: find_files(folder, name) for name in wanted}
    absent = ", ".join(name for name, paths in files.items() if not paths)
    if not any(files.values()):
        raise ValueError(
            f"{folder} holds none of {absent}. Each needs files such as monk1_train.csv and "
            "monk1_test.csv, or eth80.npz."
        )
    if absent:
        note(f"Absent from {folder}: {absent}.")
    with resumable(checkpoint, output) as memory:
        results = {
            name: compute_cells(name, load_protocol(name, paths), names, protocol, n_jobs, memory)
            for name, paths in files.items()
            if paths
        }
        if output is not None:
            write_csv([accuracies(results).round(2)], output)
    _print(results)


def _print(results: "Cells") -> None:
    from ksda.core.rules import RULE_NAMES
    from ksda.report.comparisons import accuracy_table, time_table

    typer.echo(_KEY)
    for number, rule in enumerate(RULE_NAMES, start=1):
        _print_blocks(f"Table S{number}: {rule}", accuracy_table(results, rule))
    _print_blocks("Seconds to tune and fit once", time_table(results))
    for dataset, cells in results.items():
        for shortcut in dict.fromkeys(cell.shortcut for cell in cells.values() if cell.shortcut):
            methods = ", ".join(name for name, cell in cells.items() if cell.shortcut == shortcut)
            typer.echo(f"- † {dataset}, {shortcut}: {methods}")
        for method, cell in cells.items():
            if cell.error:
                note(f"Warning: {method} failed on {dataset}. {cell.error}")


def _print_blocks(title: str, table: "pd.DataFrame") -> None:
    typer.echo(f"### {title}\n")
    for start in range(0, table.shape[1], _METHODS_A_BLOCK):
        print_table(table.iloc[:, start : start + _METHODS_A_BLOCK])
