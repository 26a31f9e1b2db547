"""The commands that set methods side by side: `ksda compare`, `ksda rank` and `ksda reproduce`.

The numerical code is imported only when it is needed, so that --help and a refusal are quick.
"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ksda._utils.atomic import check_replaceable, replacing, write_csv
from ksda.cli import options
from ksda.cli.output import check_outputs, note, print_fields, print_table, resumable, say

if TYPE_CHECKING:
    import pandas as pd

_METHODS_A_BLOCK = 8


def compare(
    layout: "options.Layout",
    data: Annotated[list[Path], typer.Argument(help="One or more data sets.")],
    methods: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help='Names, "all", or a class such as sklearn.ensemble.RandomForestClassifier.',
        ),
    ] = "ksda,ksda_h,ksvm,lda",
    classifier: Annotated[
        str, typer.Option(metavar="NAME", help="The rule for methods that only project.")
    ] = "nearest_mean",
    standardize: Annotated[
        bool, typer.Option(help="Standardise for all but ksda, kda and knda.")
    ] = True,
    cv: Annotated[int, typer.Option(metavar="N", min=2, help="Folds.")] = 5,
    normalize: options.Normalize = None,
    output: options.CsvOutput = None,
    checkpoint: options.Checkpoint = None,
    n_jobs: options.Jobs = -1,
) -> None:
    """Cross-validate several methods on one or more data sets."""
    inputs = options.files_in(data, layout)
    check_outputs([output, checkpoint], inputs, csv_header="dataset,method,fold")
    from ksda.data.prepared import prepare
    from ksda.data.steps import Wishes
    from ksda.io.files import inner_name
    from ksda.io.reading import read_files
    from ksda.report.comparisons import fold_table
    from ksda.report.summary import what_was_read
    from ksda.study import baselines, comparison
    from ksda.study.designing import designed_for_all, testable

    models = baselines.named_methods(methods.split(","), classifier)
    stems, datasets = [inner_name(path).stem for path in data], {}
    for path, stem in zip(data, stems, strict=True):
        rows = testable(read_files({stem: path}, layout).weighted())
        found = designed_for_all(prepare(rows, Wishes()), normalize)
        name = stem if stems.count(stem) == 1 else str(path)
        datasets[name] = found
        said = [text for field, text in what_was_read(found).items() if field != "Columns used"]
        note(f"{name}: {'; '.join(said)}".replace("\n", "\n  "))
    estimators = baselines.with_scaling(models, datasets.values(), standardize=standardize)
    with resumable(checkpoint, output) as memory:
        results = comparison.compare(
            estimators, datasets, cv=cv, n_jobs=n_jobs, checkpoint=memory, verbose=True
        )
        if output is not None:
            write_csv([results], output)
    for name in datasets:
        print_table(fold_table(results[results["dataset"] == name]), name)
    if results["error"].notna().all():
        raise ValueError("Every fit failed.")


def rank(
    dialect: "options.Layout",
    scores: Annotated[
        Path, typer.Argument(help="Data sets by methods, or the output of compare or reproduce.")
    ],
    lower_is_better: Annotated[
        bool | None,
        typer.Option(
            "--lower-is-better/--higher-is-better", help="By default, the scores' name tells."
        ),
    ] = None,
    significance: Annotated[float, typer.Option(metavar="LEVEL", help="The tests' level.")] = 0.05,
    score: Annotated[
        str, typer.Option(metavar="COLUMN", help="In the output of compare.")
    ] = "accuracy",
    classifier: Annotated[
        str | None, typer.Option(metavar="NAME", help="In the output of reproduce.")
    ] = None,
    control: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A method, chosen beforehand, to test against."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the critical-difference diagram.")
    ] = None,
) -> None:
    """Rank methods over several data sets, by Friedman's test and its follow-ups."""
    check_outputs([plot], [scores])
    if plot is not None and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot must end in .png, .svg or .pdf; got {plot.name}.")
    if plot is not None:
        check_replaceable(plot, rb"Matplotlib", "a plot")
    from ksda.io.reading import read_scores
    from ksda.report.comparisons import rank_table
    from ksda.study import ranking

    table = read_scores(scores, score, classifier, dialect)
    if lower_is_better is None:
        lower_is_better = ranking.are_costs(table, score, scores.stem)
    result = ranking.rank(
        table, higher_is_better=not lower_is_better, significance=significance, control=control
    )
    differ = result.p_value < significance
    print_table(rank_table(result, control or "the best", do_differ=differ), "method")
    print_fields(
        {
            "Data sets": str(table["dataset"].nunique() if "dataset" in table else len(table)),
            "Better scores are": "lower" if lower_is_better else "higher",
            "Friedman statistic": f"{result.friedman_statistic:.2f}",
            "Iman-Davenport F": f"{result.iman_davenport_statistic:.2f}",
            "p-value": f"{result.p_value:.3g}",
            "Critical difference": f"{result.critical_difference:.2f} (Nemenyi)",
            "Verdict": "The methods differ." if differ else "No difference was shown.",
        }
    )
    if plot is not None:
        from ksda.plots import critical_difference
        from ksda.report.canvas import render

        size = (8, 1.8 + 0.17 * len(result.mean_ranks))
        with replacing(plot) as file:
            file.write(render(partial(critical_difference, result), size, plot.suffix[1:].lower()))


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
    from ksda.study import paper
    from ksda.study.baselines import PAPER_METHODS, chosen_names

    known = [*PAPER_METHODS, "default"]
    names = known if methods is None else chosen_names("method", methods.split(","), known)
    asked = paper.DATASETS if datasets is None else datasets.split(",")
    wanted = chosen_names("data set", asked, paper.DATASETS)
    files = {name: paper.find_files(folder, name) for name in wanted}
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
            name: paper.compute_cells(name, paths, names, protocol, n_jobs, memory)
            for name, paths in files.items()
            if paths
        }
        cells = paper.accuracies(results)
        if output is not None:
            write_csv([cells[[*paper.KEYS, "accuracy"]].round(2)], output)
    _print_cells(cells)


def _print_cells(cells: "pd.DataFrame") -> None:
    """A table for each classifier, then the times, and last what was cheaper or failed."""
    from ksda.report.comparisons import KEY, accuracy_table, time_table

    say(KEY)
    for number, (rule, own) in enumerate(cells.groupby("classifier", sort=False), start=1):
        _print_blocks(f"Table S{number}: {rule}", accuracy_table(own))
    fits = cells.drop_duplicates(["dataset", "method"])  # one fit serves all the classifiers
    _print_blocks("Seconds to tune and fit once", time_table(fits))
    cheaper = fits[fits["shortcut"] != ""].groupby(["dataset", "shortcut"], sort=False)
    for (dataset, shortcut), own in cheaper:
        say(f"- † {dataset}, {shortcut}: {', '.join(own['method'])}")
    for fit in fits[fits["error"] != ""].itertuples():
        note(f"Warning: {fit.method} failed on {fit.dataset}. {fit.error}")


def _print_blocks(title: str, table: "pd.DataFrame") -> None:
    """A few methods at a time, since all of them would not fit a terminal's width."""
    say(f"### {title}\n")
    for start in range(0, table.shape[1], _METHODS_A_BLOCK):
        print_table(table.iloc[:, start : start + _METHODS_A_BLOCK])
