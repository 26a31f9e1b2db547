"""`ksda rank`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ksda._utils.atomic import check_replaceable
from ksda.cli import options
from ksda.cli.output import check_outputs, note, print_fields, print_table

_COSTS = re.compile(r"error|loss|seconds|time", re.I)


def rank(
    dialect: "options.Layout",
    scores: Annotated[
        Path, typer.Argument(help="Data sets by methods, or the output of compare or reproduce.")
    ],
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="For errors, losses or times.")
    ] = False,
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
    from ksda.study import ranking

    table = read_scores(scores, score, classifier, dialect)
    result = ranking.rank(
        table, higher_is_better=not lower_is_better, significance=significance, control=control
    )
    if not lower_is_better and _COSTS.search(" ".join([score, scores.stem, *table.columns])):
        note("Warning: higher scores rank first. If these are costs, add --lower-is-better.")
    rows = result.mean_ranks.map("{:.3f}".format).to_frame("mean rank")
    holm, against = result.holm, control or "the best"
    rows[f"Holm's p against {against}"] = holm["adjusted_p_value"].map("{:.3g}".format)
    # Holm's test is a follow-up, so it counts only if Friedman's test found a difference.
    differ = result.p_value < significance
    rows[f"worse than {against}"] = (holm["significant"] & (holm["z"] > 0) & differ).map(
        {True: "yes", False: "not shown"}
    )
    print_table(rows.fillna(""), "method")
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
        from ksda._utils.atomic import replacing
        from ksda.report.canvas import render
        from ksda.report.comparisons import critical_difference

        size = (8, 1.8 + 0.17 * len(rows))
        with replacing(plot) as file:
            file.write(render(partial(critical_difference, result), size, plot.suffix[1:].lower()))
