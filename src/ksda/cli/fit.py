"""`ksda fit`."""

import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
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
    id_column: study.Id = None,
    covariates: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B", help="Such as age,sex. Shows what the measurements add to them."
        ),
    ] = None,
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
    outputs = study.Outputs(options.title_of(data), report, export, output, as_json)
    outputs.check([*options.files_in(data), *study.files_read(data[0], roles, hints)])
    if parameters.get("kernel") == "precomputed":
        raise ValueError("--kernel precomputed works only from Python.")
    from ksda.inputs.files.several import named_files, read_files

    names = [name.strip() for text in covariates or () for name in text.split(",") if name.strip()]
    read = partial(read_files, named_files(data), hints=hints, covariates=names)
    rows = study.read_for_study(read, replace(roles, keeps_weightless=False), id_column)
    from ksda.estimators.kernel import KSDA  # only now, so that a bad file is refused sooner
    from ksda.study.analysis import Protocol

    given = {name: _value(text) for name, text in parameters.items() if text}
    given |= {name: parameters[name] for name in given.keys() & {"embedding"}}  # a path stays text
    protocol = Protocol(repeats=repeats, positive=positive, permutations=permutations, panel=panel)
    run(rows, KSDA(**given), protocol, outputs, scheduler)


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

    # A cluster holds the rows of only one fold at a time, so there the folds run in turn.
    protocol = replace(protocol, n_jobs=1 if scheduler else None, verbose=sys.stderr.isatty())
    # The model remembers the positive class, so that `ksda evaluate` uses the same one.
    positive = None if protocol.positive is None else str(protocol.positive)
    schema = replace(data.schema, options=replace(data.schema.options, positive=positive))
    data = model._prepared(replace(data, schema=schema).weighted(data.weights), protocol.verbose)
    outputs.show_data(data)
    with placer(scheduler) as place:
        results = analyse(replace(data, place=place), model, protocol)
    outputs.deliver(results, protocol, data)


def _value(text: str) -> Any:
    """A number, a list of numbers, or a word. The estimator checks it."""
    if "," in text:
        return [_value(part) for part in text.split(",")]
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
