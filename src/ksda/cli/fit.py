"""`ksda fit`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda.cli import options
from ksda.cli.output import check_outputs, print_fields

if TYPE_CHECKING:
    from ksda.data.sheet import Hints
    from ksda.evaluation.analysis import Analysis
    from ksda.tables.dataset import Dataset, Roles


def _parameter(metavar: str, text: str) -> Any:
    return typer.Option(
        metavar=metavar, help=text, rich_help_panel="Model (chosen for you by default)"
    )


def fit(
    roles: "Roles",
    hints: "Hints",
    data: options.Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL.ksda", help="Save the model.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page of plots.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    permutations: Annotated[
        int, typer.Option(metavar="N", min=0, help="Test against N fits on shuffled labels.")
    ] = 0,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask cluster.")
    ] = None,
    structure: Annotated[
        str | None, _parameter("NAME", "What a row is: table, curve or image.")
    ] = None,
    sample_shape: Annotated[
        str | None, _parameter("LIST", "A row's shape, such as 3,200 or 28,28.")
    ] = None,
    criterion: Annotated[
        str | None, _parameter("NAME", "homoscedastic, fisher, bregman or cv.")
    ] = None,
    kernel: Annotated[
        str | None, _parameter("NAME", "rbf, exponential, laplacian, hamming or linear.")
    ] = None,
    sigma: Annotated[str | None, _parameter("NUMBER", "The kernel's width.")] = None,
    alpha: Annotated[str | None, _parameter("NUMBER", "The ridge.")] = None,
    n_subclasses: Annotated[
        str | None, _parameter("N", "For all classes, or a list such as 1,3,2.")
    ] = None,
    n_components: Annotated[str | None, _parameter("N", "Axes to keep.")] = None,
    feature_scaling: Annotated[str | None, _parameter("NAME", "none, standard or learned.")] = None,
    classifier: Annotated[
        str | None,
        _parameter(
            "NAME", "nearest_mean, nearest_neighbor, smooth_nearest_neighbor or linear_svm."
        ),
    ] = None,
    priors: Annotated[str | None, _parameter("LIST", "uniform, or a list such as 0.2,0.8.")] = None,
    solver: Annotated[str | None, _parameter("NAME", "exact or nystrom.")] = None,
    n_landmarks: Annotated[
        str | None, _parameter("N", "Rows that the Nystrom solver builds on.")
    ] = None,
    max_memory: Annotated[str | None, _parameter("SIZE", "Such as 4GB.")] = None,
    n_jobs: Annotated[str | None, _parameter("N", "Threads.")] = None,
    random_state: Annotated[
        str | None, _parameter("SEED", "Seeds the model's samples and folds.")
    ] = None,
) -> None:
    """Find out whether classes separate, how well and by which features, and save the model."""
    flags = dict(locals())
    check_outputs([output, report], [data])
    if output is not None and output.suffix.lower() in (".csv", ".xlsx", ".tsv", ".html"):
        raise ValueError(f"--output is the model file, so name it like {output.stem}.ksda.")
    if kernel == "precomputed":
        raise ValueError("--kernel precomputed works only from Python.")
    from ksda import KSDA
    from ksda.tables.dataset import read_dataset

    given = {name: _value(flags[name]) for name in KSDA().get_params() if flags.get(name)}
    dataset = read_dataset(data, roles, hints)
    run(dataset, KSDA(**given), data.name, output, report, as_json, permutations, scheduler)


def run(
    data: "Dataset",
    model: Any,
    title: str,
    output: Path | None,
    report: Path | None,
    as_json: bool = False,
    permutations: int = 0,
    scheduler: str | None = None,
) -> None:
    from ksda._utils.atomic import replacing
    from ksda._utils.progress import Progress
    from ksda.cli.cluster import placer
    from ksda.evaluation.analysis import analyse
    from ksda.persistence.model_file import save
    from ksda.report import summary

    if not as_json:
        print_fields(summary.what_was_read(data))
    with placer(scheduler) as place, Progress(sys.stderr.isatty()) as progress:
        analysis = analyse(data, model, permutations, place, progress)
    if as_json:
        typer.echo(json.dumps(_as_json(analysis), indent=2))
    else:
        print_fields(
            summary.what_was_found(analysis) | {"Verdict": summary.verdict(analysis.assessment)}
        )
    if output is not None:
        save(analysis.model, output)
    if report is not None:
        from ksda.report.page import render_page

        with replacing(report) as file:
            file.write(render_page(analysis, title).encode(errors="replace"))
    if not as_json:
        print_fields(
            {name: str(path) for name, path in (("Model", output), ("Report", report)) if path}
        )


def _value(text: str) -> Any:
    """A number, a list of numbers, or a word. The estimator checks it."""
    if "," in text:
        return [_value(part) for part in text.split(",")]
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _as_json(analysis: "Analysis") -> dict[str, Any]:
    data, model, test = analysis.data, analysis.model, analysis.assessment
    return {
        "rows": len(data.y),
        "target": data.target,
        "features": data.encoder.names,
        "categories": data.encoder.categories,
        "left_out": data.left_out,
        "unlabelled_rows": data.n_unlabelled,
        "filled": data.tally.missing,
        "notes": data.notes,
        "classes": analysis.classes,
        "validation": test.method,
        "accuracy": test.accuracy,
        "accuracy_interval": test.interval,
        "balanced_accuracy": test.balanced_accuracy,
        "majority_baseline": test.majority_baseline,
        "permutation_p_value": test.permutation_p_value,
        "separation_found": test.separates,
        "parameters": {
            "kernel": model.kernel_,
            "sigma": model.sigma_,
            "alpha": model.alpha_,
            "n_subclasses": model.n_subclasses_.tolist(),
            "solver": model.solver_,
        },
        "structure": model.structure_,
        "sample_shape": model.sample_shape_,
        "members": analysis.members,
        "feature_importances": analysis.importances,
        "fit_seconds": analysis.fit_seconds,
    }
