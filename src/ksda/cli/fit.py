"""`ksda fit`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda.cli import options, study

if TYPE_CHECKING:
    from ksda.inputs.dataset import Dataset
    from ksda.inputs.files.roles import Roles
    from ksda.inputs.sheet import Hints
    from ksda.study.analysis import Protocol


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
    report: study.Report = None,
    export: study.Export = None,
    as_json: study.AsJson = False,
    positive: study.Positive = None,
    repeats: Annotated[
        int, typer.Option(metavar="N", min=1, help="Deal the folds anew N times.")
    ] = 1,
    panel: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="Also test the best K columns alone.")
    ] = None,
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
    effort: Annotated[str | None, _parameter("NAME", "normal, or quick to search less.")] = None,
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
    solver: Annotated[str | None, _parameter("NAME", "exact, local or nystrom.")] = None,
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
    outputs = study.Outputs(data.name, report, export, output, as_json)
    outputs.check(study.files_read(data, roles, hints))
    if kernel == "precomputed":
        raise ValueError("--kernel precomputed works only from Python.")
    from ksda.estimators.kernel import KSDA
    from ksda.inputs.files.reading import read_dataset
    from ksda.study.analysis import Protocol

    given = {name: _value(flags[name]) for name in KSDA().get_params() if flags.get(name)}
    protocol = Protocol(repeats=repeats, positive=positive, permutations=permutations, panel=panel)
    run(read_dataset(data, roles, hints), KSDA(**given), protocol, outputs, scheduler)


def run(
    data: "Dataset",
    model: Any,
    protocol: "Protocol",
    outputs: study.Outputs,
    scheduler: str | None = None,
) -> None:
    from ksda.cli.cluster import placer
    from ksda.study.analysis import analyse

    pass

    outputs.show_data(data)
    # A cluster holds one fold's rows at a time.
    protocol = replace(protocol, n_jobs=1 if scheduler else None, verbose=sys.stderr.isatty())
    positive = None if protocol.positive is None else str(protocol.positive)
    schema = replace(data.schema, options=replace(data.schema.options, positive=positive))
    with placer(scheduler) as place:
        rows = replace(data.weighted(data.weights), schema=schema, place=place)
        analysis = analyse(rows, model, protocol)
    outputs.deliver(analysis, data)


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
