"""`ksda fit`."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksda.cli import options, study

if TYPE_CHECKING:
    from ksda.inputs.dataset import Dataset
    from ksda.study.analysis import Protocol


def fit(
    parameters: dict[str, str],
    roles: "options.Roles",
    hints: "options.Hints",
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
) -> None:
    """Find out whether classes separate, how well and by which features, and save the model."""
    outputs = study.Outputs(data.name, report, export, output, as_json)
    outputs.check(study.files_read(data, roles, hints))
    if parameters.get("kernel") == "precomputed":
        raise ValueError("--kernel precomputed works only from Python.")
    from ksda.estimators.kernel import KSDA
    from ksda.inputs.files.reading import read_dataset
    from ksda.study.analysis import Protocol

    given = {name: _value(text) for name, text in parameters.items() if text}
    protocol = Protocol(repeats=repeats, positive=positive, permutations=permutations, panel=panel)
    run(read_dataset(data, roles, hints), KSDA(**given), protocol, outputs, scheduler)


def run(
    data: "Dataset",
    model: Any,
    protocol: "Protocol",
    outputs: study.Outputs,
    scheduler: str | None = None,
) -> None:
    """Study the data, and deliver the results. `ksda demo` shares this."""
    from ksda.cli.cluster import placer
    from ksda.study.analysis import analyse

    outputs.show_data(data)
    # A cluster holds the rows of only one fold at a time, so there the folds run in turn.
    protocol = replace(protocol, n_jobs=1 if scheduler else None, verbose=sys.stderr.isatty())
    # The model remembers the positive class, so that `ksda evaluate` uses the same one.
    positive = None if protocol.positive is None else str(protocol.positive)
    schema = replace(data.schema, options=replace(data.schema.options, positive=positive))
    with placer(scheduler) as place:
        rows = replace(data.weighted(data.weights), schema=schema, place=place)
        results = analyse(rows, model, protocol)
    outputs.deliver(results, data)


def _value(text: str) -> Any:
    """A number, a list of numbers, or a word. The estimator checks it."""
    if "," in text:
        return [_value(part) for part in text.split(",")]
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
